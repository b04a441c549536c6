"""The job runner, which executes jobs such as one run of the protocol, one at a time."""

import functools
import gc
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple, Protocol

from threadpoolctl import ThreadpoolController

from orec_sim.contracts import Array, Kind, ViewKey
from orec_sim.errors import BadView, DescriptorError, OrecError, StudyError
from orec_sim.protocol.deadlines import AgentTimeout
from orec_sim.utils.introspection.file_reads import InputSet, PlugIn, track_reads
from orec_sim.workers.collector import Collector
from orec_sim.workers.feature_worker import FeatureEntries, FeaturePool
from orec_sim.workers.observations import ObservationCache
from orec_sim.workers.run_files import RunFileWriter
from orec_sim.workers.run_log import RunLog, suspend_capture
from orec_sim.workers.scene_worker import SceneIndex, SceneWorker

# A lesson allocates millions of small tuples, which the garbage collector would keep scanning.
_MIN_GC_THRESHOLD = 20_000


class Job[Outcome](Protocol):
    """A pure function of its fields, so that it can run on any node and be retried.

    A job that has the attribute `run_names` writes the log of those runs.
    """

    def execute(self, runner: JobRunner) -> Outcome:
        """Execute the job with the resources of `runner`, and return its outcome."""
        ...


class JobFailure(NamedTuple):
    """The outcome of a job that raised an exception. Other jobs continue."""

    reason: str
    traceback: str = ""
    is_user_error: bool = False  # an `OrecError` whose message needs no traceback


class _TickError(BaseException):
    """Carries an exception of the driver's code through the job, which is not at fault."""


class JobRunner(FeaturePool):
    """Executes jobs, and gives them access to the scene, the features and the collector.

    Attributes:
        index: The categories and views of the scene.
        collector: Receives the running statistics of runs.
        run_files: Writes the files of finished runs. If None, jobs return their files.
        batch_size: The number of views in a request that occupies the whole feature pool.
        is_expendable: Whether this process would be restarted if it exited.
        reported_fingerprints: The fingerprints already sent to the driver, by view name.
        reported_instances: The names of the views whose instance was sent to the driver.
        persistent_state: State that outlives a job, such as the robots of a fleet.
    """

    def __init__(
        self,
        index: SceneIndex,
        scene: SceneWorker | None,
        collector: Collector,
        run_files: RunFileWriter | None = None,
        plug_ins: Sequence[PlugIn] = (),
    ) -> None:
        """Initialize the runner.

        Args:
            index: See the class attributes.
            scene: Required only for jobs that use no features. Others use the feature pool.
            collector: See the class attributes.
            run_files: Also records the files that jobs read, as inputs of `plug_ins`.
            plug_ins: The plug-ins whose file reads are tracked.
        """
        self.index = index
        self.collector = collector
        self.run_files = run_files
        self.batch_size = 0
        self.is_expendable = False
        self.reported_fingerprints: dict[str, str] = {}
        self.reported_instances: set[str] = set()
        self.persistent_state: Any = None
        self._scene = scene
        self._tick: Callable[[], None] | None = None
        self._job_plug_ins = [plug_in for plug_in in plug_ins if plug_in.opens_only]
        self._input_set = InputSet(plug_ins)
        self._observations = ObservationCache(self, {})

    @property
    def scene(self) -> SceneWorker:
        """The scene worker, for jobs that use no features."""
        assert self._scene is not None
        return self._scene

    def fetch(
        self, keys: Sequence[ViewKey], names: Sequence[str]
    ) -> list[FeatureEntries | BadView]:
        """Fetch the features `names` of each view from the feature pool.

        Raises:
            DescriptorError: A descriptor raised, which fails only the jobs that use it.
            StudyError: The pool raised any other `OrecError`, which stops the study.
        """
        try:
            with track_reads():
                return self._pool.fetch(keys, names)
        except DescriptorError:
            raise
        except OrecError as error:
            raise StudyError(str(error)) from None

    def get_probes(self, names: Sequence[str]) -> list[Array | None]:
        """Fetch each descriptor's output for the probe cloud from the feature pool."""
        with track_reads():
            return self._pool.get_probes(names)

    def get_overview(self) -> bytes | None:
        """Fetch an encoded image of the scene, or None if it has none, from the feature pool."""
        with track_reads():
            return self._pool.get_overview()

    def get_observations(self, kinds: Mapping[str, Kind]) -> ObservationCache:
        """Return a cache of observations, which consecutive jobs with the same features share."""
        if list(self._observations.kinds) != list(kinds):
            self._observations = ObservationCache(self, kinds)
        return self._observations

    def open_log(self, run_names: Sequence[str], cleanup: ExitStack) -> RunLog | None:
        """Start the log of `run_names`, which `cleanup` ends. Return None without a directory."""
        if not run_names or not self.run_files:
            return None
        return cleanup.enter_context(RunLog(run_names, self.run_files, self.is_expendable))

    def notify_driver(self) -> None:
        """Let the driver display the progress, if the job blocks it by running in its process."""
        if self._tick:
            try:
                with suspend_capture(), track_reads():
                    self._tick()
            except Exception as error:
                raise _TickError(error) from None

    def run_job[Outcome](
        self,
        job: Job[Outcome],
        pool: FeaturePool,
        batch_size: int = 0,
        tick: Callable[[], None] | None = None,
    ) -> Outcome | JobFailure:
        """Execute `job`, and record the files that its plug-ins read.

        Args:
            job: The job to execute.
            pool: The feature pool. It is passed with each job, since it can grow.
            batch_size: The number of views in a request that occupies all of `pool`.
            tick: What `notify_driver` calls. Its exceptions propagate.
        """
        self._tick = tick
        self._pool = pool
        self.batch_size = batch_size
        with track_reads(*self._job_plug_ins):
            outcome = self.try_job(job)
        if self.run_files and self._input_set.origins and (states := self._input_set.update()):
            self.run_files.add_inputs(states)
        return outcome

    def try_job[Outcome](self, job: Job[Outcome]) -> Outcome | JobFailure:
        """Execute `job` on one thread, and convert any exception but `StudyError` to a failure."""
        try:
            # With several threads, floating-point sums would depend on the number of cores.
            with (
                defer_garbage_collection(),
                _get_thread_controller(len(sys.modules)).limit(limits=1),
                ExitStack() as cleanup,
            ):
                if log := self.open_log(getattr(job, "run_names", ()), cleanup):
                    cleanup.enter_context(log.capture_output())
                return job.execute(self)
        except _TickError as error:
            raise error.args[0] from None
        except StudyError:
            raise
        except OrecError as error:
            if error.__cause__ or hasattr(error, "__notes__"):
                return JobFailure(reason=str(error), traceback=traceback.format_exc())
            return JobFailure(reason=str(error), is_user_error=True)
        except (Exception, SystemExit, AgentTimeout) as error:
            cause = getattr(error, "cause", error)  # Ray wraps the exception of another actor
            reason = f"{type(cause).__name__}: {cause}"
            return JobFailure(reason=reason, traceback=traceback.format_exc())


@contextmanager
def defer_garbage_collection() -> Iterator[None]:
    """Make Python collect reference cycles less often within the context."""
    thresholds = gc.get_threshold()
    if thresholds[0]:  # 0 means that collection is disabled
        gc.set_threshold(max(thresholds[0], _MIN_GC_THRESHOLD), *thresholds[1:])
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


@functools.lru_cache(maxsize=1)
def _get_thread_controller(_module_count: int) -> Any:
    """Find the thread pools. That takes milliseconds, so it is repeated only after an import."""
    return ThreadpoolController()
