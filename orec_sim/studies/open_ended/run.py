"""One run: a teacher and an agent over one ordering.

Each event is added to the run's metrics and to the text of its events file.
The collector receives a copy of the metrics at intervals, for the running statistics, and the
rows so far are written to a file that the monitor follows.
"""

import pickle
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from orec_sim.checkpoints.memory_format import pack_memory
from orec_sim.contracts import Answer
from orec_sim.contracts.abilities import Saveable, has
from orec_sim.contracts.base_classes import AgentBase, with_defaults
from orec_sim.errors import OrecError
from orec_sim.metrics.accumulators import MetricAccumulator
from orec_sim.metrics.unseen_objects import UnseenObjectAccumulator
from orec_sim.protocol.deadlines import enforce_timeout, wrap_with_timeout
from orec_sim.protocol.lesson import Event, Lesson, Question
from orec_sim.protocol.teaching_record import TeachingRecord
from orec_sim.studies.open_ended.ordering import Ordering, SamplingConfig
from orec_sim.studies.planning.configurations import Configuration
from orec_sim.studies.skeleton import RunResult
from orec_sim.utils.io.csv_files import format_records, format_rows
from orec_sim.utils.seeds import derive_seed
from orec_sim.workers.job_runner import JobRunner
from orec_sim.workers.observations import ObservationCache
from orec_sim.workers.run_log import active_log

_FLUSH_INTERVAL_SECONDS = 0.5
_MAX_ROBOTS_AT_FULL_RATE = 8  # in a larger fleet, each robot flushes proportionally less often


@dataclass
class OpenEndedResult(RunResult):
    """The result of a run, with the physical object of each view that it used."""

    instances: Mapping[str, str] = field(default_factory=dict)


class FleetMember(NamedTuple):
    """What a robot of a mixed fleet has besides its configuration."""

    fleet_name: str
    description: str  # the settings of its entry in `robots`
    scene_variant: int


