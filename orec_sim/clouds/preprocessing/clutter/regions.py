"""Statistics of regions of a range image, from which those of any union of regions follow."""

from typing import NamedTuple

import numpy as np

from orec_sim.clouds.preprocessing.clutter import patch_relations
from orec_sim.clouds.preprocessing.clutter.patches import SAMPLE_COUNT, Patches
from orec_sim.clouds.preprocessing.clutter.range_images import RangeImage
from orec_sim.contracts import Array
from orec_sim.utils.jit import kernel

TERM_COUNT = 9  # 1, u, v, height, height², u² + v², and the normal
DIRECTION_COUNT = 16  # horizontal, of `Regions.extents`
_ANGLES = np.linspace(0, 2 * np.pi, DIRECTION_COUNT, endpoint=False)
_EXTENT_DIRECTIONS = np.array(
    [[*np.cos(_ANGLES), 0, 0], [*np.sin(_ANGLES), 0, 0], [*0 * _ANGLES, 1, -1]], np.float32
)
_CHROMA_BINS = np.linspace(-0.9, 0.9, 7, dtype=np.float32)
_INTENSITY_BINS = np.linspace(3, 5.5, 3, dtype=np.float32)


class Regions(NamedTuple):
    """m regions, each a patch or a union of patches, in (u, v, height) coordinates."""

    moments: Array  # (m, TERM_COUNT, TERM_COUNT) sums over cells of the products of the terms
    extents: Array  # (m, DIRECTION_COUNT + 2) support function: horizontally, up, and down
    histograms: Array  # (m, bins) cell counts by colour
    color_sums: Array  # (m, 3) of the logarithms of red, green and blue
    cluster_counts: Array  # (m, clusters) cell counts in each connected footprint
    patch_counts: Array  # (m,)
    free_lengths: Array  # (m,) cells of outline against the support or against nothing
    boundaries: Array  # (m, m, channels) from `measure_boundaries`
    comparisons: Array  # (m, m, channels) from `compare_samples`, times both cell counts
    gaps: Array  # (m, m, 2) minimum distances in space and from above

    @property
    def cell_counts(self) -> Array:
        """The (m,) number of cells in each region."""
        return self.moments[:, 0, 0]

    def merge(self, labels: Array) -> Regions:
        """Return the unions that the (m,) `labels`, numbered from 0 without gaps, define."""
        membership = (np.arange(labels.max() + 1)[:, None] == labels).astype(np.float32)
        order = labels.argsort(kind="stable")
        starts = labels[order].searchsorted(np.arange(len(membership)))

        def add_rows(values: Array) -> Array:
            return (membership @ values.reshape(len(labels), -1)).reshape(-1, *values.shape[1:])

        gaps = np.minimum.reduceat(self.gaps[order], starts)
        return Regions(
            moments=add_rows(self.moments),
            extents=np.maximum.reduceat(self.extents[order], starts),
            histograms=add_rows(self.histograms),
            color_sums=add_rows(self.color_sums),
            cluster_counts=add_rows(self.cluster_counts),
            patch_counts=add_rows(self.patch_counts),
            free_lengths=add_rows(self.free_lengths),
            boundaries=membership @ add_rows(self.boundaries),
            comparisons=membership @ add_rows(self.comparisons),
            gaps=np.minimum.reduceat(gaps[:, order], starts, axis=1),
        )


