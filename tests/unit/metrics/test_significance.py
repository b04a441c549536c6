"""Paired significance tests against SciPy, ANOVA and the jackknife."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import roc_auc_score

from orec_sim.metrics.significance import (
    Estimate,
    PairedEffect,
    average_pairs,
    compute_auroc_influences,
)


def make_effect(scores, baseline_scores, clusters=None):
    """Build an effect from two (replicates, views) arrays."""
    clusters = np.arange(np.shape(scores)[1]) if clusters is None else clusters
    pairs = [
        [Estimate(row.mean(), clusters, (row - row.mean()) / len(row), "object") for row in rows]
        for rows in zip(np.array(scores, float), np.array(baseline_scores, float), strict=True)
    ]
    return PairedEffect.from_estimates(pairs)


def test_unclustered_effect_matches_scipy_paired_t_test():
    values = [0.58, 0.61, 0.79, 0.7, 0.6]
    baseline = [0.5, 0.6, 0.7, 0.65, 0.61]
    effect = PairedEffect.from_values(values, baseline)
    expected = stats.ttest_rel(values, baseline)
    assert effect.compute_p() == pytest.approx(expected.pvalue)
    assert effect.difference + effect.compute_margin(0.05) == pytest.approx(
        expected.confidence_interval().high
    )


def test_variance_components_match_two_way_anova():
    rng = np.random.default_rng(0)
    table = rng.normal(size=(6, 1)) + rng.normal(size=(1, 30)) + rng.normal(size=(6, 30))
    residuals = table - table.mean(axis=0) - table.mean(axis=1, keepdims=True) + table.mean()
    interaction_mean_square = (residuals**2).sum() / (5 * 29)
    object_mean_square = 6 * table.mean(axis=0).var(ddof=1)
    variance = make_effect(table, np.zeros_like(table)).cluster_variance
    assert variance.residual == pytest.approx(interaction_mean_square / table.size)
    assert variance.shared == pytest.approx(
        (object_mean_square - interaction_mean_square) / table.size
    )


@pytest.mark.parametrize(
    ("gain_count", "loss_count"),
    [(1, 0), (4, 0), (5, 0), (6, 0), (7, 1), (8, 1), (10, 2), (30, 20), (35, 15)],
)
def test_single_view_significance_matches_exact_mcnemar_test(gain_count, loss_count):
    counts = [gain_count, loss_count, 200 - gain_count - loss_count]
    effect = make_effect([np.repeat([1, 0, 1], counts)], [np.repeat([0, 1, 1], counts)])
    assert (effect.compute_p() < 0.05) == (
        stats.binomtest(gain_count, gain_count + loss_count).pvalue < 0.05
    )


@given(st.integers(0, 2**32 - 1), st.integers(2, 50), st.integers(2, 10))
def test_duplicated_views_and_orderings_leave_p_value_unchanged(seed, copy_count, ordering_count):
    first, second = np.random.default_rng(seed).random((2, 1, 40)) < [[[0.8]], [[0.6]]]
    repeated = [np.tile(is_correct, (ordering_count, copy_count)) for is_correct in (first, second)]
    effect = make_effect(*repeated, clusters=np.tile(np.arange(40), copy_count))
    assert effect.compute_p() == pytest.approx(make_effect(first, second).compute_p(), rel=1e-4)


def test_count_p_value_is_bounded_by_supporting_accuracy():
    count = PairedEffect.from_values([20, 21, 22, 20, 21, 22], [10] * 6)
    support = make_effect([[1] * 30 + [0] * 10] * 6, [[0] * 8 + [1] * 27 + [0] * 5] * 6)
    assert count.compute_p() < 0.002
    assert replace(count, support=support).compute_p() == pytest.approx(support.compute_p())
    assert replace(count, support=support, support_sign=-1).compute_p() == 1


def test_auroc_influences_match_jackknife():
    rng = np.random.default_rng(0)
    is_positive = np.arange(30) < 18
    scores = np.round(rng.normal(size=30) + is_positive, 1)
    auroc = roc_auc_score(is_positive, scores)
    leave_one_out = [
        roc_auc_score(np.delete(is_positive, i), np.delete(scores, i)) for i in range(30)
    ]
    class_sizes = np.where(is_positive, 18, 12)
    expected = (auroc - np.array(leave_one_out)) * (class_sizes - 1) / class_sizes
    np.testing.assert_allclose(compute_auroc_influences(scores, is_positive), expected, atol=1e-12)


def test_average_pairs_matches_effect_of_mean_answers():
    is_correct = np.random.default_rng(0).random((2, 40, 60)) < 0.7
    clusters = np.arange(60) // 3
    pairs = [
        [Estimate(row.mean(), clusters, (row - row.mean()) / len(row), "object") for row in rows]
        for rows in zip(*is_correct, strict=True)
    ]
    effect = PairedEffect.from_estimates([average_pairs(pairs)])
    expected = make_effect(*is_correct.mean(axis=1, keepdims=True), clusters)
    assert effect.difference == pytest.approx(expected.difference)
    assert effect.compute_margin(0.05) == pytest.approx(expected.compute_margin(0.05))
