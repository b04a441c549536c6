"""Surface directions in a grid that stands on the vertical."""

import cmath
import functools
import math
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
from numpy import float32 as f32

from orec_sim.clouds.preprocessing.sensor_pose import compute_view_axes
from orec_sim.contracts import Array, Cloud, Kind
from orec_sim.contracts.base_classes import DescriptorBase
from orec_sim.contracts.data_sets import DataFindings, DataSummary
from orec_sim.features.descriptors.surface_samples import (
    DEFAULT_RADIUS,
    DEFAULT_RESOLUTION,
    Resolution,
    SurfaceSamples,
    sample_surface,
    take_samples,
)
from orec_sim.utils.jit import kernel
from orec_sim.utils.simd import LANE_COUNT, load, store

_BINS = (6, 4, 8)  # along the object's length, its width and the vertical
_GRID_FILL = 0.9  # the fraction of the grid that the longest side spans
# Unsigned directions: x, y, x + y, x - y, x + z, x - z, y + z, y - z, and then z.
_DIRECTIONS = np.array(
    [[1, 0, 1, 1, 1, 1, 0, 0], [0, 1, 1, -1, 0, 0, 1, 1], [0, 0, 0, 0, 1, -1, 1, -1]], f32
)
_DIRECTIONS /= np.linalg.norm(_DIRECTIONS, axis=0)
_DIRECTION_COUNT = LANE_COUNT + 1
# The index of each direction's mirror image.
_MIRROR_X = [0, 1, 3, 2, 5, 4, 6, 7, 8]
_MIRROR_Y = [0, 1, 3, 2, 4, 5, 7, 6, 8]
_MIN_WEIGHT = f32(1e-12)  # avoids subnormals, and spreads a point without a normal evenly
_MIN_SPARSE_FRACTION = 0.9  # of a cloud's points, which have a voxel each
_SPARSE_RADIUS_FRACTION = 0.1  # of the longest side
_MIN_SHAPE_COUNT = 16  # from which the vertical is detected
_MIN_BASE_RATIO = 1.15


@dataclass(frozen=True)
class Upright(DescriptorBase):
    """Surface directions in an upright grid, whatever the turn about the vertical.

    Attributes:
        axis: The vertical of whole shapes, if that is not z. A study detects it in its data set.
        resolution: The number of surface samples along the radius of a normal's neighborhood.
            If `pairs` has the same, both use one set of samples.
    """

    axis: Literal["x", "y", "z"] | None = None
    resolution: Resolution = DEFAULT_RESOLUTION
    kind: ClassVar[Kind] = "histogram"
    is_quick: ClassVar[bool] = True

    def describe(self, cloud: Cloud) -> Array | None:
        """Return the (864,) histogram, or None if the cloud's vertical is unknown.

        Its halves are the minimum and the maximum over the grid's four horizontal mirror images.
        """
        is_whole_shape = cloud.up is not None and cloud.inside is not None
        up = np.eye(3)["xyz".index(self.axis)] if self.axis and is_whole_shape else cloud.up
        if up is None:
            return None
        samples = _sample_surface(cloud, self.resolution)
        axes = compute_view_axes(up).astype(f32)
        angle = _compute_heading(axes @ samples.xyz, axes @ samples.normals)
        cosine, sine = math.cos(angle), math.sin(angle)
        axes[:2] = np.array([[cosine, sine], [-sine, cosine]]) @ axes[:2]
        cells = _convert_to_cells(axes @ samples.xyz)
        grid = _fill_grid(cells, axes @ samples.normals, _DIRECTIONS)
        quarters = grid.take(_get_quarter_indices())
        histogram = np.concatenate([quarters.min(axis=0), quarters.max(axis=0)])
        return histogram / histogram.sum()

    def inspect_data(self, data: DataSummary) -> DataFindings:
        """Set `axis` to y if the whole shapes of `data` stand on that axis, as many copies do."""
        shapes = [] if self.axis else data.sample_whole_shapes()
        if len(shapes) < _MIN_SHAPE_COUNT:
            return DataFindings()
        _, y_area, z_area = np.mean([_measure_bases(shape.points) for shape in shapes], axis=0)
        if y_area <= _MIN_BASE_RATIO * z_area:
            return DataFindings()
        return DataFindings({"axis": "y"}, ["The shapes stand on their y axis, so that is up."])


def _measure_bases(points: Array) -> Array:
    """Return for each axis the fraction of the cross-section that the lowest points span."""
    positions = (points - points.min(axis=0)) / np.ptp(points, axis=0).clip(1e-9)
    spans = np.array([np.ptp(positions[heights <= 0.03], axis=0) for heights in positions.T])
    np.fill_diagonal(spans, 1)
    return spans.prod(axis=1)


def _sample_surface(cloud: Cloud, resolution: float) -> SurfaceSamples:
    """Sample the surface, with a wider neighborhood if the default one has too few points."""
    samples = take_samples(cloud, DEFAULT_RADIUS, resolution)
    if samples.xyz.shape[1] > _MIN_SPARSE_FRACTION * len(cloud.points):
        radius = _SPARSE_RADIUS_FRACTION * float(np.ptp(samples.xyz, axis=1).max())
        if radius > DEFAULT_RADIUS:
            return sample_surface(cloud, radius, resolution)
    return samples


