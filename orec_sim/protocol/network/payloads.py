"""The bytes of a message: the format of a memory's state, which also keeps tuples and records."""

from collections.abc import Callable
from typing import Any

import msgpack

from orec_sim.contracts import Answer, Block, Observation
from orec_sim.utils.io.packing import decode_extension, encode_extension

# Extension type codes, after those of `packing`. The payload of each is the list of its items.
_TUPLE_CODE = 16
_CODES = {Observation: 17, Block: 18, Answer: 19}
_RECORD_TYPES = {code: record_type for record_type, code in _CODES.items()}
_PLAIN_TYPES: tuple[type, ...] = (dict, list, int, float, str, bytes)

ObservationConverter = Callable[[Observation], Observation]


def encode_payload(payload: Any, convert: ObservationConverter | None = None) -> bytes:
    """Serialise `payload`, with each `Observation` in it replaced by the result of any `convert`.

    Raises:
        TypeError: `payload` contains an unsupported type.
    """

    def encode_value(value: Any) -> Any:
        if convert and isinstance(value, Observation):
            value = convert(value)
        if isinstance(value, tuple):
            code = _CODES.get(type(value), _TUPLE_CODE)
            return msgpack.ExtType(code, encode_payload(list(value), convert))
        for plain_type in _PLAIN_TYPES:  # a subclass, such as a `Counter`
            if isinstance(value, plain_type):
                return plain_type(value)
        return encode_extension(value)

    return msgpack.packb(payload, default=encode_value, strict_types=True)


def decode_payload(data: bytes) -> Any:
    """Return a new copy of the payload that `data` encodes. Its arrays are read-only."""
    return msgpack.unpackb(data, ext_hook=_decode_value, strict_map_key=False)


def _decode_value(code: int, data: bytes) -> Any:
    if code == _TUPLE_CODE:
        return tuple(decode_payload(data))
    if code in _RECORD_TYPES:
        return _RECORD_TYPES[code](*decode_payload(data))
    return decode_extension(code, data)
