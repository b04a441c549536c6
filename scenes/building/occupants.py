"""The state and behaviour of a building's items during an episode. Doors and people move."""

from collections.abc import Sequence

import numpy as np

from orec_sim.clouds.geometry.transforms import create_planar_pose
from orec_sim.contracts import Array

from ..simulation.bodies import SceneObject
from .furnishing import Item
from .occupancy_grid import OccupancyGrid

_DOOR_SPEED = np.pi / 2 / 1.2  # radians a second
_WALK_SPEED = 0.45  # metres a second
_STEP_ASIDE_SPEED = 0.8
_WALK_MIN_GAP = 1.25  # metres from the robot at which a person turns back
_STEP_ASIDE_MIN_GAP = 0.85
# The displacements that a person considers when stepping aside, in metres as x + iy.
_STEP_ASIDE_OFFSETS = np.outer(
    [0.7, 1.1, 1.6, 2.1, 2.7], np.exp(1j * np.arange(24) * np.pi / 12)
).ravel()


class Occupant:
    """Represents an item in the simulator. The base class never moves.

    Attributes:
        item: Its description.
        objects: The simulator's objects for the item's `parts` and then any `body`.
        position: Its current (x, y) in metres.
        was_asked: Whether it has accepted a request to clear the way.
    """

    def __init__(self, item: Item, objects: Sequence[SceneObject]) -> None:
        self.item = item
        self.objects = objects
        self.position = item.position
        self.was_asked = False
        self._heading = item.heading

    @property
    def is_blocking(self) -> bool:
        """Whether a robot that has stopped before it needs to do more than wait."""
        return self.item.kind in ("door", "journals", "person") and not self.was_asked

    @property
    def center(self) -> Array:
        """The (x, y) of the doorway that it blocks, or else its position."""
        return self.item.doorway.center if self.item.doorway and self.is_blocking else self.position

    def handle_request(self, robot_position: Array, route: Array, grid: OccupancyGrid) -> None:
        """React to a stopped robot's request to clear its (n, 2) `route`."""

    def advance(self, seconds: float, robot_position: Array) -> None:
        """Move for one time step."""

    def _update_poses(self) -> None:
        for scene_object in self.objects:
            scene_object.pose = create_planar_pose(
                self.position[0], self.position[1], self._heading
            )


class Door(Occupant):
    """Opens on request."""

    _remaining_angle = 0.0

    def handle_request(self, robot_position: Array, route: Array, grid: OccupancyGrid) -> None:
        """Start to swing 90° away from the robot."""
        if not self.was_asked:
            x, y = robot_position - self.position
            is_robot_on_left = np.cos(self._heading) * y > np.sin(self._heading) * x
            self._remaining_angle = np.pi * (-0.5 if is_robot_on_left else 0.5)
            self.was_asked = True

    def advance(self, seconds: float, robot_position: Array) -> None:
        """Continue to swing, if it is opening."""
        if angle := np.clip(self._remaining_angle, -_DOOR_SPEED * seconds, _DOOR_SPEED * seconds):
            self._heading += angle
            self._remaining_angle -= angle
            self._update_poses()


class Person(Occupant):
    """Stands or walks back and forth, and steps aside on request."""

    def __init__(self, item: Item, objects: Sequence[SceneObject]) -> None:
        super().__init__(item, objects)
        self._waypoints = [] if item.waypoint is None else [item.waypoint, item.position]

    @property
    def is_blocking(self) -> bool:
        """Whether the person stands still, and has not been asked to move."""
        return not self._waypoints and not self.was_asked

    def handle_request(self, robot_position: Array, route: Array, grid: OccupancyGrid) -> None:
        """Start to walk to the reachable position nearby that is farthest from `route`."""
        if self.was_asked and self._waypoints:
            return
        offsets = _STEP_ASIDE_OFFSETS
        candidates = self.position + np.column_stack([offsets.real, offsets.imag])
        paths = np.linspace(self.position, candidates, 12)
        robot_gaps = np.linalg.norm(paths - robot_position, axis=2).min(axis=0)
        is_reachable = grid.get_clearance(paths[1:]).min(axis=0) > 0.24
        is_reachable &= robot_gaps > min(0.9, np.linalg.norm(self.position - robot_position) - 0.01)
        if is_reachable.any():
            route = np.vstack([route, robot_position])
            route_gaps = np.linalg.norm(candidates[:, None] - route, axis=2).min(axis=1)
            scores = route_gaps.clip(0, 1.6) - 0.05 * np.abs(offsets)
            self._waypoints = [candidates[np.where(is_reachable, scores, -np.inf).argmax()]]
            self.was_asked = True

    def advance(self, seconds: float, robot_position: Array) -> None:
        """Walk towards the next waypoint, or turn back if the robot would be too close."""
        if not self._waypoints:
            return
        offset = self._waypoints[0] - self.position
        distance = float(np.linalg.norm(offset))
        stride = seconds * (_STEP_ASIDE_SPEED if self.was_asked else _WALK_SPEED)
        position = self.position + offset * min(stride / max(distance, 1e-9), 1)
        gap, new_gap = np.linalg.norm(np.array([self.position, position]) - robot_position, axis=1)
        if new_gap < min(gap, _STEP_ASIDE_MIN_GAP if self.was_asked else _WALK_MIN_GAP):
            self._waypoints.reverse()
            return
        self.position = position
        self._heading = float(np.arctan2(offset[1], offset[0]))
        self._update_poses()
        if distance <= stride:
            self._waypoints = [] if self.was_asked else self._waypoints[::-1]


def create_occupant(item: Item, objects: Sequence[SceneObject]) -> Occupant:
    """Create the occupant whose behaviour fits the kind of `item`."""
    return {"door": Door, "person": Person}.get(item.kind, Occupant)(item, objects)
