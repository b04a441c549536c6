"""Conversion of a glTF document that uses extensions to plain glTF.

trimesh ignores most extensions and sparse accessors, and reads only the first texture coordinates.
"""

import io
import json
from typing import Any

import numpy as np

from orec_sim.contracts import Array

from .gltf_document import MESHOPT_EXTENSIONS, GltfDocument, find_extension, normalize_integers

MAX_INSTANCES = 10_000
_DRACO = "KHR_draco_mesh_compression"
_INSTANCING = "EXT_mesh_gpu_instancing"
_SPECULAR_GLOSSINESS = "KHR_materials_pbrSpecularGlossiness"
_TEXTURE_TRANSFORM = "KHR_texture_transform"
_VISIBILITY = "KHR_node_visibility"
_IMAGE_EXTENSIONS = (
    "EXT_texture_webp",
    "EXT_texture_avif",
    "KHR_texture_basisu",
    "MSFT_texture_dds",
)
_SUPPORTED_EXTENSIONS = {
    *(_DRACO, _INSTANCING, _TEXTURE_TRANSFORM, _VISIBILITY, "KHR_mesh_quantization"),
    *MESHOPT_EXTENSIONS,
    *_IMAGE_EXTENSIONS,
}
# These affect shading or animation. The cameras light a still object's base colour themselves.
_SHADING_PREFIXES = ("KHR_materials_", "KHR_lights_", "EXT_lights_", "KHR_animation_", "KHR_xmp")
_TRIANGLES_MODE = 4  # lower modes are points and lines; higher ones are strips and fans
_UNSIGNED_INT = 5125
_FLOAT = 5126
_KTX2_MAGIC = b"\xabKTX 20\xbb"


def convert_to_plain_gltf(document: GltfDocument, textures: bool) -> tuple[bytes, dict[str, bytes]]:
    """Decode the geometry and the base colours of a document.

    Args:
        document: The source.
        textures: Whether to include materials.

    Returns:
        The JSON of an equivalent document, and the contents of its buffers by URI.

    Raises:
        ValueError: A required extension is unsupported, or its data is invalid.
    """
    unsupported = [
        name
        for name in document.tree.get("extensionsRequired", [])
        if name not in _SUPPORTED_EXTENSIONS and not name.startswith(_SHADING_PREFIXES)
    ]
    if unsupported:
        raise ValueError(
            f"it requires the glTF extension {', '.join(unsupported)}, which is not supported. "
            "Export it without that extension"
        )
    converter = _Converter(document, textures)
    return json.dumps(converter.convert()).encode(), converter.buffers


