"""The object models of a BOP data set: `models/`, `models_eval/` and their `models_info.json`."""

from pathlib import Path
from typing import Any

import numpy as np

from orec_sim.contracts import Array
from orec_sim.contracts.annotations import Mesh
from orec_sim.utils.io.files import write_atomically

from .symmetries import find_symmetries

MODEL_DIRECTORIES = ("models", "models_eval")
_EVAL_CELL_FRACTION = 0.02  # vertex spacing of an evaluation model, as a fraction of its diameter
_MAX_SUBDIVIDED_TRIANGLES = 2_000_000


def write_models(output_directory: Path, object_id: int, mesh: Mesh) -> dict[str, Any]:
    """Write the textured model and the uniformly resampled evaluation model of one object.

    Args:
        output_directory: The root of the data set.
        object_id: The `obj_id` of the object.
        mesh: The object in millimetres, centred on its bounding box.

    Returns:
        The object's entry of `models_info.json`: diameter, bounding box and symmetries.
    """
    model_file, eval_file = (
        output_directory / name / f"obj_{object_id:06}.ply" for name in MODEL_DIRECTORIES
    )
    diameter = _compute_diameter(mesh.vertices)
    cell_size = _EVAL_CELL_FRACTION * diameter
    corners = _subdivide(np.column_stack([mesh.vertices, mesh.uv])[mesh.faces], cell_size)
    triangles = corners[..., :3]
    write_textured_model(model_file, mesh)
    _write_ply(eval_file, *_cluster_vertices(triangles, cell_size))
    info: dict[str, Any] = {"diameter": diameter}
    bounds = {"min": mesh.vertices.min(axis=0), "size": np.ptp(mesh.vertices, axis=0)}
    for prefix, values in bounds.items():
        info |= {
            f"{prefix}_{axis}": float(value) for axis, value in zip("xyz", values, strict=True)
        }
    colors = _sample_texture(mesh.texture, corners[..., 3:].mean(axis=1))
    return info | find_symmetries(triangles, colors, diameter)


def write_textured_model(file: Path, mesh: Mesh) -> None:
    """Write a PLY file with its colours both at its vertices and in a PNG texture beside it."""
    _write_ply(file, mesh.vertices, mesh.faces, mesh.uv, _sample_texture(mesh.texture, mesh.uv))
    write_atomically(file.with_suffix(".png"), encode_png(mesh.texture))


def encode_png(image: Array) -> bytes:
    """Encode a (height, width) or RGB (height, width, 3) image of uint8 or uint16 as PNG."""
    import cv2  # several times as fast as Pillow at this

    ordered = cv2.cvtColor(image, cv2.COLOR_RGB2BGR) if image.ndim == 3 else image
    return bytes(cv2.imencode(".png", ordered)[1])


def _write_ply(
    file: Path, vertices: Array, faces: Array, uv: Array | None = None, colors: Array | None = None
) -> None:
    """Write a binary PLY file with normals, and optionally (n, 2) `uv` and (n, 3) `colors`."""
    from trimesh import Trimesh

    columns = [vertices, Trimesh(vertices, faces, process=False).vertex_normals]
    header = ["ply", "format binary_little_endian 1.0"]
    properties = [f"float {name}" for name in ("x", "y", "z", "nx", "ny", "nz")]
    if uv is not None:
        header.append(f"comment TextureFile {file.stem}.png")
        properties += ["float texture_u", "float texture_v"]
        columns.append(uv)
    rows = np.ascontiguousarray(np.column_stack(columns), "<f4").view(np.uint8)
    if colors is not None:
        properties += ["uchar red", "uchar green", "uchar blue"]
        rows = np.hstack([rows, colors])
    header += [f"element vertex {len(vertices)}", *(f"property {name}" for name in properties)]
    header += [f"element face {len(faces)}", "property list uchar int vertex_indices"]
    face_rows = np.insert(np.ascontiguousarray(faces, "<i4").view(np.uint8), 0, 3, axis=1)
    text = "\n".join([*header, "end_header\n"])
    write_atomically(file, text.encode() + rows.tobytes() + face_rows.tobytes())


def _sample_texture(texture: Array, uv: Array) -> Array:
    """Return the (n, 3) nearest texels at (n, 2) coordinates, which wrap around."""
    height, width = texture.shape[:2]
    rows = (-uv[:, 1] % 1 * height).astype(int)
    columns = (uv[:, 0] % 1 * width).astype(int)
    return texture[rows.clip(0, height - 1), columns.clip(0, width - 1)]


def _compute_diameter(vertices: Array) -> float:
    from scipy.spatial import ConvexHull
    from scipy.spatial.distance import cdist

    points = np.unique(vertices, axis=0)
    hull = points[ConvexHull(points, qhull_options="QJ").vertices] if len(points) > 4 else points
    blocks = np.array_split(hull, len(hull) // 500 + 1)
    return float(max(cdist(block, hull).max() for block in blocks))


def _subdivide(corners: Array, max_edge_length: float) -> Array:
    """Bisect longest edges until none exceeds `max_edge_length`.

    Whether an edge is split depends on its length alone, so adjacent triangles stay conforming.

    Args:
        corners: (n, 3, k) triangles. The first three columns are the position, and the others are
            interpolated with it.
        max_edge_length: In the unit of the positions.
    """
    finished = []
    finished_count = 0
    while len(corners) and finished_count + 2 * len(corners) <= _MAX_SUBDIVIDED_TRIANGLES:
        edges = corners[:, [1, 2, 0], :3] - corners[..., :3]
        squared_lengths = np.einsum("ijk,ijk->ij", edges, edges)
        is_long = squared_lengths.max(axis=1) > max_edge_length**2
        finished.append(corners[~is_long])
        finished_count += len(finished[-1])
        rows = np.flatnonzero(is_long)
        first_corner = squared_lengths[rows].argmax(axis=1)
        start, end, apex = (corners[rows, (first_corner + offset) % 3] for offset in range(3))
        midpoint = (start + end) / 2
        halves = np.stack([start, midpoint, apex, midpoint, end, apex], axis=1)
        corners = halves.reshape(-1, *corners.shape[1:])
    return np.concatenate([*finished, corners])


def _cluster_vertices(triangles: Array, cell_size: float) -> tuple[Array, Array]:
    """Decimate (n, 3, 3) triangles to one vertex per grid cell. Returns vertices and faces.

    Each cell keeps its outermost vertex, so vertices stay on the surface and corners stay sharp.
    """
    points = triangles.reshape(-1, 3)
    cells = ((points - points.min(axis=0)) / cell_size).astype(int)
    cell_indices = np.ravel_multi_index(tuple(cells.T), tuple(cells.max(axis=0) + 1))
    radii = np.einsum("ij,ij->i", points, points)
    max_radii = np.zeros(cell_indices.max() + 1)
    np.maximum.at(max_radii, cell_indices, radii)
    outermost = np.flatnonzero(radii == max_radii[cell_indices])
    occupied, first_indices = np.unique(cell_indices[outermost], return_index=True)
    vertex_indices = np.zeros(len(max_radii), int)
    vertex_indices[occupied] = np.arange(len(occupied))
    faces = vertex_indices[cell_indices].reshape(-1, 3)
    faces = faces[(faces != faces[:, [1, 2, 0]]).all(axis=1)]
    face_keys = np.ravel_multi_index(tuple(np.sort(faces, axis=1).T), (len(occupied),) * 3)
    return points[outermost[first_indices]], faces[np.unique(face_keys, return_index=True)[1]]
