"""The stored views projected into the learned metric, and the search for a query's neighbours.

Every sum is taken row by row, so an answer does not depend on earlier queries, or on whether the
memory has been saved and restored since.
"""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from orec_sim.contracts import Array, Observation
from orec_sim.features.embedding import embed_block
from orec_sim.utils.jit import Float, inline, kernel

from ..metric import BlockProjection
from .growable_array import GrowableArray
from .quantized_rows import compute_distances, compute_kernel_matrix, quantize_rows
from .view_store import Gallery

_NEIGHBOR_COUNT = 64  # farther views hardly change the answer, and omitting them bounds the cost
_MAX_EXACT_SEARCH_VIEWS = 600  # among more views, low-dimensional sketches preselect the candidates
_MAX_SKETCH_AXES = 40  # for each block
_AXES_SAMPLE_SIZE = 240
_MAX_CACHED_KERNEL_VIEWS = 2500  # among so few views, the same pairs are needed repeatedly
_BATCH_SIZE = 1024


class Neighbors(NamedTuple):
    """Holds the m stored views that are nearest to a query."""

    indices: Array  # (m,)
    distances: Array  # (m,) float32 squared distances to the query
    kernel: Array  # (m, m) float64 exp(−squared distance) among the views
    weight_fraction: float  # of the metric's total weight, in the blocks that the query has


class _FlatMetric(NamedTuple):
    """Holds the projections of all blocks, concatenated, so that one kernel call applies them."""

    means: Array  # (width,)
    factors: Array  # (block_count,)
    nuisances: Array  # the raveled matrix of each block
    nuisance_counts: Array  # (block_count,)


class ProjectedViews:
    """Holds one row for each stored view: its projected blocks, concatenated.

    A view that lacks a block gets the block's mean. Views are projected when a query needs them.

    Args:
        galleries: The stored views, by block index.
        projections: The learned metric, by block index.
        sketch_axes: For each block, the (r, d) axes of its sketch, or an empty list for an exact
            search. None computes them from the stored views.
    """

    def __init__(
        self,
        galleries: Mapping[int, Gallery],
        projections: Mapping[int, BlockProjection],
        sketch_axes: list[Array] | None,
    ) -> None:
        self.projections = projections
        self._galleries = galleries
        self._spans = _compute_spans([len(projection.mean) for projection in projections.values()])
        self._width = int(self._spans[-1, 1])
        self._metric = _flatten_projections(projections.values())
        self.sketch_axes = self._compute_sketch_axes() if sketch_axes is None else sketch_axes
        self._levels = GrowableArray(np.int16)  # see `QuantizedRows`
        self._factors = GrowableArray(np.float64)
        self._sketches = GrowableArray()
        self._kernel_cache = np.zeros((0, 0), np.float32)  # 0 where not yet computed
        self._can_cache_kernel = True
        self._all_present = np.ones((1, len(projections)), np.bool_)

    def __len__(self) -> int:
        return len(next(iter(self._galleries.values())).is_present)

    def delete(self, index: int) -> None:
        """Delete the row of a view that was evicted from the galleries."""
        self._kernel_cache = np.zeros((0, 0), np.float32)
        self._can_cache_kernel = False
        for rows in (self._levels, self._factors, self._sketches):
            if index < len(rows):
                rows.delete(index)

    def find_neighbors(
        self, observation: Observation, penalties: Array, candidate_count: int
    ) -> Neighbors | None:
        """Find the nearest views by the blocks that the query has. Return None if it has none.

        Args:
            observation: The query.
            penalties: (n,) float32, added to each view's squared distance for the selection only.
            candidate_count: The number of views that the sketches preselect, if there are any.
        """
        blocks = list(observation.features.values())
        parts = []
        present_blocks = []
        for span_index, (block_index, projection) in enumerate(self.projections.items()):
            values, kind = blocks[block_index]
            if values is None:
                parts.append(projection.mean)
            else:
                parts.append(embed_block(values, kind))
                present_blocks.append(span_index)
        if not present_blocks:
            return None
        query = np.concatenate(parts, dtype=np.float32).reshape(1, self._width)
        _project_rows(query, self._all_present, self._spans, *self._metric)
        self._project_new_views()
        rows = self._levels.array, self._factors.array
        has_all_blocks = len(present_blocks) == len(self.projections)
        columns = self._spans, np.array(present_blocks)
        candidates = self._select_candidates(query, present_blocks, penalties, candidate_count)
        query_row = quantize_rows(query, self._spans)
        distances = compute_distances(*query_row, *rows, candidates, *columns)
        nearest = (distances + penalties[candidates]).argsort(kind="stable")[:_NEIGHBOR_COUNT]
        indices = candidates[nearest]
        cache = self._kernel_cache if has_all_blocks else self._kernel_cache[:0]
        return Neighbors(
            indices=indices,
            distances=distances[nearest],
            kernel=compute_kernel_matrix(*rows, indices, *columns, cache),
            weight_fraction=1.0 if has_all_blocks else self._compute_fraction(present_blocks),
        )

    def _compute_fraction(self, present_blocks: list[int]) -> float:
        """Return the fraction of the total weight in `present_blocks`, or 1 if they have none."""
        weights = np.array([p.weight if p.scale else 0 for p in self.projections.values()])
        present_weight = weights[present_blocks].sum()
        return float(present_weight / weights.sum()) if present_weight else 1.0

    def _compute_sketch_axes(self) -> list[Array]:
        """Return the principal axes of each block, or none if there are few views."""
        if len(self) <= _MAX_EXACT_SEARCH_VIEWS:
            return []
        sketch_axes = []
        sample = self._project_views(np.linspace(0, len(self) - 1, _AXES_SAMPLE_SIZE).astype(int))
        for start, end in self._spans:
            block = sample[:, start:end].astype(float)
            eigenvalues, eigenvectors = np.linalg.eigh(block @ block.T)
            top = np.flatnonzero(eigenvalues > 1e-6 * eigenvalues[-1] + 1e-20)[-_MAX_SKETCH_AXES:]
            axes = (eigenvectors[:, top] / np.sqrt(eigenvalues[top])).T @ block
            sketch_axes.append(axes.astype(np.float32))
        return sketch_axes

    def _select_candidates(
        self, query: Array, present_blocks: list[int], penalties: Array, count: int
    ) -> Array:
        """Return the ascending indices of the views that need an exact distance."""
        all_views = np.arange(len(self._levels))
        if not self.sketch_axes or len(all_views) <= count:
            return all_views
        spans = _compute_spans([len(axes) + 1 for axes in self.sketch_axes])
        sketch = self._sketch_rows(query)[0]
        # The residuals of two views are assumed orthogonal, so only the stored view's matters.
        sketch[spans[:, 1] - 1] = 0
        estimates = _estimate_distances(sketch, self._sketches.array, spans[present_blocks])
        return np.sort((estimates + penalties).argpartition(count - 1)[:count])

    def _project_new_views(self) -> None:
        view_count = len(self)
        if len(self._levels) == view_count:
            return
        self._levels.reserve(view_count, self._width)
        for start in range(len(self._levels), view_count, _BATCH_SIZE):
            rows = self._project_views(slice(start, start + _BATCH_SIZE))
            levels, factors = quantize_rows(rows, self._spans)
            self._levels.extend(levels)
            self._factors.extend(factors)
            if self.sketch_axes:
                self._sketches.extend(self._sketch_rows(rows))
        if not self._can_cache_kernel or view_count > _MAX_CACHED_KERNEL_VIEWS:
            self._kernel_cache = np.zeros((0, 0), np.float32)
        elif len(self._kernel_cache) < view_count:
            capacity = view_count * 5 // 4 + 1
            self._kernel_cache = np.pad(self._kernel_cache, (0, capacity - len(self._kernel_cache)))

    def _project_views(self, indices: slice | Array) -> Array:
        galleries = [self._galleries[block_index] for block_index in self.projections]
        blocks = [
            embed_block(gallery.vectors.array[indices], gallery.kind) for gallery in galleries
        ]
        rows = np.concatenate(blocks, axis=1, dtype=np.float32)
        is_present = np.column_stack([gallery.is_present.array[indices] for gallery in galleries])
        _project_rows(rows, is_present, self._spans, *self._metric)
        return rows

    def _sketch_rows(self, rows: Array) -> Array:
        blocks = zip(self.sketch_axes, self._spans[:, 0], strict=True)
        return np.hstack([_sketch_block(rows, axes, start) for axes, start in blocks])


