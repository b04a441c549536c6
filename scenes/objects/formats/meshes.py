"""Loading of mesh and URDF files, with their textures, as models."""

import io
import logging
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from orec_sim.clouds.geometry.transforms import transform_points
from orec_sim.clouds.io.tables import to_uint8_colors
from orec_sim.contracts import Array
from orec_sim.errors import BadView

from ..model import Model, Submesh
from ..textures import Finish
from . import urdf
from .dependencies import resolve_reference
from .gltf import load_gltf
from .two_sided_faces import separate_two_sided_faces
from .wavefront import apply_texture_options, normalize_mtl, normalize_obj

MAX_BYTES = 512 << 20
OBJECT_SIZE_RANGE = (
    0.005,
    0.8,
)  # metres: the minimum and the maximum longest side of an object on the table
_MAX_TEXTURE_SIDE = 1024  # a view shows an object a few hundred pixels wide
_DEFAULT_COLOR = np.full(3, 0.7)
_OBJECT_FINISH = Finish(roughness=1)  # Gloss would desaturate the colours of the file.
_WHITE_THRESHOLD = 0.99
_GLTF_SUFFIXES = (".glb", ".gltf")
_Y_UP_TO_Z_UP = np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]])  # for row vectors


class MeshLoader(NamedTuple):
    """The options with which mesh and URDF files are loaded."""

    scale: float | None = None  # metres per unit
    size: float | None = None  # the longest side in metres, for meshes without a unit
    up: Literal["y", "z"] | None = None  # by default, that of the file's format
    textures: bool = True
    is_furniture: bool = False  # whether `OBJECT_SIZE_RANGE` does not apply

    def load(self, path: Path) -> Model:
        """Load a file as a model in metres, with z up.

        Raises:
            BadView: The file or one that it refers to is invalid, or its size is out of range.
        """
        try:
            if path.suffix.lower() == ".urdf":
                submeshes = list(load_visuals(urdf.read_visuals(path), self))
            else:
                submeshes = list(_load_submeshes(path, self))
            if not submeshes:
                raise ValueError("it has no triangles")
            if not self.is_furniture:
                submeshes = [submesh._replace(finish=_OBJECT_FINISH) for submesh in submeshes]
            return Model(separate_two_sided_faces(_convert_to_metres(submeshes, self, path)))
        except (ValueError, OSError) as error:
            raise BadView(f"{path}: {error}") from None
        except Exception as error:  # mesh parsers raise exceptions of any type
            raise BadView(f"{path}: it is damaged ({error!r})") from None


def _convert_to_metres(submeshes: list[Submesh], options: MeshLoader, path: Path) -> list[Submesh]:
    """Scale the submeshes to metres, and rotate them so that z is up."""
    corners = np.concatenate([submesh.vertices[submesh.faces.ravel()] for submesh in submeshes])
    longest_side = float(np.ptp(corners, axis=0).max())
    if not 0 < longest_side < np.inf:
        raise ValueError("its vertices coincide, or are not finite")
    scale = options.size / longest_side if options.size else options.scale or 1
    min_size, max_size = OBJECT_SIZE_RANGE
    if not options.is_furniture and not min_size <= round(longest_side * scale, 6) <= max_size:
        raise ValueError(
            f"it measures {longest_side * scale:.4g} m, but an object must measure {min_size} to "
            f"{max_size} m. For millimetres, set `scale` to 0.001. For meshes without a unit, set "
            "size to their longest side in metres, as in the scene tabletop:size=0.15. "
            "Simulator.add_furniture has no limit"
        )
    is_y_up = (options.up or _read_up_axis(path)) == "y"
    rotation = _Y_UP_TO_Z_UP if is_y_up else np.eye(3)
    return [
        submesh._replace(vertices=(submesh.vertices @ rotation * scale).astype(np.float32))
        for submesh in submeshes
    ]


def _read_up_axis(path: Path) -> str:
    if path.suffix.lower() == ".dae":  # COLLADA's default is y
        return "z" if re.search(rb"<up_axis>\s*Z_UP", path.read_bytes()) else "y"
    return "y" if path.suffix.lower() in _GLTF_SUFFIXES else "z"


