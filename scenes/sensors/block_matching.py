"""The effects of matching blocks of pixels between two images, as depth cameras do.

It smooths each surface and its noise, and dilates foreground objects by an irregular border.
"""

import functools

import numpy as np
from numpy import float32 as f32

from orec_sim.contracts import Array
from orec_sim.utils.jit import inline, kernel

EDGE_THRESHOLD = 0.02  # depth difference between adjacent pixels, as a fraction of the depth
_DILATION_BLOCK = 6  # side in pixels of the blocks that have one dilation width
_DILATION_INSET = 3  # distance in pixels from an edge to the pixel whose depth is spread
_SMOOTHING_CHUNK = 1024  # pixels that are filtered at a time


@functools.lru_cache(maxsize=16)
def create_gaussian_weights(sigma: float) -> tuple[Array, float]:
    """Create a Gaussian filter, truncated at 1.5 `sigma` pixels.

    Returns:
        Its weights from the centre outwards, and the factor by which it reduces white noise in 2D.
    """
    radius = round(1.5 * sigma)
    weights = np.exp(-0.5 * (np.arange(-radius, radius + 1) / max(sigma, 1e-3)) ** 2)
    weights /= weights.sum()
    return weights[radius:].astype(f32), float(1 / np.square(weights).sum())


@kernel
def dilate_edges(
    depth: Array, body_index: Array, max_width: float, uniforms: Array, row_offsets: Array
) -> tuple[Array, Array]:
    """Extend the nearer side of each depth edge by a random width of up to `max_width` pixels.

    Returns:
        Dilated copies of `depth` and `body_index`.
    """
    dilated = depth.copy()
    dilated_index = body_index.copy()
    height, width = depth.shape
    words = np.zeros(width // 8 + 1, np.uint64)  # for skipping 8 flags at a time
    is_edge = words.view(np.uint8)
    for row in range(height):
        for vertical in range(2 if row + 1 < height else 1):  # 0: right neighbour; 1: lower one
            centre = depth[row]
            neighbor = depth[row + vertical, 1 - vertical :]
            for i in range(width - 1):
                nearer = min(centre[i], neighbor[i])
                is_edge[i] = abs(centre[i] - neighbor[i]) > f32(EDGE_THRESHOLD) * nearer
            next_column = _find_next_flag(words, is_edge, 0)
            while next_column < width:
                column = next_column
                next_column = _find_next_flag(words, is_edge, column + 1)
                sign = 1 if centre[column] < neighbor[column] else -1
                y = row if sign > 0 else row + vertical
                x = column if sign > 0 else column + 1 - vertical
                offset = row_offsets[y // _DILATION_BLOCK]
                fraction = uniforms[offset + x // _DILATION_BLOCK]
                # Block matching gives a boundary pixel the depth of the nearer interior.
                dy = sign * vertical
                dx = sign * (1 - vertical)
                interior = depth[
                    min(max(y - _DILATION_INSET * dy, 0), height - 1),
                    min(max(x - _DILATION_INSET * dx, 0), width - 1),
                ]
                is_interior_nearer = 0 < depth[y, x] - interior < EDGE_THRESHOLD * interior
                z = interior if is_interior_nearer else depth[y, x]
                dilation = int(max_width * (0.3 + 0.7 * fraction) + 0.5)
                for distance in range(1 - _DILATION_INSET, dilation + 1):
                    v = y + distance * dy
                    u = x + distance * dx
                    if (
                        0 <= v < height
                        and 0 <= u < width
                        and dilated[v, u] > z
                        and (distance > 0 or body_index[v, u] == body_index[y, x])
                    ):
                        dilated[v, u] = z
                        dilated_index[v, u] = body_index[y, x]
    return dilated, dilated_index


@kernel
def smooth_depth(noisy: Array, true_depth: Array, weights: Array) -> Array:
    """Filter `noisy` in place, without mixing pixels across an edge of `true_depth`.

    Rows are padded with a depth that matches no surface, so that one flat loop covers many rows.
    """
    height, width = noisy.shape
    radius = len(weights) - 1
    stride = width + radius
    start = radius * stride
    stop = start + height * stride
    guide = np.zeros(stop + start, f32)
    source = np.zeros(stop + start, f32)
    for row in range(height):
        for column in range(width):
            index = np.uint64(start + row * stride + column)
            guide[index] = true_depth[row, column]
            source[index] = noisy[row, column]
    depth_sums = np.empty(_SMOOTHING_CHUNK, f32)
    weight_sums = np.empty(_SMOOTHING_CHUNK, f32)
    for step in (1, stride):
        smoothed = np.zeros(stop + start, f32)
        for first in range(start, stop, _SMOOTHING_CHUNK):
            count = min(stop - first, _SMOOTHING_CHUNK)
            for i in range(count):
                depth_sums[i] = weights[0] * source[np.uint64(first + i)]
                weight_sums[i] = weights[0]
            for tap in range(1, radius + 1):
                weight = weights[tap]
                centre = guide[first:]
                guide_before = guide[first - tap * step :]
                guide_after = guide[first + tap * step :]
                before = source[first - tap * step :]
                after = source[first + tap * step :]
                for i in range(count):
                    tolerance = f32(EDGE_THRESHOLD) * centre[i]
                    weight_before = f32(abs(guide_before[i] - centre[i]) < tolerance)
                    weight_after = f32(abs(guide_after[i] - centre[i]) < tolerance)
                    total = weight_before * before[i] + weight_after * after[i]
                    new_depth_sum = depth_sums[i] + weight * total
                    weight_sums[i] += weight * (weight_before + weight_after)
                    depth_sums[i] = new_depth_sum
            for i in range(count):
                smoothed[np.uint64(first + i)] = depth_sums[i] / weight_sums[i]
        source = smoothed
    for row in range(height):
        for column in range(width):
            noisy[row, column] = source[np.uint64(start + row * stride + column)]
    return noisy


@inline
def _find_next_flag(words: Array, flags: Array, index: int) -> int:
    """Return the first set flag from `index`, or their number. `words` views them 8 at a time."""
    while index < len(flags) and not flags[np.uint64(index)]:
        index = index + 1 if words[np.uint64(index >> 3)] else (index | 7) + 1
    return index
