"""Selection of the surfaces that support a frame's objects: a table, a tote or shelf boards."""

from collections.abc import Iterable, Sequence
from itertools import islice

import numpy as np

from orec_sim.clouds.geometry.cloud_statistics import subsample_points
from orec_sim.clouds.geometry.planes import Plane, find_planes
from orec_sim.clouds.preprocessing.footprints import (
    MAX_HEIGHT,
    Footprints,
    find_container_bottom,
    find_footprints,
)
from orec_sim.clouds.preprocessing.plane_outlines import Surface, compute_extents, outline_surface
from orec_sim.clouds.preprocessing.sensor_pose import compute_view_axes
from orec_sim.contracts import Array

_SCORING_POINTS = 12_000
_SAMPLE_SIZE = 3000
_MIN_FLOOR_COSINE = 0.7  # between a floor's normal and the image's up direction
_MAX_WALL_COSINE = 0.25  # between the normals of a wall and a support
_MIN_PARALLEL_COSINE = 0.99
_MIN_UP_COSINE = 0.75  # between an unseen table's normal and that of a table seen from 45°
_MIN_UNSEEN_SAMPLES = 30
_MAX_SPARSE_PLANES = 3
_MIN_SPARSE_VOXELS = 150
# Lengths in metres.
_VOXEL_SIZE = 0.025
_MAX_SPARSE_RANGE = 2.0
_BOARD_MARGIN = 0.15  # Objects and grazing rays hide much of a board.
_MIN_WALL_DISTANCE = 1.0  # a nearer plane may be a table, seen from above beside a wall
_MIN_BOUNDARY_LENGTH = 0.65  # of a wall, a floor or a board, as opposed to an object's face
_MAX_FACE_LENGTH = 0.5
_MAX_BOARD_DEPTH = 0.65
_BOARD_SPACING_RANGE = (0.15, 0.65)
_BOARD_THICKNESS = 0.035
_MAX_WORKSPACE_RANGE = 1.5  # of a tote, and of objects on an unseen table
_MAX_UNSEEN_DEPTH = 0.7  # from the nearest to the farthest object on an unseen table
_MIN_UNSEEN_HEIGHT = 0.3  # of an unseen table above the floor


def find_supported_points(
    points: Array, sensor_pose: Array, planes: Sequence[Plane]
) -> list[Footprints]:
    """Return the clusters on the surface that supports the most objects, and on further boards.

    The largest plane may be a wall or the floor, and not the table.

    Args:
        points: The (n, 3) points of a frame, in metres.
        sensor_pose: The (4, 4) pose of the sensor's optical frame.
        planes: The frame's largest planes.
    """
    points = np.ascontiguousarray(points, np.float32)
    selector = _SupportSelector(points, sensor_pose, planes)
    # An object that is too small for the subsample may still be found at full resolution.
    for surface in selector.rank_surfaces()[:3]:
        levels = [
            footprints
            for board, max_height in selector.find_boards(surface)
            if (footprints := selector.find_clusters(board, max_height))
        ]
        if any(level.plain_count or selector.is_container(level) for level in levels):
            break
    else:
        levels = []
    if not levels or levels[0].surface.median_range > _MAX_WORKSPACE_RANGE:
        unseen = selector.infer_unseen_table([level.surface for level in levels])
        footprints = selector.find_clusters(unseen, MAX_HEIGHT) if unseen else None
        if footprints and footprints.plain_count:
            return [footprints]
    return levels


