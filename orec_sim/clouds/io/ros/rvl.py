"""Decode RVL, the lossless depth compression of ROS's compressedDepth transport.

The stream is little-endian 32-bit words, read in nibbles from the most significant. Each number
has three bits a nibble, least significant first, and the fourth bit says that another follows. Runs
of zeros alternate with runs of zigzag-coded differences between consecutive non-zero pixels.
"""

import struct

import numpy as np

from orec_sim.clouds.geometry.projection import check_pixel_count
from orec_sim.contracts import Array
from orec_sim.utils.jit import inline, kernel

_HEADER = struct.Struct("<II")  # width, height


def decode_rvl(data: Array) -> Array:
    """Return the (height, width) uint16 image of a size header and an RVL stream, given as bytes.

    Raises:
        ValueError: The stream is truncated or corrupt, or the image is too large.
    """
    if len(data) < _HEADER.size:
        raise ValueError(f"an RVL image has {len(data)} bytes; its header needs {_HEADER.size}")
    width, height = _HEADER.unpack_from(data)
    check_pixel_count(width, height)
    stream = data[_HEADER.size :]
    words = stream[: len(stream) // 4 * 4].copy().view("<u4")
    pixels = np.zeros(width * height, np.uint16)
    if not _decode_runs(words, pixels):
        raise ValueError(f"the RVL stream of a {width}x{height} image is truncated or corrupt")
    return pixels.reshape(height, width)


@inline
def _read_number(words: Array, position: int) -> tuple[int, int]:
    """Return the number at a nibble position, or -1 if it is invalid, and the next position."""
    number = 0
    for shift in range(0, 33, 3):
        if position >= 8 * len(words):
            break
        nibble = (np.int64(words[position >> 3]) >> (28 - 4 * (position & 7))) & 15
        position += 1
        number |= int(nibble & 7) << shift
        if nibble < 8:
            return number, position
    return -1, position


@kernel
def _decode_runs(words: Array, pixels: Array) -> bool:
    position = 0
    index = 0
    value = 0
    while index < len(pixels):
        zero_count, position = _read_number(words, position)
        value_count, position = _read_number(words, position)
        index += zero_count
        if zero_count < 0 or value_count < 0 or index + value_count > len(pixels):
            return False
        for _ in range(value_count):
            zigzag, position = _read_number(words, position)
            if zigzag < 0:
                return False
            value = (value + ((zigzag >> 1) ^ -(zigzag & 1))) & 0xFFFF
            pixels[index] = value
            index += 1
    return True
