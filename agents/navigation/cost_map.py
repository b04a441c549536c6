"""A robot's occupancy map: the walls of the floor plan, and the obstacles that it has sensed."""

import cv2
import numpy as np

from orec_sim.contracts import Array
from orec_sim.contracts.navigation import Chassis
from orec_sim.utils.jit import kernel

# Lengths in metres.
LOW_OBSTACLE_HEIGHT = 0.25  # a lower obstacle must reach the floor, so the laser can clear it
_LASER_MARKING_RANGE = 5.0
_CAMERA_MARKING_RANGE = 3.5
_CLEARING_MARGIN = 0.25  # by which a depth reading must lie behind an obstacle to clear it
_MAX_DOORWAY_WIDTH = 1.7
_BEAM_STEP = 0.7  # cells


class CostMap:
    """A grid in which a row is a y and a column an x. Every array has the floor plan's shape.

    Attributes:
        cell_size: The side of a cell, in metres.
        wall_distances: Metres to the nearest wall, negative inside a wall.
        obstacle_heights: The height in metres of the tallest obstacle that the camera saw, or 0.
        doorway_labels: A distinct positive integer for each gap in a line of wall, or 0.
        doorway_distances: Metres to the nearest doorway.
    """

    def __init__(self, chassis: Chassis, plan: Array) -> None:
        self._chassis = chassis
        self.cell_size = chassis.plan_cell
        self.wall_distances = self.compute_distances(plan > 0)
        # Readings nearer to a wall than this are attributed to the wall.
        self._is_off_wall = self.wall_distances > 1.01 * self.cell_size
        self._laser_hits = np.zeros(plan.shape, bool)
        self.obstacle_heights = np.zeros(plan.shape, np.float32)
        self._cell_y, self._cell_x = (np.indices(plan.shape, np.float32) + 0.5) * self.cell_size
        self.doorway_labels = _label_doorways(plan, round(_MAX_DOORWAY_WIDTH / self.cell_size) | 1)
        self.doorway_distances = self.compute_distances(self.doorway_labels > 0)

    @property
    def obstacle_mask(self) -> Array:
        """The cells, apart from walls, that either sensor has marked as occupied."""
        return (self._laser_hits | (self.obstacle_heights > 0)) & self._is_off_wall

    def compute_distances(self, mask: Array) -> Array:
        """Return the distance in metres from each cell to the nearest cell of `mask`."""
        distances = cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5)
        return (np.minimum(distances, 1e4) - 0.5) * self.cell_size

    def create_disk_mask(self, center: Array, radius: float) -> Array:
        """Return the mask of the cells within `radius` metres of the position `center`."""
        x, y = center.tolist()
        return (self._cell_x - x) ** 2 + (self._cell_y - y) ** 2 < radius**2

    def to_cells(self, positions: Array) -> tuple[Array, Array]:
        """Convert (..., 2) positions in metres to rows and columns, clipped to the grid."""
        rows, columns = self.wall_distances.shape
        cells = (positions * (1 / self.cell_size)).astype(int)
        return np.clip(cells[..., 1], 0, rows - 1), np.clip(cells[..., 0], 0, columns - 1)

    def add_scan(self, pose: Array, ranges: Array) -> Array:
        """Clear the cells that the laser beams cross, and mark those in which they end.

        Args:
            pose: The robot's x, y and heading.
            ranges: Metres, for each of the chassis's laser angles.

        Returns:
            The (n, 2) marked end points that are not on a wall.
        """
        angles = self._chassis.laser_angles + pose[2]
        directions = np.column_stack([np.cos(angles), np.sin(angles)])
        lengths = np.minimum(ranges, _LASER_MARKING_RANGE + 1) / self.cell_size
        origin = pose[:2] / self.cell_size
        _clear_along_beams(self._laser_hits, self.obstacle_heights, origin, directions, lengths)
        end_points = (pose[:2] + directions * ranges[:, None])[ranges < _LASER_MARKING_RANGE]
        cells = self.to_cells(end_points)
        self._laser_hits[cells] = True
        return end_points[self._is_off_wall[cells]]

    def add_depth(self, pose: Array, depth: Array, points: Array) -> None:
        """Clear the obstacles that the camera sees through, and mark new ones.

        Args:
            pose: The robot's x, y and heading.
            depth: (height, width) metres.
            points: The (n, 3) result of `obstacle_points` for this depth image.
        """
        chassis = self._chassis
        camera = chassis.camera
        _clear_along_rays(
            self.obstacle_heights,
            self.cell_size,
            pose,
            depth,
            camera_height=chassis.camera_height,
            pitch=chassis.camera_pitch,
            intrinsics=(float(camera.fx), float(camera.fy), float(camera.cx), float(camera.cy)),
        )
        near_points = points[points[:, 0] < _CAMERA_MARKING_RANGE]
        cells = self.to_cells(to_map_frame(pose, near_points))
        np.maximum.at(self.obstacle_heights, cells, near_points[:, 2])


