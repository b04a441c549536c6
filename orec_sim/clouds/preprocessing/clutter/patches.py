"""Over-segmentation of a range image into smooth patches, bounded by creases and depth edges."""

from typing import NamedTuple

import cv2
import numpy as np

from orec_sim.clouds.preprocessing.clutter.range_images import BORDER, RangeImage
from orec_sim.contracts import Array
from orec_sim.utils.jit import kernel

SAMPLE_COUNT = 32  # per patch
_CREASE_RADIUS = 2  # cells on each side, between which the normal's rotation is measured
_MAX_CONVEX_BEND = 0.6  # radians; a cylinder of radius 2 cm stays in one patch
_MAX_CONCAVE_BEND = 0.3
_CROSS = np.array([[0, 1, 0], [1, 1, 1], [0, 1, 0]], np.uint8)
_MIN_CORE_CELLS = 10
_MIN_THIN_PATCH_CELLS = 20
_MAX_PATCH_COUNT = 150  # of each kind: with a core, and thin


class Patches(NamedTuple):
    """The m patches of a range image."""

    labels: Array  # (H, W) patch index of each cell, or -1
    sample_cells: Array  # (m, SAMPLE_COUNT) flat indices, spread over each patch's interior


def find_patches(image: RangeImage) -> Patches:
    """Label the smooth regions of `image`, and extend them over the creases between them.

    What no smooth region extends to, such as a handle or a fork, forms further patches.
    """
    is_core = _find_core_cells(image.points, image.normals, image.depths, image.max_depth_step)
    # Opening removes the narrow bridges by which noise connects two surfaces across a crease.
    is_core = cv2.morphologyEx(is_core, cv2.MORPH_OPEN, _CROSS)
    smooth = _select_components(
        cv2.connectedComponents(is_core, connectivity=4)[1], _MIN_CORE_CELLS
    )
    labels = smooth.labels
    geometry = (image.points, image.normals, image.depths, image.max_depth_step)
    # A cell joins the patch whose tangent plane it follows, before any that it merely touches.
    _grow_patches(labels, *geometry, np.array([0.15, 0.4]))
    remainder = _connect_cells(np.where(labels < 0, image.depths, 0), image.max_depth_step)
    thin = _select_components(remainder, _MIN_THIN_PATCH_CELLS)
    labels[thin.labels >= 0] = thin.labels[thin.labels >= 0] + len(smooth.sample_cells)
    _grow_patches(labels, *geometry, np.array([np.inf]))
    return Patches(labels=labels, sample_cells=np.vstack([smooth.sample_cells, thin.sample_cells]))


def _select_components(components: Array, min_cells: int) -> Patches:
    """Convert the largest of the (H, W) `components`, where 0 is none, to patches."""
    cells = np.flatnonzero(components)
    cell_components = components.take(cells)
    counts = np.bincount(cell_components, minlength=1)
    largest = np.argsort(-counts, kind="stable")[:_MAX_PATCH_COUNT]
    largest = largest[counts[largest] >= min_cells]
    patch_indices = np.full(len(counts), -1, np.int32)
    patch_indices[largest] = np.arange(len(largest))
    order = cell_components.astype(np.uint16).argsort(kind="stable")
    starts = np.cumsum(counts) - counts
    # The golden ratio spreads the samples evenly, whatever the length of a patch's rows.
    fractions = np.arange(SAMPLE_COUNT) * 0.618034 % 1
    offsets = starts[largest, None] + (counts[largest, None] * fractions).astype(int)
    return Patches(labels=patch_indices.take(components), sample_cells=cells[order[offsets]])


@kernel
def _connect_cells(depths: Array, max_depth_step: float) -> Array:
    """Number the (H, W) components of continuous depth from 1, with 0 at empty cells."""
    width = depths.shape[1]
    cell_depths = depths.ravel()
    components = np.zeros(depths.size, np.int32)
    stack = np.empty(depths.size, np.int64)
    component_count = 0
    for seed in range(depths.size):
        if cell_depths[seed] == 0 or components[seed]:
            continue
        component_count += 1
        components[seed] = component_count
        stack[0] = seed
        stack_size = 1
        while stack_size:
            stack_size -= 1
            cell = stack[stack_size]
            for neighbor in (cell - 1, cell + 1, cell - width, cell + width):
                step = abs(cell_depths[neighbor] - cell_depths[cell])
                if cell_depths[neighbor] and not components[neighbor] and step < max_depth_step:
                    components[neighbor] = component_count
                    stack[stack_size] = neighbor
                    stack_size += 1
    return components.reshape(depths.shape)


