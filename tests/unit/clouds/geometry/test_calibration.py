"""Distortion, rectification, binning and regions of interest, for every source type."""

import json
import pickle
from pathlib import Path

import cv2
import numpy as np
import pytest
import yaml
from helpers.ros_bags import HEIGHT, WIDTH, make_camera_info, make_image, make_matrix, write_bag
from PIL import Image
from scipy.spatial.transform import Rotation

from orec_sim import Camera, OrecError, read_view
from orec_sim.clouds.geometry.calibration import read_camera_info
from orec_sim.clouds.geometry.projection import project_to_pixels
from orec_sim.clouds.io.frame_files import read_frame
from orec_sim.clouds.io.ros.bags import read_bag_frames
from orec_sim.contracts import View

PLUMB_BOB = (-0.3, 0.1, 0.004, -0.003, -0.01)
RATIONAL = (5, 3.2, 0.001, 0.002, 0.16, 5.33, 4.9, 0.87)
FISHEYE = (-0.01, 0.04, -0.04, 0.007)
ROTATION = Rotation.from_rotvec([0.02, -0.05, 0.03]).as_matrix()
PROJECTION = np.array([[44, 0, 30, -44 * 0.06], [0, 44, 25, 0], [0, 0, 1, 0]])
DEPTH = np.random.default_rng(0).integers(900, 1000, (HEIGHT, WIDTH)).astype(np.uint16)
PIXELS = np.indices(DEPTH.shape)[::-1].reshape(2, -1).T


def project_with_opencv(points, matrix, model, coefficients):
    project = cv2.fisheye.projectPoints if model == "equidistant" else cv2.projectPoints
    origin = np.zeros(3)
    points = np.ascontiguousarray(points, float).reshape(-1, 1, 3)
    return project(points, origin, origin, matrix, np.array(coefficients, float))[0].reshape(-1, 2)


@pytest.mark.parametrize(
    ("model", "coefficients"),
    [
        ("plumb_bob", PLUMB_BOB),
        ("plumb_bob", (0.4, 0.2, 0, 0)),
        ("rational_polynomial", RATIONAL),
        ("rational_polynomial", (*RATIONAL, 0.01, -0.002, 0.005, 0.001, 0.02, -0.03)),
        ("equidistant", FISHEYE),
    ],
)
def test_projection_matches_opencv(model, coefficients):
    camera = Camera(
        width=WIDTH, height=HEIGHT, fx=50, fy=47, distortion_model=model, distortion=coefficients
    )
    points = camera.back_project(*np.indices(DEPTH.shape), DEPTH / 1000).reshape(-1, 3)
    expected = project_with_opencv(points, camera.matrix, model, coefficients)
    np.testing.assert_allclose(expected, PIXELS, atol=1e-3)
    np.testing.assert_allclose(camera.project(points), PIXELS, atol=1e-3)


@pytest.mark.parametrize(
    ("model", "coefficients", "expected"),
    [
        ("Modified Brown Conrady", (0.4, 0, 0, 0.1, 0), 0.55 + 0.1 * (0.25 + 2 * 0.55**2)),
        ("Ftheta", (0.9,), np.arctan(np.tan(0.45)) / 0.9),
        ("Kannala Brandt4", (0, 0, 0, 0, 0), np.arctan(0.5)),
    ],
)
def test_librealsense_models_match_closed_form(model, coefficients, expected):
    camera = Camera(fx=100, cx=0, cy=0, distortion_model=model, distortion=coefficients)
    [[column, row]] = camera.project(np.array([[1.0, 0, 2]]))
    assert (column, row) == pytest.approx((100 * expected, 0))
    assert camera.back_project(row, column, 2) == pytest.approx([1, 0, 2])


def test_points_outside_monotonic_distortion_range_project_to_nan():
    camera = Camera(width=WIDTH, height=HEIGHT, fx=50, distortion=(-0.4,))
    assert np.isnan(camera.project(np.array([[1.55, 0, 1], [0, 0, -1]]))).all()
    view = read_view(DEPTH, camera=camera, raw=True)
    assert 0.7 * DEPTH.size < len(view.points) < DEPTH.size


def read_from_source(source_type, camera_info, depth, name):
    """Return the view of a depth image whose topic or file is called `name`."""
    if source_type == "bag":
        messages = [("/c/camera_info", camera_info), (f"/c/{name}", make_image(depth, "16UC1"))]
        [(_, cloud)] = read_bag_frames(write_bag(messages))
        return View(cloud.points, None, cloud.sensor_pose, picture=cloud.source_image)
    if source_type == "message":
        camera = Camera.from_message(camera_info, rectified=True) if "rect" in name else camera_info
        return read_view(make_image(depth, "16UC1"), camera=camera, raw=True)
    fields = read_camera_info(camera_info)
    if source_type == "array":
        fields["rectified"] = "rect" in name
        return read_view(depth, camera=fields, raw=True)
    Path("camera.yaml").write_text(yaml.safe_dump(fields))
    Image.fromarray(depth).save(f"depth_{name}.png")
    return read_view(f"depth_{name}.png", camera="camera.yaml", raw=True)


