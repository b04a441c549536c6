"""Outlier-resistant estimates of a point cloud's position, size and density."""

from typing import NamedTuple

import numpy as np

from orec_sim.contracts import Array
from orec_sim.utils.jit import kernel

_SAMPLE_SIZE = 1024
_PROBE_COUNT = 24
_GOLDEN_RATIO = (5**0.5 - 1) / 2
_LOW_DISCREPANCY_SEQUENCE = np.arange(4096) * _GOLDEN_RATIO % 1  # Any prefix covers [0, 1) evenly.


class CloudStatistics(NamedTuple):
    """Robust statistics of a point cloud, in the units of its points."""

    center: Array  # (3,) per-axis median
    size: float  # approximate width, even if nearly half of the points are outliers
    radius: float  # 90th percentile of the distance to the center, unless more are outliers
    spacing: float  # distance between neighboring points of a surface


def subsample_points(points: Array, count: int) -> Array:
    """Select at most `count` rows (up to 4,096), spread evenly over the indices of `points`."""
    if len(points) <= count:
        return points
    return points.take((_LOW_DISCREPANCY_SEQUENCE[:count] * len(points)).astype(np.intp), axis=0)


def compute_cloud_statistics(points: Array) -> CloudStatistics:
    """Estimate the robust statistics of (n, 3) points from a subsample."""
    xyz = np.ascontiguousarray(subsample_points(points, _SAMPLE_SIZE).T)
    count = xyz.shape[1]
    sorted_xyz = np.sort(xyz, axis=1)
    median = sorted_xyz[:, count // 2]
    distances = np.sqrt(np.sort(np.square(xyz - median[:, None]).sum(axis=0)))
    robust_width = 3 * float(distances[count // 2])
    radius = min(float(distances[count * 9 // 10]), robust_width) or float(distances[-1])
    sample_spacing = _estimate_spacing(xyz.astype(np.float32, copy=False), radius)
    return CloudStatistics(
        center=median.astype(float),
        size=min(robust_width, float((sorted_xyz[:, -1] - sorted_xyz[:, 0]).max())),
        radius=radius,
        spacing=sample_spacing * (count / len(points)) ** 0.5,
    )


@kernel
def _estimate_spacing(xyz: Array, radius: float) -> float:
    """Estimate the point spacing from the neighbor counts in small balls around probe points."""
    count = xyz.shape[1]
    spacing = 2 * radius / np.sqrt(count)
    for _ in range(2):
        squared_radius = np.float32((3 * spacing) ** 2)
        neighbor_count = 0
        for probe in range(_PROBE_COUNT):
            x, y, z = xyz[:, probe * count // _PROBE_COUNT]
            for i in range(count):
                dx = xyz[0, i] - x
                dy = xyz[1, i] - y
                dz = xyz[2, i] - z
                neighbor_count += dx * dx + dy * dy + dz * dz <= squared_radius
        spacing = np.sqrt(np.pi * squared_radius * _PROBE_COUNT / max(neighbor_count, 1))
    return spacing
