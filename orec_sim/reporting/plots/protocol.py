"""Plot the open-ended protocol: every run, and a band of mean ± standard deviation over runs."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from orec_sim.reporting.analysis.curves import INITIAL_QUESTION_COUNT, RunCurves
from orec_sim.reporting.plots.figures import (
    COLORS,
    LINE_STYLES,
    FigureCollection,
    abbreviate_label,
    add_side_legend,
    create_legend_handles,
    describe_label_stride,
    describe_subset,
    get_line_style,
    wrap_label,
)

_MAX_PANELS = 12
_MAX_TICKS = 120
_MEAN_POINT_COUNT = 200


class ConfigurationCurves(NamedTuple):
    """The curves of one configuration.

    Attributes:
        name: The name of the configuration.
        runs: The curves of each run.
        best_run_index: The run that learned the most categories, in the fewest questions.
        threshold: The teacher's accuracy threshold, or NaN if it has none.
    """

    name: str
    runs: list[RunCurves]
    best_run_index: int
    threshold: float


def plot_protocol(figures: FigureCollection, groups: Sequence[ConfigurationCurves]) -> None:
    """Plot the curves of all runs, and those of each configuration's best run."""
    # Configurations with a single run, such as the assignment's thresholds, would crowd the plots.
    shown = [group for group in groups if len(group.runs) > 1] or groups
    notes = []
    if omitted_count := len(groups) - len(shown):
        notes.append(f"Leaves out the configurations that have a single run: {omitted_count}.")
    curve_notes = [*notes, _describe_stride(shown)]
    with figures.create_plot("protocol_accuracy", "Protocol accuracy", notes=curve_notes) as axes:
        curve_notes += _draw_runs(axes, shown, "protocol_accuracy")
        axes.set(ylabel="accuracy, once a round has asked about every category", ylim=(-0.02, 1.02))
        marker_handles = _draw_introductions_and_thresholds(axes, shown)
        add_side_legend(axes, _create_handles(shown) + marker_handles)
    _plot_category_counts(figures, "categories_learned", "Categories learned", shown, notes)
    _plot_global_accuracy(figures, "global_accuracy", "Global accuracy", shown, notes)
    _plot_stored_views(figures, "stored_views", "Stored views per category", shown, notes)

    best_runs = [
        group._replace(runs=[group.runs[group.best_run_index]]) for group in shown[:_MAX_PANELS]
    ]
    notes = [*notes, describe_subset(len(best_runs), len(shown), "configurations")]
    _plot_initial_accuracy(figures, best_runs, notes)
    if len(best_runs) > 1 and len(shown[0].runs) > 1:
        for plot, name, title in (
            (_plot_category_counts, "best_categories_learned", "Categories learned"),
            (_plot_global_accuracy, "best_runs", "Global accuracy"),
            (_plot_stored_views, "best_stored_views", "Stored views per category"),
        ):
            plot(figures, name, f"{title}: the best run of each configuration", best_runs, notes)


def _describe_stride(groups: Sequence[ConfigurationCurves]) -> str:
    stride = groups[0].runs[0].stride
    return f"Each curve is drawn through one point in {stride}." if stride > 1 else ""


def _plot_category_counts(
    figures: FigureCollection,
    name: str,
    title: str,
    groups: Sequence[ConfigurationCurves],
    notes: Sequence[str],
) -> None:
    notes = list(notes)
    with figures.create_plot(name, title, notes=notes) as axes:
        notes += _draw_runs(axes, groups, "category_counts")
        axes.set(ylabel="categories introduced", ylim=(0, None))
        axes.yaxis.set_major_locator(MaxNLocator(6, integer=True))
        add_side_legend(axes, _create_handles(groups))


def _plot_global_accuracy(
    figures: FigureCollection,
    name: str,
    title: str,
    groups: Sequence[ConfigurationCurves],
    notes: Sequence[str],
) -> None:
    notes = [*notes, _describe_stride(groups)]
    with figures.create_plot(name, title, notes=notes) as axes:
        notes += _draw_runs(axes, groups, "global_accuracy")
        axes.set(ylabel="share of right answers so far", ylim=(-0.02, 1.02))
        add_side_legend(axes, _create_handles(groups))


