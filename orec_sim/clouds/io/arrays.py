"""Convert arrays, tensors, Open3D clouds and NumPy files to raw clouds."""

import io
import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, NamedTuple

import numpy as np

from orec_sim.clouds.geometry.projection import fit_source_image
from orec_sim.clouds.io.tables import (
    Column,
    RawCloud,
    check_row_count,
    extract_colors,
    extract_points,
    to_uint8_colors,
)
from orec_sim.contracts import Array

MAX_COLUMNS = 16  # a wider array of two dimensions is a depth image
MAX_FILE_BYTES = 1 << 30
_MIN_IMAGE_SIDE = 8  # pixels
# In an organised cloud, adjacent pixels are closer than this fraction of pixels a stride apart.
_MAX_DISTANCE_RATIO = 0.6
_PIXEL_STRIDE = 6


def as_array(values: Any) -> Array:
    """Convert any array-like value, such as a tensor on a GPU or with gradients, to NumPy."""
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        values = values.float() if values.is_floating_point() and values.itemsize < 4 else values
    elif hasattr(values, "cpu"):
        values = values.cpu().numpy()
    return np.asarray(values)


def is_open3d_cloud(source: Any) -> bool:
    """Return whether `source` is an Open3D point cloud, without importing Open3D."""
    return type(source).__module__.startswith("open3d") and type(source).__name__ == "PointCloud"


def cloud_from_open3d(cloud: Any) -> RawCloud:
    """Convert a point cloud of Open3D's tensor API or of its legacy API."""
    if hasattr(cloud, "point"):
        colors = cloud.point.colors if "colors" in cloud.point else None
        return cloud_from_array(cloud.point.positions, colors)
    return cloud_from_array(cloud.points, cloud.colors if cloud.has_colors() else None)


def cloud_from_array(points: Any, colors: Any = None) -> RawCloud:
    """Convert an array of points.

    Args:
        points: (n, columns), (height, width, columns), or records with the fields x, y and z.
        colors: (..., 3) RGB or (..., 4) RGBA for each point. It replaces any colours in `points`.

    Raises:
        ValueError: A shape or a dtype is unsupported, or the number of points is out of range.
    """
    array = as_array(points)
    if array.dtype.names:
        table = {name.lower(): array[name].reshape(-1) for name in array.dtype.names}
        columns = [Column(name=name, dtype=values.dtype) for name, values in table.items()]
        cloud = RawCloud(points=extract_points(table), colors=extract_colors(table, columns))
    elif array.dtype.kind in "fiu" and array.ndim in (2, 3) and 3 <= array.shape[-1] <= MAX_COLUMNS:
        cloud = cloud_from_columns(array.reshape(-1, array.shape[-1]))
    else:
        raise ValueError(
            "points must be numbers of shape (n, 3), (n, 6) or (height, width, 3), "
            f"not {array.dtype} of shape {array.shape}"
        )
    check_row_count(len(cloud.points))
    if colors is not None:
        colors = as_array(colors)
        if colors.shape[-1:] not in ((3,), (4,)) or colors[..., 0].size != len(cloud.points):
            raise ValueError(
                f"its colours have the shape {colors.shape}, its points {array.shape}; "
                "expected 3 or 4 channels for each point"
            )
        cloud = cloud._replace(colors=to_uint8_colors(colors[..., :3].reshape(-1, 3)))
    is_image = array.ndim == (2 if array.dtype.names else 3)
    return attach_source_image(cloud, array.shape[:2]) if is_image else cloud


def attach_source_image(cloud: RawCloud, shape: tuple[int, ...]) -> RawCloud:
    """Return `cloud` as an organised cloud, whose points are the pixels of an (H, W) image."""
    height, width = shape
    source_image = None
    if height * width == len(cloud.points):
        source_image = fit_source_image(cloud.points, cloud.colors, (height, width))
    return cloud._replace(pixel_count=len(cloud.points), source_image=source_image)


def cloud_from_columns(table: Array, is_pts: bool = False) -> RawCloud:
    """Convert a table without column names, and identify its colours by their values.

    Args:
        table: (n, columns): x, y and z, then optionally intensity, colours, normals and others.
        is_pts: Whether it comes from a .pts file, in which the intensity precedes the colours.
    """
    extras = table[:, 3:]
    extra_count = extras.shape[1]
    if extra_count >= 3:
        has_intensity = extra_count % 3 == 1 and (is_pts or not _ends_with_label(extras[:, :4]))
        likely_offsets = [1, 0] if has_intensity else [0, 1]
        for offset in (*likely_offsets, *range(3, extra_count)):
            if _has_colors_at(extras, offset):
                colors = to_uint8_colors(extras[:, offset : offset + 3])
                return RawCloud(points=table[:, :3], colors=colors)
    return RawCloud(points=table[:, :3])


