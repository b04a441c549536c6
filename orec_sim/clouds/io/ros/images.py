"""Decode Image and CompressedImage messages, as sensor_msgs and image_transport define them."""

import io
import re
import struct
import zlib
from compression import zstd
from typing import Any, NamedTuple

import numpy as np

from orec_sim.clouds.geometry.projection import check_pixel_count
from orec_sim.clouds.io.depth_images import to_rgb8
from orec_sim.clouds.io.ros.rvl import decode_rvl
from orec_sim.contracts import Array

_COLOR_ENCODING = re.compile(r"(rgba?|bgra?|mono|bayer_(?:rggb|bggr|gbrg|grbg))(8|16)")
_OPENCV_ENCODING = re.compile(r"(8|16|32|64)([usf])c([1-4]?)")
# The suffixes of OpenCV's conversion codes.
_PACKED_YUV = {"uyvy": "UYVY", "yuv422": "UYVY", "yuyv": "YUY2", "yuv422_yuy2": "YUY2"}
_PLANAR_YUV = ("nv12", "nv21", "nv24")
_DEPTH_HEADER = struct.Struct("<iff")  # of compressedDepth: a format, and two quantisation terms
_ZSTD_HEADER = struct.Struct("<IIBII")  # height, width, is_bigendian, step, the encoding's length
_MAX_BYTES_PER_PIXEL = 32


class DecodedImage(NamedTuple):
    """Holds a message's pixels, in native byte order."""

    pixels: Array  # (height, width), or (height, width, 3) in the order red, green, blue
    encoding: str  # in lower case, as it was before any compression


class _RawImage(NamedTuple):
    """Holds the fields of an Image message."""

    height: int
    width: int
    is_bigendian: bool
    step: int
    encoding: str
    data: bytes


def is_image_message(source: Any) -> bool:
    """Return whether `source` is an Image or a CompressedImage, of rclpy, rospy or rosbags."""
    is_message = hasattr(source, "header") and hasattr(source, "data")
    return is_message and (hasattr(source, "encoding") or hasattr(source, "format"))


def decode_image(message: Any) -> DecodedImage:
    """Decode an Image or a CompressedImage.

    Raises:
        ValueError: The encoding is unknown, the data is corrupt, or the image is too large.
    """
    if not hasattr(message, "format"):
        return _decode_raw(message)
    data = np.frombuffer(message.data, np.uint8)
    encoding, _, transport = message.format.lower().rpartition(";")
    try:
        if "compresseddepth" in transport:
            return _decode_compressed_depth(data, encoding.strip(), "rvl" in transport)
        if transport.strip() == "zstd":
            return _decode_raw(_decompress_zstd(data))
        return _decode_compressed(data, encoding.strip(), transport)
    except (OSError, ValueError, struct.error, zlib.error, zstd.ZstdError) as error:
        raise ValueError(f"cannot decode an image of format {message.format!r}: {error}") from None


def decode_depth(message: Any) -> Array:
    """Return the (height, width) stored values of a depth image's message.

    Raises:
        ValueError: It is undecodable, has several channels, or has only 8 bits.
    """
    pixels, encoding = decode_image(message)
    if pixels.ndim != 2 or pixels.itemsize < 2:
        description = repr(getattr(message, "format", encoding))
        channels = "one channel" if pixels.ndim == 2 else "several channels"
        raise ValueError(
            f"the depth image of format {description} is {8 * pixels.itemsize}-bit with "
            f"{channels}; expected one 16-bit or floating-point channel. Record depth with the "
            "compressedDepth transport"
        )
    return pixels


def decode_color(message: Any) -> Array:
    """Return the (height, width, 3) uint8 red, green and blue of an image's message."""
    return np.ascontiguousarray(to_rgb8(decode_image(message).pixels))


def unpack_rows(data: Any, row_count: int, row_size: int, step: int) -> Array:
    """Return (row_count, row_size) bytes, without the padding that `step` adds to each row.

    Raises:
        ValueError: `data` is too short.
    """
    buffer = np.frombuffer(data, np.uint8)
    if step < row_size or len(buffer) == row_count * row_size:  # some publishers misstate it
        step = row_size
    if len(buffer) < step * (row_count - 1) + row_size:
        raise ValueError(
            f"a message has {len(buffer)} bytes of data; expected {row_count} rows of {step}"
        )
    return np.ascontiguousarray(np.ndarray((row_count, row_size), np.uint8, buffer, 0, (step, 1)))


def _decode_raw(image: Any) -> DecodedImage:
    check_pixel_count(image.width, image.height)
    if not image.width * image.height:
        raise ValueError(f"an image is empty: its size is {image.width}x{image.height}")
    encoding = image.encoding.lower()
    if encoding in _PLANAR_YUV:
        return DecodedImage(pixels=_decode_planar_yuv(image, encoding), encoding=encoding)
    dtype, channel_count = _parse_encoding(encoding)
    row_size = image.width * channel_count * dtype.itemsize
    rows = unpack_rows(image.data, image.height, row_size, image.step)
    values = rows.view(dtype.newbyteorder(">" if image.is_bigendian else "<")).astype(dtype)
    pixels = values.reshape(image.height, image.width, channel_count)
    return DecodedImage(pixels=_convert_channels(pixels, encoding), encoding=encoding)


def _parse_encoding(encoding: str) -> tuple[np.dtype, int]:
    """Return the type and the number of an encoding's channels."""
    if encoding in _PACKED_YUV:
        return np.dtype(np.uint8), 2
    if match := _COLOR_ENCODING.fullmatch(encoding):
        channel_count = len(match[1]) if match[1].startswith(("rgb", "bgr")) else 1
        return np.dtype(f"uint{match[2]}"), channel_count
    match = _OPENCV_ENCODING.fullmatch(encoding)
    if match and not encoding.startswith("8f"):
        kind = {"u": "uint", "s": "int", "f": "float"}[match[2]]
        return np.dtype(kind + match[1]), int(match[3] or 1)
    raise ValueError(f"the encoding {encoding!r} is not one that sensor_msgs defines")


