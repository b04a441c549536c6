"""Matching each configuration of a fleet with the same robots without sharing."""

from pathlib import Path
from typing import NamedTuple

import pandas as pd

from orec_sim.reporting.analysis.names import (
    RunsByConfiguration,
    SummaryRow,
    format_configuration_name,
)
from orec_sim.results.contents import NO_SHARING_DIRECTORY, list_stored_runs

_KEY_COLUMNS = ("agent", "features", "distance", "k", "threshold", "teacher", "ordering", "robot")


class UnsharedBaselines(NamedTuple):
    """The baselines against which a fleet's savings are measured."""

    baselines: dict[str, str]  # by the name of a configuration that shares
    references: RunsByConfiguration  # those baselines that are not configurations of the study


def find_unshared_baselines(runs: RunsByConfiguration) -> UnsharedBaselines:
    """Find each configuration's equivalent with the sharing "none".

    Args:
        runs: The summary rows of each configuration. A baseline that is not among them is read
            from `NO_SHARING_DIRECTORY`.
    """
    first_rows = {name: table.iloc[0].to_dict() for name, table in runs.items()}
    settings = {
        name: format_configuration_name({**row, "sharing": None})
        for name, row in first_rows.items()
    }
    unshared_names = {
        settings[name]: name for name, row in first_rows.items() if row.get("sharing") == "none"
    }
    baselines = {}
    references = {}
    stored_rows: dict[Path, dict[tuple[str, ...], SummaryRow]] = {}
    for name, table in runs.items():
        sharing = first_rows[name].get("sharing")
        if not isinstance(sharing, str) or sharing == "none":
            continue
        if settings[name] in unshared_names:
            baselines[name] = unshared_names[settings[name]]
            continue
        for directory in set(table["folder"]) - stored_rows.keys():
            stored_rows[directory] = _read_rows(directory / NO_SHARING_DIRECTORY)
        rows = table.to_dict("records")
        baseline_rows = [stored_rows[row["folder"]].get(_get_key(row)) for row in rows]
        # A fleet is one replicate, so a fleet with any missing baseline run is excluded.
        incomplete = {
            (row["pairing"], row["ordering"])
            for row, baseline_row in zip(rows, baseline_rows, strict=True)
            if not baseline_row
        }
        matched = [
            {**baseline_row, **{column: row[column] for column in ("pairing", *_KEY_COLUMNS)}}
            for row, baseline_row in zip(rows, baseline_rows, strict=True)
            if baseline_row and (row["pairing"], row["ordering"]) not in incomplete
        ]
        if matched:
            renamed = name.replace(f"sharing={sharing}", "sharing=none")
            baselines[name] = renamed if renamed != name else f"{name}, sharing=none"
            references[baselines[name]] = pd.DataFrame(matched)
    return UnsharedBaselines(baselines=baselines, references=references)


def _read_rows(directory: Path) -> dict[tuple[str, ...], SummaryRow]:
    from orec_sim.studies import stored_results

    if not directory.is_dir() or not list_stored_runs(directory):
        return {}
    return {
        _get_key(row): row
        for row in stored_results.load_stored_runs([directory]).to_dict("records")
    }


def _get_key(row: SummaryRow) -> tuple[str, ...]:
    """Return the same key whether a column was read as integers or, with gaps, as floats."""
    own_row = row["own_row"] if isinstance(row.get("own_row"), dict) else row  # in a mixed fleet
    values = (own_row[column] for column in _KEY_COLUMNS)
    return tuple("" if pd.isna(value) else str(value).removesuffix(".0") for value in values)
