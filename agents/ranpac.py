"""RanPAC (McDonnell and others, NeurIPS 2023): ridge regression on random ReLU features."""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np
from annotated_types import Gt, Interval

from orec_sim.contracts import Answer, Array, Observation
from orec_sim.contracts.scores import LazyScores

from .base import NO_ANSWER, Learner
from .embedding import create_projection, embed_unit_vector
from .scores import convert_logits
from .storage.view_store import CategoryIndex

_BLOCK_SIZE = 64  # views that update the inverse Gram matrix together


@dataclass
class RanPac(Learner):
    """Fits a linear head on a fixed random projection, by recursive least squares.

    The paper searches for the ridge after each task. A lesson has no tasks, so here it is fixed.

    Attributes:
        width: The number of random features. The paper's 10,000 need 400 MB.
        ridge: The penalty on the head's weights, for random features of about unit length.
        seed: Seeds the projection.
    """

    width: Annotated[int, Interval(ge=10, le=20_000)] = 2500
    ridge: Annotated[float, Gt(0)] = 0.003
    seed: int = 0
    _score_gain: ClassVar[float] = 12.0

    def __post_init__(self) -> None:
        self.categories = CategoryIndex()
        self._widths: list[int] = []
        self._precision = np.eye(self.width, dtype=np.float32) / np.float32(self.ridge)
        self._weights = np.zeros((self.width, 0), np.float32)  # without the pending views
        self._pending_vectors: list[Array] = []
        self._pending_labels: list[int] = []
        self._head: Array | None = None  # with them

    def teach(self, observation: Observation, category: str) -> None:
        """Add a view to the regression."""
        self._pending_vectors.append(embed_unit_vector(observation, self._widths))
        self._pending_labels.append(self.categories.add(category))
        self._head = None
        if len(self._pending_labels) == _BLOCK_SIZE:
            self._weights, gains = self._regress_pending()
            self._precision -= gains.T @ gains
            self._pending_vectors = []
            self._pending_labels = []

    def ask(self, observation: Observation) -> Answer:
        """Classify a view by the head's highest output."""
        if not len(self.categories):
            return NO_ANSWER
        if self._head is None:
            self._head = self._regress_pending()[0] if self._pending_labels else self._weights
        outputs = self._expand_vectors(embed_unit_vector(observation, self._widths)) @ self._head
        names = self.categories.names
        scores = LazyScores(convert_logits, names, outputs, self._score_gain)
        confidence = min(max(float(outputs.max()), 0.0), 1.0)
        lead = float(np.ptp(np.sort(outputs)[-2:]))
        return self._create_answer(names[outputs.argmax()], confidence, scores, lead)

    def state(self) -> dict[str, Any]:
        """Return the regression, and the views of its unfinished block."""
        return {
            "categories": self.categories.names,
            "widths": self._widths,
            "precision": self._precision,
            "weights": self._weights,
            "vectors": self._pending_vectors,
            "labels": self._pending_labels,
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Load the result of `state`."""
        self.categories = CategoryIndex(state["categories"])
        self._widths = list(state["widths"])
        self._precision = state["precision"].copy()
        self._weights = state["weights"].copy()
        self._pending_vectors = list(state["vectors"])
        self._pending_labels = list(state["labels"])
        self._head = None

    def _expand_vectors(self, vectors: Array) -> Array:
        return np.maximum(vectors @ create_projection(sum(self._widths), self.width, self.seed), 0)

    def _regress_pending(self) -> tuple[Array, Array]:
        """Return the weights after the pending views, and G, where GᵀG is what they subtract.

        This is the Woodbury identity, for the inverse of the Gram matrix plus the ridge.
        """
        hidden = self._expand_vectors(np.array(self._pending_vectors))
        weights = np.pad(self._weights, ((0, 0), (0, len(self.categories) - len(self._weights.T))))
        residuals = -hidden @ weights
        residuals[np.arange(len(hidden)), self._pending_labels] += 1
        products = hidden @ self._precision
        cholesky = np.linalg.cholesky(np.eye(len(hidden)) + products @ hidden.T)
        whitening = np.linalg.inv(cholesky).astype(np.float32)
        gains = whitening @ products
        return weights + gains.T @ (whitening @ residuals), gains