class _Converter:
    """Builds the plain document, with one uncompressed buffer for each accessor and image."""

    def __init__(self, document: GltfDocument, textures: bool) -> None:
        self.buffers: dict[str, bytes] = {}  # each has one buffer view of the same index
        self._document = document
        self._has_textures = textures
        self._accessors: list[dict[str, Any]] = []
        self._accessor_indices: dict[tuple[Any, ...], int] = {}  # reused across primitives
        self._materials: list[dict[str, Any]] = []
        self._material_indices: dict[int, int] = {}
        self._images: list[dict[str, Any]] = []
        self._image_indices: dict[int, int] = {}

    def convert(self) -> dict[str, Any]:
        """Fill `buffers`, and return the JSON of the plain document."""
        tree = self._document.tree
        meshes = [
            {
                "primitives": [
                    self._convert_primitive(primitive)
                    for primitive in mesh["primitives"]
                    if _has_surface(primitive)
                ]
            }
            for mesh in tree.get("meshes", [])
        ]
        sizes = [len(data) for data in self.buffers.values()]
        return {key: tree[key] for key in ("scene", "scenes") if key in tree} | {
            "nodes": self._convert_nodes(),
            "meshes": meshes,
            "materials": self._materials,
            "textures": [{"source": index} for index in range(len(self._images))],
            "images": self._images,
            "accessors": self._accessors,
            "bufferViews": [{"buffer": i, "byteLength": size} for i, size in enumerate(sizes)],
            "buffers": [{"uri": uri} for uri in self.buffers],
        }

    def _convert_nodes(self) -> list[dict[str, Any]]:
        """Drop the contents of invisible nodes, and make each GPU instance a child node."""
        sources = self._document.tree.get("nodes", [])
        keys = ("matrix", "translation", "rotation", "scale", "mesh", "children")
        nodes = [{key: source[key] for key in keys if key in source} for source in sources]
        for index, source in enumerate(sources):
            node = nodes[index]
            instancing = find_extension(source, [_INSTANCING])
            if not find_extension(source, [_VISIBILITY]).get("visible", True):
                node.clear()
            elif instancing and "mesh" in node:
                first_child = len(nodes)
                nodes += self._create_instances(instancing, node.pop("mesh"))
                node["children"] = [*node.get("children", []), *range(first_child, len(nodes))]
        return nodes

    def _create_instances(self, instancing: dict[str, Any], mesh: int) -> list[dict[str, Any]]:
        columns = {
            name.lower(): self._document.read_accessor(accessor)
            for name, accessor in instancing["attributes"].items()
            if name in ("TRANSLATION", "ROTATION", "SCALE")
        }
        count = max(map(len, columns.values()), default=1)
        if count > MAX_INSTANCES:
            raise ValueError(f"a node has {count:,} instances, expected at most {MAX_INSTANCES:,}")
        return [
            {"mesh": mesh} | {name: values[index].tolist() for name, values in columns.items()}
            for index in range(count)
        ]

    def _convert_primitive(self, primitive: dict[str, Any]) -> dict[str, Any]:
        sources = dict(primitive["attributes"])
        if "indices" in primitive:
            sources["indices"] = primitive["indices"]
        decoded = self._decode_draco(primitive)
        mode = _TRIANGLES_MODE if decoded else primitive.get("mode", _TRIANGLES_MODE)
        converted: dict[str, Any] = {"mode": mode}

        def add_attribute(name: str, uv_transform: dict[str, Any] | None = None) -> int:
            key = (sources.get(name), str(uv_transform))
            if name in decoded or key not in self._accessor_indices:
                values = decoded.get(name)
                if values is None:
                    values = self._document.read_accessor(sources[name])
                values = normalize_integers(values) if name == "COLOR_0" else values
                values = _transform_uv(values, uv_transform) if uv_transform else values
                self._accessor_indices[key] = self._add_accessor(values, name == "indices")
            return self._accessor_indices[key]

        attributes = {
            name: add_attribute(name) for name in ("POSITION", "COLOR_0") if name in sources
        }
        if "indices" in sources or decoded:
            converted["indices"] = add_attribute("indices")
        if self._has_textures and "material" in primitive:
            converted["material"] = self._convert_material(primitive["material"])
            texture = _get_color_texture(self._document.tree["materials"][primitive["material"]])
            transform = find_extension(texture, [_TEXTURE_TRANSFORM])
            uv_name = f"TEXCOORD_{transform.get('texCoord', texture.get('texCoord', 0))}"
            if uv_name in sources:
                attributes["TEXCOORD_0"] = add_attribute(uv_name, transform)
        return converted | {"attributes": attributes}

    def _decode_draco(self, primitive: dict[str, Any]) -> dict[str, Array]:
        """Return the compressed attributes by name, and the faces as `indices`."""
        extension = find_extension(primitive, [_DRACO])
        if not extension:
            return {}
        import DracoPy

        data = self._document.read_buffer_view(extension["bufferView"])
        try:
            mesh = DracoPy.decode(data)
            data_by_id = {
                attribute["unique_id"]: attribute["data"] for attribute in mesh.attributes
            }
            decoded = {name: data_by_id[key] for name, key in extension["attributes"].items()}
            faces = np.reshape(mesh.faces, (-1, 1))
        except Exception as error:  # DracoPy's errors have no narrower base class
            raise ValueError(f"its Draco data ({_DRACO}) cannot be decoded: {error}") from None
        for name, accessor in primitive["attributes"].items():
            if name in decoded and self._document.tree["accessors"][accessor].get("normalized"):
                decoded[name] = normalize_integers(decoded[name])
        self._document.reserve_bytes(
            faces.nbytes + sum(values.nbytes for values in decoded.values())
        )
        return decoded | {"indices": faces}

    def _convert_material(self, index: int) -> int:
        if index not in self._material_indices:
            source = self._document.tree["materials"][index]
            if specular := find_extension(source, [_SPECULAR_GLOSSINESS]):  # trimesh converts this
                material = {"extensions": {_SPECULAR_GLOSSINESS: self._convert_textures(specular)}}
            else:
                pbr = source.get("pbrMetallicRoughness", {})
                base_color = {key: pbr[key] for key in pbr if key.startswith("baseColor")}
                material = {"pbrMetallicRoughness": self._convert_textures(base_color)}
            self._material_indices[index] = len(self._materials)
            self._materials.append(material)
        return self._material_indices[index]

    def _convert_textures(self, values: dict[str, Any]) -> dict[str, Any]:
        return {
            key: {"index": self._add_image(value["index"])} if key.endswith("Texture") else value
            for key, value in values.items()
        }

    def _add_image(self, texture_index: int) -> int:
        texture = self._document.tree["textures"][texture_index]
        index = texture.get("source", find_extension(texture, _IMAGE_EXTENSIONS).get("source"))
        if index is None:
            names = ", ".join(texture.get("extensions", ["none"]))
            raise ValueError(f"its texture {texture_index} has no image (extensions: {names})")
        if index not in self._image_indices:
            image = self._document.tree["images"][index]
            if "uri" in image:
                data = self._document.read_uri(image["uri"])
            else:
                data = self._document.read_buffer_view(image["bufferView"])
            self._image_indices[index] = len(self._images)
            self._images.append({"bufferView": self._add_buffer_view(_convert_image(data, index))})
        return self._image_indices[index]

    def _add_accessor(self, values: Array, is_index: bool) -> int:
        self._accessors.append(
            {
                "bufferView": self._add_buffer_view(
                    values.astype("<u4" if is_index else "<f4").tobytes()
                ),
                "componentType": _UNSIGNED_INT if is_index else _FLOAT,
                "count": len(values),
                "type": "SCALAR" if is_index else f"VEC{values.shape[1]}",
            }
        )
        return len(self._accessors) - 1

    def _add_buffer_view(self, data: bytes) -> int:
        self.buffers[str(len(self.buffers))] = data
        return len(self.buffers) - 1


