"""Rendered BOP data sets, checked independently of the BOP reader and then through it."""

import json
import shutil

import numpy as np
import pytest
import trimesh
from PIL import Image

import orec_sim
from orec_sim import BadView, Experiment, OrecError, ViewKey
from orec_sim.clouds.geometry.transforms import invert_pose, transform_points
from orec_sim.scenes.datasets.recorded import Recorded
from orec_sim.scenes.rendering.open3d_loading import load_open3d
from orec_sim.scenes.simulated import Tabletop
from orec_sim.studies.export.render import render_data_set

pytestmark = pytest.mark.usefixtures("blank_plots")


def read_json(file):
    return json.loads(file.read_text())


@pytest.fixture(scope="module")
def bop_directory(tmp_path_factory):
    meshes = tmp_path_factory.mktemp("meshes")
    catalogue = Tabletop()
    for category in ("mug", "banana", "hammer"):
        (meshes / category).mkdir()
        for instance in (1, 2, 3):
            mesh = catalogue.mesh(category, f"{category}_{instance}")
            visual = trimesh.visual.TextureVisuals(mesh.uv, image=Image.fromarray(mesh.texture))
            exported = trimesh.Trimesh(mesh.vertices[:, [1, 2, 0]], mesh.faces, visual=visual)
            exported.export(meshes / category / f"number{instance}.glb")
    output_directory = tmp_path_factory.mktemp("bop")
    experiment = Experiment(
        scene="clutter", objects=meshes, views=6, workers=0, out=output_directory
    )
    return render_data_set(experiment, frames=True, quiet=True)


def iterate_annotations(bop_directory):
    """Yield (scene directory, mask name, camera, ground truth, visibility info) per object."""
    for scene in sorted(bop_directory.glob("t*/0*")):
        cameras = read_json(scene / "scene_camera.json")
        infos = read_json(scene / "scene_gt_info.json")
        for image, objects in read_json(scene / "scene_gt.json").items():
            for index, ground_truth in enumerate(objects):
                name = f"{int(image):06}_{index:06}"
                yield scene, name, cameras[image], ground_truth, infos[image][index]


def test_masked_depth_lies_on_posed_model(bop_directory):
    o3d = load_open3d()
    checked_count = 0
    for scene, name, camera, ground_truth, info in iterate_annotations(bop_directory):
        depth = np.asarray(Image.open(scene / f"depth/{name[:6]}.png")) * camera["depth_scale"]
        mask = np.asarray(Image.open(scene / f"mask_visib/{name}.png")) > 0
        rows, columns = np.nonzero(mask & (depth > 0))
        rays = np.linalg.inv(np.reshape(camera["cam_K"], (3, 3))) @ [columns, rows, rows * 0 + 1]
        points = (rays * depth[rows, columns]).T - ground_truth["cam_t_m2c"]
        points = points @ np.reshape(ground_truth["cam_R_m2c"], (3, 3))
        model = o3d.t.io.read_triangle_mesh(
            bop_directory / f"models/obj_{ground_truth['obj_id']:06}.ply"
        )
        caster = o3d.t.geometry.RaycastingScene()
        caster.add_triangles(model)
        assert caster.compute_distance(points.astype(np.float32)).numpy().max() < 1
        assert info["px_count_visib"] == mask.sum() == len(rows)
        assert info["bbox_visib"][:2] == [columns.min(), rows.min()]
        full_mask = np.asarray(Image.open(scene / f"mask/{name}.png")) > 0
        assert info["visib_fract"] == pytest.approx(mask.sum() / info["px_count_all"])
        assert info["px_count_all"] >= full_mask.sum()
        checked_count += 1
    assert checked_count > 60


def test_splits_have_disjoint_objects_and_models_info_matches_meshes(bop_directory):
    object_ids = {"train": set(), "test": set()}
    for scene, _, _, ground_truth, _ in iterate_annotations(bop_directory):
        object_ids[scene.parent.name].add(ground_truth["obj_id"])
    assert (len(object_ids["train"]), len(object_ids["test"])) == (6, 3)
    assert object_ids["train"].isdisjoint(object_ids["test"])
    info = read_json(bop_directory / "models/models_info.json")["4"]
    assert (info["category"], info["mesh"]) == ("hammer", "hammer/number1.glb")
    vertices = trimesh.load(bop_directory / "models/obj_000004.ply").vertices
    np.testing.assert_allclose(vertices.min(axis=0), -vertices.max(axis=0), atol=1e-3)
    assert info["size_x"] == pytest.approx(np.ptp(vertices[:, 0]))
    assert np.ptp(vertices, axis=0).max() <= info["diameter"] < 400


