"""Tests of the 14 distances against SciPy and their definitions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import distance as scipy
from scipy.special import rel_entr

from orec_sim import OrecError
from orec_sim.features.distances import (
    DISTANCES,
    SMOOTHING,
    find_rank_equivalent,
    normalize_distance_name,
)

EPSILON = float(SMOOTHING)
DEFINITIONS = {
    "euclidean": scipy.euclidean,
    "manhattan": scipy.cityblock,
    "chiSquared": lambda p, q: sum(
        (a - b) ** 2 / (a + b) for a, b in zip(p, q, strict=True) if a + b
    ),
    "pearson": lambda p, q: ((p - q) ** 2 / (q + EPSILON)).sum(),
    "neyman": lambda p, q: ((p - q) ** 2 / (p + EPSILON)).sum(),
    "canberra": scipy.canberra,
    "KL": lambda p, q: rel_entr(p + EPSILON, q + EPSILON).sum(),
    "symmetricKL": lambda p, q: (
        rel_entr(p + EPSILON, q + EPSILON) + rel_entr(q + EPSILON, p + EPSILON)
    ).sum(),
    "motyka": lambda p, q: np.maximum(p, q).sum() / (p + q).sum(),
    "cosine": scipy.cosine,
    "dice": lambda p, q: 1 - 2 * p @ q / (p @ p + q @ q),
    "bhattacharyya": lambda p, q: -np.log(np.sqrt(p * q).sum()),
    "gower": lambda p, q: np.abs(p - q).mean(),
    "sorensen": scipy.braycurtis,
}


def make_histograms(count, bins, seed=0):
    rng = np.random.default_rng(seed)
    values = rng.random((count, bins)) * (rng.random((count, bins)) < 0.5)
    values[:, 0] += 0.01
    return values / values.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("query_count", [1, 5, 33])  # The single, batch and BLAS code paths.
@pytest.mark.parametrize("name", DEFINITIONS)
def test_distance_matches_definition(name, query_count):
    p = make_histograms(query_count, 45)
    q = make_histograms(7, 45, seed=1)
    expected = [[DEFINITIONS[name](a, b) for b in q] for a in p]
    np.testing.assert_allclose(DISTANCES[name](p, q), expected, rtol=1e-4)


@pytest.mark.parametrize("name", DISTANCES)
@given(seed=st.integers(0, 1000), query_count=st.sampled_from([1, 4, 40]), bins=st.integers(2, 70))
def test_self_distance_is_minimal_and_duplicates_tie_exactly(name, seed, query_count, bins):
    stored = make_histograms(45, bins, seed)
    stored[-1] = stored[22] = stored[1]
    distances = DISTANCES[name](stored[:query_count], stored)
    assert (distances >= 0).all()
    assert (distances.diagonal() <= distances.min(axis=1) + 1e-5).all()
    assert (distances[:, [22, -1]] == distances[:, [1]]).all()


def test_disjoint_histograms_have_finite_distance():
    assert all(0 < distance([1, 0], [0, 1])[0, 0] < np.inf for distance in DISTANCES.values())


def test_signed_vectors_are_rejected_where_undefined():
    for name, distance in DISTANCES.items():
        if name in ("euclidean", "manhattan", "cosine", "dice", "gower"):
            p = np.array([1.0, -2])
            q = np.array([-3.0, 1])
            assert distance(p, q)[0, 0] == pytest.approx(DEFINITIONS[name](p, q))
        else:
            with pytest.raises(OrecError, match="undefined"):
                distance([1, -2], [1, 1])


def test_rank_equivalent_distances_give_identical_order():
    p = make_histograms(1, 30)
    q = make_histograms(20, 30, seed=1)
    equivalent_names = {
        name for name in DISTANCES if find_rank_equivalent(name, ["histogram"]) == "manhattan"
    }
    assert equivalent_names == {"gower", "sorensen", "motyka"}
    for name in equivalent_names:
        np.testing.assert_array_equal(
            DISTANCES[name](p, q).argsort(), DISTANCES["manhattan"](p, q).argsort()
        )


def test_distance_aliases_resolve_to_canonical_names():
    names = ("chi-squared", "CHISQUARED", "KLDivergance", "symmetricKL")
    expected = ["chiSquared", "chiSquared", "KL", "symmetricKL"]
    assert [normalize_distance_name(name) for name in names] == expected
