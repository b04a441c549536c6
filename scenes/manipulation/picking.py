"""Picking an object up with a parallel gripper."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from orec_sim.clouds.geometry.transforms import invert_pose, transform_points
from orec_sim.contracts import Array
from orec_sim.errors import ActionError

from ..simulation.bodies import SceneObject
from .controller import ArmController, Grip
from .grasps import Grasp, find_grasps, sample_surface
from .planner import MotionPlanner

LINE_SPEED = 0.3  # metres per second
TOUCH_CLEARANCE = 0.0003  # metres, next to an object or its support
UP = np.array([0, 0, 1.0])
_MAX_ATTEMPTS = 3
_MAX_TRANSIT_PLANS = 4  # per attempt; each that fails is slow
_APPROACH_LENGTH = 0.07  # metres
_MIN_RISE = 0.01  # metres, of the object's lowest point
_HOLD_SECONDS = 2
_SAME_GRASP_DISTANCE = 0.02  # metres
_SAME_GRASP_COSINE = 0.9


class _PickPlan(NamedTuple):
    grasp: Grasp
    transit: Array
    approach: Array
    lift: Array


def pick_object(controller: ArmController, scene_object: SceneObject) -> None:
    """Grasp and lift `scene_object`. If it slips, try again with another grasp.

    Raises:
        ActionError: If no grasp is feasible, or none holds.
    """
    world = controller.world
    gripper = controller.arm.tool.gripper
    if gripper is None:
        raise ActionError("the arm has no gripper with two prismatic fingers, as 'panda' has")
    initial_configuration = controller.arm.get_configuration()
    points = sample_surface(scene_object.model, is_convex=not world.contents.is_hollow)
    failed_poses: list[Array] = []  # of the tool, in the object's frame
    for _ in range(_MAX_ATTEMPTS):
        world.advance(2, stop_at_rest=True)
        pose = world.get_body(scene_object).pose
        center = world.get_center_of_mass(scene_object)
        base = controller.arm.arm.chain.base[0]
        grasps = [
            grasp
            for grasp in find_grasps(transform_points(pose, points), center, gripper, base)
            if not any(_is_same_grasp(grasp.pose, pose @ failed) for failed in failed_poses)
        ]
        with controller.create_planner() as planner:
            plan = _plan_pick(controller, planner, scene_object, grasps)
        if plan is None:
            if failed_poses:
                break
            if grasps:
                raise ActionError(planner.describe_obstruction(center))
            raise ActionError(
                f"as it lies, no part of it fits the gripper's {gripper.max_opening:.2g} m opening"
            )
        if _execute_pick(controller, scene_object, plan, initial_configuration):
            return
        failed_poses.append(invert_pose(pose) @ plan.grasp.pose)
    controller.return_to(initial_configuration)
    raise ActionError(f"no grasp lifted it and held it; {len(failed_poses)} were tried")


def list_lifts(tool_pose: Array) -> list[list[Array]]:
    """List sequences of (3,) translations that take an object off its support, the best first."""
    backward = -tool_pose[:3, 2] * [1, 1, 0]  # out of a shelf
    return [[0.1 * UP], [0.03 * UP, 0.12 * backward], [0.03 * UP]]


def _is_same_grasp(first: Array, second: Array) -> bool:
    distance = np.linalg.norm(first[:3, 3] - second[:3, 3])
    cosine = abs(first[:3, 1] @ second[:3, 1])
    return bool(distance < _SAME_GRASP_DISTANCE and cosine > _SAME_GRASP_COSINE)


def _plan_pick(
    controller: ArmController,
    planner: MotionPlanner,
    scene_object: SceneObject,
    grasps: Sequence[Grasp],
) -> _PickPlan | None:
    transit_count = 0
    for index, configuration in planner.solve_poses([grasp.pose for grasp in grasps]):
        grasp = grasps[index]
        planner.set_opening(grasp.opening)
        if not planner.is_clear(configuration[None], TOUCH_CLEARANCE):
            continue
        offset = -_APPROACH_LENGTH * grasp.pose[:3, 2]
        retreat = planner.plan_line(configuration, [offset], TOUCH_CLEARANCE)
        if retreat is None:
            continue
        lift = _plan_lift(controller, planner, scene_object, configuration)
        if lift is None:
            continue
        transit = planner.plan_transit(retreat[-1])
        if transit is not None:
            return _PickPlan(grasp=grasp, transit=transit, approach=retreat[::-1], lift=lift)
        transit_count += 1
        if transit_count == _MAX_TRANSIT_PLANS:
            break
    return None


def _plan_lift(
    controller: ArmController, planner: MotionPlanner, scene_object: SceneObject, start: Array
) -> Array | None:
    """Plan to lift the object clear of static bodies. Objects that lean on it may be moved."""
    world = controller.world
    tool_pose = controller.arm.kinematics.compute_tool_poses(start[None])[0]
    planner.attach_payload(scene_object, tool_pose)
    ignored = world.names.keys() - world.static_handles - {world.handles[scene_object]}
    lift = planner.plan_first_line(start, list_lifts(tool_pose), ignored)
    planner.detach_payload()
    return lift


def _execute_pick(
    controller: ArmController,
    scene_object: SceneObject,
    plan: _PickPlan,
    initial_configuration: Array,
) -> bool:
    """Return whether the object is lifted. If not, the arm puts it back and retreats."""
    world = controller.world
    opening = plan.grasp.opening
    controller.move_fingers(opening)
    controller.follow_transit(plan.transit)
    controller.follow_path(plan.approach, LINE_SPEED)
    resting_body = world.get_body(scene_object)
    controller.grip = Grip(
        scene_object=scene_object,
        object_pose=resting_body.pose,
        tool_pose=controller.arm.get_tool_pose(),
        opening=opening,
        return_configuration=initial_configuration,
    )
    controller.close_fingers()
    if world.is_between_fingers(controller.arm, scene_object):
        controller.follow_path(plan.lift, LINE_SPEED)
        world.advance(_HOLD_SECONDS, stop_at_rest=True)  # It may still be turning or sliding.
        lowest_z = world.get_body(scene_object).hull_vertices[:, 2].min()
        rise = lowest_z - resting_body.hull_vertices[:, 2].min()
        if not world.is_between_fingers(controller.arm, scene_object):
            controller.move_fingers(opening)
            return False
        if rise > _MIN_RISE:
            return True
        controller.follow_path(plan.lift[::-1], LINE_SPEED)
    controller.move_fingers(opening)
    controller.follow_path(plan.approach[::-1], LINE_SPEED)
    return False
