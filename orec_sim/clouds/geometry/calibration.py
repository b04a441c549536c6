"""Convert the fields of a ROS CameraInfo, or of a file with a camera matrix, to `Camera` settings.

A CameraInfo describes two images. The raw one follows K and D, and the rectified one follows P.
Points are in the coordinates that P projects, as in image_geometry, whichever image they come from.
"""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from orec_sim.contracts import Array

_INTRINSIC_KEYS = ("camera_matrix", "K", "k", "cam_K", "intrinsic_matrix")
_PROJECTION_KEYS = ("projection_matrix", "P", "p")
_RECTIFICATION_KEYS = ("rectification_matrix", "R", "r")
_DISTORTION_KEYS = ("distortion_coefficients", "D", "d", "distortion", "dist_coeffs")
_ROI_KEYS = ("x_offset", "y_offset", "width", "height")
_DEPTH_KEYS = ("depth_scale", "near", "far")


def split_words(name: str) -> list[str]:
    """Return the lower-case runs of letters in a topic's or a file's name."""
    return re.findall("[a-z]+", name.lower())


def is_rectified_name(name: str) -> bool | None:
    """Return whether a topic or a path names rectified images, or None if unspecified.

    The last component that specifies it decides. RealSense's `image_rect_raw` is rectified.
    """
    for component in reversed(name.split("/")):
        words = set(split_words(component))
        if words & {"rect", "rectified", "undistorted"}:
            return True
        if words & {"raw", "unrect", "unrectified", "distorted"}:
            return False
    return None


def is_camera_info(source: Any) -> bool:
    """Return whether `source` is a CameraInfo message."""
    return hasattr(source, "distortion_model") and hasattr(source, "roi")


def read_camera_info(message: Any) -> dict[str, Any]:
    """Return the fields of a ROS 1 or ROS 2 CameraInfo, without its header, as plain values."""
    fields: dict[str, Any] = {
        key: getattr(message, key)
        for key in ("width", "height", "distortion_model", "binning_x", "binning_y")
    }
    for key in "kdrp":
        values = getattr(message, key if hasattr(message, key) else key.upper())
        fields[key] = np.asarray(values, float).tolist()
    fields["roi"] = {key: getattr(message.roi, key) for key in _ROI_KEYS}
    return fields


def has_camera_matrix(fields: Mapping[str, Any]) -> bool:
    """Return whether `fields` gives the intrinsics as a matrix."""
    return any(key in fields for key in _INTRINSIC_KEYS + _PROJECTION_KEYS)


def is_calibrated(fields: Mapping[str, Any]) -> bool:
    """Return whether `fields` has a non-zero camera matrix or projection matrix."""
    return any(_get_numbers(fields, keys).any() for keys in (_INTRINSIC_KEYS, _PROJECTION_KEYS))


def parse_calibration(
    fields: Mapping[str, Any], rectified: bool | None, image_shape: tuple[int, ...] | None
) -> dict[str, Any]:
    """Return the arguments of the `Camera` of the raw or of the rectified images.

    Args:
        fields: Those of a CameraInfo, or of a camera file of ROS, Open3D or BOP.
        rectified: Whether the images are rectified. A `rectified` field replaces it. If neither
            is given, they are raw unless there is no distortion.
        image_shape: The images' (height, width), if known.

    Raises:
        ValueError: The camera is uncalibrated, or a matrix is malformed.
    """
    if not is_calibrated(fields):
        raise ValueError("K and P are zero, so the camera is uncalibrated")
    intrinsics = _get_matrix(fields, _INTRINSIC_KEYS, (3, 3))
    if intrinsics is not None and "intrinsic_matrix" in fields:  # Open3D's is column-major
        intrinsics = intrinsics.T
    projection = _get_matrix(fields, _PROJECTION_KEYS, (3, 4))
    model = str(fields.get("distortion_model") or fields.get("camera_model") or "plumb_bob")
    coefficients = _get_numbers(fields, _DISTORTION_KEYS)
    # As in image_geometry, zeros mean no distortion in every model.
    is_distorted = coefficients.any() and model.lower() != "none"
    rectified = fields.get("rectified", rectified)
    if rectified not in (None, True, False):
        raise ValueError(f"rectified is {rectified!r}; expected true or false")
    if rectified is None:
        rectified = not is_distorted

    settings = {key: fields[key] for key in _DEPTH_KEYS if fields.get(key) is not None}
    pose = np.eye(4)
    if projection is not None:
        pose[:3, 3] = -np.linalg.solve(projection[:, :3], projection[:, 3])
    if projection is not None and (rectified or intrinsics is None):
        intrinsics = projection[:, :3]
    elif not rectified:
        rotation = _get_matrix(fields, _RECTIFICATION_KEYS, (3, 3))
        if rotation is not None:
            pose[:3, :3] = rotation
        if is_distorted:
            settings |= {"distortion_model": model, "distortion": coefficients}
    if not np.allclose(pose, np.eye(4), rtol=0, atol=1e-9):
        settings["pose"] = pose
    assert intrinsics is not None
    return settings | _apply_binning_and_roi(intrinsics, fields, image_shape)


def _apply_binning_and_roi(
    intrinsics: Array, fields: Mapping[str, Any], image_shape: tuple[int, ...] | None
) -> dict[str, Any]:
    """Return the intrinsics and the size of the images that the driver publishes."""
    width = int(fields.get("width") or fields.get("image_width") or 0)
    height = int(fields.get("height") or fields.get("image_height") or 0)
    if image_shape and "cam_K" in fields and not width:  # BOP has a matrix for each image
        height, width = image_shape[:2]
    if image_shape and tuple(image_shape[:2]) == (height, width):  # neither binned nor cropped
        fields = {}
    roi = fields.get("roi") or {}
    left, top, roi_width, roi_height = (int(roi.get(key, 0)) for key in _ROI_KEYS)
    binning_x = int(fields.get("binning_x") or 1)
    binning_y = int(fields.get("binning_y") or 1)
    settings = {
        "fx": intrinsics[0, 0] / binning_x,
        "fy": intrinsics[1, 1] / binning_y,
        "cx": (intrinsics[0, 2] - left) / binning_x,
        "cy": (intrinsics[1, 2] - top) / binning_y,
        "skew": intrinsics[0, 1] / binning_x,
    }
    size = {
        "width": (roi_width or width) // binning_x,
        "height": (roi_height or height) // binning_y,
    }
    return settings | {key: value for key, value in size.items() if value}


def _get_numbers(fields: Mapping[str, Any], keys: tuple[str, ...]) -> Array:
    """Return the values of the first of `keys` that is present, as a flat array."""
    entry = next((fields[key] for key in keys if fields.get(key) is not None), ())
    return np.array(entry["data"] if isinstance(entry, Mapping) else entry, float).ravel()


def _get_matrix(
    fields: Mapping[str, Any], keys: tuple[str, ...], shape: tuple[int, int]
) -> Array | None:
    """Return a row-major matrix, or None if it is absent or zero."""
    numbers = _get_numbers(fields, keys)
    if not numbers.any():
        return None
    if len(numbers) != shape[0] * shape[1]:
        name = next(key for key in keys if key in fields)
        raise ValueError(f"{name} has {len(numbers)} values; expected {shape[0] * shape[1]}")
    return numbers.reshape(shape)
