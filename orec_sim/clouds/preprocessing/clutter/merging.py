"""Agglomeration of regions into objects, by two small networks that were trained in simulation.

One gives the probability that two regions belong to the same object. The other tells an object
from a fragment of one, and from background such as a tote, a shelf or a warped table.
"""

import functools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from orec_sim.clouds.preprocessing.clutter.patch_relations import TOUCHING
from orec_sim.clouds.preprocessing.clutter.region_features import (
    Features,
    FrameContext,
    compute_features,
)
from orec_sim.clouds.preprocessing.clutter.regions import Regions
from orec_sim.contracts import Array

WEIGHTS_FILE = Path(__file__).with_name("weights.npz")
BACKGROUND, FRAGMENT, OBJECT = range(3)  # the classes of a region
# The minimum probability of a merge in each round. The surest come first, so that the doubtful
# ones are decided between larger regions.
_THRESHOLDS = (0.95, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.4, 0.4, 0.4, 0.4)
_FRAGMENT_THRESHOLD = 0.2
_PART_THRESHOLD = 0.01
_LARGE_THRESHOLD = 0.6
_FIRST_FRAGMENT_ROUND = 6
_MAX_PART_WIDTH = 0.045  # metres
_MIN_LARGE_WIDTH = 0.14
_MAX_EARLY_GAP = 0.1  # between regions that merge before the fragments have


class Network(NamedTuple):
    """A multilayer perceptron with ReLU activations and a softmax output."""

    layers: Sequence[Array]  # each (inputs + 1, outputs), with the bias in the last row

    def predict(self, features: Array) -> Array:
        """Return the (n, classes) probabilities for (n, inputs) `features`."""
        for layer in self.layers[:-1]:
            features = np.maximum(features @ layer[:-1] + layer[-1], 0)
        logits = features @ self.layers[-1][:-1] + self.layers[-1][-1]
        exponentials = np.exp(logits - logits.max(axis=1, keepdims=True))
        return exponentials / exponentials.sum(axis=1, keepdims=True)


class Networks(NamedTuple):
    """The network for pairs, whose class 1 is one object, and the network for single regions."""

    pairs: Network
    regions: Network


class Partition(NamedTuple):
    """A grouping of patches into m regions."""

    labels: Array  # the region of each patch
    regions: Regions
    features: Features
    class_probabilities: Array  # (m, 3)


@functools.cache
def load_networks() -> Networks:
    """Read `WEIGHTS_FILE`, whose arrays are named by network and layer, as in pairs_0."""
    with np.load(WEIGHTS_FILE) as arrays:
        layers = [
            [arrays[key].astype(np.float32) for key in sorted(arrays) if key.startswith(name)]
            for name in Networks._fields
        ]
    return Networks(*map(Network, layers))


def generate_partitions(
    regions: Regions, context: FrameContext, networks: Networks
) -> Iterator[Partition]:
    """Yield the partition into patches, and then the one after each round that merges any."""
    labels = np.arange(len(regions.cell_counts))
    rounds = enumerate(_THRESHOLDS)
    while True:
        features = compute_features(regions, context)
        classes = networks.regions.predict(features.regions)
        yield Partition(
            labels=labels, regions=regions, features=features, class_probabilities=classes
        )
        probabilities = networks.pairs.predict(features.pairs)[:, 1]
        is_fragment = classes.argmax(axis=1)[features.smaller] == FRAGMENT
        # A wrong merge of two large regions loses two objects, and a wrong split at most one.
        is_large = features.sizes[features.smaller, 1] > _MIN_LARGE_WIDTH
        probabilities[is_large & (probabilities < _LARGE_THRESHOLD)] = 0
        is_isolated = _find_isolated_pairs(regions, features)
        is_touching = regions.boundaries[features.larger, features.smaller, TOUCHING] > 0
        widths = features.sizes[(features.larger, features.smaller), 1]
        is_narrow = widths.min(axis=0) < _MAX_PART_WIDTH
        is_part = is_isolated & is_touching & is_narrow & (probabilities > _PART_THRESHOLD)
        is_fragment |= is_isolated
        # The two handles of a pot would otherwise become one object that lies under the pot.
        is_distant = regions.gaps[features.larger, features.smaller, 0] > _MAX_EARLY_GAP
        for round_index, threshold in rounds:
            is_accepted = probabilities > threshold
            if round_index >= _FIRST_FRAGMENT_ROUND:
                is_accepted |= is_part | (is_fragment & (probabilities > _FRAGMENT_THRESHOLD))
            if round_index <= _FIRST_FRAGMENT_ROUND:
                is_accepted &= ~is_distant
            if is_accepted.any():
                break
        else:
            return
        merged_labels = select_merges(features, np.where(is_accepted, probabilities, 0))
        labels = merged_labels[labels]
        regions = regions.merge(merged_labels)


def _find_isolated_pairs(regions: Regions, features: Features) -> Array:
    """Return whether each pair is alone in its footprint.

    The networks learn mostly from piles. By itself, a pair is likelier a head and a handle.
    """
    cluster_counts = (
        regions.cluster_counts[features.larger] + regions.cluster_counts[features.smaller]
    )
    cluster_sizes = regions.cluster_counts.sum(axis=0)[cluster_counts.argmax(axis=1)]
    return cluster_counts.max(axis=1) > 0.95 * cluster_sizes


def select_merges(features: Features, scores: Array) -> Array:
    """Merge the pairs with a positive score, best first, and return each region's new label.

    A region either joins one larger region or is joined by smaller ones, since a chain of merges
    could connect two regions that were never compared.
    """
    labels = list(range(len(features.regions)))
    is_joined = [False] * len(labels)
    order = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores)]
    has_chosen = [False] * len(labels)
    for larger, smaller in np.column_stack([features.larger, features.smaller])[order].tolist():
        if not has_chosen[smaller] and not is_joined[smaller] and labels[larger] == larger:
            labels[smaller] = larger
            is_joined[larger] = True
        has_chosen[smaller] = True  # If its best partner is taken, it waits for the next round.
    return np.unique(labels, return_inverse=True)[1]
