"""Signatures that identify copies of a point cloud."""

import numpy as np
from helpers.data import make_cloud
from hypothesis import given
from hypothesis import strategies as st

from orec_sim.clouds.signatures import SignatureIndex, compute_cloud_signature


@given(st.integers(0, 10**6), st.integers(4, 8))
def test_signature_is_invariant_to_rounding_and_order_but_not_noise(seed, decimals):
    points = make_cloud(seed=seed).points.astype(float)
    rng = np.random.default_rng(seed)
    index = SignatureIndex()
    index.add(compute_cloud_signature(points, None), "original")
    padded_copy = np.vstack([rng.permutation(points).round(decimals), [[0, 0, 0], [np.nan] * 3]])
    assert index.find_matches(compute_cloud_signature(padded_copy, None)) == ["original"]
    noisy_points = points + rng.normal(0, 3e-4, points.shape)
    assert not index.find_matches(compute_cloud_signature(noisy_points, None))
