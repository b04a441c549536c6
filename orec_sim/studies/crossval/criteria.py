"""The criteria on which a cross-validation's configurations are compared, view by view."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from orec_sim.contracts import Array
from orec_sim.metrics.significance import Estimate
from orec_sim.reporting.analysis.comparisons import Criterion, StudyComparison
from orec_sim.reporting.analysis.names import RunsByConfiguration, SummaryRow
from orec_sim.results.stored_tables import read_stored_table
from orec_sim.results.units import ClusterIndex


def compare_configurations(
    runs: RunsByConfiguration, baseline: str | None = None
) -> StudyComparison:
    """Rank configurations by class accuracy. Their predictions are read only for a test.

    Args:
        runs: The summary rows of each configuration.
        baseline: The name of the configuration to compare with, by default the winner.
    """
    load_predictions = functools.cache(functools.partial(_load_predictions, ClusterIndex()))
    summary = pd.concat(runs.values())
    # With categories of equal size, the two accuracies are one measure.
    is_unbalanced = ((summary["class_accuracy"] - summary["instance_accuracy"]).abs() > 1e-9).any()
    criteria = create_criteria(lambda row: load_predictions(row["folder"], row["run"]))
    return StudyComparison(
        runs,
        criteria if is_unbalanced else criteria[:1],
        baseline,
        replicate_noun="seed",
        min_replicates=1,
    )


def create_criteria(get_predictions: Callable[[SummaryRow], Predictions]) -> list[Criterion]:
    """Return class accuracy, which decides, and instance accuracy."""

    def estimate_pair(
        measure: str, row: SummaryRow, baseline_row: SummaryRow
    ) -> tuple[Estimate, Estimate]:
        estimate, baseline_estimate = (
            get_predictions(run).estimate_accuracy(measure, run["split"])
            for run in (row, baseline_row)
        )
        return estimate, baseline_estimate

    class_accuracy = Criterion(
        name="class_accuracy",
        phrase="had a class accuracy of {:.3f}",
        value_format="{:.3f}",
        max_difference=1,
        estimate_pair=functools.partial(estimate_pair, "class_accuracy"),
    )
    instance_accuracy = class_accuracy._replace(
        name="instance_accuracy",
        phrase="had an instance accuracy of {:.3f}",
        is_deciding=False,
        estimate_pair=functools.partial(estimate_pair, "instance_accuracy"),
    )
    return [class_accuracy, instance_accuracy]


class Predictions(NamedTuple):
    """One run's answers. Each array has shape (views,)."""

    is_correct: Array  # bool, whether the answer was correct
    category_indices: Array
    clusters: Array  # the independent sampling unit of each view
    unit: str  # the noun for a cluster

    def estimate_accuracy(self, measure: str, split: str) -> Estimate:
        """Return the estimate of "class_accuracy" or "instance_accuracy" under `split`."""
        weights = np.full(len(self.is_correct), 1 / len(self.is_correct))
        if measure == "class_accuracy":
            sizes = np.bincount(self.category_indices)
            weights = 1 / (sizes[self.category_indices] * len(sizes))
        accuracy = float(weights @ self.is_correct)
        return Estimate(
            value=accuracy,
            clusters=self.clusters,
            influences=weights * (self.is_correct - accuracy),
            unit=self.unit,
            is_reused=split != "official",
        )


def _load_predictions(cluster_index: ClusterIndex, directory: Path, run: str) -> Predictions:
    file = directory / "predictions" / f"{run}.csv"
    predictions = read_stored_table(file, ("view", "category", "answer")).require_complete()
    categories = predictions.get_column("category")
    views = zip(predictions.get_column("view"), categories, strict=True)
    clusters, unit = cluster_index.find_clusters(directory, views)
    return Predictions(
        is_correct=np.array(categories) == np.array(predictions.get_column("answer")),
        category_indices=np.unique(categories, return_inverse=True)[1].astype(np.int32),
        clusters=clusters,
        unit=unit,
    )
