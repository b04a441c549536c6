"""Driving an arm to given joint positions."""

from collections.abc import Mapping

import numpy as np

from orec_sim.contracts import Array
from orec_sim.errors import ActionError

from .controller import ArmController, Grip

_SETTLING_SECONDS = 0.1
_AUXILIARY_JOINT_SECONDS = 0.5
_RELEASE_CLEARANCE = 0.02  # metres by which the fingers will open beyond a grasped object


def drive_joints(controller: ArmController, positions: Mapping[int, float]) -> None:
    """Drive the arm straight to `positions`, by joint index, and then the fingers and other joints.

    Fingers that close on an object hold it.

    Raises:
        ActionError: If the arm is blocked.
    """
    arm = controller.arm
    world = controller.world
    start = arm.get_configuration()
    goal = [positions.get(joint, value) for joint, value in zip(arm.joints, start, strict=True)]
    controller.follow_transit(np.array([start, goal]))
    if others := positions.keys() - {*arm.joints, *arm.finger_joints}:
        arm.set_targets({joint: positions[joint] for joint in sorted(others)})
        world.advance(_AUXILIARY_JOINT_SECONDS)
    if fingers := [positions[joint] for joint in arm.finger_joints if joint in positions]:
        _drive_fingers(controller, 2 * fingers[0])
    world.advance(_SETTLING_SECONDS)


def carry_object(controller: ArmController, goal: Array) -> None:
    """Drive the arm and the object that it holds to the configuration `goal`, around obstacles.

    Raises:
        ActionError: If no path is found, or the arm is blocked.
    """
    with controller.create_planner() as planner:
        path = planner.plan_transit(goal)
    if path is None:
        raise ActionError(planner.describe_obstruction(controller.arm.get_tool_pose()[:3, 3]))
    controller.follow_transit(path)
    controller.world.advance(_SETTLING_SECONDS)


def _drive_fingers(controller: ArmController, opening: float) -> None:
    arm = controller.arm
    world = controller.world
    assert arm.tool.gripper
    is_closing = opening < arm.get_opening()
    controller.move_fingers(opening)
    world.advance(_SETTLING_SECONDS)
    for item in world.handles:
        if is_closing and not item.fixed and world.is_between_fingers(arm, item):
            controller.close_fingers()
            controller.grip = Grip(
                scene_object=item,
                object_pose=world.get_body(item).pose,
                tool_pose=arm.get_tool_pose(),
                opening=min(arm.get_opening() + _RELEASE_CLEARANCE, arm.tool.gripper.max_opening),
            )
            return
