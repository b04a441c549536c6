"""The policy of asking the neighbours about a view before the teacher gets the answer."""

import heapq
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np
from annotated_types import Ge, Interval

from orec_sim.contracts import Answer, Array
from orec_sim.contracts.sharing import Message, PolicyBase, Step
from orec_sim.errors import OrecError

from ..scores import compute_softmax, normalize_scores
from .compression import QuantizationStep, compress_observation, decompress_observation


@dataclass
class AskPeers(PolicyBase):
    """Shows a view to the neighbours if the agent is unsure, and combines all their scores.

    A label request reaches the teacher only if the combined answer is still unsure.

    Attributes:
        below: The probability of the best category below which an answer is unsure.
        candidates: The number of the agent's best categories that the neighbours judge.
        timeout: The simulated seconds to wait for replies. It should exceed twice the latency.
        step: The quantisation step of the view, relative to a typical feature.
    """

    below: Annotated[float, Interval(ge=0, le=1)] = 0.9
    candidates: Annotated[int, Ge(2)] = 3
    timeout: Annotated[float, Interval(gt=0, le=10_000)] = 60.0
    step: QuantizationStep = 0.3
    is_quick: ClassVar[bool] = True

    def __post_init__(self) -> None:
        self._query_number = 0
        self._candidates: list[str] = []
        self._log_odds: Array = np.zeros(0)  # of the candidates, from all replies so far
        self._missing_replies = 0
        self._deadline = 0.0

    def create_messages(self, agent: Any, step: Step) -> None:
        """Send nothing after an event."""

    def consult_peers(self, agent: Any, step: Step) -> Iterator[Message]:
        """Yield a query if the answer is unsure, or requests a label."""
        assert step.answer
        probabilities = _get_probabilities(step.answer)
        if len(probabilities) < 2 or not step.neighbors:
            return
        if max(probabilities.values()) < self.below or step.answer.request_label:
            self._query_number += 1
            self._candidates = heapq.nlargest(
                self.candidates, probabilities, key=probabilities.__getitem__
            )
            self._log_odds = _compute_log_odds(probabilities, self._candidates)
            self._missing_replies = len(step.neighbors)
            self._deadline = step.time + self.timeout
            view = compress_observation(step.observation, self.step)
            yield Message(["ask-peers", self._query_number, view, self._candidates])

    def receive_message(self, agent: Any, message: Message) -> Iterator[Message]:
        """Yield the reply to a query, or add a reply to the evidence of the open query."""
        match message.payload:
            case [str("ask-peers"), query_number, view, candidates]:
                probabilities = _get_probabilities(agent.ask(decompress_observation(view)))
                log_odds = _compute_log_odds(probabilities, candidates).tolist()
                assert message.sender is not None
                yield Message(["peer-odds", query_number, log_odds], [message.sender])
            case [str("peer-odds"), self._query_number, log_odds]:
                self._log_odds += log_odds
                self._missing_replies -= 1

    def revise_answer(self, agent: Any, step: Step) -> Answer | None:
        """Return the combined answer, once all neighbours have replied or the time is up."""
        if self._missing_replies and step.time < self._deadline:
            return None
        assert step.answer
        probabilities = _get_probabilities(step.answer)
        mass = sum(probabilities[category] for category in self._candidates)
        revised = (mass * compute_softmax(self._log_odds)).tolist()
        has_evidence = not np.allclose(revised, [probabilities[c] for c in self._candidates])
        if not has_evidence:
            return step.answer
        is_sure = max(revised) >= self.below
        best = self._candidates[np.argmax(revised)]
        return step.answer._replace(
            category=best if step.answer.category or is_sure else None,
            scores=probabilities | dict(zip(self._candidates, revised, strict=True)),
            request_label=step.answer.request_label and not is_sure,
        )


def _get_probabilities(answer: Answer) -> dict[str, float]:
    """Return the probability of each category, or none for an agent that cannot answer yet."""
    if answer.scores:
        return normalize_scores(answer.scores)
    if answer.category is not None:
        raise OrecError("asking peers needs agents whose answers have `scores`")
    return {}


def _compute_log_odds(probabilities: Mapping[str, float], candidates: Sequence[str]) -> Array:
    """Return the centred log probabilities of `candidates`, with 0 for any that were not taught."""
    values = np.log([probabilities.get(category, np.nan) for category in candidates])
    is_known = ~np.isnan(values)
    return np.where(is_known, values - values[is_known].sum() / max(is_known.sum(), 1), 0.0)
