"""Decoding of every encoding and compression of ROS image messages."""

import io
import struct
import zlib
from compression import zstd

import cv2
import numpy as np
import pytest
from helpers.ros_bags import make_compressed_image, make_image
from PIL import Image

from orec_sim.clouds.io.ros.images import decode_color, decode_depth

RGB = np.broadcast_to(np.uint8([200, 90, 30]), (8, 12, 3))
RGBA = np.dstack([RGB, np.zeros((8, 12), np.uint8)])
# The colour of RGB in YCbCr, by ITU-R BT.601.
LUMA = 116
BLUE_CHROMA = 85
RED_CHROMA = 179
VALID_MASK = np.random.default_rng(0).integers(0, 2, (8, 12))
DEPTH = (VALID_MASK * np.arange(96).reshape(8, 12) * 600).astype(np.uint16)


def make_mosaic(pattern):
    tile = np.uint8([RGB[0, 0, "rgb".index(letter)] for letter in pattern]).reshape(2, 2)
    return np.tile(tile, (4, 6))


def encode_file(pixels, file_format="png"):
    buffer = io.BytesIO()
    Image.fromarray(np.ascontiguousarray(pixels)).save(buffer, file_format)
    return buffer.getvalue()


def make_planar_image(encoding, chroma, chroma_row_count, **fields):
    chroma_rows = np.tile(np.uint8(chroma), (chroma_row_count, 6))
    planes = np.vstack([np.full((8, 12), LUMA, np.uint8), chroma_rows])
    return make_image(planes, encoding, **{"height": 8} | fields)


def make_zstd_image(image, compress):
    encoding = image.encoding.encode()
    fields = (image.height, image.width, image.is_bigendian, image.step, len(encoding))
    data = struct.pack("<IIBII", *fields) + encoding + compress(image.data.tobytes())
    return make_compressed_image(data, "zstd")


def make_packed_yuv(encoding, values):
    return make_image(np.tile(np.uint8(values), (8, 6)).reshape(8, 12, 2), encoding, padding=4)


COLOR_MESSAGES = {
    "rgb8 padded": make_image(RGB, "rgb8", padding=5),
    "bgr8": make_image(RGB[..., ::-1], "bgr8"),
    "rgba8": make_image(RGBA, "rgba8"),
    "bgra8": make_image(RGBA[..., [2, 1, 0, 3]], "bgra8"),
    "8UC3": make_image(RGB[..., ::-1], "8UC3"),
    "8UC4": make_image(RGBA[..., [2, 1, 0, 3]], "8UC4"),
    "rgb16 big-endian": make_image((RGB * np.uint16(256)).astype(">u2"), "rgb16"),
    "bgra16": make_image(RGBA[..., [2, 1, 0, 3]] * np.uint16(257), "bgra16"),
    **{
        pattern: make_image(make_mosaic(pattern), f"bayer_{pattern}8")
        for pattern in ("rggb", "bggr", "gbrg", "grbg")
    },
    "bayer 16": make_image(make_mosaic("grbg") * np.uint16(257), "bayer_grbg16", padding=2),
    **{
        encoding: make_packed_yuv(encoding, [BLUE_CHROMA, LUMA, RED_CHROMA, LUMA])
        for encoding in ("uyvy", "yuv422")
    },
    **{
        encoding: make_packed_yuv(encoding, [LUMA, BLUE_CHROMA, LUMA, RED_CHROMA])
        for encoding in ("yuyv", "yuv422_yuy2")
    },
    "nv12": make_planar_image("nv12", [BLUE_CHROMA, RED_CHROMA], 4, padding=4),
    "nv12 with chroma in height": make_planar_image(
        "nv12", [BLUE_CHROMA, RED_CHROMA], 4, height=12
    ),
    "nv21": make_planar_image("nv21", [RED_CHROMA, BLUE_CHROMA], 4),
    "nv24": make_planar_image("nv24", [BLUE_CHROMA, RED_CHROMA], 16),
    "jpeg": make_compressed_image(encode_file(RGB, "jpeg"), "jpeg"),
    "yuv as jpeg": make_compressed_image(encode_file(RGB, "jpeg"), "yuv422; jpeg compressed bgr8"),
    "png in rgb order": make_compressed_image(
        encode_file(RGB[..., ::-1]), "bgr8; png compressed rgb8"
    ),
    "png of 16 bits": make_compressed_image(
        cv2.imencode(".png", RGB[..., ::-1] * np.uint16(257))[1], "rgb16; png compressed bgr16"
    ),
    "png of bayer": make_compressed_image(
        encode_file(make_mosaic("rggb")), "bayer_rggb8; png compressed "
    ),
    "zstd": make_zstd_image(make_image(RGB, "rgb8", padding=1), zstd.compress),
    "zstd by zlib": make_zstd_image(make_image(RGB, "rgb8"), zlib.compress),
}


