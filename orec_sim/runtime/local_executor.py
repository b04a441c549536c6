"""Executors that run jobs in this process: all of them, or until Ray would be faster."""

import multiprocessing
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from orec_sim.contracts import Array, ViewKey
from orec_sim.errors import BadView
from orec_sim.features.descriptors.histograms import compute_soft_histogram
from orec_sim.runtime.executor import Executor, Workload
from orec_sim.runtime.process_pair import ProcessPair, can_use_pair
from orec_sim.utils.jit import is_disk_cache_empty
from orec_sim.utils.machine import can_fork
from orec_sim.workers.collector import Collector
from orec_sim.workers.feature_worker import FeatureEntries, FeatureWorker
from orec_sim.workers.job_runner import Job, JobFailure, JobRunner

RAY_STARTUP_SECONDS = 2.5  # to start Ray, and for its workers to load what this process has loaded
_JOB_OVERHEAD_SECONDS = 0.008  # to send a job, its features and its outcome between actors
_WORKER_EFFICIENCY = 0.9  # a worker shares its core with Ray's system processes
_MIN_SPEEDUP = 1.25  # the times are estimates, and on a busy machine Ray costs twice as much
_WARM_UP_SECONDS = 1  # of a job in progress, which are attributed to one-time loading
_AVERAGING_WINDOW_VIEWS = 200  # caps the weight of the past in the mean time per view
MIN_LARGE_JOBS = 4  # fewer jobs do not surely repay the start of Ray
_PAIR_SPEEDUP = 1.8  # of two jobs at once, each of which waits for the other
_MIN_PAIRED_JOB_SECONDS = 0.02  # a shorter job costs about as much to send as to run


class LocalExecutor:
    """Run jobs serially, with the job runner, feature worker and collector that Ray uses."""

    lockstep_capacity = 1

    def __init__(self, workload: Workload, cache_directory: Path | None) -> None:
        self.feature_worker = FeatureWorker(
            workload.scene,
            workload.scene.index,
            workload.features,
            cache_directory,
            scene_plug_in=workload.scene_plug_in,
            run_files=workload.run_files,
        )
        self._collector = Collector()
        self.runner = JobRunner(
            workload.scene.index,
            workload.scene,
            self._collector,
            workload.run_files,
            workload.job_plug_ins,
        )

    def get_progress(self, count: int) -> list[tuple[int, float]]:
        """Return the category count and the current accuracy of up to `count` active runs."""
        return self._collector.get_progress(count)

    def get_counters(self) -> Counter[str]:
        """Return the counters of the feature worker."""
        return self.feature_worker.get_counters()

    def run_jobs[Outcome](
        self, jobs: Sequence[Job[Outcome]], tick: Callable[[], None]
    ) -> Iterator[tuple[int, Outcome | JobFailure]]:
        """Yield each job's index and outcome in order, calling `tick` during and after each."""
        for index, job in enumerate(jobs):
            yield index, self.runner.run_job(job, self.feature_worker, tick=tick)
            tick()

    def run_jobs_in_lockstep[Outcome](
        self, jobs: Sequence[Job[Outcome]], tick: Callable[[], None]
    ) -> list[Outcome | JobFailure | None]:
        """Run `jobs` on the only runner, and return their outcomes."""
        return [outcome for _, outcome in self.run_jobs(jobs, tick)]


class _SwitchToRay(BaseException):
    """Abort the current job, which Ray then repeats with its features already cached."""


class _JobTiming(NamedTuple):
    fetch_seconds: float  # spent on fetching features
    compute_seconds: float  # spent on everything else


