"""From the clusters on a support to the points of each object."""

from typing import NamedTuple

import numpy as np

from orec_sim.clouds.geometry.cloud_statistics import subsample_points
from orec_sim.clouds.preprocessing.clutter import patch_relations
from orec_sim.clouds.preprocessing.clutter.merging import (
    BACKGROUND,
    OBJECT,
    Partition,
    generate_partitions,
    load_networks,
)
from orec_sim.clouds.preprocessing.clutter.patches import find_patches, label_points
from orec_sim.clouds.preprocessing.clutter.range_images import create_range_image
from orec_sim.clouds.preprocessing.clutter.region_features import FrameContext
from orec_sim.clouds.preprocessing.clutter.regions import Regions, measure_patches
from orec_sim.clouds.preprocessing.footprints import (
    MAX_BASE_HEIGHT,
    MAX_HEIGHT,
    MAX_STACK_HEIGHT,
    Footprints,
    is_oversized,
)
from orec_sim.contracts import Array

_MIN_OBJECT_PROBABILITY = 0.6
_MAX_BACKGROUND_PROBABILITY = 0.8  # of the largest region of a plain cluster
_MAX_FRAGMENT_BACKGROUND = 0.2  # the same probability, of a region that joins an object
_MIN_POINTS = 30
# Lengths in metres.
_MIN_SOLID_WIDTH = 0.05
_MAX_SOLID_LENGTH = 0.33
_OUTLINE_MARGIN = 0.02
_WALL_THICKNESS = 0.028
_MIN_PANEL_HEIGHT = 0.06
_MAX_PANEL_ROUGHNESS = 0.003
_PANEL_INSET = 0.18  # from the outline, which is widened for a board


class PatchedPoints(NamedTuple):
    """The n points of all clusters, over-segmented into patches."""

    members: Array  # (n,) indices into the points of the `Footprints`
    cluster_ids: Array  # (n,)
    patch_indices: Array  # (n,) -1 for a point that is in no patch
    patches: Regions | None  # None if there is no patch
    context: FrameContext


