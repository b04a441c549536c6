"""The base class of simulated scenes."""

import functools
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import batched
from typing import Any, ClassVar, NamedTuple

import numpy as np

from orec_sim.contracts import Array, View, ViewKey, Viewpoint
from orec_sim.contracts.annotations import AnnotatedFrame, Mesh
from orec_sim.contracts.detection import Frame
from orec_sim.contracts.views import TeamImages
from orec_sim.errors import BadView
from orec_sim.utils.seeds import create_rng

from .capture import framing, images, teammates
from .capture.arrangement import ArrangementRequest, InstancePool, find_target
from .capture.imaging_conditions import randomize_imaging_conditions
from .capture.settings import SceneSettings
from .capture.stages import Stages, interleave_stages, run_stages
from .objects.atlas import merge_submeshes
from .robots.carriers import SphericalViewpoint
from .simulated_frame import SimulatedFrame
from .simulated_robot import SimulatedRobot
from .simulation.bodies import SceneObject
from .simulator import Simulator

_MAX_ATTEMPTS = 12
_MAX_SNAPSHOT_ATTEMPTS = 120
_MIN_POINTS = 30
_MIN_VISIBLE_FRACTION = 0.25
_MIN_SNAPSHOT_VISIBLE_FRACTION = 0.8
_MAX_BATCH_SIZE = 16
_MAX_BATCH_PIXELS = 10_000_000  # before cropping
_GUI_PAUSE_SECONDS = 0.4
_UNPICKLED_NAMES = ("simulator", "_team_views")


class _Capture(NamedTuple):
    view: View
    frame: SimulatedFrame
    target: SceneObject
    viewpoint: SphericalViewpoint


