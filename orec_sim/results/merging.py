"""Merge the runs of several results directories into one table. Slices of a study are reunited."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from orec_sim.errors import CorruptResultsError, OrecError
from orec_sim.results.contents import (
    UNFINISHED_MARKER_PREFIX,
    list_runs_in_directory,
    read_fingerprints,
    read_summary,
)
from orec_sim.results.record import (
    MUTABLE_KEYS,
    SWEEP_STUDY,
    Record,
    get_configuration_name,
    read_record,
)
from orec_sim.results.swept import SweptColumn, add_swept_columns
from orec_sim.utils.seeds import compute_digest

# The columns that only reports use. `pairing` is equal for runs that met the same orderings of the
# same views. `history` is set only for runs that the current command has made.
INTERNAL_COLUMNS = ("kind", "folder", "pairing", "history", "swept")
_TEMPORARY_COLUMNS = ["code", "configuration", "section", "family", "root_directory", "identity"]
# These change neither orderings nor views.
_NETWORK_SETTINGS = ("topology", "latency", "bandwidth", "loss", "deadline")


class _StoredStudy(NamedTuple):
    directory: Path
    record: Record
    sweep_directory: Path | None = None  # of the sweep that it belongs to
    sweep_values: Mapping[str, Any] = {}  # its value of each setting that the sweep varies


def merge_summaries(
    directories: Sequence[Path], get_study_class: Callable[[str], Any]
) -> pd.DataFrame:
    """Read the summaries of `directories` into one table, with one row for each distinct run.

    Args:
        directories: Results directories of studies, sweeps or assignments.
        get_study_class: Returns the class for the kind of study that a record names.

    Returns:
        The summaries' columns, a column for each swept setting, `study` and `INTERNAL_COLUMNS`.

    Raises:
        OrecError: There is no directory, or one of them has no readable results.
    """
    if not directories:
        raise OrecError("expected at least one results directory, got none")
    studies = [study for path in dict.fromkeys(directories) for study in _find_studies(path)]
    tables = [
        _read_runs(study, get_study_class(study.record["provenance"]["study"])) for study in studies
    ]
    _separate_edited_data(tables)
    summary = pd.concat(tables, ignore_index=True)
    # A finished run replaces a failed attempt at it.
    finished_first = summary.sort_values("error", na_position="first", kind="stable")
    summary = finished_first.drop_duplicates(["section", "identity", "code", "run"]).sort_index()
    _add_study_column(summary)

    defaults = defaultdict[str, dict[str, Any]](dict)
    for study in studies:
        for component_name, settings in study.record["provenance"].get("defaults", {}).items():
            defaults[component_name] |= settings
    summary, swept = add_swept_columns(summary, defaults)
    for study in studies:
        swept |= {column: SweptColumn(role="", setting=column) for column in study.sweep_values}
    summary = summary.drop(columns=_TEMPORARY_COLUMNS)
    return summary.assign(history=None, swept=[swept] * len(summary))


def _find_studies(directory: Path) -> Iterator[_StoredStudy]:
    """Yield the study in `directory`, or each study of the sweep or the assignment in it."""
    if not (directory / "experiment.yaml").is_file():
        if not (directory / "crossval" / "experiment.yaml").is_file():
            raise OrecError(f"{directory} is not a results directory: it lacks experiment.yaml")
        for file in sorted(directory.glob("*/experiment.yaml"), key=lambda file: file.parent.name):
            yield _StoredStudy(directory=file.parent, record=read_record(file.parent))
        return
    record = read_record(directory)
    if record["provenance"]["study"] != SWEEP_STUDY:
        yield _StoredStudy(directory=directory, record=record)
        return
    for name, sweep_values in record["provenance"].get("parts", {}).items():
        subdirectory = directory / Path(name).name
        if not (subdirectory / "experiment.yaml").is_file():
            raise OrecError(f"{directory} lacks its part {name}. Run it again with the same `out`")
        yield _StoredStudy(
            directory=subdirectory,
            record=read_record(subdirectory),
            sweep_directory=directory,
            sweep_values=sweep_values,
        )


def _read_runs(study: _StoredStudy, study_class: Any) -> pd.DataFrame:
    """Read a study's summary, and add the columns that identify its runs among other studies'."""
    directory = study.directory
    record = study.record
    provenance = record["provenance"]
    layout = study_class.layout
    table = read_summary(
        directory, record, layout.columns, layout.optional_columns
    ).require_complete()
    summary = table.to_dataframe(layout.columns).drop_duplicates("run", keep="last")
    runs_with_files = {
        run
        for run in list_runs_in_directory(directory / layout.run_table_directories[0])
        if get_configuration_name(run, record)
    }
    unlisted_runs = runs_with_files.difference(summary["run"])
    is_unfinished = any(directory.glob(f"{UNFINISHED_MARKER_PREFIX}*"))
    if unlisted_runs and not is_unfinished:
        raise CorruptResultsError(table.file, f"it has no row for the run {min(unlisted_runs)}")
    if summary.empty:
        hint = " yet. Its report.html shows the runs in progress" if is_unfinished else ""
        raise OrecError(f"{directory} has no finished run{hint}")
    names = [get_configuration_name(run, record) for run in summary["run"]]
    fixed_settings = {key: f"{key}={record[key]}" for key in sorted(record.keys() - MUTABLE_KEYS)}
    view_settings = [text for key, text in fixed_settings.items() if key not in _NETWORK_SETTINGS]
    return summary.drop(columns=provenance.get("swept", []), errors="ignore").assign(
        **study.sweep_values,
        kind=[study_class] * len(summary),
        section=[study_class.get_section_builder()] * len(summary),
        pairing=compute_digest(provenance["scene"], *view_settings),
        identity=compute_digest(
            provenance["scene"], *fixed_settings.values()
        ),  # equal for all slices
        family=study.sweep_directory and str(study.sweep_directory),
        configuration=names,
        code=[f"{provenance.get('code')} {provenance['configurations'][name]}" for name in names],
        folder=directory,
        root_directory=study.sweep_directory or directory,
    )


def _separate_edited_data(tables: list[pd.DataFrame]) -> None:
    """Unpair, in place, studies whose views have equal names and sizes but different contents."""
    if len(tables) < 2:
        return
    fingerprints_by_pairing = defaultdict[str, dict[str, str]](dict)
    for table in tables:
        directory = table["folder"].iloc[0]
        fingerprints = read_fingerprints(directory)
        previous = fingerprints_by_pairing[table["pairing"].iloc[0]]
        if any(previous.get(view, value) != value for view, value in fingerprints.items()):
            table["pairing"] = str(directory)
            table["identity"] = str(directory)
        else:
            previous |= fingerprints


def _add_study_column(summary: pd.DataFrame) -> None:
    """Set `study` to the directory's name, only where no other column distinguishes the runs."""
    summary["study"] = None
    summary["family"] = summary["family"].fillna(summary["identity"])
    for _, runs in summary.groupby("section", sort=False):
        code_counts = runs.groupby("configuration")["code"].nunique()
        if runs["family"].nunique() > 1 or (code_counts > 1).any():
            directories = runs.groupby(["family", "code"])["root_directory"].transform("first")
            names = directories.map(lambda directory: directory.name)
            are_unique = names.nunique() == directories.nunique()
            summary.loc[runs.index, "study"] = names if are_unique else directories.map(str)
