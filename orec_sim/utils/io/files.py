"""Write files atomically, and lock them against concurrent writers."""

import errno
import itertools
import logging
import os
import secrets
import shutil
import stat
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import filelock

from orec_sim.utils.seeds import compute_digest

logger = logging.getLogger(__name__)

PARTIAL_PATTERN = f".{'[0-9a-f]' * 8}*.partial"  # matches the temporary files of write_atomically
_RETRY_SECONDS = 0.05
_SILENT_ATTEMPTS = 40  # to acquire a lock, before the wait is logged


def write_atomically(path: Path, contents: str | bytes, durable: bool = False) -> None:
    """Replace the contents of `path` in one step, so that no reader sees a partial file.

    Args:
        path: The file to write. A symbolic link is followed, and an existing file keeps its mode.
        contents: Bytes, or text to encode as UTF-8.
        durable: Whether to flush the file to disk first, so that it survives a power failure.

    Raises:
        PermissionError: `path` exists and is read-only.
    """
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    exists = path.exists()
    if exists and not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))
    partial_path = path.with_name(f"{_get_partial_prefix(path)}{secrets.token_hex(8)}.partial")
    try:
        with partial_path.open("xb") as file:
            if exists:
                shutil.copymode(path, partial_path)
            file.write(contents.encode(errors="replace") if isinstance(contents, str) else contents)
            if durable:
                file.flush()
                os.fsync(file)
        partial_path.replace(path)
    finally:
        partial_path.unlink(missing_ok=True)


@contextmanager
def lock_for_writing(path: Path) -> Iterator[None]:
    """Wait until no other process or thread is changing `path`, and hold it for the block.

    A holder may lock `path` again. The lock leaves no file behind.
    """
    path = path.resolve()
    lock = filelock.FileLock(path.with_name(f".{path.name[-200:]}.lock"), is_singleton=True)
    if lock.is_locked:
        yield
        return
    with ExitStack() as stack:
        for attempt in itertools.count(1):
            with suppress(filelock.Timeout):
                stack.enter_context(hold_lock(lock, [f"{_get_partial_prefix(path)}*.partial"]))
                break
            if attempt == _SILENT_ATTEMPTS:
                logger.info(f"Waiting for another process to finish with {path}")
            time.sleep(_RETRY_SECONDS)
        yield


@contextmanager
def hold_lock(lock: filelock.BaseFileLock, partial_patterns: Iterable[str]) -> Iterator[None]:
    """Hold `lock` for the block, and then remove its file.

    If the block raises, the lock changes nothing on disk: the directories created for it are
    removed if they are empty, and a lock file that was already there stays.

    Args:
        lock: A lock that is not held by this thread.
        partial_patterns: Glob patterns, relative to the lock's directory, of the temporary files
            that a killed holder may have left. They are removed after the block succeeds.

    Raises:
        filelock.Timeout: Another process or thread holds the lock.
    """
    lock_path = Path(lock.lock_file)
    with create_directory(lock_path.parent):
        is_inherited = lock_path.exists()
        with lock.acquire(timeout=0):
            try:
                yield
            except BaseException:
                if not is_inherited:
                    _remove_files([lock_path])
                raise
            for pattern in partial_patterns if is_inherited else ():
                _remove_files(lock_path.parent.glob(pattern))
            # Unlinking before the release is safe: filelock rejects a lock on an unlinked file.
            _remove_files([lock_path])


@contextmanager
def create_directory(directory: Path) -> Iterator[None]:
    """Create `directory` and its parents. If the block raises, remove the new ones that are empty.

    Raises:
        NotADirectoryError: `directory` or one of its parents is a file.
    """
    new_directories = [path for path in (directory, *directory.parents) if not path.exists()]
    try:
        try:
            directory.mkdir(parents=True, exist_ok=True)
        except FileExistsError as error:
            message = os.strerror(errno.ENOTDIR)
            raise NotADirectoryError(errno.ENOTDIR, message, error.filename) from None
        yield
    except BaseException:
        for path in new_directories:
            with suppress(OSError):
                path.rmdir()
        raise


def _remove_files(paths: Iterable[Path]) -> None:
    for path in paths:
        with suppress(OSError):
            path.unlink()


def _get_partial_prefix(path: Path) -> str:
    return f".{zlib.crc32(os.fsencode(path.name)):08x}-"


def back_up_file(path: Path) -> Path:
    """Copy `path` to the first unused name such as `name.kept-1.ext`, and return the copy."""
    candidates = (path.with_suffix(f".kept-{number}{path.suffix}") for number in itertools.count(1))
    backup_path = next(candidate for candidate in candidates if not candidate.exists())
    return Path(shutil.copy(path, backup_path))


def compute_tree_stamp(paths: Iterable[Path]) -> str | None:
    """Return a digest of the name, size and ctime of `paths` and of everything below them.

    Two machines get the same digest from a shared file system, but not from copies, because no
    program can set a file's ctime.

    Returns:
        The digest, or None if `paths` is empty or an entry cannot be read.
    """
    pending_paths = list(map(str, paths))
    visited_directories = set()
    records = []
    with suppress(OSError):
        while pending_paths:
            path = pending_paths.pop()
            status = os.stat(path)  # noqa: PTH116 (there may be millions)
            records.append(f"{path} {status.st_size} {status.st_ctime_ns}")
            if not stat.S_ISDIR(status.st_mode):
                continue
            real_path = os.path.realpath(path)
            if real_path not in visited_directories:
                visited_directories.add(real_path)
                pending_paths += sorted(entry.path for entry in os.scandir(path))
        return compute_digest(*records) if records else None
    return None
