"""Parse clouds in plain text with one point per line: .xyz, .pts, .txt, .csv and .asc."""

import codecs
import csv
import re
import statistics
from itertools import islice
from typing import NamedTuple

import numpy as np

from orec_sim.clouds.io.arrays import MAX_COLUMNS, cloud_from_columns
from orec_sim.clouds.io.tables import (
    CHANNEL_NAMES,
    MAX_POINTS,
    Column,
    RawCloud,
    check_row_count,
    extract_colors,
    extract_points,
    parse_text_rows,
)
from orec_sim.contracts import Array

_MAX_HEADER_LINES = 50
_SAMPLE_LINES = 20  # of points, from which the type of each column is inferred
_MIN_POINT_COUNT = 5  # a pose matrix has four rows
_FILE_NAME = re.compile(r"\.[A-Za-z]\w{1,3}$")
_MAX_LINE_BYTES = 65_536
_MINUS_SIGN = "\N{MINUS SIGN}".encode()
_DELIMITERS = ";\t,| "
_NUMBER = re.compile(
    r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan(\(\w*\))?|inf(inity)?|1\.#[\w+]+)", re.IGNORECASE
)
_DECIMAL_COMMAS = re.compile(rb"\d,\d+[; \t]+-?\d+,\d")
_UNIT = re.compile(r"\s*[(\[].*[)\]]$|[_ /](m|cm|mm)$")
_COLUMN_ALIASES = {
    **{"rf": "r", "gf": "g", "bf": "b"},  # CloudCompare's, for floats
    **{"points0": "x", "points1": "y", "points2": "z"},  # ParaView's
}
_USED_COLUMN_NAMES = {"x", "y", "z", "rgb", "rgba"}.union(*CHANNEL_NAMES)


class _Layout(NamedTuple):
    """Describes how the points of a text file are laid out."""

    body: bytes  # from the first point on
    delimiter: str | None  # None for any run of whitespace, commas and semicolons
    header_line: str  # the line above the first point
    column_count: int
    numeric_columns: list[int]
    text_cells: list[str]  # the first point's cells in the other columns, unless they are empty
    named_columns: dict[str, int]  # empty unless x, y and z are among them


def parse_text(data: bytes) -> RawCloud:
    """Read a cloud from text. Columns of text, such as labels, are ignored.

    A header line identifies the columns. Without one, they are identified by their values.

    Raises:
        ValueError: The text holds no points, or is truncated or malformed.
    """
    layout = _find_layout(data)
    table = _read_table(layout)
    check_row_count(len(table))
    if layout.named_columns:
        named_table = dict(zip(layout.named_columns, table.T, strict=True))
        columns = [Column(name=name, dtype=np.dtype(float)) for name in named_table]
        return RawCloud(
            points=extract_points(named_table), colors=extract_colors(named_table, columns)
        )
    is_pts = layout.header_line.isdecimal()
    if is_pts and int(layout.header_line) > len(table):
        raise ValueError(
            f"it is truncated: {len(table):,} of {int(layout.header_line):,} points are present"
        )
    return cloud_from_columns(table, is_pts)


def is_cloud_text(prefix: bytes) -> bool:
    """Return whether the complete lines of `prefix` are a cloud, not notes, names or a matrix."""
    try:
        layout = _find_layout(prefix[: max(prefix.rfind(b"\n"), prefix.rfind(b"\r"))])
        if any(map(_FILE_NAME.search, layout.text_cells)):
            return False  # a table about files, such as their poses
        if layout.named_columns:
            return layout.body.count(b"\n") >= _MIN_POINT_COUNT - 1
        if layout.text_cells and layout.header_line:
            return False  # its columns have names, and those are not x, y and z
        row_count, column_count = _read_table(layout).shape
    except ValueError:
        return False
    return row_count >= _MIN_POINT_COUNT and 3 <= column_count <= MAX_COLUMNS


def _find_layout(data: bytes) -> _Layout:
    """Find the first line that is a point, and infer the delimiter and the columns from there."""
    data = data.removeprefix(codecs.BOM_UTF8).replace(b"\r", b"\n").replace(_MINUS_SIGN, b"-")
    nonblank_lines = (m for m in re.finditer(rb".+", data) if m[0].strip(b' \t,;"'))
    matches = list(islice(nonblank_lines, 2 * _MAX_HEADER_LINES))
    lines = [match[0][:_MAX_LINE_BYTES].decode(errors="replace") for match in matches]
    for index, line in enumerate(lines[:_MAX_HEADER_LINES]):
        if line.lstrip().startswith(("#", "//")):
            continue
        sample = lines[index : index + _SAMPLE_LINES]
        delimiter = _choose_delimiter(sample)
        rows = [_split_line(sample_line, delimiter) for sample_line in sample]
        numeric_columns = [
            column for column in range(len(rows[0])) if _is_numeric_column(rows, column)
        ]
        # A majority of numbers suffices, so that a damaged first point is not taken for a header.
        is_point = _count_numbers([rows[0][c] for c in numeric_columns]) > len(numeric_columns) / 2
        has_same_length = len(rows[0]) == statistics.mode(map(len, rows))
        if len(numeric_columns) >= 3 and is_point and (has_same_length or _is_numeric(rows[0])):
            headers = (_find_named_columns(h, delimiter, rows[0]) for h in lines[:index][::-1])
            return _Layout(
                body=data[matches[index].start() :],
                delimiter=delimiter,
                header_line=lines[index - 1].strip() if index else "",
                column_count=len(rows[0]),
                numeric_columns=numeric_columns,
                text_cells=[c for i, c in enumerate(rows[0]) if c and i not in numeric_columns],
                named_columns=next(filter(None, headers), {}),
            )
    raise ValueError("it holds no rows of three or more numbers")


