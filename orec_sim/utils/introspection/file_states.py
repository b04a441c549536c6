"""Record the state of a file or directory that a plug-in has read, and detect later changes."""

import functools
import hashlib
import json
import os
import stat
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

import xxhash

from orec_sim.utils.seeds import compute_digest

# Values of `FileState.digest` that are not digests.
MISSING = "missing"
OUTPUT = "output"  # the plug-in writes the file, so it is no input
UNSTABLE = "unstable"  # the file changed during a study, so no state of it is current
_MAX_HASHED_BYTES = 256 << 20  # a larger file counts by its stamp


class FileState(NamedTuple):
    """Describes a file, or a directory's listing, at the time that a plug-in read it."""

    origin: str  # a digest of the plug-in's source path and of the working directory
    path: str  # as the plug-in gave it, which may be relative
    stamp: str  # size, inode and timestamps; while these stay the same, so do the contents
    digest: str

    @property
    def key(self) -> tuple[str, str]:
        """The origin and the path. A later state with the same key replaces an earlier one."""
        return self.origin, self.path

    def is_current(self) -> bool:
        """Return whether the file still has these contents."""
        if self.digest in (OUTPUT, UNSTABLE):
            return self.digest == OUTPUT
        stamp = read_stamp(self.path)
        return stamp == self.stamp or compute_file_digest(self.path, stamp) == self.digest


def read_stamp(path: str) -> str | None:
    """Return the stamp of `path`, `MISSING` if there is none, or None for a device or a pipe."""
    try:
        status = os.stat(path)  # noqa: PTH116 (called for every file that a plug-in opens)
    except OSError, ValueError:
        return MISSING
    if not stat.S_ISREG(status.st_mode) and not stat.S_ISDIR(status.st_mode):
        return None
    return f"{status.st_size} {status.st_ino} {status.st_mtime_ns} {status.st_ctime_ns}"


@functools.lru_cache(maxsize=100_000)
def compute_file_digest(path: str, stamp: str | None) -> str:
    """Return a digest of a file's contents or of a directory's listing, given its `stamp`."""
    file = Path(path)
    try:
        if stamp in (None, MISSING):
            return MISSING
        if file.is_dir():
            return compute_digest(
                *sorted(entry.name for entry in file.iterdir() if _is_listed(entry))
            )
        if file.stat().st_size > _MAX_HASHED_BYTES:
            return compute_digest(str(stamp))
        with file.open("rb") as stream:
            return hashlib.file_digest(stream, xxhash.xxh3_128).hexdigest()
    except OSError:
        return MISSING


def find_outdated(states: Iterable[FileState], origins: Collection[str]) -> list[FileState]:
    """Return the `states` whose files have changed, or whose origin is not in `origins`.

    A plug-in that was copied, or that runs in another directory, may open other files.
    """
    return [state for state in states if state.origin not in origins or not state.is_current()]


def format_states(states: Iterable[FileState]) -> str:
    """Return `states` as JSON Lines."""
    return "".join(json.dumps(state._asdict()) + "\n" for state in states)


def read_states(file: Path) -> list[FileState]:
    """Read the latest state of each input from JSON Lines. An unfinished last line is skipped.

    Raises:
        OSError: `file` cannot be read.
        ValueError: A line is not a file state.
    """
    try:
        states = [FileState(**json.loads(line)) for line in file.read_bytes().split(b"\n")[:-1]]
    except TypeError as error:
        raise ValueError(f"{file}: a line is not a file state") from error
    latest = {state.key: state for state in states}
    return [state for state in latest.values() if state.digest != OUTPUT]


def _is_listed(entry: Path) -> bool:
    """Return False for the entries that running a study adds to a directory."""
    is_generated = entry.name.startswith(".") or entry.name in ("__pycache__", "results")
    return not is_generated and not (entry / "experiment.yaml").exists()
