"""The generation of buildings: situations go on the robot's route, and furniture along the walls.

Lengths are in metres, and angles in radians.
"""

import functools
import itertools
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from orec_sim.contracts import Array
from orec_sim.utils.seeds import create_rng

from . import models
from .floor_plan import WALL_HEIGHT, WALL_THICKNESS, Doorway, FloorPlan, Wall, generate_floor_plan
from .models import Parts, create_box, sample_color, transform_parts
from .occupancy_grid import OccupancyGrid, compute_footprints
from .shortest_path import compute_shortest_length

SITUATIONS = ("table", "door", "person", "journals", "signal")
ROBOT_RADIUS = 0.22
ROUTE_PENALTY = 8  # keeps a typical route away from obstacles
_SITUATION_PROBABILITY = 0.45
_MIN_ROUTE_CLEARANCE = 0.42  # every building has a route that keeps this far from all obstacles
_MIN_LANDMARK_DISTANCE = 1.15  # from a new object to the start, the goal, doorways and items
_MAX_PLACEMENT_ATTEMPTS = 60
_FURNITURE_PER_METRE = 0.45  # of wall, before rejection
_FITTINGS_PER_METRE = 0.25


class Item(NamedTuple):
    """Describes an object that is simulated separately, because it moves or must be detected."""

    kind: str  # a situation, or "green" for a signal that lets the robot pass
    parts: Parts  # those that identify it, such as a door's handle
    position: Array  # (x, y)
    heading: float
    body: Parts | None = None  # its other parts
    doorway: Doorway | None = None
    waypoint: Array | None = None  # (x, y) to which a person walks, back and forth


@dataclass
class Building:
    """Describes a furnished building, with the robot's start and goal."""

    plan: FloorPlan
    start: Array  # (x, y, heading)
    goal: Array  # (x, y)
    walls: Parts
    floor_color: Array
    grid: OccupancyGrid  # of all that cannot be passed
    fixtures: Parts = field(default_factory=list)
    items: list[Item] = field(default_factory=list)

    @functools.cached_property
    def shortest_length(self) -> float:
        """The length of the shortest path to the goal, ignoring doors, people and journals."""
        parts = {id(part): part for part in (*self.grid.parts, *self.fixtures)}
        obstacles = compute_footprints(parts.values())
        return compute_shortest_length(obstacles, self.start[:2], self.goal, ROBOT_RADIUS)

    @property
    def situations(self) -> list[str]:
        """The situations that it holds, in the order of `SITUATIONS`."""
        return [name for name in SITUATIONS if any(item.kind == name for item in self.items)]


def generate_building(seed: int, situations: Collection[str] | None = None) -> Building:
    """Generate the building of `seed`.

    Args:
        seed: Determines the plan and all its contents.
        situations: Exactly those that it holds. By default it holds each with probability 0.45.
    """
    if situations is None:
        situations = [
            name
            for name in SITUATIONS
            if create_rng(seed, "holds", name).random() < _SITUATION_PROBABILITY
        ]
    rngs = (create_rng(seed, "building", attempt) for attempt in itertools.count())
    return next(filter(None, (_BuildingGenerator(rng).generate(situations) for rng in rngs)))


