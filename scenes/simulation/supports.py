"""Queries for the surface under a position: furniture, the table or the floor."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from orec_sim.clouds.geometry.transforms import transform_points
from orec_sim.contracts import Array

from .bodies import Furniture
from .furniture import Ground

_Z_TOLERANCE = 0.001  # metres; a surface at the height of a query counts as being under it


class Support(NamedTuple):
    """A surface on which an object can rest."""

    z: float  # metres
    furniture: Furniture | None = None  # None for the table and the floor


def find_support(position: Array, ground: Ground, furniture: Sequence[Furniture]) -> Support:
    """Return the highest surface vertically under the (3,) `position`, whose z may be infinite."""
    x, y, z = position.tolist()
    support = Support(z=ground.get_support_z((x, y, z + _Z_TOLERANCE)))
    for item in furniture:
        heights = _intersect_vertical_line(item, position)
        z = heights[heights <= position[2] + _Z_TOLERANCE].max(initial=-np.inf)
        if z > support.z:
            support = Support(z=float(z), furniture=item)
    return support


def find_ceiling_z(position: Array, furniture: Sequence[Furniture]) -> float:
    """Return the z of the lowest surface vertically above the (3,) `position`, or infinity."""
    heights = np.array([z for item in furniture for z in _intersect_vertical_line(item, position)])
    return float(heights[heights > position[2] + _Z_TOLERANCE].min(initial=np.inf))


def compute_clear_z(footprint: Array, ceiling_z: float, furniture: Sequence[Furniture]) -> float:
    """Return the z above which no furniture lies under a footprint, or -inf if there is none.

    Args:
        footprint: (N, 2) points whose convex hull is the footprint, in metres.
        ceiling_z: Triangles that reach it are ignored, such as the higher boards of a shelf.
        furniture: Each is tested in its own axes, by the bounding rectangles of its triangles.
    """
    clear_z = -np.inf
    for item in furniture:
        yaw = np.arctan2(item.pose[1, 0], item.pose[0, 0])
        axes = np.array([[np.cos(yaw), -np.sin(yaw)], [np.sin(yaw), np.cos(yaw)]])
        triangles = _get_triangles(item)
        corners = triangles[..., :2] @ axes
        points = footprint @ axes
        overlaps = corners.min(axis=1) < points.max(axis=0)
        overlaps &= corners.max(axis=1) > points.min(axis=0)
        tops = triangles[overlaps.all(axis=1), :, 2].max(axis=1)
        clear_z = tops[tops < ceiling_z - _Z_TOLERANCE].max(initial=clear_z)
    return float(clear_z)


def _intersect_vertical_line(item: Furniture, position: Array) -> Array:
    """Return the z of each point at which the vertical line through `position` meets `item`."""
    a, b, c = (_get_triangles(item) - [*position[:2], 0]).transpose(1, 2, 0)
    # The barycentric coordinates of the origin, up to a common factor.
    weights = np.array([p[0] * q[1] - p[1] * q[0] for p, q in ((b, c), (c, a), (a, b))])
    totals = weights.sum(axis=0)
    is_hit = (weights * totals >= 0).all(axis=0) & (np.abs(totals) > 1e-9)
    return (weights * [a[2], b[2], c[2]]).sum(axis=0)[is_hit] / totals[is_hit]


def _get_triangles(item: Furniture) -> Array:
    """Return the (M, 3, 3) corners of the faces of `item`, in the world frame."""
    return transform_points(item.pose, item.model.vertices.astype(float))[item.model.faces]
