"""Rigid-body simulation of scene objects in a dedicated PyBullet world."""

import functools
import math
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np

from orec_sim.clouds.geometry.transforms import pose_from_quaternion, quaternion_from_pose
from orec_sim.contracts import Array

from ..objects.convex_pieces import get_convex_decomposition
from .bodies import Furniture, SceneObject
from .bullet_client import BulletClient
from .furniture import Ground

STEP_SECONDS = 0.05
_SUBSTEPS_PER_SECOND = 120  # doubled for the thin walls of concave objects; halved with a vehicle
GRAVITY = 9.81
_OBJECT_MASS = 0.2  # kilograms
_TYPICAL_RADIUS = 0.1  # metres; converts an angular speed to a surface speed
_REST_LINEAR_SPEED = 0.004  # metres per second
_REST_ANGULAR_SPEED = 0.08  # radians per second
_MIN_SUPPORT_NORMAL_Z = 0.7
_REBUILDS_PER_RESET = 200  # Removed bodies leak their shapes until the world is reset.
_MARGIN = 0.004  # metres; a hull is slightly smaller than its mesh, and Bullet adds a margin


@dataclass
class _BodyState:
    handle: int
    pose: Array  # the last synchronised `SceneObject.pose`, to detect assignments
    decomposition: bytes | None = None  # None until another object is near; empty if convex
    is_off_table: bool = False


@runtime_checkable
class Vehicle(Protocol):
    """A robot that the physics simulation moves."""

    contact_handles: set[int]  # of the bodies that it has collided with

    def add_to_world(self, client: BulletClient) -> None:
        """Add the vehicle to a world that has just been reset."""

    def send_motor_commands(self, client: BulletClient) -> None:
        """Send the motor commands, before a step."""

    def read_world_state(self, client: BulletClient) -> None:
        """Read the pose, the speed and the contacts, after a step."""


