"""The creation of a camera carrier from a built-in name or a robot description file."""

import functools

import numpy as np

from orec_sim.contracts import Array
from orec_sim.errors import OrecError
from orec_sim.utils.names import match_name

from ..objects.modelling import rotation_from_degrees
from .arm import Arm
from .carriers import Carrier, Tripod
from .chain import KinematicChain
from .description import RobotDescription, RobotFile
from .mobile import MobileBase

_BUILT_IN_FILES = {
    "arm": "kuka_iiwa/model.urdf",
    "panda": "franka_panda/panda.urdf",
    "mobile": "r2d2.urdf",
}
BUILT_IN_ROBOTS = (*_BUILT_IN_FILES, "none")
_MIN_ARM_JOINTS = 4  # A robot with fewer joints between its base and its camera is a mobile base.


def resolve_robot(robot: str) -> str:
    """Return one of `BUILT_IN_ROBOTS`, or the absolute path of an existing file.

    Raises:
        OrecError: If `robot` is neither.
    """
    file = RobotFile.from_spec(robot)
    return str(file or match_name(robot, BUILT_IN_ROBOTS, "robot (or name a .urdf file)"))


def compute_robot_fingerprint(robot: str) -> str:
    """Return the name of a built-in robot, or a digest of the contents of a robot's files."""
    file = RobotFile.from_spec(robot)
    return RobotDescription(file).compute_fingerprint() if file else robot


def create_carrier(
    robot: str,
    camera_link: str | None,
    base: Array | None = None,
    yaw_degrees: float = 0,
    home_azimuth: float = 0,
) -> Carrier:
    """Create a tripod, an arm or a mobile base.

    Args:
        robot: One of `BUILT_IN_ROBOTS`, or a URDF or xacro file.
        camera_link: The link that carries the camera, or None for the robot's default.
        base: The (3,) position of an arm's base, or None for the default.
        yaw_degrees: The heading of an arm's base.
        home_azimuth: The side of the table that an arm views it from, in degrees.

    Raises:
        OrecError: If the robot cannot be loaded, or `base` is set and the robot is a tripod.
    """
    robot = resolve_robot(robot)
    file = RobotFile.from_spec(_BUILT_IN_FILES.get(robot, robot))
    if file is None:
        if base is not None:
            raise OrecError(f"base is {base.tolist()}, but robot is {robot!r}, which has no base")
        return Tripod()
    description = RobotDescription(file)
    create_arm = functools.partial(
        Arm, base=base, yaw_degrees=yaw_degrees, home_azimuth=home_azimuth
    )
    if robot == "mobile":
        chain = KinematicChain(description, camera_link or "box", scale=1.2)
        chain.set_joint_positions(
            {"gripper_extension": -0.4}
        )  # retracted, out of the camera's view
        # The camera looks along y, and 38° down.
        return MobileBase(chain, _create_mount(degrees=(-128, 0, 0), offset=(0, 0.06, 0)))
    if robot == "panda" and camera_link is None:
        # The camera is on the back of the hand, and looks past the fingers.
        mount = _create_mount(degrees=(0, 0, 90), offset=(0.05, 0, 0.05))
        return create_arm(KinematicChain(description, "panda_hand"), mount=mount, stands_back=False)
    chain = KinematicChain(
        description, camera_link or ("lbr_iiwa_link_7" if robot == "arm" else None)
    )
    return create_arm(chain) if len(chain.joint_indices) >= _MIN_ARM_JOINTS else MobileBase(chain)


def _create_mount(degrees: tuple[float, ...], offset: tuple[float, ...]) -> Array:
    mount = np.eye(4)
    mount[:3, :3] = rotation_from_degrees(np.array(degrees))
    mount[:3, 3] = offset
    return mount
