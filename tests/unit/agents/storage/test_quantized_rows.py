"""Distances between 16-bit rows, against double precision."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from orec_sim.agents.storage.quantized_rows import (
    compute_distances,
    compute_kernel_matrix,
    quantize_rows,
)

SPANS = np.array([[0, 3], [3, 900], [900, 1000]])


@pytest.mark.parametrize("scale", [1e-12, 1, 1e9])
@pytest.mark.parametrize("blocks", [[0, 1, 2], [0], [1, 2]])
def test_distances_match_double_precision_at_any_scale(scale, blocks):
    rows = (scale * np.random.default_rng(0).standard_cauchy((30, 1000))).astype(np.float32)
    rows[1, 3:900] = 0
    rows[2] = scale  # the most rounding errors of one sign
    selected = np.hstack([rows[:, start:stop] for start, stop in SPANS[blocks]]).astype(float)
    squared_lengths = np.square(selected).sum(axis=1)
    arguments = *quantize_rows(rows, SPANS), np.arange(30), SPANS, np.array(blocks)
    for index, expected in enumerate(cdist(selected, selected, "sqeuclidean")):
        distances = compute_distances(*quantize_rows(rows[index : index + 1], SPANS), *arguments)
        tolerances = 1e-4 * (squared_lengths + squared_lengths[index])
        assert (np.abs(distances - expected) <= tolerances).all()


def test_kernel_matrix_is_positive_semidefinite_with_near_duplicates():
    rng = np.random.default_rng(0)
    rows = (0.03 * rng.normal(size=1000) + 1e-5 * rng.normal(size=(40, 1000))).astype(np.float32)
    arguments = *quantize_rows(rows, SPANS), np.arange(40), SPANS, np.arange(3)
    matrix = compute_kernel_matrix(*arguments, np.zeros((0, 0), np.float32))
    assert np.linalg.eigvalsh(matrix).min() > -1e-5
    cache = np.zeros((40, 40), np.float32)
    for _ in range(2):
        np.testing.assert_array_equal(compute_kernel_matrix(*arguments, cache), matrix)
