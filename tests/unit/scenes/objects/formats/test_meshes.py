"""Geometry, units and colours of mesh files and URDF objects."""

import json
import re
import shutil

import numpy as np
import pytest
import trimesh
from helpers.environment import CASES
from helpers.meshes import BRICK_EXTENTS, make_brick
from PIL import Image

from orec_sim import OrecError
from orec_sim.contracts import ViewKey
from orec_sim.scenes.simulated import Turntable


def measure_extents(scene, category="brick"):
    return np.ptp(scene.library.load_model(category, 0).vertices, axis=0)


@pytest.mark.parametrize(
    ("file", "color_source"),
    [
        ("brick.obj", "texture"),
        ("brick.glb", "texture"),
        ("brick.ply", "vertices"),
        ("brick.glb", "vertices"),
        ("brick.STL", None),
        ("brick.off", None),
    ],
)
def test_every_mesh_format_preserves_extents_and_color(tmp_path, file, color_source):
    make_brick(color_source=color_source).export(tmp_path / file, file_type=file[-3:].lower())
    scene = Turntable(tmp_path, noise=False)
    np.testing.assert_allclose(
        measure_extents(scene),
        BRICK_EXTENTS[[0, 2, 1]] if "glb" in file else BRICK_EXTENTS,
        atol=1e-6,
    )
    red, green, _ = scene.view(ViewKey("brick", 0)).colors.mean(axis=0)
    is_linear = (file, color_source) == (
        "brick.glb",
        "vertices",
    )  # which a display shows as (239, 79, 79)
    assert red / green == pytest.approx(3 if is_linear else 11 if color_source else 1, rel=0.15)


def test_urdf_merges_links_and_excludes_referenced_meshes_from_instances(tmp_path):
    (tmp_path / "tool/meshes").mkdir(parents=True)
    make_brick(1000).export(tmp_path / "tool/meshes/part.stl")
    (tmp_path / "tool/a.urdf").write_text(
        '<robot name="a"><link name="a"><visual><geometry><mesh '
        'filename="package://tool/meshes/part.stl" scale=".001 .001 .001"/>'
        '</geometry></visual></link><link name="b"><visual><origin rpy="0 1.5707963 '
        '0"/><geometry><cylinder radius=".01" length=".2"/>'
        '</geometry></visual></link><joint name="j" type="fixed"><parent link="a"/><child '
        'link="b"/><origin xyz="0 0 .1"/></joint></robot>'
    )
    scene = Turntable(tmp_path)
    assert scene.library.instances == {"tool": ["tool_1"]}
    np.testing.assert_allclose(measure_extents(scene, "tool"), [0.2, 0.1, 0.185], atol=1e-4)


def test_millimetre_mesh_requires_scale_or_size(tmp_path):
    make_brick(1000).export(tmp_path / "brick.stl")
    with pytest.raises(OrecError, match=r"brick.stl.*150 m.*`scale` to 0.001"):
        measure_extents(Turntable(tmp_path))
    np.testing.assert_allclose(
        measure_extents(Turntable(tmp_path, scale=0.001)), BRICK_EXTENTS, atol=1e-6
    )
    np.testing.assert_allclose(
        measure_extents(Turntable(tmp_path, size=0.3)), 2 * BRICK_EXTENTS, atol=1e-6
    )


def test_missing_texture_is_rejected_unless_textures_are_disabled(tmp_path):
    make_brick(color_source="texture").export(tmp_path / "brick.obj")
    before = Turntable(tmp_path).fingerprint(ViewKey("brick", 0))
    next(tmp_path.glob("*.png")).unlink()
    assert Turntable(tmp_path).fingerprint(ViewKey("brick", 0)) != before
    with pytest.raises(OrecError, match=r"brick.obj.*\.png.*textures=false"):
        measure_extents(Turntable(tmp_path))
    np.testing.assert_allclose(
        measure_extents(Turntable(tmp_path, textures=False)), BRICK_EXTENTS, atol=1e-6
    )


