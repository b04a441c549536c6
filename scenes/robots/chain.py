"""Forward kinematics of a robot's links and joints, computed by PyBullet."""

import math
import re
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from orec_sim.clouds.geometry.transforms import Vector, compute_pose_entries, pose_from_quaternion
from orec_sim.contracts import Array
from orec_sim.errors import OrecError
from orec_sim.utils.names import match_name

from ..simulation.bullet_client import BulletClient, suppress_native_output
from .description import RobotDescription

# The pose of an optical frame in a ROS body frame, which has x forward and z up.
BODY_TO_OPTICAL = np.array([[0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1.0]])
_CAMERA_LINK_PATTERNS = ("depth_optical", "optical", "tool0$", "_hand$", "_link8$")  # by priority
_LIMIT_TOLERANCE = 1e-6


class _Joint(NamedTuple):
    """A PyBullet joint, which has the same index as its child link."""

    link_index: int
    name: str
    joint_type: int
    limits: tuple[float, float]
    link_name: str
    axis: Array
    parent_index: int  # of a link, or -1 for the base

    @classmethod
    def from_info(cls, info: tuple[Any, ...]) -> _Joint:
        """Convert a result of `getJointInfo`."""
        index, name, joint_type, *_, lower, upper, _, _, link_name, axis, _, _, parent_index = info
        return cls(
            link_index=index,
            name=name.decode(),
            joint_type=joint_type,
            limits=(lower, upper) if lower < upper else (-np.inf, np.inf),  # (0, -1) is unlimited
            link_name=link_name.decode(),
            axis=np.array(axis),
            parent_index=parent_index,
        )


