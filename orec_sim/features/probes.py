"""Detect whether a descriptor's output has changed since a memory was saved.

A memory stores the output of each of its descriptors for one fixed cloud, the probe cloud. That
cloud must never change.
"""

import functools

import numpy as np

from orec_sim.contracts import Array, Cloud, Descriptor
from orec_sim.contracts.abilities import SeesImages, has
from orec_sim.features.extractor import describe_clouds

# Relative to the vector's norm. Processors round differently, and a network may run in bfloat16.
_TOLERANCE = 0.02
_NETWORK_TOLERANCE = 0.12
_POINT_COUNT = 1500
_GOLDEN_ANGLE = 2.399963  # radians


def describe_probe_cloud(descriptor: Descriptor) -> Array | None:
    """Describe the probe cloud with `descriptor`.

    Returns:
        A 1-D float32 array. None if the descriptor fails, is not deterministic, or is of kind raw.
    """
    try:
        [first] = describe_clouds(descriptor, [create_probe_cloud()], ["the probe"])
        [second] = describe_clouds(descriptor, [create_probe_cloud()], ["the probe"])
        is_comparable = descriptor.kind != "raw" and np.array_equal(first, second)  # type: ignore[arg-type]
    except Exception:
        return None
    return first if is_comparable else None


def are_probe_outputs_close(
    descriptor_class: type, stored: Array | None, current: Array | None
) -> bool:
    """Return whether two outputs for the probe cloud agree within tolerance, or either is None."""
    if stored is None or current is None:
        return True
    tolerance = _NETWORK_TOLERANCE if has(descriptor_class, SeesImages) else _TOLERANCE
    return stored.shape == current.shape and bool(
        np.linalg.norm(stored - current) <= tolerance * np.linalg.norm(stored)
    )


@functools.cache
def create_probe_cloud() -> Cloud:
    """Return the fixed cloud: an asymmetric, striped dome, 0.8 m in front of the sensor."""
    radius = np.sqrt(np.linspace(0, 0.95, _POINT_COUNT))
    angle = np.arange(_POINT_COUNT) * _GOLDEN_ANGLE
    x = radius * np.cos(angle)
    y = radius * np.sin(angle)
    points = [
        0.07 * (x + 0.2 * x * x),
        0.04 * (y + 0.3 * y * y),
        0.8 - 0.03 * np.sqrt(1 - radius**2),
    ]
    colors = [128 + 100 * x, 128 + 100 * np.sign(np.sin(9 * y)), 200 * radius]
    return Cloud(
        points=np.column_stack(points).astype(np.float32),
        colors=np.column_stack(colors).astype(np.uint8),
        up=np.array([0.0, -0.6, -0.8]),
    )
