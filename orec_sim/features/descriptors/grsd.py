"""GRSD, the Global Radius-based Surface Descriptor (Marton and others, 2010), as PCL defines it."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from orec_sim.clouds.geometry.voxels import X_STRIDE, Y_STRIDE, voxelize
from orec_sim.contracts import Array, Cloud, Kind
from orec_sim.contracts.base_classes import DescriptorBase
from orec_sim.features.descriptors.normals import Radius, estimate_normals
from orec_sim.utils.jit import Float, Int, inline, kernel

_CLASS_COUNT = 6
_NOISE, _PLANE, _CYLINDER, _SPHERE, _EDGE, _EMPTY = range(_CLASS_COUNT)
_RING_COUNT = 5  # distance bins, over each of which the angles between normals are collected
_REFERENCE_COUNT = 8  # points nearest to a voxel's centroid, whose classifications are averaged
_MAX_RADIUS = 0.2  # metres; larger radii of curvature are clipped


@dataclass(frozen=True)
class Grsd(DescriptorBase):
    """How often voxels of plane, cylinder, sphere, edge, noise and empty space lie side by side."""

    radius: Radius = 0.03  # of the neighborhood for normal estimation, in metres
    voxel: Radius = 0.05  # the voxel width and the radius for surface classification, in metres
    kind: ClassVar[Kind] = "histogram"
    is_quick: ClassVar[bool] = True

    def describe(self, cloud: Cloud) -> Array:
        """Return the (21,) histogram. Normals are unsigned, so the viewpoint does not affect it."""
        xyz, normals = estimate_normals(cloud.points, self.radius, np.zeros(3))
        order, xyz, starts, keys, centroids = voxelize(np.ascontiguousarray(xyz.T), self.voxel)
        normals = normals.take(order, axis=1)
        class_weights = _classify_voxels(xyz, normals, starts, keys, centroids, self.voxel)
        return _count_transitions(keys, class_weights)


@kernel
def _classify_voxels(
    xyz: Array, normals: Array, starts: Array, keys: Array, centroids: Array, radius: Float
) -> Array:
    """Return the (voxels, 6) weight of each surface class in each voxel.

    PCL classifies a voxel by the normal of one arbitrary point near its centroid, so its result
    depends on the point order. Averaging over the nearest few points removes that noise.
    """
    class_weights = np.zeros((len(keys), _CLASS_COUNT))
    ring_normals = np.empty((_RING_COUNT, 3, xyz.shape[1]), np.float32)
    ring_sizes = np.empty(_RING_COUNT, np.uint64)
    max_cosines = np.empty(_RING_COUNT)
    min_cosines = np.empty(_RING_COUNT)
    references = np.empty(_REFERENCE_COUNT, np.int64)
    reference_distances = np.empty(_REFERENCE_COUNT)  # Squared, and ascending.
    for voxel in range(len(keys)):
        cx, cy, cz = centroids[voxel]
        ring_sizes[:] = 0
        reference_distances[:] = np.inf
        for slab in range(-1, 2):
            column_key = (keys[voxel] // Y_STRIDE) * Y_STRIDE + slab * X_STRIDE
            start = starts[np.searchsorted(keys, column_key - Y_STRIDE)]
            stop = starts[np.searchsorted(keys, column_key + 2 * Y_STRIDE)]
            for i in range(np.uint64(start), np.uint64(stop)):
                dx = xyz[0, i] - cx
                dy = xyz[1, i] - cy
                dz = xyz[2, i] - cz
                squared_distance = dx * dx + dy * dy + dz * dz
                if squared_distance >= radius * radius:
                    continue
                normal = (normals[0, i], normals[1, i], normals[2, i])
                if normal[0] != 0 or normal[1] != 0 or normal[2] != 0:
                    ring_position = np.sqrt(squared_distance) * (_RING_COUNT / radius)
                    ring = np.uint64(min(int(ring_position), _RING_COUNT - 1))
                    for axis in range(3):
                        ring_normals[ring, axis, ring_sizes[ring]] = normal[axis]
                    ring_sizes[ring] += np.uint64(1)
                    if squared_distance < reference_distances[-1]:
                        _insert_sorted(references, reference_distances, i, squared_distance)

        reference_count = min(int(ring_sizes.sum()), _REFERENCE_COUNT)
        if reference_count < 2:
            class_weights[voxel, _NOISE] = 1
            continue
        for reference in references[:reference_count]:
            for j in range(_RING_COUNT):
                min_cosines[j], max_cosines[j] = _compute_cosine_range(
                    ring_normals[j], np.int64(ring_sizes[j]), normals[:, reference]
                )
            max_cosines[0] = 1
            surface_class = _classify_surface(max_cosines, min_cosines, radius)
            class_weights[voxel, surface_class] += 1 / reference_count
    return class_weights


@inline
def _insert_sorted(indices: Array, values: Array, index: Int, value: Float) -> None:
    """Insert into the ascending `values` and the parallel `indices`, dropping the last entry."""
    position = len(values) - 1
    while position and values[position - 1] > value:
        indices[position] = indices[position - 1]
        values[position] = values[position - 1]
        position -= 1
    indices[position] = index
    values[position] = value


@inline
def _compute_cosine_range(normals: Array, count: Int, reference: Array) -> tuple[Float, Float]:
    """Return the minimum and maximum |cos|, or (1, 1) for no normals, which the fit ignores."""
    x, y, z = reference
    # Non-negative floats have the same order as their bit patterns, and integer minima vectorize.
    one_bits = np.float32(1).view(np.int32)
    min_bits = one_bits
    max_bits = np.int32(0 if count else one_bits)
    for i in range(count):
        cosine = np.float32(abs(normals[0, i] * x + normals[1, i] * y + normals[2, i] * z))
        bits = cosine.view(np.int32)
        min_bits = min(min_bits, bits)
        max_bits = max(max_bits, bits)
    return np.int32(min_bits).view(np.float32), np.int32(max_bits).view(np.float32)


@inline
def _classify_surface(max_cosines: Array, min_cosines: Array, radius: Float) -> Int:
    """Classify a surface by its two radii of curvature, with PCL's thresholds in metres."""
    min_angle_radius = 1.1 * _fit_radius(max_cosines, radius)
    max_angle_radius = 0.9 * _fit_radius(min_cosines, radius)
    min_radius = min(min_angle_radius, max_angle_radius)
    max_radius = max(min_angle_radius, max_angle_radius)
    if min_radius > 0.1:
        return _PLANE
    if max_radius > 0.175:
        return _CYLINDER
    if min_radius < 0.015:
        return _NOISE
    return _SPHERE if max_radius - min_radius < 0.05 else _EDGE


