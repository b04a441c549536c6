"""The Ray executor, which dispatches jobs to runners and retries those whose runner dies."""

import queue
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from orec_sim.runtime.ray.actors import ActorManager
from orec_sim.runtime.ray.batches import BatchRunner
from orec_sim.runtime.ray.remote import (
    ACTOR_FAILURES,
    MAX_ATTEMPTS,
    RETRIES_EXHAUSTED_MESSAGE,
    ActorLostError,
    ActorProxy,
    get_result_if_ready,
    is_actor_lost,
    unwrap_result,
)
from orec_sim.workers.collector import Collector
from orec_sim.workers.job_runner import Job, JobFailure

_TICK_SECONDS = 0.25
_MAX_MESSAGES_PER_SECOND = (
    150  # from all job runners together, which therefore take jobs in batches
)
# The fraction of an attempt that a job uses up if its node died, or if its batch had other jobs.
_AMBIGUOUS_FAILURE_WEIGHT = 0.25


@dataclass(eq=False)
class _Batch:
    runner: ActorProxy
    job_indices: list[int]
    sent_at: float = field(default_factory=time.monotonic)
    errors: list[BaseException] = field(default_factory=list)  # actor failures since `sent_at`
    outcomes: list[Any] = field(default_factory=list)  # of a prefix of `job_indices`
    is_runner_lost: bool = False


