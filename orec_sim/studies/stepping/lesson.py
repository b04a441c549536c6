"""Stepping the teaching loop from the user's own loop."""

import numbers
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple, Self, cast

from orec_sim.contracts import Answer, Observation
from orec_sim.contracts.base_classes import AgentBase, with_defaults
from orec_sim.errors import OrecError
from orec_sim.metrics.accumulators import MetricAccumulator
from orec_sim.protocol.answers import validate_answer
from orec_sim.protocol.lesson import MAX_LOOKS, Event, Lesson, Question
from orec_sim.runtime.local_executor import LocalExecutor
from orec_sim.settings.experiment import (
    LEARNER_SETTINGS,
    SOURCE_SETTINGS,
    TESTING_SETTINGS,
    Experiment,
    as_experiment,
    list_explicit_settings,
)
from orec_sim.studies.open_ended.ordering import SamplingConfig
from orec_sim.studies.open_ended.run import Run
from orec_sim.studies.planning.plan import Plan
from orec_sim.workers.observations import ObservationCache

_SETTINGS = (
    *(*SOURCE_SETTINGS, *LEARNER_SETTINGS, *TESTING_SETTINGS),
    *("teacher", "threshold", "seed", "cache", "workers"),
)


class Prompt(NamedTuple):
    """Holds a label or a question of a stepped lesson, without ground truth."""

    action: str  #: teach, correct or label, which give a label; ask or quiz, which need an answer
    observation: Observation  #: after further looks, the latest view that shows the object
    label: str | None = None  #: what the teacher said; None for a question
    answer: Answer | None = None  #: what the lesson's agent would answer, if it has one
    seen: Sequence[Observation | None] = ()  #: a question's views; None where a look failed
    can_look_again: bool = False


class NoAgent(AgentBase):
    """Takes the agent's role in a lesson whose answers all come from the user's loop."""

    def teach(self, observation: Observation, category: str) -> None:
        """Learn nothing."""

    def ask(self, observation: Observation) -> Answer:
        """Answer "unknown"."""
        return Answer(None, 0.0)

    def reconsider(self, seen: Sequence[Observation | None]) -> Answer:
        """Answer "unknown". A lesson permits further looks only if this method exists."""
        return Answer(None, 0.0)


class LessonFactory:
    """Holds the scene and the features in this process, for any number of lessons.

    The arguments are those of `open_lesson`.
    """

    def __init__(self, experiment: Experiment | str | Path | None, changes: dict[str, Any]) -> None:
        settings = as_experiment(experiment, changes).restrict_settings(
            _SETTINGS, "a stepped lesson", list_explicit_settings(changes)
        )
        if settings.workers:
            raise OrecError(
                f"a stepped lesson runs in this process, so `workers` must be 0, "
                f"not {settings.workers}"
            )
        if not (settings.agent or settings.distance or settings.k):
            settings = settings.but(agent=[NoAgent])
        self.plan = Plan(settings.but(workers=0), _SETTINGS)
        self.plan.require_two_categories()
        self._configuration = self.plan.get_only_configuration(
            "a stepped lesson has one teacher and one agent"
        )
        self._cleanup = ExitStack()
        executor = cast(LocalExecutor, self._cleanup.enter_context(self.plan.open_executor(1)))
        self._runner = executor.runner
        self.observations = ObservationCache(
            executor.feature_worker, self._configuration.kinds_by_feature
        )

    def create_lesson(self, ordering_number: int, cleanup: ExitStack) -> Lesson:
        """Create the lesson that `run` gives that ordering. `cleanup` closes its agent."""
        sampling = SamplingConfig(
            seed=self.plan.seed,
            split=self.plan.split,
            skip_bad=self.plan.skip_bad,
            robot_count=None,
        )
        run = Run(self._configuration, ordering_number, sampling, timeout=None)
        agent = run.build_agent(self._runner, cleanup)
        ordering = run.create_ordering(self._runner, self.observations)
        return run.create_lesson(self._runner, agent, ordering, pauses_at=("ask", "quiz"))

    def close(self) -> None:
        """Close the scene and the descriptors."""
        self._cleanup.close()


