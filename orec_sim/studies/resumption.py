"""Checking that a changed plug-in still gives the results that a study has stored.

A digest cannot tell a new `print` from a new algorithm. When a plug-in's code or one of its input
files has changed, every stored run that may depend on it is therefore repeated in a temporary
directory. If all agree, the stored results are exactly those of the new version.
"""

import copy
import logging
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from itertools import zip_longest
from pathlib import Path
from typing import Any, Protocol

from orec_sim.checkpoints.memory_format import read_memory, restore_teaching_record
from orec_sim.errors import OrecError
from orec_sim.results.contents import list_runs_in_directory
from orec_sim.results.inputs import read_inputs
from orec_sim.results.record import (
    Provenance,
    describe_changes,
    find_changed_definitions,
    get_configuration_name,
    read_record,
)
from orec_sim.results.store import ResultsLayout, ResultsStore
from orec_sim.results.stored_tables import read_stored_table
from orec_sim.runtime.executor import Executor
from orec_sim.studies.planning.plan import Plan
from orec_sim.utils.introspection.file_states import FileState, find_outdated
from orec_sim.utils.io.temporary_files import TemporaryDirectory
from orec_sim.utils.progress import ProgressBar, create_progress_bar
from orec_sim.workers.job_runner import JobFailure
from orec_sim.workers.run_files import RunFileWriter

logger = logging.getLogger(__name__)


class RepeatableStudy(Protocol):
    """The members of `Study` that repeating its runs needs."""

    plan: Plan
    layout: ResultsLayout

    def get_provenance(self) -> Provenance:
        """Return the digests and resolved settings that identify this study's results."""

    def get_run_columns(self) -> Mapping[str, Mapping[str, Any]]:
        """Return the columns of summary.csv that are known before each run, by run name."""

    def open_executor(self, run_names: Sequence[str]) -> AbstractContextManager[Executor]:
        """Return a context that opens an executor for the runs `run_names`."""

    def prepare_runs(self, executor: Executor, store: ResultsStore, quiet: bool) -> None:
        """Do the work that all missing runs share."""

    def iterate_outcomes(
        self, run_names: Sequence[str], executor: Executor, progress: ProgressBar
    ) -> Iterator[tuple[str, Any]]:
        """Yield the name of each run, with its `RunResult` or its `JobFailure`."""


def verify_stored_runs(study: RepeatableStudy, store: ResultsStore) -> list[FileState]:
    """Repeat the stored runs of `study` whose plug-ins have changed. Writes nothing to `store`.

    Returns:
        The input files of the stored runs, to be recorded with `save_inputs`.

    Raises:
        OrecError: A repeated run fails, or its tables differ from the stored ones.
    """
    record = read_record(store.path)
    stored = record["provenance"]
    current = study.get_provenance()
    inputs = read_inputs(store.path)
    origins = {component.plug_in.origin for component in study.plan.components if component.plug_in}
    outdated = find_outdated(inputs, origins)
    affects_all = bool(outdated) or stored["scene"] != current.scene
    changed_configurations = {
        name
        for name, fingerprint in stored["configurations"].items()
        if affects_all or fingerprint != current.configurations.get(name)
    }
    complete_names = store.stored_runs.intersection(
        *(
            list_runs_in_directory(store.path / table)
            for table in study.layout.run_table_directories
        )
    )
    names = [
        name
        for name in study.get_run_columns()
        if name in complete_names and get_configuration_name(name, record) in changed_configurations
    ]
    valid_inputs = [] if affects_all else inputs
    if not names:
        return valid_inputs
    definitions = find_changed_definitions(stored.get("definitions", {}), current.definitions)
    files = [_describe_input(state, state.origin in origins) for state in outdated]
    changes = describe_changes([*definitions, *dict.fromkeys(files)])
    logger.info(f"Since the stored runs, {changes}. Repeating {len(names):,} of them to compare.")
    with ExitStack() as cleanup:
        directory = TemporaryDirectory()
        cleanup.callback(directory.remove)
        scratch = ResultsStore(directory.path, study.layout)
        with closing(_find_differences(study, names, store.path, scratch)) as differences:
            if difference := next(differences, None):
                raise OrecError(
                    f"{store.path} holds another study: {changes}, and {difference}. To extend "
                    "this study, undo the change; a changed class can join it under a new name. "
                    "To start a new study, choose another output directory."
                )
        return list(dict.fromkeys([*valid_inputs, *read_inputs(scratch.path)]))


def _describe_input(state: FileState, is_same_origin: bool) -> str:
    return f"the file {state.path}" if is_same_origin else "the location of a plug-in's files"


def _find_differences(
    study: RepeatableStudy, names: Sequence[str], stored_directory: Path, scratch: ResultsStore
) -> Generator[str]:
    """Repeat the runs `names` in `scratch`, and describe each that differs from the stored one."""
    study = copy.copy(study)
    with scratch.mark_unfinished() as run_files:
        study.plan = study.plan.replace(run_files=run_files)
        with (
            study.open_executor(names) as executor,
            create_progress_bar("repeated runs", len(names)) as progress,
        ):
            study.prepare_runs(executor, scratch, quiet=True)
            for name, outcome in study.iterate_outcomes(names, executor, progress):
                if isinstance(outcome, JobFailure):
                    yield f"the run {name} now fails: {outcome.reason}"
                    continue
                RunFileWriter(scratch.path).write(name, outcome.files)
                tables = [
                    Path(table, f"{name}.csv") for table in study.layout.run_table_directories
                ]
                memory = Path("memories", f"{name}.msgpack")
                for file in tables:
                    for cell in _compare_tables(stored_directory / file, scratch.path / file):
                        yield f"the run {name} now gives other results ({file} {cell})"
                if _has_other_features(stored_directory / memory, scratch.path / memory):
                    yield f"the run {name} now learns other features than {memory} holds"
                for file in (*tables, memory):
                    (scratch.path / file).unlink(missing_ok=True)


def _has_other_features(stored_memory: Path, new_memory: Path) -> bool:
    """Return whether two memories were taught different features, which events need not show.

    The user may have taught the stored one more, made it forget, or deleted it.
    """
    with suppress(OrecError):
        stored = restore_teaching_record(read_memory(stored_memory)).view_hashes
        new = restore_teaching_record(read_memory(new_memory)).view_hashes
        return len(stored) >= len(new) and not new <= stored
    return False


def _compare_tables(stored_file: Path, new_file: Path) -> Iterator[str]:
    """Describe each cell that differs, except for measured durations."""
    if stored_file.read_bytes() == new_file.read_bytes():
        return
    stored = read_stored_table(stored_file, ())
    new = read_stored_table(new_file, ())
    row_pairs = zip(stored.rows, new.rows, strict=False)
    for line_number, (stored_row, new_row) in enumerate(row_pairs, start=2):
        stored_cells = dict(zip(stored.header, stored_row, strict=False))
        for column, value in zip_longest(new.header, new_row, fillvalue=""):
            stored_value = stored_cells.get(column, "")
            is_duration = column.endswith(("seconds", "_ms"))
            if not is_duration and not _are_cells_equal(stored_value, value):
                yield f"has {column} {stored_value!r} in line {line_number}, and now {value!r}"
    if len(stored.rows) != len(new.rows):
        yield f"has {len(stored.rows):,} rows, and now {len(new.rows):,}"


def _are_cells_equal(first: str, second: str) -> bool:
    """Compare two cells, of which one may have been saved again by a spreadsheet."""
    with suppress(ValueError):
        if float(first) == float(second):
            return True
    return first.removeprefix("'").casefold() == second.removeprefix("'").casefold()
