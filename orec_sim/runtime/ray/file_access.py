"""A node's access to the user's data and results: direct, or through the driver's node."""

import copy
import functools
import itertools
from collections.abc import Iterator
from typing import Any

import ray

from orec_sim.contracts.base_classes import SceneBase, with_defaults
from orec_sim.runtime.executor import Workload
from orec_sim.runtime.ray.cluster.nodes import Node
from orec_sim.runtime.ray.remote import ActorProxy
from orec_sim.utils.machine import count_usable_cores
from orec_sim.workers.two_sources import CombinedSceneWorker


class FileAccess:
    """Give each node a scene and a results writer that work with the files it can reach.

    Args:
        workload: The study's scene and results writer.
        driver_node_id: The node that can reach the user's files.
        driver_state: A reference to the `DriverState` that server actors install.

    Attributes:
        servers: The actors on the driver's node that serve the other nodes.
    """

    def __init__(self, workload: Workload, driver_node_id: str, driver_state: Any) -> None:
        self._workload = workload
        self._driver_node_id = driver_node_id
        self._driver_state = driver_state
        self._scene_reference = ray.put(workload.scene)
        self.servers: list[ActorProxy] = []
        self._scene_servers = self._cycle_servers(self._scene_reference)
        self._results_servers = self._cycle_servers(workload.run_files)

    def get_scene(self, node: Node) -> Any:
        """Return a reference to a scene worker for `node` to copy, or else a server actor."""
        scene = self._workload.scene
        if node.id == self._driver_node_id or (node.can_read_data and scene.only_reads_views):
            return self._scene_reference
        if any(worker.optional_members.needs_local_files for worker in (scene, *scene.variants)):
            return next(self._scene_servers)
        return self._portable_scene_reference

    def get_run_files(self, node: Node) -> Any:
        """Return the results writer, or a server actor if `node` cannot write the results."""
        run_files = self._workload.run_files
        if node.can_write_results or not run_files:
            return run_files
        return next(self._results_servers)

    def _start_server(self, target: Any) -> ActorProxy:
        """Start an actor on the driver's node that serves a copy of `target`."""
        server = ActorProxy(
            copy.copy, target, node=self._driver_node_id, driver_state=self._driver_state
        )
        self.servers.append(server)
        return server

    def _cycle_servers(self, target: Any) -> Iterator[ActorProxy]:
        """Cycle through up to one server for each local core, starting each on first use."""
        return itertools.cycle(self._start_server(target) for _ in range(count_usable_cores()))

    @functools.cached_property
    def _portable_scene_reference(self) -> Any:
        """A reference to a copy of the scene worker that loads files through the driver's node."""
        worker = copy.deepcopy(self._workload.scene)
        if with_defaults(worker.component.cls, SceneBase).is_portable:
            for variant in (worker, *worker.variants):
                variant.optional_members.serve_files(self._start_server)
        if isinstance(worker, CombinedSceneWorker):
            worker.test = self._start_server(worker.test)  # type: ignore[assignment]
        return ray.put(worker)
