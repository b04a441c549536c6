"""Instance-based learning: the nearest stored views vote."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np
from annotated_types import Interval

from orec_sim.contracts import Answer, Array, Observation
from orec_sim.contracts.scores import LazyScores
from orec_sim.features.distances import DistanceName
from orec_sim.features.neighbors import select_nearest
from orec_sim.utils.jit import kernel

from .base import NO_ANSWER, Budget, ViewLearner
from .scores import convert_distances
from .storage.neighbor_cache import NeighborCache
from .storage.view_store import ViewStore

_MAX_BATCH_DISTANCES = 4_000_000  # in memory at once during cross-validation
_MIN_CACHED_QUERIES = 8  # a batch of this size is likely a quiz, which will be repeated


@dataclass
class NearestNeighbours(ViewLearner):
    """The k nearest stored views vote. A tied vote goes to the nearest.

    The confidence is rival / (winner + rival), of the distances to the winning category's nearest
    view and to the nearest view of any other category.

    Attributes:
        k: The number of views that vote.
        distance: By default chiSquared, or cosine for signed features.
        budget: The maximum number of stored views. By default there is no limit.
    """

    k: Annotated[int, Interval(ge=1, le=1000)] = 1
    distance: DistanceName | None = None
    budget: Budget = None
    weighted: ClassVar[bool] = False

    def __post_init__(self) -> None:
        self.store = ViewStore(self.distance, self.budget)

    def ask(self, observation: Observation) -> Answer:
        """Classify a view by the vote of its neighbours."""
        return self.ask_all([observation])[0]

    def ask_all(self, observations: Sequence[Observation]) -> list[Answer]:
        """Classify several views, each as `ask` does."""
        if not len(self.store):
            return [NO_ANSWER] * len(observations)
        labels = self.store.labels.array
        names = self.store.categories.names
        queries = self._stack_cacheable_queries(observations)
        if queries is None:
            distances = self.store.compute_distances(observations)
            winners, confidences, category_distances = self._vote(distances, labels[None], [self.k])
            scores = [
                LazyScores(
                    convert_distances, names, category_distances[i], self._score_gain, winner
                )
                for i, winner in enumerate(winners[0])
            ]
        else:
            indices, distances = self._neighbor_cache.find_neighbors(queries, labels)
            is_rival_among_nearest = (indices[:, :-1] == indices[:, -1:]).any(axis=1)
            distances[is_rival_among_nearest, -1] = np.inf  # or it would vote twice
            winners, confidences, _ = self._vote(distances, labels[indices], [self.k])
            compute_scores = functools.partial(self._compute_past_scores, len(labels))
            scores = [
                LazyScores(compute_scores, observation, winner)
                for observation, winner in zip(observations, winners[0], strict=True)
            ]
        categories = [names[winner] for winner in winners[0]]
        return list(map(self._create_answer, categories, confidences[0], scores, strict=True))

    def answer_folds(self, folds: Array, ks: Sequence[int]) -> list[list[Answer]] | None:
        """Classify every stored view by the views of the other folds.

        Args:
            folds: (n,) fold of each stored view.
            ks: The values of `k` to evaluate.

        Returns:
            The n answers for each k, without scores. None with a `budget`, as evictions would
            depend on the fold.
        """
        if self.budget is not None:
            return None
        names = self.store.categories.names
        answers = [[Answer(None)] * len(folds) for _ in ks]
        for fold in np.unique(folds):
            test_indices = np.flatnonzero(folds == fold)
            train_indices = np.flatnonzero(folds != fold)
            labels = self.store.labels.array[train_indices]
            batch_count = len(test_indices) * len(train_indices) // _MAX_BATCH_DISTANCES + 1
            for batch in np.array_split(test_indices, min(batch_count, len(test_indices))):
                distances = self.store.compute_stored_distances(batch, train_indices)
                winners, confidences, _ = self._vote(distances, labels[None], ks)
                for k_index, k_answers in enumerate(answers):
                    votes = zip(batch.tolist(), winners[k_index], confidences[k_index], strict=True)
                    for index, winner, confidence in votes:
                        k_answers[index] = self._create_answer(names[winner], confidence, None)
        return answers

    @functools.cached_property
    def _neighbor_cache(self) -> NeighborCache:
        return NeighborCache(next(iter(self.store.galleries.values())), self.k)

    def _stack_cacheable_queries(self, observations: Sequence[Observation]) -> Array | None:
        """Return a quiz's (m, d) queries, if their distances to stored views can never change."""
        if len(observations) < _MIN_CACHED_QUERIES or self.budget or len(self.store.galleries) > 1:
            return None
        rows: list[Any] = [
            block.values for view in observations for block in view.features.values()
        ]
        if any(row is None for row in rows) or not self._neighbor_cache.can_answer(len(rows)):
            return None
        return np.concatenate(rows, dtype=np.float32).reshape(len(rows), len(rows[0]))

    def _compute_past_scores(
        self, view_count: int, observation: Observation, winner: int
    ) -> dict[str, float]:
        """Score a cached query against the first `view_count` views, which are never evicted."""
        labels = self.store.labels.array[:view_count]
        distances = np.full(labels.max() + 1, np.inf)
        np.minimum.at(
            distances, labels, self.store.compute_distances([observation])[0, :view_count]
        )
        return convert_distances(self.store.categories.names, distances, self._score_gain, winner)

    def _vote(
        self, distances: Array, labels: Array, ks: Sequence[int]
    ) -> tuple[list[list[int]], list[list[float]], Array]:
        """Return the results of `_count_votes`, with the winners and confidences as lists."""
        nearest = select_nearest(distances, max(ks))
        winners, confidences, category_distances = _count_votes(
            distances, nearest, labels, len(self.store.categories), np.array(ks), self.weighted
        )
        return winners.tolist(), confidences.tolist(), category_distances


