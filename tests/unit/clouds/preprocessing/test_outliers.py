"""Outlier removal drops sensor artefacts and keeps the object's thin components."""

from dataclasses import replace

import numpy as np
import pytest
from helpers.environment import CASES
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from orec_sim import describe, read_view

ELLIPSOID = read_view(CASES / "clouds/clean.pcd", raw=True).points
PIXEL_SPACING = 0.0023


def make_strip(start, end, width=1):
    """Return a strip of points one pixel apart, `width` pixels wide."""
    centerline = np.linspace(
        start, end, int(np.linalg.norm(np.subtract(end, start)) / PIXEL_SPACING)
    )
    lateral = np.cross(centerline[-1] - centerline[0], [0, 0, 1])
    return np.vstack(
        [centerline + i * PIXEL_SPACING * lateral / np.linalg.norm(lateral) for i in range(width)]
    )


def make_mug_without_interior():
    angle, height = np.meshgrid(
        np.arcsin(np.linspace(-1, 1, 36)), np.arange(0, 0.09, PIXEL_SPACING)
    )
    wall = np.column_stack([0.04 * np.sin(angle.flat), height.flat, -0.04 * np.cos(angle.flat)])
    rim_angle = np.linspace(-1.1, 1.1, 40)
    far_rim = np.column_stack([0.04 * np.sin(rim_angle), 0 * rim_angle, 0.04 * np.cos(rim_angle)])
    tilted = Rotation.from_euler("x", 30, degrees=True).apply(np.vstack([wall, far_rim]))
    return tilted + np.array([0, 0, 0.7])


OUTLIER_FREE_CLOUDS = {
    "a stem": np.vstack([ELLIPSOID, make_strip([0, -0.028, 0.69], [0.01, -0.06, 0.70])]),
    "a blade": np.vstack([ELLIPSOID, make_strip([0.037, 0, 0.69], [0.2, 0, 0.78], 3)]),
    "a far rim": make_mug_without_interior(),
    "two halves": np.vstack(
        [make_strip([-0.1, 0, 0.7], [-0.04, 0, 0.72], 9), ELLIPSOID + np.array([0.1, 0, 0.08])]
    ),
}


@pytest.mark.parametrize("name", OUTLIER_FREE_CLOUDS)
def test_thin_and_disconnected_components_are_kept(name):
    assert len(read_view(OUTLIER_FREE_CLOUDS[name]).points) == len(OUTLIER_FREE_CLOUDS[name])


@given(st.integers(0, 10**6), st.integers(1, 30))
def test_scattered_outliers_are_removed(seed, count):
    rng = np.random.default_rng(seed)
    offsets = Rotation.random(count, random_state=seed).apply([1, 0, 0]) * rng.uniform(
        0.12, 0.6, (count, 1)
    )
    np.testing.assert_array_equal(
        read_view(np.vstack([ELLIPSOID, ELLIPSOID.mean(axis=0) + offsets])).points, ELLIPSOID
    )


@pytest.mark.parametrize("background", ["flying pixels", "a wall", "both"])
def test_background_behind_silhouette_is_removed(background):
    angle = np.linspace(0, 2 * np.pi, 100)
    silhouette = (
        np.column_stack([0.041 * np.cos(angle), 0.031 * np.sin(angle), 0 * angle + 0.7]) / 0.7
    )
    flying_pixels = silhouette * np.random.default_rng(0).uniform(0.72, 1.1, (100, 1))
    wall = np.vstack([silhouette * [factor, factor, 1] * 1.1 for factor in np.arange(1, 1.3, 0.06)])
    outliers = {"flying pixels": [flying_pixels], "a wall": [wall], "both": [flying_pixels, wall]}[
        background
    ]
    view = read_view(np.vstack([ELLIPSOID, *outliers]))
    np.testing.assert_array_equal(view.points[: len(ELLIPSOID)], ELLIPSOID)
    assert np.ptp(view.points[:, 2]) < 0.06


def test_saturated_depth_is_removed_even_as_majority():
    saturated = np.random.default_rng(0).uniform(-20, 20, (5000, 3)) * [1, 1, 0] + [0, 0, 65.535]
    np.testing.assert_array_equal(read_view(np.vstack([ELLIPSOID, saturated])).points, ELLIPSOID)


def test_raw_drops_only_nan_and_modified_view_is_filtered_again():
    contaminated = np.vstack([ELLIPSOID, np.zeros((5, 3)), [[0, 0, 2], [np.nan] * 3]])
    raw = read_view(contaminated, raw=True)
    assert len(raw.points) == len(ELLIPSOID) + 6
    assert (
        describe(raw, "points").size == describe(contaminated, "points", raw=True).size == 3 * 710
    )
    assert (
        describe(replace(read_view(ELLIPSOID), points=contaminated), "points").size
        == ELLIPSOID.size
    )
