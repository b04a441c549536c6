"""Read the frames of a ROS 1 or ROS 2 bag, one at a time, without ROS."""

import functools
import logging
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from orec_sim.clouds.geometry.camera import Camera
from orec_sim.clouds.io.depth_images import cloud_from_depth
from orec_sim.clouds.io.ros.bag_cameras import (
    CameraTimeline,
    Extrinsics,
    find_extrinsics,
    has_sdk_extrinsics,
    is_same_projection,
    load_override,
    read_depth_scale,
    register_color,
)
from orec_sim.clouds.io.ros.bag_files import Bag, Record, StampIndex, open_bag
from orec_sim.clouds.io.ros.images import decode_color, decode_depth
from orec_sim.clouds.io.ros.messages import cloud_from_message
from orec_sim.clouds.io.ros.topics import NO_COLOR, BagTopics, MissingSettingError, Stream
from orec_sim.clouds.io.tables import RawCloud
from orec_sim.contracts import Array
from orec_sim.errors import BadView, OrecError, WrongSettingError

logger = logging.getLogger(__name__)

_MAX_STAMP_DIFFERENCE = 0.25  # seconds between a depth image and its colour image
StampedCloud = tuple[float, RawCloud]


def read_bag_frames(
    path: Path,
    topic: str | None = None,
    camera: Camera | Path | None = None,
    color_topic: str | None = None,
) -> Iterator[StampedCloud]:
    """Yield each frame's time stamp in seconds, and its cloud.

    Args:
        path: The bag.
        topic: The topic of the clouds or the depth images.
        camera: Replaces the CameraInfo of the depth images.
        color_topic: The topic of the colour images, or "none" for no colour.

    Raises:
        MissingSettingError: The bag is ambiguous or incomplete without one of these arguments.
        WrongSettingError: An argument does not fit the bag.
        BadView: The bag is corrupt.
    """
    try:
        with open_bag(path) as bag:
            topics = BagTopics(bag)
            has_color_topic = color_topic not in (None, NO_COLOR)
            source = topics.choose_source(topic, needs_images=has_color_topic)
            if source.kind != "cloud":
                reader = _DepthReader(bag, topics, source, camera, color_topic)
                yield from reader.read_frames(path)
            elif has_color_topic:
                raise OrecError(f"a colour topic needs depth images; {source.topic} has clouds")
            else:
                yield from _read_clouds(bag, source.topic, has_color=color_topic != NO_COLOR)
    except MissingSettingError as error:
        cause = f"{path}: {error.cause}"
        raise MissingSettingError(cause, error.parameter, error.options) from None
    except OrecError as error:
        raise WrongSettingError(f"{path}: {error}") from None
    except Exception as error:  # a damaged bag raises many types of exception
        raise BadView(f"{path}: cannot read this bag: {str(error) or repr(error)}") from None


def _read_clouds(bag: Bag, topic: str, has_color: bool) -> Iterator[StampedCloud]:
    for record in bag.read_records([topic]):
        if record.message.width * record.message.height:  # filters publish empty ones
            cloud = cloud_from_message(record.message)
            yield record.stamp, cloud if has_color else cloud._replace(colors=None)


