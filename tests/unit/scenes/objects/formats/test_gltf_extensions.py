"""Every required glTF extension is applied, or rejected by name.

The files in cases/gltf are plain.glb as encoded by gltfpack 1.3 (quantized, meshopt*), and by
glTF Transform 4 with Google's Draco encoder (draco) and with Basis Universal (basisu*).
"""

import base64
import io
import json
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest
from helpers.environment import CASES
from PIL import Image

from orec_sim import OrecError, Simulator
from orec_sim.scenes.objects.formats.dependencies import compute_files_digest
from orec_sim.scenes.objects.formats.meshes import MeshLoader

GLTF = CASES / "gltf"
ENCODED_FILES = sorted(file.name for file in GLTF.glob("*.glb") if file.stem != "plain")
RED = (255, 0, 0)
GREEN = (0, 255, 0)
BLUE = (0, 0, 255)
YELLOW = (255, 255, 0)


def render_file(file):
    simulator = Simulator("none", noise=False)
    simulator.place(file, turn=30)
    return simulator.capture()


def encode_uri(data):
    return "data:application/octet-stream;base64," + base64.b64encode(data).decode()


def add_accessor(document, values):
    values = np.array(values, "<f4")
    document["buffers"].append({"uri": encode_uri(values.tobytes()), "byteLength": values.nbytes})
    document["bufferViews"].append(
        {"buffer": len(document["buffers"]) - 1, "byteLength": values.nbytes}
    )
    accessor = {"componentType": 5126, "count": len(values), "type": f"VEC{values.shape[1]}"}
    document["accessors"].append(accessor | {"bufferView": len(document["bufferViews"]) - 1})
    return len(document["accessors"]) - 1


def make_triangle(image_format="PNG"):
    """Return a glTF triangle whose vertices all sample the texture's upper left quadrant."""
    image = Image.fromarray(np.uint8([[RED, GREEN], [BLUE, YELLOW]]).repeat(16, 0).repeat(16, 1))
    encoded = io.BytesIO()
    image.save(encoded, image_format)
    document = {"asset": {"version": "2.0"}, "buffers": [], "bufferViews": [], "accessors": []}
    attributes = {
        "POSITION": add_accessor(document, [[0, 0, 0], [0.1, 0, 0], [0, 0.2, 0]]),
        "TEXCOORD_0": add_accessor(document, [[0.25, 0.25]] * 3),
        "TEXCOORD_1": add_accessor(document, [[0.75, 0.75]] * 3),
    }
    return document | {
        "scenes": [{"nodes": [0]}],
        "nodes": [{"mesh": 0}],
        "meshes": [{"primitives": [{"attributes": attributes, "material": 0}]}],
        "materials": [{"pbrMetallicRoughness": {"baseColorTexture": {"index": 0}}}],
        "textures": [{"source": 0}],
        "images": [{"uri": encode_uri(encoded.getvalue())}],
    }


def load_document(document, required=()):
    Path("model.gltf").write_text(json.dumps(document | {"extensionsRequired": list(required)}))
    return MeshLoader().load(Path("model.gltf"))


def sample_color(model):
    [component] = model.submeshes
    u, v = component.uv[0, 0]
    height, width = component.texture.shape[:2]
    return component.texture[int(-v % 1 * height), int(u % 1 * width)].astype(int)


@pytest.mark.parametrize("name", ENCODED_FILES)
def test_encoded_file_renders_like_uncompressed_file(name):
    expected = render_file(GLTF / "plain.glb")
    actual = render_file(GLTF / name)
    is_object = expected.mask > 0
    assert expected.color[is_object].std(axis=0).min() > 40
    assert np.count_nonzero(is_object != (actual.mask > 0)) < 0.002 * is_object.sum()
    assert np.median(np.abs(actual.depth - expected.depth)[is_object]) < 1e-4
    assert np.abs(actual.color.astype(int) - expected.color)[is_object].mean() < 5


@pytest.mark.parametrize(
    ("image_format", "extension"),
    [("WEBP", "EXT_texture_webp"), ("AVIF", "EXT_texture_avif"), ("DDS", "MSFT_texture_dds")],
)
def test_image_extensions_provide_base_color_texture(image_format, extension):
    document = make_triangle(image_format)
    document["textures"] = [{"extensions": {extension: {"source": 0}}}]
    np.testing.assert_allclose(sample_color(load_document(document, [extension])), RED, atol=12)


@pytest.mark.parametrize(
    ("transform", "expected"),
    [
        ({"offset": [0.5, 0]}, GREEN),
        ({"scale": [1, 3]}, BLUE),
        ({"rotation": np.pi / 2}, BLUE),  # (0.25, 0.25) turns to (0.25, −0.25), which wraps
        ({"scale": [3, 1], "rotation": np.pi / 2, "offset": [0.5, 0]}, GREEN),
        ({"texCoord": 1}, YELLOW),
    ],
)
def test_texture_transform_applies_scale_rotation_then_offset(transform, expected):
    document = make_triangle()
    texture = document["materials"][0]["pbrMetallicRoughness"]["baseColorTexture"]
    texture["extensions"] = {"KHR_texture_transform": transform}
    assert tuple(sample_color(load_document(document, ["KHR_texture_transform"]))) == expected


