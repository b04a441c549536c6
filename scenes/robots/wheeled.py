"""A cylindrical differential-drive robot with a camera on top, moved only by its motors."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from orec_sim.clouds.geometry.transforms import create_planar_pose, look_at
from orec_sim.contracts import Array
from orec_sim.contracts.navigation import Chassis
from orec_sim.errors import OrecError

from ..objects.model import Model
from ..simulation.bodies import Body
from ..simulation.bullet_client import BulletClient
from ..simulation.furniture import Ground, create_revolved_body
from .carriers import Carrier, SphericalViewpoint

_WHEEL_RADIUS = 0.08  # metres
_HALF_TRACK = 0.17
_CASTER_RADIUS = 0.04
_CASTER_OFFSET = 0.16
_CASTER_HEIGHT = 0.041  # The casters just clear the floor, so that the wheels bear the weight.
_GROUND_CLEARANCE = 0.03
_MAX_CONTACT_DISTANCE = 0.001
_MAX_COLLISION_NORMAL_Z = 0.9  # Contacts with a steeper normal are with the floor.
_MAX_TORQUE = 2.5  # newton metres
_MASS = 20.0  # kilograms
_SHELL_COLOR = (40, 110, 220)


class WheeledRobot(Carrier):
    """A camera carrier that implements `Vehicle`.

    Attributes:
        chassis: The dimensions and the camera's height and pitch.
        pose: (3,) x and y in metres, and the heading in radians.
        speed: The forward speed in metres per second.
        contact_handles: The PyBullet handles of the bodies that it has collided with.
    """

    floor_z = 0.0

    def __init__(self, chassis: Chassis) -> None:
        self.chassis = chassis
        self.pose = np.zeros(3)
        self.speed = 0.0
        self.contact_handles: set[int] = set()
        self._wheel_speeds = [0.0, 0.0]
        position = np.array([0, 0, chassis.camera_height])
        pitch = chassis.camera_pitch
        self._mount = look_at(position, position + np.array([np.cos(pitch), 0, -np.sin(pitch)]))

    def set_target_velocity(self, speed: float, yaw_rate: float) -> None:
        """Set the target forward `speed` in m/s, and the target `yaw_rate` in rad/s."""
        self._wheel_speeds = [
            (speed + side * yaw_rate * _HALF_TRACK) / _WHEEL_RADIUS for side in (-1, 1)
        ]

    def get_camera_pose(self) -> Array:
        """Return the (4, 4) camera pose."""
        return create_planar_pose(*self.pose) @ self._mount

    def aim_camera(self, target: Array, viewpoint: SphericalViewpoint) -> None:
        """Teleport to the azimuth and the distance of `viewpoint`, facing `target`."""
        x, y, _ = viewpoint._replace(elevation=0).to_position(target)
        self.set_state(np.array([x, y, np.radians(viewpoint.azimuth)]))

    def move_camera(self, pose: Array, ground: Ground) -> None:
        """Raise `OrecError`, since the robot moves only by driving."""
        raise OrecError(
            "a wheeled robot cannot move its camera to a pose: it moves only by driving"
        )

    def get_state(self) -> Any:
        """Return the planar pose."""
        return self.pose

    def set_state(self, state: Any) -> None:
        """Stop at a planar pose. The physics world applies it when it is next rebuilt."""
        self.pose = state
        self.speed = 0.0
        self._wheel_speeds = [0.0, 0.0]

    def get_visible_bodies(self, links: Mapping[str, Array], is_external: bool) -> list[Body]:
        """Return the shell and the camera housing, which are visible only externally."""
        shell = (
            [Body(model=self._shell, pose=create_planar_pose(*self.pose))] if is_external else []
        )
        return shell + super().get_visible_bodies(links, is_external)

    def add_to_world(self, client: BulletClient) -> None:
        """Create the base, two driven wheels and two frictionless casters in the world."""
        height = self.chassis.height - _GROUND_CLEARANCE
        base_shape = client.createCollisionShape(
            client.GEOM_CYLINDER,
            radius=self.chassis.radius,
            height=height,
            collisionFramePosition=(0, 0, height / 2 + _GROUND_CLEARANCE - _WHEEL_RADIUS),
        )
        wheel_shape = client.createCollisionShape(client.GEOM_SPHERE, radius=_WHEEL_RADIUS)
        caster_shape = client.createCollisionShape(client.GEOM_SPHERE, radius=_CASTER_RADIUS)
        caster_z = _CASTER_HEIGHT - _WHEEL_RADIUS
        x, y, heading = self.pose
        self._handle = client.createMultiBody(
            _MASS,
            base_shape,
            -1,
            (x, y, _WHEEL_RADIUS),
            (0, 0, np.sin(heading / 2), np.cos(heading / 2)),
            linkMasses=[1, 1, 0.1, 0.1],
            linkCollisionShapeIndices=[wheel_shape, wheel_shape, caster_shape, caster_shape],
            linkVisualShapeIndices=[-1] * 4,
            linkPositions=[
                (0, _HALF_TRACK, 0),
                (0, -_HALF_TRACK, 0),
                (_CASTER_OFFSET, 0, caster_z),
                (-_CASTER_OFFSET, 0, caster_z),
            ],
            linkOrientations=[(0, 0, 0, 1)] * 4,
            linkInertialFramePositions=[(0, 0, 0)] * 4,
            linkInertialFrameOrientations=[(0, 0, 0, 1)] * 4,
            linkParentIndices=[0] * 4,
            linkJointTypes=[client.JOINT_REVOLUTE] * 2 + [client.JOINT_FIXED] * 2,
            linkJointAxis=[(0, 1, 0)] * 4,
        )
        client.changeDynamics(self._handle, -1, localInertiaDiagonal=(1, 1, 0.5))
        for link, friction in enumerate((1.5, 1.5, 0, 0)):
            client.changeDynamics(self._handle, link, lateralFriction=friction)

    def send_motor_commands(self, client: BulletClient) -> None:
        """Send the target wheel speeds to the motors."""
        client.setJointMotorControlArray(
            self._handle,
            (0, 1),
            client.VELOCITY_CONTROL,
            targetVelocities=self._wheel_speeds,
            forces=(_MAX_TORQUE, _MAX_TORQUE),
        )

    def read_world_state(self, client: BulletClient) -> None:
        """Update `pose`, `speed` and `contact_handles` from the world."""
        (x, y, _), (_, _, qz, qw) = client.getBasePositionAndOrientation(self._handle)
        heading = 2 * np.arctan2(qz, qw)
        velocity_x, velocity_y, _ = client.getBaseVelocity(self._handle)[0]
        self.pose = np.array([x, y, (heading + np.pi) % (2 * np.pi) - np.pi])
        self.speed = float(velocity_x * np.cos(heading) + velocity_y * np.sin(heading))
        self.contact_handles |= {
            contact.other_handle
            for contact in client.get_contacts(self._handle, linkIndexA=-1)
            if contact.distance < _MAX_CONTACT_DISTANCE
            and abs(contact.normal_z) < _MAX_COLLISION_NORMAL_Z
        }

    @functools.cached_property
    def _shell(self) -> Model:
        radius = self.chassis.radius
        top = self.chassis.camera_height - 0.02
        profile = [(radius, _GROUND_CLEARANCE), (radius, 0.35), (0.1, 0.45), (0.1, top), (0, top)]
        return create_revolved_body(profile, _SHELL_COLOR).model
