"""The format of cached features and saved memories: msgpack with numeric arrays and tensors."""

import struct
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgpack
import numpy as np

# Extension type codes. The payload of each is [dtype, shape, bytes in C order].
_ARRAY_CODE = 1
_TENSOR_CODE = 2
# The msgpack format bytes that precede a 32-bit length.
_BIN_32 = 0xC6
_EXT_32 = 0xC9
_NUMERIC_KINDS = "biuf"
_CHUNK_BYTES = 1 << 20


def pack(value: Any) -> bytes:
    """Serialise `value`, which may contain numeric arrays and torch tensors.

    Raises:
        TypeError: `value` contains an unsupported type.
    """
    return msgpack.packb(value, default=encode_extension)


def unpack(data: bytes) -> Any:
    """Deserialise the output of `pack`. Arrays are read-only, and tensors are on the CPU.

    Raises:
        ValueError: `data` is malformed.
    """
    return msgpack.unpackb(data, ext_hook=decode_extension, strict_map_key=False)


def pack_chunks(value: Any) -> Iterator[bytes | memoryview]:
    """Yield the serialisation of `value` in chunks, without copying large contiguous arrays."""
    packer = msgpack.Packer()
    if type(value) is dict:
        yield packer.pack_map_header(len(value))
        for key, item in value.items():
            yield pack(key)
            yield from pack_chunks(item)
    elif type(value) in (list, tuple) and any(
        isinstance(item, np.ndarray | dict) for item in value
    ):
        yield packer.pack_array_header(len(value))
        for item in value:
            yield from pack_chunks(item)
    elif _is_numeric_array(value) and value.nbytes > _CHUNK_BYTES:
        raw = np.ascontiguousarray(value).reshape(-1).view(np.uint8).data
        header = packer.pack_array_header(3) + pack(value.dtype.str) + pack(value.shape)
        header += struct.pack(">BI", _BIN_32, len(raw))
        yield struct.pack(">BIb", _EXT_32, len(header) + len(raw), _ARRAY_CODE) + header
        for offset in range(0, len(raw), _CHUNK_BYTES):
            yield raw[offset : offset + _CHUNK_BYTES]
    else:
        yield pack(value)


def unpack_chunks(chunks: Iterable[bytes], max_bytes: int) -> Any:
    """Deserialise one value from a stream of `chunks`, buffering at most `max_bytes`."""
    unpacker = msgpack.Unpacker(
        ext_hook=decode_extension, strict_map_key=False, max_buffer_size=max_bytes
    )
    values = []
    for chunk in chunks:
        unpacker.feed(chunk)
        values += unpacker
    [value] = values
    return value


def _is_numeric_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in _NUMERIC_KINDS


def encode_extension(value: Any) -> Any:
    """Convert a value that msgpack does not know to one that it does, or raise `TypeError`."""
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Mapping):  # such as the scores of an answer
        return dict(value)
    if _is_numeric_array(value):
        return msgpack.ExtType(_ARRAY_CODE, pack([value.dtype.str, value.shape, value.tobytes()]))
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor):
        raw = value.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy().tobytes()
        dtype_name = str(value.dtype).removeprefix("torch.")
        return msgpack.ExtType(_TENSOR_CODE, pack([dtype_name, tuple(value.shape), raw]))
    raise TypeError(
        f"it holds a {type(value).__name__}; use numbers, text, lists, dicts, arrays and tensors"
    )


def decode_extension(code: int, data: bytes) -> Any:
    """Decode the array or tensor in a msgpack extension, or raise `ValueError`."""
    dtype_name, shape, raw = msgpack.unpackb(data)
    if code == _TENSOR_CODE:
        import torch

        dtype = vars(torch).get(dtype_name)
        if not isinstance(dtype, torch.dtype):
            raise ValueError(f"expected a torch dtype, not {dtype_name!r:.40}")
        flat = torch.frombuffer(bytearray(raw), dtype=dtype) if raw else torch.empty(0, dtype=dtype)
        return flat.reshape(shape)
    if code != _ARRAY_CODE:
        raise ValueError(f"expected extension type {_ARRAY_CODE} or {_TENSOR_CODE}, not {code}")
    if np.dtype(dtype_name).kind not in _NUMERIC_KINDS:
        raise ValueError(f"expected a numeric dtype, not {dtype_name!r:.40}")
    return np.frombuffer(raw, dtype_name).reshape(shape)
