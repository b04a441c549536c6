"""Creation and release of a study's actors, as Ray grants and reclaims CPUs.

driver --jobs--> job runners --keys--> feature pool, with a scene in each worker
                     |
                     +--metrics--> their node's collector
"""

import logging
import time
from collections import Counter, defaultdict
from typing import Any

import ray

from orec_sim.contracts.base_classes import DescriptorBase, overrides
from orec_sim.errors import OrecError
from orec_sim.runtime.executor import ExecutionConfig, Workload
from orec_sim.runtime.ray.batches import BatchRunner
from orec_sim.runtime.ray.cluster.health import HealthMonitor
from orec_sim.runtime.ray.cluster.nodes import Node, NodeInspector, get_live_nodes
from orec_sim.runtime.ray.cluster.reservations import (
    Reservation,
    ReservationManager,
    get_caller_reservations,
)
from orec_sim.runtime.ray.driver_state import DriverState
from orec_sim.runtime.ray.feature_pool import BatchingFeatureWorker, ObjectRouting, SharedPool
from orec_sim.runtime.ray.file_access import FileAccess
from orec_sim.runtime.ray.fork_server import ForkServer
from orec_sim.runtime.ray.remote import ActorProxy
from orec_sim.runtime.ray.worker_group import WorkerGroup
from orec_sim.workers.collector import Collector
from orec_sim.workers.gpu_worker import GpuWorker

logger = logging.getLogger(__name__)

_RUNNERS_PER_COLLECTOR = 16
_MAX_FEATURE_WORKER_THREADS = 16
# With so few workers no requests pile up, and a threaded actor is interrupted every 10 ms by Ray.
_MAX_UNTHREADED_WORKERS = 2
_GPU_UNITS = 10_000  # Ray allocates a GPU in multiples of 1 / _GPU_UNITS
_IDLE_TIMEOUT_SECONDS = 5  # after which a surplus worker releases its CPU
_NODE_POLL_SECONDS = 2  # between checks for dead nodes
_POOL_GROWTH_SECONDS_PER_WORKER = 0.03  # between two publications of a larger pool
_GRANT_TIMEOUT_SECONDS = 0.3  # work begins once no further reservation is granted for this long
_FIRST_NOTICE_SECONDS = 2  # before reporting that the cluster has no free resources
_NOTICE_INTERVAL_SECONDS = 60


