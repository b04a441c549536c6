"""The cameras of a bag's image streams, and the registration of depth to colour."""

import bisect
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from orec_sim.clouds.geometry.calibration import is_calibrated, read_camera_info
from orec_sim.clouds.geometry.camera import Camera, resolve_camera
from orec_sim.clouds.geometry.transforms import invert_pose, transform_points
from orec_sim.clouds.io.ros.bag_files import Bag
from orec_sim.clouds.io.ros.messages import pose_from_message
from orec_sim.clouds.io.ros.tf import find_transform_tree
from orec_sim.clouds.io.ros.topics import Stream, find_nearest_topic
from orec_sim.clouds.io.tables import RawCloud
from orec_sim.contracts import Array
from orec_sim.contracts.views import Picture
from orec_sim.errors import OrecError

# From the stamps of a depth and a colour image to the transform between their frames, if known.
Extrinsics = Callable[[float, float], Array | None]
_STAMP_TOLERANCE = 1e-3  # seconds by which a CameraInfo's stamp may follow its image's
_BASELINE_TOLERANCE = 0.2  # as a fraction of the baseline


class CameraTimeline:
    """Holds the calibrations of a CameraInfo topic, which may change during a recording."""

    def __init__(self, bag: Bag, topic: str, rectified: bool | None) -> None:
        self.topic = topic
        self._rectified = rectified
        changes: list[tuple[float, dict[str, Any]]] = []
        for record in bag.read_records([topic]):
            calibration = read_camera_info(record.message)
            if (not changes or calibration != changes[-1][1]) and is_calibrated(calibration):
                changes.append((record.stamp, calibration))
        self._changes = sorted(changes, key=lambda change: change[0])

    @property
    def is_calibrated(self) -> bool:
        """Whether any of the messages holds a calibration."""
        return bool(self._changes)

    def get_camera(self, stamp: float, image_shape: tuple[int, ...]) -> Camera:
        """Return the camera of an image: that of the last message up to its stamp, or the first.

        Raises:
            OrecError: The message is invalid.
        """
        count = bisect.bisect(self._changes, stamp + _STAMP_TOLERANCE, key=lambda change: change[0])
        calibration = self._changes[max(count - 1, 0)][1]
        try:
            return Camera.from_calibration(
                calibration, rectified=self._rectified, image_shape=image_shape
            )
        except OrecError as error:
            raise OrecError(f"{self.topic}: {error}") from None


def load_override(camera: Camera | Path, stream: Stream) -> Camera:
    """Return the camera that a user gave for a depth stream, in place of its CameraInfo."""
    return resolve_camera(camera, stream.shape, rectified=stream.is_rectified)


def read_depth_scale(bag: Bag, depth: Stream) -> float | None:
    """Return the stored values per metre, if a recording of the RealSense SDK states them."""
    topics = [topic for topic in bag.message_types if topic.endswith("Depth Units/value")]
    topic = find_nearest_topic(depth.topic, topics, min_shared=2)  # /device_0/sensor_0
    return round(1 / bag.read_first(topic).data, 2) if topic else None


def find_extrinsics(bag: Bag, depth: Stream, color: Stream) -> Extrinsics | None:
    """Return the transform from the depth's frame to the colour's, or None if the bag lacks it."""
    matrix = _read_sdk_extrinsics(bag, depth, color)
    if matrix is not None:
        return lambda *_: matrix
    if depth.frame_id == color.frame_id != "":
        return lambda *_: np.eye(4)
    if not (depth.frame_id and color.frame_id):
        return None
    if tree := find_transform_tree(bag, depth.topic, (depth.frame_id, color.frame_id)):
        return lambda depth_stamp, color_stamp: tree.look_up_transform(
            depth.frame_id, depth_stamp, color.frame_id, color_stamp
        )
    topics = [topic for topic in bag.get_topics("Extrinsics") if topic.endswith("depth_to_color")]
    topic = find_nearest_topic(depth.topic, topics, min_shared=1)
    if not topic:
        return None
    message = bag.read_first(topic)  # of realsense-ros, whose rotation is column-major
    pose = np.eye(4)
    pose[:3] = np.column_stack([np.reshape(message.rotation, (3, 3)).T, message.translation])
    return lambda *_: pose


def has_sdk_extrinsics(bag: Bag, depth: Stream) -> bool:
    """Return whether the RealSense SDK recorded the stream, which gives all streams one frame."""
    return _find_sdk_transform(bag, depth) is not None


def _find_sdk_transform(bag: Bag, stream: Stream) -> str | None:
    prefix = stream.topic.removesuffix("image/data") + "tf/"
    return next((topic for topic in bag.get_topics("Transform") if topic.startswith(prefix)), None)


def _read_sdk_extrinsics(bag: Bag, depth: Stream, color: Stream) -> Array | None:
    """Compose the transforms that the RealSense SDK stores from a reference stream to each."""
    depth_topic = _find_sdk_transform(bag, depth)
    color_topic = _find_sdk_transform(bag, color)
    if not (depth_topic and color_topic):
        return None
    to_color = pose_from_message(bag.read_first(color_topic))
    return to_color @ invert_pose(pose_from_message(bag.read_first(depth_topic)))


def is_same_projection(first: Camera, second: Camera) -> bool:
    """Return whether two cameras map every ray in their axes to the same pixel."""
    is_same_distortion = first.distortion == second.distortion and (
        not first.is_distorted or first.distortion_model == second.distortion_model
    )
    is_same_size = (first.width, first.height) == (second.width, second.height)
    is_same_matrix = np.allclose(first.matrix, second.matrix, atol=1e-3)
    return is_same_distortion and is_same_size and is_same_matrix


def register_color(cloud: RawCloud, image: Array, camera: Camera, extrinsics: Array) -> RawCloud:
    """Give each point the colour of its pixel, and drop those outside the colour image.

    Args:
        cloud: The points of a depth image, with the pose of its camera.
        image: (height, width, 3) uint8.
        camera: The camera of the colour image.
        extrinsics: 4 × 4, from the cloud's frame to the colour image's frame.
    """
    to_camera = invert_pose(camera.pose_matrix) @ extrinsics
    # Some stereo drivers state the baseline twice: in P, and as a transform between their frames.
    baseline = cloud.sensor_pose[:3, 3] - camera.pose_matrix[:3, 3]
    baseline_error = np.linalg.norm(extrinsics[:3, 3] - baseline)
    if baseline_error < _BASELINE_TOLERANCE * np.linalg.norm(baseline):
        to_camera[:3, 3] -= camera.pose_matrix[:3, :3].T @ extrinsics[:3, 3]
    pixels = np.rint(camera.project(transform_points(to_camera.astype(np.float32), cloud.points)))
    height, width = image.shape[:2]
    columns, rows = pixels.T
    inside = np.flatnonzero((columns >= 0) & (columns < width) & (rows >= 0) & (rows < height))
    indices = rows.take(inside).astype(int) * width + columns.take(inside).astype(int)
    source_image = Picture(
        projection=camera.matrix @ to_camera[:3],
        shape=(height, width),
        color=image,
        distort=camera.get_pixel_distortion(),
    )
    return cloud._replace(
        points=cloud.points.take(inside, axis=0),
        colors=image.reshape(-1, 3).take(indices, axis=0),
        source_image=source_image,
    )
