"""GOOD, the Global Orthographic Object Descriptor (Kasaei, Tomé, Seabra Lopes, Oliveira, 2016)."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from annotated_types import Interval

from orec_sim.contracts import Array, Cloud, Kind
from orec_sim.contracts.base_classes import DescriptorBase
from orec_sim.features.principal_axes import compute_principal_coordinates
from orec_sim.utils.jit import kernel

_MARGIN = 0.02  # metres added to the side of the projection square


@dataclass(frozen=True)
class Good(DescriptorBase):
    """Point counts on three orthographic projections in the object's own coordinates."""

    bins: Annotated[int, Interval(ge=2, le=200)] = 15
    kind: ClassVar[Kind] = "histogram"
    is_quick: ClassVar[bool] = True

    def describe(self, cloud: Cloud) -> Array:
        """Return the (3 × bins²,) histogram."""
        xyz, _ = compute_principal_coordinates(cloud.points)
        return compute_projection_histogram(xyz, float(np.ptp(xyz, axis=1).max()), self.bins)


@kernel
def compute_projection_histogram(xyz: Array, extent: float, bins: int) -> Array:
    """Concatenate the YZ, XZ and XY grids: highest entropy first, then by ascending variance.

    Args:
        xyz: (3, n) coordinates along the principal axes, in metres.
        extent: The object's largest extent along those axes, in metres.
        bins: The bin count along each side of a grid.
    """
    bins_per_metre = np.float32(bins / (extent + _MARGIN))
    center = np.float32(bins / 2)
    # Cells 0 and bins + 1 collect the points outside the square. As in the author's code, positions
    # round towards zero, so points less than one bin below the square count as inside.
    side = np.uint32(bins + 2)
    cells = np.empty(xyz.shape, np.uint32)
    for axis in range(3):
        for i in range(xyz.shape[1]):
            cells[axis, i] = min(max(int(xyz[axis, i] * bins_per_metre + center), -1), bins) + 1
    counts = np.zeros((3, side * side), np.int32)
    for i in range(xyz.shape[1]):
        x = cells[0, i]
        y = cells[1, i]
        z = cells[2, i]
        counts[0, y * side + z] += 1
        counts[1, x * side + z] += 1
        counts[2, x * side + y] += 1

    grids = np.empty((3, bins * bins))
    entropy = np.zeros(3)
    variance = np.zeros(3)
    for plane in range(3):
        inner_counts = counts[plane].reshape(side, side)[1:-1, 1:-1].flatten()
        total = max(inner_counts.sum(), 1)
        mean = 0.0
        for index in range(len(inner_counts)):
            probability = inner_counts[index] / total
            grids[plane, index] = probability
            if probability > 0:
                entropy[plane] -= probability * np.log(probability)
                mean += probability * index
                variance[plane] += probability * index * index
        variance[plane] -= mean * mean

    first = entropy.argmax()
    second = 1 if first == 0 else 0
    third = 1 if first == 2 else 2
    if variance[third] < variance[second]:
        second, third = third, second
    histogram = np.concatenate((grids[first], grids[second], grids[third]))
    return (histogram / histogram.sum()).astype(np.float32)