def test_exported_model_renders_like_catalogue_model(tmp_path):
    from orec_sim.scenes.datasets.bop.models import write_textured_model

    write_textured_model(tmp_path / "can.ply", Tabletop().mesh("soda_can", "soda_can_1"))
    simulator = orec_sim.Simulator("none", noise=False)
    object_colors = []
    for model in (simulator.model("soda_can", 1), simulator.model("can.ply")):
        simulator.reset(0)
        simulator.place(model, material=orec_sim.Material(roughness=1))  # PLY stores no finish
        frame = simulator.capture()
        object_colors.append(frame.color[frame.mask > 0].astype(int))
    assert object_colors[0].std(axis=0).max() > 20
    assert np.abs(object_colors[0] - object_colors[1]).mean() < 1


def test_each_visible_object_is_read_as_view_with_or_without_masks(bop_directory, tmp_path):
    scene = Recorded(bop_directory, raw=True)
    assert list(scene.contents()) == ["banana", "hammer", "mug"]
    visible = [
        annotation
        for annotation in iterate_annotations(bop_directory)
        if annotation[4]["visib_fract"] >= 0.1
    ]
    assert sum(map(len, scene.contents().values())) == len(visible)
    shutil.copytree(bop_directory, "bare", ignore=shutil.ignore_patterns("mask*"))
    scene_without_masks = Recorded(tmp_path / "bare", raw=True)
    for index, (_, instance) in enumerate(scene.contents()["mug"][:8]):
        view = scene.view(ViewKey("mug", index))
        unmasked = scene_without_masks.view(ViewKey("mug", index))
        assert instance.startswith("mug_")
        assert np.abs(transform_points(invert_pose(view.object_pose), view.points)).max() < 0.09
        assert len(unmasked.points) == pytest.approx(len(view.points), rel=0.1)
    for subdirectory in ("test", "train/000001"):
        assert set(Recorded(bop_directory / subdirectory).contents()) <= {"banana", "hammer", "mug"}
    results = orec_sim.crossval(
        data=bop_directory, features="size", folds=3, split="instance", workers=0
    )
    assert results.summary["class_accuracy"][0] > 0.6


def test_public_frame_without_masks_or_models_is_cropped_at_object_pose(external_data):
    scene = Recorded(external_data / "formats/bop")
    assert [len(views) for views in scene.contents().values()] == [1]
    view = scene.view(ViewKey("obj_000019", 0))
    assert np.linalg.norm(view.points.mean(axis=0) - view.object_pose[:3, 3]) < 0.08
    assert 0.12 < np.ptp(view.points, axis=0).max() < 0.3
    red, green, blue = view.colors.mean(axis=0)
    assert red > green > blue  # a wicker basket


def test_corrupt_mask_or_ground_truth_error_names_file(bop_directory, tmp_path):
    directory = shutil.copytree(bop_directory / "test", tmp_path / "test")
    scene = Recorded(directory)
    [category, *_] = scene.contents()
    before = scene.fingerprint(ViewKey(category, 0))
    name = scene.contents()[category][0].name
    mask = directory / f"{name.replace('/', '/mask_visib/')}.png"
    mask.write_bytes(b"?")
    assert scene.fingerprint(ViewKey(category, 0)) != before
    with pytest.raises(BadView, match=f"{mask.name} is not a readable image"):
        scene.view(ViewKey(category, 0))
    for text in ("{", "[]", '{"0": [{"obj_id": 1}]}'):
        (mask.parents[1] / "scene_gt.json").write_text(text)
        with pytest.raises(OrecError, match=r"scene_gt\.json"):
            Recorded(directory)
    with pytest.raises(OrecError, match="its own cameras"):
        Recorded(bop_directory, scale=0.001)


def test_render_frames_command_applies_sensor_noise(cli, external_data, tmp_path):
    scene_arguments = (
        "--scene",
        "tabletop:noise=true",
        "--objects",
        external_data / "ycb",
        "--views",
        1,
    )
    stderr = cli("render", "--frames", *scene_arguments, "--out", "set").stderr
    assert "no test split" in stderr
    depth = np.asarray(Image.open("set/train/000001/depth/000000.png"))
    mask = np.asarray(Image.open("set/train/000001/mask_visib/000000_000000.png"))
    assert 0.01 < (depth[mask > 0] == 0).mean() < 0.3  # dropout at edges and grazing angles
