"""Record which files a plug-in reads, without its cooperation.

An audit hook sees every file that Python opens and every directory that it lists. Native libraries
such as Open3D, OpenCV and HDF5 bypass that hook, so `sys.monitoring` also reports each path that
the plug-in's code passes as the first argument of a call. Both hooks are installed on first use.

A plug-in may read a file once and keep its contents, even between studies. The log therefore lasts
as long as the process, and all plug-ins of one origin share it.
"""

import atexit
import functools
import importlib.util
import os
import sys
import threading
import types
import uuid
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from orec_sim.utils.introspection.file_states import (
    MISSING,
    OUTPUT,
    UNSTABLE,
    FileState,
    compute_file_digest,
    read_stamp,
)
from orec_sim.utils.introspection.module_origins import (
    get_package,
    is_built_in,
    is_library,
    is_library_file,
)

_FREE_TOOL_IDS = (4, 3)  # of `sys.monitoring`; the others are reserved
_WRITE_FLAGS = os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_TRUNC
_READ_EVENTS = ("open", "sqlite3.connect", "os.listdir", "os.scandir")
_AUDITED_EVENTS = frozenset((*_READ_EVENTS, "os.rename", "subprocess.Popen", "tempfile.mkdtemp"))
_SYSTEM_DIRECTORIES = ("/proc/", "/sys/", "/dev/fd/")
_IMPORT_MODULES = ("importlib._bootstrap", "importlib.metadata", "_frozen_importlib")
_COMPILER_MODULES = ("numba.",)  # read source files and their own disk cache
_EXISTENCE_CHECKS = (os.path.exists, os.path.isfile)


class PlugIn(NamedTuple):
    """Identifies the class to which reads are attributed."""

    origin: str  # see `FileState.origin`
    module: str
    name: str
    opens_only: bool  # only existing files that Python opens count; listings and paths do not
    named_files: tuple[str, ...] = ()  # named by its settings or by constants in its code


class FileRead(NamedTuple):
    """Records one read in the log."""

    plug_in_name: str
    state: FileState


class LogPosition(NamedTuple):
    """Marks how much of the log of one process has been consumed."""

    log_id: str = ""
    offset: int = 0


_log: list[FileRead] = []
_log_id = uuid.uuid4().hex
_latest_stamps: dict[tuple[str, str, str], str] = {}  # by origin, path and plug-in name
_outputs: set[tuple[str, str]] = set()
_temporary_directories: set[str] = set()  # created during tracking, so they hold no inputs
_active: dict[object, Sequence[PlugIn]] = {}  # the last entry is the innermost context
_monitored_packages: set[str] = set()
_thread_state = threading.local()


@contextmanager
def track_reads(*plug_ins: PlugIn | None) -> Iterator[None]:
    """Attribute the reads of all threads to `plug_ins`. Without any, suspend the tracking."""
    tracked = [plug_in for plug_in in plug_ins if plug_in]
    if tracked:
        _monitored_packages.update(get_package(plug_in.module) for plug_in in tracked)
        _install_hooks()
    token = object()
    _active[token] = tracked
    try:
        yield
    finally:
        del _active[token]


def record_named_files(plug_in: PlugIn) -> None:
    """Record `plug_in.named_files` as read, since it may open them in a way that no hook sees."""
    with track_reads(plug_in):
        for path in plug_in.named_files:
            _record(path, is_opened=False)


def get_reads(position: LogPosition | None = None) -> tuple[list[FileRead], LogPosition]:
    """Return the log after `position`, and its end. A position in another log means its start."""
    log_id = f"{_log_id} {os.getpid()}"  # forked processes share the first component
    offset = position.offset if position and position.log_id == log_id else 0
    reads = _log[offset:]
    return reads, LogPosition(log_id=log_id, offset=offset + len(reads))


def import_reads(reads: Sequence[FileRead]) -> None:
    """Add the reads of another process, whose plug-ins were copied to this one, to the log."""
    for read in reads:
        _append(read)


class InputSet:
    """Tracks the files on which the results of some plug-ins depend, during one study."""

    def __init__(self, plug_ins: Collection[PlugIn]) -> None:
        self.origins = {plug_in.origin for plug_in in plug_ins}
        self.position = LogPosition()  # in the log of this process
        self._names = {plug_in.name for plug_in in plug_ins}
        self._states: dict[tuple[str, str], FileState] = {}
        self._confirmed: set[tuple[str, str]] = set()  # whose state was current when it was added

    def update(self, remote_reads: Sequence[FileRead] = ()) -> list[FileState]:
        """Consume `remote_reads` and the new reads of this process. Return the changed states."""
        local_reads, self.position = get_reads(self.position)
        changed = {}
        with track_reads():
            for read in (*local_reads, *remote_reads):
                if read.state.origin in self.origins and (state := self._merge(read)):
                    self._states[state.key] = changed[state.key] = state
        return list(changed.values())

    def _merge(self, read: FileRead) -> FileState | None:
        state = read.state
        previous = self._states.get(state.key)
        if previous and previous.digest in (state.digest, OUTPUT):
            return None
        if state.digest == OUTPUT:
            return state if previous else None
        if state.is_current():
            if state.key in self._confirmed:
                return state._replace(digest=UNSTABLE)
            self._confirmed.add(state.key)
            return state
        # The read is from an earlier study, and the plug-in may still hold the old contents.
        is_relevant = read.plug_in_name in self._names and state.key not in self._confirmed
        return state if is_relevant else None


