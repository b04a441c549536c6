"""Shadow maps: depth images taken from a light, and their filtered lookup."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from orec_sim.contracts import Array
from orec_sim.utils.jit import Float, inline, kernel

from .buffers import (
    FLOOR_INDEX,
    NORMAL_BITS,
    NORMAL_OFFSET,
    TABLE_LEG_INDEX,
    Drawable,
    PixelWindow,
    VisibilityBuffers,
)
from .lights import Light
from .rasterizer import compute_projected_bounds, create_visibility_buffers, draw_mesh

# Shadows on bodies are looked up on a grid with up to these steps, and interpolated.
MAX_COLUMN_STRIDE = 4
MAX_ROW_STRIDE = 2
FULL_SHADOW = 128  # Greater levels also occlude ambient light, as close to the caster.
_FLOOR_COLUMN_STRIDE = 8
_FILTER_WIDTH = 4  # texels
_MAX_MAP_SIDE = 1024  # texels
_ROOM_TEXEL_SIZE = 0.035  # metres
_SUN_DISTANCE = 100.0  # metres; a directional light is treated as a point this far away
_NORMAL_OFFSET_TEXELS = 2.0  # keeps a surface from shadowing itself within the filter
_DEPTH_BIAS = 1e-3  # metres
_CONTACT_DISTANCE = 0.2  # metres from a caster within which it occludes ambient light
_CUBE_FACES = ((1, 0, 0), (0, 1, 0), (0, 0, 1), (-1, 0, 0), (0, -1, 0), (0, 0, -1))
_IDENTITY = np.eye(4)
_Vector = tuple[Float, Float, Float]


class ShadowMap(NamedTuple):
    """The depth of the casters as a light sees them."""

    depth: Array  # (H, W) float32 metres
    projection: Array  # (3, 4) from the world frame to homogeneous texel coordinates
    texel_size: float  # metres, at the farthest caster
    is_for_floor: bool  # whether the casters are parts of the room


def create_shadow_maps(
    light: Light, drawables: Sequence[Drawable], frustum: Array
) -> list[ShadowMap]:
    """Render the shadows that `light` casts into a camera's `frustum`, which is (8, 3) corners."""
    if not light.shadows:
        return []
    casters = [drawable for drawable in drawables if drawable.casts_shadow]
    bodies = [drawable for drawable in casters if drawable.index >= 0]
    room_parts = [drawable for drawable in casters if drawable.index < 0]
    texel_size = light.softness / _FILTER_WIDTH
    groups = (bodies, texel_size), (room_parts, max(texel_size, _ROOM_TEXEL_SIZE))
    shadow_maps = (
        _render_shadow_map(group, size, world_to_light, frustum)
        for world_to_light in _create_light_views(light)
        for group, size in groups
        if group
    )
    return [shadow_map for shadow_map in shadow_maps if shadow_map]


def apply_shadow_map(
    shadow_map: ShadowMap,
    visibility: VisibilityBuffers,
    normal: Array,
    unprojection: Array,
    spans: Array,
    shadow: Array,
) -> None:
    """Raise the (H, W) uint8 `shadow` to the level that `shadow_map` gives, within `spans`.

    Args:
        shadow_map: The casters.
        visibility: The receivers.
        normal: Their packed normals, valid within `spans`.
        unprojection: The camera's. See `compute_unprojection`.
        spans: (H, 2) columns. Levels are exact from one stride inside them.
        shadow: Updated in place. 0 is lit.
    """
    # A shadow's edge is some pixels wide, except in an image of low resolution.
    edge_pixels = _FILTER_WIDTH * shadow_map.texel_size / math.hypot(*unprojection[:, 0].tolist())
    stride = _FLOOR_COLUMN_STRIDE if shadow_map.is_for_floor else MAX_COLUMN_STRIDE
    _look_up_shadows(
        shadow_map.depth,
        shadow_map.projection,
        unprojection,
        _NORMAL_OFFSET_TEXELS * shadow_map.texel_size,
        shadow_map.is_for_floor,
        stride if edge_pixels > 1.5 * stride else 1,
        visibility.depth,
        visibility.body_index,
        normal,
        spans,
        shadow,
    )


@functools.lru_cache(maxsize=256)
def _create_light_views(light: Light) -> list[Array]:
    """Return the (3, 4) transforms to the frames of cameras with 90° fields of view at `light`."""
    x, y, z, is_point = light.source
    if is_point:
        return [_create_view((x, y, z), forward) for forward in _CUBE_FACES]
    return [_create_view((_SUN_DISTANCE * x, _SUN_DISTANCE * y, _SUN_DISTANCE * z), (-x, -y, -z))]


