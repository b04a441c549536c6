"""The default renderer: a CPU rasterizer that intersects one ray per pixel with the meshes."""

from collections.abc import Sequence

import numpy as np

from orec_sim.clouds.geometry.camera import Camera
from orec_sim.contracts import Array
from orec_sim.utils import simd
from orec_sim.utils.jit import Int, inline, kernel

from ..simulation.bodies import Body
from .buffers import BACKGROUND_INDEX, Drawable, PixelWindow, VisibilityBuffers, compute_projection
from .bvh import intersect_bvh
from .pinhole import create_covering_camera
from .renderer import Renderer

# For a mesh that exceeds both face counts, BVH traversal is faster than rasterizing every face.
DENSE_FACES = 100_000
_DENSE_FACES_PER_PIXEL = 4
_NEAR_PLANE = 1e-4  # metres
_MIN_TRIPLE_PRODUCT = 1e-7  # Below this a face is edge-on, and its depth is rounding error.
_EDGE_OVERLAP = 1e-6  # pixels by which adjacent faces overlap, so that no ray passes between them
_WEIGHT_OVERLAP = 1e-9  # likewise, in barycentric coordinates
_MAX_SMALL_FACE_PIXELS = 16  # in a bounding box, up to which spans are not worth solving for
_Vector = tuple[float, float, float]


class Rasterizer(Renderer):
    """Render with Numba kernels, and with a bounding volume hierarchy (BVH) for dense meshes."""

    def compute_visibility(
        self, drawables: Sequence[Drawable], camera_pose: Array, camera: Camera
    ) -> VisibilityBuffers:
        """Draw each drawable in the view frustum, from near to far."""
        width = camera.width
        height = camera.height
        buffers = create_visibility_buffers(height, width)
        if not drawables:
            return buffers
        projection = compute_projection(camera_pose, camera)
        projections = projection @ np.array([drawable.pose for drawable in drawables])
        corners = np.array([drawable.model.box_corners for drawable in drawables])
        bounds = compute_projected_bounds(corners, projections).tolist()
        for i in sorted(range(len(bounds)), key=lambda i: bounds[i][-1]):
            left, top, right, bottom, _ = bounds[i]
            if left > width or top > height or right < -1 or bottom < -1:
                continue
            left = min(int(max(left, 0)), width - 1)
            top = min(int(max(top, 0)), height - 1)
            window = PixelWindow(
                left=left,
                top=top,
                width=int(min(right + 2, width)) - left,
                height=int(min(bottom + 2, height)) - top,
            )
            draw_mesh(drawables[i], projections[i], window, buffers)
        return buffers


def create_visibility_buffers(height: int, width: int) -> VisibilityBuffers:
    """Create buffers that show only the background."""
    depth = np.empty((height, width), np.float32)
    depth.fill(np.inf)
    body_index = np.empty((height, width), np.int32)
    body_index.fill(BACKGROUND_INDEX)
    face_index = np.empty((height, width), np.int32)
    return VisibilityBuffers(depth=depth, body_index=body_index, face_index=face_index, windows=[])


def draw_mesh(
    drawable: Drawable, projection: Array, window: PixelWindow, buffers: VisibilityBuffers
) -> None:
    """Draw into `buffers`. The arguments are those of `intersect_bvh`."""
    model = drawable.model
    if len(model.faces) > max(DENSE_FACES, _DENSE_FACES_PER_PIXEL * window.width * window.height):
        intersect_bvh(drawable, projection, window, buffers)
    elif not _rasterize_mesh(
        model.vertices, model.faces, model.outer_sides, projection, drawable.index, *buffers[:3]
    ):
        return
    buffers.windows.append((drawable, window))


def render_body_depth(body: Body, camera_pose: Array, camera: Camera) -> Array:
    """Render the depth of one body, without the room or any occluder.

    Returns:
        (H, W) float32 metres, infinite outside the silhouette of the body.
    """
    if not camera.is_pinhole:
        covering = create_covering_camera(camera)
        return covering.resample(render_body_depth(body, camera_pose, covering.camera), np.inf)
    drawable = Drawable(index=0, model=body.model, pose=body.pose)
    return Rasterizer().compute_visibility([drawable], camera_pose, camera).depth


