"""Tests of the hand-crafted descriptors against reference outputs and their invariances."""

import json

import numpy as np
import pytest
from helpers.data import make_cloud
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import maximum_filter
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from orec_sim import Cloud, OrecError, describe, read_view
from orec_sim.features.descriptors import esf
from orec_sim.features.descriptors.good import compute_projection_histogram
from orec_sim.features.descriptors.normals import estimate_normals
from orec_sim.features.principal_axes import compute_principal_coordinates

DIMENSIONS = {"good": 675, "esf": 640, "vfh": 308, "grsd": 21, "pairs": 784, "size": 3}


@pytest.fixture(scope="module")
def references(external_data):
    expected = json.loads((external_data / "reference/descriptors.json").read_text())
    return [
        (read_view(external_data / file, raw=True), values) for file, values in expected.items()
    ]


def compute_l1_errors(references, name):
    actual = describe([view for view, _ in references], name)
    return np.abs(actual - [values[name] for _, values in references]).sum(axis=1)


def test_vfh_matches_pcl(references):
    assert compute_l1_errors(references, "vfh").max() <= 0.02


def test_esf_matches_pcl(references):
    tolerances = [1.5 * values["esf_spread"] for _, values in references]
    assert (compute_l1_errors(references, "esf") <= tolerances).all()


def test_grsd_matches_pcl(references):
    assert np.median(compute_l1_errors(references, "grsd")) <= 0.15


def test_good_matches_reference_up_to_axis_signs(references):
    axis_signs = np.float32([(1, 1, 1), (1, -1, -1), (-1, 1, -1), (-1, -1, 1)])[..., None]
    for view, values in references:
        xyz, _ = compute_principal_coordinates(view.points)
        extent = float(np.ptp(xyz, axis=1).max())
        candidates = [compute_projection_histogram(xyz * signs, extent, 15) for signs in axis_signs]
        np.testing.assert_array_equal(candidates[0], describe(view, "good")[0])
        assert np.abs(np.array(candidates) - values["good"]).sum(axis=1).min() <= 0.02


def transform_and_shuffle(points, seed):
    rng = np.random.default_rng(seed)
    return rng.permutation(Rotation.random(random_state=seed).apply(points) + rng.uniform(-1, 1, 3))


def test_good_is_invariant_to_pose_and_point_order(references):
    for seed, (view, _) in enumerate(references):
        before, after = describe(
            [view.points, transform_and_shuffle(view.points, seed)], "good", raw=True
        )
        assert np.abs(before - after).sum() < 0.005


@given(st.integers(0, 10**6))
def test_principal_axes_are_right_handed_and_pose_invariant(seed):
    points = make_cloud((9, 4, 2), seed).points
    first, axes = compute_principal_coordinates(points)
    second, _ = compute_principal_coordinates(
        transform_and_shuffle(points, seed).astype(np.float32)
    )
    assert np.linalg.det(axes) == pytest.approx(1)
    np.testing.assert_allclose(np.sort(first), np.sort(second), atol=1e-5)


@pytest.mark.parametrize("radius", [0.008, 0.03])
def test_normals_match_numpy_eigendecomposition(radius):
    xyz, normals = estimate_normals(make_cloud(count=3000).points, radius, np.zeros(3))
    points = xyz.T.astype(float)
    neighborhoods = KDTree(points).query_ball_point(points, radius)
    cosines = []
    for point, normal, neighbors in zip(points, normals.T, neighborhoods, strict=True):
        if len(neighbors) < 3:
            assert not normal.any()
        else:
            cosines.append(abs(np.linalg.eigh(np.cov(points[neighbors].T))[1][:, 0] @ normal))
            assert normal @ -point >= 0
    assert np.quantile(cosines, 0.005) > 0.9999


@given(st.lists(st.integers(0, 63), min_size=6, max_size=6))
def test_esf_line_tracing_matches_bresenham(endpoints):
    start, stop = np.reshape(endpoints, (2, 3))
    length = max(np.abs(stop - start).max(), 1)
    cells = np.uint32([start, stop, *np.random.default_rng(0).integers(0, 64, (6000, 3))])
    is_occupied = np.zeros((64, 64, 64), bool)
    is_occupied[*cells.T] = True
    is_occupied = maximum_filter(is_occupied, 3)
    # Exact rounding, with ties towards the start.
    distances = (2 * np.abs(stop - start) * np.arange(length)[:, None] + length - 1) // (2 * length)
    expected = is_occupied[*(start + np.sign(stop - start) * distances).T].sum()
    packed = cells @ np.uint32([1, 64, 4096])
    triangles = np.repeat(packed[[0, 1, 1], None], 10, axis=1)
    steps, hits = esf._trace_triangles(esf._build_occupancy_grid(packed), triangles)
    assert (steps[:2] == length).all()
    assert (hits[:2] == expected).all()