def _create_view(eye: _Vector, forward: _Vector) -> Array:
    """Return a (3, 4) transform to a frame at `eye` whose z axis is the unit vector `forward`."""
    x, y, z = forward
    length = math.hypot(x, y)
    right_x, right_y = (y / length, -x / length) if length > 1e-9 else (1.0, 0.0)
    axes = (right_x, right_y, 0.0), (-z * right_y, z * right_x, x * right_y - y * right_x), forward
    return np.array([(*axis, -math.sumprod(axis, eye)) for axis in axes])


def _render_shadow_map(
    casters: Sequence[Drawable], texel_size: float, world_to_light: Array, frustum: Array
) -> ShadowMap | None:
    """Render the part of a light's view in which `casters` overlap `frustum`, if there is one."""
    corners = np.array([frustum, *(caster.model.box_corners for caster in casters)])
    projections = world_to_light @ np.array([_IDENTITY, *(caster.pose for caster in casters)])
    bounds = compute_projected_bounds(corners, projections)
    overlaps, to_texels, shape, max_depth = _fit_shadow_map(bounds, texel_size)
    if not len(overlaps):
        return None
    buffers = create_visibility_buffers(*shape)
    window = PixelWindow(left=0, top=0, width=shape[1], height=shape[0])
    projections = to_texels @ projections
    for index in overlaps.tolist():
        draw_mesh(casters[index], projections[index + 1], window, buffers)
    return ShadowMap(
        depth=buffers.depth,
        projection=projections[0],
        texel_size=max_depth / to_texels.item(0),
        is_for_floor=casters[0].index < 0,
    )


@kernel
def _fit_shadow_map(
    bounds: Array, texel_size: float
) -> tuple[Array, Array, tuple[int, int], float]:
    """Fit a map around the casters in view. `bounds` has the frustum's row, then each caster's.

    Returns:
        The indices of those casters, and if there are any the map's (3, 3) intrinsic matrix, its
        shape, and the depth of the farthest one.
    """
    overlaps = np.empty(len(bounds), np.int64)
    count = 0
    min_x = min_y = np.inf
    max_x = max_y = max_depth = -np.inf
    for row in range(1, len(bounds)):
        left = max(bounds[row, 0], bounds[0, 0], -1)
        top = max(bounds[row, 1], bounds[0, 1], -1)
        right = min(bounds[row, 2], bounds[0, 2], 1)
        bottom = min(bounds[row, 3], bounds[0, 3], 1)
        if left < right and top < bottom:
            overlaps[count] = row - 1
            count += 1
            min_x, max_x = min(min_x, left), max(max_x, right)
            min_y, max_y = min(min_y, top), max(max_y, bottom)
            max_depth = max(max_depth, bounds[row, 4])
    matrix = np.zeros((3, 3))
    if not count:
        return overlaps[:0], matrix, (0, 0), 0.0
    width = max_x - min_x
    height = max_y - min_y
    focal_length = min(max_depth / texel_size, _MAX_MAP_SIDE / max(width, height))
    # Texels lie on a grid that is fixed to the light, so that a shadow's edge does not flicker.
    matrix[0, 0] = matrix[1, 1] = focal_length
    matrix[0, 2] = _FILTER_WIDTH - np.floor(focal_length * min_x)
    matrix[1, 2] = _FILTER_WIDTH - np.floor(focal_length * min_y)
    matrix[2, 2] = 1
    padding = 2 * _FILTER_WIDTH + 2
    shape = int(focal_length * height) + padding, int(focal_length * width) + padding
    return overlaps[:count], matrix, shape, max_depth


