"""`recognize` on frames, directories and ROS bags, with taught and untaught objects."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers.ros_bags import TYPESTORE, make_message
from PIL import Image
from rosbags import rosbag1, rosbag2
from sklearn.metrics import roc_auc_score

import orec_sim
from orec_sim import Camera, OrecError, Simulator, ViewKey
from orec_sim.clouds.geometry.projection import project_to_pixels
from orec_sim.clouds.io.ros.bags import read_bag_frames
from orec_sim.clouds.reading import ViewReader
from orec_sim.scenes.simulated import Tabletop

CAMERA = Camera(width=320, height=240, fx=285)


@pytest.fixture(scope="module")
def memory_file(tmp_path_factory):
    file = tmp_path_factory.mktemp("memory") / "catalogue.msgpack"
    orec_sim.learn(file, views=40, workers=0, quiet=True)
    return file


@pytest.fixture(scope="module")
def simulator():
    simulator = Simulator("none", CAMERA)
    simulator.place("mug", (0, 0.12), instance=2)
    simulator.place("banana", (0, -0.15), instance=2)
    return simulator


def parse_json_lines(result):
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_catalogue_memory_classifies_real_apples(external_data, memory_file):
    apples = sorted(external_data.glob("washington/crops/apple/*/*_depthcrop.png"))
    answers = orec_sim.load_memory(memory_file).ask_all(apples)
    assert np.mean([answer.category == "apple" for answer in answers]) >= 0.85


def test_objects_in_real_frames_are_detected_and_classified(cli, external_data, memory_file):
    frames = external_data / "washington/frames"
    flags = ("--camera", frames / "camera.yaml", "--memory", memory_file, "--draw", "drawn")
    lines = parse_json_lines(cli("recognize", frames, *flags))
    matches = []
    labels = json.loads((frames / "labels.json").read_text())
    for name, annotations in labels.items():
        detections = [line for line in lines if Path(line["file"]).name.startswith(name)]
        assert len(detections) == len(annotations)
        for annotation in annotations:
            offsets = [
                np.reshape(line["pixel_box"], (2, 2)) - annotation["pixel"] for line in detections
            ]
            nearest = np.abs(np.sum(offsets, axis=1)).sum(axis=1).argmin()
            assert (offsets[nearest][0] < 0).all() & (offsets[nearest][1] > 0).all()
            matches.append((annotation["category"].removeprefix("coffee_"), detections[nearest]))
    taught = [(category, line) for category, line in matches if category != "cap"]
    assert np.mean([line["category"] == category for category, line in taught]) >= 0.85
    assert np.mean([line["known"] for _, line in taught]) >= 0.85
    assert sum(line["known"] for category, line in matches if category == "cap") <= 1
    is_taught = [category != "cap" for category, _ in matches]
    assert roc_auc_score(is_taught, [line["confidence"] for _, line in matches]) > 0.9
    annotated_files = sorted(Path("drawn").iterdir())
    changed = np.asarray(Image.open(annotated_files[0])) != np.asarray(
        Image.open(frames / "01-color.png")
    )
    assert len(annotated_files) == len(labels)
    assert 0.005 < changed.any(axis=2).mean() < 0.1


def test_unknown_threshold_is_learned_saved_and_overridable(cli, memory_file):
    memory = orec_sim.load_memory(memory_file)
    assert 0.25 < memory.unknown_below < 0.6
    assert all(memory.record.novelty.count_views(name) == 40 for name in memory.categories)
    scene = Tabletop(catalogue="washington", seed=1)
    novel_views = [
        scene.view(ViewKey(category, index))
        for category in ("cap", "keyboard", "greens")
        for index in range(5)
    ]
    assert np.mean([memory.recognize(view)[0].known for view in novel_views]) < 0.35
    # Both confidences must be below 1. That of banana instance 2 is clipped to exactly 1.
    simulator = Simulator("none", CAMERA)
    simulator.place("mug", (0, 0.12), instance=2)
    simulator.place("banana", (0, -0.15), instance=3)
    frame = simulator.capture()
    np.save("frame.npy", CAMERA.back_project(*np.indices(frame.depth.shape), frame.depth))
    for flags, known in (
        (["--unknown-below", 0], True),
        (["--unknown-below", 1], False),
        (["--agent", "default:unknown_below=1"], False),
    ):
        lines = parse_json_lines(cli("recognize", "frame.npy", "--memory", memory_file, *flags))
        assert [line["known"] for line in lines if line["confidence"] < 1] == [known] * 2
    for flags, cause in (
        (["--unknown-below", 50], "0 to 1"),
        (["--agent", "default:budget=5"], "budget"),
    ):
        assert cause in cli("recognize", "frame.npy", "--memory", memory_file, *flags).stderr


def test_result_has_points_and_box_and_can_be_taught(simulator, memory_file):
    memory = orec_sim.load_memory(memory_file)
    frame = simulator.capture()
    organised = CAMERA.back_project(*np.indices(frame.depth.shape), frame.depth) * 1000
    for source, settings in (
        ((frame.depth, frame.color), {"camera": CAMERA}),
        (np.dstack([organised, frame.color]), {"scale": 0.001}),
        (frame.cloud, {}),
    ):
        mug, banana = sorted(
            memory.recognize(source, **settings), key=lambda result: result.pixel_box[0]
        )
        for result, scene_object in zip((mug, banana), frame.objects, strict=True):
            assert result.category == scene_object.category
            assert np.abs(result.pixel_box - frame.box(scene_object)).max() <= 4
            assert len(result.points) == pytest.approx(
                len(frame.view(scene_object).points), rel=0.25
            )
    memory.teach(banana, "plantain")
    assert {result.category for result in memory.recognize(frame.cloud)} == {"mug", "plantain"}


@pytest.mark.parametrize("pair", [("soda_can", "soda_can"), ("mug", "apple"), ("jar", "bottle")])
def test_touching_objects_are_segmented_on_small_table_above_floor(pair):
    simulator = Simulator("none", table=0.22)
    left, right = (simulator.place(category, turn=90, instance=3) for category in pair)
    right.pose = right.pose + np.outer(
        [0, left.bounds[0, 1] - right.bounds[1, 1], 0, 0], [0, 0, 0, 1]
    )
    frame = simulator.capture((-0.7, -0.04, 0.65))
    assert (frame.cloud.points[:, 2] < -0.5).mean() > 0.6
    point_labels = [
        frame.mask[tuple(project_to_pixels(view, view.picture)[::-1])]
        for view in ViewReader().read_objects(frame.cloud)
    ]
    assert sorted(np.bincount(labels).argmax() for labels in point_labels) == [1, 2]
    assert all(
        np.bincount(labels)[1:].max() > 0.9 * np.count_nonzero(labels) for labels in point_labels
    )


def make_image(seconds, pixels, encoding, frame_id="", padding=0):
    rows = np.pad(pixels.reshape(len(pixels), -1).view(np.uint8), ((0, 0), (0, padding)))
    size = {"height": len(pixels), "width": pixels.shape[1], "step": rows.shape[1]}
    is_big_endian = pixels.dtype.byteorder == ">"
    return make_message(
        "sensor_msgs/Image",
        seconds,
        frame_id,
        **size,
        encoding=encoding,
        is_bigendian=is_big_endian,
        data=rows.ravel(),
    )


def make_compressed_image(seconds, pixels, image_format, header=b""):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "png")
    data = np.frombuffer(header + file.getvalue(), np.uint8)
    return make_message("sensor_msgs/CompressedImage", seconds, format=image_format, data=data)


def make_camera_info(camera):
    roi = make_message(
        "sensor_msgs/RegionOfInterest", x_offset=0, y_offset=0, height=0, width=0, do_rectify=False
    )
    calibration = {
        "k": camera.matrix.ravel(),
        "p": np.zeros(12),
        "r": np.zeros(9),
        "d": np.zeros(0),
    }
    size = {"height": camera.height, "width": camera.width, "binning_x": 0, "binning_y": 0}
    return make_message(
        "sensor_msgs/CameraInfo", 0, **size, **calibration, roi=roi, distortion_model=""
    )


def make_point_cloud(seconds, frame):
    records = np.zeros(
        frame.depth.shape,
        {"names": ["xyz", "bgr"], "formats": ["3f4", "3u1"], "offsets": [0, 16], "itemsize": 32},
    )
    depth = np.where(frame.depth > 0, frame.depth, np.nan)
    records["xyz"] = CAMERA.back_project(*np.indices(depth.shape), depth)
    records["bgr"] = frame.color[..., ::-1]
    fields = [
        make_message("sensor_msgs/PointField", name=name, offset=offset, datatype=7, count=1)
        for name, offset in (("x", 0), ("y", 4), ("z", 8), ("rgb", 16))
    ]
    layout = {"height": 240, "width": 320, "point_step": 32, "row_step": 32 * 320, "fields": fields}
    return make_message(
        "sensor_msgs/PointCloud2",
        seconds,
        **layout,
        is_bigendian=False,
        is_dense=False,
        data=records.view(np.uint8).ravel(),
    )


def write_bag(name, messages, storage=rosbag2.StoragePlugin.SQLITE3):
    is_ros1 = name.endswith(".bag")
    with (
        rosbag1.Writer(name)
        if is_ros1
        else rosbag2.Writer(name, version=9, storage_plugin=storage) as bag
    ):
        type_names = {topic: ros_message.__msgtype__ for topic, ros_message in messages}
        connections = {
            topic: bag.add_connection(topic, type_name, typestore=TYPESTORE)
            for topic, type_name in type_names.items()
        }
        serialize = TYPESTORE.serialize_ros1 if is_ros1 else TYPESTORE.serialize_cdr
        for timestamp, (topic, ros_message) in enumerate(messages, 1):
            bag.write(connections[topic], timestamp, serialize(ros_message, type_names[topic]))
    return name


def test_all_bag_formats_give_same_objects_and_timestamps(cli, simulator, memory_file):
    frame = simulator.capture()
    millimetres = np.rint(frame.depth * 1000).astype("u2")
    stamps = (5.25, 6.5)

    def make_image_messages(make_depth, make_color):
        pairs = [
            [("/cam/depth/image", make_depth(t)), ("/cam/rgb/image", make_color(t + 0.01))]
            for t in stamps
        ]
        return [("/cam/depth/camera_info", make_camera_info(CAMERA)), *pairs[0], *pairs[1][::-1]]

    clouds = [("/points", make_point_cloud(t, frame)) for t in stamps]
    bags = [
        write_bag("clouds", clouds),
        write_bag("clouds.bag", clouds),
        write_bag("mcap", clouds, rosbag2.StoragePlugin.MCAP) + "/mcap.mcap",
        write_bag(
            "padded",
            make_image_messages(
                lambda t: make_image(t, millimetres.astype(">u2"), "16UC1", padding=6),
                lambda t: make_image(t, frame.color[..., ::-1].copy(), "bgr8"),
            ),
        ),
        write_bag(
            "floats",
            make_image_messages(
                lambda t: make_image(t, frame.depth, "32FC1"),
                lambda t: make_image(t, frame.color, "rgb8"),
            ),
        ),
        write_bag(
            "small",
            make_image_messages(
                lambda t: make_compressed_image(
                    t, millimetres, "16UC1; compressedDepth png", bytes(12)
                ),
                lambda t: make_compressed_image(t, frame.color, "rgb8; png compressed bgr8"),
            ),
        ),
    ]
    expected = orec_sim.load_memory(memory_file).recognize(
        (frame.depth, frame.color), camera=CAMERA
    )
    assert (
        orec_sim.load_memory(memory_file).recognize(clouds[0][1])[0].category
        == expected[0].category
    )
    for bag in bags:
        lines = parse_json_lines(cli("recognize", bag, "--memory", memory_file))
        assert [line["stamp"] for line in lines] == [5.25, 5.25, 6.5, 6.5]
        for line, result in zip(lines, expected * 2, strict=True):
            assert line["category"] == result.category
            assert line["pixel_box"] == result.pixel_box.tolist()
            assert line["confidence"] == pytest.approx(result.confidence, abs=0.05)
    assert len(parse_json_lines(cli("recognize", ".", "--memory", memory_file))) == 4 * len(bags)


def test_colour_camera_is_registered_by_static_transform(simulator):
    frame = simulator.capture(noise=False)
    color_camera = Camera(width=400, height=300, fx=420)
    color_pose = frame.camera_pose @ (np.eye(4) + np.outer([0.05, 0, 0, 0], [0, 0, 0, 1]))
    transform = make_message(
        "geometry_msgs/Transform",
        translation=make_message("geometry_msgs/Vector3", x=0.05, y=0, z=0),
        rotation=make_message("geometry_msgs/Quaternion", x=0, y=0, z=0, w=1),
    )
    stamped_transform = make_message(
        "geometry_msgs/TransformStamped", 0, "depth", child_frame_id="color", transform=transform
    )
    messages = [
        ("/tf_static", make_message("tf2_msgs/TFMessage", transforms=[stamped_transform])),
        ("/cam/depth/camera_info", make_camera_info(CAMERA)),
        ("/cam/color/camera_info", make_camera_info(color_camera)),
        (
            "/cam/color/image",
            make_image(
                1,
                simulator.capture(color_pose, camera=color_camera, noise=False).color,
                "rgb8",
                "color",
            ),
        ),
        ("/cam/depth/image", make_image(1, frame.depth, "32FC1", "depth")),
    ]
    [(_, cloud)] = read_bag_frames(Path(write_bag("two", messages)))
    columns, rows, _ = np.rint((cloud.points / cloud.points[:, 2:]) @ CAMERA.matrix.T).astype(int).T
    on_objects = frame.mask[rows, columns] > 0
    errors = np.abs(cloud.colors.astype(int) - frame.color[rows, columns]).max(axis=1)[on_objects]
    assert (errors < 30).mean() > 0.85


def test_real_bags_are_read(cli, external_data, memory_file):
    can, *_ = parse_json_lines(
        cli("recognize", external_data / "bags/perception_tutorial.bag", "--memory", memory_file)
    )
    assert can["stamp"] == pytest.approx(1527473951.98, abs=0.01)
    assert np.ptp(can["box"], axis=0)[:2] == pytest.approx([0.07, 0.13], abs=0.02)
    first, _ = (
        cloud for _, cloud in read_bag_frames(external_data / "bags/single_depth_color_640x480.bag")
    )
    assert 0.5 < np.median(first.points[:, 2]) < 2
    assert first.colors.std() > 20


def test_unusable_bags_and_directories_report_cause(cli, simulator, memory_file):
    frame = simulator.capture()
    write_bag(
        "two", [("/left", make_point_cloud(1, frame)), ("/right", make_point_cloud(1, frame))]
    )
    write_bag("uncalibrated", [("/cam/depth", make_image(1, frame.depth, "32FC1"))])
    write_bag("colour", [("/cam/rgb", make_image(1, frame.color, "rgb8"))])
    shutil.copy(write_bag("whole.bag", [("/left", make_point_cloud(1, frame))]), "cut.bag")
    Path("cut.bag").write_bytes(Path("cut.bag").read_bytes()[:9000])
    Path("empty").mkdir()
    for arguments, cause in (
        (["two"], "--topic: /left, /right"),
        (["two", "--topic", "rigth"], "Did you mean '/right'"),
        (["uncalibrated"], "pass --camera"),
        (["colour"], "It has /cam/rgb"),
        (["cut.bag"], "cut.bag: cannot read this bag"),
        (["empty"], "empty: found no clouds"),
    ):
        assert cause in cli("recognize", *arguments, "--memory", memory_file).stderr
    assert (
        len(parse_json_lines(cli("recognize", "two", "--topic", "right", "--memory", memory_file)))
        == 2
    )
    assert parse_json_lines(
        cli("recognize", "cut.bag", "whole.bag", "--skip-bad", "--memory", memory_file)
    )


def test_washington_catalogue_has_expected_renderable_categories():
    scene = Tabletop(catalogue="washington", views=2)
    default_contents = Tabletop().contents()
    assert len(scene.contents()) == len(default_contents) == 51
    washington_only = scene.contents().keys() - default_contents.keys()
    assert {"coffee_mug", "kleenex", "dry_battery", "instant_noodles"} < washington_only
    for category in scene.contents():
        assert 0.02 < np.ptp(scene.view(ViewKey(category, 1)).points, axis=0).max() < 0.55
    with pytest.raises(OrecError, match="Did you mean 'washington'"):
        orec_sim.learn("m", catalogue="washingtn")


@pytest.mark.parametrize("category", ["apple", "bottle", "book"])
def test_far_table_edge_is_not_segmented_as_object(category):
    simulator = Simulator("none", table=0.3)
    simulator.place(category)
    assert len(ViewReader().read_objects(simulator.capture((-0.6, -0.4, 0.4)).cloud)) == 1
