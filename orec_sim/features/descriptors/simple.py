"""Basic features: an object's extents, its raw points, and a data set's precomputed vectors."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from orec_sim.contracts import Array, Cloud, Kind
from orec_sim.contracts.base_classes import DescriptorBase
from orec_sim.errors import OrecError
from orec_sim.features.principal_axes import compute_principal_coordinates

_TRIM_FRACTION = 0.01  # of the points, ignored at each end of an axis


@dataclass(frozen=True)
class Size(DescriptorBase):
    """The extents along the three principal axes, in metres, without outliers."""

    kind: ClassVar[Kind] = "magnitudes"
    is_quick: ClassVar[bool] = True

    def describe(self, cloud: Cloud) -> Array:
        """Return the (3,) extents in metres, in the order of the principal axes."""
        sorted_xyz = np.sort(compute_principal_coordinates(cloud.points)[0], axis=1)
        trim_count = int(_TRIM_FRACTION * len(cloud.points))
        return sorted_xyz[:, -1 - trim_count] - sorted_xyz[:, trim_count]


@dataclass(frozen=True)
class Points(DescriptorBase):
    """The points themselves, as (n, 3), or as (n, 6) with colours from 0 to 1."""

    kind: ClassVar[Kind] = "raw"
    is_quick: ClassVar[bool] = True

    def describe(self, cloud: Cloud) -> Array:
        """Return the points in metres, followed by their colors if the cloud has any."""
        if cloud.colors is None:
            return cloud.points
        return np.hstack([cloud.points, cloud.colors / np.float32(255)])


@dataclass(frozen=True)
class Given(DescriptorBase):
    """The features that a data set holds, which were computed elsewhere."""

    kind: Literal["histogram", "magnitudes", "signed"] = "signed"
    is_quick: ClassVar[bool] = True

    def describe(self, cloud: Cloud) -> Array:
        """Raise `OrecError`, since only a data set can supply these features."""
        raise OrecError("given features come with a data set, and cannot be computed from a cloud")
