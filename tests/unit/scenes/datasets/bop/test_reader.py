"""Reading of the layouts and cameras that the BOP toolkit defines."""

import json
from pathlib import Path

import numpy as np
import pytest
import trimesh
from PIL import Image

from orec_sim import BadView, OrecError
from orec_sim.clouds.reading import ViewReader
from orec_sim.scenes.datasets.bop.layout import find_bop_scenes
from orec_sim.scenes.datasets.bop.reader import BopViews

MATRIX = np.array([[200.0, 0, 31.5], [0, 200, 23.5], [0, 0, 1]])
CENTER = np.array([0, 0, 600.0])  # of a sphere, in millimetres
RADIUS = 40


def write_image(file, pixels):
    file.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(file)


def write_scene(directory, suffix="", matrix=MATRIX, depth_scale=0.1, center=CENTER, gray=90):
    """Write one image of a sphere in front of a wall, and return the sphere's mask.

    Depth is a float TIFF where uint16 cannot hold it.
    """
    directory = Path(directory)
    rays = np.stack([*np.mgrid[:48, :64][::-1], np.ones((48, 64))], -1) @ np.linalg.inv(matrix).T
    squared_norms = (rays**2).sum(axis=2)
    projections = rays @ center
    discriminants = projections**2 - squared_norms * (center @ center - RADIUS**2)
    mask = discriminants > 0
    depth = np.where(mask, (projections - np.sqrt(discriminants.clip(0))) / squared_norms, 900)
    if 0.02 < depth_scale <= 1:
        name = "000000.png"
        stored = np.rint(depth / depth_scale).astype(np.uint16)
    else:
        name = "000000.tif"
        stored = (depth / depth_scale).astype(np.float32)
    write_image(directory / f"depth{suffix}" / name, stored)
    write_image(directory / f"gray{suffix}/000000.tif", np.full(mask.shape, gray, np.uint8))
    write_image(directory / f"mask_visib{suffix}/000000_000000.png", mask * np.uint8(255))
    pose = {"obj_id": 1, "cam_R_m2c": np.eye(3).ravel().tolist(), "cam_t_m2c": center.tolist()}
    camera = {"cam_K": matrix.ravel().tolist(), "depth_scale": depth_scale}
    for stem, entry in (("scene_gt", [pose]), ("scene_camera", camera)):
        (directory / f"{stem}{suffix}.json").write_text(json.dumps({"0": entry}))
    (directory / f"scene_gt_coco{suffix}.json").write_text("{}")
    return mask


def open_views(root="set", sensor=None):
    return BopViews(Path(root), find_bop_scenes(Path(root)), ViewReader(raw=True), sensor)


def list_gray_levels(views):
    return {(view.subset, views.read(view.path).colors[0, 0]) for view in views.records}


def test_multi_sensor_scene_is_read_from_one_sensor():
    write_scene("set/train_pbr/000000", gray=10)
    for suffix, gray in (("_photoneo", 20), ("_realsense", 30), ("_xyz", 40)):
        write_scene("set/val/000000", suffix, gray=gray)
    Path("set/test/000001/depth_xyz").mkdir(parents=True)
    views = open_views()
    assert len(views.records) == 2
    assert list_gray_levels(views) == {("train", 10), ("validation", 40)}
    assert "val (photoneo), val (realsense)" in views.notes[0]
    assert views.notes[1].endswith("ground truth or depth: test.")
    realsense_views = open_views(sensor="realsense")
    assert list_gray_levels(realsense_views) == {("train", 10), ("validation", 30)}
    assert realsense_views.identity != views.identity
    assert list_gray_levels(open_views("set/val/000000")) == {("validation", 40)}
    with pytest.raises(OrecError, match=r"unknown sensor 'xy'.*photoneo, realsense, xyz"):
        open_views(sensor="xy")


def test_splits_of_different_sensors_are_not_merged():
    splits = ("train_pbr", "train_kinect", "train_primesense", "test_kinect", "test_primesense")
    for gray, split in enumerate(splits):
        write_scene(f"set/{split}/000001", gray=gray)
    assert list_gray_levels(open_views()) == {("train", 0), ("train", 2), ("test", 4)}
    assert list_gray_levels(open_views(sensor="kinect")) == {
        ("train", 0),
        ("train", 1),
        ("test", 3),
    }


@pytest.mark.parametrize("depth_scale", [0.001, 0.05, 1, 100, 1000])
@pytest.mark.parametrize(
    ("matrix", "center"),
    [
        (MATRIX, CENTER),
        (np.array([[200, 35, 31.5], [0, 170, 23.5], [0, 0, 1]]), CENTER),
        (np.array([[200, 0, -30], [0, 200, 80], [0, 0, 1]]), np.array([180, -170, 600])),
        (np.array([[200, 0, 31.5], [0, -200, 23.5], [0, 0, 1]]), CENTER),
    ],
    ids=["plain", "skew", "off_center", "negative_fy"],
)
def test_any_camera_matrix_and_depth_scale_give_correct_points(matrix, center, depth_scale):
    mask = write_scene("set/test/000001", matrix=matrix, depth_scale=depth_scale, center=center)
    points = open_views().read("test/000001/000000_000000").points
    assert len(points) == mask.sum() > 300
    np.testing.assert_allclose(np.linalg.norm(1000 * points - center, axis=1), RADIUS, atol=0.7)
    Path("set/test/000001/mask_visib").rename("unused")
    Path("set/models").mkdir()
    trimesh.creation.icosphere(radius=RADIUS).export("set/models/obj_000001.ply")
    unmasked = open_views().read("test/000001/000000_000000").points
    assert len(unmasked) == pytest.approx(len(points), rel=0.05)


@pytest.mark.parametrize(
    ("cameras", "cause"),
    [
        ({"7": {"cam_K": MATRIX.ravel().tolist()}}, "no cam_K for image 0"),
        ({"0": {"cam_K": MATRIX.T.ravel().tolist()}}, "row by row"),
        ({"0": {"cam_K": MATRIX.ravel().tolist(), "depth_scale": 0}}, "depth_scale .* is 0"),
    ],
)
def test_invalid_camera_error_names_cause(cameras, cause):
    write_scene("set/test/000001")
    name = "test/000001/000000_000000"
    before = open_views().compute_digest(name)
    Path("set/test/000001/scene_camera.json").write_text(json.dumps(cameras))
    assert open_views().compute_digest(name) != before
    with pytest.raises(BadView, match=cause):
        open_views().read(name)