@dataclass
class WeightedNeighbours(NearestNeighbours):
    """The k nearest stored views vote, each with the inverse square of its distance."""

    k: Annotated[int, Interval(ge=1, le=1000)] = 5
    weighted: ClassVar[bool] = True


@kernel
def _count_votes(
    distances: Array, nearest: Array, labels: Array, category_count: int, ks: Array, weighted: bool
) -> tuple[Array, Array, Array]:
    """Let the nearest views of each query vote.

    Args:
        distances: (m, n) from each query to each candidate view.
        nearest: (m, max(ks)) columns of `distances`, nearest first, or fewer if n is smaller.
        labels: The labels of the candidates, as (m, n), or as (1, n) for all queries.
        category_count: The number of labels.
        ks: The numbers of views that vote.
        weighted: Whether a vote counts as the inverse square of its distance.

    Returns:
        The winning labels and their confidences, each as (len(ks), m), and the (m, category_count)
        distances to the nearest candidate of each category.
    """
    winners = np.empty((len(ks), len(distances)), np.int64)
    confidences = np.empty(winners.shape)
    category_distances = np.full((len(distances), category_count), np.inf)
    votes = np.zeros(category_count)
    for query, row in enumerate(distances):
        row_labels = labels[query % len(labels)]
        min_distances = category_distances[query]
        for view, distance in enumerate(row):
            min_distances[row_labels[view]] = min(min_distances[row_labels[view]], distance)

        for k_index, k in enumerate(ks):
            voters = nearest[query, :k]
            for view in voters:
                vote = 1 / (np.float64(row[view]) + 1e-12) ** 2 if weighted else 1
                votes[row_labels[view]] += vote
            winner = row_labels[voters[0]]
            for view in voters:
                if votes[row_labels[view]] > votes[winner]:
                    winner = row_labels[view]
            votes[:] = 0
            winner_distance = min_distances[winner]
            rival_distance = np.inf
            for label in range(category_count):
                if label != winner:
                    rival_distance = min(rival_distance, min_distances[label])
            winners[k_index, query] = winner
            if rival_distance in (winner_distance, np.inf):
                confidences[k_index, query] = 0.5
            else:
                confidences[k_index, query] = rival_distance / (winner_distance + rival_distance)
    return winners, confidences, category_distances
