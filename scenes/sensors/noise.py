"""The noise parameters of a scene, and the random samples from which a sensor's noise is read.

Each row of an image reads a precomputed table, at a random offset.
"""

import functools
from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from orec_sim.contracts import Array
from orec_sim.utils.jit import Int, inline, kernel

_TABLE_OFFSET_COUNT = 1 << 14
_MAX_ROW_LENGTH = 3 * 8192  # values

# Independent random streams of one seed.
DEPTH_STREAM = 0
COLOR_STREAM = 1
INFRARED_STREAM = 2
DILATION_STREAM = 3
DROPOUT_STREAM = 4
GRAZING_STREAM = 5
_STREAM_COUNT = 6


class NoiseParameters(NamedTuple):
    """The sensor parameters that vary between scenes. `Camera` holds the constant ones."""

    color_gains: Array = np.ones(3)  # of red, green and blue
    color_offset: Array = np.zeros(2)  # (x, y) misregistration, in units of `Camera.bleeding`
    edge_dilation: float = 0.0  # of foreground objects, as a fraction of the camera's maximum
    noise_scale: float = 1.0  # multiplies `Camera.noise`, as dark or specular surfaces do
    grazing_reduction: float = 0.0  # degrees subtracted from `Camera.grazing_angle`, likewise
    saturation_gain: float = 1.0  # multiplies each channel's difference from the pixel's mean


class NoiseTables(NamedTuple):
    """Random samples, enough for the longest row at any offset."""

    normal: Array  # float32 standard normal samples
    uniform: Array  # float32 samples from [0, 1)


@functools.cache
def get_noise_tables() -> NoiseTables:
    """Return the tables, which are the same in every process."""
    rng = np.random.default_rng(0)
    length = _TABLE_OFFSET_COUNT + _MAX_ROW_LENGTH
    return NoiseTables(normal=rng.standard_normal(length, f32), uniform=rng.random(length, f32))


@kernel
def sample_row_offsets(seed: int, stream_index: int, row_count: int) -> Array:
    """Return the (`row_count`,) offset at which each row of an image reads a noise table."""
    offsets = np.empty(row_count, np.int64)
    for row in range(row_count):
        bits = _hash32(_hash32(seed) + _STREAM_COUNT * row + stream_index) ^ _hash32(seed >> 32)
        offsets[row] = np.int64(bits & _TABLE_OFFSET_COUNT - 1)
    return offsets


@inline
def _hash32(value: Int) -> Int:
    """Apply Chris Wellons's 32-bit integer hash, which is far faster than NumPy's generators."""
    bits = np.uint32(value)
    bits = np.uint32(np.uint32(bits ^ bits >> np.uint32(16)) * np.uint32(0x7FEB352D))
    bits = np.uint32(np.uint32(bits ^ bits >> np.uint32(15)) * np.uint32(0x846CA68B))
    return np.uint32(bits ^ bits >> np.uint32(16))
