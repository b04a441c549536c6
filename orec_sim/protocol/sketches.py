"""Short sketches of the features of taught views, and the distance of a new view from them.

A sketch is a block folded to a fixed length with random signs (a count sketch), which nearly keeps
Euclidean distances. Memories store sketches, so their definition must not change.
"""

import functools
import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from orec_sim.contracts import Array, Block
from orec_sim.features.embedding import embed_block

_SKETCH_LENGTH = 128
_BATCH_SIZE = 256
_MAX_SAMPLE_SIZE = 128  # views whose distances to all others are measured
_ROUNDING_TOLERANCE = 0.02  # relative; rounding can move a point in or out of a neighbourhood
_MIN_SCALE = 1e-6  # a block that varies less is constant
# Squared distances that stand in for those which a single category cannot show.
_TYPICAL_BETWEEN_CATEGORIES = 0.7
_TYPICAL_WITHIN_CATEGORY = 0.35
_MIN_WITHIN_CATEGORY = 0.1


class _Index(NamedTuple):
    """All sketches, sorted by category, and the scale of their distances."""

    sketches: Array  # (blocks, views, length), NaN where a view lacks the block
    squared_norms: Array  # (blocks, views)
    offsets: Array  # (categories,) the first view of each
    scales: Array  # (blocks,) the unit of squared distance, or NaN for an uninformative block
    neighbour_distance: float


