"""Convert a run's history to the curves of its plots."""

from typing import NamedTuple

import numpy as np

from orec_sim.contracts import Array
from orec_sim.metrics.accumulators import RunHistory

INITIAL_QUESTION_COUNT = 200


class RunCurves(NamedTuple):
    """The plotted data of one run. Each array is (n, 2): question numbers and values.

    Attributes:
        protocol_accuracy: The protocol accuracy at the questions that could end a round. The first
            few answers of a round are left out, since they make it oscillate between 0 and 1.
        initial_accuracy: The protocol accuracy at the first `INITIAL_QUESTION_COUNT` questions.
        introductions: The protocol accuracy just before each category was introduced.
        category_counts: The corners of the step function of the number of introduced categories.
        global_accuracy: The fraction of correct answers so far.
        stored_view_counts: The number of stored views of each category at the end of the run.
        stride: `protocol_accuracy` and `global_accuracy` hold every `stride`-th and the last point.
    """

    protocol_accuracy: Array
    initial_accuracy: Array
    introductions: Array
    category_counts: Array
    global_accuracy: Array
    stored_view_counts: dict[str, int]
    stride: int

    @classmethod
    def from_history(cls, history: RunHistory, stride: int) -> RunCurves:
        """Compute the curves of `history`, and subsample the long ones by `stride`."""
        known_counts = history.known_counts
        questions = np.arange(1, len(known_counts) + 1)
        accuracy = np.column_stack([questions, history.accuracies])
        global_accuracy = np.column_stack([questions, np.cumsum(history.is_correct) / questions])
        counts = np.arange(1, history.category_count + 1)
        questions_before = np.searchsorted(known_counts, counts)
        corner_questions = np.repeat([*questions_before, len(questions)], 2)[1:-1]
        questions_in_round = questions - np.searchsorted(known_counts, known_counts)
        can_end_round = questions_in_round >= history.context_known_counts
        return cls(
            protocol_accuracy=_subsample(accuracy[can_end_round], stride),
            initial_accuracy=accuracy[:INITIAL_QUESTION_COUNT].copy(),
            introductions=accuracy[questions_before[questions_before > 0] - 1],
            category_counts=np.column_stack([corner_questions, np.repeat(counts, 2)]),
            global_accuracy=_subsample(global_accuracy, stride),
            stored_view_counts=history.stored_counts,
            stride=stride,
        )


def _subsample(points: Array, stride: int) -> Array:
    return np.concatenate([points[:-1:stride], points[-1:]])
