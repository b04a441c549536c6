"""FeCAM (Goswami and others, NeurIPS 2023): a Mahalanobis distance for each category."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from annotated_types import Gt, Interval

from orec_sim.contracts import Answer, Array, Observation

from .base import NO_ANSWER, Learner
from .embedding import create_projection, embed_unit_vector
from .storage.view_store import CategoryIndex


@dataclass
class FeCam(Learner):
    """Keeps each category's mean and covariance, which is shrunk and scaled to a correlation.

    The square root of a histogram is the paper's Tukey transformation.

    Attributes:
        shrinkage: The paper's two gammas: the multiples of the mean variance and of the mean
            covariance that are added. It uses 1, and 100 for few shots.
        width: Longer vectors are projected at random to this length, since every category has a
            matrix.
        seed: Seeds that projection.
    """

    shrinkage: Annotated[float, Gt(0)] = 1.0
    width: Annotated[int, Interval(ge=2, le=4096)] = 512
    seed: int = 0

    def __post_init__(self) -> None:
        self.categories = CategoryIndex()
        self._widths: list[int] = []
        self._counts: list[int] = []
        self._means: list[Array] = []
        self._scatters: list[Array] = []
        self._precisions: dict[int, Array] = {}  # by label, until the category is taught again

    def teach(self, observation: Observation, category: str) -> None:
        """Update the mean and the scatter matrix of `category`, by Welford's method."""
        vector = self._embed_view(observation)
        label = self.categories.add(category)
        if label == len(self._counts):
            self._counts.append(0)
            self._means.append(np.zeros_like(vector))
            self._scatters.append(np.zeros((len(vector), len(vector)), np.float32))
        count = self._counts[label] = self._counts[label] + 1
        residual = vector - self._means[label]
        self._means[label] += residual / count
        self._scatters[label] += np.outer(residual, residual * ((count - 1) / count))
        self._precisions.pop(label, None)

    def ask(self, observation: Observation) -> Answer:
        """Classify a view by its squared distance from each category's normalised mean."""
        if not self._counts:
            return NO_ANSWER
        query = _normalize_vector(self._embed_view(observation))
        distances = np.empty(len(self._counts))
        for label, mean in enumerate(self._means):
            if label not in self._precisions:
                self._precisions[label] = _invert_scatter(self._scatters[label], self.shrinkage)
            offset = query - _normalize_vector(mean)
            distances[label] = offset @ self._precisions[label] @ offset
        return self._answer_from_distances(self.categories, distances)

    def state(self) -> dict[str, Any]:
        """Return the statistics of every category."""
        return {
            "categories": self.categories.names,
            "widths": self._widths,
            "counts": self._counts,
            "means": self._means,
            "scatters": self._scatters,
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Load the result of `state`."""
        self.categories = CategoryIndex(state["categories"])
        self._widths = list(state["widths"])
        self._counts = list(state["counts"])
        self._means = [mean.copy() for mean in state["means"]]
        self._scatters = [scatter.copy() for scatter in state["scatters"]]
        self._precisions = {}

    def _embed_view(self, observation: Observation) -> Array:
        vector = embed_unit_vector(observation, self._widths)
        if len(vector) <= self.width:
            return vector
        return vector @ create_projection(len(vector), self.width, self.seed)


def _normalize_vector(vector: Array) -> Array:
    return vector / max(float(np.linalg.norm(vector)), 1e-20)


def _invert_scatter(scatter: Array, shrinkage: float) -> Array:
    """Return the inverse of the shrunk correlation matrix, or the identity for a single view."""
    size = len(scatter)
    trace = float(scatter.trace(dtype=float))
    if trace < 1e-12 or size == 1:
        return np.eye(size, dtype=np.float32)
    mean_covariance = (scatter.sum(dtype=float) - trace) / (size * (size - 1))
    shrunk = scatter + shrinkage * mean_covariance
    # The last term keeps it definite if all features vary together.
    shrunk.flat[:: size + 1] += shrinkage * (trace / size - mean_covariance) + 1e-6 * trace / size
    deviations = np.sqrt(shrunk.diagonal())
    return np.linalg.inv(shrunk / np.outer(deviations, deviations)).astype(np.float32)
