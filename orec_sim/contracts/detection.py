"""The two roles of the detector's lesson, and the frames and boxes that pass between them.

A box is left, top, right and bottom, in pixels.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from orec_sim.contracts.views import Array


class Pinhole(Protocol):
    """A detector may use these members of an `orec_sim.Camera`."""

    @property
    def width(self) -> int:
        """The image width, in pixels."""

    @property
    def fx(self) -> float:
        """The horizontal focal length, in pixels."""

    def back_project(self, rows: Array, columns: Array, depth: Array) -> Array:
        """Convert pixels with depths in metres to (n, 3) points in the camera's axes."""


class Frame(NamedTuple):
    """A frame holds a camera's full images, which are a detector's only input."""

    color: Array  #: (height, width, 3) uint8
    depth: Array | None = None  #: (height, width) metres; 0 where there is no reading
    camera: Pinhole | None = None
    infrared: Array | None = None  #: (height, width) from 0 to 1; if None, greyscale is used
    #: (4,) ground plane: the up direction in the camera's axes, and then the camera's height in
    #: metres. If None, the ground is the largest plane.
    ground: Array | None = None


class Detections(NamedTuple):
    """This holds a detector's output for one frame."""

    boxes: Array  #: (n, 4) left, top, right and bottom, in pixels
    scores: Array  #: (n,), in descending order
    windows: list[int]  #: the number of windows that reached each stage


Example = tuple[Frame, Array]  # a frame, and one box in it


class Detector(Protocol):
    """A detector finds the objects of one category in full frames."""

    @property
    def stages(self) -> Sequence[Any]:
        """One entry for each stage that was trained."""

    def train(self, positives: Sequence[Example], backgrounds: Sequence[Array]) -> None:
        """Train the first stage. `backgrounds` are colour images without the object."""

    def add_stage(self, mistakes: Sequence[Example]) -> None:
        """Add a stage that rejects the false alarms in `mistakes`."""

    def detect(self, frame: Frame, stages: int | None = None) -> Detections:
        """Search `frame` with the first `stages` stages, or with all if that is None."""

    def state(self) -> dict[str, Any]:
        """Return the learned state, in the types that a `Saveable` agent may use."""

    def restore(self, state: dict[str, Any]) -> None:
        """Load a state that `state` returned."""


class Operator(Protocol):
    """An operator shows a detector examples, and flags its false alarms."""

    target: str  #: the category to detect
    positives: int  #: the number of examples shown at the start
    stages: int  #: the maximum number of stages to train
    frames: int  #: the number of frames reviewed before each further stage
    test_frames: int  #: the number of frames to evaluate on

    def judge(self, boxes: Array, truth: Array) -> Array:
        """Return an (n,) bool mask of the (n, 4) `boxes` that are correct, given (m, 4) `truth`."""

    def flag(self, boxes: Array, truth: Array) -> Array:
        """Return those of the (n, 4) `boxes` that the detector should learn as false alarms."""
