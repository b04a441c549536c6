"""The cascade detector, its study and commands, and obstacle detection from depth."""

import json

import numpy as np
import pytest
import trimesh
from helpers.data import make_model
from PIL import Image

import orec_sim
from orec_sim.agents.detector.cascade import Cascade
from orec_sim.clouds.geometry.boxes import compute_iou
from orec_sim.clouds.geometry.camera import Camera
from orec_sim.clouds.io.pcd import parse_pcd, parse_pcd_table
from orec_sim.clouds.obstacles import obstacle_regions, surroundings
from orec_sim.contracts import ViewKey
from orec_sim.contracts.detection import Frame
from orec_sim.scenes.simulated import Clutter
from orec_sim.teachers.operator import Operator
from orec_sim.utils.io.csv_files import read_table


@pytest.fixture(scope="module")
def frames():
    """Return ten (frame, true boxes) pairs that show mugs, and two images without a mug."""
    scene = Clutter()
    positives = [scene.snapshot(ViewKey("mug", index)) for index in range(10)]
    backgrounds = [scene.snapshot(ViewKey(name, 0), "mug")[0].color for name in ("jar", "fork")]
    return positives, backgrounds


@pytest.mark.parametrize("seed", range(4))
def test_obstacle_distances_and_free_width_are_within_2_cm(seed):
    rng = np.random.default_rng(seed)
    left = rng.uniform(0.3, 0.4)
    right = rng.uniform(0.3, 0.4)
    ahead = rng.uniform(1.7, 1.9)
    obstacles = [
        ((0.2, 0.2, 0.4), (1.2, left + 0.1, 0.2)),
        ((0.2, 0.2, 0.4), (1.3, -right - 0.1, 0.2)),
        ((0.1, 0.4, 0.5), (ahead + 0.05, 0, 0.25)),
    ]
    simulator = orec_sim.Simulator("none", table=0, seed=seed)
    for size, position in obstacles:
        simulator.place(make_model(trimesh.creation.box(size)), position[:2])
    measured = surroundings(
        simulator.capture((0, 0, 0.6), (1.2, 0, 0)).depth, Camera(), look_ahead=1.5
    )
    np.testing.assert_allclose(
        measured, [np.hypot(1.1, left), ahead, np.hypot(1.2, right), left + right], atol=0.02
    )


@pytest.mark.parametrize("name", ["mosd_learn0", "mosd_learn34", "mosd_learn40"])
def test_obstacle_regions_cover_real_objects_with_little_background(external_data, name):
    pcd_bytes = (external_data / f"table-scenes/{name}.pcd").read_bytes()
    cloud = parse_pcd(pcd_bytes)
    labels = parse_pcd_table(pcd_bytes)[1]["label"].reshape(480, 640) // 10
    frame = Frame(
        cloud.colors.reshape(480, 640, 3), cloud.points[:, 2].reshape(480, 640), Camera(fx=525)
    )
    is_covered = np.zeros(labels.shape, bool)
    for left, top, right, bottom in (region.box for region in obstacle_regions(frame)):
        is_covered[top:bottom, left:right] = True
    assert all(
        is_covered[labels == label].mean() > 0.98 for label in np.unique(labels[labels >= 2])
    )
    assert is_covered.mean() < 0.3


@pytest.mark.parametrize(
    "settings",
    [
        {"vectors": "hog"},
        {"vectors": "pca", "kernel": "poly"},
        {"vectors": "hog", "kernel": "linear"},
        {"leniency": 0.9},
    ],
    ids=str,
)
def test_new_stage_removes_flagged_boxes_and_preserves_earlier_stages(frames, settings):
    (positives, backgrounds) = frames
    cascade = Cascade(**settings)
    cascade.train([(frame, true_boxes[0]) for frame, true_boxes in positives], backgrounds)
    reviewed_frames = positives[:5]
    if "vectors" not in settings:  # with depth, false alarms are rare
        reviewed_frames += [Clutter().snapshot(ViewKey("mug", index)) for index in range(10, 30)]

    def find_false_positives():
        return [
            (frame, box)
            for frame, true_boxes in reviewed_frames
            for box in Operator().flag(cascade.detect(frame).boxes, true_boxes)
        ]

    false_positives = find_false_positives()
    first_stage_detections = cascade.detect(positives[0][0])
    cascade.add_stage(false_positives)
    assert len(find_false_positives()) < len(false_positives) / 2
    np.testing.assert_array_equal(
        cascade.detect(positives[0][0], stages=1).boxes, first_stage_detections.boxes
    )
    is_detected = [
        Operator().judge(cascade.detect(frame).boxes, true_boxes).any()
        for frame, true_boxes in positives
    ]
    assert sum(is_detected) >= 9