class SketchStore:
    """The sketches of taught views. Their distances are in units of that between categories."""

    def __init__(self) -> None:
        self._label_by_category: dict[str, int] = {}
        self._labels: list[int] = []
        self._batches: list[Array] = []
        self._pending: list[Sequence[Block]] = []
        self._index: _Index | None = None

    @property
    def categories(self) -> list[str]:
        """The categories, in the order of the result of `measure_distances`."""
        return list(self._label_by_category)

    @property
    def views_per_category(self) -> float:
        """The mean number of views of a category."""
        return len(self._labels) / len(self._label_by_category)

    @property
    def neighbour_distance(self) -> float:
        """The mean distance of a taught view from the nearest other view of its category."""
        return self._get_index().neighbour_distance

    def find_label(self, category: str) -> int | None:
        """Return the index of `category` in `categories`, or None if it has no view."""
        return self._label_by_category.get(category)

    def add_view(self, category: str, blocks: Iterable[Block]) -> None:
        """Record the features of a view that was taught as `category`."""
        label = self._label_by_category.setdefault(category, len(self._label_by_category))
        self._labels.append(label)
        self._pending.append(tuple(blocks))
        self._index = None
        if len(self._pending) == _BATCH_SIZE:
            self._flush_pending()

    def has_view(self, category: str, blocks: Iterable[Block]) -> bool:
        """Return whether a view of `category` has these features, apart from rounding errors."""
        if category not in self._label_by_category:
            return False
        index = self._get_index()
        label = self._label_by_category[category]
        sketches = np.split(index.sketches, index.offsets[1:], axis=1)[label]
        query = _compute_sketches([tuple(blocks)]).astype(np.float32)
        errors = np.linalg.norm(sketches - query, axis=2)
        is_equal = errors <= _ROUNDING_TOLERANCE * np.linalg.norm(query, axis=2)
        is_absent = np.isnan(sketches[..., 0]) & np.isnan(query[..., 0])
        return bool((is_equal | is_absent).all(axis=0).any())

    def measure_distances(self, blocks: Iterable[Block]) -> Array | None:
        """Return a view's distance from the nearest view of each category.

        A category that shares no informative block with the view has the distance 0. The result is
        None if that holds for all.
        """
        index = self._get_index()
        query = _compute_sketches([tuple(blocks)])[:, 0].astype(np.float32)
        distances = np.ma.masked_invalid(
            [
                np.fmin.reduceat(norms - 2 * sketches @ sketch + sketch @ sketch, index.offsets)
                for sketches, norms, sketch in zip(
                    index.sketches, index.squared_norms, query, strict=True
                )
            ]
            / index.scales[:, None]
        )
        if not distances.count():
            return None
        # One category cannot show which blocks matter, so a minority of them must not decide.
        average = np.ma.median if len(index.offsets) == 1 else np.ma.mean
        return np.maximum(np.ma.filled(average(distances, axis=0), 0), 0)

    def get_state(self) -> dict[str, Any]:
        """Return the sketches as data for a memory file."""
        return {
            "categories": self.categories,
            "labels": np.array(self._labels, np.int32),
            "sketches": self._merge_batches(),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> SketchStore:
        """Create a store from the result of `get_state`."""
        store = cls()
        store._label_by_category = {name: label for label, name in enumerate(state["categories"])}
        store._labels = state["labels"].tolist()
        store._batches = [state["sketches"]] if store._labels else []
        return store

    def _flush_pending(self) -> None:
        if self._pending:
            self._batches.append(_compute_sketches(self._pending))
            self._pending = []

    def _merge_batches(self) -> Array:
        self._flush_pending()
        if len(self._batches) > 1:
            self._batches = [np.concatenate(self._batches, axis=1)]
        return self._batches[0] if self._batches else np.empty(0, np.float16)

    def _get_index(self) -> _Index:
        if self._index is None:
            self._index = _build_index(self._merge_batches(), np.array(self._labels))
        return self._index


def _compute_sketches(views: Sequence[Sequence[Block]]) -> Array:
    """Return (blocks, views, length) sketches, which are NaN for a raw or absent block."""
    sketches = np.full((len(views[0]), len(views), _SKETCH_LENGTH), np.nan, np.float16)
    for block_sketches, blocks in zip(sketches, zip(*views, strict=True), strict=True):
        rows_by_length: defaultdict[int, dict[int, Array]] = defaultdict(dict)
        for view_index, (values, kind) in enumerate(blocks):
            if values is not None and kind != "raw":
                rows_by_length[len(values)][view_index] = values
        for length, rows in rows_by_length.items():
            embedded = embed_block(np.array(list(rows.values()), np.float32), blocks[0].kind)
            padded = np.zeros((len(rows), length + -length % _SKETCH_LENGTH), np.float32)
            np.multiply(embedded, _create_signs(length), out=padded[:, :length])
            block_sketches[list(rows)] = padded.reshape(len(rows), -1, _SKETCH_LENGTH).sum(axis=1)
    return sketches


@functools.lru_cache(maxsize=32)
def _create_signs(length: int) -> Array:
    """Return pseudo-random signs from a hash, since NumPy's generators may change."""
    random_bytes = np.frombuffer(hashlib.shake_128(b"sketch").digest(length), np.uint8)
    return np.where(random_bytes & 1, np.float32(1), np.float32(-1))


def _build_index(unsorted_sketches: Array, unsorted_labels: Array) -> _Index:
    order = unsorted_labels.argsort(kind="stable")
    labels = unsorted_labels[order]
    sketches = unsorted_sketches[:, order].astype(np.float32, order="C")
    squared_norms = np.einsum("bij,bij->bi", sketches, sketches)
    sample = np.linspace(0, len(labels) - 1, min(len(labels), _MAX_SAMPLE_SIZE)).astype(int)
    is_same_category = labels[sample, None] == labels
    is_sibling = is_same_category & (sample[:, None] != np.arange(len(labels)))

    within = np.empty(len(sketches))
    between = np.empty(len(sketches))
    for block_index, (rows, norms) in enumerate(zip(sketches, squared_norms, strict=True)):
        distances = norms[sample, None] + norms - 2 * rows[sample] @ rows.T
        nearest = np.fmin.reduce(distances, axis=1, where=is_sibling, initial=np.inf)
        within[block_index] = _average_finite(nearest)
        between[block_index] = _average_finite(distances[~is_same_category])
    if labels[-1] == 0:
        spreads = np.nan_to_num(within, nan=_TYPICAL_WITHIN_CATEGORY).clip(_MIN_WITHIN_CATEGORY)
        scales = np.sqrt(spreads * _TYPICAL_BETWEEN_CATEGORIES)
    else:
        scales = np.where(between > _MIN_SCALE, between, np.nan)
    return _Index(
        sketches=sketches,
        squared_norms=squared_norms,
        offsets=np.flatnonzero(np.diff(labels, prepend=-1)),
        scales=scales,
        neighbour_distance=float(np.nan_to_num(_average_finite(within / scales))),
    )


def _average_finite(values: Array) -> float:
    finite_values = values[np.isfinite(values)]
    return float(finite_values.mean()) if len(finite_values) else np.nan
