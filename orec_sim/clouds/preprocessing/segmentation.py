"""Segmentation of a frame: find the supporting surfaces, then separate the objects on them."""

from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from orec_sim.clouds.geometry.cloud_statistics import CloudStatistics, subsample_points
from orec_sim.clouds.geometry.planes import (
    INLIER_TOLERANCE,
    PLANAR_DIRECTIONS,
    Plane,
    find_planes,
    fit_dominant_plane,
)
from orec_sim.clouds.geometry.transforms import look_at
from orec_sim.clouds.preprocessing.sensor_pose import compute_view_axes
from orec_sim.contracts import Array, View

_MAX_PLANES = 8
_SAMPLE_SIZE = 4000
_MIN_RAISED_POINTS = 8
_MIN_FRAME_POINTS = 2000  # even the coarsest depth cameras have more
_MIN_IMAGE_PIXELS = 320 * 240  # a smaller image may be a crop
_MIN_SPARSE_SAMPLES = 20
# Lengths in metres.
_MIN_OBJECT_GROUP_SIZE = 0.3
_MAX_OBJECT_HEIGHT = 0.6
_MIN_SENSOR_HEIGHT = 0.08  # above a table
_MIN_PATCH_LENGTH = 0.33  # of a partly visible table
_MIN_PATCH_WIDTH = 0.22
_MIN_TABLE_SIZE = 0.7
_MIN_ROOM_SIZE = 2.5


class _PlaneSupport(NamedTuple):
    is_inlier: Array  # (n,) bool
    widths: Array  # extent of the inliers in each of PLANAR_DIRECTIONS
    raised_heights: Array  # signed heights of the other points within the inliers' outline


class _SupportedObject(NamedTuple):
    indices: Array  # of its points in the frame
    up: Array  # (3,) the normal of its support


def segment_objects(frame: View) -> list[View]:
    """Return the objects on the table, on the shelves or in the bin of a frame, largest first."""
    planes = find_largest_planes(frame.points, frame.sensor_pose[:3, 3])
    if (pose := _correct_sensor_pose(frame, planes[0])) is not None:
        frame = replace(frame, sensor_pose=pose)
        planes = find_largest_planes(frame.points, pose[:3, 3])
    objects = _find_objects(frame.points, frame.colors, frame.sensor_pose, planes)
    return [_select_object(frame, supported) for supported in objects]


def label_objects(points: Array, sensor_pose: Array, colors: Array | None = None) -> Array:
    """Return the object index of each of (n, 3) points: 0 for the largest object, -1 for none."""
    labels = np.full(len(points), -1)
    if len(points) >= 3:
        planes = find_largest_planes(points, sensor_pose[:3, 3])
        for label, supported in enumerate(_find_objects(points, colors, sensor_pose, planes)):
            labels[supported.indices] = label
    return labels


def is_frame(view: View, statistics: CloudStatistics, pixel_count: int = 0) -> bool:
    """Return whether `view` shows a table or a room, and not a single object.

    Args:
        view: The cloud to classify.
        statistics: The robust statistics of its points.
        pixel_count: The size of the unmasked depth image that the cloud comes from, or 0.
    """
    if len(view.points) < _MIN_FRAME_POINTS:
        return False
    if _shows_dense_surface(view, statistics, 0 < pixel_count < 2 * len(view.points)):
        return True
    # A dark or glass table returns few points or none.
    is_sparse_image = pixel_count >= max(_MIN_IMAGE_PIXELS, 2 * len(view.points))
    if is_sparse_image and 2 * statistics.radius > _MIN_OBJECT_GROUP_SIZE:
        return True
    return _shows_sparse_table(view, statistics)


def _shows_sparse_table(view: View, statistics: CloudStatistics) -> bool:
    """Return whether a few points form a wide plane, over which most of the others lie."""
    sample = subsample_points(view.points, _SAMPLE_SIZE)
    offsets = np.abs(np.ascontiguousarray(sample.T) - statistics.center[:, None])
    is_distant = offsets.max(axis=0) > max(statistics.size, _MIN_PATCH_WIDTH)
    if is_distant.sum() < _MIN_SPARSE_SAMPLES:
        return False
    plane = fit_dominant_plane(sample[is_distant], view.sensor_pose[:3, 3])
    is_inlier, widths, raised_heights = _measure_support(sample, plane)
    is_wide = (
        widths.min() > _MIN_PATCH_LENGTH and is_inlier[is_distant].sum() >= _MIN_SPARSE_SAMPLES
    )
    return bool(is_wide and (raised_heights > 0).sum() > 0.5 * (~is_inlier & ~is_distant).sum())


