"""Surface normals, as the least principal axis of each point's neighbors within a radius."""

from typing import Annotated

import numpy as np
from annotated_types import Interval

from orec_sim.clouds.geometry.voxels import X_STRIDE, Y_STRIDE, voxelize
from orec_sim.contracts import Array, Cloud
from orec_sim.utils.jit import Float, Int, inline, kernel
from orec_sim.utils.seeds import create_rng
from orec_sim.utils.simd import LANE_COUNT, broadcast, keep_below, load, store

_MAX_POINTS = 20_000  # the cost is quadratic in the point density
_VOXELS_PER_RADIUS = 2
_SLAB_COUNT = 2 * _VOXELS_PER_RADIUS + 1
_MAX_SPARSE_DENSITY = 16  # points per occupied voxel

Radius = Annotated[float, Interval(ge=1e-4, le=10)]


def get_normal_viewpoint(
    cloud: Cloud, overrides: tuple[float | None, ...] = (None,) * 3
) -> tuple[Array, bool]:
    """Return the point that orients a cloud's normals, and whether they face away from it.

    Args:
        cloud: Gives the sensor position, or an interior point if that position is unknown.
        overrides: Replacements for the sensor's x, y and z. None keeps a coordinate.
    """
    if cloud.inside is not None and overrides == (None,) * 3:
        return cloud.inside, True
    coordinates = zip(cloud.sensor_pose[:3, 3].tolist(), overrides, strict=True)
    return np.array([old if new is None else new for old, new in coordinates], float), False


def estimate_normals(
    points: Array, radius: float, viewpoint: Array, faces_away: bool = False
) -> tuple[Array, Array]:
    """Estimate unit normals. Above 20,000 points, a fixed random subset of 20,000 is used.

    Args:
        points: (n, 3) metres.
        radius: The neighborhood radius in metres.
        viewpoint: The (3,) point that the normals face.
        faces_away: Whether the normals face away from `viewpoint` instead.

    Returns:
        The reordered points and their normals, both (3, m) float32. A point with fewer than three
        neighbors, itself included, has a zero normal.
    """
    if len(points) > _MAX_POINTS:
        points = points[create_rng("normals").choice(len(points), _MAX_POINTS, replace=False)]
    _, xyz, starts, keys, centroids = voxelize(points, radius / _VOXELS_PER_RADIUS)
    if len(points) <= _MAX_SPARSE_DENSITY * len(keys):
        padded_xyz = np.hstack([xyz, np.zeros((3, LANE_COUNT), np.float32)])
        moments = _compute_sparse_moments(padded_xyz, starts, keys, np.float32(radius))
    else:
        moments = _compute_dense_moments(xyz, starts, keys, centroids, np.float32(radius))
    normals = _solve_normals(moments, xyz, viewpoint)
    return xyz, -normals if faces_away else normals


@kernel
def _compute_sparse_moments(xyz: Array, starts: Array, keys: Array, radius: Float) -> Array:
    """Return the moments of `_compute_dense_moments`, each relative to its own point.

    Up to eight consecutive points of an x-slab meet each candidate neighbor together, one in each
    lane. `xyz` and the result have eight columns of padding.
    """
    width = xyz.shape[1]
    moments = np.empty((10, width), np.float32)
    candidates = np.empty(width, np.uint32)
    cursors = np.zeros((_SLAB_COUNT, 2), np.int64)
    first = voxel = 0
    while voxel < len(keys):
        last_voxel = voxel
        while (
            starts[last_voxel + 1] < min(first + LANE_COUNT, starts[len(keys)])
            and keys[last_voxel + 1] // X_STRIDE == keys[voxel] // X_STRIDE
        ):
            last_voxel += 1
        stop = min(first + LANE_COUNT, starts[last_voxel + 1])
        min_z = max_z = xyz[2, first]
        for i in range(np.uint64(first), np.uint64(stop)):
            min_z = min(min_z, xyz[2, i])
            max_z = max(max_z, xyz[2, i])
        candidate_count = np.uint64(0)
        for slab in range(_SLAB_COUNT):
            low, high = _find_candidates(keys, cursors, slab, keys[voxel], keys[last_voxel])
            for j in range(np.uint64(starts[low]), np.uint64(starts[high])):
                candidates[candidate_count] = j
                candidate_count += np.uint64(max(min_z - xyz[2, j], xyz[2, j] - max_z) <= radius)

        qx = load(xyz, first)
        qy = load(xyz, width + first)
        qz = load(xyz, 2 * width + first)
        n = sx = sy = sz = xx = xy = xz = yy = yz = zz = broadcast(np.float32(0))
        for index in range(candidate_count):
            x = xyz[0, candidates[index]] - qx
            y = xyz[1, candidates[index]] - qy
            z = xyz[2, candidates[index]] - qz
            squared = x * x + y * y + z * z
            x = keep_below(x, squared, radius * radius)
            y = keep_below(y, squared, radius * radius)
            z = keep_below(z, squared, radius * radius)
            n += keep_below(broadcast(np.float32(1)), squared, radius * radius)
            sx += x
            sy += y
            sz += z
            xx += x * x
            xy += x * y
            xz += x * z
            yy += y * y
            yz += y * z
            zz += z * z
        for term, sums in enumerate((n, sx, sy, sz, xx, xy, xz, yy, yz, zz)):
            store(moments, term * width + first, sums)
        first = stop
        voxel = last_voxel + (stop == starts[last_voxel + 1])
    return moments


