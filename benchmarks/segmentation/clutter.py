"""Segmentation of frames that its networks were not trained on."""

import itertools

import numpy as np

from benchmarks.segmentation import arrangements, real_piles
from orec_sim import ViewKey
from orec_sim.clouds.preprocessing.segmentation import label_objects
from orec_sim.scenes.furnished import Bin, Shelf

_HEADER = ("Frames", "Objects", "Found at an overlap of 0.75", "Mean overlap", "False, a frame")
_MIN_OBJECT_POINTS = 300  # A smaller visible part is not counted as an object.
_SEED = 1000  # Training uses lower ones.


def score_frame(frame):
    """Segment a `LabelledFrame`.

    Returns:
        Each object's greatest intersection over union with a result, and the number of false
        objects: results that are no object's best match.
    """
    labels = label_objects(frame.points, np.eye(4), frame.colors)
    shape = (frame.object_ids.max() + 1, max(labels.max(), 0) + 2)
    cells = np.ravel_multi_index((frame.object_ids, labels + 1), shape)
    counts = np.bincount(cells, minlength=np.prod(shape)).reshape(shape)
    sizes = counts.sum(axis=1)
    overlaps = (counts / np.maximum(sizes[:, None] + counts.sum(axis=0) - counts, 1))[1:, 1:]
    best_overlaps = overlaps.max(axis=1)
    match_count = len(set(overlaps.argmax(axis=1)[best_overlaps > 0]))
    return best_overlaps[sizes[1:] >= _MIN_OBJECT_POINTS], labels.max() + 1 - match_count


def summarize_frames(name, frames):
    """Return the table row of an iterable of `LabelledFrame`s."""
    frame_overlaps, false_counts = zip(*map(score_frame, frames), strict=True)
    overlaps = np.concatenate(frame_overlaps)
    return (
        f"{len(false_counts)} {name}",
        len(overlaps),
        f"{(overlaps >= 0.75).mean():.0%}",
        f"{overlaps.mean():.2f}",
        f"{np.mean(false_counts):.2f}",
    )


def thin_table(frame, fraction, rng):
    """Keep only `fraction` of the points that are on no object."""
    is_kept = (frame.object_ids > 0) | (rng.random(len(frame.points)) < fraction)
    return arrangements.LabelledFrame(*(values[is_kept] for values in frame))


def capture_scene_frames(scene, frame_count):
    """Yield whole frames of the first views of a `SimulatedScene`."""
    for index, category in zip(range(frame_count), itertools.cycle(scene.contents())):
        scene.view(ViewKey(category, index))
        yield arrangements.label_frame(scene.simulator.capture())


def measure_real_frames():
    """Score mOSD's training frames, as they are, with less table, and composed into piles."""
    yield _HEADER
    rng = np.random.default_rng(_SEED)
    frames = real_piles.read_mosd_frames()
    yield summarize_frames("of mOSD", frames)
    for name, fraction in (("with 2% of the table", 0.02), ("with no table", 0)):
        yield summarize_frames(name, (thin_table(frame, fraction, rng) for frame in frames))
    objects = real_piles.extract_whole_objects(frames)
    piles = (real_piles.compose_pile(objects, 14, rng) for _ in range(15))
    yield summarize_frames("piles of its objects", piles)


def measure_simulated_frames():
    """Score piles like mOSD's, and the scenes shelf and bin, with the default sensor's noise."""
    yield _HEADER
    sim = arrangements.create_simulator(_SEED)
    for object_count in (4, 15):

        def arrange(sim, object_count=object_count):
            return arrangements.arrange_pile(sim, object_count)

        frames = (
            next(arrangements.capture_frames(sim, arrange, _SEED + index, is_degraded=False))
            for index in range(20)
        )
        yield summarize_frames(f"piles of {object_count}", frames)
    for name, scene_class in (("shelf", Shelf), ("bin", Bin)):
        yield summarize_frames(f"of `{name}`", capture_scene_frames(scene_class(seed=_SEED), 40))


TABLES = {"real": measure_real_frames, "simulated": measure_simulated_frames}