class _SupportSelector:
    """Compare the planes of one frame, on a subsample of its points."""

    def __init__(self, points: Array, sensor_pose: Array, planes: Sequence[Plane]) -> None:
        self._points = points
        self._sensor_pose = sensor_pose
        self._image_up = -sensor_pose[:3, 1]
        self._stride = (len(points) // _SCORING_POINTS + 1) | 1
        self._dense_sample = np.ascontiguousarray(points[:: self._stride])
        self._sample = subsample_points(points, _SAMPLE_SIZE)
        self._planes = planes
        self._surfaces: list[Surface] = []
        # Large planes with nothing just behind them: walls, floors, tables and boards.
        self._boundaries: list[Surface] = []
        self._add_surfaces(planes, min_length=0)
        self._add_surfaces(self._find_sparse_planes(), min_length=_MAX_FACE_LENGTH)

    def rank_surfaces(self) -> list[Surface]:
        """Return the possible supports, the likeliest first."""
        candidates = [
            surface
            for surface in self._surfaces
            if not self._is_distant_wall(surface)
            and not self._is_top_face(surface)
            and not self._is_floor_under_table(surface)
        ]
        return sorted(candidates, key=self._score, reverse=True) if candidates[1:] else candidates

    def find_boards(self, surface: Surface) -> list[tuple[Surface, float]]:
        """Return `surface` and any other boards of its shelf, from the top, with their headroom."""
        if not self._is_board(surface):
            return [(surface, MAX_HEIGHT)]
        min_spacing, max_spacing = _BOARD_SPACING_RANGE
        boards = [surface]
        for other in sorted(self._boundaries, key=lambda s: abs(s.eye[2] - surface.eye[2])):
            spacing = min(abs(other.eye[2] - board.eye[2]) for board in boards)
            if (
                other.plane.normal @ surface.plane.normal > _MIN_PARALLEL_COSINE
                and other.widths.min() < _MAX_BOARD_DEPTH
                and min_spacing < spacing < max_spacing
            ):
                boards.append(other)
        boards.sort(key=lambda board: board.eye[2])
        spacings = np.diff([board.eye[2] for board in boards], prepend=-np.inf)
        headrooms = np.minimum(spacings - _BOARD_THICKNESS, MAX_HEIGHT)
        return list(zip(boards, headrooms.tolist(), strict=True))

    def find_clusters(self, surface: Surface, max_height: float) -> Footprints | None:
        """Cluster all points on `surface`, or on the bottom of a tote that stands on it."""
        walls = self._find_walls(surface)
        if self._is_board(surface):
            surface = surface._replace(extents=surface.extents + _BOARD_MARGIN)
        footprints = find_footprints(surface, self._points, walls, max_height)
        if footprints and (bottom := find_container_bottom(footprints, self._sample)):
            return find_footprints(bottom, self._points, walls, max_height)
        return footprints

    def is_container(self, footprints: Footprints) -> bool:
        """Return whether the largest cluster is a tote within reach."""
        is_near = footprints.surface.median_range < _MAX_WORKSPACE_RANGE
        return is_near and find_container_bottom(footprints, self._sample) is not None

    def infer_unseen_table(self, supports: Sequence[Surface]) -> Surface | None:
        """Place a table that returns no depth under the nearest objects, by their convex hull.

        There is none if they are just above a large plane or one of the visible `supports`, or if
        they are under one of those, as its legs are.
        """
        from scipy.spatial import ConvexHull

        position = self._sensor_pose[:3, 3]
        points = self._select_free_points(self._sample, _MAX_WORKSPACE_RANGE)
        ranges = np.linalg.norm(points - position, axis=1)
        points = points[ranges < ranges.min(initial=np.inf) + _MAX_UNSEEN_DEPTH]
        for support in supports:
            coordinates = support.transform_points(points)
            points = points[(coordinates[:, 2] > 0) | ~support.contains_points(coordinates, 0.05)]
        if len(points) < _MIN_UNSEEN_SAMPLES:
            return None
        hull = ConvexHull(points, qhull_options="QJ")
        normals = -hull.equations[:, :3]
        a, b, c = points[hull.simplices].transpose(1, 0, 2)
        areas = np.linalg.norm(np.cross(b - a, c - a), axis=1)
        # The bases of the objects span nearly parallel facets, to which their faces are square.
        scores = (normals @ normals.T > _MIN_PARALLEL_COSINE) @ areas
        cosines = np.abs(normals @ np.array([plane.normal for plane in self._planes]).T)
        scores *= 1 + 3 * ((cosines < 0.1) | (cosines > _MIN_PARALLEL_COSINE)).mean(axis=1)
        scores *= normals @ (self._image_up - self._sensor_pose[:3, 2]) > _MIN_UP_COSINE * 2**0.5
        normal = normals[scores.argmax()]
        plane = Plane(normal=normal, offset=-float((points @ normal).min()), roughness=0.0015)
        is_on_visible_table = any(
            boundary.plane.normal @ normal > _MIN_UP_COSINE
            and boundary.plane.compute_heights(points).min() < _MIN_UNSEEN_HEIGHT
            for boundary in (*self._boundaries, *supports)
        )
        if not scores.any() or is_on_visible_table:
            return None
        axes = compute_view_axes(normal).astype(np.float32)
        return Surface(
            plane=plane,
            axes=axes,
            eye=axes @ position + [0, 0, plane.offset],
            extents=compute_extents(points @ axes.T) + 0.05,
            median_range=float(np.median(np.linalg.norm(points - position, axis=1))),
            point_fraction=0,
        )

    def _add_surfaces(self, planes: Iterable[Plane], min_length: float) -> None:
        for plane in planes:
            surface = outline_surface(plane, self._dense_sample, self._sensor_pose[:3, 3])
            if surface is None or (length := surface.widths.max()) < min_length:
                continue
            is_large = length > _MIN_BOUNDARY_LENGTH and not _is_rough(surface)
            if is_large and self._measure_backing(surface, 0.03, 0.01) < 0.2:
                self._boundaries.append(surface)
            if length > _MAX_FACE_LENGTH or self._measure_backing(surface, 0.015, 0.1) < 0.15:
                self._surfaces.append(surface)

    def _find_sparse_planes(self) -> list[Plane]:
        """Find further planes by area, since a dark table or a grazing board has few points."""
        position = self._sensor_pose[:3, 3]
        points = self._select_free_points(self._dense_sample, _MAX_SPARSE_RANGE)
        voxel_keys = np.floor(points / _VOXEL_SIZE) @ (1, 1e3, 1e6)
        points = points[np.unique(voxel_keys, return_index=True)[1]]
        if len(points) < _MIN_SPARSE_VOXELS:
            return []
        return list(islice(find_planes(points, position), _MAX_SPARSE_PLANES))

    def _select_free_points(self, points: Array, max_range: float) -> Array:
        """Return the `points` that are on no boundary, and within `max_range` of the sensor."""
        is_free = np.square(points - self._sensor_pose[:3, 3]) @ np.ones(3) < max_range**2
        for boundary in self._boundaries:
            is_free &= np.abs(boundary.plane.compute_heights(points)) > 2 * boundary.clearance
        return points[is_free]

    def _measure_backing(self, surface: Surface, min_depth: float, margin: float) -> float:
        """Count the points just behind `surface`, relative to those on it.

        They are from `min_depth` to 15 cm behind it, and within `margin` of its outline.
        """
        coordinates = surface.transform_points(self._sample)
        behind = coordinates[(coordinates[:, 2] < -min_depth) & (coordinates[:, 2] > -0.15)]
        count = surface.contains_points(behind, margin).sum()
        return float(count / (surface.point_fraction * len(coordinates)))

    def _is_boundary(self, surface: Surface) -> bool:
        return any(surface is boundary for boundary in self._boundaries)

    def _is_top_face(self, surface: Surface) -> bool:
        """Return whether `surface` is just above a larger one, as the tops of objects are."""
        return not self._is_boundary(surface) and any(
            boundary.plane.normal @ surface.plane.normal > _MIN_PARALLEL_COSINE
            and 0.015 < boundary.eye[2] - surface.eye[2] < _MIN_UNSEEN_HEIGHT
            for boundary in self._boundaries
        )

    def _is_board(self, surface: Surface) -> bool:
        """Return whether `surface` is narrow, and has a wall near enough to be a shelf's back."""
        position = self._sensor_pose[:3, 3]
        return surface.widths.min() < _MAX_BOARD_DEPTH and any(
            wall.compute_heights(position) < surface.median_range + _MAX_BOARD_DEPTH / 2
            for wall in self._find_walls(surface)
        )

    def _find_walls(self, surface: Surface) -> list[Plane]:
        planes = (boundary.plane for boundary in self._boundaries)
        return [p for p in planes if abs(p.normal @ surface.plane.normal) < _MAX_WALL_COSINE]

    def _is_distant_wall(self, surface: Surface) -> bool:
        """Return whether `surface` is far, and perpendicular to a floor that faces up."""
        floors = self._find_walls(surface) if surface.eye[2] > _MIN_WALL_DISTANCE else []
        return any(floor.normal @ self._image_up > _MIN_FLOOR_COSINE for floor in floors)

    def _is_floor_under_table(self, surface: Surface) -> bool:
        """Return whether `surface` is far, and under a nearer table that is aimed at or in use.

        The legs and the furniture on a floor would otherwise outweigh a few objects on the table.
        A table that is too small to be a boundary may be a box, so it must be near and in use.
        """
        if surface.median_range < _MAX_WORKSPACE_RANGE or self._is_board(surface):
            return False
        for table in self._surfaces:
            is_large = self._is_boundary(table)
            max_range = surface.median_range if is_large else _MAX_WORKSPACE_RANGE
            if (
                table.plane.normal @ surface.plane.normal > _MIN_PARALLEL_COSINE
                and surface.eye[2] - table.eye[2] > _MIN_UNSEEN_HEIGHT
                and table.median_range < max_range
            ):
                axis = table.axes @ self._sensor_pose[:3, 2]
                if (
                    is_large
                    and axis[2] < 0
                    and table.contains_points(table.eye - axis * table.eye[2] / axis[2], 0)
                ):
                    return True
                if (footprints := self._find_sample_clusters(table)) and footprints.plain_count:
                    return True
        return False

    def _find_sample_clusters(self, surface: Surface) -> Footprints | None:
        max_height = next(height for board, height in self.find_boards(surface) if board is surface)
        return find_footprints(
            surface,
            self._dense_sample,
            self._find_walls(surface),
            max_height,
            spacing_factor=self._stride**0.5 + 1e-6,
        )

    def _score(self, surface: Surface) -> float:
        """Score the clusters on `surface`, preferring a large, near one that faces up."""
        footprints = self._find_sample_clusters(surface)
        sizes = [1]
        if footprints:
            sizes += [len(cluster) for cluster in footprints.clusters[: footprints.plain_count]]
            if footprints.plain_count < len(footprints.clusters) and self.is_container(footprints):
                sizes.append(max(map(len, footprints.clusters)))
        prior = surface.point_fraction**0.25 * (1 + 0.6 * surface.plane.normal @ self._image_up)
        prior /= max(surface.median_range, 1) ** 2  # The floor of a room carries more than a table.
        return float(np.sqrt(sizes).sum() * prior * (0.1 if _is_rough(surface) else 1))


def _is_rough(surface: Surface) -> bool:
    """Return whether `surface` is thicker than a sensor's noise, as a slice through a pile is."""
    return surface.clearance > 0.012 * (1 + surface.median_range**2)
