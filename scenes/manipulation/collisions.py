"""Collision tests of hypothetical arm configurations."""

from collections.abc import Collection
from typing import Self

import numpy as np

from orec_sim.clouds.geometry.transforms import (
    invert_pose,
    quaternion_from_pose,
    transform_points,
)
from orec_sim.contracts import Array

from ..simulation.bodies import SceneObject
from .contact_world import ContactWorld
from .driven_arm import DrivenArm


class CollisionChecker:
    """Tests configurations by posing an arm in its world. As a context manager, it undoes that.

    Args:
        world: The world.
        arm: The arm.
        payload: The object in its gripper, which is posed with it.

    Attributes:
        obstacle_handles: The handles of all other bodies.
        obstacle_bounds: Their (K, 2, 3) bounding boxes.
    """

    def __init__(self, world: ContactWorld, arm: DrivenArm, payload: SceneObject | None) -> None:
        self._world = world
        self._client = world.client
        self._arm = arm
        self._joint_states = {
            joint: world.client.getJointState(arm.handle, joint)[:2]
            for joint in (*arm.joints, *arm.finger_joints)
        }
        self._payload: SceneObject | None = None
        if payload:
            self.attach_payload(payload, arm.get_tool_pose())
        excluded = (arm.handle, world.handles[payload] if payload else None)
        self.obstacle_handles = [handle for handle in world.names if handle not in excluded]
        self.obstacle_bounds = np.array([*map(self._get_bounds, self.obstacle_handles)])
        self._is_moving = np.isin(arm.links, arm.moving_links)[:, None]
        self._is_self_pair = np.array(
            [[(a, b) in arm.self_collision_pairs for b in arm.links] for a in arm.links]
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for joint, state in self._joint_states.items():
            self._client.resetJointState(self._arm.handle, joint, *state)
        self.detach_payload()

    def attach_payload(self, payload: SceneObject, tool_pose: Array) -> None:
        """Pose `payload` with the tool from now on, as if grasped at the (4, 4) `tool_pose`."""
        self._payload = payload
        self._payload_handle = self._world.handles[payload]
        self._payload_state = self._client.getBasePositionAndOrientation(self._payload_handle)
        self._payload_offset = invert_pose(tool_pose) @ self._world.get_body(payload).pose

    def detach_payload(self) -> None:
        """Return the payload, if any, to the pose at which it was attached."""
        if self._payload:
            self._client.resetBasePositionAndOrientation(self._payload_handle, *self._payload_state)
            self._payload = None

    def set_opening(self, opening: float) -> None:
        """Set the distance between the fingers, in metres."""
        for joint in self._arm.finger_joints:
            self._client.resetJointState(self._arm.handle, joint, opening / 2)

    def find_collision(
        self, configuration: Array, clearance: float, ignored: Collection[int] = ()
    ) -> str | None:
        """Return the name of a body that the arm or its payload comes too near, or None.

        Args:
            configuration: The (joint count,) positions of the arm's joints.
            clearance: The minimum distance in metres. If negative, it allows that penetration.
            ignored: The handles of bodies not to test.
        """
        client = self._client
        arm = self._arm
        for joint, position in zip(arm.joints, configuration.tolist(), strict=True):
            client.resetJointState(arm.handle, joint, position)
        bounds = np.array([client.getAABB(arm.handle, link) for link in arm.links])
        overlaps = find_overlaps(bounds, self.obstacle_bounds, clearance) & self._is_moving
        skipped = {*ignored, self._payload_handle} if self._payload else ignored
        for link, obstacle in np.argwhere(overlaps).tolist():
            handle = self.obstacle_handles[obstacle]
            if handle not in skipped and self._is_near(handle, arm.links[link], clearance):
                return self._world.names[handle]
        for a, b in np.argwhere(find_overlaps(bounds, bounds, 0) & self._is_self_pair).tolist():
            if client.getClosestPoints(arm.handle, arm.handle, 0, arm.links[a], arm.links[b]):
                return "the arm itself"
        if not self._payload or self._payload_handle in ignored:
            return None
        tool_pose = arm.kinematics.compute_tool_poses(configuration[None])[0]
        distance, handle = self.measure_payload_distance(tool_pose, max(clearance, 0), ignored)
        if distance < clearance:
            return self._world.names[handle]
        payload_bounds = self._get_bounds(self._payload_handle)[None]
        for index in np.flatnonzero(find_overlaps(bounds, payload_bounds, 0)).tolist():
            link = arm.links[index]
            if link not in arm.tool.link_indices and self._is_near(self._payload_handle, link, 0):
                return "the arm itself"
        return None

    def measure_payload_distance(
        self, tool_pose: Array, max_distance: float, ignored: Collection[int] = ()
    ) -> tuple[float, int]:
        """Return the distance from the payload to the nearest obstacle, and that one's handle.

        Without an obstacle within `max_distance` metres, the result is `max_distance` and -1.
        """
        assert self._payload
        client = self._client
        pose = tool_pose @ self._payload_offset
        center = transform_points(pose, self._payload.model.centre_of_mass)
        payload = self._payload_handle
        client.resetBasePositionAndOrientation(payload, center, quaternion_from_pose(pose))
        bounds = self._get_bounds(payload)[None]
        distances = [(max_distance, -1)]
        for index in np.flatnonzero(find_overlaps(bounds, self.obstacle_bounds, max_distance)):
            handle = self.obstacle_handles[index]
            if handle != payload and handle not in ignored:
                points = client.getClosestPoints(payload, handle, max_distance)
                distances += [(point[8], handle) for point in points]
        return min(distances)

    def find_nearest_point(self, handle: int, max_distance: float) -> Array | None:
        """Return the (3,) point of a body that is nearest to the arm as it was last tested."""
        points = self._client.getClosestPoints(self._arm.handle, handle, max_distance)
        return np.array(min(points, key=lambda point: point[8])[6]) if points else None

    def _is_near(self, handle: int, link: int, clearance: float) -> bool:
        points = self._client.getClosestPoints(self._arm.handle, handle, max(clearance, 0), link)
        return any(point[8] < clearance for point in points)

    def _get_bounds(self, handle: int) -> Array:
        links = range(-1, self._client.getNumJoints(handle))
        corners = np.array([self._client.getAABB(handle, link) for link in links])
        return np.array([corners[:, 0].min(axis=0), corners[:, 1].max(axis=0)])


def find_overlaps(first: Array, second: Array, margin: float) -> Array:
    """Return whether each of (M, 2, 3) boxes is within `margin` of each of (N, 2, 3), as (M, N)."""
    gaps = np.maximum(first[:, None, 0] - second[:, 1], second[:, 0] - first[:, None, 1])
    return gaps.max(axis=2) < margin
