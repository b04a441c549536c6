"""Smooth normals for meshes with any winding order, split seams and sharp edges."""

import numpy as np
from numpy import float32 as f32

from orec_sim.contracts import Array
from orec_sim.utils.jit import kernel

_WELD_DISTANCE = 5e-5  # metres
_MIN_SMOOTH_COSINE = 0.77  # Faces that differ by more than 40 degrees meet at a sharp edge.
_MAX_NEIGHBORS = 128  # bounds the time at a vertex that very many faces share


def weld_vertices(vertices: Array) -> Array:
    """Return (N,) indices that are equal for those of the (N, 3) `vertices` that coincide."""
    keys = np.rint(vertices / _WELD_DISTANCE).astype(np.int64) @ [1 << 42, 1 << 21, 1]
    return np.unique(keys, return_inverse=True)[1]


@kernel
def compute_corner_normals(vertices: Array, faces: Array, welded_indices: Array) -> Array:
    """Average the normals of the faces around each corner, weighted by area.

    Args:
        vertices: (N, 3) float32 metres.
        faces: (M, 3) vertex indices.
        welded_indices: The result of `weld_vertices`.

    Returns:
        (M, 3, 3) float32 unit normals, on the side from which their face is counter-clockwise.
    """
    face_normals = np.empty((len(faces), 4), f32)  # the unit normal, and twice the area
    # The corners at each welded vertex form a linked list, whose links are corner index + 1.
    first_links = np.zeros(len(vertices), np.uint32)
    next_links = np.empty(3 * len(faces), np.uint32)
    edges = np.empty((2, 3), f32)
    for face in range(len(faces)):
        for i in range(3):
            edges[0, i] = vertices[faces[face, 1], i] - vertices[faces[face, 0], i]
            edges[1, i] = vertices[faces[face, 2], i] - vertices[faces[face, 0], i]
            vertex = welded_indices[faces[face, i]]
            next_links[3 * face + i] = first_links[vertex]
            first_links[vertex] = 3 * face + i + 1
        x = edges[0, 1] * edges[1, 2] - edges[0, 2] * edges[1, 1]
        y = edges[0, 2] * edges[1, 0] - edges[0, 0] * edges[1, 2]
        z = edges[0, 0] * edges[1, 1] - edges[0, 1] * edges[1, 0]
        length = np.sqrt(x * x + y * y + z * z) + f32(1e-18)
        face_normals[face, 0] = x / length
        face_normals[face, 1] = y / length
        face_normals[face, 2] = z / length
        face_normals[face, 3] = length

    normals = np.empty((len(faces), 3, 3), f32)
    for face in range(len(faces)):
        for corner in range(3):
            x = y = z = f32(0)
            link = first_links[welded_indices[faces[face, corner]]]
            for _ in range(_MAX_NEIGHBORS):
                if not link:
                    break
                other = np.uint32(link - 1) // np.uint32(3)
                cosine = f32(0)
                for i in range(3):
                    cosine += face_normals[face, i] * face_normals[other, i]
                weight = np.copysign(face_normals[other, 3], cosine)
                weight *= f32(abs(cosine) > _MIN_SMOOTH_COSINE)
                x += weight * face_normals[other, 0]
                y += weight * face_normals[other, 1]
                z += weight * face_normals[other, 2]
                link = next_links[link - 1]
            length = np.sqrt(x * x + y * y + z * z)
            normals[face, corner, 0] = x / length if length else face_normals[face, 0]
            normals[face, corner, 1] = y / length if length else face_normals[face, 1]
            normals[face, corner, 2] = z / length if length else face_normals[face, 2]
    return normals
