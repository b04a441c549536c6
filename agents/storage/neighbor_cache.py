"""A cache of the nearest stored views of each query.

A quiz repeats its earlier questions. Each is then compared only with the views taught since.
"""

import numpy as np
import xxhash

from orec_sim.contracts import Array
from orec_sim.features.neighbors import merge_nearest

from .growable_array import GrowableArray
from .view_store import Gallery

_MAX_ENTRIES = 8_000_000  # summed over all queries


class NeighborCache:
    """Keeps each query's k nearest views, and the nearest of another category than the first's.

    Args:
        gallery: The stored views. Views may be appended to it, but never deleted.
        k: The number of neighbours.
    """

    def __init__(self, gallery: Gallery, k: int) -> None:
        self._gallery = gallery
        self._k = k
        self._row_by_query_hash: dict[int, int] = {}
        self._indices = GrowableArray(np.int64)
        self._distances = GrowableArray()
        self._compared_counts = GrowableArray(np.int64)  # of the views that each row accounts for
        self._view_hashes: set[int] = set()
        self._hashed_count = 0

    def can_answer(self, query_count: int) -> bool:
        """Check that the cache has room for `query_count` more queries, and would be exact.

        It is not exact if two stored views are identical, since BLAS rounds their distances
        differently from one call to the next.
        """
        vectors = self._gallery.vectors.array
        if len(self._view_hashes) == self._hashed_count:
            self._view_hashes.update(map(xxhash.xxh3_128_intdigest, vectors[self._hashed_count :]))
            self._hashed_count = len(vectors)
        return (
            (len(self._row_by_query_hash) + query_count) * (self._k + 1) <= _MAX_ENTRIES
            and len(self._view_hashes) == len(vectors) > self._k
            and bool(self._gallery.is_present.array.all())
        )

    def find_neighbors(self, queries: Array, labels: Array) -> tuple[Array, Array]:
        """Bring the neighbours of `queries` up to date, and return them.

        Args:
            queries: (m, d) float32.
            labels: (n,) labels of the stored views.

        Returns:
            (m, k + 1) view indices, and their distances, which are infinite for an empty entry.
        """
        rows = self._allocate_rows(queries)
        indices = self._indices.array
        distances = self._distances.array
        unique_rows, query_indices = np.unique(rows, return_index=True)
        compared_counts = self._compared_counts.array[unique_rows]
        for start in np.unique(compared_counts).tolist():
            if start < len(labels):
                in_group = compared_counts == start
                group = queries[query_indices[in_group]]
                new_distances = self._gallery.compute_distances(group, slice(start, None))
                merge_nearest(
                    indices, distances, unique_rows[in_group], new_distances, start, labels
                )
        self._compared_counts.array[unique_rows] = len(labels)
        return indices[rows], distances[rows]

    def _allocate_rows(self, queries: Array) -> Array:
        """Return the cache row of each query. A new query gets an empty row."""
        row_by_hash = self._row_by_query_hash
        hashes = map(xxhash.xxh3_128_intdigest, queries)
        rows = np.array([row_by_hash.setdefault(key, len(row_by_hash)) for key in hashes])
        new_count = len(row_by_hash) - len(self._compared_counts)
        self._indices.extend(np.zeros((new_count, self._k + 1)))
        self._distances.extend(np.full((new_count, self._k + 1), np.inf))
        self._compared_counts.extend(np.zeros(new_count))
        return rows