def _shows_dense_surface(view: View, statistics: CloudStatistics, is_whole_image: bool) -> bool:
    """Return whether much of `view` is a table or a room.

    An object's flat face is narrower than a table. If only a patch of table is visible, an object
    stands in its interior, whereas the rim of a plate or a tray follows its boundary.
    """
    diameter = 2 * statistics.radius
    if diameter < _MIN_PATCH_WIDTH and not is_whole_image:
        return False
    sensor_position = view.sensor_pose[:3, 3]
    is_wide = diameter > _MIN_TABLE_SIZE
    distance = np.linalg.norm(statistics.center - sensor_position)
    is_room = statistics.size > _MIN_ROOM_SIZE and distance < 3 * statistics.size
    if is_room or (is_wide and is_whole_image):
        return True
    sample = subsample_points(view.points, _SAMPLE_SIZE)
    plane = fit_dominant_plane(sample, sensor_position)
    is_inlier, widths, raised_heights = _measure_support(sample, plane)
    is_flat = is_wide or plane.roughness < INLIER_TOLERANCE / 2
    is_patch = is_flat and widths.max() > _MIN_PATCH_LENGTH and widths.min() > _MIN_PATCH_WIDTH
    if not (is_patch or is_whole_image) or is_inlier.mean() < (0.15 if is_wide else 0.5):
        return False
    min_raised = max(_MIN_RAISED_POINTS, 0 if is_wide else (~is_inlier).sum() / 3)
    return bool(widths.max() > _MIN_TABLE_SIZE or len(raised_heights) >= min_raised)


def find_largest_planes(points: Array, sensor_position: Array) -> list[Plane]:
    """Return the largest planes in (n, 3) points, with normals that face the sensor."""
    return list(islice(find_planes(points, sensor_position), _MAX_PLANES))


def _find_objects(
    points: Array, colors: Array | None, sensor_pose: Array, planes: list[Plane]
) -> list[_SupportedObject]:
    """Return the objects of a frame, largest first."""
    # These import OpenCV.
    from orec_sim.clouds.preprocessing.clutter.flat_parts import add_flat_parts
    from orec_sim.clouds.preprocessing.clutter.separation import separate_objects
    from orec_sim.clouds.preprocessing.support_surfaces import find_supported_points

    points = np.ascontiguousarray(points, np.float32)
    objects = []
    is_assigned = np.zeros(len(points), bool)
    for footprints in find_supported_points(points, sensor_pose, planes):
        candidates = separate_objects(footprints, colors)
        if colors is not None:
            candidates = add_flat_parts(candidates, footprints, points, colors)
        for indices in candidates:
            if not is_assigned[indices].any():  # It may have been found from the board below.
                is_assigned[indices] = True
                objects.append(_SupportedObject(indices, footprints.surface.plane.normal))
    return sorted(objects, key=lambda supported: len(supported.indices), reverse=True)


def _correct_sensor_pose(frame: View, plane: Plane) -> Array | None:
    """Return a pose above `plane`, or None if the frame's sensor is already above it.

    In robot or table coordinates, the origin lies under the table or on it.
    """
    sample = subsample_points(frame.points, _SAMPLE_SIZE)
    is_inlier, widths, heights = _measure_support(sample, plane)
    above_count = int(((heights > 0) & (heights < 0.2)).sum())
    below_count = int(((heights < 0) & (heights > -0.2)).sum())
    is_under_table = below_count >= max(_MIN_RAISED_POINTS, 10 * above_count)
    # The largest plane may be the face of a box, if the table returns little depth.
    is_under_table &= bool(is_inlier.mean() > 0.4 and widths.min() > _MIN_PATCH_WIDTH)
    if not is_under_table and plane.compute_heights(frame.sensor_pose[:3, 3]) > _MIN_SENSOR_HEIGHT:
        return None
    centroid = sample[is_inlier].mean(axis=0, dtype=float)
    return look_at(centroid + plane.normal * (-1 if below_count > above_count else 1), centroid)


def _measure_support(sample: Array, plane: Plane) -> _PlaneSupport:
    heights = plane.compute_heights(sample)
    is_inlier = np.abs(heights) < max(INLIER_TOLERANCE, 3 * plane.roughness)
    directions = (PLANAR_DIRECTIONS @ compute_view_axes(plane.normal)[:2]).astype(np.float32)
    projections = np.sort(directions[: len(directions) // 2] @ sample.compress(is_inlier, axis=0).T)
    outlier_count = projections.shape[1] // 200
    extents = np.concatenate([projections[:, -1 - outlier_count], -projections[:, outlier_count]])
    is_raised = ~is_inlier & (np.abs(heights) > 0.01) & (np.abs(heights) < _MAX_OBJECT_HEIGHT)
    raised_projections = directions @ sample.compress(is_raised, axis=0).T
    is_inside = (raised_projections < extents[:, None] - 0.01).all(axis=0)
    return _PlaneSupport(
        is_inlier=is_inlier,
        widths=extents + np.roll(extents, len(extents) // 2),
        raised_heights=heights[is_raised][is_inside],
    )


def _select_object(view: View, supported: _SupportedObject) -> View:
    indices = np.sort(supported.indices)
    colors = None if view.colors is None else view.colors.take(indices, axis=0)
    return replace(view, points=view.points.take(indices, axis=0), colors=colors, up=supported.up)
