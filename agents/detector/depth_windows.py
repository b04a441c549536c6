"""Feature vectors of shape and color, for windows with a fixed size in metres.

The depth at a pixel determines the object's apparent size, so each position is tested at one scale,
and only if its height above the ground is within the range of the examples.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from orec_sim.contracts import Array
from orec_sim.contracts.detection import Example, Frame
from orec_sim.errors import OrecError
from orec_sim.utils.jit import Float, inline, kernel

from .surface_maps import (
    BLUE,
    CHANNEL_COUNT,
    DEPTH,
    DISCONTINUITY,
    FIXED_POINT_SCALE,
    GRADIENT_X,
    GRADIENT_Y,
    GREEN,
    HEIGHT,
    MIN_RAISED_HEIGHT,
    NORMAL_RIGHT,
    NORMAL_UP,
    RAISED,
    RED,
    VALID,
    SurfaceMaps,
    get_surface_maps,
)

# The indices of each cell's features.
_FEATURE_COUNT = 12
_FOREGROUND, _RELATIVE_DEPTH, _RELATIVE_HEIGHT, _UPWARD, _RIGHTWARD, _EDGES, _OCCLUSION = range(7)
_BRIGHTNESS, _RED_GREEN, _YELLOW_BLUE, _TEXTURE_X, _TEXTURE_Y = range(7, _FEATURE_COUNT)
_CHROMA = slice(_RED_GREEN, _YELLOW_BLUE + 1)
_AREA = CHANNEL_COUNT  # the row after the channels in a window's cell sums

_CELL_COUNT = 49  # approximate, per window
_WINDOW_SCALE = 1.3  # a window's size relative to its object's
_STRIDE_FRACTION = 0.2  # of the object's size
_MIN_CELL_PIXELS = 1.3  # across a cell, which limits the search range
_MAX_LOG_STRETCH = 0.12  # the size variation between instances


class DepthWindows(NamedTuple):
    """The geometry of depth windows. Saved detectors store the fields in this order."""

    columns: int
    rows: int
    width: float  # of the median object, in metres
    height: float
    min_elevation: float  # of the surface at a box's center, in metres above the ground
    max_elevation: float

    @classmethod
    def from_examples(cls, examples: Sequence[Example]) -> DepthWindows:
        """Fit the window geometry to the examples' boxes.

        Raises:
            OrecError: No example has depth at the center of its box.
        """
        sizes = []
        elevations = []
        for frame, box in examples:
            maps = get_surface_maps(frame)
            left, top = ((2 * box[:2] + box[2:]) / 3 / maps.stride).astype(int).clip(0)
            right, bottom = ((box[:2] + 2 * box[2:]) / 3 / maps.stride).astype(int) + 1
            center = np.s_[top:bottom, left:right]
            is_valid = maps.depth[center] > 0
            if is_valid.any():
                depth = np.quantile(maps.depth[center][is_valid], 0.3)
                sizes.append((box[2:] - box[:2]) * (depth / maps.focal_length / maps.stride))
                elevations.append(np.quantile(maps.height[center][is_valid], [0.3, 0.9]))
        if not sizes:
            raise OrecError(
                f"none of the {len(examples)} examples has a depth at the center of its box"
            )
        width, height = np.median(sizes, axis=0).tolist()
        aspect = np.clip(width / height, 1 / 4, 4)
        tolerance = 0.15 * height
        return cls(
            columns=round((_CELL_COUNT * aspect) ** 0.5),
            rows=round((_CELL_COUNT / aspect) ** 0.5),
            width=width,
            height=height,
            min_elevation=float(np.min(elevations)) - tolerance,
            max_elevation=float(np.max(elevations)) + tolerance,
        )

    def search_frame(self, frame: Frame, limit_elevation: bool) -> tuple[Array, Array]:
        """Return the (n, 4) boxes and (n, d) vectors of the candidate windows in `frame`.

        With `limit_elevation`, only raised surfaces at the examples' elevations are candidates.
        """
        maps = get_surface_maps(frame)
        size = (self.width * self.height) ** 0.5
        cell_width = _WINDOW_SCALE * self.width / self.columns
        centers = _find_window_centers(
            maps.depth,
            maps.height,
            unit_depth_spacing=_STRIDE_FRACTION * size * maps.focal_length,
            max_depth=cell_width * maps.focal_length / _MIN_CELL_PIXELS,
            min_height=self.min_elevation if limit_elevation else -np.inf,
            max_height=self.max_elevation if limit_elevation else np.inf,
            min_height_per_depth=MIN_RAISED_HEIGHT if limit_elevation else -np.inf,
        )
        return self._describe_windows(maps, centers, np.ones_like(centers))

    def augment_example(
        self, example: Example, count: int, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """Sample windows on an example's box: jittered as in a search, stretched, half mirrored.

        Returns:
            The (n, 4) offsets from each window's box to the example's, and the (n, d) vectors.
            Windows without depth are omitted, so n is at most `count`.
        """
        frame, box = example
        maps = get_surface_maps(frame)
        center = (box[:2] + box[2:]) / 2
        size = box[2:] - box[:2]
        jitter = rng.uniform(-1, 1, (count, 2)) * 0.6 * _STRIDE_FRACTION * size.prod() ** 0.5
        centers = (center + jitter) / maps.stride
        stretches = np.exp(rng.uniform(-_MAX_LOG_STRETCH, _MAX_LOG_STRETCH, (count, 2)))
        boxes, vectors = self._describe_windows(maps, centers, stretches)
        sizes = boxes[:, 2:] - boxes[:, :2]
        offsets = np.hstack([(center - centers * maps.stride) / sizes, np.log(size / sizes)])
        mirrored = vectors.reshape(count, self.rows, self.columns, _FEATURE_COUNT)[1::2]
        mirrored[:] = mirrored[:, :, ::-1].copy()
        mirrored[..., _RIGHTWARD] *= -1
        offsets[1::2, 0] *= -1
        is_valid = np.isfinite(offsets).all(axis=1)
        return offsets[is_valid], vectors[is_valid]

    def _describe_windows(
        self, maps: SurfaceMaps, centers: Array, stretches: Array
    ) -> tuple[Array, Array]:
        pixel_sizes, vectors = _compute_window_vectors(
            maps.integrals,
            maps.focal_length,
            centers,
            sizes=stretches * [self.width, self.height],
            columns=self.columns,
            rows=self.rows,
            reference_height=(self.min_elevation + self.max_elevation) / 2,
        )
        boxes = np.hstack([centers - pixel_sizes / 2, centers + pixel_sizes / 2]) * maps.stride
        return boxes, vectors


def compute_feature_weights(positives: Array) -> Array:
    """Return (d,) weights for (n, d) vectors, which favor chroma if the positives agree on it."""
    chroma = positives.reshape(len(positives), -1, _FEATURE_COUNT)[..., _CHROMA]
    agreement = (chroma.mean(axis=0) ** 2).sum() / (chroma.var(axis=0).sum() + 1e-6)
    weights = np.ones(_FEATURE_COUNT, f32)
    if agreement >= 1:  # A mean below the standard deviation may be the tint of the lighting.
        weights[_CHROMA] = 5
    return np.tile(weights, chroma.shape[1])


def apply_box_offsets(boxes: Array, offsets: Array) -> Array:
    """Adjust (n, 4) boxes by (n, 4) offsets: x and y in box sizes, then two log scale factors."""
    sizes = boxes[:, 2:] - boxes[:, :2]
    centers = boxes[:, :2] + sizes * (0.5 + offsets[:, :2])
    half_sizes = sizes * np.exp(offsets[:, 2:]) / 2
    return np.hstack([centers - half_sizes, centers + half_sizes])


@kernel
def _find_window_centers(
    depth: Array,
    height: Array,
    unit_depth_spacing: float,
    max_depth: float,
    min_height: float,
    max_height: float,
    min_height_per_depth: float,
) -> Array:
    """Return (n, 2) columns and rows, on a lattice whose spacing is inverse to the depth."""
    centers = np.empty((depth.size, 2))
    count = 0
    for row in range(depth.shape[0]):
        for column in range(depth.shape[1]):
            z = depth[row, column]
            h = height[row, column]
            if 0 < z < max_depth and min_height < h < max_height and h > min_height_per_depth * z:
                spacing = np.uint32(max(unit_depth_spacing / z + 0.5, 2))
                if np.uint32(row) % spacing == 0 and np.uint32(column) % spacing == 0:
                    centers[count, 0] = column + 0.5
                    centers[count, 1] = row + 0.5
                    count += 1
    return centers[:count].copy()


@kernel
def _compute_window_vectors(
    integrals: Array,
    focal_length: float,
    centers: Array,
    sizes: Array,
    columns: int,
    rows: int,
    reference_height: float,
) -> tuple[Array, Array]:
    """Return each window's (n, 2) object size in pixels, and its (n, d) float32 vector."""
    cell_count = rows * columns
    pixel_sizes = np.empty_like(centers)
    vectors = np.empty((len(centers), cell_count * _FEATURE_COUNT), f32)
    x_edges = np.empty(columns + 1, np.uint64)
    y_edges = np.empty(rows + 1, np.uint64)
    sums = np.empty((CHANNEL_COUNT + 1, cell_count), f32)
    features = np.empty((_FEATURE_COUNT, cell_count), f32)
    for i in range(len(centers)):
        x = centers[i, 0]
        y = centers[i, 1]
        size = np.sqrt(sizes[i, 0] * sizes[i, 1])
        depth = _compute_mean_depth(integrals, x, y, 1.0)
        radius = max(0.2 * size * focal_length / depth, 1.0) if depth > 0 else 3.0
        depth = _compute_mean_depth(integrals, x, y, radius)
        pixel_sizes[i, 0] = sizes[i, 0] * focal_length / depth
        pixel_sizes[i, 1] = sizes[i, 1] * focal_length / depth
        if not depth > 0:
            vectors[i] = 0
            continue
        _fill_cell_edges(x, _WINDOW_SCALE * pixel_sizes[i, 0], integrals.shape[1] - 1, x_edges)
        _fill_cell_edges(y, _WINDOW_SCALE * pixel_sizes[i, 1], integrals.shape[0] - 1, y_edges)
        for row in range(rows):
            top = y_edges[row]
            bottom = y_edges[row + 1]
            for column in range(columns):
                left = x_edges[column]
                right = x_edges[column + 1]
                cell = row * columns + column
                sums[_AREA, cell] = FIXED_POINT_SCALE * (right - left) * (bottom - top)
                for c in range(CHANNEL_COUNT):
                    to_bottom = integrals[bottom, right, c] - integrals[bottom, left, c]
                    to_top = integrals[top, right, c] - integrals[top, left, c]
                    sums[c, cell] = np.int32(to_bottom - to_top)
        _fill_cell_features(sums, f32(depth), f32(1 / size), f32(reference_height), features)
        for cell in range(cell_count):
            for feature in range(_FEATURE_COUNT):
                vectors[i, cell * _FEATURE_COUNT + feature] = features[feature, cell]
    return pixel_sizes, vectors