@kernel
def compute_projected_bounds(corners: Array, projections: Array) -> Array:
    """Bound the images of B boxes, given as (B, 8, 3) `corners` with (B, 3, 4) `projections`.

    Returns:
        (B, 5): left, top, right, bottom and the greatest depth. For a box behind the camera, left
        and top are positive infinity, and right and bottom are negative infinity.
    """
    bounds = np.empty((len(corners), 5))
    for box in range(len(corners)):
        left = top = np.inf
        right = bottom = max_depth = -np.inf
        points = corners[box]
        projection = projections[box]
        for i in range(8):
            x, y, z = _project(points, i, projection)
            if z <= _NEAR_PLANE:
                continue
            max_depth = max(max_depth, z)
            # The corner itself, and where its three edges cross the near plane.
            for edge in range(4):
                other = _project(points, i ^ (1 << edge & 7), projection)
                fraction = (z - _NEAR_PLANE) / (z - other[2]) if other[2] <= _NEAR_PLANE else 0.0
                depth = z + fraction * (other[2] - z)
                column = (x + fraction * (other[0] - x)) / depth
                row = (y + fraction * (other[1] - y)) / depth
                left = min(left, column)
                top = min(top, row)
                right = max(right, column)
                bottom = max(bottom, row)
        for i, value in enumerate((left, top, right, bottom, max_depth)):
            bounds[box, i] = value
    return bounds


@kernel
def _rasterize_mesh(
    vertices: Array,
    faces: Array,
    outer_sides: Array,
    projection: Array,
    index: int,
    depth: Array,
    body_index: Array,
    face_index: Array,
) -> bool:
    """Write the depth, `index` and the face index wherever the mesh passes the depth test.

    The ray d hits the triangle abc where the edge functions d·(b×c), d·(c×a) and d·(a×b) all have
    the sign of a·(b×c). The depth is a·(b×c) divided by their sum. Each edge function is linear
    along an image row, so the triangle covers one span of each row.

    Returns:
        Whether any face covers a pixel.
    """
    height, width = depth.shape
    positions, limits = _project_vertices(vertices, projection, height, width)
    # A mesh that lies wholly in front of the camera is seen from outside.
    behind_count = 0
    for i in range(len(positions)):
        behind_count += positions[i, 2] == 0
    rows = _get_row(projection, 0)[:3], _get_row(projection, 1)[:3], _get_row(projection, 2)[:3]
    handedness = 0.0 if behind_count else _dot(rows[0], _cross(rows[1], rows[2], 1.0))

    # Most faces of a fine mesh lie between the pixels. Selecting the others takes no branch.
    candidates = np.empty((len(faces) + 2, 5), np.int32)
    candidate_count = 0
    for face in range(len(faces)):
        box = simd.load(limits, 4 * faces[face, 0])
        box = simd.maximum(box, simd.load(limits, 4 * faces[face, 1]))
        box = simd.maximum(box, simd.load(limits, 4 * faces[face, 2]))
        simd.store(candidates, 5 * candidate_count, box)
        slot = np.uint64(candidate_count)
        candidates[slot, 4] = face
        has_rows = candidates[slot, 0] + candidates[slot, 1] >= 0
        candidate_count += has_rows & (candidates[slot, 2] + candidates[slot, 3] >= 0)

    is_drawn = False
    depth_bits = depth.view(np.int32)
    for candidate in range(candidate_count):
        top, bottom = -candidates[candidate, 0], candidates[candidate, 1]
        left, right = -candidates[candidate, 2], candidates[candidate, 3]
        face_number = np.uint32(candidates[candidate, 4])
        a = _get_vertex(positions, faces[face_number, 0])
        b = _get_vertex(positions, faces[face_number, 1])
        c = _get_vertex(positions, faces[face_number, 2])
        area = (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0])
        if area * handedness * outer_sides[face_number] > 0:
            continue
        pixel_count = (bottom + 1 - top) * (right + 1 - left)
        if pixel_count <= _MAX_SMALL_FACE_PIXELS and _minimum(_minimum(a[2], b[2]), c[2]) > 0:
            window = top, left, right, pixel_count
            is_drawn |= _draw_small_face(
                (a, b, c), window, index, face_number, depth_bits, body_index, face_index
            )
            continue
        a = _project(vertices, faces[face_number, 0], projection)
        b = _project(vertices, faces[face_number, 1], projection)
        c = _project(vertices, faces[face_number, 2], projection)
        if _minimum(_minimum(a[2], b[2]), c[2]) <= _NEAR_PLANE and _is_outside(a, b, c, depth):
            continue
        p, q, r, volume = _compute_edge_functions(a, b, c)
        if not volume > _MIN_TRIPLE_PRODUCT:
            continue
        edges = _solve_edge(p), _solve_edge(q), _solve_edge(r)
        scale = 1 / volume
        column_slope = (p[0] + q[0] + r[0]) * scale  # of the inverse depth
        row_slope = (p[1] + q[1] + r[1]) * scale
        intercept = (p[2] + q[2] + r[2]) * scale
        slope = np.float32(column_slope)
        for y in range(top, bottom + 1):
            first, last = _clip_span(float(left), float(right), edges[0], y)
            first, last = _clip_span(first, last, edges[1], y)
            first, last = _clip_span(first, last, edges[2], y)
            first = np.ceil(first)
            if first > last:
                continue
            is_drawn = True
            row = np.uint64(y)
            start = int(first)
            inverse_depth = np.float32(column_slope * first + row_slope * y + intercept)
            count = np.int32(int(last) + 1 - start)
            for step in range(count + 7 & -8):  # whole vectors, without a scalar remainder
                column = np.uint64(start + step)
                hit = np.float32(1) / (inverse_depth + slope * np.float32(np.int32(step)))
                if np.int32(step) < count and (hit > 0) & (hit < depth[row, column]):
                    depth[row, column] = hit
                    body_index[row, column] = index
                    face_index[row, column] = face_number
    return is_drawn


