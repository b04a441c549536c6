"""Camera intrinsics from the files of ROS and BOP."""

import json

import numpy as np
import pytest
import yaml
from helpers.reference_object import DEPTH, FRAMES, MASK, assert_equals_reference, save_image

from orec_sim import read_view

INTRINSICS = [300, 0, 79.5, 0, 300, 59.5, 0, 0, 1]
CAMERA_FILE_CONTENTS = {
    "ros.yaml": {"image_width": 160, "image_height": 120, "camera_matrix": {"data": INTRINSICS}},
    "echo.yml": {"header": {"seq": 1}, "width": 160, "height": 120, "k": INTRINSICS, "p": [0] * 12},
    "scene_camera.json": {"0": {"cam_K": INTRINSICS, "depth_scale": 1.0}},
    "camera.json": {"fx": 300, "fy": 300, "cx": 79.5, "cy": 59.5, "depth_scale": 1.0},
}


@pytest.mark.parametrize("name", CAMERA_FILE_CONTENTS)
def test_ros_and_bop_camera_files_are_parsed(tmp_path, name):
    is_json = name.endswith(".json")
    text = (
        json.dumps(CAMERA_FILE_CONTENTS[name], indent="\t")
        if is_json
        else yaml.dump(CAMERA_FILE_CONTENTS[name]) + "---\n"
    )
    (tmp_path / name).write_text(text)
    assert_equals_reference(read_view(FRAMES / "masked_depth.png", camera=name))


def test_bop_frame_uses_its_scene_camera_entry(tmp_path):
    save_image(tmp_path / "depth/000002.png", np.uint16(DEPTH * (MASK > 0) * 10))
    frames = {
        "1": {"cam_K": INTRINSICS, "depth_scale": 1.0},
        "2": {"cam_K": INTRINSICS, "depth_scale": 0.1},
    }
    (tmp_path / "scene_camera.json").write_text(json.dumps(frames))
    assert_equals_reference(read_view("depth/000002.png"), None)
