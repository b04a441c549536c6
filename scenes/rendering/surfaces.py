"""The lookup of textures and smooth normals at the visible pixels."""

import numpy as np
from numpy import float32 as f32

from orec_sim.contracts import Array
from orec_sim.utils import simd
from orec_sim.utils.jit import Float, Int, inline, kernel

from ..objects.textures import MAX_INTERPOLATED_SIDE
from .buffers import BACKGROUND_INDEX, NORMAL_BITS, NORMAL_OFFSET, SurfaceBuffers, VisibilityBuffers

_PREFETCH_DISTANCE = 6  # runs
_Vector = tuple[Float, Float, Float]


def sample_surfaces(
    visibility: VisibilityBuffers, unprojection: Array, spans: Array
) -> SurfaceBuffers:
    """Sample the albedo and the normal of each pixel within the (H, 2) columns `spans`."""
    surfaces = SurfaceBuffers(*np.zeros((2, *visibility.depth.shape), np.uint32))
    if not visibility.windows:
        return surfaces
    indices = [drawable.index for drawable, _ in visibility.windows]
    min_index = min(indices)
    runs, last_runs = _find_runs(
        visibility.body_index, visibility.face_index, spans, min_index, max(indices)
    )
    for drawable, _ in visibility.windows:
        if last_run := last_runs.item(drawable.index - min_index):
            model = drawable.model
            _sample_runs(
                runs,
                last_run,
                model.vertices,
                model.faces,
                model.corner_normals,
                *model.texture_table,
                drawable.tint,
                drawable.pose.astype(f32, order="C"),
                unprojection,
                visibility.depth,
                *surfaces,
            )
    return surfaces


