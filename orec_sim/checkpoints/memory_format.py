"""The format of a memory file, which holds msgpack data and never code.

{"format": "orec-sim memory", "version": 1, "body": zlib(msgpack(body))}

The body has `agent`, `features`, `seed` and `state`, and perhaps `probes` and the fields of
`TeachingRecord`.
"""

import io
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from isal import isal_zlib  # zlib's format, several times as fast

from orec_sim.checkpoints.migrations import (
    migrate_categories,
    migrate_component_name,
    migrate_novelty,
    migrate_settings,
)
from orec_sim.contracts import Array
from orec_sim.contracts.abilities import Saveable
from orec_sim.errors import OrecError
from orec_sim.protocol.novelty import NoveltyDetector
from orec_sim.protocol.teaching_record import TeachingRecord
from orec_sim.registry.component import Component
from orec_sim.registry.lookup import Role, resolve_component
from orec_sim.utils.io.packing import pack, pack_chunks, unpack, unpack_chunks

FORMAT = "orec-sim memory"
VERSION = 1
MAX_BYTES = (4 << 30) - 1
_CHUNK_BYTES = 1 << 16
_BIN32_MARKER = b"\xc6"  # in msgpack, followed by the length and the bytes
_LENGTH_BYTES = 4
# The file up to its body's length. It is packed separately so that the body need not be copied.
_HEADER = pack({"format": FORMAT, "version": VERSION, "body": None})[:-1] + _BIN32_MARKER


def pack_memory(
    agent: Saveable,
    agent_spec: Component,
    features: Sequence[Component],
    seed: int,
    record: TeachingRecord | None = None,
    probes: Sequence[Array | None] = (),
) -> bytes:
    """Serialise an agent as the contents of a memory file.

    Args:
        agent: The agent, detector or robot whose state is saved.
        agent_spec: Its class and settings.
        features: The descriptors whose blocks it was taught.
        seed: The seed that it was built with.
        record: What it was taught.
        probes: The output of each descriptor for one fixed cloud.

    Raises:
        OrecError: The agent's state cannot be serialised, or exceeds 4 GiB.
    """
    record = record or TeachingRecord()
    compressor = isal_zlib.compressobj(1)
    file = io.BytesIO()
    file.write(_HEADER + bytes(_LENGTH_BYTES))
    try:
        body = {
            "agent": _serialize_component(agent_spec),
            "features": [_serialize_component(feature) for feature in features],
            "seed": seed,
            "categories": list(record.categories),
            "taught": np.array(sorted(record.view_hashes), np.int64),
            "probes": list(probes),
            "novelty": record.novelty.get_state(),
            "unknown_below": record.unknown_below,
            "state": agent.state(),
        }
        for chunk in _limit_size(pack_chunks(body)):
            file.write(compressor.compress(chunk))
    except Exception as error:  # `state` is the user's code
        raise OrecError(f"the state of {agent_spec.name} cannot be saved: {error}") from None
    file.write(compressor.flush())
    body_length = file.tell() - len(_HEADER) - _LENGTH_BYTES
    file.seek(len(_HEADER))
    file.write(body_length.to_bytes(_LENGTH_BYTES))
    return file.getvalue()


def read_memory(path: Path) -> dict[str, Any]:
    """Return the body of a memory file.

    Raises:
        OrecError: The file is unreadable, too large, damaged, or of a later version of the format.
    """
    try:
        if (size := path.stat().st_size) > MAX_BYTES:
            raise OrecError(f"{path} has {size:,} bytes, and a memory may be 4 GiB at most")
        if path.is_dir():
            raise OrecError(f"{path} is a directory. A study's memory files are in memories/")
        envelope = unpack(path.read_bytes())
        if envelope["format"] != FORMAT:
            raise ValueError
        if envelope["version"] > VERSION:
            raise OrecError(
                f"{path}: its format is version {envelope['version']}, and this orec-sim reads up "
                f"to {VERSION}. Upgrade orec-sim."
            )
        chunks = _limit_size(_decompress_chunks(envelope.pop("body")))
        return dict(unpack_chunks(chunks, MAX_BYTES))
    except OSError as error:
        raise OrecError(f"{path}: {error.strerror}") from None
    except KeyError, TypeError, ValueError, isal_zlib.error:
        raise OrecError(
            f"{path}: it is damaged, or is not an orec-sim memory. `orec-sim learn` makes one"
        ) from None


