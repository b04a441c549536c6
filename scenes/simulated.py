"""The built-in simulated scenes. Each arranges objects in a `Simulator` and samples viewpoints."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from annotated_types import Interval

from orec_sim.clouds.geometry.transforms import create_planar_pose
from orec_sim.contracts import ViewKey
from orec_sim.utils.seeds import create_rng

from .capture.arrangement import ArrangementRequest
from .capture.framing import clip_distance
from .robots.carriers import SphericalViewpoint
from .simulated_scene import SimulatedScene
from .simulation.bodies import Body, compute_placement, sample_orientation, slide_until_clear
from .simulation.resting import compute_resting_pose
from .simulator import Simulator

_DROP_HEIGHT = 0.006  # metres
_GOLDEN_ANGLE = np.pi * (3 - 5**0.5)


@dataclass
class Tabletop(SimulatedScene):
    """One object, dropped on a table and seen by a robot."""

    hollow: ClassVar[bool] = False
    varies_table: ClassVar[bool] = True

    def arrange_objects(self, sim: Simulator, request: ArrangementRequest) -> None:
        """Drop the target near the centre of the table."""
        model = request.target
        x, y = sim.random.uniform(-0.06, 0.06, 2)
        if sim.objects or sim.furniture:  # A subclass has added something to fall on.
            sim.drop(model, (x, y), upright=request.upright)
            sim.settle()
        else:
            orientation = sample_orientation(model, sim.random, request.upright)
            sim.place(model, compute_resting_pose(model, orientation, x, y))


@dataclass
class Clutter(SimulatedScene):
    """The object among others, which hide parts of it."""

    others: Annotated[int, Interval(ge=1, le=12)] = 4
    elevation_range: ClassVar[tuple[float, float]] = (18, 42)
    hollow: ClassVar[bool] = False
    varies_table: ClassVar[bool] = True

    def arrange_objects(self, sim: Simulator, request: ArrangementRequest) -> None:
        """Drop the target, with `others` distractors close around it."""
        rng = sim.random
        sim.drop(request.target, upright=request.upright)
        first_heading = np.pi + rng.uniform(-0.5, 0.5)  # between the target and an arm's camera
        for index in range(self.others):
            model = request.sample_distractor()
            pose = compute_placement(model, sample_orientation(model, rng), 0, 0, _DROP_HEIGHT)
            obstacles = [scene_object.body for scene_object in sim.objects]
            heading = first_heading + index * _GOLDEN_ANGLE
            sim.place(model, slide_until_clear(Body(model=model, pose=pose), obstacles, heading))
        sim.settle()


@dataclass
class Turntable(SimulatedScene):
    """The object upright on a turntable, from the Washington set's 30°, 45° and 60°."""

    robot: str = "none"
    hollow: ClassVar[bool] = False

    def arrange_objects(self, sim: Simulator, request: ArrangementRequest) -> None:
        """Stand the target at the origin, and rotate it by the angle of this view."""
        key = request.key
        # The orientation is the same in every view of an instance.
        rng = create_rng(self.seed, "turntable", key.category, self._get_instance(key))
        orientation = sample_orientation(request.target, rng, upright=True)
        pose = compute_resting_pose(request.target, orientation, 0, 0)
        # Multiples of the golden angle spread any number of views evenly.
        angle = self._get_rotation_index(key) * _GOLDEN_ANGLE
        sim.place(request.target, create_planar_pose(0, 0, angle) @ pose)

    def sample_viewpoint(self, sim: Simulator, key: ViewKey) -> SphericalViewpoint:
        """Cycle through the three elevations, at a fixed azimuth and distance."""
        index = self._get_rotation_index(key) + self._get_instance(key) - 1 + key.viewpoint
        return SphericalViewpoint(
            azimuth=0, elevation=(30, 45, 60)[index % 3], distance=clip_distance(0.85, sim.camera)
        )

    def _get_rotation_index(self, key: ViewKey) -> int:
        return key.number // len(self.library.instances[key.category])
