"""Parsing and formatting of PCD files."""

import numpy as np
import pytest
from helpers.data import make_cloud
from hypothesis import given
from hypothesis import strategies as st

from orec_sim import Cloud
from orec_sim.clouds.geometry.transforms import pose_from_quaternion
from orec_sim.clouds.io.pcd import format_pcd, parse_pcd


def test_parse_pcd_reads_integer_color_in_float_field():
    header = b"FIELDS x y z rgb\nSIZE 4 4 4 4\nTYPE F F F F\nPOINTS 1\nDATA ascii\n"
    assert parse_pcd(header + b"0 0 0 %d\n" % 0xFF102030).colors.tolist() == [[16, 32, 48]]


def test_parse_pcd_rejects_oversized_point_count_before_allocation():
    with pytest.raises(ValueError, match="the limit is"):
        parse_pcd(b"FIELDS x y z\nPOINTS 99999999999\nDATA binary\n")


@given(st.integers(0, 10**6), st.integers(1, 50), st.booleans())
def test_pcd_round_trips(seed, count, color):
    pose = pose_from_quaternion((1, -2, 3), np.random.default_rng(seed).normal(size=4))
    cloud = make_cloud(seed=seed, count=count, color=color)
    parsed = parse_pcd(format_pcd(Cloud(cloud.points, cloud.colors, pose)))
    np.testing.assert_array_equal(parsed.points, cloud.points)
    np.testing.assert_array_equal(parsed.colors, cloud.colors)
    np.testing.assert_allclose(parsed.sensor_pose, pose, atol=1e-7)