@pytest.mark.parametrize("source_type", ["bag", "file", "array", "message"])
@pytest.mark.parametrize("name", ["image_raw", "image_rect_raw"])
@pytest.mark.parametrize("is_reduced", [False, True])
def test_every_camera_info_field_is_applied(source_type, name, is_reduced):
    reduction = {"roi": (8, 6, 40, 36), "binning_x": 2, "binning_y": 3} if is_reduced else {}
    camera_info = make_camera_info(d=PLUMB_BOB, r=ROTATION, p=PROJECTION, **reduction)
    depth = DEPTH[:12, :20] if is_reduced else DEPTH
    view = read_from_source(source_type, camera_info, depth, name)
    pixels = np.indices(depth.shape)[::-1].reshape(2, -1).T
    in_camera = view.points - [0.06, 0, 0]
    if "rect" in name:
        projected = (view.points @ PROJECTION[:, :3].T + PROJECTION[:, 3])[:, :2] / in_camera[:, 2:]
    else:
        in_camera = in_camera @ ROTATION
        projected = project_with_opencv(in_camera, make_matrix(50), "plumb_bob", PLUMB_BOB)
    expected = pixels * (2, 3) + (8, 6) if is_reduced else pixels
    np.testing.assert_allclose(projected, expected, atol=1e-3)
    np.testing.assert_allclose(in_camera[:, 2], depth.ravel() / 1000, atol=1e-6)
    np.testing.assert_allclose(view.sensor_pose[:3, 3], [0.06, 0, 0], atol=1e-9)
    image = pickle.loads(pickle.dumps(view.picture))
    np.testing.assert_array_equal(project_to_pixels(view, image).T, pixels)


@pytest.mark.parametrize("depth_scale", [0.005, 1.0, 20.0])
def test_bop_camera_supports_any_matrix_and_depth_scale(depth_scale):
    matrix = np.array([[50, 3, -20], [0, 45, 70], [0, 0, 1]])
    entry = {"cam_K": matrix.ravel().tolist(), "depth_scale": depth_scale}
    Path("scene_camera_xyz.json").write_text(json.dumps({"7": entry}))
    images = {"depth_xyz": np.float32(DEPTH / 2 / depth_scale), "gray_xyz": np.uint8(DEPTH - 900)}
    for directory, pixels in images.items():
        Path(directory).mkdir()
        Image.fromarray(pixels).save(f"{directory}/000007.tif")
    view = read_view("gray_xyz/000007.tif", raw=True)
    expected = np.column_stack([PIXELS, np.ones(DEPTH.size)]) * DEPTH.reshape(-1, 1) / 2000
    np.testing.assert_allclose(view.points @ matrix.T, expected, atol=1e-4)
    np.testing.assert_array_equal(view.colors[:, 1], DEPTH.ravel() - 900)


def test_detector_height_map_accounts_for_lens_distortion():
    from orec_sim.agents.detector.surface_maps import get_surface_maps

    fields = read_camera_info(make_camera_info(d=PLUMB_BOB))
    Path("camera.yaml").write_text(yaml.safe_dump(fields))
    rays = Camera.load("camera.yaml").get_rays()
    depth = 0.5 / (0.6 * rays[..., 1] + 0.8)  # of a floor 0.5 m below the camera
    Image.fromarray(np.float32(depth)).save("1_depth.tif")
    Image.new("RGB", (WIDTH, HEIGHT)).save("1_color.png")
    frame = read_frame(Path("1_color.png"), Path("camera.yaml"))
    maps = get_surface_maps(frame._replace(ground=np.array([0, -0.6, -0.8, 0.5])))
    assert np.abs(maps.height).max() < 1e-4


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"width": 8000, "height": 8000, "fx": 4000}, "8000x8000.*50 million"),
        ({"distortion_model": "omni", "distortion": [0.1]}, "'omni'; expected plumb_bob"),
        ({"distortion_model": "equidistant", "distortion": PLUMB_BOB}, "at most 4"),
        ({"pose": 2 * np.eye(4)}, "a pose is a rotation"),
    ],
)
def test_camera_rejects_invalid_settings(settings, cause):
    with pytest.raises(OrecError, match=cause):
        Camera(**settings)


def test_pixel_limit_applies_to_resized_cameras_and_arrays():
    with pytest.raises(OrecError, match="50 million"):
        Camera().resized(9000, 9000)
    with pytest.raises(OrecError, match="50 million"):
        read_view(np.broadcast_to(np.uint16(1), (9000, 9000)), camera=Camera(cx=4500, cy=4500))
