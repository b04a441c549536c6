"""Train the segmentation's two networks on simulated frames alone, and write their weights.

Usage: python -m benchmarks.segmentation.training

The first examples come from merging regions by the ground truth. Further ones come from the
networks' own merges, so that they learn from the regions that they will meet.
"""

import itertools
from typing import NamedTuple

import numpy as np
import torch

from benchmarks.segmentation import arrangements
from benchmarks.segmentation.clutter import capture_scene_frames
from orec_sim.clouds.preprocessing.clutter import merging
from orec_sim.clouds.preprocessing.clutter.region_features import FrameContext, compute_features
from orec_sim.clouds.preprocessing.clutter.regions import Regions
from orec_sim.clouds.preprocessing.clutter.separation import split_into_patches
from orec_sim.clouds.preprocessing.segmentation import find_largest_planes
from orec_sim.clouds.preprocessing.support_surfaces import find_supported_points
from orec_sim.contracts import Array
from orec_sim.scenes.furnished import Bin, Shelf

_SEEDS = range(33, 1000)  # of the arrangements; the benchmarks use others
_SCENE_SEEDS = ((Bin, range(103, 111)), (Shelf, range(111, 113)))
_FRAMES_PER_SCENE = 102
_ARRANGEMENTS = (
    *[arrangements.arrange_pile] * 5,
    *[arrangements.arrange_table] * 3,
    *[arrangements.arrange_bin] * 4,
    arrangements.arrange_shelf,
)
_BATCH_SIZE = 512
_DROPOUT = 0.2
_INPUT_NOISE = 0.25  # standard deviations; real sensors differ from the simulated one


class LabelledPatches(NamedTuple):
    """The m patches on one support, with their ground truth."""

    patches: Regions
    context: FrameContext
    overlaps: Array  # (m, ids) the number of points of each object, with the background first


class Examples(NamedTuple):
    """The training examples of one network."""

    features: Array
    classes: Array
    weights: Array


def label_patches(frame):
    """Yield the `LabelledPatches` of each support in a `LabelledFrame`."""
    planes = find_largest_planes(frame.points, np.zeros(3))
    for footprints in find_supported_points(frame.points, np.eye(4), planes):
        patched = split_into_patches(footprints, frame.colors)
        if patched.patches:
            object_ids = frame.object_ids[footprints.indices[patched.members]]
            shape = (len(patched.patches.cell_counts) + 1, frame.object_ids.max() + 1)
            cells = np.ravel_multi_index((patched.patch_indices + 1, object_ids), shape)
            overlaps = np.bincount(cells, minlength=np.prod(shape)).reshape(shape)[1:]
            yield LabelledPatches(patched.patches, patched.context, overlaps)


def generate_true_partitions(scene, rng):
    """Yield (labels, features) while the patches of each object are merged in a random order."""
    regions = scene.patches
    labels = np.arange(len(scene.overlaps))
    while True:
        features = compute_features(regions, scene.context)
        yield labels, features
        object_ids = _sum_overlaps(scene, labels).argmax(axis=1)
        is_same = object_ids[features.larger] == object_ids[features.smaller]
        if not is_same.any():
            return
        gaps = regions.gaps[features.larger, features.smaller, 0]
        merged_labels = merging.select_merges(
            features, is_same * rng.random(len(gaps)) / (gaps + 0.01)
        )
        labels = merged_labels[labels]
        regions = regions.merge(merged_labels)


def collect_examples(scenes, networks, rng):
    """Return the `Examples` of pairs and of regions, from `networks` or else from the truth."""
    pair_examples = []
    region_examples = []
    for scene in scenes:
        if networks:
            steps = merging.generate_partitions(scene.patches, scene.context, networks)
            partitions = [(step.labels, step.features) for step in steps]
        else:
            partitions = list(generate_true_partitions(scene, rng))
        for index, (labels, features) in enumerate(partitions, 1):
            # Successive partitions share most of their regions, and the last matters most.
            fraction = 1 if index == len(partitions) else 1.5 / len(partitions)
            overlaps = _sum_overlaps(scene, labels)
            pair_examples.append(_sample(_label_pairs(features, overlaps), fraction, rng))
            region_examples.append(_sample(_label_regions(features, overlaps), fraction, rng))
    return _concatenate(pair_examples), _concatenate(region_examples)


