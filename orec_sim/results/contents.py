"""Read the contents of an existing results directory."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from orec_sim.errors import OrecError
from orec_sim.results.record import Record, get_configuration_name
from orec_sim.results.stored_tables import StoredTable, read_mapping, read_stored_table
from orec_sim.utils.io.yaml_files import read_yaml
from orec_sim.workers.run_files import GROWING_FILES

FINGERPRINT_COLUMNS = ("view", "fingerprint")
SCENE_IMAGE_NAME = "scene.jpg"
UNFINISHED_MARKER_PREFIX = (
    ".unfinished-"  # prefix of the marker file of a running or interrupted study
)
NO_SHARING_DIRECTORY = "alone"  # holds a fleet's study repeated without sharing
_NON_RUN_DIRECTORIES = (
    *("errors", "plots", "tables", "confused", "frames", NO_SHARING_DIRECTORY),
    *(Path(file).parent.name for file in GROWING_FILES),
)


def list_runs_in_directory(subdirectory: Path) -> set[str]:
    """Return the names of the runs that have a table or a memory in `subdirectory`."""
    files = subdirectory.iterdir() if subdirectory.is_dir() else ()
    return {
        file.stem
        for file in files
        if file.suffix in (".csv", ".msgpack") and not file.name.startswith(".")
    }


def list_stored_runs(directory: Path) -> set[str]:
    """Return the names of the runs with any table or memory, regardless of summary.csv."""
    subdirectories = (path for path in directory.iterdir() if path.name not in _NON_RUN_DIRECTORIES)
    return {run for subdirectory in subdirectories for run in list_runs_in_directory(subdirectory)}


def read_summary(
    directory: Path,
    record: Record,
    columns: Collection[str],
    optional_columns: Collection[str] = (),
) -> StoredTable:
    """Read the complete rows of summary.csv that belong to the runs of `record`.

    Rows that a user has added, such as a mean, are left out.

    Args:
        directory: The results directory.
        record: Its record, which names the study's configurations.
        columns: The columns that the returned table must have.
        optional_columns: The subset of `columns` that is filled with empty cells if absent.

    Raises:
        CorruptResultsError: The file is unreadable, or lacks a required column or cell.
    """
    table = read_stored_table(directory / "summary.csv", columns, optional_columns)
    run_index = table.header.index("run")
    rows = [
        row
        for row in table.rows
        if len(row) > run_index and get_configuration_name(row[run_index], record)
    ]
    table._replace(rows=rows).require_equal_row_lengths()
    missing_columns = [name for name in columns if name not in table.header]
    return table._replace(
        header=table.header + missing_columns,
        rows=[row + [""] * len(missing_columns) for row in rows],
    )


def read_fingerprints(directory: Path) -> dict[str, str]:
    """Return the fingerprint of each recorded view that the runs have used, by view name."""
    return read_mapping(directory / "fingerprints.csv", FINGERPRINT_COLUMNS)


def read_work_counters(directory: Path) -> dict[str, float]:
    """Return the counts and seconds in work.yaml.

    They affect no result, so a corrupt file is treated as empty.
    """
    with suppress(OrecError):
        counters = read_yaml(directory / "work.yaml")
        return {key: value for key, value in counters.items() if isinstance(value, int | float)}
    return {}
