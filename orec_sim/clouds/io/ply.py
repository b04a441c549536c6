"""Parse the vertices, the faces and the camera of a PLY file, in ascii or either byte order."""

import io
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from orec_sim.clouds.io.surfaces import sample_mesh
from orec_sim.clouds.io.tables import (
    MAX_POINTS,
    Column,
    RawCloud,
    Table,
    check_row_count,
    create_record_dtype,
    extract_colors,
    extract_points,
    parse_binary_table,
    parse_text_rows,
    parse_text_table,
)
from orec_sim.contracts import Array

_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
# PLY's other type names, int8 to float64, are NumPy's too.
_C_TYPES = {
    "char": "int8",
    "uchar": "uint8",
    "short": "int16",
    "ushort": "uint16",
    "int": "int32",
    "uint": "uint32",
    "float": "float32",
    "double": "float64",
}
_MAX_HEADER_BYTES = 1_000_000
_MAX_LIST_LENGTH = 10_000
_MAX_FACES = 2 * MAX_POINTS
_USED_ELEMENTS = ("vertex", "camera", "face")
_INDEX_LIST_NAMES = ("vertex_indices", "vertex_index")
_TRIANGLES_KEY = "triangle indices"  # a key that no property can have


class _Property(NamedTuple):
    name: str
    dtype: np.dtype
    length_dtype: np.dtype | None = None  # None unless it is a list


class _Element(NamedTuple):
    name: str
    row_count: int
    properties: list[_Property]


class _RowGroup(NamedTuple):
    """Holds the rows of an element whose lists have the same lengths."""

    columns: list[Column]
    arrays: list[Array]  # (rows, width) for each column


_ParsedElement = tuple[Table, list[Column]]


def parse_ply(data: bytes) -> RawCloud:
    """Parse all vertices, those with NaN included, or else sample points on the faces of a mesh.

    Raises:
        ValueError: The file is damaged. The message gives the cause.
    """
    header_end = re.search(rb"end_header[ \t]*\r?\n", data[:_MAX_HEADER_BYTES])
    if header_end is None:
        raise ValueError("its header is truncated or is not PLY: there is no end_header line")
    header = data[: header_end.start()].decode("utf-8-sig", errors="replace")
    try:
        is_text, elements = _parse_header(header)
    except (IndexError, KeyError, TypeError, ValueError) as error:
        raise ValueError(
            f"its header has a missing or invalid format, element or property line: {error}"
        ) from None
    vertices = next((element for element in elements if element.name == "vertex"), None)
    if vertices is None:
        raise ValueError("it has no vertices")
    check_row_count(vertices.row_count)
    face_count = sum(element.row_count for element in elements if element.name == "face")
    if face_count > _MAX_FACES:
        raise ValueError(f"it declares {face_count:,} faces; the limit is {_MAX_FACES:,}")

    last_used = max(i for i, element in enumerate(elements) if element.name in _USED_ELEMENTS)
    elements = [element for element in elements[: last_used + 1] if element.row_count > 0]
    parse_elements = _parse_text_elements if is_text else _parse_binary_elements
    parsed = dict(parse_elements(data[header_end.end() :], elements))
    table, columns = parsed["vertex"]
    pose = _extract_camera_pose(parsed["camera"][0]) if "camera" in parsed else np.eye(4)
    cloud = RawCloud(
        points=extract_points(table), colors=extract_colors(table, columns), sensor_pose=pose
    )
    if "face" not in parsed:
        return cloud
    faces, face_columns = parsed["face"]
    return sample_mesh(cloud, faces[_TRIANGLES_KEY], extract_colors(faces, face_columns))


