"""Conversions between poses and quaternions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from orec_sim.clouds.geometry.transforms import pose_from_quaternion, quaternion_from_pose


@given(st.integers(0, 10**6))
def test_quaternion_conversions_match_scipy(seed):
    rotation = Rotation.random(random_state=seed)
    pose = pose_from_quaternion((0, 0, 0), rotation.as_quat())
    np.testing.assert_allclose(pose[:3, :3], rotation.as_matrix(), atol=1e-12)
    assert abs(quaternion_from_pose(pose) @ rotation.as_quat()) == pytest.approx(1)
