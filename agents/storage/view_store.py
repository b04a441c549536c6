"""The views that an agent was taught (its perceptual memory), and their distances to a query."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from orec_sim.contracts import Array, Kind, Observation
from orec_sim.features.distances import PreparedVectors, get_distance
from orec_sim.features.neighbors import combine_distances

from ..embedding import require_any_block
from .growable_array import GrowableArray


class CategoryIndex:
    """Assigns integer labels to category names, in the order in which they were first taught."""

    def __init__(self, names: Sequence[str] = ()) -> None:
        self.names = list(names)
        self._labels = {name: label for label, name in enumerate(names)}

    def __len__(self) -> int:
        return len(self.names)

    def add(self, name: str) -> int:
        """Add `name` if it is new, and return its label."""
        if name not in self._labels:
            self._labels[name] = len(self.names)
            self.names.append(name)
        return self._labels[name]


class Gallery:
    """Holds one feature block of every stored view.

    Args:
        name: The block's name, for error messages.
        kind: The block's kind.
        distance: The name of the distance. None selects the default for `kind`.

    Attributes:
        vectors: (n, d) float32, with zeros for a view that lacks the block. It is empty until some
            view has the block.
        is_present: (n,) bool, whether each view has the block.
    """

    def __init__(self, name: str, kind: Kind, distance: str | None) -> None:
        self.kind = kind
        self.distance = get_distance(distance, kind, name)
        self.vectors = GrowableArray()
        self.is_present = GrowableArray(np.bool_)
        self._prepared_rows = GrowableArray()
        self._prepared_totals = GrowableArray()

    def append(self, values: Array | None) -> None:
        """Append a view's (d,) block, or None if it lacks the block."""
        if values is not None and len(self.vectors.array) < len(self.is_present.array):
            self.vectors.extend(np.zeros((len(self.is_present), len(values))))
        if values is not None or len(self.vectors):
            self.vectors.append(0 * self.vectors.array[0] if values is None else values)
        self.is_present.append(values is not None)

    def delete(self, index: int) -> None:
        """Delete a view, and preserve the order of the others."""
        for rows in (self.vectors, self.is_present, self._prepared_rows, self._prepared_totals):
            if index < len(rows):
                rows.delete(index)

    def compute_distances(self, queries: Array, indices: Array | slice = slice(None)) -> Array:
        """Compute the distances from the (m, d) float32 `queries` to the views at `indices`.

        Returns:
            (m, n) distances, NaN where a stored view lacks the block.
        """
        prepared_count = len(self._prepared_rows)
        if prepared_count < len(self.vectors):  # lazily, as a batch is faster than single views
            rows, totals = self.distance.prepare_stored(self.vectors.array[prepared_count:])
            self._prepared_rows.extend(rows)
            self._prepared_totals.extend(totals)
        stored = PreparedVectors(
            self._prepared_rows.array[indices], self._prepared_totals.array[indices]
        )
        distances = self.distance.compare_prepared(self.distance.prepare_queries(queries), stored)
        is_present = self.is_present.array[indices]
        if not is_present.all():
            distances[:, ~is_present] = np.nan
        return distances