class Physics:
    """Simulate scene objects on the ground.

    Kinematically posed robots are not in this world: they would make each step many times slower.

    Args:
        ground: The table and the floor.
        use_decomposition: Whether concave objects collide as convex decompositions, not as hulls.
        vehicle: A robot to simulate with the objects.
    """

    def __init__(self, ground: Ground, use_decomposition: bool, vehicle: Vehicle | None) -> None:
        self.ground = ground
        self._use_decomposition = use_decomposition
        self._vehicle = vehicle
        self._states: dict[SceneObject, _BodyState] = {}
        self._rebuilds_until_reset = 0

    @functools.cached_property
    def _client(self) -> BulletClient:
        return BulletClient()

    def close(self) -> None:
        """Disconnect from PyBullet. `simulate` connects again, with every object at rest."""
        if client := vars(self).pop("_client", None):
            client.close()
        self._states = {}
        self._rebuilds_until_reset = 0

    def simulate(self, objects: Sequence[SceneObject], seconds: float) -> Iterator[bool]:
        """Advance the world by `seconds`. Call `update_object_poses` to apply the result.

        Yields:
            Whether all objects are at rest, after each step of at most `STEP_SECONDS`.
        """
        self._synchronize([item for item in objects if item.model.collision != "none"])
        if self._vehicle:
            self._vehicle.contact_handles = set()
        timing = None
        for step in range(math.ceil(seconds / STEP_SECONDS - 1e-9)):
            duration = min(seconds - step * STEP_SECONDS, STEP_SECONDS)
            rate = _SUBSTEPS_PER_SECOND // 2 if self._vehicle else _SUBSTEPS_PER_SECOND
            if self._use_decomposition and len(objects) > 1:
                self._decompose_nearby_objects(duration)
                if any(state.decomposition for state in self._states.values()):
                    rate *= 2
            self._update_table_collisions()
            substep_count = math.ceil(duration * rate - 1e-9)
            if (duration, substep_count) != timing:
                timing = (duration, substep_count)
                self._client.setPhysicsEngineParameter(
                    fixedTimeStep=duration, numSubSteps=substep_count
                )
                if self._vehicle:  # PyBullet converts torque to impulse with the current time step.
                    self._vehicle.send_motor_commands(self._client)
            self._client.stepSimulation()
            if self._vehicle:
                self._vehicle.read_world_state(self._client)
            states = self._get_dynamic_states().values()
            yield all(is_body_at_rest(self._client, state.handle) for state in states)

    def get_vehicle_collisions(self) -> list[SceneObject]:
        """Return the objects that the vehicle collided with during the last `simulate`."""
        handles = self._vehicle.contact_handles if self._vehicle else ()
        return [item for item, state in self._states.items() if state.handle in handles]

    def update_object_poses(self) -> None:
        """Copy the simulated poses to the objects, and snap those near the ground onto it."""
        for scene_object, state in self._get_dynamic_states().items():
            model = scene_object.model
            pose = pose_from_quaternion(*self._client.getBasePositionAndOrientation(state.handle))
            pose[:3, 3] -= pose[:3, :3] @ model.centre_of_mass
            lowest_offset = float((model.vertices @ pose[2, :3].astype(np.float32)).min())
            support_z = self.ground.floor_z if state.is_off_table else 0
            gap = lowest_offset + pose[2, 3] - support_z
            # An object in a bowl must not be snapped through the bowl's thin bottom.
            if gap < _MARGIN and not self._is_on_concave_object(state):
                pose[2, 3] -= gap
            scene_object.pose = pose
            state.pose = scene_object.pose

    def _get_dynamic_states(self) -> dict[SceneObject, _BodyState]:
        return {item: state for item, state in self._states.items() if not item.fixed}

    def _is_on_concave_object(self, state: _BodyState) -> bool:
        concave_handles = {other.handle for other in self._states.values() if other.decomposition}
        return bool(concave_handles) and any(
            contact.other_handle in concave_handles and contact.normal_z > _MIN_SUPPORT_NORMAL_Z
            for contact in self._client.get_contacts(state.handle)
        )

    def _synchronize(self, objects: Sequence[SceneObject]) -> None:
        """Update the world for objects that were added, removed or moved."""
        for scene_object, state in self._states.items():
            if scene_object.pose is not state.pose:
                inertial_pose = _get_inertial_pose(scene_object)
                self._client.resetBasePositionAndOrientation(state.handle, *inertial_pose)
                state.pose = scene_object.pose
        if list(self._states) != list(objects) or not self._states:
            self._rebuild_bodies(objects)

    def _rebuild_bodies(self, objects: Sequence[SceneObject]) -> None:
        client = self._client
        retained = {item: self._states[item] for item in objects if item in self._states}
        velocities = {item: client.getBaseVelocity(old.handle) for item, old in retained.items()}
        # With several bodies, the order in which contacts are solved depends on history.
        has_several_bodies = len(objects) > 1 or len(self._states) > 1 or self._vehicle
        if has_several_bodies or not self._rebuilds_until_reset:
            self._reset_world()
        else:
            for state in self._states.values():
                client.removeBody(state.handle)
        self._rebuilds_until_reset -= 1
        self._states = {
            item: self._add_body(item, retained[item].decomposition if item in retained else None)
            for item in objects
        }
        for scene_object, velocity in velocities.items():
            client.resetBaseVelocity(self._states[scene_object].handle, *velocity)

    def _reset_world(self) -> None:
        client = self._client
        self._rebuilds_until_reset = _REBUILDS_PER_RESET
        client.resetSimulation()
        client.setGravity(0, 0, -GRAVITY)
        client.setPhysicsEngineParameter(
            numSolverIterations=10, deterministicOverlappingPairs=1, enableFileCaching=0
        )
        # The table is a plane, which is much faster than a disc. See `_update_table_collisions`.
        plane = client.createCollisionShape(client.GEOM_PLANE)
        self._table_handle, floor_handle = (
            client.createMultiBody(0, plane, -1, (0, 0, z), useMaximalCoordinates=True)
            for z in (0, self.ground.floor_z)
        )
        for handle in (self._table_handle, floor_handle):
            client.changeDynamics(handle, -1, lateralFriction=1)
        if self._vehicle:
            self._vehicle.add_to_world(client)

    def _add_body(self, scene_object: SceneObject, decomposition: bytes | None) -> _BodyState:
        if scene_object.model.collision in ("parts", "surface"):
            decomposition = get_convex_decomposition(scene_object.model)
        handle = add_object_body(self._client, scene_object, decomposition)
        return _BodyState(handle=handle, pose=scene_object.pose, decomposition=decomposition)

    def _decompose_nearby_objects(self, seconds: float) -> None:
        """Replace the hull of each object that may touch another within `seconds`.

        Hulls are faster and usually sufficient, so decomposition is deferred until then.
        """
        client = self._client
        states = self._states
        if all(state.decomposition is not None for state in states.values()):
            return
        max_speed = max(
            linear + _TYPICAL_RADIUS * angular
            for linear, angular in map(self._get_speeds, states.values())
        )
        max_distance = (max_speed + GRAVITY * seconds / 2) * seconds + _MARGIN
        for scene_object, state in states.items():
            if state.decomposition is not None or not any(
                client.getClosestPoints(state.handle, other.handle, max_distance)
                for other_object, other in states.items()
                if other is not state and not isinstance(other_object, Furniture)
            ):
                continue
            state.decomposition = get_convex_decomposition(scene_object.model)
            if state.decomposition:
                states[scene_object] = self._add_body(scene_object, state.decomposition)
                new_handle = states[scene_object].handle
                inertial_pose = client.getBasePositionAndOrientation(state.handle)
                client.resetBasePositionAndOrientation(new_handle, *inertial_pose)
                client.resetBaseVelocity(new_handle, *client.getBaseVelocity(state.handle))
                client.removeBody(state.handle)

    def _update_table_collisions(self) -> None:
        """Disable collisions with the table plane for objects that are beyond the table's rim."""
        for state in self._get_dynamic_states().values():
            position, _ = self._client.getBasePositionAndOrientation(state.handle)
            is_off_table = self.ground.get_support_z(position) < 0
            if is_off_table != state.is_off_table:
                self._client.setCollisionFilterPair(
                    state.handle, self._table_handle, -1, -1, not is_off_table
                )
                state.is_off_table = is_off_table

    def _get_speeds(self, state: _BodyState) -> tuple[float, float]:
        linear, angular = self._client.getBaseVelocity(state.handle)
        return math.hypot(*linear), math.hypot(*angular)


