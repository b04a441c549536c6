"""A building and its robot in a `Simulator`."""

import cv2
import numpy as np

from orec_sim.clouds.geometry.camera import Camera
from orec_sim.clouds.geometry.transforms import create_planar_pose
from orec_sim.contracts import Array
from orec_sim.contracts.navigation import Chassis, Sighting

from ..objects.materials import Material
from ..objects.model import CollisionMode, Model
from ..rendering.lights import DirectionalLight
from ..robots.wheeled import WheeledRobot
from ..simulated_frame import SimulatedFrame
from ..simulation.bodies import SceneObject
from ..simulator import Simulator
from .floor_plan import CELL_SIZE
from .furnishing import ROBOT_RADIUS, Building
from .models import Parts
from .occupants import Occupant, create_occupant

_DETECTABLE_KINDS = ("door", "person", "journals", "signal")
# Loose paper gives way, and signals are mounted above the robot.
_NON_COLLIDING_KINDS = ("journals", "signal", "green")
_MAP_DOOR_COLOR = (140, 70, 10)
_MAP_BLACK_LEVEL = 60
_MAP_CAMERA_HEIGHT = 150.0  # metres, so that the walls occlude little
_WALL_OBJECT_ID = 1  # the walls are added first


def create_chassis(camera: Camera) -> Chassis:
    """Create the specification of the building's robot, with `camera`."""
    return Chassis(
        radius=ROBOT_RADIUS,
        height=1.05,
        top_speed=0.8,
        top_turn=1.5,
        step_seconds=0.2,
        plan_cell=CELL_SIZE,
        laser_angles=np.radians(np.arange(-120.0, 121)),
        laser_range=8.0,
        camera=camera,
        camera_height=1.0,
        camera_pitch=float(np.radians(12)),
    )


class BuildingSimulation:
    """Simulates a wheeled robot in one building at a time."""

    def __init__(self, chassis: Chassis) -> None:
        self.robot = WheeledRobot(chassis)
        self.simulator = Simulator(self.robot, chassis.camera, table=0, hollow=False)

    def load(self, building: Building, rng: np.random.Generator) -> None:
        """Replace the simulator's contents by `building`, with lighting drawn from `rng`."""
        self.building = building
        simulator = self.simulator
        simulator.reset(rng)
        floor = Material(color=building.floor_color, roughness=1)
        simulator.room = simulator.room._replace(floor=floor, sides=())
        # Walls are vertical, so they need light from the side. It comes from many ceiling lamps,
        # and so casts no shadows.
        ambient = simulator.lighting.ambient
        direction = -np.array([*rng.normal(0, 0.7, 2), 1])
        light = DirectionalLight(direction, intensity=1 - ambient, shadows=False)
        simulator.set_lights([light], ambient, exposure=1)
        self.robot.set_state(building.start)
        self._add_object("wall", building.walls, np.eye(4), "parts")
        self._add_object("furniture", building.fixtures, np.eye(4), "parts")
        self.occupants: list[Occupant] = []
        for item in building.items:
            pose = create_planar_pose(item.position[0], item.position[1], item.heading)
            collision: CollisionMode = "none" if item.kind in _NON_COLLIDING_KINDS else "parts"
            objects = [
                self._add_object(item.kind, parts, pose, collision)
                for parts in (item.parts, item.body)
                if parts
            ]
            self.occupants.append(create_occupant(item, objects))

    def find_sightings(self, frame: SimulatedFrame) -> list[tuple[Occupant, Sighting]]:
        """Return each detectable occupant that is visible in `frame`, with its true box."""
        sightings = []
        for occupant in self.occupants:
            kind = occupant.item.kind
            box = frame.box(occupant.objects[0]) if kind in _DETECTABLE_KINDS else None
            if box is not None:
                sightings.append((occupant, Sighting(situation=kind, box=box.astype(float))))
        return sightings

    def render_map(self, width: int) -> tuple[Array, Array]:
        """Render the building from above, without affecting the episode.

        Returns:
            The (H, width, 3) uint8 image, and the (2, 3) matrix that maps (x, y, 1) in metres to
            its column and row.
        """
        simulator = self.simulator
        rooms = self.building.plan.rooms
        border = np.min([room.low for room in rooms], axis=0)
        size = np.max([room.high for room in rooms], axis=0) + border
        scale = width / size[0]
        height = 2 * round(size[1] * scale / 2)
        camera = Camera(width=width, height=height, fx=scale * _MAP_CAMERA_HEIGHT)
        pose = np.diag([1.0, -1, -1, 1])
        pose[:3, 3] = (*size / 2, _MAP_CAMERA_HEIGHT)
        episode_lighting = simulator.lighting
        episode_rng = simulator.random
        light = DirectionalLight((-0.3, -0.2, -0.93), intensity=0.65, shadows=False)
        simulator.set_lights([light], ambient=0.35, exposure=1)
        simulator.random = np.random.default_rng(0)
        frame = simulator.capture(pose, camera=camera, noise=False)
        simulator.lighting = episode_lighting
        simulator.random = episode_rng

        image = frame.color // 4 * 3 + _MAP_BLACK_LEVEL
        image[frame.mask == _WALL_OBJECT_ID] = _MAP_BLACK_LEVEL
        for occupant in self.occupants:
            if occupant.item.kind == "door":
                door_mask = (frame.mask == occupant.objects[-1].id).view(np.uint8)
                image[cv2.dilate(door_mask, np.ones((4, 4), np.uint8)) > 0] = _MAP_DOOR_COLOR
        scale = camera.fx / _MAP_CAMERA_HEIGHT  # pixels per metre
        origin = [camera.cx - scale * size[0] / 2, camera.cy + scale * size[1] / 2]
        return image, np.column_stack([np.diag([scale, -scale]), origin])

    def _add_object(
        self, kind: str, parts: Parts, pose: Array, collision: CollisionMode
    ) -> SceneObject:
        model = Model(parts, category=kind, name=kind, collision=collision)
        return self.simulator.place(model, pose, fixed=True)
