"""The driver and one fork of it, which share the work of a study that is too small for Ray."""

import functools
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from contextlib import ExitStack, suppress
from typing import Any

from orec_sim.contracts import ViewKey
from orec_sim.errors import BadView
from orec_sim.runtime.executor import Workload
from orec_sim.utils.forking import (
    ForkedHelper,
    fork_helper,
    is_input_file,
    list_descriptors,
    reopen_files,
)
from orec_sim.utils.machine import can_fork
from orec_sim.utils.progress import suspend_progress_bars
from orec_sim.workers.feature_worker import FeatureEntries, FeatureWorker
from orec_sim.workers.job_runner import Job, JobFailure, JobRunner

_MIN_VIEW_COUNT = 500  # of a scene, below which a fork saves too little


def can_use_pair(workload: Workload) -> bool:
    """Return whether a fork of this process may share the work, and would shorten it."""
    has_views = workload.scene.index.view_count >= _MIN_VIEW_COUNT
    return has_views and bool(workload.features.primary) and workload.is_fork_safe and can_fork()


class ProcessPair:
    """Gives a fork half of the views to describe, or else every second job.

    The fork is made on first use, so it inherits the kernels and the features that are loaded by
    then. Whatever it fails to do is done again in this process.

    Args:
        workload: What the jobs need.
        feature_worker: The feature worker of this process.
        runner: The job runner of this process.
    """

    def __init__(
        self, workload: Workload, feature_worker: FeatureWorker, runner: JobRunner
    ) -> None:
        self._workload = workload
        self._feature_worker = feature_worker
        self._runner = runner
        self._cleanup = ExitStack()
        self._helper: ForkedHelper | None = None
        self._may_fork = True
        self._owners: dict[Hashable, int] = {}  # 0 is this process, and 1 the fork
        self._has_shared_views = False  # since the caches were opened
        self._fork_counters: Counter[str] = Counter()

    @property
    def is_available(self) -> bool:
        """Whether the fork exists, or has yet to be tried."""
        return self._may_fork or self._helper is not None

    @property
    def process_count(self) -> int:
        """2 while the fork exists, and otherwise 1."""
        return 2 if self._helper else 1

    def close(self) -> None:
        """End the fork. Its counters remain."""
        self._cleanup.close()
        self._helper = None

    def get_counters(self) -> Counter[str]:
        """Return the summed counters of both feature workers."""
        return self._feature_worker.get_counters() + self._fork_counters

    def fetch(
        self, keys: Sequence[ViewKey], names: Sequence[str]
    ) -> list[FeatureEntries | BadView]:
        """Return each view's entries for the features `names`, or its error."""
        is_describing = self._feature_worker.get_counters()["descriptions"] > 0
        if not (is_describing and self._start_fork()):
            return self._feature_worker.fetch(keys, names)
        own_keys, fork_keys = self._partition_keys(keys)
        if not fork_keys:
            return self._feature_worker.fetch(keys, names)
        self._has_shared_views = True
        wait_for_entries = self._start_call(self._fetch_here, fork_keys, names)
        entries = dict(zip(own_keys, self._fetch_here(own_keys, names), strict=True))
        entries.update(zip(fork_keys, wait_for_entries(), strict=True))
        return [entries[key] for key in keys]

    def start_job[Outcome](self, job: Job[Outcome]) -> Callable[[], Outcome | JobFailure] | None:
        """Start `job` in the fork, and return a function that waits for its outcome.

        Returns None if there can be no fork. `fetch` must not be called until the job has ended.
        """
        if not self._start_fork():
            return None
        reopens_caches = self._has_shared_views
        self._has_shared_views = False
        if reopens_caches:
            self._feature_worker.reopen_caches()
        return self._start_call(self._run_here, job, reopens_caches)

    def _partition_keys(self, keys: Sequence[ViewKey]) -> tuple[list[ViewKey], list[ViewKey]]:
        """Split `keys` evenly. A view keeps its owner, and so does an object that must be built."""
        scene = self._workload.scene
        builds_objects = not scene.only_reads_views
        partitions: tuple[list[ViewKey], list[ViewKey]] = ([], [])
        for key in dict.fromkeys(keys):
            instance = builds_objects and scene.index.get_view_info(key).instance
            unit = (key.category, instance) if instance else key
            owner = self._owners.setdefault(unit, int(len(partitions[1]) < len(partitions[0])))
            partitions[owner].append(key)
        return partitions

    def _start_call[Result](
        self, method: Callable[..., Result], *arguments: Any
    ) -> Callable[[], Result]:
        """Start a `method` of this class in the fork, and return a function that waits for it."""
        assert self._helper
        call_here = functools.partial(method, *arguments)
        try:
            wait_for_reply = self._helper.start_call(
                self._call_and_count.__name__, method.__name__, *arguments
            )
        except Exception:  # an argument cannot be pickled
            return call_here

        def wait_for_result() -> Result:
            try:
                result, counters = wait_for_reply()
            except Exception:  # raised again here, with its own traceback and cause
                return call_here()
            self._fork_counters = counters or self._fork_counters
            return result

        return wait_for_result

    def _start_fork(self) -> bool:
        """Fork if that is safe and has not been tried, and return whether the fork exists."""
        if self._may_fork:
            self._may_fork = False
            with suspend_progress_bars(), suppress(OSError):  # such as a limit on processes
                if self._workload.is_fork_safe and can_fork():
                    self._helper = self._cleanup.enter_context(
                        fork_helper(self, self._prepare_fork)
                    )
        return self._helper is not None

    def _prepare_fork(self) -> None:
        reopen_files(filter(is_input_file, list_descriptors()))
        self._feature_worker.reopen_caches()
        self._inherited_counters = self._feature_worker.get_counters()

    def _call_and_count(self, method_name: str, *arguments: Any) -> tuple[Any, Counter[str]]:
        """Return the result of a method, and the counters of the fork if it ran there."""
        result = getattr(self, method_name)(*arguments)
        if self._helper:  # which is unset in the fork
            return result, Counter()
        return result, self._feature_worker.get_counters() - self._inherited_counters

    def _fetch_here(
        self, keys: Sequence[ViewKey], names: Sequence[str]
    ) -> list[FeatureEntries | BadView]:
        return self._feature_worker.fetch(keys, names)

    def _run_here[Outcome](self, job: Job[Outcome], reopens_caches: bool) -> Outcome | JobFailure:
        if reopens_caches:
            self._feature_worker.reopen_caches()
        return self._runner.run_job(job, self._feature_worker)