class AdaptiveExecutor:
    """Start jobs in this process, and move the rest to Ray if their timing predicts a speedup.

    It also acts as the jobs' feature pool, so that it can switch in the middle of a long job.
    Until then, a fork of this process may take half of the work. `close` ends that fork.

    Args:
        workload: What the jobs need.
        cache_directory: The feature cache directory. None selects the default.
        worker_count: The number of workers that Ray would have.
        start_ray: Starts Ray and returns its executor.
        expects_cache_hits: Whether Ray is faster, or requested, unless the features are cached.
            The study then moves to Ray as soon as any are missing.
    """

    def __init__(
        self,
        workload: Workload,
        cache_directory: Path | None,
        worker_count: int,
        start_ray: Callable[[], Executor],
        expects_cache_hits: bool = False,
    ) -> None:
        self._local = LocalExecutor(workload, cache_directory)
        self._pair = ProcessPair(workload, self._local.feature_worker, self._local.runner)
        self._uses_pair = worker_count > 1 and can_use_pair(workload)
        self._pairs_jobs = False  # whether the fork runs a job beside each job of this process
        self._expects_cache_hits = expects_cache_hits
        self._has_missed_cache = False
        self._ray: Executor | None = None
        self._start_ray = start_ray
        self._worker_count = worker_count
        self._view_count = workload.scene.index.view_count
        self._fetched_keys: set[ViewKey] = set()
        self._seconds_per_view = 0.0
        self._remaining_job_count = 0
        self._job_started_at = 0.0
        self._job_fetch_seconds = 0.0
        if not expects_cache_hits and is_disk_cache_empty(compute_soft_histogram) and can_fork():
            # A child process compiles the descriptors' kernels while this one compiles the scene's.
            multiprocessing.get_context("fork").Process(
                target=self.get_probes, args=(workload.precompiled_descriptors,), daemon=True
            ).start()

    @property
    def lockstep_capacity(self) -> int:
        """The lockstep capacity of the active executor."""
        return self._get_lockstep_executor().lockstep_capacity

    def get_progress(self, count: int) -> list[tuple[int, float]]:
        """Return the category count and the current accuracy of up to `count` active runs."""
        return (self._ray or self._local).get_progress(count)

    def get_counters(self) -> Counter[str]:
        """Return the summed feature counters of both executors."""
        return self._pair.get_counters() + (self._ray.get_counters() if self._ray else Counter())

    def close(self) -> None:
        """End the fork of this process, if there is one."""
        self._pair.close()

    def run_jobs_in_lockstep[Outcome](
        self, jobs: Sequence[Job[Outcome]], tick: Callable[[], None]
    ) -> list[Outcome | JobFailure | None]:
        """Run `jobs` on the active executor. They never switch, since their runners hold state."""
        return self._get_lockstep_executor().run_jobs_in_lockstep(jobs, tick)

    def run_jobs[Outcome](
        self, jobs: Sequence[Job[Outcome]], tick: Callable[[], None]
    ) -> Iterator[tuple[int, Outcome | JobFailure]]:
        """Yield each job's index and outcome, switching to Ray once that is predicted to pay."""
        done_count = 0
        timings: list[_JobTiming] = []
        self._pairs_jobs = self._expects_cache_hits and self._uses_pair
        while done_count < len(jobs) and not self._ray:
            self._remaining_job_count = len(jobs) - done_count
            self._job_started_at = time.perf_counter()
            self._job_fetch_seconds = 0.0
            description_count = self._pair.get_counters()["descriptions"]
            wait_for_fork = None
            try:
                if self._should_switch(timings):
                    raise _SwitchToRay
                if self._pairs_jobs and self._remaining_job_count > 1:
                    wait_for_fork = self._pair.start_job(jobs[done_count + 1])
                self._pairs_jobs = wait_for_fork is not None
                outcome = self._local.runner.run_job(jobs[done_count], self, tick=tick)
            except _SwitchToRay:
                self._switch_to_ray()
                break
            timings.append(self._measure_current_job())
            yield done_count, outcome
            done_count += 1
            if wait_for_fork:
                yield done_count, wait_for_fork()
                done_count += 1
            tick()
            # Two jobs at once would both describe the views that they have in common.
            has_described = self._pair.get_counters()["descriptions"] > description_count
            is_long = sum(timings[-1]) > _MIN_PAIRED_JOB_SECONDS
            has_pair = self._uses_pair and self._pair.is_available
            self._pairs_jobs = has_pair and is_long and not has_described
            self._has_missed_cache = self._expects_cache_hits and has_described
        if self._ray and done_count < len(jobs):
            for index, outcome in self._ray.run_jobs(jobs[done_count:], tick):
                yield done_count + index, outcome

    def get_probes(self, names: Sequence[str]) -> list[Array | None]:
        """Return the output of each named descriptor for the fixed probe cloud."""
        return self._local.feature_worker.get_probes(names)

    def get_overview(self) -> bytes | None:
        """Return the scene's encoded overview image, if it has one."""
        return self._local.feature_worker.get_overview()

    def fetch(
        self, keys: Sequence[ViewKey], names: Sequence[str]
    ) -> list[FeatureEntries | BadView]:
        """Fetch and time the named features of `keys`, or abort the job if Ray would be faster."""
        worker = self._local.feature_worker
        is_first_fetch = not self._fetched_keys
        if is_first_fetch and self._expects_cache_hits and not worker.has_cached(keys, names):
            raise _SwitchToRay
        if not self._pairs_jobs and self._should_abort_job():
            raise _SwitchToRay
        started_at = time.perf_counter()
        known_count = len(self._fetched_keys)
        pool = self._pair if self._uses_pair and not self._pairs_jobs else worker
        entries = pool.fetch(keys, names)
        self._fetched_keys.update(keys)
        seconds = time.perf_counter() - started_at
        if is_first_fetch:  # the first batch loads the kernels, so it is not timed
            self._job_started_at += seconds
            return entries
        self._job_fetch_seconds += seconds
        if new_count := len(self._fetched_keys) - known_count:
            weight = new_count / (new_count + min(known_count, _AVERAGING_WINDOW_VIEWS))
            self._seconds_per_view += (seconds / new_count - self._seconds_per_view) * weight
        return entries

    def _switch_to_ray(self) -> None:
        self.close()
        self._ray = self._start_ray()

    def _get_lockstep_executor(self) -> Executor:
        if self._expects_cache_hits and not self._ray:  # a fork runs no jobs in lockstep
            self._switch_to_ray()
        return self._ray or self._local

    def _should_switch(self, timings: Sequence[_JobTiming]) -> bool:
        """Return whether to move the remaining jobs to Ray, given the `timings` of earlier ones."""
        if self._has_missed_cache and self._remaining_job_count >= MIN_LARGE_JOBS:
            return True
        # The first job also loads libraries and kernels, so use the minimum of two jobs.
        return len(timings) > 1 and self._is_ray_faster(
            min(timing.fetch_seconds for timing in timings[-2:]),
            min(timing.compute_seconds for timing in timings[-2:]),
        )

    def _should_abort_job(self) -> bool:
        """Return whether the job in progress has taken so long that Ray would be faster."""
        fetch_seconds, compute_seconds = self._measure_current_job()
        return fetch_seconds + compute_seconds > RAY_STARTUP_SECONDS / 4 and self._is_ray_faster(
            fetch_seconds, max(compute_seconds - _WARM_UP_SECONDS, 0), lost_seconds=compute_seconds
        )

    def _measure_current_job(self) -> _JobTiming:
        elapsed_seconds = time.perf_counter() - self._job_started_at
        return _JobTiming(
            fetch_seconds=self._job_fetch_seconds,
            compute_seconds=elapsed_seconds - self._job_fetch_seconds,
        )

    def _is_ray_faster(
        self, fetch_seconds: float, compute_seconds: float, lost_seconds: float = 0
    ) -> bool:
        """Predict whether Ray would finish clearly sooner, given that no view is described twice.

        Args:
            fetch_seconds: The time that each remaining job spends on fetching features.
            compute_seconds: The time that each remaining job spends on everything else.
            lost_seconds: The work that a switch discards of the job in progress, which is
                assumed to be half done.
        """
        job_count = self._remaining_job_count - (0.5 if lost_seconds else 0)
        unseen_view_count = max(self._view_count - len(self._fetched_keys), 0)
        view_seconds = min(job_count * fetch_seconds, unseen_view_count * self._seconds_per_view)
        local_seconds = view_seconds + job_count * compute_seconds
        if self._pairs_jobs:
            local_seconds /= _PAIR_SPEEDUP

        effective_cores = _WORKER_EFFICIENCY * self._worker_count
        effective_runners = _WORKER_EFFICIENCY * min(self._worker_count, self._remaining_job_count)
        job_seconds = job_count * (compute_seconds + _JOB_OVERHEAD_SECONDS)
        if not self._pairs_jobs:  # a fork, if there is one, has described half of the views
            view_seconds *= self._pair.process_count
        parallel_seconds = view_seconds / effective_cores + job_seconds / max(effective_runners, 1)
        return local_seconds > _MIN_SPEEDUP * (
            RAY_STARTUP_SECONDS + parallel_seconds + lost_seconds
        )
