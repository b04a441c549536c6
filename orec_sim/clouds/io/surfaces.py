"""Sample points on the surface of a triangle mesh."""

import numpy as np

from orec_sim.clouds.io.tables import RawCloud
from orec_sim.contracts import Array
from orec_sim.utils.seeds import create_rng

_SAMPLE_COUNT = 4096
_LONG_EDGE_FRACTION = 1 / 12  # of the diagonal of the mesh's bounding box
_MAX_COARSE_AREA = 0.05  # the fraction of a scan's area that may be in triangles with a long edge
_MIN_FACING_AREA = 0.25  # the fraction of its area that a scan from one side shows to its sensor
_MIN_EVENNESS = 0.5
_MIN_FACING_FRACTION = 0.98


def sample_mesh(vertices: RawCloud, triangles: Array, face_colors: Array | None) -> RawCloud:
    """Sample a mesh uniformly by area, unless its vertices are a dense scan of it already.

    The same mesh always gives the same points.

    Args:
        vertices: The mesh's vertices, with their colours.
        triangles: (m, 3) indices of vertices.
        face_colors: (m, 3) uint8, or None.

    Raises:
        ValueError: A triangle refers to a vertex that does not exist.
    """
    vertex_count = len(vertices.points)
    invalid = triangles[~((triangles >= 0) & (triangles < vertex_count))]
    if len(invalid):
        raise ValueError(
            f"a face refers to vertex {invalid[0]:.0f}; expected 0 to {vertex_count - 1}"
        )
    triangles = triangles.astype(np.intp)
    corners = vertices.points.astype(float)[triangles]
    with np.errstate(all="ignore"):
        normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
        normals[~np.isfinite(normals).all(axis=1)] = 0
        areas = np.sqrt(np.einsum("ij,ij->i", normals, normals))
        has_area = 0 < areas.sum() < np.inf
        if not has_area or _is_dense_scan(vertices.points, triangles, normals, areas):
            return vertices
    rng = create_rng("mesh surface")
    # Stratified sampling of the area spreads the points more evenly than independent sampling.
    quantiles = (np.arange(_SAMPLE_COUNT) + rng.random(_SAMPLE_COUNT)) / _SAMPLE_COUNT
    cumulative_areas = areas.cumsum()
    faces = np.searchsorted(cumulative_areas, rng.permutation(quantiles) * cumulative_areas[-1])
    weights = rng.dirichlet(np.ones(3), _SAMPLE_COUNT)[:, :, None]
    colors = None
    if face_colors is not None:
        colors = face_colors[faces]
    elif vertices.colors is not None:
        colors = np.rint((vertices.colors[triangles[faces]] * weights).sum(axis=1)).astype(np.uint8)
    points = (corners[faces] * weights).sum(axis=1)
    return vertices._replace(points=points, colors=colors, is_surface=True)


def _is_dense_scan(points: Array, triangles: Array, normals: Array, areas: Array) -> bool:
    """Return whether the faces only join measured points, as in a scanner's export.

    The lengths of `normals` are `areas`, which are twice the triangles' areas.
    """
    vertex_areas = np.bincount(triangles.ravel(), areas.repeat(3))
    used_indices = np.flatnonzero(vertex_areas)
    if len(points) - len(used_indices) > max(len(used_indices), _SAMPLE_COUNT / 8):
        return True  # a cloud with a few faces
    is_dense = len(used_indices) > _SAMPLE_COUNT / 2
    if is_dense and _is_range_image(points[triangles[areas > 0, 0]], normals[areas > 0]):
        return True
    diagonal = np.linalg.norm(np.ptp(points[used_indices].astype(float), axis=0))
    edges = points[triangles].astype(float) - points[np.roll(triangles, 1, axis=1)]
    squared_lengths = np.einsum("ijk,ijk->ij", edges, edges)
    is_coarse = squared_lengths.max(axis=1) > (_LONG_EDGE_FRACTION * diagonal) ** 2
    if areas[is_coarse].sum() > _MAX_COARSE_AREA * areas.sum():
        return False
    is_one_sided = np.linalg.norm(normals.sum(axis=0)) > _MIN_FACING_AREA * areas.sum()
    evenness = vertex_areas.sum() ** 2 / (len(used_indices) * np.square(vertex_areas).sum())
    is_even = evenness > _MIN_EVENNESS and is_dense
    return bool(is_one_sided or is_even)


def _is_range_image(corners: Array, normals: Array) -> bool:
    """Return whether all faces point at a sensor at the origin, regardless of their areas."""
    directions = normals / np.linalg.norm(normals, axis=1, keepdims=True)
    facing_fraction = np.mean(np.einsum("ij,ij->i", corners, normals) < 0)
    is_consistent = max(facing_fraction, 1 - facing_fraction) > _MIN_FACING_FRACTION
    return bool(is_consistent and np.linalg.norm(directions.mean(axis=0)) > _MIN_FACING_AREA)
