"""The conversion of an agent's evidence to the `scores` of an answer.

All built-in agents give probabilities, so that the answers of different agents can be combined.
`names` may have grown since the evidence was computed, and the extra names are ignored.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from orec_sim.contracts import Array

_MIN_PROBABILITY = 1e-9  # keeps the logarithm of every score finite
_MIN_DISTANCE = 1e-12


def compute_softmax(logits: Array) -> Array:
    """Convert `logits` to probabilities along their last axis."""
    weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def convert_probabilities(names: Sequence[str], probabilities: Array) -> dict[str, float]:
    """Return the (category_count,) `probabilities` by name, all positive and with a sum of 1."""
    weights = probabilities.astype(float) + _MIN_PROBABILITY
    return dict(zip(names, (weights / weights.sum()).tolist(), strict=False))


def convert_logits(names: Sequence[str], logits: Array, gain: float) -> dict[str, float]:
    """Return the softmax of `gain` times the (category_count,) `logits`, by name."""
    return convert_probabilities(names, compute_softmax(gain * logits.astype(float)))


def normalize_scores(scores: Mapping[str, float]) -> dict[str, float]:
    """Return any agent's scores as probabilities. Scores with a negative one count as logits."""
    values = np.array(list(scores.values()), float)
    if values.min() < 0:
        return convert_logits(list(scores), values, 1.0)
    return convert_probabilities(list(scores), values)


def convert_distances(
    names: Sequence[str], distances: Array, power: float, winner: int
) -> dict[str, float]:
    """Return probabilities in proportion to distance ** -`power`, by name.

    Args:
        names: The categories.
        distances: (category_count,) distances to each category.
        power: The exponent. A higher one trusts the nearest category more.
        winner: The index of the answer. It gets the highest score even if a vote overruled a
            nearer category.
    """
    logits = -np.log(distances.astype(float).clip(_MIN_DISTANCE))
    logits[winner] = logits.max() + 1e-6
    return convert_logits(names, logits, power)
