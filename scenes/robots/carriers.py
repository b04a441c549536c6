"""The interface of camera carriers, a tripod, and the base class of articulated robots."""

import functools
import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from orec_sim.clouds.geometry.transforms import look_at
from orec_sim.contracts import Array
from orec_sim.errors import OrecError

from ..objects.model import Model, Submesh
from ..objects.modelling import create_box_surface
from ..simulation.bodies import Body
from ..simulation.furniture import TABLE_HEIGHT, Ground
from .chain import KinematicChain

_POSITION_TOLERANCE = 0.001  # metres
_ANGLE_TOLERANCE = 0.2  # degrees
_DEGREES_PER_METRE = 200  # to rank pose errors
_RESIDUAL_WEIGHTS = (0.3, 0.3, 0.3, 1)  # of a pose's three rotation columns and its translation
_MAX_IK_ATTEMPTS = 16
# PyBullet's poses have single precision, which is too coarse for SciPy's default step.
_FINITE_DIFFERENCE_STEP = 1e-4
_FLOOR_TOLERANCE = 0.01  # metres
_ENCLOSURE_MARGIN = 0.005  # metres


class SphericalViewpoint(NamedTuple):
    """A camera position relative to its target. Azimuth 0 is towards an arm's base, at -x."""

    azimuth: float = 0.0  #: degrees
    elevation: float = 40.0  #: degrees
    distance: float = 0.85  #: metres

    def to_position(self, target: Array) -> Array:
        """Return the (3,) camera position for the (3,) position `target`."""
        azimuth = math.radians(self.azimuth)
        elevation = math.radians(self.elevation)
        x = -math.cos(elevation) * math.cos(azimuth)
        y = -math.cos(elevation) * math.sin(azimuth)
        return target + self.distance * np.array((x, y, math.sin(elevation)))

    def to_pose(self, target: Array) -> Array:
        """Return the (4, 4) pose of a camera at this viewpoint that looks at `target`."""
        return look_at(self.to_position(target), target)


class InitialGuess(NamedTuple):
    """A starting configuration for inverse kinematics, with the bounds of the search."""

    configuration: Array
    lower_bounds: Array
    upper_bounds: Array


class Carrier(ABC):
    """A robot or a tripod that carries the camera. Poses are (4, 4), in the world frame."""

    max_azimuth: float = 180  # degrees to either side from which it can view a target
    floor_z: float = -TABLE_HEIGHT

    @abstractmethod
    def get_camera_pose(self) -> Array:
        """Return the pose of the camera's optical frame."""

    @abstractmethod
    def aim_camera(self, target: Array, viewpoint: SphericalViewpoint) -> None:
        """Point the camera at the (3,) position `target`, from as near `viewpoint` as possible."""

    @abstractmethod
    def move_camera(self, pose: Array, ground: Ground) -> None:
        """Move the camera to exactly `pose`.

        Raises:
            OrecError: If the pose is unreachable. The carrier does not move.
        """

    @abstractmethod
    def get_state(self) -> Any:
        """Return the current configuration, as an opaque value."""

    @abstractmethod
    def set_state(self, state: Any) -> None:
        """Restore a configuration from `get_state`."""

    def get_joint_positions(self) -> dict[str, float]:
        """Return the position of each joint by name, in radians or metres."""
        return {}

    def set_joint_positions(self, positions: Mapping[str, float]) -> None:
        """Set joints by name, in radians or metres.

        Raises:
            OrecError: If a position is outside its limits, or the carrier has no joints.
        """
        raise OrecError("a tripod has no joints: choose a robot, or use move_camera")

    def get_link_poses(self) -> dict[str, Array]:
        """Return the pose of each link by name."""
        return {}

    def create_support(self, ground: Ground) -> list[Body]:
        """Create the static bodies on which the carrier is mounted."""
        return []

    def get_visible_bodies(self, links: Mapping[str, Array], is_external: bool) -> list[Body]:
        """Return the bodies with which to render the carrier.

        Args:
            links: The pose of each link by name.
            is_external: Whether the image is taken by another camera than the carrier's.
        """
        return (
            [Body(model=get_camera_housing(), pose=self.get_camera_pose())] if is_external else []
        )


class Tripod(Carrier):
    """A free camera that can take any pose above the floor."""

    def __init__(self) -> None:
        self._pose = np.eye(4)

    def get_camera_pose(self) -> Array:
        """Return a copy of the camera pose."""
        return self._pose.copy()

    def aim_camera(self, target: Array, viewpoint: SphericalViewpoint) -> None:
        """Point the camera at `target` from exactly `viewpoint`."""
        self._pose = viewpoint.to_pose(target)

    def move_camera(self, pose: Array, ground: Ground) -> None:
        """Set the camera pose, or raise `OrecError` if it is not above the floor."""
        if pose[2, 3] <= ground.floor_z:
            raise OrecError(
                f"the camera cannot go under the floor: z is {pose[2, 3]:.3g}; "
                f"expected more than {ground.floor_z:.3g}"
            )
        self._pose = pose

    def get_state(self) -> Any:
        """Return the camera pose."""
        return self._pose

    def set_state(self, state: Any) -> None:
        """Set the camera pose."""
        self._pose = state


