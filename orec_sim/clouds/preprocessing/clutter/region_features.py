"""The inputs of the networks that merge and classify regions.

Changing any of them requires new weights, from `python -m benchmarks.segmentation.training`.
"""

from typing import NamedTuple

import numpy as np

from orec_sim.clouds.preprocessing.clutter import patch_relations as channels
from orec_sim.clouds.preprocessing.clutter.regions import DIRECTION_COUNT, Regions
from orec_sim.contracts import Array

# Lengths in metres.
_MAX_CANDIDATE_GAP = 0.05
_MAX_CANDIDATE_PLANAR_GAP = 0.02
_MIN_LENGTH = 0.002  # added before taking a logarithm
_MIN_CONTINUATION = 0.2  # the fraction of samples that makes distant regions candidates


class FrameContext(NamedTuple):
    """What all regions of a frame share."""

    cell_size: float  # metres
    clearance: float  # metres; lower points were removed with the support
    has_colors: bool
    elevation_sine: float  # of the sensor, seen from the points
    is_plain_cluster: Array  # (clusters,) whether a footprint looks like objects on the support


class Features(NamedTuple):
    """The features of m regions, and of the k pairs of them that may belong together."""

    regions: Array  # (m, region features) float32
    pairs: Array  # (k, pair features) float32
    larger: Array  # (k,) index of each pair's larger region
    smaller: Array  # (k,)
    sizes: Array  # (m, 3) metres along each region's principal axes, the shortest first


class _Shapes(NamedTuple):
    """The fitted geometry of n regions or unions."""

    features: Array  # (n, shape features)
    sizes: Array  # (n, 3) of a box with the same variances
    moments: Array  # (n, terms, terms) means
    plane: Array  # (n, 4) coefficients of 1, u, v and height, with a unit normal
    wall: Array  # (n, 6) coefficients of the first terms, for a vertical surface of revolution
    radii: Array  # (n,) RMS distances from that surface's axis


def compute_features(regions: Regions, context: FrameContext) -> Features:
    """Describe each region, and each pair that is adjacent, close or continues one surface."""
    counts = regions.cell_counts
    a, b = _find_candidate_pairs(regions)
    indices = np.arange(len(counts))

    def append_unions(values: Array) -> Array:
        return np.concatenate([values, values[a] + values[b]])

    def sum_internal(matrix: Array) -> Array:
        sums = append_unions(matrix[indices, indices])
        sums[len(counts) :] += matrix[a, b] + matrix[b, a]
        return sums

    internal = sum_internal(regions.boundaries)
    external = append_unions(regions.boundaries.sum(axis=1)) - internal
    outlines = external[:, channels.ADJACENT] + append_unions(regions.free_lengths) + 1
    extents = np.concatenate([regions.extents, np.maximum(regions.extents[a], regions.extents[b])])
    all_counts = append_unions(counts)
    shapes = _fit_shapes(append_unions(regions.moments), extents, context.cell_size)
    histograms = regions.histograms / counts[:, None].astype(np.float32)
    cluster_fractions = append_unions(regions.cluster_counts) / all_counts[:, None]
    cluster_sizes = cluster_fractions @ regions.cluster_counts.sum(axis=0)
    descriptions = np.column_stack(
        [
            shapes.features,
            _normalize_comparisons(sum_internal(regions.comparisons)),
            external[:, : channels.OCCLUDED + 1] / outlines[:, None],
            internal[:, [channels.OCCLUDED, channels.CONCAVE_BEND]] / outlines[:, None],
            np.log(outlines / np.sqrt(all_counts)),
            np.log(append_unions(regions.patch_counts)),
            np.minimum(all_counts / cluster_sizes, 2),
            cluster_fractions @ context.is_plain_cluster,
        ]
    ).astype(np.float32)
    frame_features = [
        np.log(context.cell_size),
        np.log(context.clearance + _MIN_LENGTH),
        context.has_colors,
        context.elevation_sine,
    ]
    region_features = np.column_stack(
        [
            descriptions[: len(counts)],
            np.square(histograms).sum(axis=1) * context.has_colors,
            np.tile(frame_features, (len(counts), 1)),
        ]
    ).astype(np.float32)
    color_steps = regions.color_sums[a] / counts[a, None] - regions.color_sums[b] / counts[b, None]
    pair_features = np.column_stack(
        [
            region_features[a],
            region_features[b, : -len(frame_features)],
            descriptions[len(counts) :],
            *_describe_contacts(regions, a, b, outlines, external[:, channels.TOUCHING]),
            *_describe_alignment(regions, shapes, a, b),
            np.abs(histograms[a] - histograms[b]).sum(axis=1),
            np.abs(color_steps.mean(axis=1)),
            np.sqrt(color_steps.std(axis=1)),
            (cluster_fractions[a] * cluster_fractions[b]).sum(axis=1),
        ]
    ).astype(np.float32)
    sizes = shapes.sizes[: len(counts)]
    return Features(regions=region_features, pairs=pair_features, larger=a, smaller=b, sizes=sizes)


