"""Hashes and random generators that depend only on stable labels, never on a process or a clock."""

from typing import TYPE_CHECKING

import xxhash

if TYPE_CHECKING:
    import numpy as np

Label = str | int | float


def compute_stable_hash(*labels: Label) -> int:
    """Return a non-negative 63-bit hash that is the same in every process and on every machine."""
    return xxhash.xxh3_64_intdigest(_encode_labels(labels)) >> 1


def derive_seed(*labels: Label) -> int:
    """Derive a seed below 2³¹, which every library accepts."""
    return compute_stable_hash(*labels) >> 32


def compute_digest(*labels: Label) -> str:
    """Return a 128-bit hash as 32 hex digits, for keys that must not collide."""
    return xxhash.xxh3_128_hexdigest(_encode_labels(labels))


def create_rng(*labels: Label) -> np.random.Generator:
    """Create the random generator that `labels` identify: usually a seed, a purpose and ids."""
    import numpy as np

    return np.random.default_rng(compute_stable_hash(*labels))


def _encode_labels(labels: tuple[Label, ...]) -> bytes:
    return "\0".join(map(str, labels)).encode(errors="surrogateescape")