def load_visuals(visuals: Iterable[urdf.Visual], options: MeshLoader) -> Iterator[Submesh]:
    """Yield the submeshes of a URDF's visuals, each at its pose.

    glTF meshes are rotated from y up to z up, as in RViz and Drake, unless `options.up` is given.
    """
    for shape, attributes, pose, color, texture_file, mesh_file in visuals:
        image = _read_image(texture_file) if texture_file and options.textures else None
        if mesh_file:
            submeshes = list(_load_submeshes(mesh_file, options, color, image))
            if mesh_file.suffix.lower() in _GLTF_SUFFIXES and options.up is None:
                submeshes = [
                    submesh._replace(vertices=submesh.vertices @ _Y_UP_TO_Z_UP)
                    for submesh in submeshes
                ]
        else:
            submeshes = [_convert_mesh(_create_primitive(shape, attributes), color, None)]
        scale = urdf.parse_floats(attributes.get("scale", "1"))
        matrix = pose * np.append(scale * np.ones(3), 1)
        yield from (_transform_submesh(submesh, matrix) for submesh in submeshes)


def _create_primitive(shape: str, attributes: dict[str, str]) -> Any:
    """Create the `trimesh.Trimesh` of a URDF's box, sphere, cylinder or capsule."""
    from trimesh import creation

    if shape == "box":
        return creation.box(urdf.parse_floats(attributes["size"]))
    if shape == "sphere":
        return creation.icosphere(radius=float(attributes["radius"]))
    create_mesh = {"cylinder": creation.cylinder, "capsule": creation.capsule}[shape]
    return create_mesh(radius=float(attributes["radius"]), height=float(attributes["length"]))


def _load_submeshes(
    path: Path, options: MeshLoader, urdf_color: Array | None = None, urdf_image: Any = None
) -> Iterator[Submesh]:
    """Yield the submeshes of a mesh file, with the material of the URDF that refers to it."""
    import trimesh

    logging.getLogger("trimesh").setLevel(logging.CRITICAL)  # its warnings are raised as errors
    if (size := path.stat().st_size) > MAX_BYTES:
        raise ValueError(f"{path.name} has {size:,} bytes, more than the limit of 512 MiB")
    resolver = _FileResolver(path.parent)
    data = path.read_bytes()
    suffix = path.suffix.lower()
    if suffix in _GLTF_SUFFIXES:
        scene = load_gltf(data, resolver.read_file, options.textures)
    else:
        scene = trimesh.load_scene(
            io.BytesIO(normalize_obj(data) if suffix == ".obj" else data),
            file_type=suffix[1:],
            resolver=resolver,
            process=False,
            skip_materials=not options.textures,
        )
    if resolver.errors and options.textures:
        raise ValueError(resolver.errors[0])
    unit_match = re.search(rb"<unit[^>]*meter=.([\d.eE+-]+)", data) if suffix == ".dae" else None
    unit = float(unit_match[1]) if unit_match else 1
    for node in scene.graph.nodes_geometry:
        pose, name = scene.graph[node]
        mesh = scene.geometry[name]
        if len(getattr(mesh, "faces", ())):
            if mesh.faces.max() >= len(mesh.vertices) or mesh.faces.min() < 0:
                raise ValueError(
                    f"it is damaged: its faces have vertex indices from {mesh.faces.min()} to "
                    f"{mesh.faces.max()}, expected 0 to {len(mesh.vertices) - 1}"
                )
            submesh = _convert_mesh(mesh, urdf_color, urdf_image)
            yield _transform_submesh(submesh, np.diag([unit, unit, unit, 1]) @ pose)


def _transform_submesh(submesh: Submesh, matrix: Array) -> Submesh:
    """Apply a (4, 4) matrix. If it mirrors, the winding is reversed, which keeps the front side."""
    order = slice(None, None, -1 if np.linalg.det(matrix[:3, :3]) < 0 else 1)
    return submesh._replace(
        vertices=transform_points(matrix, submesh.vertices),
        faces=submesh.faces[:, order],
        uv=submesh.uv[:, order],
    )


