"""The simulator: robots with depth cameras, and a table on which to arrange objects."""

import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np

from orec_sim.clouds.geometry.camera import Camera
from orec_sim.clouds.geometry.transforms import Vector, validate_numbers
from orec_sim.contracts import Array
from orec_sim.errors import OrecError
from orec_sim.utils.io.video_files import validate_video_path
from orec_sim.utils.seeds import create_rng

from .datasets.mesh_directory import MeshDirectory
from .furniture_loading import load_furniture
from .model_store import ModelStore
from .objects.built_in import Catalogue, CatalogueName
from .objects.formats.meshes import MeshLoader
from .objects.materials import Material, apply_material
from .objects.model import Library, Model
from .objects.modelling import rotation_from_degrees
from .robots.carriers import Carrier, SphericalViewpoint
from .robots.factory import create_carrier
from .robots.mobile import MobileBase
from .simulated_frame import SimulatedFrame
from .simulated_robot import SimulatedRobot
from .simulated_world import SimulatedWorld, Target, resolve_camera_pose, validate_range
from .simulation.bodies import Furniture, SceneObject, compute_placement, sample_orientation
from .simulation.dropping import DROP_HEIGHT, DropSite, Surroundings
from .simulation.furniture import TABLE_RADIUS, Ground
from .simulation.physics import Vehicle
from .video_recorder import VideoRecorder

_MAX_OBJECTS = 500
_MAX_ROBOTS = 32
_CATALOGUE_INSTANCE_COUNT = 10
Name = str | os.PathLike[str]