def separate_objects(footprints: Footprints, colors: Array | None) -> list[Array]:
    """Return the indices in the frame of each object's points.

    Args:
        footprints: The clusters on one support.
        colors: The (n, 3) uint8 colours of the whole frame, or None.
    """
    patched = split_into_patches(footprints, colors)
    region_count = 0
    labels = np.full(len(patched.members), -1)
    is_object = np.empty(0, bool)
    top_heights = np.empty(0)
    main_regions = np.full(len(footprints.clusters), -1)
    if patched.patches:
        *_, partition = generate_partitions(patched.patches, patched.context, load_networks())
        is_object, main_regions = _select_objects(partition, footprints)
        owners = _assign_fragments(partition, is_object, footprints.plain_count)
        labels = np.append(owners[partition.labels], -1)[patched.patch_indices]
        region_count = len(is_object)
        top_heights = partition.regions.extents[:, -2] + _OUTLINE_MARGIN
    # A cluster too small to have a patch is one object. In a cluster of one region, so are its
    # isolated points, up to its top.
    cluster_indices = np.arange(len(main_regions))
    is_unpatched = np.bincount(patched.cluster_ids, labels >= 0) == 0
    default_labels = np.where(is_unpatched, region_count + cluster_indices, main_regions)
    heights = footprints.coordinates[:, 2].take(patched.members)
    point_defaults = default_labels[patched.cluster_ids]
    is_adopted = (labels < 0) & (
        heights < np.append(top_heights, np.inf).take(point_defaults, mode="clip")
    )
    labels[is_adopted] = point_defaults[is_adopted]
    is_object = np.append(is_object, is_unpatched & (cluster_indices < footprints.plain_count))
    objects = []
    for label in np.flatnonzero(is_object):
        offsets = np.flatnonzero(labels == label)
        if len(offsets) >= _MIN_POINTS:
            members = patched.members.take(offsets)
            is_plain = patched.cluster_ids[offsets[len(offsets) // 2]] < footprints.plain_count
            if _is_plausible(members, footprints, is_plain):
                objects.append(footprints.indices.take(members))
    return objects


def split_into_patches(footprints: Footprints, colors: Array | None) -> PatchedPoints:
    """Over-segment the clusters of `footprints`. The arguments are those of `separate_objects`."""
    members = np.concatenate(footprints.clusters)
    cluster_indices = np.arange(len(footprints.clusters), dtype=np.int32)
    cluster_ids = cluster_indices.repeat([len(cluster) for cluster in footprints.clusters])
    coordinates = footprints.coordinates.take(members, axis=0)
    member_colors = (
        np.zeros(coordinates.shape, np.uint8)
        if colors is None
        else colors.take(footprints.indices.take(members), axis=0)
    )
    eye = footprints.surface.eye
    image = create_range_image(coordinates, member_colors, eye)
    patches = find_patches(image)
    cell_clusters = np.zeros(image.depths.size, np.int32)
    cell_clusters[image.cell_indices] = cluster_ids
    regions = None
    if len(patches.sample_cells):
        regions = measure_patches(image, patches, cell_clusters, len(cluster_indices))
    sight_line = eye - subsample_points(coordinates, 200).mean(axis=0)
    return PatchedPoints(
        members=members,
        cluster_ids=cluster_ids,
        patch_indices=label_points(
            coordinates, image.cell_indices, image.points, patches.labels, 3 * image.max_depth_step
        ),
        patches=regions,
        context=FrameContext(
            cell_size=image.cell_size,
            clearance=footprints.surface.clearance,
            has_colors=colors is not None,
            elevation_sine=sight_line[2] / np.linalg.norm(sight_line),
            is_plain_cluster=cluster_indices < footprints.plain_count,
        ),
    )


def _select_objects(partition: Partition, footprints: Footprints) -> tuple[Array, Array]:
    """Return whether each region is an object, and each cluster's only region or -1."""
    regions = partition.regions
    probabilities = partition.class_probabilities
    is_object = probabilities[:, OBJECT] > _MIN_OBJECT_PROBABILITY
    # A raised region needs another in front of it or under it, unlike a gripper or a lamp.
    adjacent_lengths = regions.boundaries[..., patch_relations.ADJACENT]
    has_neighbor = adjacent_lengths.sum(axis=1) > adjacent_lengths.diagonal()
    is_object &= has_neighbor | (-regions.extents[:, -1] < MAX_BASE_HEIGHT)
    # An object that is unlike any in training still stands on the table by itself.
    largest = regions.cluster_counts.argmax(axis=0)
    fractions = regions.cluster_counts.max(axis=0) / regions.cluster_counts.sum(axis=0).clip(1)
    is_dominant = (fractions > 0.7) & (np.arange(len(largest)) < footprints.plain_count)
    dominant = largest[is_dominant]
    sizes = partition.features.sizes
    is_solid = (sizes[:, 1] > _MIN_SOLID_WIDTH) & (sizes[:, 2] < _MAX_SOLID_LENGTH)
    is_solid &= (regions.extents[:, -2] > _MIN_SOLID_WIDTH) & (not footprints.walls)
    is_foreground = probabilities[:, BACKGROUND] < _MAX_BACKGROUND_PROBABILITY
    is_object[dominant] |= (is_solid | (is_foreground & ~has_neighbor))[dominant]
    return is_object, np.where(fractions > 0.95, largest, -1)


def _assign_fragments(partition: Partition, is_object: Array, plain_count: int) -> Array:
    """Return each region's own index or, for a fragment, that of the only object in its cluster."""
    cluster_counts = partition.regions.cluster_counts
    clusters = cluster_counts.argmax(axis=1)
    is_fragment = ~is_object & (
        partition.class_probabilities[:, BACKGROUND] < _MAX_FRAGMENT_BACKGROUND
    )
    owners = np.arange(len(clusters))
    for region in np.flatnonzero(is_fragment & (clusters < plain_count)):
        objects = np.flatnonzero(is_object & (cluster_counts[:, clusters[region]] > 0))
        if len(objects) == 1:
            owners[region] = objects[0]
    return owners


def _is_plausible(members: Array, footprints: Footprints, is_plain: bool) -> bool:
    """Return whether the points `members` have an object's size and are over the support.

    A plain cluster is known to stand on the support, and may itself hide the outline there.
    """
    sample = footprints.coordinates.take(subsample_points(members, 300), axis=0)
    heights = sample[:, 2]
    base = sample[heights <= heights.min() + 0.02].mean(axis=0)
    return bool(
        not is_oversized(np.ptp(sample, axis=0))
        and heights.min() < MAX_STACK_HEIGHT
        and heights.max() < MAX_HEIGHT - 0.02
        and (is_plain or footprints.surface.contains_points(base, _OUTLINE_MARGIN))
        and not (footprints.walls and _is_wall_remnant(sample, footprints))
    )


def _is_wall_remnant(sample: Array, footprints: Footprints) -> bool:
    """Return whether (n, 3) plane coordinates are a wall's noise, or part of a side panel."""
    surface = footprints.surface
    points = (sample - [0, 0, surface.plane.offset]) @ surface.axes
    wall_distances = np.array([wall.compute_heights(points) for wall in footprints.walls])
    is_on_wall = (np.abs(wall_distances) < _WALL_THICKNESS).any(axis=0).mean() > 0.7
    size = np.ptp(np.quantile(sample, (0.05, 0.95), axis=0), axis=0)
    is_edge = size[:2].max() < _WALL_THICKNESS
    centre = sample.mean(axis=0)
    variances, axes = np.linalg.eigh(np.cov(sample[:, :2].T))
    sight_line = (centre - surface.eye)[:2]
    is_grazing = abs(axes[:, 0] @ sight_line) < 0.7 * np.linalg.norm(sight_line)
    is_panel = is_grazing and variances[0] < _MAX_PANEL_ROUGHNESS**2
    is_marginal = size[2] > _MIN_PANEL_HEIGHT and not surface.contains_points(centre, -_PANEL_INSET)
    return bool(is_on_wall or (is_marginal and (is_edge or is_panel)))
