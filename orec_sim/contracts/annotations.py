"""Frames with their ground truth, and the meshes of their objects, for writing a data set."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from orec_sim.contracts.detection import Frame
from orec_sim.contracts.views import Array


class Annotation(NamedTuple):
    """The ground truth of one object in one frame."""

    category: str
    instance: str
    pose: Array  # (4, 4), from mesh coordinates to world coordinates
    visible: Array  # (height, width) bool, the pixels in which it is visible
    silhouette: Array  # (height, width) bool, including its occluded pixels
    # (n, 2) columns and rows of the silhouette's pixels outside the image, within one image size
    truncated_pixels: Array = np.empty((0, 2), int)


class AnnotatedFrame(NamedTuple):
    """A camera frame, and the ground truth of each object in it."""

    split: Literal["train", "test"]  # no object appears in both
    frame: Frame  # with its depth, and an `orec_sim.Camera`
    camera_pose: Array  # (4, 4), from camera coordinates to world coordinates
    objects: Sequence[Annotation]


class Mesh(NamedTuple):
    """A textured triangle mesh."""

    vertices: Array  # (n, 3) metres, z up
    faces: Array  # (m, 3) vertex indices
    uv: Array  # (n, 2); (0, 0) is the texture's lower left
    texture: Array  # (height, width, 3) uint8
    file: str | None = None  # the path that it was read from
