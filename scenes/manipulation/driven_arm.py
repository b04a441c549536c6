"""An arm as a PyBullet body with masses, collision shapes and force-limited motors."""

import itertools
import tempfile
from collections.abc import Mapping
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from orec_sim.clouds.geometry.transforms import invert_pose, quaternion_from_pose, transform_points
from orec_sim.contracts import Array

from ..objects.convex_pieces import encode_obj
from ..robots.arm import Arm
from ..robots.carriers import get_camera_housing
from ..robots.chain import load_urdf
from ..simulation.bullet_client import BulletClient
from .kinematics import ArmKinematics
from .tool import measure_tool

COLLISION_MARGIN = 0.001  # metres, which PyBullet adds around every convex hull
_POSITION_GAIN = 0.3  # the fraction of its error that a motor removes in one step
_DEFAULT_EFFORT = 100  # newton metres or newtons
_DEFAULT_MASS = 0.05  # kilograms
_MIN_LINK_SIZE = 0.1  # metres, for its moment of inertia
_MAX_JOINT_SPEED = 2.0  # radians per second
_MAX_GRIP_FORCE = 40  # newtons per finger
_CLOSING_SPEED = 0.06  # metres per second, per finger
_PAD_FRICTION = 1.4  # PyBullet multiplies it by an object's 0.7
_PAD_TORSION_RADIUS = 0.005  # metres; a soft pad resists turning about its normal
_LINK_FRICTION = 0.5
_MIN_COLLIDING_JOINT_COUNT = 3  # Links that fewer joints separate may overlap by design.


class DrivenArm:
    """An arm in a PyBullet world. Its motors hold the configuration in which it is added.

    Attributes:
        arm: The posed arm, which `copy_joints_to_arm` updates.
        joints: The indices of the joints between the base and the tool.
        links: The indices of the links that have a collision shape. The base is -1.
        moving_links: Those beyond the second joint. The others may touch the arm's support.
        self_collision_pairs: The pairs of `links` that collide with each other.
        max_speeds: The (joint count,) limits in radians or metres per second.
    """

    def __init__(self, client: BulletClient, arm: Arm) -> None:
        chain = arm.chain
        self.arm = arm
        self.tool = measure_tool(arm)
        self.kinematics = ArmKinematics(chain, self.tool.pose)
        self.joints = chain.joint_indices
        self._client = client
        self._is_squeezing = False
        self.handle = _load_body(client, arm)
        self._movable_joints = list(chain.movable_joint_indices.values())
        infos = {index: client.getJointInfo(self.handle, index) for index in self._movable_joints}
        # The efforts of a description without masses are placeholders.
        has_masses = bool(chain.description.get_link_masses())
        self._efforts = {
            index: info[10] if has_masses and info[10] > 0 else _DEFAULT_EFFORT
            for index, info in infos.items()
        }
        speeds = np.array([infos[index][11] for index in self.joints])
        self.max_speeds = np.where(speeds > 0, speeds, np.inf).clip(max=_MAX_JOINT_SPEED)
        indices = range(-1, len(chain.link_names))
        self.links = [i for i in indices if client.getCollisionShapeData(self.handle, i)]
        self.moving_links = [i for i in chain.list_subtree(self.joints[1]) if i in self.links]
        client.changeDynamics(self.handle, -1, linearDamping=0, angularDamping=0)
        for index in indices:
            client.changeDynamics(self.handle, index, lateralFriction=_LINK_FRICTION)
        for index in self.finger_joints:
            self._efforts[index] = min(self._efforts[index], _MAX_GRIP_FORCE)
            client.changeDynamics(
                self.handle,
                index,
                lateralFriction=_PAD_FRICTION,
                spinningFriction=_PAD_TORSION_RADIUS * _PAD_FRICTION,
            )
        positions = chain.get_movable_positions()
        for index, position in positions.items():
            client.changeDynamics(self.handle, index, jointDamping=0)
            client.resetJointState(self.handle, index, position)
        self.set_targets(positions)
        self.self_collision_pairs = self._filter_self_collisions()

    @property
    def finger_joints(self) -> tuple[int, ...]:
        """The indices of the gripper's two joints, or none."""
        return self.tool.gripper.joints if self.tool.gripper else ()

    def get_configuration(self) -> Array:
        """Return the (joint count,) positions of `joints`."""
        states = self._client.getJointStates(self.handle, self.joints)
        return np.array([state[0] for state in states])

    def get_tool_pose(self) -> Array:
        """Return the (4, 4) pose of the tool frame."""
        return self.kinematics.compute_tool_poses(self.get_configuration()[None])[0]

    def get_opening(self) -> float:
        """Return the distance between the fingers, in metres."""
        return sum(self._client.getJointState(self.handle, i)[0] for i in self.finger_joints)

    def set_targets(self, positions: Mapping[int, float]) -> None:
        """Command the motors of joints, by index. A target for a finger ends `squeeze`."""
        self._is_squeezing &= positions.keys().isdisjoint(self.finger_joints)
        self._client.setJointMotorControlArray(
            self.handle,
            list(positions),
            self._client.POSITION_CONTROL,
            targetPositions=list(positions.values()),
            forces=[self._efforts[index] for index in positions],
            positionGains=[_POSITION_GAIN] * len(positions),
        )

    def squeeze(self) -> None:
        """Close the fingers, and keep pressing with their motors' force."""
        self._is_squeezing = True
        leader = self.finger_joints[0]
        self._client.setJointMotorControl2(
            self.handle,
            leader,
            self._client.VELOCITY_CONTROL,
            targetVelocity=-_CLOSING_SPEED,
            force=self._efforts[leader],
        )

    def synchronize_fingers(self) -> None:
        """Make the second finger follow the first, as their gear does. Call it before each step."""
        if self._is_squeezing:
            leader, follower = self.finger_joints
            self._client.setJointMotorControl2(
                self.handle,
                follower,
                self._client.POSITION_CONTROL,
                targetPosition=self._client.getJointState(self.handle, leader)[0],
                force=2 * self._efforts[leader],
                positionGain=_POSITION_GAIN,
            )

    def copy_joints_to_arm(self) -> None:
        """Pose `arm` as this body is."""
        chain = self.arm.chain
        states = self._client.getJointStates(self.handle, self._movable_joints)
        chain.set_joint_positions(
            {
                name: float(np.clip(state[0], *chain.limits[index]))
                for (name, index), state in zip(
                    chain.movable_joint_indices.items(), states, strict=True
                )
            }
        )

    def _filter_self_collisions(self) -> list[tuple[int, int]]:
        """Disable collisions of neighbouring or overlapping links, and return the other pairs."""
        client = self._client
        subtrees = [self.arm.chain.list_subtree(joint) for joint in self.joints]
        depths = {link: sum(link in subtree for subtree in subtrees) for link in self.links}
        pairs = []
        for a, b in itertools.combinations(self.links, 2):
            is_distant = abs(depths[a] - depths[b]) >= _MIN_COLLIDING_JOINT_COUNT
            if is_distant and not client.getClosestPoints(self.handle, self.handle, 0, a, b):
                pairs.append((a, b))
            else:
                client.setCollisionFilterPair(self.handle, self.handle, a, b, False)
        return pairs


