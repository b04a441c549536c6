"""Resampling of an unorganised cloud into the range image that its sensor saw, with normals."""

from typing import NamedTuple

import cv2
import numpy as np

from orec_sim.clouds.preprocessing.sensor_pose import compute_view_axes
from orec_sim.contracts import Array
from orec_sim.utils.jit import kernel

BORDER = 8  # empty cells on each side, so that neighbor lookups stay in bounds
_MIN_CELL_SIZE = 0.003  # metres at the cloud's mean range
_MIN_POINTS_PER_CELL = 3
_MAX_IMAGE_SIZE = 500  # cells per side
_MAX_DEPTH_STEP = 4  # between connected cells, in cell sizes: a surface seen at 76°
_MIN_AXIAL_FRACTION = 0.3  # cosine of the largest angle between a ray and the optical axis


class RangeImage(NamedTuple):
    """The nearest surface in each of (H, W) cells. Empty cells hold zeros."""

    points: Array  # (H, W, 3) float32, in the coordinates of the cloud
    colors: Array  # (H, W, 3) float32 from 0 to 255
    depths: Array  # (H, W) float32 metres along the optical axis
    normals: Array  # (H, W, 3) float32 unit vectors that face the sensor
    cell_indices: Array  # (n,) flat cell index of each point of the cloud
    cell_size: float  # metres at the cloud's mean range
    max_depth_step: float  # metres between adjacent cells of one surface


