"""Pushing an object along its support, in straight strokes through its centre of mass."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from orec_sim.clouds.geometry.transforms import transform_points
from orec_sim.contracts import Array
from orec_sim.errors import ActionError

from ..simulation.bodies import SceneObject
from .controller import ArmController
from .driven_arm import DrivenArm
from .grasps import sample_surface
from .picking import LINE_SPEED, UP
from .planner import MotionPlanner

_STROKE_SPEED = 0.12  # metres per second
_EXTRA_STROKE_COUNT = 4  # for corrections
_MAX_TRANSIT_PLANS = 4
_ROLLING_SECONDS = 0.4  # A rolling object goes on by its speed times this.
_FORWARD_LEANS = (0.6, 0, 1.5)  # tangents of the tool's tilt towards the push
_OUTWARD_LEANS = (0, 0.6, -0.6, 1.4)  # and away from the base
# Metres.
_GAPS = (0.012, 0.03, 0.05, 0.07, 0.1, 0.14)  # from the tip to the object, before a stroke
_HEIGHTS = (0.002, 0.012, 0.025, 0.04)  # of the tip above the support
_CORRIDOR_HALF_WIDTH = 0.02
_MAX_FINGER_OPENING = 0.04
_MAX_STROKE_LENGTH = 0.2
_STROKE_SLACK = 0.01
_MAX_DEVIATION = 0.02  # of the object from a stroke's line
_CLEARANCE = 0.001
_GOAL_TOLERANCE = 0.01
_MAX_ERROR = 0.025
_MAX_FALL = 0.1
_MAX_LOW_HEIGHT = 0.05
_BASE_HEIGHT = 0.005
_MIN_CONTACT_HEIGHT = 0.03
_COST_PER_LEAN = 0.03


class _Stroke(NamedTuple):
    opening: float
    transit: Array
    approach: Array
    path: Array


def push_object(controller: ArmController, scene_object: SceneObject, offset: Array) -> None:
    """Push until the object's centre of mass has moved by the horizontal (3,) `offset`.

    Raises:
        ActionError: If no stroke is feasible, or the object does not arrive.
    """
    world = controller.world
    world.advance(2, stop_at_rest=True)
    points = sample_surface(scene_object.model, is_convex=not world.contents.is_hollow)
    start = world.get_center_of_mass(scene_object)
    start_bottom = world.get_body(scene_object).hull_vertices[:, 2].min()
    distance = np.linalg.norm(offset)
    initial_configuration = controller.arm.get_configuration()
    remaining = offset
    reason = "it does not follow the tool"
    for _ in range(int(distance / _MAX_STROKE_LENGTH) + 1 + _EXTRA_STROKE_COUNT):
        surface = transform_points(world.get_body(scene_object).pose, points)
        center = world.get_center_of_mass(scene_object)
        with controller.create_planner() as planner:
            stroke = _plan_stroke(controller, planner, scene_object, surface, remaining)
        if stroke is None:
            reason = planner.describe_obstruction(center)
            if remaining is offset:
                raise ActionError(reason)
            break
        blockage = _execute_stroke(controller, scene_object, stroke, remaining)
        world.advance(2, stop_at_rest=True)
        if world.get_body(scene_object).hull_vertices[:, 2].min() < start_bottom - _MAX_FALL:
            raise ActionError("it fell off its support")
        remaining = (start + offset - world.get_center_of_mass(scene_object)) * [1, 1, 0]
        reason = blockage or reason
        if blockage or np.linalg.norm(remaining) < min(_GOAL_TOLERANCE, distance / 2):
            break
    controller.return_to(initial_configuration)
    if (error := np.linalg.norm(remaining)) > min(_MAX_ERROR, max(distance / 2, _GOAL_TOLERANCE)):
        raise ActionError(f"it is still {error:.3f} m from its goal: {reason}")


def _plan_stroke(
    controller: ArmController,
    planner: MotionPlanner,
    scene_object: SceneObject,
    surface: Array,
    offset: Array,
) -> _Stroke | None:
    """Plan a stroke that moves an object with (N, 3) `surface` points towards `offset`."""
    world = controller.world
    center = world.get_center_of_mass(scene_object)
    length = float(np.linalg.norm(offset))
    forward = offset / length
    along, across = ((surface - center) @ np.array([forward, np.cross(UP, forward)]).T).T
    gripper = controller.arm.tool.gripper
    # Two fingers that are apart keep an object from turning away.
    opening = min(_MAX_FINGER_OPENING, np.ptp(across) / 3, gripper.max_opening if gripper else 0)
    planner.set_opening(opening)
    in_corridor = np.abs(across) <= np.abs(across).min() + _CORRIDOR_HALF_WIDTH
    rear = center + along[in_corridor].min() * forward
    rear[2] = surface[:, 2].min()
    starts = _list_start_poses(
        rear, surface[in_corridor, 2].max() - rear[2], forward, controller.arm
    )
    dynamic_handles = world.names.keys() - world.static_handles
    transit_count = 0
    # A push above the height at which friction and gravity balance would topple the object.
    base_length = along[surface[:, 2] < rear[2] + _BASE_HEIGHT].max()
    max_z = rear[2] + max(base_length, _MIN_CONTACT_HEIGHT)
    for index, configuration in _list_clear_starts(
        planner, starts, world.handles[scene_object], max_z
    ):
        gap = (rear - starts[index][:3, 3]) @ forward
        travel = min(length, _MAX_STROKE_LENGTH) + gap + _STROKE_SLACK
        path = planner.plan_line(configuration, [travel * forward], 0, dynamic_handles)
        if path is None:
            continue
        backward = -0.06 * starts[index][:3, 2] - 0.01 * forward
        retreat = planner.plan_line(configuration, [backward], _CLEARANCE)
        if retreat is None:
            continue
        transit = planner.plan_transit(retreat[-1])
        if transit is not None:
            return _Stroke(opening=opening, transit=transit, approach=retreat[::-1], path=path)
        transit_count += 1
        if transit_count == _MAX_TRANSIT_PLANS:
            break
    return None


def _list_clear_starts(
    planner: MotionPlanner, poses: Sequence[Array], handle: int, max_z: float
) -> Iterator[tuple[int, Array]]:
    """Yield the collision-free solutions of `poses`; last those nearest to a body above `max_z`."""
    high_solutions = []
    for index, configuration in planner.solve_poses(poses):
        if planner.is_clear(configuration[None], _CLEARANCE):
            point = planner.find_nearest_point(handle, max(_GAPS))
            if point is not None and point[2] > max_z:
                high_solutions.append((point[2], index, configuration))
            else:
                yield index, configuration
    for _, index, configuration in sorted(high_solutions, key=lambda solution: solution[0]):
        yield index, configuration


def _list_start_poses(rear: Array, height: float, forward: Array, arm: DrivenArm) -> list[Array]:
    """List (4, 4) tool poses behind `rear`, the (3,) bottom rear of an object, the best first."""
    outward = (rear - arm.arm.chain.base[0]) * [1, 1, 0]
    outward /= max(np.linalg.norm(outward), 1e-9)
    # A tool that leans forward would press a low object onto its support.
    preferred_lean = 0.5 if height > _MAX_LOW_HEIGHT else 0
    candidates = []
    for forward_lean, outward_lean in itertools.product(_FORWARD_LEANS, _OUTWARD_LEANS):
        z_axis = forward_lean * forward + outward_lean * outward - UP
        z_axis /= np.linalg.norm(z_axis)
        x_axis = np.cross(np.cross(UP, forward), z_axis)
        x_axis /= np.linalg.norm(x_axis)
        rotation = np.column_stack([x_axis, np.cross(z_axis, x_axis), z_axis])
        rim_drop = arm.tool.flange_radius * np.hypot(*z_axis[:2])
        lean_cost = abs(z_axis @ forward - preferred_lean) + abs(outward_lean) / 2
        for gap, tip_height in itertools.product(_GAPS, _HEIGHTS):
            if tip_height <= max(0.6 * height, _HEIGHTS[0]):
                pose = np.eye(4)
                position = rear - gap * forward + (tip_height + rim_drop) * UP
                pose[:3] = np.column_stack([rotation, position])
                # A tip that is low and near touches first, so a tall object does not topple.
                cost = gap + abs(tip_height - min(height / 4, _HEIGHTS[1]))
                candidates.append((cost + _COST_PER_LEAN * lean_cost, pose))
    return [pose for _, pose in sorted(candidates, key=lambda candidate: candidate[0])]


def _execute_stroke(
    controller: ArmController, scene_object: SceneObject, stroke: _Stroke, offset: Array
) -> str | None:
    """Push until the object has moved by `offset` or has left the line. Then go back.

    Returns:
        The description of what blocked the stroke, or None.
    """
    world = controller.world
    start = world.get_center_of_mass(scene_object)
    length = np.linalg.norm(offset)
    forward = offset / length
    lateral = np.cross(UP, forward)
    height = start[2] - world.get_body(scene_object).hull_vertices[:, 2].min()

    def should_stop() -> bool:
        displacement = world.get_center_of_mass(scene_object) - start
        linear, angular = world.client.getBaseVelocity(world.handles[scene_object])
        rolling_speed = np.clip(height * (angular @ lateral), 0, max(linear @ forward, 0))
        return bool(
            displacement @ forward + _ROLLING_SECONDS * rolling_speed >= length
            or abs(displacement @ lateral) > _MAX_DEVIATION
        )

    controller.move_fingers(stroke.opening)
    controller.follow_transit(stroke.transit)
    controller.follow_path(stroke.approach, LINE_SPEED)
    blockage = None
    try:
        traversed = controller.follow_path(stroke.path, _STROKE_SPEED, should_stop)
    except ActionError as error:
        blockage = str(error)
        configuration = controller.arm.get_configuration()
        positions = controller.arm.kinematics.compute_tool_poses(stroke.path)[:, :3, 3]
        is_passed = (positions - controller.arm.get_tool_pose()[:3, 3]) @ forward < -_STROKE_SLACK
        traversed = np.vstack([stroke.path[: max(is_passed.sum(), 1)], configuration])
    controller.follow_path(traversed[::-1], LINE_SPEED)
    controller.follow_path(stroke.approach[::-1], LINE_SPEED)
    return blockage
