"""Loading of glTF scenes, with all colours converted to sRGB.

glTF stores factors and vertex colours in linear light, and only textures in sRGB.
"""

import io
from collections.abc import Callable
from typing import Any

import numpy as np

from orec_sim.contracts import Array

from .gltf_document import GltfDocument
from .gltf_extensions import convert_to_plain_gltf


def load_gltf(data: bytes, read_file: Callable[[str], bytes], textures: bool) -> Any:
    """Load a `.gltf` or `.glb` file as a `trimesh.Scene`, with y up.

    Args:
        data: The contents of the file.
        read_file: Returns the contents of a buffer or an image that the file refers to.
        textures: Whether to load materials.

    Raises:
        ValueError: The file is invalid, or requires an unsupported extension.
    """
    import trimesh
    from trimesh.exchange import gltf

    plain_json, buffers = convert_to_plain_gltf(GltfDocument(data, read_file), textures)
    contents = gltf.load_gltf(io.BytesIO(plain_json), resolver=buffers)
    materials = {}
    for mesh in contents["geometry"].values():
        if "vertex_colors" in mesh:
            mesh["vertex_colors"] = _convert_to_srgb(mesh["vertex_colors"])
        visual = mesh.get("visual")
        if visual is not None and visual.kind == "texture":
            materials[id(visual.material)] = visual.material
            if "color" in visual.vertex_attributes:
                visual.vertex_attributes["color"] = _convert_to_srgb(
                    visual.vertex_attributes["color"]
                )
    for material in materials.values():  # once each, since meshes may use the same one
        if getattr(material, "baseColorFactor", None) is not None:
            material.baseColorFactor = _convert_to_srgb(material.baseColorFactor)
    return trimesh.load_scene(contents, process=False)


def _convert_to_srgb(colors: Array) -> Array:
    """Convert linear colours, as integers or as floats from 0 to 1, to uint8 sRGB."""
    max_value = np.iinfo(colors.dtype).max if colors.dtype.kind in "iu" else 1
    linear = np.clip(colors / max_value, 0, 1)
    encoded = np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
    return np.rint(255 * encoded).astype(np.uint8)