class ActorManager:
    """Scale a study's workers. Each has a job runner, and a feature worker with its scene.

    Args:
        workload: What the workers must run.
        placement: The worker limit and the cache directory.
        fork_server: That of the private Ray, whose size is fixed, or None on any other Ray.

    Attributes:
        worker_groups: The active worker groups.
        pool: A reference to the `SharedPool`, which is replaced when its workers change.

    Raises:
        OrecError: A component needs a GPU, and the private Ray has none.
    """

    def __init__(
        self, workload: Workload, placement: ExecutionConfig, fork_server: ForkServer | None
    ) -> None:
        is_private = fork_server is not None
        self._workload = workload
        self._cache_directory = placement.cache
        self._is_private = is_private
        self._max_workers = placement.workers if isinstance(placement.workers, int) else None
        gpu_features = [feature for feature in workload.descriptors if feature.needs_gpu]
        self._pool_needs_gpu = any(
            not overrides(feature.cls, DescriptorBase, "share_gpu") for feature in gpu_features
        )
        self._needs_gpu_worker = any(
            overrides(feature.cls, DescriptorBase, "share_gpu") for feature in gpu_features
        )
        self._runners_need_gpu = any(component.needs_gpu for component in workload.job_components)
        self._needs_gpu = bool(gpu_features) or self._runners_need_gpu
        if is_private and self._needs_gpu and not ray.cluster_resources().get("GPU"):
            raise OrecError("an agent or a network needs a GPU, and Ray has none")
        self._health = HealthMonitor(fork_server.process if fork_server else None)
        self._nodes = NodeInspector(workload, self._health)
        inherits_state = fork_server and fork_server.inherits_state
        self._driver_state = None if inherits_state else ray.put(DriverState(workload.components))
        self._files = FileAccess(workload, self._nodes.driver_node_id, self._driver_state)
        self._scene_index = ray.put(workload.scene.index)
        self._reservations = ReservationManager(
            self._compute_target_workers(workload.max_concurrent_jobs), self._needs_gpu
        )
        self.worker_groups: list[WorkerGroup] = []
        self._released_groups: list[WorkerGroup] = []
        self._collectors_by_node: defaultdict[str, list[ActorProxy]] = defaultdict(list)
        self._runner_counts_by_node = Counter[str]()
        self._nodes_checked_at = time.monotonic()
        builds_objects = workload.descriptors and not workload.scene.only_reads_views
        self._objects = ObjectRouting(workload.scene.index, is_private) if builds_objects else None
        self.pool: Any = None
        self._pool_workers = set[ActorProxy]()
        self._pool_published_at = 0.0

    @property
    def runners(self) -> list[ActorProxy]:
        """The active job runners."""
        return [runner for group in self.worker_groups for runner in group.runners]

    @property
    def feature_workers(self) -> list[ActorProxy]:
        """The active feature workers."""
        return [worker for group in self.worker_groups for worker in group.feature_workers]

    @property
    def collectors(self) -> list[ActorProxy]:
        """The collectors of all nodes."""
        return [actor for actors in self._collectors_by_node.values() for actor in actors]

    def scale_workers(self, job_count: int, busy_runners: set[ActorProxy]) -> None:
        """Request the workers that `job_count` jobs can use, and release idle surplus workers.

        Blocks until at least one worker exists.

        Args:
            job_count: The number of unfinished jobs.
            busy_runners: The runners whose groups must not be released.
        """
        self._health.check_servers()
        had_workers = bool(self.worker_groups)
        target_count = self._compute_target_workers(job_count)
        if not self._is_private:
            self._release_dead_nodes()
            self._release_idle_groups(target_count, busy_runners)
        if not self.worker_groups and not self._needs_gpu:
            self._add_groups(get_caller_reservations())
        self._reservations.request_workers(target_count - self._worker_count)
        timeout = 0 if had_workers else _GRANT_TIMEOUT_SECONDS
        self._add_groups(self._reservations.collect_granted(timeout))
        self._wait_for_first_group(target_count)
        self._add_runners(min(job_count, self._workload.max_concurrent_jobs))
        self._publish_pool()
        if not had_workers and not self._released_groups and len(self.feature_workers) > 1:
            self.feature_workers[0].start_call(
                BatchingFeatureWorker.get_probes.__name__, self._workload.precompiled_descriptors
            )

    def release_lost_runner(self, runner: ActorProxy) -> None:
        """Release the worker group of `runner` after a permanent actor failure."""
        self._health.check_servers()
        for group in list(self.worker_groups):
            if runner in group.runners:
                self._release_group(group)
        self._publish_pool()

    def collect_counters(self) -> Counter[str]:
        """Return the summed counters of all feature workers, and the count of their nodes."""
        for group in self.worker_groups:
            group.request_counters()
        for group in self.worker_groups:
            self._health.wait_for_futures(group.counter_futures)
            group.collect_counters()
        groups = [*self.worker_groups, *self._released_groups]
        node_ids = {group.node.id for group in groups if group.counters}
        return sum((group.counters for group in groups), Counter(nodes=len(node_ids)))

    def release_all(self) -> None:
        """Release every actor and reservation, for a Ray that outlives the study."""
        if self._health.has_failed:
            return
        for group in list(self.worker_groups):
            self._release_group(group)
        self._reservations.release_all()
        for server in self._files.servers:
            server.kill()

    @property
    def _worker_count(self) -> int:
        return sum(group.reservation.worker_count for group in self.worker_groups)

    def _compute_target_workers(self, job_count: int) -> int:
        useful_count = self._workload.count_useful_workers(job_count)
        if self._max_workers is None:
            return useful_count
        return self._max_workers if self._is_private else min(self._max_workers, useful_count)

    def _publish_pool(self) -> None:
        """Replace `pool` if its workers have changed.

        Every job runner must then be sent the whole pool, so growth is rate-limited by its size.
        """
        workers = self.feature_workers
        has_lost_workers = not self._pool_workers.issubset(workers)
        interval = len(self._pool_workers) * _POOL_GROWTH_SECONDS_PER_WORKER
        may_grow = time.monotonic() > self._pool_published_at + interval
        has_grown = len(workers) > len(self._pool_workers)
        if self.pool is None or has_lost_workers or (may_grow and has_grown):
            is_divisible = self._objects and self._objects.can_occupy(len(workers))
            self.pool = ray.put(SharedPool(workers, self._objects if is_divisible else None))
            self._pool_workers = set(workers)
            self._pool_published_at = time.monotonic()

    def _wait_for_first_group(self, target_count: int) -> None:
        next_notice_at = time.monotonic() + _FIRST_NOTICE_SECONDS
        while not self.worker_groups:
            self._health.check_servers()
            if time.monotonic() > next_notice_at and not self._is_private:
                next_notice_at += _NOTICE_INTERVAL_SECONDS
                logger.info(
                    f"Waiting for the Ray cluster to have {self._reservations} free. This study "
                    f"can use {target_count:,} workers. `ray status` shows what the cluster has."
                )
            self._reservations.request_workers(target_count)
            self._add_groups(self._reservations.collect_granted(_GRANT_TIMEOUT_SECONDS))

    def _release_dead_nodes(self) -> None:
        if time.monotonic() <= self._nodes_checked_at + _NODE_POLL_SECONDS:
            return
        self._nodes_checked_at = time.monotonic()
        live_nodes = get_live_nodes()
        for group in list(self.worker_groups):
            if group.node.id not in live_nodes:
                self._release_group(group)
        for address in self._nodes.detect_dead_nodes(live_nodes):
            logger.warning(f"The node at {address} is gone. The other nodes take over its work.")

    def _release_idle_groups(self, target_count: int, busy_runners: set[ActorProxy]) -> None:
        """Release idle groups beyond `target_count` workers, newest first.

        A feature worker that other jobs still call is not idle, and may hold their features.
        """
        surplus = self._worker_count - target_count
        if surplus <= 0:
            return
        for group in self.worker_groups[::-1]:
            if not busy_runners.isdisjoint(group.runners):
                group.counters_requested_at = 0
            elif time.monotonic() > group.counters_requested_at + _IDLE_TIMEOUT_SECONDS:
                was_idle = bool(group.counters_requested_at) and group.collect_counters()
                if was_idle and group.reservation.worker_count <= surplus:
                    surplus -= group.reservation.worker_count
                    self._release_group(group)
                else:
                    group.request_counters()

    def _release_group(self, group: WorkerGroup) -> None:
        self.worker_groups.remove(group)
        self._released_groups.append(group)
        actors = list(group.actors)
        if all(other.node.id != group.node.id for other in self.worker_groups):
            actors += self._collectors_by_node.pop(group.node.id, [])
            del self._runner_counts_by_node[group.node.id]
        for actor in actors:
            actor.kill()
        self._reservations.release(group.reservation)

    def _add_groups(self, reservations: list[Reservation]) -> None:
        """Start a group in each reservation, and release those on unreachable nodes."""
        nodes = self._nodes.inspect_nodes({reservation.node_id for reservation in reservations})
        for reservation in reservations:
            if reservation.node_id in nodes:
                group = WorkerGroup(reservation, nodes[reservation.node_id], self._driver_state)
                self.worker_groups.append(group)
                self._add_feature_workers(group)
            else:
                self._reservations.release(reservation)

    def _add_feature_workers(self, group: WorkerGroup) -> None:
        workload = self._workload
        if not workload.descriptors:
            return
        gpu_fraction = self._compute_gpu_fraction(group)
        gpu_worker = None
        if self._needs_gpu_worker:
            gpu_worker = group.create_actor(
                GpuWorker, num_gpus=gpu_fraction, max_concurrency=group.reservation.worker_count
            )
        has_plug_ins = workload.scene_plug_in or any(
            descriptor.plug_in for descriptor in workload.descriptors
        )
        thread_count = min(workload.max_concurrent_jobs, _MAX_FEATURE_WORKER_THREADS)
        if self._is_private and (self._max_workers or 0) <= _MAX_UNTHREADED_WORKERS:
            thread_count = 1
        for _ in range(group.reservation.worker_count):
            feature_worker = group.create_actor(
                BatchingFeatureWorker,
                self._files.get_scene(group.node),
                self._scene_index,
                workload.features,
                self._cache_directory,
                gpu_worker,
                workload.scene_plug_in,
                self._files.get_run_files(group.node) if has_plug_ins else None,
                max_concurrency=thread_count,
                num_gpus=gpu_fraction if self._pool_needs_gpu else 0,
            )
            group.feature_workers.append(feature_worker)

    def _add_runners(self, runner_count: int) -> None:
        """Start job runners up to `runner_count`. Any further workers only describe views."""
        missing_count = runner_count - len(self.runners)
        for group in self.worker_groups:
            while missing_count > 0 and len(group.runners) < group.reservation.worker_count:
                runner = group.create_actor(
                    BatchRunner,
                    self._scene_index,
                    None if self._workload.descriptors else self._files.get_scene(group.node),
                    self._assign_collector(group.node),
                    self._files.get_run_files(group.node),
                    self._workload.job_plug_ins,
                    num_gpus=self._compute_gpu_fraction(group) if self._runners_need_gpu else 0,
                )
                group.runners.append(runner)
                missing_count -= 1

    def _compute_gpu_fraction(self, group: WorkerGroup) -> float:
        """Return the fraction of the group's GPU for each actor that uses it."""
        actors_per_worker = self._pool_needs_gpu + self._runners_need_gpu
        actor_count = group.reservation.worker_count * actors_per_worker + self._needs_gpu_worker
        return _GPU_UNITS // max(actor_count, 1) / _GPU_UNITS

    def _assign_collector(self, node: Node) -> ActorProxy:
        """Return the collector for a new runner on `node`, starting one if all are full."""
        if self._runner_counts_by_node[node.id] % _RUNNERS_PER_COLLECTOR == 0:
            self._collectors_by_node[node.id].append(ActorProxy(Collector, node=node.id))
        self._runner_counts_by_node[node.id] += 1
        return self._collectors_by_node[node.id][-1]
