"""Read and write PCL's PCD format: ascii, binary and binary_compressed, from version .5 on."""

import io
import re
import struct
from collections.abc import Sequence

import lzf
import numpy as np

from orec_sim.clouds.geometry.transforms import pose_from_quaternion, quaternion_from_pose
from orec_sim.clouds.io.arrays import attach_source_image
from orec_sim.clouds.io.tables import (
    Column,
    RawCloud,
    Table,
    check_row_count,
    extract_colors,
    extract_points,
    parse_binary_table,
    parse_text_table,
)
from orec_sim.contracts import Array, Cloud

_MAX_HEADER_LINES = 1000
_MAX_LINE_BYTES = 65_536
_MAX_LZF_RATIO = 88  # three bytes encode a run of at most 264

_Header = dict[str, list[str]]  # the words after each keyword


def parse_pcd(data: bytes) -> RawCloud:
    """Parse all points of a PCD file, those with NaN included.

    Raises:
        ValueError: The file is damaged. The message gives the cause.
    """
    header, table, columns = parse_pcd_table(data)
    viewpoint = [float(value) for value in header.get("VIEWPOINT", [0, 0, 0, 1, 0, 0, 0])]
    if len(viewpoint) != 7 or not np.isfinite(viewpoint).all():
        raise ValueError(f"its VIEWPOINT is {viewpoint}; expected seven finite numbers")
    pose = pose_from_quaternion(viewpoint[:3], [*viewpoint[4:], viewpoint[3]])
    cloud = RawCloud(
        points=extract_points(table), colors=extract_colors(table, columns), sensor_pose=pose
    )
    height = next((int(word) for word in header.get("HEIGHT", ()) if word.isdecimal()), 1)
    if height > 1:
        return attach_source_image(cloud, (height, len(cloud.points) // height))
    return cloud


def parse_pcd_table(data: bytes) -> tuple[_Header, Table, list[Column]]:
    """Parse a PCD file into its header entries, the values of each field, and the field types.

    Raises:
        ValueError: The file is damaged. The message gives the cause.
    """
    header, body_offset = _parse_header(data)
    try:
        columns = _parse_columns(header)
        if "POINTS" in header:
            row_count = int(header["POINTS"][0])
        else:
            row_count = int(header["WIDTH"][0]) * int(header.get("HEIGHT", ["1"])[0])
        encoding = header["DATA"][0].lower()
    except KeyError as error:
        raise ValueError(f"invalid PCD header: {error.args[0]} is missing") from None
    except IndexError:
        raise ValueError("invalid PCD header: POINTS, WIDTH, HEIGHT or DATA is empty") from None
    except (TypeError, ValueError) as error:
        raise ValueError(f"invalid PCD header: {error}") from None
    check_row_count(row_count)
    if encoding == "ascii":
        body = data[body_offset:]
        table = parse_text_table(body, columns, row_count, allow_trailing_text=False)
        columns = [_correct_color_type(c, table[c.name], body[:4096]) for c in columns]
    elif encoding == "binary":
        table = parse_binary_table(memoryview(data)[body_offset:], columns, row_count)
    elif encoding == "binary_compressed":
        table = _parse_compressed_table(data[body_offset:], columns, row_count)
    else:
        raise ValueError(f"its DATA is {encoding!r}; expected ascii, binary or binary_compressed")
    return header, table, columns


def format_pcd(cloud: Cloud) -> bytes:
    """Serialise `cloud`, with its colours and its sensor pose, as a binary PCD file."""
    point_count = len(cloud.points)
    fields = ["x", "y", "z"] if cloud.colors is None else ["x", "y", "z", "rgb"]
    records = np.empty((point_count, len(fields)), "<f4")
    records[:, :3] = cloud.points
    if cloud.colors is not None:
        # Alpha stays 0: with 255, bright reds are NaN as floats, and some readers drop them.
        records.view("<u4")[:, 3] = cloud.colors @ np.array([1 << 16, 1 << 8, 1], np.uint32)
    x, y, z, w = quaternion_from_pose(cloud.sensor_pose)
    viewpoint = " ".join(f"{value:.9g}" for value in (*cloud.sensor_pose[:3, 3], w, x, y, z))
    header = (
        "# .PCD v0.7 - Point Cloud Data file format\nVERSION 0.7\n"
        f"FIELDS {' '.join(fields)}\n"
        f"SIZE{' 4' * len(fields)}\nTYPE{' F' * len(fields)}\nCOUNT{' 1' * len(fields)}\n"
        f"WIDTH {point_count}\nHEIGHT 1\nVIEWPOINT {viewpoint}\nPOINTS {point_count}\nDATA binary\n"
    )
    return header.encode() + records.tobytes()


def _parse_header(data: bytes) -> tuple[_Header, int]:
    """Return the header entries and the byte offset of the body."""
    header = {}
    stream = io.BytesIO(data)
    for _ in range(_MAX_HEADER_LINES):
        words = stream.readline(_MAX_LINE_BYTES).decode("utf-8-sig", errors="replace").split()
        if words and not words[0].startswith("#"):
            header[words[0].upper()] = words[1:]
            if "DATA" in header:
                return header, stream.tell()
    raise ValueError("its header is truncated or is not PCD: there is no DATA line")


def _parse_columns(header: _Header) -> list[Column]:
    names = header["FIELDS"]
    if not names:
        raise ValueError("FIELDS is empty")
    sizes = header.get("SIZE", ["4"] * len(names))
    types = header.get("TYPE", ["F"] * len(names))
    counts = header.get("COUNT", ["1"] * len(names))
    for keyword, entries in {"SIZE": sizes, "TYPE": types, "COUNT": counts}.items():
        if len(entries) != len(names):
            raise ValueError(f"FIELDS has {len(names)} entries, {keyword} has {len(entries)}")
    columns = []
    for name, kind, size, count in zip(names, types, sizes, counts, strict=True):
        dtype = np.dtype(f"<{kind.lower()}{size}")
        if int(count) < 1 or dtype.kind not in "fiu":
            raise ValueError(
                f"{name} has TYPE {kind} and COUNT {count}; expected F, I or U, and at least 1"
            )
        columns.append(Column(name=name.lower(), dtype=dtype, width=int(count)))
    return columns


def _correct_color_type(column: Column, values: Array, text_sample: bytes) -> Column:
    """Return `column` as uint32 if it is a colour that was printed as the integer 0xAARRGGBB.

    Some writers do that although they declare a float. Printed as floats, packed colours are tiny,
    huge, or rounded as in 4.2108e+06.
    """
    if column.name in ("rgb", "rgba") and not re.search(rb"\d\.\d{1,5}e\+0*6\b", text_sample):
        values = values[np.isfinite(values)]
        if ((values % 1 == 0) & (values >= -(2**31)) & (values < 2**32)).all():
            return column._replace(dtype=np.dtype(np.uint32))
    return column


def _parse_compressed_table(body: bytes, columns: Sequence[Column], row_count: int) -> Table:
    columns = [column for column in columns if column.name != "_"]  # PCL omits padding fields
    expected_size = row_count * sum(column.dtype.itemsize * column.width for column in columns)
    compressed_size, declared_size = struct.unpack("<II", body[:8].ljust(8, b"\xff"))
    compressed = body[8 : 8 + compressed_size]
    if len(body) < 8 + compressed_size:
        raise ValueError("it is truncated: the compressed points end early")
    is_plausible = declared_size == expected_size <= compressed_size * _MAX_LZF_RATIO
    try:
        decompressed = lzf.decompress(compressed, expected_size) if is_plausible else None
    except ValueError:
        decompressed = None
    if decompressed is None or len(decompressed) != expected_size:
        raise ValueError(f"its compressed points are damaged; expected {expected_size:,} bytes")
    table = {}
    offset = 0
    for column in columns:  # stored field by field, not point by point
        values = np.frombuffer(decompressed, column.dtype, row_count * column.width, offset)
        table[column.name] = values[:: column.width]
        offset += values.nbytes
    return table
