"""Voxel grouping, against NumPy's."""

import numpy as np
import pytest

from orec_sim.clouds.geometry.voxels import compute_voxel_centroids, voxelize


@pytest.mark.parametrize("outlier", [0, 1000], ids=["small grid", "huge grid"])
def test_points_are_grouped_as_numpy_groups_them(outlier):
    points = np.random.default_rng(0).normal(size=(500, 3)).astype(np.float32)
    points[7] += outlier
    _, ranks, counts = np.unique(
        np.floor(2 * points), axis=0, return_inverse=True, return_counts=True
    )
    voxels = voxelize(points, 0.5)
    assert np.array_equal(voxels.order, ranks.argsort(kind="stable"))
    assert np.array_equal(voxels.xyz.T, points[voxels.order])
    assert np.array_equal(np.diff(voxels.starts), counts)
    assert (np.diff(voxels.keys) > 0).all()
    expected = [points[ranks == rank].mean(axis=0) for rank in range(len(counts))]
    assert np.allclose(compute_voxel_centroids(points, 0.5), expected, atol=1e-6)