class KinematicChain:
    """A robot's kinematic tree, and the chain from its base to its camera link.

    Joint positions are in radians, or in metres for prismatic joints.

    Args:
        description: The robot.
        camera_link: The name of the link that carries the camera. By default it is inferred.
        scale: The factor on the robot's size.

    Attributes:
        client: The PyBullet client, which holds only this robot.
        models: The model of each link that has geometry, by its name.
        link_names: The name of each link but the base, by its index, which is also its joint's.
        limits: The lower and upper limit of each movable joint, by its index.

    Raises:
        OrecError: PyBullet cannot load the robot, or the camera link is not found.
    """

    def __init__(
        self, description: RobotDescription, camera_link: str | None, scale: float = 1
    ) -> None:
        client = BulletClient()
        self.client = client
        self.description = description
        try:
            text = description.create_kinematic_urdf()
            self.body_id = load_urdf(client, text, globalScaling=scale)
        except client.error:
            raise OrecError(
                f"{description.path}: PyBullet cannot parse its joints. Check their <axis>, "
                "<limit> and <dynamics> elements"
            ) from None
        self.models = description.load_link_models(scale)
        self._mimic_joints = description.get_mimic_joints()
        indices = range(client.getNumJoints(self.body_id))
        tree = [_Joint.from_info(client.getJointInfo(self.body_id, index)) for index in indices]
        self._tree = tree
        self.link_names = [joint.link_name for joint in tree]
        self._base_name = client.getBodyInfo(self.body_id)[0].decode()
        camera_link = _select_camera_link(camera_link, self.link_names, description.path)
        self.camera_link_index = self.link_names.index(camera_link)
        self.path_link_indices = _list_path_indices(
            self.camera_link_index, tree
        )  # from the base to the camera link
        movable_joints = [joint for joint in tree if joint.joint_type != client.JOINT_FIXED]
        self.movable_joint_indices = {joint.name: joint.link_index for joint in movable_joints}
        self._locked_positions = description.get_locked_positions(scale)
        self._joint_names = [
            joint.name
            for joint in tree
            if joint.name in self.movable_joint_indices | self._locked_positions
        ]
        self.limits = {joint.link_index: joint.limits for joint in movable_joints}
        self._rotation_axes = {
            joint.link_index: joint.axis
            for joint in movable_joints
            if joint.joint_type == client.JOINT_REVOLUTE
        }
        # The chain: the movable joints between the base and the camera link, and their limits.
        self.joint_indices = [index for index in self.path_link_indices if index in self.limits]
        self.lower_limits, self.upper_limits = np.reshape(
            [self.limits[i] for i in self.joint_indices], (-1, 2)
        ).T
        self.set_base(np.zeros(3))
        self.set_joint_positions(self._locked_positions)  # moves the joints that mimic them
        self.declared_mount = self._find_declared_mount(tree)
        is_camera = self.declared_mount is not None or "cam" in camera_link.lower()
        # The links of a hand or a flange that substitutes for a camera, with their descendants.
        has_hand = self.joint_indices and not is_camera
        hand_indices = self.list_subtree(self.joint_indices[-1]) if has_hand else []
        self.hand_link_names = {self.link_names[index] for index in hand_indices}

    def list_subtree(self, link_index: int) -> list[int]:
        """Return `link_index` and the indices of its descendants."""
        indices = [link_index]
        for joint in self._tree:  # Parents precede their children.
            if joint.parent_index in indices:
                indices.append(joint.link_index)
        return indices

    def get_link_pose(self, link_index: int | None = None) -> Array:
        """Return the (4, 4) world pose of a link, by default of the camera link."""
        state = self.client.getLinkState(
            self.body_id,
            self.camera_link_index if link_index is None else link_index,
            computeForwardKinematics=True,
        )
        return pose_from_quaternion(*state[:2])

    def get_link_poses(self) -> dict[str, Array]:
        """Return the (4, 4) world pose of every link, including the base, by its name."""
        states = self.client.getLinkStates(
            self.body_id, range(len(self.link_names)), computeForwardKinematics=True
        )
        entries = [compute_pose_entries(*state[:2]) for state in states]
        poses = np.array(entries).reshape(-1, 4, 4)
        return {self._base_name: self._base_pose} | dict(zip(self.link_names, poses, strict=True))

    def get_rotation_axis(self, joint_index: int) -> Array:
        """Return the (3,) rotation axis of a joint in the world, or zeros if it is prismatic."""
        return self.get_link_pose(joint_index)[:3, :3] @ self._rotation_axes.get(
            joint_index, np.zeros(3)
        )

    def get_joint_axis(self, joint_index: int) -> Array:
        """Return the (3,) unit axis of a revolute or prismatic joint in the world."""
        axis = self.get_link_pose(joint_index)[:3, :3] @ self._tree[joint_index].axis
        return axis / np.linalg.norm(axis)

    def get_movable_positions(self) -> dict[int, float]:
        """Return the position of every movable joint, by its index."""
        return {index: self.client.getJointState(self.body_id, index)[0] for index in self.limits}

    def get_chain_positions(self) -> Array:
        """Return the (joint count,) positions of the chain's joints."""
        positions = self.get_movable_positions()
        return np.array([positions[index] for index in self.joint_indices])

    def set_chain_positions(self, positions: Vector) -> Array:
        """Set the chain's joints to (joint count,) `positions`, and return those within limits."""
        clipped_positions = np.minimum(np.maximum(positions, self.lower_limits), self.upper_limits)
        self._reset_joints(self.joint_indices, clipped_positions.tolist())
        return clipped_positions

    def set_base(self, position: Array, yaw: float = 0) -> None:
        """Move the base to a (3,) `position` in metres, with a `yaw` in radians."""
        quaternion = (0, 0, math.sin(yaw / 2), math.cos(yaw / 2))
        self.base = (position, yaw)
        self._base_pose = pose_from_quaternion(position, quaternion)
        self.client.resetBasePositionAndOrientation(self.body_id, position, quaternion)

    def get_joint_positions(self) -> dict[str, float]:
        """Return the position of every joint that is not fixed and mimics no other."""
        positions = self._locked_positions | {
            name: self.client.getJointState(self.body_id, index)[0]
            for name, index in self.movable_joint_indices.items()
        }
        return {
            name: positions[name] for name in self._joint_names if name not in self._mimic_joints
        }

    def set_joint_positions(self, positions: Mapping[str, float]) -> None:
        """Set joints by their names, and the joints that mimic them. Limits are not checked."""
        indices = self.movable_joint_indices
        targets = {
            indices[name]: position
            for name, position in positions.items()
            if name not in self._locked_positions
        }
        for name, mimic in self._mimic_joints.items():
            if mimic.source_joint in positions and name in indices:
                source_position = positions[mimic.source_joint]
                targets[indices[name]] = source_position * mimic.multiplier + mimic.offset
        self._reset_joints(list(targets), targets.values())

    def require_within_limits(self, positions: Mapping[str, float]) -> None:
        """Raise `OrecError` if any of the named joint positions is outside its limits."""
        for name, position in positions.items():
            if name in self._locked_positions:
                locked_position = self._locked_positions[name]
                if abs(position - locked_position) > _LIMIT_TOLERANCE:
                    raise OrecError(
                        f"{name} is locked at {locked_position:.4g} by its equal limits, "
                        f"got {position:.4g}"
                    )
                continue
            lower, upper = self.limits[self.movable_joint_indices[name]]
            if not lower - _LIMIT_TOLERANCE <= position <= upper + _LIMIT_TOLERANCE:
                raise OrecError(f"{name} goes from {lower:.4g} to {upper:.4g}, got {position:.4g}")

    def _reset_joints(self, indices: list[int], positions: Iterable[float]) -> None:
        if indices:  # One call for all joints takes as long as a call for one.
            rows = [[position] for position in positions]
            self.client.resetJointStatesMultiDof(self.body_id, indices, rows)

    def _find_declared_mount(self, tree: list[_Joint]) -> Array | None:
        """Return the camera's (4, 4) pose on its link, if the URDF shows the link's convention."""
        if "optical" in self.link_names[self.camera_link_index].lower():
            return np.eye(4)
        for joint in tree:
            if (
                joint.parent_index == self.camera_link_index
                and joint.joint_type == self.client.JOINT_FIXED
            ):
                rotation = (
                    self.get_link_pose()[:3, :3].T @ self.get_link_pose(joint.link_index)[:3, :3]
                )
                if np.allclose(rotation, BODY_TO_OPTICAL[:3, :3], atol=0.01):
                    return BODY_TO_OPTICAL
        return None


