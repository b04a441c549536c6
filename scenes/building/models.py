"""Procedural models of the objects in a building, each drawn from a random generator.

Lengths are in metres. A model stands on the floor at its origin. For a model on a wall or in a
doorway, x runs along the wall and y points out of it.
"""

from collections.abc import Sequence

import numpy as np

from orec_sim.contracts import Array

from ..objects import modelling, paint
from ..objects.model import Submesh
from .floor_plan import DOOR_HEIGHT, WALL_THICKNESS

Rng = np.random.Generator
Parts = list[Submesh]
_SIGNAL_HEIGHT = 1.17
_HANDLE_HEIGHT = 1.0
_SIGNAL_COLORS = {"red": (255, 25, 20), "green": (30, 255, 80)}
_FURNITURE_KINDS = ("cabinet", "sofa", "plant", "notice board", "bin", "cartons")
_WALL_FITTING_KINDS = ("fire alarm", "bell", "light switch", "coat rail", "poster")


def create_box(
    size: Sequence[float], position: Sequence[float], texture: Array, yaw: float = 0
) -> Submesh:
    """Create a box.

    Args:
        size: Its extent along x, y and z.
        position: (x, y, z) of the centre of its base.
        texture: An RGB colour as (3,), or an image as (H, W, 3), from 0 to 255.
        yaw: Its rotation about z in radians.
    """
    return _create_part(modelling.create_box_surface(np.array([size])), position, texture, yaw)


def sample_color(names: str, rng: Rng) -> Array:
    """Sample a (3,) RGB colour from one of the palettes in `names`, as in "wood|steel"."""
    return paint.sample_palette_color(rng.choice(names.split("|")), rng)


def transform_parts(parts: Parts, position: Sequence[float] | Array, yaw: float) -> Parts:
    """Rotate `parts` by `yaw` radians about z, and then translate them by the (x, y) `position`."""
    return [
        part._replace(vertices=_transform_vertices(part.vertices, [*position, 0], yaw))
        for part in parts
    ]


# The situations.


def create_table(rng: Rng) -> Parts:
    """Create a table or a rack of shelves, of which a laser detects only the legs."""
    is_rack = rng.random() < 0.35
    length = rng.uniform(1.6, 2)
    depth = rng.uniform(0.4, 0.5) if is_rack else rng.uniform(0.7, 0.9)
    heights = [0.4, 0.85, 1.3] if is_rack else [rng.uniform(0.5, 0.75)]
    top_color = sample_color("wood|white|brown", rng)
    leg_color = sample_color("steel|black|wood", rng)
    corners = [
        (x * (length / 2 - 0.05), y * (depth / 2 - 0.05), 0) for x in (-1, 1) for y in (-1, 1)
    ]
    legs = [create_box((0.05, 0.05, heights[-1]), corner, leg_color) for corner in corners]
    return legs + [create_box((length, depth, 0.05), (0, 0, z), top_color) for z in heights]


def create_door(width: float, rng: Rng) -> Parts:
    """Create a door leaf with its hinge at the origin."""
    color = sample_color("wood|brown|pastel|white", rng)
    return [create_box((width, 0.05, DOOR_HEIGHT), (width / 2, 0, 0), color)]


def create_handle(door_width: float, rng: Rng) -> Parts:
    """Create a lever on a plate, on both faces of a door."""
    plate_color = sample_color("steel|black|tan", rng)
    lever_color = sample_color("steel|black", rng)
    height = rng.uniform(0.22, 0.27)
    length = rng.uniform(0.17, 0.21)
    x = door_width - 0.14
    z = _HANDLE_HEIGHT + rng.uniform(-0.04, 0.04)
    parts = [create_box((0.07, 0.09, height), (x, 0, z - 0.62 * height), plate_color)]
    for side in (-1, 1):
        position = (x + 0.02 - length / 2, 0.085 * side, z)
        parts.append(create_box((length, 0.05, 0.04), position, lever_color))
    return parts


