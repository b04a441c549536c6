"""Validation and estimation of the sensor pose that orients normals."""

import numpy as np
import pytest
from helpers.environment import CASES
from scipy.spatial.transform import Rotation

from orec_sim import Cloud, describe, read_view
from orec_sim.clouds.geometry.transforms import pose_from_quaternion
from orec_sim.features.descriptors.normals import estimate_normals, get_normal_viewpoint

ELLIPSOID = read_view(CASES / "clouds/clean.pcd", raw=True).points
UPRIGHT_ELLIPSOID = Rotation.from_euler("x", -130, degrees=True).apply(
    ELLIPSOID - ELLIPSOID.mean(axis=0)
)
CLOUDS_WITHOUT_VALID_POSE = {
    "centred": Cloud(ELLIPSOID - ELLIPSOID.mean(axis=0)),
    "centred, with y and z flipped": Cloud((ELLIPSOID - ELLIPSOID.mean(axis=0)) * [1, -1, -1]),
    "on a table": Cloud(UPRIGHT_ELLIPSOID + np.array([0, 0, 0.04])),
    "at a table's far side": Cloud(UPRIGHT_ELLIPSOID + np.array([0.1, -0.3, 0.04])),
    "before a robot's base": Cloud(UPRIGHT_ELLIPSOID + np.array([0.3, -0.4, 0.8])),
    "a fixed frame's pose": Cloud(
        ELLIPSOID, None, pose_from_quaternion((1, 0.4, 1.3), (1, -1, 1, -1))
    ),
    "a pose behind it": Cloud(ELLIPSOID, None, pose_from_quaternion((0, 0, 1.5), (0, 0, 0, 1))),
}


@pytest.mark.parametrize("name", CLOUDS_WITHOUT_VALID_POSE)
def test_normals_point_outwards_without_valid_sensor_pose(name):
    assert (
        np.abs(
            describe(CLOUDS_WITHOUT_VALID_POSE[name], "pairs") - describe(ELLIPSOID, "pairs")
        ).sum()
        < 0.35
    )


def test_valid_sensor_pose_is_kept_for_concave_object():
    pose = pose_from_quaternion((0.2, 0.1, 1), (1, 0.2, 0, 0))
    dish = (ELLIPSOID * [1, 1, -1] + [0, 0, 1.4]) @ pose[:3, :3].T + pose[:3, 3]
    np.testing.assert_array_equal(read_view(Cloud(dish, None, pose)).sensor_pose, pose)


def test_normals_of_complete_scan_point_outwards():
    sphere = Rotation.random(3000, random_state=0).apply([0.05, 0, 0])
    view = read_view(sphere + np.array([0, 0, 1]))
    xyz, normals = estimate_normals(view.points, 0.012, *get_normal_viewpoint(view))
    assert ((xyz.T - [0, 0, 1]) * normals.T).sum(axis=1).min() > 0
    assert np.abs(describe(view, "pairs") - describe(sphere, "pairs")).sum() < 0.1
