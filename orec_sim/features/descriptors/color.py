"""Color descriptors: an object's color distribution and its spatial layout. Both need RGB."""

import math
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from annotated_types import Interval

from orec_sim.contracts import Array, Cloud, Kind
from orec_sim.contracts.base_classes import DescriptorBase
from orec_sim.features.descriptors.histograms import compute_soft_histogram, sample_index_pairs
from orec_sim.utils.jit import kernel

_BinCount = Annotated[int, Interval(ge=2, le=64)]
_INTENSITY_OFFSET = 30  # added to r + g + b, so that noise in black pixels gives no chromaticity
_MIN_DISTANCE = 0.005  # metres
_DISTANCE_RATIO = 50  # the logarithmic distance bins span this multiple of _MIN_DISTANCE
_PATTERN_BINS = (6, 6, 6)


@dataclass(frozen=True)
class Color(DescriptorBase):
    """A histogram of red against green, yellow against blue, and brightness."""

    bins: _BinCount = 13  # along each of the two chromaticity axes, which ignore light intensity
    shades: _BinCount = 5
    kind: ClassVar[Kind] = "histogram"
    is_quick: ClassVar[bool] = True
    takes_images: ClassVar[bool] = True

    def describe(self, cloud: Cloud) -> Array | None:
        """Return the (bins² × shades,) histogram, or None if the cloud has no colors."""
        colors = cloud.colors if cloud.image is None else _crop_center(cloud.image)
        if colors is None:
            return None
        return compute_soft_histogram(
            _to_opponent_colors(colors.ravel()), (self.bins, self.bins, self.shades)
        )


@dataclass(frozen=True)
class Pattern(DescriptorBase):
    """Pairs of points by distance and contrast: plain, striped or printed, whatever the colours."""

    samples: Annotated[int, Interval(ge=10, le=10_000_000)] = 6000
    kind: ClassVar[Kind] = "histogram"
    is_quick: ClassVar[bool] = True

    def describe(self, cloud: Cloud) -> Array | None:
        """Return the (216,) histogram, or None if the cloud has no colors."""
        if cloud.colors is None:
            return None
        pairs = sample_index_pairs(len(cloud.points), self.samples)
        points = np.ascontiguousarray(cloud.points, np.float32)
        contrasts = _compute_contrasts(points, _to_opponent_colors(cloud.colors.ravel()), pairs)
        contrasts[0] = np.log(contrasts[0]) * (1 / math.log(_DISTANCE_RATIO))
        return compute_soft_histogram(contrasts, _PATTERN_BINS)


def _crop_center(image: Array) -> Array:
    """Return the middle half of each side of `image`, which shows the object and little else."""
    height, width = image.shape[:2]
    return image[height // 4 : height - height // 4, width // 4 : width - width // 4].copy()


@kernel
def _to_opponent_colors(channels: Array) -> Array:
    """Convert (3n,) uint8 RGB to (3, n) red-green, yellow-blue and brightness, about 0 to 1."""
    opponent = np.empty((3, len(channels) // 3), np.float32)
    half = np.float32(0.5)
    for i in range(opponent.shape[1]):
        red = np.float32(channels[3 * i])
        green = np.float32(channels[3 * i + 1])
        blue = np.float32(channels[3 * i + 2])
        scale = np.float32(1) / (red + green + blue + np.float32(_INTENSITY_OFFSET))
        opponent[0, i] = half + np.float32(0.7) * (red - green) * scale
        opponent[1, i] = half + np.float32(0.45) * (red + green - blue - blue) * scale
        opponent[2, i] = np.sqrt(max(red, green, blue) / np.float32(255))  # A perceptual gamma.
    return opponent


@kernel
def _compute_contrasts(points: Array, colors: Array, pairs: Array) -> Array:
    """Return (3, n): 1 + distance / `_MIN_DISTANCE`, brightness contrast and chromatic contrast."""
    count = pairs.shape[1]
    contrasts = np.empty((3, count), np.float32)
    for i in range(count):  # Only this loop needs scalar loads.
        a = pairs[0, i]
        b = pairs[1, i]
        dx = points[a, 0] - points[b, 0]
        dy = points[a, 1] - points[b, 1]
        dz = points[a, 2] - points[b, 2]
        red_green = colors[0, a] - colors[0, b]
        yellow_blue = colors[1, a] - colors[1, b]
        contrasts[0, i] = dx * dx + dy * dy + dz * dz
        contrasts[1, i] = colors[2, a] - colors[2, b]
        contrasts[2, i] = red_green * red_green + yellow_blue * yellow_blue
    for i in range(count):
        contrasts[0, i] = np.sqrt(contrasts[0, i]) * np.float32(1 / _MIN_DISTANCE) + np.float32(1)
        contrasts[1, i] = np.sqrt(abs(contrasts[1, i]))
        contrasts[2, i] = np.sqrt(np.sqrt(contrasts[2, i]))
    return contrasts
