"""Navigation in the style of ROS's move_base: a cost map, a planner and periodic replanning."""

from typing import NamedTuple

import cv2
import numpy as np

from orec_sim.contracts import Array
from orec_sim.contracts.navigation import Chassis, Command, Senses
from orec_sim.utils.grid_paths import find_lowest_cost_path

from .cost_map import CostMap

_REPLAN_INTERVAL = 3  # steps
_MAX_TARGET_INDEX = 99  # waypoints ahead
_WAIT_TIMEOUT = 3.6  # seconds at a blockage
# Lengths in metres.
_PREFERRED_CLEARANCE = 0.8
_SAFETY_MARGIN = 0.06  # required beyond the robot's radius
_LOOK_AHEAD_DISTANCE = 0.5
_STOP_DISTANCE = 1.0
_BLOCKAGE_RADIUS = 1.2
# Costs per cell, where open floor costs 1. A blockage costs less than a wall because it may clear,
# so a robot without a free route drives to the most promising blockage.
BLOCKED_COST = 150
_FAILED_ATTEMPT_COST = 3000
_WALL_COST = 50_000
_HYSTERESIS_FACTOR = 1.3  # multiplies the cost of the cells away from the current path


class Blockage(NamedTuple):
    """An impassable point on the path."""

    position: Array  # (2,) metres
    stop_distance: float = _STOP_DISTANCE  # metres before it at which the robot waits