@kernel
def _look_up_shadows(
    caster_depth: Array,
    projection: Array,
    unprojection: Array,
    normal_offset: float,
    is_for_floor: bool,
    stride: int,
    depth: Array,
    body_index: Array,
    normal: Array,
    spans: Array,
    shadow: Array,
) -> None:
    """Filter the map at every `stride` columns, a power of 2, and interpolate within surfaces."""
    height, width = depth.shape
    # Maps a homogeneous pixel, followed by its packed normal's components, to a homogeneous texel.
    matrix = np.empty((3, 7), f32)
    for i in range(3):
        for j in range(4):
            total = projection[i, 3] if j == 3 else 0.0
            for k in range(3):
                total += projection[i, k] * unprojection[k, j]
            matrix[i, j] = total
        for j in range(3):
            matrix[i, 4 + j] = projection[i, j] * normal_offset / NORMAL_OFFSET
    nearest_depth = _filter_minimum(caster_depth)
    max_x = f32(caster_depth.shape[1] - _FILTER_WIDTH)
    max_y = f32(caster_depth.shape[0] - _FILTER_WIDTH)
    mask = (1 << NORMAL_BITS) - 1
    row_stride = min(stride, MAX_ROW_STRIDE)
    for sampled_row in range(0, height, row_stride):
        row = np.uint64(sampled_row)
        stop = spans[row, 1]
        column = spans[row, 0] & -stride
        previous_column = column - 1
        previous_level = f32(0)
        while previous_column < stop - 1:
            u = np.uint64(column)
            z = depth[row, u]
            index = body_index[row, u]
            level = f32(0)
            if not is_for_floor or TABLE_LEG_INDEX <= index <= FLOOR_INDEX:
                pixel = f32(column) * z, f32(sampled_row) * z, z
                x = _transform_vector(matrix, 0, 0, pixel) + matrix[0, 3]
                y = _transform_vector(matrix, 1, 0, pixel) + matrix[1, 3]
                distance = _transform_vector(matrix, 2, 0, pixel) + matrix[2, 3]
                if index >= 0:  # The room is not among its own casters, and needs no offset.
                    bits = np.int64(normal[row, u])
                    offset = (
                        f32((bits & mask) - NORMAL_OFFSET),
                        f32((bits >> NORMAL_BITS & mask) - NORMAL_OFFSET),
                        f32((bits >> 2 * NORMAL_BITS) - NORMAL_OFFSET),
                    )
                    x += _transform_vector(matrix, 0, 4, offset)
                    y += _transform_vector(matrix, 1, 4, offset)
                    distance += _transform_vector(matrix, 2, 4, offset)
                x = x / distance - f32(1)  # of the filter's first texel
                y = y / distance - f32(1)
                distance -= f32(_DEPTH_BIAS)
                is_inside = x > 0 and x < max_x and y > 0 and y < max_y
                if is_inside and nearest_depth[np.uint32(y), np.uint32(x)] < distance:
                    level = _filter_depth_tests(caster_depth, x, y, distance)
            if level + previous_level > 0:
                slope = (level - previous_level) / f32(column - previous_column)
                for step in range(1, min(column - previous_column, _FLOOR_COLUMN_STRIDE) + 1):
                    u = np.uint64(previous_column + step)
                    shadow[row, u] = max(shadow[row, u], int(previous_level + slope * f32(step)))
            previous_column = column
            previous_level = level
            # Step to the next multiple of `stride`, or by one pixel towards an edge.
            end = min(column + stride, width - 1)
            is_smooth = body_index[row, np.uint64(end)] == index and not (
                abs(depth[row, np.uint64(end)] - z) > f32(0.02) * z
            )
            column = end if is_smooth and not column & stride - 1 else column + 1
    if row_stride > 1:
        _interpolate_odd_rows(shadow, body_index, spans)


@inline
def _interpolate_odd_rows(shadow: Array, body_index: Array, spans: Array) -> None:
    """Raise each odd row to the mean of those of its two neighbours that show the same body."""
    for row in range(1, len(shadow), 2):
        above = np.uint64(row - 1)
        below = np.uint64(row + 1 if row + 1 < len(shadow) else row - 1)
        for column in range(np.uint64(spans[row, 0]), np.uint64(spans[row, 1])):
            index = body_index[row, column]
            upper = shadow[above, column]
            lower = shadow[below, column]
            upper = upper if body_index[above, column] == index else lower
            lower = lower if body_index[below, column] == index else upper
            shadow[row, column] = max(shadow[row, column], np.uint8(upper + lower + 1 >> 1))


@inline
def _filter_minimum(image: Array) -> Array:
    """Return the minimum under the filter whose first texel is at each position."""
    source = image.reshape(-1)
    minima = source
    for step in (1, 2, image.shape[1], 2 * image.shape[1]):
        previous = minima
        minima = np.empty_like(source)
        for i in range(len(source) - step):
            minima[i] = min(previous[i], previous[np.uint64(i + step)])
    return minima.reshape(image.shape)


@inline
def _transform_vector(matrix: Array, row: int, column: int, vector: _Vector) -> Float:
    x, y, z = vector
    return matrix[row, column] * x + matrix[row, column + 1] * y + matrix[row, column + 2] * z


@inline
def _filter_depth_tests(caster_depth: Array, x: Float, y: Float, distance: Float) -> Float:
    """Return the level of shadow, from 0 to 255, under a box of 3 × 3 texels from (`x`, `y`)."""
    left = np.uint32(x)
    top = np.uint32(y)
    x_weights = f32(1) - (x - f32(left)), f32(1), f32(1), x - f32(left)
    y_weights = f32(1) - (y - f32(top)), f32(1), f32(1), y - f32(top)
    coverage = f32(0)
    gap_sum = f32(0)
    for i in range(_FILTER_WIDTH):
        for j in range(_FILTER_WIDTH):
            caster = caster_depth[np.uint64(top + i), np.uint64(left + j)]
            weight = y_weights[i] * x_weights[j] * f32(caster < distance)
            coverage += weight
            gap_sum += weight * max(distance - caster, f32(0))
    gap = gap_sum / (coverage + f32(1e-12))
    contact = max(f32(1) - gap * f32(1 / _CONTACT_DISTANCE), f32(0))
    return coverage * f32(1 / 9) * (f32(FULL_SHADOW + 1) + f32(125) * contact)
