"""Handle clouds that cover a whole shape and have no unit and no sensor, such as ModelNet40's."""

from dataclasses import replace

import numpy as np

from orec_sim.clouds.io.arrays import MAX_COLUMNS
from orec_sim.contracts import Array, Cloud, View

NORMALIZED_DIAMETER = (
    0.2  # diameter in metres; the descriptors' radii are chosen for tabletop objects
)
_SENSOR_DISTANCE = 4  # of the virtual sensor, in diameters
_RADIUS_TOLERANCE = 0.002
_MAX_CENTER_OFFSET = 0.05


def to_channels_last(cloud: Array) -> Array:
    """Transpose a channels-first cloud, (3, n) or (6, n) as PyTorch uses, and keep any other."""
    is_channels_first = cloud.ndim == 2 and len(cloud) in (3, 6) and cloud.shape[1] > MAX_COLUMNS
    return cloud.T if is_channels_first else cloud


def is_normalized(cloud: Array) -> bool:
    """Return whether an (n, columns) cloud roughly fills a unit sphere or cube at the origin."""
    points = cloud[np.isfinite(cloud[:, :3]).all(axis=1), :3]
    if not len(points):
        return False
    is_centered = np.linalg.norm(points.mean(axis=0)) < 0.5 or 0 <= points.min() < 1e-3
    return bool(is_centered and np.abs(points).max() < 1.5 and np.ptp(points, axis=0).max() > 0.7)


def is_fitted_to_unit_size(points: Array) -> bool:
    """Return whether (n, 3) finite points surround the origin and just touch the unit sphere."""
    squared_radius = np.einsum("ij,ij->i", points, points).max()
    if abs(squared_radius**0.5 - 1) > _RADIUS_TOLERANCE:
        return False
    box_center = (points.min(axis=0) + points.max(axis=0)) / 2
    center_offset = min(np.linalg.norm(box_center), np.linalg.norm(points.mean(axis=0)))
    return bool(center_offset < _MAX_CENTER_OFFSET)


def normalize_cloud[CloudType: Cloud](cloud: CloudType) -> CloudType:
    """Centre a cloud and scale it to `NORMALIZED_DIAMETER`. Its sensor moves with it."""
    if cloud.image is not None:
        return cloud
    center, diameter = _measure_sphere(cloud.points)
    factor = NORMALIZED_DIAMETER / diameter
    sensor_pose = cloud.sensor_pose.astype(float)
    sensor_pose[:3, 3] = (sensor_pose[:3, 3] - center) * factor
    return replace(
        cloud,
        points=((cloud.points - center) * factor).astype(np.float32),
        sensor_pose=sensor_pose,
        inside=None if cloud.inside is None else (cloud.inside - center) * factor,
    )


def convert_to_whole_shape(view: View, normalize: bool) -> View:
    """Return `view` as one object whose normals face away from its centre, by default with z up.

    Args:
        view: The valid points. None of them is treated as an outlier.
        normalize: Whether to centre it and scale it to `NORMALIZED_DIAMETER`.
    """
    center, diameter = _measure_sphere(view.points)
    sensor_pose = np.eye(4)
    sensor_pose[:3, 3] = center - [0, 0, _SENSOR_DISTANCE * diameter]
    up = np.array([0.0, 0.0, 1.0]) if view.up is None else view.up
    view = replace(view, sensor_pose=sensor_pose, inside=center, up=up)
    return (normalize_cloud(view) if normalize else view).copy_as("object")


def _measure_sphere(points: Array) -> tuple[Array, float]:
    """Return the centroid, and the diameter of the bounding sphere around it."""
    center = points.mean(axis=0, dtype=float)
    return center, 2 * float(np.sqrt(np.square(points - center).sum(axis=1).max()))