class LaserRobot:
    """Plans round what its planar laser sees, and knows nothing else."""

    _max_retries = 1  # at each blockage, before the robot aborts
    _path: Array  # (n, 2) waypoints, in metres
    _wait_seconds: float
    _has_aborted: bool

    def begin(self, chassis: Chassis) -> None:
        """Reset the planner for a new episode."""
        self.chassis = chassis
        self._required_clearance = chassis.radius + _SAFETY_MARGIN
        self._step_count = 0
        self._reset_path()

    def act(self, senses: Senses) -> Command:
        """Update the map, replan if that is due, and follow the path or wait at a blockage."""
        if not self._step_count:
            self._map = CostMap(self.chassis, senses["plan"])
            self._failed_attempts = np.zeros(senses["plan"].shape, np.float32)  # per cell
        self._pose = senses["pose"].astype(float)
        self._update_map(senses)
        self._obstacle_distances = self._map.compute_distances(self._compute_obstacle_mask())
        is_replan_due = self._step_count % _REPLAN_INTERVAL == 0 and not self._has_aborted
        if not len(self._path) or is_replan_due:
            self._plan_path(senses["goal"])
        self._step_count += 1
        if not len(self._path):
            return Command()
        distances = np.linalg.norm(self._path - self._pose[:2], axis=1)
        nearest_index = distances[:20].argmin()
        self._path = self._path[nearest_index:]
        distances = distances[nearest_index:]
        blockage = self._find_blockage(self._path[2:25])
        if blockage and self._compute_distance(blockage.position) < blockage.stop_distance:
            return self._wait_at_blockage(blockage.position)
        self._wait_seconds = max(self._wait_seconds - self.chassis.step_seconds, 0)
        self._has_aborted = False
        target_index = (distances < _LOOK_AHEAD_DISTANCE).argmin() or _MAX_TARGET_INDEX
        return self._pursue_target(self._path[min(target_index, len(distances) - 1)])

    # Hooks that subclasses override.

    def _update_map(self, senses: Senses) -> None:
        self._scan_points = self._map.add_scan(self._pose, senses["laser"])

    def _compute_obstacle_mask(self) -> Array:
        return self._map.obstacle_mask

    def _compute_blockage_costs(self) -> Array | float:
        return BLOCKED_COST

    def _compute_extra_costs(self) -> Array | float:
        return 0

    def _find_blockage(self, waypoints: Array) -> Blockage | None:
        """Return the first impassable waypoint. Keeping the current clearance is always allowed."""
        current_clearance = self._obstacle_distances[self._map.to_cells(self._pose[:2])]
        clearances = self._obstacle_distances[self._map.to_cells(waypoints)]
        is_blocked = clearances < min(self._required_clearance, current_clearance)
        return Blockage(position=waypoints[is_blocked.argmax()]) if is_blocked.any() else None

    def _compute_speed_limit(self) -> float:
        """Return the speed limit as a fraction of the chassis's maximum speed."""
        return 1.0

    def _should_ask(self, position: Array) -> bool:
        """Return whether to ask for the blockage at `position` to be cleared."""
        return False

    def _handle_wait_timeout(self, position: Array) -> None:
        """Penalize the blockage. Once every route has been tried, abort as move_base does."""
        attempts = self._failed_attempts[self._map.to_cells(position)]
        self._has_aborted = bool(attempts >= self._max_retries)
        self._failed_attempts += self._map.create_disk_mask(position, _BLOCKAGE_RADIUS)

    # Planning and control.

    def _reset_path(self) -> None:
        self._path = np.empty((0, 2))
        self._wait_seconds = 0.0
        self._has_aborted = False

    def _plan_path(self, goal: Array) -> None:
        cost_map = self._map
        wall_distances = cost_map.wall_distances
        is_blocked = self._obstacle_distances < self._required_clearance
        # Inside a blockage that may clear, only the walls determine the center of the passage.
        clearance = np.where(
            is_blocked, wall_distances, np.minimum(wall_distances, self._obstacle_distances)
        )
        costs = (
            1 + 20 * (_PREFERRED_CLEARANCE - clearance).clip(0) ** 2 + self._compute_extra_costs()
        )
        attempt_costs = self._failed_attempts * _FAILED_ATTEMPT_COST
        costs += is_blocked * np.maximum(attempt_costs, self._compute_blockage_costs())
        costs[wall_distances < self._required_clearance] = _WALL_COST
        costs[wall_distances < 0] = np.inf
        path_mask = np.zeros(costs.shape, np.uint8)
        path_mask[cost_map.to_cells(self._path)] = 1
        costs[cv2.dilate(path_mask, np.ones((9, 9), np.uint8)) == 0] *= _HYSTERESIS_FACTOR
        cells = find_lowest_cost_path(
            costs, cost_map.to_cells(self._pose[:2]), cost_map.to_cells(goal)
        )
        self._path = (cells[:, ::-1] + 0.5) * cost_map.cell_size

    def _pursue_target(self, target: Array) -> Command:
        """Steer by pure pursuit, and rotate in place first if `target` is far to the side."""
        bearing = self._compute_bearing(target)
        speed = self._compute_speed_limit() * np.clip(1.15 - (bearing / 0.7) ** 2, 0, 1)
        return Command(speed=speed, turn=np.clip(2.5 * bearing / self.chassis.top_turn, -1, 1))

    def _wait_at_blockage(self, position: Array) -> Command:
        """Face the blockage, and sweep the heading from side to side."""
        if self._has_aborted:
            return Command()
        self._wait_seconds += self.chassis.step_seconds
        sweep = 0.3 * np.sin(2 * np.pi * self._wait_seconds / _WAIT_TIMEOUT)
        turn = np.clip(2 * (self._compute_bearing(position) + sweep), -1, 1)
        command = Command(speed=0, turn=turn, ask=float(self._should_ask(position)))
        if self._wait_seconds > _WAIT_TIMEOUT:
            self._handle_wait_timeout(position)
            self._wait_seconds = 0.0
            if not self._has_aborted:
                self._reset_path()
        return command

    def _compute_distance(self, position: Array) -> np.floating:
        return np.linalg.norm(position - self._pose[:2])

    def _compute_bearing(self, position: Array) -> float:
        """Return the angle in radians from the heading to `position`, positive to the left."""
        return float(np.angle(complex(*(position - self._pose[:2])) * np.exp(-1j * self._pose[2])))
