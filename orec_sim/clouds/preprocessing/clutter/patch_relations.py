"""Kernels that measure how surface patches meet, and whether they could bound one solid.

Objects meet in concave creases and at depth edges, and the faces of one object in convex creases
(Stein and others, 2014). Each measurement is a sum, so that it carries over to unions of patches.
"""

import numpy as np
from numpy import float32 as f32

from orec_sim.clouds.preprocessing.clutter.patches import SAMPLE_COUNT
from orec_sim.clouds.preprocessing.clutter.range_images import BORDER
from orec_sim.contracts import Array
from orec_sim.utils.jit import inline, kernel

# The channels of `measure_boundaries`: sums over the cells of the first patch along the second.
ADJACENT = 0  # in the image, across at most BORDER - 1 empty cells
TOUCHING = 1  # in space
SEAMLESS = 2  # touching without a step
OCCLUDED = 3  # the first patch is behind the second
DEPTH_STEP = 4
EMPTY_CELLS = 5
INTENSITY_STEP = 6
CHROMA_STEP = 7
SAME_COLOR = 8
# These are summed only where the patches touch.
CONVEX_BEND = 9
CONCAVE_BEND = 10
NORMAL_ANGLE = 11
TANGENT_OFFSET = 12  # of the second patch, in front of the first
GROOVE_DEPTH = 13
SEAM_DARKNESS = 14
BOUNDARY_CHANNEL_COUNT = 15

# The channels of `compare_samples`: means over pairs of samples, one from each patch.
EVALUATED = 0  # 1, or 0 for patches that are too far apart
CONCAVE = 1  # the second lies in front of the first's tangent plane
VERY_CONCAVE = 2
COPLANAR = 3
# What the sensor saw along the chord between the two samples.
CHORD_EMPTY = 4  # the support, or nothing
CHORD_EXPOSED = 5  # a farther surface, so the chord runs through free space
CHORD_HIDDEN = 6  # a nearer surface of a third patch
SAMPLE_CHANNEL_COUNT = 7

MAX_GAP = 0.25  # metres between patches that are compared
_INSET = 3  # cells from a boundary, where the normals and colours are clear of it
_PROBE_COUNT = 12  # samples of the first patch
_CHORD_COUNT = 6
_CHORD_STEP_COUNT = 8


@kernel
def measure_boundaries(
    labels: Array,
    points: Array,
    normals: Array,
    log_colors: Array,
    depths: Array,
    patch_count: int,
    cell_size: float,
) -> tuple[Array, Array]:
    """Measure the boundaries between the patches of a range image.

    Returns:
        The (m, m, BOUNDARY_CHANNEL_COUNT) sums, with lengths in centimetres, and the (m,) length
        in cells of each patch's outline against the support or against nothing.
    """
    sums = np.zeros((patch_count, patch_count, BOUNDARY_CHANNEL_COUNT), f32)
    free_lengths = np.zeros(patch_count, f32)
    width = labels.shape[1]
    cell_labels = labels.ravel()
    cell_depths = depths.ravel()
    xyz = points.reshape(-1, 3)
    cell_normals = normals.reshape(-1, 3)
    colors = log_colors.reshape(-1, 3)
    for cell, label in enumerate(cell_labels):
        if label < 0:
            continue
        for stride in (1, -1, width, -width):
            distance = 1
            while distance < BORDER and cell_labels[cell + distance * stride] < 0:
                distance += 1
            other = cell + distance * stride
            if cell_labels[other] < 0:
                free_lengths[label] += 1
            if cell_labels[other] < 0 or cell_labels[other] == label:
                continue
            inner = _step_inwards(cell_labels, cell, -stride)
            other_inner = _step_inwards(cell_labels, other, stride)
            gap = length = bend = cosine = offset = brightening = darkness = 0.0
            for axis in range(3):
                step = xyz[other_inner, axis] - xyz[inner, axis]
                gap += (xyz[other, axis] - xyz[cell, axis]) ** 2
                length += step * step
                bend += (cell_normals[other_inner, axis] - cell_normals[inner, axis]) * step
                cosine += cell_normals[other_inner, axis] * cell_normals[inner, axis]
                offset += cell_normals[inner, axis] * step
                brightening += (colors[other_inner, axis] - colors[inner, axis]) / 3
                darkness += min(colors[other_inner, axis], colors[inner, axis])
                darkness -= min(colors[other, axis], colors[cell, axis])
            chroma_step = 0.0
            for axis in range(3):
                chroma_step += abs(colors[other_inner, axis] - colors[inner, axis] - brightening)
            depth_step = cell_depths[cell] - cell_depths[other]
            channels = sums[label, cell_labels[other]]
            channels[ADJACENT] += 1
            channels[OCCLUDED] += depth_step > 3 * cell_size
            channels[DEPTH_STEP] += min(100 * abs(depth_step), 8) / 4
            channels[EMPTY_CELLS] += (distance - 1) / 2
            channels[INTENSITY_STEP] += min(abs(brightening), 1)
            channels[CHROMA_STEP] += min(chroma_step, 1)
            channels[SAME_COLOR] += chroma_step + abs(brightening) / 2 < 0.25
            if gap > (6 * cell_size) ** 2:
                continue
            bend /= np.sqrt(length) + 1e-9
            groove = cell_depths[cell] + cell_depths[other]
            groove -= cell_depths[inner] + cell_depths[other_inner]
            channels[TOUCHING] += 1
            channels[SEAMLESS] += gap < (2.2 * cell_size) ** 2
            channels[CONVEX_BEND] += max(bend, 0)
            channels[CONCAVE_BEND] += max(-bend, 0)
            channels[NORMAL_ANGLE] += 1 - cosine
            channels[TANGENT_OFFSET] += min(max(100 * offset, -1.5), 1.5)
            channels[GROOVE_DEPTH] += min(max(50 * groove, -1), 1)
            channels[SEAM_DARKNESS] += min(max(darkness / 3, -0.5), 0.5)
    return sums, free_lengths


