"""Forgetting, backward transfer and open-set metrics."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score, roc_curve

from orec_sim.metrics.accumulators import MetricAccumulator
from orec_sim.metrics.open_set import OpenSetScores
from orec_sim.protocol.lesson import Event


def make_quiz_events(correct_counts):
    """Return events in which each row teaches one more category and then quizzes all of them.

    `correct_counts[i][j]` is how many of 10 questions on category j are correct in quiz i.
    """
    events = []
    for known_count, row in enumerate(correct_counts, 1):
        events.append(
            ("teach", "view", str(known_count), str(known_count), None, None, known_count)
        )
        for category, correct_count in enumerate(row, 1):
            answers = [str(category)] * correct_count + [None] * (10 - correct_count)
            events += [
                ("quiz", "view", str(category), None, answer, 0.5, known_count)
                for answer in answers
            ]
    return [Event(step, *event) for step, event in enumerate(events, 1)]


CORRECT_COUNTS = [[8], [9, 7], [5, 6, 10]]


def test_metrics_match_hand_computed_values():
    accumulator = MetricAccumulator(make_quiz_events(CORRECT_COUNTS))
    metrics = accumulator.compute_metrics({})
    assert metrics["final_accuracy"] == pytest.approx(0.7)
    assert metrics["average_accuracy"] == pytest.approx((0.8 + 0.8 + 0.7) / 3)
    assert metrics["forgetting"] == pytest.approx(((0.9 - 0.5) + (0.7 - 0.6)) / 2)
    assert metrics["backward_transfer"] == pytest.approx(((0.5 - 0.8) + (0.6 - 0.7)) / 2)
    expected = [[0.8, np.nan, np.nan], [0.9, 0.7, np.nan], [0.5, 0.6, 1]]
    np.testing.assert_allclose(accumulator.create_history({}).progress.matrix, expected)


def test_forgetting_is_negative_on_improvement_and_none_for_one_quiz():
    metrics = MetricAccumulator(make_quiz_events([[5], [8, 10]])).compute_metrics({})
    assert (metrics["forgetting"], metrics["backward_transfer"]) == pytest.approx((-0.3, 0.3))
    metrics = MetricAccumulator(make_quiz_events([[5]])).compute_metrics({})
    assert (metrics["final_accuracy"], metrics["forgetting"]) == (0.5, None)


@given(st.lists(st.integers(1, 62), unique=True))
def test_metrics_are_independent_of_event_chunking(boundaries):
    events = make_quiz_events(CORRECT_COUNTS)
    accumulator = MetricAccumulator()
    for start, end in zip([0, *sorted(boundaries)], [*sorted(boundaries), None], strict=True):
        accumulator.extend(MetricAccumulator(events[start:end]))
    assert accumulator.compute_metrics({}) == MetricAccumulator(events).compute_metrics({})


@given(
    st.lists(st.tuples(st.integers(0, 5), st.booleans()), min_size=2).filter(
        lambda questions: len({is_taught for _, is_taught in questions}) == 2
    )
)
def test_roc_matches_scikit_learn(questions):
    scores, is_taught = (np.array(column) for column in zip(*questions, strict=True))
    open_set = OpenSetScores(scores / 5, is_taught, is_taught)
    assert open_set.compute_auroc() == pytest.approx(roc_auc_score(is_taught, scores))
    np.testing.assert_allclose(
        open_set.compute_roc_curve().T, roc_curve(is_taught, scores, drop_intermediate=False)[:2]
    )


def test_accuracy_rejection_curve_matches_hand_computed_values():
    is_taught = np.array([1, 1, 0, 1], bool)
    is_correct = np.array([1, 0, 0, 1], bool)
    curve = OpenSetScores(
        np.array([0.9, 0.2, 0.5, 0.6]), is_taught, is_correct
    ).compute_rejection_curve()
    np.testing.assert_allclose(curve, [[0, 2 / 4], [0.25, 2 / 3], [0.5, 1], [0.75, 1]])
