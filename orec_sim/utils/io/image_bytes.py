"""Encoding of images as file contents and as data URLs."""

import base64
import io
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from PIL.Image import Image


def encode_image(image: Image, image_format: str = "png", **options: int) -> bytes:
    """Encode `image` in one of Pillow's formats, with the `options` of its encoder."""
    buffer = io.BytesIO()
    image.save(buffer, image_format, **options)
    return buffer.getvalue()


def to_data_url(contents: bytes) -> str:
    """Return a base64 data URL for the `contents` of a PNG or JPEG file."""
    image_format = "png" if contents.startswith(b"\x89PNG") else "jpeg"
    return f"data:image/{image_format};base64,{base64.b64encode(contents).decode()}"
