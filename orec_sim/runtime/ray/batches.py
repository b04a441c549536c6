"""Batched execution of jobs, since a message costs the driver far more than a job does."""

import time
from collections.abc import Sequence
from typing import Any

from orec_sim.runtime.ray.feature_pool import SharedPool
from orec_sim.workers.job_runner import Job, JobRunner


class BatchRunner:
    """This actor wraps a `JobRunner`, built from `arguments`, and runs several jobs per call."""

    def __init__(self, *arguments: Any) -> None:
        self._runner = JobRunner(*arguments)
        self._runner.is_expendable = True
        self._pool: SharedPool | None = None

    def run_batch(
        self, jobs: Sequence[Job[Any]], time_budget: float, pool: SharedPool | None
    ) -> list[Any]:
        """Run the first job, and as many more as can be started within the time budget.

        Args:
            jobs: The jobs, in the order in which to run them.
            time_budget: The seconds after which no further job is started.
            pool: The feature pool, or None if it is unchanged since the last call.

        Returns:
            The outcomes of a prefix of `jobs`. It is empty if this runner has never received a
            pool, as after a restart.
        """
        self._pool = pool or self._pool
        if not self._pool:
            return []
        deadline = time.monotonic() + time_budget
        outcomes = []
        for job in jobs:
            outcomes.append(self._runner.run_job(job, self._pool, self._pool.batch_size))
            if time.monotonic() > deadline:
                break
        return outcomes
