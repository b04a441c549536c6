"""Forked processes, for parallel work that needs what this process has loaded."""

import ctypes
import fcntl
import multiprocessing
import os
import signal
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import psutil

from orec_sim.utils.machine import can_fork, count_usable_cores

_DESCRIPTOR_DIRECTORY = Path("/proc/self/fd")
_PR_SET_PDEATHSIG = 1  # the option of prctl(2)
_child_task: list[Any] = []  # in a forked process: the function and the items


def map_in_forks[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], min_items_per_process: int = 1
) -> list[Result]:
    """Apply `function` to each item in forked processes, or serially where forking is unsafe.

    Args:
        function: Need not be picklable, but its results must be.
        items: The arguments, which are inherited rather than pickled.
        min_items_per_process: The minimum number of items for each process.
    """
    process_count = min(count_usable_cores(), len(items) // min_items_per_process)
    if process_count < 2 or not can_fork():
        return list(map(function, items))
    with ProcessPoolExecutor(
        max_workers=process_count,
        mp_context=multiprocessing.get_context("fork"),
        initializer=_accept_task,
        initargs=(function, items),
    ) as pool:
        return list(pool.map(_process_item, range(len(items)), chunksize=min_items_per_process))


class ForkedHelper:
    """Calls the methods of `target` in a forked process, or in this one if that has been killed.

    Arguments and results must be picklable.
    """

    def __init__(self, target: object, connection: Connection) -> None:
        self._target = target
        self._connection = connection
        self._has_pending_reply = False

    def call(self, method_name: str, *arguments: Any) -> Any:
        """Call a method, and return its result."""
        return self.start_call(method_name, *arguments)()

    def start_call(self, method_name: str, *arguments: Any) -> Callable[[], Any]:
        """Start a call, and return a function that waits for its result.

        The result of an earlier call that nobody has waited for is discarded.
        """
        with suppress(EOFError, ConnectionError):
            if self._has_pending_reply:
                self._connection.recv_bytes()
            self._connection.send((method_name, arguments))
        self._has_pending_reply = True

        def wait_for_result() -> Any:
            self._has_pending_reply = False
            try:
                result, error = self._connection.recv()
            except EOFError, OSError:  # the helper was killed, possibly within its reply
                return getattr(self._target, method_name)(*arguments)
            if error:
                raise error
            return result

        return wait_for_result


@contextmanager
def fork_helper(target: object, prepare: Callable[[], object]) -> Iterator[ForkedHelper]:
    """Fork a process that calls `prepare` at once, and then methods of `target` on request.

    The helper can fork in turn, even after this process has started threads.
    """
    connection, child_connection = multiprocessing.Pipe()

    def serve() -> None:
        connection.close()
        kill_on_parent_death()  # it shares this process's locks
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # this process handles it, and kills the child
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        prepare()
        _serve_calls(target, child_connection)

    with connection:
        with child_connection:
            process = multiprocessing.get_context("fork").Process(target=serve)
            process.start()
            helper = psutil.Process(process.pid)
        try:
            yield ForkedHelper(target, connection)
        finally:
            kill_process_tree(helper)
            process.join()


def kill_on_parent_death() -> None:
    """Have Linux kill this process when its parent exits."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))


def list_descriptors() -> set[int]:
    """Return the file descriptors of this process."""
    return {int(path.name) for path in _DESCRIPTOR_DIRECTORY.iterdir()}


def is_input_file(descriptor: int) -> bool:
    """Return whether `descriptor` is a regular file that is open for reading only."""
    is_file = (_DESCRIPTOR_DIRECTORY / str(descriptor)).is_file()
    return is_file and fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY


def reopen_files(descriptors: Iterable[int]) -> None:
    """Give this process its own offset in each file, which a reader such as HDF5 keeps open."""
    for descriptor in descriptors:
        with (_DESCRIPTOR_DIRECTORY / str(descriptor)).open("rb", buffering=0) as file:
            file.seek(os.lseek(descriptor, 0, os.SEEK_CUR))
            os.dup2(file.fileno(), descriptor, inheritable=False)


def is_process_alive(process: psutil.Process) -> bool:
    """Return whether `process` exists and has not exited."""
    with suppress(psutil.Error):
        return bool(process.status() != psutil.STATUS_ZOMBIE)
    return False


def kill_processes(processes: Sequence[psutil.Process]) -> None:
    """Kill those of `processes` that still exist."""
    for process in processes:
        with suppress(psutil.Error):
            process.kill()


def kill_process_tree(root: psutil.Process) -> None:
    """Kill `root` and its descendants."""
    with suppress(psutil.Error):
        root.suspend()  # so that it forks no further process
        kill_processes([*root.children(recursive=True), root])


def _serve_calls(target: object, connection: Connection) -> None:
    with suppress(EOFError, ConnectionError):
        while True:
            method_name, arguments = connection.recv()
            reply: tuple[Any, Exception | None]
            try:
                reply = getattr(target, method_name)(*arguments), None
            except Exception as error:
                error.add_note(traceback.format_exc())  # pickling drops the traceback
                reply = None, error
            connection.send(reply)


def _accept_task(function: Callable[[Any], Any], items: Sequence[Any]) -> None:
    kill_on_parent_death()
    _child_task.extend((function, items))


def _process_item(index: int) -> Any:
    function, items = _child_task[-2:]  # any before them belong to an enclosing map
    return function(items[index])
