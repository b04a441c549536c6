"""The criteria on which runs with a teacher are compared, and each answer's influence."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from orec_sim.contracts import Array
from orec_sim.metrics.accumulators import RunHistory
from orec_sim.metrics.answer_log import QuizAnswers
from orec_sim.metrics.significance import Estimate, compute_auroc_influences
from orec_sim.reporting.analysis.comparisons import Criterion
from orec_sim.reporting.analysis.names import SummaryRow
from orec_sim.results.units import ClusterIndex

EstimatePair = tuple[Estimate, Estimate]
_CACHED_ESTIMATES = 64  # enough for a baseline's runs, which recur in every comparison


class Criteria(NamedTuple):
    """The criteria and plots with which one type of study is compared."""

    title: str
    criteria: list[Criterion]
    plotted_metrics: list[str]


def choose_criteria(
    summary: pd.DataFrame, get_history: Callable[[SummaryRow], RunHistory]
) -> Criteria:
    """Choose the criteria from the metrics that the finished runs have.

    Args:
        summary: The rows of the finished runs.
        get_history: Returns the history of the run in a row.
    """
    present = set(summary.columns[summary.notna().any()])
    estimator = _Estimator(get_history)
    fraction_criterion = functools.partial(Criterion, value_format="{:.1%}", max_difference=1)
    secondary_criterion = functools.partial(fraction_criterion, is_deciding=False)
    final_accuracy = fraction_criterion(
        name="final_accuracy",
        phrase="named {:.1%} of the test views rightly in the last quiz",
        estimate_pair=functools.partial(estimator.estimate_progress, "final_accuracy"),
    )
    # Agents that choose their labels answer different questions, so only quizzes compare them.
    if "labels_granted" in present and summary["final_accuracy"].notna().all():
        plotted = ["final_accuracy", "labels_granted"]
        return Criteria("Learning with labels on request", [final_accuracy], plotted)
    if "gca" in present or "final_accuracy" not in present:
        criteria = [
            Criterion(
                name="nlc",
                phrase="reached {:.1f} categories",
                value_format="{:.1f}",
                digits=1,
                estimate_support=estimator.estimate_gca,
            ),
            fraction_criterion(
                name="gca",
                phrase="answered {:.1%} of the questions rightly",
                estimate_pair=estimator.estimate_gca,
            ),
        ]
        if "quiz" in present:
            phrase = "named {:.1%} of the test views rightly at equal numbers of categories"
            criteria.append(
                secondary_criterion("quiz", phrase, estimate_pair=estimator.estimate_quiz)
            )
        if "robots" in present:
            corrections = Criterion(
                name="corrections",
                phrase="needed {:.1f} corrections per robot at equal numbers of categories",
                value_format="{:.1f}",
                digits=1,
                is_deciding=False,
                lower_is_better=True,
                estimate_pair=estimator.estimate_corrections,
                estimate_support=estimator.estimate_gca,
            )
            criteria.append(corrections)
        plotted = ["gca", "nlc", "quiz" if "quiz" in present else "qci"]
        return Criteria("Open-ended learning", criteria, plotted)

    if "auroc" in present:
        auroc = fraction_criterion(
            name="auroc",
            phrase="told taught categories from untaught ones with an AUROC of {:.3f}",
            value_format="{:.3f}",
            estimate_pair=estimator.estimate_auroc,
        )
        criteria = [auroc, final_accuracy._replace(is_deciding=False)]
        return Criteria("Open-set recognition", criteria, ["auroc", "final_accuracy"])
    average_accuracy = secondary_criterion(
        name="average_accuracy",
        phrase="had an average accuracy of {:.1%}",
        estimate_pair=functools.partial(estimator.estimate_progress, "average_accuracy"),
    )
    forgetting = secondary_criterion(
        name="forgetting",
        phrase="had a forgetting of {:.1%}",
        lower_is_better=True,
        max_difference=2,
        estimate_pair=functools.partial(estimator.estimate_progress, "forgetting"),
    )
    criteria = [
        criterion
        for criterion in (final_accuracy, average_accuracy, forgetting)
        if criterion.name in present
    ]
    return Criteria("Incremental learning", criteria, [criterion.name for criterion in criteria])


def get_quizzes_by_known(history: RunHistory) -> dict[int, QuizAnswers]:
    """Return a run's last quiz at each number of categories."""
    quizzes = [*history.log.quizzes, history.log.held_out_quiz]
    return {quiz.known_count: quiz for quiz in quizzes if quiz and quiz.is_taught.any()}


