"""The upright grid, and Point-NN against a direct evaluation of its formulas."""

from dataclasses import replace

import numpy as np
import pytest
import trimesh
from helpers.data import make_cloud
from scipy.spatial.transform import Rotation
from scipy.special import ndtr

from orec_sim import Cloud, Simulator, read_view
from orec_sim.clouds.reading import ViewReader
from orec_sim.features.descriptors import point_nn
from orec_sim.features.descriptors.pairs import Pairs
from orec_sim.features.descriptors.upright import Upright

Z_AXIS = np.array([0.0, 0.0, 1.0])


def make_box(extents, rotation=None):
    points = trimesh.sample.sample_surface(trimesh.creation.box(extents), 20_000, seed=0)[0]
    points = rotation.apply(np.array(points)) if rotation else points
    return Cloud(np.array(points, np.float32), inside=np.zeros(3), up=Z_AXIS)


def measure_distance(cloud, other_cloud):
    return np.abs(Upright().describe(cloud) - Upright().describe(other_cloud)).sum()


@pytest.mark.parametrize("degrees", [20, 45, 90, 200])
def test_turn_about_vertical_matters_far_less_than_toppling(degrees):
    extents = (0.16, 0.1, 0.05)
    turn = Rotation.from_euler("z", degrees, degrees=True)
    toppling = Rotation.from_euler("y", 90, degrees=True)
    assert measure_distance(make_box(extents), make_box(extents, turn)) < 0.2
    assert measure_distance(make_box(extents), make_box(extents, toppling)) > 0.7


def test_histogram_follows_stated_vertical_and_ignores_mirroring():
    box = make_box((0.16, 0.1, 0.05))
    chair = replace(box, points=box.points[(box.points[:, 0] > 0.06) | (box.points[:, 2] < 0)])
    rotation = Rotation.from_euler("xy", (50, 20), degrees=True)
    points = rotation.apply(chair.points).astype(np.float32)
    assert measure_distance(chair, replace(chair, points=points, up=rotation.apply(Z_AXIS))) < 0.1
    assert (
        measure_distance(chair, replace(chair, points=chair.points * np.float32([-1, 1, 1]))) < 0.1
    )
    assert measure_distance(chair, replace(chair, up=-Z_AXIS)) > 0.7


def test_cloud_without_vertical_has_no_block():
    assert Upright().describe(read_view(make_cloud())) is None


def test_shared_samples_change_no_value():
    box = make_box((0.1, 0.1, 0.05))
    expected = Upright().describe(box)
    for resolution in (Upright.resolution, 2):
        Pairs(resolution=resolution).describe(box)
        np.testing.assert_array_equal(Upright().describe(box), expected)
    Pairs().describe(box)
    box.points[:, 2] *= 3
    assert np.abs(Upright().describe(box) - expected).sum() > 0.3


def test_segmented_object_gets_normal_of_its_table():
    simulator = Simulator("none")
    simulator.place("mug")
    frame = simulator.capture((-0.6, 0.2, 0.5))
    [view] = ViewReader(camera=frame.camera).read_objects((frame.depth, frame.color))
    assert view.up @ frame.camera_pose[2, :3] > np.cos(np.radians(1))


def encode_positions(xyz, width):
    frequencies = 100 / 1000 ** (np.arange(width // 6) / (width // 6))
    angles = xyz[..., None] * frequencies
    return np.stack([np.sin(angles), np.cos(angles)], axis=-1).reshape(*xyz.shape[:-1], width)


def test_point_nn_stage_matches_its_formulas():
    rng = np.random.default_rng(0)
    points = rng.normal(0, 0.4, (40, 3)).astype(np.float32)
    features = rng.normal(size=(40, 12)).astype(np.float32)
    neighbors = np.linalg.norm(points[:20, None] - points, axis=2).argsort(axis=1)[:, :9]
    offsets = points[neighbors] - points[:20, None]
    differences = features[neighbors] - features[:20, None]
    centers = np.broadcast_to(features[:20, None], differences.shape)
    inputs = np.concatenate([differences / (differences.std() + 1e-5), centers], axis=2)
    codes = encode_positions(offsets / (offsets.std() + 1e-5), 24)
    values = (inputs + codes) * codes
    pooled = values.max(axis=1) + values.mean(axis=1)
    actual = point_nn._encode_stage(points, features, 9)
    np.testing.assert_allclose(actual, pooled * ndtr(pooled), atol=2e-3)


def test_point_nn_ignores_order_position_and_scale():
    cloud = make_cloud(count=300)
    moved = Cloud(2 * cloud.points[::-1] + np.float32(0.25))
    first, second = (point_nn.PointNn().describe(item) for item in (cloud, moved))
    assert first.shape == (1152,)
    assert first @ second > 0.9999
