"""Rankings, multiple-comparison corrections and findings of study comparisons."""

import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from orec_sim.metrics.significance import Estimate
from orec_sim.reporting.analysis.comparisons import Criterion, StudyComparison
from orec_sim.reporting.analysis.findings import (
    create_differences_table,
    describe_comparison,
    format_p,
)

SCORE = Criterion("score", "scored {:.1f}", "{:.1f}", digits=1)


def make_runs(scores):
    """Build one run per score. NaN is a failed run."""
    return {
        name: pd.DataFrame(
            {
                "run": [f"{name}_{ordering}" for ordering in range(len(values))],
                "pairing": "",
                "ordering": range(len(values)),
                "score": values,
                "error": ["crashed" if math.isnan(value) else None for value in values],
            }
        )
        for name, values in scores.items()
    }


def test_two_orderings_are_reported_as_insufficient():
    finding = describe_comparison(StudyComparison(make_runs({"a": [9, 12], "b": [4, 7]}), [SCORE]))
    assert "With only 2 orderings, there are too few independent units" in finding


@given(st.integers(0, 2**32 - 1), st.integers(2, 6), st.integers(2, 12))
def test_intervals_agree_with_p_values_for_any_baseline(seed, configuration_count, run_count):
    rng = np.random.default_rng(seed)
    runs = make_runs(
        {str(i): rng.normal(rng.normal(0, 2), 1, run_count) for i in range(configuration_count)}
    )
    default = StudyComparison(runs, [SCORE])
    for comparison in StudyComparison(runs, [SCORE], baseline="0").comparisons:
        difference = comparison.differences["score"]
        mirrored = default.compare("0", comparison.name).differences["score"]
        assert difference.is_significant == (difference.low > 0 or difference.high < 0)
        assert (difference.p, difference.low) == pytest.approx((mirrored.p, -mirrored.high))


def test_rounding_does_not_cross_significance_level():
    assert (format_p(0.0498), format_p(0.0502)) == ("0.049", "0.050")
    runs = make_runs({"a": [5.01, 5.02, 5.03, 5.02, 5.01, 5.02], "b": [5] * 6})
    [row] = create_differences_table(StudyComparison(runs, [SCORE])).rows
    assert row[3] == "-0.02 (-0.03 to -0.01)"


def test_configuration_with_failed_runs_is_not_ranked_first():
    scores = {"steady": [9, 9, 2, 2, 9], "weak": [7, 7, 1, 1, 7]}
    scores["fragile"] = [8, 8, math.nan, math.nan, 8]
    finding = describe_comparison(StudyComparison(make_runs(scores), [SCORE]))
    assert finding.startswith("Of those that finished every run, “steady” did best: it scored 6.2")
    assert "3 orderings that both finished, “fragile” scored 8.0, against 9.0" in finding
    assert "“fragile” failed in 2 of 5 orderings (ordering 2, ordering 3)" in finding


def test_common_orderings_decide_when_all_configurations_have_failures():
    scores = {"a": [math.nan, 5, 5, 30], "b": [1, 6, 6, math.nan]}
    finding = describe_comparison(StudyComparison(make_runs(scores), [SCORE]))
    assert finding.startswith(
        "On the 2 orderings that all finished, “b” did best: it scored 6.0, against 5.0"
    )


def test_false_positive_rate_is_controlled_for_24_equal_configurations():
    rng = np.random.default_rng(0)
    claim_count = 0
    for _ in range(20):
        runs = make_runs({str(index): rng.normal(size=10) for index in range(24)})
        comparisons = StudyComparison(runs, [SCORE]).comparisons
        claim_count += any(c.differences["score"].is_significant for c in comparisons)
    assert claim_count <= 1


def test_winner_is_compared_with_mean_of_many_configurations():
    scores = np.random.default_rng(0).normal(size=(40, 30))
    scores[0] += 0.9 - scores[0].mean()
    study = StudyComparison(make_runs({str(i): row for i, row in enumerate(scores)}), [SCORE])
    assert not study.compare(*study.ranking[:2]).differences["score"].is_significant
    # One-sided, for each of 40 possible winners, with a fifth of the level.
    expected = stats.ttest_rel(scores[0], scores[1:].mean(axis=0), alternative="greater")
    lead = study.compare_with_mean(study.tasks[0])
    assert lead.p == pytest.approx(expected.pvalue * 40 * 5, rel=1e-4)
    assert "for the others on average. The lead of 0.9 is unlikely" in describe_comparison(study)


def test_supported_count_does_not_increase_multiplicity_correction():
    runs = make_runs({"a": [5, 7, 6, 8, 7, 6], "b": [4, 5, 6, 6, 5, 6]})
    runs = {name: table.assign(total=table["score"] * 2) for name, table in runs.items()}
    total = SCORE._replace(
        name="total", estimate_support=lambda *rows: [Estimate(row["score"]) for row in rows]
    )
    differences = StudyComparison(runs, [total, SCORE]).compare("a", "b").differences
    expected = stats.ttest_rel(runs["a"]["score"], runs["b"]["score"]).pvalue
    assert [d.p for d in differences.values()] == pytest.approx([expected] * 2, rel=1e-4)
