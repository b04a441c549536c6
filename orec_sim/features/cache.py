"""Cache features on disk, keyed by a view's content and a descriptor's settings and code.

    <directory>/<descriptor's fingerprint>/<random name>.data    the concatenated entries
    <directory>/<descriptor's fingerprint>/<random name>.index   each entry's location and checksum
    <directory>/<descriptor's fingerprint>/<random name>.inputs  the files that plug-ins read

The three files of one name are a segment. Each process appends only to segments that it created, so
neither concurrent studies nor network file systems need locks. An entry that cannot be read is
computed again, and so are all entries of a segment whose inputs have changed.
"""

import os
import re
import struct
import uuid
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import platformdirs
import xxhash
from cachetools import LRUCache

from orec_sim.utils.introspection.file_reads import track_reads
from orec_sim.utils.introspection.file_states import (
    FileState,
    find_outdated,
    format_states,
    read_states,
)

MAX_CACHE_BYTES = 8 << 30
_MAX_SEGMENT_BYTES = 256 << 20
_MEMORY_CACHE_BYTES = 16 << 20
_MAX_OPEN_FILES = 64
_INDEX_RECORD = struct.Struct("<16sQIQ")  # key, offset, length, checksum


def get_default_cache_directory() -> Path:
    """Return the directory that OREC_SIM_CACHE names, or else the user's cache directory."""
    return Path(os.environ.get("OREC_SIM_CACHE") or platformdirs.user_cache_path("orec-sim"))


class _Location(NamedTuple):
    data_file: str
    offset: int
    length: int
    checksum: int


class FeatureCache:
    """Stores the entries of one descriptor, each under the 16-byte digest of a view.

    Args:
        cache_directory: The directory of the whole cache.
        fingerprint: The name of the descriptor's directory.
        origins: The origins of the plug-ins that compute the entries, if any.
    """

    @track_reads()  # the cache is no input of a plug-in that uses it through the simulator
    def __init__(
        self, cache_directory: Path, fingerprint: str, origins: Collection[str] = ()
    ) -> None:
        self._directory = cache_directory / fingerprint
        self._origins = origins
        self._inputs: list[FileState] = []
        self._reused_inputs: list[FileState] = []
        self._is_current: dict[str, bool] = {}  # by a segment's data file
        self._locations: dict[bytes, list[_Location]] = {}
        # This lets a study continue when the disk is full or read-only.
        self._memory_cache: LRUCache[bytes, bytes] = LRUCache(_MEMORY_CACHE_BYTES, getsizeof=len)
        self._segment_size = 0
        self._start_segment()
        for index_file in _list_cache_files(self._directory, ".index"):
            with suppress(OSError):
                self._load_index(index_file)
        with suppress(OSError):
            os.utime(self._directory)  # marks it as recently used

    def get(self, key: bytes) -> bytes | None:
        """Return the entry for `key`, or None if it is absent, corrupt or outdated."""
        return self.get_all([key]).get(key)

    @track_reads()
    def get_all(self, keys: Iterable[bytes]) -> dict[bytes, bytes]:
        """Return the entries for `keys`, without those that are absent, corrupt or outdated."""
        entries = {}
        descriptors: dict[str, int] = {}  # of the open data files
        try:
            for key in keys:
                entry = self._read_entry(key, descriptors)
                if entry is not None or (entry := self._memory_cache.get(key)) is not None:
                    entries[key] = entry
        finally:
            _close_all(descriptors)
        return entries

    def add_inputs(self, states: Iterable[FileState]) -> None:
        """Make the entries that this instance writes depend on the `states` of its origins."""
        self._inputs += [state for state in states if state.origin in self._origins]

    def take_reused_inputs(self) -> list[FileState]:
        """Return the inputs of the segments that `get` has begun to use since the previous call."""
        states = self._reused_inputs
        self._reused_inputs = []
        return states

    @track_reads()
    def put(self, entries: dict[bytes, bytes]) -> None:
        """Store `entries` by key. If the disk cannot be written, they are held in memory only."""
        data_file = str(self._data_file)
        locations = {}
        index_records = []
        offset = self._segment_size
        for key, entry in entries.items():
            checksum = _compute_checksum(key, entry)
            locations[key] = [_Location(data_file, offset, len(entry), checksum)]
            index_records.append(_INDEX_RECORD.pack(key, offset, len(entry), checksum))
            offset += len(entry)
        try:
            self._append_to_segment(b"".join(entries.values()), b"".join(index_records))
        except OSError:
            self._start_segment()  # the current one may now end in a partial entry
            self._memory_cache.update(
                item for item in entries.items() if len(item[1]) <= _MEMORY_CACHE_BYTES
            )
            return
        self._locations |= locations
        self._segment_size = offset
        if self._segment_size > _MAX_SEGMENT_BYTES:
            self._start_segment()
            shrink_cache(self._directory.parent, MAX_CACHE_BYTES)

    def _read_entry(self, key: bytes, descriptors: dict[str, int]) -> bytes | None:
        for data_file, offset, length, checksum in self._locations.get(key, ()):
            if self._origins and not self._has_current_inputs(data_file):
                continue
            try:
                if data_file not in descriptors:
                    if len(descriptors) == _MAX_OPEN_FILES:
                        _close_all(descriptors)
                    descriptors[data_file] = os.open(data_file, os.O_RDONLY)
                entry = os.pread(descriptors[data_file], min(length, _MAX_SEGMENT_BYTES), offset)
            except OSError, OverflowError:
                continue
            if _compute_checksum(key, entry) == checksum:
                return entry
        return None

    def _load_index(self, index_file: Path) -> None:
        records = index_file.read_bytes()
        data_file = str(index_file.with_suffix(".data"))
        complete_size = len(records) - len(records) % _INDEX_RECORD.size
        for key, offset, length, checksum in _INDEX_RECORD.iter_unpack(records[:complete_size]):
            location = _Location(data_file, offset, length, checksum)  # keywords are slower
            self._locations.setdefault(key, []).append(location)

    def _start_segment(self) -> None:
        self._data_file = self._directory / f"{uuid.uuid4().hex}.data"
        self._index_file = self._data_file.with_suffix(".index")
        self._segment_size = 0
        self._written_input_count = 0
        self._is_current[str(self._data_file)] = True

    def _append_to_segment(self, data: bytes, index_records: bytes) -> None:
        if not self._segment_size:
            self._directory.mkdir(parents=True, exist_ok=True)
        if self._origins:
            with self._data_file.with_suffix(".inputs").open("a", encoding="utf-8") as file:
                file.write(format_states(self._inputs[self._written_input_count :]))
            self._written_input_count = len(self._inputs)
        with self._data_file.open("ab") as stream:
            if stream.tell() != self._segment_size:
                raise OSError("the cache was cleared meanwhile")
            stream.write(data)
        with self._index_file.open("ab") as stream:
            stream.write(index_records)

    def _has_current_inputs(self, data_file: str) -> bool:
        """Return whether all files from which a segment was computed are unchanged."""
        if data_file not in self._is_current:
            self._is_current[data_file] = False
            with suppress(OSError, ValueError):
                states = read_states(Path(data_file).with_suffix(".inputs"))
                if not find_outdated(states, self._origins):
                    self._is_current[data_file] = True
                    self._reused_inputs += states
        return self._is_current[data_file]


