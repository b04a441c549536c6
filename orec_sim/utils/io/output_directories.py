"""Give one command exclusive use of an output directory."""

import logging
import shutil
import signal
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import filelock

from orec_sim.errors import OrecError, StudyInterruptedError
from orec_sim.utils.io.files import PARTIAL_PATTERN, hold_lock
from orec_sim.utils.sigterm import SigtermInterrupt, raise_on_sigterm

logger = logging.getLogger(__name__)

_LOCK_NAME = ".lock"


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Create `directory` and lock it for the block. If that raises, an unused directory is removed.

    Raises:
        OrecError: Another process holds the lock, or `directory` cannot be created or written.
    """
    lock = filelock.FileLock(directory / _LOCK_NAME)
    with ExitStack() as stack:
        try:
            stack.enter_context(hold_lock(lock, [PARTIAL_PATTERN, f"*/{PARTIAL_PATTERN}"]))
        except filelock.Timeout:
            raise _create_in_use_error(directory) from None
        except OSError as error:
            raise OrecError(f"Cannot write to {directory}: {error.strerror}") from None
        yield


def require_unlocked(directory: Path) -> None:
    """Raise `OrecError` if another process has locked `directory`. Changes nothing on disk."""
    if (directory / _LOCK_NAME).exists():
        try:
            with filelock.FileLock(directory / _LOCK_NAME, timeout=0):
                return
        except filelock.Timeout:
            raise _create_in_use_error(directory) from None


def _create_in_use_error(directory: Path) -> OrecError:
    return OrecError(f"{directory} is in use by another orec-sim process")


@contextmanager
def lock_empty_directory(directory: Path, output_names: Collection[str]) -> Iterator[None]:
    """Lock a new or empty directory for output that cannot be resumed.

    If the block raises or is interrupted, the entries called `output_names` are removed.

    Raises:
        OrecError: `directory` is in use, or is not empty.
    """
    with exit_on_sigterm(), lock_directory(directory):
        require_empty_directory(directory)
        try:
            yield
        except BaseException:
            for name in output_names:
                if (directory / name).is_dir():
                    shutil.rmtree(directory / name, ignore_errors=True)
                else:
                    (directory / name).unlink(missing_ok=True)
            raise


@contextmanager
def exit_on_sigterm() -> Iterator[None]:
    """Unwind the block on SIGTERM as on Ctrl-C, and then exit with the status of that signal."""
    try:
        with raise_on_sigterm():
            yield
    except SigtermInterrupt:
        raise SystemExit(128 + signal.SIGTERM) from None


@contextmanager
def advise_on_resuming(directory: Path, unit: str) -> Iterator[None]:
    """Tell the user how to resume after Ctrl-C, SIGTERM, or a failure of the disk or the cluster.

    Args:
        directory: The output directory that the user must name to resume.
        unit: The plural noun for the finished work, such as "runs".
    """
    advice = f"Finished {unit} are kept: run the same command with `out`={directory} to resume."
    with exit_on_sigterm():
        try:
            yield
        except KeyboardInterrupt:
            logger.info(f"Stopped. {advice}")
            raise
        except (OSError, StudyInterruptedError) as error:
            cause = (
                StudyInterruptedError.from_os_error(error, directory)
                if isinstance(error, OSError)
                else error
            )
            raise OrecError(f"{cause}. {advice}") from None


def require_empty_directory(directory: Path) -> None:
    """Raise `OrecError` if `directory` has any entry that is not hidden."""
    if names := list_visible_names(directory):
        raise OrecError(
            f"{directory} is not empty: it contains {min(names)}. Choose another `out`."
        )


def list_visible_names(directory: Path) -> Collection[str]:
    """Return the names in `directory` that do not start with a dot."""
    return {path.name for path in directory.iterdir() if not path.name.startswith(".")}
