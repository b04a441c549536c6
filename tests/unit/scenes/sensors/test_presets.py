"""The named cameras, the flaws that mark each, and the materials that lose their depth."""

from pathlib import Path

import numpy as np
import pytest

from orec_sim import Camera, Experiment, Material, OrecError, Simulator
from orec_sim.scenes.rendering.buffers import RenderBuffers
from orec_sim.scenes.sensors.artifacts import apply_color_camera
from orec_sim.scenes.sensors.depth_camera import simulate_depth
from orec_sim.scenes.sensors.noise import NoiseParameters


def create_pole_depth(camera, pole_width):
    """Return a wall at 1.2 m, behind a pole at 0.6 m that starts at column 400."""
    depth = np.full((camera.height, camera.width), 1.2, np.float32)
    depth[:, 400 : 400 + pole_width] = 0.6
    return depth


def measure_pole(name, pole_width=60):
    camera = Camera.load(name)
    depth = create_pole_depth(camera, pole_width)
    buffers = RenderBuffers(depth, np.int32(depth < 1), shade=None)
    return simulate_depth(buffers, camera, NoiseParameters(), 0).depth


@pytest.mark.parametrize(("name", "degrees"), [("D435", (87, 58)), ("azure_kinect", (75, 65))])
def test_field_of_view_matches_the_data_sheet(name, degrees):
    camera = Camera.load(name)
    slopes = [camera.width / 2 / camera.fx, camera.height / 2 / camera.fy]
    assert 2 * np.degrees(np.arctan(slopes)) == pytest.approx(degrees, abs=0.05)


def test_name_survives_an_experiment_file_and_yields_to_a_file(tmp_path):
    (tmp_path / "study.yaml").write_text("camera: d435")
    assert Experiment.load(tmp_path / "study.yaml").camera == "d435"
    assert Camera.load("kinect") == Camera()
    Path("kinect").write_text("near: 0.7")
    assert Camera.load("kinect").near == 0.7
    with pytest.raises(OrecError, match="kinect, d435, azure-kinect"):
        Camera.load("d436")


@pytest.mark.parametrize(("pole_width", "shadow_stop"), [(60, 400), (8, 390)])
def test_stereo_shadow_is_the_pole_shifted_by_its_disparity(pole_width, shadow_stop):
    disparity = 446.8 * 0.05 * (1 / 0.6 - 1 / 1.2)
    lost_columns = np.flatnonzero((measure_pole("d435", pole_width) == 0).all(axis=0))
    assert lost_columns[0] == pytest.approx(400 - disparity, abs=1)
    assert lost_columns[-1] + 1 == pytest.approx(shadow_stop, abs=1)


@pytest.mark.parametrize(("lit_width", "expected_width"), [(3, 0), (8, 8)])
def test_strip_beside_shadow_has_depth_only_if_wide_enough_to_match(lit_width, expected_width):
    camera = Camera(smoothing=0, edge_dropout=0)
    depth = create_pole_depth(camera, 60)
    shadow_width = int(camera.fx * camera.baseline * (1 / 0.6 - 1 / 0.8))
    depth[:, 400 - shadow_width - lit_width : 400] = 0.8
    buffers = RenderBuffers(depth, np.zeros(depth.shape, np.int32), shade=None)
    readings = simulate_depth(buffers, camera, NoiseParameters(), 0).depth
    assert np.count_nonzero(np.abs(readings[240] - 0.8) < 0.05) == expected_width


def test_only_time_of_flight_has_flying_pixels():
    def count_flying_pixels(depth):
        return np.count_nonzero((depth > 0.65) & (depth < 1.15))

    depth = measure_pole("azure-kinect")
    assert count_flying_pixels(depth) == count_flying_pixels(depth[:, [399, 400, 459, 460]]) > 576
    assert not (depth == 0).all(axis=0).any()
    assert not count_flying_pixels(measure_pole("d435"))


def test_colour_camera_of_the_d435_is_narrower_and_offset():
    camera = Camera.load("d435")
    depth = create_pole_depth(camera, 60)
    color = np.uint8(np.where(depth < 1, 200, 100))[..., None].repeat(3, axis=2)
    row = apply_color_camera(color, depth, camera)[240, :, 0]
    assert np.count_nonzero(row) == pytest.approx(2 * 446.8 * np.tan(np.radians(69 / 2)), abs=1)
    ghost_width = 446.8 * 0.015 * (1 / 0.6 - 1 / 1.2)
    assert np.flatnonzero(row == 200)[[0, -1]] == pytest.approx([400, 459 + ghost_width], abs=1)


def test_glass_and_shiny_black_lose_their_depth():
    simulator = Simulator("none")

    def measure_valid_fraction(**properties):
        simulator.reset(0)
        box = simulator.place("cereal_box", turn=90, material=Material(**properties))
        frame = simulator.capture(around=box)
        return (frame.depth[frame.mask > 0] > 0).mean()

    assert measure_valid_fraction(color=(10, 10, 10), roughness=0.8) > 0.9
    assert measure_valid_fraction(color=(200, 200, 200), roughness=0.1) > 0.9
    assert measure_valid_fraction(color=(10, 10, 10), roughness=0.1) < 0.25
    assert measure_valid_fraction(transparency=0.8) < 0.35
