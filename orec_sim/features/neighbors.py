"""Nearest-neighbour selection, and the combination of distances over feature blocks."""

from collections.abc import Sequence

import numpy as np

from orec_sim.contracts import Array
from orec_sim.utils.jit import Float, inline, kernel


def combine_distances(block_distances: Sequence[Array], shape: tuple[int, ...]) -> Array:
    """Sum the distances of several feature blocks, so that no block dominates by its scale.

    Each block is divided by the query's mean distance in that block. A single block without NaN is
    returned as it is.

    Args:
        block_distances: For each block, (m, n) distances from m queries to n stored views. NaN
            marks a pair in which either view lacks the block, and counts as exactly the mean.
        shape: (m, n), which is needed if there are no blocks.

    Returns:
        (m, n) distances.
    """
    if len(block_distances) == 1 and not np.isnan(block_distances[0].sum()):
        return block_distances[0]
    total = np.zeros(shape, np.float32)
    for distances in block_distances:
        is_valid = ~np.isnan(distances)
        means = np.sum(distances, axis=1, where=is_valid) / np.maximum(is_valid.sum(axis=1), 1)
        scales = np.maximum(means, 1e-20).astype(np.float32)
        total += np.where(is_valid, distances / scales[:, None], 1)
    return total


@kernel
def select_nearest(distances: Array, k: int) -> Array:
    """Select the `k` smallest entries of each row of the (m, n) `distances`.

    Returns:
        (m, min(k, n)) int64 column indices, nearest first. Ties keep their column order.
    """
    k = min(k, distances.shape[1])
    indices = np.empty((len(distances), k), np.int64)
    nearest_distances = np.empty(k, distances.dtype)
    for query, row in enumerate(distances):
        nearest = indices[query]
        for view, distance in enumerate(row):
            if view < k or distance < nearest_distances[k - 1]:
                _insert_sorted(nearest, nearest_distances, min(view, k - 1), view, distance)
    return indices


@kernel
def merge_nearest(
    indices: Array, distances: Array, rows: Array, new_distances: Array, start: int, labels: Array
) -> None:
    """Update lists of neighbours in place, with the views that were stored since their last update.

    A list holds the k nearest views, as `select_nearest` orders them, and then the nearest view
    whose label differs from that of the first.

    Args:
        indices: (list_count, k + 1) int64 view indices.
        distances: (list_count, k + 1) distances to those views, infinite for an empty entry.
        rows: (m,) indices of the lists to update.
        new_distances: (m, n − start) distances from the queries of those lists to the new views.
        start: The index of the first new view.
        labels: (n,) labels of all views.
    """
    k = indices.shape[1] - 1
    for query, row in enumerate(rows):
        nearest = indices[row]
        nearest_distances = distances[row]
        bound = max(nearest_distances[k - 1], nearest_distances[k])
        for column in range(new_distances.shape[1]):
            distance = new_distances[query, column]
            if not distance < bound:
                continue
            view = start + column
            if labels[view] != labels[nearest[0]]:
                if distance < nearest_distances[0]:
                    nearest[k] = nearest[0]
                    nearest_distances[k] = nearest_distances[0]
                elif distance < nearest_distances[k]:
                    nearest[k] = view
                    nearest_distances[k] = distance
            if distance < nearest_distances[k - 1]:
                _insert_sorted(nearest, nearest_distances, k - 1, view, distance)
            bound = max(nearest_distances[k - 1], nearest_distances[k])


@inline
def _insert_sorted(indices: Array, distances: Array, end: int, view: int, distance: Float) -> None:
    """Insert `view` into the sorted entries before `end`, after any ties. Entry `end` is lost."""
    while end and distance < distances[end - 1]:
        indices[end] = indices[end - 1]
        distances[end] = distances[end - 1]
        end -= 1
    indices[end] = view
    distances[end] = distance
