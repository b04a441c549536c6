"""The report's tables on the kinds of robots in a fleet, and on the spread of wrong labels."""

from collections.abc import Mapping

import pandas as pd

from orec_sim.reporting.analysis.glossary import MEASURES
from orec_sim.reporting.analysis.names import RunsByConfiguration
from orec_sim.reporting.plots.figures import (
    FigureCollection,
    add_side_legend,
    create_legend_handles,
    describe_subset,
    get_line_style,
)
from orec_sim.reporting.section import Section
from orec_sim.results.rows import drop_failed_runs
from orec_sim.results.tables import Table, format_mean_and_deviation
from orec_sim.studies.open_ended.fleet.label_errors import LABEL_ERROR_COLUMNS

_MAX_HOPS = 4  # robots that are farther are pooled with these
_MAX_LINES = 10
_MEMBER_DIGITS = {"nlc": 1, "gca": 3, "corrections": 1, "bytes_sent": 0, "bytes_received": 0}
_SPREAD_DIGITS = dict.fromkeys(LABEL_ERROR_COLUMNS, 1) | {"gca": 3, "corrections": 1}
_SPREAD_AXIS_LABELS = {
    "wrong_received": "wrong labels received",
    "wrong_repeated": "answers that repeat one",
    "gca": MEASURES["gca"].axis_label,
}
_SPREAD_NOTE = (
    "hops is the number of links from the nearest robot whose teacher gave a wrong label. "
    "wrong_taught counts such labels, and wrong_received those that came from other robots. "
    "wrong_repeated counts the answers that confuse two categories as a received label had. "
    "The last two leave out robots that learned from something other than views, such as "
    "prototypes."
)


def add_fleet_results(
    section: Section, figures: FigureCollection, all_runs: RunsByConfiguration
) -> None:
    """Add the tables and the plot that apply to the configurations `all_runs`, if any do."""
    runs = {name: drop_failed_runs(table) for name, table in all_runs.items()}
    if mixed := _select_with_values(runs, "member"):
        title = "The robots of the mixed fleet"
        section.tables.append(_create_table("members", title, mixed, "member", _MEMBER_DIGITS))
    if noisy := _select_with_values(runs, "hops"):
        binned = {
            name: table.assign(hops=table["hops"].clip(upper=_MAX_HOPS))
            for name, table in noisy.items()
        }
        named = {
            name: table.sort_values("hops").assign(hops=table["hops"].map(_format_hops))
            for name, table in binned.items()
        }
        table = _create_table(
            "wrong_labels", "How wrong labels spread", named, "hops", _SPREAD_DIGITS
        )
        section.tables.append(table._replace(note=_SPREAD_NOTE))
        _plot_spread(figures, binned)
    unsent = [
        name
        for name, table in _select_with_values(runs, "bytes_unsent").items()
        if table["bytes_unsent"].any()
    ]
    if unsent:
        section.warnings.append(
            f"In {len(unsent):,} of {len(runs):,} configurations, such as “{unsent[0]}”, messages "
            "still waited for bandwidth when their robot's lesson ended. They were never sent, and "
            "count in bytes_unsent of summary.csv."
        )


def _select_with_values(runs: RunsByConfiguration, column: str) -> RunsByConfiguration:
    return {
        name: table
        for name, table in runs.items()
        if column in table and table[column].notna().any()
    }


def _format_hops(hops: float) -> str:
    if pd.isna(hops):
        return "none"
    return f"{hops:.0f} or more" if hops == _MAX_HOPS else f"{hops:.0f}"


def _create_table(
    name: str, title: str, runs: RunsByConfiguration, key: str, digits: Mapping[str, int]
) -> Table:
    """Tabulate the measures that `digits` names, by configuration and by the column `key`."""
    rows = [
        [
            configuration,
            str(value),
            str(len(group)),
            *(format_mean_and_deviation(group[column], digits[column]) for column in digits),
        ]
        for configuration, table in runs.items()
        for value, group in table.groupby(key, sort=False)
    ]
    return Table(name, title, ["configuration", key, "runs", *digits], rows)


def _plot_spread(figures: FigureCollection, runs: RunsByConfiguration) -> None:
    shown = dict(list(runs.items())[:_MAX_LINES])
    ticks = range(int(max(table["hops"].max() for table in shown.values())) + 1)
    notes = [describe_subset(len(shown), len(runs), "configurations")]
    title = "How wrong labels spread: the mean of a robot"
    panel_count = len(_SPREAD_AXIS_LABELS)
    with figures.create_panels(
        "wrong_labels", title, panel_count, (11.4, 3.4), notes=notes
    ) as panels:
        for axes, (measure, axis_label) in zip(panels, _SPREAD_AXIS_LABELS.items(), strict=True):
            for index, table in enumerate(shown.values()):
                means = table.groupby("hops")[measure].mean()
                axes.plot(means.index, means, marker="o", **get_line_style(index))
            axes.set_xticks(ticks, list(map(_format_hops, ticks)))
            axes.set(xlabel="links from a noisy teacher", ylabel=axis_label)
            axes.grid(axis="y", color="0.9")
        add_side_legend(panels[-1], create_legend_handles(list(shown), marker="o"))
