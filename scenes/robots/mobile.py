"""A mobile robot that is posed around the table, and pans and tilts its head within its limits."""

from collections.abc import Iterator, Mapping

import numpy as np

from orec_sim.contracts import Array

from ..objects.modelling import rotation_from_degrees
from ..simulation.bodies import Body
from ..simulation.furniture import Ground
from .carriers import InitialGuess, Robot, SphericalViewpoint
from .chain import BODY_TO_OPTICAL, KinematicChain

_DEFAULT_VIEWPOINT = SphericalViewpoint()
_MIN_CAMERA_HEIGHT = 0.15  # metres above the table
_TARGET_HEIGHT = 0.05  # metres above the table
_MIN_RISER_HEIGHT = 0.005  # metres
_MAX_PAN = 0.4  # radians
# Thresholds on the z component of unit vectors.
_MIN_PAN_AXIS_Z = 0.9
_DOWNWARD_Z = -0.1
_STEEP_Z = -0.97


class MobileBase(Robot):
    """A robot whose base moves in the plane. The table's height is chosen to suit its camera.

    Args:
        chain: The kinematic chain from the base to the camera's link.
        mount: (4, 4) transform from the optical frame to that link. By default it is the one in the
            robot description, or else it is inferred from the link's orientation.
    """

    def __init__(self, chain: KinematicChain, mount: Array | None = None) -> None:
        mount = chain.declared_mount if mount is None else mount
        super().__init__(chain, _infer_mount(chain.get_link_pose()) if mount is None else mount)
        rest_pose = self.get_camera_pose()
        self._rest_pitch = np.arctan2(-rest_pose[2, 2], abs(rest_pose[2, 1]))
        axes = np.array([chain.get_rotation_axis(joint) for joint in chain.joint_indices]).reshape(
            -1, 3
        )
        self._is_pan_joint = np.abs(axes[:, 2]) > _MIN_PAN_AXIS_Z
        tilt_signs = np.rint(-axes @ rest_pose[:3, 0])  # positive if the joint tilts downwards
        self._tilt_weights = tilt_signs / max(np.abs(tilt_signs).sum(), 1)
        poses = chain.get_link_poses()
        links = (Body(model=model, pose=poses[name]) for name, model in chain.models.items())
        lowest_z = min([0, *(link.hull_vertices[:, 2].min() for link in links)])
        tilt = np.radians(_DEFAULT_VIEWPOINT.elevation) - self._rest_pitch
        chain.set_chain_positions(self._tilt_weights * tilt)
        tilted_pose = self.get_camera_pose()
        camera_height = max(_DEFAULT_VIEWPOINT.distance * -tilted_pose[2, 2], _MIN_CAMERA_HEIGHT)
        self._base_z = camera_height + _TARGET_HEIGHT - tilted_pose[2, 3]
        if tilted_pose[2, 3] - lowest_z > _MIN_CAMERA_HEIGHT:
            self._base_z = min(self._base_z, -lowest_z)
        self.floor_z = min(self._base_z + lowest_z, 0)
        self._lowest_z = lowest_z
        self._riser: Body | None = None

    def stand_on_floor(self, floor_z: float) -> None:
        """Adapt to a floor that another robot chose. On a lower one it stands on a riser."""
        self._base_z = max(self._base_z, floor_z - self._lowest_z)
        bottom_z = self._base_z + self._lowest_z
        if bottom_z > floor_z + _MIN_RISER_HEIGHT:
            self._riser = Ground(floor_z=floor_z).create_pedestal(np.array([0, 0, bottom_z]))

    def park(self, position: Array, yaw_degrees: float) -> None:
        """Move the base to the x and y of `position`, with the camera heading `yaw_degrees`."""
        self.aim_camera(np.zeros(3), SphericalViewpoint(azimuth=yaw_degrees))
        self.chain.set_base(np.array([*position[:2], self._base_z]), self.chain.base[1])

    def get_visible_bodies(self, links: Mapping[str, Array], is_external: bool) -> list[Body]:
        """Return the links, and the riser under the base if there is one."""
        bodies = super().get_visible_bodies(links, is_external)
        if self._riser:
            pose = self._riser.pose.copy()
            pose[:2, 3] = self.chain.base[0][:2]
            bodies.append(Body(model=self._riser.model, pose=pose))
        return bodies

    def aim_camera(self, target: Array, viewpoint: SphericalViewpoint) -> None:
        """Tilt the head, and position the base so that the optical axis passes near `target`."""
        chain = self.chain
        azimuth, elevation = np.radians([viewpoint.azimuth, viewpoint.elevation])
        chain.set_base(np.array([0, 0, self._base_z]))
        pan = _MAX_PAN * np.sin(7 * azimuth)  # A real base seldom faces the object exactly.
        tilt = elevation - self._rest_pitch
        chain.set_chain_positions(self._tilt_weights * tilt + self._is_pan_joint * pan)
        pose = self.get_camera_pose()
        forward = pose[:3, 2]
        height = pose[2, 3] - target[2]
        # The horizontal distance at which the optical axis meets the target.
        distance = np.inf
        if forward[2] < _DOWNWARD_Z:
            distance = height * np.hypot(*forward[:2]) / -forward[2]
        distance = np.clip(
            distance * (viewpoint.distance / _DEFAULT_VIEWPOINT.distance) ** 0.7,
            min(0.4, distance + 0.1 * height),
            1.1 * viewpoint.distance,
        )
        # If the optical axis is nearly vertical, the image's up direction defines the heading.
        heading = -pose[:3, 1] if forward[2] < _STEEP_Z else forward
        yaw = azimuth - np.arctan2(heading[1], heading[0])
        position = viewpoint._replace(elevation=0, distance=distance).to_position(target)
        base = position - rotation_from_degrees(np.degrees([0, 0, yaw])) @ pose[:3, 3]
        chain.set_base(np.array([base[0], base[1], self._base_z]), yaw)

    def _generate_guesses(self, camera_pose: Array) -> Iterator[InitialGuess]:
        unbounded = np.full(3, np.inf)
        low = np.r_[-unbounded, self.chain.lower_limits]
        high = np.r_[unbounded, self.chain.upper_limits]
        for yaw in np.arange(4) * np.pi / 2:
            configuration = np.r_[camera_pose[:2, 3], yaw, np.zeros(len(self.chain.joint_indices))]
            yield InitialGuess(
                configuration=configuration.clip(low, high), lower_bounds=low, upper_bounds=high
            )

    def _set_configuration(self, configuration: Array) -> None:
        x, y, yaw = configuration[:3]
        self.chain.set_base(np.array([x, y, self._base_z]), yaw)
        self.chain.set_chain_positions(configuration[3:])


def _infer_mount(link_pose: Array) -> Array:
    """Treat the link as an optical or a body frame, whichever gives the more upright image."""

    def score_uprightness(mount: Array) -> float:
        right_z, down_z, _ = (link_pose @ mount)[2, :3]
        return float(-down_z - 2 * abs(right_z))

    return max((np.eye(4), BODY_TO_OPTICAL), key=score_uprightness)
