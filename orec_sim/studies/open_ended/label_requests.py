"""The part of the report on runs in which the agent requests its labels."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import compress

import pandas as pd

from orec_sim.metrics.accumulators import RunHistory
from orec_sim.reporting.analysis.label_curves import (
    LabelCurve,
    align_label_curves,
    create_labels_table,
    describe_label_savings,
)
from orec_sim.reporting.analysis.names import RunsByConfiguration
from orec_sim.reporting.plots.figures import FigureCollection
from orec_sim.reporting.plots.quizzes import plot_label_curves
from orec_sim.reporting.section import Section


def add_label_curves(
    section: Section,
    figures: FigureCollection,
    runs: RunsByConfiguration,
    histories: Mapping[str, Sequence[RunHistory]],
    compared_pairs: Iterable[tuple[str, str]],
) -> set[str]:
    """Add the plot, the table and the finding of accuracy against labels.

    Args:
        section: Receives the table, the finding and any warning.
        figures: Receives the plot.
        runs: The finished runs of each configuration.
        histories: Their histories.
        compared_pairs: The names of each two configurations that the report compares.

    Returns:
        The names of the configurations whose teacher labels on request.
    """
    silent_names = [name for name, table in runs.items() if _never_requested(table)]
    section.warnings += [
        f"“{name}” never requested a label, so its teacher labelled only the introductions. "
        "An agent requests one with Answer(..., request_label=True)."
        for name in silent_names
    ]
    aligned = {}
    for name, table in runs.items():
        # In a mixed fleet, other robots may have a teacher that only gives quizzes.
        takes_requests = table["labels_granted"].notna() | (table["stop"] == "no_requests")
        curves = [
            LabelCurve(history.progress.label_counts, history.progress.accuracies)
            for history in compress(histories[name], takes_requests)
            if len(history.progress.label_counts)
        ]
        if curves:
            aligned[name] = align_label_curves(curves)
    if aligned:
        plot_label_curves(figures, aligned)
        section.tables.append(create_labels_table(aligned))
        savings = describe_label_savings(aligned, compared_pairs)
        section.finding = " ".join([*savings, section.finding])
    return set(aligned)


def _never_requested(runs: pd.DataFrame) -> bool:
    return bool((runs["stop"] == "no_requests").all())
