"""What the robots of a simulation share: the objects, the furniture, the physics and the light."""

import functools
import time
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from orec_sim.clouds.geometry import transforms
from orec_sim.clouds.geometry.camera import Camera
from orec_sim.clouds.geometry.transforms import Vector, validate_numbers, validate_pose
from orec_sim.contracts import Array
from orec_sim.errors import OrecError
from orec_sim.utils.names import match_name

from .manipulation.contact_simulation import ContactSimulation
from .manipulation.contact_world import SceneContents
from .objects.materials import Material
from .rendering.buffers import Drawable, PixelWindow, compute_bounding_window
from .rendering.bullet_renderer import BulletRenderer
from .rendering.lights import LIGHTING_COUNT, Light, create_lighting, generate_lighting
from .rendering.pipeline import render_scene
from .rendering.rasterizer import Rasterizer
from .rendering.renderer import Renderer
from .rendering.rooms import ROOM_COUNT, Room, create_table_legs, generate_room
from .robots.carriers import Carrier
from .sensors.noise import NoiseParameters
from .simulated_frame import SimulatedFrame
from .simulation.bodies import Body, Furniture, SceneObject
from .simulation.furniture import Ground
from .simulation.physics import STEP_SECONDS, Physics, Vehicle
from .video_recorder import VideoRecorder

_MAX_SECONDS = 3600
_MIN_REST_STEPS = 2  # A single step at rest could be the turning point of an oscillation.
Target = SceneObject | Vector


