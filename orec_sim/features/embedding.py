"""Feature blocks as points of a space in which Euclidean distance is meaningful."""

import numpy as np

from orec_sim.contracts import Array, Kind

_MIN_MAGNITUDE = np.float32(0.005)  # for sizes, about a depth camera's error in metres


def embed_block(values: Array, kind: Kind) -> Array:
    """Return the roots of histograms, the logarithms of magnitudes, or unit-length signed vectors.

    Args:
        values: (d,) one block, or (n, d) one block a row.
        kind: The block's kind.
    """
    if kind == "histogram":
        return np.sqrt(values)
    if kind == "magnitudes":
        return np.log(values + _MIN_MAGNITUDE)
    return values / np.linalg.norm(values, axis=-1, keepdims=True).clip(1e-20)
