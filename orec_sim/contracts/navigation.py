"""The three roles of a navigation study: the world, the robot that drives, and its supervisor.

A position is (x, y) in metres, and a pose adds the heading in radians, from x towards y.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np

from orec_sim.contracts.detection import Example, Frame
from orec_sim.contracts.views import Array

Recovery = Literal["ask and wait", "keep a distance", "drive over", "go another way"]
Senses = Mapping[str, Array]  # color, depth, infrared, laser, pose, goal and plan


class Chassis(NamedTuple):
    """A chassis describes a robot's geometry, speed limits and sensors."""

    radius: float  #: metres
    height: float  #: metres
    top_speed: float  #: metres a second
    top_turn: float  #: radians a second
    step_seconds: float  #: the duration of one command
    plan_cell: float  #: metres; the plan's cell [row, column] begins at (column, row) times this
    laser_angles: Array  #: (n,) radians from the heading, for each beam
    laser_range: float  #: metres; the reading of a beam that hits nothing
    camera: Any  #: an `orec_sim.Camera`, above the robot's centre
    camera_height: float  #: metres
    camera_pitch: float  #: radians below the horizon

    def frame(self, senses: Senses) -> Frame:
        """Return the images in `senses` as a frame, with this camera and its ground plane."""
        up = [0, -np.cos(self.camera_pitch), -np.sin(self.camera_pitch)]
        return Frame(
            color=senses["color"],
            depth=senses["depth"],
            camera=self.camera,
            infrared=senses["infrared"],
            ground=np.array([*up, self.camera_height]),
        )


class Command(NamedTuple):
    """A command is one action. Speed and turn are fractions of the maximum, from -1 to 1."""

    speed: float = 0.0
    turn: float = 0.0  #: positive to the left
    ask: float = 0.0  #: above 0, it asks aloud for the way to be cleared


class Sighting(NamedTuple):
    """A sighting locates a situation in a frame, as a detection or as ground truth."""

    situation: str
    box: Array  #: (4,) left, top, right and bottom, in pixels


class Teaching(NamedTuple):
    """A supervisor shows examples of a situation, and says how to recover from it."""

    situation: str
    recovery: Recovery | None  # None, with no examples, where there is nothing more to show
    examples: Sequence[Example]


class Correction(NamedTuple):
    """A supervisor rejects one of the robot's alarms."""

    false_alarm: Sighting  # in the latest frame


class Navigator(Protocol):
    """A navigator is a robot that drives through buildings."""

    def begin(self, chassis: Chassis) -> None:
        """Start an episode in a new building."""

    def act(self, senses: Senses) -> Command:
        """Return the command for the next step."""


class World(Protocol):
    """A world is a Gymnasium environment that gives ground truth to supervisors and reports."""

    @property
    def chassis(self) -> Chassis:
        """The chassis of the simulated robot."""

    @property
    def situations(self) -> Sequence[str]:
        """The names of all situations that its buildings can contain."""

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Senses, dict[str, Any]]:
        """Generate a building that contains the situations listed in `options["situations"]`."""

    def step(self, action: Any) -> tuple[Senses, float, bool, bool, dict[str, Any]]:
        """Apply `action`, and return the senses, the reward, terminated, truncated and info."""

    def sightings(self) -> list[Sighting]:
        """Return the ground-truth situations in the latest frame."""

    def examples(self, situation: str, seed: int, elsewhere: bool) -> list[Example]:
        """Return a frame of `situation`, paired with each of its boxes.

        Args:
            situation: The name of the situation.
            seed: The seed of the random choices.
            elsewhere: Whether to show another instance of it, rather than the nearest.
        """

    def from_above(self, width: int) -> tuple[Array, Array]:
        """Render a top view of the building, `width` pixels wide.

        Returns:
            The image, and the (2, 3) matrix that maps (x, y, 1) to its column and row.
        """


class Supervisor(Protocol):
    """A supervisor monitors a robot that is learning, and intervenes."""

    buildings: int  #: the number of buildings to learn in
    test_buildings: int  #: the number of buildings to evaluate in
    single_buildings: int  #: the number of buildings for each single situation, and for none

    def watch(
        self, world: World, info: Mapping[str, Any], alarms: Sequence[Sighting], is_asking: bool
    ) -> list[Teaching | Correction]:
        """Return the interventions for one step.

        Args:
            world: The source of ground truth and examples.
            info: The world's info for the frame in which the robot raised `alarms`.
            alarms: The situations that the robot has detected.
            is_asking: Whether the robot is asking for the way to be cleared.
        """
