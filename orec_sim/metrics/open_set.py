"""Open-set metrics: how well confidences separate taught categories from untaught ones."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from orec_sim.contracts import Array
from orec_sim.metrics.continual import Quiz


class OpenSetScores(NamedTuple):
    """The answers in a quiz that includes untaught categories. Arrays have shape (questions,)."""

    scores: Array  # the confidence, or 0 where the agent answered "unknown"
    is_taught: Array
    is_correct: Array

    @classmethod
    def from_quiz(cls, quiz: Quiz, categories: Sequence[str]) -> OpenSetScores | None:
        """Collect the scores of `quiz`, given the `categories` in order of introduction.

        Returns:
            None unless the quiz includes both taught and untaught categories.
        """
        taught = set(categories[: quiz.known_count])
        if len({category in taught for category, _ in quiz.confidences}) < 2:
            return None
        flags = [
            (answer is not None, category in taught, answer == category)
            for category, answer in quiz.confidences
        ]
        counts = list(map(len, quiz.confidences.values()))
        is_answered, is_taught, is_correct = np.repeat(flags, counts, axis=0).T
        scores = np.concatenate(list(quiz.confidences.values())) * is_answered
        return cls(scores=scores, is_taught=is_taught, is_correct=is_correct)

    def compute_roc_curve(self) -> Array:
        """Compute the ROC curve.

        Returns:
            (n, 2) fractions of untaught and of taught views accepted, by decreasing threshold.
        """
        untaught, taught = self._count_accepted(~self.is_taught, self.is_taught)
        return np.vstack([[0, 0], np.column_stack([untaught / untaught[-1], taught / taught[-1]])])

    def compute_auroc(self) -> float:
        """Compute the area under the ROC curve."""
        false_positive_rates, true_positive_rates = self.compute_roc_curve().T
        return float(np.trapezoid(true_positive_rates, false_positive_rates))

    def compute_rejection_curve(self) -> Array:
        """Compute the accuracy-rejection curve. An accepted untaught view counts as an error.

        Returns:
            (n, 2) fraction of all views rejected, and accuracy on the accepted views.
        """
        accepted, correct = self._count_accepted(np.ones(len(self.scores)), self.is_correct)
        return np.column_stack([1 - accepted / accepted[-1], correct / accepted])[::-1]

    def _count_accepted(self, *masks: Array) -> list[Array]:
        """Count the views of each mask that reach each distinct score, in decreasing order."""
        ranks = np.unique(-self.scores, return_inverse=True)[1]
        return [np.cumsum(np.bincount(ranks, mask)) for mask in masks]


def compute_auroc(positives: Sequence[float], negatives: Sequence[float]) -> float | None:
    """Compute the probability that a positive score exceeds a negative one. Ties count half.

    Returns:
        None if either sequence is empty.
    """
    if not positives or not negatives:
        return None
    scores = np.array([*positives, *negatives])
    is_positive = np.arange(len(scores)) < len(positives)
    return OpenSetScores(
        scores=scores, is_taught=is_positive, is_correct=is_positive
    ).compute_auroc()