class _BuildingGenerator:
    """Makes one attempt at a building, on one random floor plan."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self._plan = plan = generate_floor_plan(rng)
        start = self._sample_position(plan.start_room, margin=1.3)
        goal = self._sample_position(plan.goal_room, margin=1.3)
        walls = self._create_walls()
        floor_color = sample_color("wood|steel|pastel|tan|brown", rng)
        self._wall_grid = OccupancyGrid().with_parts(walls)
        self._building = Building(
            plan=plan,
            start=np.array([*start, rng.uniform(-np.pi, np.pi)]),
            goal=goal,
            walls=walls,
            floor_color=floor_color,
            grid=self._wall_grid,
        )
        self._free_doorways = list(plan.doorways)
        self._closed_doorways: list[Doorway] = []

    def generate(self, situations: Collection[str]) -> Building | None:
        """Furnish the plan. Return None if `situations` do not fit into it."""
        rng = self._rng
        blockers = [kind for kind in ("door", "journals", "person") if kind in situations]
        if "person" in blockers and rng.random() < 0.5:
            blockers.remove("person")
        self._add_blockers(blockers)
        if "signal" in situations:
            doorways = list(filter(self._can_close, self._find_doorways_on_route()))
            if doorways:
                self._add_signal(doorways[rng.integers(len(doorways))], "red")
        for doorway in list(self._free_doorways):
            if rng.random() < 0.12 and self._can_close(doorway):
                self._block_doorway(doorway, None)
            elif rng.random() < 0.25:
                self._add_signal(doorway, "green")
        if "table" in situations:
            self._add_table()
        if "person" in situations:
            self._add_people(min_count=0 if "person" in blockers else 1)
        self._add_furniture()
        has_situations = set(self._building.situations) == set(situations)
        return self._building if has_situations and self._is_passable(self._building.grid) else None

    def _create_walls(self) -> Parts:
        """Create each room's half of its walls, in a colour for that room."""
        parts = []
        for room in self._plan.rooms:
            color = sample_color("pastel|white", self._rng)
            for axis, offset, start, end, inward in self._plan.iter_walls(room):
                center = np.roll([(start + end) / 2, offset + inward * WALL_THICKNESS / 4], axis)
                size = (end - start, WALL_THICKNESS / 2, WALL_HEIGHT)
                parts.append(create_box(size, (*center, 0), color, axis * np.pi / 2))
        return parts

    def _add_blockers(self, kinds: list[str]) -> None:
        """Put each kind of situation into doorways that the robot has to pass."""
        rng = self._rng
        # A situation that the robot can bypass tests nothing, so a room has all doorways blocked.
        end_rooms = (self._plan.start_room, self._plan.goal_room)
        for kind, room in zip(rng.permutation(kinds), rng.permutation(end_rooms), strict=False):
            doorways = [doorway for doorway in self._free_doorways if room in doorway.rooms]
            for rank, index in enumerate(rng.permutation(len(doorways))):
                has_situation = rank == 0 or rng.random() < 0.5
                self._block_doorway(doorways[index], kind if has_situation else None)
        for kind in kinds:
            if kind not in self._building.situations:
                doorways = self._find_doorways_on_route()
                if doorways:
                    self._block_doorway(doorways[rng.integers(len(doorways))], kind)

    def _block_doorway(self, doorway: Doorway, kind: str | None) -> None:
        """Block `doorway` with a situation, or permanently if `kind` is None."""
        rng = self._rng
        width = doorway.width
        heading: float = doorway.heading + np.pi * rng.integers(2)
        tangent = np.array([np.cos(heading), np.sin(heading)])
        self._free_doorways.remove(doorway)
        position = doorway.center
        if kind is None:
            create_barrier = models.create_cartons if rng.random() < 0.5 else models.create_panel
            self._add_obstacle(transform_parts(create_barrier(width, rng), position, heading))
            self._closed_doorways.append(doorway)
            return
        body: Parts | None = None
        if kind == "door":
            body = models.create_door(width, rng)
            parts = models.create_handle(width, rng)
            position = doorway.center - tangent * width / 2  # of the hinge
        elif kind == "person":
            parts, body = models.create_person(rng)
            heading = rng.uniform(-3, 3)
        else:
            parts = models.create_journals(width - 0.15, rng)
            position = doorway.center + 0.06 * tangent
            offset = np.array([-tangent[1], tangent[0]]) * 0.32 - tangent * (width / 2 + 0.1)
            carton = models.create_cartons(0.4, rng)
            self._add_obstacle(transform_parts(carton, doorway.center + offset, heading))
        item = Item(kind, parts, position=position, heading=heading, body=body, doorway=doorway)
        self._building.items.append(item)

    def _add_signal(self, doorway: Doorway, color_name: str) -> None:
        """Add a light on each side of `doorway`. Red ones close it."""
        kind = "signal" if color_name == "red" else color_name
        parts = models.create_signal(color_name, self._rng)
        self._free_doorways.remove(doorway)
        for side in (-1, 1):
            center = doorway.center + np.roll([side * (doorway.width / 2 + 0.16), 0], doorway.axis)
            item = Item(kind, parts, position=center, heading=doorway.heading, doorway=doorway)
            self._building.items.append(item)
        if color_name == "red":
            self._closed_doorways.append(doorway)
            size = (doorway.width, WALL_THICKNESS, 1)
            barrier = create_box(size, (*doorway.center, 0), np.zeros(3), doorway.heading)
            self._building.grid = self._building.grid.with_parts([barrier])  # it is not rendered

    def _add_table(self) -> None:
        """Add a table at right angles to the route that a planner would take."""
        route = self._find_route()
        for index in self._rng.permutation(max(len(route) - 6, 0))[:_MAX_PLACEMENT_ATTEMPTS]:
            direction = route[index + 6] - route[index]
            heading = np.arctan2(direction[1], direction[0]) + np.pi / 2
            table = models.create_table(self._rng)
            item = Item("table", table, position=route[index + 3], heading=heading)
            parts = transform_parts(table, item.position, heading)
            if self._can_place(parts, min_clearance=0):
                grid = self._building.grid.with_parts(parts)
                if self._is_passable(grid):
                    self._building.items.append(item)
                    self._building.grid = grid
                    return

    def _add_people(self, min_count: int) -> None:
        """Add people who stand on the route, or walk back and forth along it."""
        rng = self._rng
        items = self._building.items
        route = self._find_route()
        remaining_count = min_count + rng.integers(2)
        for index in rng.permutation(len(route))[:_MAX_PLACEMENT_ATTEMPTS]:
            legs, body = models.create_person(rng)
            position = route[index]
            destination = route[min(index + rng.integers(20, 45), len(route) - 1)]
            occupied = [item.position for item in items]
            occupied += [self._building.start[:2], self._building.goal]
            if (
                remaining_count
                and np.linalg.norm(np.subtract(occupied, position), axis=1).min() > 2.2
                and self._can_place(transform_parts(legs, position, 0), min_clearance=0.3)
            ):
                path = np.linspace(position, destination, 30)
                is_walking = (
                    self._building.grid.get_clearance(path).min() > 0.45
                    and np.linalg.norm(path[:, None] - occupied, axis=2).min() > 1.6
                    and rng.random() < 0.7
                )
                item = Item(
                    "person", legs, position=position, heading=rng.uniform(-3, 3), body=body
                )
                items.append(item._replace(waypoint=destination) if is_walking else item)
                remaining_count -= 1

    def _add_furniture(self) -> None:
        """Furnish each room's walls, and try one free-standing piece in each room."""
        for room_index, room in enumerate(self._plan.rooms):
            for wall in self._plan.iter_walls(room):
                if wall.end - wall.start > 1:
                    self._furnish_wall(wall)
            position = self._sample_position(room_index, margin=1.1)
            furniture = models.create_furniture(self._rng)
            parts = transform_parts(furniture, position, self._rng.uniform(-3, 3))
            if self._can_place(parts, min_clearance=1.1):
                self._add_obstacle(parts)

    def _furnish_wall(self, wall: Wall) -> None:
        rng = self._rng
        heading = np.pi * (wall.inward < 0) - wall.axis * np.pi / 2

        def place_on_wall(create_model: Callable[[models.Rng], Parts]) -> Parts:
            coordinate = rng.uniform(wall.start + 0.45, wall.end - 0.45)
            surface = wall.offset + wall.inward * WALL_THICKNESS / 2
            position = np.roll([coordinate, surface], wall.axis)
            return transform_parts(create_model(rng), position, heading)

        for _ in range(rng.poisson(_FURNITURE_PER_METRE * (wall.end - wall.start))):
            parts = place_on_wall(models.create_furniture)
            if _fits_wall(parts, wall) and self._can_place(parts) and self._is_unoccupied(parts):
                self._add_obstacle(parts)
        for _ in range(rng.poisson(_FITTINGS_PER_METRE * (wall.end - wall.start))):
            self._building.fixtures += place_on_wall(models.create_wall_fitting)

    def _add_obstacle(self, parts: Parts) -> None:
        self._building.fixtures += parts
        self._building.grid = self._building.grid.with_parts(parts)

    def _sample_position(self, room_index: int, margin: float) -> Array:
        room = self._plan.rooms[room_index]
        return self._rng.uniform(np.add(room.low, margin), np.subtract(room.high, margin))

    def _can_place(self, parts: Parts, min_clearance: float | None = None) -> bool:
        """Check that `parts` keep away from landmarks, and by `min_clearance` from obstacles."""
        corners = np.concatenate([part.vertices[:, :2] for part in parts])
        points = np.concatenate([corners, (corners + corners.mean(axis=0)) / 2])
        landmarks = [self._building.start[:2], self._building.goal]
        landmarks += [doorway.center for doorway in self._plan.doorways]
        for item in self._building.items:
            end = item.position if item.waypoint is None else item.waypoint
            landmarks.extend(np.linspace(item.position, end, 4))
        if np.linalg.norm(points[:, None] - landmarks, axis=2).min() <= _MIN_LANDMARK_DISTANCE:
            return False
        grid = self._building.grid
        return min_clearance is None or bool(grid.get_clearance(points).min() > min_clearance)

    def _is_unoccupied(self, parts: Parts) -> bool:
        """Check that `parts` overlap no obstacle other than walls."""
        obstacle_cells = self._building.grid.cells & (1 - self._wall_grid.cells)
        return not (OccupancyGrid().with_parts(parts).cells & obstacle_cells).any()

    def _can_close(self, doorway: Doorway) -> bool:
        return self._plan.is_connected_without([*self._closed_doorways, doorway])

    def _is_passable(self, grid: OccupancyGrid) -> bool:
        route = grid.find_route(self._building.start[:2], self._building.goal, _MIN_ROUTE_CLEARANCE)
        return len(route) > 0

    def _find_route(self) -> Array:
        start = self._building.start[:2]
        return self._building.grid.find_route(start, self._building.goal, 0.3, ROUTE_PENALTY)

    def _find_doorways_on_route(self) -> list[Doorway]:
        route = self._find_route()
        return [
            doorway
            for doorway in self._free_doorways
            if (np.linalg.norm(route - doorway.center, axis=1) < 0.6).any()
        ]


def _fits_wall(parts: Parts, wall: Wall) -> bool:
    """Check that `parts` do not extend past the ends of `wall`."""
    coordinates = np.concatenate([part.vertices[:, wall.axis] for part in parts])
    return bool(
        wall.start + WALL_THICKNESS < coordinates.min()
        and coordinates.max() < wall.end - WALL_THICKNESS
    )