@dataclass(frozen=True)
class Run:
    """The job of running one configuration over one ordering."""

    configuration: Configuration
    ordering_number: int
    sampling: SamplingConfig
    timeout: float | None  # seconds for each call to the agent
    robot_index: int | None = None  # None outside a fleet
    member: FleetMember | None = None  # None outside a mixed fleet
    saves_memory: bool = True

    @property
    def scene_variant(self) -> int:
        """The number of the scene's variant with this run's robot and camera, or 0."""
        return self.member.scene_variant if self.member else 0

    @property
    def name(self) -> str:
        """The name of the run in the summary and in file names."""
        suffix = "" if self.robot_index is None else f"_robot{self.robot_index:03}"
        prefix = self.member.fleet_name if self.member else self.configuration.name
        return f"{prefix}_{self.ordering_number:02}{suffix}"

    @property
    def run_names(self) -> list[str]:
        """The runs whose log this job writes."""
        return [self.name]

    def get_columns(self) -> dict[str, Any]:
        """Return the summary columns that are known before the run."""
        return {
            "ordering": self.ordering_number,
            "split": self.sampling.split,
            **self.configuration.to_row(),
            "robot": self.robot_index,
            "robots": self.sampling.robot_count,
            "member": self.member and self.member.description,
        }

    def get_seed(self, purpose: str) -> int:
        """Return this run's seed for the random stream labelled `purpose`."""
        robot_labels = () if self.robot_index is None else (self.robot_index,)
        return derive_seed(self.sampling.seed, self.ordering_number, purpose, *robot_labels)

    def build_agent(self, runner: JobRunner, cleanup: ExitStack) -> Any:
        """Build the agent within the timeout. It is closed when `cleanup` exits."""
        with enforce_timeout(self.timeout, runner.is_expendable):
            return cleanup.enter_context(
                self.configuration.agent.open_instance(self.get_seed("agent"))
            )

    def create_ordering(self, runner: JobRunner, observations: ObservationCache) -> Ordering:
        """Create the order in which this run uses categories and views."""
        return Ordering(
            runner.index,
            observations,
            self.sampling,
            ordering_number=self.ordering_number,
            robot_index=self.robot_index,
            batch_size=runner.batch_size,
            shares_category_order=self.configuration.shares_agent,
        )

    def create_lesson(
        self,
        runner: JobRunner,
        agent: Any,
        ordering: Ordering,
        record: TeachingRecord | None = None,
        pauses_at: Collection[str] = (),
    ) -> Lesson:
        """Create the lesson of this run's teacher and `agent`, which adds to `record` if given."""
        assert self.configuration.teacher
        teacher = self.configuration.teacher.build(self.get_seed("teacher"))
        timed_agent = wrap_with_timeout(agent, self.timeout, runner.is_expendable)
        return Lesson(teacher, timed_agent, ordering, record, pauses_at)

    def execute(self, runner: JobRunner) -> OpenEndedResult:
        """Run the lesson and, if `runner` can, write its files, so that the driver only adds a row.

        Fingerprints and instances that `runner` has already sent to the driver are then omitted.
        """
        with ExitStack() as cleanup:
            active = ActiveRun(self, runner, cleanup, self.build_agent(runner, cleanup))
            result = self._complete_lesson(active)
        if self.sampling.split == "view" and active.unseen_objects.needs_held_out_run():
            result = self._add_held_out_run(result, runner)
        if not runner.run_files:
            return result
        notes = [*result.notes, *runner.run_files.write(self.name, result.files)]
        fingerprints = dict(result.fingerprints.items() - runner.reported_fingerprints.items())
        runner.reported_fingerprints |= fingerprints
        unreported = sorted(result.instances.keys() - runner.reported_instances)
        runner.reported_instances.update(unreported)
        return replace(
            result,
            files={},
            notes=notes,
            fingerprints=dict(sorted(fingerprints.items())),
            instances={view: result.instances[view] for view in unreported},
        )

    def _complete_lesson(self, active: ActiveRun) -> OpenEndedResult:
        active.advance_to_end()
        return active.finish()

    def _add_held_out_run(self, result: OpenEndedResult, runner: JobRunner) -> OpenEndedResult:
        """Repeat the lesson with a new agent and the split by instance, for `unseen_accuracy`."""
        if log := active_log.get():
            log.add_message("Repeating the lesson with a new agent, for the unseen objects.")
            log.records_scalars = False
        run = replace(self, sampling=self.sampling._replace(split="instance"))
        ordering = run.create_ordering(
            runner, runner.get_observations(self.configuration.kinds_by_feature)
        )
        with ExitStack() as cleanup:
            lesson = run.create_lesson(runner, run.build_agent(runner, cleanup), ordering)
            accuracy = MetricAccumulator(lesson).compute_metrics({}).get("final_accuracy")
        return replace(
            result,
            measures={**result.measures, "unseen_accuracy": accuracy},
            skipped_views=[*result.skipped_views, *ordering.skipped],
            fingerprints={**result.fingerprints, **ordering.fingerprints},
        )


