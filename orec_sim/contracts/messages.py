"""The records that a teacher and an agent exchange."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np

from orec_sim.contracts.views import Array, ViewKey

# A histogram sums to 1, magnitudes are merely non-negative, and raw data has any shape.
Kind = Literal["histogram", "magnitudes", "signed", "raw"]
# The size and roundness of an object, from which a memory estimates novelty.
ShapeSignature = tuple[float, float, float, float]


class Block(NamedTuple):
    """Holds the output of one descriptor for one view."""

    values: Array | None  #: None if the cloud lacks the descriptor's input, such as colour
    kind: Kind


class Observation(NamedTuple):
    """Holds the features of one view, without ground truth. It is the input of an agent."""

    id: int  #: a hash of the features
    features: Mapping[str, Block]  #: by the name of each descriptor
    signature: ShapeSignature | None = None  #: its size and roundness, for estimating novelty

    @property
    def vector(self) -> Array:
        """The flattened values of all blocks that are present, concatenated."""
        blocks = self.features.values()
        return np.concatenate([values.ravel() for values, _ in blocks if values is not None])


class Answer(NamedTuple):
    """Holds an agent's prediction for one view."""

    category: str | None  #: None is "unknown"
    confidence: float = 1.0  #: from 0 to 1
    look_again: int | None = None  #: the `Viewpoint` that the agent requests
    scores: Mapping[str, float] | None = None  #: by category; higher is more likely
    request_label: bool = False  #: whether the agent asks the teacher for the true category


class Action(NamedTuple):
    """Describes one step of a teacher.

    A quiz is a question that is not graded or corrected. A label grants the agent's request for
    the category of the view that it was just asked about.
    """

    kind: Literal["teach", "ask", "correct", "quiz", "label"]
    view: ViewKey
    given: str | None = None  #: the label that the agent receives
    context: int = 1  #: recorded in the events; the agent does not receive it


class Grade(NamedTuple):
    """Reports the state of the current round after an answer."""

    accuracy: float  #: the protocol accuracy in this round
    round: Literal["", "passed", "failed"] = ""  #: empty until the round ends
