"""The flaws that tell kinds of depth camera apart, and the materials that defeat them all."""

import math

import numpy as np
from numpy import float32 as f32

from orec_sim.clouds.geometry.camera import Camera
from orec_sim.contracts import Array
from orec_sim.utils.jit import Float, inline, kernel

from .block_matching import EDGE_THRESHOLD

_MIN_OCCLUSION_WIDTH = 3  # pixels; block matching fills narrower gaps
_MIN_MATCH_WIDTH = 5  # pixels; a narrower strip fills less than half of a matching block
_DROPOUT_PATCH_SIDE = 5  # pixels


def find_matched_pixels(depth: Array, camera: Camera) -> Array:
    """Return the (H, W) mask of the pixels that the projector or the second imager can match.

    It excludes shadows, and the narrow strips that are left between a shadow and a depth edge.
    """
    disparity_scale: Float = f32(camera.baseline * camera.fx)
    return _find_occluder_offsets(depth, disparity_scale, _MIN_MATCH_WIDTH) == 0


def apply_color_camera(color: Array, depth: Array, camera: Camera) -> Array:
    """Return `color` as it is when a separate colour camera's image is aligned to `depth`."""
    if camera.color_baseline:
        disparity_scale: Float = f32(camera.color_baseline * camera.fx)
        offsets = _find_occluder_offsets(depth, disparity_scale, 0)
        rows, columns = np.nonzero(offsets)
        occluder_colors = color[rows, columns + offsets[rows, columns]]
        color = color.copy()
        color[rows, columns] = occluder_colors
    if camera.color_field_of_view:
        max_x, max_y = (math.tan(math.radians(angle / 2)) for angle in camera.color_field_of_view)
        x = (np.arange(camera.width, dtype=f32) - camera.cx) / camera.fx
        y = (np.arange(camera.height, dtype=f32) - camera.cy) / camera.fy
        is_outside = np.abs(x - f32(camera.color_baseline) / depth) > max_x
        is_outside[np.abs(y) > max_y] = True
        color = color * (~is_outside).repeat(3, axis=1).reshape(color.shape)
    return color


def sample_flying_offsets(depth: Array, fraction: float, rng: np.random.Generator) -> Array:
    """Return (H, W) metres that move a `fraction` of edge pixels to between the two surfaces.

    A pixel of a time-of-flight camera that sees both surfaces averages their phases.
    """
    offsets = np.zeros_like(depth)
    for first, second in ((np.s_[:, :-1], np.s_[:, 1:]), (np.s_[:-1], np.s_[1:])):
        near = np.minimum(depth[first], depth[second])
        far = np.maximum(depth[first], depth[second])
        edges = np.nonzero((far > (1 + EDGE_THRESHOLD) * near) & np.isfinite(far))
        for side in (first, second):
            draws, weights = rng.random((2, len(edges[0])), f32)
            between = near[edges] + weights * (far[edges] - near[edges])
            offsets[side][edges] = (between - depth[side][edges]) * (draws < fraction)
    return offsets


def drop_patches(depth: Array, probability: Array, rng: np.random.Generator) -> None:
    """Zero ragged patches of `depth` in place, so that a pixel is lost with its `probability`."""
    indices = np.flatnonzero(probability > 0)
    rows, columns = np.divmod(indices, depth.shape[1])
    jitter = rng.integers(3, size=(2, len(indices)), dtype=np.uint8)
    draws = rng.random([side // _DROPOUT_PATCH_SIDE + 2 for side in depth.shape], f32)
    patches = (
        (rows + jitter[0]) // _DROPOUT_PATCH_SIDE,
        (columns + jitter[1]) // _DROPOUT_PATCH_SIDE,
    )
    depth.put(indices[draws[patches] < probability.take(indices)], 0)


@kernel
def _find_occluder_offsets(depth: Array, disparity_scale: float, min_strip_width: int) -> Array:
    """Find the pixels that are hidden from a second viewpoint along x, behind each depth edge.

    Args:
        depth: (H, W) metres.
        disparity_scale: The disparity at 1 m, in pixels. It is negative for a view to the left.
        min_strip_width: A surface of which fewer columns are visible past a shadow is hidden too.

    Returns:
        (H, W) int16 columns from each hidden pixel to the pixel that hides it, and 0 elsewhere.
    """
    height, width = depth.shape
    is_to_the_right = disparity_scale > 0
    offsets = np.zeros((height, width), np.int16)
    disparities = np.empty(width, f32)
    words = np.zeros(width // 8 + 1, np.uint64)  # for skipping 8 flags at a time
    is_edge = words.view(np.uint8)
    sign = 1 if is_to_the_right else -1
    for row in range(height):
        for column in range(width):
            disparities[column] = min(abs(disparity_scale) / depth[row, column], f32(width))
        for column in range(width - 1):
            jump = f32(sign) * (disparities[column + 1] - disparities[column])
            is_edge[column] = jump > f32(_MIN_OCCLUSION_WIDTH)
        for word in range(len(words)):
            for edge in range(8 * word, 8 * word + 8 if words[word] else 0):
                if not is_edge[edge]:
                    continue
                near_column = edge + is_to_the_right
                near_disparity = disparities[near_column]
                column = near_column - sign
                while 0 <= column < width:
                    # The pixel at the edge's depth that the second view sees in the same place.
                    occluder = column + sign * int(near_disparity - disparities[column])
                    if sign * (occluder - near_column) < 0:
                        break
                    occluder = min(max(occluder, 0), width - 1)
                    if disparities[occluder] > near_disparity - f32(_MIN_OCCLUSION_WIDTH):
                        offsets[row, column] = occluder - column
                    column -= sign
                if 0 <= column < width and offsets[row, column + sign]:
                    strip_width = _measure_strip(disparities, column, -sign, min_strip_width)
                    for step in range(strip_width if strip_width < min_strip_width else 0):
                        offsets[row, column - sign * step] = offsets[row, column + sign]
    return offsets


@inline
def _measure_strip(disparities: Array, start: int, step: int, max_width: int) -> int:
    """Count the columns from `start` to the next depth edge along `step`, up to `max_width`."""
    for count in range(max_width):
        column = start + step * count
        if not 0 <= column < len(disparities):
            break
        previous = disparities[column - step]
        if abs(disparities[column] - previous) > f32(EDGE_THRESHOLD) * previous:
            return count
    return max_width
