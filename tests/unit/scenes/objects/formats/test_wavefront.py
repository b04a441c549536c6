"""OBJ materials as in Gazebo models, Google Scanned Objects and ShapeNet."""

from pathlib import Path

import numpy as np
import pytest
import trimesh
from helpers.meshes import OUTWARD_QUADS, RED_MATERIAL, format_faces, write_box
from PIL import Image

from orec_sim import OrecError, Simulator
from orec_sim.scenes.datasets.mesh_directory import MeshDirectory
from orec_sim.scenes.objects.formats.meshes import MeshLoader
from orec_sim.scenes.rendering import rasterizer


def write_texture(file, left="red", right="red"):
    Path(file).parent.mkdir(parents=True, exist_ok=True)
    image = Image.new("RGB", (8, 8), right)
    image.paste(left, (0, 0, 4, 8))
    image.save(file)


def measure_red_fraction(model, renderer="rays"):
    simulator = Simulator("none", noise=False, renderer=renderer)
    simulator.place(model, turn=30)
    frame = simulator.capture()
    red, green, blue = frame.color[frame.mask > 0].astype(int).T
    return np.mean(red > 2 * np.maximum(green, blue) + 10)


@pytest.mark.parametrize(
    ("mesh", "reference"),
    [
        ("meshes/model.obj", "texture.png"),
        ("meshes/visual/model.obj", "Texture.PNG"),
        ("model.obj", "model://Can/materials/textures/texture.png"),
    ],
)
def test_gazebo_model_texture_is_resolved_and_fingerprinted(mesh, reference):
    write_box(f"objects/Can/{mesh}", f"newmtl red\nKd 1 1 1\nmap_Kd {reference}\n")
    write_texture("objects/Can/materials/textures/texture.png")
    library = MeshDirectory(Path("objects"), MeshLoader())
    assert measure_red_fraction(library.load_model("Can", 0)) == 1
    write_texture("objects/Can/materials/textures/texture.png", "blue")
    assert MeshDirectory(Path("objects"), MeshLoader()).fingerprint != library.fingerprint


def test_gazebo_model_ignores_textures_outside_its_directory():
    file = write_box("Can/meshes/model.obj", "newmtl red\nmap_Kd texture.png\n")
    Path("Can/model.config").touch()
    write_texture("materials/textures/texture.png")
    with pytest.raises(OrecError, match=r"texture\.png cannot be read"):
        MeshLoader().load(file)


@pytest.mark.parametrize("renderer", ["rays", "search_tree", "pybullet"])
@pytest.mark.parametrize("is_outside_first", [True, False])
def test_two_sided_face_renders_front_material(renderer, is_outside_first, monkeypatch):
    inward_quads = [quad[::-1] for quad in OUTWARD_QUADS]  # these are split at the other diagonal
    sides = [
        f"usemtl red\n{format_faces(OUTWARD_QUADS)}",
        f"usemtl white\n{format_faces(inward_quads)}",
    ]
    faces = "".join(sides if is_outside_first else sides[::-1])
    model = MeshLoader().load(
        write_box("box.obj", RED_MATERIAL + "newmtl white\nKd 1 1 1\n", faces)
    )
    if renderer == "search_tree":
        monkeypatch.setattr(rasterizer, "DENSE_FACES", 0)
        monkeypatch.setattr(rasterizer, "_DENSE_FACES_PER_PIXEL", 0)
    assert measure_red_fraction(model, renderer.replace("search_tree", "rays")) > 0.995
    np.testing.assert_allclose(np.ptp(model.vertices, axis=0), [0.06, 0.2, 0.1], atol=1e-4)


def test_mirrored_two_sided_mesh_renders_front_material():
    inward = format_faces(quad[::-1] for quad in OUTWARD_QUADS)
    faces = f"usemtl red\n{format_faces(OUTWARD_QUADS)}usemtl white\n{inward}"
    write_box("box.obj", RED_MATERIAL + "newmtl white\nKd 1 1 1\n", faces)
    Path("box.urdf").write_text(
        '<robot><link name="a"><visual><geometry><mesh filename="box.obj" scale="1 -1 1"/>'
        "</geometry></visual></link></robot>"
    )
    assert measure_red_fraction(MeshLoader().load(Path("box.urdf"))) > 0.995


def test_one_sided_mesh_vertices_are_unchanged():
    mesh = trimesh.creation.icosphere(radius=0.05)
    mesh.visual.vertex_colors = np.random.default_rng(0).integers(256, size=(len(mesh.vertices), 3))
    mesh.export("ball.ply")
    np.testing.assert_array_equal(
        MeshLoader().load(Path("ball.ply")).vertices, mesh.vertices.astype(np.float32)
    )


@pytest.mark.parametrize(
    ("materials", "right_half", "last_face"),
    [
        ("newmtl red\nKd 1 1 1\nmap_Kd a.png\n", "red", "{}//1"),
        ("newmtl red\nKd 1 1 1\nmap_Kd a.png\n", "red", "{}"),
        ("newmtl red\nKa 0.2\nKd 0.5\nmap_Kd a.png\n", "red", "{}/1/1"),
        ("newmtl red\nmap_Kd -clamp on -o 1 0 0 -s 0.5 1 1 a.png\n", "blue", "{}/1/1"),
    ],
)
def test_valid_obj_variants_keep_texture(materials, right_half, last_face):
    write_texture("a.png", "red", right_half)
    faces = format_faces(OUTWARD_QUADS[:-1], "{}/1/1") + format_faces(OUTWARD_QUADS[-1:], last_face)
    model = MeshLoader().load(write_box("box.obj", materials, f"usemtl red\n{faces}"))
    assert measure_red_fraction(model) == 1


def test_texture_options_scale_and_offset_uv_coordinates():
    write_texture("a.png")
    model = MeshLoader().load(write_box("box.obj", "newmtl red\nmap_Kd -s 2 1 -o 0.1 0.2 a.png\n"))
    np.testing.assert_allclose(model.submeshes[0].uv[0, 0], [0.6, 0.7], atol=1e-6)
