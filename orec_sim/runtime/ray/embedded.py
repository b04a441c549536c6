"""A private Ray instance that listens on loopback only and ends with the study.

A plain `ray.init()` probes cloud metadata addresses, listens on the LAN, and may join another
user's cluster. Nothing here applies to a Ray that the calling program has started.
"""

import logging
import secrets
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

from orec_sim.runtime.ray.fork_server import ForkServer, run_fork_server
from orec_sim.runtime.ray.patches import (
    WORKER_MODULES,
    disable_helper_processes,
    init_quietly,
    reload_ray_settings,
    shut_down_at_once,
    start_processes_through,
)
from orec_sim.utils.forking import is_process_alive, kill_processes
from orec_sim.utils.patching import patch_environment

_OBJECT_STORE_BYTES = 256 << 20
_MAX_TEMP_PATH_LENGTH = 25  # Ray appends about 80 bytes for its sockets, whose limit is 107
_KILL_TIMEOUT_SECONDS = 0.2


@contextmanager
def start_embedded_ray(
    actor_count: int, modules: Sequence[str] = (), inherits_state: bool = False
) -> Iterator[ForkServer]:
    """Run a private single-node Ray, whose processes come from a fork server.

    Args:
        actor_count: The number of processes to start in advance.
        modules: The names of modules that the actors need, which are imported once for all.
        inherits_state: Whether the actors are forks of this process. It must be safe to fork.
    """
    with ExitStack() as stack:
        temp_directory = stack.enter_context(_create_private_environment())
        if inherits_state:  # otherwise the server imports Ray while this process does
            reload_ray_settings()
        server = stack.enter_context(
            run_fork_server(temp_directory, [*WORKER_MODULES, *modules], inherits_state)
        )
        stack.enter_context(_confine_ray(temp_directory))
        with start_processes_through(server.client_command):
            init_quietly(
                address="local",
                num_cpus=actor_count,  # Ray prestarts one process for each CPU
                include_dashboard=False,
                object_store_memory=_OBJECT_STORE_BYTES,
                logging_level=logging.ERROR,
                _node_ip_address="127.0.0.1",
                _temp_dir=temp_directory,
            )
        yield server


@contextmanager
def isolate_ray() -> Iterator[str]:
    """Make any Ray that is started within the context private, and shut it down on exit.

    Yields:
        The temporary directory that this Ray must use for its files.
    """
    with _create_private_environment() as temp_directory, _confine_ray(temp_directory):
        yield temp_directory


@contextmanager
def _create_private_environment() -> Iterator[str]:
    """Set the private Ray's environment variables, and yield a new temporary directory."""
    environment = {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # forces loopback, on Linux too
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
        "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
        "RAY_task_events_report_interval_ms": "0",  # only the dashboard reads these events
        "RAY_enable_metrics_collection": "0",
        "RAY_enable_pipe_based_agent_to_parent_health_check": "1",  # gives agents a standard input
        "RAY_event_stats": "0",
        "RAY_max_direct_call_object_size": str(4 << 20),  # the object store is slower for features
        "OMP_NUM_THREADS": "1",
        "OPENBLAS_NUM_THREADS": "1",
        "MKL_NUM_THREADS": "1",
        # Unset what a Ray job inherits. Its config names packages that only its cluster holds.
        "RAY_ADDRESS": None,
        "RAY_JOB_CONFIG_JSON_ENV_VAR": None,
    }
    with ExitStack() as stack:
        stack.callback(reload_ray_settings)
        stack.enter_context(patch_environment(environment))
        parent = None if len(tempfile.gettempdir()) <= _MAX_TEMP_PATH_LENGTH else "/tmp"
        yield stack.enter_context(
            tempfile.TemporaryDirectory(prefix="", dir=parent, ignore_cleanup_errors=True)
        )


@contextmanager
def _confine_ray(temp_directory: str) -> Iterator[None]:
    """Apply the private environment to Ray, without its API server, and shut Ray down on exit."""
    reload_ray_settings()
    with disable_helper_processes():
        try:
            yield
        finally:
            _shut_down_ray(temp_directory)


def _shut_down_ray(temp_directory: str) -> None:
    """Kill the processes of this Ray only, including those of an interrupted start."""
    processes = _find_ray_processes(temp_directory)
    try:
        shut_down_at_once()
    finally:
        kill_processes(processes)
        deadline = time.monotonic() + _KILL_TIMEOUT_SECONDS
        while any(map(is_process_alive, processes)) and time.monotonic() < deadline:
            time.sleep(0.005)


def _find_ray_processes(temp_directory: str) -> list[psutil.Process]:
    """Return the child processes started with `temp_directory`, and their descendants."""
    processes = []
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            if any(temp_directory in argument for argument in child.cmdline()):
                processes += [child, *child.children(recursive=True)]
    # A worker whose raylet has died is orphaned, but it still holds its log file open.
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            logs = process.open_files() if process.name().startswith("ray::") else ()
            if any(Path(log.path).is_relative_to(Path(temp_directory).resolve()) for log in logs):
                processes.append(process)
    return list(dict.fromkeys(processes))