def _find_candidate_pairs(regions: Regions) -> tuple[Array, Array]:
    comparisons = regions.comparisons
    min_sums = _MIN_CONTINUATION * comparisons[..., channels.EVALUATED]
    is_candidate = comparisons[..., channels.COPLANAR] > min_sums
    is_candidate &= comparisons[..., channels.CHORD_HIDDEN] > 0.5 * min_sums
    is_candidate |= regions.boundaries[..., channels.ADJACENT] > 2
    is_candidate |= regions.gaps[..., 0] < _MAX_CANDIDATE_GAP
    is_candidate |= regions.gaps[..., 1] < _MAX_CANDIDATE_PLANAR_GAP
    ranks = regions.cell_counts.argsort(kind="stable").argsort()
    larger, smaller = np.nonzero((is_candidate | is_candidate.T) & (ranks[:, None] > ranks))
    return larger, smaller


def _fit_shapes(moment_sums: Array, extents: Array, cell_size: float) -> _Shapes:
    """Fit a plane, and (u - u0)² + (v - v0)² = a + b h + c h² as for a mug or a bowl."""
    areas = moment_sums[:, 0, 0] * cell_size**2
    moments = moment_sums / moment_sums[:, :1, :1]
    means = moments[:, 0]
    covariances = moments - means[:, :, None] * means[:, None]
    variances, axes = np.linalg.eigh(covariances[:, 1:4, 1:4])
    sizes = np.sqrt(12 * variances.clip(0))
    log_sizes = np.log(sizes + _MIN_LENGTH)
    normals = axes[:, :, 0]
    ridge = np.diag([1e-8, 1e-8, 1e-8, 1e-10])
    slopes = np.linalg.solve(covariances[:, 1:5, 1:5] + ridge, covariances[:, 1:5, 5:6])[..., 0]
    intercepts = means[:, 5] - (slopes * means[:, 1:5]).sum(axis=1)
    wall = np.column_stack([intercepts, slopes, -np.ones(len(slopes))])
    centers = slopes[:, :2] / 2
    radii = _compute_radii(moments, centers)
    outward_sums = moments[:, 1, 6] + moments[:, 2, 7] - (centers * means[:, 6:8]).sum(axis=1)
    divergences = covariances[:, 1, 6] + covariances[:, 2, 7] + covariances[:, 3, 8]
    widths = extents[:, : DIRECTION_COUNT // 2] + extents[:, DIRECTION_COUNT // 2 : -2]
    features = np.column_stack(
        [
            np.log(areas),
            log_sizes,
            np.log(areas) - log_sizes[:, 1] - log_sizes[:, 2],
            np.log(widths.min(axis=1) + _MIN_LENGTH),
            np.log(widths.max(axis=1) + _MIN_LENGTH),
            np.log(np.abs(extents[:, -2:]) + 3 * _MIN_LENGTH),
            np.log(extents[:, -2:].sum(axis=1) + _MIN_LENGTH),
            np.sqrt(np.abs(means[:, 3])),
            np.abs(normals[:, 2]),
            np.abs(axes[:, 2, 2]),
            np.sqrt((1 - np.linalg.norm(means[:, 6:], axis=1)).clip(0)),
            means[:, 8],
            moments[:, 8, 8],
            divergences / (np.sqrt(variances.sum(axis=1).clip(0)) + _MIN_LENGTH),
            np.log(radii.clip(None, 0.5)),
            _compute_log_residuals(moments, wall, 2 * radii),
            outward_sums / radii,
        ]
    )
    plane = np.column_stack([-(normals * means[:, 1:4]).sum(axis=1), normals])
    return _Shapes(
        features=features, sizes=sizes, moments=moments, plane=plane, wall=wall, radii=radii
    )


def _compute_radii(moments: Array, centers: Array) -> Array:
    """Return the RMS horizontal distance of each region from the (n, 2) `centers`."""
    squares = moments[:, 0, 5] + (centers * (centers - 2 * moments[:, 0, 1:3])).sum(axis=1)
    return np.sqrt(squares.clip(0)) + _MIN_LENGTH


def _compute_log_residuals(moments: Array, surfaces: Array, gradients: Array | float = 1) -> Array:
    """Return the log RMS distance of each region from an implicit surface over the first terms."""
    count = surfaces.shape[1]
    squares = (surfaces[:, None] @ moments[:, :count, :count] @ surfaces[:, :, None])[:, 0, 0]
    return np.log((np.sqrt(squares.clip(0)) / gradients).clip(None, 0.2) + _MIN_LENGTH / 2)


def _normalize_comparisons(sums: Array) -> Array:
    return np.sqrt(sums[:, 1:] / (sums[:, :1] + 1e-3))


def _describe_contacts(
    regions: Regions, a: Array, b: Array, outlines: Array, touching_lengths: Array
) -> list[Array]:
    """Return columns about the boundary and the space between the regions `a` and `b`."""
    forward = regions.boundaries[a, b]
    backward = regions.boundaries[b, a]
    sums = forward + backward
    adjacent = sums[:, channels.ADJACENT]
    touching = sums[:, channels.TOUCHING]
    directed = [channels.OCCLUDED, channels.TANGENT_OFFSET]
    return [
        np.log1p(adjacent),
        np.log1p(touching),
        sums[:, channels.TOUCHING : channels.CONVEX_BEND] / (adjacent[:, None] + 2),
        sums[:, channels.CONVEX_BEND :] / (touching[:, None] + 2),
        (forward - backward)[:, directed] / (adjacent[:, None] + 2),
        *(np.sqrt(adjacent / outlines[side]) for side in (a, b)),
        *(touching / (touching_lengths[side] + 2) for side in (a, b)),
        _normalize_comparisons(regions.comparisons[a, b]),
        _normalize_comparisons(regions.comparisons[b, a]),
        np.log(regions.gaps[a, b] + 2 * _MIN_LENGTH),
    ]


def _describe_alignment(regions: Regions, shapes: _Shapes, a: Array, b: Array) -> list[Array]:
    """Return columns about how well each of `a` and `b` continues the shape of the other."""
    overhangs = regions.extents[b] - regions.extents[a]
    horizontal = overhangs[:, :DIRECTION_COUNT]
    lengths = np.column_stack(
        [
            overhangs[:, -2:],
            horizontal.max(axis=1),
            horizontal.min(axis=1),
            np.abs(horizontal).mean(axis=1),
            regions.extents[a, -2] + regions.extents[b, -1],
            regions.extents[b, -2] + regions.extents[a, -1],
        ]
    )
    columns = [
        np.arcsinh(lengths / 0.01),
        (shapes.moments[a, 0, 6:] * shapes.moments[b, 0, 6:]).sum(axis=1),
        np.sqrt(1.001 - np.abs((shapes.plane[a, 1:] * shapes.plane[b, 1:]).sum(axis=1))),
    ]
    for fitted, other in ((a, b), (b, a)):
        moments = shapes.moments[other]
        radii = _compute_radii(moments, shapes.wall[fitted, 1:3] / 2)
        columns += [
            _compute_log_residuals(moments, shapes.plane[fitted]),
            _compute_log_residuals(moments, shapes.wall[fitted], radii + shapes.radii[fitted]),
            np.log(radii / shapes.radii[fitted]).clip(-1, 1),
        ]
    return columns