@inline
def _draw_small_face(
    corners: tuple[_Vector, _Vector, _Vector],
    box: tuple[Int, Int, Int, Int],
    index: int,
    face: Int,
    depth_bits: Array,
    body_index: Array,
    face_index: Array,
) -> bool:
    """Test each pixel of a face's bounding box, and return whether the face covers any.

    `corners` are positions from `_project_vertices`, and `box` is (top, left, right, pixel count).
    `depth_bits` views the depths as int32, which keeps the order of positive numbers.
    """
    a, b, c = corners
    y, left, right, pixel_count = box
    ab = b[0] - a[0], b[1] - a[1], b[2] - a[2]
    ac = c[0] - a[0], c[1] - a[1], c[2] - a[2]
    area = ab[0] * ac[1] - ab[1] * ac[0]
    is_edge_on = not abs(area) > _MIN_TRIPLE_PRODUCT * a[2] * b[2] * c[2]
    scale = 1 / area
    is_drawn = False
    x = left
    for _ in range(0 if is_edge_on else pixel_count):
        weight_b = ((x - a[0]) * ac[1] - (y - a[1]) * ac[0]) * scale
        weight_c = ((y - a[1]) * ab[0] - (x - a[0]) * ab[1]) * scale
        min_weight = _minimum(_minimum(weight_b, weight_c), 1 - weight_b - weight_c)
        is_inside = min_weight > -_WEIGHT_OVERLAP
        is_drawn |= is_inside
        inverse_depth = np.float32(a[2] + weight_b * ab[2] + weight_c * ac[2])
        hit = np.float32(np.float32(1) / inverse_depth).view(np.int32)
        pixel = np.uint64(y), np.uint64(x)
        # A mask selects the new values, since a branch would often be mispredicted.
        mask = -np.int32(is_inside & (hit > 0) & (hit < depth_bits[pixel]))
        depth_bits[pixel] ^= mask & (depth_bits[pixel] ^ hit)
        body_index[pixel] ^= mask & (body_index[pixel] ^ index)
        face_index[pixel] ^= mask & (face_index[pixel] ^ face)
        y += x == right
        x = left if x == right else x + 1
    return is_drawn


@inline
def _project_vertices(
    vertices: Array, projection: Array, height: int, width: int
) -> tuple[Array, Array]:
    """Project N vertices into an image.

    Returns:
        positions: (N, 3) column, row and inverse depth. The last is 0 behind the near plane.
        limits: (N + 1, 4) int32 -top, bottom, -left and right of the pixels that a vertex's faces
            may cover. Those of a face are the maximum over its vertices. The last row is padding.
    """
    positions = np.empty((len(vertices), 3))
    limits = np.empty((len(vertices) + 1, 4), np.int32)
    coordinates = vertices.reshape(-1)  # Constant strides let the loop vectorize.
    flat_positions = positions.reshape(-1)
    flat_limits = limits.reshape(-1)
    rows = _get_row(projection, 0), _get_row(projection, 1), _get_row(projection, 2)
    for i in range(len(vertices)):
        point = coordinates[3 * i], coordinates[3 * i + 1], coordinates[3 * i + 2]
        z = _dot(rows[2][:3], point) + rows[2][3]
        is_in_front = z > _NEAR_PLANE
        inverse_depth = 1 / z if is_in_front else 0.0
        column = (_dot(rows[0][:3], point) + rows[0][3]) * inverse_depth
        row = (_dot(rows[1][:3], point) + rows[1][3]) * inverse_depth
        flat_positions[3 * i] = column
        flat_positions[3 * i + 1] = row
        flat_positions[3 * i + 2] = inverse_depth
        flat_limits[4 * i], flat_limits[4 * i + 1] = _round_limits(row, is_in_front, height)
        flat_limits[4 * i + 2], flat_limits[4 * i + 3] = _round_limits(column, is_in_front, width)
    return positions, limits