def measure_patches(
    image: RangeImage, patches: Patches, cell_clusters: Array, cluster_count: int
) -> Regions:
    """Return one region for each patch. `cell_clusters` is each flat cell's footprint index."""
    cells = patches.sample_cells
    patch_count = len(cells)
    log_colors = np.log(image.colors + 10)
    moments, extents = _accumulate_cells(
        patches.labels, image.points, image.normals, _EXTENT_DIRECTIONS, patch_count
    )
    boundaries, free_lengths = patch_relations.measure_boundaries(
        patches.labels,
        image.points,
        image.normals,
        log_colors,
        image.depths,
        patch_count,
        image.cell_size,
    )
    opposite_extents = np.roll(extents[:, :DIRECTION_COUNT], DIRECTION_COUNT // 2, axis=1)
    separations = -(extents[:, None, :DIRECTION_COUNT] + opposite_extents).min(axis=2)
    comparisons, gaps = patch_relations.compare_samples(
        np.ascontiguousarray(image.points.reshape(-1, 3)[cells].transpose(0, 2, 1)),
        np.ascontiguousarray(image.normals.reshape(-1, 3)[cells].transpose(0, 2, 1)),
        cells,
        separations < patch_relations.MAX_GAP,
        patches.labels,
        image.depths,
    )
    counts = moments[:, :1, 0].astype(np.float32)
    sample_colors = log_colors.reshape(-1, 3)[cells]
    is_in_cluster = cell_clusters[cells][..., None] == np.arange(cluster_count)
    return Regions(
        moments=moments,
        extents=extents,
        histograms=_compute_histograms(sample_colors) * counts,
        color_sums=sample_colors.mean(axis=1) * counts,
        cluster_counts=is_in_cluster.mean(axis=1, dtype=np.float32) * counts,
        patch_counts=np.ones(patch_count, np.float32),
        free_lengths=free_lengths,
        boundaries=boundaries,
        comparisons=comparisons * (counts * counts.T)[..., None],
        gaps=np.minimum(gaps, gaps.transpose(1, 0, 2)),
    )


@kernel
def _accumulate_cells(
    labels: Array, points: Array, normals: Array, directions: Array, patch_count: int
) -> tuple[Array, Array]:
    """Return the `moments` and `extents` of `Regions`."""
    moments = np.zeros((patch_count, TERM_COUNT, TERM_COUNT))
    extents = np.full((patch_count, directions.shape[1]), -np.inf, np.float32)
    terms = np.ones(TERM_COUNT)
    for row in range(len(labels)):
        for column in range(labels.shape[1]):
            label = labels[row, column]
            if label < 0:
                continue
            u, v, height = points[row, column]
            for axis in range(3):
                terms[1 + axis] = points[row, column, axis]
                terms[6 + axis] = normals[row, column, axis]
            terms[4] = terms[3] * terms[3]
            terms[5] = terms[1] * terms[1] + terms[2] * terms[2]
            for i in range(TERM_COUNT):
                for j in range(TERM_COUNT):
                    moments[label, i, j] += terms[i] * terms[j]
            for i in range(directions.shape[1]):
                projection = u * directions[0, i] + v * directions[1, i] + height * directions[2, i]
                extents[label, i] = max(extents[label, i], projection)
    return moments, extents


def _compute_histograms(log_colors: Array) -> Array:
    """Return each patch's soft histogram of log chromaticity and, coarsely, of log intensity."""
    red, green, blue = log_colors.transpose(2, 0, 1)
    red_weights = _compute_bin_weights(red - green, _CHROMA_BINS)
    blue_weights = _compute_bin_weights(green - blue, _CHROMA_BINS)
    intensity_weights = _compute_bin_weights((red + green + blue) / 3, _INTENSITY_BINS)
    joint_weights = (blue_weights[:, None] * intensity_weights).reshape(-1, *red.shape)
    histograms = red_weights.transpose(1, 0, 2) @ joint_weights.transpose(1, 2, 0)
    return histograms.reshape(len(log_colors), -1) / SAMPLE_COUNT


def _compute_bin_weights(values: Array, bin_centers: Array) -> Array:
    """Return the (bins, m, k) weights that interpolate (m, k) `values` between their two bins."""
    offsets = values.clip(bin_centers[0], bin_centers[-1]) - bin_centers[:, None, None]
    return np.maximum(1 - np.abs(offsets) / (bin_centers[1] - bin_centers[0]), 0)