def _convert_channels(pixels: Array, encoding: str) -> Array:
    """Convert (height, width, channels) in an encoding to one channel or to red, green and blue."""
    import cv2

    channel_count = pixels.shape[2]
    if channel_count == 2:
        if encoding not in _PACKED_YUV or pixels.shape[1] % 2:
            raise ValueError(f"{encoding} of width {pixels.shape[1]} is neither colour nor depth")
        return cv2.cvtColor(pixels, getattr(cv2, f"COLOR_YUV2RGB_{_PACKED_YUV[encoding]}"))
    if channel_count > 2:  # OpenCV's types, such as 8UC3, have its order of blue, green, red
        return pixels[..., :3] if encoding.startswith("rgb") else pixels[..., 2::-1]
    if encoding.startswith("bayer_"):
        pattern = encoding.removeprefix("bayer_")[:4].upper()
        return cv2.cvtColor(pixels, getattr(cv2, f"COLOR_Bayer{pattern}2RGB"))
    return pixels[..., 0]


def _decode_planar_yuv(image: Any, encoding: str) -> Array:
    """Convert a plane of luma, followed by a plane of interleaved chroma, to red, green, blue."""
    import cv2

    height = image.height
    width = image.width
    if encoding == "nv24":
        step = len(image.data) // (3 * height)  # of the luma; a row of chroma is twice as long
        buffer = np.frombuffer(image.data, np.uint8)
        luma = unpack_rows(buffer[: step * height], height, width, step)
        chroma = unpack_rows(buffer[step * height :], height, 2 * width, 2 * step)
        # OpenCV has no 4:4:4 video conversion, so each pixel becomes a 4:2:2 pair of its own.
        pairs = np.stack([luma.repeat(2, axis=1), chroma], axis=2)
        return cv2.cvtColor(pairs, cv2.COLOR_YUV2RGB_YUY2)[:, ::2]
    # Some publishers count the rows of chroma in `height`, or their bytes in `step`.
    step = width if len(image.data) == width * height * 3 // 2 else max(image.step, width)
    row_count = height if len(image.data) == step * height else height * 3 // 2
    if width % 2 or row_count % 3:
        raise ValueError(f"an {encoding} image is {width}x{height}; expected even sides")
    planes = unpack_rows(image.data, row_count, width, step)
    return cv2.cvtColor(planes, getattr(cv2, f"COLOR_YUV2RGB_{encoding.upper()}"))


def _decode_file(data: Array) -> Array:
    """Return the pixels of a PNG, JPEG or TIFF file, with colour in the order blue, green, red."""
    import cv2
    from PIL import Image, UnidentifiedImageError

    try:
        with Image.open(io.BytesIO(data.tobytes())) as header:
            check_pixel_count(header.width, header.height)
    except UnidentifiedImageError:
        raise ValueError("it is no PNG, JPEG or TIFF image") from None
    except Image.DecompressionBombError as error:
        raise ValueError(str(error)) from None
    pixels = cv2.imdecode(data, cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise ValueError("it is truncated or corrupt")
    return pixels


def _decode_compressed(data: Array, encoding: str, transport: str) -> DecodedImage:
    pixels = np.atleast_3d(_decode_file(data))
    if pixels.shape[2] == 1:  # a Bayer mosaic is compressed as it is
        encoding = encoding or (f"mono{8 * pixels.itemsize}" if pixels.itemsize < 4 else "32fc1")
        return DecodedImage(pixels=_convert_channels(pixels, encoding), encoding=encoding)
    # The format ends in the order of the channels that OpenCV's encoder was given.
    order = "rgb" if "compressed rgb" in transport else "bgr"
    return DecodedImage(pixels=_convert_channels(pixels, order), encoding=encoding or "bgr8")


def _decode_compressed_depth(data: Array, encoding: str, is_rvl: bool) -> DecodedImage:
    _, scale, offset = _DEPTH_HEADER.unpack_from(data)
    body = data[_DEPTH_HEADER.size :]
    pixels = decode_rvl(body) if is_rvl else _decode_file(body)
    if encoding.startswith("32f"):  # quantised inverse depths
        inverse_depth = pixels.astype(np.float32) - np.float32(offset)
        is_valid = (pixels > 0) & (inverse_depth > 0)
        pixels = np.divide(scale, inverse_depth, np.zeros_like(inverse_depth), where=is_valid)
    return DecodedImage(pixels=pixels, encoding=encoding or "16uc1")


def _decompress_zstd(data: Array) -> _RawImage:
    height, width, is_bigendian, step, encoding_size = _ZSTD_HEADER.unpack_from(data)
    check_pixel_count(width, height)
    body_offset = _ZSTD_HEADER.size + encoding_size
    body = data[body_offset:].tobytes()
    # Despite its name, this transport compressed with zlib before it moved to Zstandard.
    is_zstd = body.startswith(b"\x28\xb5\x2f\xfd")
    decompressor = zstd.ZstdDecompressor() if is_zstd else zlib.decompressobj(zlib.MAX_WBITS | 32)
    return _RawImage(
        height=height,
        width=width,
        is_bigendian=bool(is_bigendian),
        step=step,
        encoding=data[_ZSTD_HEADER.size : body_offset].tobytes().decode(),
        data=decompressor.decompress(body, _MAX_BYTES_PER_PIXEL * width * height + 1),
    )