@kernel
def _compute_dense_moments(
    xyz: Array, starts: Array, keys: Array, centroids: Array, radius: Float
) -> Array:
    """Return (10, n): each neighborhood's count and sums of x, y, z, xx, xy, xz, yy, yz and zz.

    The points of one voxel have most neighbors in common. That core is summed once, and only the
    boundary shell is tested per point. Coordinates are relative to the voxel's centroid, which
    keeps float32 accurate.
    """
    count = xyz.shape[1]
    moments = np.empty((10, count), np.float32)
    shell = np.empty((3, count + LANE_COUNT), np.float32)
    core = np.empty_like(shell)
    cursors = np.zeros((_SLAB_COUNT, 2), np.int64)
    zero = np.float32(0)
    for voxel in range(len(keys)):
        centroid = (centroids[voxel, 0], centroids[voxel, 1], centroids[voxel, 2])
        max_squared: Float = zero
        for i in range(starts[voxel], starts[voxel + 1]):
            x, y, z = _get_offset(xyz, i, centroid)
            max_squared = max(max_squared, _sum_squares(x, y, z))
        voxel_radius = np.float32(np.sqrt(max_squared) * 1.001 + radius * 1e-4)
        inner_squared = (radius - voxel_radius) * (radius - voxel_radius)
        outer_squared = (radius + voxel_radius) * (radius + voxel_radius)

        core_size = shell_size = np.uint64(0)
        for slab in range(_SLAB_COUNT):
            start, stop = _find_candidates(keys, cursors, slab, keys[voxel], keys[voxel])
            for j in range(np.uint64(starts[start]), np.uint64(starts[stop])):
                x, y, z = _get_offset(xyz, j, centroid)
                squared = _sum_squares(x, y, z)
                # Branchless appends, since a branch here is mispredicted.
                core[0, core_size] = shell[0, shell_size] = x
                core[1, core_size] = shell[1, shell_size] = y
                core[2, core_size] = shell[2, shell_size] = z
                core_size += np.uint64(squared < inner_squared)
                shell_size += np.uint64((squared >= inner_squared) & (squared <= outer_squared))

        padded_size = _pad_points(core, core_size, radius)
        core_moments = _sum_moments(core, padded_size, zero, zero, zero, radius)
        padded_size = _pad_points(shell, shell_size, radius)
        for i in range(starts[voxel], starts[voxel + 1]):
            x, y, z = _get_offset(xyz, i, centroid)
            shell_moments = _sum_moments(shell, padded_size, x, y, z, radius)
            for term in range(10):
                moments[term, i] = core_moments[term] + shell_moments[term]
    return moments


@inline
def _get_offset(xyz: Array, index: Int, origin: tuple[Float, ...]) -> tuple[Float, Float, Float]:
    return xyz[0, index] - origin[0], xyz[1, index] - origin[1], xyz[2, index] - origin[2]


@inline
def _sum_squares(x: Float, y: Float, z: Float) -> Float:
    return x * x + y * y + z * z


