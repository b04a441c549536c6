"""Putting a held object down."""

import itertools
from typing import NamedTuple

import numpy as np

from orec_sim.clouds.geometry.transforms import create_planar_pose, invert_pose
from orec_sim.contracts import Array
from orec_sim.errors import ActionError

from ..simulation.bodies import compute_placement
from .controller import ArmController, Grip
from .picking import LINE_SPEED, TOUCH_CLEARANCE, UP, list_lifts
from .planner import MotionPlanner

_YAWS = np.radians([0, 30, -30, 60, -60, 90, -90, 120, -120, 150, -150, 180])
_MAX_TRANSIT_PLANS = 4
_MAX_DESCENT_STEPS = 200
# Metres.
_RELEASE_GAP = 0.001  # between the object and its support
_DROP_HEIGHTS = (0, 0.01, 0.03)  # for when the hand is blocked at the support, as in a bowl
_START_HEIGHT = 0.01
_MAX_DESCENT_STEP = 0.1
_RETREAT_LENGTHS = (0.07, 0.04)
_MAX_POSITION_ERROR = 0.03


class _PlacePlan(NamedTuple):
    transit: Array
    descent: Array
    retreat: Array


def place_object(controller: ArmController, position: Array) -> None:
    """Lower the held object onto the first surface under `position`, release it and retreat.

    Args:
        controller: The controller of an arm that holds an object.
        position: The x and y of the object's centre, and optionally the z to lower it from.

    Raises:
        ActionError: If no motion is feasible, the object slips, or it comes to rest elsewhere.
    """
    world = controller.world
    grip = controller.grip
    assert grip
    with controller.create_planner() as planner:
        poses = _list_release_poses(controller, planner, grip, position)
        plan = _plan_place(controller, planner, grip, poses)
    if plan is None:
        raise ActionError(planner.describe_obstruction(poses[0][:3, 3]))
    controller.follow_transit(plan.transit)
    if not world.is_between_fingers(controller.arm, grip.scene_object):
        raise ActionError("it slipped out of the fingers on the way")
    controller.follow_path(plan.descent, LINE_SPEED)
    controller.move_fingers(grip.opening)
    controller.follow_path(plan.retreat, LINE_SPEED)
    if grip.return_configuration is not None:
        controller.return_to(grip.return_configuration)
    world.advance(2, stop_at_rest=True)
    vertices = world.get_body(grip.scene_object).hull_vertices
    resting_position = (vertices.min(axis=0) + vertices.max(axis=0)) / 2
    error = np.linalg.norm(resting_position[:2] - position[:2])
    if error > _MAX_POSITION_ERROR:
        raise ActionError(
            f"it was released, but came to rest {error:.3f} m away, at "
            f"{resting_position.round(3).tolist()}"
        )


def _plan_place(
    controller: ArmController, planner: MotionPlanner, grip: Grip, poses: list[Array]
) -> _PlacePlan | None:
    kinematics = controller.arm.kinematics
    handle = controller.world.handles[grip.scene_object]
    held_opening = controller.arm.get_opening()
    transit_count = 0
    for index, configuration in planner.solve_poses(poses):
        tool_pose = kinematics.compute_tool_poses(configuration[None])[0]
        if tool_pose[:3, 0] @ poses[index][:3, 0] < 0:  # Swapped fingers would turn the object.
            continue
        planner.set_opening(grip.opening)
        if not planner.is_clear(configuration[None], TOUCH_CLEARANCE):
            continue
        retreats = ([-length * tool_pose[:3, 2]] for length in _RETREAT_LENGTHS)
        retreat = planner.plan_first_line(configuration, retreats, [handle])
        planner.set_opening(held_opening)
        lift = planner.plan_first_line(configuration, list_lifts(tool_pose))
        if retreat is None or lift is None:
            continue
        transit = planner.plan_transit(lift[-1])
        if transit is not None:
            return _PlacePlan(transit=transit, descent=lift[::-1], retreat=retreat)
        transit_count += 1
        if transit_count == _MAX_TRANSIT_PLANS:
            break
    return None


def _list_release_poses(
    controller: ArmController, planner: MotionPlanner, grip: Grip, position: Array
) -> list[Array]:
    """List (4, 4) tool poses at which the object rests at `position`, the best first.

    The object is preferably oriented as before it was picked. It may have turned in the fingers.
    """
    model, pose = controller.world.get_body(grip.scene_object)
    offset = invert_pose(controller.arm.get_tool_pose()) @ pose
    poses = []
    for orientation, yaw in itertools.product((grip.object_pose, grip.tool_pose @ offset), _YAWS):
        object_pose = compute_placement(
            model, create_planar_pose(0, 0, yaw) @ orientation, position[0], position[1], 0
        )
        tool_pose = object_pose @ invert_pose(offset)
        if len(position) == 3:
            tool_pose[2, 3] += position[2] + _START_HEIGHT
        else:
            footprint = (model.hull_vertices @ object_pose[:2, :3].T) + object_pose[:2, 3]
            tool_pose[2, 3] += _find_top_z(controller, planner, footprint) + _START_HEIGHT
        poses.append(_lower_until_contact(planner, tool_pose))
    return [
        pose + np.outer([*UP, 0], [0, 0, 0, height])
        for height, pose in itertools.product(_DROP_HEIGHTS, poses)
    ]


def _find_top_z(controller: ArmController, planner: MotionPlanner, footprint: Array) -> float:
    """Return the top of the highest object or furniture under (N, 2) `footprint`, at least 0."""
    low, high = planner.obstacle_bounds.transpose(1, 0, 2)
    overlaps = (low[:, :2] < footprint.max(axis=0)) & (high[:, :2] > footprint.min(axis=0))
    is_object = np.isin(planner.obstacle_handles, list(controller.world.handles.values()))
    return float(high[overlaps.all(axis=1) & is_object, 2].max(initial=0))


def _lower_until_contact(planner: MotionPlanner, tool_pose: Array) -> Array:
    """Lower `tool_pose` in place by the payload's distance to obstacles, until that is small."""
    for _ in range(_MAX_DESCENT_STEPS):
        distance, _ = planner.measure_payload_distance(tool_pose, _MAX_DESCENT_STEP)
        if distance < 1.5 * _RELEASE_GAP:
            break
        tool_pose[2, 3] -= distance - _RELEASE_GAP
    return tool_pose
