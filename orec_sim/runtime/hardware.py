"""Detection of a cluster's hardware, for the settings that a study leaves on `auto`."""

from contextlib import nullcontext

from orec_sim.runtime.address import is_ray_initialized
from orec_sim.utils.hardware import Hardware, has_bfloat16


def query_cluster_hardware(address: str | None) -> Hardware | None:
    """Query the hardware of the caller's Ray, or else of the cluster at `address`.

    Returns:
        The cluster's capabilities, or None if the study runs on this machine only.
    """
    if not address and not is_ray_initialized():
        return None
    import ray

    from orec_sim.runtime.ray.cluster.connection import connect_to_cluster
    from orec_sim.runtime.ray.cluster.health import HealthMonitor
    from orec_sim.runtime.ray.cluster.nodes import run_on_nodes

    with nullcontext() if is_ray_initialized() else connect_to_cluster(str(address)):
        nodes = [node for node in ray.nodes() if node["Alive"]]
        cpu_node_ids = [node["NodeID"] for node in nodes if node["Resources"].get("CPU")]
        support = run_on_nodes(cpu_node_ids, has_bfloat16, HealthMonitor())
        return Hardware(
            has_gpu=any(node["Resources"].get("GPU") for node in nodes),
            has_bfloat16=bool(support) and all(support.values()),
        )
