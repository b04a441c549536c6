"""Surfaces that are modelled twice, once for each side, as in ShapeNet and SketchUp's exports.

Viewers show only the copy that faces them. The cameras here draw both sides of every face, so the
copies are moved apart until the depth test makes the same choice.
"""

from collections.abc import Sequence

import numpy as np

from orec_sim.contracts import Array

from ..model import Submesh

_OFFSET = 3e-6  # metres: above the rounding error of depth, yet few rays pass between neighbours
_NORMAL_LEVELS = 8  # per unit; normals that round to the same values count as parallel
_HASH_WEIGHTS = np.random.default_rng(0).integers(1 << 62, size=(2, 3)) | 1


def separate_two_sided_faces(submeshes: Sequence[Submesh]) -> list[Submesh]:
    """Move each face that coincides with an opposite one by 3 micrometres along its normal.

    The two sides may be triangulated differently. The submeshes must be in metres. They are
    returned unchanged if there is no such face, or if all have one and the same colour.
    """
    is_untextured = all(submesh.texture.size == 3 for submesh in submeshes)
    if is_untextured and len({submesh.texture.tobytes() for submesh in submeshes}) == 1:
        return list(submeshes)
    corners = np.concatenate(
        [submesh.vertices[submesh.faces] for submesh in submeshes], dtype=np.float32
    )
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]).astype(float)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-30)
    offsets = _OFFSET * normals * _find_two_sided(corners, normals)[:, None]
    boundaries = np.cumsum([len(submesh.faces) for submesh in submeshes])[:-1]
    return [*map(_move_faces, submeshes, np.split(offsets, boundaries), strict=True)]


def _find_two_sided(corners: Array, normals: Array) -> Array:
    """Return for each face whether all its corners also belong to faces of the opposite normal."""
    position_bits = (corners + np.float32(0)).view(np.int32)  # adding 0 removes negative zeros
    position_hashes = position_bits @ _HASH_WEIGHTS[0]
    normal_hashes = np.rint(np.nan_to_num(normals) * _NORMAL_LEVELS).astype(int) @ _HASH_WEIGHTS[1]
    hashes = np.sort(position_hashes + normal_hashes[:, None], axis=None)
    is_two_sided = normal_hashes != 0  # a degenerate face has no normal
    for corner in range(3):
        opposite = (position_hashes[:, corner] - normal_hashes)[is_two_sided]
        indices = np.searchsorted(hashes, opposite).clip(max=len(hashes) - 1)
        is_two_sided[is_two_sided] = hashes[indices] == opposite
    return is_two_sided


def _move_faces(submesh: Submesh, offsets: Array) -> Submesh:
    """Add (face count, 3) offsets. Each moved face gets separate vertices."""
    is_moved = offsets.any(axis=1)
    if not is_moved.any():
        return submesh
    moved_vertices = (submesh.vertices[submesh.faces[is_moved]] + offsets[is_moved, None]).reshape(
        -1, 3
    )
    faces = submesh.faces.copy()
    faces[is_moved] = len(submesh.vertices) + np.arange(len(moved_vertices)).reshape(-1, 3)
    vertices = np.concatenate([submesh.vertices, moved_vertices], dtype=submesh.vertices.dtype)
    used_indices, faces = np.unique(faces, return_inverse=True)
    return submesh._replace(vertices=vertices[used_indices], faces=faces.reshape(-1, 3))
