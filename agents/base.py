"""The base classes of the built-in agents."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from annotated_types import Ge, Interval

from orec_sim.contracts import Answer, Array, Kind, Observation
from orec_sim.contracts.base_classes import AgentBase
from orec_sim.contracts.scores import LazyScores
from orec_sim.features.distances import get_distance
from orec_sim.utils.seeds import derive_seed

from .scores import convert_distances, convert_probabilities
from .storage.view_store import CategoryIndex, ViewStore

Budget = Annotated[int, Ge(1)] | None  # the maximum number of stored views
RequestRate = Annotated[float, Interval(gt=0, le=1)]
NO_ANSWER = Answer(None, 0.0, request_label=True)  # of an agent that has nothing to compare with
_THRESHOLD_STEP = 0.2  # of the logarithm of the request threshold, for each question
_THRESHOLD_RANGE = (1e-4, 2.0)


@dataclass
class Learner(AgentBase):
    """Converts an agent's distances or scores to answers.

    Attributes:
        unknown_below: The confidence below which the answer is "unknown".
        request: When it requests a label. "unsure" is when its best category leads the second by
            less than a threshold, and "random" is the control.
        request_rate: The fraction of a lesson's questions at which it requests a label.
    """

    unknown_below: Annotated[float, Interval(ge=0, le=1)] = 0.0
    request: Literal["unsure", "random"] = field(default="unsure", kw_only=True)
    request_rate: RequestRate = field(default=0.1, kw_only=True)
    kinds: ClassVar[tuple[Kind, ...]] = ("histogram", "magnitudes", "signed")
    is_quick: ClassVar[bool] = True
    # Multiplies the logits of the scores. The value is near the minimum of the log loss.
    _score_gain: ClassVar[float] = 4.0
    # The state of the requests belongs to one lesson, so memories do not store it.
    _request_threshold = 0.1
    _question_count = 0

    def settings_for(self, features: Mapping[str, Kind]) -> dict[str, Any]:
        """Resolve the `distance` setting, if the agent has one and all features agree on it.

        Raises:
            UndefinedPair: The distance is undefined for one of the `features`.
        """
        if "distance" not in vars(self):
            return {}
        requested = vars(self)["distance"]
        resolved = {get_distance(requested, kind, name).name for name, kind in features.items()}
        return {"distance": resolved.pop()} if len(resolved) == 1 else {}

    def observe_question(self, observation: Observation, answer: Answer) -> None:
        """Move the request threshold, so that requests settle at `request_rate` on any data."""
        self._question_count += 1
        factor = math.exp(_THRESHOLD_STEP * (self.request_rate - answer.request_label))
        low, high = _THRESHOLD_RANGE
        self._request_threshold = min(max(self._request_threshold * factor, low), high)

    def _create_answer(
        self,
        category: str,
        confidence: float,
        scores: Mapping[str, float] | None,
        lead: float | None = None,
    ) -> Answer:
        """Create an answer.

        Args:
            category: The best category.
            confidence: From 0 to 1.
            scores: The probability of each category.
            lead: How far `category` is ahead of the second, up to about 1. The default suits a
                `confidence` that is 0.5 for a tie.
        """
        lead = 2 * confidence - 1 if lead is None else lead
        if self.request == "random":
            draw = derive_seed("request", self._question_count, round(lead, 3)) / 2**31
            request_label = draw < self.request_rate
        else:
            request_label = lead < self._request_threshold or self.request_rate == 1
        reported = category if confidence >= self.unknown_below else None
        return Answer(reported, round(confidence, 6), None, scores, request_label)

    def _answer_from_distances(self, categories: CategoryIndex, distances: Array) -> Answer:
        """Choose the nearest category, with the confidence second / (best + second)."""
        best, second = np.sort(distances)[[0, min(1, len(distances) - 1)]].clip(0).tolist()
        confidence = second / (best + second) if second else 0.5
        winner = distances.argmin()
        scores = LazyScores(
            convert_distances, categories.names, distances, self._score_gain, winner
        )
        return self._create_answer(categories.names[winner], confidence, scores)

    def _answer_from_probabilities(self, categories: CategoryIndex, probabilities: Array) -> Answer:
        """Choose the most probable category, with its probability as the confidence."""
        ascending = np.sort(probabilities)
        best = float(ascending[-1])
        second = float(ascending[-2]) if len(ascending) > 1 else 0.0
        confidence = min(best, 1.0)
        scores = LazyScores(convert_probabilities, categories.names, probabilities)
        return self._create_answer(
            categories.names[probabilities.argmax()], confidence, scores, best - second
        )


class ViewLearner(Learner):
    """A learner whose whole state is the views that it stores."""

    store: ViewStore

    def teach(self, observation: Observation, category: str) -> None:
        """Store a view of `category`."""
        self.store.add(observation, category)

    def stored_views(self) -> dict[str, int]:
        """Return the number of stored views of each category."""
        return self.store.count_views()

    def state(self) -> dict[str, Any]:
        """Return the stored views."""
        return self.store.state()

    def restore(self, state: dict[str, Any]) -> None:
        """Load the result of `state`."""
        self.store.restore(state)