@inline
def _round_limits(position: float, is_in_front: bool, size: int) -> tuple[Int, Int]:
    """Return -ceil and floor of a pixel coordinate. Behind the camera, it can reach any pixel."""
    first = _minimum(_maximum(np.ceil(position), 0.0), float(size))
    last = _minimum(_maximum(np.floor(position), -1.0), float(size - 1))
    return np.int32(-first), np.int32(last if is_in_front else float(size - 1))


@inline
def _get_row(matrix: Array, i: int) -> tuple[float, float, float, float]:
    return matrix[i, 0], matrix[i, 1], matrix[i, 2], matrix[i, 3]


@inline
def _get_vertex(vertices: Array, i: int) -> _Vector:
    return vertices[i, 0], vertices[i, 1], vertices[i, 2]


@inline
def _project(vertices: Array, i: int, matrix: Array) -> _Vector:
    """Return vertex `i` in homogeneous pixel coordinates: (column × depth, row × depth, depth)."""
    a = vertices[i, 0]
    b = vertices[i, 1]
    c = vertices[i, 2]
    x = matrix[0, 0] * a + matrix[0, 1] * b + matrix[0, 2] * c + matrix[0, 3]
    y = matrix[1, 0] * a + matrix[1, 1] * b + matrix[1, 2] * c + matrix[1, 3]
    z = matrix[2, 0] * a + matrix[2, 1] * b + matrix[2, 2] * c + matrix[2, 3]
    return x, y, z


@inline
def _is_outside(a: _Vector, b: _Vector, c: _Vector, image: Array) -> bool:
    """Return whether a triangle lies beyond one of the planes of the view frustum."""
    height, width = image.shape
    return (
        max(a[2], b[2], c[2]) <= _NEAR_PLANE
        or max(a[0], b[0], c[0]) < 0
        or max(a[1], b[1], c[1]) < 0
        or min(a[0] - width * a[2], b[0] - width * b[2], c[0] - width * c[2]) > 0
        or min(a[1] - height * a[2], b[1] - height * b[2], c[1] - height * c[2]) > 0
    )


@inline
def _compute_edge_functions(
    a: _Vector, b: _Vector, c: _Vector
) -> tuple[_Vector, _Vector, _Vector, float]:
    """Return b×c, c×a, a×b and a·(b×c), all with the sign that makes the last positive."""
    volume = _dot(a, _cross(b, c, 1.0))
    sign = 1.0 if volume > 0 else -1.0
    return _cross(b, c, sign), _cross(c, a, sign), _cross(a, b, sign), sign * volume


@inline
def _cross(a: _Vector, b: _Vector, sign: float) -> _Vector:
    x = a[1] * b[2] - a[2] * b[1]
    y = a[2] * b[0] - a[0] * b[2]
    z = a[0] * b[1] - a[1] * b[0]
    return sign * x or 1e-30, sign * y, sign * z  # x is used as a divisor


@inline
def _dot(a: _Vector, b: _Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline
def _solve_edge(function: _Vector) -> tuple[float, float, float, float]:
    """Find the column at which an edge function is 0.

    Returns:
        Its change per row, its value in row 0, and what to add to it for the first and for the
        last column. One of these is infinite, since an edge bounds only one side of a span.
    """
    scale = -1 / function[0]
    first_offset = -_EDGE_OVERLAP if function[0] > 0 else -np.inf
    last_offset = np.inf if function[0] > 0 else _EDGE_OVERLAP
    return function[1] * scale, function[2] * scale, first_offset, last_offset


@inline
def _clip_span(
    first: float, last: float, edge: tuple[float, float, float, float], row: int
) -> tuple[float, float]:
    """Clip a span of columns to the inner side of a solved edge."""
    root = edge[0] * row + edge[1]
    return _maximum(root + edge[2], first), _minimum(root + edge[3], last)


@inline
def _minimum(a: float, b: float) -> float:
    """Take one instruction, where `min` also handles NaN."""
    return a if a < b else b


@inline
def _maximum(a: float, b: float) -> float:
    return a if a > b else b
