"""Plot a confusion matrix with counts and percentages."""

import numpy as np
import pandas as pd

from orec_sim.reporting.analysis.confusions import ConfusionMatrix
from orec_sim.reporting.analysis.names import format_configuration_name
from orec_sim.reporting.plots.figures import (
    FigureCollection,
    abbreviate_label,
    describe_label_stride,
    draw_cell_text,
    wrap_label,
)

# Limits on the number of categories.
_MAX_WITH_LARGE_CELLS = 25
_MAX_WITH_PERCENTAGES = 60
_MAX_WITH_COUNTS = 130
_MAX_TICKS = 200


def plot_confusion(figures: FigureCollection, runs: pd.DataFrame, matrix: ConfusionMatrix) -> None:
    """Plot one configuration's confusion `matrix`, titled with the mean accuracies of `runs`."""
    run = runs.iloc[0].to_dict() | runs[["instance_accuracy", "class_accuracy"]].mean().to_dict()
    counts = matrix.counts
    percentages = 100 * counts / counts.sum(axis=1, keepdims=True)
    category_count = len(counts)
    has_large_cells = category_count <= _MAX_WITH_LARGE_CELLS
    cell_inches = 0.42 if has_large_cells else 0.28
    font_size = 8 if has_large_cells else 5.5
    side_inches = float(np.clip(2.5 + category_count * cell_inches, 5, 22))
    title = (
        f"{wrap_label(format_configuration_name(run), 90)}\n"
        f"instance accuracy {run['instance_accuracy']:.3f}, "
        f"class accuracy {run['class_accuracy']:.3f}, split: {run['split']}"
    )
    stride = category_count // _MAX_TICKS + 1
    notes = [describe_label_stride(stride)]
    if category_count > _MAX_WITH_COUNTS:
        notes.append("The cells are too small for their counts, which are in confusion/.")
    with figures.create_plot("confusion", title, (side_inches, side_inches), notes) as axes:
        image = axes.imshow(percentages, cmap="Blues", vmin=0, vmax=100, interpolation="nearest")
        colorbar_axes = axes.inset_axes((1.02, 0.25, 0.02, 0.5))
        axes.figure.colorbar(image, cax=colorbar_axes, label="% of the category's views")
        if category_count <= _MAX_WITH_COUNTS:
            for row, column in np.argwhere(counts):
                percentage = percentages[row, column]
                text = str(counts[row, column])
                if category_count <= _MAX_WITH_PERCENTAGES:
                    text += f"\n{percentage:.0f}%"
                draw_cell_text(axes, row, column, text, percentage, font_size)
        names = [abbreviate_label(name) for name in matrix.answers]
        tick_size = font_size + 1.5
        axes.set_xticks(
            range(0, len(names), stride), names[::stride], rotation=90, fontsize=tick_size
        )
        axes.set_yticks(
            range(0, category_count, stride), names[:category_count:stride], fontsize=tick_size
        )
        axes.set(xlabel="answer", ylabel="true category")
