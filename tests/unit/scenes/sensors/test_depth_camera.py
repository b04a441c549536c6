"""The depth camera's noise, quantisation, smoothing and dropout."""

import numpy as np
import pytest

from orec_sim import Simulator
from orec_sim.clouds.geometry.camera import Camera
from orec_sim.scenes.rendering.buffers import RenderBuffers
from orec_sim.scenes.sensors.depth_camera import simulate_depth
from orec_sim.scenes.sensors.noise import NoiseParameters


def simulate_depth_readings(depth, **camera_settings):
    """Return the valid readings, in metres, of a noisy sensor that observes `depth`."""
    depth = np.float32(depth)
    camera_settings = {"smoothing": 0, "grazing_angle": 80, "baseline": 0} | camera_settings
    buffers = RenderBuffers(depth, np.zeros(depth.shape, np.int32), shade=None)
    readings = simulate_depth(
        buffers, Camera(**camera_settings).cropped(0, 0, *depth.shape[::-1]), NoiseParameters(), 0
    ).depth
    return readings[readings > 0]


@pytest.mark.parametrize("distance", [1, 3])
def test_noise_and_quantisation_grow_quadratically_with_range(distance):
    wall = np.full((100, 100), distance)
    assert simulate_depth_readings(wall, quantisation=0, depth_scale=1e6).std() == pytest.approx(
        0.0012 * distance**2, rel=0.05
    )
    assert np.diff(
        np.unique(simulate_depth_readings(wall, depth_scale=1e6))
    ).mean() == pytest.approx(0.00285 * distance**2, rel=0.05)


def test_smoothing_preserves_noise_level_and_edge_dilation_widens_objects():
    wall = simulate_depth_readings(
        np.ones((200, 200)), quantisation=0, depth_scale=1e6, smoothing=0.004
    )
    assert wall.std() == pytest.approx(0.0012, rel=0.15)
    assert np.corrcoef(wall[1:], wall[:-1])[0, 1] > 0.8
    simulator = Simulator("none")
    can = simulator.place("soda_can", instance=1)
    simulator.noise_parameters = simulator.noise_parameters._replace(edge_dilation=1)
    noiseless = simulator.capture(noise=False).view(can)
    noisy = simulator.capture().view(can)
    assert 0.003 < np.ptp(noisy.points[:, 1]) - np.ptp(noiseless.points[:, 1]) < 0.018
    assert np.abs(noisy.points.mean(axis=0) - noiseless.points.mean(axis=0)).max() < 0.008


def test_pixels_drop_out_at_edges_at_grazing_angles_and_out_of_range():
    step = np.tile([1, 1, 1, 1.2, 1.2, 1.2], (1000, 1))
    assert 6000 - len(simulate_depth_readings(step)) == pytest.approx(0.4 * 2000, rel=0.1)
    valid_fractions = [
        len(
            simulate_depth_readings(
                np.tile(np.exp(np.arange(50) * np.tan(np.radians(angle)) / 570.3), (50, 1))
            )
        )
        / 2500
        for angle in (60, 80, 89)
    ]
    assert valid_fractions == pytest.approx([1, 0.5, 0], abs=0.1)
    assert not len(simulate_depth_readings(np.full((9, 9), 0.2)))
