"""The execution of paths by an arm's motors."""

import itertools
import math
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from orec_sim.contracts import Array
from orec_sim.errors import ActionError

from ..simulation.bodies import SceneObject
from .contact_world import TIME_STEP, ContactWorld
from .driven_arm import DrivenArm
from .planner import MotionPlanner

_TRANSIT_SPEED = 1.0  # metres per second, of the tool
_MAX_ACCELERATION = 8  # radians per second squared
_MAX_TRACKING_ERROR = 0.15  # radians
_MAX_FINAL_ERROR = 0.002  # radians
_MAX_CONTACT_FORCE = 100  # newtons, at which the arm stops, as a real one's reflex makes it
_STEPS_PER_CHECK = 6
_CONVERGENCE_SECONDS = 0.5
_FINGER_SPEED = 0.15  # metres per second, of the opening
_MAX_CLOSING_SECONDS = 1.5
_STALL_SECONDS = 0.05
_STALL_DISTANCE = 2e-4  # metres in `_STALL_SECONDS`


class Grip(NamedTuple):
    """An object between an arm's fingers, and their state before it was lifted."""

    scene_object: SceneObject
    object_pose: Array  # (4, 4)
    tool_pose: Array  # (4, 4)
    opening: float  # metres between the fingers, at which they release it
    return_configuration: Array | None = None  # of the arm, to go back to after the release


class ArmController:
    """Drives one arm of a world.

    Attributes:
        grip: What the arm holds, if anything.
    """

    def __init__(self, world: ContactWorld, arm: DrivenArm, grip: Grip | None) -> None:
        self.world = world
        self.arm = arm
        self.grip = grip

    def create_planner(self) -> MotionPlanner:
        """Create a planner, to be used as a context manager."""
        return MotionPlanner(self.world, self.arm, self.grip.scene_object if self.grip else None)

    def follow_transit(self, path: Array) -> None:
        """Move along a path from `plan_transit`, and stop at each of its corners."""
        for segment in itertools.pairwise(path):
            self.follow_path(np.linspace(*segment, 9), _TRANSIT_SPEED)

    def follow_path(
        self, path: Array, speed: float, should_stop: Callable[[], bool] | None = None
    ) -> Array:
        """Move through the waypoints of `path`, from rest to rest.

        Args:
            path: The (N, joint count) waypoints.
            speed: The maximum speed of the tool, in metres per second.
            should_stop: Polled during the motion, which ends early if it returns True.

        Returns:
            The part of `path` that was traversed.

        Raises:
            ActionError: If a contact or a lack of torque stops the arm.
        """
        arm = self.arm
        fractions, targets = self._sample_trajectory(path, speed)
        # An arm that is already pressed against something may back out.
        max_force = _MAX_CONTACT_FORCE + 2 * max(self._measure_forces().values(), default=0)
        is_overloaded = False
        for step, target in enumerate(targets):
            self._command_joints(target)
            self.world.step()
            if step % _STEPS_PER_CHECK:
                continue
            was_overloaded = is_overloaded  # An impact alone is over by the next check.
            is_overloaded = max(self._measure_forces().values(), default=0) > max_force
            error = np.abs(arm.get_configuration() - target).max()
            if (is_overloaded and was_overloaded) or error > _MAX_TRACKING_ERROR:
                raise self._stop_with_error(path[-1])
            if should_stop and should_stop():
                return np.vstack([path[: math.floor(fractions[step]) + 1], target])
        for _ in range(round(_CONVERGENCE_SECONDS / TIME_STEP)):
            if np.abs(arm.get_configuration() - path[-1]).max() < _MAX_FINAL_ERROR:
                return path
            self.world.step()
        raise self._stop_with_error(path[-1])

    def return_to(self, configuration: Array) -> None:
        """Move to `configuration` if a path to it is found. Otherwise stay."""
        with self.create_planner() as planner:
            path = planner.plan_transit(configuration)
        if path is not None:
            self.follow_transit(path)

    def move_fingers(self, opening: float) -> None:
        """Drive the fingers, if any, towards `opening` metres apart. This ends a grip."""
        self.grip = None
        if self.arm.finger_joints:
            start = self.arm.get_opening()
            step_count = math.ceil(abs(opening - start) / _FINGER_SPEED / TIME_STEP)
            for target in np.linspace(opening, start, step_count + 1)[::-1]:
                self.arm.set_targets(dict.fromkeys(self.arm.finger_joints, target / 2))
                self.world.step()

    def close_fingers(self) -> None:
        """Squeeze until the fingers stall. They keep pressing afterwards."""
        self.arm.squeeze()
        for _ in range(round(_MAX_CLOSING_SECONDS / _STALL_SECONDS)):
            opening = self.arm.get_opening()
            self.world.advance(_STALL_SECONDS)
            if abs(self.arm.get_opening() - opening) < _STALL_DISTANCE:
                break

    def _sample_trajectory(self, path: Array, speed: float) -> tuple[Array, Array]:
        """Return the fractional waypoint index and the configuration of each time step."""
        joint_steps = np.abs(np.diff(path, axis=0))
        positions = self.arm.kinematics.compute_tool_poses(path)[:, :3, 3]
        durations = np.maximum(
            (joint_steps / self.arm.max_speeds).max(axis=1),
            np.linalg.norm(np.diff(positions, axis=0), axis=1) / speed,
        )
        times = np.cumsum([0, *(durations + 1e-9)])
        # A cubic time scaling peaks at 1.5 times its mean speed, and accelerates by 6 d / T².
        travel = joint_steps.sum(axis=0).max()
        seconds = max(1.5 * times[-1], math.sqrt(6 * travel / _MAX_ACCELERATION))
        phases = np.linspace(0, 1, math.ceil(seconds / TIME_STEP) + 1)[1:]
        indices = np.arange(len(path))
        fractions = np.interp(phases**2 * (3 - 2 * phases) * times[-1], times, indices)
        return fractions, np.column_stack([np.interp(fractions, indices, row) for row in path.T])

    def _command_joints(self, configuration: Array) -> None:
        self.arm.set_targets(dict(zip(self.arm.joints, configuration.tolist(), strict=True)))

    def _measure_forces(self) -> Counter[int]:
        """Return the newtons with which each body presses on the arm or on its payload."""
        client = self.world.client
        handles = [self.arm.handle]
        if self.grip:
            handles.append(self.world.handles[self.grip.scene_object])
        forces = Counter[int]()
        for handle in handles:
            for point in client.getContactPoints(handle):
                if {handle, point[2]} != set(handles) or len(handles) == 1:
                    forces[point[2]] += point[9]
        return +forces

    def _stop_with_error(self, goal: Array) -> ActionError:
        """Hold the current configuration, and describe what keeps the arm from `goal`."""
        configuration = self.arm.get_configuration()
        self._command_joints(configuration)
        poses = self.arm.kinematics.compute_tool_poses(np.array([configuration, goal]))
        distance = np.linalg.norm(poses[0, :3, 3] - poses[1, :3, 3])
        cause = "its motors are too weak; check each joint's <limit effort>"
        if forces := self._measure_forces():
            handle = forces.most_common(1)[0][0]
            name = "itself" if handle == self.arm.handle else self.world.names[handle]
            cause = f"it is blocked by {name}"
        return ActionError(f"the arm stopped {distance:.3f} m from its target: {cause}")
