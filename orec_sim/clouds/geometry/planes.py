"""Plane detection in a point cloud, by RANSAC followed by least squares."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from orec_sim.clouds.geometry.cloud_statistics import subsample_points
from orec_sim.contracts import Array
from orec_sim.utils.jit import kernel

INLIER_TOLERANCE = 0.006  # metres
_UNDERSIDE_DEPTH = 0.1  # metres below a hypothesis within which points count against it
_SAMPLE_SIZE = 2500
_HYPOTHESIS_COUNT = 240
_POINTS_PER_HYPOTHESIS = 24
_MIN_INLIER_FRACTION = 0.025  # for every plane except the first
_MAD_TO_SIGMA = 1.48
_ANGLES = np.linspace(0, 2 * np.pi, 32, endpoint=False)
PLANAR_DIRECTIONS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])  # (32, 2) unit vectors


class Plane(NamedTuple):
    """The plane of the points p for which p · normal + offset = 0."""

    normal: Array  # (3,) unit vector that points to the sensor's side
    offset: float  # metres
    roughness: float  # standard deviation of the inliers' heights, in metres

    def compute_heights(self, points: Array) -> Array:
        """Return the signed distances in metres of (..., 3) points above the plane."""
        return points @ self.normal.astype(np.float32) + np.float32(self.offset)


def fit_dominant_plane(points: Array, sensor_position: Array | None = None) -> Plane:
    """Fit the largest plane in (n, 3) points. `sensor_position` defaults to the origin."""
    return next(find_planes(points, np.zeros(3) if sensor_position is None else sensor_position))


def find_planes(points: Array, sensor_position: Array) -> Iterator[Plane]:
    """Yield the planes in (n, 3) points, largest first, with normals that face the sensor.

    Each plane is fitted to points that belong to no earlier plane.
    """
    sample = subsample_points(points, _SAMPLE_SIZE).astype(float)
    sensor_position = np.array(sensor_position, float)
    inlier_masks, underside_counts = _evaluate_hypotheses(
        np.ascontiguousarray(sample.T, np.float32), _draw_indices(len(sample)), sensor_position
    )
    inlier_bits = np.packbits(inlier_masks, axis=1)
    is_unassigned = np.ones(len(sample), bool)
    while True:
        unassigned_bits = inlier_bits & np.packbits(is_unassigned)
        support = np.bitwise_count(unassigned_bits).sum(axis=1, dtype=np.int16)
        # Few points are visible just under a table top, unlike under the top of a book on it.
        inliers = inlier_masks[(support - underside_counts).argmax()] & is_unassigned
        is_first = is_unassigned.all()
        if is_first and inliers.sum() < 3:
            inliers = is_unassigned
        elif not is_first and inliers.sum() < max(_MIN_INLIER_FRACTION * len(sample), 3):
            return
        normal, offset, roughness = _refine_plane(sample, is_unassigned, inliers, sensor_position)
        plane = Plane(normal=normal, offset=offset, roughness=roughness)
        yield plane
        tolerance = max(INLIER_TOLERANCE, 3 * roughness)
        is_unassigned &= ~inliers & (np.abs(plane.compute_heights(sample)) > tolerance)
        if is_unassigned.sum() < 3:
            return


@functools.lru_cache(maxsize=1)
def _draw_indices(point_count: int) -> Array:
    shape = (_HYPOTHESIS_COUNT, _POINTS_PER_HYPOTHESIS)
    return np.random.default_rng(0).integers(point_count, size=shape)


@kernel
def _refine_plane(
    sample: Array, is_unassigned: Array, inliers: Array, sensor_position: Array
) -> tuple[Array, float, float]:
    """Alternate least squares and inlier selection, and return the normal, offset and roughness."""
    for _ in range(3):
        points = sample[inliers]
        centroid = np.zeros(3)
        for i in range(len(points)):
            for axis in range(3):
                centroid[axis] += points[i, axis] / len(points)
        points -= centroid
        normal = np.linalg.eigh(points.T @ points)[1][:, 0].copy()
        residuals = np.abs(sample @ normal - centroid @ normal)
        median_index = len(points) // 2
        roughness = _MAD_TO_SIGMA * np.partition(residuals[inliers], median_index)[median_index]
        inliers = is_unassigned & (residuals <= 3 * roughness + 1e-6)
    normal = normal if (sensor_position - centroid) @ normal > 0 else -normal
    return normal, -(centroid @ normal), roughness


@kernel
def _evaluate_hypotheses(xyz: Array, indices: Array, sensor_position: Array) -> tuple[Array, Array]:
    """Fit a plane through three points of each row of `indices`.

    Three random points rarely all lie on a small table, so two hypotheses in three use the nearest
    candidates to the first point.

    Returns:
        (hypotheses, n) inlier masks, and the number of points just under each plane.
    """
    inlier_masks = np.zeros((len(indices), xyz.shape[1]), np.bool_)
    underside_counts = np.zeros(len(indices), np.int64)
    xs = xyz[0]
    ys = xyz[1]
    zs = xyz[2]
    distances = np.empty(indices.shape[1])
    for hypothesis, candidates in enumerate(indices):
        a = candidates[0]
        for k, b in enumerate(candidates):
            distances[k] = abs(xs[b] - xs[a]) + abs(ys[b] - ys[a]) + abs(zs[b] - zs[a])
        ordered = candidates[np.argsort(distances)] if hypothesis % 3 else candidates
        normal = np.cross(xyz[:, ordered[1]] - xyz[:, a], xyz[:, ordered[2]] - xyz[:, a])
        length = np.sqrt((normal**2).sum())
        length *= np.sign(((sensor_position - xyz[:, a]) * normal).sum() + 1e-30)
        if abs(length) < 1e-12:
            continue
        x, y, z = (normal / length).astype(np.float32)
        offset = x * xs[a] + y * ys[a] + z * zs[a]
        is_inlier = inlier_masks[hypothesis]
        underside_count = 0
        for i in range(len(xs)):
            height = x * xs[i] + y * ys[i] + z * zs[i] - offset
            is_inlier[i] = abs(height) < np.float32(INLIER_TOLERANCE)
            is_below = height < np.float32(-INLIER_TOLERANCE)
            underside_count += is_below & (height > np.float32(-_UNDERSIDE_DEPTH))
        underside_counts[hypothesis] = underside_count
    return inlier_masks, underside_counts