class ViewStore:
    """Holds labelled views in the order in which they were taught.

    Over budget, the largest category evicts the view that is nearest to another of its views, as
    that loss changes the fewest answers. A category's last view is never evicted.

    Args:
        distance: The name of the distance. None selects the default for each block's kind.
        budget: The maximum number of views, or None for no limit.

    Attributes:
        labels: (n,) int64 indices into `categories`.
        galleries: The feature blocks, by name.
    """

    def __init__(self, distance: str | None = None, budget: int | None = None) -> None:
        self._distance = distance
        self._budget = budget
        self.categories = CategoryIndex()
        self.labels = GrowableArray(np.int64)
        self.galleries: dict[str, Gallery] = {}

    def __len__(self) -> int:
        return len(self.labels)

    def add(self, observation: Observation, category: str) -> int | None:
        """Store a view.

        Returns:
            The index of the view that was evicted to stay within the budget, or None.

        Raises:
            OrecError: The view lacks every block.
        """
        for gallery, values in self._match_blocks(observation):
            gallery.append(values)
        self.labels.append(self.categories.add(category))
        if self._budget is None or len(self) <= self._budget:
            return None
        index = self._find_redundant_view()
        if index is not None:
            self.labels.delete(index)
            for gallery in self.galleries.values():
                gallery.delete(index)
        return index

    def count_views(self) -> dict[str, int]:
        """Count the stored views of each category."""
        counts = np.bincount(self.labels.array, minlength=len(self.categories))
        return dict(zip(self.categories.names, counts.tolist(), strict=True))

    def compute_distances(self, observations: Sequence[Observation]) -> Array:
        """Compute the (m, n) distances from m `observations` to all views, over all blocks."""
        block_distances = []
        for matches in zip(*map(self._match_blocks, observations), strict=True):
            gallery = matches[0][0]
            if len(gallery.vectors):
                placeholder = gallery.vectors.array[0]
                queries = [placeholder if values is None else values for _, values in matches]
                distances = gallery.compute_distances(np.array(queries, np.float32))
                if missing := [row for row, (_, values) in enumerate(matches) if values is None]:
                    distances[missing] = np.nan
                block_distances.append(distances)
        return combine_distances(block_distances, (len(observations), len(self)))

    def compute_stored_distances(self, query_indices: Array, view_indices: Array) -> Array:
        """Compute the distances between stored views, as if only `view_indices` were stored.

        Returns:
            (len(query_indices), len(view_indices)) distances over all blocks.
        """
        block_distances = []
        for gallery in self.galleries.values():
            if len(gallery.vectors):
                queries = gallery.vectors.array[query_indices]
                distances = gallery.compute_distances(queries, view_indices)
                distances[~gallery.is_present.array[query_indices]] = np.nan
                block_distances.append(distances)
        return combine_distances(block_distances, (len(query_indices), len(view_indices)))

    def state(self) -> dict[str, Any]:
        """Return the categories, the labels and the feature blocks."""
        blocks = [
            {
                "kind": gallery.kind,
                "vectors": gallery.vectors.array,
                "present": gallery.is_present.array,
            }
            for gallery in self.galleries.values()
        ]
        return {
            "categories": self.categories.names,
            "labels": self.labels.array,
            "names": list(self.galleries),
            "blocks": blocks,
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Load the result of `state` into an empty store.

        Raises:
            ValueError: The labels, categories and blocks of `state` are inconsistent.
        """
        self.categories = CategoryIndex(state["categories"])
        self.labels.extend(state["labels"])
        labels = self.labels.array
        if len(labels) and not 0 <= labels.min() <= labels.max() < len(self.categories):
            raise ValueError(
                f"labels range from {labels.min()} to {labels.max()}; "
                f"expected 0 to {len(self.categories) - 1}"
            )
        for name, block in zip(state["names"], state["blocks"], strict=True):
            gallery = Gallery(name, block["kind"], self._distance)
            gallery.vectors.extend(block["vectors"])
            gallery.is_present.extend(block["present"])
            if len(gallery.is_present) != len(self) or len(gallery.vectors) not in (0, len(self)):
                raise ValueError(
                    f"block {name} has {len(gallery.vectors)} vectors and "
                    f"{len(gallery.is_present)} presence flags; expected {len(self)} of each"
                )
            self.galleries[name] = gallery

    def _match_blocks(self, observation: Observation) -> list[tuple[Gallery, Array | None]]:
        """Pair blocks with galleries by position, since a file may spell a name differently."""
        require_any_block(observation)
        blocks = observation.features
        if not self.galleries:
            self.galleries = {
                name: Gallery(name, block.kind, self._distance) for name, block in blocks.items()
            }
        values = [block.values for block in blocks.values()]
        return list(zip(self.galleries.values(), values, strict=True))

    def _find_redundant_view(self) -> int | None:
        members = np.flatnonzero(self.labels.array == np.bincount(self.labels.array).argmax())
        if len(members) < 2:
            return None
        distances = self.compute_stored_distances(members, members)
        np.fill_diagonal(distances, np.inf)
        return int(members[np.minimum(distances, distances.T).min(axis=1).argmin()])
