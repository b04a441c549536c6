"""The depth and infrared images of an RGB-D sensor. `artifacts` adds what marks each kind.

A Kinect measures disparity, so both its depth noise and its quantisation step grow with the
square of the range. Pixels drop out at depth edges and at grazing angles.

The inner loops use single precision and no branches, so that they vectorise.
"""

import functools
from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from orec_sim.clouds.geometry.camera import Camera
from orec_sim.contracts import Array
from orec_sim.utils.jit import Float, inline, kernel

from ..rendering.buffers import RenderBuffers
from .artifacts import drop_patches, find_matched_pixels, sample_flying_offsets
from .block_matching import EDGE_THRESHOLD, create_gaussian_weights, dilate_edges, smooth_depth
from .noise import (
    DEPTH_STREAM,
    DILATION_STREAM,
    DROPOUT_STREAM,
    GRAZING_STREAM,
    INFRARED_STREAM,
    NoiseParameters,
    get_noise_tables,
    sample_row_offsets,
)

_GRAZING_BAND = np.radians(20)  # range of incidence angles over which dropout rises from 0 to 1
_MAX_DEPTH = 1e4  # metres; replaces the infinite depth of background pixels
_INFRARED_SPECKLE = 0.03  # relative standard deviation


class DepthReadings(NamedTuple):
    """The depth image of a sensor."""

    depth: Array  # (H, W) float32 metres, with 0 at invalid pixels
    body_index: Array  # (H, W) int32, of the body from which each pixel takes its depth


class _DepthNoise(NamedTuple):
    sigma: Float  # standard deviation at 1 m before smoothing, in metres
    edge_dropout: Float  # probability
    max_slopes: Array  # (256,) equally likely limits of the squared tangent of incidence


class _Quantization(NamedTuple):
    step: Float  # between depth levels at 1 m, in metres; 0 disables disparity quantisation
    units_per_metre: Float  # of the stored depth image
    near: Float
    far: Float


def simulate_depth(
    buffers: RenderBuffers, camera: Camera, parameters: NoiseParameters, seed: int | None
) -> DepthReadings:
    """Convert noise-free buffers to depth readings.

    Args:
        buffers: The output of a renderer. It is not modified.
        camera: The intrinsics, the depth range and the constant noise parameters.
        parameters: The noise parameters of the scene.
        seed: The seed of the noise. With None, only the depth range is applied.
    """
    depth = buffers.depth
    body_index = buffers.body_index
    if seed is None:
        readings = _apply_range(depth, float(camera.near), float(camera.far))
        return DepthReadings(depth=readings, body_index=body_index)
    max_dilation = 2 * camera.smoothing * camera.fx
    if max_dilation >= 2:
        dilation = max_dilation * parameters.edge_dilation
        uniforms = get_noise_tables().uniform
        offsets = sample_row_offsets(seed, DILATION_STREAM, len(depth))
        depth, body_index = dilate_edges(depth, body_index, dilation, uniforms, offsets)
    readings = _measure_depth(depth, camera, parameters, seed)
    if buffers.dropout is not None:
        drop_patches(readings, buffers.dropout, np.random.default_rng(seed))
    return DepthReadings(depth=readings, body_index=body_index)


def simulate_infrared(buffers: RenderBuffers, camera: Camera, seed: int | None) -> Array:
    """Compute the infrared image from noise-free buffers.

    The projector is beside the lens, so intensity falls with range and with the angle of incidence.
    Most dyes are pale in the near infrared, where the red channel best predicts their reflectance.

    Args:
        buffers: The output of a renderer.
        camera: The intrinsics.
        seed: The seed of the speckle noise, or None for no noise.

    Returns:
        (H, W) float32 intensities from 0 to 1.
    """
    speckle = f32(0 if seed is None else _INFRARED_SPECKLE)
    red = buffers.shade(None).albedo[..., 0].copy()
    focal_lengths = float(camera.fx), float(camera.fy)
    offsets = sample_row_offsets(seed or 0, INFRARED_STREAM, len(red))
    return _shade_infrared(
        buffers.depth, red, focal_lengths, speckle, get_noise_tables().normal, offsets
    )


