"""VFH, the Viewpoint Feature Histogram (Rusu, Bradski, Thibaux, Hsu, 2010), as PCL defines it."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from orec_sim.contracts import Array, Cloud, Kind
from orec_sim.contracts.base_classes import DescriptorBase
from orec_sim.features.descriptors.normals import Radius, estimate_normals, get_normal_viewpoint
from orec_sim.utils.jit import inline, kernel

_ANGLE_BINS = 45
_VIEWPOINT_BINS = 128
_VIEWPOINT_OFFSET = 4 * _ANGLE_BINS  # PCL reserves a fourth block for distance, and leaves it empty

_Vector3 = tuple[float, float, float]


@dataclass(frozen=True)
class Vfh(DescriptorBase):
    """How the normals lie relative to their mean and to the direction of the viewpoint."""

    radius: Radius = 0.03  # of the neighborhood for normal estimation, in metres
    vx: float | None = None  # the viewpoint, which defaults to the cloud's sensor position
    vy: float | None = None
    vz: float | None = None
    kind: ClassVar[Kind] = "histogram"
    is_quick: ClassVar[bool] = True

    def describe(self, cloud: Cloud) -> Array:
        """Return the (308,) histogram of the points that have a normal."""
        viewpoint, faces_away = get_normal_viewpoint(cloud, (self.vx, self.vy, self.vz))
        xyz, normals = estimate_normals(cloud.points, self.radius, viewpoint, faces_away)
        return _compute_histogram(xyz, normals, viewpoint)


@kernel
def _compute_histogram(xyz: Array, normals: Array, viewpoint: Array) -> Array:
    cx, cy, cz = _compute_mean(xyz, xyz.shape[1])
    has_normal = (normals[0] != 0) | (normals[1] != 0) | (normals[2] != 0)
    normal_count = has_normal.sum()
    histogram = np.zeros(_VIEWPOINT_OFFSET + _VIEWPOINT_BINS)
    if normal_count == 0:  # A cloud too sparse for any normal uses a bin that is otherwise empty.
        histogram[3 * _ANGLE_BINS] = 1
        return histogram.astype(np.float32)
    # PCL does not normalize the mean normal, and the angles depend on that.
    mean_normal = _compute_mean(normals, normal_count)
    to_viewpoint = (viewpoint[0] - cx, viewpoint[1] - cy, viewpoint[2] - cz)
    # PCL includes the centroid's homogeneous 1 in this norm, so the direction is not a unit vector.
    viewpoint_norm = np.sqrt(_dot(to_viewpoint, to_viewpoint) + 1)

    for i in range(xyz.shape[1]):
        if not has_normal[i]:
            continue
        normal = (np.float64(normals[0, i]), np.float64(normals[1, i]), np.float64(normals[2, i]))
        alignment = (_dot(normal, to_viewpoint) / viewpoint_norm + 1) / 2
        histogram[_VIEWPOINT_OFFSET + _to_bin(alignment, _VIEWPOINT_BINS)] += 1 / normal_count

        # The Darboux frame's u is the normal that is closer to the line between the two points.
        line = _normalize_vector((xyz[0, i] - cx, xyz[1, i] - cy, xyz[2, i] - cz))
        u = mean_normal
        target: _Vector3 = normal
        if abs(_dot(mean_normal, line)) < abs(_dot(normal, line)):
            u = normal
            target = mean_normal
            line = (-line[0], -line[1], -line[2])
        v = _normalize_vector(_cross(line, u))
        theta = np.arctan2(_dot(_cross(u, v), target), _dot(u, target))
        for block, angle in enumerate((theta, _dot(v, target), _dot(u, line))):
            index = block * _ANGLE_BINS + _to_bin((angle + np.pi) / (2 * np.pi), _ANGLE_BINS)
            histogram[index] += 1 / normal_count
    return (histogram / histogram.sum()).astype(np.float32)


@inline
def _compute_mean(xyz: Array, count: int) -> _Vector3:
    return _sum_float64(xyz[0]) / count, _sum_float64(xyz[1]) / count, _sum_float64(xyz[2]) / count


@inline
def _sum_float64(values: Array) -> float:
    total = 0.0
    for i in range(len(values)):
        total += values[i]
    return total


@inline
def _to_bin(fraction: float, bin_count: int) -> int:
    return min(max(int(fraction * bin_count), 0), bin_count - 1)


@inline
def _dot(a: _Vector3, b: _Vector3) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline
def _cross(a: _Vector3, b: _Vector3) -> _Vector3:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inline
def _normalize_vector(a: _Vector3) -> _Vector3:
    scale = 1 / max(np.sqrt(_dot(a, a)), 1e-30)
    return a[0] * scale, a[1] * scale, a[2] * scale