@inline
def _fit_radius(cosines: Array, search_radius: Float) -> Float:
    """Fit distance = r · angle over the rings by least squares, and return r."""
    product_sum = square_sum = 0.0
    for ring, cosine in enumerate(cosines):
        if cosine < 1:
            angle = np.arccos(cosine)
            product_sum += angle * (ring + 0.5) * search_radius / _RING_COUNT
            square_sum += angle * angle
    return min(product_sum / square_sum, _MAX_RADIUS) if square_sum else _MAX_RADIUS


@kernel
def _count_transitions(keys: Array, class_weights: Array) -> Array:
    """Return the normalized histogram of the unordered class pairs of adjacent voxels."""
    counts = np.zeros((_CLASS_COUNT, _CLASS_COUNT))
    for voxel, key in enumerate(keys):
        neighbor_weights = np.zeros(_CLASS_COUNT)
        for i in range(27):
            neighbor_key = key + (i // 9 - 1) * X_STRIDE + (i // 3 % 3 - 1) * Y_STRIDE + i % 3 - 1
            if neighbor_key != key:
                neighbor = min(np.searchsorted(keys, neighbor_key), len(keys) - 1)
                if keys[neighbor] == neighbor_key:
                    neighbor_weights += class_weights[neighbor]
                else:
                    neighbor_weights[_EMPTY] += 1
        counts += class_weights[voxel].reshape(-1, 1) * neighbor_weights
    histogram = np.array(
        [counts[a, b] + counts[b, a] for a in range(_CLASS_COUNT) for b in range(a, _CLASS_COUNT)]
    )
    return (histogram / histogram.sum()).astype(np.float32)