class Robot(Carrier):
    """A kinematically posed robot with a camera on one of its links.

    Args:
        chain: The kinematic chain from the base to that link.
        mount: (4, 4) transform from the optical frame to the frame of that link.
    """

    def __init__(self, chain: KinematicChain, mount: Array) -> None:
        self.chain = chain
        self._mount = mount

    def get_camera_pose(self) -> Array:
        """Compute the camera pose by forward kinematics."""
        return self.chain.get_link_pose() @ self._mount

    def get_state(self) -> Any:
        """Return the base pose and the joint positions."""
        return self.chain.base, self.chain.get_joint_positions()

    def set_state(self, state: Any) -> None:
        """Set the base pose and the joint positions."""
        base, positions = state
        if base is not self.chain.base:
            self.chain.set_base(*base)
        self.chain.set_joint_positions(positions)

    def get_joint_positions(self) -> dict[str, float]:
        """Return the position of each movable joint by name."""
        return self.chain.get_joint_positions()

    def set_joint_positions(self, positions: Mapping[str, float]) -> None:
        """Set joints by name, or raise `OrecError` if a position is outside its limits."""
        self.chain.require_within_limits(positions)
        self.chain.set_joint_positions(positions)

    def get_link_poses(self) -> dict[str, Array]:
        """Return the pose of each link by name."""
        return self.chain.get_link_poses()

    def get_visible_bodies(self, links: Mapping[str, Array], is_external: bool) -> list[Body]:
        """Return the links. Those that enclose the camera are visible only externally."""
        hidden_links = () if is_external else self._links_enclosing_camera
        bodies = [
            Body(model=model, pose=links[name])
            for name, model in self.chain.models.items()
            if name not in hidden_links
        ]
        return bodies + super().get_visible_bodies(links, is_external)

    @functools.cached_property
    def _links_enclosing_camera(self) -> set[str]:
        """The links whose bounding boxes contain the camera, and which would fill its image."""
        position = self.get_camera_pose()[:3, 3]
        links = self.get_link_poses()

        def encloses_camera(name: str) -> bool:
            local_position = (position - links[name][:3, 3]) @ links[name][:3, :3]
            low = self.chain.models[name].box_corners[0] - _ENCLOSURE_MARGIN
            high = self.chain.models[name].box_corners[-1] + _ENCLOSURE_MARGIN
            return bool(((local_position > low) & (local_position < high)).all())

        return set(filter(encloses_camera, self.chain.models))

    def move_camera(self, pose: Array, ground: Ground) -> None:
        """Solve inverse kinematics by bounded least squares, from several initial guesses.

        Raises:
            OrecError: If no solution reaches `pose` clear of the ground. The robot does not move.
        """
        from scipy.optimize import approx_fprime, least_squares

        def compute_residuals(configuration: Array) -> Array:
            self._set_configuration(configuration)
            return ((self.get_camera_pose() - pose)[:3] * _RESIDUAL_WEIGHTS).ravel()

        initial_state = self.get_state()
        errors = []
        is_blocked = False
        for guess in itertools.islice(self._generate_guesses(pose), _MAX_IK_ATTEMPTS):
            solution = least_squares(
                compute_residuals,
                guess.configuration,
                jac=lambda x: approx_fprime(x, compute_residuals, _FINITE_DIFFERENCE_STEP),
                bounds=(guess.lower_bounds, guess.upper_bounds),
                method="dogbox",
                max_nfev=40,
            )
            self._set_configuration(solution.x)
            metres, degrees = _compute_pose_error(self.get_camera_pose(), pose)
            errors.append((metres, degrees))
            if metres < _POSITION_TOLERANCE and degrees < _ANGLE_TOLERANCE:
                if not self._intersects_ground(ground):
                    return
                is_blocked = True
        self.set_state(initial_state)
        metres, degrees = min(errors, key=lambda error: error[0] + error[1] / _DEGREES_PER_METRE)
        reason = f"it gets no nearer than {metres:.3f} m and {degrees:.0f} degrees"
        raise OrecError(
            f"the robot cannot move its camera to the pose at {pose[:3, 3].round(3).tolist()}: "
            f"{'the table or the floor blocks it' if is_blocked else reason}. "
            "Use Simulator.aim for the nearest reachable pose, or robot='none'"
        )

    @abstractmethod
    def _generate_guesses(self, camera_pose: Array) -> Iterator[InitialGuess]:
        """Yield initial guesses for reaching `camera_pose`, the most promising first."""

    @abstractmethod
    def _set_configuration(self, configuration: Array) -> None:
        """Apply a vector of the variables that inverse kinematics solves for."""

    def _intersects_ground(self, ground: Ground) -> bool:
        """Return whether the polyline from base to camera crosses the table or the floor."""
        origins = [self.chain.get_link_pose(link)[:3, 3] for link in self.chain.path_link_indices]
        for a, b in itertools.pairwise(
            [self.chain.base[0], *origins, self.get_camera_pose()[:3, 3]]
        ):
            if b[2] < ground.floor_z - _FLOOR_TOLERANCE:
                return True
            if a[2] * b[2] < 0:
                crossing = a + (b - a) * a[2] / (a[2] - b[2])
                if ground.is_over_table(*crossing[:2]):
                    return True
        return False


def _compute_pose_error(pose: Array, target_pose: Array) -> tuple[float, float]:
    """Return the translation error in metres and the rotation error in degrees."""
    difference = pose - target_pose
    chord = np.linalg.norm(difference[:3, :3]) / 8**0.5
    return float(np.linalg.norm(difference[:3, 3])), np.degrees(2 * np.arcsin(min(chord, 1)))


@functools.cache
def get_camera_housing() -> Model:
    """Return the model of a camera's housing, in its optical frame."""
    vertices, faces, uv = create_box_surface(np.array([[0.12, 0.03, 0.03]]))
    texture = np.full((1, 1, 3), 45, np.uint8)
    return Model(
        [Submesh(vertices=vertices - [0, 0, 0.03], faces=faces, uv=uv[faces], texture=texture)]
    )
