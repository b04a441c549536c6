"""The plot of the scalars that agents have recorded."""

from collections import defaultdict

import pandas as pd

from orec_sim.reporting.analysis.names import group_by_short_name
from orec_sim.reporting.plots.figures import (
    FigureCollection,
    abbreviate_label,
    add_side_legend,
    create_legend_handles,
    describe_subset,
    get_line_style,
)
from orec_sim.results.rows import drop_failed_runs
from orec_sim.results.stored_tables import read_stored_table
from orec_sim.workers.run_files import SCALARS_FILE
from orec_sim.workers.run_log import SCALAR_COLUMNS

_MAX_PANELS = 9
_MAX_COLUMNS = 3
_MAX_RUNS = 100
_MAX_POINTS = 1000  # of one line


def plot_scalars(figures: FigureCollection, summary: pd.DataFrame, plot_name: str) -> None:
    """Draw a panel for each name of a scalar, with a line for each run that recorded it."""
    if not any((directory / SCALARS_FILE).parent.is_dir() for directory in set(summary["folder"])):
        return
    files = [
        (name, file)
        for name, runs in group_by_short_name(summary).items()
        for row in drop_failed_runs(runs).itertuples()
        if (file := row.folder / SCALARS_FILE.format(row.run)).is_file()
    ]
    names = list(dict.fromkeys(name for name, _ in files[:_MAX_RUNS]))
    lines = defaultdict(list)  # by scalar
    for name, file in files[:_MAX_RUNS]:
        table = read_stored_table(file, SCALAR_COLUMNS).to_dataframe(SCALAR_COLUMNS)
        for scalar, points in table.groupby("scalar", sort=False):
            lines[scalar].append((names.index(name), points[:: len(points) // _MAX_POINTS + 1]))
    if not lines:
        return
    panel_count = min(len(lines), _MAX_PANELS)
    column_count = min(panel_count, _MAX_COLUMNS)
    notes = [
        describe_subset(panel_count, len(lines), "scalars"),
        describe_subset(_MAX_RUNS, len(files), "runs"),
    ]
    size = (2 + 4 * column_count, 3.6 * -(-panel_count // column_count))
    with figures.create_panels(
        plot_name, "Recorded scalars", panel_count, size, _MAX_COLUMNS, notes
    ) as panels:
        for axes, (scalar, runs) in zip(panels, lines.items(), strict=False):
            for index, points in runs:
                marker = "o" if len(points) == 1 else ""
                style = {"linewidth": 1, "alpha": 0.7, "marker": marker, **get_line_style(index)}
                axes.plot(points["step"], points["value"], **style)
            axes.set(title=abbreviate_label(scalar), xlabel="Step")
        add_side_legend(panels[column_count - 1], create_legend_handles(names))