def create_person(rng: Rng) -> tuple[Parts, Parts]:
    """Create the legs and the upper body of a person who faces along x."""
    hip_height = rng.uniform(0.8, 0.92)
    radius = rng.uniform(0.075, 0.095)  # of a thigh
    stride = rng.uniform(-0.1, 0.1)
    trouser_color = sample_color("black|black|brown|any|steel", rng)
    shoe_color = sample_color("black|brown|white", rng)
    leg_profile = [(0.6 * radius, 0.05), (0.75 * radius, hip_height / 2), (radius, hip_height)]
    legs = []
    for side in (-1, 1):
        x = side * stride
        y = side * (radius + rng.uniform(0.015, 0.04))
        legs.append(_revolve_profile(leg_profile, (x, y, 0), trouser_color))
        legs.append(create_box((0.26, 0.1, 0.07), (x + 0.05, y, 0), shoe_color))
    coat_color = sample_color("any", rng)
    shoulder_height = hip_height + rng.uniform(0.55, 0.62)
    torso = create_box((0.24, 0.4, shoulder_height - hip_height), (0, 0, hip_height), coat_color)
    arms = [
        create_box((0.1, 0.09, 0.6), (0, y, shoulder_height - 0.6), coat_color)
        for y in (-0.25, 0.25)
    ]
    head = _create_sphere(0.11, (0, 0, shoulder_height + 0.13), sample_color("tan|brown", rng))
    return legs, [torso, *arms, head]


def create_journals(width: float, rng: Rng) -> Parts:
    """Create a loose heap of journals that is highest at its centre."""
    covers = [_sample_print(rng) for _ in range(5)]
    parts = []
    for _ in range(36):
        x = rng.uniform(-0.5, 0.5) * (width - 0.25)
        y = rng.uniform(-0.15, 0.15)
        height = rng.uniform(0.11, 0.2) * (1 - 0.8 * (x / width) ** 2) - 0.3 * abs(y)
        cover = covers[rng.integers(len(covers))]
        yaw = rng.uniform(0, np.pi)
        parts.append(create_box((0.28, 0.21, height + 0.02), (x, y, 0), cover, yaw))
    return parts


def create_signal(color_name: str, rng: Rng) -> Parts:
    """Create a "red" or "green" signal light that shows on both faces of a wall."""
    color = np.array(_SIGNAL_COLORS[color_name]) * rng.uniform(0.9, 1)
    side = rng.uniform(0.2, 0.23)
    size = (side, WALL_THICKNESS + 0.1, side)
    housing = create_box(size, (0, 0, _SIGNAL_HEIGHT - side / 2), sample_color("black", rng))
    offset = WALL_THICKNESS / 2 + 0.07
    bulbs = [_create_sphere(0.085, (0, y, _SIGNAL_HEIGHT), color) for y in (-offset, offset)]
    return [housing, *bulbs]


# Permanent obstacles, and distractors that resemble a situation.


def create_cartons(width: float, rng: Rng) -> Parts:
    """Create a row of cartons. Some are printed, and some are as low as a heap of journals."""
    count = max(round(width / 0.42), 1)
    parts = []
    for x in (np.arange(count) + 0.5 - count / 2) * width / count:
        size = (0.92 * width / count, rng.uniform(0.3, 0.45), rng.uniform(0.16, 0.45))
        texture = _sample_print(rng, "tan") if rng.random() < 0.3 else sample_color("tan|wood", rng)
        parts.append(create_box(size, (x, 0, 0), texture, rng.uniform(-0.15, 0.15)))
    return parts


def create_panel(width: float, rng: Rng) -> Parts:
    """Create a board that seals a doorway. It may have a sign at the height of a door handle."""
    color = sample_color("wood|brown|pastel|white", rng)
    board = create_box((width, 0.05, DOOR_HEIGHT), (0, 0, 0), color)
    sign_position = (rng.uniform(-0.4, 0.4), 0, 0.95)
    sign = create_box((0.2, 0.07, 0.12), sign_position, sample_color("steel|black", rng))
    return [board, sign] if rng.random() < 0.6 else [board]