class Simulator(SimulatedWorld):
    """Arrange objects, let them fall, move the camera, and capture frames.

    Lengths are in metres. The origin is the centre of the table top, and z is up. An arm stands
    on the side of negative x. The same seed and the same calls give the same frames.
    The methods that move a robot or capture a frame apply to the first robot.

    Args:
        robot: The camera's carrier: arm, panda, mobile, none, or a URDF or xacro file.
        camera: kinect, which is the default; d435; azure-kinect; a camera file; or a `Camera`.
        camera_link: The link of your robot that carries the camera.
        base: The (x, y, z) of an arm's base. By default the Panda stands at the table. Any
            other arm stands back for a good view, and its pedestal is moved up for each action.
        objects: A directory of your own meshes, instead of the built-in catalogue.
        catalogue: The built-in catalogue: default, or washington for that data set's categories.
        table: The radius of the table. With 0, objects stand on the floor, which is then at z = 0.
            With None there is no table either, but the floor stays below z = 0, as for a shelf.
        noise: Whether to simulate sensor noise.
        hollow: Whether objects can lie inside each other. If not, they collide as convex hulls.
        renderer: rays, or the slower pybullet.
        gui: Whether to show the world in a window.
        seed: Determines the catalogue's objects, the drop orientations, the room and the noise.
    """

    def __init__(
        self,
        robot: Name | Carrier = "arm",
        camera: Camera | Name | None = None,
        *,
        camera_link: str | None = None,
        base: Vector | None = None,
        objects: Name | Library | None = None,
        catalogue: CatalogueName = "default",
        table: float | None = TABLE_RADIUS,
        noise: bool = True,
        hollow: bool = True,
        renderer: Literal["rays", "pybullet"] = "rays",
        gui: bool = False,
        seed: int = 0,
    ) -> None:
        if isinstance(objects, str | os.PathLike):
            objects = MeshDirectory(Path(objects).expanduser(), MeshLoader())
        self._models = ModelStore(objects or Catalogue(seed, _CATALOGUE_INSTANCE_COUNT, catalogue))
        base = _validate_base(base)
        if not isinstance(robot, Carrier):
            robot = create_carrier(os.fspath(robot), camera_link, base)
        radius = 0 if table is None else validate_range("table", table, 0, 10)
        super().__init__(
            Ground(floor_z=0 if table == 0 else robot.floor_z, table_radius=radius),
            robot if isinstance(robot, Vehicle) else None,
            noise=noise,
            hollow=hollow,
            renderer=renderer,
            gui=gui,
        )
        # A `SimulatedScene` sets these, for `settle` and for the random instances of `model`.
        self.keeps_objects_off_floor = False
        self.instance_pool: Mapping[str, Sequence[int]] = {}
        self._robots: list[SimulatedRobot] = []
        self._attach_robot(robot, camera, base, yaw_degrees=0, home_azimuth=0)
        self.reset(seed)

    @property
    def categories(self) -> list[str]:
        """The category names that `place` and `drop` accept."""
        return list(self._models.library.instances)

    @property
    def objects(self) -> Sequence[SceneObject]:
        """The objects in the scene, in the order in which they were added."""
        return tuple(self._objects)

    @property
    def furniture(self) -> Sequence[Furniture]:
        """The furniture in the scene, in the order in which it was added."""
        return tuple(self._furniture)

    @property
    def robots(self) -> Sequence[SimulatedRobot]:
        """The robots, in the order in which they were added. The constructor adds the first."""
        return tuple(self._robots)

    @property
    def robot(self) -> SimulatedRobot:
        """The first robot."""
        return self._robots[0]

    @property
    def camera(self) -> Camera:
        """The intrinsics of the robot's camera. It can be assigned."""
        return self.robot.camera

    @camera.setter
    def camera(self, camera: Camera) -> None:
        self.robot.camera = camera

    @property
    def camera_pose(self) -> Array:
        """The current (4, 4) pose of the robot's camera."""
        return self.robot.camera_pose

    @property
    def joints(self) -> dict[str, float]:
        """The position of each joint by name: radians if it is revolute, metres if prismatic."""
        return self.robot.joints

    @property
    def touched(self) -> list[SceneObject]:
        """The objects that a wheeled robot collided with during the last step."""
        return self._physics.get_vehicle_collisions()

    def reset(self, seed: int | np.random.Generator | None = None) -> None:
        """Remove all objects and furniture, restore the robots, and sample a room and its lights.

        Args:
            seed: If given, subsequent results are independent of all earlier calls.
        """
        if seed is not None:
            self.random = (
                seed if isinstance(seed, np.random.Generator) else create_rng(seed, "world")
            )
        self._objects = []
        self._furniture = []
        self.contacts.reset()
        self._drop_sites: dict[SceneObject, DropSite] = {}
        self._ids = itertools.count(1)
        self.sample_imaging_conditions()
        for robot in self._robots:
            robot.reset()

    def add_robot(
        self,
        robot: Name = "arm",
        base: Vector | None = None,
        yaw_degrees: float | None = None,
        camera: Camera | Name | None = None,
        *,
        camera_link: str | None = None,
    ) -> SimulatedRobot:
        """Add a robot with its own base and camera, and return it. It stays after `reset`.

        Args:
            robot: arm, panda, mobile, none, or a URDF or xacro file.
            base: The (x, y, z) of its base. A mobile robot takes only x and y from it. By default
                the robot faces the table, from as far from the other robots as possible.
            yaw_degrees: Its heading about z. With 0 it faces positive x, as the first robot does.
                By default it faces the centre of the table.
            camera: Its camera, as in the constructor.
            camera_link: The link of your robot that carries the camera.

        Raises:
            OrecError: If an argument is invalid, or the scene already has 32 robots.
        """
        if len(self._robots) >= _MAX_ROBOTS:
            raise OrecError(f"a scene may have {_MAX_ROBOTS} robots at most")
        base = _validate_base(base)
        if yaw_degrees is not None:
            yaw_degrees = float(validate_numbers(yaw_degrees, [()], "yaw_degrees must be a number"))
        if base is not None:
            home_azimuth = float(np.degrees(np.arctan2(-base[1], -base[0])))
        else:
            home_azimuth = self._find_free_azimuth() if yaw_degrees is None else yaw_degrees
        if yaw_degrees is None:
            yaw_degrees = home_azimuth
        carrier = create_carrier(os.fspath(robot), camera_link, base, yaw_degrees, home_azimuth)
        if isinstance(carrier, MobileBase):
            carrier.stand_on_floor(self.ground.floor_z)
        added_robot = self._attach_robot(carrier, camera, base, yaw_degrees, home_azimuth)
        self.update_window()
        return added_robot

    def add_furniture(
        self,
        what: Name,
        at: Vector = (0, 0),
        turn: float | Vector = 0,
        *,
        size: float | Vector | None = None,
        material: Material | None = None,
        compartments: int | None = None,
        scale: float | None = None,
        up: Literal["y", "z"] | None = None,
        textures: bool = True,
    ) -> Furniture:
        """Add a static body of any size, which is hollow wherever its shape is, and return it.

        It supports and occludes objects, but is in no mask, view or annotation.

        Args:
            what: shelf, which is open towards negative x; bin; or a mesh or URDF file.
            at: Its position, as for `place`. With (x, y) it stands on whatever is there.
            turn: Degrees about z, or about x, y and z in that order.
            size: Its (x, y, z) extents, or its longest side. By default a shelf measures
                (0.4, 1.2, 1.6), and a bin (0.4, 0.6, 0.17).
            material: Its colour, texture and finish, in place of its own.
            compartments: For a shelf: how many lie above each other. By default, one per 0.4 m.
            scale: For a file: metres per unit.
            up: For a file: the axis that points up.
            textures: For a file: whether to load its textures.

        Raises:
            OrecError: If an argument is invalid, or the file cannot be loaded.
        """
        loader = MeshLoader(scale=scale, up=up, textures=textures)
        model, levels = load_furniture(what, size, material, compartments, loader, self._models)
        pose = self._resolve_pose(model, at, turn)
        furniture = Furniture(
            id=0,
            category=model.category,
            instance=model.name,
            model=model,
            pose=pose,
            fixed=True,
            model_levels=levels,
        )
        self._furniture.append(furniture)
        self.update_window()
        return furniture

    def model(
        self,
        what: Name,
        instance: int | None = None,
        *,
        scale: float | None = None,
        size: float | None = None,
        up: Literal["y", "z"] | None = None,
        textures: bool = True,
        material: Material | None = None,
    ) -> Model:
        """Load an object's model. `place` and `drop` accept these arguments, or the result.

        Args:
            what: A category, or a mesh or URDF file.
            instance: The one-based number of an object in the category. By default it is random.
            scale: For a file: metres per unit.
            size: For a file without a unit: the length of its longest side.
            up: For a file: the axis that points up.
            textures: For a file: whether to load its textures.
            material: Its colour, texture and finish, in place of its own.

        Raises:
            OrecError: If the category or instance is unknown, or the file cannot be loaded.
        """
        if material is not None:
            model = self.model(what, instance, scale=scale, size=size, up=up, textures=textures)
            return apply_material(model, material)
        options = MeshLoader(scale=scale, size=size, up=up, textures=textures)
        if self._models.is_file(what):
            return self._models.load_file(Path(what).expanduser(), options)
        if options != MeshLoader():
            raise OrecError(f"scale, size, up and textures are for files, but {what} is not a file")
        category = self._models.resolve_category(str(what))
        if instance is None:
            instance_count = len(self._models.library.instances[category])
            instances = self.instance_pool.get(category, range(1, instance_count + 1))
            instance = instances[int(self.random.integers(len(instances)))]
        return self._models.load_instance(category, instance)

    def place(
        self,
        what: Name | Model,
        at: Vector = (0, 0),
        turn: float | Vector = 0,
        *,
        fixed: bool = False,
        **model_options: Any,
    ) -> SceneObject:
        """Add an object at an exact pose, and return it.

        Args:
            what: A category, a file or a model.
            at: The (x, y) of its centre, to stand it on the table or the furniture. (x, y, z) also
                gives the height of its lowest point. A (4, 4) matrix is its pose.
            turn: Degrees about z, or about x, y and z in that order.
            fixed: Whether it is static in the physics simulation.
            **model_options: Further arguments of `model`, such as `instance`.

        Raises:
            OrecError: If an argument is invalid, or the scene already has 500 objects.
        """
        model = self._resolve_model(what, **model_options)
        pose = self._resolve_pose(model, at, turn)
        if len(self._objects) >= _MAX_OBJECTS:
            raise OrecError(f"a scene may have {_MAX_OBJECTS} objects at most. Use reset or remove")
        scene_object = SceneObject(
            id=next(self._ids),
            category=model.category,
            instance=model.name,
            model=model,
            pose=pose,
            fixed=fixed,
        )
        self._objects.append(scene_object)
        self.update_window()
        return scene_object

    def drop(
        self,
        what: Name | Model,
        at: Target = (0, 0),
        height: float = DROP_HEIGHT,
        *,
        upright: bool = False,
        **model_options: Any,
    ) -> SceneObject:
        """Add an object in the air with a random orientation. It falls on `settle` or `step`.

        Args:
            what: A category, a file or a model.
            at: The (x, y), the object or the furniture above which to add it. With (x, y, z) it
                is added under any furniture above that point, as between the boards of a shelf.
            height: Its clearance above the table, or above the objects and furniture below it.
            upright: Whether to keep it upright, as modelled. Otherwise it may lie on its side.
            **model_options: Further arguments of `model`, such as `instance`.
        """
        model = self._resolve_model(what, **model_options)
        height = validate_range("height", height, 0, 100)
        position = _resolve_drop_position(at)
        orientation = sample_orientation(model, self.random, upright)
        pose = self._get_surroundings().compute_drop_pose(model, orientation, position, height)
        scene_object = self.place(model, pose)
        self._drop_sites[scene_object] = DropSite.from_object(scene_object, upright)
        return scene_object

    def remove(self, thing: SceneObject) -> None:
        """Remove an object or a piece of furniture from the scene.

        Raises:
            OrecError: If it is not in the scene.
        """
        members: list[Any] = self._furniture if isinstance(thing, Furniture) else self._objects
        if thing not in members:
            raise OrecError(f"{thing!r} is not in the scene")
        members.remove(thing)
        self._drop_sites.pop(thing, None)
        self.update_window()

    def step(self, seconds: float = 1 / 30) -> None:
        """Advance the physics simulation by `seconds`."""
        self.advance_physics(seconds, stop_at_rest=False)

    def settle(self, seconds: float = 2) -> bool:
        """Advance the physics simulation until all objects are at rest, for at most `seconds`.

        An object that has just been dropped, and leaves the table or the furniture that was under
        it, is dropped again nearer to the centre. In a `SimulatedScene` so is any other object.

        Returns:
            Whether they are at rest.
        """
        surroundings = self._get_surroundings()
        sites = {item: site for item, site in self._drop_sites.items() if item.pose is site.pose}
        self._drop_sites = {}
        if self.keeps_objects_off_floor:
            others = [item for item in self._objects if not item.fixed and item not in sites]
            sites |= {item: DropSite.from_object(item) for item in others}
        return surroundings.settle(
            sites,
            lambda: self.advance_physics(seconds, stop_at_rest=True),
            self.random,
            avoids_floor=self.keeps_objects_off_floor,
        )

    def finish_arrangement(self) -> bool:
        """Settle if an object is still in the air or on the floor, and return whether none is."""
        surroundings = self._get_surroundings()
        is_pending = any(item.pose is site.pose for item, site in self._drop_sites.items())
        if is_pending or surroundings.has_object_on_floor():
            self.settle()
            return not surroundings.has_object_on_floor()
        return True

    def move_camera(self, to: Vector, look_at: Target = (0, 0, 0)) -> None:
        """Move the robot's camera to an exact pose.

        Args:
            to: A (4, 4) pose, or an (x, y, z) position.
            look_at: The point or the object to look at from that position.

        Raises:
            OrecError: If the pose is unreachable. The robot does not move.
        """
        self.robot.move_camera(to, look_at)

    def aim(
        self,
        at: Target = (0, 0, 0),
        azimuth: float = 0,
        elevation: float = 40,
        distance: float = 0.85,
    ) -> None:
        """Point the camera at a target, from as near to a viewpoint as the robot can reach.

        Args:
            at: The point or the object to look at.
            azimuth: Degrees around the target, with 0 on the side of negative x.
            elevation: Degrees above the horizontal.
            distance: Metres from the target.
        """
        self.robot.aim(at, azimuth, elevation, distance)

    def move_joints(self, angles: Mapping[str, float] | Vector) -> None:
        """Set joint positions, as `SimulatedRobot.move_joints` does.

        Args:
            angles: Positions by joint name, or those of the first joints in the order of `joints`.

        Raises:
            OrecError: If a joint is unknown, or a position is outside its limits.
        """
        self.robot.move_joints(angles)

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
        """Capture a frame with the robot's camera, or with an external one.

        Args:
            eye: The pose or the position of an external camera.
            look_at: The point or the object that the external camera looks at.
            camera: Overrides the simulator's intrinsics for this frame.
            noise: Overrides the simulator's `noise` for this frame.
            around: Crops the image to this object, which is much faster.
            margin: The padding of that crop, in metres at the object.
        """
        return self.robot.capture(
            eye, look_at, camera=camera, noise=noise, around=around, margin=margin
        )

    @contextmanager
    def record_video(
        self,
        out: Name,
        eye: Vector = (0.6, -1.15, 0.85),
        look_at: Target = (-0.2, 0, 0.27),
        *,
        camera: Camera | None = None,
    ) -> Iterator[VideoRecorder]:
        """Film the actions and physics steps inside a `with` block, in simulated time.

        The file is written when the block ends, even by an error. Filming changes no result. Text
        that you assign to the yielded recorder's `caption` is shown under the image.

        Args:
            out: A new .mp4 or .gif file.
            eye: The pose or the position of the camera that films.
            look_at: The point or the object that it looks at.
            camera: Its intrinsics. By default the video has 640 × 480 pixels.

        Raises:
            OrecError: If `out` exists or has another suffix, or after 600 simulated seconds.
        """
        file = Path(out).expanduser()
        validate_video_path(file)
        pose = resolve_camera_pose(eye, "eye", look_at)

        def render_image() -> Array:
            state = self.random.bit_generator.state
            frame = self.capture(pose, camera=camera or Camera(), noise=False)
            self.random.bit_generator.state = state
            return frame.color

        recorder = VideoRecorder(render_image)
        recorder.advance(0)
        self._recorders.append(recorder)
        try:
            yield recorder
        finally:
            self._recorders.remove(recorder)
            recorder.write(file)

    def close(self) -> None:
        """Close the window, if there is one, and disconnect from PyBullet."""
        self.disconnect()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _get_surroundings(self) -> Surroundings:
        return Surroundings(ground=self.ground, furniture=self._furniture, objects=self._objects)

    def _resolve_model(
        self, what: Name | Model, material: Material | None = None, **options: Any
    ) -> Model:
        model = what if isinstance(what, Model) else self.model(what, **options)
        return model if material is None else apply_material(model, material)

    def _resolve_pose(self, model: Model, at: Vector, turn: float | Vector) -> Array:
        """Return the (4, 4) pose for the arguments `at` and `turn` of `place`."""
        values = validate_numbers(at, [(2,), (3,), (4, 4)], "at is (x, y), (x, y, z) or a pose")
        if values.ndim == 2:
            return values
        degrees = validate_numbers(turn, [(), (3,)], "turn must be one angle or three")
        orientation = np.eye(4)
        orientation[:3, :3] = rotation_from_degrees(
            degrees if degrees.ndim else np.array([0, 0, degrees])
        )
        if len(values) == 2:
            support = self._get_surroundings().find_support(np.append(values, np.inf))
            values = np.append(values, support.z)
        return compute_placement(model, orientation, *values)

    def _attach_robot(
        self,
        carrier: Carrier,
        camera: Camera | Name | None,
        base: Array | None,
        yaw_degrees: float,
        home_azimuth: float,
    ) -> SimulatedRobot:
        """Put `carrier` in its initial configuration, and add it to the world."""
        if isinstance(camera, str | os.PathLike):
            camera = Camera.load(camera)
        if isinstance(carrier, MobileBase) and base is not None:
            carrier.park(base, yaw_degrees)
        else:
            carrier.aim_camera(np.zeros(3), SphericalViewpoint(azimuth=home_azimuth))
        self.add_carrier(carrier)
        self._robots.append(SimulatedRobot(self, carrier, camera or Camera(), home_azimuth))
        return self._robots[-1]

    def _find_free_azimuth(self) -> float:
        """Return the azimuth in degrees that bisects the widest gap between the robots."""
        azimuths = np.sort([robot.home_azimuth % 360 for robot in self._robots])
        gaps = np.diff(azimuths, append=azimuths[0] + 360)
        return float((azimuths + gaps / 2)[gaps.argmax()])


def _resolve_drop_position(at: Target) -> Array:
    """Return the argument `at` of `drop` as (x, y, z), where z is infinite for no ceiling."""
    if not isinstance(at, SceneObject):
        position = validate_numbers(at, [(2,), (3,)], "at must be an object or 2 or 3 coordinates")
        return position if len(position) == 3 else np.append(position, np.inf)
    return at.default_site if isinstance(at, Furniture) else at.position


def _validate_base(base: Vector | None) -> Array | None:
    return None if base is None else validate_numbers(base, [(3,)], "base must be (x, y, z)")