def _compute_spans(widths: list[int]) -> Array:
    """Return the start and end column of each concatenated block, as (len(widths), 2)."""
    ends = np.cumsum(widths)
    return np.column_stack([ends - widths, ends])


def _flatten_projections(projections: Collection[BlockProjection]) -> _FlatMetric:
    return _FlatMetric(
        means=np.concatenate([projection.mean for projection in projections]),
        factors=np.array([p.scale * p.weight**0.5 for p in projections], np.float32),
        nuisances=np.concatenate([projection.nuisances.ravel() for projection in projections]),
        nuisance_counts=np.array([len(projection.nuisances) for projection in projections]),
    )


@inline
def _dot(a: Array, b: Array) -> Float:
    total = np.float32(0)
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@kernel
def _project_rows(
    rows: Array,
    is_present: Array,
    spans: Array,
    means: Array,
    factors: Array,
    nuisances: Array,
    nuisance_counts: Array,
) -> None:
    """Project the embedded (n, width) `rows` in place. A block that is not present becomes 0."""
    offset = 0
    for block in range(len(spans)):
        mean = means[spans[block, 0] : spans[block, 1]]
        width = len(mean)
        for view in range(len(rows)):
            row = rows[view][spans[block, 0] : spans[block, 1]]
            factor = factors[block] if is_present[view, block] else np.float32(0)
            for i in range(width):
                row[i] = (row[i] - mean[i]) * factor
            # The nuisance directions are orthogonal, so they can be subtracted one after another.
            for index in range(nuisance_counts[block]):
                nuisance = nuisances[offset + index * width : offset + (index + 1) * width]
                component = _dot(row, nuisance)
                for i in range(width):
                    row[i] -= component * nuisance[i]
        offset += nuisance_counts[block] * width


@kernel
def _sketch_block(rows: Array, axes: Array, start: int) -> Array:
    """Return (n, r + 1): a block's coordinates along the r `axes`, and its residual's norm."""
    sketches = np.empty((len(rows), len(axes) + 1), np.float32)
    for view in range(len(rows)):
        block = rows[view, start : start + axes.shape[1]]
        squared_residual = _dot(block, block)
        for axis in range(len(axes)):
            component = _dot(block, axes[axis])
            sketches[view, axis] = component
            squared_residual -= component * component
        sketches[view, len(axes)] = np.sqrt(max(squared_residual, 0))
    return sketches


@kernel
def _estimate_distances(sketch: Array, sketches: Array, spans: Array) -> Array:
    """Return the squared distances to all `sketches`, over the columns in `spans`."""
    distances = np.empty(len(sketches), np.float32)
    for view in range(len(sketches)):
        total = np.float32(0)
        for span in range(len(spans)):
            for i in range(np.uint64(spans[span, 0]), np.uint64(spans[span, 1])):
                total += (sketch[i] - sketches[view, i]) * (sketch[i] - sketches[view, i])
        distances[view] = total
    return distances
