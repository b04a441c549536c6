"""Connection to an existing Ray cluster."""

import logging
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

import ray

from orec_sim.errors import OrecError
from orec_sim.runtime.ray.patches import init_quietly
from orec_sim.utils.patching import patch_environment

_CONNECT_TIMEOUT_SECONDS = 4


@contextmanager
def connect_to_cluster(address: str) -> Iterator[None]:
    """Connect with the user's Ray settings, including the token, and disconnect on exit.

    Args:
        address: HOST:PORT of the cluster's head, or "auto".

    Raises:
        OrecError: `address` is malformed, or the cluster is unreachable or refuses the connection.
    """
    try:
        if address != "auto":
            url = urlsplit(f"//{address}")
            if "://" in address or not url.port:
                raise ValueError(
                    "`address` must be HOST:PORT, and this must run on one of the cluster's nodes"
                )
            socket.create_connection((url.hostname, url.port), _CONNECT_TIMEOUT_SECONDS).close()
        with patch_environment({"RAY_py_gcs_connect_timeout_s": str(_CONNECT_TIMEOUT_SECONDS)}):
            init_quietly(address=address, logging_level=logging.ERROR)
    except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        raise OrecError(f"cannot join the Ray cluster at {address}: {error}") from None
    try:
        yield
    finally:
        ray.shutdown()
