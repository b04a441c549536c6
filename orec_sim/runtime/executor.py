"""The executor interface, and the description of the work that a study gives it."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

from orec_sim.contracts.base_classes import ComponentBase, SceneBase, overrides, with_defaults
from orec_sim.registry.component import Component
from orec_sim.utils.introspection.file_reads import PlugIn
from orec_sim.utils.introspection.module_origins import is_built_in
from orec_sim.workers.feature_worker import FeatureRequirements
from orec_sim.workers.job_runner import Job, JobFailure
from orec_sim.workers.run_files import RunFileWriter
from orec_sim.workers.scene_worker import SceneWorker

# Past these limits, more workers hardly shorten a study.
_MIN_VIEWS_PER_WORKER = 128
_MAX_WORKERS_PER_JOB = 8
_THREADED_LIBRARIES = frozenset({"torch", "openvino", "open3d", "cv2"})  # can hang after a fork


class Executor(Protocol):
    """An executor runs jobs without knowing what they compute."""

    def run_jobs[Outcome](
        self, jobs: Sequence[Job[Outcome]], tick: Callable[[], None]
    ) -> Iterator[tuple[int, Outcome | JobFailure]]:
        """Run independent jobs.

        Args:
            jobs: The jobs, which may run in any order.
            tick: Called periodically, so that the caller can display progress.

        Yields:
            The index and the outcome of each job, in order of completion.
        """

    @property
    def lockstep_capacity(self) -> int:
        """The number of jobs that can run in lockstep, valid until this is next read."""

    def run_jobs_in_lockstep[Outcome](
        self, jobs: Sequence[Job[Outcome]], tick: Callable[[], None]
    ) -> list[Outcome | JobFailure | None]:
        """Run one job on each of the first `len(jobs)` runners, and wait for all of them.

        An index in `jobs` maps to the same runner in every call, so runners can hold state.

        Returns:
            The outcome of each job, or None where its runner has died.
        """

    def get_progress(self, count: int) -> list[tuple[int, float]]:
        """Return the category count and the current accuracy of up to `count` active runs."""

    def get_counters(self) -> Counter[str]:
        """Return the counters of the feature pool."""


class ExecutionConfig(NamedTuple):
    """The user's choice of where a study runs.

    Attributes:
        workers: The worker count. 0 runs in this process, and None picks the faster option.
        address: The address of a Ray cluster to join.
        cache: The feature cache directory. None selects the default.
    """

    workers: int | Literal["all"] | None = None
    address: str | None = None
    cache: Path | None = None


class Workload(NamedTuple):
    """The components and the size of a study, from which an executor derives its workers.

    Attributes:
        scene: The source of the views.
        features: The descriptors to compute.
        job_components: The components that the jobs build, such as agents and teachers.
        max_concurrent_jobs: The number of jobs that can run concurrently.
        can_start_locally: Whether the study may start locally and move to Ray later.
        run_files: The writer of the results directory, if the jobs write into one.
    """

    scene: SceneWorker
    features: FeatureRequirements
    job_components: Sequence[Component]
    max_concurrent_jobs: int
    can_start_locally: bool
    run_files: RunFileWriter | None = None

    @property
    def descriptors(self) -> list[Component]:
        """The descriptors that feature workers build."""
        return [*self.features.primary, *self.features.auxiliary]

    @property
    def components(self) -> list[Component]:
        """The scene, the jobs' components and the descriptors."""
        return [self.scene.component, *self.job_components, *self.descriptors]

    @property
    def scene_plug_in(self) -> PlugIn | None:
        """The scene's plug-in, unless the scene is built in or overrides `fingerprint`."""
        cls: Any = self.scene.component.cls
        if overrides(cls, SceneBase, "fingerprint") and not is_built_in(cls.fingerprint.__module__):
            return None
        return self.scene.component.plug_in

    @property
    def job_plug_ins(self) -> list[PlugIn]:
        """The plug-ins that run inside job runners."""
        scene_plug_in = None if self.descriptors else self.scene_plug_in
        plug_ins = [scene_plug_in, *(component.plug_in for component in self.job_components)]
        return list(dict.fromkeys(filter(None, plug_ins)))

    @property
    def precompiled_descriptors(self) -> list[str]:
        """The descriptors that one process compiles while the others compile the scene."""
        return [
            str(feature)
            for feature in self.features.primary
            if with_defaults(feature.cls, ComponentBase).is_quick
        ]

    @property
    def is_fork_safe(self) -> bool:
        """Whether a fork of the driver can run every component.

        A plug-in or a network may hold connections, threads or a GPU context.
        """
        has_plug_ins = any(item.plug_in or item.get_object_options() for item in self.components)
        is_quick = all(with_defaults(item.cls, ComponentBase).is_quick for item in self.descriptors)
        return is_quick and not has_plug_ins and _THREADED_LIBRARIES.isdisjoint(sys.modules)

    def count_useful_workers(self, job_count: int) -> int:
        """Return one worker for each concurrent job, or more if many views must be described."""
        job_count = min(job_count, self.max_concurrent_jobs)
        view_count = self.scene.index.view_count if self.descriptors else 0
        describing = min(view_count // _MIN_VIEWS_PER_WORKER, _MAX_WORKERS_PER_JOB * job_count)
        return max(job_count, describing)

    def count_actors(self, worker_count: int) -> int:
        """Return the number of actors that `worker_count` workers need on a single node."""
        runner_count = min(worker_count, self.max_concurrent_jobs)
        feature_worker_count = worker_count if self.descriptors else 0
        return runner_count + feature_worker_count + 1  # and the collector
