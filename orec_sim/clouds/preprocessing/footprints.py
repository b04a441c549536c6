"""Clustering of the objects on a plane by their top-down footprints.

From above, an object is connected even where its near side occludes the surface that joins its
visible regions. Plane coordinates are (u, v, height), in metres.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from orec_sim.clouds.geometry.cloud_statistics import subsample_points
from orec_sim.clouds.geometry.planes import PLANAR_DIRECTIONS, Plane, fit_dominant_plane
from orec_sim.clouds.preprocessing.plane_outlines import (
    MIN_POINTS,
    TABLE_CELL_SIZE,
    Surface,
    compute_clearance,
    compute_extents,
    crop_points,
    find_components,
    rasterize_points,
)
from orec_sim.contracts import Array
from orec_sim.utils.jit import kernel

_MAX_GRID_SIZE = 700  # cells per side
# Lengths in metres.
MAX_HEIGHT = 0.6  # of an object's top
MAX_BASE_HEIGHT = 0.08  # of the lowest visible point of an object that nothing carries or hides
MAX_STACK_HEIGHT = 0.33  # of that of any other object
_MIN_SIZE = 0.015
_MAX_SIZE = 0.8
_MIN_FURNITURE_WIDTH = 0.42  # a cluster that is both longer and wider is a table on the floor
_MAX_PILE_SIZE = 1.2
_MAX_PILE_MEDIAN_HEIGHT = 0.2
_LEVEL_THICKNESS = 0.01
_OBJECT_CELL_SIZE = 0.006  # points in adjacent cells are connected
_TABLE_MARGIN = 0.12  # includes the base of an object that only overhangs the table
_MIN_FLOATING_HEIGHT = 0.01
_MAX_MERGE_GAP = 0.05
_TABLE_EDGE_HEIGHT = 0.025
_TABLE_EDGE_WIDTH = 0.02
_MIN_CONTAINER_WIDTH = 0.22
_MIN_RIM_HEIGHT = 0.04
_MAX_BOTTOM_HEIGHT = 0.03  # of a container's inner bottom above the table


class Footprints(NamedTuple):
    """The connected clusters among the n points above a surface."""

    clusters: list[Array]  # indices into the n points; a cluster may hold objects that touch
    # The first clusters have the size and position of objects. The others may include furniture.
    plain_count: int
    indices: Array  # (n,) of those points in the frame
    coordinates: Array  # (n, 3) float32 plane coordinates
    surface: Surface
    walls: Sequence[Plane]  # whose points were left out


def find_footprints(
    surface: Surface,
    points: Array,
    walls: Sequence[Plane] = (),
    max_height: float = MAX_HEIGHT,
    spacing_factor: float = 1,
) -> Footprints | None:
    """Return the clusters that stand on `surface`, or None if there are none.

    Args:
        surface: The support.
        points: (n, 3) contiguous float32, in metres.
        walls: Planes whose points are ignored.
        max_height: Points above it are ignored, such as those of a shelf's next board.
        spacing_factor: The spacing of `points` relative to that of the full-resolution frame.
            Fragments are merged only if it is 1.
    """
    clearance = surface.clearance
    min_points = max(MIN_POINTS / spacing_factor**2, 6)
    right, back, left, front = surface.extents[:: len(PLANAR_DIRECTIONS) // 4]
    lower = -np.array([left, front]) - _TABLE_MARGIN
    upper = np.array([right, back]) + _TABLE_MARGIN
    distance = surface.median_range
    cell_scale = max((distance / 1.3) ** 2, 1, 0.6 * spacing_factor * distance)
    cell_size = max(_OBJECT_CELL_SIZE * cell_scale, (upper - lower).max() / _MAX_GRID_SIZE)
    bounds = np.array([[*lower, clearance], [*upper, max_height]], np.float32)
    slabs = [(*wall.normal, wall.offset, compute_clearance(wall) + 0.002) for wall in walls]
    indices, coordinates = crop_points(
        points,
        surface.axes,
        surface.plane.offset,
        bounds,
        np.array(slabs, np.float32).reshape(-1, 5),
    )
    if len(indices) < min_points:
        return None
    plain_clusters = []
    other_clusters = []
    for cluster in find_components(coordinates, cell_size, max(min_points, len(points) // 3000)):
        uvh = np.ascontiguousarray(coordinates.take(cluster, axis=0).T)
        if not _rises_from_surface(uvh, surface):
            continue
        if _is_plain(uvh, surface):
            plain_clusters.append(cluster)
        elif surface.contains_points(subsample_points(uvh.T, 200), -0.01).mean() > 0.1:
            other_clusters.append(cluster)
    if not plain_clusters and not other_clusters:
        return None
    if spacing_factor == 1 and plain_clusters:
        plain_clusters = _merge_fragments(plain_clusters, coordinates, clearance)
    return Footprints(
        clusters=plain_clusters + other_clusters,
        plain_count=len(plain_clusters),
        indices=indices,
        coordinates=coordinates,
        surface=surface,
        walls=walls,
    )


def find_container_bottom(footprints: Footprints, sample: Array) -> Surface | None:
    """Return the inner bottom of a tote, if the largest cluster is the rim of one around it.

    It keeps the outline of the surface on which the tote stands. `sample` is of the whole frame.
    """
    surface = footprints.surface
    cluster = max(footprints.clusters, key=len)
    rim = footprints.coordinates.take(subsample_points(cluster, 600), axis=0)
    outline = surface._replace(extents=compute_extents(rim))
    extreme_heights = rim[(rim[:, :2] @ PLANAR_DIRECTIONS.T).argmax(axis=0), 2]
    if outline.widths.min() < _MIN_CONTAINER_WIDTH or np.median(extreme_heights) < _MIN_RIM_HEIGHT:
        return None
    coordinates = surface.transform_points(sample)
    is_inside = outline.contains_points(coordinates, -0.03)
    is_low = is_inside & (np.abs(coordinates[:, 2]) < _MAX_BOTTOM_HEIGHT)
    if is_low.sum() < max(0.15 * is_inside.sum(), MIN_POINTS):
        return None
    sensor_position = (surface.eye - [0, 0, surface.plane.offset]) @ surface.axes
    plane = fit_dominant_plane(sample[is_low], sensor_position)
    is_bottom = is_low & (np.abs(plane.compute_heights(sample)) < compute_clearance(plane))
    is_below = is_inside & (plane.compute_heights(sample) < -compute_clearance(plane))
    if plane.normal @ surface.plane.normal < 0.998 or is_below.sum() > 0.05 * is_bottom.sum():
        return None
    bottom = surface._replace(extents=compute_extents(coordinates[is_bottom]))
    if (bottom.widths < 0.4 * outline.widths).any():
        return None
    # The axes are turned with the normal, so that the outline still applies.
    right = surface.axes[0] - (surface.axes[0] @ plane.normal) * plane.normal
    axes = np.array([right, np.cross(plane.normal, right), plane.normal], np.float32)
    return surface._replace(
        plane=plane,
        axes=axes,
        eye=axes @ sensor_position + [0, 0, plane.offset],
        extents=np.maximum(surface.extents, outline.extents),
    )


def is_oversized(size: Array) -> bool:
    """Return whether a box of this (3,) size in plane coordinates is too large for one object."""
    return bool(size.max() >= _MAX_SIZE or size[:2].min() >= _MIN_FURNITURE_WIDTH)


def _is_pile(uvh: Array, size: Array) -> bool:
    """Tell a pile from furniture, which has a dominant level, and from the thin walls of a bin."""
    sample = np.ascontiguousarray(uvh[:, :: uvh.shape[1] // 3000 + 1].T)
    level_counts = np.bincount((sample[:, 2] / _LEVEL_THICKNESS).astype(int))
    grid, _ = rasterize_points(sample, TABLE_CELL_SIZE, 0)
    return bool(
        size.max() < _MAX_PILE_SIZE
        and np.convolve(level_counts, [1, 1]).max() < 0.6 * len(sample)
        and np.median(sample[:, 2]) < _MAX_PILE_MEDIAN_HEIGHT
        and grid.mean() > 0.3
    )


def _rises_from_surface(uvh: Array, surface: Surface) -> bool:
    """Tell a cluster of (3, n) plane coordinates from noise, warping and what is far above."""
    # Patches of a warped table rise slightly above its plane, and more so at long range.
    range_factor = (
        max(np.linalg.norm(uvh.mean(axis=1) - surface.eye) / surface.median_range, 1) ** 2
    )
    noise_height = surface.clearance + 2 * surface.plane.roughness
    return bool(
        (uvh[2] > noise_height * range_factor).mean() > 0.1
        and np.ptp(uvh, axis=1).max() > _MIN_SIZE
        and uvh[2].min() < MAX_STACK_HEIGHT
        and not _is_table_edge(uvh, surface)
    )


def _is_plain(uvh: Array, surface: Surface) -> bool:
    """Return whether a cluster has a plausible size and stands within the surface's outline."""
    lower = uvh.min(axis=1)
    upper = uvh.max(axis=1)
    size = upper - lower
    base = uvh.compress(uvh[2] <= lower[2] + 0.02, axis=1).mean(axis=1)
    return bool(
        (not is_oversized(size) or _is_pile(uvh, size))
        and upper[2] < MAX_HEIGHT - 0.02
        and lower[2] < MAX_BASE_HEIGHT
        and surface.contains_points(base, -0.01)
    )


