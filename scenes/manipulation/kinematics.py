"""Forward and inverse kinematics of an arm, for many configurations at once."""

from typing import NamedTuple

import numpy as np

from orec_sim.contracts import Array

from ..robots.chain import KinematicChain

_POSITION_TOLERANCE = 5e-4  # metres
_ROTATION_TOLERANCE = 5e-3  # radians
_ROTATION_WEIGHT = 0.3  # metres per radian
_MAX_POSITION_STEP = 0.15  # metres
_MAX_JOINT_STEP = 0.4  # radians
_DAMPING = 0.02
_LIMIT_MARGIN = 0.01  # of a joint's range, at most of 1 radian or metre
_CENTERING_GAIN = 0.1


class IkSolutions(NamedTuple):
    """The results of B inverse kinematics problems."""

    configurations: Array  # (B, joint count)
    errors: Array  # (B,) in multiples of the tolerance, so that a solution has less than 1


class ArmKinematics:
    """The map from the joints of a chain to the pose of its tool, as a product of exponentials.

    Args:
        chain: The arm, in its current configuration.
        tool_pose: The current (4, 4) pose of the tool frame in the world.
    """

    def __init__(self, chain: KinematicChain, tool_pose: Array) -> None:
        joints = chain.joint_indices
        self._reference = chain.get_chain_positions()
        self._tool_pose = tool_pose
        self._axes = np.array([chain.get_joint_axis(joint) for joint in joints])
        self._origins = np.array([chain.get_link_pose(joint)[:3, 3] for joint in joints])
        self._is_revolute = np.array([chain.get_rotation_axis(joint).any() for joint in joints])
        rotation_axes = self._axes * self._is_revolute[:, None]
        self._twists = np.zeros((len(joints), 4, 4))
        self._twists[:, :3, :3] = np.cross(np.eye(3), rotation_axes[:, None])
        self._twists[:, :3, 3] = np.where(
            self._is_revolute[:, None], np.cross(self._origins, self._axes), self._axes
        )
        self._squared_twists = self._twists @ self._twists
        margins = _LIMIT_MARGIN * np.minimum(chain.upper_limits - chain.lower_limits, 1)
        self.lower_limits = chain.lower_limits + margins
        self.upper_limits = chain.upper_limits - margins
        # A joint without limits is sampled within one turn around its current position.
        center = self._reference.clip(self.lower_limits, self.upper_limits)
        is_limited = self.upper_limits - self.lower_limits < 2 * np.pi
        self.sample_bounds = (
            np.where(is_limited, self.lower_limits, np.maximum(center - np.pi, self.lower_limits)),
            np.where(is_limited, self.upper_limits, np.minimum(center + np.pi, self.upper_limits)),
        )

    def compute_tool_poses(self, configurations: Array) -> Array:
        """Return the (B, 4, 4) tool poses of (B, joint count) `configurations`."""
        return self._compute_motions(configurations)[:, -1] @ self._tool_pose

    def compute_joint_heights(self, configurations: Array) -> Array:
        """Return the (B, joint count) z of each joint in (B, joint count) `configurations`."""
        rows = self._compute_motions(configurations)[:, :, 2]
        return (rows[..., :3] * self._origins).sum(axis=2) + rows[..., 3]

    def solve(
        self, targets: Array, seeds: Array, *, has_free_roll: bool, is_local: bool = False
    ) -> IkSolutions:
        """Solve inverse kinematics by damped least squares, within the joint limits.

        Args:
            targets: The (B, 4, 4) tool poses.
            seeds: The (B, joint count) initial configurations.
            has_free_roll: Whether any rotation about the tool's z axis is acceptable.
            is_local: Whether to stay near `seeds`, and not seek the middle of the joint ranges.
        """
        configurations = seeds.clip(self.lower_limits, self.upper_limits)
        middle = np.mean(self.sample_bounds, axis=0)
        centering_count = 0 if is_local else 20
        axes = slice(2, 3) if has_free_roll else slice(0, 3)
        for iteration in range(centering_count + 25):
            poses, jacobians = self._compute_jacobians(configurations)
            translations = targets[:, :3, 3] - poses[:, :3, 3]
            distances = np.linalg.norm(translations, axis=1)
            differences = np.abs(targets - poses)[:, :3, axes].max(axis=(1, 2))
            solutions = IkSolutions(
                configurations=configurations,
                errors=np.maximum(
                    distances / _POSITION_TOLERANCE, differences / _ROTATION_TOLERANCE
                ),
            )
            if iteration > centering_count and solutions.errors.max() < 0.1:
                break
            rotations = np.cross(poses[:, :3, axes], targets[:, :3, axes], axis=1).sum(axis=2)
            if has_free_roll:
                tool_axes = poses[:, :3, 2:3]
                jacobians[:, 3:] -= tool_axes @ (tool_axes.mT @ jacobians[:, 3:])
            else:
                rotations /= 2
            translations /= np.maximum(distances / _MAX_POSITION_STEP, 1)[:, None]
            residuals = np.hstack([translations, _ROTATION_WEIGHT * rotations])[..., None]
            gain = _CENTERING_GAIN if iteration < centering_count else 0
            bias = gain * (middle - configurations)[..., None]
            gram = jacobians @ jacobians.mT + _DAMPING**2 * np.eye(6)
            steps = bias + jacobians.mT @ np.linalg.solve(gram, residuals - jacobians @ bias)
            steps /= np.maximum(np.abs(steps).max(axis=1, keepdims=True) / _MAX_JOINT_STEP, 1)
            configurations = (configurations + steps[..., 0]).clip(
                self.lower_limits, self.upper_limits
            )
        return solutions

    def _compute_motions(self, configurations: Array) -> Array:
        """Return the (B, joint count, 4, 4) motion of each link from the reference."""
        offsets = configurations - self._reference
        linear = np.where(self._is_revolute, np.sin(offsets), offsets)[..., None, None]
        quadratic = (1 - np.cos(offsets))[..., None, None]
        motions = np.eye(4) + linear * self._twists + quadratic * self._squared_twists
        for joint in range(1, len(self._twists)):
            motions[:, joint] = motions[:, joint - 1] @ motions[:, joint]
        return motions

    def _compute_jacobians(self, configurations: Array) -> tuple[Array, Array]:
        """Return the (B, 4, 4) tool poses, and their weighted (B, 6, joint count) Jacobians."""
        motions = self._compute_motions(configurations)
        poses = motions[:, -1] @ self._tool_pose
        axes = (motions[..., :3, :3] @ self._axes[..., None])[..., 0]
        origins = (motions[..., :3, :3] @ self._origins[..., None])[..., 0] + motions[..., :3, 3]
        is_revolute = self._is_revolute[:, None]
        linear = np.where(is_revolute, np.cross(axes, poses[:, None, :3, 3] - origins), axes)
        return poses, np.concatenate([linear, _ROTATION_WEIGHT * is_revolute * axes], axis=2).mT
