"""The default agent: several feature blocks, a learned metric and local kernel ridge regression."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
from annotated_types import Interval

from orec_sim.contracts import Answer, Array, Observation
from orec_sim.contracts.scores import LazyScores
from orec_sim.features.embedding import embed_block
from orec_sim.utils.jit import kernel
from orec_sim.utils.seeds import create_rng

from .base import NO_ANSWER, Budget, Learner
from .metric import RIDGE, BlockProjection, fit_projections
from .scores import convert_logits
from .storage.projected_views import ProjectedViews
from .storage.view_store import Gallery, ViewStore

_REFIT_GROWTH = 1.2  # the metric is refitted whenever the taught count has grown by this factor
_MIN_LARGE_FIT_COUNT = 100  # of taught views, from which a further fit changes little
_LARGE_REFIT_GROWTH = 1.5
_FIT_VIEW_RANGE = (240, 800)  # the metric is fitted on a third of the views, within these bounds
_FIT_GROUP_SIZE = 4  # views of one category that enter the sample together
_MAX_EXPONENT = 50  # of the kernel between a query and its nearest view
_SEARCH_BALANCE = 1 / 3  # the fraction of `balance` that applies to the choice of neighbours
_RIVAL_WEIGHT = 0.6  # below 1, so that a view that is far from all others is also unsure


class _Balancing(NamedTuple):
    """The correction for the categories' numbers of views."""

    factors: Array  # (category_count,) of the scores
    penalties: Array  # (view_count,) float32, added to the squared distances in the search