@pytest.mark.parametrize("suffix", ["obj", "stl", "ply", "off", "glb", "urdf"])
def test_corrupt_mesh_error_names_file(tmp_path, suffix):
    (tmp_path / f"brick.{suffix}").write_bytes(b"not a mesh\n" * 20)
    with pytest.raises(OrecError, match=f"brick.{suffix}: "):
        measure_extents(Turntable(tmp_path))


CASE_LIST = json.loads((CASES / "cases.json").read_text())["cases"]


def measure_red_to_green_ratio(scene):
    red, green, _ = scene.view(ViewKey(*scene.contents(), 0)).colors.mean(axis=0)
    return red / green


@pytest.mark.parametrize(
    "case",
    [case for case in CASE_LIST if case["file"].startswith("meshes")],
    ids=lambda case: case["file"],
)
def test_each_case_mesh_has_expected_extents_and_color(case):
    scene = Turntable(CASES / "meshes" / case["file"].split("/")[1], noise=False)
    np.testing.assert_allclose(sorted(measure_extents(scene, "box")), [0.06, 0.07, 0.08], atol=1e-4)
    assert measure_red_to_green_ratio(scene) == pytest.approx(
        5 if case["like"] == "coloured" else 1, rel=0.15
    )


def test_gltf_multiplies_base_color_factor_and_vertex_colors(tmp_path):
    """The linear value 55 has half the sRGB brightness of 255."""
    mesh = make_brick()
    material = trimesh.visual.material.PBRMaterial(baseColorFactor=[255, 55, 55, 255])
    mesh.visual = trimesh.visual.TextureVisuals(material=material)
    mesh.visual.vertex_attributes["color"] = np.tile(np.uint8([255, 55, 55, 255]), (8, 1))
    for name, contents in trimesh.exchange.gltf.export_gltf(mesh.scene()).items():
        (tmp_path / name).write_bytes(contents)
    assert measure_red_to_green_ratio(Turntable(tmp_path, noise=False)) == pytest.approx(4, rel=0.1)


def test_collada_unit_and_up_axis_are_applied(tmp_path):
    text = trimesh.exchange.dae.export_collada(make_brick(100)).decode()
    for axis, expected in (("Z_UP", BRICK_EXTENTS), ("Y_UP", BRICK_EXTENTS[[0, 2, 1]])):
        metadata = f'<unit meter="0.01" name="centimetre"/><up_axis>{axis}</up_axis>'
        (tmp_path / "brick.dae").write_text(re.sub("<up_axis>.*</up_axis>", metadata, text))
        np.testing.assert_allclose(measure_extents(Turntable(tmp_path)), expected, atol=1e-6)


@pytest.mark.parametrize("directory", ["things", "things/urdf"])
def test_ros_package_lists_urdfs_and_identity_tracks_meshes(tmp_path, directory):
    shutil.copytree(CASES / "meshes/things", tmp_path / "things")
    before = Turntable(tmp_path / directory)
    assert list(before.contents()) == ["a", "b"]
    make_brick().export(tmp_path / "things/meshes/a.stl")
    assert Turntable(tmp_path / directory).identity() != before.identity()


def test_identity_tracks_texture_in_another_package(tmp_path):
    for directory in ("shapes-main", "objects"):
        (tmp_path / directory).mkdir()
    shutil.copy(CASES / "meshes/shapes/package.xml", "shapes-main")
    make_brick(color_source="texture").export(tmp_path / "shapes-main/brick.obj")
    (tmp_path / "objects/brick.urdf").write_text(
        '<robot name="a"><link name="a"><visual><geometry>'
        '<mesh filename="package://shapes/brick.obj"/></geometry></visual></link></robot>'
    )
    before = Turntable(tmp_path / "objects", noise=False)
    assert measure_red_to_green_ratio(before) == pytest.approx(11, rel=0.15)
    Image.new("RGB", (8, 8), "blue").save(next(tmp_path.glob("shapes-main/*.png")))
    assert Turntable(tmp_path / "objects", noise=False).identity() != before.identity()


def test_modelnet_meshes_are_scaled_to_size(external_data):
    scene = Turntable(external_data / "formats/modelnet", size=0.2)
    assert [measure_extents(scene, name).max() for name in scene.contents()] == pytest.approx(
        [0.2, 0.2]
    )