def _measure_depth(depth: Array, camera: Camera, parameters: NoiseParameters, seed: int) -> Array:
    weights, noise_gain = create_gaussian_weights(camera.smoothing * camera.fx)
    grazing_angle = camera.grazing_angle
    noise = _DepthNoise(
        sigma=f32(camera.noise * parameters.noise_scale * noise_gain),
        edge_dropout=f32(camera.edge_dropout),
        max_slopes=_compute_max_slopes(
            round(grazing_angle - parameters.grazing_reduction) if grazing_angle < 90 else 180
        ),
    )
    focal_lengths = float(camera.fx), float(camera.fy)
    offsets = [
        sample_row_offsets(seed, stream, len(depth))
        for stream in (DEPTH_STREAM, DROPOUT_STREAM, GRAZING_STREAM)
    ]
    noisy, valid_mask = _add_depth_noise(
        depth, focal_lengths, *noise, *get_noise_tables(), *offsets
    )
    if len(weights) > 1:
        noisy = smooth_depth(noisy, depth, weights)
    if camera.baseline:
        valid_mask &= find_matched_pixels(depth, camera)
    if camera.flying_pixels:
        noisy += sample_flying_offsets(
            depth, camera.flying_pixels, np.random.default_rng([seed, 1])
        )
    quantization = _Quantization(
        step=f32(camera.quantisation),
        units_per_metre=f32(camera.depth_scale),
        near=f32(camera.near),
        far=f32(camera.far),
    )
    return _quantize_depth(noisy, valid_mask, quantization)


@functools.lru_cache(maxsize=256)
def _compute_max_slopes(grazing_degrees: float) -> Array:
    angles = np.radians(grazing_degrees) + _GRAZING_BAND * np.linspace(-0.5, 0.5, 256)
    return np.where(angles < np.pi / 2, np.tan(angles.clip(0)) ** 2, np.inf).astype(f32)


@kernel
def _apply_range(depth: Array, near: float, far: float) -> Array:
    """Return a copy of `depth` that is 0 outside the range from `near` to `far`."""
    readings = np.empty(depth.shape, f32)
    for row in range(len(depth)):
        for column in range(depth.shape[1]):
            z = depth[row, column]
            readings[row, column] = z if (z >= f32(near)) & (z <= f32(far)) else 0
    return readings


