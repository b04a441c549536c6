"""One robot of a simulation, as its user drives it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np

from orec_sim.clouds.geometry.camera import Camera
from orec_sim.clouds.geometry.transforms import Vector, validate_numbers
from orec_sim.contracts import Array
from orec_sim.errors import ActionError, OrecError
from orec_sim.utils.names import match_name

from .manipulation import joint_motion, picking, placing, pushing
from .manipulation.controller import ArmController
from .robots.arm import Arm
from .robots.carriers import Carrier, SphericalViewpoint
from .simulated_frame import SimulatedFrame
from .simulated_world import (
    SimulatedWorld,
    Target,
    get_position,
    resolve_camera_pose,
    validate_range,
)
from .simulation.bodies import SceneObject

_MAX_PUSH_DISTANCE = 2  # metres
_RETREAT_DISTANCES = (0, 0.05, 0.1, 0.2, 0.3, 0.5)  # metres, which `aim` tries in turn


class SimulatedRobot:
    """A robot with its own base and camera, from `Simulator.add_robot` or `Simulator.robots`.

    Attributes:
        camera: The intrinsics of its camera.
        home_azimuth: Its side of the table, in degrees about z from the side of negative x.
    """

    def __init__(
        self, world: SimulatedWorld, carrier: Carrier, camera: Camera, home_azimuth: float
    ) -> None:
        self._world = world
        self.carrier = carrier
        self.camera = camera
        self.home_azimuth = home_azimuth
        self._initial_state = carrier.get_state()

    @property
    def camera_pose(self) -> Array:
        """The current (4, 4) pose of its camera."""
        return self.carrier.get_camera_pose()

    @property
    def joints(self) -> dict[str, float]:
        """The position of each joint by name: radians if it is revolute, metres if prismatic."""
        return self.carrier.get_joint_positions()

    @property
    def max_azimuth(self) -> float:
        """The degrees to either side of its own from which it can view a target."""
        return self.carrier.max_azimuth

    @property
    def held_object(self) -> SceneObject | None:
        """The object in its gripper, if any."""
        return self._world.contacts.get_held_object(self.carrier)

    def reset(self) -> None:
        """Return to the configuration in which it was added."""
        self.carrier.set_state(self._initial_state)

    def move_camera(self, to: Vector, look_at: Target = (0, 0, 0)) -> None:
        """Move the camera to an exact pose.

        Args:
            to: A (4, 4) pose, or an (x, y, z) position.
            look_at: The point or the object to look at from that position.

        Raises:
            OrecError: If the pose is unreachable, or the arm would be inside an object or a piece
                of furniture. The robot does not move.
        """
        pose = resolve_camera_pose(to, "to", look_at)
        with self._carry_held_object() as is_holding:
            state = self.carrier.get_state()
            self.carrier.move_camera(pose, self._world.ground)
            obstacle = not is_holding and self._world.contacts.find_penetrated_object(self.carrier)
            if obstacle:
                self.carrier.set_state(state)
                raise OrecError(
                    f"the robot cannot move its camera to the pose at "
                    f"{pose[:3, 3].round(3).tolist()}: the arm would be inside {obstacle.instance}"
                )

    def aim(
        self,
        at: Target = (0, 0, 0),
        azimuth: float = 0,
        elevation: float = 40,
        distance: float = 0.85,
    ) -> None:
        """Point the camera at a target, from as near to a viewpoint as the robot can reach.

        An arm that would be inside an object or a piece of furniture looks from further away.

        Args:
            at: The point or the object to look at.
            azimuth: Degrees around the target, with 0 on this robot's side of the table.
            elevation: Degrees above the horizontal.
            distance: Metres from the target.

        Raises:
            OrecError: If the arm is inside something from further away too. It does not move.
        """
        azimuth, elevation = validate_numbers(
            (azimuth, elevation), [(2,)], "azimuth and elevation must be numbers"
        )
        viewpoint = SphericalViewpoint(
            azimuth=self.home_azimuth + azimuth,
            elevation=elevation,
            distance=validate_range("distance", distance, 0.01, 100),
        )
        target = get_position(at, "at")
        with self._carry_held_object() as is_holding:
            state = self.carrier.get_state()
            for retreat in _RETREAT_DISTANCES:
                distance = viewpoint.distance + retreat
                self.carrier.aim_camera(target, viewpoint._replace(distance=distance))
                contacts = self._world.contacts
                obstacle = None if is_holding else contacts.find_penetrated_object(self.carrier)
                if obstacle is None:
                    return
            self.carrier.set_state(state)
            assert obstacle
            raise OrecError(
                f"the robot cannot aim at {target.round(3).tolist()} from this direction: the arm "
                f"would be inside {obstacle.instance}"
            )

    def move_joints(self, angles: Mapping[str, float] | Vector) -> None:
        """Set joint positions at once.

        An arm that holds an object, or that would be inside one, moves by `drive_joints` instead.

        Args:
            angles: Positions by joint name, or those of the first joints in the order of `joints`.

        Raises:
            OrecError: If a joint is unknown, or a position is outside its limits.
        """
        if not self.held_object:
            state = self.carrier.get_state()
            self.carrier.set_joint_positions(self._parse_joint_positions(angles))
            if not self._world.contacts.find_penetrated_object(self.carrier):
                self._world.update_window()
                return
            self.carrier.set_state(state)
        self.drive_joints(angles)

    def drive_joints(self, angles: Mapping[str, float] | Vector) -> None:
        """Drive an arm's joints straight to `angles` by their motors, and then its fingers.

        It pushes the objects in its way. Fingers that close on an object hold it.

        Args:
            angles: As for `move_joints`.

        Raises:
            ActionError: If the robot is not an arm, or something blocks it.
            OrecError: If a joint is unknown, or a position is outside its limits.
        """
        with self._world.contacts.control_arm(self.carrier, "drive the joints") as controller:
            arm = controller.arm.arm
            state = arm.get_state()
            start = arm.chain.get_movable_positions()
            arm.set_joint_positions(self._parse_joint_positions(angles))
            goal = arm.chain.get_movable_positions()
            arm.set_state(state)
            changes = {joint: value for joint, value in goal.items() if value != start[joint]}
            joint_motion.drive_joints(controller, changes)

    def push_object(
        self, scene_object: SceneObject, direction: Vector, distance: float = 0.1
    ) -> None:
        """Push an object along its support with an arm's hand or flange, and move the arm back.

        Args:
            scene_object: The object.
            direction: The (x, y) along which to push, of any length.
            distance: How far its centre of mass should move, in metres.

        Raises:
            ActionError: If the arm cannot push it, or it ends over 2.5 cm from that goal.
            OrecError: If an argument is invalid.
        """
        vector = validate_numbers(direction, [(2,), (3,)], "direction must be (x, y)")
        if not vector[:2].any() or vector[2:].any():
            raise OrecError(f"direction must be horizontal and not zero, not {direction!r}")
        distance = validate_range("distance", distance, 0.001, _MAX_PUSH_DISTANCE)
        offset = np.append(vector[:2], 0) * distance / np.hypot(*vector[:2])
        action = self._validate_action("push", scene_object)
        with self._control_at_table(action) as controller:
            pushing.push_object(controller, scene_object, offset)

    def pick_object(self, scene_object: SceneObject) -> None:
        """Grasp an object with a parallel gripper, such as the Panda's, and lift it.

        Only the friction of the fingers holds it. If it slips, up to two other grasps are tried.

        Raises:
            ActionError: If it does not fit the gripper, is out of reach or blocked, or slips.
            OrecError: If `scene_object` is not an object of the scene.
        """
        action = self._validate_action("pick", scene_object)
        with self._control_at_table(action) as controller:
            picking.pick_object(controller, scene_object)

    def place_object(self, position: Target) -> None:
        """Put the held object down, and move the arm back to where it was before the pick.

        Args:
            position: The (x, y) of its centre, or an object to put it on or into. It is lowered
                onto whatever is there. With (x, y, z) that starts at z, as under a shelf's board.

        Raises:
            ActionError: If nothing is held; if the position is out of reach or blocked, so that
                the object stays held; or if it slips, or comes to rest over 3 cm away.
            OrecError: If `position` is invalid.
        """
        if isinstance(position, SceneObject):
            position = position.position[:2]
        expected = "position must be an object, (x, y) or (x, y, z)"
        position = validate_numbers(position, [(2,), (3,)], expected)
        held_object = self.held_object
        if held_object is None:
            raise ActionError("cannot place an object: the robot holds none. Call pick_object")
        action = f"place {held_object.instance} at {position.round(3).tolist()}"
        with self._control_at_table(action) as controller:
            placing.place_object(controller, position)

    def capture(
        self,
        eye: Vector | None = None,
        look_at: Target = (0, 0, 0),
        *,
        camera: Camera | None = None,
        noise: bool | None = None,
        around: SceneObject | None = None,
        margin: float = 0.01,
    ) -> SimulatedFrame:
        """Capture a frame with this robot's camera. The arguments are as in `Simulator.capture`."""
        return self._world.render_frame(
            self.carrier,
            camera or self.camera,
            external_pose=None if eye is None else resolve_camera_pose(eye, "eye", look_at),
            noise=noise,
            around=around,
            margin=margin,
        )

    @contextmanager
    def _control_at_table(self, action: str) -> Iterator[ArmController]:
        """Drive an arm from its working base, where it stays for as long as it holds an object."""
        arm = self.carrier
        if isinstance(arm, Arm):
            arm.move_base(arm.working_base)
        try:
            with self._world.contacts.control_arm(arm, action) as controller:
                yield controller
        finally:
            if isinstance(arm, Arm) and not self.held_object:
                arm.move_base(arm.viewing_base)
            self._world.update_window()

    @contextmanager
    def _carry_held_object(self) -> Iterator[bool]:
        """Yield whether an object is held. If so, drive to the pose that the context sets."""
        arm = self.carrier
        if isinstance(arm, Arm) and (held_object := self.held_object):
            state = arm.get_state()
            yield True
            goal = arm.chain.get_chain_positions()
            arm.set_state(state)
            action = f"move the camera while holding {held_object.instance}"
            with self._world.contacts.control_arm(arm, action) as controller:
                joint_motion.carry_object(controller, goal)
        else:
            yield False
        self._world.update_window()

    def _parse_joint_positions(self, angles: Mapping[str, float] | Vector) -> dict[str, float]:
        names = list(self.joints)
        if isinstance(angles, Mapping) and names:
            names = [name if name in names else match_name(name, names, "joint") for name in angles]
        values = list(angles.values()) if isinstance(angles, Mapping) else angles
        shapes = [(count,) for count in range(len(names) + 1)]
        expected = f"expected up to {len(names)} angles, for {', '.join(names)}"
        positions = validate_numbers(values, shapes, expected).tolist() if names else []
        return dict(zip(names, positions, strict=False))

    def _validate_action(self, verb: str, scene_object: SceneObject) -> str:
        """Raise unless an empty hand may move `scene_object`. Return the name of the action."""
        contacts = self._world.contacts
        contents = contacts.get_contents()
        if not isinstance(scene_object, SceneObject) or scene_object not in contents.objects:
            raise OrecError(f"scene_object must be one of sim.objects, not {scene_object!r}")
        action = f"{verb} {scene_object.instance}"
        if scene_object.fixed or scene_object.model.collision == "none":
            raise ActionError(f"cannot {action}: it is fixed")
        if held_object := self.held_object:
            raise ActionError(
                f"cannot {action}: the robot holds {held_object.instance}. Call place_object"
            )
        if scene_object in map(contacts.get_held_object, contents.carriers):
            raise ActionError(f"cannot {action}: another robot holds it")
        return action