def _parse_header(text: str) -> tuple[bool, list[_Element]]:
    """Return whether the body is ascii, and the declared elements."""
    lines = list(filter(None, map(str.split, text.lower().splitlines())))
    encoding = {words[0]: words for words in lines}["format"][1]

    def parse_dtype(name: str) -> np.dtype:
        dtype = np.dtype(_C_TYPES.get(name, name))
        if dtype.kind not in "fiu":
            raise TypeError(f"the type {name!r} is not numeric")
        return dtype.newbyteorder(_BYTE_ORDERS[encoding])  # type: ignore[arg-type]

    elements: list[_Element] = []
    for keyword, *words in lines:
        if keyword == "element":
            elements.append(_Element(name=words[0], row_count=int(words[1]), properties=[]))
        elif keyword == "property" and words[0] == "list":
            list_property = _Property(
                name=words[3], dtype=parse_dtype(words[2]), length_dtype=parse_dtype(words[1])
            )
            elements[-1].properties.append(list_property)
        elif keyword == "property":
            elements[-1].properties.append(_Property(name=words[1], dtype=parse_dtype(words[0])))
    return encoding == "ascii", elements


def _parse_text_elements(
    body: bytes, elements: list[_Element]
) -> Iterator[tuple[str, _ParsedElement]]:
    for element in elements:
        body = body.lstrip()
        if element.name in ("vertex", "camera"):
            columns = _infer_columns(element, io.BytesIO(body).readline().split())
            table = parse_text_table(body, columns, element.row_count, allow_trailing_text=True)
            yield element.name, (table, columns)
        elif _is_face_list(element):
            yield element.name, _triangulate_faces(element, _read_text_faces(body, element))
        if element is not elements[-1]:
            body = re.sub(rb"\n\s*\n", b"\n", body).split(b"\n", element.row_count)[-1]


def _parse_binary_elements(
    data: bytes, elements: list[_Element]
) -> Iterator[tuple[str, _ParsedElement]]:
    body = memoryview(data)
    for element in elements:
        if element.name in ("vertex", "camera"):
            columns = _infer_columns(element, body)
            table = parse_binary_table(body, columns, element.row_count)
            if not _has_uniform_lists(table):
                raise ValueError(f"its {element.name} rows hold lists of different lengths")
            yield element.name, (table, columns)
            body = body[element.row_count * _count_row_bytes(columns) :]
            continue
        groups, body = _read_binary_groups(body, element)
        if _is_face_list(element):
            yield element.name, _triangulate_faces(element, groups)


def _is_face_list(element: _Element) -> bool:
    names = [name for name, _, length_dtype in element.properties if length_dtype is not None]
    return element.name == "face" and not set(names).isdisjoint(_INDEX_LIST_NAMES)


def _read_text_faces(body: bytes, element: _Element) -> list[_RowGroup]:
    lines_by_length = defaultdict(list)
    for line in islice(filter(bytes.strip, io.BytesIO(body)), element.row_count):
        lines_by_length[len(line.split())].append(line)
    count = sum(map(len, lines_by_length.values()))
    if count < element.row_count:
        raise ValueError(f"it is truncated: {count:,} of {element.row_count:,} faces are present")
    groups = []
    for length, lines in lines_by_length.items():
        columns = _infer_columns(element, lines[0].split())
        ends = np.cumsum([column.width for column in columns])
        if ends[-1] > length:
            raise ValueError(f"it is truncated: a face has {length} values, expected {ends[-1]}")
        arrays = np.hsplit(parse_text_rows(b"".join(lines)), ends)[:-1]
        groups.append(_RowGroup(columns=columns, arrays=arrays))
    return groups


