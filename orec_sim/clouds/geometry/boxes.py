"""Bounding boxes in an image, each given as (left, top, right, bottom) in pixels."""

import numpy as np

from orec_sim.contracts import Array

CORRECT_BOX_COLOR = "#0050ff"  # the outline of a correct detection
WRONG_BOX_COLOR = "#ff7a00"  # the outline of a false alarm


def compute_iou(boxes: Array, other_boxes: Array) -> Array:
    """Return the (n, m) intersection over union of (n, 4) `boxes` and (m, 4) `other_boxes`."""
    first = boxes.reshape(-1, 1, 4)
    second = other_boxes.reshape(1, -1, 4)
    top_left = np.maximum(first[..., :2], second[..., :2])
    bottom_right = np.minimum(first[..., 2:], second[..., 2:])
    intersection = (bottom_right - top_left).clip(0).prod(axis=-1)
    return intersection / (compute_box_areas(first) + compute_box_areas(second) - intersection)


def compute_box_areas(boxes: Array) -> Array:
    """Return the areas of (..., 4) `boxes`, in pixels."""
    return (boxes[..., 2:] - boxes[..., :2]).prod(axis=-1)


def compute_bounding_box(mask: Array) -> Array:
    """Return the (4,) bounding box of an (H, W) `mask`, which must have a non-zero pixel."""
    rows = np.flatnonzero(mask.any(axis=1))
    columns = np.flatnonzero(mask.any(axis=0))
    return np.array([columns[0], rows[0], columns[-1] + 1, rows[-1] + 1])


def draw_boxes(color: Array, boxes: Array) -> Array:
    """Return a copy of the (H, W, 3) image `color` with the (n, 4) `boxes` drawn on it."""
    from PIL import Image, ImageDraw

    image = Image.fromarray(color)
    for box in boxes.tolist():
        ImageDraw.Draw(image).rectangle(box, outline=CORRECT_BOX_COLOR, width=4)
    return np.asarray(image)
