"""Candidate grasps of a parallel gripper, from points on the surface of an object."""

import itertools
from typing import NamedTuple

import numpy as np

from orec_sim.contracts import Array
from orec_sim.utils.jit import kernel

from ..objects.model import Model
from ..objects.modelling import rotation_from_degrees
from .tool import Gripper

_POINT_COUNT = 3000
_ANCHOR_COUNT = 80
_GRASPS_PER_ORIENTATION = 3
_YAW_STEP = 15  # degrees
_PITCHES = (0, 25, -25, 50, -50, 80, -80)  # degrees about the closing axis
_ROLLS = (30, -30)  # degrees by which the closing axis is tilted, for sloping rims
_MAX_APPROACH_TO_BASE = 0.3  # the component of the approach direction towards the arm's base
_MAX_SLOPE = 0.7  # of the surface under the pads; friction holds up to 1
# Metres.
_SUPPORT_CLEARANCE = 0.002
_PALM_CLEARANCE = 0.005
_OPENING_CLEARANCE = 0.012  # on each side
_FINGER_THICKNESS = 0.016
_PAD_DEPTH = 0.012  # from the tip to the middle of the pad
_SLOPE_BASELINE = 0.01
_THIN_WALL_WINDOW = 0.02
_MIN_OVERLAP = 0.003  # of the fingers with the object
_FULL_OVERLAP = 0.02
_MIN_SEPARATION = 0.015  # between grasps of one orientation
# Costs, relative to that of a slope of 1.
_COST_PER_RADIAN = 0.25  # of tilt from the vertical
_COST_PER_LEVER_METRE = 6  # horizontally, to the centre of mass
_COST_PER_OVERLAP_METRE = 12
_TIGHT_FIT_COST = 0.1


class Grasp(NamedTuple):
    """A pose of the tool from which closing the fingers should hold an object."""

    cost: float
    pose: Array  # (4, 4) in the world
    opening: float  # metres between the fingers during the approach


def sample_surface(model: Model, is_convex: bool) -> Array:
    """Return (N, 3) uniform points on `model`, or on its hull if `is_convex`, in its frame."""
    import trimesh

    mesh = (
        trimesh.convex.convex_hull(model.hull_vertices)
        if is_convex
        else trimesh.Trimesh(model.vertices, model.faces, process=False)
    )
    return np.asarray(trimesh.sample.sample_surface(mesh, _POINT_COUNT, seed=0)[0])


def find_grasps(points: Array, center_of_mass: Array, gripper: Gripper, base: Array) -> list[Grasp]:
    """Find grasps of an object, the most promising first. Other bodies are not considered.

    Args:
        points: (N, 3) points on its surface in the world, in random order.
        center_of_mass: Its (3,) centre of mass.
        gripper: The gripper.
        base: The (3,) position of the arm's base.
    """
    nearest = np.argsort(np.linalg.norm((points - center_of_mass)[:, :2], axis=1))
    anchors = np.vstack([center_of_mass, points[nearest[:400:20]], points[:_ANCHOR_COUNT]])
    outward = (center_of_mass - base) * [1, 1, 0]
    grasps = []
    for rotation in _list_rotations(points):
        if rotation[:, 2] @ outward >= -_MAX_APPROACH_TO_BASE * np.linalg.norm(outward):
            grasps += _find_grasps_at_rotation(points, anchors, rotation, gripper)
    return sorted(grasps, key=lambda grasp: grasp.cost)


def _list_rotations(points: Array) -> list[Array]:
    """List (3, 3) tool rotations, of which one closes across the narrowest horizontal width."""
    yaws = np.radians(np.arange(0, 180, 2))
    widths = np.ptp(points[:, :2] @ np.array([np.sin(yaws), -np.cos(yaws)]), axis=0)
    first_yaw = np.degrees(yaws[widths.argmin()])
    tilts = [*((0, pitch) for pitch in _PITCHES), *((roll, 0) for roll in _ROLLS)]
    return [
        rotation_from_degrees(np.array([180 + roll, pitch, first_yaw + yaw]))
        for (roll, pitch), yaw in itertools.product(tilts, range(0, 180, _YAW_STEP))
    ]


