"""A fixed-base arm beside the table, which poses a wrist camera by inverse kinematics."""

import functools
from collections.abc import Iterator

import numpy as np

from orec_sim.clouds.geometry.transforms import invert_pose, look_at, quaternion_from_pose
from orec_sim.contracts import Array

from ..objects.modelling import rotation_from_degrees
from ..simulation.bodies import Body
from ..simulation.furniture import Ground
from .carriers import InitialGuess, Robot, SphericalViewpoint
from .chain import KinematicChain

_DEFAULT_BASE_OFFSET = np.array([0.42, 0, 0.45])  # from base to camera, in arm lengths
# From the table's centre, in arm lengths. The Panda's wrist can fold nearer to its base than most.
_WORKING_BASE_DISTANCE = 0.5
_NEAR_BASE_DISTANCE = 0.42
_NEAR_BASE_AZIMUTH = -35  # degrees; in line with the camera, the elbow would hide the table
_WORKING_BASE_Z = 0.01  # metres
_MIN_AXIS_COSINE = 0.999  # between the optical axis and the direction of the target
_RANDOM_POSTURE_COUNT = 48
_POSE_ERROR_WEIGHT = 30
_JOINT_HEIGHT_WEIGHT = 5


class Arm(Robot):
    """A robot with a fixed base.

    Args:
        chain: The kinematic chain from the base to the camera's link.
        base: The (3,) position of the base. For the default, see `stands_back`.
        mount: (4, 4) transform from the optical frame to that link. By default it is the one in the
            robot description, or else the identity.
        yaw_degrees: The heading of the base about z.
        home_azimuth: The azimuth in degrees of the viewpoint that its home posture suits.
        stands_back: Whether the default base suits views, or else reaching the table.

    Attributes:
        viewing_base: The (3,) position of the base between actions.
        working_base: Its position during actions. It differs only for a default that stands back.
    """

    max_azimuth = 25

    def __init__(
        self,
        chain: KinematicChain,
        base: Array | None = None,
        mount: Array | None = None,
        yaw_degrees: float = 0,
        home_azimuth: float = 0,
        stands_back: bool = True,
    ) -> None:
        mount = chain.declared_mount if mount is None else mount
        super().__init__(chain, np.eye(4) if mount is None else mount)
        self._inverse_mount = invert_pose(self._mount)
        origins = [
            np.zeros(3),
            *(chain.get_link_pose(link)[:3, 3] for link in chain.path_link_indices),
        ]
        arm_length = np.linalg.norm(np.diff(origins, axis=0), axis=1).sum()
        default_pose = SphericalViewpoint(azimuth=home_azimuth).to_pose(np.zeros(3))
        if base is None:
            rotation = rotation_from_degrees(np.array([0, 0, home_azimuth]))
            fraction = _WORKING_BASE_DISTANCE if stands_back else _NEAR_BASE_DISTANCE
            distance = round(fraction * arm_length, 2)
            azimuth = np.radians(0 if stands_back else _NEAR_BASE_AZIMUTH)
            x, y = -distance * np.array([np.cos(azimuth), np.sin(azimuth)])
            self.working_base = rotation @ np.array([x, y, _WORKING_BASE_Z])
            distant_base = default_pose[:3, 3] - arm_length * rotation @ _DEFAULT_BASE_OFFSET
            self.viewing_base = distant_base if stands_back else self.working_base
        else:
            self.working_base = self.viewing_base = base
        chain.set_base(self.viewing_base, np.radians(yaw_degrees))
        # `aim_camera` always starts from the home posture, so a view is independent of the last.
        postures = [
            self._solve_ik(self._solve_ik(posture, default_pose), default_pose)
            for posture in self._random_postures
        ]
        self._home_posture = min(
            postures, key=lambda posture: self._compute_posture_cost(posture, default_pose)
        )

    def aim_camera(self, target: Array, viewpoint: SphericalViewpoint) -> None:
        """Move towards `viewpoint`, and point the camera at `target` from the position reached."""
        self._solve_ik(self._home_posture, viewpoint.to_pose(target))
        pose = self.get_camera_pose()
        corrected_pose = look_at(pose[:3, 3], target)
        if corrected_pose[:3, 2] @ pose[:3, 2] <= _MIN_AXIS_COSINE:
            self._solve_ik(None, corrected_pose)

    def move_base(self, position: Array) -> None:
        """Move the base and its pedestal to a (3,) `position`, and keep its heading."""
        self.chain.set_base(position, self.chain.base[1])

    def create_support(self, ground: Ground) -> list[Body]:
        """Create a pedestal under the base."""
        return [_create_pedestal(ground.floor_z, *self.chain.base[0].tolist())]

    @functools.cached_property
    def _links_enclosing_camera(self) -> set[str]:
        return self.chain.hand_link_names | super()._links_enclosing_camera

    @functools.cached_property
    def _random_postures(self) -> Array:
        low = self.chain.lower_limits.clip(-2)
        high = self.chain.upper_limits.clip(None, 2)
        return 0.7 * np.random.default_rng(0).uniform(low, high, (_RANDOM_POSTURE_COUNT, len(low)))

    def _generate_guesses(self, camera_pose: Array) -> Iterator[InitialGuess]:
        chain = self.chain
        for posture in (
            chain.get_chain_positions(),
            self._home_posture,
            *(2 * self._random_postures),
        ):
            yield InitialGuess(
                configuration=posture.clip(chain.lower_limits, chain.upper_limits),
                lower_bounds=chain.lower_limits,
                upper_bounds=chain.upper_limits,
            )

    def _set_configuration(self, configuration: Array) -> None:
        self.chain.set_chain_positions(configuration)

    def _solve_ik(self, initial_posture: Array | None, camera_pose: Array) -> Array:
        """Move with PyBullet's fast solver, from `initial_posture` or else from the current one.

        Joint limits are applied only to its result, which is returned.
        """
        chain = self.chain
        link_pose = camera_pose @ self._inverse_mount
        if initial_posture is not None:
            chain.set_chain_positions(initial_posture)
        solution = chain.client.calculateInverseKinematics(
            chain.body_id,
            chain.camera_link_index,
            link_pose[:3, 3].tolist(),
            quaternion_from_pose(link_pose).tolist(),
            jointDamping=[0.02] * len(chain.movable_joint_indices),
            maxNumIterations=20,
            residualThreshold=2e-3,
        )
        position_by_joint = dict(zip(chain.movable_joint_indices.values(), solution, strict=True))
        return chain.set_chain_positions([position_by_joint[i] for i in chain.joint_indices])

    def _compute_posture_cost(self, posture: Array, camera_pose: Array) -> float:
        """Penalise the pose error most, and then low elbows and joints near their limits."""
        chain = self.chain
        chain.set_chain_positions(posture)
        limit_margins = np.minimum(posture - chain.lower_limits, chain.upper_limits - posture).clip(
            0, 1
        )
        limit_cost = ((1 - limit_margins) ** 2).sum()
        height = np.mean([chain.get_link_pose(joint)[2, 3] for joint in chain.joint_indices])
        pose_error = np.abs(self.get_camera_pose() - camera_pose).sum()
        return float(_POSE_ERROR_WEIGHT * pose_error + limit_cost - _JOINT_HEIGHT_WEIGHT * height)


@functools.lru_cache(maxsize=64)  # Renderers cache by the identity of a model.
def _create_pedestal(floor_z: float, x: float, y: float, z: float) -> Body:
    return Ground(floor_z=floor_z).create_pedestal(np.array([x, y, z]))
