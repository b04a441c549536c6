"""Writing the files of runs, from any process."""

import os
import socket
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from orec_sim.errors import StudyInterruptedError
from orec_sim.utils.introspection.file_reads import track_reads
from orec_sim.utils.introspection.file_states import FileState, format_states
from orec_sim.utils.io.files import back_up_file, write_atomically
from orec_sim.utils.seeds import compute_digest

INPUTS_DIRECTORY = "inputs"
# The paths of the files that grow during a run. The field is the run's name.
LOG_FILE = "logs/{}.log"
SCALARS_FILE = "scalars/{}.csv"
PARTIAL_EVENTS_FILE = "running/{}.csv"
GROWING_FILES = (LOG_FILE, SCALARS_FILE, PARTIAL_EVENTS_FILE)


class FileUpdate(NamedTuple):
    """The new end of a file. Applying it twice has no further effect."""

    relative_path: str
    offset: int
    contents: bytes


class RunFileWriter:
    """Writes the files of runs into a results directory.

    Only the driver adds a run's row to the summary, and a run without a row is repeated.

    Args:
        directory: The results directory.
        marker: A file that exists for as long as other processes may write. It stops a node that
            reconnects after its study has ended.
    """

    def __init__(self, directory: Path, marker: Path | None = None) -> None:
        self.marker_path = marker
        self._directory = directory

    def add_inputs(self, states: Sequence[FileState]) -> None:
        """Record the files that plug-ins have read. Each process appends to a separate file.

        Raises:
            StudyInterruptedError: The marker is missing, or the write failed.
        """
        name = compute_digest(socket.gethostname(), os.getpid(), str(self.marker_path))
        path = self._directory / INPUTS_DIRECTORY / f"{name}.jsonl"
        with self._guard_writes():
            path.parent.mkdir(exist_ok=True)
            with path.open("a", encoding="utf-8") as file:
                file.write(format_states(states))

    @track_reads()
    def update_files(self, updates: Sequence[FileUpdate]) -> None:
        """Replace the end of each file, and delete a file that would be empty.

        Raises:
            StudyInterruptedError: The marker is missing, or a write failed.
        """
        with self._guard_writes():
            for relative_path, offset, contents in updates:
                path = self._directory / relative_path
                if not offset:
                    path.unlink(missing_ok=True)
                if contents:
                    path.parent.mkdir(exist_ok=True)
                    with path.open("ab") as file:
                        file.truncate(offset)
                        file.write(contents)

    @track_reads()  # these reads are not inputs of the run's agent
    def write(self, run_name: str, files: Mapping[str, str | bytes]) -> list[str]:
        """Write a run's `files`, given by relative path, and delete those that they supersede.

        Returns:
            A note for the user on each modified memory that was backed up.

        Raises:
            StudyInterruptedError: The marker is missing, or a write failed.
        """
        notes = []
        with self._guard_writes():
            (self._directory / "errors" / f"{run_name}.txt").unlink(missing_ok=True)
            for name, contents in files.items():
                path = self._directory / name
                # A run may be repeated after the user has continued to teach its memory.
                if path.suffix == ".msgpack" and path.exists() and path.read_bytes() != contents:
                    backup = back_up_file(path)
                    notes.append(f"{path} was made again. What it held is kept as {backup}.")
                write_atomically(path, contents)
            (self._directory / PARTIAL_EVENTS_FILE.format(run_name)).unlink(missing_ok=True)
        return notes

    @contextmanager
    def _guard_writes(self) -> Iterator[None]:
        try:
            if self.marker_path:
                self.marker_path.stat()
            yield
        except OSError as error:
            raise StudyInterruptedError.from_os_error(error, self._directory) from None