def test_cascade_study_writes_stage_table_and_frames(tmp_path):
    results = orec_sim.run(
        "cascade",
        agent="cascade:vectors=hog",
        teacher="operator:stages=2,frames=2,test_frames=6",
        orderings=1,
        workers=0,
    )
    stages = read_table(results.folder / "stages.csv")
    assert list(stages) == [
        "run",
        "stage",
        "recall",
        "false_positives_per_frame",
        "windows",
        "seconds",
        "unseen_recall",
        "unseen_false_positives_per_frame",
    ]
    assert stages["false_positives_per_frame"][1] < stages["false_positives_per_frame"][0] / 2
    assert stages["recall"][1] > 0.6
    assert all(
        (results.folder / file).exists()
        for file in ("plots/stages.png", "frames/cascade_00_0.png", "report.html")
    )


def test_depth_cascade_detects_unseen_and_real_mugs_with_small_memory(cli, external_data, tmp_path):
    results = orec_sim.run("cascade", orderings=1, workers=0)
    last_stage = read_table(results.folder / "stages.csv").iloc[-1]
    assert min(last_stage["recall"], last_stage["unseen_recall"]) > 0.8
    assert (
        max(last_stage["false_positives_per_frame"], last_stage["unseen_false_positives_per_frame"])
        < 0.35
    )
    memory_file = results.folder / "memories/cascade_00.msgpack"
    assert memory_file.stat().st_size < 1.3e6

    frame_directory = external_data / "washington/frames"
    labels = json.loads((frame_directory / "labels.json").read_text())
    is_detected = []
    camera_flags = ("--camera", frame_directory / "camera.yaml")
    for name, objects in labels.items():
        file = frame_directory / f"{name}-color.png"
        lines = cli(
            "detector", "detect", file, "--memory", memory_file, *camera_flags
        ).stdout.splitlines()
        boxes = np.reshape([json.loads(line)["box"] for line in lines], (-1, 2, 2))
        for mug_pixel in (
            annotation["pixel"] for annotation in objects if annotation["category"] == "coffee_mug"
        ):
            is_detected.append(
                ((boxes[:, 0] < mug_pixel) & (mug_pixel < boxes[:, 1])).all(axis=1).any()
            )
    assert sum(is_detected) >= 3
    image = next(frame_directory.glob("*color*"))
    assert "trained with depth" in cli("detector", "detect", image, "--memory", memory_file).stderr


def test_cli_trains_detects_and_corrects_on_user_images(cli, frames, tmp_path):
    positives, backgrounds = frames
    for directory in ("yes", "no"):
        (tmp_path / directory).mkdir()
    for index, (frame, true_boxes) in enumerate(positives):
        Image.fromarray(frame.color).crop(tuple(true_boxes[0])).save(f"yes/{index}.PNG")
    Image.fromarray(backgrounds[0]).save("no/a.jpg")
    test_frame, test_boxes = positives[2]  # Its mug is not occluded.
    Image.fromarray(test_frame.color).save("frame.png")
    result = cli(
        *("detector", "train", "--positives", "yes", "--negatives", "no"),
        *("--memory", "d", "--detector", "cascade:smallest=48"),
    )
    assert result.returncode == 0

    def detect_false_positives():
        lines = cli(
            "detector", "detect", "frame.png", "--memory", "d", "--draw", "drawn"
        ).stdout.splitlines()
        ious = compute_iou(np.array([json.loads(line)["box"] for line in lines]), test_boxes)[:, 0]
        assert ious.max() > 0.5
        return [line for line, iou in zip(lines, ious, strict=True) if iou < 0.2]

    false_positives = detect_false_positives()
    (tmp_path / "wrong.jsonl").write_text("\r\n\r\n".join(false_positives))
    assert "2 stages" in cli("detector", "correct", "wrong.jsonl", "--memory", "d").stderr
    assert len(detect_false_positives()) < len(false_positives) / 2
    (tmp_path / "wrong.jsonl").write_text('{"file": "frame.png"}')
    assert (
        "wrong.jsonl, line 1" in cli("detector", "correct", "wrong.jsonl", "--memory", "d").stderr
    )