def _find_grasps_at_rotation(
    points: Array, anchors: Array, rotation: Array, gripper: Gripper
) -> list[Grasp]:
    """Return the best few grasps near `anchors`, of which the first is the centre of mass."""
    up = rotation[2]  # in the tool frame
    center_of_mass = anchors[0]
    finger_half_span = gripper.max_opening / 2 + _FINGER_THICKNESS
    finger_drop = abs(up[0]) * gripper.pad_half_width + abs(up[1]) * finger_half_span / 2
    heights = anchors[:, 2] - points[:, 2].min() - _SUPPORT_CLEARANCE - finger_drop
    tips = anchors @ rotation
    tips[:, 2] += np.minimum(heights / -up[2], _PAD_DEPTH)
    windows = np.repeat([gripper.max_opening, _THIN_WALL_WINDOW], len(tips))
    tips = np.tile(tips, (2, 1))
    local_points = points @ rotation
    widths, slopes, overlaps = _measure_sections(
        local_points[np.argsort(local_points[:, 0])],
        tips,
        windows,
        gripper.pad_half_width,
        gripper.finger_length - _PALM_CLEARANCE,
        *gripper.palm_half_size,
    )
    positions = tips @ rotation.T
    openings = widths + 2 * _OPENING_CLEARANCE
    costs = (
        slopes
        + _COST_PER_RADIAN * np.arccos(min(-up[2], 1))
        + _COST_PER_LEVER_METRE * np.linalg.norm((positions - center_of_mass)[:, :2], axis=1)
        + _COST_PER_OVERLAP_METRE * np.maximum(_FULL_OVERLAP - overlaps, 0)
        + _TIGHT_FIT_COST * (widths > gripper.max_opening - _OPENING_CLEARANCE)
    )
    is_valid = (widths < gripper.max_opening) & (slopes < _MAX_SLOPE) & (overlaps > _MIN_OVERLAP)
    grasps: list[Grasp] = []
    while is_valid.any() and len(grasps) < _GRASPS_PER_ORIENTATION:
        best = np.where(is_valid, costs, np.inf).argmin()
        pose = np.eye(4)
        pose[:3] = np.column_stack([rotation, positions[best]])
        opening = min(openings[best], gripper.max_opening)
        grasps.append(Grasp(cost=costs[best], pose=pose, opening=opening))
        is_valid &= np.linalg.norm(positions - positions[best], axis=1) > _MIN_SEPARATION
    return grasps


@kernel
def _measure_sections(
    points: Array,
    tips: Array,
    windows: Array,
    pad_half_width: float,
    max_overlap: float,
    palm_half_x: float,
    palm_half_y: float,
) -> tuple[Array, Array, Array]:
    """Measure the part of an object between the fingers, for each of K tip positions.

    Args:
        points: The (N, 3) surface points along the tool's axes, sorted by x.
        tips: The (K, 3) positions. Each is moved back until the palm is clear, and is centred in y.
        windows: (K,) distances in y, within which points count as between the fingers.
        pad_half_width: Half of a finger's size in x.
        max_overlap: The distance from the tip to the nearest point that the palm allows.
        palm_half_x: Half of the palm's size in x.
        palm_half_y: Half of the palm's size in y.

    Returns:
        (K,) widths in y, infinite if a finger has no room; (K,) rates at which the half width
        grows just outside the pads; and (K,) lengths by which the fingers overlap the object.
    """
    widths = np.zeros(len(tips))
    slopes = np.zeros(len(tips))
    overlaps = np.zeros(len(tips))
    for k in range(len(tips)):
        tip_x = tips[k, 0]
        tip_y = tips[k, 1]
        tip_z = tips[k, 2]
        for i in range(len(points)):
            if points[i, 0] > tip_x + palm_half_x:
                break
            if points[i, 0] > tip_x - palm_half_x and abs(points[i, 1] - tip_y) < palm_half_y:
                tip_z = min(tip_z, points[i, 2] + max_overlap)
        low = outer_low = next_high = np.inf
        high = outer_high = next_low = -np.inf
        for i in range(len(points)):
            if points[i, 0] > tip_x + pad_half_width + _SLOPE_BASELINE:
                break
            x = abs(points[i, 0] - tip_x) - pad_half_width
            y = points[i, 1] - tip_y
            z = points[i, 2] - tip_z
            if max(x, z) > _SLOPE_BASELINE:
                continue
            if abs(y) < windows[k] + _SLOPE_BASELINE:
                outer_low = min(outer_low, y)
                outer_high = max(outer_high, y)
            if max(x, z) > 0:
                continue
            if abs(y) < windows[k]:
                low = min(low, y)
                high = max(high, y)
                overlaps[k] = max(overlaps[k], -z)
            elif y > 0:
                next_high = min(next_high, y)
            else:
                next_low = max(next_low, y)
        widths[k] = np.inf
        if low <= high and min(next_high - high, low - next_low) > _FINGER_THICKNESS:
            widths[k] = high - low
            slopes[k] = (outer_high - outer_low - widths[k]) / (2 * _SLOPE_BASELINE)
            tips[k, 1] += (low + high) / 2
            tips[k, 2] = tip_z
    return widths, slopes, overlaps
