"""Validation and estimation of the sensor pose. Normals face the sensor, so an error flips them.

A single sensor cannot see a point that another point occludes. This tests a stated pose, and gives
the line of sight if no pose fits. The points do not determine which end of that line the sensor was
at, since a surface that is concave from one end is convex from the other. The prior is that objects
are convex towards the sensor.
"""

from typing import NamedTuple

import numpy as np

from orec_sim.clouds.geometry.cloud_statistics import CloudStatistics, subsample_points
from orec_sim.contracts import Array
from orec_sim.utils.jit import Int, inline, kernel

MAX_RANGE = 20.0  # metres
_DEFAULT_RANGE = 0.85  # metres
_SAMPLE_SIZE = 600
_MIN_VIEW_COSINE = np.cos(np.radians(42))  # of a depth camera's half field of view
# Fractions of the points that are occluded.
_NEGLIGIBLE_OCCLUSION = 0.025
_LOW_OCCLUSION = 0.05
_HIGH_OCCLUSION = 0.14
_CONCAVE_THRESHOLD = -0.25  # a lower convexity is clearly concave
_MAX_DENSITY_VARIATION = 0.3
_INTERIOR_OFFSET = 0.3  # radii behind the centroid, so that a flat view also has an interior
_GRID_SIZE = 64
_GOLDEN_ANGLE = 2.399963  # radians
# The camera axes (right, down, forward) in the common coordinate conventions of recorded points.
_CONVENTIONS = np.array(
    [
        [[1, 0, 0], [0, 1, 0], [0, 0, 1]],  # optical
        [[1, 0, 0], [0, 0, -1], [0, 1, 0]],  # Washington RGB-D
        [[0, -1, 0], [0, 0, -1], [1, 0, 0]],  # ROS body frame
        [[1, 0, 0], [0, -1, 0], [0, 0, -1]],  # OpenGL
    ],
    float,
).transpose(0, 2, 1)


class SensorEstimate(NamedTuple):
    """The sensor pose that best explains a cloud."""

    pose: Array  # (4, 4), with optical axes
    inside: Array | None = None  # as `Cloud.inside`; set if the pose is uncertain
    is_single_view: bool = True  # False for a scan from all sides


def orient_toward_target(pose: Array, target: Array) -> Array | None:
    """Convert `pose` to optical axes by the first axis convention that has `target` in view.

    Returns:
        The (4, 4) pose, or None if `target` is out of view in every convention.
    """
    direction = (target - pose[:3, 3]) @ pose[:3, :3]
    is_in_view = _CONVENTIONS[:, :, 2] @ direction > _MIN_VIEW_COSINE * np.linalg.norm(direction)
    if not is_in_view.any():
        return None
    optical_pose = pose.astype(float)
    optical_pose[:3, :3] = pose[:3, :3] @ _CONVENTIONS[is_in_view.argmax()]
    return optical_pose


def estimate_sensor_pose(
    points: Array, statistics: CloudStatistics, stated_pose: Array
) -> SensorEstimate:
    """Return `stated_pose` if it is consistent with the points, and otherwise the likeliest pose.

    Args:
        points: (n, 3) metres, of one object.
        statistics: The robust statistics of `points`.
        stated_pose: The (4, 4) sensor pose that the cloud's source gives.
    """
    xyz, spacing = _sample_centered_points(points, statistics)
    # pcl_ros states the pose in a different coordinate frame from that of the points.
    candidates = [stated_pose, np.eye(4)] if (stated_pose != np.eye(4)).any() else [stated_pose]
    plausible_poses: list[Array] = []
    for pose in candidates:
        offset = statistics.center - pose[:3, 3]
        distance = np.linalg.norm(offset)
        if not 1.2 * min(statistics.radius, 0.25) < distance < MAX_RANGE:
            continue
        axes = compute_view_axes(offset / distance)
        occlusion, convexity = _evaluate_viewpoint(xyz, axes, 1 / distance, spacing)
        optical_pose = orient_toward_target(pose, statistics.center)
        # A wrong pose can face the object by chance, so a concave view needs stronger evidence.
        is_convex = convexity > _CONCAVE_THRESHOLD
        max_occlusion = _HIGH_OCCLUSION if is_convex else _LOW_OCCLUSION
        if optical_pose is not None and occlusion < max_occlusion:
            if is_convex or (optical_pose == pose).all():
                return SensorEstimate(pose=optical_pose)
            plausible_poses.append(optical_pose)
        elif occlusion < _LOW_OCCLUSION and convexity > 0:
            plausible_poses.append(_build_pose(pose[:3, 3], axes))
    if plausible_poses:
        return SensorEstimate(pose=plausible_poses[0])
    return _estimate_from_points(statistics, xyz, spacing)


