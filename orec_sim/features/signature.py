"""Compute the shape signature: four numbers that every view has, whatever its descriptors are.

Memories store signatures and the feature cache holds them, so their definition must not change.
"""

import math

import numpy as np

from orec_sim.contracts import Array, Cloud
from orec_sim.contracts.messages import ShapeSignature
from orec_sim.utils.jit import kernel

_DEPTH_NOISE = 0.0015  # metres; smaller differences in thickness are not measurable
_MIN_SPHERE_ERROR = 0.05
_MIN_VARIANCE = 1e-12  # square metres; keeps a flat or straight cloud finite


def compute_signature(cloud: Cloud) -> ShapeSignature | None:
    """Measure a cloud's size and roundness, which do not depend on its pose.

    Returns:
        The logarithms of the points' standard deviations along the three principal axes, in metres
        and largest first, and the logarithm of the relative error of the best-fitting sphere.
        None for an image without depth.
    """
    if cloud.image is not None:
        return None
    moments = _compute_moments(np.ascontiguousarray(cloud.points, np.float32).ravel())
    variances, axes = np.linalg.eigh(moments[:3, :3])
    variances = np.maximum(variances, _MIN_VARIANCE)
    # On a sphere, the squared distance from the centroid is a linear function of the position.
    explained_variance = ((moments[3, :3] @ axes) ** 2 / variances).sum()
    smallest, middle, largest = variances.tolist()
    residual = math.sqrt(max(moments[3, 3] - explained_variance, 0.0))
    return (
        math.log(math.sqrt(largest) + _DEPTH_NOISE),
        math.log(math.sqrt(middle) + _DEPTH_NOISE),
        math.log(math.sqrt(smallest) + _DEPTH_NOISE),
        math.log(residual / (smallest + middle + largest) + _MIN_SPHERE_ERROR),
    )


@kernel
def _compute_moments(coordinates: Array) -> Array:
    """Return the lower triangle of the (4, 4) covariance of x, y, z and the squared radius.

    `coordinates` holds n points as (3n,).
    """
    count = len(coordinates) // 3
    sum_x = sum_y = sum_z = 0.0
    for i in range(count):
        sum_x += coordinates[3 * i]
        sum_y += coordinates[3 * i + 1]
        sum_z += coordinates[3 * i + 2]
    values = np.empty((4, count))
    for i in range(count):
        x = values[0, i] = coordinates[3 * i] - sum_x / count
        y = values[1, i] = coordinates[3 * i + 1] - sum_y / count
        z = values[2, i] = coordinates[3 * i + 2] - sum_z / count
        values[3, i] = x * x + y * y + z * z
    moments = np.zeros((4, 4))
    for row in range(4):
        for column in range(row + 1):
            total = 0.0
            for i in range(count):
                total += values[row, i] * values[column, i]
            moments[row, column] = total / count
    moments[3, 3] -= (moments[0, 0] + moments[1, 1] + moments[2, 2]) ** 2
    return moments
