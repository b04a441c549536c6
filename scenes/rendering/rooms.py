"""The room around the table: its materials, its walls, and the furniture along them."""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from orec_sim.clouds.geometry.transforms import create_planar_pose
from orec_sim.contracts import Array
from orec_sim.utils.seeds import create_rng

from ..objects import paint
from ..objects.materials import Material, TextureFile, apply_texture
from ..objects.model import Model, Submesh
from ..objects.modelling import Surface, connect_rings, create_box_surface
from ..objects.textures import Finish
from ..objects.wall_furniture import MAX_FURNITURE_DEPTH, create_wall_furniture
from ..simulation.furniture import Ground
from .buffers import FLOOR_INDEX, TABLE_INDEX, TABLE_LEG_INDEX, Drawable

ROOM_COUNT = 128
_FURNITURE_LAYOUT_COUNT = 24
_WALL_CLEARANCE_RANGE = (1.7, 2.8)  # metres from the table's edge
_WALL_HEIGHT = 3.0
_TABLE_SEGMENT_COUNT = 96
_TABLE_THICKNESS = 0.03
_TABLE_LENGTHS = (0, 1.1, 1.6)  # metres; see `Ground.table_length`
# Planes are finer near the table, since PyBullet drops faces that extend far behind the camera.
_GRID_LINES = np.array([-50, -6, -3, -1.5, 0, 1.5, 3, 6, 50], float)
_IDENTITY = np.eye(4)


class _Style(NamedTuple):
    texture: str
    colors: str  # alternative keys of `paint.PALETTE`
    roughness: float


_TABLE_STYLES = (
    _Style("wood", "wood|wood|tan|tan|brown", roughness=0.42),
    _Style("wood", "wood|tan|brown", roughness=0.42),
    _Style("plaster", "white|white|white|steel|pastel|black", roughness=0.5),
    _Style("granite", "white|steel|tan", roughness=0.4),
)
_FLOOR_STYLES = (
    _Style("planks", "wood|tan|brown", roughness=0.45),
    _Style("tiles", "white|steel|tan", roughness=0.4),
    _Style("carpet", "steel|steel|tan|brown|blue", roughness=1.0),
)
_WALL_STYLES = (
    *[_Style("plaster", "white|white|white|pastel", roughness=0.9)] * 4,
    _Style("bricks", "white|wood|tan", roughness=0.9),
)
_FLOOR_SATURATION = 0.6  # relative to the palette, which is that of objects
_FLOOR_BRIGHTNESS = 0.8


class Wall(NamedTuple):
    """One side of a room."""

    heading: float  # of its inward normal, in radians from the x axis
    clearance: float  # metres from the table's edge
    furniture_layout: int


class Room(NamedTuple):
    """The appearance of everything around the objects. Nothing collides with it."""

    table: Material
    floor: Material
    walls: Material
    sides: Sequence[Wall] = ()
    table_length: float = 0  # for `Ground`, in a scene that varies its table

    def compute_reflectance(self, ground: Ground) -> float:
        """Estimate the mean linear reflectance of what a camera sees around the objects."""
        support = self.table if ground.table_radius else self.floor
        return 0.65 * support.reflectance + 0.35 * self.floor.reflectance

    def create_ground_drawables(self, ground: Ground, casts_shadow: bool) -> list[Drawable]:
        """Create the floor, and the table top if there is one, with a shadow if `casts_shadow`."""
        drawables = [_create_surface(FLOOR_INDEX, _create_floor, ground.floor_z, self.floor)]
        if ground.table_radius:
            table = _create_surface(TABLE_INDEX, _create_table_top, ground, self.table)
            drawables.append(table._replace(casts_shadow=True) if casts_shadow else table)
        return drawables

    def create_background_drawables(self, ground: Ground, positions: Array) -> list[Drawable]:
        """Create the table's legs, the walls and their furniture.

        Args:
            ground: The table and the floor. If objects stand on the floor the walls are bare, since
                their furniture would be taken for objects.
            positions: (N, 3) points that must stay clear, such as the camera and the objects.
                A wall that is near one of them, or has it on its outside, is left out.
        """
        drawables = list(create_table_legs(ground))
        for number, side in enumerate(self.sides):
            # A wall runs along its x axis, and its y axis points into the room.
            pose = create_planar_pose(0, 0, side.heading - np.pi / 2)
            pose[:3, 3] = -(ground.table_radius + side.clearance) * pose[:3, 1]
            pose[2, 3] = ground.floor_z
            if ((positions - pose[:3, 3]) @ pose[:3, 1]).min() < MAX_FURNITURE_DEPTH:
                continue
            index = TABLE_LEG_INDEX - 1 - 2 * number
            drawables.append(_create_surface(index, _create_wall, _WALL_HEIGHT, self.walls, pose))
            if ground.floor_z:
                furniture = create_wall_furniture(side.furniture_layout)
                drawables.append(Drawable(index=index - 1, model=furniture, pose=pose))
        return drawables


