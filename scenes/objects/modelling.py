"""The catalogue's mesh primitives. Their optional parameters are keys in the catalogue's YAML."""

import functools
from typing import NamedTuple

import numpy as np

from orec_sim.contracts import Array

_FINE_SEGMENT_COUNT = 32  # around a surface of revolution
_COARSE_SEGMENT_COUNT = 12
_MAX_COARSE_RADIUS = 1.5  # centimetres
_SECTION_SEGMENT_COUNT = 16  # around a swept section, and from pole to pole of an ellipsoid


class Surface(NamedTuple):
    """A triangle mesh with texture coordinates per vertex."""

    vertices: Array  # (N, 3)
    faces: Array  # (M, 3)
    uv: Array  # (N, 2): u runs around the shape and v along it


def revolve_profile(
    profile: Array,
    smooth: int = 2,
    wall: float = 0,
    oval: float = 1,
    lobes: float = 0,
    depth: float = 0,
) -> Surface:
    """Revolve a profile about the z axis.

    Args:
        profile: (N, 2) rows of (radius, z).
        smooth: The number of corner-cutting iterations on the profile.
        wall: If not 0, the shape is hollow, with a wall of this thickness inside the profile.
        oval: The scale factor of y.
        lobes: The number of ribs around the axis.
        depth: The amplitude of the ribs, as a fraction of the radius.
    """
    profile = _cut_corners(profile, smooth)
    v = _compute_arc_fractions(profile)
    if wall:
        inner_profile = profile + wall * _compute_tangents(profile)[:, ::-1] * [-1, 1]
        inner_profile[:, 0] = inner_profile[:, 0].clip(0)
        profile = np.concatenate([profile, inner_profile[::-1]])
        v = np.concatenate([v, v[::-1]])
    is_large = profile[:, 0].max() > _MAX_COARSE_RADIUS
    segment_count = _FINE_SEGMENT_COUNT if is_large else _COARSE_SEGMENT_COUNT
    angles = _divide_range(2 * np.pi, segment_count)
    radii = profile[:, :1] * (1 + depth * (2 * np.abs(np.cos(round(lobes) * angles / 2)) - 1))
    z = np.broadcast_to(profile[:, 1:], radii.shape)
    rings = np.stack([radii * np.cos(angles), radii * np.sin(angles) * oval, z], axis=-1)
    return connect_rings(rings, v)


def sweep_section(stations: Array, smooth: int = 2, square: float = 0, dish: float = 0) -> Surface:
    """Sweep a cross-section along a path, and cap both ends.

    Args:
        stations: (N, 5) rows of (x, y, z, half width, half height), or (N, 4) for a circular
            section. The width is horizontal and perpendicular to the path.
        smooth: The number of corner-cutting iterations on the path.
        square: From 0 for an elliptical section to 1 for a rectangular one.
        dish: Lowers the centre of the section by this fraction of its half width, as in a spoon.
    """
    stations = _cut_corners(stations, smooth)
    path = stations[:, :3]
    half_widths = stations[:, 3:4]
    half_heights = stations[:, -1:]
    tangents = _compute_tangents(path)
    if np.ptp(path[:, 1]) < 1e-9:  # A path in the xz plane may have a vertical tangent.
        lateral_axes = np.tile([0.0, 1, 0], (len(path), 1))
    else:
        lateral_axes = _cross_rows(np.array([0, 0, 1]), tangents)
        lateral_axes /= np.linalg.norm(lateral_axes, axis=1, keepdims=True)
    angles = _divide_range(2 * np.pi, _SECTION_SEGMENT_COUNT)
    cos = np.cos(angles)
    sin = np.sin(angles)
    radii = np.maximum(np.abs(cos), np.abs(sin)) ** -square
    lateral = half_widths * cos * radii
    vertical = half_heights * sin * radii - dish * half_widths * (1 - (cos * radii) ** 2)
    rings = (
        path[:, None]
        + lateral[..., None] * lateral_axes[:, None]
        + vertical[..., None] * _cross_rows(tangents, lateral_axes)[:, None]
    )
    caps = np.broadcast_to(rings[[0, -1], :-1].mean(axis=1, keepdims=True), (2, *rings.shape[1:]))
    v = np.concatenate([[0], _compute_arc_fractions(path), [1]])
    return connect_rings(np.concatenate([caps[:1], rings, caps[1:]]), v)


def create_ellipsoid(radii: Array) -> Surface:
    """Create an ellipsoid centred on the origin, from `radii` of shape (1, 1) or (1, 3)."""
    angles = _divide_range(np.pi, _SECTION_SEGMENT_COUNT)
    sphere = revolve_profile(2 * np.column_stack([np.sin(angles), -np.cos(angles)]), smooth=0)
    return sphere._replace(vertices=sphere.vertices * radii[0] / 2)


