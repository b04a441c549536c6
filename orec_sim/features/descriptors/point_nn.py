"""The encoder of Point-NN (Zhang and others, CVPR 2023), a point network without parameters.

The authors divide each stage's offsets by their standard deviation over a batch of 16 shapes. Here
it is that of one shape, so that a vector depends on its cloud alone.
"""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from annotated_types import Interval
from numpy import float32 as f32
from scipy.special import ndtr

from orec_sim.clouds.geometry.cloud_statistics import subsample_points
from orec_sim.contracts import Array, Cloud, Kind
from orec_sim.contracts.base_classes import DescriptorBase
from orec_sim.utils.jit import Float, Int, kernel

_POINT_COUNT = 1024
_MAX_CANDIDATE_COUNT = 8192  # of a large cloud's points, from which those are sampled
_STAGE_COUNT = 4
_FIRST_WIDTH = 72  # channels; each stage doubles them
_MAX_FREQUENCY = 100  # the paper's beta, in radians per unit
_FREQUENCY_RATIO = 1000  # its alpha
_EPSILON = 1e-5


@dataclass(frozen=True)
class PointNn(DescriptorBase):
    """Point-NN: sinusoids of positions, pooled over ever larger neighbourhoods. It needs a pose."""

    neighbors: Annotated[int, Interval(ge=2, le=128)] = 90
    kind: ClassVar[Kind] = "signed"

    def describe(self, cloud: Cloud) -> Array:
        """Return the (1152,) unit vector of `cloud`, once that is fitted to the unit sphere."""
        points = subsample_points(cloud.points, _MAX_CANDIDATE_COUNT).astype(f32)
        points -= points.mean(axis=0)
        radii = np.linalg.norm(points, axis=1)
        # Each prefix of this order is the farthest-point sample of every longer one.
        order = _sort_by_farthest_point(points.T.copy(), radii.argmax(), _POINT_COUNT)
        points = points[order] / radii.max()
        features = _interleave(*_compute_sinusoids(points, _FIRST_WIDTH))
        for _ in range(_STAGE_COUNT):
            features = _encode_stage(points[: len(features)], features, self.neighbors)
        vector = features.max(axis=0) + features.mean(axis=0)
        return vector / np.linalg.norm(vector)


def _encode_stage(points: Array, features: Array, neighbor_count: int) -> Array:
    """Map the (n, c) `features` of (n, 3) `points` to (n / 2, 2c) at the first half of them."""
    centers = points[: (len(points) + 1) // 2]
    count = min(neighbor_count, len(points))
    distances = np.square(points).sum(axis=1) - 2 * centers @ points.T
    neighbors = distances.argpartition(count - 1, axis=1)[:, :count].copy()
    scaled_points = points / f32(_compute_offset_deviation(points, neighbors) + _EPSILON)
    sines, cosines = _compute_sinusoids(scaled_points, 2 * features.shape[1])
    pooled = _pool_neighbors(
        features,
        f32(1 / (_compute_offset_deviation(features, neighbors) + _EPSILON)),
        neighbors,
        _interleave(sines, cosines),
        _interleave(cosines, -sines),
    )
    return pooled * ndtr(pooled)  # GELU


def _compute_sinusoids(points: Array, width: int) -> tuple[Array, Array]:
    """Return the (n, width / 2) sines and cosines of each coordinate at each frequency."""
    frequency_count = width // 6
    exponents = np.arange(frequency_count, dtype=f32) / frequency_count
    angles = points[:, :, None] * (_MAX_FREQUENCY / _FREQUENCY_RATIO**exponents)
    angles = angles.reshape(len(points), -1)
    return np.sin(angles), np.cos(angles)


def _interleave(even_columns: Array, odd_columns: Array) -> Array:
    return np.stack([even_columns, odd_columns], axis=2).reshape(len(even_columns), -1)


@kernel
def _sort_by_farthest_point(xyz: Array, first: Int, max_count: int) -> Array:
    """Return indices into the (3, n) `xyz`, each the farthest from all before it."""
    order = np.empty(min(max_count, xyz.shape[1]), np.int64)
    distances = np.full(xyz.shape[1], np.inf, f32)
    index = first
    for rank in range(len(order)):
        order[rank] = index
        x, y, z = xyz[0, index], xyz[1, index], xyz[2, index]
        for i in range(len(distances)):
            dx, dy, dz = xyz[0, i] - x, xyz[1, i] - y, xyz[2, i] - z
            distances[i] = min(distances[i], dx * dx + dy * dy + dz * dz)
        index = distances.view(np.int32).argmax()  # Non-negative floats sort like their bits.
    return order


@kernel
def _compute_offset_deviation(rows: Array, neighbors: Array) -> float:
    """Return the standard deviation of all entries of rows[neighbors[i]] − rows[i]."""
    total: Float = 0.0
    squared_total: Float = 0.0
    for center in range(len(neighbors)):
        for neighbor in neighbors[center]:
            offset_sum = squared_sum = f32(0)
            for column in range(rows.shape[1]):
                offset = rows[neighbor, column] - rows[center, column]
                offset_sum += offset
                squared_sum += offset * offset
            total += offset_sum
            squared_total += squared_sum
    count = neighbors.size * rows.shape[1]
    return float(np.sqrt(max(squared_total / count - (total / count) ** 2, 0.0)))


@kernel
def _pool_neighbors(
    features: Array, scale: Float, neighbors: Array, codes: Array, shifted_codes: Array
) -> Array:
    """Return the maximum plus the mean of (feature + code) × code over each neighbourhood.

    The code of an offset follows from those of its two ends by the angle difference identities.

    Args:
        features: (n, c).
        scale: Multiplies the differences between features.
        neighbors: (m, k) indices for the first m points.
        codes: (n, 2c) sines and cosines in turn.
        shifted_codes: The same, a quarter of a period later.
    """
    width = features.shape[1]
    pooled = np.empty((len(neighbors), 2 * width), f32)
    sines = np.empty(2 * width, f32)
    cosines = np.empty(2 * width, f32)
    inputs = np.empty(2 * width, f32)
    for center in range(len(neighbors)):
        for column in range(2 * width):
            sines[column] = codes[center, column & -2]
            cosines[column] = codes[center, column | 1]
            inputs[column] = features[center, column % width]
        maxima = np.full(2 * width, -np.inf, f32)
        sums = np.zeros(2 * width, f32)
        for neighbor in neighbors[center]:
            for column in range(width):
                inputs[column] = (features[neighbor, column] - features[center, column]) * scale
            for column in range(2 * width):
                code = codes[neighbor, column] * cosines[column]
                code -= shifted_codes[neighbor, column] * sines[column]
                value = (inputs[column] + code) * code
                maxima[column] = value if value > maxima[column] else maxima[column]
                sums[column] += value
        for column in range(2 * width):
            pooled[center, column] = maxima[column] + sums[column] / neighbors.shape[1]
    return pooled