@functools.cache
def generate_room(number: int) -> Room:
    """Generate the room `number`, which is below `ROOM_COUNT`."""
    rng = create_rng(0, "room", number)
    heading = rng.uniform(0, np.pi / 2)
    sides = [
        Wall(
            heading=heading + side * np.pi / 2,
            clearance=rng.uniform(*_WALL_CLEARANCE_RANGE),
            furniture_layout=int(rng.integers(_FURNITURE_LAYOUT_COUNT)),
        )
        for side in range(4)
    ]
    return Room(
        table=_sample_material(_TABLE_STYLES, rng, saturation=0.85),
        floor=_sample_material(_FLOOR_STYLES, rng, _FLOOR_SATURATION, _FLOOR_BRIGHTNESS),
        walls=_sample_material(_WALL_STYLES, rng, _FLOOR_SATURATION),
        sides=tuple(sides),
        table_length=_TABLE_LENGTHS[number % len(_TABLE_LENGTHS)],
    )


def _sample_material(
    styles: Sequence[_Style], rng: np.random.Generator, saturation: float, brightness: float = 1
) -> Material:
    style = styles[int(rng.integers(len(styles)))]
    names = style.colors.split("|")
    color = paint.sample_palette_color(paint.choose_name(names, rng), rng)
    color = brightness * (saturation * color + (1 - saturation) * color.mean())
    return Material(color=color, texture=style.texture, roughness=style.roughness)


def _create_surface[Size: Hashable](
    index: int,
    create_shape: Callable[[Size], Surface],
    size: Size,
    material: Material,
    pose: Array = _IDENTITY,
) -> Drawable:
    """Create a drawable whose model is shared by all materials that differ only in colour."""
    model = _create_model(
        create_shape, size, material.texture_source, material.texture_size, material.finish
    )
    red, green, blue = material.tint
    tint = red / 255, green / 255, blue / 255
    return Drawable(index=index, model=model, pose=pose, casts_shadow=False, tint=tint)


@functools.lru_cache(maxsize=24)
def _create_model(
    create_shape: Callable[[Any], Surface],
    size: Hashable,
    texture: str | TextureFile | None,
    texture_size: float | None,
    finish: Finish,
) -> Model:
    vertices, faces, uv = create_shape(size)
    submesh = Submesh(vertices=vertices, faces=faces, uv=uv[faces], texture=uv, finish=finish)
    return Model([apply_texture(submesh, texture, texture_size)])


@functools.lru_cache(maxsize=4)
def create_table_legs(ground: Ground) -> tuple[Drawable, ...]:
    """Create the legs of the table, if it has any."""
    legs = ground.create_table_legs()
    return tuple(Drawable(TABLE_LEG_INDEX, *leg, casts_shadow=False) for leg in legs)


def _create_table_top(ground: Ground) -> Surface:
    if not ground.table_length:
        return _create_disc(ground.table_radius)
    size = [2 * ground.table_radius, ground.table_length, _TABLE_THICKNESS]
    vertices, faces, uv = create_box_surface(np.array([size]))
    return Surface(vertices=vertices - [0, 0, _TABLE_THICKNESS], faces=faces, uv=np.zeros_like(uv))


def _create_disc(radius: float) -> Surface:
    """Create a disc with an edge. Large inner faces are quicker to draw than a fan."""
    count = _TABLE_SEGMENT_COUNT
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    outline = radius * np.column_stack([np.cos(angles), np.sin(angles)])
    vertices = np.concatenate([np.insert(outline, 2, z, axis=1) for z in (0, -_TABLE_THICKNESS)])
    faces = [(0, count // 3, 2 * count // 3)]
    step = count // 3
    while step > 1:
        faces += [(i, i + step // 2, (i + step) % count) for i in range(0, count, step)]
        step //= 2
    for i in range(count):
        following = (i + 1) % count
        faces += [(i, count + i, following), (following, count + i, count + following)]
    return Surface(vertices=vertices, faces=np.array(faces), uv=np.zeros((len(vertices), 2)))


def _create_floor(z: float) -> Surface:
    return _create_grid(*np.meshgrid(_GRID_LINES, _GRID_LINES, [z]))


def _create_wall(height: float) -> Surface:
    return _create_grid(*np.meshgrid(_GRID_LINES, [0], [0, height]))


def _create_grid(x: Array, y: Array, z: Array) -> Surface:
    """Triangulate a plane, from coordinates with two axes that are longer than 1."""
    surface = connect_rings(np.stack([x, y, z], axis=-1).squeeze(), np.zeros(len(_GRID_LINES)))
    return surface._replace(uv=np.zeros_like(surface.uv))