def shrink_cache(cache_directory: Path, max_bytes: int) -> tuple[int, int]:
    """Delete the least recently used segments until at most `max_bytes` remain.

    Returns:
        The number of bytes that remain, and the number freed.
    """
    segments = []
    for directory in _list_cache_files(cache_directory, ""):
        for data_file in _list_cache_files(directory, ".data"):
            with suppress(OSError):
                status = data_file.stat()
                recency = (directory.stat().st_mtime, status.st_mtime)
                segments.append((recency, status.st_size, data_file))
    retained_bytes = 0
    freed_bytes = 0
    for _, size, data_file in sorted(segments, reverse=True):
        if max_bytes and retained_bytes + freed_bytes + size <= max_bytes:
            retained_bytes += size
            continue
        with suppress(OSError):
            data_file.with_suffix(".index").unlink(missing_ok=True)
            data_file.with_suffix(".inputs").unlink(missing_ok=True)
            data_file.unlink()
            freed_bytes += size
            data_file.parent.rmdir()
    return retained_bytes, freed_bytes


def _list_cache_files(directory: Path, suffix: str) -> Iterator[Path]:
    """Yield only the names that the cache generates, so that clearing it spares a user's files."""
    pattern = re.compile("[0-9a-f]{32}" + re.escape(suffix))
    with suppress(OSError):
        yield from (path for path in list(directory.iterdir()) if pattern.fullmatch(path.name))


def _close_all(descriptors: dict[str, int]) -> None:
    while descriptors:
        os.close(descriptors.popitem()[1])


def _compute_checksum(key: bytes, entry: bytes) -> int:
    return xxhash.xxh3_64_intdigest(entry, seed=int.from_bytes(key[:8]))