@inline
def _step_inwards(cell_labels: Array, cell: int, stride: int) -> int:
    for _ in range(_INSET):
        if cell_labels[cell + stride] == cell_labels[cell]:
            cell += stride
    return cell


@kernel
def compare_samples(
    points: Array, normals: Array, cells: Array, is_near: Array, labels: Array, depths: Array
) -> tuple[Array, Array]:
    """Compare the samples of each pair of patches for which the (m, m) `is_near` is set.

    Args:
        points: (m, 3, SAMPLE_COUNT) samples of each patch.
        normals: Their (m, 3, SAMPLE_COUNT) normals.
        cells: Their (m, SAMPLE_COUNT) flat cell indices.
        is_near: The pairs to compare.
        labels: The (H, W) patch of each cell.
        depths: The (H, W) depth of each cell.

    Returns:
        The (m, m, SAMPLE_CHANNEL_COUNT) means, and the (m, m, 2) minimum distances in space and
        from above, up to `MAX_GAP`.
    """
    means = np.zeros((len(points), len(points), SAMPLE_CHANNEL_COUNT), f32)
    gaps = np.full((len(points), len(points), 2), MAX_GAP, f32)
    distances = np.empty(SAMPLE_COUNT, f32)
    planar_distances = np.empty(SAMPLE_COUNT, f32)
    for first in range(len(points)):
        for second in range(len(points)):
            if not is_near[first, second]:
                continue
            xs, ys, zs = points[second, 0], points[second, 1], points[second, 2]
            nxs, nys, nzs = normals[second, 0], normals[second, 1], normals[second, 2]
            concave_count = very_concave_count = coplanar_count = 0
            distances[:] = MAX_GAP
            planar_distances[:] = MAX_GAP**2
            for i in range(_PROBE_COUNT):
                x, y, z = points[first, :, i]
                nx, ny, nz = normals[first, :, i]
                for j in range(len(xs)):
                    planar_distance = (xs[j] - x) * (xs[j] - x) + (ys[j] - y) * (ys[j] - y)
                    distance = np.sqrt(planar_distance + (zs[j] - z) * (zs[j] - z))
                    offset = nx * (xs[j] - x) + ny * (ys[j] - y) + nz * (zs[j] - z)
                    is_parallel = nx * nxs[j] + ny * nys[j] + nz * nzs[j] > f32(0.95)
                    concave_count += offset > f32(0.004) + f32(0.15) * distance
                    very_concave_count += offset > f32(0.008) + f32(0.4) * distance
                    coplanar_count += is_parallel & (abs(offset) < f32(0.003) + f32(0.1) * distance)
                    distances[j] = min(distances[j], distance)
                    planar_distances[j] = min(planar_distances[j], planar_distance)
            channels = means[first, second]
            channels[EVALUATED] = 1
            channels[CONCAVE] = concave_count / (_PROBE_COUNT * SAMPLE_COUNT)
            channels[VERY_CONCAVE] = very_concave_count / (_PROBE_COUNT * SAMPLE_COUNT)
            channels[COPLANAR] = coplanar_count / (_PROBE_COUNT * SAMPLE_COUNT)
            for j in range(SAMPLE_COUNT):
                gaps[first, second, 0] = min(gaps[first, second, 0], distances[j])
                gaps[first, second, 1] = min(gaps[first, second, 1], np.sqrt(planar_distances[j]))
            for i in range(_CHORD_COUNT):
                _trace_chord(cells[first, i], cells[second, -1 - i], labels, depths, channels)
    return means, gaps


@inline
def _trace_chord(start: int, end: int, labels: Array, depths: Array, channels: Array) -> None:
    """Add what the range image shows between two cells to the chord's three `channels`."""
    start_row, start_column = divmod(start, depths.shape[1])
    end_row, end_column = divmod(end, depths.shape[1])
    weight = 1 / (_CHORD_COUNT * _CHORD_STEP_COUNT)
    for step in range(_CHORD_STEP_COUNT):
        t = (step + 0.5) / _CHORD_STEP_COUNT
        row = int(start_row + t * (end_row - start_row) + 0.5)
        column = int(start_column + t * (end_column - start_column) + 0.5)
        expected = 1 / ((1 - t) / depths[start_row, start_column] + t / depths[end_row, end_column])
        label = labels[row, column]
        is_other = label != labels[start_row, start_column] and label != labels[end_row, end_column]
        if depths[row, column] == 0:
            channels[CHORD_EMPTY] += weight
        elif depths[row, column] > expected + 0.008:
            channels[CHORD_EXPOSED] += weight
        elif depths[row, column] < expected - 0.012 and is_other:
            channels[CHORD_HIDDEN] += weight
