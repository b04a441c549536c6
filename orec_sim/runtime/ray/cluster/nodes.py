"""Inspection of a node's code versions and file access, before it is given any work."""

import functools
import os
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from orec_sim.errors import OrecError
from orec_sim.runtime.executor import Workload
from orec_sim.runtime.ray.cluster.health import HealthMonitor
from orec_sim.utils.introspection.module_origins import is_installed


class Node(NamedTuple):
    """A node of the cluster, and its access to the driver's files.

    Attributes:
        id: Ray's node id.
        can_read_data: Whether it sees the same data files as the driver, rather than a copy.
        can_write_results: Whether it can write the results directory as the driver's user.
    """

    id: str
    can_read_data: bool = True
    can_write_results: bool = True


class NodeInspector:
    """Compare each node with the driver once, and track which of them are still alive.

    Attributes:
        driver_node_id: The node on the driver's machine that can reach the user's files.
    """

    def __init__(self, workload: Workload, health: HealthMonitor) -> None:
        self._health = health
        components = workload.components
        classes = {(item.cls.__module__, item.cls.__qualname__) for item in components}
        self._installed_classes = sorted(
            (module, name) for module, name in classes if is_installed(module) and "<" not in name
        )
        self._data_files = workload.scene.recorded_files
        marker = workload.run_files and workload.run_files.marker_path
        self._marker_files = [marker] if marker else []
        paths = [
            value for item in components for _, value in item.options if isinstance(value, Path)
        ]
        self.driver_node_id = _find_driver_node([*paths, *self._marker_files], health)
        self._nodes = {self.driver_node_id: Node(self.driver_node_id)}
        self._live_nodes = get_live_nodes()

    def inspect_nodes(self, node_ids: Collection[str]) -> dict[str, Node]:
        """Return the reachable nodes among `node_ids`, by id.

        Raises:
            OrecError: A node has other code or library versions than the driver.
        """
        if new_ids := set(node_ids).difference(self._nodes):
            reports = run_on_nodes(new_ids, self._create_probe(), self._health)
            for node_id, report in reports.items():
                self._nodes[node_id] = self._compare_with_driver(node_id, report)
        return {node_id: self._nodes[node_id] for node_id in node_ids if node_id in self._nodes}

    def detect_dead_nodes(self, live_nodes: dict[str, str]) -> list[str]:
        """Return the addresses of the inspected nodes that have died since the last call."""
        addresses = self._live_nodes
        self._live_nodes = live_nodes
        return [
            addresses[node_id]
            for node_id in self._nodes
            if node_id in addresses and node_id not in live_nodes
        ]

    def _compare_with_driver(self, node_id: str, report: dict[str, Any]) -> Node:
        for name, expected in self._driver_report["versions"].items():
            version = report["versions"].get(name)
            if version != expected:
                raise OrecError(
                    f"the node at {get_live_nodes().get(node_id)} has {name} {version}, but this "
                    f"one has {expected}. Install the same versions on every node."
                )
        data_stamp = self._driver_report["data_stamp"]
        writer_uid = self._driver_report["writer_uid"]
        return Node(
            id=node_id,
            can_read_data=bool(data_stamp) and report["data_stamp"] == data_stamp,
            can_write_results=writer_uid is not None and report["writer_uid"] == writer_uid,
        )

    @functools.cached_property
    def _driver_report(self) -> dict[str, Any]:
        return self._create_probe()()

    def _create_probe(self) -> Callable[[], dict[str, Any]]:
        classes = self._installed_classes
        data_files = self._data_files
        marker_files = self._marker_files

        # This closure is pickled by value and returns built-in types only, so that it can run
        # where orec-sim is not installed.
        def probe_node() -> dict[str, Any]:
            from importlib import metadata
            from pkgutil import resolve_name

            try:
                packages = ("orec-sim", "numpy", "numba", "pybullet")
                versions = {package: metadata.version(package) for package in packages}
                digest_class = resolve_name(
                    "orec_sim.utils.introspection.code_digest:compute_code_digest"
                )
                for module, name in classes:
                    versions[name] = digest_class(resolve_name(f"{module}:{name}"))[:8]
                stamp_files = resolve_name("orec_sim.utils.io.files:compute_tree_stamp")
            except (ImportError, AttributeError) as error:
                return {"versions": {"orec-sim": f"missing ({error})"}}
            can_write = all(
                os.access(file.parent, os.W_OK) and os.access(file, os.F_OK)
                for file in marker_files
            )
            return {
                "versions": versions,
                "data_stamp": stamp_files(data_files),
                # The driver could not later replace files that another user wrote.
                "writer_uid": os.getuid() if can_write else None,
            }

        return probe_node


def get_live_nodes() -> dict[str, str]:
    """Return the address of each live node, by node id."""
    return {node["NodeID"]: node["NodeManagerAddress"] for node in ray.nodes() if node["Alive"]}


def run_on_nodes(
    node_ids: Iterable[str], function: Callable[[], Any], health: HealthMonitor
) -> dict[str, Any]:
    """Call `function` on each node and return the results by id, omitting unreachable nodes."""
    task = ray.remote(num_cpus=0)(lambda: (ray.get_runtime_context().get_node_id(), function()))
    futures = {}
    for node_id in node_ids:
        strategy = NodeAffinitySchedulingStrategy(node_id, soft=True)
        futures[node_id] = task.options(scheduling_strategy=strategy).remote().future()
    health.wait_for_futures(futures.values())
    results = {}
    for node_id, future in futures.items():
        actual_node_id, result = future.result()
        if actual_node_id == node_id:
            results[node_id] = result
    return results


def _find_driver_node(paths: list[Path], health: HealthMonitor) -> str:
    """Among the nodes at the driver's address, such as containers, find one that sees `paths`."""
    attached_id = ray.get_runtime_context().get_node_id()
    addresses = get_live_nodes()
    local_ids = [node_id for node_id in addresses if addresses[node_id] == addresses[attached_id]]
    if len(local_ids) == 1 or not paths:
        return str(attached_id)
    has_paths = run_on_nodes(local_ids, lambda: all(map(os.path.exists, paths)), health)
    return next(filter(has_paths.get, (attached_id, *local_ids)), attached_id)
