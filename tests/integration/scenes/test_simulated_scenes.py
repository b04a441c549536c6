"""The built-in catalogue, and the views of the tabletop, turntable and clutter scenes."""

import json
import random

import numpy as np
import pytest
from helpers.data import list_view_keys
from PIL import Image

import orec_sim
from orec_sim import Cloud, OrecError, Simulator, read_view
from orec_sim.clouds.geometry.transforms import invert_pose, pose_from_quaternion, transform_points
from orec_sim.clouds.preprocessing.segmentation import segment_objects
from orec_sim.contracts import ViewKey
from orec_sim.features.principal_axes import compute_principal_coordinates
from orec_sim.scenes.objects.built_in import Catalogue
from orec_sim.scenes.simulated import Clutter, Tabletop, Turntable
from orec_sim.utils.io.csv_files import read_table


def test_outlier_removal_preserves_extents_of_simulated_views():
    is_preserved = []
    for scene in (Tabletop(), Tabletop(noise=False, seed=1), Clutter()):
        for key in (
            ViewKey(category, index) for category in scene.contents() for index in range(3)
        ):
            view = scene.view(key)
            clean = read_view(Cloud(view.points, None, view.sensor_pose))
            assert clean.shows == "object"
            axes = compute_principal_coordinates(view.points)[1]
            before = np.ptp(view.points @ axes.T, axis=0)
            after = np.ptp(clean.points @ axes.T, axis=0)
            is_preserved.append((after > 0.95 * before).all())
    assert np.mean(is_preserved) >= 0.99


def test_catalogue_has_51_categories_of_distinct_life_size_objects():
    catalogue = Catalogue(0, 10)
    assert len(catalogue.instances) >= 51
    assert {
        "bottle",
        "bowl",
        "flask",
        "fork",
        "knife",
        "mug",
        "plate",
        "spoon",
        "teapot",
        "vase",
    } < set(catalogue.instances)
    median_lengths = {}
    for category in catalogue.instances:
        sizes = [
            tuple(np.ptp(catalogue.load_model(category, i).vertices, axis=0)) for i in range(10)
        ]
        assert len(set(sizes)) == 10
        assert 0.035 < np.max(sizes, axis=1).min() < np.max(sizes) < 0.52
        median_lengths[category] = np.median(np.max(sizes, axis=1))
    for category, expected_length in {
        "apple": 0.085,
        "fork": 0.19,
        "mug": 0.12,
        "plate": 0.22,
        "hammer": 0.29,
    }.items():
        assert median_lengths[category] == pytest.approx(expected_length, rel=0.2)


def test_mugs_are_hollow_and_forks_have_tines():
    simulator = Simulator("none", noise=False)
    simulator.move_camera((0, 0, 0.5))

    def capture_from_above(category, instance):
        scene_object = simulator.place(category, np.eye(4), instance=instance)
        frame = simulator.capture()
        simulator.remove(scene_object)
        return frame

    for instance in range(1, 11):
        mug = capture_from_above("mug", instance)
        fork = capture_from_above("fork", instance)
        assert mug.mask[240, 320]
        assert mug.depth[240, 320] > 0.49 > 0.45 > mug.depth.min()
        assert (np.diff(fork.mask, axis=0) > 0).sum(axis=0).max() >= 3


@pytest.mark.parametrize(
    "create_scene",
    [
        Tabletop,
        Clutter,
        Turntable,
        lambda: Tabletop(robot="mobile", segmentation="table"),
        lambda: Tabletop(renderer="pybullet"),
    ],
    ids=["tabletop", "clutter", "turntable", "mobile", "pybullet"],
)
def test_view_is_independent_of_rendering_order(create_scene):
    first = create_scene()
    second = create_scene()
    keys = list_view_keys(first)[::2]
    views = {key: first.view(key) for key in keys}
    for key in random.Random(0).sample(keys, 12):
        np.testing.assert_array_equal(second.view(key).points, views[key].points)
        np.testing.assert_array_equal(second.view(key).colors, views[key].colors)


def test_objects_come_to_rest_on_table():
    scene = Tabletop()
    movements = []
    for key in list_view_keys(scene, 2):
        scene.view(key)
        [scene_object] = scene.simulator.objects
        before = scene_object.pose
        assert scene_object.bounds[0, 2] == pytest.approx(0, abs=1e-5)
        scene.simulator.step(1)
        movements.append(
            abs((scene_object.pose - before)[2] @ [*scene_object.model.centre_of_mass, 1])
        )
    assert np.quantile(movements, 0.95) < 0.003


