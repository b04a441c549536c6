"""Selection of the Ray cluster for a study, without importing Ray."""

import os
import sys

from orec_sim.errors import OrecError


def is_ray_initialized() -> bool:
    """Return whether the calling program is already connected to Ray.

    Raises:
        OrecError: It is connected through Ray Client (`ray://`).
    """
    ray = sys.modules.get("ray")
    if ray is None or not ray.is_initialized():
        return False
    if ray.util.client.ray.is_connected():
        raise OrecError(
            "this program reaches Ray through ray://, so the cluster cannot read its files. Run it "
            "on one of the cluster's nodes, as `ray job submit` does, or set `workers` to 0"
        )
    return True


def resolve_cluster_address(address: str | None) -> str | None:
    """Resolve the `address` setting by Ray's convention.

    Args:
        address: HOST:PORT, "auto", "local" or None. "auto" falls back on RAY_ADDRESS, which Ray
            sets for every job. So does None, unless the program is already connected.

    Returns:
        The address to join, or None if there is no cluster to join.
    """
    if address == "auto" or (address is None and not is_ray_initialized()):
        address = os.environ.get("RAY_ADDRESS", "").strip() or address
    return None if address == "local" else address