@functools.cache
def _install_hooks() -> None:
    sys.addaudithook(_on_audit_event)
    for tool_id in _FREE_TOOL_IDS:
        if sys.monitoring.get_tool(tool_id) is None:
            sys.monitoring.use_tool_id(tool_id, "orec-sim")
            sys.monitoring.register_callback(tool_id, sys.monitoring.events.CALL, _on_call)
            sys.monitoring.set_events(tool_id, sys.monitoring.events.CALL)
            atexit.register(sys.monitoring.set_events, tool_id, sys.monitoring.events.NO_EVENTS)
            break


def _on_audit_event(
    event: str, arguments: tuple[Any, ...], is_finalizing: Callable[[], bool] = sys.is_finalizing
) -> None:
    # An audit hook cannot be removed, and so outlives this module's globals at shutdown.
    if is_finalizing() or event not in _AUDITED_EVENTS or not _get_active_plug_ins():
        return
    if event == "subprocess.Popen":
        for argument in filter(_is_path, arguments[1]):
            if os.path.isfile(argument):  # noqa: PTH113 (which accepts any text)
                _record(os.fsdecode(argument), is_opened=False)
        return
    target = arguments[1] if event == "os.rename" else arguments[0]
    target = "." if target is None else target  # the default of `os.listdir`
    if not _is_path(target):
        return
    path = os.fsdecode(target)
    if event == "tempfile.mkdtemp":
        _temporary_directories.add(str(Path(path).absolute()))
    elif event == "os.rename" or (event == "open" and arguments[2] & _WRITE_FLAGS):
        _record(path, is_opened=True, is_output=True)
    elif not _is_called_by(_IMPORT_MODULES, sys._getframe(1)):
        if not _is_called_by(_COMPILER_MODULES, sys._getframe(1)):
            _record(path, is_opened=event in ("open", "sqlite3.connect"))
    elif event == "open" and path.endswith((".py", ".pyc")) and not is_library_file(path):
        loader = sys._getframe(1).f_locals.get("self")
        if is_built_in(getattr(loader, "name", "")):
            return
        with suppress(ValueError):  # it is the source already
            path = importlib.util.source_from_cache(path)
        _record(path, is_opened=False)


def _on_call(_code: types.CodeType, _offset: int, function: object, argument: object) -> object:
    """Record the first `argument` of a call. Call sites that pass no paths are switched off."""
    if type(argument) is not str and not issubclass(type(argument), PurePath):
        return None if argument is None else sys.monitoring.DISABLE
    if not _is_monitored(sys._getframe(1).f_globals.get("__name__") or ""):
        return sys.monitoring.DISABLE
    if any(not plug_in.opens_only for plug_in in _get_active_plug_ins()):
        path = str(argument)
        is_path = type(argument) is not str or any(function is f for f in _EXISTENCE_CHECKS)
        if not os.path.isdir(path) if is_path else os.path.isfile(path):  # noqa: PTH112, PTH113
            _record(path, is_opened=False)
    return None


def _is_monitored(module: str) -> bool:
    is_plug_in = get_package(module) in _monitored_packages or not is_library(module)
    return is_plug_in and not is_built_in(module)


def _is_path(value: object) -> bool:
    return isinstance(value, str | bytes | os.PathLike)


def _is_called_by(module_prefixes: tuple[str, ...], frame: types.FrameType | None) -> bool:
    """Return whether a matching module lies between `frame` and the nearest code of a plug-in."""
    while frame:
        module = frame.f_globals.get("__name__") or ""
        if module.startswith(module_prefixes):
            return True
        if _is_monitored(module):
            break
        frame = frame.f_back
    return False


def _get_active_plug_ins() -> Sequence[PlugIn]:
    contexts = list(_active.values())
    return contexts[-1] if contexts and not getattr(_thread_state, "is_recording", False) else ()


def _is_temporary(path: str) -> bool:
    """Return whether `path` is in `_temporary_directories`, or below one of them."""
    while _temporary_directories and path:
        if path in _temporary_directories:
            return True
        path = path.rpartition(os.sep)[0]
    return False


def _record(path: str, is_opened: bool, is_output: bool = False) -> None:
    if path.startswith(_SYSTEM_DIRECTORIES) or _is_temporary(path):
        return
    plug_ins = _get_active_plug_ins()
    _thread_state.is_recording = True
    try:
        path = str(Path(path))
        stamp = OUTPUT if is_output else read_stamp(path)
        for plug_in in plug_ins:
            is_ignored = plug_in.opens_only and (not is_opened or stamp == MISSING)
            is_known = _latest_stamps.get((plug_in.origin, path, plug_in.name)) == stamp
            if stamp is None or is_ignored or is_known or (plug_in.origin, path) in _outputs:
                continue
            digest = OUTPUT if is_output else compute_file_digest(path, stamp)
            state = FileState(origin=plug_in.origin, path=path, stamp=stamp, digest=digest)
            _append(FileRead(plug_in_name=plug_in.name, state=state))
    finally:
        _thread_state.is_recording = False


def _append(read: FileRead) -> None:
    _log.append(read)
    _latest_stamps[*read.state.key, read.plug_in_name] = read.state.stamp
    if read.state.digest == OUTPUT:
        _outputs.add(read.state.key)