class _DepthReader:
    """Turns the depth images of one stream into clouds, each with its camera and its colour."""

    def __init__(
        self,
        bag: Bag,
        topics: BagTopics,
        depth: Stream,
        camera: Camera | Path | None,
        color_topic: str | None,
    ) -> None:
        self._bag = bag
        self._depth = depth
        self._topics = topics
        if depth.kind == "undecodable":
            decode_depth(bag.read_first(depth.topic))  # raises the cause
        self._override = load_override(camera, depth) if camera else None
        self._depth_scale = read_depth_scale(bag, depth)
        self._depth_cameras = self._read_cameras(depth, is_required=self._override is None)
        self._color = topics.choose_color(depth, color_topic)
        self._color_cameras = self._color and self._read_cameras(self._color, is_required=False)
        self._is_sdk_recording = has_sdk_extrinsics(bag, depth)
        self._is_color_disabled = color_topic == NO_COLOR

    def read_frames(self, path: Path) -> Iterator[StampedCloud]:
        """Yield the frames, and report those that lack their colour under the name `path`."""
        color_index = self._color and StampIndex(self._bag, self._color.topic)
        if not self._color and not self._is_color_disabled:
            self._report_undecodable_topics(path)
        cause_counts: Counter[str] = Counter()
        frame_count = 0
        for record in self._bag.reopen().read_records([self._depth.topic]):
            if not len(record.message.data):  # as a transport publishes when its encoder fails
                continue
            frame_count += 1
            depth = decode_depth(record.message)
            camera = self._get_depth_camera(record.stamp, depth.shape)
            color = color_index and color_index.read_nearest(record.stamp, _MAX_STAMP_DIFFERENCE)
            if color and not len(color.message.data):
                color = None
            cloud = self._colorize_depth(record.stamp, depth, camera, color) if color else None
            if cloud is None and self._color:
                topic = self._color.topic
                if color:
                    cause = f"no transform to the frame of {topic}"
                else:
                    cause = f"no colour image of {topic} within {_MAX_STAMP_DIFFERENCE} s"
                if not cause_counts[cause]:
                    logger.info(
                        f"{path} at {record.stamp:.3f} s has {cause}, and is read without colour."
                    )
                cause_counts[cause] += 1
            yield record.stamp, cloud or cloud_from_depth(depth, camera)
        for cause, count in cause_counts.items():
            if count > 1:
                logger.info(f"{path}: {count} of {frame_count} depth images had {cause}.")

    def _read_cameras(self, stream: Stream, is_required: bool) -> CameraTimeline | None:
        info_topics = self._topics.find_camera_infos(stream)
        cause = f"it has no CameraInfo for {stream.topic} (frame_id {stream.frame_id!r})"
        if len(info_topics) > 1:
            cause = f"the CameraInfo of {stream.topic} could be {' or '.join(info_topics)}"
        elif info_topics:
            timeline = CameraTimeline(self._bag, info_topics[0], stream.is_rectified)
            if timeline.is_calibrated:
                return timeline
            cause = f"the CameraInfo on {timeline.topic} is uncalibrated"
        if is_required:
            raise MissingSettingError(cause, "camera")
        return None

    def _get_depth_camera(self, stamp: float, shape: tuple[int, ...]) -> Camera:
        camera = self._override
        if camera is None:
            assert self._depth_cameras
            camera = self._depth_cameras.get_camera(stamp, shape)
            _require_size(camera, shape, self._depth, self._depth_cameras, "camera")
        if self._depth_scale and "depth_scale" not in camera.model_fields_set:
            return camera.model_copy(update={"depth_scale": self._depth_scale})
        return camera

    def _colorize_depth(
        self, stamp: float, depth: Array, depth_camera: Camera, color: Record
    ) -> RawCloud | None:
        """Return the coloured cloud, or None if the transform is unknown at this time."""
        assert self._color
        image = decode_color(color.message)
        if image.shape[:2] == depth.shape and self._is_pixel_aligned(stamp, depth_camera):
            return cloud_from_depth(depth, depth_camera, image)
        if not self._color_cameras:
            raise MissingSettingError(
                f"{self._color.topic} is not aligned with {self._depth.topic}, and has no "
                "calibrated CameraInfo of its own to register it with",
                "color_topic",
                self._list_other_color_topics(),
            )
        camera = self._color_cameras.get_camera(color.stamp, image.shape)
        _require_size(camera, image.shape, self._color, self._color_cameras, "color_topic")
        extrinsics = self._extrinsics(stamp, color.stamp)
        if extrinsics is None:
            return None
        return register_color(cloud_from_depth(depth, depth_camera), image, camera, extrinsics)

    def _is_pixel_aligned(self, stamp: float, depth_camera: Camera) -> bool:
        """Return whether depth and colour images of the same size share their pixels."""
        assert self._color
        is_registered = self._depth.is_registered_to(f"{self._color.topic}/color")
        is_same_frame = self._depth.frame_id == self._color.frame_id and not self._is_sdk_recording
        if not (is_registered or is_same_frame):
            return False
        if not self._color_cameras:
            return True
        # A user's camera corrects the calibration, and does not affect the alignment.
        shape = (depth_camera.height, depth_camera.width)
        if self._depth_cameras:
            depth_camera = self._depth_cameras.get_camera(stamp, shape)
        color_camera = self._color_cameras.get_camera(stamp, shape)
        is_same_pose = np.allclose(depth_camera.pose_matrix, color_camera.pose_matrix)
        return is_same_projection(depth_camera, color_camera) and (is_registered or is_same_pose)

    @functools.cached_property
    def _extrinsics(self) -> Extrinsics:
        assert self._color
        if extrinsics := find_extrinsics(self._bag, self._depth, self._color):
            return extrinsics
        raise MissingSettingError(
            f"neither /tf_static nor /tf has a transform from {self._depth.frame_id!r}, the frame "
            f"of {self._depth.topic}, to {self._color.frame_id!r}, the frame of "
            f"{self._color.topic}",
            "color_topic",
            self._list_other_color_topics(),
        )

    def _list_other_color_topics(self) -> list[str]:
        streams = self._topics.streams
        return [*(s.topic for s in streams if s.kind == "color" and s != self._color), NO_COLOR]

    def _report_undecodable_topics(self, path: Path) -> None:
        topics = [stream.topic for stream in self._topics.streams if stream.kind == "undecodable"]
        topics += self._bag.get_topics("FFMPEGPacket", "Packet", "CompressedVideo")
        if topics:
            logger.info(
                f"{path} is read without colour: cannot decode the images of {', '.join(topics)}."
            )


def _require_size(
    camera: Camera, shape: tuple[int, ...], stream: Stream, cameras: CameraTimeline, parameter: str
) -> None:
    try:
        camera.require_size(shape)
    except WrongSettingError:
        raise MissingSettingError(
            f"the images of {stream.topic} are {shape[1]}x{shape[0]}, but {cameras.topic} "
            f"describes {camera.width}x{camera.height}",
            parameter,
            [NO_COLOR] if parameter == "color_topic" else [],
        ) from None