class SimulatedWorld:
    """The state of a `Simulator`, which each of its robots moves in and captures.

    Args:
        ground: The table and the floor.
        vehicle: A robot that the physics simulation moves.
        noise: Whether frames have sensor noise by default.
        hollow: Whether concave objects collide as convex decompositions.
        renderer: rays or pybullet.
        gui: Whether to show the world in a window.
    """

    random: np.random.Generator
    room: Room

    def __init__(
        self,
        ground: Ground,
        vehicle: Vehicle | None,
        *,
        noise: bool,
        hollow: bool,
        renderer: Literal["rays", "pybullet"],
        gui: bool,
    ) -> None:
        self.ground = ground
        self.noise = noise
        self.varies_table = False  # A `SimulatedScene` may set it.
        self._objects: list[SceneObject] = []
        self._carriers: list[Carrier] = []
        self._furniture: list[Furniture] = []
        self._physics = Physics(ground, hollow, vehicle)
        self._is_hollow = hollow
        self.contacts = ContactSimulation(self._get_contents, self._show_step)
        self._recorders: list[VideoRecorder] = []
        uses_bullet = match_name(renderer, ("rays", "pybullet"), "renderer") == "pybullet"
        self._window = BulletRenderer(gui=True) if gui else None
        self._renderer: Renderer = Rasterizer()
        if uses_bullet:
            self._renderer = self._window or BulletRenderer()

    def add_carrier(self, carrier: Carrier) -> None:
        """Add a robot's links, and the support on which it is mounted."""
        self._carriers.append(carrier)

    def set_lights(
        self, lights: Sequence[Light], ambient: float = 0.35, exposure: float | None = None
    ) -> None:
        """Replace the lights, until the next `reset`.

        Args:
            lights: Up to 16 of `DirectionalLight` and `PointLight`.
            ambient: The intensity of the light that arrives from all directions, in shadows too.
            exposure: Multiplies all light. With 1, a total intensity of 1 shows a surface in its
                own colour. By default the camera adapts to the lights and the table.

        Raises:
            OrecError: If an argument is invalid.
        """
        self.lighting = create_lighting(lights, ambient, exposure)

    def set_room(
        self,
        table: Material | None = None,
        floor: Material | None = None,
        walls: Material | None = None,
    ) -> None:
        """Replace the materials that are given, until the next `reset`.

        Raises:
            OrecError: If an argument is not a `Material`.
        """
        arguments = {"table": table, "floor": floor, "walls": walls}
        materials: dict[str, Any] = {
            name: value for name, value in arguments.items() if value is not None
        }
        for name, material in materials.items():
            if not isinstance(material, Material):
                raise OrecError(f"{name} must be a Material, not {material!r}")
        self.room = self.room._replace(**materials)

    def sample_imaging_conditions(self) -> None:
        """Sample `room`, `lighting`, `noise_parameters` and any table shape from `random`."""
        rng = self.random
        self.room = generate_room(int(ROOM_COUNT * rng.random()))
        if self.varies_table:
            self.ground = self.ground._replace(table_length=self.room.table_length)
            self._physics.ground = self.ground
        self.lighting = generate_lighting(int(LIGHTING_COUNT * rng.random()))
        warmth = rng.normal(0, 0.035)
        self.noise_parameters = NoiseParameters(
            color_gains=np.array([1 + warmth, 1, 1 - warmth]),
            color_offset=rng.normal(size=2),
            edge_dilation=rng.random(),
        )

    def render_frame(
        self,
        carrier: Carrier,
        camera: Camera,
        *,
        external_pose: Array | None,
        noise: bool | None,
        around: SceneObject | None,
        margin: float,
    ) -> SimulatedFrame:
        """Render a frame from the camera of `carrier`, or from the (4, 4) `external_pose` if set.

        The other arguments are those of `Simulator.capture`.
        """
        pose = carrier.get_camera_pose() if external_pose is None else external_pose
        if around:
            model_to_camera = transforms.invert_pose(pose) @ around.pose
            camera = _crop_camera(camera, around.model.hull_vertices, model_to_camera, margin)
        links = {other: other.get_link_poses() for other in self._carriers}
        bodies = [scene_object.body for scene_object in self._objects]
        shadowless_indices = range(0)  # A robot casts no shadow in its own camera's image.
        for other, poses in links.items():
            is_external = other is not carrier or external_pose is not None
            visible_bodies = other.get_visible_bodies(poses, is_external)
            if not is_external:
                shadowless_indices = range(len(bodies), len(bodies) + len(visible_bodies))
            bodies += visible_bodies
        robot_indices = range(len(self._objects), len(bodies))
        bodies += [item.body for item in self._furniture]
        if not around:
            bodies += self._list_fixtures()
        drawables = _number_bodies(bodies, shadowless_indices)
        drawables += self.room.create_ground_drawables(self.ground, casts_shadow=not around)
        if not around:
            corners = [
                transforms.transform_points(body.pose, body.model.box_corners) for body in bodies
            ]
            points = np.vstack([pose[:3, 3], *corners])
            drawables += self.room.create_background_drawables(self.ground, points)
        exposure = self.lighting.compute_exposure(self.room.compute_reflectance(self.ground))
        # Furniture may shade the objects from the light that was metered.
        meters_image = self.lighting.exposure is None and bool(self._furniture)
        lighting = self.lighting._replace(exposure=exposure, meters_image=meters_image)
        render = functools.partial(render_scene, self._renderer, drawables, lighting, pose, camera)
        # Only the rasterizer has no state, and can wait until an image is needed.
        source = render if isinstance(self._renderer, Rasterizer) else render()
        if self._renderer is self._window:  # Rendering has replaced the window's bodies.
            self.update_window()
        seed = int(self.random.integers(1 << 62))
        has_noise = self.noise if noise is None else noise
        return SimulatedFrame(
            camera=camera,
            camera_pose=pose,
            objects=tuple(self._objects),
            poses={scene_object.id: scene_object.pose for scene_object in self._objects},
            link_poses=links[carrier],
            _source=source,
            _robot_indices=robot_indices,
            _noise_parameters=self.noise_parameters,
            _noise_seed=seed if has_noise else None,
            _is_cropped=around is not None,
        )

    def advance_physics(self, seconds: float, stop_at_rest: bool) -> bool:
        """Simulate for `seconds`, or until rest if `stop_at_rest`. Return whether all rests."""
        seconds = validate_range("seconds", seconds, 0, _MAX_SECONDS)
        if self.contacts.is_needed():
            return self.contacts.advance(seconds, stop_at_rest)
        rest_steps = 0
        steps = self._physics.simulate([*self._objects, *self._furniture], seconds)
        for index, is_at_rest in enumerate(steps):
            step_seconds = min(seconds - index * STEP_SECONDS, STEP_SECONDS)
            self._show_step(self._physics.update_object_poses, step_seconds)
            rest_steps = rest_steps + 1 if is_at_rest else 0
            if stop_at_rest and rest_steps == _MIN_REST_STEPS:
                break
        self._physics.update_object_poses()
        return rest_steps >= _MIN_REST_STEPS

    def update_window(self) -> None:
        """Show the current poses in the window, if there is one."""
        if self._window:
            bodies: list[Body] = [scene_object.body for scene_object in self._objects]
            for carrier in self._carriers:
                bodies += carrier.get_visible_bodies(carrier.get_link_poses(), is_external=True)
            bodies += [item.body for item in self._furniture]
            drawables = _number_bodies(bodies + self._list_fixtures(), range(0))
            drawables += self.room.create_ground_drawables(self.ground, casts_shadow=False)
            self._window.update_world([*drawables, *create_table_legs(self.ground)])

    def disconnect(self) -> None:
        """Close the window, if there is one, and disconnect from PyBullet."""
        self._physics.close()
        self.contacts.close()
        self._window = None
        self._renderer = Rasterizer()

    def _list_fixtures(self) -> list[Body]:
        """Return the robots' pedestals."""
        return [body for robot in self._carriers for body in robot.create_support(self.ground)]

    def _get_contents(self) -> SceneContents:
        return SceneContents(
            ground=self.ground,
            objects=(*self._objects, *self._furniture),
            carriers=tuple(self._carriers),
            is_hollow=self._is_hollow,
        )

    def _show_step(self, update_poses: Callable[[], None], seconds: float) -> None:
        """Show a physics step of `seconds` in the window and the videos, if there are any."""
        if self._window or self._recorders:
            update_poses()
        for recorder in self._recorders:
            recorder.advance(seconds)
        if self._window:
            self.update_window()
            time.sleep(seconds)