@kernel
def _fill_cell_features(
    sums: Array, center_depth: Float, inverse_size: Float, reference_height: Float, features: Array
) -> None:
    """Compute cell features. Cells far from `center_depth` show other objects, and fade to 0."""
    brightness_sum = weight_sum = f32(1e-6)
    for cell in range(sums.shape[1]):
        per_pixel = f32(1) / (sums[VALID, cell] + f32(1e-3))
        valid_fraction = sums[VALID, cell] / (sums[_AREA, cell] + f32(1e-3))
        depth_offset = (sums[DEPTH, cell] * per_pixel - center_depth) * inverse_size
        membership = min(max(f32(2.2) - f32(2) * abs(depth_offset), f32(0)), f32(1))
        membership *= min(f32(2) * valid_fraction, f32(1))
        weight = membership * sums[RAISED, cell] * per_pixel
        red = sums[RED, cell]
        green = sums[GREEN, cell]
        blue = sums[BLUE, cell]
        gray = red + green + blue + f32(0.2) * sums[VALID, cell] + f32(1e-3)
        features[_FOREGROUND, cell] = weight
        features[_RELATIVE_DEPTH, cell] = f32(2) * weight * depth_offset
        height_offset = sums[HEIGHT, cell] * per_pixel - reference_height
        features[_RELATIVE_HEIGHT, cell] = weight * height_offset * inverse_size
        features[_UPWARD, cell] = weight * sums[NORMAL_UP, cell] * per_pixel
        features[_RIGHTWARD, cell] = weight * sums[NORMAL_RIGHT, cell] * per_pixel
        features[_EDGES, cell] = weight * sums[DISCONTINUITY, cell] * per_pixel
        is_in_front = f32(depth_offset < f32(-0.6))
        features[_OCCLUSION, cell] = is_in_front * (f32(1) - membership) * valid_fraction
        features[_BRIGHTNESS, cell] = weight * gray * per_pixel
        features[_RED_GREEN, cell] = weight * (red - green) / gray
        features[_YELLOW_BLUE, cell] = weight * (red + green - f32(2) * blue) / gray
        features[_TEXTURE_X, cell] = weight * np.sqrt(f32(4) * sums[GRADIENT_X, cell] * per_pixel)
        features[_TEXTURE_Y, cell] = weight * np.sqrt(f32(4) * sums[GRADIENT_Y, cell] * per_pixel)
        brightness_sum += features[_BRIGHTNESS, cell]
        weight_sum += weight
    for cell in range(sums.shape[1]):  # Brightness is relative to the window's mean.
        relative_brightness = features[_BRIGHTNESS, cell] * weight_sum / brightness_sum
        features[_BRIGHTNESS, cell] = relative_brightness - features[_FOREGROUND, cell]


@inline
def _fill_cell_edges(center: float, span: float, max_edge: int, edges: Array) -> None:
    for i in range(len(edges)):
        edges[i] = min(max(center + span * (i / (len(edges) - 1) - 0.5) + 0.5, 0.0), max_edge)


@inline
def _compute_mean_depth(integrals: Array, x: float, y: float, radius: float) -> float:
    """Return the mean valid depth in metres in a square around (x, y), or NaN if there is none."""
    left = int(max(x - radius + 0.5, 0))
    right = int(min(x + radius + 0.5, integrals.shape[1] - 1))
    top = int(max(y - radius + 0.5, 0))
    bottom = int(min(y + radius + 0.5, integrals.shape[0] - 1))
    if left >= right or top >= bottom:
        return np.nan
    a = integrals[top, left]
    b = integrals[top, right]
    c = integrals[bottom, left]
    d = integrals[bottom, right]
    valid_sum = np.int32(d[VALID] - c[VALID] - b[VALID] + a[VALID])
    return np.int32(d[DEPTH] - c[DEPTH] - b[DEPTH] + a[DEPTH]) / valid_sum
