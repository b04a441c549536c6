"""Exported BOP annotations and models against the definitions of the BOP toolkit."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import trimesh
from PIL import Image
from pycocotools import mask as coco_masks
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from orec_sim import Camera, Experiment
from orec_sim.contracts.annotations import Mesh
from orec_sim.scenes.datasets.bop.coco import encode_mask
from orec_sim.scenes.datasets.bop.models import write_models
from orec_sim.scenes.rendering.open3d_loading import load_open3d
from orec_sim.studies.export.render import render_data_set


def read_json(file):
    return json.loads(file.read_text())


@pytest.fixture(scope="module")
def rendered_directory(tmp_path_factory):
    """Render frames with a narrow field of view, so that the image border truncates objects."""
    directory = tmp_path_factory.mktemp("written")
    for category, mesh in (
        ("brick", trimesh.creation.box((0.05, 0.08, 0.12))),
        ("can", trimesh.creation.cylinder(0.035, 0.1)),
    ):
        (directory / "meshes" / category).mkdir(parents=True)
        for name in ("a", "b"):
            mesh.export(directory / "meshes" / category / f"{name}.stl")
    (directory / "camera.yaml").write_text("{width: 120, height: 90, fx: 400}")
    experiment = Experiment(
        scene="clutter",
        objects=directory / "meshes",
        camera=directory / "camera.yaml",
        robot="none",
        views=4,
        workers=0,
        out=directory / "set",
    )
    return render_data_set(experiment, frames=True, quiet=True)


def test_visibility_and_boxes_match_independent_rendering_on_larger_canvas(rendered_directory):
    o3d = load_open3d()
    camera = Camera.load(rendered_directory / "camera.json")
    rows, columns = np.mgrid[-90:180, -120:240]
    rays = np.stack([columns, rows, np.ones_like(rows)], -1) @ np.linalg.inv(camera.matrix).T
    truncated_count = 0
    for scene in rendered_directory.glob("t*/0*"):
        infos = read_json(scene / "scene_gt_info.json")
        for image_id, ground_truths in read_json(scene / "scene_gt.json").items():
            for gt_id, (ground_truth, info) in enumerate(
                zip(ground_truths, infos[image_id], strict=True)
            ):
                model = trimesh.load(
                    rendered_directory / f"models/obj_{ground_truth['obj_id']:06}.ply"
                )
                rotation = np.reshape(ground_truth["cam_R_m2c"], (3, 3))
                vertices = np.float32(model.vertices @ rotation.T + ground_truth["cam_t_m2c"])
                caster = o3d.t.geometry.RaycastingScene()
                caster.add_triangles(vertices, np.uint32(model.faces))
                hits = caster.cast_rays(np.float32(np.dstack([0 * rays, rays])))["t_hit"].numpy()
                xs = columns[np.isfinite(hits)]
                ys = rows[np.isfinite(hits)]
                assert info["px_count_all"] == pytest.approx(len(xs), abs=2)
                assert info["bbox_obj"] == [xs.min(), ys.min(), np.ptp(xs), np.ptp(ys)]
                truncated_count += xs.min() < 0 or ys.min() < 0
                mask = Image.open(scene / f"mask_visib/{int(image_id):06}_{gt_id:06}.png")
                ys, xs = np.nonzero(mask)
                assert info["bbox_visib"] == [xs.min(), ys.min(), np.ptp(xs), np.ptp(ys)]
                assert info["visib_fract"] == len(xs) / info["px_count_all"]
    assert truncated_count >= 3


def test_targets_count_instances_at_least_ten_percent_visible(rendered_directory):
    expected = Counter()
    for scene in rendered_directory.glob("test/*"):
        infos = read_json(scene / "scene_gt_info.json")
        for image_id, ground_truths in read_json(scene / "scene_gt.json").items():
            for ground_truth, info in zip(ground_truths, infos[image_id], strict=True):
                if info["visib_fract"] >= 0.1:
                    expected[int(scene.name), int(image_id), ground_truth["obj_id"]] += 1
    targets = read_json(rendered_directory / "test_targets_bop19.json")
    assert {
        (target["scene_id"], target["im_id"], target["obj_id"]): target["inst_count"]
        for target in targets
    } == expected
    assert max(expected.values()) > 1
    assert len(read_json(rendered_directory / "test_targets_bop24.json")) == 4


@pytest.mark.parametrize("split", ["train", "test"])
@pytest.mark.parametrize("iou_type", ["bbox", "segm"])
def test_pycocotools_gives_bop_masks_a_perfect_score(rendered_directory, split, iou_type):
    coco = COCO(rendered_directory / f"coco_{split}.json")
    category_ids = {category["name"]: key for key, category in coco.cats.items()}
    assert category_ids == {"brick": 1, "can": 2}
    files = {rendered_directory / image["file_name"]: key for key, image in coco.imgs.items()}
    assert set(files) == set(rendered_directory.glob(f"{split}/*/rgb/*.png"))
    models = read_json(rendered_directory / "models/models_info.json")
    detections = []
    for file, image_id in files.items():
        scene = file.parents[1]
        for gt_id, truth in enumerate(read_json(scene / "scene_gt.json")[str(int(file.stem))]):
            mask = np.asfortranarray(Image.open(scene / f"mask_visib/{file.stem}_{gt_id:06}.png"))
            detections.append(
                {
                    "image_id": image_id,
                    "category_id": category_ids[models[str(truth["obj_id"])]["category"]],
                    "segmentation": coco_masks.encode(mask // 255),
                    "score": 1,
                }
            )
    results = coco.loadRes(detections)  # computes each box and area from its mask
    evaluation = COCOeval(coco, results, iou_type)
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    assert evaluation.stats[0] == pytest.approx(1)
    for annotation, detection in zip(coco.anns.values(), results.anns.values(), strict=True):
        assert annotation["bbox"] == detection["bbox"].tolist()
        assert annotation["area"] == detection["area"]
        assert coco.annToRLE(annotation) == detection["segmentation"]


@pytest.mark.parametrize("density", [0, 0.5, 1])
def test_run_lengths_match_pycocotools(density):
    mask = np.random.default_rng(0).random((5, 7)) < density
    encoded = {"size": [5, 7], "counts": encode_mask(mask).tolist()}
    expected = coco_masks.encode(np.asfortranarray(mask, np.uint8))
    assert coco_masks.frPyObjects(encoded, 5, 7) == expected


def test_evaluation_model_samples_surface_uniformly(rendered_directory):
    infos = read_json(rendered_directory / "models_eval/models_info.json")
    assert infos == read_json(rendered_directory / "models/models_info.json")
    brick = trimesh.load(rendered_directory / "models_eval/obj_000001.ply")
    half_extents = np.array([25, 40, 60])
    np.testing.assert_allclose(np.abs(brick.vertices / half_extents).max(axis=1), 1, atol=1e-5)
    assert brick.volume == pytest.approx(8 * half_extents.prod(), rel=0.01)
    samples, _ = trimesh.sample.sample_surface(trimesh.creation.box(2 * half_extents), 2000, seed=0)
    assert KDTree(brick.vertices).query(samples)[0].max() < 0.025 * infos["1"]["diameter"]


def find_symmetries(shape, rotation=(0, 0, 0), texture=((128,),)):
    """Export `shape` with a gray `texture` projected along its z. Return vertices and info."""
    uv = 0.5 + shape.vertices[:, :2] / (1.01 * shape.extents[:2].max())
    vertices = Rotation.from_euler("xyz", rotation).apply(shape.vertices.copy())
    vertices -= (vertices.min(axis=0) + vertices.max(axis=0)) / 2
    texture = np.uint8(texture)[..., None].repeat(3, axis=2)
    info = write_models(Path(), 1, Mesh(vertices, np.array(shape.faces), uv, texture))
    return vertices, info


@pytest.mark.parametrize("rotation", [(0, 0, 0), (0.3, 0.8, 2)])
@pytest.mark.parametrize(
    ("shape", "continuous_count", "discrete_count"),
    [
        (trimesh.creation.box((50, 80, 120)), 0, 3),
        (trimesh.creation.box((70, 70, 120)), 0, 7),
        (trimesh.creation.box((70, 70, 70)), 0, 23),
        (trimesh.creation.cylinder(50, 40, sections=6), 0, 11),
        (trimesh.creation.cone(50, 110, sections=3), 0, 2),
        (trimesh.creation.cylinder(35, 100), 1, 1),
        (trimesh.creation.cone(35, 100), 1, 0),
    ],
    ids=["box", "square_prism", "cube", "hexagonal_prism", "pyramid", "cylinder", "cone"],
)
def test_symmetries_match_rotation_group_of_shape(
    shape, continuous_count, discrete_count, rotation
):
    vertices, info = find_symmetries(shape, rotation)
    transforms = np.reshape(info.get("symmetries_discrete", []), (-1, 4, 4))
    assert len(transforms) == discrete_count
    assert len(info.get("symmetries_continuous", [])) == continuous_count
    transformed_vertices = [
        vertices @ transform[:3, :3].T + transform[:3, 3] for transform in transforms
    ]
    for symmetry in info.get("symmetries_continuous", []):
        axis_rotation = Rotation.from_rotvec(np.pi / 4 * np.array(symmetry["axis"]))
        transformed_vertices.append(
            axis_rotation.apply(vertices - symmetry["offset"]) + symmetry["offset"]
        )
    assert (
        KDTree(vertices).query(np.concatenate(transformed_vertices))[0].max()
        < 0.03 * info["diameter"]
    )


def test_texture_or_handle_removes_symmetries():
    cylinder = trimesh.creation.cylinder(35, 100)
    _, info = find_symmetries(cylinder, texture=[[0, 80], [160, 240]])
    assert not [key for key in info if key.startswith("symmetries")]
    handle = trimesh.creation.box((30, 8, 8)).apply_translation((45, 0, 30))
    _, info = find_symmetries(cylinder + handle)
    assert not [key for key in info if key.startswith("symmetries")]


def test_sphere_symmetries_approximate_every_rotation():
    _, info = find_symmetries(trimesh.creation.icosphere(radius=40))
    [continuous] = info["symmetries_continuous"]
    tilts = np.reshape(info["symmetries_discrete"], (-1, 4, 4))[:, :3, :3]
    covered = np.vstack([continuous["axis"], continuous["axis"] @ tilts])
    directions = Rotation.random(200, rng=0).apply(continuous["axis"])
    assert np.degrees(np.arccos((directions @ covered.T).max(axis=1))).max() < 25
