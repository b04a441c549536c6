"""The JSON and the binary data of a glTF 2.0 file."""

import base64
import json
import struct
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from orec_sim.contracts import Array

MAX_DECODED_BYTES = 1 << 30
MESHOPT_EXTENSIONS = ("EXT_meshopt_compression", "KHR_meshopt_compression")
_COMPONENT_TYPES = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_COMPONENT_COUNTS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4}
_GLB_HEADER = struct.Struct("<4sII")  # magic, version, file length
_CHUNK_HEADER = struct.Struct("<I4s")  # length, type


class GltfDocument:
    """A `.gltf` or `.glb` file.

    Args:
        data: The contents of the file.
        read_file: Returns the contents of a file that the document refers to.

    Attributes:
        tree: The document's JSON.

    Raises:
        ValueError: `data` is not glTF 2.0.
    """

    def __init__(self, data: bytes, read_file: Callable[[str], bytes]) -> None:
        chunks = _split_glb(data) if data.startswith(b"glTF") else {b"JSON": data}
        try:
            self.tree: dict[str, Any] = json.loads(chunks.get(b"JSON", b"").rstrip(b"\0"))
        except ValueError as error:
            raise ValueError(f"it is not glTF: invalid JSON ({error})") from None
        version = str(self.tree.get("asset", {}).get("version", "2.0"))
        if not version.startswith("2"):
            raise ValueError(f"it has glTF version {version}, expected 2.0")
        self._buffer_views: dict[int, bytes] = {}
        self._read_file = read_file
        self._binary_chunk = chunks.get(b"BIN\0", b"")
        self._buffers: dict[int, bytes] = {}
        self._decoded_size = 0

    def read_uri(self, uri: str) -> bytes:
        """Return the contents of a data URI or of a neighbouring file."""
        if uri.startswith("data:"):
            return base64.b64decode(uri.partition("base64,")[2])
        return self._read_file(uri)

    def read_buffer_view(self, index: int) -> bytes:
        """Return the contents of a buffer view, decompressed if it has meshopt compression."""
        if index not in self._buffer_views:
            view = self.tree["bufferViews"][index]
            compressed = find_extension(view, MESHOPT_EXTENSIONS)
            self._buffer_views[index] = (
                self._decode_meshopt(compressed) if compressed else self._read_range(view)
            )
        return self._buffer_views[index]

    def read_accessor(self, index: int) -> Array:
        """Return (count, components) values. Normalised integers become floats."""
        accessor = self.tree["accessors"][index]
        shape = (accessor["count"], _COMPONENT_COUNTS[accessor["type"]])
        self.reserve_bytes(4 * shape[0] * shape[1])
        if "bufferView" in accessor:
            values = self._read_array(accessor, accessor["componentType"], shape)
        else:
            values = np.zeros(shape, _COMPONENT_TYPES[accessor["componentType"]])
        if sparse := accessor.get("sparse"):
            count = sparse["count"]
            rows = self._read_array(
                sparse["indices"], sparse["indices"]["componentType"], (count, 1)
            )
            values[rows[:, 0]] = self._read_array(
                sparse["values"], accessor["componentType"], (count, shape[1])
            )
        return normalize_integers(values) if accessor.get("normalized") else values

    def reserve_bytes(self, size: int) -> None:
        """Count `size` bytes that are about to be decoded against `MAX_DECODED_BYTES`."""
        self._decoded_size += size
        if size < 0 or self._decoded_size > MAX_DECODED_BYTES:
            raise ValueError(
                f"it declares {self._decoded_size:,} bytes of decoded data, expected at most "
                f"{MAX_DECODED_BYTES:,}"
            )

    def _read_range(self, reference: dict[str, Any]) -> bytes:
        """Return the bytes that an object's `buffer`, `byteOffset` and `byteLength` name."""
        index = reference["buffer"]
        if index not in self._buffers:
            uri = self.tree["buffers"][index].get("uri")
            self._buffers[index] = self.read_uri(uri) if uri else self._binary_chunk
        start = reference.get("byteOffset", 0)
        end = start + reference["byteLength"]
        size = len(self._buffers[index])
        if end > size:
            raise ValueError(f"its buffer {index} has {size} bytes, expected at least {end}")
        return self._buffers[index][start:end]

    def _decode_meshopt(self, extension: dict[str, Any]) -> bytes:
        import meshopt

        data = self._read_range(extension)
        count = extension["count"]
        stride = extension["byteStride"]
        self.reserve_bytes(count * stride)
        try:
            mode = extension["mode"]
            rows = meshopt.decode_gltf_buffer(data, count, stride, mode, extension.get("filter"))
        except (RuntimeError, ValueError) as error:
            raise ValueError(f"its meshopt data cannot be decoded: {error}") from None
        return rows.tobytes()

    def _read_array(
        self, reference: dict[str, Any], component_type: int, shape: tuple[int, int]
    ) -> Array:
        dtype = np.dtype(_COMPONENT_TYPES[component_type])
        view = self.tree["bufferViews"][reference["bufferView"]]
        strides = (view.get("byteStride", dtype.itemsize * shape[1]), dtype.itemsize)
        data = self.read_buffer_view(reference["bufferView"])
        return np.ndarray(shape, dtype, data, reference.get("byteOffset", 0), strides).copy()


def find_extension(element: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    """Return the data of the first of these extensions that `element` has, or an empty dict."""
    extensions = element.get("extensions", {})
    return next((extensions[name] for name in names if name in extensions), {})


def normalize_integers(values: Array) -> Array:
    """Map unsigned integers to [0, 1] and signed ones to [−1, 1]. Floats are unchanged."""
    if values.dtype.kind == "f":
        return values
    return np.maximum(values / np.iinfo(values.dtype).max, -1)


def _split_glb(data: bytes) -> dict[bytes, bytes]:
    """Return the first chunk of each type."""
    _, version, length = _GLB_HEADER.unpack_from(data)
    if version != 2:
        raise ValueError(f"it has glTF version {version}, expected 2.0")
    if length > len(data):
        raise ValueError(f"it is truncated: it has {len(data)} bytes, expected {length}")
    chunks: dict[bytes, bytes] = {}
    offset = _GLB_HEADER.size
    while offset + _CHUNK_HEADER.size <= length:
        size, chunk_type = _CHUNK_HEADER.unpack_from(data, offset)
        offset += _CHUNK_HEADER.size
        chunks.setdefault(chunk_type, data[offset : offset + size])
        offset += size
    return chunks
