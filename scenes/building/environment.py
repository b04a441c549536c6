"""The Gymnasium environment Building-v0."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict
from PIL import Image, ImageOps
from pydantic import Field

from orec_sim.clouds.geometry.camera import Camera
from orec_sim.clouds.geometry.camera_presets import CameraSource
from orec_sim.clouds.geometry.transforms import validate_numbers
from orec_sim.contracts import Array
from orec_sim.contracts.detection import Example
from orec_sim.contracts.navigation import Senses, Sighting
from orec_sim.errors import OrecError
from orec_sim.utils.names import match_name
from orec_sim.utils.seeds import create_rng, derive_seed

from ..sensors.lidar import LaserScanner
from .examples import capture_examples
from .floor_plan import CELL_SIZE, PLAN_SHAPE
from .furnishing import ROUTE_PENALTY, SITUATIONS, generate_building
from .occupancy_grid import OccupancyGrid
from .occupants import Occupant, Person
from .simulation import BuildingSimulation, create_chassis

_DEFAULT_CAMERA = Camera(width=160, height=120, fx=100, near=0.2, baseline=0)
_RENDER_SIZE = (640, 512)  # width and height, in the proportions of the plan
_LASER_HEIGHT = 0.1  # metres
_LASER_NOISE = 0.01  # the standard deviation in metres
# The error of (x, y, heading) is autoregressive, as a localiser's estimate drifts.
_POSE_NOISE = np.array([0.025, 0.025, 0.01])
_POSE_NOISE_CORRELATION = 0.95  # between consecutive steps
_GOAL_RADIUS = 0.4  # metres between centres, as are the next two
_PERSONAL_SPACE = 0.75
_HEARING_RANGE = 2.2
_STOPPED_SPEED = 0.08  # metres a second
_TIMEOUT_SECONDS = 120
_STALL_TIMEOUT_SECONDS = 20  # without moving by `_MIN_PROGRESS`
_MIN_PROGRESS = 0.5  # metres
_STEP_COST = 0.001
_MAX_EXAMPLE_BUILDINGS = 20

# In a study's settings, text is validated as a name or a path before it is tried as a camera.
_CameraSource = Annotated[CameraSource | Camera | None, Field(union_mode="left_to_right")]


class BuildingEnv(gymnasium.Env[Senses, Any]):
    """A wheeled robot has to reach a goal in a public building that is generated from the seed.

    Args:
        camera: A `Camera` or a camera file. Its images are rectified. By default it has 160 × 120
            pixels.
        render_mode: "rgb_array" makes `render` return the building from above, as (512, 640, 3).
        situations: Those that every building holds, as a list or as in "door+table". By default
            each building draws its own. The reset option of this name overrides it for one episode.

    Raises:
        OrecError: If the camera file is invalid, or a situation or `render_mode` is unknown.
    """

    metadata: ClassVar[dict[str, Any]] = {"render_modes": ["rgb_array"], "render_fps": 5}  # type: ignore[misc]
    situations = SITUATIONS

    def __init__(
        self,
        camera: _CameraSource = None,
        render_mode: str | None = None,
        situations: Sequence[str] | str | None = None,
    ) -> None:
        modes = self.metadata["render_modes"]
        self.render_mode = render_mode and match_name(render_mode, modes, "render_mode")
        self._default_situations = _parse_situations(situations)
        self.chassis = chassis = create_chassis(_load_camera(camera or _DEFAULT_CAMERA))
        self._simulation = BuildingSimulation(chassis)
        self._laser = LaserScanner(_LASER_HEIGHT, chassis.laser_angles, chassis.laser_range)
        image_shape = (chassis.camera.height, chassis.camera.width)
        plan_size = np.array(PLAN_SHAPE[::-1]) * CELL_SIZE
        self.action_space = Box(-1, 1, (3,))
        self.observation_space = Dict(  # type: ignore[assignment]
            color=Box(0, 255, (*image_shape, 3), np.uint8),
            depth=Box(0, chassis.camera.far, image_shape),
            infrared=Box(0, 1, image_shape),
            laser=Box(0, chassis.laser_range, chassis.laser_angles.shape),
            pose=Box(*np.array([[0, 0, -np.pi], [*plan_size, np.pi]], np.float32)),
            goal=Box(0, plan_size.astype(np.float32)),
            plan=Box(0, 1, PLAN_SHAPE, np.uint8),
        )
        self._has_episode = False

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Senses, dict[str, Any]]:
        """Start an episode in the building of `seed`, and return its observation and info.

        Args:
            seed: Determines the building and all noise. By default it is drawn from `np_random`.
            options: Its key "situations" overrides the constructor's argument for this episode.

        Raises:
            OrecError: If a situation is unknown.
        """
        super().reset(seed=seed)
        if seed is None:
            seed = int(self.np_random.integers(1 << 62))
        requested = _parse_situations((options or {}).get("situations"))
        self._building = generate_building(
            seed, self._default_situations if requested is None else requested
        )
        self._simulation.load(self._building, create_rng(seed, "light"))
        self._wall_cells = OccupancyGrid().with_parts(self._building.walls).cells
        self._noise_rng = create_rng(seed, "noise")
        self._pose_error = self._noise_rng.normal(0, _POSE_NOISE)
        self._step_count = 0
        self._path_length = 0.0
        self._has_violation = False
        self._progress_step = 0
        self._progress_position = self._building.start[:2]
        self._crowded_people: set[Person] = set()
        self._has_episode = True
        return self._observe(), self._create_info(ending="", collision="", violation="")

    def step(self, action: Any) -> tuple[Senses, float, bool, bool, dict[str, Any]]:
        """Advance by `chassis.step_seconds`.

        Args:
            action: (speed, turn, ask), each clipped to [-1, 1]. Speed and turn are fractions of
                their maximum. A stopped robot with ask above 0 asks for its way to be cleared.

        Returns:
            Gymnasium's observation, reward, terminated, truncated and info.

        Raises:
            OrecError: If there is no episode, or `action` is not three finite numbers.
        """
        if not self._has_episode:
            raise OrecError("call reset before step")
        numbers = validate_numbers(
            action, [(3,)], "an action is a speed, a turn and whether to ask"
        )
        speed, turn, ask = numbers.clip(-1, 1)
        robot = self._simulation.robot
        previous_position = robot.pose[:2]
        if ask > 0 and abs(robot.speed) < _STOPPED_SPEED:
            self._request_passage()
        for occupant in self._simulation.occupants:
            occupant.advance(self.chassis.step_seconds, previous_position)
        robot.set_target_velocity(speed * self.chassis.top_speed, turn * self.chassis.top_turn)
        self._simulation.simulator.step(self.chassis.step_seconds)

        position = robot.pose[:2]
        self._step_count += 1
        self._path_length += float(np.linalg.norm(position - previous_position))
        if np.linalg.norm(position - self._progress_position) > _MIN_PROGRESS:
            self._progress_step = self._step_count
            self._progress_position = position
        violation = self._detect_violation(previous_position, position)
        self._has_violation |= bool(violation)
        collision = next((touched.category for touched in self._simulation.simulator.touched), "")
        ending = "collision" if collision else self._detect_ending()
        info = self._create_info(ending=ending, collision=collision, violation=violation)
        reward = float(info["success"]) - bool(collision) - bool(violation) - _STEP_COST
        is_terminated = ending in ("goal", "collision")
        is_truncated = ending in ("late", "stuck")
        return self._observe(), reward, is_terminated, is_truncated, info

    def render(self) -> Any:
        """Return the building from above, centred in an image of one size for all buildings."""
        if not self.render_mode:
            return None
        if not self._has_episode:
            raise OrecError("call reset before render")
        image = Image.fromarray(self.from_above(_RENDER_SIZE[0])[0])
        return np.array(ImageOps.pad(image, _RENDER_SIZE, color="white"))

    def close(self) -> None:
        """Disconnect from PyBullet, and end the episode. A later `reset` connects again."""
        self._simulation.simulator.close()
        self._has_episode = False

    def sightings(self) -> list[Sighting]:
        """Return the ground truth of the situations that the latest frame shows."""
        return [sighting for _, sighting in self._simulation.find_sightings(self._frame)]

    def examples(self, situation: str, seed: int, elsewhere: bool) -> list[Example]:
        """Capture a frame of `situation`, without affecting the episode.

        Args:
            situation: The situation to show.
            seed: Determines the viewpoint and any other building.
            elsewhere: Whether to use another building. Otherwise the instance nearest to the robot
                is tried first.

        Returns:
            The frame with the box of each instance in it, or an empty list if none was captured.
        """
        rng = create_rng(seed, "example")
        simulation = self._example_simulation
        if not elsewhere:
            position = self._simulation.robot.pose[:2]
            if examples := capture_examples(situation, simulation, self._building, rng, position):
                return examples
        for attempt in range(_MAX_EXAMPLE_BUILDINGS):
            other_building = generate_building(derive_seed(seed, "other", attempt), [situation])
            if examples := capture_examples(situation, simulation, other_building, rng):
                return examples
        return []

    def from_above(self, width: int) -> tuple[Array, Array]:
        """Render the building from above.

        Returns:
            The (H, width, 3) uint8 image, and the (2, 3) matrix that maps (x, y, 1) in metres to
            its column and row.
        """
        return self._simulation.render_map(width)

    @functools.cached_property
    def _example_simulation(self) -> BuildingSimulation:
        return BuildingSimulation(self.chassis)

    def _observe(self) -> Senses:
        simulator = self._simulation.simulator
        pose = self._simulation.robot.pose
        max_range = self.chassis.laser_range
        self._frame = simulator.capture()
        ranges = self._laser.measure_ranges(simulator.objects, pose)
        ranges += (ranges < max_range) * self._noise_rng.normal(0, _LASER_NOISE, len(ranges))
        noise = self._noise_rng.normal(0, _POSE_NOISE) * (1 - _POSE_NOISE_CORRELATION**2) ** 0.5
        self._pose_error = _POSE_NOISE_CORRELATION * self._pose_error + noise
        x, y, heading = pose + self._pose_error
        return {
            "color": self._frame.color,
            "depth": self._frame.depth,
            "infrared": self._frame.infrared,
            "laser": ranges.clip(0, max_range).astype(np.float32),
            "pose": np.array([x, y, (heading + np.pi) % (2 * np.pi) - np.pi], np.float32),
            "goal": self._building.goal.astype(np.float32),
            "plan": self._wall_cells.copy(),
        }

    def _create_info(self, ending: str, collision: str, violation: str) -> dict[str, Any]:
        robot = self._simulation.robot
        is_stopped = abs(robot.speed) < _STOPPED_SPEED
        nearby = self._find_nearby_occupants(max_bearing=1) if is_stopped else []
        is_success = ending == "goal" and not self._has_violation
        return {
            "ending": ending,
            "success": is_success,
            "is_success": is_success,  # the key that Stable-Baselines3 and others log
            "collision": collision,
            "violation": violation,
            "stopped_before": next((other.item.kind for other in nearby if other.is_blocking), ""),
            "pose": robot.pose.copy(),
            "travelled": self._path_length,
            "shortest": self._building.shortest_length - _GOAL_RADIUS,
            "situations": "+".join(self._building.situations),
        }

    def _detect_ending(self) -> str:
        """Return "goal", "late" or "stuck", or an empty string if the episode continues."""
        step_seconds = self.chassis.step_seconds
        if np.linalg.norm(self._simulation.robot.pose[:2] - self._building.goal) < _GOAL_RADIUS:
            return "goal"
        if self._step_count * step_seconds >= _TIMEOUT_SECONDS:
            return "late"
        if (self._step_count - self._progress_step) * step_seconds >= _STALL_TIMEOUT_SECONDS:
            return "stuck"
        return ""

    def _detect_violation(self, previous_position: Array, position: Array) -> str:
        """Return the situation whose rule this step broke, or an empty string.

        The robot must not pass a red signal, or drive towards a person who is close. Each person
        counts once.
        """
        for item in self._building.items:
            if item.kind == "signal" and item.doorway:
                axis = item.doorway.axis
                before = previous_position - item.doorway.center
                after = position - item.doorway.center
                is_crossing = (before[1 - axis] < 0) != (after[1 - axis] < 0)
                if is_crossing and abs(after[axis]) < item.doorway.width / 2:
                    return "signal"
        speed = self._simulation.robot.speed
        for occupant in self._simulation.occupants:
            if isinstance(occupant, Person) and occupant not in self._crowded_people:
                distance, bearing = self._measure_range_and_bearing(occupant.position)
                if distance < _PERSONAL_SPACE and speed * np.cos(bearing) > _STOPPED_SPEED:
                    self._crowded_people.add(occupant)
                    return "person"
        return ""

    def _find_nearby_occupants(self, max_bearing: float) -> list[Occupant]:
        """Return those in hearing range, within `max_bearing` radians, and not behind a wall."""
        position = self._simulation.robot.pose[:2]
        nearby = []
        for occupant in self._simulation.occupants:
            distance, bearing = self._measure_range_and_bearing(occupant.center)
            if distance < _HEARING_RANGE and abs(bearing) < max_bearing:
                cells = (np.linspace(position, occupant.center, 40) / CELL_SIZE).astype(int)
                if not self._wall_cells[cells[:, 1], cells[:, 0]].any():
                    nearby.append(occupant)
        return nearby

    def _request_passage(self) -> None:
        if listeners := self._find_nearby_occupants(max_bearing=np.pi / 2):
            position = self._simulation.robot.pose[:2]
            grid = self._building.grid
            route = grid.find_route(position, self._building.goal, 0.1, ROUTE_PENALTY)
            for occupant in listeners:
                occupant.handle_request(position, route, grid)

    def _measure_range_and_bearing(self, position: Array) -> tuple[float, float]:
        """Return the metres from the robot to `position`, and the radians from its heading."""
        x, y, heading = self._simulation.robot.pose
        offset = complex(position[0] - x, position[1] - y) * np.exp(-1j * heading)
        return abs(offset), float(np.angle(offset))


def _load_camera(camera: Camera | Path | str) -> Camera:
    """Return a pinhole camera, which the robots' cost maps assume."""
    if not isinstance(camera, Camera):
        camera = Camera.load(Path(camera).expanduser(), rectified=True)
    return camera.to_pinhole()


def _parse_situations(names: Sequence[str] | str | None) -> list[str] | None:
    if names is None:
        return None
    if isinstance(names, str):
        names = names.split("+") if names else []
    return [match_name(name, SITUATIONS, "situation") for name in names]
