"""Accuracy against the number of labels that a teacher granted, and the labels that agents save."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from orec_sim.contracts import Array
from orec_sim.results.tables import Table, format_mean_and_deviation

LABELS_NOTE = (
    "The views that introduce the categories are not counted as labels. A run that requested "
    "fewer labels stays in the mean with its last accuracy."
)
_MAX_DESCRIBED_PAIRS = 3


class LabelCurve(NamedTuple):
    """The quizzes of one run. Each array has shape (quizzes,)."""

    label_counts: Array  # granted before the quiz, in ascending order
    accuracies: Array


def align_label_curves(curves: Sequence[LabelCurve]) -> pd.DataFrame:
    """Interpolate runs linearly, to a row for each quizzed label count and a column for each."""
    counts = np.unique(np.concatenate([curve.label_counts for curve in curves]))
    return pd.DataFrame(np.transpose([np.interp(counts, *curve) for curve in curves]), index=counts)


def count_labels_to_reach(accuracies: pd.Series, target: float) -> float | None:
    """Return the label count at which `accuracies` first reach `target`, or None if they never do.

    The index of `accuracies` holds the label counts, between which they are interpolated linearly.
    """
    reached = np.flatnonzero(accuracies.to_numpy() >= target)
    if not len(reached):
        return None
    segment = accuracies.iloc[max(reached[0] - 1, 0) : reached[0] + 1]
    return float(np.interp(target, segment, segment.index))


def describe_label_savings(
    aligned: Mapping[str, pd.DataFrame], pairs: Iterable[tuple[str, str]]
) -> list[str]:
    """Say for each pair of configurations how much sooner the better one had the other's result."""
    means = {name: runs.mean(axis=1) for name, runs in aligned.items()}
    sentences = []
    for pair in pairs:
        if not means.keys() >= set(pair):
            continue
        worse, better = sorted(pair, key=lambda name: means[name].iloc[-1])
        target = means[worse].iloc[-1]
        count = count_labels_to_reach(means[better], target)
        worse_count = count_labels_to_reach(means[worse], target)
        if count is None or worse_count is None:
            continue
        count, worse_count = round(count), round(worse_count)
        if count < worse_count:
            sentences.append(
                f"On the mean curves, “{better}” reached the last accuracy of “{worse}”, "
                f"{target:.1%}, with {count} labels: {count / worse_count:.0%} of the "
                f"{worse_count} that the latter needed."
            )
    return sentences[:_MAX_DESCRIBED_PAIRS]


def create_labels_table(aligned: Mapping[str, pd.DataFrame]) -> Table:
    """Tabulate the mean accuracy of each configuration at every quizzed number of labels."""
    counts = sorted({count for runs in aligned.values() for count in runs.index})
    rows = [
        [
            str(count),
            *(
                format_mean_and_deviation(runs.loc[count], 3) if count in runs.index else ""
                for runs in aligned.values()
            ),
        ]
        for count in counts
    ]
    return Table(
        name="labels",
        title="Accuracy in the quiz at each number of labels",
        header=["labels", *aligned],
        rows=rows,
        note=LABELS_NOTE,
    )
