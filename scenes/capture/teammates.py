"""The positions of the robots that stand in a scene beside its first one."""

import numpy as np

from ..robots.carriers import SphericalViewpoint
from ..simulated_robot import SimulatedRobot

# The azimuth of each robot, in degrees. The first three are evenly spaced, as are six and twelve.
STATION_AZIMUTHS = (0, 120, -120, 180, -60, 60, 30, 150, -90, -150, -30, 90)


def compute_station_azimuth(
    robot_index: int, azimuth_range: tuple[float, float], first_robot: SimulatedRobot
) -> float:
    """Return a robot's side of the table in degrees, with the stations fitted to `azimuth_range`.

    In a narrow range, arms stand at its ends, so that their bases have room.
    """
    low, high = azimuth_range
    scale = min((high - low) / (360 if _can_drive(first_robot) else 240), 1)
    return (low + high) / 2 + STATION_AZIMUTHS[robot_index] * scale


def follow_first_robot(
    teammate: SimulatedRobot,
    viewpoint: SphericalViewpoint,
    first_azimuth: float,
    azimuth_range: tuple[float, float],
) -> SphericalViewpoint:
    """Give `viewpoint` the first robot's offset from its station, so that the team keeps apart.

    The azimuth of the result is relative to the station of `teammate`, and within `azimuth_range`.
    """
    low, high = azimuth_range
    azimuth = teammate.home_azimuth + first_azimuth - (low + high) / 2
    if high - low < 360:
        # A robot that can drive takes the side that the first robot has left.
        wraps = _can_drive(teammate) and high > low
        azimuth = low + (azimuth - low) % (high - low) if wraps else np.clip(azimuth, low, high)
    return viewpoint._replace(azimuth=float(azimuth - teammate.home_azimuth))


def _can_drive(robot: SimulatedRobot) -> bool:
    return robot.max_azimuth >= 90
