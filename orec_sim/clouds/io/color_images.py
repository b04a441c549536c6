"""Read a colour image that has no depth image, as a view without points."""

import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from orec_sim.clouds.io.depth_images import read_pixels, to_rgb8
from orec_sim.clouds.io.image_files import IMAGE_SUFFIXES, get_directory_role
from orec_sim.clouds.io.tables import RawCloud
from orec_sim.contracts import Array

BACKGROUND_LEVEL = 127  # gray, so that both black and white objects are visible
_MAX_SIDE = 448  # pixels; twice the input of most networks
_OTHER_IMAGE_WORD = re.compile(r"(?<![a-z])(depth|mask)(s|crop)?(?![a-z])")


def has_color_image_name(file_name: str, directory_role: str) -> bool:
    """Return whether a file is an image that is named as neither a depth image nor a mask."""
    name = file_name.lower()
    is_other = _OTHER_IMAGE_WORD.search(name) or _OTHER_IMAGE_WORD.fullmatch(directory_role)
    return name.endswith(IMAGE_SUFFIXES) and not is_other


def select_color_images(directory: Path, names: Iterable[str]) -> list[str]:
    """Return the `names` in `directory` for which `has_color_image_name` holds."""
    role = get_directory_role(directory)
    return [name for name in names if has_color_image_name(name, role)]


def read_color_image(path: Path) -> RawCloud | None:
    """Read an image as its EXIF orientation says. Return None if it may hold depths.

    Raises:
        ValueError: The file is unreadable or too large.
    """
    if not has_color_image_name(path.name, get_directory_role(path.parent)):
        return None
    pixels = read_pixels(path, apply_orientation=True)
    is_depth = pixels.ndim == 2 and pixels.dtype.itemsize > 1
    return None if is_depth else cloud_from_color_image(pixels)


def cloud_from_color_image(pixels: Array) -> RawCloud:
    """Convert (H, W) or (H, W, channels) `pixels` to RGB of bounded size, on a gray background."""
    from PIL import Image

    pixels = pixels * np.uint8(255) if pixels.dtype == bool else pixels
    image = Image.fromarray(np.ascontiguousarray(to_rgb8(pixels)))
    if pixels.shape[2:] in ((2,), (4,)):
        background = Image.new("RGB", image.size, (BACKGROUND_LEVEL,) * 3)
        image = Image.composite(image, background, Image.fromarray(pixels[..., -1]))
    image.thumbnail((_MAX_SIDE, _MAX_SIDE))
    return RawCloud(points=np.empty((0, 3), np.float32), image=np.array(image))
