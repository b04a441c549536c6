"""Agreement of the renderers with each other and with analytic geometry."""

import cv2
import numpy as np
import pytest
import trimesh
from helpers.data import list_view_keys, make_model

from orec_sim import Camera, Simulator, read_view
from orec_sim.clouds.geometry.transforms import invert_pose, pose_from_quaternion, transform_points
from orec_sim.scenes.rendering import rasterizer
from orec_sim.scenes.simulated import Tabletop


def capture_target(simulator):
    return simulator.capture(around=simulator.objects[0])


def subtract_colors(frame, other_frame):
    return frame.color.astype(float) - other_frame.color


def test_rasterizer_matches_pybullet_within_one_millimetre(external_data):
    for objects in (None, external_data / "ycb"):
        scene = Tabletop(objects, noise=False, renderer="rays")
        reference_scene = Tabletop(objects, noise=False, renderer="pybullet")
        for key in list_view_keys(scene)[:: 2 if objects else 5]:
            scene.view(key)
            reference_scene.view(key)
            actual, expected = (capture_target(s.simulator) for s in (scene, reference_scene))
            overlap = (actual.mask == 1) & (expected.mask == 1)
            assert overlap.sum() > 0.97 * max(actual.mask.sum(), expected.mask.sum())
            assert (np.abs(actual.depth[overlap] - expected.depth[overlap]) < 0.001).mean() >= 0.99
            assert np.median(np.abs(subtract_colors(actual, expected)[overlap])) < 4
            # PyBullet gives no smooth normals and does not filter textures, so the means are
            # compared in uniform light, and after both images are filtered.
            for simulator in (scene.simulator, reference_scene.simulator):
                simulator.set_lights([], ambient=1)
            actual, expected = (capture_target(s.simulator) for s in (scene, reference_scene))
            errors = cv2.blur(subtract_colors(actual, expected) * overlap[..., None], (9, 9))
            assert np.abs(errors[overlap]).mean() < 3


def test_rasterizer_matches_open3d_bvh(external_data, monkeypatch):
    simulator = Simulator("panda", objects=external_data / "ycb", noise=False)
    for index, category in enumerate(simulator.categories):
        simulator.place(category, (0.25 * np.cos(index), 0.25 * np.sin(index)), 40 * index)
    # The last eye is inside the bowl, so that faces extend behind the camera.
    for eye in (None, (0.3, -1.6, 0.7), simulator.objects[1].position + np.array([0.01, 0, 0])):
        rasterized = simulator.capture(eye, camera=Camera(near=0.001))
        with monkeypatch.context() as patch:
            patch.setattr(rasterizer, "DENSE_FACES", 0)
            patch.setattr(rasterizer, "_DENSE_FACES_PER_PIXEL", 0)
            ray_traced = simulator.capture(eye, camera=Camera(near=0.001))
        assert rasterized.mask.any()
        assert (rasterized.mask != ray_traced.mask).sum() <= 3
        assert (np.abs(rasterized.depth - ray_traced.depth) > 1e-4).sum() <= 10
        assert (rasterized.color != ray_traced.color).any(axis=2).mean() < 1e-3


@pytest.mark.parametrize("renderer", ["rays", "pybullet"])
def test_rendered_plane_and_sphere_match_analytic_geometry(renderer):
    camera = Camera(width=320, height=200, fx=400, fy=380, cx=150.2, cy=110.7)
    simulator = Simulator("none", camera, noise=False, renderer=renderer)
    plane_pose = pose_from_quaternion((0, 0.1, 0.1), (0.2, -0.3, 0.1, 1))
    triangle = trimesh.Trimesh([[-0.08, -0.08, 0], [0.08, -0.08, 0], [0, 0.08, 0]], [[0, 1, 2]])
    simulator.place(make_model(trimesh.creation.icosphere(4, 0.05)), (0, -0.1, 0.03))
    simulator.place(make_model(triangle), plane_pose)
    simulator.move_camera((-0.6, 0.1, 0.5), (0, 0, 0.1))
    frame = simulator.capture(camera=camera.cropped(20, 10, 281, 170))
    sphere, plane = (view.points for view in frame.views.values())
    assert min(len(sphere), len(plane)) > 500
    np.testing.assert_allclose(np.linalg.norm(sphere - [0, -0.1, 0.08], axis=1), 0.05, atol=1e-4)
    np.testing.assert_allclose(transform_points(invert_pose(plane_pose), plane)[:, 2], 0, atol=1e-4)
    assert np.median(np.abs(frame.points_at(frame.mask == 0)[0][:, 2])) < 1e-4


PLUMB_BOB = (-0.3, 0.1, 0.004, -0.003, -0.01)


@pytest.mark.parametrize("renderer", ["rays", "pybullet"])
def test_simulator_applies_lens_distortion(renderer):
    camera = Camera(width=160, height=120, fx=125, skew=4, distortion=PLUMB_BOB)
    simulator = Simulator("none", camera, noise=False, renderer=renderer)
    simulator.place(make_model(trimesh.creation.icosphere(3, 0.05)), (0, -0.25))
    frame = simulator.capture((-0.3, 0, 0.45))
    heights = frame.points_at(frame.mask == 0)[0][:, 2]
    assert np.abs(heights[heights > -0.1]).max() < 0.002  # the table is flat
    view = read_view(frame.depth, camera=camera, mask=frame.mask == 1, raw=True)
    center = transform_points(invert_pose(frame.camera_pose), np.array([0, -0.25, 0.05]))
    np.testing.assert_allclose(np.linalg.norm(view.points - center, axis=1), 0.05, atol=0.002)
