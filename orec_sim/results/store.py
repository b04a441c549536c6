"""The store of a study's results: never overwritten, written by one process, and resumable."""

import itertools
import secrets
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import yaml

from orec_sim.errors import OmittedConfigurationError, OrecError
from orec_sim.results.contents import (
    FINGERPRINT_COLUMNS,
    UNFINISHED_MARKER_PREFIX,
    list_runs_in_directory,
    list_stored_runs,
    read_fingerprints,
    read_summary,
    read_work_counters,
)
from orec_sim.results.record import (
    Record,
    find_incompatibility,
    find_omitted_configuration,
    read_record,
)
from orec_sim.results.stored_tables import StoredTable, read_stored_table
from orec_sim.utils.io.csv_files import format_rows, format_table
from orec_sim.utils.io.files import back_up_file, write_atomically
from orec_sim.utils.io.output_directories import list_visible_names
from orec_sim.workers.job_runner import JobFailure
from orec_sim.workers.run_files import PARTIAL_EVENTS_FILE, RunFileWriter

if TYPE_CHECKING:
    import pandas as pd

_MAX_ERROR_LENGTH = 300  # characters in the summary's `error` column
_MAX_LISTED_SKIPS = 20


class ResultsLayout(NamedTuple):
    """The tables that one kind of study stores.

    Attributes:
        columns: The columns of summary.csv.
        run_table_directories: The subdirectories in which each finished run has <run>.csv.
        optional_columns: The subset of `columns` that results of earlier releases lack.
    """

    columns: Sequence[str]
    run_table_directories: Sequence[str]
    optional_columns: Sequence[str] = ()


