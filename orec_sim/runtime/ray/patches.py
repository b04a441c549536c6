"""Every patch of Ray's private modules. Check these first when Ray is upgraded."""

import importlib
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from orec_sim.utils.patching import patch_attribute

WORKER_MODULES = ("ray._private.workers.default_worker", "ray._private.log_monitor")
_WORKER_SCRIPT = "_private/workers/default_worker.py"
_WORKER_COMMAND_FLAG = "--python_worker_command="
_IDLE_COMMAND = """sh -c "trap '' INT; exec cat\""""  # survives Ctrl-C, and ends with the raylet
# The raylet needs a command for each agent, and would wait for an agent whose port is 0.
_FLAGS_WITHOUT_AGENTS = (
    f"--dashboard_agent_command={_IDLE_COMMAND}",
    f"--runtime_env_agent_command={_IDLE_COMMAND}",
    "--metrics-agent-port=-1",
    "--metrics_export_port=-1",
    "--dashboard_agent_listen_port=-1",
    "--runtime_env_agent_port=-1",
)


def init_quietly(**options: Any) -> None:
    """Call `ray.init(**options)` without Ray's SIGTERM handler and error listener.

    The handler prints a native stack trace, and the listener a long message for each dead actor.
    What actors print is shown unchanged: a run adds its own name.
    """
    import ray
    from ray._private import worker

    def print_unchanged(batch: Any, **_: Any) -> None:
        stream = sys.stderr if batch["is_err"] else sys.stdout
        worker.print_worker_logs(batch, stream, ignore_prefix=True)

    handler = signal.getsignal(signal.SIGTERM)
    try:
        with (
            patch_attribute(worker, "listen_error_messages", _do_nothing),
            patch_attribute(worker, "print_to_stdstream", print_unchanged),
        ):
            ray.init(**options)
    finally:
        if threading.current_thread() is threading.main_thread() and handler is not None:
            signal.signal(signal.SIGTERM, handler)


@contextmanager
def disable_helper_processes() -> Iterator[None]:
    """Keep Ray from starting its autoscaler monitor and its API server.

    The API server is the process that probes cloud metadata addresses.
    """
    from ray._private.node import Node

    with (
        patch_attribute(Node, "start_api_server", _do_nothing),
        patch_attribute(Node, "start_monitor", _do_nothing),
    ):
        yield


@contextmanager
def start_processes_through(client_command: Sequence[str]) -> Iterator[None]:
    """Make a node run its workers and its log monitor with `client_command`, and start no agents.

    The agents serve the dashboard and runtime environments. A worker also skips the script that
    sets up such an environment, which would import Ray a second time.
    """
    from ray._private import services

    start_process = services.start_ray_process

    def replace_worker_command(argument: str) -> str:
        if not argument.startswith(_WORKER_COMMAND_FLAG):
            return argument
        script = subprocess.list2cmdline([str(Path(services.RAY_PATH, _WORKER_SCRIPT))])
        prefix = subprocess.list2cmdline(client_command)
        return f"{_WORKER_COMMAND_FLAG}{prefix} {argument[argument.index(script) :]}"

    def start_patched(command: list[str], process_type: str, **options: Any) -> Any:
        if process_type == "log_monitor":
            command = [*client_command, *command[2:]]  # in place of `python -u`
        elif process_type == "raylet":
            command = [*map(replace_worker_command, command), *_FLAGS_WITHOUT_AGENTS]
        return start_process(command, process_type, **options)

    with patch_attribute(services, "start_ray_process", start_patched):
        yield


def shut_down_at_once() -> None:
    """Call `ray.shutdown()`, but kill its processes, which take a second to exit gracefully."""
    import ray
    from ray._private.node import Node

    kill_all = Node.kill_all_processes

    def kill_at_once(node: Any, **options: Any) -> None:
        kill_all(node, **options | {"allow_graceful": False})

    with patch_attribute(Node, "kill_all_processes", kill_at_once):
        ray.shutdown()


def reload_ray_settings() -> None:
    """Make Ray read its environment variables again, which it otherwise does only on import."""
    from ray._private import ray_constants
    from ray._private.authentication_test_utils import reset_auth_token_state

    importlib.reload(ray_constants)
    reset_auth_token_state()


def reduce_function_by_value(pickler: Any, function: Any) -> Any:
    """Return cloudpickle's by-value reduction of `function`, even if it can be imported by name."""
    return pickler._dynamic_function_reduce(function)


def _do_nothing(*_: Any, **__: Any) -> None:
    pass