@dataclass
class Fusion(Learner):
    """Combines shape, size and colour, and learns from the labels how far to trust each.

    Attributes:
        budget: The maximum number of stored views. By default there is no limit.
        seed: Seeds the sample of views that the metric is fitted on.
        balance: A category's score is divided by its number of views to this power. With 0,
            categories with many views are favoured.
        candidates: The number of views whose exact distance is computed, in a large memory.
        rescale: Whether the blocks that a query has take over the weight of those that it lacks.
            Otherwise the kernel is too wide for such a query, and the regression overshoots.
    """

    budget: Budget = None
    seed: int = 0
    balance: Annotated[float, Interval(ge=0, le=1)] = field(default=0.35, kw_only=True)
    candidates: Annotated[int, Interval(ge=64, le=600)] = field(default=400, kw_only=True)
    rescale: bool = field(default=True, kw_only=True)
    earlier_settings: ClassVar[Mapping[str, Any]] = {
        "balance": 0.0,
        "candidates": 160,
        "rescale": False,
    }
    features: ClassVar[str] = (
        "pairs:samples=2000,resolution=2+esf:samples=2000+size+color+pattern:samples=2000"
        "+upright:resolution=2"
    )
    _score_gain: ClassVar[float] = 12.0
    _lazy_imports: ClassVar[tuple[str, ...]] = ("scipy.optimize",)

    def __post_init__(self) -> None:
        self.store = ViewStore(budget=self.budget)
        self._projected: ProjectedViews | None = None
        self._taught_count = 0
        self._count_at_last_fit = 0
        self._balancing: _Balancing | None = None

    def teach(self, observation: Observation, category: str) -> None:
        """Store a view, and refit the metric if enough views or a new block have been added."""
        evicted_index = self.store.add(observation, category)
        self._taught_count += 1
        self._balancing = None
        has_new_block = self._get_galleries().keys() != self._projections.keys()
        is_large = self._count_at_last_fit >= _MIN_LARGE_FIT_COUNT
        growth = _LARGE_REFIT_GROWTH if is_large else _REFIT_GROWTH
        if self._taught_count >= growth * self._count_at_last_fit or has_new_block:
            self._fit_metric()
        elif self._projected and evicted_index is not None:
            self._projected.delete(evicted_index)

    def ask(self, observation: Observation) -> Answer:
        """Classify a view by the highest of `compute_scores`."""
        scores = self.compute_scores(observation)
        if scores is None:
            return NO_ANSWER
        return self._answer_from_regression(scores)

    def compute_scores(self, observation: Observation) -> Array | None:
        """Score each category by kernel ridge regression on the nearest stored views.

        Returns:
            (category_count,) scores, about 1 near a category's views and 0 far from them. None if
            the view shares no block with the stored views.
        """
        if self._projected is None:
            return None
        factors, penalties = self._balancing = self._balancing or self._compute_balancing()
        neighbors = self._projected.find_neighbors(observation, penalties, self.candidates)
        if neighbors is None:
            return None
        indices, distances, kernel_matrix, weight_fraction = neighbors
        if self.rescale and weight_fraction < 1:
            distances = distances / weight_fraction
            kernel_matrix **= 1 / weight_fraction
        weights = _solve_ridge(kernel_matrix, RIDGE, distances)
        return _sum_by_category(self.store.labels.array[indices], weights, factors)

    def trust(self) -> dict[str, float]:
        """Return, by block name, its fraction of the distance between two typical views."""
        names = list(self.store.galleries)
        total = sum(p.weight for p in self._projections.values() if p.scale)
        return {
            names[index]: projection.weight / total if projection.scale else 0.0
            for index, projection in self._projections.items()
        }

    def stored_views(self) -> dict[str, int]:
        """Return the number of stored views of each category."""
        return self.store.count_views()

    def state(self) -> dict[str, Any]:
        """Return the stored views and the learned metric."""
        return {
            "memory": self.store.state(),
            "cues": {index: list(projection) for index, projection in self._projections.items()},
            "directions": self._projected.sketch_axes if self._projected else [],
            "taught": self._taught_count,
            "fitted_at": self._count_at_last_fit,
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Load the result of `state`."""
        self.store.restore(state["memory"])
        self._balancing = None
        self._taught_count = state["taught"]
        self._count_at_last_fit = state["fitted_at"]
        projections = {
            index: BlockProjection(
                mean=mean.copy(), nuisances=nuisances.copy(), scale=scale, weight=weight
            )
            for index, (mean, nuisances, scale, weight) in state["cues"].items()
        }
        axes = [array.copy() for array in state["directions"]] if "directions" in state else None
        self._set_projections(projections, axes)

    def _compute_balancing(self) -> _Balancing:
        labels = self.store.labels.array
        counts = np.bincount(labels, minlength=len(self.store.categories)).clip(1)
        log_factors = -self.balance * np.log(counts)
        penalties = (-_SEARCH_BALANCE * log_factors).astype(np.float32)
        return _Balancing(factors=np.exp(log_factors), penalties=penalties[labels])

    def _answer_from_regression(self, outputs: Array) -> Answer:
        """Choose the highest of the (category_count,) `outputs`, clipped as the confidence."""
        names = self.store.categories.names
        winner = outputs.argmax()
        confidence = min(max(float(outputs[winner]), 0.0), 1.0)
        scores = LazyScores(convert_logits, names, outputs, self._score_gain)
        second = float(np.partition(outputs, -2)[-2]) if len(outputs) > 1 else 0.0
        lead = confidence - _RIVAL_WEIGHT * second
        return self._create_answer(names[winner], confidence, scores, lead)

    @property
    def _projections(self) -> Mapping[int, BlockProjection]:
        """The learned metric, by block index."""
        return self._projected.projections if self._projected else {}

    @property
    def _fit_view_count(self) -> int:
        low, high = _FIT_VIEW_RANGE
        return min(max(len(self.store) // 3, low), high)

    def _set_projections(
        self, projections: Mapping[int, BlockProjection], sketch_axes: list[Array] | None = None
    ) -> None:
        galleries = self._get_galleries()
        self._projected = (
            ProjectedViews(galleries, projections, sketch_axes) if projections else None
        )

    def _get_galleries(self) -> dict[int, Gallery]:
        """Return the galleries that hold any vectors, by block index."""
        galleries = enumerate(self.store.galleries.values())
        return {index: gallery for index, gallery in galleries if len(gallery.vectors)}

    def _fit_metric(self) -> None:
        sample = self._sample_views()
        galleries = self._get_galleries()
        blocks = [_embed_sample(gallery, sample) for gallery in galleries.values()]
        labels = np.unique(self.store.labels.array[sample], return_inverse=True)[1]
        initial_weights = [
            self._projections[index].weight if index in self._projections else 1 / len(blocks)
            for index in galleries
        ]
        projections = fit_projections(blocks, labels, initial_weights)
        self._set_projections(dict(zip(galleries, projections, strict=True)))
        self._count_at_last_fit = self._taught_count

    def _sample_views(self) -> Array:
        """Choose the views to fit the metric on: all, or several each of many categories."""
        labels = self.store.labels.array
        if len(labels) <= self._fit_view_count:
            return np.arange(len(labels))
        rng = create_rng(self.seed, "metric", self._taught_count)
        shuffled = rng.permutation(len(labels))
        category_keys = rng.permutation(labels.max() + 1)[labels[shuffled]]
        order = category_keys.argsort(kind="stable")
        sorted_keys = category_keys[order]
        rank_in_category = np.arange(len(labels)) - np.searchsorted(sorted_keys, sorted_keys)
        selected = (rank_in_category // _FIT_GROUP_SIZE).argsort(kind="stable")[
            : self._fit_view_count
        ]
        return shuffled[order[selected]]


class DeepFusion(Fusion):
    """Extends the default agent with DINOv2 on the sensor's colour view."""

    features: ClassVar[str] = f"{Fusion.features}+dinov2:views=sensor_color"


@kernel
def _solve_ridge(matrix: Array, ridge: float, distances: Array) -> Array:
    """Solve (`matrix` + `ridge` I) x = exp(−`distances`). LAPACK takes longer at this size.

    Args:
        matrix: (m, m) float64, symmetric and positive semi-definite. It is overwritten.
        ridge: Positive.
        distances: (m,) float32 squared distances.
    """
    count = len(distances)
    # A query that is far from all views must not underflow to zeros, but get a best guess.
    shift = np.float32(max(distances.min() - _MAX_EXPONENT, 0))
    weights = np.empty(count)
    for i in range(count):
        matrix[i, i] += ridge
        weights[i] = np.exp(np.float64(shift - distances[i]))
    # Gaussian elimination on the upper triangle. A definite matrix needs no pivoting.
    for pivot in range(count):
        inverse = 1 / matrix[pivot, pivot]
        for row in range(pivot + 1, count):
            factor = matrix[pivot, row] * inverse
            weights[row] -= factor * weights[pivot]
            for column in range(np.uint64(row & -8), np.uint64(count)):  # whole SIMD vectors
                matrix[row, column] -= factor * matrix[pivot, column]
    for row in range(count - 1, -1, -1):
        remainder = weights[row]
        for column in range(np.uint64(row + 1), np.uint64(count)):
            remainder -= matrix[row, column] * weights[column]
        weights[row] = remainder / matrix[row, row]
    return weights


@kernel
def _sum_by_category(labels: Array, weights: Array, factors: Array) -> Array:
    """Sum (m,) `weights` by label and multiply by `factors`, but preserve the highest sum."""
    sums = np.zeros(len(factors))
    for i in range(len(labels)):
        sums[labels[i]] += weights[i]
    scores = sums * factors
    return scores * (sums.max() / scores.max()) if scores.max() > 0 else sums


def _embed_sample(gallery: Gallery, indices: Array) -> Array:
    """Embed one block of the indexed views. A view that lacks it gets the mean of the others."""
    rows = embed_block(gallery.vectors.array[indices], gallery.kind)
    is_present = gallery.is_present.array[indices]
    if is_present.any() and not is_present.all():
        rows[~is_present] = rows[is_present].mean(axis=0)
    return rows
