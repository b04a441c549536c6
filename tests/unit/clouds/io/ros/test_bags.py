"""Topic selection, image pairing, registration and storage formats of ROS bags."""

import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import yaml
from helpers.ros_bags import (
    HEIGHT,
    TYPESTORE,
    WIDTH,
    make_camera_info,
    make_color,
    make_compressed_image,
    make_depth,
    make_image,
    make_matrix,
    make_message,
    make_transforms,
    write_bag,
)
from rosbags.typesys import get_types_from_msg

from orec_sim import Camera, OrecError
from orec_sim.clouds.io.ros.bags import read_bag_frames
from orec_sim.clouds.sources import iterate_input_files, iterate_sources

RED = (200, 0, 0)
BLUE = (0, 0, 200)
GRAY_IMAGE = make_image(np.full((HEIGHT, WIDTH), 99, np.uint8), "mono8")
DEPTH_STREAM = [("/cam/depth/camera_info", make_camera_info()), ("/cam/depth/image", make_depth())]
# Each pixel's red and green are its column and its row.
COORDINATES = np.uint8(np.dstack([*np.indices((HEIGHT, WIDTH))[::-1], np.zeros((HEIGHT, WIDTH))]))


def read_cloud(messages, **arguments):
    shutil.rmtree("bag", ignore_errors=True)
    [(_, cloud)] = read_bag_frames(write_bag(messages), **arguments)
    return cloud


def measure_focal_length(cloud):
    return round((WIDTH - 1) / np.ptp(cloud.points[:, 0]))


def make_two_camera_messages(depth_topic="/cam/depth/image", stamps=(1,), **color_fields):
    messages = [
        ("/cam/depth/camera_info", make_camera_info(60, "depth")),
        ("/cam/color/camera_info", make_camera_info(50, "color", **color_fields)),
    ]
    for stamp in stamps:
        messages.append((depth_topic, make_depth(stamp, "depth")))
        messages.append(("/cam/color/image", make_image(COORDINATES, "rgb8", stamp, "color")))
    return messages


def measure_baseline(cloud):
    """Return the x of the colour camera, whose focal length is 50, from a wall at 1 m."""
    return np.mean(cloud.points[:, 0] - (cloud.colors[:, 0] - (WIDTH - 1) / 2) / 50)


@pytest.mark.parametrize(
    ("depth_topic", "frame_ids"),
    [
        ("/cam/aligned_depth_to_color/image_raw", ("color", "depth", "color")),
        ("/cam/depth/image_aligned", ("/color", "depth", "color")),
        ("/cam/depth_registered/image", ("", "", "")),
        ("/cam/aligned_depth_to_color/image_raw", ("aligned", "depth", "color")),
    ],
)
def test_aligned_depth_uses_color_camera_info(depth_topic, frame_ids):
    cloud = read_cloud(
        [
            ("/cam/depth/camera_info", make_camera_info(38, frame_ids[1])),
            ("/cam/color/camera_info", make_camera_info(61, frame_ids[2])),
            (depth_topic, make_depth(frame_id=frame_ids[0])),
            ("/cam/color/image_raw", make_color(RED, frame_id=frame_ids[2])),
        ]
    )
    assert measure_focal_length(cloud) == 61
    assert (cloud.colors == RED).all()


def test_topics_are_matched_within_camera_namespace():
    messages = []
    for name, focal, color in (("cam1", 40, RED), ("cam10", 70, BLUE)):
        messages.append((f"/{name}/depth/camera_info", make_camera_info(focal)))
        messages.append((f"/{name}/depth/image", make_depth()))
        messages.append((f"/{name}/color/image", make_color(color)))
    cloud = read_cloud(messages, topic="cam10/depth/image")
    assert (measure_focal_length(cloud), *cloud.colors[0]) == (70, *BLUE)
    with pytest.raises(OrecError, match="`topic`: /cam1/depth/image, /cam10/depth/image"):
        list(iterate_sources("bag", None, None))


@pytest.mark.parametrize(
    ("other_topic", "other_message"),
    [
        ("/cam/color/a_mono", GRAY_IMAGE),
        ("/cam/depth/colorized", make_color(BLUE)),
        ("/cam/ir/image", make_depth()),
        ("/cam/depth/confidence", make_depth()),
        ("/cam/image_raw/compressed", make_compressed_image(b"", "jpeg")),
        ("/webcam/image_raw", make_color(BLUE, frame_id="webcam")),
    ],
)
def test_color_topic_is_selected_by_encoding(other_topic, other_message):
    messages = [(other_topic, other_message), *DEPTH_STREAM, ("/cam/image_raw", make_color(RED))]
    assert (read_cloud(messages).colors == RED).all()


