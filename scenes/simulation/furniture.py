"""The support surfaces: a table whose top is at z = 0, and the floor below it."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from orec_sim.clouds.geometry.transforms import Vector
from orec_sim.contracts import Array

from ..objects.model import Model, Submesh
from ..objects.modelling import Surface, create_box_surface, revolve_profile
from .bodies import Body

TABLE_RADIUS = 0.45  # metres
TABLE_HEIGHT = 0.7
_MIN_HEIGHT_WITH_LEG = 0.04
_LEG_RADIUS = 0.05
_CORNER_LEG_SIDE = 0.05
_CORNER_LEG_INSET = 0.07  # from the table's edge to the leg's axis
_PEDESTAL_RADIUS = 0.14
_PEDESTAL_COLOR = (90, 94, 100)
_TABLE_LEG_COLOR = (110, 110, 115)
Color = tuple[int, int, int]


class Ground(NamedTuple):
    """The geometry of the table and the floor, in metres."""

    floor_z: float = -TABLE_HEIGHT  # z of the floor plane
    table_radius: float = TABLE_RADIUS  # 0 for no table
    table_length: float = 0  # along y, of a rectangle as wide as the disc; 0 for the disc itself

    def is_over_table(self, x: float, y: float) -> bool:
        """Return whether (`x`, `y`) lies within the outline of the table."""
        if self.table_length:
            return abs(x) < self.table_radius and abs(y) < self.table_length / 2
        return x * x + y * y < self.table_radius**2

    def get_support_z(self, position: Vector) -> float:
        """Return the z of the surface onto which an object at the (3,) `position` would fall."""
        x, y, z = position
        return 0.0 if z >= 0 and self.is_over_table(x, y) else self.floor_z

    def create_table_legs(self) -> list[Body]:
        """Create the table's legs as one body, if any. The room has its top and the floor."""
        if not self.table_radius or self.floor_z > -_MIN_HEIGHT_WITH_LEG:
            return []
        if self.table_length:
            return [_create_plain_body(self._create_corner_legs(), _TABLE_LEG_COLOR)]
        profile = [
            (_LEG_RADIUS, -0.002),
            (_LEG_RADIUS, self.floor_z + 0.02),
            (min(self.table_radius / 2, 0.25), self.floor_z),
        ]
        return [create_revolved_body(profile, _TABLE_LEG_COLOR)]

    def create_pedestal(self, top: Array) -> Body:
        """Create a cylinder from the floor up to the (3,) position `top`."""
        profile = [(0, 0), (_PEDESTAL_RADIUS, 0), (_PEDESTAL_RADIUS, self.floor_z - top[2])]
        pedestal = create_revolved_body(profile, _PEDESTAL_COLOR)
        pedestal.pose[:3, 3] = top
        return pedestal

    def _create_corner_legs(self) -> Surface:
        size = [_CORNER_LEG_SIDE, _CORNER_LEG_SIDE, -self.floor_z - 0.002]
        vertices, faces, uv = create_box_surface(np.array([size]))
        x, y = np.array([self.table_radius, self.table_length / 2]) - _CORNER_LEG_INSET
        feet = np.array([*itertools.product((-x, x), (-y, y), [self.floor_z])])
        return Surface(
            vertices=np.concatenate([vertices + foot for foot in feet]),
            faces=np.concatenate([faces + index * len(vertices) for index in range(len(feet))]),
            uv=np.tile(uv, (len(feet), 1)),
        )


def create_revolved_body(profile: Sequence[tuple[float, float]], color: Color) -> Body:
    """Create a single-colour surface of revolution about z, from (radius, z) rows in metres."""
    vertices, faces, uv = revolve_profile(100 * np.array(profile), smooth=0)  # in centimetres
    return _create_plain_body(Surface(vertices=vertices / 100, faces=faces, uv=uv), color)


def _create_plain_body(surface: Surface, color: Color) -> Body:
    vertices, faces, uv = surface
    texture = np.array(color, np.uint8).reshape(1, 1, 3)
    submesh = Submesh(vertices=vertices, faces=faces, uv=uv[faces], texture=texture)
    return Body(model=Model([submesh]), pose=np.eye(4))