def create_box_surface(size: Array) -> Surface:
    """Create a box of (1, 3) `size` with its base centred on the origin.

    Each side maps to the whole texture.
    """
    cube = _get_unit_cube()
    return cube._replace(vertices=cube.vertices * size[0])


def perturb_vertices(vertices: Array, amplitude: float, rng: np.random.Generator) -> Array:
    """Displace (N, 3) `vertices` radially by smooth noise, to make an organic shape.

    `amplitude` is the approximate maximum, as a fraction of the distance from the centroid.
    """
    centroid = vertices.mean(axis=0)
    offsets = vertices - centroid
    phases = offsets / offsets.std(axis=0) @ rng.normal(size=(3, 6)) + rng.uniform(0, 2 * np.pi, 6)
    return centroid + offsets * (1 + amplitude * np.sin(phases).sum(axis=1, keepdims=True) / 3)


def rotation_from_degrees(degrees: Array) -> Array:
    """Return the (3, 3) matrix that rotates by the (3,) `degrees` about x, then y, then z."""
    cx, cy, cz = np.cos(np.radians(degrees))
    sx, sy, sz = np.sin(np.radians(degrees))
    about_x = np.array([[1, 0, 0], [0, cx, -sx], [0, sx, cx]])
    about_y = np.array([[cy, 0, sy], [0, 1, 0], [-sy, 0, cy]])
    about_z = np.array([[cz, -sz, 0], [sz, cz, 0], [0, 0, 1]])
    return about_z @ about_y @ about_x


@functools.cache
def _get_unit_cube() -> Surface:
    square = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
    corners = np.concatenate(
        [np.insert(square, axis, side, axis=1) for axis in range(3) for side in (0, 1)]
    )
    faces = np.array([[0, 1, 2], [0, 2, 3]]) + 4 * np.arange(6)[:, None, None]
    faces[[0, 3, 4]] = faces[[0, 3, 4], :, ::-1]  # so that all are counter-clockwise from outside
    uv = np.tile(_inset_uv(square), (6, 1))
    return Surface(vertices=corners - [0.5, 0.5, 0], faces=faces.reshape(-1, 3), uv=uv)


@functools.cache
def _divide_range(stop: float, segment_count: int) -> Array:
    return np.linspace(0, stop, segment_count + 1)


def _cross_rows(a: Array, b: Array) -> Array:
    """Return what `np.cross` does, which takes several times longer on a few rows."""
    return a[..., [1, 2, 0]] * b[..., [2, 0, 1]] - a[..., [2, 0, 1]] * b[..., [1, 2, 0]]


def _cut_corners(rows: Array, iteration_count: int) -> Array:
    """Smooth a polyline with Chaikin's algorithm, keeping its end points."""
    for _ in range(iteration_count if len(rows) > 2 else 0):
        cuts = np.stack(
            [0.75 * rows[:-1] + 0.25 * rows[1:], 0.25 * rows[:-1] + 0.75 * rows[1:]], axis=1
        )
        rows = np.concatenate([rows[:1], cuts.reshape(-1, rows.shape[1])[1:-1], rows[-1:]])
    return rows


def _compute_tangents(path: Array) -> Array:
    padded = np.concatenate([path[:1], path, path[-1:]])
    tangents = padded[2:] - padded[:-2]
    return tangents / np.linalg.norm(tangents, axis=1, keepdims=True).clip(1e-9)


def _compute_arc_fractions(path: Array) -> Array:
    """Return the cumulative arc length at each point of `path`, normalised to [0, 1]."""
    lengths = np.concatenate([[0], np.linalg.norm(np.diff(path, axis=0), axis=1).cumsum()])
    return lengths / lengths[-1]


def connect_rings(rings: Array, v: Array) -> Surface:
    """Triangulate (R, S, 3) `rings`, whose (R,) texture coordinates along the shape are `v`."""
    ring_count, ring_size = rings.shape[:2]
    uv = np.empty((ring_count, ring_size, 2))
    uv[..., 0] = _divide_range(1, ring_size - 1)
    uv[..., 1] = v[:, None]
    return Surface(
        vertices=rings.reshape(-1, 3),
        faces=_triangulate_grid(ring_count, ring_size),
        uv=_inset_uv(uv.reshape(-1, 2)),
    )


def _inset_uv(uv: Array) -> Array:
    """Move texture coordinates off the border, where the texture would wrap around."""
    return uv * 0.998 + 0.001


@functools.cache
def _triangulate_grid(rows: int, columns: int) -> Array:
    origins = (np.arange(rows - 1)[:, None] * columns + np.arange(columns - 1)).reshape(-1, 1, 1)
    return (origins + np.array([[0, 1, columns + 1], [0, columns + 1, columns]])).reshape(-1, 3)