def _estimate_from_points(
    statistics: CloudStatistics, xyz: Array, spacing: float
) -> SensorEstimate:
    center = statistics.center
    direction = _search_view_direction(xyz, spacing)
    occlusion, convexity = _evaluate_viewpoint(xyz, compute_view_axes(direction), 0.0, spacing)
    centroid = center + xyz.mean(axis=1)
    if occlusion > _HIGH_OCCLUSION:
        pose = _build_pose(center - [0, 0, _DEFAULT_RANGE], np.eye(3))
        return SensorEstimate(pose=pose, inside=centroid, is_single_view=False)
    z_convexity = _evaluate_z_direction(xyz, spacing) if abs(direction[2]) > 0.85 else None
    prior = 0.0  # How strongly the coordinate frame favors `direction` over its opposite.
    if abs(center[2] + xyz[2].min()) < 0.3 * center[2]:  # The object stands on the plane z = 0.
        prior = -2 * np.sign(direction[2])
    elif z_convexity is not None:  # A centered cloud may still be in camera axes.
        direction = np.array([0.0, 0.0, 1.0])
        convexity = z_convexity
        prior = 0.25
    elif np.linalg.norm(center) > statistics.radius:  # A robot has z up, and looks down.
        prior = -0.5 * direction[2]
    direction = direction if convexity + prior >= 0 else -direction
    position = center - max(_DEFAULT_RANGE, 3 * statistics.radius) * direction
    return SensorEstimate(
        pose=_build_pose(position, compute_view_axes(direction)),
        inside=None if prior else centroid + _INTERIOR_OFFSET * statistics.radius * direction,
    )


def _evaluate_z_direction(xyz: Array, spacing: float) -> float | None:
    """Return the convexity along +z, or None if the cloud was not captured in that direction."""
    occlusion, convexity = _evaluate_viewpoint(xyz, np.eye(3), 0.0, spacing)
    is_consistent = (
        occlusion < _NEGLIGIBLE_OCCLUSION
        and _compute_density_variation(xyz, spacing) < _MAX_DENSITY_VARIATION
    )
    return convexity if is_consistent else None


def _evaluate_viewpoint(
    xyz: Array, axes: Array, inverse_distance: float, spacing: float
) -> tuple[float, float]:
    """Return the fraction of occluded points, and the convexity from -1 (concave) to 1 (convex)."""
    projected, _, occluded_count = _project_points(xyz, axes, inverse_distance, spacing)
    convexity = (_compute_global_convexity(projected) + 2 * _compute_local_convexity(projected)) / 3
    return occluded_count / xyz.shape[1], convexity


def _build_pose(position: Array, axes: Array) -> Array:
    pose = np.eye(4)
    pose[:3, :3] = axes.T
    pose[:3, 3] = position
    return pose


def _sample_centered_points(points: Array, statistics: CloudStatistics) -> tuple[Array, float]:
    """Return a (3, n) subsample relative to the center, without far outliers, and its spacing."""
    xyz = np.ascontiguousarray(subsample_points(points, _SAMPLE_SIZE).T)
    offsets = xyz - statistics.center.astype(np.float32)[:, None]
    is_near = np.square(offsets).sum(axis=0) <= (1.5 * statistics.radius) ** 2
    spacing = statistics.spacing * (len(points) / len(is_near)) ** 0.5
    return offsets.compress(is_near, axis=1), max(spacing, 3.2 * statistics.radius / _GRID_SIZE)


@kernel
def compute_view_axes(direction: Array) -> Array:
    """Return (3, 3) orthonormal rows: right, down, and the unit vector `direction`.

    Right is horizontal unless `direction` is nearly vertical.
    """
    x, y, z = direction
    a, b, c = (y, -x, 0.0) if abs(z) < 0.9 else (abs(z), 0.0, -x * np.sign(z))
    length = np.sqrt(a * a + b * b + c * c)
    a /= length
    b /= length
    c /= length
    return np.array([[a, b, c], [y * c - z * b, z * a - x * c, x * b - y * a], [x, y, z]])


@kernel
def _project_points(
    xyz: Array, axes: Array, inverse_distance: float, spacing: float
) -> tuple[Array, int, int]:
    """Render points into a depth buffer whose pixels are `spacing` wide.

    Returns:
        (3, n) right, down and depth in pixels, the filled pixel count and the occluded point count.
    """
    projected = np.empty(xyz.shape, np.float32)
    matrix = (axes / spacing).astype(np.float32)
    inverse_pixel_distance = np.float32(inverse_distance * spacing)
    pixels = np.empty(xyz.shape[1], np.uint32)
    one = np.float32(1)
    for i in range(xyz.shape[1]):
        x = xyz[0, i]
        y = xyz[1, i]
        z = xyz[2, i]
        depth = matrix[2, 0] * x + matrix[2, 1] * y + matrix[2, 2] * z
        perspective = one / max(one + depth * inverse_pixel_distance, np.float32(0.2))
        right = (matrix[0, 0] * x + matrix[0, 1] * y + matrix[0, 2] * z) * perspective
        down = (matrix[1, 0] * x + matrix[1, 1] * y + matrix[1, 2] * z) * perspective
        projected[0, i] = right
        projected[1, i] = down
        projected[2, i] = depth
        pixels[i] = _to_pixel_index(down) * _GRID_SIZE + _to_pixel_index(right)
    depth_buffer = np.full(_GRID_SIZE * _GRID_SIZE, np.inf, np.float32)
    filled_count = occluded_count = 0
    for i in range(len(pixels)):
        filled_count += depth_buffer[pixels[i]] == np.inf
        depth_buffer[pixels[i]] = min(depth_buffer[pixels[i]], projected[2, i])
    for i in range(len(pixels)):
        # Even a steep surface spans a depth of less than 4 within one pixel.
        occluded_count += projected[2, i] > depth_buffer[pixels[i]] + 4
    return projected, filled_count, occluded_count


