"""Directory snapshots and fault injection for file writes."""

import itertools
import os
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from orec_sim.results.store import ResultsStore


class SimulatedKill(BaseException):
    """Stands in for SIGKILL: `except Exception` does not catch it."""


def snapshot_directory(directory="."):
    """Return every entry, hidden ones included, with the contents and time of each file."""
    return {
        path: (path.read_bytes(), path.stat().st_mtime_ns) if path.is_file() else None
        for path in Path(directory).rglob("*")
    }


def read_files(directory):
    """Return the contents of every file under `directory`, by relative path."""
    files = filter(Path.is_file, Path(directory).rglob("*"))
    return {file.relative_to(directory): file.read_bytes() for file in files}


@contextmanager
def fail_at_write(write_index, error=SimulatedKill):
    """Raise `error` at the write or rename with this index. An appended row is truncated."""
    write_indices = itertools.count()
    append = ResultsStore._append

    def is_failing_write():
        return next(write_indices) == write_index

    def patch_move(name):
        move = getattr(Path, name)

        def move_or_fail(path, target):
            if is_failing_write():
                raise error
            return move(path, target)

        return mock.patch.object(Path, name, move_or_fail)

    def append_or_fail(store, file, rows):
        append(store, file, rows)
        if is_failing_write():
            os.truncate(file, file.stat().st_size - 9)
            raise error

    with (
        patch_move("replace"),
        patch_move("rename"),
        mock.patch.object(ResultsStore, "_append", append_or_fail),
    ):
        yield
