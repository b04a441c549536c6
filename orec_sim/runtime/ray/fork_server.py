"""A process that has imported the libraries once, and forks every process of the private Ray.

An actor then starts in milliseconds, and shares the libraries' memory. The server also cleans up
if the driver is killed: Ray's main processes die with the driver, but its actors and files remain.
"""

import gc
import importlib
import marshal
import os
import runpy
import shutil
import signal
import socket
import subprocess
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from multiprocessing.connection import wait
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
from threadpoolctl import threadpool_limits

from orec_sim.utils.forking import (
    is_input_file,
    kill_on_parent_death,
    kill_process_tree,
    kill_processes,
    list_descriptors,
    reopen_files,
)
from orec_sim.utils.jit import initialize_runtime

_MAX_PENDING_CONNECTIONS = 4096


class ForkServer(NamedTuple):
    """A running fork server.

    Attributes:
        client_command: Runs a script, which is appended with its arguments, in a forked process.
        inherits_state: Whether the server is a fork of the driver.
        process: The server's process.
    """

    client_command: Sequence[str]
    inherits_state: bool
    process: psutil.Process


@contextmanager
def run_fork_server(
    temp_directory: str, modules: Sequence[str], inherits_state: bool
) -> Iterator[ForkServer]:
    """Run the server, and kill it and its descendants on exit.

    Args:
        temp_directory: Ray's temporary directory, which only this user can enter.
        modules: The names of the modules to import before the first fork.
        inherits_state: Whether the server is a fork of this process, or else a new interpreter.
    """
    socket_path = str(Path(temp_directory, "fork"))
    server_end, driver_end = socket.socketpair()  # the server sees its end close with the driver
    with driver_end:
        with server_end, socket.socket(socket.AF_UNIX) as listener:
            listener.bind(socket_path)
            listener.listen(_MAX_PENDING_CONNECTIONS)
            descriptors = (listener.fileno(), server_end.fileno())
            if inherits_state:
                server = psutil.Process(_fork(lambda: _serve_as_fork(descriptors, modules)))
            else:
                server = psutil.Popen(
                    [sys.executable, "-P", "-m", __name__, *map(str, descriptors), *modules],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                    pass_fds=descriptors,
                    process_group=0,
                )
        try:
            client = Path(__file__).with_name("fork_client.py")
            command = [sys.executable, "-I", "-S", str(client), socket_path]
            yield ForkServer(client_command=command, inherits_state=inherits_state, process=server)
        finally:
            kill_process_tree(server)
            server.wait()


def _fork(function: Callable[[], object]) -> int:
    """Call `function` in a child that leads a process group and never returns. Return its pid.

    Ray kills the whole process group of an actor that has died.
    """
    if pid := os.fork():
        return pid
    try:
        os.setpgid(0, 0)
        function()
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(0)


def _serve_as_fork(descriptors: tuple[int, int], modules: Sequence[str]) -> None:
    """Give up the driver's pipes, output files, locks and signal handler, and serve."""
    null_descriptor = os.open(os.devnull, os.O_RDWR)
    input_files = []
    for descriptor in list_descriptors():
        if descriptor > 2 and is_input_file(descriptor):
            input_files.append(descriptor)
        elif descriptor not in (2, *descriptors):
            os.dup2(null_descriptor, descriptor)  # an inherited object may still close the number
    reopen_files(input_files)
    os.register_at_fork(after_in_child=lambda: reopen_files(filter(is_input_file, input_files)))
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    sys.stdout = sys.__stdout__
    sys.stderr = sys.__stderr__
    threadpool_limits(1)
    _serve(*descriptors, modules)


def _serve(listener_descriptor: int, driver_descriptor: int, modules: Sequence[str]) -> None:
    """Fork a process for each connection, until the driver exits."""
    listener = socket.socket(fileno=listener_descriptor)
    driver = socket.socket(fileno=driver_descriptor)
    temp_directory = Path(listener.getsockname()).parent
    gc.disable()
    for module in (*modules, "numba.np.arraymath"):  # which many cached kernels refer to
        importlib.import_module(module)
    initialize_runtime()
    gc.freeze()  # a collection would copy every page that holds an object
    gc.enable()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while driver not in wait([listener, driver]):
        with listener.accept()[0] as connection:
            _fork(lambda: _run_requested_script(connection, [listener, driver]))
    kill_processes(psutil.Process().children(recursive=True))
    shutil.rmtree(temp_directory, ignore_errors=True)


def _run_requested_script(connection: socket.socket, server_sockets: list[socket.socket]) -> None:
    """Run a client's script, with its arguments, environment and output streams."""
    for server_socket in server_sockets:
        server_socket.close()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    kill_on_parent_death()
    for target, source in enumerate(socket.recv_fds(connection, 1, 2)[1], 1):
        os.dup2(source, target)
        os.close(source)
    sys.argv, environment = marshal.loads(connection.makefile("rb").read())
    os.environ.clear()
    os.environ.update(environment)
    np.random.seed()  # otherwise every process would draw the same numbers
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    _serve(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])
