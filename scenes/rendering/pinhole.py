"""Skew and lens distortion: such an image is sampled from a finer pinhole image."""

from typing import NamedTuple

import numpy as np

from orec_sim.clouds.geometry.camera import Camera
from orec_sim.contracts import Array

_OVERSAMPLING = 2
_MAX_RAY_SLOPE = 6.0  # 80 degrees from the optical axis
_MIN_IMAGE_SIDE = 8  # pixels
_MAX_IMAGE_SIDE = 4096


class CoveringCamera(NamedTuple):
    """A pinhole camera that sees the rays of another camera."""

    camera: Camera
    rows: Array  # (H, W) in the pinhole image, of each pixel of the other camera
    columns: Array
    is_valid: Array  # (H, W) bool; false where the ray is too far from the optical axis

    def resample(self, image: Array, fill_value: float) -> Array:
        """Convert an image of the pinhole camera to one of the other camera."""
        resampled = image[self.rows, self.columns]
        resampled[~self.is_valid] = fill_value
        return resampled


def create_covering_camera(camera: Camera) -> CoveringCamera:
    """Create a pinhole camera with a finer resolution than `camera`, and the map between them."""
    rays = camera.get_rays()
    is_valid = np.abs(rays).max(axis=2) < _MAX_RAY_SLOPE
    rays = np.where(is_valid[..., None], rays, rays[is_valid][0] if is_valid.any() else 0)
    low = rays.min(axis=(0, 1)).astype(float)
    extent = np.maximum(rays.max(axis=(0, 1)) - low, 1e-6)
    focal_lengths = np.minimum(
        _OVERSAMPLING * np.array([camera.fx, camera.fy]), _MAX_IMAGE_SIDE / extent
    )
    columns, rows = np.moveaxis(np.rint((rays - low) * focal_lengths).astype(np.int32), 2, 0)
    pinhole_camera = Camera(
        width=max(int(columns.max()) + 1, _MIN_IMAGE_SIDE),
        height=max(int(rows.max()) + 1, _MIN_IMAGE_SIDE),
        fx=focal_lengths[0],
        fy=focal_lengths[1],
        cx=-low[0] * focal_lengths[0],
        cy=-low[1] * focal_lengths[1],
    )
    return CoveringCamera(camera=pinhole_camera, rows=rows, columns=columns, is_valid=is_valid)