def train_network(examples, widths, epoch_count):
    """Fit a `merging.Network` whose layers after the input have the given `widths`."""
    torch.manual_seed(0)
    means = examples.features.mean(axis=0)
    scales = examples.features.std(axis=0) + 1e-3
    inputs = torch.from_numpy((examples.features - means) / scales)
    classes = torch.from_numpy(examples.classes.astype(np.int64))
    weights = torch.from_numpy(examples.weights.astype(np.float32))
    layers = [torch.nn.Linear(*sizes) for sizes in itertools.pairwise((len(means), *widths))]
    modules = [module for layer in layers for module in (layer, torch.nn.ReLU())]
    model = torch.nn.Sequential(*modules[:2], torch.nn.Dropout(_DROPOUT), *modules[2:-1])
    step_count = epoch_count * len(inputs) // _BATCH_SIZE
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.15, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 4e-3, total_steps=step_count)
    noise = _INPUT_NOISE * torch.randn(64, _BATCH_SIZE, len(means))
    for step in range(step_count):
        batch = torch.randint(len(inputs), (_BATCH_SIZE,))
        logits = model(inputs[batch] + noise[step % len(noise)])
        losses = torch.nn.functional.cross_entropy(logits, classes[batch], reduction="none")
        optimizer.zero_grad()
        (losses * weights[batch]).mean().backward()
        optimizer.step()
        schedule.step()
    arrays = [torch.vstack([layer.weight.T, layer.bias]).detach().numpy() for layer in layers]
    arrays[0][:-1] /= scales[:, None]  # The first layer absorbs the standardisation.
    arrays[0][-1] -= means @ arrays[0][:-1]
    return merging.Network(arrays)


def train_networks(scenes):
    """Train both networks on a list of `LabelledPatches`."""
    rng = np.random.default_rng(0)
    networks = None
    examples = []
    for epoch_count in (4, 14):
        examples.append(collect_examples(scenes, networks, rng))
        pair_examples, region_examples = map(_concatenate, zip(*examples, strict=True))
        networks = merging.Networks(
            pairs=train_network(pair_examples, (160, 48, 2), epoch_count),
            regions=train_network(region_examples, (64, 32, 3), 2 * epoch_count),
        )
    return networks


def save_networks(networks):
    """Write `networks` to `merging.WEIGHTS_FILE`."""
    arrays = {
        f"{name}_{index}": layer
        for name, network in networks._asdict().items()
        for index, layer in enumerate(network.layers)
    }
    np.savez_compressed(merging.WEIGHTS_FILE, **arrays)


def generate_frames(seeds):
    """Yield the `LabelledFrame`s of one arrangement for each of `seeds`."""
    simulators = [
        arrangements.create_simulator(101),
        arrangements.create_simulator(102, catalogue="washington"),
    ]
    for seed in seeds:
        arrange = _ARRANGEMENTS[seed % len(_ARRANGEMENTS)]
        yield from arrangements.capture_frames(simulators[seed % 2], arrange, seed)


def generate_scene_frames():
    """Yield `LabelledFrame`s of the built-in scenes, in which thin objects are more frequent."""
    for scene_class, seeds in _SCENE_SEEDS:
        for seed in seeds:
            yield from capture_scene_frames(scene_class(seed=seed), _FRAMES_PER_SCENE)


def _sum_overlaps(scene, labels):
    return (np.arange(labels.max() + 1)[:, None] == labels) @ scene.overlaps


def _label_pairs(features, overlaps):
    object_ids = overlaps.argmax(axis=1)
    is_same = object_ids[features.larger] == object_ids[features.smaller]
    # A mistake matters in proportion to the part of an object that it misplaces.
    fractions = overlaps.max(axis=1) / overlaps.sum(axis=0)[object_ids].clip(1)
    weights = 0.3 + np.sqrt(np.maximum(fractions * (object_ids > 0), 0.01))[features.smaller]
    return Examples(features.pairs, is_same, weights)


def _label_regions(features, overlaps):
    object_ids = overlaps.argmax(axis=1)
    is_largest = overlaps.argmax(axis=0)[object_ids] == np.arange(len(overlaps))
    classes = np.where(is_largest, merging.OBJECT, merging.FRAGMENT)
    classes[object_ids == 0] = merging.BACKGROUND
    return Examples(features.regions, classes, np.ones(len(classes)))


def _sample(examples, fraction, rng):
    is_kept = rng.random(len(examples.classes)) < fraction
    return Examples(*(values[is_kept] for values in examples))


def _concatenate(examples):
    return Examples(*map(np.concatenate, zip(*examples, strict=True)))


if __name__ == "__main__":
    frames = itertools.chain(generate_frames(_SEEDS), generate_scene_frames())
    save_networks(train_networks([scene for frame in frames for scene in label_patches(frame)]))
