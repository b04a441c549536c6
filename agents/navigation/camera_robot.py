"""The laser robot's planner, with obstacles from the depth camera added."""

import numpy as np

from orec_sim.clouds.obstacles import measure_surroundings, obstacle_points
from orec_sim.contracts.navigation import Senses

from .laser_robot import LaserRobot

_HEADROOM = 0.03  # metres of clearance required above the robot
_FULL_SPEED_CLEARANCE = 1.3  # metres of free distance ahead and of free width
_MIN_SPEED_FRACTION = 0.45


class CameraRobot(LaserRobot):
    """Also avoids what its depth camera sees at any height, and slows where the way is narrow."""

    def _update_map(self, senses: Senses) -> None:
        super()._update_map(senses)
        self._frame = self.chassis.frame(senses)
        self._obstacle_points = obstacle_points(self._frame, self.chassis.height + _HEADROOM)
        self._map.add_depth(self._pose, senses["depth"], self._obstacle_points)

    def _compute_speed_limit(self) -> float:
        space = measure_surroundings(
            self._obstacle_points, self.chassis.camera, _FULL_SPEED_CLEARANCE
        )
        clearance = min(space.ahead, space.free_width)
        return float(np.clip(clearance / _FULL_SPEED_CLEARANCE, _MIN_SPEED_FRACTION, 1))
