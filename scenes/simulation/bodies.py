"""Posed models, and the computation of poses at which to add them to a scene."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from orec_sim.clouds.geometry.transforms import (
    pose_from_quaternion,
    transform_points,
    validate_pose,
)
from orec_sim.contracts import Array
from orec_sim.utils.jit import Int, inline, kernel

from ..objects.model import Model

_SEPARATING_AXIS_COUNT = 24
_SLIDE_STEP = 0.005  # metres
_MAX_SLIDE = 3
_SLIDE_CLEARANCE = 0.004


class Body(NamedTuple):
    """A model with a pose."""

    model: Model
    pose: Array  # (4, 4) transform from the model frame to the world frame

    @property
    def hull_vertices(self) -> Array:
        """The (N, 3) vertices of the approximate convex hull, in the world frame."""
        return transform_points(self.pose, self.model.hull_vertices)


@dataclass(eq=False)
class SceneObject:
    """An object in a `Simulator`. Assign to `pose` to move it."""

    id: int  #: its value in a frame's mask
    category: str
    instance: str  #: the name of the individual object, such as mug_3
    model: Model
    pose: Array  #: (4, 4) transform from the model frame to the world frame
    fixed: bool = False  #: whether it is static in the physics simulation

    def __setattr__(self, name: str, value: Any) -> None:
        # The pose is read-only: an in-place change would go undetected, and alter captured frames.
        super().__setattr__(name, validate_pose(value) if name == "pose" else value)

    def __repr__(self) -> str:
        return f"<{self.instance}, id {self.id}, at {self.position.round(3).tolist()}>"

    @property
    def body(self) -> Body:
        """The model at its current pose."""
        return Body(model=self.model, pose=self.pose)

    @property
    def bounds(self) -> Array:
        """The (2, 3) minimum and maximum corners of the axis-aligned bounding box, in metres."""
        return _compute_bounds(self.model.vertices, self.pose.copy())

    @property
    def position(self) -> Array:
        """The (3,) centre of `bounds`."""
        low, high = self.bounds
        return (low + high) / 2


@dataclass(eq=False, repr=False)
class Furniture(SceneObject):
    """A static body that supports and occludes objects, but is never a label or a view."""

    model_levels: tuple[float, ...] = ()  #: `levels` in the model frame

    @property
    def levels(self) -> list[float]:
        """The z of each board of a shelf, lowest first, or of a bin's bottom. A file has none."""
        return [float(self.pose[2] @ [0, 0, level, 1]) for level in self.model_levels]

    @property
    def default_site(self) -> Array:
        """The (3,) centre of its middle level, for `drop`. For a file, z is infinite."""
        levels = self.levels
        return np.append(self.position[:2], levels[(len(levels) - 1) // 2] if levels else np.inf)


def sample_orientation(model: Model, rng: np.random.Generator, upright: bool = False) -> Array:
    """Sample the (4, 4) rotation with which an object is dropped.

    If `upright` is set, or else with `model.upright_probability`, it is a random yaw with a slight
    tilt. Otherwise it is uniform over all rotations.
    """
    if upright or rng.random() < model.upright_probability:
        half_yaw = math.pi * rng.random()
        x, y = rng.standard_normal(2).tolist()
        quaternion = [0.01 * x, 0.01 * y, math.sin(half_yaw), math.cos(half_yaw)]
    else:
        quaternion = rng.standard_normal(4).tolist()
    return pose_from_quaternion((0, 0, 0), quaternion)


def compute_placement(model: Model, orientation: Array, x: float, y: float, z: float) -> Array:
    """Compute the pose that centres the bounding box over (`x`, `y`), with its bottom at `z`.

    Returns:
        A copy of the (4, 4) `orientation`, with its translation set.
    """
    pose = orientation.astype(float, order="C")
    pose[:3, 3] = 0
    low, high = _compute_bounds(model.vertices, pose).tolist()
    pose[:3, 3] = x - (low[0] + high[0]) / 2, y - (low[1] + high[1]) / 2, z - low[2]
    return pose


@kernel
def _compute_bounds(vertices: Array, pose: Array) -> Array:
    """Return the (2, 3) minimum and maximum of the (N, 3) `vertices` at the (4, 4) `pose`."""
    bounds = np.empty((2, 3))
    coordinates = vertices.reshape(-1)
    for axis in range(3):
        x, y, z, offset = pose[axis, 0], pose[axis, 1], pose[axis, 2], pose[axis, 3]
        # Unlike those of floats, the minimum and the maximum of integers vectorize.
        low = _to_ordered_bits(np.float64(np.inf).view(np.int64))
        high = _to_ordered_bits(np.float64(-np.inf).view(np.int64))
        for i in range(len(vertices)):
            value = x * coordinates[3 * i] + y * coordinates[3 * i + 1] + z * coordinates[3 * i + 2]
            bits = _to_ordered_bits(np.float64(value).view(np.int64))
            low = min(low, bits)
            high = max(high, bits)
        bounds[0, axis] = np.int64(_to_ordered_bits(low)).view(np.float64) + offset
        bounds[1, axis] = np.int64(_to_ordered_bits(high)).view(np.float64) + offset
    return bounds


@inline
def _to_ordered_bits(bits: Int) -> Int:
    """Map the int64 bits of a float so that they order as the float does. This is an involution."""
    return np.int64(bits ^ (bits >> 63 & 0x7FFF_FFFF_FFFF_FFFF))


def slide_until_clear(body: Body, obstacles: Sequence[Body], heading: float) -> Array:
    """Translate `body` horizontally until its footprint is separated from that of each obstacle.

    Args:
        body: The body at its initial pose.
        obstacles: At least one other body.
        heading: The direction of the translation, in radians from the x axis.

    Returns:
        The new (4, 4) pose.
    """
    angles = np.linspace(0, 2 * np.pi, _SEPARATING_AXIS_COUNT, endpoint=False)
    axes = np.column_stack([np.cos(angles), np.sin(angles)])
    body_minima = (body.hull_vertices[:, :2] @ axes.T).min(axis=0)
    obstacle_maxima = np.array(
        [(obstacle.hull_vertices[:, :2] @ axes.T).max(axis=0) for obstacle in obstacles]
    )
    offsets = np.arange(0, _MAX_SLIDE, _SLIDE_STEP)[:, None] * [np.cos(heading), np.sin(heading)]
    gaps = (body_minima + offsets @ axes.T)[:, None] - obstacle_maxima  # (offset, obstacle, axis)
    pose = body.pose.copy()
    pose[:2, 3] += offsets[(gaps.max(axis=2) > _SLIDE_CLEARANCE).all(axis=1).argmax()]
    return pose
