"""Create temporary directories that are removed even if the process that created them is killed."""

import fcntl
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import weakref
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from orec_sim.utils.seeds import compute_digest

_LOCK_NAME = ".owner.lock"
# The watchdog's standard input closes when its parent exits, for whatever reason.
_WATCHDOG_SOURCE = "import shutil, sys; sys.stdin.read(); shutil.rmtree(sys.argv[1], True)"


class TemporaryDirectory:
    """A temporary directory that lasts until `remove`, garbage collection or process exit.

    After SIGKILL, a watchdog process removes the directory. If the watchdog is killed too, as when
    a scheduler ends a whole job, the next instance that is created on this host removes it.

    Attributes:
        path: The directory.
    """

    def __init__(self) -> None:
        # The name includes the host because locks on a shared file system may be host-local.
        prefix = f"orec-sim-{compute_digest(socket.gethostname(), os.getuid())[:8]}-"
        _remove_abandoned_directories(prefix)
        self.path = Path(tempfile.mkdtemp(prefix=prefix))
        watchdog = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _WATCHDOG_SOURCE, self.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        # The file gets its final name only once it is locked, or it would look abandoned.
        lock_file = (self.path / f"{_LOCK_NAME}.new").open("wb")
        self._finalizer = weakref.finalize(
            self, _remove_directory, self.path, lock_file, watchdog, os.getpid()
        )
        with suppress(OSError):  # a file system without locks relies on the watchdog alone
            fcntl.flock(lock_file, fcntl.LOCK_EX)
            Path(lock_file.name).rename(self.path / _LOCK_NAME)

    def __enter__(self) -> Path:
        return self.path

    def __exit__(self, *_: object) -> None:
        self.remove()

    def remove(self) -> None:
        """Remove the directory and its contents. Further calls do nothing."""
        self._finalizer()

    def keep_alive_with(self, owner: object) -> None:
        """Keep the directory until `owner` is garbage-collected, without a reference in `owner`.

        `owner` can therefore be pickled, and its copies do not remove the directory.
        """
        weakref.finalize(owner, self.remove)


def _remove_directory(
    path: Path, lock_file: BinaryIO, watchdog: subprocess.Popen[bytes], creator_pid: int
) -> None:
    if os.getpid() != creator_pid:  # a forked child does not own the directory
        return
    lock_file.close()
    shutil.rmtree(path, ignore_errors=True)
    with watchdog:
        watchdog.kill()


def _remove_abandoned_directories(prefix: str) -> None:
    for lock_path in Path(tempfile.gettempdir()).glob(f"{prefix}*/{_LOCK_NAME}"):
        with suppress(OSError), lock_path.open("r+b") as lock_file:
            fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(lock_path.parent)
