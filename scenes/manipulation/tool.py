"""The geometry of an arm's hand or flange, measured from its links."""

import itertools
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from orec_sim.clouds.geometry.transforms import invert_pose, transform_points
from orec_sim.contracts import Array

from ..robots.arm import Arm

_TIP_DEPTH = 0.003  # metres behind the foremost vertex, within which vertices are the tip
_PAD_LENGTH = 0.018  # metres
_MIN_PARALLEL_COSINE = 0.99
_MIN_ROLL_JOINT_COSINE = 0.5  # between the last joint's axis and the optical axis


class Gripper(NamedTuple):
    """Two fingers that slide apart along the tool's y axis. Lengths are in metres."""

    joints: tuple[int, int]  # also the indices of the finger links
    max_opening: float
    finger_length: float  # from the palm to the tip
    pad_half_width: float  # along x
    palm_half_size: tuple[float, float]  # along x and y


class Tool(NamedTuple):
    """The links beyond an arm's last joint. Their frame is at their tip, and z points forward."""

    pose: Array  # (4, 4) in the world, in the configuration in which it was measured
    link_indices: list[int]
    gripper: Gripper | None
    flange_radius: float  # metres, of the flat end of a tool without fingers


def measure_tool(arm: Arm) -> Tool:
    """Find the tool frame of `arm`, and its parallel gripper if it has one."""
    chain = arm.chain
    last_joint = chain.joint_indices[-1]
    link_indices = chain.list_subtree(last_joint)
    vertices = {
        index: transform_points(chain.get_link_pose(index), chain.models[name].hull_vertices)
        for index in link_indices
        if (name := chain.link_names[index]) in chain.models
    }
    pose = arm.get_camera_pose()
    joint_axis = chain.get_rotation_axis(last_joint)
    cosine = joint_axis @ pose[:3, 2]
    forward = np.sign(cosine) * joint_axis if abs(cosine) > _MIN_ROLL_JOINT_COSINE else pose[:3, 2]
    fingers = _find_fingers(arm, vertices)
    x_axis = np.cross(chain.get_joint_axis(fingers[0]) if fingers else pose[:3, 1], forward)
    x_axis /= np.linalg.norm(x_axis)
    pose[:3, :3] = np.column_stack([x_axis, np.cross(forward, x_axis), forward])
    flange_radius = 0.0
    if vertices:
        points = np.concatenate([vertices[index] for index in fingers or vertices])
        points = transform_points(invert_pose(pose), points)
        tip = points[points[:, 2] > points[:, 2].max() - _TIP_DEPTH]
        center = (tip.min(axis=0) + tip.max(axis=0)) / 2
        pose[:3, 3] = transform_points(pose, np.array([*center[:2], tip[:, 2].max()]))
        flange_radius = 0 if fingers else np.ptp(tip[:, :2], axis=0).max() / 2
    gripper = _measure_gripper(arm, fingers, vertices, pose) if fingers else None
    return Tool(pose=pose, link_indices=link_indices, gripper=gripper, flange_radius=flange_radius)


def _find_fingers(arm: Arm, vertices: Mapping[int, Array]) -> tuple[int, int] | None:
    """Find two prismatic joints that are closed at 0, and move their links in opposite ways."""
    chain = arm.chain
    sliders = [
        index
        for index in chain.movable_joint_indices.values()
        if index in vertices
        and index not in chain.joint_indices
        and not chain.get_rotation_axis(index).any()
        and abs(chain.limits[index][0]) < _TIP_DEPTH
    ]
    for first, second in itertools.combinations(sliders, 2):
        axis = chain.get_joint_axis(first)
        separation = vertices[first].mean(axis=0) - vertices[second].mean(axis=0)
        if axis @ chain.get_joint_axis(second) < -_MIN_PARALLEL_COSINE and axis @ separation > 0:
            return first, second
    return None


def _measure_gripper(
    arm: Arm, fingers: tuple[int, int], vertices: Mapping[int, Array], tool_pose: Array
) -> Gripper:
    to_tool = invert_pose(tool_pose)
    points = {index: transform_points(to_tool, link) for index, link in vertices.items()}
    finger = points[fingers[0]]
    palms = [link for index, link in points.items() if index not in fingers]
    palm = max(palms, key=lambda link: link[:, 2].max(), default=finger[[finger[:, 2].argmin()]])
    half_x, half_y, _ = np.abs(palm).max(axis=0)
    return Gripper(
        joints=fingers,
        max_opening=2 * min(arm.chain.limits[index][1] for index in fingers),
        finger_length=-palm[:, 2].max(),
        pad_half_width=np.abs(finger[finger[:, 2] > -_PAD_LENGTH, 0]).max(),
        palm_half_size=(half_x, half_y),
    )