def restore_teaching_record(
    body: dict[str, Any], agent_categories: Iterable[str] = ()
) -> TeachingRecord:
    """Return the record of what a memory was taught.

    Args:
        body: The result of `read_memory`.
        agent_categories: The categories that the restored agent reports. They are added to those
            of `body`, which an earlier release may not have recorded.
    """
    stored_categories = body["categories"] if "categories" in body else migrate_categories(body)
    categories = dict.fromkeys([*stored_categories, *agent_categories])
    if "novelty" in body:
        novelty = NoveltyDetector.from_state(body["novelty"])
    else:
        novelty = migrate_novelty(body, set(categories))
    return TeachingRecord(
        categories=categories,
        view_hashes=set(np.asarray(body.get("taught", ())).tolist()),
        novelty=novelty,
        unknown_below=body.get("unknown_below"),
    )


def resolve_saved_component(
    role: Role, entry: dict[str, Any], trusted: Sequence[Component]
) -> Component:
    """Return a saved component with its settings, without importing any module that it names.

    Args:
        role: The role of the component.
        entry: The body's `agent`, or one of its `features`.
        trusted: The components that the caller named. A saved `module:Class` resolves to the first
            with that class name, so a plug-in's file may move.

    Raises:
        OrecError: `entry` names a plug-in that is not in `trusted`, or has an invalid setting.
    """
    _, colon, class_name = entry["name"].rpartition(":")
    matches = [spec for spec in trusted if colon and spec.name.rpartition(":")[2] == class_name]
    name = migrate_component_name(role, entry["name"])
    if not matches and ":" in name:
        setting = "features" if role == "features" else "agent"
        raise OrecError(
            f"it was made with the plug-in {name}. If you trust that, name it with `{setting}`"
        )
    component = matches[0] if matches else resolve_component(role, name)
    return component.with_options(migrate_settings(component.cls, entry["settings"]))


def _serialize_component(component: Component) -> dict[str, Any]:
    """Return its name and every setting, so that a changed default cannot alter the memory."""
    return {
        "name": component.name.partition("#")[0],
        "settings": {
            key: str(value) if isinstance(value, Path) else value
            for key, value in (*component.get_settings().items(), *component.data_settings)
            if isinstance(value, Path) or _is_plain_data(value)
        },
    }


def _is_plain_data(value: Any) -> bool:
    if isinstance(value, dict):
        return all(map(_is_plain_data, [*value, *value.values()]))
    if isinstance(value, list | tuple):
        return all(map(_is_plain_data, value))
    return isinstance(value, bool | int | float | str | None)


def _decompress_chunks(compressed: bytes) -> Iterator[bytes]:
    decompressor = isal_zlib.decompressobj()
    for offset in range(0, len(compressed), _CHUNK_BYTES):
        yield decompressor.decompress(compressed[offset : offset + _CHUNK_BYTES])
    yield decompressor.flush()
    if not decompressor.eof:
        raise ValueError("the body is truncated")


def _limit_size(chunks: Iterable[Any]) -> Iterator[bytes]:
    """Yield the chunks of an uncompressed body, and raise `ValueError` beyond `MAX_FILE_BYTES`."""
    size = 0
    for chunk in chunks:
        size += len(chunk)
        if size > MAX_BYTES:
            raise ValueError("it would be larger than the limit of 4 GiB")
        yield chunk
