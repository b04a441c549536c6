"""Floor plans: two rows of rooms along a corridor, and the doorways between them.

Lengths are in metres.
"""

import itertools
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from orec_sim.contracts import Array

CELL_SIZE = 0.1  # of the occupancy grid
PLAN_SHAPE = (128, 160)  # its rows and columns
WALL_THICKNESS = 0.12
WALL_HEIGHT = 2.4
DOOR_HEIGHT = 2.05
_BORDER = 0.25  # around the building
_CORNER_MARGIN = 0.75  # from a doorway to a corner
_CORRIDOR_CORNER_MARGIN = 0.45  # the same, between the two halves of the corridor
_DOORWAY_PROBABILITY = 0.85


class Room(NamedTuple):
    """Bounds a room by its minimum and maximum (x, y)."""

    low: tuple[float, float]
    high: tuple[float, float]


class Doorway(NamedTuple):
    """Describes an opening between two rooms."""

    x: float
    y: float
    width: float
    axis: int  # along which its wall runs: 0 for x, and 1 for y
    rooms: tuple[int, int]  # the indices of those on the lower and on the higher side of its wall

    @property
    def center(self) -> Array:
        """The (x, y) position."""
        return np.array([self.x, self.y])

    @property
    def heading(self) -> float:
        """The direction of its wall in radians."""
        return self.axis * np.pi / 2


class Wall(NamedTuple):
    """Describes one room's side of a wall segment."""

    axis: int  # along which it runs: 0 for x, and 1 for y
    offset: float  # its coordinate on the other axis
    start: float
    end: float
    inward: int  # the direction of the room on the other axis: 1 or -1


class FloorPlan(NamedTuple):
    """Holds a building's rooms and doorways."""

    rooms: list[Room]  # the two halves of the corridor come first
    doorways: list[Doorway]
    start_room: int
    goal_room: int

    def is_connected_without(self, closed_doorways: Collection[Doorway]) -> bool:
        """Check that the goal can be reached from the start without `closed_doorways`."""
        reached = {self.start_room}
        for _, doorway in itertools.product(self.rooms, self.doorways):
            if doorway not in closed_doorways and reached.intersection(doorway.rooms):
                reached.update(doorway.rooms)
        return self.goal_room in reached

    def iter_walls(self, room: Room) -> Iterator[Wall]:
        """Yield the wall segments around `room`, which end at corners and doorways."""
        for axis, (inward, corner) in itertools.product((0, 1), ((1, room.low), (-1, room.high))):
            offset = corner[1 - axis]
            endpoints = [room.low[axis], room.high[axis]]
            for doorway in self.doorways:
                center = doorway.center[axis]
                is_collinear = doorway.axis == axis and doorway.center[1 - axis] == offset
                if is_collinear and room.low[axis] < center < room.high[axis]:
                    endpoints += [center - doorway.width / 2, center + doorway.width / 2]
            for start, end in itertools.batched(sorted(endpoints), 2, strict=True):
                yield Wall(axis=axis, offset=offset, start=start, end=end, inward=inward)


def generate_floor_plan(rng: np.random.Generator) -> FloorPlan:
    """Generate a plan in which no single doorway lies on every route from the start to the goal."""
    while True:
        length = rng.uniform(12, 15.4)
        depths = [0, rng.uniform(3.8, 4.7), rng.uniform(2.3, 2.8), rng.uniform(3.8, 4.7)]
        ys = (_BORDER + np.cumsum(depths)).tolist()
        rows = []  # the corridor, then the rooms below it and those above it
        for row, room_count in ((1, 2), (0, 3), (2, 4 if length > 14.4 else 3)):
            widths = rng.uniform(1, 1.4, room_count)
            xs = _BORDER + length * np.r_[0, np.cumsum(widths)] / widths.sum()
            spans = itertools.pairwise(xs.tolist())
            rows.append([Room(low=(x0, ys[row]), high=(x1, ys[row + 1])) for x0, x1 in spans])
        rooms = [room for row in rows for room in row]
        pairs = itertools.permutations(range(len(rooms)), 2)
        doorways = list(filter(None, (_sample_doorway(rooms, *pair, rng) for pair in pairs)))
        start_room, goal_room = (
            rooms.index(rows[rng.integers(1, 3)][end]) for end in rng.permutation([0, -1])
        )
        plan = FloorPlan(rooms=rooms, doorways=doorways, start_room=start_room, goal_room=goal_room)
        accessible = {room for doorway in doorways for room in doorway.rooms}
        if len(accessible) == len(rooms) and all(
            plan.is_connected_without([doorway]) for doorway in doorways
        ):
            return plan


def _sample_doorway(
    rooms: list[Room], lower_index: int, higher_index: int, rng: np.random.Generator
) -> Doorway | None:
    """Sample a doorway between two rooms, if they share a wall that is long enough."""
    lower = rooms[lower_index]
    higher = rooms[higher_index]
    is_corridor = (lower_index, higher_index) == (0, 1)
    for axis in (0, 1):
        offset = lower.high[1 - axis]
        if abs(offset - higher.low[1 - axis]) > 1e-6:
            continue
        width = rng.uniform(1.25, 1.45)
        margin = width / 2 + (_CORRIDOR_CORNER_MARGIN if is_corridor else _CORNER_MARGIN)
        start = max(lower.low[axis], higher.low[axis]) + margin
        end = min(lower.high[axis], higher.high[axis]) - margin
        if end - start > -0.05 and rng.random() < _DOORWAY_PROBABILITY:
            center = start + (end - start) * rng.random()
            x, y = (center, offset) if axis == 0 else (offset, center)
            return Doorway(x=x, y=y, width=width, axis=axis, rooms=(lower_index, higher_index))
    return None
