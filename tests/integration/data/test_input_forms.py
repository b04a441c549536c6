"""Commands and API calls give the same result for one object in every input format."""

import json
import shutil

import numpy as np
import pytest
from helpers.environment import CASES
from helpers.reference_object import (
    CAMERA_FILE,
    COLOR,
    COLORS,
    DEPTH,
    FRAMES,
    IS_OBJECT,
    MASK,
    POINTS,
    REFERENCE_VIEW,
    TABLE_DEPTH,
    assert_similar_descriptor,
)
from PIL import Image

import orec_sim
from orec_sim import Camera, Cloud, describe, read_view
from orec_sim.clouds.io.pcd import format_pcd
from orec_sim.clouds.reading import ViewReader

CASE_LIST = json.loads((CASES / "cases.json").read_text())["cases"]


@pytest.mark.parametrize(
    "case", [c for c in CASE_LIST if not c["file"].startswith("meshes")], ids=lambda c: c["file"]
)
def test_describe_command_matches_reference_for_each_case_file(cli, monkeypatch, case):
    monkeypatch.chdir(CASES)
    line = cli("describe", case["file"], "--features", "size+pairs+color", *case["flags"]).stdout
    assert_similar_descriptor(json.loads(line)["vector"], case["like"])


def test_external_camera_and_array_files_are_parsed(external_data):
    formats = external_data / "formats"
    for file, expected in {
        "cameras/open3d.json": (525, 525, 319.5, 239.5),
        "cameras/ros_camera_info.yaml": (1168.68, 1169.01, 295.015, 252.247),
        "bop/scene_camera.json": (542.0634, 545.4041, 306.9838, 233.994),
    }.items():
        camera = Camera.load(formats / file, frame=10)
        assert (camera.fx, camera.fy, camera.cx, camera.cy) == pytest.approx(expected)
    diamonds = [read_view(formats / f"arrays/diamond.{suffix}") for suffix in ("npy", "npz", "xyz")]
    assert all((view.points == diamonds[0].points).all() for view in diamonds)
    assert [view.colors is None for view in diamonds] == [False, False, True]
    assert read_view(formats / "arrays/point_cloud_sample1.pts").colors[0].tolist() == [66, 50, 83]
    assert read_view(formats / "bop/rgb/000010.png").shows == "frame"
    assert len(read_view(formats / "pcl/car6.pcd").points) == 10031
    assert len(read_view(formats / "pcl/cube.ply").points) == 4096
    realsense = read_view(formats / "realsense/viewer_export.ply")
    assert np.median(realsense.points[:, 2]) == pytest.approx(-3.1, abs=0.01)
    # A bottle of 8 × 24 cm stands on a table, 0.7 m ahead and nearest to the optical axis.
    bottle = ViewReader().read_object(realsense).points
    assert np.median(bottle[:, 2]) == pytest.approx(-0.69, abs=0.02)
    assert np.ptp(bottle[:, :2], axis=0) == pytest.approx([0.08, 0.24], abs=0.02)


def make_in_memory_inputs():
    import open3d
    import torch

    legacy = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(POINTS))
    legacy.colors = open3d.utility.Vector3dVector(COLORS / 255)
    rows, columns = np.indices(DEPTH.shape)
    organised = Camera.load(CAMERA_FILE).back_project(rows, columns, TABLE_DEPTH / 1000)
    return {
        "(n, 6)": np.hstack([POINTS, COLORS]),
        "(n, 6) floats": np.hstack([POINTS, COLORS / 255]),
        "lists": np.hstack([POINTS, COLORS]).tolist(),
        "float colours": Cloud(POINTS, COLORS / 255),
        "open3d": legacy,
        "open3d tensors": open3d.t.geometry.PointCloud.from_legacy(legacy),
        "tensor": torch.tensor(np.hstack([POINTS, COLORS]), requires_grad=True),
        "organised frame": np.dstack([organised, COLOR]),
        "organised object": np.dstack([np.where(IS_OBJECT, organised, np.nan), COLOR]),
        "table patch": np.dstack([organised, COLOR]).reshape(-1, 6),
        "images": (TABLE_DEPTH, COLOR),
        "masked images": (torch.tensor(TABLE_DEPTH / 1000), COLOR / 255, MASK > 0),
    }


def test_describe_teach_ask_and_recognize_accept_every_in_memory_input(data):
    memory = orec_sim.learn("m", data=data, features="size+pairs+color", workers=0)
    for source in make_in_memory_inputs().values():
        assert_similar_descriptor(describe(source, "size+pairs+color", camera=CAMERA_FILE))
        memory.teach(source, "egg cup", camera=CAMERA_FILE)
        assert memory.ask(source, camera=CAMERA_FILE).category == "egg cup"
        [detection] = memory.recognize(source, camera=CAMERA_FILE)
        np.testing.assert_allclose(
            detection.box, [POINTS.min(axis=0), POINTS.max(axis=0)], atol=0.003
        )
    assert memory.ask(REFERENCE_VIEW)[:3] == ("egg cup", pytest.approx(1, abs=0.05), None)


def test_learn_segments_frame_unless_raw(cli, tmp_path):
    (tmp_path / "data/egg").mkdir(parents=True)
    (tmp_path / "data/egg/1.pcd").write_bytes(
        format_pcd(read_view(FRAMES / "unmasked_depth.png", camera=CAMERA_FILE, raw=True))
    )
    for flags, expected_size in (((), 0.075), (("--raw",), 0.43)):
        memory = tmp_path / f"m{len(flags)}"
        cli("learn", "--data", "data", "--features", "size", "--memory", memory, *flags)
        [vector] = orec_sim.load_memory(memory).agent.state()["blocks"][0]["vectors"]
        assert vector.max() == pytest.approx(expected_size, rel=0.15)


def test_large_coordinate_offsets_preserve_shape_and_position(data):
    offset_cloud = np.hstack([POINTS + np.array([512_345.0, 5_612_345.0, 130.0]), COLORS])
    np.savetxt("far.xyz", offset_cloud, "%.6f")
    assert_similar_descriptor(describe("far.xyz", "size+pairs+color"))
    [detection] = orec_sim.learn("m", data=data, features="size", workers=0).recognize(offset_cloud)
    np.testing.assert_allclose(
        detection.centroid, offset_cloud[:, :3].mean(axis=0), rtol=0, atol=1e-5
    )


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        ("describe cases/clouds", "--data"),
        ("describe cases/meshes/things/meshes/a.stl cases/clouds/clean.pcd", "--objects"),
        ("describe cases/frames/near_depth.png cases/frames/masked_depth.png", "--camera"),
        ("describe photo.png", "orec-sim detector"),
        ("run --data cases/meshes", "--objects"),
        ("run --data cases/clouds", "the parent directory"),
        ("run --data cases/clouds/clean.pcd", "`describe`"),
        ("run --objects cases/frames", "--data"),
        ("run cases", "--data"),
        ("recognize cases/clouds/clean.pcd --memory cases/clouds/clean.pcd", "orec-sim learn"),
    ],
)
def test_wrong_input_type_error_suggests_correct_usage(cli, tmp_path, arguments, hint):
    shutil.copytree(CASES, tmp_path / "cases")
    Image.fromarray(COLOR).save("photo.png")
    result = cli(*arguments.split())
    assert result.returncode == 1
    assert hint in result.stderr
    assert "--skip-bad" not in result.stderr
