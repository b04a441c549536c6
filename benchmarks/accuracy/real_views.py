"""Transfer from simulation to real sensors. The frames' objects are model-labelled."""

import functools
import json
from collections import defaultdict

import numpy as np
from sklearn.metrics import roc_auc_score

import orec_sim
from benchmarks.common import (
    DATA_DIRECTORY,
    create_temp_directory,
    time_call,
)
from orec_sim.clouds.geometry.projection import project_to_pixels
from orec_sim.clouds.io.pcd import parse_pcd_table
from orec_sim.clouds.reading import ViewReader
from orec_sim.contracts import ViewKey
from orec_sim.scenes.simulated import Tabletop

FRAMES_DIRECTORY = DATA_DIRECTORY / "washington/frames"
_MAX_PIXEL_DISTANCE = 6  # between a label and the segmented object that matches it
_CATALOGUE_NAMES = {"coffee_mug": "mug", "cracker_box": "cereal_box", "mustard_bottle": "bottle"}
_CATALOGUE_NAMES |= {"tomato_soup_can": "food_can"}


def segment_labelled_frames():
    """Segment the labelled Washington frames.

    Yields:
        For each frame, the segmented views, and a (category, view) pair for each labelled object.
        The view is None if the object was not detected.
    """
    for name, labels in json.loads((FRAMES_DIRECTORY / "labels.json").read_text()).items():
        reader = ViewReader(camera=FRAMES_DIRECTORY / "camera.yaml")
        views = reader.read_objects(FRAMES_DIRECTORY / f"{name}-depth.png")
        matches = []
        for label in labels:
            distances = [
                np.hypot(*(project_to_pixels(view, view.picture).T - label["pixel"]).T).min()
                for view in views
            ]
            is_detected = min(distances, default=np.inf) < _MAX_PIXEL_DISTANCE
            nearest_view = views[np.argmin(distances)] if is_detected else None
            matches.append((label["category"], nearest_view))
        yield views, matches


def list_single_clouds():
    """Return (category, file) pairs of the real clouds that are not part of a recording."""
    washington_files = sorted(DATA_DIRECTORY.glob("washington/pcd/*"))
    other_files = [
        *sorted(DATA_DIRECTORY.glob("real-objects/*.pcd")),
        *sorted(DATA_DIRECTORY.glob("restaurant-samples/*.pcd")),
    ]
    return [
        *((file.stem.rsplit("_", 3)[0], file) for file in washington_files),
        *((file.stem.partition("_")[0].lower(), file) for file in other_files),
    ]


def _load_real_views():
    files = list_single_clouds()
    for directory in sorted(DATA_DIRECTORY.glob("washington/crops/*/*")):
        # Consecutive frames are near duplicates.
        crop_files = sorted(directory.glob("*_depthcrop.png"))[::7]
        files += [(directory.parent.name, file) for file in crop_files]
    views = [pair for _, matches in segment_labelled_frames() for pair in matches if pair[1]]
    return views + [(category, ViewReader().read_object(file)) for category, file in files]


def _render_views(scene, count):
    return [(c, scene.view(ViewKey(c, n))) for c in scene.contents() for n in range(count)]


def measure_accuracy():
    """Measure accuracy and novelty detection on real views after teaching simulated views."""
    yield (
        "Agent",
        "Views",
        "Taught",
        "Right",
        "Mean over categories",
        "Untaught",
        "AUROC",
        "Taught, called known",
        "Untaught, called unknown",
    )
    views_by_dataset = {
        "real": _load_real_views(),
        "YCB's scans": _render_views(Tabletop(DATA_DIRECTORY / "ycb"), 20),
    }
    for agent in ("default", "default-deep"):
        memory = orec_sim.learn(create_temp_directory() / "m", agent=agent, views=40, quiet=True)
        for name, views in views_by_dataset.items():
            results = [memory.recognize(view, segmented=True)[0] for _, view in views]
            categories = [_CATALOGUE_NAMES.get(category, category) for category, _ in views]
            is_taught = np.isin(categories, list(memory.categories))
            is_known = np.array([result.known for result in results])
            correct_by_category = defaultdict(list)
            for category, result in zip(categories, results, strict=True):
                if category in memory.categories:
                    correct_by_category[category].append(result.category == category)
            correct_lists = list(correct_by_category.values())
            accuracies = [
                np.concatenate(correct_lists).mean(),
                np.mean([np.mean(is_correct) for is_correct in correct_lists]),
            ]
            novelty_metrics = [
                roc_auc_score(is_taught, [result.confidence for result in results]),
                is_known[is_taught].mean(),
                1 - is_known[~is_taught].mean(),
            ]
            yield (
                agent,
                name,
                is_taught.sum(),
                *(f"{x:.2f}" for x in accuracies),
                (~is_taught).sum(),
                *(f"{x:.2f}" for x in novelty_metrics),
            )