def _choose_delimiter(lines: list[str]) -> str | None:
    """Return the first delimiter that yields three numbers. Commas may be decimal points."""
    for delimiter in _DELIMITERS:
        fields = (_split_line(line, delimiter) for line in lines[:5] if delimiter in line)
        if any(_count_numbers(row) >= 3 and not _has_joined_numbers(row) for row in fields):
            return delimiter
    return None


def _has_joined_numbers(fields: list[str]) -> bool:
    """Return whether a field holds several numbers, which means that the line mixes delimiters."""
    split_fields = (
        re.split(r"[\s,;]+", field.strip(",;")) for field in fields if not _NUMBER.fullmatch(field)
    )
    return any(len(words) > 1 and _is_numeric(words) for words in split_fields)


def _split_line(line: str, delimiter: str | None) -> list[str]:
    if delimiter is None:
        line = _replace_delimiters(line.encode()).decode()
    if delimiter in (None, " "):
        line = line.strip()
    reader = csv.reader([line.replace("\0", "")], delimiter=delimiter or " ", skipinitialspace=True)
    return [field.strip() for field in next(reader, [])]


def _replace_delimiters(text: bytes) -> bytes:
    if _DECIMAL_COMMAS.search(text[:4096]):
        text = text.replace(b",", b".")
    return text.translate(bytes.maketrans(b",;\t", b"   "))


def _count_numbers(fields: list[str]) -> int:
    return sum(bool(_NUMBER.fullmatch(field)) for field in fields)


def _is_numeric_column(rows: list[list[str]], column: int) -> bool:
    cells = [row[column] for row in rows if column < len(row) and row[column]]
    return bool(cells) and _count_numbers(cells) >= len(cells) / 2


def _is_numeric(fields: list[str]) -> bool:
    return _count_numbers(fields) == len(fields)


def _find_named_columns(header: str, delimiter: str | None, row: list[str]) -> dict[str, int]:
    """Return the indices of the coordinates and the colours, if `header` names the columns."""
    for header_delimiter in (delimiter, None):
        fields = _split_line(header.lstrip("#/ "), header_delimiter)
        names = [re.sub(r"\W", "", _UNIT.sub("", field.lower())) for field in fields]
        names = [_COLUMN_ALIASES.get(name, name) for name in names]
        if header_delimiter is None:
            names = list(filter(None, names))
        # pandas and R may write an index first, without a name.
        offset = int(len(row) == len(names) + 1 and bool(row[-1]) and row[0].isdecimal())
        if set("xyz") <= set(names) and len(names) + offset >= len(row) - (not row[-1]):
            return {
                name: names.index(name) + offset for name in names if name in _USED_COLUMN_NAMES
            }
    return {}


def _read_table(layout: _Layout) -> Array:
    """Read the named columns, or else all numeric ones, as (rows, columns) of float64."""
    body = layout.body if layout.delimiter else _replace_delimiters(layout.body)
    columns = list(layout.named_columns.values()) or layout.numeric_columns
    delimiter = None if layout.delimiter == " " else layout.delimiter
    options = {"delimiter": delimiter, "quotechar": '"', "encoding": "latin-1"}
    if len(layout.numeric_columns) == layout.column_count > max(columns):
        try:
            return parse_text_rows(body, MAX_POINTS + 1, **options)[:, columns]
        except ValueError:
            if layout.delimiter is None:
                raise
    # This is several times slower, but takes empty cells, decimal commas, and # in a label.
    body = re.sub(rb"(?m)^[ \t]*#.*$|^[ \t,;\"]+$", b"", body)
    return parse_text_rows(
        body, MAX_POINTS + 1, usecols=columns, converters=_parse_cell, comments=None, **options
    )


def _parse_cell(cell: str) -> float:
    """Parse a number. An empty cell is NaN, as spreadsheets and pandas write it."""
    return float(cell.strip(' "').replace(",", ".") or "nan")