def _number_bodies(bodies: Sequence[Body], shadowless_indices: range) -> list[Drawable]:
    return [
        Drawable(index, body.model, body.pose, casts_shadow=index not in shadowless_indices)
        for index, body in enumerate(bodies)
    ]


def validate_range(name: str, value: Any, low: float, high: float) -> float:
    """Return the argument `name` as a float, or raise `OrecError` if it is not in the range."""
    number = float(validate_numbers(value, [()], f"{name} must be a number"))
    if not low <= number <= high:
        raise OrecError(f"{name} must be from {low} to {high}, not {value}")
    return number


def get_position(target: Target, name: str, dimensions: int = 3) -> Array:
    """Return the first `dimensions` coordinates of the argument `name`, an object or a point."""
    if isinstance(target, SceneObject):
        return target.position[:dimensions]
    expected = f"{name} must be an object or {dimensions} coordinates"
    return validate_numbers(target, [(dimensions,)], expected)


def resolve_camera_pose(pose_or_position: Vector, name: str, target: Target) -> Array:
    """Return the argument `name` as a (4, 4) pose. From a position, it looks at `target`."""
    values = validate_numbers(
        pose_or_position, [(3,), (4, 4)], f"{name} must be (x, y, z) or a pose"
    )
    if values.ndim == 2:
        return validate_pose(values)
    target_position = get_position(target, "look_at")
    if np.array_equal(values, target_position):
        raise OrecError(
            f"{name} and look_at are both {values.tolist()}: "
            "a camera cannot look at the point where it stands"
        )
    return transforms.look_at(values, target_position)


def _crop_camera(camera: Camera, points: Array, pose: Array, margin: float) -> Camera:
    """Crop to (N, 3) `points` at `pose` in the camera frame, or to one pixel if out of view."""
    window = compute_bounding_window(points, pose, camera, pixel_margin=2, metric_margin=margin)
    return camera.cropped(*window or PixelWindow(left=0, top=0, width=1, height=1))
