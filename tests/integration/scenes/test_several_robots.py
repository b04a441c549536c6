"""Several robots in one simulator."""

import numpy as np
import pytest

from orec_sim import Camera, OrecError, Simulator


def test_a_robot_on_the_opposite_side_sees_the_rotated_scene():
    simulator = Simulator("panda", base=(-0.7, 0, 0), noise=False)
    robot = simulator.add_robot("panda", base=(0.7, 0, 0), yaw_degrees=180)
    assert simulator.robots == (simulator.robot, robot)
    for each_robot in simulator.robots:
        each_robot.aim(azimuth=10, elevation=15)
    half_turn = np.diag([-1, -1, 1, 1])
    np.testing.assert_allclose(robot.camera_pose, half_turn @ simulator.camera_pose, atol=0.005)
    first, second = (each_robot.capture().robot_mask for each_robot in simulator.robots)
    assert first.sum() > 1000
    assert (first != second).sum() < 0.1 * first.sum()


def test_robots_hide_objects_from_each_other_and_survive_a_reset():
    simulator = Simulator("none", noise=False)
    mug = simulator.place("mug")
    simulator.move_camera((1.6, 0, 0.35), look_at=mug)
    assert simulator.capture(around=mug).visible_share(mug) == 1
    camera = Camera(width=320, height=240, fx=260)
    robot = simulator.add_robot("arm", base=(0.7, 0, 0), camera=camera)
    assert simulator.capture(around=mug).visible_share(mug) < 0.5
    frame = robot.capture()
    assert frame.depth.shape == (240, 320)
    assert frame.visible_share(mug) == 1
    initial_pose = robot.camera_pose
    robot.move_camera((0.25, 0.2, 0.45), look_at=mug)
    np.testing.assert_allclose(robot.camera_pose[:3, 3], (0.25, 0.2, 0.45), atol=0.001)
    np.testing.assert_allclose(simulator.camera_pose[:3, 3], (1.6, 0, 0.35))
    simulator.reset()
    np.testing.assert_allclose(robot.camera_pose, initial_pose, atol=1e-6)


def test_robots_without_a_base_spread_around_the_table():
    simulator = Simulator("none")
    mug = simulator.place("mug")
    for name, direction in (("mobile", (1, 0)), ("arm", (0, -1)), ("none", (0, 1))):
        robot = simulator.add_robot(name)
        position = robot.camera_pose[:2, 3]
        assert position @ direction > 0.95 * np.linalg.norm(position)
        assert robot.capture(around=mug).visible_share(mug) == 1
    with pytest.raises(OrecError, match="yaw_degrees must be a number"):
        simulator.add_robot("none", yaw_degrees="north")
    assert len(simulator.robots) == 4
