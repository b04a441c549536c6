"""Agents that keep a model of each category, and store no views."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
from annotated_types import Gt
from scipy.linalg import blas

from orec_sim.contracts import Answer, Array, Kind, Observation
from orec_sim.features.distances import DistanceName, get_distance
from orec_sim.features.neighbors import combine_distances

from .base import NO_ANSWER, Learner
from .embedding import embed_observation
from .storage.growable_array import GrowableArray
from .storage.view_store import CategoryIndex


class _MatchedBlock(NamedTuple):
    """One feature block of a query, with the statistics that were learned for that block."""

    name: str
    kind: Kind
    query: Array  # (d,)
    sums: Array  # (category_count, d)
    counts: Array  # (category_count, 1)


@dataclass
class _SummingLearner(Learner):
    """Keeps the sum and the count of the taught views, for each feature block and category."""

    def __post_init__(self) -> None:
        self.categories = CategoryIndex()
        # By block index, (category_count, d + 1): the sums and then the count, as memories have it.
        self._totals: dict[int, GrowableArray] = {}

    def teach(self, observation: Observation, category: str) -> None:
        """Add a view to the sums of `category`."""
        label = self.categories.add(category)
        for index, (values, _) in enumerate(observation.features.values()):
            if values is not None and index not in self._totals:
                self._totals[index] = GrowableArray.from_array(np.zeros((1, len(values) + 1)))
            if index in self._totals:
                totals = self._totals[index].pad_to(len(self.categories))
                totals[label] += 0 if values is None else np.append(values, 1)

    def state(self) -> dict[str, Any]:
        """Return the categories with their sums and counts."""
        totals = {index: rows.array for index, rows in self._totals.items()}
        return {"categories": self.categories.names, "totals": totals}

    def restore(self, state: dict[str, Any]) -> None:
        """Load the result of `state`."""
        self.categories = CategoryIndex(state["categories"])
        self._totals = _copy_arrays(state["totals"])

    def _match_blocks(self, observation: Observation) -> Iterator[_MatchedBlock]:
        """Yield each block that both the query and some taught view have."""
        for index, (name, (values, kind)) in enumerate(observation.features.items()):
            if values is not None and index in self._totals:
                totals = self._totals[index].array
                yield _MatchedBlock(
                    name=name, kind=kind, query=values, sums=totals[:, :-1], counts=totals[:, -1:]
                )


@dataclass
class NearestMean(_SummingLearner):
    """Chooses the category whose mean is nearest.

    Attributes:
        distance: By default chiSquared, or cosine for signed features.
    """

    distance: DistanceName | None = None

    def ask(self, observation: Observation) -> Answer:
        """Classify a view by its distance to each category's mean."""
        block_distances = []
        for block in self._match_blocks(observation):
            distance = get_distance(self.distance, block.kind, block.name)
            means = block.sums / block.counts.clip(1)
            block_distances.append(np.where(block.counts.T, distance(block.query, means), np.nan))
        if not block_distances:
            return NO_ANSWER
        distances = combine_distances(block_distances, block_distances[0].shape)
        return self._answer_from_distances(self.categories, distances[0])


@dataclass
class NaiveBayes(_SummingLearner):
    """Models each category as a multinomial distribution over the bins of each histogram.

    Attributes:
        smoothing: The weight, in views, of a uniform histogram that is added to each category.
    """

    smoothing: Annotated[float, Gt(0)] = 0.1
    kinds: ClassVar[tuple[Kind, ...]] = ("histogram",)

    def ask(self, observation: Observation) -> Answer:
        """Classify a view by minimum KL divergence, which is maximum likelihood.

        The prior is uniform: how often a category was corrected says nothing of its frequency.
        """
        divergences = []
        for _, _, query, sums, counts in self._match_blocks(observation):
            probabilities = (sums + self.smoothing / len(query)) / (counts + self.smoothing)
            divergences.append(query @ np.log(query + 1e-30) - np.log(probabilities) @ query)
        if not divergences:
            return NO_ANSWER
        return self._answer_from_distances(self.categories, np.sum(divergences, axis=0))


@dataclass
class StreamingLda(Learner):
    """Updates a linear discriminant analysis with a shared covariance, view by view.

    Attributes:
        shrinkage: The value that is added to the diagonal of the within-class scatter matrix.
    """

    shrinkage: Annotated[float, Gt(0)] = 0.3

    def __post_init__(self) -> None:
        self.categories = CategoryIndex()
        self._widths: list[int] = []
        self._precision = np.zeros((0, 0), np.float32)
        self._statistics: dict[str, GrowableArray] = {}  # each has a row for each category

    def teach(self, observation: Observation, category: str) -> None:
        """Update the mean of `category` and the inverse of the scatter matrix."""
        vector = embed_observation(observation, self._widths)
        label = self.categories.add(category)
        if not self._statistics:
            zeros = np.zeros((1, len(vector)), np.float32)
            self._statistics = _copy_arrays(
                {"means": zeros, "directions": zeros, "counts": np.zeros(1)}
            )
            self._precision = np.eye(len(vector), dtype=np.float32) / self.shrinkage
        category_count = len(self.categories)
        means = self._statistics["means"].pad_to(category_count)
        directions = self._statistics["directions"].pad_to(category_count)  # precision @ each mean
        counts = self._statistics["counts"].pad_to(category_count)
        precision = self._precision

        # Welford's update of the scatter has rank one, so Sherman-Morrison gives its inverse.
        residual = vector - means[label]
        weight = counts[label] / (counts[label] + 1)
        update = precision @ residual
        gain = float(weight / (1 + weight * (residual @ update)))
        blas.sger(-gain, update, update, a=precision.T, overwrite_a=True)
        directions -= gain * np.outer(means @ update, update)
        counts[label] += 1
        means[label] += residual / counts[label]
        directions[label] = precision @ means[label]

    def ask(self, observation: Observation) -> Answer:
        """Classify a view by its squared Mahalanobis distance to each category's mean."""
        if not self._statistics:
            return NO_ANSWER
        query = embed_observation(observation, self._widths)
        means = self._statistics["means"].array
        scores = np.einsum("ij,ij->i", self._statistics["directions"].array, query - means / 2)
        distances = query @ self._precision @ query - 2 * scores
        return self._answer_from_distances(self.categories, distances)

    def state(self) -> dict[str, Any]:
        """Return the categories and the model's arrays."""
        arrays = {name: rows.array for name, rows in self._statistics.items()}
        if arrays:
            arrays["precision"] = self._precision
        return {"categories": self.categories.names, "widths": self._widths, "arrays": arrays}

    def restore(self, state: dict[str, Any]) -> None:
        """Load the result of `state`."""
        self.categories = CategoryIndex(state["categories"])
        self._widths = state["widths"]
        arrays = dict(state["arrays"])
        if arrays:
            self._precision = arrays.pop("precision").copy()
        self._statistics = _copy_arrays(arrays)


def _copy_arrays[Key](arrays: dict[Key, Array]) -> dict[Key, GrowableArray]:
    """Return writable copies, as the arrays of a loaded memory are read-only."""
    return {key: GrowableArray.from_array(array.copy()) for key, array in arrays.items()}
