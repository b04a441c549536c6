"""Detection of a failure of Ray itself, which would otherwise end this process after a minute."""

import socket
import time
from collections.abc import Collection
from concurrent.futures import Future, wait
from typing import Any

import psutil
import ray

from orec_sim.errors import StudyInterruptedError
from orec_sim.utils.forking import is_process_alive

_POLL_SECONDS = 0.25
_CONNECT_TIMEOUT_SECONDS = 5
_GCS_TIMEOUT_SECONDS = 40  # a cluster's head may be restarting or briefly unreachable


class HealthMonitor:
    """Monitor TCP reachability of the Ray GCS and the local raylet.

    Args:
        fork_server: The fork server's process, if this is the private Ray. Its GCS never restarts.

    Attributes:
        has_failed: Whether a check has failed, after which calls to Ray may block.
    """

    def __init__(self, fork_server: psutil.Process | None = None) -> None:
        context = ray.get_runtime_context()
        local_node = next(node for node in ray.nodes() if node["NodeID"] == context.get_node_id())
        host, _, port = context.gcs_address.rpartition(":")
        self._gcs_address = (host.strip("[]"), int(port))
        self._raylet_address = (local_node["NodeManagerAddress"], local_node["NodeManagerPort"])
        self._gcs_timeout = 0 if fork_server else _GCS_TIMEOUT_SECONDS
        self._fork_server = fork_server
        self.has_failed = False

    def check_servers(self) -> None:
        """Verify that both servers accept connections. Call it before blocking on the GCS.

        Raises:
            StudyInterruptedError: The raylet is unreachable, the GCS stays so past its timeout, or
                the fork server has died.
        """
        deadline = time.monotonic() + self._gcs_timeout
        while not _is_reachable(self._gcs_address):
            if time.monotonic() > deadline:
                host, port = self._gcs_address
                self._raise_failure(f"Ray's head process (GCS) at {host}:{port}")
            time.sleep(_POLL_SECONDS)
        if not _is_reachable(self._raylet_address):
            self._raise_failure("Ray's process on this machine (the raylet)")
        if self._fork_server and not is_process_alive(self._fork_server):
            self._raise_failure("the process that starts Ray's actors")

    def wait_for_futures(self, futures: Collection[Future[Any]]) -> None:
        """Block until all `futures` are done, checking the servers periodically."""
        while wait(futures, _POLL_SECONDS).not_done:
            self.check_servers()

    def _raise_failure(self, server: str) -> None:
        self.has_failed = True
        raise StudyInterruptedError(f"{server} no longer answers")


def _is_reachable(address: tuple[str, int]) -> bool:
    try:
        socket.create_connection(address, timeout=_CONNECT_TIMEOUT_SECONDS).close()
    except OSError:
        return False
    return True