@kernel
def _find_core_cells(points: Array, normals: Array, depths: Array, max_depth_step: float) -> Array:
    """Return a (H, W) uint8 mask of the cells that lie on no crease and at no depth edge."""
    is_core = np.zeros(depths.shape, np.uint8)
    for row in range(BORDER, len(depths) - BORDER):
        for column in range(BORDER, depths.shape[1] - BORDER):
            depth = depths[row, column]
            if depth == 0:
                continue
            is_smooth = True
            for down, right in ((0, 1), (1, 0)):
                before = (row - down, column - right)
                after = (row + down, column + right)
                if max(abs(depths[before] - depth), abs(depths[after] - depth)) > max_depth_step:
                    is_smooth = False
                    break
                far_before = (row - _CREASE_RADIUS * down, column - _CREASE_RADIUS * right)
                far_after = (row + _CREASE_RADIUS * down, column + _CREASE_RADIUS * right)
                if abs(depths[far_before] - depths[before]) < max_depth_step:
                    before = far_before
                if abs(depths[far_after] - depths[after]) < max_depth_step:
                    after = far_after
                bend = squared_length = 0.0
                for axis in range(3):
                    step = points[*after, axis] - points[*before, axis]
                    bend += (normals[*after, axis] - normals[*before, axis]) * step
                    squared_length += step * step
                is_smooth &= -_MAX_CONCAVE_BEND < bend / np.sqrt(squared_length) < _MAX_CONVEX_BEND
            is_core[row, column] = is_smooth
    return is_core


@kernel
def _grow_patches(
    labels: Array,
    points: Array,
    normals: Array,
    depths: Array,
    max_depth_step: float,
    max_offsets: Array,
) -> None:
    """Extend the patches in `labels` breadth first.

    Each of `max_offsets` in turn limits the distance from the tangent plane, in `max_depth_step`s.
    """
    width = labels.shape[1]
    cell_labels = labels.ravel()
    cell_depths = depths.ravel()
    xyz = points.reshape(-1, 3)
    cell_normals = normals.reshape(-1, 3)
    seeds = np.arange(labels.size, dtype=np.int32)  # the core cell from which each was reached
    pending = np.flatnonzero((cell_labels < 0) & (cell_depths > 0))
    for max_offset in max_offsets * max_depth_step:
        while len(pending):
            sources = np.full(len(pending), -1)
            for i, cell in enumerate(pending):
                best_offset = max_offset
                for neighbor in (cell - 1, cell + 1, cell - width, cell + width):
                    step = abs(cell_depths[neighbor] - cell_depths[cell])
                    if cell_labels[neighbor] < 0 or step > 1.5 * max_depth_step:
                        continue
                    seed = seeds[neighbor]
                    offset = 0.0
                    for axis in range(3):
                        offset += (xyz[cell, axis] - xyz[seed, axis]) * cell_normals[seed, axis]
                    if abs(offset) < best_offset:
                        best_offset = abs(offset)
                        sources[i] = neighbor
            for i, cell in enumerate(pending):
                if sources[i] >= 0:
                    cell_labels[cell] = cell_labels[sources[i]]
                    seeds[cell] = seeds[sources[i]]
            if sources.max() < 0:
                break
            pending = pending[sources < 0]


@kernel
def label_points(
    points: Array, cell_indices: Array, cell_points: Array, labels: Array, max_distance: float
) -> Array:
    """Return the patch of each of (n, 3) `points`, or -1.

    A cell at a boundary holds points of both sides, so each takes the nearest adjacent cell's,
    if that is within `max_distance`.
    """
    width = labels.shape[1]
    cell_labels = labels.ravel()
    xyz = cell_points.reshape(-1, 3)
    point_labels = np.empty(len(points), np.int32)
    for i, cell in enumerate(cell_indices):
        label = cell_labels[cell]
        distance = 0.0
        for axis in range(3):
            distance += (xyz[cell, axis] - points[i, axis]) ** 2
        min_distance = max_distance**2
        point_labels[i] = label if distance < min_distance else -1
        is_interior = label == cell_labels[cell - 1] == cell_labels[cell + 1]
        if is_interior and label == cell_labels[cell - width] == cell_labels[cell + width] != -1:
            continue
        for row_start in (cell - width - 1, cell - 1, cell + width - 1):
            for neighbor in range(row_start, row_start + 3):
                distance = 0.0
                for axis in range(3):
                    distance += (xyz[neighbor, axis] - points[i, axis]) ** 2
                if cell_labels[neighbor] >= 0 and distance < min_distance:
                    min_distance = distance
                    point_labels[i] = cell_labels[neighbor]
    return point_labels
