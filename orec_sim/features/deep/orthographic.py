"""Orthographic rendering of a cloud, after OrthographicNet (Kasaei, 2020)."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from orec_sim.clouds.io.color_images import BACKGROUND_LEVEL
from orec_sim.contracts import Array, Cloud, Kind
from orec_sim.contracts.base_classes import DescriptorBase
from orec_sim.errors import OrecError, create_unknown_name_error
from orec_sim.features.principal_axes import compute_principal_coordinates
from orec_sim.utils.jit import inline, kernel


class _Projection(NamedTuple):
    # Right, up and towards the viewer. Axes 0 to 2 are the principal axes, and 3 to 5 the sensor's.
    axes: tuple[int, int, int]
    is_color: bool = False


_PROJECTIONS = {
    "yz": _Projection(axes=(1, 2, 0)),
    "xz": _Projection(axes=(0, 2, 1)),
    "xy": _Projection(axes=(0, 1, 2)),
    "color": _Projection(axes=(0, 1, 2), is_color=True),
    "sensor": _Projection(axes=(3, 4, 5)),
    "sensor_color": _Projection(axes=(3, 4, 5), is_color=True),
}
_FILL_FRACTION = 0.9  # of the image's side that the object spans
_MIN_POINTS_PER_CELL = 4
_DEPTH_LEVELS = 190  # gray levels between the nearest and the farthest point


@dataclass(frozen=True)
class Images(DescriptorBase):
    """Orthographic depth and colour images, as (views, resolution, resolution, 3) bytes."""

    resolution: int = 150
    views: str = "yz/xz/xy/color"
    kind: ClassVar[Kind] = "raw"
    is_quick: ClassVar[bool] = True
    takes_images: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if not 16 <= self.resolution <= 1024:
            raise OrecError(f"resolution must be from 16 to 1024, not {self.resolution}")
        for name in self.view_names:
            if name not in _PROJECTIONS:
                raise create_unknown_name_error("view", name, _PROJECTIONS)

    @property
    def view_names(self) -> list[str]:
        """The normalized names in `views`."""
        return [name.strip().lower().replace("colour", "color") for name in self.views.split("/")]

    def describe(self, cloud: Cloud) -> Array | None:
        """Return the stacked images. A color view of a cloud without colors is black."""
        black = np.zeros((self.resolution, self.resolution, 3), np.uint8)
        return np.stack([black if image is None else image for image in self.render(cloud)])

    def render(self, cloud: Cloud) -> list[Array | None]:
        """Render each view. In a depth view, nearer points are brighter.

        Returns:
            (resolution, resolution, 3) uint8 images, with None for a color view of a cloud without
            colors. An image without depth is every color view, and has no depth view.
        """
        if cloud.image is not None:
            square = _pad_to_square(cloud.image, self.resolution)
            return [square if _PROJECTIONS[name].is_color else None for name in self.view_names]
        coordinates, principal_axes = compute_principal_coordinates(cloud.points)
        if "sensor" in self.views.lower():
            rotation = (_compute_sensor_axes(cloud) @ principal_axes.T).astype(np.float32)
            coordinates = np.vstack([coordinates, rotation @ coordinates])
        lower = coordinates.min(axis=1)
        upper = coordinates.max(axis=1)
        extents = upper - lower
        pixels_per_metre = np.float32(_FILL_FRACTION * self.resolution / extents.max())
        centered = coordinates - (lower + upper)[:, None] / 2
        pixels = centered * pixels_per_metre + np.float32(self.resolution / 2)
        radius = _estimate_splat_radius(pixels[0], pixels[1], self.resolution)

        images: list[Array | None] = []
        for name in self.view_names:
            (x, y, z), is_color = _PROJECTIONS[name]
            colors = cloud.colors
            if not is_color:
                # Most objects are shallow, so the gray levels span their depth and not their width.
                depth_range = max(extents[z], extents.max() / 4)
                levels = 255 - (upper[z] - coordinates[z]) * np.float32(_DEPTH_LEVELS / depth_range)
                colors = levels.astype(np.uint8)[:, None].repeat(3, axis=1)
            if colors is None:
                images.append(None)
                continue
            background = BACKGROUND_LEVEL if is_color else 0
            image = _splat_points(
                pixels[x], pixels[y], pixels[z], colors, radius, self.resolution, background
            )
            images.append(image)
        return images


def _pad_to_square(image: Array, resolution: int) -> Array:
    from PIL import Image, ImageOps

    side = max(image.shape[:2])
    square = ImageOps.pad(Image.fromarray(image), (side, side), color=(BACKGROUND_LEVEL,) * 3)
    return np.array(square.resize((resolution, resolution)))


def _compute_sensor_axes(cloud: Cloud) -> Array:
    """Return the rows right, up and backward, for a viewer at the sensor who faces the object."""
    backward = cloud.sensor_pose[:3, 3] - cloud.points.mean(axis=0, dtype=float)
    if np.linalg.norm(backward) < 0.05:  # The cloud was centered, so use the sensor's optical axis.
        backward = -cloud.sensor_pose[:3, 2]
    backward = backward / np.linalg.norm(backward)
    lateral_axis = 1 if abs(cloud.sensor_pose[:3, 0] @ backward) > 0.9 else 0
    up = np.cross(backward, cloud.sensor_pose[:3, lateral_axis])
    up /= np.linalg.norm(up)
    return np.array([np.cross(up, backward), up, backward])


@kernel
def _estimate_splat_radius(x: Array, y: Array, resolution: int) -> float:
    """Return the approximate point spacing in pixels, so that the splats leave no holes."""
    cell_size = 2.0
    while True:
        side = int(resolution / cell_size) + 1
        is_occupied = np.zeros((side, side), np.bool_)
        for i in range(len(x)):
            is_occupied[int(x[i] / cell_size), int(y[i] / cell_size)] = True
        points_per_cell = len(x) / is_occupied.sum()
        if points_per_cell >= _MIN_POINTS_PER_CELL or cell_size > resolution / 12:
            return max(1.15 * cell_size / np.sqrt(points_per_cell), 1.0)
        cell_size *= 1.3


@kernel
def _splat_points(
    x: Array, y: Array, z: Array, colors: Array, radius: float, resolution: int, background: int
) -> Array:
    """Draw discs, blending those on the nearest surface so that the point order has no effect."""
    depth_buffer = np.full((resolution, resolution), -np.inf, np.float32)
    sums = np.zeros((resolution, resolution, 4), np.float32)  # Weighted RGB, and the weight.
    for is_color_pass in (False, True):
        for i in range(len(x)):
            for row in _get_pixel_range(y[i], radius, resolution):
                for column in _get_pixel_range(x[i], radius, resolution):
                    weight = 1 - ((column + 0.5 - x[i]) ** 2 + (row + 0.5 - y[i]) ** 2) / radius**2
                    if weight <= 0:
                        continue
                    if not is_color_pass:
                        depth_buffer[row, column] = max(depth_buffer[row, column], z[i])
                    elif z[i] > depth_buffer[row, column] - 2 * radius - 2:
                        sums[row, column, 3] += weight
                        for channel in range(3):
                            sums[row, column, channel] += weight * colors[i, channel]
    image = np.empty((resolution, resolution, 3), np.uint8)
    for row in range(resolution):
        for column in range(resolution):
            weight = sums[row, column, 3]
            alpha = min(4 * weight, 1.0)  # Antialiases the silhouette.
            for channel in range(3):
                mean = sums[row, column, channel] / max(weight, 1e-9)
                image[resolution - 1 - row, column, channel] = (
                    alpha * mean + (1 - alpha) * background + 0.5
                )
    return image


@inline
def _get_pixel_range(center: float, radius: float, resolution: int) -> range:
    return range(max(int(center - radius + 0.5), 0), min(int(center + radius + 0.5), resolution))
