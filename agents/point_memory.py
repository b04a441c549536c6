"""The point-memory bank of Point-NN (Zhang and others, CVPR 2023): every stored view votes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from annotated_types import Gt

from orec_sim.contracts import Answer, Observation

from .base import NO_ANSWER, ViewLearner
from .scores import compute_softmax
from .storage.view_store import ViewStore


@dataclass
class PointMemory(ViewLearner):
    """Point-NN's classifier: each stored view votes with exp(−gamma × its cosine distance).

    Attributes:
        gamma: With a higher value, the nearest views count for more.
    """

    gamma: Annotated[float, Gt(0)] = 5000.0
    features = "pointnn"

    def __post_init__(self) -> None:
        self.store = ViewStore("cosine")

    def ask(self, observation: Observation) -> Answer:
        """Classify a view by the sum of each category's votes."""
        return self.ask_all([observation])[0]

    def ask_all(self, observations: Sequence[Observation]) -> list[Answer]:
        """Classify several views, each as `ask` does."""
        if not len(self.store):
            return [NO_ANSWER] * len(observations)
        answers = []
        for distances in self.store.compute_distances(observations):
            if np.isfinite(distances).any():
                votes = compute_softmax(-self.gamma * distances.astype(float))
                totals = np.bincount(self.store.labels.array, votes)
                answers.append(self._answer_from_probabilities(self.store.categories, totals))
            else:  # the view shares no block with the stored ones
                answers.append(NO_ANSWER)
        return answers