DEGENERATE_CLOUDS = {
    "three points": np.eye(3) / 10,
    "collinear": np.linspace(0, 0.2, 500)[:, None] * [1, 2, 3],
    "flat": np.random.default_rng(0).random((500, 3)) * [0.1, 0.1, 0],
    "duplicates": np.repeat([[0, 0, 0], [0.05, 0, 0]], 2000, axis=0),
    "tiny": make_cloud().points / 1000,
    "sparse": np.random.default_rng(0).random((300, 3)) * 10,
    "large": make_cloud(count=60_000).points,
}


@pytest.mark.parametrize("cloud_name", DEGENERATE_CLOUDS)
@pytest.mark.parametrize("name", DIMENSIONS)
def test_degenerate_clouds_give_finite_deterministic_vectors(name, cloud_name):
    first, second = describe([DEGENERATE_CLOUDS[cloud_name]] * 2, name, raw=True)
    np.testing.assert_array_equal(first, second)
    assert first.shape == (DIMENSIONS[name],)
    assert first.min() >= 0
    assert first.sum() == pytest.approx(1, abs=1e-4) or (
        name == "size" and 0 < first.sum() < np.inf
    )


def test_vfh_viewpoint_defaults_to_sensor_position():
    points = make_cloud(count=2000).points
    pose = np.eye(4)
    pose[:3, 3] = 1, 2, 3
    shifted = Cloud(points=points + np.float32([1, 2, 3]), sensor_pose=pose)
    assert np.abs(describe(points, "vfh") - describe(shifted, "vfh")).sum() < 0.02
    np.testing.assert_array_equal(
        describe(shifted, "vfh"), describe(shifted.points, "vfh:vx=1,vy=2,vz=3")
    )
    assert np.abs(describe(shifted, "vfh") - describe(shifted.points, "vfh", raw=True)).sum() > 0.2


def test_size_matches_box_extents_despite_pose_and_outliers():
    box = np.random.default_rng(0).random((20_000, 3)) * [0.2, 0.1, 0.05]
    box[0] = 0.5
    np.testing.assert_allclose(
        describe(transform_and_shuffle(box, 1), "size")[0], [0.2, 0.1, 0.05], rtol=0.04
    )


def test_color_is_more_sensitive_to_hue_than_brightness():
    red, darker, blue = describe(
        [
            Cloud(make_cloud().points, np.tile(np.uint8(rgb), (400, 1)))
            for rgb in ((200, 20, 20), (180, 18, 18), (20, 20, 200))
        ],
        "color",
    )
    assert np.abs(red - darker).sum() < 0.4
    assert np.abs(red - blue).sum() > 1.7
    with pytest.raises(OrecError, match="has no color"):
        describe(make_cloud(color=False), "color")


def test_pattern_separates_striped_from_uniform_regardless_of_hue():
    points = make_cloud(count=3000).points
    is_stripe = (points[:, :1] // 0.01 % 2).astype(bool)
    red, green, uniform = describe(
        [
            Cloud(points, np.uint8(np.where(is_stripe, foreground, background)))
            for foreground, background in (((200, 0, 0), 0), ((0, 200, 0), 0), ((200, 0, 0),) * 2)
        ],
        "pattern",
    )
    assert np.abs(red - green).sum() < 0.05 < 0.8 < np.abs(red - uniform).sum()


def test_pairs_separate_convex_from_concave_surfaces():
    points = make_cloud((5, 5, 5), count=3000).points
    mirrored_points = points * [1, 1, -1] + [0, 0, 1.6]
    convex, subsampled, concave = describe([points, points[::2], mirrored_points], "pairs")
    assert np.abs(convex - concave).sum() > 5 * np.abs(convex - subsampled).sum()


def test_combined_features_are_concatenated():
    np.testing.assert_array_equal(
        describe(make_cloud(), "GOOD:bins=5+color"),
        np.hstack([describe(make_cloud(), "good:bins=5"), describe(make_cloud(), "color")]),
    )
