"""The visible outline of a plane, and the selection and connection of points in its coordinates.

Plane coordinates are (u, v, height), in metres.
"""

from typing import NamedTuple

import cv2
import numpy as np

from orec_sim.clouds.geometry.planes import PLANAR_DIRECTIONS, Plane
from orec_sim.clouds.preprocessing.sensor_pose import compute_view_axes
from orec_sim.contracts import Array
from orec_sim.utils.jit import kernel

MIN_POINTS = 30  # of a surface or an object
TABLE_CELL_SIZE = 0.03  # metres
_NO_WALLS = np.empty((0, 5), np.float32)


class Surface(NamedTuple):
    """A plane, and the outline of the connected part of it that the sensor saw."""

    plane: Plane
    axes: Array  # (3, 3) float32 rows: the directions of u, v and height
    eye: Array  # (3,) plane coordinates of the sensor
    extents: Array  # the outline's support function in each of PLANAR_DIRECTIONS
    median_range: float  # distance from the sensor
    point_fraction: float  # of the frame

    @property
    def widths(self) -> Array:
        """The outline's width in each of `PLANAR_DIRECTIONS`."""
        return self.extents + np.roll(self.extents, len(self.extents) // 2)

    @property
    def clearance(self) -> float:
        """The height up to which a point is taken to lie on the plane."""
        return compute_clearance(self.plane)

    def transform_points(self, points: Array) -> Array:
        """Return the (n, 3) plane coordinates of the frame's `points`."""
        return points @ self.axes.T + np.array([0, 0, self.plane.offset], np.float32)

    def contains_points(self, coordinates: Array, margin: float) -> Array:
        """Return whether (..., 3) plane coordinates are over the outline, widened by `margin`."""
        return (coordinates[..., :2] @ PLANAR_DIRECTIONS.T < self.extents + margin).all(axis=-1)


def outline_surface(plane: Plane, sample: Array, sensor_position: Array) -> Surface | None:
    """Outline `plane` in a frame's (n, 3) contiguous float32 `sample`, if it covers an area.

    The lines and patches in which other surfaces cross the plane are left out.
    """
    axes = compute_view_axes(plane.normal).astype(np.float32)
    slab = np.outer([-1, 1], [np.inf, np.inf, compute_clearance(plane)]).astype(np.float32)
    _, inliers = crop_points(sample, axes, plane.offset, slab, _NO_WALLS)
    if len(inliers) < MIN_POINTS:
        return None
    extent = float(max(np.ptp(inliers[::4, 0]), np.ptp(inliers[::4, 1])))
    members = np.empty(0, int)
    # A dark or glass table returns few points, which only larger cells connect.
    for cell_size in max(TABLE_CELL_SIZE, extent / 200) * np.array([1, 2, 4]):
        components = find_components(inliers, cell_size, 1, remove_lines=True)
        large = [part for part in components if len(part) > 0.15 * len(components[0])]
        if sum(map(len, large)) > 1.2 * len(members):
            members = np.concatenate(large)
        if len(members) > len(inliers) / 1.2:
            break
    if not len(members):
        return None
    points = inliers.take(members, axis=0)
    eye = axes @ sensor_position + [0, 0, plane.offset]
    ranges = np.sort(np.linalg.norm(points[:: len(points) // 200 + 1] - eye, axis=1))
    return Surface(
        plane=plane,
        axes=axes,
        eye=eye,
        extents=compute_extents(points),
        median_range=float(ranges[len(ranges) // 2]),
        point_fraction=len(points) / len(sample),
    )


def select_surface_points(surface: Surface, points: Array, bounds: Array) -> tuple[Array, Array]:
    """Return the indices and plane coordinates of the `points` on `surface`.

    `bounds` holds the (2, 2) minimum and maximum of u and v.
    """
    box = np.column_stack([bounds, [-surface.clearance, surface.clearance]]).astype(np.float32)
    return crop_points(points, surface.axes, surface.plane.offset, box, _NO_WALLS)


def compute_extents(coordinates: Array) -> Array:
    """Return the support function of (n, 3) float32 points in each of `PLANAR_DIRECTIONS`."""
    return _compute_extents(coordinates, PLANAR_DIRECTIONS.T.astype(np.float32, "C"))


def compute_clearance(plane: Plane) -> float:
    """Return the height in metres up to which a point is taken to lie on `plane`."""
    return 3.5 * plane.roughness + 0.001


def find_components(
    coordinates: Array, cell_size: float, min_points: float, remove_lines: bool = False
) -> list[Array]:
    """Return the indices of each connected component of at least `min_points`, largest first."""
    grid, cells = rasterize_points(coordinates, cell_size, 1)
    if remove_lines:
        grid &= cv2.dilate(cv2.erode(grid, np.ones((3, 3))), np.ones((5, 5)))
    labels = cv2.connectedComponents(grid, ltype=cv2.CV_16U)[1].take(cells)
    order = labels.argsort(kind="stable")
    counts = np.bincount(labels)
    ends = np.cumsum(counts)
    return [
        order[ends[label] - counts[label] : ends[label]]
        for label in np.argsort(-counts, kind="stable")
        if label and counts[label] >= min_points
    ]


@kernel
def rasterize_points(points: Array, cell_size: float, border: int) -> tuple[Array, Array]:
    """Return the occupancy grid of the first two coordinates, and each point's flat cell index."""
    left = bottom = np.inf
    right = top = -np.inf
    for i in range(len(points)):
        left = min(left, points[i, 0])
        right = max(right, points[i, 0])
        bottom = min(bottom, points[i, 1])
        top = max(top, points[i, 1])
    rows = int((top - bottom) / cell_size) + 2 * border + 2
    columns = int((right - left) / cell_size) + 2 * border + 2
    grid = np.zeros(rows * columns, np.uint8)
    cells = np.empty(len(points), np.int64)
    for i in range(len(points)):
        row = int((points[i, 1] - bottom) / cell_size)
        column = int((points[i, 0] - left) / cell_size)
        cells[i] = (row + border) * columns + column + border
        grid[cells[i]] = 1
    return grid.reshape(rows, columns), cells


@kernel
def _compute_extents(points: Array, directions: Array) -> Array:
    """Return the maximum projection of `points` onto each of (2, m) directions."""
    extents = np.full(directions.shape[1], -np.inf, np.float32)
    for i in range(len(points)):
        u = points[i, 0]
        v = points[i, 1]
        for j in range(len(extents)):
            extents[j] = max(extents[j], u * directions[0, j] + v * directions[1, j])
    return extents


@kernel
def crop_points(
    points: Array, axes: Array, offset: float, bounds: Array, slabs: Array
) -> tuple[Array, Array]:
    """Return the indices and plane coordinates of the points within the (2, 3) `bounds`.

    Points in any of the (k, 5) `slabs`, each a normal, an offset and a half thickness, are omitted.
    """
    capacity = len(points) + 1
    count = np.uint64(0)
    indices = np.empty(capacity, np.int32)
    coordinates = np.empty((capacity, 3), np.float32)
    (ux, uy, uz), (vx, vy, vz), (nx, ny, nz) = axes
    (left, front, bottom), (right, back, top) = bounds
    for i in range(np.uint64(0), np.uint64(len(points))):
        x = points[i, 0]
        y = points[i, 1]
        z = points[i, 2]
        height = nx * x + ny * y + nz * z + np.float32(offset)
        if bottom < height < top:
            u = ux * x + uy * y + uz * z
            v = vx * x + vy * y + vz * z
            indices[count] = i
            coordinates[count, 0] = u
            coordinates[count, 1] = v
            coordinates[count, 2] = height
            is_kept = (left < u) & (u < right) & (front < v) & (v < back)
            for k in range(len(slabs)):
                distance = slabs[k, 0] * x + slabs[k, 1] * y + slabs[k, 2] * z + slabs[k, 3]
                is_kept &= abs(distance) > slabs[k, 4]
            count += np.uint64(is_kept)
    return indices[:count], coordinates[:count]
