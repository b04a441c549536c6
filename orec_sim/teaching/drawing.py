"""The data from which the page draws an object: its upright points, its photo and its frame."""

from typing import Any

import numpy as np
from PIL import Image

from orec_sim.clouds.geometry.projection import (
    compute_pixel_box,
    draw_labelled_objects,
    get_source_image,
    project_to_pixels,
)
from orec_sim.clouds.preprocessing.upright import estimate_up_direction, estimate_up_from_table
from orec_sim.contracts import Array, View
from orec_sim.utils.io.image_bytes import encode_image, to_data_url

_MAX_POINTS = 15_000
_MAX_PHOTO_PIXELS = 960  # along each side
_EXTENT_QUANTILES = (0.003, 1 - 0.003)  # the points beyond them may be outliers
_PICK_RADIUS = 0.025  # fraction of the frame's width within which a click finds an object
_HIGHLIGHT_RGBA = (255, 176, 0, 110)
# The initial pitch is interpolated between that for a flat object and that for a tall one.
_HEIGHT_TO_WIDTH_RATIOS = (0.15, 0.6)
_PITCHES_DEGREES = (55, 20)
_MAX_OVERHEAD_SINE = 0.3  # of the angle between the vertical and the direction to the sensor


def serialize_object(view: View, frame: View | None) -> dict[str, Any]:
    """Return an object as JSON values for the page's viewer.

    Args:
        view: The object.
        frame: The frame that contains it, if any.

    Returns:
        `points`, as flattened (right, up, towards the viewer) in millimetres from the centre;
        `colors`, as flattened RGB; the initial `pitch` in radians; `width` and `height` in metres;
        and data URLs of its `photo` or, in a frame, its `highlight`. An image without depth has
        no points, and only its `photo`.
    """
    if view.image is not None:
        return {"points": [], "photo": _encode_photo(view.image)}
    subsample = slice(None, None, len(view.points) // _MAX_POINTS + 1)
    up = estimate_up_direction(view) if frame is None else estimate_up_from_table(view, frame)
    points = view.points[subsample] @ _compute_display_axes(view, up).T
    lower, upper = np.quantile(points, _EXTENT_QUANTILES, axis=0)
    width = _measure_width(points[:, ::2])
    height = float(upper[1] - lower[1])
    pitch = np.interp(height / max(width, 1e-6), _HEIGHT_TO_WIDTH_RATIOS, _PITCHES_DEGREES)
    return {
        "points": np.round(1000 * (points - (lower + upper) / 2), 1).ravel().tolist(),
        "colors": None if view.colors is None else view.colors[subsample].ravel().tolist(),
        "pitch": float(np.radians(pitch)),
        "width": width,
        "height": height,
        "photo": _crop_photo(view) if frame is None else None,
        "highlight": None if frame is None else _draw_highlight(view, frame),
    }


def serialize_frame(frame: View, objects: list[View]) -> dict[str, Any]:
    """Return a frame as JSON values for the page.

    Returns:
        `image`, a data URL, and `boxes`, each object's (left, top, right, bottom) as fractions of
        the image's size.
    """
    image = get_source_image(frame)
    height, width = image.shape
    boxes = [
        (compute_pixel_box(view, image) / (width, height, width, height)).tolist()
        for view in objects
    ]
    return {"image": _encode_photo(draw_labelled_objects(frame, [])), "boxes": boxes}


def pick_object(frame: View, objects: list[View], x: float, y: float) -> int | None:
    """Return the index of the object at a position in the frame's image, or None if none is near.

    The object with the nearest pixel wins, so that a hole in the depth image can be clicked too.

    Args:
        frame: The whole frame.
        objects: The objects found in it.
        x: The position as a fraction of the image's width, from the left.
        y: The position as a fraction of the image's height, from the top.
    """
    image = get_source_image(frame)
    height, width = image.shape
    pixel = np.floor([[x * width], [y * height]])
    candidates = []
    for index, view in enumerate(objects):
        pixel_distances = np.linalg.norm(project_to_pixels(view, image) - pixel, axis=0)
        nearest = pixel_distances.argmin()
        sensor_distance = np.linalg.norm(view.points[nearest] - frame.sensor_pose[:3, 3])
        candidates.append((pixel_distances[nearest], sensor_distance, index))
    pixel_distance, _, index = min(candidates)
    return index if pixel_distance <= _PICK_RADIUS * width else None


def _draw_highlight(view: View, frame: View) -> str:
    """Return a transparent overlay for the frame's image that tints the pixels of `view`."""
    image = get_source_image(frame)
    height, width = image.shape
    columns, rows = project_to_pixels(view, image)
    overlay = np.zeros((height, width, 4), np.uint8)
    overlay[rows.clip(0, height - 1), columns.clip(0, width - 1)] = _HIGHLIGHT_RGBA
    return to_data_url(encode_image(Image.fromarray(overlay)))


def _compute_display_axes(view: View, up: Array) -> Array:
    """Return the unit vectors right, up and towards the viewer, as the rows of a (3, 3) array.

    The viewer is on the sensor's side. If the sensor is overhead, the object's longest horizontal
    axis points right instead.
    """
    centroid = view.points.mean(axis=0, dtype=float)
    to_sensor = view.sensor_pose[:3, 3] - centroid
    right = np.cross(up, to_sensor)
    if np.linalg.norm(right) <= _MAX_OVERHEAD_SINE * np.linalg.norm(to_sensor):
        offsets = view.points - centroid
        horizontal = offsets - np.outer(offsets @ up, up)
        right = np.linalg.eigh(horizontal.T @ horizontal - np.outer(up, up)).eigenvectors[:, 2]
    right = right / np.linalg.norm(right)
    return np.array([right, up, np.cross(right, up)])


def _measure_width(footprint: Array) -> float:
    """Return the longer side of the minimum-area rectangle around (n, 2) points.

    The maximum extent would instead be the diagonal of a box.
    """
    angles = np.radians(np.arange(0, 180, 5))
    projections = footprint @ [np.cos(angles), np.sin(angles)]
    lower, upper = np.quantile(projections, _EXTENT_QUANTILES, axis=0)
    sides = (upper - lower).reshape(2, -1)  # each column holds two perpendicular extents
    return float(sides[:, sides.prod(axis=0).argmin()].max())


def _crop_photo(view: View) -> str | None:
    """Return a data URL of the colour image around the object, or None if there is none."""
    if view.picture is None or view.picture.color is None:
        return None
    left, top, right, bottom = compute_pixel_box(view, view.picture).tolist()
    margin = max(right - left, bottom - top) // 8 + 1
    rows = slice(max(top - margin, 0), bottom + margin)
    columns = slice(max(left - margin, 0), right + margin)
    crop = view.picture.color[rows, columns]
    return _encode_photo(crop) if crop.size else None


def _encode_photo(pixels: Array) -> str:
    image = Image.fromarray(pixels)
    image.thumbnail((_MAX_PHOTO_PIXELS, _MAX_PHOTO_PIXELS))
    return to_data_url(encode_image(image, "jpeg", quality=90))