@functools.cache
def _get_quarter_indices() -> Array:
    """Return (4, m) flat indices: one quarter of the grid in each of its four mirror images."""
    shape = (*_BINS, _DIRECTION_COUNT)
    grid = np.arange(math.prod(shape)).reshape(shape)
    halves = np.array([grid, grid[::-1][..., _MIRROR_X]])[:, : _BINS[0] // 2]
    quarters = np.concatenate([halves, halves[:, :, ::-1][..., _MIRROR_Y]])
    return quarters[:, :, : _BINS[1] // 2].reshape(4, -1)


@kernel
def _convert_to_cells(xyz: Array) -> Array:
    """Centre and scale (3, n) points in place, so that the unit of each axis is one bin."""
    centres = np.empty(3, f32)
    extents = np.empty(3, f32)
    for axis in range(3):
        lower = upper = xyz[axis, 0]
        for i in range(xyz.shape[1]):
            lower = lower if lower < xyz[axis, i] else xyz[axis, i]
            upper = upper if upper > xyz[axis, i] else xyz[axis, i]
        centres[axis] = (lower + upper) / 2
        extents[axis] = upper - lower + 1e-3
    for axis in range(3):
        span = _BINS[axis] - 1
        # The geometric mean keeps half of the proportions, and still resolves a flat object.
        mean_extent = np.sqrt(extents[axis] * max(extents[0], extents[1], extents[2]))
        scale = f32(_GRID_FILL * span / mean_extent)
        centre = centres[axis]
        for i in range(xyz.shape[1]):
            xyz[axis, i] = (xyz[axis, i] - centre) * scale + f32(span / 2)
    return xyz


@kernel
def _compute_heading(xyz: Array, normals: Array) -> float:
    """Return the angle in radians of an object's length, from (3, n) points and normals.

    Vertical faces give it modulo a right angle, and the principal axis modulo a straight one.
    """
    count = xyz.shape[1]
    mean_x = xyz[0].sum() / count
    mean_y = xyz[1].sum() / count
    faces = 0j
    elongation = 0j
    spread = 1e-20
    for i in range(count):
        normal = complex(normals[0, i], normals[1, i])
        offset = complex(xyz[0, i] - mean_x, xyz[1, i] - mean_y)
        faces += normal * normal * normal * normal
        elongation += offset * offset
        spread += offset.real**2 + offset.imag**2
    elongation /= spread
    angle = cmath.phase(faces / count + elongation * elongation) / 4
    return angle if (elongation * cmath.exp(-2j * angle)).real >= 0 else angle + np.pi / 2


@kernel
def _fill_grid(positions: Array, normals: Array, directions: Array) -> Array:
    """Return (*_BINS, _DIRECTION_COUNT) trilinear sums, for (3, n) `positions` and `normals`."""
    count = positions.shape[1]
    cells = np.zeros(count, np.int32)
    fractions = np.empty((3, count), f32)
    for axis in range(3):
        for i in range(count):
            position = positions[axis, i]
            index = min(max(int(position), 0), _BINS[axis] - 2)
            fractions[axis, i] = position - f32(index)
            cells[i] = cells[i] * _BINS[axis] + index
    cell_count = _BINS[0] * _BINS[1] * _BINS[2]
    sums = np.zeros((cell_count, LANE_COUNT), f32)
    vertical_sums = np.zeros(cell_count, f32)
    weights = np.empty(LANE_COUNT, f32)
    for i in range(count):
        cosines = (
            load(directions, 0) * normals[0, i]
            + load(directions, LANE_COUNT) * normals[1, i]
            + load(directions, 2 * LANE_COUNT) * normals[2, i]
        )
        vertical = normals[2, i]
        for _ in range(4):  # the 16th power
            cosines = cosines * cosines + _MIN_WEIGHT
            vertical = vertical * vertical + _MIN_WEIGHT
        store(weights, 0, cosines)
        inverse_total = f32(1) / (weights.sum() + vertical)
        for corner in range(8):
            weight = inverse_total
            step = 0
            for axis in range(3):
                is_upper = corner >> axis & 1
                weight *= fractions[axis, i] if is_upper else f32(1) - fractions[axis, i]
                step = step * _BINS[axis] + is_upper
            cell = cells[i] + step
            store(sums, cell * LANE_COUNT, load(sums, cell * LANE_COUNT) + cosines * weight)
            vertical_sums[cell] += vertical * weight
    grid = np.empty((cell_count, _DIRECTION_COUNT), f32)
    for cell in range(cell_count):
        for lane in range(LANE_COUNT):
            grid[cell, lane] = sums[cell, lane]
        grid[cell, LANE_COUNT] = vertical_sums[cell]
    return grid.reshape((*_BINS, _DIRECTION_COUNT))
