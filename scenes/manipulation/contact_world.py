"""A PyBullet world in which arms, objects and furniture all collide."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from orec_sim.clouds.geometry.transforms import pose_from_quaternion, transform_points
from orec_sim.contracts import Array

from ..objects.convex_pieces import get_convex_decomposition
from ..robots.arm import Arm
from ..robots.carriers import Carrier
from ..simulation.bodies import Body, SceneObject
from ..simulation.bullet_client import BulletClient
from ..simulation.furniture import Ground
from ..simulation.physics import GRAVITY, add_object_body, is_body_at_rest
from .driven_arm import COLLISION_MARGIN, DrivenArm

TIME_STEP = 1 / 240  # seconds
_STEPS_PER_TICK = 12  # between calls of `on_tick`, and between tests for rest
_MIN_REST_TICKS = 2
_SOLVER_ITERATIONS = 40
_TABLE_THICKNESS = 0.03  # metres
_FLOOR_HALF_SIZE = (50, 50, 0.5)
_CONTACT_DISTANCE = 0.002
_MIN_DISPLACEMENT = 0.003  # metres; less is only a hull's adjustment to the solver
TickCallback = Callable[[Callable[[], None], float], None]


class SceneContents(NamedTuple):
    """All that takes part in contacts."""

    ground: Ground
    objects: tuple[SceneObject, ...]  # with the furniture
    carriers: tuple[Carrier, ...]
    is_hollow: bool  # whether concave objects collide as convex decompositions


class ContactWorld:
    """A copy of a scene, in which some arms are driven and all other robots are static.

    Args:
        client: A PyBullet client, which is reset.
        contents: The scene.
        driven_arms: The arms to simulate.
        on_tick: Called 20 times per simulated second, with `copy_to_scene` and the elapsed seconds.

    Attributes:
        handles: The PyBullet handle of each object.
        names: How a message names each body, by its handle.
        static_handles: The handles of the bodies that are not dynamic objects.
    """

    def __init__(
        self,
        client: BulletClient,
        contents: SceneContents,
        driven_arms: Sequence[Arm],
        on_tick: TickCallback,
    ) -> None:
        self.client = client
        self.contents = contents
        self.names: dict[int, str] = {}
        self.handles: dict[SceneObject, int] = {}
        self._on_tick = on_tick
        self._step_count = 0
        self._rest_ticks = 0
        client.resetSimulation()
        client.setGravity(0, 0, -GRAVITY)
        client.setPhysicsEngineParameter(
            fixedTimeStep=TIME_STEP,
            numSolverIterations=_SOLVER_ITERATIONS,
            deterministicOverlappingPairs=1,
            enableFileCaching=0,
        )
        self._add_ground(contents.ground)
        for item in contents.objects:
            if item.model.collision != "none":
                is_concave = contents.is_hollow or item.model.collision != "whole"
                pieces = get_convex_decomposition(item.model) if is_concave else None
                self.handles[item] = add_object_body(client, item, pieces)
                self.names[self.handles[item]] = item.instance
        for index, carrier in enumerate(contents.carriers):
            self._add_obstacles(carrier.create_support(contents.ground), "a robot's pedestal")
            if carrier not in driven_arms:
                bodies = carrier.get_visible_bodies(carrier.get_link_poses(), is_external=True)
                self._add_obstacles(bodies, f"robots[{index}]")
        self._initial_poses = {item: item.pose for item in self.handles if not item.fixed}
        self.static_handles = self.names.keys() - map(self.handles.get, self._initial_poses)
        self.arms = {arm: self._add_arm(arm) for arm in driven_arms}
        self._record_scene_state()

    @property
    def is_at_rest(self) -> bool:
        """Whether no object has moved in the last tenth of a second."""
        return self._rest_ticks >= _MIN_REST_TICKS

    def is_current(self, contents: SceneContents) -> bool:
        """Return whether the scene has `contents`, unchanged since the last `copy_to_scene`."""
        return (
            contents == self.contents
            and all(item.pose is pose for item, pose in self._scene_poses.items())
            and self._robot_states == _get_robot_states(contents.carriers)
        )

    def get_velocities(self) -> dict[SceneObject, tuple[Array, Array]]:
        """Return the linear and angular velocity of each object whose pose nobody has assigned."""
        return {
            item: self.client.getBaseVelocity(self.handles[item])
            for item in self._initial_poses
            if item.pose is self._scene_poses[item]
        }

    def step(self) -> None:
        """Advance by `TIME_STEP`."""
        for arm in self.arms.values():
            arm.synchronize_fingers()
        self.client.stepSimulation()
        self._step_count += 1
        if self._step_count % _STEPS_PER_TICK == 0:
            is_at_rest = all(
                is_body_at_rest(self.client, self.handles[item]) for item in self._initial_poses
            )
            self._rest_ticks = self._rest_ticks + 1 if is_at_rest else 0
            self._on_tick(self.copy_to_scene, _STEPS_PER_TICK * TIME_STEP)

    def advance(self, seconds: float, stop_at_rest: bool = False) -> None:
        """Advance by `seconds`, or until the objects are at rest if `stop_at_rest`."""
        if stop_at_rest:
            self._rest_ticks = 0
        for _ in range(round(seconds / TIME_STEP)):
            self.step()
            if stop_at_rest and self.is_at_rest:
                break

    def get_body(self, scene_object: SceneObject) -> Body:
        """Return the model of an object, at its pose in this world."""
        state = self.client.getBasePositionAndOrientation(self.handles[scene_object])
        pose = pose_from_quaternion(*state)
        pose[:3, 3] -= pose[:3, :3] @ scene_object.model.centre_of_mass
        return Body(model=scene_object.model, pose=pose)

    def get_center_of_mass(self, scene_object: SceneObject) -> Array:
        """Return the (3,) centre of mass of an object in this world."""
        return np.array(self.client.getBasePositionAndOrientation(self.handles[scene_object])[0])

    def is_between_fingers(self, arm: DrivenArm, scene_object: SceneObject) -> bool:
        """Return whether `arm` has a gripper whose fingers both touch `scene_object`."""
        handle = self.handles.get(scene_object)
        return (
            handle is not None
            and bool(arm.finger_joints)
            and all(
                self.client.getClosestPoints(arm.handle, handle, _CONTACT_DISTANCE, finger)
                for finger in arm.finger_joints
            )
        )

    def copy_to_scene(self) -> None:
        """Copy the poses of the objects and the joint positions of the arms to the scene."""
        for item, initial_pose in self._initial_poses.items():
            model, pose = self.get_body(item)
            if np.abs(transform_points(pose - initial_pose, model.box_corners)).max() < (
                _MIN_DISPLACEMENT
            ):
                pose = initial_pose
            else:  # A hull is slightly smaller than its mesh, which would sink into the table.
                lowest_z = (model.vertices @ pose[2, :3]).min() + pose[2, 3]
                pose[2, 3] -= lowest_z if -_MIN_DISPLACEMENT < lowest_z < 0 else 0
            if not np.array_equal(pose, item.pose):
                item.pose = pose
        for arm in self.arms.values():
            arm.copy_joints_to_arm()
        self._record_scene_state()

    def _record_scene_state(self) -> None:
        self._scene_poses = {item: item.pose for item in self.handles}
        self._robot_states = _get_robot_states(self.contents.carriers)

    def _add_ground(self, ground: Ground) -> None:
        client = self.client
        floor = client.createCollisionShape(client.GEOM_BOX, halfExtents=_FLOOR_HALF_SIZE)
        slabs = [("the floor", floor, ground.floor_z - _FLOOR_HALF_SIZE[2])]
        if ground.table_radius:
            table = client.createCollisionShape(
                client.GEOM_BOX if ground.table_length else client.GEOM_CYLINDER,
                halfExtents=(ground.table_radius, ground.table_length / 2, _TABLE_THICKNESS / 2),
                radius=ground.table_radius,
                height=_TABLE_THICKNESS,
            )
            slabs.append(("the table", table, -_TABLE_THICKNESS / 2))
        for name, shape, z in slabs:
            position = (0, 0, z - COLLISION_MARGIN)
            handle = client.createMultiBody(0, shape, -1, position, useMaximalCoordinates=True)
            client.changeDynamics(handle, -1, lateralFriction=1)
            self.names[handle] = name

    def _add_obstacles(self, bodies: Iterable[Body], name: str) -> None:
        for model, pose in bodies:
            item = SceneObject(
                id=0, category=name, instance=name, model=model, pose=pose, fixed=True
            )
            self.names[add_object_body(self.client, item, None)] = name

    def _add_arm(self, arm: Arm) -> DrivenArm:
        driven = DrivenArm(self.client, arm)
        for link in sorted({*driven.links} - {*driven.moving_links}):
            for handle in sorted(self.static_handles):
                self.client.setCollisionFilterPair(driven.handle, handle, link, -1, False)
        self.names[driven.handle] = f"robots[{self.contents.carriers.index(arm)}]"
        self.static_handles.add(driven.handle)
        return driven


def _get_robot_states(carriers: Iterable[Carrier]) -> list[object]:
    return [
        (carrier.get_joint_positions(), carrier.get_camera_pose().tolist()) for carrier in carriers
    ]
