"""Signatures that identify a view whatever its file format, precision and order of points."""

import itertools
import math
from collections import defaultdict
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import xxhash

from orec_sim.contracts import Array

TOLERANCE = 6e-5  # metres: the rounding error of text with four decimals
_COLOR_TOLERANCE = 1.0  # of the mean colour, from 0 to 255
_QUANTILES = np.linspace(0, 1, 64)
# Oblique, so that pixel grids give no ties. Each row has an L1 norm of 1, so a quantile moves by
# no more than the largest rounding error of a coordinate.
_DIRECTIONS = np.array(
    [[0.61, 0.23, 0.16], [-0.19, 0.67, 0.14], [0.17, -0.12, 0.71], [0.37, -0.34, -0.29]]
)


class ViewSignature(NamedTuple):
    """Two views are identical if their keys are equal and their values are within `TOLERANCE`.

    Attributes:
        key: Must be equal, such as the number of points.
        values: (n,) values that rounding may have changed.
        mean_color: (3,) RGB. It is compared only if both views have one.
    """

    key: Hashable
    values: Array
    mean_color: Array | None = None


def compute_cloud_signature(
    points: Array, colors: Array | None, width: float | None = None
) -> ViewSignature:
    """Compute the signature of a cloud from the quantiles of its projections.

    Args:
        points: (n, 3) in metres. Non-finite points and points at the origin are ignored.
        colors: (n, 3) uint8, or None.
        width: If given, the cloud is first centred and fitted into a sphere of this diameter.

    Raises:
        ValueError: The cloud has no valid points.
    """
    coordinates = np.array(points.T, float, order="C")
    is_valid = np.isfinite(coordinates).all(axis=0) & coordinates.any(axis=0)
    if not is_valid.any():
        raise ValueError("it has no valid points")
    if not is_valid.all():
        coordinates = coordinates[:, is_valid]
        colors = None if colors is None else colors[is_valid]
    if width:
        coordinates -= coordinates.mean(axis=1, keepdims=True)
        coordinates *= width / 2 / (np.square(coordinates).sum(axis=0).max() ** 0.5 or 1)
    point_count = coordinates.shape[1]
    projections = np.sort(_DIRECTIONS @ coordinates)
    return ViewSignature(
        key=point_count,
        values=projections[:, (_QUANTILES * (point_count - 1)).astype(int)].ravel(),
        mean_color=None if colors is None else np.ones(point_count) @ colors / point_count,
    )


def compute_image_signature(image: Array) -> ViewSignature:
    """Compute the signature of an (H, W, 3) image, which matches only the same pixels."""
    return ViewSignature(key=xxhash.xxh3_64_hexdigest(image.tobytes()), values=np.zeros(4))


def compute_feature_signature(features: Array) -> ViewSignature:
    """Compute the signature of a feature vector, which must be equal in single precision."""
    values = np.asarray(features, np.float32) + np.float32(0)  # turns -0 into 0
    return ViewSignature(key=xxhash.xxh3_128_digest(values.tobytes()), values=np.zeros(1))


def measure_median_offset(first: ViewSignature, second: ViewSignature) -> float:
    """Return roughly how far apart the clouds of two signatures lie, in metres.

    An image has no position, so its offset is infinite.
    """
    if isinstance(first.key, str) or isinstance(second.key, str):
        return math.inf
    medians = slice(len(_QUANTILES) // 2, None, len(_QUANTILES))
    return float(np.abs(first.values[medians] - second.values[medians]).max())


class SignatureIndex[Item]:
    """Finds the items with a matching signature in constant time, by spatial hashing."""

    def __init__(self) -> None:
        self._cells: defaultdict[Hashable, list[tuple[ViewSignature, Item]]] = defaultdict(list)

    def add(self, signature: ViewSignature, item: Item) -> None:
        """Store `item` under `signature`."""
        cell = tuple(map(math.floor, _get_grid_position(signature)))
        self._cells[signature.key, cell].append((signature, item))

    def find_matches(self, signature: ViewSignature) -> list[Item]:
        """Return the stored items whose signatures match `signature`."""
        neighbor_cells = [
            (math.floor(coordinate - 0.5), math.floor(coordinate + 0.5))
            for coordinate in _get_grid_position(signature)
        ]
        return [
            item
            for cell in itertools.product(*neighbor_cells)
            for stored, item in self._cells.get((signature.key, cell), ())
            if _is_match(stored, signature)
        ]


def _get_grid_position(signature: ViewSignature) -> list[float]:
    """Return up to three of the values, in cells that are twice as wide as the tolerance."""
    values = signature.values[:: len(signature.values) // 3 + 1]
    return list((values.clip(-1e30, 1e30) / (2 * TOLERANCE)).tolist())


def _is_match(first: ViewSignature, second: ViewSignature) -> bool:
    if np.abs(first.values - second.values).max() > TOLERANCE:
        return False
    if first.mean_color is None or second.mean_color is None:
        return True
    return bool(np.abs(first.mean_color - second.mean_color).max() <= _COLOR_TOLERANCE)
