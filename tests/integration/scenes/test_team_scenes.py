"""The views of a team's robots in a simulated scene."""

import numpy as np

from orec_sim import ViewKey
from orec_sim.scenes.simulated import Clutter


def get_azimuth(view):
    x, y = view.sensor_pose[:2, 3] - view.object_pose[:2, 3]
    return np.degrees(np.arctan2(-y, -x))


def test_a_team_sees_one_arrangement_from_three_sides():
    scene = Clutter(team_size=3, robot="none")
    key = ViewKey("mug", 1)
    last_view = scene.view(key._replace(viewpoint=-2))
    scene.view(ViewKey("bowl", 0))
    views = [scene.view(key._replace(viewpoint=-index)) for index in range(3)]
    np.testing.assert_array_equal(views[2].points, last_view.points)
    np.testing.assert_array_equal(views[0].points, Clutter(robot="none").view(key).points)
    for view, expected in zip(views[1:], (120, 240), strict=True):
        np.testing.assert_array_equal(view.object_pose, views[0].object_pose)
        assert abs((get_azimuth(view) - get_azimuth(views[0])) % 360 - expected) < 10