def _read_binary_groups(body: memoryview, element: _Element) -> tuple[list[_RowGroup], memoryview]:
    """Read an element whose lists may differ in length. Also return the bytes after it."""
    row_count = element.row_count
    columns = _infer_columns(element, body)
    size = row_count * _count_row_bytes(columns)
    chunks_by_layout: defaultdict[tuple[Column, ...], list[memoryview]] = defaultdict(list)
    if len(body) >= size and _has_uniform_lists(parse_binary_table(body, columns, row_count)):
        chunks_by_layout[tuple(columns)].append(body[:size])
        body = body[size:]
    else:
        for row in range(row_count):
            columns = _infer_columns(element, body)
            size = _count_row_bytes(columns)
            if len(body) < size:
                raise ValueError(
                    f"it is truncated: {row:,} of {row_count:,} {element.name} rows are present"
                )
            chunks_by_layout[tuple(columns)].append(body[:size])
            body = body[size:]
    groups = []
    for layout, chunks in chunks_by_layout.items():
        records = np.frombuffer(b"".join(chunks), create_record_dtype(layout))
        arrays = [records[f"f{i}"] for i in range(len(layout))]
        groups.append(_RowGroup(columns=list(layout), arrays=arrays))
    return groups, body


def _triangulate_faces(element: _Element, groups: list[_RowGroup]) -> _ParsedElement:
    """Split each polygon into a fan of triangles, which keep its scalar properties."""
    scalars = [
        Column(name=name, dtype=dtype)
        for name, dtype, length_dtype in element.properties
        if length_dtype is None
    ]
    values: dict[str, list[Array]] = {column.name: [np.empty(0)] for column in scalars}
    values[_TRIANGLES_KEY] = [np.empty((0, 3))]
    for columns, arrays in groups:
        table = {column.name: array for column, array in zip(columns, arrays, strict=True)}
        index_lists = (table[name] for name in _INDEX_LIST_NAMES if name in table)
        polygons = next(index_lists, np.empty((0, 0)))
        for corner in range(2, polygons.shape[1]):
            values[_TRIANGLES_KEY].append(polygons[:, [0, corner - 1, corner]])
            for column in scalars:
                values[column.name].append(table[column.name][:, 0])
    return {name: np.concatenate(chunks) for name, chunks in values.items()}, scalars


def _infer_columns(element: _Element, row: list[bytes] | memoryview) -> list[Column]:
    """Return the columns of `element`, with the list lengths of one row of words or of bytes.

    PCL writes the padding of its point types as such lists.
    """
    columns: list[Column] = []
    for name, dtype, length_dtype in element.properties:
        if length_dtype is None:
            columns.append(Column(name=name, dtype=dtype))
            continue
        try:
            if isinstance(row, list):
                length = int(row[sum(column.width for column in columns)])
            else:
                length = int(np.frombuffer(row, length_dtype, 1, _count_row_bytes(columns))[0])
        except IndexError, OverflowError, ValueError:
            length = -1
        if not 0 <= length <= _MAX_LIST_LENGTH:
            raise ValueError(f"it is truncated, or a list of its {element.name} rows is damaged")
        columns.append(Column(name=f"length {len(columns)}", dtype=length_dtype))
        if length:
            list_name = name if name in _INDEX_LIST_NAMES else f"list {len(columns)}"
            columns.append(Column(name=list_name, dtype=dtype, width=length))
    if not columns:
        raise ValueError(f"its {element.name} rows have no properties")
    return columns


def _count_row_bytes(columns: list[Column]) -> int:
    return sum(column.dtype.itemsize * column.width for column in columns)


def _has_uniform_lists(table: Table) -> bool:
    list_lengths = (values for name, values in table.items() if name.startswith("length "))
    return all((lengths == lengths[0]).all() for lengths in list_lengths)


def _extract_camera_pose(camera: Table) -> Array:
    """Return the (4, 4) pose of PCL's camera element, in which x_axis* is the first matrix row."""
    pose = np.eye(4)
    for row, axis in enumerate("xyz"):
        names = (*(f"{axis}_axis{component}" for component in "xyz"), f"view_p{axis}")
        for column, name in enumerate(names):
            if name in camera:
                pose[row, column] = camera[name][0]
    if not np.isfinite(pose).all():
        return np.eye(4)
    if not np.allclose(pose[:3, :3] @ pose[:3, :3].T, np.eye(3), atol=1e-3):
        pose[:3, :3] = np.eye(3)
    return pose
