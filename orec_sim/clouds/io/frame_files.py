"""Read a detector's input: images, and the boxes that a user has flagged in them."""

import functools
import json
from pathlib import Path

import numpy as np

from orec_sim.clouds.io.depth_images import (
    depth_to_metres,
    read_pixels,
    resolve_file_camera,
    to_rgb8,
)
from orec_sim.clouds.io.image_files import IMAGE_SUFFIXES, find_image_files
from orec_sim.contracts import Array
from orec_sim.contracts.detection import Frame
from orec_sim.errors import OrecError, WrongSettingError
from orec_sim.utils.names import is_ignored_entry

_MIN_BOX_SIDE = 2  # pixels


def read_frame(path: Path, camera_file: Path | None = None) -> Frame:
    """Read a colour image and, if `camera_file` is given, the depth image beside it.

    Raises:
        OrecError: An image is missing or unreadable, or its size differs from the camera's.
    """
    try:
        # A user measures boxes in an image viewer, which applies the EXIF orientation.
        color = to_rgb8(read_pixels(path, apply_orientation=True))
        if camera_file is None:
            return Frame(color=color)
        depth_file = find_image_files(path).depth
        camera = resolve_file_camera(camera_file, depth_file, color.shape)
        camera.require_size(color.shape)
        stored_depth = None if depth_file == path else read_pixels(depth_file)
        if stored_depth is None or stored_depth.shape != color.shape[:2]:
            raise ValueError("it has no depth image of its size beside it, as in 01_depth.png")
        depth = depth_to_metres(stored_depth, camera)
        if camera.is_distorted:
            height, width = depth.shape
            depth[np.isnan(camera.cropped(0, 0, width, height).get_rays()[..., 0])] = 0
        return Frame(color=color, depth=depth, camera=camera)
    except (OSError, ValueError, WrongSettingError) as error:
        raise OrecError(f"{path}: {getattr(error, 'strerror', None) or error}") from None


def read_flagged_boxes(path: Path, camera_file: Path | None = None) -> list[tuple[Frame, Array]]:
    """Read a JSON Lines file of flagged boxes.

    Returns:
        For each line, its frame and its (left, top, right, bottom) box, clipped to the image.

    Raises:
        OrecError: A line is malformed, an image is unreadable, or there is no box.
    """
    read_cached_frame = functools.cache(lambda file: read_frame(file, camera_file))
    flagged_boxes = []
    lines = path.read_text("utf-8-sig", errors="replace").splitlines()
    for line_number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            entry = json.loads(line)
            frame = read_cached_frame(Path(entry["file"]))
            height, width = frame.color.shape[:2]
            box = np.array(entry["box"], float).reshape(4).clip(0, (width, height, width, height))
            if not (box[2:] - box[:2] >= _MIN_BOX_SIDE).all():
                raise ValueError
        except KeyError, TypeError, ValueError:
            raise OrecError(
                f"{path}, line {line_number}: expected "
                f'{{"file": …, "box": [left, top, right, bottom]}} within the image'
            ) from None
        flagged_boxes.append((frame, box))
    if not flagged_boxes:
        raise OrecError(f"{path} flags no box")
    return flagged_boxes


def read_frames(directory: Path) -> list[Frame]:
    """Read the colour images in `directory`, sorted by name.

    Raises:
        OrecError: There is none, or one is unreadable.
    """
    files = [
        file
        for file in sorted(directory.iterdir())
        if file.suffix.lower() in IMAGE_SUFFIXES and not is_ignored_entry(file.name)
    ]
    if not files:
        raise OrecError(f"{directory}: found no images ({', '.join(IMAGE_SUFFIXES)})")
    return [read_frame(file) for file in files]
