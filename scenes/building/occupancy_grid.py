"""The occupancy grid of a building's floor."""

import functools
from collections.abc import Iterable, Sequence

import cv2
import numpy as np

from orec_sim.contracts import Array
from orec_sim.utils.grid_paths import find_lowest_cost_path

from ..objects.model import Submesh
from .floor_plan import CELL_SIZE, PLAN_SHAPE

_HEADROOM = 1.05  # metres; a part that begins higher is no obstacle
_SUBPIXEL_BITS = 4
_PENALTY_RANGE = 0.8  # metres from an obstacle


class OccupancyGrid:
    """Records which cells of the floor are covered by obstacles.

    Attributes:
        cells: uint8 of `PLAN_SHAPE`, 1 where occupied. Rows run along y, and columns along x.
        parts: The parts that were added, for exact geometry.
    """

    def __init__(self, cells: Array | None = None, parts: Sequence[Submesh] = ()) -> None:
        self.cells = np.zeros(PLAN_SHAPE, np.uint8) if cells is None else cells
        self.parts = parts

    def with_parts(self, parts: Sequence[Submesh]) -> OccupancyGrid:
        """Return a copy in which the convex footprints of `parts` are occupied too."""
        cells = self.cells.copy()
        for part in filter(_is_obstacle, parts):
            corners = np.rint((part.vertices[:, :2] / CELL_SIZE - 0.5) * 2**_SUBPIXEL_BITS)
            hull = cv2.convexHull(corners.astype(np.int32))
            cv2.fillConvexPoly(cells, hull, (1,), shift=_SUBPIXEL_BITS)
        return OccupancyGrid(cells, [*self.parts, *parts])

    def get_clearance(self, positions: Array) -> Array:
        """Return the distance in metres from each of the (..., 2) `positions` to an obstacle."""
        return self._clearances[_to_cell_indices(positions)]

    def find_route(self, start: Array, goal: Array, radius: float, penalty: float = 0) -> Array:
        """Find the cheapest route for a disc.

        Args:
            start: (x, y) in metres.
            goal: (x, y) in metres.
            radius: The disc's radius in metres.
            penalty: The extra cost of a cell per metre by which its clearance is below 0.8 m.

        Returns:
            (n, 2) centres of the route's cells in metres. It is empty if there is no route.
        """
        costs = 1 + penalty * (_PENALTY_RANGE - self._clearances).clip(0)
        costs[self._clearances < radius] = np.inf
        cells = find_lowest_cost_path(costs, _to_cell_indices(start), _to_cell_indices(goal))
        return (cells[:, ::-1] + 0.5) * CELL_SIZE

    @functools.cached_property
    def _clearances(self) -> Array:
        distances = cv2.distanceTransform(1 - self.cells, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
        return (distances - 0.5) * CELL_SIZE


def compute_footprints(parts: Iterable[Submesh]) -> list[Array]:
    """Return the counter-clockwise (n, 2) convex outline of each part that a robot can hit."""
    return [
        cv2.convexHull(part.vertices[:, :2].astype(np.float32).round(5))[:, 0].astype(float)
        for part in filter(_is_obstacle, parts)
    ]


def _is_obstacle(part: Submesh) -> bool:
    return bool(part.vertices[:, 2].min() < _HEADROOM)


def _to_cell_indices(positions: Array) -> tuple[Array, Array]:
    """Convert (..., 2) positions to rows and columns, clipped to the grid."""
    cells = (np.asarray(positions) / CELL_SIZE).astype(int).clip(0, np.array(PLAN_SHAPE[::-1]) - 1)
    return cells[..., 1], cells[..., 0]
