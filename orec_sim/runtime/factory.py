"""Selection of an executor: this process, a private Ray, the caller's Ray, or a cluster."""

import functools
import logging
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from orec_sim.contracts.base_classes import SceneBase, with_defaults
from orec_sim.errors import OrecError
from orec_sim.features import cache
from orec_sim.runtime.address import is_ray_initialized
from orec_sim.runtime.executor import ExecutionConfig, Executor, Workload
from orec_sim.runtime.local_executor import MIN_LARGE_JOBS, AdaptiveExecutor, LocalExecutor
from orec_sim.runtime.process_pair import can_use_pair
from orec_sim.utils.introspection.code_digest import ignore_runtime_containers
from orec_sim.utils.introspection.module_origins import is_built_in
from orec_sim.utils.machine import can_fork, compute_default_worker_count
from orec_sim.utils.progress import suspend_progress_bars

logger = logging.getLogger(__name__)

_MIN_LARGE_VIEWS = 80_000  # the job count times the scene's view count


@contextmanager
def open_executor(workload: Workload, placement: ExecutionConfig) -> Iterator[Executor]:
    """Trim the feature cache and yield an executor, whose resources are released on exit.

    Raises:
        OrecError: The cluster cannot be joined, or the private Ray lacks a required GPU.
    """
    cache.shrink_cache(
        placement.cache or cache.get_default_cache_directory(), cache.MAX_CACHE_BYTES
    )
    with ignore_runtime_containers(), ExitStack() as stack:
        start_ray = functools.partial(_start_ray_executor, workload, placement, stack)
        if placement.workers == 0 or with_defaults(workload.scene.scene, SceneBase).needs_display:
            yield LocalExecutor(workload, placement.cache)
        elif _is_ray_requested(placement, workload) or _needs_ray(workload):
            yield start_ray()
        else:
            worker_count = _count_max_workers(workload)
            executor = AdaptiveExecutor(
                workload,
                placement.cache,
                worker_count,
                start_ray,
                expects_cache_hits=placement.workers == "all" or _is_large(workload),
            )
            yield stack.enter_context(closing(executor))


def _is_ray_requested(placement: ExecutionConfig, workload: Workload) -> bool:
    """Return whether the user has chosen Ray. For `all`, that depends on the feature cache."""
    may_be_cached = placement.workers == "all" and bool(workload.features.primary)
    has_worker_count = placement.workers is not None and not may_be_cached
    return has_worker_count or bool(placement.address) or is_ray_initialized()


def _needs_ray(workload: Workload) -> bool:
    """Return whether to start on Ray. Two workers are no faster than a fork on cached features."""
    if not workload.can_start_locally:
        return True
    return _is_large(workload) and not (
        _count_max_workers(workload) == 2 and can_use_pair(workload)
    )


def _is_large(workload: Workload) -> bool:
    """Return whether Ray surely repays its start if the views are still to be described."""
    job_count = workload.max_concurrent_jobs
    total_views = job_count * workload.scene.index.view_count
    is_large = job_count >= MIN_LARGE_JOBS and total_views >= _MIN_LARGE_VIEWS
    return is_large and _count_max_workers(workload) > 1


def _start_ray_executor(
    workload: Workload, placement: ExecutionConfig, stack: ExitStack
) -> Executor:
    """Start or join Ray, and register the cleanup on `stack`."""
    is_private = not is_ray_initialized() and not placement.address
    fork_server = None
    if is_private:
        from orec_sim.runtime.ray.embedded import start_embedded_ray

        worker_count = placement.workers
        if not isinstance(worker_count, int):
            worker_count = _count_max_workers(workload)
        placement = placement._replace(workers=worker_count)
        with suspend_progress_bars():
            inherits_state = workload.is_fork_safe and can_fork()
            fork_server = stack.enter_context(
                start_embedded_ray(
                    workload.count_actors(worker_count), _list_modules(workload), inherits_state
                )
            )
    elif placement.address:
        if is_ray_initialized():
            raise OrecError(
                f"`address` is {placement.address}, but this program is already connected to Ray. "
                "Leave `address` unset"
            )
        from orec_sim.runtime.ray.cluster.connection import connect_to_cluster

        stack.enter_context(connect_to_cluster(placement.address))
        logger.info(f"Using the Ray cluster at {placement.address}.")

    from orec_sim.runtime.ray.actors import ActorManager
    from orec_sim.runtime.ray.executor import RayExecutor

    actors = ActorManager(workload, placement, fork_server)
    if not is_private:
        stack.callback(actors.release_all)
    return RayExecutor(actors, workload.max_concurrent_jobs)


def _list_modules(workload: Workload) -> list[str]:
    """List the built-in modules that the actors would import, and the slow libraries of those."""
    classes = [item.cls for item in workload.components if is_built_in(item.cls.__module__)]
    libraries = [name for cls in classes for name in getattr(cls, "_lazy_imports", ())]
    return ["orec_sim.runtime.ray.batches", *(cls.__module__ for cls in classes), *libraries]


def _count_max_workers(workload: Workload) -> int:
    """Return how many workers fit on this machine, given the RAM that the descriptors need."""
    bytes_by_descriptor = {
        descriptor.name: dict(descriptor.fixed_settings).get("worker_bytes", 0)
        for descriptor in workload.descriptors
    }
    return compute_default_worker_count(sum(bytes_by_descriptor.values()))
