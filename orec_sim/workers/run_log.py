"""The files that a run writes while it is in progress: its log, its scalars and its events."""

import os
import socket
import sys
import time
import traceback
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any, Self, TextIO

from orec_sim.errors import OrecError, StudyError
from orec_sim.utils.io.csv_files import format_rows
from orec_sim.utils.scalars import scalar_sink
from orec_sim.workers.run_files import (
    LOG_FILE,
    PARTIAL_EVENTS_FILE,
    SCALARS_FILE,
    FileUpdate,
    RunFileWriter,
)

SCALAR_COLUMNS = ("scalar", "step", "value")
MAX_SCALAR_NAMES = 100  # in one run
_FLUSH_INTERVAL_SECONDS = 0.5

active_log: ContextVar[RunLog | None] = ContextVar("active_log", default=None)


class RunLog:
    """Collects what a run prints and records. As a context, it logs the run's start and end.

    Args:
        run_names: The runs that the log belongs to. One job may compute several.
        run_files: Writes into the results directory.
        labels_output: Whether each printed line gets the run's name, since other processes print
            to the same terminal.

    Attributes:
        records_scalars: If false, scalars are discarded.
        abort_reason: If set, the run is logged as aborted, with this text.
    """

    def __init__(
        self, run_names: Sequence[str], run_files: RunFileWriter, labels_output: bool
    ) -> None:
        self.records_scalars = True
        self.abort_reason = ""
        self._run_names = run_names
        self._run_files = run_files
        self._prefix = f"[{run_names[0]}] " if labels_output else ""
        self._is_line_open = False
        self._pending_texts = defaultdict[str, list[str]](list, {SCALARS_FILE: []})  # by file
        self._offsets = Counter[str]()
        self._scalar_counts = Counter[str]()
        self._started_at = self._flushed_at = time.perf_counter()

    def __enter__(self) -> Self:
        self.add_message(f"Started on {socket.gethostname()}, in process {os.getpid()}.")
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        seconds = time.perf_counter() - self._started_at
        if error is None and not self.abort_reason:
            self.add_message(f"Ended after {seconds:.1f} s.")
            self.flush()
            return
        details = "".join(traceback.format_exception(error)) if isinstance(error, Exception) else ""
        details = details or self.abort_reason
        self.add_message(f"Aborted after {seconds:.1f} s.\n{details}".rstrip())
        with suppress(StudyError):  # it must not replace `error`
            self.flush()

    @contextmanager
    def capture_output(self) -> Iterator[None]:
        """Copy this thread's standard output and error to the log, and record its scalars."""
        streams = sys.stdout, sys.stderr
        sys.stdout, sys.stderr = (
            stream if isinstance(stream, _LoggedStream) else _LoggedStream(stream)
            for stream in streams
        )
        try:
            with active_log.set(self), scalar_sink.set(self._add_scalar):
                yield
        finally:
            sys.stdout, sys.stderr = streams

    def add_message(self, message: str) -> None:
        """Add a line with the current time, which is not printed."""
        separator = "\n" if self._is_line_open else ""
        self._is_line_open = False
        line = f"{separator}{time.strftime('%Y-%m-%d %H:%M:%S')} {message}\n"
        self._pending_texts[LOG_FILE].append(line)

    def add_output(self, text: str) -> str:
        """Add printed `text`, and return it as it should appear on the terminal.

        A complete line is written at once, so that it survives a crash.
        """
        pieces = []
        for line in text.splitlines(keepends=True):
            pieces.append(line if self._is_line_open else self._prefix + line)
            self._is_line_open = not line.endswith("\n")
        self._pending_texts[LOG_FILE].append(text)
        if "\n" in text:
            self.flush()
        return "".join(pieces)

    def add_events(self, csv_text: str) -> None:
        """Write the next rows of the events file, so that they can be read before the run ends."""
        self._pending_texts[PARTIAL_EVENTS_FILE].append(csv_text)
        self.flush()

    def flush(self) -> None:
        """Write all pending text."""
        pending_texts = self._pending_texts
        self._pending_texts = defaultdict(list)
        updates = []
        for pattern, texts in pending_texts.items():
            contents = "".join(texts).encode(errors="replace")
            offset = self._offsets[pattern]
            self._offsets[pattern] += len(contents)
            updates += [
                FileUpdate(pattern.format(name), offset, contents) for name in self._run_names
            ]
        self._run_files.update_files(updates)
        self._flushed_at = time.perf_counter()

    def _add_scalar(self, name: str, value: float, step: int | None) -> None:
        if not self.records_scalars:
            return
        if name not in self._scalar_counts and len(self._scalar_counts) == MAX_SCALAR_NAMES:
            raise OrecError(f"record_scalar: a run may use {MAX_SCALAR_NAMES} names at most")
        header = [] if self._scalar_counts else [SCALAR_COLUMNS]
        self._scalar_counts[name] += 1
        row = name, self._scalar_counts[name] if step is None else step, value
        self._pending_texts[SCALARS_FILE].append(format_rows([*header, row]))
        if time.perf_counter() > self._flushed_at + _FLUSH_INTERVAL_SECONDS:
            self.flush()


@contextmanager
def suspend_capture() -> Iterator[None]:
    """Keep the output and the scalars of the block out of the active log."""
    with active_log.set(None), scalar_sink.set(None):
        yield


class _LoggedStream:
    """Wraps a stream, and copies its text to whichever log is active at each write.

    A logging handler may keep this object beyond the run that created it.
    """

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        log = active_log.get()
        self._stream.write(log.add_output(text) if log and isinstance(text, str) else text)
        return len(text)

    def writelines(self, lines: Sequence[str]) -> None:
        self.write("".join(lines))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