def _ends_with_label(columns: Array) -> bool:
    """Return whether the last of (n, 4) columns is alpha or a label, which do not vary."""
    is_varying = (columns != columns[0]).any(axis=0)
    return bool(not is_varying[3] and (is_varying[2] or columns[0, 3] in (1, 255)))


def _has_colors_at(columns: Array, offset: int) -> bool:
    """Return whether the three columns from `offset` on are colours, and overlap no normals."""
    channels = columns[:, offset : offset + 3]
    if channels.shape[1] < 3 or (channels < 0).any() or (channels > 65535).any():
        return False
    previous = max(offset - 1, 0)
    return not _are_normals(channels) and not _are_normals(columns[:, previous : previous + 3])


def _are_normals(columns: Array) -> bool:
    lengths = np.linalg.norm(columns[:1000].astype(float), axis=1)
    is_unit = (np.abs(lengths - 1) < 0.01) | ~(lengths > 0)
    is_uniform_color = (columns == columns[0]).all() and columns[0].min() >= 0  # such as pure red
    return bool(is_unit.all() and not is_uniform_color)


def is_organized(array: Array) -> bool:
    """Return whether a 3D array is an image of points, and not a batch of clouds.

    In an image, adjacent pixels hold nearby points along both of the first two axes.
    """
    if min(array.shape[:2]) < _MIN_IMAGE_SIDE:
        return False
    points = array[..., :3].astype(np.float32)
    for lines in (points, points.swapaxes(0, 1)):
        lines = lines[:, :: lines.shape[1] // 64 + 1]
        lines = np.where((lines == 0).all(axis=2, keepdims=True), np.nan, lines)
        near = _measure_distances(lines, 1)
        far = _measure_distances(lines, _PIXEL_STRIDE)
        if not (len(far) and len(near) and np.median(near) < _MAX_DISTANCE_RATIO * np.median(far)):
            return False
    return True


def _measure_distances(lines: Array, stride: int) -> Array:
    """Return the finite distances between points that are `stride` apart on the first axis."""
    distances = np.linalg.norm(lines[stride:] - lines[:-stride], axis=2)
    return distances[np.isfinite(distances)]


class ArrayHeader(NamedTuple):
    """Holds the fields of a .npy header."""

    shape: tuple[int, ...]
    is_fortran: bool
    dtype: np.dtype

    @property
    def nbytes(self) -> int:
        """The size of the array's data, in bytes."""
        return math.prod(self.shape) * self.dtype.itemsize


def read_array_header(stream: IO[bytes]) -> ArrayHeader:
    """Read the header of a .npy stream, and leave the stream at the array's data."""
    if np.lib.format.read_magic(stream) == (1, 0):
        return ArrayHeader(*np.lib.format.read_array_header_1_0(stream))
    return ArrayHeader(*np.lib.format.read_array_header_2_0(stream))


def load_arrays(data: bytes) -> dict[str, Array]:
    """Load the arrays of a .npz file by name, or that of a .npy file as `points`.

    Pickles are never loaded.

    Raises:
        ValueError: The file is damaged, or declares more than the limits allow.
    """
    with _wrap_array_errors():
        headers = _read_headers(data)
    for header in headers:
        is_table = len(header.shape) > 1 and header.shape[-1] <= MAX_COLUMNS
        if is_table or header.dtype.names:
            check_row_count(math.prod(header.shape[:-1] if is_table else header.shape) or 1)
    size = sum(header.nbytes for header in headers)
    if size > MAX_FILE_BYTES:
        raise ValueError(f"it declares {size:,} bytes of arrays; the limit is 1 GiB")
    with _wrap_array_errors():
        loaded = np.load(io.BytesIO(data))
        return {"points": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)


def _read_headers(data: bytes) -> list[ArrayHeader]:
    if not data.startswith(b"PK"):
        return [read_array_header(io.BytesIO(data))]
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return [read_array_header(archive.open(member)) for member in archive.infolist()]


@contextmanager
def _wrap_array_errors() -> Iterator[None]:
    try:
        yield
    except (EOFError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(f"it is truncated, or is not an array of numbers: {error}") from None


def parse_arrays(data: bytes) -> RawCloud:
    """Parse the cloud in a .npy or .npz file.

    Raises:
        ValueError: The file is damaged, has no array of points, or holds a batch of clouds.
    """
    arrays = load_arrays(data)
    points = next((arrays[key] for key in ("points", "xyz", "arr_0") if key in arrays), None)
    if points is None:
        raise ValueError(f"it has no array called points, only {', '.join(arrays)}")
    if points.ndim == 3 and len(points) > 1 and not is_organized(points):
        raise ValueError(f"it seems to hold {len(points)} clouds. Save each in a separate file")
    return cloud_from_array(points, arrays.get("colors", arrays.get("rgb")))
