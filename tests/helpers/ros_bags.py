"""Builders of ROS messages and bags for the tests."""

from pathlib import Path

import numpy as np
from rosbags import rosbag2
from rosbags.typesys import Stores, get_typestore

TYPESTORE = get_typestore(Stores.ROS2_HUMBLE)
WIDTH = 64
HEIGHT = 48


def make_message(type_name, stamp=None, frame_id="", **fields):
    """Return a message of `type_name`, with a header if `stamp` (seconds) is given."""
    if stamp is not None:
        time = make_message(
            "builtin_interfaces/Time", sec=int(stamp), nanosec=round(stamp % 1 * 1e9)
        )
        fields["header"] = TYPESTORE.types["std_msgs/msg/Header"](time, frame_id)
    return TYPESTORE.types[type_name.replace("/", "/msg/")](**fields)


def make_image(pixels, encoding, stamp=1, frame_id="optical", padding=0, **fields):
    """Return an Image message with `padding` bytes after each row."""
    rows = np.ascontiguousarray(pixels).reshape(len(pixels), -1).view(np.uint8)
    rows = np.pad(rows, ((0, 0), (0, padding)))
    defaults = {
        "height": len(pixels),
        "width": pixels.shape[1],
        "step": rows.shape[1],
        "encoding": encoding,
        "is_bigendian": int(pixels.dtype.byteorder == ">"),
        "data": rows.ravel(),
    }
    return make_message("sensor_msgs/Image", stamp, frame_id, **defaults | fields)


def make_compressed_image(data, image_format, stamp=1, frame_id="optical"):
    data = np.frombuffer(data, np.uint8)
    return make_message(
        "sensor_msgs/CompressedImage", stamp, frame_id, format=image_format, data=data
    )


def make_depth(stamp=1, frame_id="optical", shape=(HEIGHT, WIDTH)):
    """Return the image of a wall at a depth of 1 m."""
    return make_image(np.full(shape, 1000, np.uint16), "16UC1", stamp, frame_id)


def make_color(rgb, stamp=1, frame_id="optical"):
    pixels = np.broadcast_to(np.uint8(rgb), (HEIGHT, WIDTH, 3))
    return make_image(pixels, "rgb8", stamp, frame_id)


def make_matrix(focal):
    """Return the 3x3 intrinsic matrix with the principal point at the image centre."""
    return np.array([[focal, 0, (WIDTH - 1) / 2], [0, focal, (HEIGHT - 1) / 2], [0, 0, 1]])


def make_camera_info(focal=50, frame_id="optical", stamp=1, roi=(0, 0, 0, 0), **fields):
    region = dict(zip(("x_offset", "y_offset", "width", "height"), roi, strict=True))
    fields = {
        "height": HEIGHT,
        "width": WIDTH,
        "distortion_model": "plumb_bob",
        "d": np.zeros(5),
        "k": make_matrix(focal),
        "r": np.eye(3),
        "p": make_matrix(focal) @ np.eye(3, 4),
        "binning_x": 0,
        "binning_y": 0,
        "roi": make_message("sensor_msgs/RegionOfInterest", **region, do_rectify=False),
    } | fields
    fields |= {key: np.array(fields[key], float).ravel() for key in "dkrp"}
    return make_message("sensor_msgs/CameraInfo", stamp, frame_id, **fields)


def make_transforms(parent, child, translation, stamp=1, quaternion=(0, 0, 0, 1)):
    transform = make_message(
        "geometry_msgs/Transform",
        translation=TYPESTORE.types["geometry_msgs/msg/Vector3"](*translation),
        rotation=TYPESTORE.types["geometry_msgs/msg/Quaternion"](*quaternion),
    )
    stamped = make_message(
        "geometry_msgs/TransformStamped", stamp, parent, child_frame_id=child, transform=transform
    )
    return make_message("tf2_msgs/TFMessage", transforms=[stamped])


def write_bag(messages, name="bag", storage="MCAP", compression=None):
    """Write (topic, message) pairs in order. Every two share a recording timestamp."""
    writer = rosbag2.Writer(name, version=9, storage_plugin=rosbag2.StoragePlugin[storage])
    if compression:
        writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    with writer:
        connections = {}
        for index, (topic, message) in enumerate(messages):
            type_name = message.__msgtype__
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, type_name, typestore=TYPESTORE)
            data = TYPESTORE.serialize_cdr(message, type_name)
            writer.write(connections[topic], 1 + index // 2, data)
    return Path(name)
