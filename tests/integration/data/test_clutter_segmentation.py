"""Segmentation of stacked, touching and partly hidden objects."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import trimesh
import yaml
from helpers.environment import TESTS
from PIL import Image

import orec_sim
from orec_sim import OrecError, Simulator
from orec_sim.clouds.geometry.projection import project_to_pixels
from orec_sim.clouds.io.pcd import parse_pcd, parse_pcd_table
from orec_sim.clouds.preprocessing.segmentation import segment_objects
from orec_sim.clouds.reading import ViewReader
from orec_sim.contracts import View
from orec_sim.settings.experiment import TEACH_SETTINGS
from orec_sim.studies.open_ended import video
from orec_sim.teaching.session import TeachingSession
from orec_sim.teaching.study import PersonStudy

CAMERA_POSITION = (-0.6, -0.15, 0.6)


def place_box(simulator, size, position, degrees=0):
    file = Path(f"box{len(simulator.objects)}.stl")
    trimesh.creation.box(size).export(file)
    return simulator.place(simulator.model(file, scale=1, up="z"), position, degrees)


def assert_all_objects_segmented(simulator, camera_position=CAMERA_POSITION):
    frame = simulator.capture(camera_position)
    masks = [
        frame.mask[*project_to_pixels(view, view.picture)[::-1]]
        for view in ViewReader().read_objects(frame.cloud)
    ]
    object_ids = [np.bincount(mask).argmax() for mask in masks]
    assert sorted(object_ids) == [scene_object.id for scene_object in simulator.objects]
    for object_id, mask in zip(object_ids, masks, strict=True):
        assert (mask == object_id).sum() > 0.9 * np.count_nonzero(mask)


def test_real_clutter_is_segmented(external_data, monkeypatch):
    monkeypatch.syspath_prepend(TESTS.parent)
    from benchmarks.accuracy.real_views import score_mosd_frame

    scores = [score_mosd_frame(file) for file in external_data.glob("table-scenes/mosd_*.pcd")]
    overlaps = np.concatenate([frame_overlaps for frame_overlaps, _ in scores])
    assert (overlaps >= 0.75).mean() >= 0.9
    assert sum(false_count for _, false_count in scores) <= len(scores) / 3


@pytest.mark.parametrize("table_fraction", [0.02, 0])
def test_real_objects_are_found_on_table_with_little_depth(external_data, table_fraction):
    data = (external_data / "table-scenes/mosd_learn34.pcd").read_bytes()
    points = parse_pcd(data).points.reshape(480, 640, 3).copy()
    object_ids = parse_pcd_table(data)[1]["label"].reshape(480, 640) // 10
    is_lost = np.random.default_rng(0).random(object_ids.shape) >= table_fraction
    points[(object_ids < 2) & is_lost] = np.nan
    point_counts = [len(view.points) for view in ViewReader().read_objects(points)]
    expected_counts = sorted(np.bincount(object_ids.ravel())[2:], reverse=True)
    assert point_counts == pytest.approx(expected_counts, rel=0.15)


def test_objects_in_bin_are_found_and_bin_is_not_described():
    simulator = Simulator("none")
    tote = simulator.add_furniture("bin", turn=15)
    simulator.place("apple", (0.05, 0), instance=1)
    simulator.place("mug", (0.08, 0.17), instance=1)
    place_box(simulator, (0.12, 0.1, 0.06), (0.1, -0.17, tote.levels[0]))
    assert_all_objects_segmented(simulator, camera_position=(-0.35, 0, 0.8))
    frame = simulator.capture((-0.35, 0, 0.8), look_at=simulator.objects[0])
    assert orec_sim.describe(frame.cloud, "size").max() < 0.11


def test_objects_on_two_shelf_boards_are_found():
    simulator = Simulator("none", table=None)
    shelf = simulator.add_furniture("shelf")
    for category, y, board in (("mug", -0.2, 2), ("apple", 0.1, 2), ("tissue_box", 0.1, 1)):
        simulator.place(category, (-0.05, y, shelf.levels[board]), instance=1)
    assert_all_objects_segmented(simulator, camera_position=(-1.1, -0.1, 0.55))


def test_table_is_preferred_to_furnished_floor():
    simulator = Simulator("none")
    simulator.place("lemon", instance=1)
    assert_all_objects_segmented(simulator, camera_position=(-0.8, 0, 0.4))


def test_stacked_objects_are_separated():
    simulator = Simulator("none")
    place_box(simulator, (0.22, 0.3, 0.05), (0, 0))
    place_box(simulator, (0.14, 0.16, 0.05), (0, 0, 0.05), degrees=20)
    simulator.place("food_can", (0, 0, 0.1), instance=1)
    assert_all_objects_segmented(simulator)


def test_touching_objects_may_exceed_single_object_size_limit():
    simulator = Simulator("none")
    for x, y, height in ((0, -0.15, 0.06), (0, 0.15, 0.14), (0.28, 0, 0.22)):
        place_box(simulator, (0.26, 0.3, height), (x - 0.1, y))
    assert len(ViewReader().read_objects(simulator.capture((-0.9, -0.3, 0.8)).cloud)) == 3


def test_partly_occluded_object_is_one_segment():
    simulator = Simulator("none")
    place_box(simulator, (0.06, 0.32, 0.06), (0.08, 0))
    place_box(simulator, (0.05, 0.08, 0.24), (-0.06, -0.03))
    assert_all_objects_segmented(simulator)


@pytest.mark.parametrize("category", ["mug", "bowl", "hammer", "saucepan"])
def test_concave_objects_are_not_split(category):
    simulator = Simulator("none")
    for instance in range(1, 4):
        simulator.reset(instance)
        simulator.place(category, turn=110 * instance, instance=instance)
        assert_all_objects_segmented(simulator)


@pytest.mark.parametrize("name", ["mug", "bowl"])
def test_scanned_containers_are_not_split(external_data, name):
    simulator = Simulator("none")
    simulator.place(external_data / f"ycb/{name}.urdf", turn=70)
    assert_all_objects_segmented(simulator)


def degrade_frame(frame, stride, has_colors, noise_std):
    columns, rows = project_to_pixels(frame, frame.picture)
    is_kept = (columns % stride == 0) & (rows % stride == 0)
    points = frame.points[is_kept]
    depth_errors = np.random.default_rng(0).normal(0, noise_std, (len(points), 1))
    return View(
        points=(points * (1 + depth_errors / points[:, 2:])).astype(np.float32),
        colors=frame.colors[is_kept] if has_colors else None,
    )


@pytest.mark.parametrize(
    ("stride", "has_colors", "noise_std"),
    [(1, True, 0), (2, True, 0), (3, True, 0), (1, False, 0), (1, True, 0.003), (2, False, 0.002)],
)
def test_real_mug_and_bottles_are_not_split(external_data, stride, has_colors, noise_std):
    def count_object_points(name):
        frame = orec_sim.read_view(external_data / f"table-scenes/{name}.pcd")
        views = segment_objects(degrade_frame(frame, stride, has_colors, noise_std))
        return [len(view.points) * stride**2 for view in views]

    mug_counts = count_object_points("table_scene_mug_stereo_textured")
    assert mug_counts == pytest.approx([16_421], rel=0.05)
    # The carton and two bottles; the smaller clusters are in the background.
    bottle_counts = count_object_points("milk_cartoon_all_small_clorox")
    assert bottle_counts[:3] == pytest.approx([13_612, 13_438, 10_678], rel=0.1)


def test_box_on_wall_is_not_segmented():
    x, y = np.mgrid[-1:1:0.006, -1:1:0.006].reshape(2, -1)
    is_box = (np.abs(x) < 0.1) & (np.abs(y) < 0.1)
    wall = np.column_stack([x, y, np.where(is_box, 1.95, 2.0)])
    floor = np.column_stack([x, np.ones_like(x), 1.5 + y / 2])
    assert len(segment_objects(View(wall.astype(np.float32)))) == 1  # a table, seen from above
    assert segment_objects(View(np.vstack([wall, floor]).astype(np.float32))) == []


def test_resume_rejects_released_lesson_with_different_segmentation():
    shutil.copytree(TESTS / "released/0.4.0/teach", "old")
    study = PersonStudy(
        orec_sim.Experiment.load("old").restrict_settings(TEACH_SETTINGS, "teach").but(out="old")
    )
    with pytest.raises(OrecError, match="version"), study.open_store():
        pass
    assert (
        Path("old/steps.csv").read_bytes()
        == (TESTS / "released/0.4.0/teach/steps.csv").read_bytes()
    )


def test_replay_of_released_lesson_shows_frames_instead_of_segments(monkeypatch):
    simulator = Simulator("none")
    simulator.place("mug")
    Path("frames").mkdir()
    depth_mm = np.rint(simulator.capture(CAMERA_POSITION).depth * 1000).astype(np.uint16)
    Image.fromarray(depth_mm).save("frames/depth.png")
    Path("camera.yaml").write_text("fx: 570.3")
    study = PersonStudy(
        orec_sim.Experiment(data="frames", camera="camera.yaml", features="size", out="lesson")
    )
    with study.open_store() as directory:
        session = TeachingSession(study, directory)
        session.perform_action("label", session.turn, "mug")
        session.close()
    drawn_views = []
    read_view = video._read_view

    def read_and_record_view(*arguments):
        drawn_views.append(read_view(*arguments))
        return drawn_views[-1]

    monkeypatch.setattr(video, "_read_view", read_and_record_view)
    orec_sim.replay("lesson", "current.gif")
    record = yaml.safe_load(Path("lesson/experiment.yaml").read_text())
    record["provenance"]["versions"]["orec-sim"] = "0.1.0"
    Path("lesson/experiment.yaml").write_text(yaml.safe_dump(record))
    orec_sim.replay("lesson", "released.gif")
    assert [view.shows for view in drawn_views] == ["object", "frame"]