@kernel
def _add_depth_noise(
    depth: Array,
    focal_lengths: tuple[float, float],
    sigma: Float,
    edge_dropout: Float,
    max_slopes: Array,
    normals: Array,
    uniforms: Array,
    normal_offsets: Array,
    dropout_offsets: Array,
    grazing_offsets: Array,
) -> tuple[Array, Array]:
    """Add axial noise, and drop pixels at depth edges and, in blocks of 4 × 4, at grazing angles.

    Returns:
        depth: (H, W) float32 in metres.
        valid_mask: (H, W) bool.
    """
    height, width = depth.shape
    noisy = np.empty_like(depth)
    valid_mask = np.empty(depth.shape, np.bool_)
    slopes = np.empty(width, f32)
    jumps = np.empty(width, f32)
    slope_limits = np.empty(width + 4, f32)
    for row in range(height):
        if row % 4 == 0:
            offset = grazing_offsets[row]
            for block in range(width // 4 + 1):
                limit = max_slopes[int(uniforms[offset + block] * f32(256))]
                for i in range(4):
                    slope_limits[4 * block + i] = limit
        _compute_row_gradients(depth, row, focal_lengths, slopes, jumps)
        normal_offset = normal_offsets[row]
        uniform_offset = dropout_offsets[row]
        for column in range(width):
            z = min(depth[row, column], f32(_MAX_DEPTH))
            pixel_sigma = sigma * z * z * (f32(1) + f32(0.05) * min(slopes[column], f32(12)))
            noisy[row, column] = z + normals[normal_offset + column] * min(
                pixel_sigma, f32(0.1) * z
            )
        for column in range(width):
            is_edge = jumps[column] > f32(EDGE_THRESHOLD) * depth[row, column]
            is_dropped = is_edge & (uniforms[uniform_offset + column] < edge_dropout)
            valid_mask[row, column] = (slopes[column] <= slope_limits[column]) & ~is_dropped
    return noisy, valid_mask


@kernel
def _quantize_depth(image: Array, valid_mask: Array, quantization: _Quantization) -> Array:
    """Round `image` in place to disparity levels and depth units, and zero its invalid pixels."""
    step, units_per_metre, near, far = quantization
    depth = image.reshape(-1)
    is_valid = valid_mask.reshape(-1)
    for i in range(len(depth)):
        quantized = f32(1) / (np.rint(f32(1) / (depth[i] * step)) * step)
        z = np.rint((quantized if step > 0 else depth[i]) * units_per_metre) / units_per_metre
        depth[i] = z if is_valid[i] & (z >= near) & (z <= far) else 0
    return image


@kernel
def _shade_infrared(
    depth: Array,
    red: Array,
    focal_lengths: tuple[float, float],
    speckle: Float,
    normals: Array,
    row_offsets: Array,
) -> Array:
    infrared = np.empty_like(depth)
    slopes, jumps = np.empty((2, depth.shape[1]), f32)
    for row in range(len(depth)):
        _compute_row_gradients(depth, row, focal_lengths, slopes, jumps)
        depth_row = depth[row]
        red_row = red[row]
        output_row = infrared[row]
        samples = normals[row_offsets[row] :]
        for column in range(len(depth_row)):
            z = depth_row[column]
            cosine = f32(1) / np.sqrt(f32(1) + slopes[column])
            reflectance = f32(0.35) + f32(0.5 / 255) * f32(red_row[column])
            level = reflectance * (f32(0.3) + f32(0.7) * cosine)
            falloff = f32(0.64) / (z * z)  # 1 at a range of 0.8 m
            level *= falloff * (f32(1) + speckle * samples[column])
            output_row[column] = min(level, f32(1)) if z < f32(np.inf) else 0
    return infrared


@kernel
def _compute_row_gradients(
    depth: Array, row: int, focal_lengths: tuple[float, float], slopes: Array, jumps: Array
) -> None:
    """Fill the (W,) outputs `slopes` and `jumps` for one row of `depth`.

    `slopes` is the squared tangent of the angle of incidence. `jumps` is the largest depth
    difference to an adjacent pixel, in metres.
    """
    centre = depth[row][1:-1]
    above = depth[max(row - 1, 0)][1:-1]
    below = depth[min(row + 1, len(depth) - 1)][1:-1]
    left = depth[row][:-2]
    right = depth[row][2:]
    interior_slopes = slopes[1:-1]
    interior_jumps = jumps[1:-1]
    for i in range(len(centre)):
        z = min(centre[i], f32(_MAX_DEPTH))
        step_x, jump_x = _sort_differences(z, left[i], right[i])
        step_y, jump_y = _sort_differences(z, above[i], below[i])
        gradient_x = step_x * f32(focal_lengths[0])
        gradient_y = step_y * f32(focal_lengths[1])
        interior_slopes[i] = (gradient_x * gradient_x + gradient_y * gradient_y) / (z * z)
        interior_jumps[i] = max(jump_x, jump_y)
    for output in (slopes, jumps):
        output[0] = output[1] if len(centre) else 0
        output[-1] = output[-2] if len(centre) else 0


@inline
def _sort_differences(depth: Float, before: Float, after: Float) -> tuple[Float, Float]:
    """Return the depth differences to two neighbours. The smaller lies within the surface."""
    a = min(abs(before - depth), f32(1))
    b = min(abs(after - depth), f32(1))
    return min(a, b), max(a, b)
