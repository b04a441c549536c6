"""An object's principal axes, with signs determined by the points alone."""

import numpy as np

from orec_sim.contracts import Array
from orec_sim.utils.jit import Float, inline, kernel


def compute_principal_coordinates(points: Array) -> tuple[Array, Array]:
    """Express (n, 3) points in their principal axes, regardless of their pose and order.

    The origin is the centroid. X and Y are the first two principal axes and Z = X × Y. The two
    axes with the greatest skewness point towards the longer tail, and the third follows from
    right-handedness.

    Returns:
        The (3, n) float32 coordinates, and the (3, 3) axes as rows.
    """
    xyz, scatter = _center_points(points)
    axes = np.linalg.eigh(scatter)[1].T[::-1].copy()  # In a kernel, eigh takes seconds to compile.
    _rotate_to_axes(xyz, axes)
    return xyz, axes


@kernel
def _center_points(points: Array) -> tuple[Array, Array]:
    """Return the (3, n) points relative to their centroid, and their (3, 3) scatter matrix."""
    xyz = np.empty((3, len(points)), np.float32)
    scatter = np.empty((3, 3))
    for i in range(len(points)):
        for axis in range(3):
            xyz[axis, i] = points[i, axis]
    for axis in range(3):
        values = xyz[axis]
        total = 0.0
        for i in range(len(values)):
            total += values[i]
        mean = total / len(values)
        for i in range(len(values)):
            values[i] -= mean
        for other_axis in range(axis + 1):
            other_values = xyz[other_axis]
            total = 0.0
            for i in range(len(values)):
                total += np.float64(values[i]) * other_values[i]
            scatter[axis, other_axis] = scatter[other_axis, axis] = total
    return xyz, scatter


@kernel
def _rotate_to_axes(xyz: Array, axes: Array) -> None:
    """Set the third axis and the signs of `axes`, and rotate `xyz` into them, both in place."""
    x = xyz[0]
    y = xyz[1]
    z = xyz[2]
    for i in range(3):
        j = (i + 1) % 3
        k = (i + 2) % 3
        axes[2, i] = axes[0, j] * axes[1, k] - axes[0, k] * axes[1, j]
    ax, ay, az = _to_float32(axes[0])
    bx, by, bz = _to_float32(axes[1])
    cx, cy, cz = _to_float32(axes[2])
    for i in range(len(x)):
        px = x[i]
        py = y[i]
        pz = z[i]
        x[i] = ax * px + ay * py + az * pz
        y[i] = bx * px + by * py + bz * pz
        z[i] = cx * px + cy * py + cz * pz

    skewness = (_compute_skewness(x), _compute_skewness(y), _compute_skewness(z))
    min_skew_axis = 0
    for axis in range(3):
        if abs(skewness[axis]) < abs(skewness[min_skew_axis]):
            min_skew_axis = axis
    is_mirrored = (skewness[0] < 0) ^ (skewness[1] < 0) ^ (skewness[2] < 0)
    for axis in range(3):
        if (skewness[axis] < 0) ^ (is_mirrored and axis == min_skew_axis):
            values = xyz[axis]
            for i in range(3):
                axes[axis, i] = -axes[axis, i]
            for i in range(len(values)):
                values[i] = -values[i]


@inline
def _to_float32(axis: Array) -> tuple[Float, Float, Float]:
    return np.float32(axis[0]), np.float32(axis[1]), np.float32(axis[2])


@inline
def _compute_skewness(values: Array) -> float:
    second_moment = third_moment = 0.0
    for i in range(len(values)):
        value = np.float64(values[i])
        second_moment += value * value
        third_moment += value * value * value
    # The variance floor keeps rounding noise across a flat object from counting as skewness.
    return third_moment / (second_moment + 1e-10 * len(values)) ** 1.5