class _FileResolver:
    """Reads a mesh's material and texture files, and records the errors that trimesh ignores."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self.errors: list[str] = []

    def read_file(self, name: str) -> bytes:
        """Return the contents of the file that the mesh calls `name`, or raise `ValueError`."""
        try:
            return resolve_reference(self._directory, name).read_bytes()
        except OSError as error:
            raise ValueError(_describe_read_error(name, error)) from None

    def get(self, name: str) -> bytes:
        """Return a material library or a valid image. A failure is also added to `errors`."""
        path = resolve_reference(self._directory, name)
        try:
            if path.suffix.lower() == ".mtl":
                return normalize_mtl(path.read_bytes())
            _read_image(path)
            return path.read_bytes()
        except OSError as error:
            self.errors.append(_describe_read_error(name, error))
            raise

    __getitem__ = get


def _describe_read_error(name: str, error: OSError) -> str:
    reason = f"cannot be read ({error.strerror or error})"
    if name.lower().endswith(".bin"):
        return f"its buffer {name} {reason}"
    return f"its material or texture {name} {reason}. To load it untextured, set textures=false"


def _read_image(path: Path) -> Any:
    from PIL import Image

    with Image.open(path) as image:
        return image.convert("RGB")


def _convert_mesh(mesh: Any, urdf_color: Array | None, urdf_image: Any) -> Submesh:
    """Convert a `trimesh.Trimesh` to a textured submesh.

    Args:
        mesh: The source.
        urdf_color: (3,) RGB from 0 to 1, for a mesh without a texture or vertex colours. White
            is a placeholder, which the colour of the mesh's material replaces.
        urdf_image: A Pillow image that replaces the mesh's texture.
    """
    vertices = np.asarray(mesh.vertices)
    faces = np.asarray(mesh.faces)
    visual = mesh.visual
    color = urdf_color
    if visual.kind in ("vertex", "face"):
        return Submesh(vertices, faces, *_bake_face_colors(np.asarray(visual.face_colors)[:, :3]))
    if visual.kind == "texture":
        material_image, material_color = _get_image_and_color(visual.material)
        # glTF multiplies its factor, its texture and its vertices' colours.
        factor = material_color if hasattr(visual.material, "baseColorFactor") else None
        factor = np.ones(3) if factor is None else factor
        tints = visual.vertex_attributes.get("color")
        if tints is not None:
            tints = to_uint8_colors(np.asarray(tints))[:, :3][faces].mean(axis=1) / 255
        image = urdf_image or material_image
        if image and visual.uv is not None:
            image = image.convert("RGB")
            image.thumbnail((_MAX_TEXTURE_SIDE, _MAX_TEXTURE_SIDE))
            texture = np.array(image)
            gains = factor * (1 if tints is None else tints.mean(axis=0))
            if (gains != 1).any():
                texture = np.rint(texture * gains).astype(np.uint8)
            uv = apply_texture_options(visual.uv, getattr(visual.material, "kwargs", {}))
            uv = np.nan_to_num(uv[faces]).astype(np.float32)
            return Submesh(vertices=vertices, faces=faces, uv=uv, texture=texture)
        if tints is not None:
            return Submesh(vertices, faces, *_bake_face_colors(to_uint8_colors(tints * factor)))
        if material_color is not None and (color is None or color.min() > _WHITE_THRESHOLD):
            color = material_color
    texel = to_uint8_colors((_DEFAULT_COLOR if color is None else color).clip(0, 1)).reshape(
        1, 1, 3
    )
    uv = np.zeros((len(faces), 3, 2), np.float32)
    return Submesh(vertices=vertices, faces=faces, uv=uv, texture=texel)


def _get_image_and_color(material: Any) -> tuple[Any, Array | None]:
    """Return a material's texture image and its (3,) RGB from 0 to 1. Either may be None."""
    if hasattr(material, "baseColorFactor"):
        factor = material.baseColorFactor
        return material.baseColorTexture, None if factor is None else factor[:3] / 255
    image = material.image
    if image and image.size == (2, 2) and image.format is None:  # trimesh's placeholder
        return None, None
    return image, material.main_color[:3] / 255


def _bake_face_colors(colors: Array) -> tuple[Array, Array]:
    """Convert (n, 3) colours to (n, 3, 2) coordinates and a square texture, one texel per face."""
    side = int(np.ceil(np.sqrt(len(colors))))
    rows, columns = np.divmod(np.arange(len(colors)), side)
    uv = np.column_stack([columns + 0.5, side - rows - 0.5]).astype(np.float32) / side
    return np.repeat(uv[:, None], 3, axis=1), np.resize(colors, (side, side, 3))