def _load_body(client: BulletClient, arm: Arm) -> int:
    """Load `arm` with the convex hulls of its links and its camera as collision shapes."""
    chain = arm.chain
    hulls = {name: [model.hull_vertices] for name, model in chain.models.items()}
    mount = invert_pose(chain.get_link_pose()) @ arm.get_camera_pose()
    hulls.setdefault(chain.link_names[chain.camera_link_index], []).append(
        transform_points(mount, get_camera_housing().hull_vertices)
    )
    masses = chain.description.get_link_masses()
    base_name, base_pose = next(iter(chain.get_link_poses().items()))
    robot = ElementTree.fromstring(chain.description.create_kinematic_urdf())
    with tempfile.TemporaryDirectory() as directory:
        files = (Path(directory, f"{index}.obj") for index in itertools.count())
        for link in robot.findall("link"):
            name = link.attrib["name"]
            mass, center = masses.get(name, (_DEFAULT_MASS, np.zeros(3)))
            size = max([_MIN_LINK_SIZE, *(np.ptp(h, axis=0).max() for h in hulls.get(name, []))])
            _add_inertial(link, 0 if name == base_name else mass, center, size)
            for vertices, file in zip(hulls.get(name, []), files, strict=False):
                file.write_bytes(_encode_hull(vertices))
                collision = ElementTree.SubElement(link, "collision")
                geometry = ElementTree.SubElement(collision, "geometry")
                ElementTree.SubElement(geometry, "mesh", filename=str(file))
        return load_urdf(
            client,
            ElementTree.tostring(robot, "unicode"),
            basePosition=base_pose[:3, 3],
            baseOrientation=quaternion_from_pose(base_pose),
            flags=client.URDF_USE_INERTIA_FROM_FILE | client.URDF_USE_SELF_COLLISION,
        )


def _add_inertial(link: ElementTree.Element, mass: float, center: Array, size: float) -> None:
    """Give `link` the inertia of a solid sphere whose diameter is `size`."""
    inertial = ElementTree.SubElement(link, "inertial")
    ElementTree.SubElement(inertial, "origin", xyz=" ".join(map(str, center.tolist())))
    ElementTree.SubElement(inertial, "mass", value=str(mass))
    moments = dict.fromkeys(("ixx", "iyy", "izz"), str(0.1 * mass * size**2))
    ElementTree.SubElement(inertial, "inertia", moments, ixy="0", ixz="0", iyz="0")


def _encode_hull(vertices: Array) -> bytes:
    """Encode (N, 3) `vertices` as an OBJ file, shrunk by the margin that PyBullet will add."""
    center = (vertices.min(axis=0) + vertices.max(axis=0)) / 2
    half_size = np.maximum(np.ptp(vertices, axis=0) / 2, 2 * COLLISION_MARGIN)
    vertices = center + (vertices - center) * (1 - COLLISION_MARGIN / half_size)
    # PyBullet takes the hull of the vertices that any face uses.
    faces = (np.arange(len(vertices))[:, None] + np.arange(3)) % len(vertices)
    return encode_obj([(vertices, faces)])