class RayExecutor:
    """Run jobs on Ray actors, never blocking on a single actor, whose node may be unreachable.

    Args:
        actors: The manager of the workers.
        max_concurrent_jobs: The number of jobs that can run at once.
    """

    def __init__(self, actors: ActorManager, max_concurrent_jobs: int) -> None:
        self.actors = actors
        self._max_concurrent_jobs = max_concurrent_jobs
        self._sent_pools: dict[ActorProxy, Any] = {}  # the pool that each runner last received
        self._lockstep_runners: list[ActorProxy] = []
        self._replies = queue.SimpleQueue[tuple[_Batch, Future[Any]]]()
        self._batches_awaiting_restart: list[_Batch] = []
        self._last_tick_at = 0.0
        self._progress_future: Future[Any] | None = None
        self._latest_progress: list[tuple[int, float]] = []

    @property
    def lockstep_capacity(self) -> int:
        """The number of lockstep runners. Reading it rescales the workers and reassigns them."""
        self.actors.scale_workers(self._max_concurrent_jobs, set(self._lockstep_runners))
        self._lockstep_runners = self.actors.runners
        return len(self._lockstep_runners)

    def get_progress(self, count: int) -> list[tuple[int, float]]:
        """Return the latest progress of up to `count` runs, and request an update."""
        is_pending = self._progress_future and not self._progress_future.done()
        if not is_pending and self.actors.collectors:
            self._latest_progress = get_result_if_ready(self._progress_future) or []
            reference = self.actors.collectors[0].start_call(Collector.get_progress.__name__, count)
            self._progress_future = reference.future()
        return self._latest_progress

    def get_counters(self) -> Counter[str]:
        """Return the summed counters of all feature workers."""
        return self.actors.collect_counters()

    def run_jobs[Outcome](
        self, jobs: Sequence[Job[Outcome]], tick: Callable[[], None]
    ) -> Iterator[tuple[int, Outcome | JobFailure]]:
        """Yield each job's index and outcome as it completes.

        A job whose runner dies is retried, and yields a `JobFailure` after `MAX_ATTEMPTS` attempts.
        """
        pending = deque(range(len(jobs)))
        unfinished_count = len(jobs)
        failure_counts: dict[int, float] = {}
        busy_runners = set[ActorProxy]()
        seconds_per_job = float("inf")
        self._last_tick_at = 0.0  # so that the first iteration ticks
        while unfinished_count:
            if self._tick_if_due(tick, unfinished_count, busy_runners):
                runners = self.actors.runners
                idle_runners = deque(runner for runner in runners if runner not in busy_runners)
                batch_seconds = len(runners) / _MAX_MESSAGES_PER_SECOND
            while pending and idle_runners:
                max_size = min(batch_seconds / seconds_per_job, len(pending) / len(runners) / 2)
                runner = idle_runners.popleft()
                busy_runners.add(runner)
                indices = _pop_batch(pending, max_size, failure_counts)
                batch_jobs = [jobs[index] for index in indices]
                self._send_batch(_Batch(runner, indices), batch_jobs, 2 * batch_seconds)
            batch = self._receive_batch()
            if not batch:
                continue
            busy_runners.remove(batch.runner)
            if not batch.is_runner_lost:
                idle_runners.append(batch.runner)
            outcomes = dict(zip(batch.job_indices, batch.outcomes, strict=False))
            if outcomes:
                seconds_per_job = (time.monotonic() - batch.sent_at) / len(outcomes)
            elif batch.errors or batch.is_runner_lost:
                outcomes = _record_failure(batch, failure_counts)
            pending.extendleft(
                index for index in reversed(batch.job_indices) if index not in outcomes
            )
            unfinished_count -= len(outcomes)
            yield from outcomes.items()

    def run_jobs_in_lockstep[Outcome](
        self, jobs: Sequence[Job[Outcome]], tick: Callable[[], None]
    ) -> list[Outcome | JobFailure | None]:
        """Run job `i` on lockstep runner `i`. The outcome is None where the runner has died."""
        for index, job in enumerate(jobs):
            self._send_batch(_Batch(self._lockstep_runners[index], [index]), [job])
        outcomes: dict[int, Any] = {}
        while len(outcomes) < len(jobs):
            self._tick_if_due(tick, self._max_concurrent_jobs, set(self._lockstep_runners))
            if batch := self._receive_batch():
                outcomes[batch.job_indices[0]] = batch.outcomes[0] if batch.outcomes else None
        return [outcomes[index] for index in range(len(jobs))]

    def _tick_if_due(
        self, tick: Callable[[], None], job_count: int, busy_runners: set[ActorProxy]
    ) -> bool:
        """Rescale, poll restarting runners and call `tick`. Return whether that was due."""
        if time.monotonic() < self._last_tick_at + _TICK_SECONDS:
            return False
        self.actors.scale_workers(job_count, busy_runners)
        while self._batches_awaiting_restart:
            # The reply to an empty batch shows whether the runner has restarted.
            self._send_batch(self._batches_awaiting_restart.pop(), [])
        tick()
        self._last_tick_at = time.monotonic()
        return True

    def _send_batch(self, batch: _Batch, jobs: Sequence[Job[Any]], time_budget: float = 0) -> None:
        pool = self.actors.pool
        pool_update = None if self._sent_pools.get(batch.runner) is pool else pool
        self._sent_pools[batch.runner] = pool
        future = batch.runner.start_call(
            BatchRunner.run_batch.__name__, jobs, time_budget, pool_update
        ).future()
        # A reference to `future` would be a cycle, and keep the outcomes until a full collection.
        future.add_done_callback(lambda done: self._replies.put((batch, done)))

    def _receive_batch(self) -> _Batch | None:
        """Return the next completed batch, or None if none completes within one tick.

        A batch whose runner died is returned only once the runner has restarted or is lost.
        """
        try:
            batch, future = self._replies.get(timeout=_TICK_SECONDS)
        except queue.Empty:
            return None
        try:
            batch.outcomes = unwrap_result(future.result())
        except ACTOR_FAILURES as error:
            batch.errors.append(error)
            batch.is_runner_lost = is_actor_lost(batch.errors[1:])
            if not batch.is_runner_lost:
                self._batches_awaiting_restart.append(batch)
                return None
        except ActorLostError:
            batch.is_runner_lost = True
        if batch.is_runner_lost:
            self.actors.release_lost_runner(batch.runner)
        if not batch.outcomes:
            self._sent_pools.pop(batch.runner, None)
        return batch


def _pop_batch(pending: deque[int], max_size: float, failure_counts: dict[int, float]) -> list[int]:
    """Pop the job indices of one batch. A job that may have killed a runner is sent alone."""
    indices = [pending.popleft()]
    if indices[0] not in failure_counts:
        while pending and len(indices) + 1 <= max_size and pending[0] not in failure_counts:
            indices.append(pending.popleft())
    return indices


def _record_failure(batch: _Batch, failure_counts: dict[int, float]) -> dict[int, JobFailure]:
    """Count a runner's death against its jobs, and return those that have no attempts left."""
    is_ambiguous = batch.is_runner_lost or len(batch.job_indices) > 1
    weight = _AMBIGUOUS_FAILURE_WEIGHT if is_ambiguous else 1
    for index in batch.job_indices:
        failure_counts[index] = failure_counts.get(index, 0) + weight
    details = "\n".join([RETRIES_EXHAUSTED_MESSAGE, *map(str, batch.errors[:1])])
    failure = JobFailure(RETRIES_EXHAUSTED_MESSAGE, details)
    return {index: failure for index in batch.job_indices if failure_counts[index] >= MAX_ATTEMPTS}
