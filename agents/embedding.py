"""The embedding of feature blocks in a space where Euclidean distance is meaningful."""

import functools
import hashlib

import numpy as np

from orec_sim.contracts import Array, Observation
from orec_sim.errors import OrecError
from orec_sim.features.embedding import embed_block

_TYPICAL_LOG_MAGNITUDE = 2.5  # of an object's size in metres


def require_any_block(observation: Observation) -> None:
    """Raise `OrecError` if every feature block of `observation` is missing."""
    blocks = observation.features
    for block in blocks.values():
        if block.values is not None:
            return
    raise OrecError(f"a view has no {' or '.join(blocks)}; add a feature that every view has")


def embed_observation(observation: Observation, widths: list[int]) -> Array:
    """Embed and concatenate all blocks, for agents that need one vector of a fixed length.

    Args:
        observation: The view.
        widths: The length of each block. An empty list is filled in from this view. A block that
            this first view lacks is never used, and one that a later view lacks counts as zeros.

    Returns:
        (sum(widths),) float32.

    Raises:
        OrecError: The first view lacks every block.
    """
    blocks = list(observation.features.values())
    if not widths:
        require_any_block(observation)
        widths += [0 if values is None else len(values) for values, _ in blocks]
    embedded = [
        np.zeros(width) if values is None or not width else embed_block(values, kind)
        for (values, kind), width in zip(blocks, widths, strict=True)
    ]
    return np.concatenate(embedded, dtype=np.float32)


def embed_unit_vector(observation: Observation, widths: list[int]) -> Array:
    """Return the result of `embed_observation`, with every block of about unit length.

    The logarithms of magnitudes would otherwise outweigh all other blocks.
    """
    vector = embed_observation(observation, widths)
    blocks = np.split(vector, np.cumsum(widths)[:-1])
    for values, block in zip(blocks, observation.features.values(), strict=True):
        if block.kind == "magnitudes":
            values /= _TYPICAL_LOG_MAGNITUDE * max(len(values), 1) ** 0.5
    return vector / np.float32(np.count_nonzero(widths) ** 0.5)


@functools.lru_cache(maxsize=2)
def create_projection(input_width: int, output_width: int, seed: int) -> Array:
    """Create an (input_width, output_width) random matrix that nearly preserves lengths.

    Its signs come from a hash, because memories rely on it and NumPy's generators may change.
    """
    count = input_width * output_width
    random_bytes = hashlib.shake_128(f"projection {seed}".encode()).digest(count // 8 + 1)
    bits = np.unpackbits(np.frombuffer(random_bytes, np.uint8), count=count)
    return (bits.reshape(input_width, -1) - np.float32(0.5)) * np.float32(2 / output_width**0.5)


def compute_squared_distances(a: Array, b: Array) -> Array:
    """Compute the (m, n) squared Euclidean distances between (m, d) `a` and (n, d) `b`."""
    squares = a @ b.T
    squares *= -2
    squares += np.einsum("ij,ij->i", a, a)[:, None]
    squares += np.einsum("ij,ij->i", b, b)
    return np.maximum(squares, 0, out=squares)
