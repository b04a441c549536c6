"""Ray casting against dense meshes, such as scans, with Open3D's bounding volume hierarchy."""

import os
from typing import Any, NamedTuple

import numpy as np
from cachetools import LRUCache

from orec_sim.contracts import Array

from ..objects.model import Model
from .buffers import Drawable, PixelWindow, VisibilityBuffers
from .open3d_loading import load_open3d

# Each BVH takes one of the process's thread-local keys, and exhausting them crashes the process.
# A large mesh occupies several cache slots, which also bounds the memory.
_CACHE_SLOTS = os.sysconf("SC_THREAD_KEYS_MAX") * 2 // 3 if hasattr(os, "sysconf") else 500
_SLOTS_PER_MILLION_FACES = 150


class _CacheEntry(NamedTuple):
    bvh: Any
    slot_count: int


_bvh_cache = LRUCache[Model, _CacheEntry](_CACHE_SLOTS, lambda entry: entry.slot_count)


def intersect_bvh(
    drawable: Drawable, projection: Array, window: PixelWindow, buffers: VisibilityBuffers
) -> None:
    """Write the depth, the body index and the face index wherever the mesh passes the depth test.

    Args:
        drawable: The mesh to intersect.
        projection: (3, 4) from its model frame to homogeneous pixel coordinates.
        window: The pixels through which to cast rays.
        buffers: Updated in place.
    """
    left, top, width, height = window
    column_step, row_step, first_ray = np.linalg.inv(projection[:, :3]).T
    row_directions = np.arange(top, top + height)[:, None] * row_step + first_ray
    rays = np.empty((height, width, 6), np.float32)
    rays[..., :3] = -np.linalg.solve(projection[:, :3], projection[:, 3])
    # The directions have z = 1 in the optical frame, so the ray parameter of a hit is its depth.
    rays[..., 3:] = row_directions[:, None] + np.arange(left, left + width)[:, None] * column_step
    tensor = load_open3d().core.Tensor.from_numpy(rays)
    hits = _get_bvh(drawable.model).cast_rays(tensor, nthreads=1)
    region = window.slices
    depth = hits["t_hit"].numpy()
    is_nearest = depth < buffers.depth[region]
    np.copyto(buffers.depth[region], depth, "unsafe", is_nearest)
    np.copyto(buffers.body_index[region], drawable.index, "unsafe", is_nearest)
    np.copyto(buffers.face_index[region], hits["primitive_ids"].numpy(), "unsafe", is_nearest)


def _get_bvh(model: Model) -> Any:
    """Return the cached BVH of `model`. It is in the model frame, so it serves every pose."""
    if model not in _bvh_cache:
        open3d = load_open3d()
        bvh = open3d.t.geometry.RaycastingScene(nthreads=1)
        bvh.add_triangles(*map(open3d.core.Tensor.from_numpy, (model.vertices, model.faces)))
        slot_count = 1 + _SLOTS_PER_MILLION_FACES * len(model.faces) // 1_000_000
        _bvh_cache[model] = _CacheEntry(bvh=bvh, slot_count=min(slot_count, _CACHE_SLOTS))
    return _bvh_cache[model].bvh