def create_range_image(points: Array, colors: Array, eye: Array) -> RangeImage:
    """Project a cloud onto an image whose cells hold a few points each.

    Args:
        points: (n, 3) contiguous float32, in metres.
        colors: (n, 3) uint8.
        eye: (3,) position of the sensor.
    """
    direction = points[:: len(points) // 200 + 1].mean(axis=0) - eye
    mean_range = float(np.linalg.norm(direction))
    axes = compute_view_axes(direction / mean_range).astype(np.float32)
    projected, extents = _project_points(points, axes, eye.astype(np.float32), mean_range)
    cell_size = max(_MIN_CELL_SIZE, extents.max() / _MAX_IMAGE_SIZE)
    cell_indices, depths = _find_nearest_depths(projected, extents, cell_size)
    # In a sparse cloud each point has a cell of its own, so the density is a lower bound.
    while (density := len(points) / np.count_nonzero(depths)) < min(
        _MIN_POINTS_PER_CELL, len(points) / 4
    ):
        cell_size *= max((_MIN_POINTS_PER_CELL / density) ** 0.5, 1.1)
        cell_indices, depths = _find_nearest_depths(projected, extents, cell_size)
    max_depth_step = _MAX_DEPTH_STEP * cell_size
    cell_points, cell_colors = _average_cells(
        points, colors, projected[2], cell_indices, depths, max_depth_step
    )
    tangents = _compute_tangents(cell_points, depths, max_depth_step)
    horizontal, vertical = (cv2.blur(tangent, (3, 3)) for tangent in tangents)
    return RangeImage(
        points=cell_points,
        colors=cell_colors,
        depths=depths,
        normals=_compute_normals(horizontal, vertical, depths),
        cell_indices=cell_indices,
        cell_size=cell_size,
        max_depth_step=max_depth_step,
    )


@kernel
def _project_points(
    points: Array, axes: Array, eye: Array, mean_range: float
) -> tuple[Array, Array]:
    """Return (3, n) x, y and depth, with x and y from 0 at `mean_range`, and their extents."""
    projected = np.empty((3, len(points)), np.float32)
    left = top = np.inf
    right = bottom = -np.inf
    for i in range(len(points)):
        dx = points[i, 0] - eye[0]
        dy = points[i, 1] - eye[1]
        dz = points[i, 2] - eye[2]
        x = axes[0, 0] * dx + axes[0, 1] * dy + axes[0, 2] * dz
        y = axes[1, 0] * dx + axes[1, 1] * dy + axes[1, 2] * dz
        depth = axes[2, 0] * dx + axes[2, 1] * dy + axes[2, 2] * dz
        depth = max(depth, _MIN_AXIAL_FRACTION * (abs(x) + abs(y)), 1e-3)
        projected[0, i] = x * mean_range / depth
        projected[1, i] = y * mean_range / depth
        projected[2, i] = depth
        left = min(left, projected[0, i])
        right = max(right, projected[0, i])
        top = min(top, projected[1, i])
        bottom = max(bottom, projected[1, i])
    for i in range(len(points)):
        projected[0, i] -= left
        projected[1, i] -= top
    return projected, np.array([right - left, bottom - top])


@kernel
def _find_nearest_depths(projected: Array, extents: Array, cell_size: float) -> tuple[Array, Array]:
    """Return each point's flat cell index, and the (H, W) minimum depth of each cell."""
    width = int(extents[0] / cell_size) + 2 * BORDER + 2
    height = int(extents[1] / cell_size) + 2 * BORDER + 2
    depths = np.zeros(height * width, np.float32)
    cell_indices = np.empty(projected.shape[1], np.int32)
    scale = 1 / cell_size
    for i in range(len(cell_indices)):
        row = int(projected[1, i] * scale) + BORDER
        cell = row * width + int(projected[0, i] * scale) + BORDER
        cell_indices[i] = cell
        if depths[cell] == 0 or projected[2, i] < depths[cell]:
            depths[cell] = projected[2, i]
    return cell_indices, depths.reshape(height, width)


@kernel
def _average_cells(
    points: Array,
    colors: Array,
    point_depths: Array,
    cell_indices: Array,
    depths: Array,
    max_depth_step: float,
) -> tuple[Array, Array]:
    """Return the mean position and colour of the points on each cell's nearest surface."""
    cell_depths = depths.ravel()
    means = np.zeros((depths.size, 3), np.float32)
    mean_colors = np.zeros((depths.size, 3), np.float32)
    counts = np.zeros(depths.size, np.float32)
    for i, cell in enumerate(cell_indices):
        if point_depths[i] < cell_depths[cell] + max_depth_step:
            counts[cell] += 1
            for axis in range(3):
                means[cell, axis] += points[i, axis]
                mean_colors[cell, axis] += colors[i, axis]
    for cell, count in enumerate(counts):
        if count > 1:
            for axis in range(3):
                means[cell, axis] /= count
                mean_colors[cell, axis] /= count
    return means.reshape(*depths.shape, 3), mean_colors.reshape(*depths.shape, 3)


@kernel
def _compute_tangents(points: Array, depths: Array, max_depth_step: float) -> Array:
    """Return (2, H, W, 3) central differences along rows and columns, omitting depth edges."""
    tangents = np.zeros((2, *points.shape), np.float32)
    for row in range(len(depths) - 1):
        for column in range(depths.shape[1] - 1):
            if depths[row, column] == 0:
                continue
            for direction in range(2):
                next_row = row + direction
                next_column = column + 1 - direction
                if abs(depths[next_row, next_column] - depths[row, column]) < max_depth_step:
                    for axis in range(3):
                        step = points[next_row, next_column, axis] - points[row, column, axis]
                        tangents[direction, row, column, axis] += step
                        tangents[direction, next_row, next_column, axis] += step
    return tangents


@kernel
def _compute_normals(horizontal: Array, vertical: Array, depths: Array) -> Array:
    normals = np.zeros_like(horizontal)
    for row in range(len(depths)):
        for column in range(depths.shape[1]):
            if depths[row, column] > 0:
                ax, ay, az = vertical[row, column]
                bx, by, bz = horizontal[row, column]
                x = ay * bz - az * by
                y = az * bx - ax * bz
                z = ax * by - ay * bx
                scale = 1 / (np.sqrt(x * x + y * y + z * z) + 1e-20)
                normals[row, column, 0] = x * scale
                normals[row, column, 1] = y * scale
                normals[row, column, 2] = z * scale
    return normals