@pytest.mark.parametrize("name", COLOR_MESSAGES)
def test_color_encodings_decode_to_the_same_image(name):
    np.testing.assert_allclose(decode_color(COLOR_MESSAGES[name]).astype(int), RGB, atol=2)


def encode_rvl(pixels):
    """Encode a depth image with run-length and variable-length (RVL) coding."""
    values = pixels.ravel().tolist()
    numbers = []
    previous = 0
    while values:
        zero_count = next((i for i, value in enumerate(values) if value), len(values))
        values = values[zero_count:]
        value_count = [*values, 0].index(0)
        numbers += [zero_count, value_count]
        for value in values[:value_count]:
            numbers.append(2 * abs(value - previous) - (value < previous))
            previous = value
        values = values[value_count:]
    digits = ""
    for number in numbers:
        *low, high = reversed(f"{number:o}")
        digits += "".join(f"{int(digit) + 8:x}" for digit in low) + high
    words = [int(digits[i : i + 8].ljust(8, "0"), 16) for i in range(0, len(digits), 8)]
    return struct.pack(f"<II{len(words)}I", *pixels.shape[::-1], *words)


DEPTH_MESSAGES = {
    "big-endian padded": make_image(DEPTH.astype(">u2"), "16UC1", padding=3),
    "step in pixels": make_image(DEPTH, "mono16", step=12),
    "64FC1": make_image(DEPTH.astype(float), "64FC1"),
    "png": make_compressed_image(encode_file(DEPTH), "16UC1; png compressed "),
    "tiff": make_compressed_image(
        encode_file(np.float32(DEPTH), "tiff"), "32FC1; tiff compressed "
    ),
    "compressedDepth": make_compressed_image(
        bytes(12) + encode_file(DEPTH), "16UC1; compressedDepth"
    ),
    "rvl": make_compressed_image(bytes(12) + encode_rvl(DEPTH), "16UC1; compressedDepth rvl"),
    "zstd": make_zstd_image(make_image(DEPTH, "16UC1"), zstd.compress),
}


@pytest.mark.parametrize("name", DEPTH_MESSAGES)
def test_depth_encodings_are_lossless(name):
    np.testing.assert_array_equal(decode_depth(DEPTH_MESSAGES[name]), DEPTH)


@pytest.mark.parametrize(("codec", "encode"), [("png", encode_file), ("rvl", encode_rvl)])
def test_inverse_depth_is_dequantised(codec, encode):
    depth = np.linspace(0.4, 3, 96).reshape(8, 12)
    scale = 100 * 101
    offset = 1 - 100 * 101 / 10
    quantised = np.uint16(scale / depth + offset) * (DEPTH > 0)
    data = struct.pack("<iff", 0, scale, offset) + encode(quantised)
    decoded = decode_depth(make_compressed_image(data, f"32FC1; compressedDepth {codec}"))
    np.testing.assert_allclose(decoded, depth * (DEPTH > 0), atol=1e-3)


@pytest.mark.parametrize(
    ("data", "image_format", "cause"),
    [
        (bytes(12) + encode_rvl(DEPTH)[:-8], "16UC1; compressedDepth rvl", "truncated"),
        (
            bytes(12) + struct.pack("<III", 2, 2, 0x77 << 24),
            "16UC1; compressedDepth rvl",
            "corrupt",
        ),
        (bytes(12) + struct.pack("<II", 9000, 9000), "16UC1; compressedDepth rvl", "50 million"),
        (encode_file(np.uint8(DEPTH), "jpeg"), "16UC1; jpeg compressed ", "8-bit"),
        (b"\0\0\0\1gB", "h264", "'h264'"),
    ],
    ids=["truncated", "overrun", "too large", "jpeg", "h264"],
)
def test_undecodable_depth_error_names_cause(data, image_format, cause):
    with pytest.raises(ValueError, match=cause):
        decode_depth(make_compressed_image(data, image_format))


def test_decode_depth_rejects_truncated_padded_rows():
    image = make_image(DEPTH, "16UC1", padding=8)
    image.data = image.data[:-20]
    with pytest.raises(ValueError, match="expected 8 rows of 32"):
        decode_depth(image)
