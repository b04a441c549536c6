"""Evenly spaced points with normals, which `pairs` computes and `upright` reuses."""

import functools
from typing import Annotated, NamedTuple

import numpy as np
import xxhash
from annotated_types import Interval

from orec_sim.clouds.geometry.voxels import compute_voxel_centroids
from orec_sim.contracts import Array, Cloud
from orec_sim.features.descriptors.normals import estimate_normals, get_normal_viewpoint

DEFAULT_RADIUS = 0.012  # metres
DEFAULT_RESOLUTION = 3.5
_MAX_SHARED_COUNT = 32  # one batch of clouds

Resolution = Annotated[float, Interval(ge=1, le=20)]


class SurfaceSamples(NamedTuple):
    """The n voxel centroids of a cloud."""

    xyz: Array  # (3, n) float32 metres
    normals: Array  # (3, n) float32 unit vectors, or zeros at a point without neighbors


def sample_surface(cloud: Cloud, radius: float, resolution: float) -> SurfaceSamples:
    """Compute the samples of `cloud`, with normals from neighborhoods of `radius` metres.

    `resolution` is the number of voxels along that radius.
    """
    # Voxel averaging equalizes the point density, which depends on range and slant.
    points = compute_voxel_centroids(cloud.points, radius / resolution)
    return SurfaceSamples(*estimate_normals(points, radius, *get_normal_viewpoint(cloud)))


def share_samples(cloud: Cloud, radius: float, resolution: float, samples: SurfaceSamples) -> None:
    """Keep the result of `sample_surface` for one call of `take_samples`."""
    shared = _get_shared_samples()
    shared[_compute_key(cloud, radius, resolution)] = samples
    for key in list(shared)[:-_MAX_SHARED_COUNT]:
        shared.pop(key, None)


def take_samples(cloud: Cloud, radius: float, resolution: float) -> SurfaceSamples:
    """Return what `sample_surface` does, without computing samples that were shared."""
    samples = _get_shared_samples().pop(_compute_key(cloud, radius, resolution), None)
    return samples or sample_surface(cloud, radius, resolution)


@functools.cache
def _get_shared_samples() -> dict[tuple[object, ...], SurfaceSamples]:
    return {}


def _compute_key(cloud: Cloud, radius: float, resolution: float) -> tuple[object, ...]:
    viewpoint, faces_away = get_normal_viewpoint(cloud)
    digest = xxhash.xxh3_128_digest(np.ascontiguousarray(cloud.points).data)
    return digest, radius, resolution, faces_away, *viewpoint.tolist()