def _has_surface(primitive: dict[str, Any]) -> bool:
    mode = primitive.get("mode", _TRIANGLES_MODE)
    return "POSITION" in primitive["attributes"] and mode >= _TRIANGLES_MODE


def _get_color_texture(material: dict[str, Any]) -> dict[str, Any]:
    if specular := find_extension(material, [_SPECULAR_GLOSSINESS]):
        return dict(specular.get("diffuseTexture", {}))
    return dict(material.get("pbrMetallicRoughness", {}).get("baseColorTexture", {}))


def _transform_uv(uv: Array, transform: dict[str, Any]) -> Array:
    """Scale, rotate and then offset. The rotation is counter-clockwise with v pointing down."""
    angle = transform.get("rotation", 0)
    rotation = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    scale = np.array(transform.get("scale", (1, 1)), float)
    return (uv * scale) @ rotation.T + transform.get("offset", (0, 0))


def _convert_image(data: bytes, index: int) -> bytes:
    """Return the image in a format that Pillow reads, since trimesh drops any other silently."""
    from PIL import Image

    try:
        if not data.startswith(_KTX2_MAGIC):
            Image.open(io.BytesIO(data)).close()
            return data
        import opengl_basisu

        pixels = opengl_basisu.open(data).transcode(opengl_basisu.Target.RGBA8).data
    except (OSError, ValueError) as error:
        is_unknown = isinstance(error, Image.UnidentifiedImageError)
        reason = "expected PNG, JPEG, WebP, AVIF, DDS or KTX2" if is_unknown else error
        raise ValueError(f"its image {index} cannot be decoded: {reason}") from None
    output = io.BytesIO()
    Image.fromarray(pixels[..., :3]).save(output, "BMP")
    return output.getvalue()
