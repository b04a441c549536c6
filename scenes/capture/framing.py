"""Aiming the camera at the target object, and cutting that object out of the frame."""

import math
from dataclasses import replace

import numpy as np

from orec_sim.clouds.geometry.camera import Camera
from orec_sim.clouds.preprocessing.segmentation import label_objects
from orec_sim.contracts import Array, View, Viewpoint

from ..robots.carriers import SphericalViewpoint
from ..simulated_frame import SimulatedFrame
from ..simulated_robot import SimulatedRobot
from ..simulation.bodies import SceneObject
from .stages import Stages

TABLE_MARGIN = 0.07  # metres of table around the object, to which the plane is fitted
_DEPTH_MARGIN = 0.2  # metres behind the object that segmentation includes
_TOP_VIEW_ELEVATION = 68  # degrees


def aim_at_target(
    robot: SimulatedRobot,
    target: SceneObject,
    viewpoint: SphericalViewpoint,
    offset: Array | float = 0,
) -> tuple[Array, float]:
    """Aim as `capture_target` does. Return the target's (3,) centre, and its diagonal in metres."""
    camera = robot.camera
    low, high = target.bounds
    centre = (low + high) / 2
    diagonal = math.dist(low.tolist(), high.tolist())
    zoom = max(2 * camera.fx / camera.width, 2 * camera.fy / camera.height)
    distance = max(viewpoint.distance, 0.6 * diagonal * zoom)
    # From this far, a pose needs no test for contact, which would slow down every view.
    viewpoint = viewpoint._replace(
        azimuth=robot.home_azimuth + viewpoint.azimuth, distance=distance
    )
    robot.carrier.aim_camera(centre + offset, viewpoint)
    return centre, diagonal


def capture_target(
    robot: SimulatedRobot,
    target: SceneObject,
    viewpoint: SphericalViewpoint,
    *,
    min_visible_fraction: float,
    margin: float = 0,
    offset: Array | float = 0,
) -> Stages[SimulatedFrame | None]:
    """Aim at `target` from `viewpoint`, and capture a frame cropped to it.

    Only the first stage uses the simulator.

    Args:
        robot: The robot whose camera to use.
        target: The object to capture.
        viewpoint: The camera's position. Its distance is increased until the object fits.
        min_visible_fraction: The fraction of the object's silhouette that must not be occluded.
        margin: Metres to include around the object.
        offset: The (3,) vector from the object's centre to the point to aim at.

    Returns:
        The frame, or None if the object is out of view or too occluded.
    """
    camera = robot.camera
    centre, diagonal = aim_at_target(robot, target, viewpoint, offset)
    frame = robot.capture(around=target, margin=0.04 * diagonal + margin)
    x, y, z = ((centre - frame.camera_pose[:3, 3]) @ frame.camera_pose[:3, :3]).tolist()
    is_in_image = abs(x) * camera.fx < z * camera.width / 2
    is_in_image &= abs(y) * camera.fy < z * camera.height / 2
    yield
    if is_in_image and frame.visible_share(target) >= min_visible_fraction:
        return frame
    return None


def segment_target(frame: SimulatedFrame, target: SceneObject) -> View:
    """Segment `frame` as a real robot must, and return the segment that overlaps `target` most."""
    target_mask = frame.mask == target.id
    max_depth = frame.depth[target_mask].max(initial=0) + _DEPTH_MARGIN
    is_near = (frame.depth > 0) & (frame.depth < max_depth)
    points, colors = frame.points_at(is_near)
    labels = label_objects(points, frame.camera_pose, colors)
    # The ground-truth mask only selects the cluster that the teacher points at.
    overlaps = np.bincount(labels[target_mask[is_near] & (labels >= 0)], minlength=1)
    is_selected = (labels == overlaps.argmax()) & overlaps.any()
    return replace(frame.view(target), points=points[is_selected], colors=colors[is_selected])


def shift_viewpoint(
    initial: SphericalViewpoint, direction: int, fraction: float, max_azimuth: float
) -> SphericalViewpoint:
    """Move `fraction` of the way to the `Viewpoint` `direction`, which may be unreachable.

    `max_azimuth` is the robot's range to either side, in degrees.
    """
    if direction == Viewpoint.ABOVE:
        shift = _TOP_VIEW_ELEVATION - initial.elevation
        return initial._replace(elevation=initial.elevation + fraction * shift)
    shift = min(2 * max_azimuth, 90)
    if direction != Viewpoint.RIGHT:
        shift = -shift
    return initial._replace(azimuth=initial.azimuth + fraction * shift)


def clip_distance(distance: float, camera: Camera) -> float:
    """Clip `distance`, in metres, to where a whole object is within the camera's depth range."""
    return min(max(distance, 1.3 * camera.near), 0.8 * camera.far)
