"""The colour image of an RGB-D sensor.

It is slightly blurred and misregistered with the depth image, so background colour bleeds into
object boundaries.
"""

import numpy as np
from numpy import float32 as f32

from orec_sim.clouds.geometry.camera import Camera
from orec_sim.contracts import Array
from orec_sim.utils.jit import Float, kernel

from ..rendering.buffers import RenderBuffers
from ..rendering.shadows import MAX_COLUMN_STRIDE, MAX_ROW_STRIDE
from .artifacts import apply_color_camera
from .noise import COLOR_STREAM, NoiseParameters, get_noise_tables, sample_row_offsets

_COLOR_NOISE = 6  # width of the uniform noise on each channel, in 8-bit levels


def simulate_color(
    buffers: RenderBuffers,
    camera: Camera,
    parameters: NoiseParameters,
    seed: int | None,
    pixels: Array | None = None,
) -> Array:
    """Compute the (H, W, 3) uint8 colour image. The first arguments are those of `simulate_depth`.

    With the (H, W) bool mask `pixels`, only those are shaded, and the others are undefined.
    """
    scale = 0 if seed is None else camera.bleeding * camera.fx
    shift_x, shift_y = (round(scale * value) for value in parameters.color_offset.tolist())
    spans = None
    is_row_needed = np.ones(camera.height, bool)
    if pixels is not None and not camera.color_baseline:
        spans = _find_source_spans(pixels, shift_x, shift_y, is_row_needed)
    color = buffers.shade(spans).color
    if seed is None:
        return color
    rows = color.reshape(len(color), -1)
    gains = parameters.color_gains.astype(f32)
    saturation_gain: Float = f32(parameters.saturation_gain)
    uniforms = get_noise_tables().uniform
    offsets = sample_row_offsets(seed, COLOR_STREAM, len(rows))
    rows = _degrade_color(
        rows, is_row_needed, gains, saturation_gain, shift_x, shift_y, scale > 1, uniforms, offsets
    )
    return apply_color_camera(rows.reshape(color.shape), buffers.depth, camera)


@kernel
def _find_source_spans(pixels: Array, shift_x: int, shift_y: int, is_row_needed: Array) -> Array:
    """Return the (H, 2) spans that `_degrade_color` reads for `pixels`, and mark their rows."""
    height, width = pixels.shape
    margin = 1 + MAX_COLUMN_STRIDE
    spans = np.zeros((height, 2), np.int64)
    for row in range(height):
        first = 0
        while first < width and not pixels[row, first]:
            first += 1
        is_row_needed[row] = first < width
        if first == width:
            continue
        last = width - 1
        while not pixels[row, last]:
            last -= 1
        start = max(min(first + shift_x, width - 1) - margin, 0)
        stop = min(max(last + shift_x, 0) + margin + 1, width)
        for source_row in range(row + shift_y - MAX_ROW_STRIDE, row + shift_y + MAX_ROW_STRIDE + 1):
            y = min(max(source_row, 0), height - 1)
            spans[y, 0] = min(spans[y, 0], start) if spans[y, 1] else start
            spans[y, 1] = max(spans[y, 1], stop)
    for row in range(height):  # Whole vectors are quicker than a scalar remainder.
        spans[row, 1] = min(spans[row, 1] + (spans[row, 0] - spans[row, 1]) % 8, width)
    return spans


@kernel
def _degrade_color(
    rows: Array,
    is_row_needed: Array,
    gains: Array,
    saturation_gain: Float,
    shift_x: int,
    shift_y: int,
    is_blurred: bool,
    uniforms: Array,
    row_offsets: Array,
) -> Array:
    """Shift and blur (H, 3 × W) uint8 interleaved `rows`, apply both gains and add noise."""
    height, width = rows.shape
    padding = 3 * (abs(shift_x) + 1)
    degraded = np.empty_like(rows)
    row_gains = np.empty(width, f32)
    for i in range(width // 3):
        for channel in range(3):
            row_gains[3 * i + channel] = gains[channel]
    padded_row = np.empty(width + 2 * padding, f32)
    side_weight = f32(0.25 if is_blurred else 0)
    centre_weight = f32(1) - f32(2) * side_weight
    for row in range(height):
        if not is_row_needed[row]:
            continue
        above = rows[min(max(row + shift_y - 1, 0), height - 1)]
        below = rows[min(max(row + shift_y + 1, 0), height - 1)]
        source = rows[min(max(row + shift_y, 0), height - 1)]
        interior = padded_row[padding:]
        for i in range(width):
            sides = f32(above[i]) + f32(below[i])
            interior[i] = side_weight * sides + centre_weight * f32(source[i])
        for i in range(width // 3):
            mean = (interior[3 * i] + interior[3 * i + 1] + interior[3 * i + 2]) * f32(1 / 3)
            for channel in range(3):
                interior[3 * i + channel] += (saturation_gain - f32(1)) * (
                    interior[3 * i + channel] - mean
                )
        for i in range(padding):
            padded_row[padding - 1 - i] = padded_row[padding + 2 - i]
            interior[width + i] = interior[width - 3 + i]
        left = padded_row[padding + 3 * shift_x - 3 :]
        output_row = degraded[row]
        samples = uniforms[row_offsets[row] :]
        centre = left[3:]
        right = left[6:]
        for i in range(width):
            noise = (samples[i] - f32(0.5)) * f32(_COLOR_NOISE)
            blurred = side_weight * (left[i] + right[i]) + centre_weight * centre[i]
            level = blurred * row_gains[i] + noise + f32(0.5)
            output_row[i] = np.int32(min(max(level, f32(0)), f32(255)))
    return degraded