@inline
def _to_pixel_index(position: np.float32) -> Int:
    index = position + np.float32(_GRID_SIZE / 2)
    return np.int32(min(max(index, np.float32(0)), np.float32(_GRID_SIZE - 1)))


@kernel
def _compute_global_convexity(projected: Array) -> float:
    """Return the partial correlation of depth with squared radius, controlling for slant."""
    moments = np.zeros((5, 5))
    for i in range(projected.shape[1]):
        right = np.float64(projected[0, i])
        down = np.float64(projected[1, i])
        terms = (1.0, right, down, right * right + down * down, np.float64(projected[2, i]))
        for a in range(5):
            for b in range(5):
                moments[a, b] += terms[a] * terms[b]
    for pivot in range(3):  # Gaussian elimination leaves the residuals of a plane fit.
        for a in range(pivot + 1, 5):
            for b in range(pivot + 1, 5):
                moments[a, b] -= (
                    moments[a, pivot] * moments[pivot, b] / (moments[pivot, pivot] + 1e-9)
                )
    return moments[3, 4] / np.sqrt(max(moments[3, 3] * moments[4, 4], 0.0) + 1e-6)


@kernel
def _compute_local_convexity(projected: Array) -> float:
    """Return the net curvature of small patches away from the sensor, from -1 to 1."""
    side = _GRID_SIZE // 2
    counts = np.zeros(side * side)
    sums = np.zeros((side * side, 3))
    for i in range(projected.shape[1]):
        cell = _to_pixel_index(projected[1, i]) // 2 * side + _to_pixel_index(projected[0, i]) // 2
        counts[cell] += 1
        for axis in range(3):
            sums[cell, axis] += projected[axis, i]
    signed_sum = absolute_sum = 0.0
    for cell in range(side, side * side - side):
        for axis, stride in ((0, 1), (1, side)):
            before = cell - stride
            after = cell + stride
            if counts[before] and counts[cell] and counts[after]:
                start = sums[before, axis] / counts[before]
                start_depth = sums[before, 2] / counts[before]
                fraction = (sums[cell, axis] / counts[cell] - start) / (
                    sums[after, axis] / counts[after] - start + 1e-9
                )
                depth_change = sums[after, 2] / counts[after] - start_depth
                curvature = start_depth + fraction * depth_change - sums[cell, 2] / counts[cell]
                if abs(depth_change) < 8:  # Skip depth discontinuities.
                    signed_sum += min(max(curvature, -0.5), 0.5)
                    absolute_sum += min(abs(curvature), 0.5)
    return signed_sum / (absolute_sum + 1e-9)


@kernel
def _compute_density_variation(xyz: Array, spacing: float) -> float:
    """Return the density's coefficient of variation along z, which is low from the true sensor."""
    counts = np.zeros((_GRID_SIZE, _GRID_SIZE))
    for i in range(xyz.shape[1]):
        right = np.float32(xyz[0, i] / spacing / 4)
        down = np.float32(xyz[1, i] / spacing / 4)
        counts[_to_pixel_index(right), _to_pixel_index(down)] += 1
    cell_count = total = squared_total = 0.0
    for x in range(1, _GRID_SIZE - 1):
        for y in range(1, _GRID_SIZE - 1):
            count = float(counts[x, y])
            if count and counts[x - 1, y] * counts[x + 1, y] * counts[x, y - 1] * counts[x, y + 1]:
                cell_count += 1
                total += count
                squared_total += count * count
    return np.sqrt(max(cell_count * squared_total / total**2 - 1, 0.0)) if cell_count else 0.0


@kernel
def _search_view_direction(xyz: Array, spacing: float) -> Array:
    """Search coarse to fine for the direction with the most coverage and the least occlusion."""
    best_direction = np.array([0.0, 0.0, 1.0])
    best_score = -np.inf
    for count, cap_height in ((24, 1.0), (7, 0.08), (5, 0.02)):
        axes = compute_view_axes(best_direction)
        for i in range(count):  # A Fibonacci spiral over a spherical cap around the best direction.
            axial = 1 - cap_height * (i + 0.5) / count
            azimuth = _GOLDEN_ANGLE * i
            radial = np.sqrt(1 - axial * axial)
            direction = axial * axes[2] + radial * (
                np.cos(azimuth) * axes[0] + np.sin(azimuth) * axes[1]
            )
            _, filled_count, occluded_count = _project_points(
                xyz, compute_view_axes(direction), 0.0, spacing
            )
            score = filled_count - 3 * occluded_count
            if score > best_score:
                best_direction = direction
                best_score = score
    return best_direction
