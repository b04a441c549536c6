"""Histograms over sampled pairs of surface points, at metric scale.

They follow the surflet-pair relations of Wahl, Hillenbrand and Hirzinger (2003). Unlike ESF, they
are sensitive to scale and to the sign of the surface's curvature.
"""

import math
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from annotated_types import Interval

from orec_sim.contracts import Array, Cloud, Kind
from orec_sim.contracts.base_classes import DescriptorBase
from orec_sim.features.descriptors.histograms import compute_soft_histogram, sample_index_pairs
from orec_sim.features.descriptors.normals import Radius
from orec_sim.features.descriptors.surface_samples import (
    DEFAULT_RADIUS,
    DEFAULT_RESOLUTION,
    Resolution,
    sample_surface,
    share_samples,
)
from orec_sim.utils.jit import kernel

_BINS = (8, 7, 7)
# The range of the logarithmic length bins, in metres.
_MIN_LENGTH = 0.01
_MAX_LENGTH = 0.3


@dataclass(frozen=True)
class Pairs(DescriptorBase):
    """Pairs of points by their distance in metres and by how the surface bends between them."""

    radius: Radius = DEFAULT_RADIUS  # of the neighborhood for normal estimation, in metres
    samples: Annotated[int, Interval(ge=10, le=10_000_000)] = 8000
    resolution: Resolution = DEFAULT_RESOLUTION  # the number of surface samples along `radius`
    kind: ClassVar[Kind] = "histogram"
    is_quick: ClassVar[bool] = True

    def describe(self, cloud: Cloud) -> Array:
        """Return the (784,) concatenation of two joint histograms."""
        xyz, normals = samples = sample_surface(cloud, self.radius, self.resolution)
        share_samples(cloud, self.radius, self.resolution, samples)
        relations = _compute_relations(xyz, normals, sample_index_pairs(xyz.shape[1], self.samples))
        relations[:, 0] = np.log(relations[0, 0]) * (1 / math.log(_MAX_LENGTH / _MIN_LENGTH))
        return (
            np.concatenate([compute_soft_histogram(positions, _BINS) for positions in relations])
            / 2
        )


@kernel
def _compute_relations(xyz: Array, normals: Array, pairs: Array) -> Array:
    """Return (2, 3, n): (length, min tilt, max tilt) and (unset, mean tilt, angle).

    A length is a multiple of `_MIN_LENGTH`, and the other values are from 0 to 1.
    """
    count = pairs.shape[1]
    products = np.empty((4, count), np.float32)
    for i in range(count):  # Only this loop needs scalar loads.
        a = pairs[0, i]
        b = pairs[1, i]
        x = xyz[0, b] - xyz[0, a]
        y = xyz[1, b] - xyz[1, a]
        z = xyz[2, b] - xyz[2, a]
        ax, ay, az = normals[0, a], normals[1, a], normals[2, a]
        bx, by, bz = normals[0, b], normals[1, b], normals[2, b]
        products[0, i] = x * x + y * y + z * z
        products[1, i] = ax * x + ay * y + az * z
        products[2, i] = bx * x + by * y + bz * z
        products[3, i] = ax * bx + ay * by + az * bz
    relations = np.empty((2, 3, count), np.float32)
    half = np.float32(0.5)
    for i in range(count):
        length = max(np.sqrt(products[0, i]), np.float32(1e-9))
        # Each normal's tilt away from the other point exceeds 0.5 where the surface is convex.
        tilt_a = half - products[1, i] * (half / length)
        tilt_b = half + products[2, i] * (half / length)
        relations[0, 0, i] = length * np.float32(1 / _MIN_LENGTH)
        relations[0, 1, i] = min(tilt_a, tilt_b)
        relations[0, 2, i] = max(tilt_a, tilt_b)
    for i in range(count):
        relations[1, 1, i] = (relations[0, 1, i] + relations[0, 2, i]) * half
        relations[1, 2, i] = np.sqrt(max(half - half * products[3, i], np.float32(0)))
    return relations
