"""Plot the quizzes: accuracy against categories or labels, accuracy matrices, open-set curves."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from orec_sim.metrics.open_set import OpenSetScores
from orec_sim.reporting.analysis.label_curves import LABELS_NOTE
from orec_sim.reporting.analysis.quiz_tables import ENDED_RUNS_NOTE, AlignedQuizzes
from orec_sim.reporting.plots.figures import (
    FigureCollection,
    add_side_legend,
    create_legend_handles,
    describe_subset,
    draw_cell_text,
    get_line_style,
    wrap_label,
)

_MAX_MATRICES = 6
_MATRIX_COLUMNS = 2
_MAX_STEPS_WITH_VALUES = 12  # a larger matrix has only its color scale
_MAX_TICKS = 12


def plot_quizzes(figures: FigureCollection, aligned: Mapping[str, AlignedQuizzes]) -> None:
    """Plot each configuration's quiz accuracy and its mean accuracy matrix."""
    has_ended_runs = any(quizzes.ended_counts.any() for quizzes in aligned.values())
    notes = [ENDED_RUNS_NOTE] if has_ended_runs else []
    _plot_accuracy(figures, aligned, notes)
    _plot_matrices(figures, aligned, notes)


def _plot_accuracy(
    figures: FigureCollection, aligned: Mapping[str, AlignedQuizzes], notes: Sequence[str]
) -> None:
    title = "Accuracy on test views, as categories are added"
    with figures.create_plot("quiz_accuracy", title, notes=notes) as axes:
        _draw_accuracies(axes, {name: quizzes.accuracies for name, quizzes in aligned.items()})
        axes.set(xlabel="categories", ylim=(-0.02, 1.02))


def plot_label_curves(figures: FigureCollection, aligned: Mapping[str, pd.DataFrame]) -> None:
    """Plot each configuration's result of `align_label_curves`."""
    title = "Accuracy on test views, as labels are granted"
    with figures.create_plot("accuracy_against_labels", title, notes=[LABELS_NOTE]) as axes:
        _draw_accuracies(axes, aligned)
        axes.set(xlabel="labels granted", ylim=(None, min(axes.get_ylim()[1], 1.005)))


def _draw_accuracies(axes: Axes, accuracies: Mapping[str, pd.DataFrame]) -> None:
    """Draw the mean and the deviation of each table's rows, against its integer index."""
    for index, runs in enumerate(accuracies.values()):
        style = get_line_style(index)
        mean = runs.mean(axis=1)
        deviation = runs.std(axis=1)
        axes.plot(mean, marker="o", markersize=4, **style)
        band = (mean - deviation, mean + deviation)
        axes.fill_between(mean.index, *band, color=style["color"], alpha=0.18, linewidth=0)
    axes.set(ylabel="accuracy: mean ± sd over all runs", xlim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.grid(axis="y", color="0.9")
    add_side_legend(axes, create_legend_handles(list(accuracies)))


def _plot_matrices(
    figures: FigureCollection, aligned: Mapping[str, AlignedQuizzes], notes: Sequence[str]
) -> None:
    names = list(aligned)[:_MAX_MATRICES]
    title = "The accuracy matrix, in percent: each quiz, on the categories of each step"
    column_count = min(len(names), _MATRIX_COLUMNS)
    size = (5.2 * column_count, 4.9 * math.ceil(len(names) / column_count))
    notes = [*notes, describe_subset(len(names), len(aligned), "configurations; tables/ has all")]
    with figures.create_panels(
        "accuracy_matrix", title, len(names), size, column_count, notes
    ) as panels:
        for axes, name in zip(panels, names, strict=True):
            _draw_matrix(axes, 100 * aligned[name].matrix)
            axes.set_title(wrap_label(name, 55), fontsize=9)
        colorbar_axes = panels[column_count - 1].inset_axes((1.04, 0.1, 0.035, 0.8))
        axes.figure.colorbar(axes.images[0], cax=colorbar_axes, label="accuracy, %")


def _draw_matrix(axes: Axes, percentages: pd.DataFrame) -> None:
    axes.imshow(percentages, cmap="Blues", vmin=0, vmax=100, aspect="auto", interpolation="nearest")
    if len(percentages) <= _MAX_STEPS_WITH_VALUES:
        for (row, column), value in np.ndenumerate(percentages.to_numpy()):
            if np.isfinite(value):
                draw_cell_text(axes, row, column, f"{value:.0f}", value, font_size=8)
    for axis, counts in ((axes.xaxis, percentages.columns), (axes.yaxis, percentages.index)):
        positions = np.arange(len(counts))[::-1][:: (len(counts) - 1) // _MAX_TICKS + 1]
        axis.set_ticks(positions, counts[positions], fontsize=8)
    axes.set(
        xlabel="the step that ended with this many categories", ylabel="categories in the quiz"
    )


def plot_open_sets(
    figures: FigureCollection, open_sets: Mapping[str, Sequence[OpenSetScores]]
) -> None:
    """Plot each configuration's ROC and rejection curves, averaged over runs at equal x values."""
    fractions = np.linspace(0, 1, 201)
    names = list(open_sets)
    with figures.create_plot(
        "roc", "ROC: telling taught categories from untaught ones", (5, 4.6)
    ) as axes:
        for index, runs in enumerate(open_sets.values()):
            mean = np.mean(
                [np.interp(fractions, *run.compute_roc_curve().T) for run in runs], axis=0
            )
            axes.plot([0, *fractions], [0, *mean], **get_line_style(index))
        axes.plot([0, 1], [0, 1], color="0.7", linewidth=1, linestyle=":")
        axes.set(xlabel="share of untaught views accepted", ylabel="share of taught views accepted")
        add_side_legend(axes, create_legend_handles(names))
    title = "Accuracy against rejection, untaught views included"
    with figures.create_plot("rejection", title, (6, 4.6)) as axes:
        for index, runs in enumerate(open_sets.values()):
            lines = (run.compute_rejection_curve().T for run in runs)
            curves = [np.interp(fractions, x, y, right=np.nan) for x, y in lines]
            axes.plot(
                fractions,
                np.mean(curves, axis=0),
                marker="o",
                markevery=[0],
                **get_line_style(index),
            )
        axes.set(xlabel="share of views rejected, the least confident first", xlim=(-0.02, 1))
        axes.set(ylabel="accuracy on the rest", ylim=(-0.02, 1.02))
        axes.grid(axis="y", color="0.9")
        add_side_legend(axes, create_legend_handles(names))