class ActiveRun:
    """A run in progress, which is advanced one event at a time.

    Args:
        run: The run to execute.
        runner: The job runner of this process.
        cleanup: Removes the run from the collector on exit, also after an exception.
        agent: The agent to teach. The robots of a fleet may share one.
        record: The teaching record of a shared agent.
        observations: The source of features, by default that of `runner`.
        pauses_at: The actions at which `advance` returns a `Question`.
    """

    def __init__(
        self,
        run: Run,
        runner: JobRunner,
        cleanup: ExitStack,
        agent: Any,
        record: TeachingRecord | None = None,
        observations: ObservationCache | None = None,
        pauses_at: Collection[str] = (),
    ) -> None:
        self.run = run
        self._collector = runner.collector
        self._notify_driver = runner.notify_driver
        self._log = active_log.get()
        self._published_chunk_count = 0
        self._agent = agent
        self._observations = observations or runner.get_observations(
            run.configuration.kinds_by_feature
        )
        self.ordering = run.create_ordering(runner, self._observations)
        self.lesson = run.create_lesson(runner, agent, self.ordering, record, pauses_at)
        self.instances = self.ordering.instances
        self.unseen_objects = UnseenObjectAccumulator()
        self._metrics = MetricAccumulator()
        self._pending_events: list[Event] = []
        self._csv_chunks = [format_rows([Event._fields])]
        self._elapsed_seconds = 0.0
        self._waiting_seconds = 0.0  # for features
        self._is_in_collector = False
        cleanup.callback(self._remove_from_collector)
        self._flush_time = time.perf_counter()
        slowdown = max((run.sampling.robot_count or 0) / _MAX_ROBOTS_AT_FULL_RATE, 1)
        self._flush_interval = _FLUSH_INTERVAL_SECONDS * slowdown

    def advance(self, answer: Answer | None = None) -> Event | Question | None:
        """Step the lesson as `Lesson.step` does, and record any event."""
        start_time = time.perf_counter()
        previous_wait = self._observations.seconds_waited
        item = self.lesson.step(answer)
        if isinstance(item, Event):
            self.record_event(item)
        self._add_durations(start_time, previous_wait)
        return item

    def advance_to_end(self) -> None:
        """Record all remaining events of the lesson, faster than `advance` does."""
        start_time = time.perf_counter()
        previous_wait = self._observations.seconds_waited
        for event in self.lesson:
            self.record_event(event)
        self._add_durations(start_time, previous_wait)

    def record_event(self, event: Event) -> None:
        """Buffer `event`, and flush the buffer if the interval has elapsed."""
        self._pending_events.append(event)
        self.unseen_objects.add(event, self.instances.get(event.view, ""))
        if time.perf_counter() > self._flush_time + self._flush_interval:
            self._flush_events()
            if self._log:
                self._log.add_events("".join(self._csv_chunks[self._published_chunk_count :]))
                self._published_chunk_count = len(self._csv_chunks)
            self._notify_driver()

    def finish(self, **columns: Any) -> OpenEndedResult:
        """Compute the run's metrics, history and files, with `columns` added to its summary row."""
        self._flush_events()
        self._remove_from_collector()
        configuration = self.run.configuration
        stored_views = with_defaults(self._agent, AgentBase).stored_views()
        stored_counts = dict(self._metrics.taught_counts if stored_views is None else stored_views)
        memory = None
        notes = []
        if self.run.saves_memory and has(self._agent, Saveable):
            probes = self._observations.probes
            try:
                memory = pack_memory(
                    self._agent,
                    configuration.agent,
                    configuration.features,
                    self.run.get_seed("agent"),
                    self.lesson.record,
                    probes,
                )
            except OrecError as error:
                notes.append(f"The results are complete, but have no memory: {error}")
        if invalid_answers := self.lesson.invalid_answers:
            notes.append(
                f"{configuration.agent} gave answers that name no category, such as "
                f"{min(invalid_answers)!r}. They count as unknown, which is written None."
            )
        columns["stop"] = str(self.lesson.stop_reason)
        if self._log:
            step_count = self._metrics.last_step
            self._log.add_message(f"The lesson stopped after {step_count} steps: {columns['stop']}")
        columns["seconds"] = round(self._elapsed_seconds, 3)
        # A robot's events do not show what other robots taught a shared agent.
        if self.run.sampling.split == "view" and not configuration.shares_agent:
            columns["unseen_accuracy"] = self.unseen_objects.compute_accuracy()
        category_rows = self._metrics.create_category_rows(stored_counts)
        return OpenEndedResult(
            measures=columns | self._metrics.compute_metrics(stored_counts),
            files=create_run_files(self.run.name, "".join(self._csv_chunks), category_rows, memory),
            skipped_views=self.ordering.skipped,
            counters={
                "agent_seconds": self._elapsed_seconds - self._waiting_seconds,
                "waiting_seconds": self._waiting_seconds,
            },
            history=pickle.dumps(self._metrics.create_history(stored_counts)),
            fingerprints=self.ordering.fingerprints,
            notes=notes,
            instances=self.instances,
        )

    def _add_durations(self, start_time: float, previous_wait: float) -> None:
        self._elapsed_seconds += time.perf_counter() - start_time
        self._waiting_seconds += self._observations.seconds_waited - previous_wait

    def _remove_from_collector(self) -> None:
        if self._is_in_collector:
            self._is_in_collector = False
            self._collector.remove_run(self.run.name)

    def _flush_events(self) -> None:
        if events := self._pending_events:
            metrics = MetricAccumulator(events)
            self._metrics.extend(metrics)
            self._csv_chunks.append(format_records(events))
            self._is_in_collector = True
            self._collector.record_metrics(self.run.name, events[0].step, metrics)
        self._pending_events = []
        self._flush_time = time.perf_counter()


def create_run_files(
    run_name: str, events_csv: str, category_rows: Sequence[Sequence[Any]], memory: bytes | None
) -> dict[str, str | bytes]:
    """Return the contents of a run's files, by their path in the results directory."""
    files: dict[str, str | bytes] = {
        f"events/{run_name}.csv": events_csv,
        f"categories/{run_name}.csv": format_rows(category_rows),
    }
    if memory:
        files[f"memories/{run_name}.msgpack"] = memory
    return files