def measure_segmentation():
    """Count the detected and the false objects in the labelled Washington frames."""
    yield "Frames", "Objects", "Found", "False"
    frames = list(segment_labelled_frames())
    detected_count = sum(len({id(view) for _, view in matches if view}) for _, matches in frames)
    object_count = sum(len(matches) for _, matches in frames)
    false_count = sum(len(views) for views, _ in frames) - detected_count
    yield f"{len(frames)} real", object_count, detected_count, false_count


def score_mosd_frame(file):
    """Score the objects that `recognize` finds in an mOSD frame, by their pixels.

    Returns:
        Each labelled object's greatest intersection over union with a result, and the number of
        false objects: results that are no labelled object's best match.
    """
    object_ids = (
        parse_pcd_table(file.read_bytes())[1]["label"].ravel() // 10
    )  # the table is below 2
    true_masks = [object_ids == i for i in np.unique(object_ids) if i >= 2]
    views = ViewReader().read_objects(file)
    overlaps = np.zeros((len(true_masks), max(len(views), 1)))
    for index, view in enumerate(views):
        columns, rows = project_to_pixels(view, view.picture)
        mask = np.zeros(len(object_ids), bool)
        mask[np.ravel_multi_index((rows, columns), view.picture.shape, mode="clip")] = True
        overlaps[:, index] = [(mask & other).sum() / (mask | other).sum() for other in true_masks]
    best_overlaps = overlaps.max(axis=1)
    return best_overlaps, len(views) - len(set(overlaps.argmax(axis=1)[best_overlaps > 0]))


def measure_clutter_segmentation():
    """Score the segmentation of the cluttered mOSD frames."""
    yield "Frames", "Objects", "Found at an overlap of 0.75", "Mean overlap", "False"
    scores = [
        score_mosd_frame(file) for file in sorted(DATA_DIRECTORY.glob("table-scenes/mosd_*.pcd"))
    ]
    overlaps = np.concatenate([frame_overlaps for frame_overlaps, _ in scores])
    yield (
        f"{len(scores)} of mOSD",
        len(overlaps),
        (overlaps >= 0.75).sum(),
        f"{overlaps.mean():.2f}",
        sum(false_count for _, false_count in scores),
    )


def measure_speed():
    """Time `Memory.recognize` on whole frames, with the memory that `learn` makes by default."""
    yield "Frames of 640 × 480", "Mean, ms", "Range, ms"
    memory = orec_sim.learn(create_temp_directory() / "memory", quiet=True)
    files = sorted(DATA_DIRECTORY.glob("table-scenes/*.pcd"))
    views = [
        orec_sim.read_view(file, camera=FRAMES_DIRECTORY / "camera.yaml")
        for file in [*sorted(FRAMES_DIRECTORY.glob("*-depth.png")), *files]
    ]
    clouds = [orec_sim.Cloud(view.points, view.colors) for view in views]
    for title, frames in (("in memory", clouds), ("from compressed PCD files", files)):
        durations = [
            1000 * time_call(functools.partial(memory.recognize, frame), repeats=3)
            for frame in frames
        ]
        duration_range = f"{min(durations):.0f}–{max(durations):.0f}"
        yield f"{len(frames)} {title}", f"{np.mean(durations):.0f}", duration_range


TABLES = {
    "accuracy": measure_accuracy,
    "segmentation": measure_segmentation,
    "clutter": measure_clutter_segmentation,
    "speed": measure_speed,
}
