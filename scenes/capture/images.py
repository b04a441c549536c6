"""Images of a simulator's current state: close-ups, overviews and annotated frames."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from orec_sim.clouds.geometry.camera import Camera
from orec_sim.clouds.geometry.transforms import invert_pose, look_at, transform_points
from orec_sim.contracts import Array
from orec_sim.contracts.annotations import AnnotatedFrame, Annotation
from orec_sim.contracts.detection import Frame
from orec_sim.contracts.views import TeamImages

from ..objects.model import Library
from ..robots.carriers import SphericalViewpoint
from ..simulated_frame import SimulatedFrame
from ..simulated_robot import SimulatedRobot
from ..simulation.bodies import SceneObject
from ..simulator import Simulator


def render_close_up(robot: SimulatedRobot, target: SceneObject, crop: Camera, side: int) -> Array:
    """Render a square around `crop` as (`side`, `side`, 3) uint8, with other objects faded."""
    length = max(crop.width, crop.height)
    square = crop.cropped((crop.width - length) // 2, (crop.height - length) // 2, length, length)
    frame = robot.capture(camera=square.resized(side, side), noise=False)
    is_distractor = (frame.mask > 0) & (frame.mask != target.id)
    return np.where(is_distractor[..., None], frame.color // 3 + 150, frame.color)


def render_overview(sim: Simulator) -> Array:
    """Render an external (900, 1200, 3) uint8 image of the robot and the objects."""
    eye = sim.camera_pose[:3, 3]
    lateral = np.array([-eye[1], eye[0], 0]) / max(np.hypot(eye[0], eye[1]), 1e-6)
    if sim.robot.max_azimuth < 90:  # A fixed arm gets a fixed external camera.
        eye = SphericalViewpoint().to_position(np.zeros(3))
        lateral = np.array([0, -1.0, 0])
    target = eye * [0.7, 0.7, 0.3]
    # Furniture may hide its objects from every side but the robot's.
    offset = 1.3 * lateral + 2.4 * eye * [1, 1, 0] if sim.furniture else 2.1 * lateral
    pose = look_at(target + offset - 0.6 * eye * [1, 1, 0] + [0, 0, 0.8], target)
    camera = Camera(width=1200, height=900, fx=1350)
    return sim.capture(pose, camera=camera, noise=False).color


def render_team_images(
    sim: Simulator, robots: Sequence[SimulatedRobot], target: SceneObject, side: int
) -> TeamImages:
    """Render an overview, and a (`side`, `side`, 3) close-up of `target` for each of `robots`."""
    frame = render_team_overview(sim)
    positions = np.array([robot.camera_pose[:3, 3] for robot in robots])
    pixels = transform_points(invert_pose(frame.camera_pose), positions) @ frame.camera.matrix.T
    crops = [robot.capture(around=target, noise=False).camera for robot in robots]
    return TeamImages(
        overview=frame.color,
        camera_pixels=pixels[:, :2] / pixels[:, 2:],
        close_ups=[
            render_close_up(robot, target, crop, side)
            for robot, crop in zip(robots, crops, strict=True)
        ],
    )


def render_team_overview(sim: Simulator) -> SimulatedFrame:
    """Render an external 1200 x 900 frame of all robots and the objects, from above."""
    eye = SphericalViewpoint(azimuth=-45, elevation=50, distance=4.2).to_position(np.zeros(3))
    camera = Camera(width=1200, height=900, fx=1650)
    return sim.capture(eye, (0, 0, 0.1), camera=camera, noise=False)


def annotate_frame(
    frame: SimulatedFrame, library: Library, split: Literal["train", "test"]
) -> AnnotatedFrame:
    """Add the ground truth of each visible object of `library`. Any other is only an occluder."""
    annotations = [
        Annotation(
            category=scene_object.category,
            instance=scene_object.instance,
            pose=scene_object.pose,
            visible=frame.mask == scene_object.id,
            silhouette=frame.silhouette(scene_object),
            truncated_pixels=frame.find_truncated_pixels(scene_object),
        )
        for scene_object in frame.visible()
        if scene_object.instance in library.instances.get(scene_object.category, ())
    ]
    return AnnotatedFrame(
        split=split,
        frame=Frame(color=frame.color, depth=frame.depth, camera=frame.camera),
        camera_pose=frame.camera_pose,
        objects=annotations,
    )
