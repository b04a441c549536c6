"""One robot of a fleet: its lesson, its sharing policy and its connection, on a simulated clock."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

from orec_sim.contracts import Answer, Kind, Observation
from orec_sim.contracts.abilities import has
from orec_sim.contracts.base_classes import with_defaults
from orec_sim.contracts.sharing import ConsultsPeers, Message, PolicyBase, Step
from orec_sim.errors import BadView, OrecError, StudyError
from orec_sim.features.extractor import compute_features_digest
from orec_sim.protocol.deadlines import enforce_timeout
from orec_sim.protocol.lesson import Event, Question
from orec_sim.protocol.network.links import Endpoint
from orec_sim.protocol.teaching_record import TeachingRecord
from orec_sim.studies.open_ended.fleet.label_errors import LabelErrorCounter
from orec_sim.studies.open_ended.fleet.policy_agent import PolicyAgent
from orec_sim.studies.open_ended.run import ActiveRun, OpenEndedResult, Run
from orec_sim.utils.seeds import create_rng
from orec_sim.workers.job_runner import JobRunner
from orec_sim.workers.observations import ObservationCache

_MAX_MESSAGES_PER_ACTION = 20_000
_MAX_WAITING_ACTIONS = 100_000

FeatureSet = tuple[tuple[str, Kind], ...]  # the name and the kind of each block, in order


class _ViewSource(NamedTuple):
    """The truth about a shared view. It travels beside a message, for the events file only."""

    name: str = ""
    category: str = ""
    instance: str = ""


class RobotContext(NamedTuple):
    """What the robots of one job runner have in common."""

    runner: JobRunner
    feature_sets: Sequence[FeatureSet]  # of every robot of the fleet
    get_observations: Callable[[FeatureSet, int], ObservationCache]  # also takes a scene variant
    shared_agent: Any  # None if each robot has its own
    shared_record: TeachingRecord | None


class Robot:
    """A robot that reads its messages and then takes one action of its lesson, at a fixed pace.

    Args:
        run: Its run.
        endpoint: Its connection.
        context: What it has in common with other robots.
        cleanup: Closes its agent and its policy on exit.
        clock: The simulated time of its first action. The attribute is that of its next one.
    """

    def __init__(
        self, run: Run, endpoint: Endpoint, context: RobotContext, cleanup: ExitStack, clock: float
    ) -> None:
        assert run.robot_index is not None
        assert run.configuration.sharing
        runner = context.runner
        self.clock = clock
        self._run = run
        self._index = run.robot_index
        self._endpoint = endpoint
        self._context = context
        self._features = context.feature_sets[self._index]
        self._seconds_per_action = 2 ** create_rng(run.get_seed("pace")).uniform(-1, 1)
        with enforce_timeout(run.timeout, runner.is_expendable):
            self._policy = cleanup.enter_context(
                run.configuration.sharing.open_instance(run.get_seed("sharing"))
            )
        agent = context.shared_agent if context.shared_record else run.build_agent(runner, cleanup)
        self._active = ActiveRun(
            run,
            runner,
            cleanup,
            agent,
            record=context.shared_record,
            observations=context.get_observations(self._features, run.scene_variant),
            pauses_at=("ask",) if has(self._policy, ConsultsPeers) else (),
        )
        needs_prior_answers = with_defaults(self._policy, PolicyBase).needs_prior_answers
        self._active.lesson.asks_before_teaching = needs_prior_answers
        self._agent = PolicyAgent(agent, list(dict(self._features)), self._teach_shared_view)
        # Both may refer back to this robot, which would delay freeing the agent.
        cleanup.callback(delattr, self, "_agent")
        cleanup.callback(delattr, self, "_policy")
        self._sources: dict[int, _ViewSource] = {}  # by observation id
        self._pending: defaultdict[str, list[tuple[Observation, _ViewSource]]] = defaultdict(list)
        self._last_step: Step | None = None
        self._question: Step | None = None  # about which it waits for its peers
        self._waiting_count = 0
        self._message_count = 0  # in the current action
        self._taught_count = 0  # by its policy
        self._has_unusable_views = False
        self._has_untraced_input = False  # which may show objects that no event names
        self._label_errors = LabelErrorCounter()

    def advance(self) -> bool:
        """Read the messages that have arrived and take one action. Return False after the last."""
        self._message_count = 0
        self._read_inbox()
        if not self._take_action():
            return False
        self.clock += self._seconds_per_action
        return True

    def finish(self) -> OpenEndedResult:
        """Return the result of the ended lesson, with the robot's traffic and wrong labels."""
        result = self._active.finish(
            bytes_sent=self._endpoint.bytes_sent,
            bytes_unsent=self._endpoint.bytes_queued,
            bytes_received=self._endpoint.bytes_received,
            **self._label_errors.get_counts(),
        )
        if self._has_untraced_input:
            result.measures = {**result.measures, "unseen_accuracy": None}
        if self._has_unusable_views:
            result.notes = [
                *result.notes,
                f"Robots with the features {'+'.join(dict(self._features))} could not learn from "
                "some observations, which had other features. Only a sender's own, unchanged "
                "observation is converted to the features of its recipient.",
            ]
        return result

    def _read_inbox(self) -> None:
        known_categories = self._active.lesson.known_categories
        for label in [label for label in self._pending if label in known_categories]:
            for observation, source in self._pending.pop(label):
                self._apply_shared_view(observation, label, source)
        for packet in self._endpoint.receive(self.clock):
            self._sources |= packet.annotation
            taught_count = self._taught_count
            try:
                message = packet.to_message()
            except TypeError as error:
                raise OrecError(f"a payload of robot {packet.sender} is invalid: {error}") from None
            self._call_policy(partial(self._send_messages, "receive_message", message))
            self._has_untraced_input |= self._taught_count == taught_count

    def _take_action(self) -> bool:
        answer = None
        if self._question:
            answer = self._call_policy(partial(self._revise_answer, self._question))
            if answer is None:
                return True
            self._question = None
        item = self._active.advance(answer)
        while isinstance(item, Question):
            if not item.answer.look_again:
                step = self._create_step(item.action, None, item.answer)
                if self._call_policy(partial(self._send_messages, "consult_peers", step)):
                    self._question = step
                    self._waiting_count = 0
                    return True
            item = self._active.advance()
        if item:
            self._label_errors.add(item)
            step = self._create_step(item.action, item.given, self._get_answer(item))
            self._last_step = step
            self._call_policy(partial(self._send_messages, "create_messages", step))
        return item is not None

    def _get_answer(self, event: Event) -> Answer | None:
        """Return the answer of `event` or, for a label, the answer that came just before it."""
        lesson = self._active.lesson
        previous = self._last_step
        if event.given and previous and previous.observation.id == lesson.last_observation.id:
            return previous.answer
        return lesson.last_answer

    def _create_step(self, action: str, label: str | None, answer: Answer | None) -> Step:
        observation = self._active.lesson.last_observation
        ordering = self._active.ordering
        key = ordering.keys_by_observation[observation.id]
        name = ordering.get_view_name(key)
        self._sources[observation.id] = _ViewSource(name, key.category, ordering.instances[name])
        return Step(
            action=action,
            observation=observation,
            label=label,
            answer=answer,
            robot_index=self._index,
            time=self.clock,
            neighbors=self._endpoint.get_neighbors(self.clock),
        )

    def _call_policy[Result](self, function: Callable[[], Result]) -> Result:
        """Call `function` within the timeout, and name the policy in any error."""
        try:
            if self._run.timeout is None:
                return function()
            with enforce_timeout(self._run.timeout, self._context.runner.is_expendable):
                return function()
        except StudyError:
            raise
        except OrecError as error:
            error.args = (f"the sharing policy {self._run.configuration.sharing}: {error}",)
            raise

    def _revise_answer(self, question: Step) -> Any:
        self._waiting_count += 1
        if self._waiting_count > _MAX_WAITING_ACTIONS:
            raise OrecError(
                f"`revise_answer` returned None {_MAX_WAITING_ACTIONS:,} times; expected an "
                "answer after a timeout, since replies may be lost"
            )
        neighbors = self._endpoint.get_neighbors(self.clock)
        step = question._replace(time=self.clock, neighbors=neighbors)
        return self._policy.revise_answer(self._agent, step)

    def _send_messages(self, method: str, argument: Step | Message) -> bool:
        """Send what a method of the policy yields or returns, and return whether there was any."""
        messages = getattr(self._policy, method)(self._agent, argument)
        if messages is None:
            return False
        if isinstance(messages, Message) or not isinstance(messages, Iterable):
            messages = [messages]
        previous_count = self._message_count
        for message in messages:
            if not isinstance(message, Message):
                raise OrecError(f"`{method}` gave {message!r:.60}; expected an orec_sim.Message")
            self._message_count += 1
            if self._message_count > _MAX_MESSAGES_PER_ACTION:
                raise OrecError(
                    f"a robot may send {_MAX_MESSAGES_PER_ACTION:,} messages in one action at "
                    "most. Does `receive_message` reply to replies?"
                )
            self._send_message(message, argument)
        return self._message_count > previous_count

    def _send_message(self, message: Message, cause: Step | Message) -> None:
        """Encode `message` once for each set of features that its recipients have."""
        groups = defaultdict(list)
        for index in self._endpoint.get_recipients(message, self.clock):
            groups[self._context.feature_sets[index]].append(index)
        for features, recipients in groups.items():
            # A recipient may rebuild the step's view from a compressed form.
            view_ids = [cause.observation.id] if isinstance(cause, Step) else []
            sources = {view_id: self._sources[view_id] for view_id in view_ids}
            convert = partial(self._convert_observation, features, sources)
            self._endpoint.send(Message(message.payload, recipients), self.clock, sources, convert)

    def _convert_observation(
        self, features: FeatureSet, sources: dict[int, _ViewSource], observation: Observation
    ) -> Observation:
        """Describe this robot's own view with `features`, and add any view to `sources`."""
        source = self._sources.get(observation.id)
        key = self._active.ordering.keys_by_observation.get(observation.id)
        if key and features != self._features:
            original = self._active.ordering.observe(key)
            digests = {compute_features_digest(view.features) for view in (original, observation)}
            described = self._context.get_observations(features, self._run.scene_variant)[key]
            if len(digests) == 1 and not isinstance(described, BadView):
                observation = described.observation
        if source:
            sources[observation.id] = source
        return observation

    def _teach_shared_view(self, observation: Observation | None, label: str) -> None:
        self._taught_count += 1
        if observation is None:
            self._has_unusable_views = True
            return
        source = self._sources.get(observation.id, _ViewSource())
        if label in self._active.lesson.known_categories:
            self._apply_shared_view(observation, label, source)
        else:
            self._pending[label].append((observation, source))

    def _apply_shared_view(self, observation: Observation, label: str, source: _ViewSource) -> None:
        if source.name:
            self._active.instances[source.name] = source.instance
        else:
            self._has_untraced_input = True
        lesson = self._active.lesson
        event = lesson.teach_shared_view(observation, label, source.name, source.category)
        self._active.record_event(event)
        self._label_errors.add(event)
