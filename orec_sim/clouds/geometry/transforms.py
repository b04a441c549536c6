"""Rigid poses as 4 × 4 matrices. Quaternions are (x, y, z, w), as in PyBullet and ROS."""

import math
import operator
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from orec_sim.contracts import Array
from orec_sim.errors import OrecError

Vector = Sequence[float] | Array
_RIGIDITY_TOLERANCE = 2e-3


def pose_from_quaternion(position: Vector, quaternion: Vector) -> Array:
    """Build a (4, 4) pose from a position and an (x, y, z, w) quaternion of any norm."""
    return np.array(compute_pose_entries(position, quaternion), float).reshape(4, 4)


def compute_pose_entries(position: Vector, quaternion: Vector) -> tuple[float, ...]:
    """Return the 16 entries of `pose_from_quaternion`, row by row."""
    x, y, z, w = quaternion
    s = 2 / (x * x + y * y + z * z + w * w or 1)
    return (
        *(1 - s * (y * y + z * z), s * (x * y - z * w), s * (x * z + y * w), position[0]),
        *(s * (x * y + z * w), 1 - s * (x * x + z * z), s * (y * z - x * w), position[1]),
        *(s * (x * z - y * w), s * (y * z + x * w), 1 - s * (x * x + y * y), position[2]),
        *(0.0, 0.0, 0.0, 1.0),
    )


def create_planar_pose(x: float, y: float, heading: float) -> Array:
    """Build the (4, 4) pose at (x, y, 0), rotated by `heading` radians about z."""
    return pose_from_quaternion((x, y, 0), (0, 0, math.sin(heading / 2), math.cos(heading / 2)))


def quaternion_from_pose(pose: Array) -> Array:
    """Return the rotation of a (4, 4) pose as an (x, y, z, w) unit quaternion."""
    return np.array(_compute_quaternion(pose.tolist()))


def _compute_quaternion(rows: list[list[float]]) -> list[float]:
    """Work on Python's floats, which is several times faster than NumPy for one small matrix."""
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = rows[0][:3], rows[1][:3], rows[2][:3]
    # Every row of 4 q qᵀ is a multiple of q. The row with the largest diagonal is most accurate.
    diagonal = (1 + xx - yy - zz, 1 - xx + yy - zz, 1 - xx - yy + zz, 1 + xx + yy + zz)
    row = (
        (diagonal[0], xy + yx, xz + zx, zy - yz),
        (xy + yx, diagonal[1], yz + zy, xz - zx),
        (xz + zx, yz + zy, diagonal[2], yx - xy),
        (zy - yz, xz - zx, yx - xy, diagonal[3]),
    )[diagonal.index(max(diagonal))]
    norm = math.hypot(*row)
    return [value / norm for value in row]


def validate_pose(value: Any) -> Array:
    """Validate a user-supplied pose and return a read-only (4, 4) copy.

    Raises:
        OrecError: `value` is not a finite 4 × 4 matrix, or it scales, shears or mirrors.
    """
    pose = validate_numbers(value, [(4, 4)], "a pose is a 4 x 4 matrix")
    rows = pose.tolist()
    rigid_entries = compute_pose_entries([row[3] for row in rows], _compute_quaternion(rows))
    errors = map(operator.sub, rigid_entries, pose.ravel().tolist(), strict=True)
    if max(map(abs, errors)) > _RIGIDITY_TOLERANCE:
        raise OrecError(
            f"a pose is a rotation and a shift, with a last row of 0 0 0 1, not\n{pose}"
        )
    pose.flags.writeable = False
    return pose


def validate_numbers(value: Any, shapes: Sequence[tuple[int, ...]], expected: str) -> Array:
    """Validate user-supplied numbers and return a float64 copy.

    Args:
        value: Anything convertible to an array.
        shapes: The accepted array shapes.
        expected: The start of the error message, which states what is expected.

    Raises:
        OrecError: `value` is not numeric, is not finite or has another shape.
    """
    with suppress(TypeError, ValueError):
        numbers = np.array(value, float)
        if numbers.shape in shapes and all(map(math.isfinite, numbers.ravel().tolist())):
            return numbers
    raise OrecError(f"{expected}, not {value!r}")


def invert_pose(pose: Array) -> Array:
    """Invert a rigid (4, 4) pose."""
    (xx, xy, xz, x), (yx, yy, yz, y), (zx, zy, zz, z) = pose[:3].tolist()
    return np.array(
        [
            [xx, yx, zx, -(xx * x + yx * y + zx * z)],
            [xy, yy, zy, -(xy * x + yy * y + zy * z)],
            [xz, yz, zz, -(xz * x + yz * y + zz * z)],
            [0.0, 0.0, 0.0, 1.0],
        ]
    )


def transform_points(pose: Array, points: Array) -> Array:
    """Apply a (4, 4) pose to (..., 3) points."""
    return points @ pose[:3, :3].T + pose[:3, 3]


def look_at(eye: Array, target: Array) -> Array:
    """Build the (4, 4) pose of an upright camera at `eye` that points at `target`.

    The camera has x right, y down and z forward. The world has z up.
    """
    offset = (target - eye).tolist()
    distance = math.hypot(*offset) or math.nan
    x, y, z = (value / distance for value in offset)
    xy_length = math.hypot(x, y)
    right_x, right_y = (y / xy_length, -x / xy_length) if xy_length > 1e-9 else (1.0, 0.0)
    return np.array(
        [
            [right_x, -z * right_y, x, eye[0]],
            [right_y, z * right_x, y, eye[1]],
            [0.0, -xy_length, z, eye[2]],
            [0.0, 0.0, 0.0, 1.0],
        ]
    )
