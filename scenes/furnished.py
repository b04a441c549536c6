"""The built-in scenes whose objects are in furniture."""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np
from annotated_types import Interval

from orec_sim.contracts import Array

from .capture.arrangement import ArrangementRequest
from .objects.materials import Material
from .objects.model import Model
from .simulated_scene import SimulatedScene
from .simulation.bodies import compute_placement, sample_orientation
from .simulation.dropping import DROP_HEIGHT, Surroundings
from .simulation.furniture_models import BIN_SIZE, SHELF_SIZE
from .simulator import Simulator

_MAX_ORIENTATION_ATTEMPTS = 30
_POSITION_CANDIDATE_COUNT = 8
# Lengths in metres.
_WALL_CLEARANCE = 0.03
_MAX_ROW_GAP = 0.06
_MAX_TARGET_LENGTH = 0.55  # in furniture of the default size
_SHELF_MATERIALS = (
    Material(color=(205, 170, 120), texture="wood", roughness=0.5),
    Material(color=(130, 90, 60), texture="wood", roughness=0.4),
    Material(color=(225, 224, 218), roughness=0.4),
    Material(color=(150, 154, 160), roughness=0.35),
)
_BIN_MATERIALS = tuple(
    Material(color=color, roughness=0.35)
    for color in ((50, 90, 165), (130, 134, 140), (185, 45, 40), (225, 185, 50))
)


@dataclass
class Shelf(SimulatedScene):
    """The object in a row of others on a shelf, seen from the front."""

    others: Annotated[int, Interval(ge=0, le=12)] = 4
    azimuth_range: ClassVar[tuple[float, float]] = (-30, 30)
    elevation_range: ClassVar[tuple[float, float]] = (20, 38)
    distance_range: ClassVar[tuple[float, float]] = (0.7, 1.3)
    hollow: ClassVar[bool] = False

    def create_simulator(self, **options: Any) -> Simulator:
        """Create a simulator without a table."""
        return super().create_simulator(table=None, **options)

    def arrange_objects(self, sim: Simulator, request: ArrangementRequest) -> None:
        """Fill the board nearest to z = 0 outwards from the target, and then the other boards."""
        rng = sim.random
        size = _fit_size(SHELF_SIZE, request.target)
        material = _SHELF_MATERIALS[rng.integers(len(_SHELF_MATERIALS))]
        shelf = sim.add_furniture("shelf", size=size, compartments=4, material=material)
        space = np.array([*size[:2], shelf.levels[1] - shelf.levels[0]]) - 2 * _WALL_CLEARANCE
        # The y range that is occupied on each board.
        rows = {level: np.zeros(2) for level in sorted(shelf.levels[:-1], key=abs)}
        for index in range(self.others + 1):
            model = request.sample_distractor() if index else request.target
            upright = request.upright and not index
            orientation, extents = _sample_fitting_orientation(model, space, rng, upright)
            if index and (extents > space).any():
                continue
            x = rng.uniform(-0.5, 0.5) * max(space[0] - extents[0], 0)
            for level, row in rows.items():
                y = _extend_row(row, extents[1], rng.uniform(0, _MAX_ROW_GAP), space[1])
                if y is not None:
                    z = level + DROP_HEIGHT
                    sim.place(model, compute_placement(model, orientation, x, y, z))
                    break
        sim.settle()


@dataclass
class Bin(SimulatedScene):
    """The object among others in a tote on the table, seen from above."""

    others: Annotated[int, Interval(ge=0, le=12)] = 4
    elevation_range: ClassVar[tuple[float, float]] = (50, 80)
    distance_range: ClassVar[tuple[float, float]] = (0.65, 1.1)
    hollow: ClassVar[bool] = False

    def arrange_objects(self, sim: Simulator, request: ArrangementRequest) -> None:
        """Drop each object at the lowest of a few random positions in the tote."""
        rng = sim.random
        size = _fit_size(BIN_SIZE, request.target)
        material = _BIN_MATERIALS[rng.integers(len(_BIN_MATERIALS))]
        tote = sim.add_furniture("bin", size=size, material=material)
        space = np.append(size[:2] - 2 * _WALL_CLEARANCE, np.inf)
        for index in range(self.others + 1):
            model = request.sample_distractor() if index else request.target
            upright = request.upright and not index
            orientation, extents = _sample_fitting_orientation(model, space, rng, upright)
            reach = (space - extents)[:2].clip(0) / 2
            surroundings = Surroundings(ground=sim.ground, furniture=[tote], objects=sim.objects)
            poses = [
                surroundings.compute_drop_pose(
                    model, orientation, np.append(xy, np.inf), DROP_HEIGHT
                )
                for xy in rng.uniform(-reach, reach, (_POSITION_CANDIDATE_COUNT, 2))
            ]
            sim.place(model, min(poses, key=lambda pose: pose[2, 3]))
        sim.settle()


def _fit_size(size: tuple[float, float, float], target: Model) -> Array:
    """Return the (3,) `size`, or half as much again if `target` is too long for it."""
    length = np.ptp(target.box_corners, axis=0).max()
    return np.array(size) * (1.5 if length > _MAX_TARGET_LENGTH else 1)


def _sample_fitting_orientation(
    model: Model, space: Array, rng: np.random.Generator, upright: bool
) -> tuple[Array, Array]:
    """Sample a (4, 4) rotation with which `model` fits the (3,) `space`, or else exceeds it least.

    Returns:
        The rotation, and the (3,) extents of the rotated model.
    """
    candidates = []
    for _ in range(_MAX_ORIENTATION_ATTEMPTS):
        orientation = sample_orientation(model, rng, upright)
        extents = np.ptp(model.hull_vertices @ orientation[:3, :3].T, axis=0)
        candidates.append((orientation, extents))
        if (extents <= space).all():
            break
    return min(candidates, key=lambda candidate: (candidate[1] / space).max())


def _extend_row(row: Array, width: float, gap: float, max_width: float) -> float | None:
    """Add `width` to the shorter side of the (2,) y range `row`, in place.

    Returns:
        The y of the centre of the added interval, or None if the row would exceed `max_width`.
    """
    if not row.any():
        row += (-width / 2, width / 2)
        return 0
    side = int(np.abs(row).argmin())
    sign = 2 * side - 1
    if abs(row[side]) + gap + width > max_width / 2:
        return None
    row[side] += sign * (gap + width)
    return float(row[side] - sign * width / 2)
