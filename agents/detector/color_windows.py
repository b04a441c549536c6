"""Feature vectors of square-root normalized color windows, at any position and scale."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from orec_sim.clouds.geometry.boxes import compute_box_areas
from orec_sim.clouds.obstacles import obstacle_regions
from orec_sim.contracts import Array
from orec_sim.contracts.detection import Example, Frame

_CELL_SIZE = 6  # pixels, which is also the window stride
_OBJECT_CELL_COUNT = 36  # approximate; a window has one more cell on every side
_AUGMENTATION_MARGIN = 2  # further cells on every side of a patch to be augmented
_SCALE_STEP = 1.15
_SIZE_TOLERANCE = 1.25  # factor by which an object may be smaller or larger than every example
_BACKGROUND_WINDOW_COUNT = 600
_BATCH_SIZE = 2000  # windows
_CELL_SHAPE = (_CELL_SIZE, _CELL_SIZE)
_BLOCK_SHAPE = (2 * _CELL_SIZE, 2 * _CELL_SIZE)
# With one 2 × 2 block as its window, it returns the image's grid of blocks. Its gamma correction is
# the square root.
_HOG = cv2.HOGDescriptor(
    _BLOCK_SHAPE, _BLOCK_SHAPE, _CELL_SHAPE, _CELL_SHAPE, 9, _gammaCorrection=True
)
_BILINEAR = Image.Resampling.BILINEAR


class ColorWindows(NamedTuple):
    """The geometry and features of color windows. Saved detectors store the fields in order."""

    columns: int  # cells across the object
    rows: int
    feature_type: Literal["hog", "pca"]

    @classmethod
    def from_boxes(cls, boxes: Array, feature_type: Literal["hog", "pca"]) -> ColorWindows:
        """Choose the cell grid that matches the median aspect ratio of (n, 4) boxes."""
        aspects = (boxes[:, 2] - boxes[:, 0]) / (boxes[:, 3] - boxes[:, 1])
        aspect = np.clip(np.median(aspects), 1 / 6, 6)
        return cls(
            columns=round((_OBJECT_CELL_COUNT * aspect) ** 0.5),
            rows=round((_OBJECT_CELL_COUNT / aspect) ** 0.5),
            feature_type=feature_type,
        )

    def augment_example(
        self, example: Example, count: int, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """Return (count, 4) box offsets, all zero, and the vectors of `count` augmented windows."""
        frame, box = example
        patches = _augment_patch(
            self._crop_window(frame.color, box, _AUGMENTATION_MARGIN), count, rng
        )
        return np.zeros((count, 4)), np.array([self._describe_patch(patch) for patch in patches])

    def sample_backgrounds(self, backgrounds: Sequence[Array], rng: np.random.Generator) -> Array:
        """Return the (n, d) vectors of a full-size square of each image, then of random squares."""
        vectors = []
        for index in range(max(_BACKGROUND_WINDOW_COUNT, len(backgrounds))):
            image = backgrounds[index % len(backgrounds)]
            height, width = image.shape[:2]
            scale = 1 if index < len(backgrounds) else np.exp(rng.uniform(-2.3, 0))
            side = min(height, width) * scale
            corner = rng.uniform(0, [width - side, height - side])
            box = np.array([*corner, *(corner + side)])
            vectors.append(self._describe_patch(self._crop_window(image, box)))
        return np.array(vectors)

    def search_frame(
        self, frame: Frame, min_size: int, use_regions: bool, metric_sizes: Sequence[float]
    ) -> Iterator[tuple[Array, Array]]:
        """Yield batches of the (n, 4) boxes and (n, d) vectors of the windows at every scale.

        Args:
            frame: The frame to search.
            min_size: The minimum object size, in pixels.
            use_regions: Whether to search only the obstacle regions, if the frame has depth.
            metric_sizes: The examples' sizes in metres, or empty if they are unknown.
        """
        sizes = min_size * _SCALE_STEP ** np.arange(60)
        sizes = sizes[sizes <= 1.2 * min(frame.color.shape[:2])]
        if not use_regions or frame.depth is None or frame.camera is None:
            for size in sizes:
                yield from self._slide_window(frame.color, size, None)
            return
        min_metres = min(metric_sizes, default=0) / _SIZE_TOLERANCE
        max_metres = max(metric_sizes, default=np.inf) * _SIZE_TOLERANCE
        for region in obstacle_regions(frame):
            for size in sizes[sizes < 1.3 * np.sqrt(compute_box_areas(region.box))]:
                metres = size * region.depths / frame.camera.fx
                is_plausible = (metres > min_metres) & (metres < max_metres)
                if is_plausible.any():
                    yield from self._slide_window(frame.color, size, region.pixels[is_plausible])

    def _crop_window(self, image: Array, box: Array, margin: float = 0) -> Array:
        """Crop the window of `box`, with `margin` further cells on each side."""
        cell_size = np.sqrt((box[2:] - box[:2]).prod() / (self.columns * self.rows))
        cell_counts = np.array([self.columns, self.rows]) + 2 + 2 * margin
        corner = (box[:2] + box[2:]) / 2 - cell_size * cell_counts / 2
        output_size = np.rint(cell_counts * _CELL_SIZE).astype(int)
        return _resample_image(image, corner, cell_size, output_size)

    def _describe_patch(self, patch: Array) -> Array:
        """Return the vector of a patch that is exactly one window."""
        origin = np.zeros(1, int)
        return self._gather_vectors(self._compute_feature_grid(patch), origin, origin)[0]

    def _slide_window(
        self, image: Array, size: float, centers: Array | None
    ) -> Iterator[tuple[Array, Array]]:
        """Yield batches of boxes and vectors for the windows at `centers`, or everywhere if None.

        `size` is the square root of the area of the object's box, in pixels.
        """
        cell_size = size / np.sqrt(self.columns * self.rows)
        shape = np.array([self.columns, self.rows])
        # Positions lie on the whole image's lattice, so a region yields a full search's windows.
        max_position = np.ceil(np.array(image.shape[1::-1]) / cell_size - shape).astype(int)
        is_selected = np.full((max_position + 1).clip(0), centers is None)
        if centers is not None and is_selected.size:
            nearest = np.rint(centers / cell_size - shape / 2).astype(int).clip(0, max_position)
            is_selected[tuple(nearest.T)] = True
        positions = np.argwhere(is_selected)
        if not len(positions):
            return
        origin = positions.min(axis=0)
        span = positions.max(axis=0) - origin + shape + 2
        patch = _resample_image(image, (origin - 1) * cell_size, cell_size, span * _CELL_SIZE)
        grid = self._compute_feature_grid(patch)
        for batch in np.array_split(positions, len(positions) // _BATCH_SIZE + 1):
            columns, rows = (batch - origin).T
            boxes = np.hstack([batch, batch + shape]) * cell_size
            yield boxes, self._gather_vectors(grid, rows, columns)

    def _compute_feature_grid(self, image: Array) -> Array:
        """Return (rows, columns, features): HOG blocks, or 3 × 3 brightness values per cell."""
        rows = image.shape[0] // _CELL_SIZE
        columns = image.shape[1] // _CELL_SIZE
        if self.feature_type == "hog":
            return np.reshape(_HOG.compute(image, _CELL_SHAPE), (rows - 1, columns - 1, -1))
        gray = np.sqrt(image.mean(axis=2, dtype=np.float32))
        subcells = gray.reshape(rows, 3, _CELL_SIZE // 3, columns, 3, _CELL_SIZE // 3)
        return subcells.mean(axis=(2, 5)).transpose(0, 2, 1, 3).reshape(rows, columns, 9)

    def _gather_vectors(self, grid: Array, rows: Array, columns: Array) -> Array:
        border = 1 if self.feature_type == "hog" else 2  # A HOG block spans two cells.
        window_shape = (self.rows + border, self.columns + border, grid.shape[2])
        vectors = sliding_window_view(grid, window_shape)[rows, columns].reshape(len(rows), -1)
        if self.feature_type == "pca":
            vectors -= vectors.mean(axis=1, keepdims=True)
            vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 1
        return vectors


def estimate_metric_size(frame: Frame, box: Array) -> float | None:
    """Return the square root of a box's area in metres, or None if its center has no depth."""
    if frame.depth is None or frame.camera is None:
        return None
    left, top = ((3 * box[:2] + box[2:]) // 4).astype(int)
    right, bottom = ((box[:2] + 3 * box[2:]) // 4).astype(int)
    depths = frame.depth[top : bottom + 1, left : right + 1]
    if not depths.any():
        return None
    return float(np.sqrt(compute_box_areas(box)) * np.median(depths[depths > 0]) / frame.camera.fx)


def _resample_image(image: Array, corner: Array, cell_size: float, output_size: Array) -> Array:
    """Crop from `corner`, scaling `cell_size` pixels to `_CELL_SIZE` and replicating the edges."""
    end = corner + output_size * cell_size / _CELL_SIZE
    start = np.floor(corner).astype(int)
    stop = np.ceil(end).astype(int)
    columns = np.arange(start[0], stop[0]).clip(0, image.shape[1] - 1)
    rows = np.arange(start[1], stop[1]).clip(0, image.shape[0] - 1)
    patch = Image.fromarray(image.take(rows, axis=0).take(columns, axis=1))
    source_box = (*(corner - start), *(end - start))
    return np.asarray(patch.resize(tuple(output_size), _BILINEAR, source_box))


def _augment_patch(patch: Array, count: int, rng: np.random.Generator) -> Iterator[Array]:
    """Yield flipped, rotated, shifted, scaled and blurred windows from a patch with a margin."""
    image = Image.fromarray(patch)
    size = np.array(image.size) - 2 * _AUGMENTATION_MARGIN * _CELL_SIZE
    for index in range(count):
        variant = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if index % 2 else image
        center = np.array(image.size) / 2
        half_size = size / 2
        if index >= 2:  # Cover the sliding window's misalignment and the variation of instances.
            variant = variant.rotate(rng.uniform(-7, 7), _BILINEAR)
            center = center + rng.uniform(-0.5, 0.5, 2) * _CELL_SIZE
            half_size = half_size * rng.uniform(0.88, 1.12, 2)
            half_size = np.minimum(half_size, size / 2 + 1.5 * _CELL_SIZE)
        reduced_size = np.rint(size * (rng.uniform(0.6, 1) if index % 3 == 2 else 1)).astype(int)
        source_box = (*(center - half_size), *(center + half_size))
        variant = variant.resize(tuple(reduced_size), _BILINEAR, source_box)
        yield np.asarray(variant.resize(tuple(size), _BILINEAR))
