"""The outer sides of a mesh's closed surfaces. From outside, their inner sides cannot be seen."""

import numpy as np

from orec_sim.contracts import Array
from orec_sim.utils.jit import Int, inline, kernel

_MIN_THICKNESS = 1e-4  # metres of volume per area, below which a surface is a two-sided sheet


@kernel
def find_outer_sides(vertices: Array, faces: Array, welded_indices: Array) -> Array:
    """Find the side of each face that points out of its connected component.

    A component is closed, and consistently wound, if each edge occurs equally often in both
    directions. The sign of its volume then tells the winding order.

    Args:
        vertices: (N, 3) float32 metres.
        faces: (M, 3) vertex indices.
        welded_indices: (N,) indices below N, which are equal for coincident vertices.

    Returns:
        (M,) int8: 1 if the face is counter-clockwise from outside, -1 if it is clockwise, and 0 if
        both sides may be visible.
    """
    parents = np.arange(len(vertices))
    for face in range(len(faces)):
        root = _find_root(parents, welded_indices[faces[face, 0]])
        for corner in range(1, 3):
            parents[_find_root(parents, welded_indices[faces[face, corner]])] = root
    roots = np.empty(len(faces), np.int64)
    edge_checksums = np.zeros(len(vertices), np.uint64)
    volumes = np.zeros(len(vertices))
    areas = np.zeros(len(vertices))
    origin = _get_offset(vertices, 0, (0.0, 0.0, 0.0))
    for face in range(len(faces)):
        root = roots[face] = _find_root(parents, welded_indices[faces[face, 0]])
        for corner in range(3):
            start = welded_indices[faces[face, corner]]
            end = welded_indices[faces[face, (corner + 1) % 3]]
            edge_checksums[root] += _hash_edge(start, end) - _hash_edge(end, start)
        corner_position = _get_offset(vertices, faces[face, 0], (0.0, 0.0, 0.0))
        a = _get_offset(vertices, faces[face, 0], origin)
        b = _get_offset(vertices, faces[face, 1], corner_position)
        c = _get_offset(vertices, faces[face, 2], corner_position)
        x = b[1] * c[2] - b[2] * c[1]
        y = b[2] * c[0] - b[0] * c[2]
        z = b[0] * c[1] - b[1] * c[0]
        volumes[root] += (a[0] * x + a[1] * y + a[2] * z) / 6
        areas[root] += np.sqrt(x * x + y * y + z * z) / 2
    sides = np.zeros(len(faces), np.int8)
    for face, root in enumerate(roots):
        if not edge_checksums[root] and abs(volumes[root]) > _MIN_THICKNESS * areas[root]:
            sides[face] = 1 if volumes[root] > 0 else -1
    return sides


@inline
def _find_root(parents: Array, index: Int) -> Int:
    """Find the representative in a disjoint-set forest, and halve the path to it."""
    while parents[index] != index:
        parents[index] = parents[parents[index]]
        index = parents[index]
    return index


@inline
def _hash_edge(start: Int, end: Int) -> Int:
    bits = (np.uint64(start) << np.uint64(32) | np.uint64(end)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93)
    return bits ^ bits >> np.uint64(32)


@inline
def _get_offset(vertices: Array, index: Int, origin: tuple[float, ...]) -> tuple[float, ...]:
    x, y, z = origin
    return vertices[index, 0] - x, vertices[index, 1] - y, vertices[index, 2] - z
