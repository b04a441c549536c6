"""The teaching loop, which applies one teacher's actions to one agent."""

from collections.abc import Collection, Generator, Iterable, Iterator, Sequence
from itertools import batched, groupby
from operator import attrgetter
from typing import NamedTuple, Protocol, cast

from orec_sim.contracts import Action, Agent, Answer, Observation, Syllabus, Teacher, ViewKey
from orec_sim.contracts.abilities import LooksAgain, ObservesQuestions, has
from orec_sim.contracts.base_classes import TeacherBase, with_defaults
from orec_sim.protocol.answers import (
    MAX_QUERY_BATCH_SIZE,
    ask_agent,
    ask_agent_in_batches,
    validate_answer,
)
from orec_sim.protocol.teaching_record import TeachingRecord

MAX_LOOKS = 8
HELD_OUT = "held_out"


class Event(NamedTuple):
    """One row of a run's events file. The fields are its columns."""

    step: int
    action: str
    view: str
    category: str  # the true category
    given: str | None = None  # the label that the agent was taught
    answer: str | None = None
    confidence: float | None = None
    known: int = 0  # the number of categories introduced so far
    accuracy: float | None = None  # the protocol accuracy after this answer
    round: str = ""  # "passed" or "failed" where this answer ended one; `HELD_OUT` in the last quiz
    context: int = 1


class Question(NamedTuple):
    """A pause of a lesson, at which the agent has answered and the teacher has not seen that."""

    action: str  # ask or quiz
    observations: Sequence[Observation | None]  # the first view, then that of each further look
    answer: Answer  # with `look_again` only if it would be followed
    can_look_again: bool


# `Lesson.step` sends the answer that replaces a question's, or None.
type _Steps[Result] = Generator[Event | Question, Answer | None, Result]


class ObservationSource(Syllabus, Protocol):
    """A syllabus that also provides the features of its views."""

    def observe(self, key: ViewKey) -> Observation:
        """Return the features of one view."""

    def observe_all(self, keys: Sequence[ViewKey]) -> list[Observation]:
        """Return the features of each view."""

    def observe_from_viewpoint(self, key: ViewKey) -> Observation | None:
        """Return the features from `key.viewpoint`, or None if the object is not visible there."""

    def get_view_name(self, key: ViewKey) -> str:
        """Return the name of the view in the events file."""

    def get_held_out_views(self, categories: Sequence[str]) -> list[ViewKey]:
        """Return the views of `categories` that are reserved for the last quiz."""