class SteppedLesson:
    """An iterator over the prompts of one lesson, which `open_lesson` creates.

    A question that is passed over gets the answer of the lesson's agent, or else "unknown".

    Attributes:
        categories: The names of all categories that can be taught, sorted.
        agent: The agent of the setting `agent`, which is taught every label, or None.
        events: The rows of the events file so far. They hold the true categories.
    """

    def __init__(self, factory: LessonFactory, ordering_number: int, cleanup: ExitStack) -> None:
        plan = factory.plan
        self._lesson = factory.create_lesson(ordering_number, cleanup)
        self._cleanup = cleanup.pop_all()
        self._has_viewpoints = plan.index.has_viewpoints
        self._question: Prompt | None = None  # until it is answered
        self.categories = sorted(plan.index.list_teachable_categories(plan.split))
        self.agent = None if isinstance(self._lesson.agent, NoAgent) else self._lesson.agent
        self.events: list[Event] = []

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Prompt:
        self._question = None
        while item := self._lesson.step():
            if isinstance(item, Question):
                self._question = Prompt(
                    action=item.action,
                    observation=next(filter(None, reversed(item.observations))),
                    answer=None if self.agent is None else item.answer,
                    seen=item.observations,
                    can_look_again=item.can_look_again and self._has_viewpoints,
                )
                return self._question
            if item.given is None:
                self.events.append(item)
                continue
            # Without an agent, the confidence before an introduction measures nothing.
            self.events.append(item._replace(confidence=None) if self.agent is None else item)
            return Prompt(item.action, self._lesson.last_observation, label=item.given)
        raise StopIteration

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def stop_reason(self) -> str | None:
        """The teacher's reason for stopping, or None until it stops."""
        return self._lesson.stop_reason

    def answer(self, answer: Answer | str | None) -> Event:
        """Answer the current question, and return the resulting event.

        Args:
            answer: An `Answer`, a category, or None for "unknown". With `look_again`, the next
                prompt repeats the question with the new view.

        Raises:
            OrecError: No question is open, or `answer` is invalid. The lesson is then unchanged.
        """
        if not self._question:
            raise OrecError("no question is open: answer once for each prompt whose label is None")
        validated = validate_answer(answer)
        if validated.look_again and not self._question.can_look_again:
            raise OrecError(
                "the answer has `look_again`, but the prompt's `can_look_again` is False. A look "
                "needs a simulated scene and either no agent or one with `reconsider`, and a "
                f"question has {MAX_LOOKS} at most."
            )
        self._question = None
        event = cast(Event, self._lesson.step(validated))
        self.events.append(event)
        return event

    def compute_metrics(self) -> dict[str, Any]:
        """Return the measures of summary.csv that the events so far give."""
        metrics = MetricAccumulator(self.events)
        stored_counts = with_defaults(self._lesson.agent, AgentBase).stored_views()
        measures = metrics.compute_metrics(stored_counts or metrics.taught_counts)
        return {name: value for name, value in measures.items() if value is not None}

    def close(self) -> None:
        """Close the agent and the scene."""
        self._cleanup.close()


def open_lesson(
    experiment: Experiment | str | Path | None = None, *, ordering: int = 0, **changes: Any
) -> SteppedLesson:
    """Start a lesson that the caller steps. It runs in this process, and writes no results.

    Args:
        experiment: The settings, a built-in experiment's name, or a YAML file.
        ordering: The number of the ordering. Equal answers give the events of that run of `run`.
        **changes: Settings of the data, the teacher, the features and any agent.

    Raises:
        OrecError: A setting is invalid, or has several values.
    """
    if not isinstance(ordering, numbers.Integral) or ordering < 0:
        raise OrecError(f"`ordering` must be a whole number from 0, not {ordering!r}")
    with ExitStack() as cleanup:
        factory = LessonFactory(experiment, changes)
        cleanup.callback(factory.close)
        return SteppedLesson(factory, int(ordering), cleanup)
