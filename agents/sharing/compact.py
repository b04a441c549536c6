"""The policies that send few views, in compressed form: surprising ones, or class prototypes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np
from annotated_types import Ge, Interval

from orec_sim.contracts import Answer, Block, Observation
from orec_sim.contracts.sharing import Message, PolicyBase, Step
from orec_sim.errors import OrecError
from orec_sim.features.extractor import create_observation

from ..scores import normalize_scores
from .compression import QuantizationStep, compress_observation, decompress_observation


@dataclass(kw_only=True)
class _CompressingPolicy(PolicyBase):
    """Sends compressed observations with their labels, and teaches those that it receives.

    Attributes:
        step: The quantisation step, relative to a typical feature. A larger one costs fewer bytes.
    """

    step: QuantizationStep = 0.25
    is_quick: ClassVar[bool] = True

    def receive_message(self, agent: Any, message: Message) -> None:
        """Teach `agent` the observation in `message`."""
        match message.payload:
            case [str("compressed"), bytes(data), str(label)]:
                agent.teach(decompress_observation(data), label)

    def _create_message(self, observation: Observation, label: str) -> Message:
        return Message(["compressed", compress_observation(observation, self.step), label])


@dataclass
class ShareSurprises(_CompressingPolicy):
    """Sends a labelled view, compressed, unless the agent had expected its label.

    Attributes:
        below: The probability of the label, before it was given, below which a view is sent.
    """

    below: Annotated[float, Interval(ge=0, le=1)] = 0.998
    needs_prior_answers: ClassVar[bool] = True

    def create_messages(self, agent: Any, step: Step) -> Iterator[Message]:
        """Yield the view and its label, if the teacher gave one that was surprising."""
        if step.label is not None and self._is_surprising(step.answer, step.label):
            yield self._create_message(step.observation, step.label)

    def _is_surprising(self, answer: Answer | None, label: str) -> bool:
        if answer is None or answer.category != label:
            return True
        if not answer.scores:
            return answer.confidence < self.below
        return normalize_scores(answer.scores).get(label, 0.0) < self.below


@dataclass
class SharePrototypes(_CompressingPolicy):
    """Sends the mean of several views of a category, compressed, and never a single view.

    Attributes:
        views: The number of labelled views in one prototype. Each view is in only one.
    """

    views: Annotated[int, Ge(2)] = 3

    def __post_init__(self) -> None:
        self._unsent_views: defaultdict[str, list[Observation]] = defaultdict(list)

    def create_messages(self, agent: Any, step: Step) -> Iterator[Message]:
        """Yield a prototype, if the step's label completes one."""
        if step.label is not None:
            self._unsent_views[step.label].append(step.observation)
            if len(self._unsent_views[step.label]) == self.views:
                prototype = _average_observations(self._unsent_views.pop(step.label))
                yield self._create_message(prototype, step.label)


def _average_observations(observations: Sequence[Observation]) -> Observation:
    """Average each block over the observations that have it."""
    blocks = {}
    for name, (_, kind) in observations[0].features.items():
        rows = [view.features[name].values for view in observations]
        present = [row for row in rows if row is not None]
        if len({row.shape for row in present}) > 1:
            raise OrecError(f"{name} differs in shape from view to view, so it has no prototype")
        blocks[name] = Block(np.mean(present, axis=0, dtype=np.float32) if present else None, kind)
    return create_observation(blocks, cloud_digest="", signature=None)
