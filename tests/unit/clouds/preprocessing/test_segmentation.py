"""Segmentation of objects from whole frames."""

import numpy as np
import pytest
import trimesh
from helpers.data import make_cloud, make_model
from helpers.reference_object import TABLE_DEPTH
from PIL import Image

from orec_sim import Camera, OrecError, Simulator, describe
from orec_sim.clouds.geometry.transforms import transform_points
from orec_sim.clouds.reading import ViewReader
from orec_sim.contracts import ViewKey


def test_small_unmasked_frame_is_segmented():
    camera = Camera(width=160, height=120, fx=300, depth_scale=3000)
    assert describe(TABLE_DEPTH, "size", camera=camera).max() == pytest.approx(0.075 / 3, rel=0.15)


def test_frame_without_object_is_rejected():
    x, y = np.random.default_rng(0).uniform(-0.5, 0.5, (2, 20_000))
    with pytest.raises(OrecError, match="no object stands on a table"):
        describe(np.column_stack([x, y, 1 - y]))


@pytest.mark.parametrize("origin", [(0, 0, 0), (-0.7, 0, -0.75)])
def test_frame_in_table_or_robot_coordinates_is_segmented(origin):
    x, y = np.mgrid[-0.4:0.4:0.004, -0.4:0.4:0.004].reshape(2, -1)
    dome = make_cloud((4, 4, 5), count=2000).points * [1, 1, -1] + [0.1, 0, 0.8]
    frame = np.vstack([np.column_stack([x, y, 0 * x]), dome]) - origin
    [view] = ViewReader().read_objects(frame)
    assert len(view.points) > 1900
    assert view.sensor_pose[2, 3] > view.points[:, 2].max()


def test_depth_frame_in_data_set_is_reduced_to_central_object(tmp_path):
    from orec_sim.scenes.datasets.recorded import Recorded

    simulator = Simulator("none", noise=False)
    for y in (0, 0.2):
        simulator.place(make_model(trimesh.creation.box([0.08] * 3)), (0, y))
    frame = simulator.capture((-0.6, 0, 0.6))
    pose = frame.camera_pose
    (tmp_path / "data/cube").mkdir(parents=True)
    Image.fromarray(np.rint(frame.depth * 1000).astype(np.uint16)).save("data/cube/1_depth.png")
    (tmp_path / "camera.yaml").write_text("fx: 570.3")
    view = Recorded(tmp_path / "data", camera=tmp_path / "camera.yaml").view(ViewKey("cube", 0))
    assert len(view.points) == pytest.approx((frame.mask == 1).sum(), rel=0.05)
    assert np.abs(transform_points(pose, view.points)[:, 1]).max() < 0.042


@pytest.mark.parametrize(("seed", "elevation"), [(9, 31), (10, 38)])
def test_distant_table_is_preferred_to_furnished_floor(seed, elevation):
    simulator = Simulator("none", "azure-kinect")
    simulator.reset(seed)
    simulator.aim(azimuth=10, elevation=elevation, distance=1.75)
    assert not ViewReader().read_objects(simulator.capture().cloud)
    mug = simulator.place("mug", instance=1)
    [view] = ViewReader().read_objects(simulator.capture().cloud)
    assert view.points.mean(axis=0) == pytest.approx(mug.position, abs=0.05)


def test_leg_of_distant_table_is_not_taken_for_object_on_unseen_table():
    simulator = Simulator("none")
    simulator.varies_table = True
    simulator.reset(11)
    simulator.place("soda_can", instance=1)
    simulator.aim(azimuth=40, elevation=20, distance=1.89)
    [view] = ViewReader().read_objects(simulator.capture().cloud)
    assert view.points[:, 2].min() > 0
