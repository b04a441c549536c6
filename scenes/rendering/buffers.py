"""The inputs and outputs of a renderer: drawables, noise-free buffers and pixel windows."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from orec_sim.clouds.geometry.camera import Camera
from orec_sim.contracts import Array
from orec_sim.utils.jit import inline, kernel

from ..objects.model import Model

# Values of `RenderBuffers.body_index` at pixels that show no body. The rest of the room is lower.
BACKGROUND_INDEX = -1
TABLE_INDEX = -2
FLOOR_INDEX = -3
TABLE_LEG_INDEX = -4

NORMAL_BITS = 10  # of each component of a packed normal
NORMAL_OFFSET = 1 << NORMAL_BITS - 1  # the packed value of 0
_MIN_DEPTH = 1e-3  # metres
_Range = tuple[float, float]


class Drawable(NamedTuple):
    """A posed model, with the value that marks its pixels.

    A part of the room has a negative index, and its shadow falls only on the floor.
    """

    index: int  # type: ignore[assignment]
    model: Model
    pose: Array  # (4, 4) transform from the model frame to the world frame
    casts_shadow: bool = True
    tint: tuple[float, float, float] = (1.0, 1.0, 1.0)  # multiplies its textures


class PixelWindow(NamedTuple):
    """A rectangle of an image, in pixels."""

    left: int
    top: int
    width: int
    height: int

    @property
    def slices(self) -> tuple[slice, slice]:
        """The index that selects this window of an image."""
        return np.s_[self.top : self.top + self.height, self.left : self.left + self.width]


class SurfaceBuffers(NamedTuple):
    """What lighting needs to know about the surface at each pixel."""

    albedo: Array  # (H, W) uint32 whose bytes are red, green, blue and the packed `Finish`
    normal: Array  # (H, W) uint32: x, y and z in the world frame, with x in the lowest bits


class VisibilityBuffers(NamedTuple):
    """The nearest surface at each pixel."""

    depth: Array  # (H, W) float32 metres along the optical axis; infinite where nothing is hit
    body_index: Array  # (H, W) int32 `Drawable.index`, or `BACKGROUND_INDEX`
    face_index: Array  # (H, W) int32 into the model's faces; undefined in the background
    windows: list[tuple[Drawable, PixelWindow]]  # around each drawable that may be visible
    surfaces: SurfaceBuffers | None = None  # if None, they are sampled at `face_index` on demand


class ShadedImage(NamedTuple):
    """The colours of a frame, with and without light."""

    color: Array  # (H, W, 3) uint8
    packed_albedo: Array  # as in `SurfaceBuffers`

    @property
    def albedo(self) -> Array:
        """The (H, W, 3) uint8 colours of the surfaces."""
        return self.packed_albedo[..., None].view(np.uint8)[..., :3]


class RenderBuffers(NamedTuple):
    """The noise-free outputs of a renderer. Colours are computed on demand."""

    depth: Array  # as in `VisibilityBuffers`
    body_index: Array
    # Takes (H, 2) int64 start and stop columns of the pixels to shade in each row, or None for all.
    shade: Callable[[Array | None], ShadedImage]
    # (H, W) float32 probability that the material returns no depth, or None if it is 0 everywhere.
    dropout: Array | None = None


def compute_projection(camera_pose: Array, camera: Camera) -> Array:
    """Return the (3, 4) map from the world frame to (column × z, row × z, z), without skew."""
    *axes, eye = camera_pose[:3].T.tolist()
    right, down, forward = ((*axis, -math.sumprod(axis, eye)) for axis in axes)
    columns = [camera.fx * x + camera.cx * z for x, z in zip(right, forward, strict=True)]
    rows = [camera.fy * y + camera.cy * z for y, z in zip(down, forward, strict=True)]
    return np.array([columns, rows, forward])


def compute_unprojection(camera_pose: Array, camera: Camera) -> Array:
    """Return the (3, 4) float32 map from (column × z, row × z, z, 1) to the world frame."""
    inverse_fx = 1 / camera.fx
    inverse_fy = 1 / camera.fy
    center_x = camera.cx * inverse_fx
    center_y = camera.cy * inverse_fy
    rows = [
        (x * inverse_fx, y * inverse_fy, z - x * center_x - y * center_y, position)
        for x, y, z, position in camera_pose.tolist()[:3]
    ]
    return np.array(rows, np.float32)


def compute_bounding_window(
    points: Array, pose: Array, camera: Camera, pixel_margin: float, metric_margin: float = 0
) -> PixelWindow | None:
    """Compute a window that contains the projection of the convex hull of `points`.

    Args:
        points: (N, 3) metres.
        pose: (4, 4) transform of the points to the camera frame.
        camera: The camera. The window is clipped to its image.
        pixel_margin: Padding on each side.
        metric_margin: Further padding, in metres at the mean depth of the points.

    Returns:
        The window, or None if the points are outside the field of view.
    """
    intrinsics = tuple(map(float, (camera.fx, camera.skew, camera.cx, camera.fy, camera.cy)))
    columns, rows, depths, mean_depth = _project_extremes(points, pose, intrinsics)
    if depths[1] <= 0:
        return None
    # A hull that extends behind the camera can cover any pixel. With distortion, straight edges
    # project to curves, which the points do not bound.
    if depths[0] < _MIN_DEPTH or camera.is_distorted:
        return PixelWindow(left=0, top=0, width=camera.width, height=camera.height)
    margin = metric_margin * camera.fx / mean_depth + pixel_margin
    left = max(int(columns[0] - margin), 0)
    right = min(int(columns[1] + margin) + 2, camera.width)
    top = max(int(rows[0] - margin), 0)
    bottom = min(int(rows[1] + margin) + 2, camera.height)
    if left >= right or top >= bottom:
        return None
    return PixelWindow(left=left, top=top, width=right - left, height=bottom - top)


@kernel
def _project_extremes(
    points: Array, pose: Array, intrinsics: tuple[float, ...]
) -> tuple[_Range, _Range, _Range, float]:
    """Return the ranges of the points' columns, rows and depths, and their mean depth."""
    fx, skew, cx, fy, cy = intrinsics
    columns = rows = depths = (np.inf, -np.inf)
    depth_sum = 0.0
    for i in range(len(points)):
        a, b, c = points[i, 0], points[i, 1], points[i, 2]
        x = pose[0, 0] * a + pose[0, 1] * b + pose[0, 2] * c + pose[0, 3]
        y = pose[1, 0] * a + pose[1, 1] * b + pose[1, 2] * c + pose[1, 3]
        z = pose[2, 0] * a + pose[2, 1] * b + pose[2, 2] * c + pose[2, 3]
        columns = _extend_range(columns, (fx * x + skew * y) / z + cx)
        rows = _extend_range(rows, fy * y / z + cy)
        depths = _extend_range(depths, z)
        depth_sum += z
    return columns, rows, depths, depth_sum / len(points)


@inline
def _extend_range(bounds: _Range, value: float) -> _Range:
    return min(bounds[0], value), max(bounds[1], value)
