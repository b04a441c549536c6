"""Recovery, by colour, of the parts of objects that lie within the noise of their support.

A knife's blade or a pan's bottom is a few millimetres high, and is removed with the table.
"""

import cv2
import numpy as np

from orec_sim.clouds.geometry.cloud_statistics import subsample_points
from orec_sim.clouds.preprocessing.footprints import Footprints
from orec_sim.clouds.preprocessing.plane_outlines import select_surface_points
from orec_sim.contracts import Array

_COLOR_SAMPLE_COUNT = 32
_MIN_COLOR_DISTANCE = 0.22  # from the support, between logarithms of RGB
# Lengths in metres.
_MAX_MEDIAN_HEIGHT = 0.045  # of an object that may have such parts
_REACH = 0.08  # of a flat part, beyond the object's bounding rectangle
_RING_WIDTH = 0.03  # further out, where the support's colours are sampled
_CELL_SIZE = 0.004


def add_flat_parts(
    objects: list[Array], footprints: Footprints, points: Array, colors: Array
) -> list[Array]:
    """Extend each low object by the connected points of its support that have another colour.

    Args:
        objects: The indices in the frame of each object's points.
        footprints: The clusters from which they come.
        points: The (n, 3) points of the frame.
        colors: Their (n, 3) uint8 colours.
    """
    surface = footprints.surface
    samples = [surface.transform_points(points[subsample_points(i, 400)]) for i in objects]
    low_indices = [i for i, s in enumerate(samples) if np.median(s[:, 2]) < _MAX_MEDIAN_HEIGHT]
    if not low_indices:
        return objects
    margin = _REACH + _RING_WIDTH
    all_uv = np.concatenate([samples[index][:, :2] for index in low_indices])
    bounds = np.array([all_uv.min(axis=0) - margin, all_uv.max(axis=0) + margin])
    indices, coordinates = select_surface_points(surface, points, bounds)
    u, v = np.ascontiguousarray(coordinates[:, :2].T)
    is_free = np.ones(len(indices), bool)
    extended = list(objects)
    for index in low_indices:
        (left, front), (right, back) = np.quantile(samples[index][:, :2], (0, 1), axis=0)
        distances = np.maximum(np.maximum(left - u, u - right), np.maximum(front - v, v - back))
        ring = np.flatnonzero((distances >= _REACH) & (distances < margin))
        near = np.flatnonzero((distances < _REACH) & is_free)
        if len(ring) < _COLOR_SAMPLE_COUNT or not len(near):
            continue
        support_colors = colors[indices[subsample_points(ring, _COLOR_SAMPLE_COUNT)]]
        near = near[_is_distinct(colors.take(indices[near], axis=0), support_colors)]
        # A print on the table lies in its plane, whereas a part is above it on average.
        near = near[_is_connected(coordinates[near], samples[index], surface.plane.roughness)]
        is_free[near] = False
        extended[index] = np.concatenate([objects[index], indices[near]])
    return extended


def _is_distinct(colors: Array, support_colors: Array) -> Array:
    """Return whether each of (n, 3) `colors` is unlike the support, and unlike a shadow on it."""
    log_support = np.log(support_colors + np.float32(10))
    offsets = np.log(colors + np.float32(10)) - np.median(log_support, axis=0)
    mean = np.full(3, 1 / 3, np.float32)
    brightening = offsets @ mean
    chroma_distances = np.abs(offsets - brightening[:, None]) @ (3 * mean)
    spread = 2 * log_support.std(axis=0).mean()
    is_brighter = brightening > _MIN_COLOR_DISTANCE + spread
    return is_brighter | (
        chroma_distances > _MIN_COLOR_DISTANCE + spread + 0.2 * np.abs(brightening)
    )


def _is_connected(candidates: Array, sample: Array, min_height: float) -> Array:
    """Return whether each candidate is in a raised component that adjoins the object's `sample`."""
    uv = np.concatenate([candidates[:, :2], sample[:, :2]])
    cells = ((uv - uv.min(axis=0)) / _CELL_SIZE).astype(int).T
    candidate_cells = cells[:, : len(candidates)]
    grid = np.zeros(cells.max(axis=1) + 1, np.uint8)
    is_object = grid.copy()
    grid[*candidate_cells] = 1
    is_object[*cells[:, len(candidates) :]] = 1
    components = cv2.connectedComponents(grid)[1][*candidate_cells]
    is_adjacent = cv2.dilate(is_object, np.ones((5, 5)))[*candidate_cells]
    is_raised = np.bincount(components, candidates[:, 2] - min_height) > 0
    return (is_raised & (np.bincount(components, is_adjacent) > 0))[components]