def to_map_frame(pose: Array, points: Array) -> Array:
    """Convert metres ahead and to the left of a robot at `pose` to (..., 2) map positions."""
    cos = np.cos(pose[2])
    sin = np.sin(pose[2])
    return points[..., :2] @ np.array([[cos, sin], [-sin, cos]]) + pose[:2]


def _label_doorways(plan: Array, width: int) -> Array:
    """Label the gaps that a horizontal or vertical closing of `width` cells fills."""
    element = np.ones((1, width), np.uint8)
    padded = np.pad(plan, width)
    closed = cv2.morphologyEx(padded, cv2.MORPH_CLOSE, element)
    closed |= cv2.morphologyEx(padded, cv2.MORPH_CLOSE, element.T)
    return cv2.connectedComponents(closed[width:-width, width:-width] & (1 - plan))[1]


@kernel
def _clear_along_beams(
    laser_hits: Array, heights: Array, origin: Array, directions: Array, lengths: Array
) -> None:
    for i in range(len(directions)):
        for step in range(int((lengths[i] - _BEAM_STEP) / _BEAM_STEP)):
            column = int(origin[0] + _BEAM_STEP * step * directions[i, 0])
            row = int(origin[1] + _BEAM_STEP * step * directions[i, 1])
            if 0 <= row < laser_hits.shape[0] and 0 <= column < laser_hits.shape[1]:
                laser_hits[row, column] = False
                if heights[row, column] < LOW_OBSTACLE_HEIGHT:
                    heights[row, column] = 0


@kernel
def _clear_along_rays(
    heights: Array,
    cell_size: float,
    pose: Array,
    depth: Array,
    camera_height: float,
    pitch: float,
    intrinsics: tuple[float, float, float, float],
) -> None:
    """Clear each obstacle whose top projects to a pixel with a depth well behind it."""
    fx, fy, cx, cy = intrinsics
    cos_heading = np.cos(pose[2])
    sin_heading = np.sin(pose[2])
    cos_pitch = np.cos(pitch)
    sin_pitch = np.sin(pitch)
    for row in range(heights.shape[0]):
        for column in range(heights.shape[1]):
            if not heights[row, column]:
                continue
            dx = (column + 0.5) * cell_size - pose[0]
            dy = (row + 0.5) * cell_size - pose[1]
            ahead = dx * cos_heading + dy * sin_heading
            left = dy * cos_heading - dx * sin_heading
            below = camera_height - heights[row, column] + 0.02
            z = ahead * cos_pitch + below * sin_pitch
            y = below * cos_pitch - ahead * sin_pitch
            if not 0.3 < z < _CAMERA_MARKING_RANGE:
                continue
            u = int(cx - fx * left / z + 0.5)
            v = int(cy + fy * y / z + 0.5)
            is_in_image = 0 <= u < depth.shape[1] and 0 <= v < depth.shape[0]
            if is_in_image and depth[v, u] > z + _CLEARING_MARGIN:
                heights[row, column] = 0
