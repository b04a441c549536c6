"""Rows of 16-bit integers, and their distances. A search is bound by the bytes that it reads.

Each block of a row is scaled to a length just below 2¹⁵, so a dot product fits in 32 bits. Integer
sums are exact, and rounding changes a distance by about 10⁻⁵ of the blocks' lengths.
"""

from typing import NamedTuple

import numpy as np

from orec_sim.contracts import Array
from orec_sim.utils.jit import Int, inline, kernel

_BLOCK_LENGTH = 32_000  # leaves room for the rounding errors of a million columns


class QuantizedRows(NamedTuple):
    """Holds n rows, each of which is b concatenated blocks."""

    levels: Array  # (n, width) int16
    factors: Array  # (n, 2 b) float64: each block's value of one level, and its squared length


def quantize_rows(rows: Array, spans: Array) -> QuantizedRows:
    """Round the (n, width) float32 `rows`, whose blocks have the (b, 2) columns `spans`."""
    return QuantizedRows(*_quantize_rows(rows, spans))


@kernel
def _quantize_rows(rows: Array, spans: Array) -> tuple[Array, Array]:
    levels = np.empty(rows.shape, np.int16)
    factors = np.empty((len(rows), 2 * len(spans)))
    for row in range(len(rows)):
        for block in range(len(spans)):
            start = np.uint64(spans[block, 0])
            stop = np.uint64(spans[block, 1])
            squared_length = 1e-60
            for i in range(start, stop):
                squared_length += np.float64(rows[row, i]) * rows[row, i]
            step = np.sqrt(squared_length) / _BLOCK_LENGTH
            gain = np.float32(1 / step)
            for i in range(start, stop):
                levels[row, i] = np.int32(np.rint(rows[row, i] * gain))
            factors[row, 2 * block] = step
            factors[row, 2 * block + 1] = step * step * _dot(levels, row, levels, row, start, stop)
    return levels, factors


@kernel
def compute_distances(
    query_levels: Array,
    query_factors: Array,
    levels: Array,
    factors: Array,
    indices: Array,
    spans: Array,
    blocks: Array,
) -> Array:
    """Return the float32 squared distances from a one-row query to the indexed rows.

    Only the `blocks`, which are indices into `spans`, count.
    """
    distances = np.empty(len(indices), np.float32)
    for i in range(len(indices)):
        distances[i] = _compute_distance(
            query_levels, query_factors, 0, levels, factors, indices[i], spans, blocks
        )
    return distances


@kernel
def compute_kernel_matrix(
    levels: Array, factors: Array, indices: Array, spans: Array, blocks: Array, cache: Array
) -> Array:
    """Return the Gaussian kernel among the indexed rows, through `cache` unless it is empty."""
    matrix = np.ones((len(indices), len(indices)))
    for i in range(len(indices)):
        a = np.uint64(indices[i])
        for j in range(i):
            b = np.uint64(indices[j])
            value = cache[a, b] if len(cache) else np.float32(0)
            if not value:
                distance = _compute_distance(levels, factors, a, levels, factors, b, spans, blocks)
                value = np.exp(-distance)
                if len(cache):
                    cache[a, b] = cache[b, a] = value
            matrix[i, j] = matrix[j, i] = value
    return matrix


@inline
def _compute_distance(
    a_levels: Array,
    a_factors: Array,
    a: Int,
    b_levels: Array,
    b_factors: Array,
    b: Int,
    spans: Array,
    blocks: Array,
) -> np.float32:
    total = 0.0
    for index in range(len(blocks)):
        block = blocks[index]
        start = np.uint64(spans[block, 0])
        product = _dot(a_levels, a, b_levels, b, start, np.uint64(spans[block, 1]))
        total += a_factors[a, 2 * block + 1] + b_factors[b, 2 * block + 1]
        total -= 2 * a_factors[a, 2 * block] * b_factors[b, 2 * block] * product
    return np.float32(max(total, 0.0))


@inline
def _dot(a_levels: Array, a: Int, b_levels: Array, b: Int, start: Int, stop: Int) -> Int:
    total = np.int32(0)
    for i in range(start, stop):
        total = np.int32(total + np.int32(np.int32(a_levels[a, i]) * np.int32(b_levels[b, i])))
    return total