def create_furniture(rng: Rng) -> Parts:
    """Create a piece of furniture that reaches the floor, with its back at y = 0."""
    kind = _FURNITURE_KINDS[rng.integers(len(_FURNITURE_KINDS))]
    color = sample_color("any|wood", rng)
    if kind == "cabinet":  # its grips are at the height of a door handle
        size = (rng.uniform(0.7, 1.2), 0.45, rng.uniform(1.1, 1.9))
        grips = [
            create_box((0.03, 0.04, 0.2), (x, 0.47, 0.9), sample_color("steel", rng))
            for x in (-0.06, 0.06)
        ]
        return [create_box(size, (0, 0.225, 0), color), *grips]
    if kind == "sofa":
        width = rng.uniform(1.1, 1.7)
        seat = create_box((width, 0.7, 0.42), (0, 0.35, 0), color)
        return [seat, create_box((width, 0.2, 0.85), (0, 0.1, 0), color)]
    if kind == "plant":
        pot = _revolve_profile([(0.17, 0), (0.22, 0.5), (0, 0.5)], (0, 0.3, 0), color)
        return [pot, _create_sphere(0.22, (0, 0.3, 0.7), sample_color("green", rng))]
    if kind == "notice board":  # its posts are as far apart as a person's legs
        offset = rng.uniform(0.1, 0.17)
        post_color = sample_color("black|steel|brown", rng)
        posts = [
            _revolve_profile([(0.055, 0), (0.055, 0.9)], (x, 0.3, 0), post_color)
            for x in (-offset, offset)
        ]
        return [*posts, create_box((0.45, 0.1, 0.6), (0, 0.3, 0.9), _sample_print(rng))]
    if kind == "bin":
        profile = [(0.16, 0), (0.19, rng.uniform(0.5, 0.9)), (0, 0.5)]
        return [_revolve_profile(profile, (0, 0.25, 0), color)]
    return transform_parts(create_cartons(rng.uniform(0.4, 1.1), rng), (0, 0.27), 0)


def create_wall_fitting(rng: Rng) -> Parts:
    """Create a small object on a wall, at about the height of a door handle or a signal."""
    kind = _WALL_FITTING_KINDS[rng.integers(len(_WALL_FITTING_KINDS))]
    z = rng.uniform(0.95, 1.2)
    if kind == "fire alarm":
        return [create_box((0.16, 0.1, 0.16), (0, 0, z), sample_color("red", rng))]
    if kind == "bell":
        return [_create_sphere(0.09, (0, 0, z + 0.1), sample_color("red|orange", rng))]
    if kind == "light switch":
        color = sample_color("steel|black|white", rng)
        return [create_box((0.08, 0.05, 0.14), (0, 0, z - 0.1), color)]
    if kind == "coat rail":
        length = rng.uniform(0.2, 0.5)
        return [create_box((length, 0.1, 0.04), (0, 0, z), sample_color("steel|black", rng))]
    return [create_box((0.5, 0.02, 0.7), (0, 0, z - 0.2), _sample_print(rng, "red|white|any"))]


def _revolve_profile(
    profile: Sequence[Sequence[float]], position: Sequence[float], texture: Array
) -> Submesh:
    """Create a surface of revolution about z from (radius, height) pairs."""
    return _create_part(
        modelling.revolve_profile(np.array(profile, float), smooth=0), position, texture
    )


def _create_sphere(radius: float, center: Sequence[float], texture: Array) -> Submesh:
    angles = np.linspace(0, np.pi, 7)
    profile = radius * np.column_stack([np.sin(angles), -np.cos(angles)])
    return _revolve_profile(profile, center, texture)


def _create_part(
    surface: modelling.Surface, position: Sequence[float], texture: Array, yaw: float = 0
) -> Submesh:
    vertices, faces, uv = surface
    image = np.array(texture, ndmin=3).astype(np.uint8)
    return Submesh(_transform_vertices(vertices, position, yaw), faces, uv[faces], image)


def _transform_vertices(vertices: Array, translation: Sequence[float], yaw: float) -> Array:
    cos = np.cos(yaw)
    sin = np.sin(yaw)
    return vertices @ np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]]) + translation


def _sample_print(rng: Rng, background: str = "white|any") -> Array:
    return paint.generate_texture(
        "print", sample_color(background, rng), sample_color("any", rng), rng
    )