def test_ambiguous_color_topic_is_rejected_until_specified():
    messages = [
        *DEPTH_STREAM,
        ("/cam/a/image", make_color(RED)),
        ("/cam/b/image", make_color(BLUE)),
    ]
    assert (read_cloud(messages, color_topic="cam/b/image").colors == BLUE).all()
    assert read_cloud(messages, color_topic="none").colors is None
    with pytest.raises(OrecError, match="`color_topic`: /cam/a/image, /cam/b/image, none"):
        list(iterate_sources("bag", None, None))


@pytest.mark.parametrize(
    ("camera_infos", "cause"),
    [
        ([("/a/camera_info", 40, "optical"), ("/b/camera_info", 50, "optical")], "/a/.* or /b/"),
        ([("/cam/color/camera_info", 40, "color")], "no CameraInfo"),
        ([("/cam/depth/camera_info", 40, "optical", 1, (0, 0, 32, 24))], None),
    ],
)
def test_ambiguous_or_mismatched_camera_info_is_rejected(camera_infos, cause):
    messages = [(topic, make_camera_info(*arguments)) for topic, *arguments in camera_infos]
    messages.append(("/cam/depth/image", make_depth(shape=(HEIGHT, WIDTH) if cause else (24, 40))))
    with pytest.raises(OrecError, match=cause or "are 40x24, but .* describes 32x24"):
        read_cloud(messages)
    if cause:
        camera = Camera(width=WIDTH, height=HEIGHT, fx=77)
        assert measure_focal_length(read_cloud(messages, camera=camera)) == 77


def test_camera_info_changes_apply_by_timestamp():
    camera_infos = [
        make_camera_info(stamp=0.5, k=np.zeros(9), p=np.zeros(12)),
        make_camera_info(40, stamp=1),
        make_camera_info(80, stamp=3),
    ]
    messages = [("/cam/depth/image", make_depth(stamp)) for stamp in (1, 2, 3)]
    messages += [("/cam/depth/camera_info", camera_info) for camera_info in camera_infos]
    frames = read_bag_frames(write_bag(messages))
    assert [measure_focal_length(cloud) for _, cloud in frames] == [40, 40, 80]


@pytest.mark.parametrize("tf_topic", ["/tf", "/tf_static", "/robot/tf"])
def test_unaligned_depth_is_registered_through_transform_chain(tf_topic):
    messages = make_two_camera_messages("/cam/depth/image_unaligned")
    with pytest.raises(OrecError, match=r"transform from 'depth'.* to 'color'"):
        read_cloud(messages)
    messages.append(("/tf_static", make_transforms("link", "depth", (-0.02, 0, 0))))
    with pytest.raises(OrecError, match=r"transform from 'depth'.* to 'color'"):
        read_cloud(messages)
    messages.append((tf_topic, make_transforms("/link", "/color", (0.04, 0, 0), stamp=90)))
    assert measure_baseline(read_cloud(messages)) == pytest.approx(0.06, abs=0.002)


def test_dynamic_transform_is_interpolated_but_not_extrapolated(caplog):
    messages = make_two_camera_messages(stamps=(1, 2, 9))
    messages += [("/tf", make_transforms("depth", "color", (t / 20, 0, 0), t)) for t in (3, 1)]
    first, second, last = (cloud for _, cloud in read_bag_frames(write_bag(messages)))
    assert measure_baseline(first) == pytest.approx(0.05, abs=0.002)
    assert measure_baseline(second) == pytest.approx(0.1, abs=0.002)
    assert last.colors is None
    assert "9.000 s has no transform" in caplog.text


@pytest.mark.parametrize("transform_x", [0, 0.1])
def test_stereo_baseline_is_applied_once(transform_x):
    projection = np.column_stack([make_matrix(50), [-50 * 0.1, 0, 0]])
    messages = make_two_camera_messages(p=projection)
    messages.append(("/tf_static", make_transforms("depth", "color", (transform_x, 0, 0))))
    assert measure_baseline(read_cloud(messages)) == pytest.approx(0.1, abs=0.002)


