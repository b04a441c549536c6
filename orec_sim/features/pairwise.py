"""Σ term(p, q) for every pair of rows, which is the inner loop of every distance."""

import functools
from collections.abc import Callable
from enum import IntEnum

import numpy as np
import xxhash

from orec_sim.contracts import Array
from orec_sim.utils.jit import Float, Int, inline, kernel

_BLOCK_FLOATS = 60_000  # one block of stored rows fits in a core's private cache
_MIN_BLAS_QUERIES = 32  # from this count on, BLAS is faster
_EPSILON = np.float32(1e-30)  # makes 0 / 0 evaluate to 0

_Quad = tuple[Float, Float, Float, Float]


class Term(IntEnum):
    """The element-wise function of p and q that a distance sums."""

    PRODUCT = 0
    SQUARE = 1
    ABSOLUTE = 2
    CHI_SQUARED = 3
    CANBERRA = 4


def compute_pairwise_sums(term: Term, queries: Array, stored: Array) -> Array:
    """Return the (m, n) sums of `term` for (m, d) and (n, d) contiguous float32 rows.

    Equal stored rows get exactly equal sums, so that a tie can go to the row stored first.
    """
    if term is Term.PRODUCT and len(queries) >= _MIN_BLAS_QUERIES:
        return _multiply_matrices(queries, stored)
    sums = np.empty((len(queries), len(stored)), np.float32)
    _compile_kernel(int(term), len(queries) > 1)(queries, stored, sums)
    return sums


def _multiply_matrices(queries: Array, stored: Array) -> Array:
    sums = queries @ stored.T
    # BLAS's rounding depends on the column index, so duplicates copy their first occurrence.
    first_indices: dict[int, int] = {}
    checksums = stored.view(np.uint32).sum(axis=1, dtype=np.uint32)
    _, groups, group_sizes = np.unique(checksums, return_inverse=True, return_counts=True)
    for index in np.flatnonzero(group_sizes[groups] > 1).tolist():
        first_index = first_indices.setdefault(xxhash.xxh3_128_intdigest(stored[index].data), index)
        if first_index != index:
            sums[:, index] = sums[:, first_index]
    return sums


@inline
def _evaluate_term(term: Int, p: Float, q: Float) -> Float:
    if term == Term.PRODUCT.value:
        return p * q
    if term == Term.SQUARE.value:
        return (p - q) * (p - q)
    if term == Term.ABSOLUTE.value:
        return abs(p - q)
    numerator = (p - q) * (p - q) if term == Term.CHI_SQUARED.value else abs(p - q)
    return numerator / (p + q + _EPSILON)


@inline
def _accumulate_terms(term: Int, sums: _Quad, p: Float, q: _Quad) -> _Quad:
    return (
        sums[0] + _evaluate_term(term, p, q[0]),
        sums[1] + _evaluate_term(term, p, q[1]),
        sums[2] + _evaluate_term(term, p, q[2]),
        sums[3] + _evaluate_term(term, p, q[3]),
    )


@functools.cache
def _compile_kernel(term: int, is_batch: bool) -> Callable[[Array, Array, Array], None]:
    """Create a kernel in which `term` and `is_batch` are compile-time constants.

    It processes tiles of 2 queries (or 1) by 4 stored rows, so that each loaded value is used
    several times. At an edge, the tile repeats its last row.
    """

    def fill_sums(queries: Array, stored: Array, sums: Array) -> None:
        query_count, stored_count = sums.shape
        last = stored_count - 1
        block_size = max(_BLOCK_FLOATS // max(stored.shape[1], 1) // 4, 1) * 4
        zero = np.float32(0)
        for start in range(0, stored_count, block_size):
            for a in range(0, query_count, 2):
                b = min(a + 1, query_count - 1)
                query_a = queries[a]
                query_b = queries[b]
                for w in range(start, min(start + block_size, stored_count), 4):
                    x = min(w + 1, last)
                    y = min(w + 2, last)
                    z = min(w + 3, last)
                    rows = (stored[w], stored[x], stored[y], stored[z])
                    sums_a = sums_b = (zero, zero, zero, zero)
                    for j in range(stored.shape[1]):
                        q = (rows[0][j], rows[1][j], rows[2][j], rows[3][j])
                        sums_a = _accumulate_terms(term, sums_a, query_a[j], q)
                        if is_batch:
                            sums_b = _accumulate_terms(term, sums_b, query_b[j], q)
                    if is_batch:
                        sums[b, w], sums[b, x], sums[b, y], sums[b, z] = sums_b
                    sums[a, w], sums[a, x], sums[a, y], sums[a, z] = sums_a

    # Numba names its cache files after this. Variants with one name could race to overwrite them.
    fill_sums.__qualname__ = f"{Term(term).name.lower()}_{'batch' if is_batch else 'single'}"
    return kernel(fill_sums)
