"""The pose in which one object comes to rest on a level surface, without time steps.

The object topples quasi-statically: it pivots about its contacts, always in the direction that
lowers its centre of mass fastest, until that lies above the polygon of the contacts. Momentum then
carries it a few degrees further, so that it leaves a barely stable pose, and it topples once more.
"""

import math

import numpy as np

from orec_sim.contracts import Array
from orec_sim.utils.jit import inline, kernel

from ..objects.model import Model
from .bodies import compute_placement

_CONTACT_TOLERANCE = 1e-7  # metres
_MAX_PIVOTS = 500
_OVERSHOOT_FRACTION = 0.5  # of the angle through which it has toppled
_MAX_OVERSHOOT = math.radians(10)

type _Vector = tuple[float, float, float]


def compute_resting_pose(model: Model, orientation: Array, x: float, y: float) -> Array:
    """Compute the (4, 4) pose in which `model` rests at (`x`, `y`) on the plane z = 0.

    It is released at the (4, 4) rotation `orientation`.
    """
    resting = orientation.copy()
    _topple(model.hull_vertices - model.centre_of_mass, resting)
    return compute_placement(model, resting, x, y, 0)


@kernel
def _topple(vertices: Array, rotation: Array) -> None:
    """Turn `rotation` in place until the (n, 3) `vertices` around the centre of mass are stable.

    All vectors are in the model's frame, where the rows of `rotation` are the world's axes.
    """
    heights = np.empty(len(vertices))
    plane = (_get_row(rotation, 2), _get_row(rotation, 0))  # of the latest turn
    total_angle = 0.0
    has_momentum = True
    for _ in range(_MAX_PIVOTS):
        up = _get_row(rotation, 2)
        lowest = 0.0
        for i in range(len(vertices)):
            heights[i] = _dot(_get_row(vertices, i), up)
            lowest = min(lowest, heights[i])
        pivot = _find_pivot(vertices, heights, lowest + _CONTACT_TOLERANCE)
        lever = _add_scaled(pivot, -_dot(pivot, up), up)  # level, from the centre of mass
        lever_length = math.sqrt(_dot(lever, lever))
        backward = _add_scaled((0.0, 0.0, 0.0), 1 / lever_length, lever)
        is_stable = lever_length < _CONTACT_TOLERANCE
        angle = math.pi / 2  # by which it turns until the next vertex touches
        for i in range(len(vertices)):
            reach = lever_length - _dot(_get_row(vertices, i), backward)
            if reach > _CONTACT_TOLERANCE:
                is_stable |= heights[i] < lowest + _CONTACT_TOLERANCE  # Contacts are on both sides.
                angle = min(angle, math.atan2(heights[i] - lowest, reach))
        if not is_stable:
            plane = (up, backward)
            total_angle += angle
        elif has_momentum:
            angle = min(_OVERSHOOT_FRACTION * total_angle, _MAX_OVERSHOOT)
            has_momentum = False
        else:
            return
        _turn_rows(rotation, plane, angle)


@inline
def _turn_rows(rotation: Array, plane: tuple[_Vector, _Vector], angle: float) -> None:
    """Turn three rows by `angle` radians, from the first unit vector of `plane` to the second."""
    sin = math.sin(angle)
    versine = 1 - math.cos(angle)
    for row in range(3):
        axis = _get_row(rotation, row)
        first = _dot(axis, plane[0])
        second = _dot(axis, plane[1])
        axis = _add_scaled(axis, -versine * first - sin * second, plane[0])
        axis = _add_scaled(axis, sin * first - versine * second, plane[1])
        rotation[row, 0], rotation[row, 1], rotation[row, 2] = axis


@inline
def _find_pivot(vertices: Array, heights: Array, max_height: float) -> _Vector:
    """Return the point nearest to the origin on any segment between vertices below `max_height`."""
    pivot = (math.inf, 0.0, 0.0)
    for i in range(len(vertices)):
        for j in range(i + 1 if heights[i] < max_height else 0):
            if heights[j] < max_height:
                start = _get_row(vertices, i)
                segment = _add_scaled(_get_row(vertices, j), -1.0, start)
                fraction = -_dot(start, segment) / max(_dot(segment, segment), 1e-30)
                point = _add_scaled(start, min(max(fraction, 0.0), 1.0), segment)
                if _dot(point, point) < _dot(pivot, pivot):
                    pivot = point
    return pivot


@inline
def _get_row(rows: Array, index: int) -> _Vector:
    return rows[index, 0], rows[index, 1], rows[index, 2]


@inline
def _dot(a: _Vector, b: _Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline
def _add_scaled(a: _Vector, scale: float, b: _Vector) -> _Vector:
    return a[0] + scale * b[0], a[1] + scale * b[1], a[2] + scale * b[2]