def is_body_at_rest(client: BulletClient, handle: int) -> bool:
    """Return whether the linear and angular speeds of a body are negligible."""
    linear, angular = client.getBaseVelocity(handle)
    return math.hypot(*linear) < _REST_LINEAR_SPEED and math.hypot(*angular) < _REST_ANGULAR_SPEED


def add_object_body(
    client: BulletClient, scene_object: SceneObject, decomposition: bytes | None
) -> int:
    """Add an object as the pieces in `decomposition`, or else as its hull. Return its handle."""
    model = scene_object.model
    with ExitStack() as stack:
        if decomposition:  # PyBullet needs a file, and reads it again in `createMultiBody`.
            path = Path(stack.enter_context(tempfile.TemporaryDirectory()), "pieces.obj")
            path.write_bytes(decomposition)
            flags = client.GEOM_FORCE_CONCAVE_TRIMESH if model.collision == "surface" else 0
            shape = client.createCollisionShape(client.GEOM_MESH, fileName=str(path), flags=flags)
        else:
            vertices = model.hull_vertices - model.centre_of_mass
            shape = client.create_mesh_shape(client.createCollisionShape, vertices=vertices)
        mass = 0 if scene_object.fixed else _OBJECT_MASS
        handle = client.createMultiBody(
            mass, shape, -1, *_get_inertial_pose(scene_object), useMaximalCoordinates=True
        )
    # The damping approximates the rolling resistance that keeps a real can on the table.
    client.changeDynamics(handle, -1, lateralFriction=0.7, linearDamping=0.5, angularDamping=0.98)
    return int(handle)


def _get_inertial_pose(scene_object: SceneObject) -> tuple[Any, Any]:
    """Return the position of the centre of mass and the quaternion, as PyBullet expects them."""
    pose = scene_object.pose
    return pose[:3, :3] @ scene_object.model.centre_of_mass + pose[:3, 3], quaternion_from_pose(
        pose
    )