def test_registration_applies_color_camera_distortion():
    messages = make_two_camera_messages(d=(0.5, 0, 0, 0, 0))
    messages.append(("/tf_static", make_transforms("depth", "color", (0, 0, 0))))
    cloud = read_cloud(messages)
    undistorted = cloud.points[:, :2]
    expected = 50 * undistorted * (1 + 0.5 * (undistorted**2).sum(axis=1, keepdims=True)) + (
        31.5,
        23.5,
    )
    np.testing.assert_allclose(cloud.colors[:, :2], expected, atol=0.501)


@pytest.mark.parametrize("storage", ["MCAP", "SQLITE3"])
@pytest.mark.parametrize("order", ["depth late", "colour late", "shuffled"])
def test_images_are_paired_by_timestamp_in_any_recording_order(order, storage):
    depths = [("/cam/depth/image", make_depth(1 + index / 30)) for index in range(90)]
    colors = [("/cam/image", make_color(index, 1.004 + index / 30)) for index in range(90)]
    messages = colors + depths if order == "depth late" else depths + colors
    if order == "shuffled":
        messages = [messages[index] for index in np.random.default_rng(0).permutation(180)]
    frames = read_bag_frames(write_bag([DEPTH_STREAM[0], *messages], storage=storage))
    pairs = sorted((round((stamp - 1) * 30), cloud.colors[0, 0]) for stamp, cloud in frames)
    assert pairs == [(index, index) for index in range(90)]


def test_missing_color_image_logs_warning(caplog):
    messages = [*DEPTH_STREAM, ("/cam/image", make_color(RED, stamp=1.3))]
    assert read_cloud(messages).colors is None
    assert "no colour image of /cam/image within 0.25 s" in caplog.text


def test_peak_memory_is_independent_of_stream_delay():
    peaks = []
    for count in (1, 15, 150):  # the first compiles the kernels
        messages = [("/cam/image", make_color(RED, 1 + index)) for index in range(count)]
        messages += [("/cam/depth/image", make_depth(1 + index)) for index in range(count)]
        bag = write_bag([DEPTH_STREAM[0], *messages], f"bag{len(peaks)}", "SQLITE3")
        frames = read_bag_frames(bag)
        next(frames)
        if peaks:
            tracemalloc.start()
        assert all(cloud.colors is not None for _, cloud in frames)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]


@pytest.mark.parametrize("storage", ["MCAP", "SQLITE3"])
@pytest.mark.parametrize("compression", ["FILE", "MESSAGE"])
def test_compressed_bags_are_read_as_directories_and_as_files(compression, storage):
    messages = [*DEPTH_STREAM, ("/cam/image", make_color(RED))]
    directory = write_bag(messages, storage=storage, compression=compression)
    assert list(iterate_input_files(".")) == ["./bag"]
    for path in (directory, *directory.glob("bag*")):
        [frame] = iterate_sources(str(path), None, None)
        assert (measure_focal_length(frame.source), *frame.source.colors[0]) == (50, *RED)
    assert sorted(path.name for path in Path().iterdir()) == ["bag"]


def test_split_bag_is_read_as_one_recording():
    directory = write_bag([DEPTH_STREAM[0], ("/cam/image", make_color(RED))])
    shutil.move(write_bag(DEPTH_STREAM[1:], "second") / "second.mcap", directory)
    metadata = yaml.safe_load((directory / "metadata.yaml").read_text())
    metadata["rosbag2_bagfile_information"]["relative_file_paths"].append("second.mcap")
    (directory / "metadata.yaml").write_text(yaml.safe_dump(metadata))
    [(_, cloud)] = read_bag_frames(directory)
    assert (cloud.colors == RED).all()
    (directory / "second.mcap").unlink()
    with pytest.raises(OrecError, match=r"missing.*second\.mcap"):
        list(read_bag_frames(directory))


def test_realsense_extrinsics_replace_missing_transform():
    definition = "float64[9] rotation\nfloat64[3] translation"
    TYPESTORE.register(get_types_from_msg(definition, "realsense2_camera_msgs/msg/Extrinsics"))
    rotation = np.array([[0.0, -1, 0], [1, 0, 0], [0, 0, 1]])
    extrinsics = make_message(
        "realsense2_camera_msgs/Extrinsics",
        rotation=rotation.ravel("F"),
        translation=np.array([0.1, 0, 0]),
    )
    messages = [*make_two_camera_messages(), ("/cam/extrinsics/depth_to_color", extrinsics)]
    cloud = read_cloud(messages)
    expected = (cloud.points @ rotation.T + [0.1, 0, 0]) @ make_matrix(50).T
    np.testing.assert_allclose(cloud.colors[:, :2], expected[:, :2], atol=0.501)