def test_specular_glossiness_uses_diffuse_texture():
    document = make_triangle()
    values = {"diffuseTexture": {"index": 0, "texCoord": 1}, "specularFactor": [0, 0, 0]}
    document["materials"] = [{"extensions": {"KHR_materials_pbrSpecularGlossiness": values}}]
    model = load_document(document, ["KHR_materials_pbrSpecularGlossiness"])
    np.testing.assert_allclose(sample_color(model), YELLOW, atol=12)


def test_gpu_instances_are_drawn_and_invisible_nodes_are_not():
    document = make_triangle()
    attributes = {"TRANSLATION": add_accessor(document, [[0, 0, 0], [0.3, 0, 0]])}
    document["nodes"] = [
        {"mesh": 0, "extensions": {"EXT_mesh_gpu_instancing": {"attributes": attributes}}},
        {"children": [2], "extensions": {"KHR_node_visibility": {"visible": False}}},
        {"mesh": 0, "translation": [0, 0, 0.5]},
    ]
    document["scenes"] = [{"nodes": [0, 1]}]
    model = load_document(document, ["EXT_mesh_gpu_instancing", "KHR_node_visibility"])
    assert len(model.faces) == 2
    np.testing.assert_allclose(np.ptp(model.vertices, axis=0), [0.4, 0, 0.2], atol=1e-6)


def test_sparse_accessor_overrides_rows():
    document = make_triangle()
    values = document["accessors"][add_accessor(document, [[0, 0.5, 0]])]
    document["buffers"].append({"uri": encode_uri(b"\2"), "byteLength": 1})
    document["bufferViews"].append({"buffer": len(document["buffers"]) - 1, "byteLength": 1})
    document["accessors"][0]["sparse"] = {
        "count": 1,
        "indices": {"bufferView": len(document["bufferViews"]) - 1, "componentType": 5121},
        "values": {"bufferView": values["bufferView"]},
    }
    assert load_document(document).vertices[:, 2].max() == pytest.approx(0.5)


def test_unsupported_extension_is_rejected_only_if_required():
    document = make_triangle() | {"extensionsUsed": ["KHR_gaussian_splatting"]}
    assert len(load_document(document, ["KHR_materials_unlit"]).faces) == 1
    with pytest.raises(OrecError, match=r"model\.gltf.*requires.*KHR_gaussian_splatting"):
        load_document(document, ["KHR_gaussian_splatting"])


def test_only_base_color_image_must_be_readable():
    document = make_triangle()
    document["images"].append({"uri": "missing_normals.png"})
    document["textures"].append({"source": 1})
    document["materials"][0]["normalTexture"] = {"index": 1}
    assert tuple(sample_color(load_document(document))) == RED
    document["images"][0]["uri"] = encode_uri(b"no image")
    with pytest.raises(OrecError, match="image 0 cannot be decoded"):
        load_document(document)


def test_oversized_accessor_is_rejected_before_allocation():
    document = make_triangle()
    document["accessors"][0] = {"componentType": 5126, "count": 10**11, "type": "VEC3"}
    with pytest.raises(OrecError, match="bytes of decoded data, expected at most"):
        load_document(document)


@pytest.mark.parametrize(("name", "cause"), [("draco.glb", "Draco"), ("meshopt.glb", "meshopt")])
def test_corrupt_compressed_data_error_names_codec(name, cause):
    data = (GLTF / name).read_bytes()
    binary_start = 28 + struct.unpack_from("<I", data, 12)[0]
    Path("a.glb").write_bytes(data[:binary_start].ljust(len(data), b"\7"))
    with pytest.raises(OrecError, match=f"its {cause} data .*cannot be decoded"):
        MeshLoader(textures=False).load(Path("a.glb"))


def test_files_digest_tracks_json_escaped_uri():
    Path("café.png").write_bytes(b"1")
    Path("a.gltf").write_text(json.dumps({"images": [{"uri": "café.png"}]}))
    before = compute_files_digest([Path("a.gltf")])
    Path("café.png").write_bytes(b"2")
    assert compute_files_digest([Path("a.gltf")]) != before


def test_gltf_in_urdf_is_rotated_to_z_up_before_scaling():
    shutil.copy(GLTF / "draco.glb", "box.glb")
    visual = '<visual><geometry><mesh filename="box.glb" scale="1 1 2"/></geometry></visual>'
    Path("box.urdf").write_text(
        f'<robot name="r"><link name="base">{visual}</link><link name="optical"/>'
        '<joint name="j" type="fixed"><parent link="base"/><child link="optical"/>'
        '<origin xyz="0 0 1"/></joint></robot>'
    )
    link_model = Simulator("box.urdf").robot.carrier.chain.models["base"]
    for model in (MeshLoader().load(Path("box.urdf")), link_model):
        np.testing.assert_allclose(np.ptp(model.vertices, axis=0), [0.06, 0.1, 0.32], atol=1e-4)
        assert model.vertices[:, 2].min() == pytest.approx(0, abs=1e-4)
    unrotated = MeshLoader(up="z").load(Path("box.urdf"))
    np.testing.assert_allclose(np.ptp(unrotated.vertices, axis=0), [0.06, 0.16, 0.2], atol=1e-4)