@pytest.mark.parametrize(
    "robot",
    [
        {"robot": "arm"},
        {"robot": "mobile"},
        {"robot": "franka_panda/panda.urdf", "camera_link": "panda_hand"},
    ],
    ids=str,
)
def test_camera_follows_link_pose_and_points_at_object(robot):
    scene = Tabletop(noise=False, **robot)
    for key in list_view_keys(scene)[::6]:
        view = scene.view(key)
        chain = scene.simulator.robot.carrier.chain
        link = pose_from_quaternion(
            *chain.client.getLinkState(
                chain.body_id, chain.camera_link_index, computeForwardKinematics=True
            )[4:6]
        )
        if robot["robot"] == "mobile":
            assert np.linalg.norm((view.sensor_pose - link)[:3, 3]) == pytest.approx(0.06, abs=1e-5)
        else:
            np.testing.assert_allclose(view.sensor_pose, link, atol=1e-6)
        x, y, z = transform_points(invert_pose(view.sensor_pose), view.points).mean(axis=0)
        assert np.hypot(x, y) / z < 0.25
        # In the frame of object_pose, the points lie within the model's bounds.
        local_points = transform_points(invert_pose(view.object_pose), view.points)
        model = scene.library.load_model(key.category, 0)
        assert (local_points > model.vertices.min(axis=0) - 1e-4).all()
        assert (local_points < model.vertices.max(axis=0) + 1e-4).all()


def test_custom_wheeled_robot_tilts_head_towards_object(tmp_path):
    (tmp_path / "bot.urdf").write_text(
        '<robot name="bot"><link name="base"/><link name="camera"/><joint name="tilt" '
        'type="revolute">'
        '<parent link="base"/><child link="camera"/><origin xyz="0 0 1.2"/><axis xyz="0 1 0"/>'
        '<limit lower="-1" upper="1" effort="1" velocity="1"/></joint></robot>'
    )
    view = Tabletop(robot="bot.urdf", camera_link="camera").view(ViewKey("mug", 0))
    x, y, z = transform_points(invert_pose(view.sensor_pose), view.points).mean(axis=0)
    assert np.hypot(x, y) / z < 0.2
    with pytest.raises(OrecError, match="Did you mean 'camera'"):
        Tabletop(robot="bot.urdf", camera_link="camra").view(ViewKey("mug", 0))


def test_turntable_has_three_elevations_and_clutter_occludes():
    turntable = Turntable()
    pitches = {
        round(np.degrees(-np.arcsin(turntable.view(ViewKey("mug", index)).sensor_pose[2, 2])))
        for index in (0, 10, 20)
    }
    assert pitches == {30, 45, 60}
    clutter = Clutter()
    visible_fractions = []
    for key in list_view_keys(clutter):
        clutter.view(key)
        simulator = clutter.simulator
        visible_fractions.append(simulator.capture(around=simulator.objects[0]).visible_share(1))
    assert 0.25 <= min(visible_fractions) < np.mean(visible_fractions) < 0.9


def test_table_segmentation_keeps_most_object_points():
    masked_scene = Tabletop()
    segmented_scene = Tabletop(segmentation="table")
    for category in ("mug", "apple", "cereal_box", "book", "bowl"):
        masked_points = masked_scene.view(ViewKey(category, 0)).points
        segmented_points = segmented_scene.view(ViewKey(category, 0)).points
        assert 0.75 < len(segmented_points) / len(masked_points) < 1.05
        assert segmented_points[:, 2].min() > 0


def test_render_learn_and_recognize_commands_work_end_to_end(cli, external_data, tmp_path):
    objects = external_data / "ycb"
    result = cli("render", "--objects", objects, "--views", 3, "--out", "set", "--seed", 1)
    assert result.returncode == 0
    view_table = read_table(tmp_path / "set/views.csv")
    assert len(view_table) == len(list(tmp_path.glob("set/*/*.pcd"))) == 24
    assert set(view_table["mesh"]) == {file.name for file in external_data.glob("ycb/*.urdf")}
    view = Tabletop(external_data / "ycb", seed=1).view(ViewKey("mug", 0))
    written = orec_sim.read_view("set/mug/mug_1_1_1.pcd", raw=True)
    np.testing.assert_array_equal(written.points, view.points)
    np.testing.assert_allclose(written.sensor_pose, view.sensor_pose, atol=1e-6)
    assert all(
        np.asarray(Image.open(f"set/{name}.png")).std() > 20 for name in ("contact_sheet", "robot")
    )
    assert "not empty" in cli("render", "--out", "set").stderr

    result = cli("learn", "--objects", objects, "--views", 20, "--memory", "m", "--workers", 0)
    assert result.returncode == 0
    lines = cli("recognize", *("set/" + view_table["file"]), "--memory", "m").stdout.splitlines()
    assert (view_table["category"] == [json.loads(line)["category"] for line in lines]).mean() > 0.9

    frame = external_data / "table-scenes/table_scene_mug_stereo_textured.pcd"
    [detection] = map(json.loads, cli("recognize", frame, "--memory", "m").stdout.splitlines())
    assert list(detection) == [
        "file",
        "category",
        "confidence",
        "known",
        "centroid",
        "box",
        "pixel_box",
    ]
    np.testing.assert_allclose(
        detection["centroid"],
        segment_objects(orec_sim.read_view(frame))[0].points.mean(axis=0),
        atol=1e-3,
    )
