"""Grouping of points by the cells of a regular voxel grid."""

from typing import NamedTuple

import numpy as np

from orec_sim.contracts import Array
from orec_sim.utils.jit import Float, Int, inline, kernel

# A voxel key packs the x, y and z indices, so neighboring keys differ by sums of these strides.
_AXIS_BITS = 21
X_STRIDE = 1 << 2 * _AXIS_BITS
Y_STRIDE = 1 << _AXIS_BITS
_BORDER = 8  # empty voxels on each side, so that neighbor lookups do not wrap around
_MAX_CELLS_PER_POINT = 1024  # beyond which sorting the points is faster than a bit for each cell


class Voxels(NamedTuple):
    """A cloud of n points, sorted into m occupied voxels."""

    order: Array  # (n,) original point indices, sorted by voxel
    xyz: Array  # (3, n) float32 points in that order
    starts: Array  # (m + 1,) offset of each voxel's first point
    keys: Array  # (m,) ascending voxel keys
    centroids: Array  # (m, 3) float32


def voxelize(points: Array, width: float) -> Voxels:
    """Group (n, 3) points into voxels of side `width`, on a grid with a corner at the origin.

    Within a voxel, points keep their order.
    """
    keys, voxel_indices, voxel_count = _assign_voxels(points, width)
    centroids, counts = _average_points(points, voxel_indices, voxel_count)
    order, xyz, starts = _sort_points(points, voxel_indices, counts)
    return Voxels(
        order=order, xyz=xyz, starts=starts, keys=keys[order[starts[:-1]]], centroids=centroids
    )


def compute_voxel_centroids(points: Array, width: float) -> Array:
    """Return only the `centroids` of `voxelize`."""
    return _average_points(points, *_assign_voxels(points, width)[1:])[0]


def _assign_voxels(points: Array, width: float) -> tuple[Array, Array, int]:
    """Return each point's voxel key, that key's rank among the distinct ones, and their count."""
    keys, cells, cell_count = _compute_keys(np.ravel(points), np.float32(1 / width))
    if cell_count <= _MAX_CELLS_PER_POINT * len(points):
        return keys, *_rank_cells(cells, int(cell_count))
    unique_keys, ranks = np.unique(keys, return_inverse=True)
    return keys, ranks.astype(np.uint32), len(unique_keys)


@kernel
def _compute_keys(coordinates: Array, inverse_width: Float) -> tuple[Array, Array, float]:
    """Find the voxels of n points, given as (3n,).

    Returns:
        Their keys, their flat indices in the bounding grid, and that grid's number of cells.
    """
    count = len(coordinates) // 3
    indices = np.empty(3 * count, np.int32)
    for i in range(3 * count):
        index = np.floor(coordinates[i] * inverse_width)
        indices[i] = min(max(index, np.float32(-1e9)), np.float32(1e9))
    min_x = max_x = indices[0]
    min_y = max_y = indices[1]
    min_z = max_z = indices[2]
    for i in range(count):
        min_x = min(min_x, indices[3 * i])
        min_y = min(min_y, indices[3 * i + 1])
        min_z = min(min_z, indices[3 * i + 2])
        max_x = max(max_x, indices[3 * i])
        max_y = max(max_y, indices[3 * i + 1])
        max_z = max(max_z, indices[3 * i + 2])
    y_count = _to_grid_index(max_y, min_y) + 1
    z_count = _to_grid_index(max_z, min_z) + 1
    keys = np.empty(count, np.int64)
    cells = np.empty(count, np.uint64)
    for i in range(count):
        x = _to_grid_index(indices[3 * i], min_x)
        y = _to_grid_index(indices[3 * i + 1], min_y)
        z = _to_grid_index(indices[3 * i + 2], min_z)
        keys[i] = (x + _BORDER) * X_STRIDE + (y + _BORDER) * Y_STRIDE + z + _BORDER
        cells[i] = (x * y_count + y) * z_count + z
    return keys, cells, float(_to_grid_index(max_x, min_x) + 1) * y_count * z_count


@inline
def _to_grid_index(index: Int, min_index: Int) -> Int:
    return min(np.int32(index - min_index), np.int32((1 << _AXIS_BITS) - 1 - 2 * _BORDER))


@kernel
def _rank_cells(cells: Array, cell_count: int) -> tuple[Array, int]:
    """Return each cell's rank among the distinct `cells`, and their count, by a bit per cell."""
    one = np.uint64(1)
    words = np.zeros(cell_count // 64 + 1, np.uint64)
    for cell in cells:
        words[cell >> 6] |= one << (cell & 63)
    word_ranks = np.empty(len(words), np.uint32)
    total = 0
    for i in range(len(words)):
        word_ranks[i] = total
        total += _count_bits(words[i])
    ranks = np.empty(len(cells), np.uint32)
    for i, cell in enumerate(cells):
        lower_bits = words[cell >> 6] & (one << (cell & 63)) - one
        ranks[i] = word_ranks[cell >> 6] + _count_bits(lower_bits)
    return ranks, total


@inline
def _count_bits(word: np.uint64) -> int:
    count = 0
    while word:  # LLVM compiles this loop to one instruction.
        word &= word - np.uint64(1)
        count += 1
    return count


@kernel
def _average_points(points: Array, voxel_indices: Array, voxel_count: int) -> tuple[Array, Array]:
    """Return the (m, 3) centroids and the (m,) point counts of the voxels."""
    sums = np.zeros((voxel_count, 3))
    counts = np.zeros(voxel_count, np.int64)
    for i, voxel in enumerate(voxel_indices):
        counts[voxel] += 1
        for axis in range(3):
            sums[voxel, axis] += points[i, axis]
    centroids = np.empty((voxel_count, 3), np.float32)
    for voxel in range(voxel_count):
        for axis in range(3):
            centroids[voxel, axis] = sums[voxel, axis] / counts[voxel]
    return centroids, counts


@kernel
def _sort_points(points: Array, voxel_indices: Array, counts: Array) -> tuple[Array, Array, Array]:
    """Return the `order`, `xyz` and `starts` of `Voxels`, by a counting sort."""
    starts = np.zeros(len(counts) + 1, np.int64)
    for voxel in range(1, len(counts)):
        starts[voxel + 1] = starts[voxel] + counts[voxel - 1]
    cursors = starts[1:]  # Each advances from its voxel's start to that of the next.
    order = np.empty(len(points), np.int64)
    xyz = np.empty((3, len(points)), np.float32)
    for i, voxel in enumerate(voxel_indices):
        offset = np.uint64(cursors[voxel])
        cursors[voxel] += 1
        order[offset] = i
        for axis in range(3):
            xyz[axis, offset] = points[i, axis]
    return order, xyz, starts