@inline
def _find_candidates(
    keys: Array, cursors: Array, slab: Int, first_key: Int, last_key: Int
) -> tuple[Int, Int]:
    """Return the range of voxels in one nearby x-slab whose y is near that of the two keys.

    The keys ascend from call to call, so each slab's two `cursors` only move forward.
    """
    offset = (slab - _VOXELS_PER_RADIUS) * X_STRIDE
    min_key = (first_key // Y_STRIDE - _VOXELS_PER_RADIUS) * Y_STRIDE + offset
    max_key = (last_key // Y_STRIDE + _VOXELS_PER_RADIUS + 1) * Y_STRIDE + offset
    for end, key in enumerate((min_key, max_key)):
        cursor = np.uint64(cursors[slab, end])
        while cursor < np.uint64(len(keys)) and keys[cursor] < key:
            cursor += np.uint64(1)
        cursors[slab, end] = cursor
    return cursors[slab, 0], cursors[slab, 1]


@inline
def _pad_points(points: Array, count: np.uint64, radius: Float) -> Int:
    """Pad to a multiple of the SIMD width with points outside `radius`, and return the new size."""
    padded_count = (np.int64(count) + LANE_COUNT - 1) // LANE_COUNT * LANE_COUNT
    for i in range(np.int64(count), padded_count):
        points[0, i] = points[1, i] = points[2, i] = 4 * radius
    return int(padded_count)


@inline
def _sum_moments(
    points: Array, count: Int, qx: Float, qy: Float, qz: Float, radius: Float
) -> tuple[Float, ...]:
    """Sum the ten moments of the points within `radius` of (qx, qy, qz)."""
    n = sx = sy = sz = xx = xy = xz = yy = yz = zz = np.float32(0)
    for j in range(count):
        x = points[0, j]
        y = points[1, j]
        z = points[2, j]
        weight = np.float32(_sum_squares(x - qx, y - qy, z - qz) < radius * radius)
        wx = weight * x
        wy = weight * y
        wz = weight * z
        n += weight
        sx += wx
        sy += wy
        sz += wz
        xx += wx * x
        xy += wx * y
        xz += wx * z
        yy += wy * y
        yz += wy * z
        zz += wz * z
    return n, sx, sy, sz, xx, xy, xz, yy, yz, zz


@kernel
def _solve_normals(moments: Array, xyz: Array, viewpoint: Array) -> Array:
    """Return the (3, n) least eigenvectors of the covariances, oriented towards `viewpoint`."""
    count = xyz.shape[1]
    nx = np.empty(count, np.float32)
    ny = np.empty(count, np.float32)
    nz = np.empty(count, np.float32)
    vx, vy, vz = viewpoint
    for i in range(count):
        n = np.float64(moments[0, i])
        x = np.float64(moments[1, i])
        y = np.float64(moments[2, i])
        z = np.float64(moments[3, i])
        xx = moments[4, i] * n - x * x
        xy = moments[5, i] * n - x * y
        xz = moments[6, i] * n - x * z
        yy = moments[7, i] * n - y * y
        yz = moments[8, i] * n - y * z
        zz = moments[9, i] * n - z * z
        s = 1 / max(xx + yy + zz, 1e-30)  # Normalizes the trace.
        x, y, z = _compute_smallest_eigenvector(xx * s, xy * s, xz * s, yy * s, yz * s, zz * s)
        length = np.sqrt(_sum_squares(x, y, z))
        alignment = (vx - xyz[0, i]) * x + (vy - xyz[1, i]) * y + (vz - xyz[2, i]) * z
        scale = (-1 if alignment < 0 else 1) / length if (n >= 3) & (length > 0) else 0.0
        nx[i] = x * scale
        ny[i] = y * scale
        nz[i] = z * scale
    return np.stack((nx, ny, nz))


@inline
def _compute_smallest_eigenvector(
    xx: Float, xy: Float, xz: Float, yy: Float, yz: Float, zz: Float
) -> tuple[Float, Float, Float]:
    """Solve a covariance with trace 1. Unlike the trigonometric formula, this vectorizes."""
    minors = xx * yy + xx * zz + yy * zz - xy * xy - xz * xz - yz * yz
    determinant = xx * (yy * zz - yz * yz) - xy * (xy * zz - yz * xz) + xz * (xy * yz - yy * xz)
    root = 0.0
    for _ in range(4):  # Laguerre's method converges cubically to the least root from below.
        value = ((root - 1) * root + minors) * root - determinant
        slope = (3 * root - 2) * root + minors
        radical = np.sqrt(max(4 * slope * slope - 6 * value * (6 * root - 2), 0.0))
        root -= 3 * value / max(slope + radical, 1e-12)
    return _compute_null_vector(xx - root, xy, xz, yy - root, yz, zz - root)


@inline
def _compute_null_vector(
    xx: Float, xy: Float, xz: Float, yy: Float, yz: Float, zz: Float
) -> tuple[Float, Float, Float]:
    """Return the longest cross product of two rows of a symmetric matrix of rank 2."""
    ax = yy * zz - yz * yz
    ay = xz * yz - xy * zz
    az = xy * yz - xz * yy
    by = xx * zz - xz * xz
    bz = xy * xz - xx * yz
    cz = xx * yy - xy * xy
    use_a = (ax >= by) & (ax >= cz)
    use_b = by >= cz
    return (
        ax if use_a else ay if use_b else az,
        ay if use_a else by if use_b else bz,
        az if use_a else bz if use_b else cz,
    )
