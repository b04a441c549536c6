"""Trilinearly interpolated histograms, and deterministic sampling of point pairs."""

import numpy as np

from orec_sim.contracts import Array
from orec_sim.utils.jit import kernel
from orec_sim.utils.simd import LANE_COUNT, load, store

_R2_STRIDES = (0.7548776662466927, 0.5698402909980532)  # 1/p and 1/p² for the plastic number p
_BATCH_SIZE = 2048  # samples that are summed in single precision
# (3, 8): whether each corner of a cell is the upper one along each axis.
_CORNERS = (np.arange(LANE_COUNT) >> np.array([[2], [1], [0]]) & 1).astype(np.float32)


@kernel
def compute_soft_histogram(positions: Array, bins: tuple[int, int, int]) -> Array:
    """Distribute each sample over its eight nearest bins, so that the histogram is continuous.

    Args:
        positions: (3, n) float32 samples, clipped to [0, 1].
        bins: The bin count along each axis, at least 2.

    Returns:
        The flattened float32 histogram, which sums to 1.
    """
    size = bins[0] * bins[1] * bins[2]
    # A cell lies between eight bins, and sums their weights in one vector.
    totals = np.zeros(size * LANE_COUNT)
    weights = np.zeros(size * LANE_COUNT, np.float32)
    cells = np.empty(_BATCH_SIZE, np.int32)
    fractions = np.empty((3, _BATCH_SIZE), np.float32)
    corners = (load(_CORNERS, 0), load(_CORNERS, LANE_COUNT), load(_CORNERS, 2 * LANE_COUNT))
    for start in range(0, positions.shape[1], _BATCH_SIZE):
        count = min(positions.shape[1] - start, _BATCH_SIZE)
        cells[:] = 0
        for axis in range(3):
            values = positions[axis][start:]
            bin_count = np.int32(bins[axis])
            for n in range(count):
                value = values[n] if values[n] > 0 else np.float32(0)
                value = min(value, np.float32(1)) * np.float32(bin_count - 1)
                index = min(np.int32(value), np.int32(bin_count - 2))
                fractions[axis, n] = value - np.float32(index)
                cells[n] = cells[n] * bin_count + index
        for n in range(count):
            u = 1 - corners[0] + (2 * corners[0] - 1) * fractions[0, n]
            v = 1 - corners[1] + (2 * corners[1] - 1) * fractions[1, n]
            w = 1 - corners[2] + (2 * corners[2] - 1) * fractions[2, n]
            offset = cells[n] * LANE_COUNT
            store(weights, offset, load(weights, offset) + u * v * w)
        for i in range(len(weights)):
            totals[i] += weights[i]
            weights[i] = 0
    histogram = np.zeros(size, np.float32)
    for corner in range(LANE_COUNT):
        offset = ((corner >> 2) * bins[1] + (corner >> 1 & 1)) * bins[2] + (corner & 1)
        corner_bins = histogram[offset:]
        for cell in range(size - offset):
            corner_bins[cell] += totals[cell * LANE_COUNT + corner] * (1 / positions.shape[1])
    return histogram


@kernel
def sample_index_pairs(point_count: int, pair_count: int) -> Array:
    """Return (2, pair_count) point indices from a low-discrepancy sequence.

    Two irrational strides cover the pairs more evenly than random sampling does.
    """
    pairs = np.empty((2, pair_count), np.uint32)
    for row, stride in enumerate(_R2_STRIDES):
        for i in range(pair_count):
            fraction = i * stride - np.floor(i * stride)
            pairs[row, i] = min(np.int32(fraction * point_count), np.int32(point_count - 1))
    return pairs
