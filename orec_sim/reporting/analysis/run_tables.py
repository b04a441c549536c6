"""Tabulate the runs of the teaching protocol, for both the terminal and the report."""

from collections.abc import Sequence

import pandas as pd

from orec_sim.reporting.analysis.glossary import MEASURES, select_measures
from orec_sim.reporting.analysis.names import RunsByConfiguration, group_by_full_name
from orec_sim.results.rows import drop_failed_runs
from orec_sim.results.tables import Table, format_mean_and_deviation


def create_means_table(runs_by_name: RunsByConfiguration) -> Table:
    """Tabulate each configuration's mean and standard deviation over its finished runs."""
    measures = select_measures(pd.concat(runs_by_name.values()))
    rows = []
    for name, runs in runs_by_name.items():
        finished_runs = drop_failed_runs(runs)
        cells = [
            _get_bound_prefix(measure, finished_runs["stop"].tolist())
            + format_mean_and_deviation(finished_runs[measure], MEASURES[measure].mean_digits)
            for measure in measures
        ]
        rows.append([name, runs["split"].iloc[0], *cells, _format_stop_counts(runs)])
    return Table(
        name="summary",
        title="Mean ± standard deviation over runs",
        header=["configuration", "split", *measures, "stops"],
        rows=rows,
    )


def create_run_tables(summary: pd.DataFrame) -> list[Table]:
    """Tabulate each configuration's runs, with the mean and deviation of the finished ones."""
    measures = select_measures(summary)
    key_columns = [column for column in ("seed", "ordering", "robot") if column in summary]
    configurations = group_by_full_name(summary)
    tables = []
    for number, (name, runs) in enumerate(configurations.items(), 1):
        rows = [
            [
                *(_format_number(row[column], 0) for column in key_columns),
                *(
                    _get_bound_prefix(measure, [row["stop"]])
                    + _format_number(row[measure], MEASURES[measure].digits)
                    for measure in measures
                ),
                f"failed: {row['error']}" if row["stop"] == "failed" else row["stop"],
            ]
            for row in runs.to_dict("records")
        ]
        split = runs["split"].iloc[0]
        table = Table(
            name=f"runs_{number}" if len(configurations) > 1 else "runs",
            title=f"{name} (split by {split})".replace("split by official", "official split"),
            header=[*key_columns, *measures, "stop"],
            rows=rows,
            footer=_create_footer(runs, measures, len(key_columns)),
        )
        tables.append(table)
    return tables


def _create_footer(runs: pd.DataFrame, measures: Sequence[str], key_count: int) -> list[list[str]]:
    finished_runs = drop_failed_runs(runs)
    padding = [""] * (key_count - 1)
    means = []
    deviations = []
    for measure in measures:
        digits = MEASURES[measure].mean_digits
        prefix = _get_bound_prefix(measure, finished_runs["stop"].tolist())
        means.append(prefix + _format_number(finished_runs[measure].mean(), digits))
        deviations.append(_format_number(finished_runs[measure].std(), digits, "± "))
    return [
        ["mean", *padding, *means, _format_stop_counts(runs)],
        ["± sd", *padding, *deviations, ""],
    ]


def _get_bound_prefix(measure: str, stop_reasons: Sequence[str]) -> str:
    """Return "≥" if the value is only a lower bound, because a run exhausted its views."""
    return "≥" if measure == "nlc" and "out_of_views" in stop_reasons else ""


def _format_stop_counts(runs: pd.DataFrame) -> str:
    return ", ".join(f"{count} {stop}" for stop, count in runs["stop"].value_counts().items())


def _format_number(value: float, digits: int, prefix: str = "") -> str:
    return f"{prefix}{value:.{digits}f}" if pd.notna(value) else ""