@kernel
def _find_runs(
    body_index: Array, face_index: Array, spans: Array, min_index: int, max_index: int
) -> tuple[Array, Array]:
    """Split `spans` into runs of pixels that show one face, and link the runs of each body.

    Returns:
        runs: Rows of (row, start, stop, face, previous run of the body). Run 0 ends each list.
        last_runs: The head of each body's list, from `min_index` to `max_index`.
    """
    height, width = body_index.shape
    runs = np.empty((height * width + 1, 5), np.uint32)
    last_runs = np.zeros(max_index - min_index + 1, np.int64)
    words = np.empty(width // 8 + 1, np.uint64)  # for skipping 8 flags at a time
    is_last = words.view(np.uint8)
    stops = np.empty(width + 8, np.uint32)
    run_count = 1
    for row in range(height):
        start = spans[row, 0]
        length = spans[row, 1] - start
        if length <= 0:
            continue
        words[(length - 1) // 8] = 0
        for i in range(length - 1):
            column = np.uint64(start + i)
            following = np.uint64(start + i + 1)
            is_new_body = body_index[row, column] != body_index[row, following]
            is_last[i] = is_new_body | (face_index[row, column] != face_index[row, following])
        is_last[length - 1] = 1
        stop_count = np.uint64(0)
        for word in range((length + 7) // 8):
            if words[word]:
                for i in range(8):
                    stops[stop_count] = start + 8 * word + i + 1
                    stop_count += is_last[8 * word + i]
        run_start = np.uint32(start)
        for i in range(stop_count):
            index = body_index[row, run_start]
            if index != BACKGROUND_INDEX:
                runs[run_count, 0] = row
                runs[run_count, 1] = run_start
                runs[run_count, 2] = stops[i]
                runs[run_count, 3] = face_index[row, run_start]
                runs[run_count, 4] = last_runs[index - min_index]
                last_runs[index - min_index] = run_count
                run_count += 1
            run_start = stops[i]
    return runs, last_runs


@kernel
def _sample_runs(
    runs: Array,
    last_run: int,
    vertices: Array,
    faces: Array,
    corner_normals: Array,
    uv: Array,
    submesh_indices: Array,
    layouts: Array,
    texels: Array,
    tint: tuple[float, float, float],
    pose: Array,
    unprojection: Array,
    depth: Array,
    albedo: Array,
    normal: Array,
) -> None:
    """Fill `albedo` and `normal` in the runs of one body.

    Geometry is in the model frame. A pixel's barycentric coordinates follow from its depth.
    """
    axes = _get_column(pose, 0), _get_column(pose, 1), _get_column(pose, 2)
    inverse_axes = _get_row(pose, 0), _get_row(pose, 1), _get_row(pose, 2)
    column_step = _multiply(axes, _get_column(unprojection, 0))
    row_step = _multiply(axes, _get_column(unprojection, 1))
    first_ray = _multiply(axes, _get_column(unprojection, 2))
    eye = _multiply(axes, _subtract(_get_column(unprojection, 3), _get_column(pose, 3)))
    pixel_area = np.sqrt(_dot(column_step, column_step) * _dot(row_step, row_step))  # at 1 m
    gains = np.uint16(256 * tint[0]), np.uint16(256 * tint[1]), np.uint16(256 * tint[2])
    run = np.uint32(last_run)
    while run:
        row = runs[run, 0]
        start = np.uint64(runs[run, 1])
        stop = np.uint64(runs[run, 2])
        face = runs[run, 3]
        # The faces of a scan cover about a pixel each, and most of the time goes to cache misses.
        upcoming_face = runs[max(int(run) - _PREFETCH_DISTANCE, 1), 3]
        simd.prefetch(faces, 3 * upcoming_face)
        simd.prefetch(corner_normals, 9 * upcoming_face)
        simd.prefetch(corner_normals, 9 * upcoming_face + 8)
        simd.prefetch(uv, 6 * upcoming_face)
        simd.prefetch(submesh_indices, upcoming_face)
        run = runs[run, 4]

        origin = _get_row(vertices, faces[face, 0])
        edge_b = _subtract(_get_row(vertices, faces[face, 1]), origin)
        edge_c = _subtract(_get_row(vertices, faces[face, 2]), origin)
        face_normal = _cross(edge_b, edge_c)
        to_eye = _subtract(eye, origin)
        eye_height = _dot(face_normal, to_eye)
        rays = to_eye, _add_scaled(first_ray, f32(row), row_step), column_step
        scaled_normal = _scale(face_normal, f32(1) / _dot(face_normal, face_normal))
        terms_b = _multiply(rays, _cross(edge_c, scaled_normal))
        terms_c = _multiply(rays, _cross(scaled_normal, edge_b))

        side = f32(NORMAL_OFFSET - 2 if eye_height > 0 else 2 - NORMAL_OFFSET)
        normal_a = _get_corner(corner_normals, face, 0)
        normal_b = _subtract(_get_corner(corner_normals, face, 1), normal_a)
        normal_c = _subtract(_get_corner(corner_normals, face, 2), normal_a)

        submesh = np.uint32(submesh_indices[face])
        width = layouts[submesh, 1]
        height = layouts[submesh, 2]
        last_level = np.int32(layouts[submesh, 3])
        is_interpolated = 1 < max(width, height) <= MAX_INTERPOLATED_SIDE
        fraction_bits = 8 if is_interpolated else 0
        u = uv[face, 0, 0], uv[face, 1, 0] - uv[face, 0, 0], uv[face, 2, 0] - uv[face, 0, 0]
        v = uv[face, 0, 1], uv[face, 1, 1] - uv[face, 0, 1], uv[face, 2, 1] - uv[face, 0, 1]
        # A pixel covers this many texels, times the cube of its depth.
        footprint = abs((u[1] * v[2] - u[2] * v[1]) / eye_height) * pixel_area * f32(width * height)

        # This loop runs in whole vectors, so it only stores the row and the column of each texel.
        length = np.int32(stop - start)
        for step in range(length + 7 & -8):
            if np.int32(step) >= length:
                continue
            column: Int = start + np.uint64(step)
            z = depth[row, column]
            x = f32(np.int32(column))
            b = _clip(terms_b[0] + z * (terms_b[1] + x * terms_b[2]), f32(1))
            c = _clip(terms_c[0] + z * (terms_c[1] + x * terms_c[2]), f32(1) - b)
            model_normal = _add_scaled(_add_scaled(normal_a, b, normal_b), c, normal_c)
            normal[row, column] = _pack(_scale(_multiply(inverse_axes, model_normal), side))
            level = _select_mipmap_level(footprint * z * z * z, last_level)
            s = _wrap(u[0] + b * u[1] + c * u[2]) * f32(_shift(width << fraction_bits, level))
            t = _wrap(-v[0] - b * v[1] - c * v[2]) * f32(_shift(height << fraction_bits, level))
            level_top = 2 * height - _shift(2 * height, level)
            albedo[row, column] = np.int32(t) + level_top << 16 | np.int32(s)

    # In a loop of their own, the loads of many texels overlap.
    run = np.uint32(last_run)
    while run:
        row = runs[run, 0]
        start = np.uint64(runs[run, 1])
        stop = np.uint64(runs[run, 2])
        submesh = np.uint32(submesh_indices[runs[run, 3]])
        run = runs[run, 4]
        offset = layouts[submesh, 0]
        width = layouts[submesh, 1]
        height = layouts[submesh, 2]
        finish = layouts[submesh, 4] << 24
        is_interpolated = 1 < max(width, height) <= MAX_INTERPOLATED_SIDE
        for column in range(start, stop):
            texel_row = np.int64(albedo[row, column] >> 16)
            texel_column = np.int64(albedo[row, column] & 0xFFFF)
            if is_interpolated:
                color = _interpolate_texels(texels, offset, width, height, texel_row, texel_column)
            else:
                color = np.int64(texels[np.uint64(offset + texel_row * width + texel_column)])
            albedo[row, column] = color | finish

        if min(gains) < 256:
            for column in range(start, stop):
                albedo[row, column] = _apply_gains(albedo[row, column], gains) | finish


@inline
def _select_mipmap_level(texels_per_pixel: Float, last_level: Int) -> Int:
    """Take half the binary logarithm from the exponent of a float32."""
    exponent = np.int32(f32(texels_per_pixel).view(np.int32) >> 23)
    return min(max(np.int32(exponent - 126 >> 1), np.int32(0)), last_level)


@inline
def _shift(value: Int, bit_count: Int) -> Int:
    """Shift right in 32 bits, for twice the lanes of Numba's 64."""
    return np.int32(np.int32(value) >> (bit_count & 15))


@inline
def _apply_gains(color: Int, gains: tuple[Int, Int, Int]) -> Int:
    red = np.uint32((color & 0xFF) * gains[0]) >> 8
    green = np.uint32((color >> 8 & 0xFF) * gains[1]) & 0xFF00
    blue = np.uint32((color >> 16 & 0xFF) * gains[2]) & 0xFF00
    return red | green | blue << 8


@inline
def _interpolate_texels(
    texels: Array, offset: Int, width: Int, height: Int, row: Int, column: Int
) -> Int:
    """Filter a texture bilinearly, clamped to its border. `row` and `column` are times 256."""
    x = max(column - 128, 0)
    y = max(row - 128, 0)
    upper = offset + (y >> 8) * width + (x >> 8)
    lower = upper + (width if (y >> 8) + 1 < height else 0)
    step = 1 if (x >> 8) + 1 < width else 0
    upper_color = _blend(texels[np.uint64(upper)], texels[np.uint64(upper + step)], x & 255)
    lower_color = _blend(texels[np.uint64(lower)], texels[np.uint64(lower + step)], x & 255)
    return _blend(upper_color, lower_color, y & 255)


@inline
def _blend(first: Int, second: Int, weight: Int) -> Int:
    """Mix two packed colours, with `weight` / 256 of the second."""
    red_blue = (first & 0xFF00FF) * (256 - weight) + (second & 0xFF00FF) * weight + 0x800080
    green = (first & 0xFF00) * (256 - weight) + (second & 0xFF00) * weight + 0x8000
    return (red_blue & 0xFF00FF00 | green & 0xFF0000) >> 8


@inline
def _pack(vector: _Vector) -> Int:
    center = f32(NORMAL_OFFSET + 0.5)
    x = np.int32(vector[0] + center)
    y = np.int32(vector[1] + center)
    z = np.int32(vector[2] + center)
    return x | y << NORMAL_BITS | z << 2 * NORMAL_BITS


@inline
def _clip(value: Float, high: Float) -> Float:
    """Limit `value` to the range from 0 to `high`. NaN gives 0."""
    value = value if value > 0 else f32(0)
    return value if value < high else high


@inline
def _wrap(coordinate: Float) -> Float:
    return _clip(coordinate - np.floor(coordinate), f32(0.9999))


@inline
def _get_row(matrix: Array, i: Int) -> _Vector:
    return matrix[i, 0], matrix[i, 1], matrix[i, 2]


@inline
def _get_column(matrix: Array, i: Int) -> _Vector:
    return matrix[0, i], matrix[1, i], matrix[2, i]


@inline
def _get_corner(values: Array, face: Int, corner: Int) -> _Vector:
    return values[face, corner, 0], values[face, corner, 1], values[face, corner, 2]


@inline
def _multiply(rows: tuple[_Vector, _Vector, _Vector], vector: _Vector) -> _Vector:
    return _dot(rows[0], vector), _dot(rows[1], vector), _dot(rows[2], vector)


@inline
def _dot(a: _Vector, b: _Vector) -> Float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline
def _cross(a: _Vector, b: _Vector) -> _Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inline
def _subtract(a: _Vector, b: _Vector) -> _Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@inline
def _scale(a: _Vector, factor: Float) -> _Vector:
    return factor * a[0], factor * a[1], factor * a[2]


@inline
def _add_scaled(a: _Vector, factor: Float, b: _Vector) -> _Vector:
    return a[0] + factor * b[0], a[1] + factor * b[1], a[2] + factor * b[2]