def _is_table_edge(uvh: Array, surface: Surface) -> bool:
    """Detect the table's far edge, which a sensor dilates to slightly above the plane."""
    if uvh[2].max() > _TABLE_EDGE_HEIGHT:
        return False
    return bool(
        surface.contains_points(subsample_points(uvh.T, 200), -_TABLE_EDGE_WIDTH).mean() < 0.3
    )


def _merge_fragments(clusters: list[Array], coordinates: Array, clearance: float) -> list[Array]:
    """Merge each cluster that does not reach the table into one near enough to support it.

    The far side of a bowl or a mug appears that way when the sensor misses the thin rim. Two
    clusters that form one circular rim are merged too.
    """
    samples = [
        coordinates.take(cluster[:: len(cluster) // 150 + 1], axis=0) for cluster in clusters
    ]
    labels = np.arange(len(clusters))
    for index, cluster in enumerate(clusters):
        gaps = [_compute_gap(samples[index], other) for other in samples]
        gaps[index] = np.inf
        nearest = int(np.argmin(gaps))
        if gaps[nearest] > _MAX_MERGE_GAP:
            continue
        is_floating = coordinates[:, 2].take(cluster).min() > clearance + _MIN_FLOATING_HEIGHT
        union = np.concatenate([cluster, clusters[nearest]])
        if is_floating or _has_circular_rim(coordinates.take(union, axis=0)):
            labels[labels == labels[index]] = labels[nearest]
    return [
        np.concatenate([clusters[i] for i in np.flatnonzero(labels == label)])
        for label in set(labels)
    ]


def _has_circular_rim(coordinates: Array) -> bool:
    """Return whether the highest points form one circle that encloses nearly all of the points."""
    u, v, heights = coordinates[:: len(coordinates) // 800 + 1].T.astype(float, order="C")
    u = u - u[0]
    v = v - v[0]
    is_top = heights > 0.8 * heights.max()
    # Kåsa's fit: u² + v² is linear in u and v along a circle.
    terms = np.array([2 * u, 2 * v, np.ones(len(u))]) * is_top
    center = np.linalg.solve(terms @ terms.T + 1e-12 * np.eye(3), terms @ (u * u + v * v))
    radii = np.sqrt((u - center[0]) ** 2 + (v - center[1]) ** 2)
    radius = radii[is_top].mean()
    is_round = radii[is_top].std() < 0.14 * radius and radius < 0.6 * max(np.ptp(u), np.ptp(v))
    return bool(is_round and (radii < 1.25 * radius).mean() > 0.9)


@kernel
def _compute_gap(first: Array, second: Array) -> float:
    """Return the minimum distance between two point sets, ignoring height."""
    second_u = second[:, 0].copy()
    second_v = second[:, 1].copy()
    min_squared = np.full(
        len(second), np.inf, np.float32
    )  # Per point, so that the loop vectorizes.
    for i in range(len(first)):
        for j in range(len(second)):
            du = first[i, 0] - second_u[j]
            dv = first[i, 1] - second_v[j]
            min_squared[j] = min(min_squared[j], du * du + dv * dv)
    return float(np.sqrt(min_squared.min()))