@dataclass
class SimulatedScene(SceneSettings):
    """A scene whose views come from a `Simulator`. A subclass defines `arrange_objects`.

    It then works in studies and teams, with `render` and `replay`, and for agents that look again.
    It has all the settings of the built-in scenes, and as a dataclass it may add its own.
    """

    azimuth_range: ClassVar[tuple[float, float]] = (-180, 180)
    """The sides from which it can be seen, in degrees, with 0 on the side of negative x."""
    elevation_range: ClassVar[tuple[float, float]] = (20, 60)
    """The camera's angles above the horizontal, in degrees."""
    distance_range: ClassVar[tuple[float, float]] = (0.62, 1.488)
    """The camera's distances from the target, in metres."""
    hollow: ClassVar[bool] = True
    """Whether objects can lie inside each other. Furniture is hollow either way."""
    varies_table: ClassVar[bool] = False
    """Whether two views in three have a rectangular table, of 0.9 × 1.1 m or 0.9 × 1.6 m."""

    def arrange_objects(self, sim: Simulator, request: ArrangementRequest) -> None:
        """Add `request.target`, and any furniture and other objects, to the empty simulator.

        Dropped objects are then settled, and any that leaves its support is dropped again.
        Draw random numbers only from `sim.random`, so that a view depends on its key alone. If too
        little of the target is visible, this is called again with other random numbers.
        """
        raise NotImplementedError(f"{type(self).__name__} must define arrange_objects")

    def sample_viewpoint(self, sim: Simulator, key: ViewKey) -> SphericalViewpoint:
        """Sample the camera's position relative to the target, within the three ranges."""
        min_distance, max_distance = self.distance_range
        distance = min_distance * (max_distance / min_distance) ** sim.random.random()
        max_azimuth = sim.robot.max_azimuth
        low, high = (min(max(limit, -max_azimuth), max_azimuth) for limit in self.azimuth_range)
        return SphericalViewpoint(
            azimuth=sim.random.uniform(low, high),
            elevation=sim.random.uniform(*self.elevation_range),
            distance=framing.clip_distance(distance, sim.camera),
        )

    def create_simulator(self, **options: Any) -> Simulator:
        """Create the simulator of the scene's settings. An override may add `options` for it."""
        settings: dict[str, Any] = {
            "camera_link": self.camera_link,
            "objects": self.library,
            "noise": self.noise is not False,
            "hollow": self.hollow,
            "renderer": self.renderer,
            "gui": self.gui,
        }
        sim = Simulator(self.robot, self._camera, **settings | options)
        # Other robots and bases may stand or drive where a corner of the table would be.
        has_free_sides = self.robot in ("arm", "panda", "none") and self.team_size == 1
        is_default_layout = not options.keys() & {"base", "table"}
        sim.varies_table = self.varies_table and has_free_sides and is_default_layout
        return sim

    @functools.cached_property
    def simulator(self) -> Simulator:
        """The scene's simulator, in the state of the latest view. It is not pickled."""
        sim = self.create_simulator()
        for index in range(1, self.team_size):
            azimuth = teammates.compute_station_azimuth(index, self.azimuth_range, sim.robot)
            sim.add_robot(self.robot, None, azimuth, self._camera, camera_link=self.camera_link)
        return sim

    def view(self, key: ViewKey) -> View:
        """Render the view `key`. With the viewpoint -k, it is that of robot k of the team.

        Raises:
            BadView: If no attempt gives enough points of the object.
        """
        if key.viewpoint > 0 or (self.team_size == 1 and key.viewpoint == 0):
            return self._capture_view(key, self._all_instances).view
        first_key = key._replace(viewpoint=0)
        if key not in self._team_views:  # One arrangement serves every robot.
            self._team_views = self._capture_team_views(first_key)
        if (view := self._team_views.get(key)) is None:
            raise BadView(f"{self._get_view_name(key)}: robot {-key.viewpoint} cannot see it")
        return view

    def view_all(self, keys: Sequence[ViewKey]) -> Sequence[View | None]:
        """Render the views `keys` together, stage by stage. None leaves a view to `view`."""
        is_overridden = getattr(self.view, "__func__", None) is not SimulatedScene.view
        # A further viewpoint or robot needs the arrangement that the simulator still holds.
        if is_overridden or self.gui or self.team_size > 1 or any(key.viewpoint for key in keys):
            return super().view_all(keys)
        views: list[View | None] = []
        max_size = max(_MAX_BATCH_PIXELS // (self._camera.width * self._camera.height), 1)
        for batch in batched(keys, min(max_size, _MAX_BATCH_SIZE), strict=False):
            computations = [self._capture_in_stages(key, self._all_instances) for key in batch]
            views += (capture and capture.view for capture in interleave_stages(computations))
        return views

    def photograph(self, key: ViewKey, side: int) -> Array:
        """Render a (`side`, `side`, 3) uint8 close-up of a view, with the other objects faded."""
        capture = self._capture_view(key, self._all_instances)
        crop = capture.frame.camera
        return images.render_close_up(self.simulator.robot, capture.target, crop, side)

    def photograph_team(self, key: ViewKey, side: int) -> TeamImages:
        """Render an overview of the team at a view, and each robot's close-up of `side` pixels."""
        target = self._capture_view(key, self._all_instances).target
        return images.render_team_images(self.simulator, self._team, target, side)

    def overview(self, key: ViewKey) -> Array:
        """Render an external (900, 1200, 3) uint8 image of the robot as it captures a view."""
        self._capture_view(key, self._all_instances)
        if self.team_size > 1:
            return images.render_team_overview(self.simulator).color
        return images.render_overview(self.simulator)

    def annotated_frame(self, key: ViewKey) -> AnnotatedFrame:
        """Render the full frame of a view with its ground truth. All objects are of one split."""
        is_test = self._is_test_instance(key.category, self._get_instance(key))
        self._capture_view(key, self._get_split_instances(is_test))
        frame = self.simulator.capture(noise=bool(self.noise))
        return images.annotate_frame(frame, self.library, "test" if is_test else "train")

    def mesh(self, category: str, instance: str) -> Mesh:
        """Return the model of the named `instance` as one textured mesh."""
        number = self.library.instances[category].index(instance) + 1
        return merge_submeshes(self.simulator.model(category, number))

    def snapshot(self, key: ViewKey, without: str | None = None) -> tuple[Frame, Array]:
        """Render a full frame for a detector, with the target upright and at most 20% occluded.

        Args:
            key: Selects the target object. No distractor is of its category.
            without: Another category to exclude from the distractors.

        Returns:
            The frame, and the (n, 4) pixel box of each object of the target's category.

        Raises:
            BadView: If no attempt gives such a frame.
        """
        sim = self.simulator
        pool = {name: numbers for name, numbers in self._all_instances.items() if name != without}
        for attempt in range(_MAX_SNAPSHOT_ATTEMPTS):
            rng = create_rng(self.seed, "snapshot", *key, attempt)
            target = self._arrange(key, pool, rng, upright=True)
            elevation = rng.uniform(30, 45)
            distance = framing.clip_distance(rng.uniform(0.72, 0.98), sim.camera)
            azimuth = self.sample_viewpoint(sim, key).azimuth
            # A detector's camera does not know the target's position, so it aims off-centre.
            stages = framing.capture_target(
                sim.robot,
                target,
                SphericalViewpoint(azimuth=azimuth, elevation=elevation, distance=distance),
                min_visible_fraction=_MIN_SNAPSHOT_VISIBLE_FRACTION,
                offset=np.array([*rng.uniform(-0.17, 0.17, 2), 0]),
            )
            if run_stages(stages):
                frame = sim.capture()
                matches = [item for item in frame.visible() if item.category == key.category]
                return frame.images, np.array([frame.box(item) for item in matches], float)
        raise BadView(
            f"{self._get_view_name(key)}: in {_MAX_SNAPSHOT_ATTEMPTS} attempts the camera never "
            f"saw {_MIN_SNAPSHOT_VISIBLE_FRACTION:.0%} of the object"
        )

    def _capture_view(self, key: ViewKey, pool: InstancePool) -> _Capture:
        """Capture the view `key`, and leave the simulator in the state that it shows."""
        return run_stages(self._capture_in_stages(key, pool))

    def _capture_in_stages(self, key: ViewKey, pool: InstancePool) -> Stages[_Capture]:
        for target, viewpoint in self._generate_attempts(key, pool):
            self._aim_teammates(key, target, viewpoint)
            capture = yield from self._try_capture(key, target, viewpoint, self.simulator.robot)
            if capture:
                if self.gui:
                    self.simulator.update_window()
                    time.sleep(_GUI_PAUSE_SECONDS)
                return capture
        raise BadView(
            f"{self._get_view_name(key)}: in {_MAX_ATTEMPTS} attempts the camera never got "
            f"{_MIN_POINTS} points of the object. It is too small, too flat to separate from the "
            "table, out of the camera's range or occluded, or the robot cannot point the camera "
            "at it"
        )

    @functools.cached_property
    def _team_views(self) -> dict[ViewKey, View | None]:
        """The views of the latest arrangement, from `_capture_team_views`."""
        return {}

    @property
    def _team(self) -> list[SimulatedRobot]:
        """The robots that look at the target. `create_simulator` may have added others."""
        robots = self.simulator.robots
        return [robots[0], *robots[len(robots) - self.team_size + 1 :]]

    def _aim_teammates(
        self, key: ViewKey, target: SceneObject, first_viewpoint: SphericalViewpoint
    ) -> list[SphericalViewpoint]:
        """Aim every robot but the first at `target`, and return their viewpoints."""
        sim = self.simulator
        first_rng = sim.random  # The first robot's random numbers do not depend on its teammates.
        viewpoints = []
        for index, robot in enumerate(self._team[1:], 1):
            teammate_key = key._replace(viewpoint=-index)
            sim.random = create_rng(self.seed, "teammate", *teammate_key)
            viewpoint = teammates.follow_first_robot(
                robot,
                self.sample_viewpoint(sim, teammate_key),
                first_viewpoint.azimuth,
                self.azimuth_range,
            )
            framing.aim_at_target(robot, target, viewpoint)
            viewpoints.append(viewpoint)
        sim.random = first_rng
        return viewpoints

    def _capture_team_views(self, key: ViewKey) -> dict[ViewKey, View | None]:
        """Capture the view of each robot, or None where it sees too little of the target."""
        first = self._capture_view(key, self._all_instances)
        views: dict[ViewKey, View | None] = {key: first.view}
        viewpoints = self._aim_teammates(key, first.target, first.viewpoint)
        for index, (robot, viewpoint) in enumerate(zip(self._team[1:], viewpoints, strict=True), 1):
            capture = run_stages(self._try_capture(key, first.target, viewpoint, robot))
            views[key._replace(viewpoint=-index)] = capture.view if capture else None
        return views

    def _generate_attempts(
        self, key: ViewKey, pool: InstancePool
    ) -> Iterator[tuple[SceneObject, SphericalViewpoint]]:
        """Prepare the simulator for each attempt, and yield the target and the viewpoint to try.

        Viewpoint 0 rearranges the objects in each attempt. The others reuse its final arrangement.
        """
        sim = self.simulator
        first = self._capture_view(key._replace(viewpoint=0), pool) if key.viewpoint else None
        for attempt in range(_MAX_ATTEMPTS):
            sim.random = create_rng(self.seed, "view", *key, attempt)
            target = first.target if first else self._arrange(key, pool, sim.random)
            if first and key.viewpoint < Viewpoint.ANYWHERE:
                fraction = 1 - attempt / _MAX_ATTEMPTS
                viewpoint = framing.shift_viewpoint(
                    first.viewpoint, key.viewpoint, fraction, sim.robot.max_azimuth
                )
            else:
                viewpoint = self.sample_viewpoint(sim, key)
            yield target, viewpoint

    def _arrange(
        self, key: ViewKey, pool: InstancePool, rng: np.random.Generator, upright: bool = False
    ) -> SceneObject:
        """Reset the simulator, arrange the objects of `key`, and return the target."""
        sim = self.simulator
        sim.reset(rng)
        randomize_imaging_conditions(sim)
        model = sim.model(key.category, self._get_instance(key))
        request = ArrangementRequest(
            key=key, target=model, upright=upright, _simulator=sim, _pool=pool
        )
        sim.keeps_objects_off_floor = True
        sim.instance_pool = pool
        self.arrange_objects(sim, request)
        if not sim.finish_arrangement():
            raise BadView(
                f"{self._get_view_name(key)}: an object fell to the floor each time that it was "
                "dropped. For a scene on the floor, pass table=0 in create_simulator"
            )
        return find_target(sim, model, type(self).__name__)

    def _try_capture(
        self,
        key: ViewKey,
        target: SceneObject,
        viewpoint: SphericalViewpoint,
        robot: SimulatedRobot,
    ) -> Stages[_Capture | None]:
        """Capture `target` from `viewpoint`, or return None if too little of it is seen."""
        uses_mask = self.segmentation == "mask"
        frame = yield from framing.capture_target(
            robot,
            target,
            viewpoint,
            min_visible_fraction=_MIN_VISIBLE_FRACTION,
            margin=0 if uses_mask else framing.TABLE_MARGIN,
        )
        if frame is None:
            return None
        yield
        frame.depth  # noqa: B018 (the sensor's depth image is a stage of its own)
        yield
        view = frame.view(target) if uses_mask else framing.segment_target(frame, target)
        if len(view.points) < _MIN_POINTS:
            return None
        # The true mask admits only the object's own points, so there are no outliers to remove.
        view = view.copy_as("object" if uses_mask else None, name=self._get_view_name(key))
        return _Capture(view=view, frame=frame, target=target, viewpoint=viewpoint)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key not in _UNPICKLED_NAMES}