def _plot_initial_accuracy(
    figures: FigureCollection, best_runs: Sequence[ConfigurationCurves], notes: Sequence[str]
) -> None:
    """Plot each run in a separate panel, since these curves oscillate too much to share one."""
    title = f"Protocol accuracy in the first {INITIAL_QUESTION_COUNT} questions of the best run"
    panel_count = len(best_runs)
    column_count = 1 if panel_count < 3 else 2
    size = (8.0 + 2 * (column_count - 1), 0.4 + 2.5 * math.ceil(panel_count / column_count))
    max_length = max(len(group.runs[0].initial_accuracy) for group in best_runs)
    with figures.create_panels(
        "first_questions", title, panel_count, size, column_count, notes
    ) as panels:
        for index, (axes, group) in enumerate(zip(panels, best_runs, strict=True)):
            axes.plot(*group.runs[0].initial_accuracy.T, linewidth=1.4, **get_line_style(index))
            handles = _draw_introductions_and_thresholds(axes, [group], index)
            axes.set_title(wrap_label(group.name, 110 // column_count), fontsize=9)
            axes.set(xlim=(0, max_length), ylim=(-0.04, 1.04), yticks=[0, 0.5, 1])
            axes.set_xlabel("questions" if index >= panel_count - column_count else "")
            if index == column_count - 1:
                dashed = Line2D([], [], color="black", ls="--", linewidth=1, label="threshold")
                add_side_legend(axes, [handles[0], dashed] if len(handles) > 1 else handles)


def _compute_opacity(groups: Sequence[ConfigurationCurves]) -> float:
    """Return the alpha of one run's line, which falls with the total number of runs."""
    run_count = sum(len(group.runs) for group in groups)
    return max(min(1.3 / run_count**0.5, 12 / run_count, 0.5), 0.01)


def compute_mean_curve(lines: Sequence[np.ndarray]) -> np.ndarray:
    """Average curves of different lengths. A run that has ended counts with its last value.

    Args:
        lines: One (n, 2) array of question numbers and values for each of two or more runs.

    Returns:
        (3, 200): the question numbers, and the mean and standard deviation over all the runs.
    """
    questions = np.linspace(1, max(line[-1, 0] for line in lines), _MEAN_POINT_COUNT)
    values = [np.interp(questions, line[:, 0], line[:, 1]) for line in lines]
    return np.array([questions, np.mean(values, axis=0), np.std(values, axis=0, ddof=1)])


def _draw_runs(axes: Axes, groups: Sequence[ConfigurationCurves], field_name: str) -> list[str]:
    """Draw the curve `field_name` of each run, and each group's mean. Return notes on the means."""
    notes = []
    if any(len(group.runs) > 1 for group in groups):
        notes.append("A run that has ended stays in the mean with its last value.")
    curves_by_group = [[getattr(run, field_name) for run in group.runs] for group in groups]
    if empty_count := sum(not len(curve) for curves in curves_by_group for curve in curves):
        notes.append(f"Runs that ended before they had a value to draw: {empty_count}.")
    for index, curves in enumerate(curves_by_group):
        lines = [curve for curve in curves if len(curve)]
        style = get_line_style(index)
        if len(lines) == 1:
            axes.plot(*lines[0].T, linewidth=1.4, **style)
        if len(lines) <= 1:
            continue
        axes.add_collection(
            LineCollection(
                lines, colors=style["color"], alpha=_compute_opacity(groups), linewidths=0.8
            )
        )
        x, mean, deviation = compute_mean_curve(lines)
        maximum = max(line[:, 1].max() for line in lines)
        band = (mean - deviation).clip(0), (mean + deviation).clip(max=maximum)
        axes.fill_between(x, *band, color=style["color"], alpha=0.18, linewidth=0)
        axes.plot(x, mean, color="white", linewidth=4, zorder=3)  # an outline against the runs
        axes.plot(x, mean, linewidth=2, zorder=3, **style)
    axes.autoscale_view()
    axes.set(xlabel="questions", xlim=(0, None))
    axes.grid(axis="y", color="0.9")
    return notes


def _draw_introductions_and_thresholds(
    axes: Axes, groups: Sequence[ConfigurationCurves], first_style_index: int = 0
) -> list[Artist]:
    """Return the legend handles: that of the introductions, then one for each threshold."""
    dot_style: Any = {"marker": "o", "linestyle": "", "markeredgewidth": 0}
    for index, group in enumerate(groups, first_style_index):
        axes.plot(
            *np.concatenate([run.introductions for run in group.runs]).T,
            color=get_line_style(index)["color"],
            markersize=5 if len(group.runs) == 1 else 3,
            alpha=min(2 * _compute_opacity(groups), 1),
            **dot_style,
        )
    thresholds = sorted({group.threshold for group in groups if pd.notna(group.threshold)})
    lines = [
        axes.axhline(
            threshold,
            color="black",
            linestyle=linestyle,
            linewidth=1,
            label=f"threshold {threshold:g}",
        )
        for threshold, linestyle in zip(thresholds, itertools.cycle(LINE_STYLES[1:]))
    ]
    return [Line2D([], [], color="grey", label="category introduced", **dot_style), *lines]


def _create_handles(groups: Sequence[ConfigurationCurves]) -> list[Artist]:
    """Create the legend handles of the configurations, the mean's band and a single run."""
    handles = create_legend_handles([group.name for group in groups])
    run_count = max(len(group.runs) for group in groups)
    if run_count == 1:
        return handles
    color = "grey" if handles else COLORS[0]
    return [
        *handles,
        Line2D(
            [], [], color=color, linewidth=7, alpha=0.35, label=f"mean ± sd of {run_count} runs"
        ),
        Line2D([], [], color=color, linewidth=0.8, alpha=0.6, label="one run"),
    ]


def _plot_stored_views(
    figures: FigureCollection,
    name: str,
    title: str,
    groups: Sequence[ConfigurationCurves],
    notes: Sequence[str],
) -> None:
    """Plot separate means for each configuration, since they may differ greatly."""
    tables = [
        pd.DataFrame([run.stored_view_counts for run in group.runs], dtype=float)
        for group in groups
    ]
    categories = pd.concat(tables).mean().sort_values(ascending=False, kind="stable").index
    ticks = np.arange(len(categories))
    label_stride = len(categories) // _MAX_TICKS + 1
    notes = [*notes, describe_label_stride(label_stride)]
    if any(table.isna().any(axis=None) for table in tables):
        notes.append("A category's mean is over the runs that were taught it.")
    size = (float(np.clip(3 + 0.14 * len(categories), 6, 18)), 3.6)
    with figures.create_plot(name, title, size, notes) as axes:
        for index, table in enumerate(tables):
            counts = table.reindex(columns=categories)
            positions = ticks + 0.6 * ((index + 0.5) / len(groups) - 0.5)
            color = get_line_style(index)["color"]
            mean = counts.mean()
            deviation = counts.std().fillna(0)
            lower = (mean - deviation).clip(lower=0)
            axes.vlines(positions, lower, mean + deviation, color, linewidth=1, alpha=0.5)
            axes.plot(positions, mean, "o", color=color, markersize=4, markeredgewidth=0)
        labels = [abbreviate_label(category) for category in categories[::label_stride]]
        axes.set_xticks(ticks[::label_stride], labels, fontsize=8, rotation=90)
        axes.set(ylabel="views at the end of a run", ylim=(0, None))
        axes.set_xlim(-0.8, len(categories) - 0.2)
        axes.yaxis.set_major_locator(MaxNLocator(6, integer=True))
        axes.grid(axis="y", color="0.9")
        handles = create_legend_handles([group.name for group in groups], marker="o", linestyle="")
        if len(groups[0].runs) > 1:
            style: Any = {"color": "0.4", "linewidth": 1, "marker": "o", "markersize": 4}
            handles.append(Line2D([], [], label="mean ± sd over runs", **style))
        add_side_legend(axes, handles)