@dataclass(frozen=True, eq=False)
class _RunData:
    row: SummaryRow
    history: RunHistory
    clusters: Array  # of each view of the history's log
    unit: str

    def create_estimate(self, value: float, view_indices: Array, influences: Array) -> Estimate:
        """Return the estimate of a quiz's measure. Official test views are never taught."""
        return Estimate(
            value=float(value),
            clusters=self.clusters[view_indices],
            influences=influences,
            unit=self.unit,
            is_reused=self.row["split"] != "official",
        )

    def estimate_accuracy(self, view_indices: Array, is_correct: Array) -> Estimate:
        accuracy = np.count_nonzero(is_correct) / len(is_correct)
        influences = (is_correct - accuracy) / len(is_correct)
        return self.create_estimate(accuracy, view_indices, influences)

    def estimate_gca(self, max_known: int) -> Estimate:
        known = self.history.known_counts
        # A run's first round always counts, so that no estimate is empty.
        count = known.searchsorted(max(max_known, known[0]), "right")
        views = self.history.log.question_view_indices[:count]
        return self.estimate_accuracy(views, self.history.is_correct[:count])._replace(
            is_reused=True
        )

    def estimate_progress(self, measure: str) -> Estimate:
        progress = self.history.progress
        all_quizzes = self.history.log.quizzes
        step_ends = np.unique([quiz.known_count for quiz in all_quizzes if quiz.known_count])
        # The weight of one answer in each quiz and step.
        weights = np.zeros(progress.question_counts.shape)
        if measure == "final_accuracy":
            weights[-1] = 1 / progress.question_counts[-1].sum()
        elif measure == "average_accuracy":
            weights[:] = 1 / (progress.question_counts.sum(axis=1, keepdims=True) * len(weights))
        else:
            steps = np.flatnonzero(
                (progress.question_counts[-1] > 0) & progress.question_counts[:-1].any(axis=0)
            )
            peaks = np.nanargmax(progress.matrix[:-1, steps], axis=0)
            weights[peaks, steps] = 1 / (progress.question_counts[peaks, steps] * len(steps))
            weights[-1, steps] = -1 / (progress.question_counts[-1, steps] * len(steps))
        view_indices = []
        influences = []
        quizzes = [quiz for quiz in all_quizzes if quiz.is_taught.any()]
        for quiz, step_weights in zip(quizzes, weights, strict=True):
            if step_weights.any():
                is_correct = quiz.is_correct[quiz.is_taught]
                steps = np.searchsorted(step_ends, quiz.category_indices[quiz.is_taught], "right")
                view_indices.append(quiz.view_indices[quiz.is_taught])
                influences.append(step_weights[steps] * (is_correct - is_correct.mean()))
        return self.create_estimate(
            self.row[measure], np.concatenate(view_indices), np.concatenate(influences)
        )


class _Estimator:
    """Estimates metrics for pairs of runs. Each public method is a `PairEstimator`."""

    def __init__(self, get_history: Callable[[SummaryRow], RunHistory]) -> None:
        self._get_history = get_history
        self._cluster_index = ClusterIndex()
        self._clusters: dict[tuple[Path, bytes], tuple[Array, str]] = {}
        self._runs: dict[tuple[Path, str], _RunData] = {}
        self._get_gca = functools.lru_cache(_CACHED_ESTIMATES)(_RunData.estimate_gca)
        self._get_progress = functools.lru_cache(_CACHED_ESTIMATES)(_RunData.estimate_progress)

    def estimate_gca(self, row: SummaryRow, baseline_row: SummaryRow) -> EstimatePair | None:
        """Use the questions up to the number of categories that both runs reached."""
        if not (row["qci"] and baseline_row["qci"]):
            return None
        max_known = min(row["nlc"], baseline_row["nlc"])
        return (
            self._get_gca(self._load_run(row), max_known),
            self._get_gca(self._load_run(baseline_row), max_known),
        )

    def estimate_corrections(self, row: SummaryRow, baseline_row: SummaryRow) -> EstimatePair:
        """Count the corrections up to the number of categories that both runs reached."""
        max_known = min(row["nlc"], baseline_row["nlc"])
        count, baseline_count = (
            np.count_nonzero(self._get_history(run_row).log.known_at_corrections <= max_known)
            for run_row in (row, baseline_row)
        )
        return Estimate(float(count)), Estimate(float(baseline_count))

    def estimate_quiz(self, row: SummaryRow, baseline_row: SummaryRow) -> EstimatePair | None:
        """Use the last quiz that both runs took at the same number of categories."""
        quizzes = [get_quizzes_by_known(self._get_history(run)) for run in (row, baseline_row)]
        common = quizzes[0].keys() & quizzes[1].keys()
        if not common:
            return None
        estimates = []
        for run_row, by_known in zip((row, baseline_row), quizzes, strict=True):
            quiz = by_known[max(common)]
            views = quiz.view_indices[quiz.is_taught]
            run = self._load_run(run_row)
            estimates.append(run.estimate_accuracy(views, quiz.is_correct[quiz.is_taught]))
        return estimates[0], estimates[1]

    def estimate_auroc(self, row: SummaryRow, baseline_row: SummaryRow) -> EstimatePair | None:
        estimates = []
        for run_row in (row, baseline_row):
            quizzes = self._get_history(run_row).log.quizzes
            mixed = [quiz for quiz in quizzes if quiz.is_taught.any() and not quiz.is_taught.all()]
            if not mixed:
                return None
            influences = compute_auroc_influences(mixed[-1].scores, mixed[-1].is_taught)
            run = self._load_run(run_row)
            estimates.append(
                run.create_estimate(run_row["auroc"], mixed[-1].view_indices, influences)
            )
        return estimates[0], estimates[1]

    def estimate_progress(
        self, measure: str, row: SummaryRow, baseline_row: SummaryRow
    ) -> EstimatePair | None:
        """Estimate a measure that is a weighted sum of the accuracy matrix."""
        if pd.isna(row[measure]) or pd.isna(baseline_row[measure]):
            return None
        return (
            self._get_progress(self._load_run(row), measure),
            self._get_progress(self._load_run(baseline_row), measure),
        )

    def _load_run(self, row: SummaryRow) -> _RunData:
        key = (row["folder"], row["run"])
        if key not in self._runs:
            self._runs[key] = self._create_run(row)
        return self._runs[key]

    def _create_run(self, row: SummaryRow) -> _RunData:
        history = self._get_history(row)
        # Configurations that were asked about the same views in the same order share an entry.
        key = (row["folder"], history.log.packed_views)
        if key not in self._clusters:
            self._clusters[key] = self._cluster_index.find_clusters(key[0], history.log.get_views())
        clusters, unit = self._clusters[key]
        return _RunData(row=row, history=history, clusters=clusters, unit=unit)
