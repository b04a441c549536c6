"""Plot configurations side by side."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator

from orec_sim.metrics.accumulators import AnswerCounts
from orec_sim.reporting.analysis.confusions import compute_category_accuracies
from orec_sim.reporting.analysis.glossary import MEASURES
from orec_sim.reporting.analysis.names import (
    RunsByConfiguration,
    create_short_names,
    get_swept_columns,
)
from orec_sim.reporting.plots.figures import (
    FigureCollection,
    abbreviate_label,
    add_side_legend,
    create_legend_handles,
    describe_subset,
    get_line_style,
    wrap_label,
)
from orec_sim.utils.names import to_safe_file_name

_MAX_ROWS = 40
_MAX_LINES = 10
_MAX_CATEGORIES = 60
_MAX_TICKS = 12
_MAX_HORIZONTAL_CHARACTERS = 28  # in all tick labels of an axis
_CHARACTER_WIDTH = 0.025  # as a fraction of an axis
_MIN_LOG_SCALE_RATIO = 50  # of the largest value to the smallest
_FRACTION_DIGITS = 3  # a measure with fewer decimals is a count
_MARKERS = "os^Dv"


def plot_comparison(
    figures: FigureCollection, name: str, runs_by_name: RunsByConfiguration, measures: Sequence[str]
) -> None:
    """Plot one panel for each measure, with a dot for each run and mean ± standard deviation."""
    shown = dict(list(runs_by_name.items())[:_MAX_ROWS])
    title = f"{name.replace('_', ' ').capitalize()}: each run, and mean ± sd"
    size = (3.0 * len(measures), 1.0 + 0.45 * len(shown))
    notes = [describe_subset(len(shown), len(runs_by_name), "configurations")]
    with figures.create_panels(name, title, len(measures), size, notes=notes) as panels:
        for axes, measure in zip(panels, measures, strict=True):
            for row, runs in enumerate(shown.values()):
                values = runs[measure].astype(float)
                color = get_line_style(row)["color"]
                heights = row + np.linspace(-0.25, 0.25, len(runs) + 2)[1:-1]
                axes.plot(
                    values, heights, "o", color=color, markersize=4, alpha=0.6, markeredgewidth=0
                )
                axes.errorbar(
                    values.mean(), row, xerr=values.std(), fmt="|k", markersize=16, linewidth=1
                )
            axes.set(xlabel=MEASURES[measure].axis_label, ylim=(len(shown) - 0.5, -0.5), yticks=[])
            axes.grid(axis="x", color="0.9")
            axes.xaxis.set_major_locator(MaxNLocator(4))
            if MEASURES[measure].is_large:
                axes.xaxis.set_major_formatter(EngFormatter())
            if MEASURES[measure].digits < _FRACTION_DIGITS:
                maxima = (runs[measure].fillna(0).max() for runs in shown.values())
                axes.set_xlim(0, 1.08 * max(1, *maxima))
        panels[0].set_yticks(range(len(shown)), [wrap_label(text, 40) for text in shown])


def plot_sweeps(
    figures: FigureCollection,
    runs_by_name: RunsByConfiguration,
    measures: Sequence[str],
    prefix: str = "",
) -> None:
    """Plot the measures against each setting that takes several values.

    Args:
        figures: Receives one plot for each such setting.
        runs_by_name: The runs of each configuration, the best first.
        measures: The summary columns to plot, one in each panel.
        prefix: The prefix of the plots' file names.
    """
    first_rows = [runs.iloc[0].to_dict() for runs in runs_by_name.values()]
    for column in dict.fromkeys([*get_swept_columns(first_rows[0]), "k", "threshold"]):
        groups = defaultdict[str, list[pd.DataFrame]](list)
        line_names = create_short_names(first_rows, ignored_column=column)
        for name, runs in zip(line_names, runs_by_name.values(), strict=True):
            if column in runs:
                groups[name].append(runs)
        lines = {name: pd.concat(tables) for name, tables in groups.items()}
        lines = {name: runs for name, runs in lines.items() if runs[column].nunique() > 1}
        if lines:
            stem = column if column == "threshold" else f"against_{to_safe_file_name(column)}"
            _plot_sweep(figures, prefix + stem, column, lines, measures)


def _plot_sweep(
    figures: FigureCollection,
    name: str,
    column: str,
    lines: RunsByConfiguration,
    measures: Sequence[str],
) -> None:
    shown = dict(list(lines.items())[:_MAX_LINES])
    values = pd.concat(runs[column] for runs in shown.values()).dropna().unique().tolist()
    values.sort(key=lambda value: (0, value) if type(value) in (int, float) else (1, str(value)))
    is_continuous = column != "seed" and all(type(value) in (int, float) for value in values)
    positions = dict(zip(values, values if is_continuous else range(len(values)), strict=True))
    title = f"The effect of {column}"
    if len(lines) > len(shown):
        title += f", on the best {_MAX_LINES}"
    tick_stride = len(positions) // _MAX_TICKS + 1
    notes = []
    if tick_stride > 1:
        notes.append(f"Every value is drawn, but only one in {tick_stride} is named.")
    size = (3.8 * len(measures), 3.4)
    with figures.create_panels(name, title, len(measures), size, notes=notes) as panels:
        for axes, measure in zip(panels, measures, strict=True):
            for index, runs in enumerate(shown.values()):
                groups = runs.groupby(runs[column].map(positions))[measure]
                statistics = groups.agg(["mean", "std"]).astype(float)
                style: dict[str, Any] = get_line_style(index) | {"marker": _get_marker(index)}
                if not is_continuous:
                    style["linestyle"] = ":"
                axes.errorbar(statistics.index, statistics["mean"], statistics["std"], **style)
            if is_continuous and values[0] > 0 and values[-1] >= _MIN_LOG_SCALE_RATIO * values[0]:
                axes.set_xscale("log")
                axes.minorticks_off()
            _set_value_ticks(axes, dict(list(positions.items())[::tick_stride]))
            axes.set(xlabel=column, ylabel=MEASURES[measure].axis_label)
            axes.grid(axis="y", color="0.9")
        handles = create_legend_handles(list(shown))
        for index, handle in enumerate(handles):
            handle.set(marker=_get_marker(index))
        add_side_legend(panels[-1], handles)


def _set_value_ticks(axes: Axes, positions: Mapping[Any, float]) -> None:
    """Label the x position of each value. The labels are rotated if they could overlap."""
    labels = [
        f"{value:g}" if type(value) is float else abbreviate_label(str(value), 24)
        for value in positions
    ]
    ticks = list(positions.values())
    gaps = np.diff(np.log(ticks) if axes.get_xscale() == "log" else ticks)
    min_gap = _CHARACTER_WIDTH * max(map(len, labels)) * gaps.sum()
    is_crowded = sum(map(len, labels)) > _MAX_HORIZONTAL_CHARACTERS or any(gaps < min_gap)
    axes.set_xticks(ticks, labels, rotation=90 if is_crowded else 0)


def plot_categories(
    figures: FigureCollection, name: str, answers: Mapping[str, AnswerCounts]
) -> None:
    """Plot each configuration's accuracy on the categories on which they differ most."""
    accuracies = compute_category_accuracies(answers)
    categories = list(accuracies)[:_MAX_CATEGORIES]
    values = np.array([accuracies[category] for category in categories])
    positions = range(len(categories))
    title = "Accuracy by category, from where the configurations differ most"
    notes = [describe_subset(len(categories), len(accuracies), "categories")]
    with figures.create_plot(
        name, title, (max(3 + 0.14 * len(categories), 6.5), 3.6), notes
    ) as axes:
        minima = np.nanmin(values, axis=1)
        axes.vlines(positions, minima, np.nanmax(values, axis=1), "0.85", zorder=1)
        handles = create_legend_handles(list(answers), linestyle="")
        for index, (series, handle) in enumerate(zip(values.T, handles, strict=True)):
            marker = _get_marker(index)
            color = get_line_style(index)["color"]
            axes.plot(series, marker, color=color, markersize=4.5, markeredgewidth=0)
            handle.set(marker=marker)
        axes.set_xticks(positions, list(map(abbreviate_label, categories)), fontsize=8, rotation=90)
        axes.set(ylabel="share of right answers", ylim=(-0.02, 1.02))
        axes.set_xlim(-0.8, len(categories) - 0.2)
        axes.grid(axis="y", color="0.93")
        add_side_legend(axes, handles)


def _get_marker(index: int) -> str:
    return _MARKERS[index % len(_MARKERS)]
