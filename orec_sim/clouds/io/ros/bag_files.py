"""Open ROS 1 and ROS 2 bags, and read their messages in order or by index."""

import shutil
from collections.abc import Collection, Iterator
from compression import zstd
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePath
from typing import Any, NamedTuple

import cachetools
import numpy as np
import yaml

from orec_sim.clouds.io.files import BAG_SUFFIXES
from orec_sim.errors import OrecError
from orec_sim.utils.io.temporary_files import TemporaryDirectory

_COMPRESSED_SUFFIX = ".zstd"
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"  # an uncompressed ROS 2 message begins with a zero byte
_CACHED_MESSAGES = 8
_MAX_SKIPPED_MESSAGES = 64  # seeking is quicker than reading past more


class Record(NamedTuple):
    """Holds one message of a bag."""

    topic: str
    message: Any
    recorded_ns: int  # when the recorder received it

    @property
    def stamp(self) -> float:
        """The header's time in seconds or, if the header has none, the time of recording."""
        return get_stamp(self.message, self.recorded_ns)


def get_stamp(message: Any, recorded_ns: int) -> float:
    """Return the time of a message's header in seconds, or `recorded_ns` if that is zero."""
    stamp = message.header.stamp
    return float(stamp.sec + stamp.nanosec / 1e9 or recorded_ns / 1e9)


def is_bag(path: Path) -> bool:
    """Return whether `path` is a bag's file, compressed or not, or a ROS 2 bag's directory."""
    if path.is_dir():
        return (path / "metadata.yaml").is_file() and any(map(is_bag, path.glob("*.*")))
    return path.name.lower().removesuffix(_COMPRESSED_SUFFIX).endswith(BAG_SUFFIXES)


class Bag:
    """Reads the topics and the messages of one bag. `open_bag` opens one."""

    def __init__(self, files: list[Path], exit_stack: ExitStack) -> None:
        from rosbags.highlevel import AnyReader
        from rosbags.typesys import Stores, get_typestore

        self._files = files
        self._exit_stack = exit_stack
        # Older ROS 2 bags do not hold the definitions of their messages.
        reader = AnyReader(files, default_typestore=get_typestore(Stores.LATEST))
        self._reader = exit_stack.enter_context(reader)
        self.message_types: dict[str, str] = {
            connection.topic: connection.msgtype.rpartition("/")[2]
            for connection in self._reader.connections
            if connection.msgcount
        }

    def reopen(self) -> Bag:
        """Return a second reader, since a file without an index has only one read position."""
        return Bag(self._files, self._exit_stack)

    def get_topics(self, *message_types: str) -> list[str]:
        """Return the topics of these types, such as `Image`, in alphabetical order."""
        return sorted(topic for topic, name in self.message_types.items() if name in message_types)

    def read_first(self, topic: str) -> Any:
        """Return the first message of a topic."""
        return next(self.read_records([topic])).message

    def read_records(
        self, topics: Collection[str], start_ns: int | None = None
    ) -> Iterator[Record]:
        """Yield the messages of `topics` in the order of recording, from `start_ns` on."""
        connections = [c for c in self._reader.connections if c.topic in topics]
        if not connections:  # rosbags would read every topic
            return
        for connection, recorded_ns, data in self._reader.messages(connections, start_ns):
            if self._reader.is2 and data[:4] == _ZSTD_MAGIC:
                data = zstd.decompress(data)
            message = self._reader.deserialize(data, connection.msgtype)
            yield Record(topic=connection.topic, message=message, recorded_ns=recorded_ns)


class StampIndex:
    """Finds a topic's messages by their stamps, however late they were recorded.

    It holds three numbers for each message, and a fixed number of the messages themselves.
    """

    def __init__(self, bag: Bag, topic: str) -> None:
        self._bag = bag.reopen()
        self._topic = topic
        times = ((record.stamp, record.recorded_ns) for record in bag.read_records([topic]))
        table = np.fromiter(times, [("stamp", float), ("recorded_ns", np.int64)])
        self._recorded_ns = table["recorded_ns"].copy()
        self._order = table["stamp"].argsort(kind="stable")
        self._sorted_stamps = table["stamp"][self._order]
        self._records = self._bag.read_records([topic])
        self._next_index = 0
        self._cache: cachetools.LRUCache[int, Record] = cachetools.LRUCache(_CACHED_MESSAGES)

    def read_nearest(self, stamp: float, tolerance: float) -> Record | None:
        """Return the message nearest to `stamp`, or None if none is within `tolerance` seconds."""
        start = max(int(self._sorted_stamps.searchsorted(stamp)) - 1, 0)
        differences = np.abs(self._sorted_stamps[start : start + 2] - stamp)
        if differences.min() >= tolerance:
            return None
        return self._read_at(int(self._order[start + differences.argmin()]))

    def _read_at(self, index: int) -> Record:
        if index in self._cache:
            return self._cache[index]
        if not 0 <= index - self._next_index <= _MAX_SKIPPED_MESSAGES:
            start_ns = int(self._recorded_ns[index])
            self._records = self._bag.read_records([self._topic], start_ns)
            self._next_index = int(self._recorded_ns.searchsorted(start_ns))
        while self._next_index <= index:
            self._cache[self._next_index] = next(self._records)
            self._next_index += 1
        return self._cache[index]


@contextmanager
def open_bag(path: Path) -> Iterator[Bag]:
    """Open a `.bag`, `.db3` or `.mcap` file, its `.zstd` form, or a ROS 2 bag's directory."""
    with ExitStack() as exit_stack:
        files = _list_storage_files(path) if path.is_dir() else [path]
        yield Bag([_decompress_file(file, exit_stack) for file in files], exit_stack)


def _list_storage_files(directory: Path) -> list[Path]:
    metadata = yaml.safe_load((directory / "metadata.yaml").read_bytes())
    names = metadata["rosbag2_bagfile_information"]["relative_file_paths"]
    files = [directory / PurePath(name).name for name in names]
    # A user who decompresses the files leaves their former names in the metadata.
    return [
        file.with_suffix("") if not file.exists() and is_bag(file.with_suffix("")) else file
        for file in files
    ]


def _decompress_file(file: Path, exit_stack: ExitStack) -> Path:
    """Return `file` or, if it is compressed, a temporary copy that is not."""
    if file.suffix.lower() != _COMPRESSED_SUFFIX:
        return file
    directory = exit_stack.enter_context(TemporaryDirectory())
    decompressed_file = Path(directory, file.stem)
    with zstd.open(file) as source:
        try:
            with decompressed_file.open("wb") as destination:
                shutil.copyfileobj(source, destination)
        except OSError as error:
            raise OrecError(f"cannot decompress it into {directory}: {error.strerror}") from None
    return decompressed_file
