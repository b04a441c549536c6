"""Continual-learning metrics from a teacher's quizzes: accuracy, forgetting and transfer.

A quiz is a series of `quiz` actions with no teach, ask or correct action between them. A step is
the set of categories that were introduced between one quiz and the next.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from orec_sim.contracts import Array
from orec_sim.protocol.lesson import Event

CONTINUAL_METRICS = ("final_accuracy", "average_accuracy", "forgetting", "backward_transfer")
Mistake = tuple[str, str, str]  # view, category and answer, which is "" for unknown


@dataclass
class Quiz:
    """The answers in one quiz.

    Attributes:
        known_count: The number of categories introduced before the quiz.
        position: The number of teach, ask and correct actions before it, which identifies it.
        label_count: The number of labels granted on request before it.
        confidences: The confidence of each answer, by true category and answer.
        mistakes: The incorrect answers.
    """

    known_count: int
    position: int
    label_count: int = 0
    confidences: defaultdict[tuple[str, str | None], list[float]] = field(
        default_factory=lambda: defaultdict(list)
    )
    mistakes: list[Mistake] = field(default_factory=list)

    def add_events(self, events: Sequence[Event]) -> None:
        """Add the answers of quiz events."""
        confidences = self.confidences
        for event in events:
            confidences[event.category, event.answer].append(event.confidence or 0.0)
        self.mistakes += [
            (event.view, event.category, event.answer or "")
            for event in events
            if event.answer != event.category
        ]

    def extend(self, other: Quiz) -> None:
        """Append copies of the answers in `other`."""
        for pair, confidences in other.confidences.items():
            self.confidences[pair] += confidences
        self.mistakes += other.mistakes


class QuizProgress(NamedTuple):
    """Counts of the quiz answers about taught categories."""

    known_counts: Array  # (quizzes,) categories introduced
    question_counts: Array  # (quizzes, steps) questions
    correct_counts: Array  # (quizzes, steps) correct answers
    label_counts: Array = np.zeros(0, int)  # (quizzes,) labels granted on request

    @classmethod
    def from_quizzes(cls, quizzes: Sequence[Quiz], categories: Sequence[str]) -> QuizProgress:
        """Count the answers of `quizzes`, given the `categories` in order of introduction."""
        known_counts = np.array([quiz.known_count for quiz in quizzes])
        step_ends = np.unique(known_counts[known_counts > 0])
        category_indices = {category: index for index, category in enumerate(categories)}
        steps = np.searchsorted(step_ends, np.arange(len(categories)), side="right").tolist()
        asked, correct = np.zeros((2, len(quizzes), len(step_ends)), int)
        for row, quiz in enumerate(quizzes):
            asked_counts = [0] * len(step_ends)
            correct_counts = [0] * len(step_ends)
            for (category, answer), confidences in quiz.confidences.items():
                index = category_indices.get(category, quiz.known_count)
                if index < quiz.known_count:
                    asked_counts[steps[index]] += len(confidences)
                    correct_counts[steps[index]] += len(confidences) * (answer == category)
            asked[row] = asked_counts
            correct[row] = correct_counts
        is_used = asked.any(axis=1)
        return QuizProgress(
            known_counts=known_counts[is_used],
            question_counts=asked[is_used],
            correct_counts=correct[is_used],
            label_counts=np.array([quiz.label_count for quiz in quizzes], int)[is_used],
        )

    @property
    def accuracies(self) -> Array:
        """The accuracy over all questions of each quiz, of shape (quizzes,)."""
        return self.correct_counts.sum(axis=1) / self.question_counts.sum(axis=1)

    @property
    def matrix(self) -> Array:
        """The matrix R, where R[i, j] is the accuracy in quiz i on step j, or NaN if not asked."""
        return self.correct_counts / np.where(self.question_counts, self.question_counts, np.nan)

    def compute_metrics(self) -> dict[str, float | None]:
        """Compute `CONTINUAL_METRICS`, or return an empty dict if there was no quiz.

        With T the last quiz, and means over the steps j that were also quizzed before it:

            forgetting = mean(max R[i, j] for i < T − R[T, j])   (Chaudhry and others, 2018)
            backward_transfer = mean(R[T, j] − R[j, j])          (Lopez-Paz and Ranzato, 2017)
        """
        if not len(self.known_counts):
            return {}
        repeated = self.matrix[
            :, (self.question_counts[-1] > 0) & self.question_counts[:-1].any(axis=0)
        ]
        forgetting = None
        transfer = None
        if repeated.size:
            first = repeated[np.isfinite(repeated).argmax(axis=0), np.arange(repeated.shape[1])]
            forgetting = float((np.nanmax(repeated[:-1], axis=0) - repeated[-1]).mean())
            transfer = float((repeated[-1] - first).mean())
        accuracies = self.accuracies
        values = (float(accuracies[-1]), float(accuracies.mean()), forgetting, transfer)
        return dict(zip(CONTINUAL_METRICS, values, strict=True))