class Lesson:
    """An iterator over the events of one teacher and one agent.

    Attributes:
        record: What the agent was taught.
        stop_reason: The teacher's reason for stopping, or None until it stops.
        known_categories: The categories introduced so far, as keys, in order.
        invalid_answers: The agent's answers that name no category of the scene.
        step_count: The number of events so far.
        last_observation: The observation of the latest event, other than `receive`.
        last_answer: The whole answer in that event, or None if the event gave a label.
        asks_before_teaching: Whether `last_answer` of a teach event is the answer just before it.
    """

    def __init__(
        self,
        teacher: Teacher,
        agent: Agent,
        views: ObservationSource,
        record: TeachingRecord | None = None,
        pauses_at: Collection[str] = (),
    ) -> None:
        """Create a lesson.

        Args:
            teacher: Decides the actions.
            agent: Is taught and asked.
            views: The source of the views and their features.
            record: The record of `agent`, if other lessons share it.
            pauses_at: The actions, of ask and quiz, at which `step` returns a `Question`.
        """
        self.agent = agent
        self.record = record or TeachingRecord()
        self.stop_reason: str | None = None
        self.known_categories: dict[str, None] = {}
        self.invalid_answers: set[str] = set()
        self.step_count = 0
        self.last_observation = Observation(id=0, features={})
        self.last_answer: Answer | None = None
        self.asks_before_teaching = False
        self._question_observer = agent if has(agent, ObservesQuestions) else None
        self._pauses_at = pauses_at
        self._teacher = teacher
        self._views = views
        self._context = 1
        self._steps = self._generate_steps()

    def __iter__(self) -> Iterator[Event]:
        return self

    def __next__(self) -> Event:
        while type(item := next(self._steps)) is not Event:
            pass
        return item

    def step(self, answer: Answer | None = None) -> Event | Question | None:
        """Advance to the next event or pause, or return None at the end of the lesson.

        Args:
            answer: Replaces the agent's answer. Only valid if the last result was a `Question`.

        Raises:
            InvalidAnswerError: `answer` is invalid. The lesson stays at its question.
        """
        if answer is not None:
            answer = validate_answer(answer, self.known_categories)
        try:
            return self._steps.send(answer)
        except StopIteration:
            return None

    def teach_shared_view(
        self, observation: Observation, label: str, view_name: str, true_category: str
    ) -> Event:
        """Teach the agent a view that another robot was taught as `label`."""
        self.record.teach(self.agent, observation, label)
        return self._create_event("receive", view_name, true_category, label=label)

    def perform_action(self, action: Action) -> Iterator[Event]:
        """Perform one action, and yield its event after those of any additional looks."""
        return (item for item in self._perform_action(action) if isinstance(item, Event))

    def _perform_action(self, action: Action, quiz_round: str = "") -> _Steps[None]:
        kind, view, label, self._context = action
        observation = self.last_observation = self._views.observe(view)
        view_name = self._views.get_view_name(view)
        if kind in ("ask", "quiz"):
            answer = yield from self._ask_with_looks(kind, view, observation)
            self._record_confidence(view, answer)
            if kind == "ask" and self._question_observer is not None:
                self._question_observer.observe_question(observation, answer)
            accuracy, round_label = (
                self._teacher.grade(view, answer) if kind == "ask" else (None, quiz_round)
            )
            yield self._create_event(
                kind,
                view_name,
                view.category,
                answer=answer,
                accuracy=accuracy,
                round_label=round_label,
            )
            return
        # The agent's confidence in a category that it was never taught measures novelty detection.
        probe_answer = None
        is_novel = bool(self.known_categories) and view.category not in self.known_categories
        if is_novel and not with_defaults(self._teacher, TeacherBase).teaches_in_batches:
            probe_answer = Answer(
                category=None, confidence=ask_agent(self.agent, observation).confidence
            )
        self.last_answer = None
        if kind == "teach" and self.asks_before_teaching and self.known_categories:
            self.last_answer = ask_agent(self.agent, observation, self.known_categories)
        label = label or view.category
        self.record.teach(self.agent, observation, label)
        self.known_categories[view.category] = None
        yield self._create_event(kind, view_name, view.category, label=label, answer=probe_answer)

    def _generate_steps(self) -> _Steps[None]:
        for kind, actions in groupby(self._generate_actions(), attrgetter("kind")):
            if kind == "quiz":
                yield from self._run_quiz(actions)
            else:
                for action in actions:
                    yield from self._perform_action(action)
        final_quiz = (
            Action(kind="quiz", view=view, context=self._context)
            for view in self._views.get_held_out_views(list(self.known_categories))
        )
        yield from self._run_quiz(final_quiz, HELD_OUT)

    def _generate_actions(self) -> Iterator[Action]:
        self.stop_reason = (yield from self._teacher.actions(self._views)) or "finished"

    def _run_quiz(self, actions: Iterable[Action], round_label: str = "") -> _Steps[None]:
        """Ask questions that the teacher does not grade, and that can therefore be batched."""
        if "quiz" in self._pauses_at or has(self.agent, LooksAgain):
            for action in actions:
                yield from self._perform_action(action, round_label)
            return
        for batch in batched(actions, MAX_QUERY_BATCH_SIZE, strict=False):
            observations = self._views.observe_all([action.view for action in batch])
            answers = ask_agent_in_batches(self.agent, observations, self.known_categories)
            for action, observation, answer in zip(batch, observations, answers, strict=True):
                self._context = action.context
                self.last_observation = observation
                self.last_answer = self._restrict_to_introduced(answer)
                self._record_confidence(action.view, answer)
                yield self._create_event(
                    "quiz",
                    self._views.get_view_name(action.view),
                    action.view.category,
                    answer=self.last_answer,
                    round_label=round_label,
                )

    def _ask_with_looks(self, kind: str, view: ViewKey, observation: Observation) -> _Steps[Answer]:
        """Yield an event for each viewpoint that the agent requests, and return its last answer."""
        answer = ask_agent(self.agent, observation, self.known_categories)
        observations: list[Observation | None] = [observation]
        while True:
            if kind in self._pauses_at:
                can_look = self._can_look_again(observations)
                answer = answer if can_look else answer._replace(look_again=None)
                answer = (yield Question(kind, tuple(observations), answer, can_look)) or answer
            if not answer.look_again or not self._can_look_again(observations):
                break
            self.last_answer = answer
            next_view = view._replace(viewpoint=answer.look_again)
            view_name = self._views.get_view_name(next_view)
            yield self._create_event("look", view_name, view.category, answer=answer)
            observations.append(self._views.observe_from_viewpoint(next_view))
            revised = cast(LooksAgain, self.agent).reconsider(observations)
            answer = validate_answer(revised, self.known_categories)
        self.last_answer = self._restrict_to_introduced(answer)
        return self.last_answer

    def _can_look_again(self, observations: Sequence[Observation | None]) -> bool:
        return len(observations) <= MAX_LOOKS and has(self.agent, LooksAgain)

    def _record_confidence(self, view: ViewKey, answer: Answer) -> None:
        """Calibrate the novelty threshold with an answer about an introduced category."""
        if view.category in self.known_categories:
            self.record.novelty.add_confidence(view.category, answer.confidence)

    def _restrict_to_introduced(self, answer: Answer) -> Answer:
        """Replace a category that this teacher has not introduced by None.

        An agent that is shared with other teachers may have been taught such a category.
        """
        if answer.category in self.known_categories or answer.category is None:
            return answer
        if answer.category not in self._views.categories:
            self.invalid_answers.add(answer.category)
        return answer._replace(category=None)

    def _create_event(
        self,
        kind: str,
        view_name: str,
        true_category: str,
        *,
        label: str | None = None,
        answer: Answer | None = None,
        accuracy: float | None = None,
        round_label: str = "",
    ) -> Event:
        self.step_count += 1
        # Keywords would double the cost of an event, of which a study has millions.
        return Event(
            self.step_count,
            kind,
            view_name,
            true_category,
            label,
            answer.category if answer else None,
            answer.confidence if answer else None,
            len(self.known_categories),
            accuracy,
            round_label,
            self._context,
        )
