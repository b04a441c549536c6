"""The models of the built-in furniture. Each has the centre of its base at the origin."""

import functools
import itertools
from typing import NamedTuple

import numpy as np

from orec_sim.contracts import Array

from ..objects.model import Model, Submesh
from ..objects.modelling import create_box_surface
from .furniture import Color

Size = tuple[float, float, float]  # metres along x, y and z

_SHELF_COLOR = (200, 170, 125)
_BIN_COLOR = (60, 95, 160)
# Lengths in metres.
SHELF_SIZE = (0.4, 1.2, 1.6)
BIN_SIZE = (0.4, 0.6, 0.17)
_BOARD_THICKNESS = 0.018
_BACK_THICKNESS = 0.006
_PLINTH_HEIGHT = 0.06
_COMPARTMENT_HEIGHT = 0.4  # by default, approximately
_BIN_THICKNESS = 0.006
_BIN_RIM_WIDTH = 0.018
_BIN_DRAFT = 0.08  # the inset of a wall at the bottom, as a fraction of its height


class FurnitureModel(NamedTuple):
    """A model, with the heights in metres of the surfaces on which objects can stand."""

    model: Model
    levels: tuple[float, ...]


@functools.lru_cache(maxsize=16)
def create_shelf(size: Size, compartments: int | None = None) -> FurnitureModel:
    """Create a shelf unit that is open towards negative x.

    Args:
        size: Its depth, width and height.
        compartments: The number of compartments above each other. By default each is 0.4 m high.
    """
    depth, width, height = size
    compartments = compartments or max(round(height / _COMPARTMENT_HEIGHT), 1)
    thickness = min(_BOARD_THICKNESS, 0.05 * min(depth, width, height / compartments))
    back_x = depth / 2 - min(_BACK_THICKNESS, thickness)
    inner_y = width / 2 - thickness
    levels = np.linspace(min(_PLINTH_HEIGHT, 0.05 * height), height, compartments + 1)
    bottoms = [0, *(levels[1:] - thickness)]
    boxes = [
        ((back_x, -inner_y, 0), (depth / 2, inner_y, height)),
        ((-depth / 2, -width / 2, 0), (depth / 2, -inner_y, height)),
        ((-depth / 2, inner_y, 0), (depth / 2, width / 2, height)),
        *(
            ((-depth / 2, -inner_y, bottom), (back_x, inner_y, top))
            for bottom, top in zip(bottoms, levels, strict=True)
        ),
    ]
    submeshes = [_create_box(np.array(low), np.array(high), _SHELF_COLOR) for low, high in boxes]
    model = Model(submeshes, category="shelf", name="shelf", collision="parts")
    return FurnitureModel(model=model, levels=tuple(levels.tolist()))


@functools.lru_cache(maxsize=16)
def create_bin(size: Size) -> FurnitureModel:
    """Create an open tote of the outer `size`, with a rim and walls that slope outwards."""
    height = size[2]
    thickness = min(_BIN_THICKNESS, 0.1 * min(size))
    rim_width = min(_BIN_RIM_WIDTH, 0.15 * min(size))
    outer = np.array(size[:2]) / 2
    inner = outer - rim_width
    submeshes = [
        _create_box(np.append(-inner, 0), np.append(inner, thickness), _BIN_COLOR),
        *_create_frame(inner, inner + thickness, (0, height - rim_width)),
        *_create_frame(inner, outer, (height - rim_width, height)),
    ]
    inset = min(_BIN_DRAFT * height, 0.2 * inner.min())
    for submesh in submeshes:
        submesh.vertices[:, :2] *= 1 - inset / inner * (1 - submesh.vertices[:, 2:] / height)
    model = Model(submeshes, category="bin", name="bin", collision="parts")
    return FurnitureModel(model=model, levels=(thickness,))


def _create_frame(inner: Array, outer: Array, z_range: tuple[float, float]) -> list[Submesh]:
    """Create the four boxes between two rectangles with the (2,) half sizes `inner` and `outer`."""
    submeshes = []
    for axis, sign in itertools.product((0, 1), (-1, 1)):
        half_size = inner if axis else outer  # The corners belong to the boxes of axis 0.
        corners = np.column_stack([[-half_size, half_size], z_range])
        corners[:, axis] = sorted((sign * inner[axis], sign * outer[axis]))
        submeshes.append(_create_box(corners[0], corners[1], _BIN_COLOR))
    return submeshes


def _create_box(low: Array, high: Array, color: Color) -> Submesh:
    vertices, faces, uv = create_box_surface((high - low)[None])
    texture = np.array(color, np.uint8).reshape(1, 1, 3)
    vertices = vertices + np.array([*(low + high)[:2] / 2, low[2]])
    return Submesh(vertices=vertices, faces=faces, uv=uv[faces], texture=texture)
