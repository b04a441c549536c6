"""Reservation of CPUs and GPUs, in a form that Ray's autoscaler and other users can see.

Each reservation is a placement group of one bundle. It suffices for a whole worker, so a study
never holds some of a worker's resources while it waits for the rest.
"""

import itertools
import math
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any, NamedTuple

import ray

_MAX_PENDING_GROUPS = 1000  # Ray reports no more than this to its autoscaler
_DEFAULT_WORKERS_PER_GPU = 4  # for a cluster that has no GPU node yet


class Reservation(NamedTuple):
    """Resources that Ray has granted on one node."""

    node_id: str
    worker_count: int
    placement_group: Any = None  # None if the calling task holds the CPU


class ReservationManager:
    """Request, collect and release placement groups.

    Args:
        worker_count: The total number of workers that the study can use.
        needs_gpu: Whether each reservation holds a whole GPU, with CPUs for several workers.
    """

    def __init__(self, worker_count: int, needs_gpu: bool) -> None:
        self._workers_per_group = _compute_workers_per_gpu(worker_count) if needs_gpu else 1
        self._bundle = {"CPU": self._workers_per_group}
        if needs_gpu:
            self._bundle["GPU"] = 1
        self._pending_groups: dict[Future[Any], Any] = {}
        self._granted_groups: set[Any] = set()

    def request_workers(self, worker_count: int) -> None:
        """Request resources for `worker_count` more workers, replacing the pending request."""
        group_count = math.ceil(worker_count / self._workers_per_group)
        group_count = min(max(group_count, 0), _MAX_PENDING_GROUPS)
        while len(self._pending_groups) < group_count:
            group = ray.util.placement_group([self._bundle])
            self._pending_groups[group.ready().future()] = group
        for future in list(itertools.islice(self._pending_groups, group_count, None)):
            ray.util.remove_placement_group(self._pending_groups.pop(future))

    def collect_granted(self, timeout: float = 0) -> list[Reservation]:
        """Return the new reservations, once no further one is granted for `timeout` seconds."""
        reservations = []
        while self._pending_groups:
            ready = wait(self._pending_groups, timeout, FIRST_COMPLETED).done
            if not ready:
                break
            for group in map(self._pending_groups.pop, ready):
                self._granted_groups.add(group)
                reservation = Reservation(
                    node_id=ray.util.placement_group_table(group)["bundles_to_node_id"][0],
                    worker_count=self._workers_per_group,
                    placement_group=group,
                )
                reservations.append(reservation)
        return reservations

    def release(self, reservation: Reservation) -> None:
        """Remove the placement group of `reservation`, which kills the actors in it."""
        if reservation.placement_group in self._granted_groups:
            self._granted_groups.remove(reservation.placement_group)
            ray.util.remove_placement_group(reservation.placement_group)

    def release_all(self) -> None:
        """Remove all pending and granted placement groups."""
        self.request_workers(0)
        while self._granted_groups:
            ray.util.remove_placement_group(self._granted_groups.pop())

    def __str__(self) -> str:
        cpus = "a CPU" if self._workers_per_group == 1 else f"{self._workers_per_group} CPUs"
        return f"a GPU and {cpus}" if "GPU" in self._bundle else cpus


def get_caller_reservations() -> list[Reservation]:
    """Return a reservation for the CPU of the calling Ray task or actor, if it holds one.

    A study uses that CPU, because it may be the last one of the cluster.
    """
    context = ray.get_runtime_context()
    if context.worker.mode == ray.WORKER_MODE and context.get_assigned_resources().get("CPU"):
        return [Reservation(node_id=context.get_node_id(), worker_count=1)]
    return []


def _compute_workers_per_gpu(worker_count: int) -> int:
    """Spread the workers over all GPUs, within the CPUs that each node has for one GPU."""
    live_nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    gpu_nodes = [node for node in live_nodes if node.get("GPU") and node.get("CPU")]
    if not gpu_nodes:
        return min(worker_count, _DEFAULT_WORKERS_PER_GPU)
    even_count = math.ceil(worker_count / sum(node["GPU"] for node in gpu_nodes))
    cpus_per_gpu = min(int(node["CPU"] / node["GPU"]) for node in gpu_nodes)
    return max(min(even_count, cpus_per_gpu), 1)