class ResultsStore:
    """Writes one study's results directory, after checking what it already contains.

    Attributes:
        path: The directory.
        work_counters: Counts and seconds of the work that this process has done.
        fingerprints: The fingerprint of each view that the runs have used, by view name.
        stored_runs: The names of the runs that had files before the current command.
    """

    def __init__(self, path: Path, layout: ResultsLayout) -> None:
        self.path = path
        self.work_counters: Any = Counter()
        self.fingerprints: dict[str, str] = {}
        self.stored_runs: set[str] = set()
        self._layout = layout
        self._summary_file = path / "summary.csv"
        self._fingerprints_file = path / "fingerprints.csv"
        self._skipped_file = path / "skipped.txt"
        self._notes: list[str] = []
        self._previous_summary: StoredTable | None = None  # possibly edited by the user
        self._previous_swept_columns: list[str] = []

    @property
    def has_previous_rows(self) -> bool:
        """Whether summary.csv listed any run before the current command."""
        return bool(self._previous_summary and self._previous_summary.rows)

    def load_existing_results(self, record: Record) -> None:
        """Load the existing contents and check that they belong to `record`. Write nothing.

        Raises:
            OrecError: The directory holds another study, unrelated files or corrupt results.
        """
        file_names = list_visible_names(self.path)
        if not file_names:
            return
        self.stored_runs = list_stored_runs(self.path)
        has_summary = self._summary_file.exists()
        has_unrelated_files = not self.stored_runs and not has_summary and len(file_names) > 1
        if "experiment.yaml" not in file_names or has_unrelated_files:
            raise OrecError(
                f"{self.path} holds files that are not a study's. Choose another `out`."
            )
        stored_record = read_record(self.path)
        if self.stored_runs and (
            reason := find_incompatibility(stored_record, record, self.stored_runs)
        ):
            raise self.create_mismatch_error(reason)
        if name := find_omitted_configuration(stored_record, record, self.stored_runs):
            reason = f"it has {name}, which these settings leave out"
            raise OmittedConfigurationError(*self.create_mismatch_error(reason).args)
        if has_summary:
            # A summary without runs may be from any kind of study.
            columns = self._layout.columns if self.stored_runs else ("run", "error")
            summary = read_summary(self.path, stored_record, columns, self._layout.optional_columns)
            self._previous_summary = summary
            self._previous_swept_columns = stored_record["provenance"].get("swept", [])
            summary.to_dataframe(columns)  # raises for text in a numeric column
        if self.stored_runs:
            self.fingerprints = read_fingerprints(self.path)

    def start_study(self, record: Record) -> None:
        """Write `record`, and rewrite the summary and the fingerprints with complete rows only.

        A summary that the user has added to is backed up first.
        """
        columns = list(self._layout.columns)
        rows = []
        if previous := self._previous_summary:
            extra_columns = set[str]()
            if self.stored_runs:
                indices = [previous.header.index(column) for column in columns]
                rows = [[row[index] for index in indices] for row in previous.rows]
                extra_columns = set(previous.header) - {*columns, *self._previous_swept_columns}
            has_extra_rows = len(read_stored_table(self._summary_file, ()).rows) > len(
                previous.rows
            )
            if extra_columns or has_extra_rows:
                backup_file = back_up_file(self._summary_file)
                self.add_note(f"Your edits to summary.csv are kept in {backup_file}.")
        self.write_file(
            "experiment.yaml", yaml.safe_dump(record, sort_keys=False, allow_unicode=True)
        )
        summary = StoredTable(file=self._summary_file, header=columns, rows=rows)
        self.write_file(self._summary_file.name, summary.to_csv())
        if self.fingerprints:
            text = format_rows([FINGERPRINT_COLUMNS, *self.fingerprints.items()])
            self.write_file(self._fingerprints_file.name, text)
        else:
            self._fingerprints_file.unlink(missing_ok=True)

    @contextmanager
    def mark_unfinished(self) -> Iterator[RunFileWriter]:
        """Mark the directory as unfinished, until the block exits without an exception.

        While the marker file exists, run files without a summary row do not indicate corruption.

        Yields:
            The writer through which jobs store their runs' files.
        """
        stale_markers = list(self.path.glob(f"{UNFINISHED_MARKER_PREFIX}*"))
        marker = self.path / f"{UNFINISHED_MARKER_PREFIX}{secrets.token_hex(8)}"
        marker.touch()
        for stale_marker in stale_markers:
            stale_marker.unlink()
        yield RunFileWriter(self.path, marker)
        with suppress(OSError):
            (self.path / PARTIAL_EVENTS_FILE).parent.rmdir()
        marker.unlink()

    def write_file(self, name: str, contents: str | bytes) -> None:
        """Atomically write the file at the relative path `name`."""
        write_atomically(self.path / name, contents)

    def write_summary(self, table: pd.DataFrame) -> None:
        """Replace summary.csv with `table`."""
        self.write_file(self._summary_file.name, format_table(table))

    def add_run(self, row: Mapping[str, Any], files: Mapping[str, str | bytes]) -> None:
        """Write a run's files and then its summary row, so that a row implies complete files.

        Args:
            row: The run's cells, by column.
            files: File contents by relative path. Empty if the run's job has written them.
        """
        if files:
            self._notes += RunFileWriter(self.path).write(row["run"], files)
        self._append(self._summary_file, [[row.get(column) for column in self._layout.columns]])

    def add_failure(self, row: Mapping[str, Any], failure: JobFailure) -> None:
        """Record a failed run: its reason in the summary, and its traceback in errors/."""
        files = {f"errors/{row['run']}.txt": failure.traceback or failure.reason}
        self.add_run({**row, "error": " ".join(failure.reason.split())[:_MAX_ERROR_LENGTH]}, files)

    def add_fingerprints(self, fingerprints: Mapping[str, str]) -> None:
        """Record fingerprints by view name. Call this before adding the runs that used the views.

        Raises:
            OrecError: A view is already recorded with another fingerprint.
        """
        new_fingerprints = {
            view: fingerprint
            for view, fingerprint in fingerprints.items()
            if self.fingerprints.get(view) != fingerprint
        }
        for view in new_fingerprints:
            if view in self.fingerprints:
                raise self.create_mismatch_error(f"its view {view} was different")
        if new_fingerprints:
            header = [] if self._fingerprints_file.exists() else [FINGERPRINT_COLUMNS]
            self._append(self._fingerprints_file, [*header, *new_fingerprints.items()])
            self.fingerprints |= new_fingerprints

    def add_skipped_views(self, reasons: Sequence[str]) -> None:
        """Merge the reasons for skipping bad views into skipped.txt."""
        if reasons:
            lines = sorted({*reasons, *self._read_skip_reasons()})
            self.write_file(self._skipped_file.name, "\n".join(lines) + "\n")

    def add_note(self, note: str) -> None:
        """Add a message that the user sees with the results."""
        self._notes.append(note)

    def collect_notes(self) -> list[str]:
        """Return the distinct notes, followed by one that lists any skipped views."""
        notes = list(dict.fromkeys(self._notes))
        if reasons := self._read_skip_reasons():
            listing = "".join(f"\n  {reason}" for reason in reasons[:_MAX_LISTED_SKIPS])
            notes.append(
                f"Skipped {len(reasons)} bad views, all listed in {self._skipped_file}:{listing}"
            )
        return notes

    def save_work_counters(self, executor_counters: Mapping[str, float]) -> None:
        """Add the counts and seconds of this process and its executor to those in work.yaml."""
        previous_counters = read_work_counters(self.path)
        previous_counters.pop("nodes", None)
        self.work_counters.update(executor_counters)
        self.work_counters.update(previous_counters)
        totals = {key: round(value, 3) for key, value in self.work_counters.items() if value}
        self.write_file("work.yaml", yaml.safe_dump(totals or {"views": 0}))

    def list_finished_runs(self) -> set[str]:
        """Return the names of the runs that have a row without an error, and all their tables."""
        summary = read_stored_table(self._summary_file, self._layout.columns)
        errors = dict(zip(summary.get_column("run"), summary.get_column("error"), strict=True))
        succeeded = {run for run, error in errors.items() if not error}
        subdirectories = (self.path / name for name in self._layout.run_table_directories)
        return succeeded.intersection(*map(list_runs_in_directory, subdirectories))

    def read_summary_rows(self, runs: Sequence[str]) -> pd.DataFrame:
        """Return the latest summary row of each of `runs`, in that order."""
        columns = list(self._layout.columns)
        summary = read_stored_table(self._summary_file, columns).to_dataframe(columns)
        latest_rows = summary[columns].drop_duplicates("run", keep="last")
        return latest_rows.set_index("run").loc[list(runs)].reset_index()

    def create_mismatch_error(self, reason: str) -> OrecError:
        """Create the error for a directory that holds another study. `reason` is a clause."""
        return OrecError(f"{self.path} holds another study: {reason}. Choose another `out`.")

    def _read_skip_reasons(self) -> list[str]:
        file = self._skipped_file
        return file.read_text("utf-8", errors="replace").splitlines() if file.exists() else []

    def _append(self, file: Path, rows: Sequence[Sequence[Any]]) -> None:
        with file.open("a", encoding="utf-8", errors="replace", newline="") as output:
            output.write(format_rows(rows))


def create_results_directory(study_name: str) -> Path:
    """Create a unique directory in ./results, named after the study and the current time.

    Raises:
        OrecError: ./results exists and is not a directory.
    """
    stem = f"{study_name}-{time.strftime('%Y%m%d-%H%M%S')}"
    for attempt in itertools.count(1):
        path = Path("results", stem if attempt == 1 else f"{stem}-{attempt}").resolve()
        with suppress(FileExistsError):
            path.mkdir(parents=True)
            return path
        if not path.exists():
            break
    raise OrecError("./results is not a directory. Set `out` to an output directory.")
