"""Convex decomposition with Khaled Mamou's V-HACD, since moving bodies collide as convex shapes."""

import functools
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import xxhash

from orec_sim.contracts import Array
from orec_sim.features.cache import FeatureCache, get_default_cache_directory
from orec_sim.utils.seeds import compute_digest

from .model import Model

_VHACD_SETTINGS = {
    "maxConvexHulls": 40,
    "resolution": 50_000,
    "maxRecursionDepth": 7,
    "maxNumVerticesPerCH": 24,
    "minimumVolumePercentErrorAllowed": 5,
    "asyncACD": False,
}
_MAX_CONCAVITY = 0.005  # metres, for a model to be treated as convex
_MAX_SAMPLE_COUNT = 2000  # of faces and of vertices, to estimate the concavity


def get_convex_decomposition(model: Model) -> bytes:
    """Decompose `model` into convex pieces, or read the result from the disk cache.

    Returns:
        An OBJ file with one object per piece and its origin at the centre of mass. It is empty if
        the model is convex.
    """
    if model.collision in ("parts", "surface"):
        return _encode_submeshes(model)
    cache = _open_cache(get_default_cache_directory())
    key = xxhash.xxh3_128_digest(model.vertices.tobytes() + model.faces.tobytes())
    decomposition = cache.get(key)
    if decomposition is None:
        decomposition = _run_vhacd(model) if _estimate_concavity(model) > _MAX_CONCAVITY else b""
        cache.put({key: decomposition})
    return decomposition


@functools.lru_cache(maxsize=16)  # Furniture is added to the physics again for every view.
def _encode_submeshes(model: Model) -> bytes:
    return encode_obj(
        (mesh.vertices - model.centre_of_mass, mesh.faces) for mesh in model.submeshes
    )


@functools.cache
def _open_cache(directory: Path) -> FeatureCache:
    return FeatureCache(
        directory, compute_digest("convex pieces", str(_VHACD_SETTINGS), _MAX_CONCAVITY)
    )


def _estimate_concavity(model: Model) -> float:
    """Estimate the maximum distance in metres from the surface to its convex hull."""
    from scipy.spatial import ConvexHull

    faces = model.faces[:: len(model.faces) // _MAX_SAMPLE_COUNT + 1]
    vertices = model.vertices[:: len(model.vertices) // _MAX_SAMPLE_COUNT + 1]
    centroids = model.vertices[faces].mean(axis=1)
    hull = ConvexHull(np.concatenate([model.hull_vertices, vertices]), qhull_options="QJ")
    return float(-(centroids @ hull.equations[:, :3].T + hull.equations[:, 3]).max(axis=1).min())


def _run_vhacd(model: Model) -> bytes:
    import vhacdx

    faces = np.insert(model.faces, 0, 3, axis=1).ravel()  # Each starts with its vertex count.
    vertices = model.vertices - model.centre_of_mass.astype(float)
    return encode_obj(vhacdx.compute_vhacd(vertices, faces, **_VHACD_SETTINGS))


def encode_obj(meshes: Iterable[tuple[Array, Array]]) -> bytes:
    """Encode pairs of (N, 3) vertices and (M, 3) faces as an OBJ file with one object for each."""
    lines = []
    offset = 1
    for index, (vertices, faces) in enumerate(meshes):
        lines.append(f"o piece{index}")
        lines += ["v {:.5f} {:.5f} {:.5f}".format(*vertex) for vertex in vertices.tolist()]
        lines += ["f {} {} {}".format(*face) for face in (faces.reshape(-1, 3) + offset).tolist()]
        offset += len(vertices)
    return "\n".join([*lines, ""]).encode()
