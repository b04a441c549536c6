"""The statistics of merged regions."""

import numpy as np

from orec_sim.clouds.preprocessing.clutter.patches import Patches, find_patches
from orec_sim.clouds.preprocessing.clutter.range_images import create_range_image
from orec_sim.clouds.preprocessing.clutter.regions import measure_patches


def test_merged_statistics_equal_those_measured_on_merged_labels():
    u, v = np.mgrid[0:0.3:0.0015, 0:0.1:0.0015].reshape(2, -1)
    steps = np.column_stack([u, v, 0.02 + 0.03 * (u // 0.1)]).astype(np.float32)
    image = create_range_image(steps, np.zeros(steps.shape, np.uint8), np.array([0.15, 0.05, 1]))
    patches = find_patches(image)
    assert len(patches.sample_cells) == 3
    cell_clusters = np.zeros(image.depths.size, np.int32)
    merged = measure_patches(image, patches, cell_clusters, 1).merge(np.array([0, 1, 1]))
    labels = np.array([0, 1, 1, -1], np.int32)[patches.labels]
    expected = measure_patches(image, Patches(labels, patches.sample_cells[:2]), cell_clusters, 1)
    np.testing.assert_allclose(merged.moments, expected.moments, atol=1e-6)
    np.testing.assert_array_equal(merged.extents, expected.extents)
    np.testing.assert_allclose(merged.boundaries[0, 1], expected.boundaries[0, 1], atol=1e-3)
