"""Convert the clouds, headers and poses of rosbags, rospy and rclpy, whose fields agree."""

from typing import Any

import numpy as np

from orec_sim.clouds.geometry.transforms import pose_from_quaternion
from orec_sim.clouds.io.arrays import cloud_from_array
from orec_sim.clouds.io.ros.images import is_image_message, unpack_rows
from orec_sim.clouds.io.tables import RawCloud, check_row_count
from orec_sim.contracts import Array

_FIELD_TYPES = dict(enumerate(("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8", "i8", "u8"), 1))
_PACKED_COLOR_NAMES = ("rgb", "rgba", "bgr", "bgra", "argb")


def is_cloud_message(source: Any) -> bool:
    """Return whether `source` is a PointCloud2."""
    return hasattr(source, "point_step") and hasattr(source, "fields")


def cloud_from_message(message: Any) -> RawCloud:
    """Convert a PointCloud2.

    Raises:
        ValueError: It has no coordinates, or its data does not fit its fields and its size.
    """
    check_row_count(message.width * message.height)
    row_size = message.width * message.point_step
    rows = unpack_rows(message.data, message.height, row_size, message.row_step)
    fields = {field.name.lower(): field for field in message.fields}
    color_name = next((name for name in _PACKED_COLOR_NAMES if name in fields), None)
    color_field = fields.pop(color_name) if color_name else None
    for name in _PACKED_COLOR_NAMES:
        fields.pop(name, None)
    records = _view_records(rows, message, fields, keep_counts=False)
    colors = None
    if color_name:
        values = _view_records(rows, message, {color_name: color_field}, keep_counts=True)
        colors = _unpack_colors(values[color_name].reshape(records.size, -1), color_name)
    return cloud_from_array(records if message.height > 1 else records.ravel(), colors)


def _view_records(rows: Array, message: Any, fields: dict[str, Any], keep_counts: bool) -> Array:
    """Return (height, width) records in native byte order, with one or all values of each field."""
    order = ">" if message.is_bigendian else "<"
    formats = [order + _FIELD_TYPES.get(field.datatype, "u1") for field in fields.values()]
    counts = [(max(field.count, 1),) if keep_counts else () for field in fields.values()]
    layout = {
        "names": list(fields),
        "formats": list(zip(formats, counts, strict=True)),
        "offsets": [field.offset for field in fields.values()],
        "itemsize": message.point_step,
    }
    try:
        record = np.dtype(layout)  # type: ignore[call-overload]
    except ValueError:
        raise ValueError(
            f"the fields {', '.join(fields)} do not fit in point_step={message.point_step}"
        ) from None
    records = rows.view(record)
    return records.astype(record.newbyteorder("=")) if message.is_bigendian else records


def _unpack_colors(values: Array, name: str) -> Array:
    """Return (n, 3) red, green and blue from the (n, count) values of a colour field.

    Four bytes have PCL's layout, 0xAARRGGBB, whatever type they are declared as.
    """
    if values.shape[1] > 1 and values[0].nbytes != 4:  # a value for each letter of the name
        if values.shape[1] < len(name.rstrip("a")):
            raise ValueError(f"the field {name} has count={values.shape[1]}; expected 1, 3 or 4")
        return values[:, [name.index(channel) for channel in "rgb"]]
    if values[0].nbytes < 4:
        raise ValueError(f"the field {name} has {values[0].nbytes} bytes; expected 4")
    with np.errstate(invalid="ignore", over="ignore"):
        if values.dtype.kind == "f" and _is_integer_valued(values):
            values = values.astype(np.int64)
        if values.itemsize > 4:
            values = values.astype(np.float32 if values.dtype.kind == "f" else np.uint32)
    return np.ascontiguousarray(values).view(np.uint8)[:, 2::-1]


def _is_integer_valued(values: Array) -> bool:
    """Return whether packed colours were converted to floats by value, and not bit for bit.

    With an alpha of 0 or 255, the bits of a colour are a tiny float, a huge one or NaN.
    """
    finite = values[np.isfinite(values)]
    return bool(finite.any() and ((finite == np.rint(finite)) & (np.abs(finite) < 2**32)).all())


def get_frame_id(message: Any) -> str:
    """Return the frame of a message's header, without the leading slash of ROS 1."""
    return str(message.header.frame_id).lstrip("/")


def require_same_frame(depth: Any, color: Any) -> None:
    """Check that two images can be combined pixel by pixel, if both are messages.

    Raises:
        ValueError: Their headers name different frames.
    """
    if is_image_message(depth) and is_image_message(color):
        frames = (get_frame_id(depth), get_frame_id(color))
        if all(frames) and frames[0] != frames[1]:
            raise ValueError(
                f"the depth image has frame_id {frames[0]!r} and the colour image {frames[1]!r}; "
                "expected depth that is registered to the colour image"
            )


def pose_from_message(transform: Any) -> Array:
    """Return the 4 × 4 matrix of a geometry_msgs Transform."""
    return pose_from_quaternion(*get_transform_values(transform))


def get_transform_values(transform: Any) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Return a Transform's translation, and its rotation as x, y, z and w."""
    translation = transform.translation
    rotation = transform.rotation
    return (
        (translation.x, translation.y, translation.z),
        (rotation.x, rotation.y, rotation.z, rotation.w),
    )
