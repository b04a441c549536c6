"""The depth module: distances to obstacles, and the image regions that contain them."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from orec_sim.clouds.geometry.planes import Plane, fit_dominant_plane
from orec_sim.contracts import Array
from orec_sim.contracts.detection import Frame, Pinhole
from orec_sim.errors import OrecError

_PIXEL_STRIDE = 2
_MIN_GROUND_SAMPLES = 30
_MIN_OBSTACLE_HEIGHT = 0.015  # metres above the ground
_OUTLIER_COUNT = 3  # the nearest few points of an obstacle may be noise
# The mean angle in radians by which a depth camera widens each side of an object, at the outermost
# pixels of its irregular border.
_EDGE_DILATION = 0.006
_DEPTH_EDGE_THRESHOLD = 0.005
_INTENSITY_EDGE_THRESHOLD = 0.006
_DILATION_SIZE = 9  # pixels of the subsampled image
_MIN_OUTLINE_PIXELS = 25  # of the subsampled image


class Surroundings(NamedTuple):
    """Distances in metres along the ground from the camera, infinite where there is no obstacle."""

    left: float  # to the nearest obstacle in each third of the field of view
    ahead: float
    right: float
    free_width: float  # between the nearest obstacles on either side of the heading


class Region(NamedTuple):
    """An image region that contains one obstacle."""

    box: Array  # (4,) left, top, right and bottom, in pixels
    pixels: Array  # (n, 2) columns and rows of a subsample of the obstacle's pixels
    depths: Array  # (n,) metres, at `pixels`


def find_ground_plane(frame: Frame) -> Plane:
    """Return `frame.ground` as a plane or, if that is None, the largest plane in the depth image.

    Raises:
        OrecError: The depth image has too few valid pixels.
    """
    assert frame.depth is not None
    assert frame.camera is not None
    if frame.ground is not None:
        return Plane(normal=frame.ground[:3], offset=float(frame.ground[3]), roughness=0.0)
    points = _back_project(frame.depth, frame.camera, max(frame.depth.shape[1] // 64, 1))
    valid_points = points[points[..., 2] > 0]
    if len(valid_points) < _MIN_GROUND_SAMPLES:
        raise OrecError(
            f"the depth image is empty: {len(valid_points)} sampled pixels have a depth, "
            f"expected at least {_MIN_GROUND_SAMPLES}"
        )
    return fit_dominant_plane(valid_points)


def obstacle_points(frame: Frame, ceiling: float = np.inf) -> Array:
    """Return the points that are above the ground and less than `ceiling` metres high.

    Returns:
        (n, 3) metres: ahead of the camera, to its left, and above the ground.
    """
    assert frame.depth is not None
    assert frame.camera is not None
    ground = find_ground_plane(frame)
    points = _back_project(frame.depth, frame.camera, _PIXEL_STRIDE).reshape(-1, 3)
    heights = ground.compute_heights(points)
    depths = points[:, 2]
    min_heights = 3 * ground.roughness + np.maximum(_MIN_OBSTACLE_HEIGHT, 0.012 * depths)
    indices = np.flatnonzero((depths > 0) & (heights > min_heights) & (heights < ceiling))
    up_x, up_y, up_z = ground.normal
    xy_length = np.hypot(up_x, up_y)
    axes = np.array([[-up_x * up_z, up_y], [-up_y * up_z, -up_x], [xy_length**2, 0]]) / xy_length
    ground_positions = points.take(indices, axis=0) @ axes.astype(np.float32)
    return np.column_stack([ground_positions, heights[indices]])


def surroundings(depth: Array, camera: Pinhole, look_ahead: float = 2.0) -> Surroundings:
    """Measure the distances to the nearest obstacles, and the free width across the heading.

    Args:
        depth: (height, width) metres. The ground must be in view.
        camera: The intrinsics of `depth`.
        look_ahead: The distance in metres up to which obstacles limit the free width.
    """
    points = obstacle_points(Frame(color=depth, depth=depth, camera=camera))  # color is not read
    return measure_surroundings(points, camera, look_ahead)


def measure_surroundings(points: Array, camera: Pinhole, look_ahead: float) -> Surroundings:
    """Compute the result of `surroundings` from the (n, 3) result of `obstacle_points`."""
    forward = points[:, 0]
    rightward = -points[:, 1]
    bearings = np.arctan2(rightward, forward)
    distances = np.hypot(forward, rightward)
    half_sector = np.arctan(camera.width / 2 / camera.fx) / 3
    lateral_distances = np.abs(rightward) + _EDGE_DILATION * forward
    left_width = _compute_robust_min(lateral_distances[(forward < look_ahead) & (rightward <= 0)])
    right_width = _compute_robust_min(lateral_distances[(forward < look_ahead) & (rightward >= 0)])
    return Surroundings(
        left=_compute_robust_min(distances[bearings < -half_sector]),
        ahead=_compute_robust_min(distances[np.abs(bearings) <= half_sector]),
        right=_compute_robust_min(distances[bearings > half_sector]),
        free_width=left_width + right_width,
    )


def obstacle_regions(frame: Frame) -> list[Region]:
    """Find obstacles by intersecting the dilated depth and infrared edges (Zhu, Yi and Guo).

    A pattern on the ground has edges only in the infrared image, and depth noise only in the depth
    image, so the intersection outlines the obstacles. Each outline is then grown over the connected
    surface that lies above the ground.

    Raises:
        OrecError: `frame` has no depth image or no camera.
    """
    if frame.depth is None or frame.camera is None:
        raise OrecError("obstacle regions need `frame.depth` and `frame.camera`, but one is None")
    points = _back_project(frame.depth, frame.camera, _PIXEL_STRIDE)
    ground = find_ground_plane(frame)
    depth = points[..., 2]
    is_raised = (depth > 0) & (ground.compute_heights(points) > 0.002 + 3.5 * ground.roughness)
    labels, label_count = ndimage.label(ndimage.binary_opening(is_raised), np.ones((3, 3)))
    outline_counts = np.bincount(labels[_detect_outlines(frame, depth)], minlength=label_count + 1)
    regions = []
    for label, (rows, columns) in enumerate(ndimage.find_objects(labels), 1):
        if outline_counts[label] < _MIN_OUTLINE_PIXELS:
            continue
        pixels = np.argwhere(labels[rows, columns] == label)
        pixels += [rows.start, columns.start]
        box = np.array([columns.start - 2, rows.start - 2, columns.stop + 2, rows.stop + 3])
        box = (_PIXEL_STRIDE * box).clip(0, frame.color.shape[1::-1] * 2)
        regions.append(
            Region(box=box, pixels=_PIXEL_STRIDE * pixels[:, ::-1], depths=depth[tuple(pixels.T)])
        )
    return regions


def _detect_outlines(frame: Frame, subsampled_depth: Array) -> Array:
    """Return the mask of the subsampled pixels near both a depth edge and an intensity edge."""
    if frame.infrared is None:
        intensity = frame.color[::_PIXEL_STRIDE, ::_PIXEL_STRIDE].mean(axis=2) / 255
    else:
        intensity = frame.infrared[::_PIXEL_STRIDE, ::_PIXEL_STRIDE]
    # Inverse depth is linear across the image of a plane, so its curvature marks steps and creases.
    inverse_depth = np.zeros_like(subsampled_depth)
    np.divide(1, subsampled_depth, out=inverse_depth, where=subsampled_depth > 0)
    curvature = np.abs(ndimage.gaussian_laplace(inverse_depth, 1.2))
    gradient = ndimage.gaussian_gradient_magnitude(intensity.astype(np.float32), 1)
    depth_edges = ndimage.maximum_filter(curvature > _DEPTH_EDGE_THRESHOLD, _DILATION_SIZE)
    intensity_edges = ndimage.maximum_filter(gradient > _INTENSITY_EDGE_THRESHOLD, _DILATION_SIZE)
    return depth_edges & intensity_edges


def _back_project(depth: Array, camera: Pinhole, stride: int) -> Array:
    rows = np.arange(0, depth.shape[0], stride, dtype=np.float32)
    columns = np.arange(0, depth.shape[1], stride, dtype=np.float32)
    subsampled = depth[::stride, ::stride]
    return camera.back_project(rows[:, None], columns, np.where(subsampled < np.inf, subsampled, 0))


def _compute_robust_min(values: Array) -> float:
    if len(values) <= _OUTLIER_COUNT:
        return np.inf
    return float(np.partition(values, _OUTLIER_COUNT)[_OUTLIER_COUNT])
