"""Procedural furniture along a wall, which forms the background of frames.

Lengths are in metres. x runs along the wall, y points into the room, and the floor is at z = 0.
"""

import functools
import itertools
from collections.abc import Iterator

import numpy as np

from orec_sim.contracts import Array
from orec_sim.utils.seeds import create_rng

from . import paint
from .model import Model, Submesh
from .modelling import create_box_surface

MAX_FURNITURE_DEPTH = 0.85
_HALF_WALL_LENGTH = 3.2
_DARK = np.array([28, 27, 26])
_Rng = np.random.Generator
_Range = tuple[float, float]
_Box = tuple[_Range, _Range, _Range, Array]  # the extents in x, y and z, and a colour or a texture


@functools.cache
def create_wall_furniture(layout: int) -> Model:
    """Create the skirting board and the furniture of one wall. `layout` is the seed."""
    rng = create_rng(0, "wall furniture", layout)
    skirting = (-8, 8), (0, 0.015), (0, 0.09), _sample_color("white|brown|steel", rng)
    submeshes = [_create_box(skirting, 0)]
    generators = (
        *(_generate_cabinet, _generate_bookcase, _generate_sofa),
        *(_generate_desk, _generate_cartons, _generate_door),
    )
    left = rng.uniform(0, 0.5) - _HALF_WALL_LENGTH
    while left < _HALF_WALL_LENGTH - 1:
        boxes = list(generators[rng.integers(len(generators))](rng))
        submeshes += [_create_box(box, left) for box in boxes]
        left += max(box[0][1] for box in boxes) + rng.uniform(0.05, 0.6)
    return Model(submeshes)


def _create_box(box: _Box, shift: float) -> Submesh:
    low, high = np.transpose(box[:3])
    vertices, faces, uv = create_box_surface((high - low)[None])
    base = [(low[0] + high[0]) / 2 + shift, (low[1] + high[1]) / 2, low[2]]
    texture = np.array(box[3], np.uint8, ndmin=3)
    return Submesh(vertices=vertices + base, faces=faces, uv=uv[faces], texture=texture)


def _sample_color(names: str, rng: _Rng) -> Array:
    """Sample a colour from one of the palettes in `names`, muted as furniture's are."""
    color = paint.sample_palette_color(rng.choice(names.split("|")), rng)
    return 0.65 * color + 0.25 * color.mean()


def _sample_texture(pattern: str, names: str, rng: _Rng) -> Array:
    color = _sample_color(names, rng)
    return paint.generate_texture(pattern, color, 0.7 * color, rng)


def _generate_cabinet(rng: _Rng) -> Iterator[_Box]:
    door_count = int(rng.integers(1, 4))
    width = 0.5 * door_count
    height = float(rng.choice([0.72, 0.9, 1.9]))
    front = _sample_texture("grain", "wood|white|steel|brown", rng)
    yield (0.01, width - 0.01), (0, 0.42), (0, height), _DARK
    yield (0, width), (0, 0.47), (height, height + 0.025), front
    for x in (0, width - 0.015):
        yield (x, x + 0.015), (0, 0.44), (0, height), front
    for x in 0.5 * np.arange(door_count):
        yield (x + 0.006, x + 0.494), (0.44, 0.46), (0.08, height - 0.01), front
        yield (x + 0.42, x + 0.44), (0.46, 0.49), (0.7 * height - 0.06, 0.7 * height + 0.06), _DARK


def _generate_bookcase(rng: _Rng) -> Iterator[_Box]:
    width = rng.uniform(0.7, 1.1)
    board = _sample_color("wood|white|brown|black", rng)
    heights = 0.06 + 0.36 * np.arange(rng.integers(3, 6))
    yield (0, width), (0, 0.02), (0, heights[-1]), 0.45 * board
    for x in (0, width - 0.02):
        yield (x, x + 0.02), (0, 0.31), (0, heights[-1]), board
    for z in heights:
        yield (0, width), (0, 0.3), (z - 0.02, z + 0.002), board
    for z in heights[:-1]:
        edges = 0.03 + rng.uniform(0.03, 0.08, rng.integers(3, 9)).cumsum()
        for left, right in itertools.pairwise(edges):
            top = z + rng.uniform(0.18, 0.3)
            yield (left, right - 0.003), (0.05, 0.26), (z, top), _sample_color("any", rng)


def _generate_sofa(rng: _Rng) -> Iterator[_Box]:
    seat_count = int(rng.integers(1, 4))
    width = 0.3 + 0.58 * seat_count
    fabric = _sample_texture("blush", "brown|wine|blue|black|tan|steel", rng)
    yield (0.04, width - 0.04), (0.04, 0.7), (0, 0.1), _DARK
    yield (0.01, width - 0.01), (0.02, 0.76), (0.1, 0.28), 0.7 * fabric
    for x in (0, width - 0.15):
        yield (x, x + 0.15), (0.02, 0.78), (0.1, 0.6), fabric
    for x in 0.15 + 0.58 * np.arange(seat_count):
        yield (x + 0.008, x + 0.572), (0.2, 0.8), (0.29, 0.43), fabric
        yield (x + 0.008, x + 0.572), (0.03, 0.24), (0.29, 0.82), fabric


def _generate_desk(rng: _Rng) -> Iterator[_Box]:
    width = rng.uniform(1.1, 1.6)
    frame = _sample_color("steel|black", rng)
    yield (0, width), (0, 0.7), (0.7, 0.73), _sample_texture("grain", "wood|white", rng)
    for x in (0.02, width - 0.06):
        for y in (0.03, 0.63):
            yield (x, x + 0.04), (y, y + 0.04), (0, 0.7), frame
    yield (0.12, 0.32), (0.1, 0.55), (0, 0.42), _sample_color("black|white", rng)
    yield (0.4, 0.92), (0.2, 0.23), (0.84, 1.16), _DARK
    yield (0.62, 0.7), (0.14, 0.2), (0.73, 0.95), frame


def _generate_cartons(rng: _Rng) -> Iterator[_Box]:
    z = 0.0
    for level in range(rng.integers(1, 4)):
        width, depth, height = rng.uniform(0.25, 0.45, 3)
        left = rng.uniform(0, 0.08)
        texture = _sample_texture("print" if level else "label", "tan|wood|white", rng)
        yield (left, left + width), (0.05, 0.05 + depth), (z, z + height), texture
        z += height
    yield (0, 0.6), (0, 0.01), (1.3, 2.0), _sample_texture("print", "white|pastel", rng)


def _generate_door(rng: _Rng) -> Iterator[_Box]:
    yield (0, 1.02), (0, 0.02), (0, 2.1), _sample_color("white|steel|brown", rng)
    yield (0.06, 0.96), (0, 0.025), (0, 2.04), _DARK
    yield (0.07, 0.95), (0, 0.035), (0.015, 2.03), _sample_texture("grain", "wood|white|tan", rng)
    yield (0.12, 0.25), (0.035, 0.08), (1.0, 1.025), _DARK
