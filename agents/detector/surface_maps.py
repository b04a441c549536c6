"""Per-pixel feature channels of an RGB-D frame, computed once and shared by all cascades.

The channels are stored as integral images, so the mean over a box of any size takes four lookups.
"""

from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from orec_sim.clouds.geometry.camera import Camera
from orec_sim.clouds.obstacles import find_ground_plane
from orec_sim.contracts import Array
from orec_sim.contracts.detection import Frame
from orec_sim.errors import OrecError
from orec_sim.utils.jit import Float, kernel

# The channel indices. Every channel is 0 where there is no depth.
CHANNEL_COUNT = 12
VALID, DEPTH, HEIGHT, NORMAL_UP, NORMAL_RIGHT = range(5)
RED, GREEN, BLUE, GRADIENT_X, GRADIENT_Y = range(5, 10)
RAISED, DISCONTINUITY = range(10, CHANNEL_COUNT)
FIXED_POINT_SCALE = 1024  # integer sums are exact, and their differences survive overflow
MIN_RAISED_HEIGHT = 0.012  # metres above the ground, per metre of depth
_MAX_WIDTH = 320  # pixels; a wider frame is subsampled


class SurfaceMaps(NamedTuple):
    """The feature channels of one subsampled frame."""

    integrals: Array  # (rows + 1, columns + 1, CHANNEL_COUNT) int32 fixed-point sums
    depth: Array  # (rows, columns) metres
    height: Array  # (rows, columns) metres above the ground
    focal_length: float  # in the pixels of these maps
    stride: int  # frame pixels per map pixel


class _RayGrid(NamedTuple):
    """A pinhole camera's rays at a depth of 1."""

    first_u: Float
    first_v: Float
    u_per_column: Float
    v_per_row: Float


_last_result: list[tuple[Frame, SurfaceMaps]] = []  # a cache with one entry, keyed by identity