def load_urdf(client: BulletClient, text: str, **options: Any) -> int:
    """Load a robot with a fixed base from ElementTree's `text`, with `options` for `loadURDF`."""
    # PyBullet reads files only.
    with tempfile.TemporaryDirectory() as directory, suppress_native_output():
        path = Path(directory, "robot.urdf")
        # Its parser breaks lines at 8,191 bytes. ElementTree escapes every other ">".
        path.write_text(text.replace(">", ">\n"), "utf-8")
        return int(client.loadURDF(str(path), useFixedBase=True, **options))


def _select_camera_link(requested: str | None, link_names: list[str], urdf_path: Path) -> str:
    if requested in link_names:
        return requested
    if requested is not None:
        return match_name(requested, link_names, "camera link")
    for pattern in _CAMERA_LINK_PATTERNS:
        for name in link_names:
            if re.search(pattern, name):
                return name
    raise OrecError(
        f"{urdf_path}: set `camera_link` to the link of the camera. Links: {', '.join(link_names)}"
    )


def _list_path_indices(link_index: int, tree: list[_Joint]) -> list[int]:
    """Return the indices of the links from the base, exclusive, to `link_index`, inclusive."""
    if link_index < 0:
        return []
    return [*_list_path_indices(tree[link_index].parent_index, tree), link_index]
