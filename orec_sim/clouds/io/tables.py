"""Parse the body of a cloud file: a table of named columns, as text or as binary records."""

import io
import re
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from orec_sim.contracts import Array
from orec_sim.contracts.views import Picture

MAX_POINTS = 20_000_000
CHANNEL_NAMES = (
    ("red", "green", "blue"),
    ("r", "g", "b"),
    ("diffuse_red", "diffuse_green", "diffuse_blue"),
)

# How Windows prints NaN and infinity: -nan(ind), 1.#QNAN, -1.#IND00, 1.#INF.
_WINDOWS_NAN = re.compile(rb"nan\(\w*\)|1\.#(?:[qs]nan|ind|inf|io|j|r|qo|qb)\w*(?:\+\d+)?", re.I)

Table = dict[str, Array]  # one (rows,) array for each column name


class RawCloud(NamedTuple):
    """Holds all points of a source, invalid ones included, in its original unit and precision."""

    points: Array  # (n, 3)
    colors: Array | None = None  # (n, 3) uint8
    sensor_pose: Array = np.eye(4)
    pixel_count: int = 0  # the size of the source image; 0 if there is none, or if it was masked
    source_image: Picture | None = None
    is_surface: bool = False  # sampled from a mesh, and so one object without outliers
    image: Array | None = None  # (H, W, 3) uint8, in place of points


class Column(NamedTuple):
    """Describes one field of a table's records."""

    name: str
    dtype: np.dtype
    width: int = 1  # the number of values in each record


def check_row_count(row_count: int) -> None:
    """Raise ValueError unless a cloud has from 1 to `MAX_POINTS` points."""
    if row_count <= 0:
        raise ValueError("it holds no points")
    if row_count > MAX_POINTS:
        raise ValueError(f"it declares {row_count:,} points; the limit is {MAX_POINTS:,}")


def parse_text_rows(body: bytes, max_rows: int | None = None, **options: Any) -> Array:
    """Parse text into (rows, columns) float64. `options` are those of `np.loadtxt`.

    Raises:
        ValueError: A value is not a number, or the rows differ in length.
    """
    if b"(" in body or b"#" in body:
        body = _WINDOWS_NAN.sub(b"nan", body)
    with warnings.catch_warnings(action="ignore"):  # about blank lines, which are harmless
        try:
            return np.loadtxt(io.BytesIO(body), max_rows=max_rows, ndmin=2, **options)
        except ValueError as error:
            reason = str(error).partition(";")[0]
            if "convert" in reason:
                raise ValueError(f"a value is malformed: {reason}") from None
            raise ValueError(f"it is truncated or malformed: {reason}") from None


def parse_text_table(
    body: bytes, columns: Sequence[Column], row_count: int, allow_trailing_text: bool
) -> Table:
    """Parse `row_count` lines of text, and return the first value of each column as float64.

    Raises:
        ValueError: The number or the length of the rows differs from the header's.
    """
    rows = parse_text_rows(body, row_count if allow_trailing_text else row_count + 1)
    if len(rows) < row_count:
        raise ValueError(f"it is truncated: {len(rows):,} of {row_count:,} points are present")
    if len(rows) > row_count:
        raise ValueError(f"it has more points than the {row_count:,} that its header declares")
    *offsets, width = np.cumsum([0, *(column.width for column in columns)])
    if rows.shape[1] != width:
        raise ValueError(f"its rows have {rows.shape[1]} values, but its header lists {width}")
    return {column.name: rows[:, offset] for column, offset in zip(columns, offsets, strict=True)}


def create_record_dtype(columns: Sequence[Column]) -> np.dtype:
    """Return the dtype of one binary record. Its fields are f0, f1, …, since names may repeat."""
    return np.dtype([(f"f{i}", column.dtype, (column.width,)) for i, column in enumerate(columns)])


def parse_binary_table(
    body: bytes | memoryview, columns: Sequence[Column], row_count: int
) -> Table:
    """Parse the first `row_count` binary records, and return the first value of each column.

    Raises:
        ValueError: `body` is too short.
    """
    record_dtype = create_record_dtype(columns)
    present_count = len(body) // record_dtype.itemsize
    if present_count < row_count:
        raise ValueError(f"it is truncated: {present_count:,} of {row_count:,} points are present")
    records = np.frombuffer(body, record_dtype, row_count)
    return {column.name: records[f"f{i}"][:, 0] for i, column in enumerate(columns)}


def extract_points(table: Table) -> Array:
    """Return the columns x, y and z as (n, 3).

    Raises:
        ValueError: One of them is missing.
    """
    if not {"x", "y", "z"} <= table.keys():
        raise ValueError(f"it has no x, y and z coordinates, only {', '.join(table)}")
    return np.stack([table[axis] for axis in "xyz"], axis=1)


def extract_colors(table: Table, columns: Sequence[Column]) -> Array | None:
    """Return (n, 3) uint8 RGB from three columns or from PCL's packed column, or else None."""
    for names in CHANNEL_NAMES:
        if set(names) <= table.keys():
            dtype = next(column.dtype for column in columns if column.name == names[0])
            with np.errstate(invalid="ignore"):
                channels = np.stack([table[name] for name in names], axis=1)
                return to_uint8_colors(channels if dtype.kind == "f" else channels.astype(np.int64))
    packed = next((column for column in columns if column.name in ("rgb", "rgba")), None)
    return None if packed is None else _unpack_colors(table[packed.name], packed.dtype)


def to_uint8_colors(colors: Array) -> Array:
    """Convert 8-bit or 16-bit colours, or floats up to 1 or up to 255, to uint8."""
    if colors.dtype == np.uint8:
        return colors
    colors = np.nan_to_num(colors, posinf=0, neginf=0)
    max_value = colors.max(initial=0)
    if colors.dtype.kind == "f" and max_value < 1.5:  # interpolation overshoots 1 slightly
        colors = colors * 255.0
    elif max_value >= 512:
        colors = colors / 257  # 65535 / 255
    return np.rint(colors).clip(0, 255).astype(np.uint8)


def _unpack_colors(values: Array, declared_dtype: np.dtype) -> Array:
    """Return (n, 3) uint8 RGB from (n,) values whose bits are 0xAARRGGBB."""
    with np.errstate(invalid="ignore", over="ignore"):
        is_float = declared_dtype.kind == "f"
        bits = values.astype("<f4") if is_float else values.astype(np.int64).astype("<u4")
    return bits.view(np.uint8).reshape(-1, 4)[:, 2::-1]