def get_surface_maps(frame: Frame) -> SurfaceMaps:
    """Compute the maps of `frame`, or return the cached ones if the last call had the same frame.

    Raises:
        OrecError: `frame` has no depth image or no camera.
    """
    for cached_frame, maps in _last_result:
        if cached_frame is frame:
            return maps
    camera = frame.camera
    if frame.depth is None or camera is None:
        raise OrecError(
            "this detector was trained with depth, and the frame has none: set `camera`. For "
            "color images alone, train a detector with cascade:vectors=hog"
        )
    stride = -(-frame.depth.shape[1] // _MAX_WIDTH)
    depth = np.nan_to_num(frame.depth[::stride, ::stride].astype(f32), copy=False, posinf=0)
    rays = None
    if isinstance(camera, Camera) and not camera.is_pinhole:
        all_rays = camera.cropped(0, 0, *frame.depth.shape[::-1]).get_rays()
        rays = np.nan_to_num(all_rays[::stride, ::stride])
        camera = camera.to_pinhole()
    first, second = camera.back_project(*np.array([[0, stride], [0, stride], [1, 1]]))
    ray_grid = _RayGrid(
        first_u=f32(first[0]),
        first_v=f32(first[1]),
        u_per_column=f32(second[0] - first[0]),
        v_per_row=f32(second[1] - first[1]),
    )
    ground = find_ground_plane(frame)
    plane = np.array([*ground.normal, ground.offset], f32)
    integrals, height = _compute_integrals(depth, frame.color, stride, ray_grid, rays, plane)
    maps = SurfaceMaps(
        integrals=integrals,
        depth=depth,
        height=height,
        focal_length=camera.fx / stride,
        stride=stride,
    )
    _last_result[:] = [(frame, maps)]
    return maps


@kernel
def _compute_integrals(
    depth: Array, color: Array, stride: int, ray_grid: _RayGrid, rays: Array | None, plane: Array
) -> tuple[Array, Array]:
    """Return the integral images and the height map.

    `rays`, (rows, columns, 2), gives each pixel's ray if the camera is not a pinhole. `plane` holds
    the four coefficients of the ground's equation.
    """
    rows, columns = depth.shape
    integrals = np.empty((rows + 1, columns + 1, CHANNEL_COUNT), np.int32)
    integrals[0] = 0
    integrals[:, 0] = 0
    height = np.empty_like(depth)
    # A border of one pixel allows central differences.
    padded_depth = np.zeros((rows + 2, columns + 2), f32)
    padded_depth[1:-1, 1:-1] = depth
    padded_color = np.empty((3, rows + 2, columns + 2), f32)
    sqrt_table = np.sqrt(np.arange(256) / 255).astype(f32)
    for row in range(rows + 2):
        source_row = color[min(max(row - 1, 0), rows - 1) * stride]
        for column in range(columns + 2):
            source_column = min(max(column - 1, 0), columns - 1) * stride
            for c in range(3):
                padded_color[c, row, column] = sqrt_table[source_row[source_column, c]]
    channels = np.empty((CHANNEL_COUNT, columns), f32)
    row_sums = np.empty(CHANNEL_COUNT, np.int32)
    for row in range(rows):
        _fill_shape_channels(padded_depth, row, ray_grid, rays, plane, channels)
        height[row] = channels[HEIGHT]
        _fill_color_channels(padded_color, row, channels)
        row_sums[:] = 0
        previous = integrals[row]
        current = integrals[row + 1]
        for column in range(columns):
            for c in range(CHANNEL_COUNT):
                row_sums[c] += np.int32(channels[c, column] * f32(FIXED_POINT_SCALE))
                current[column + 1, c] = previous[column + 1, c] + row_sums[c]
    return integrals, height


@kernel
def _fill_shape_channels(
    depth: Array, row: int, ray_grid: _RayGrid, rays: Array | None, plane: Array, channels: Array
) -> None:
    above = depth[row, 1:]
    below = depth[row + 2, 1:]
    left = depth[row + 1]
    right = depth[row + 1, 2:]
    center = depth[row + 1, 1:]
    first_u, first_v, u_per_column, v_per_row = ray_grid
    v = first_v + v_per_row * f32(row)
    up_x, up_y, up_z, camera_height = plane
    for i in range(channels.shape[1]):
        z = center[i]
        u = first_u + u_per_column * f32(i)
        if rays is not None:
            u = rays[row, i, 0]
            v = rays[row, i, 1]
        is_valid = f32(z > 0)
        dz_column = (right[i] - left[i]) * f32(0.5)
        dz_row = (below[i] - above[i]) * f32(0.5)
        is_smooth = f32(max(abs(dz_column), abs(dz_row)) < f32(6) * u_per_column * z)
        # The normal of the surface z(u, v), oriented towards the camera.
        nx = dz_column / u_per_column
        ny = dz_row / v_per_row
        nz = -z - u * nx - v * ny
        scale = is_smooth / np.sqrt(nx * nx + ny * ny + nz * nz + f32(1e-12))
        height = is_valid * (z * (u * up_x + v * up_y + up_z) + camera_height)
        channels[VALID, i] = is_valid
        channels[DEPTH, i] = z
        channels[HEIGHT, i] = height
        channels[NORMAL_UP, i] = (nx * up_x + ny * up_y + nz * up_z) * scale
        channels[NORMAL_RIGHT, i] = nx * scale
        channels[RAISED, i] = f32(height > f32(MIN_RAISED_HEIGHT) * z)
        channels[DISCONTINUITY, i] = is_valid - is_smooth


@kernel
def _fill_color_channels(color: Array, row: int, channels: Array) -> None:
    is_valid = channels[VALID]
    gradient_x = channels[GRADIENT_X]
    gradient_y = channels[GRADIENT_Y]
    gradient_x[:] = 0
    gradient_y[:] = 0
    for c in range(3):
        above = color[c, row, 1:]
        below = color[c, row + 2, 1:]
        left = color[c, row + 1]
        center = left[1:]
        right = left[2:]
        intensity = channels[RED + c]
        for i in range(len(is_valid)):
            intensity[i] = is_valid[i] * center[i]
            gradient_x[i] = max(gradient_x[i], is_valid[i] * abs(right[i] - left[i]))
            gradient_y[i] = max(gradient_y[i], is_valid[i] * abs(below[i] - above[i]))
