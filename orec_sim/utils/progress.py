"""Show live progress on standard error."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

logger = logging.getLogger(__name__)

_LOG_INTERVAL_SECONDS = 10  # where there is no terminal to redraw
_UNWRAPPED_WIDTH = 1000  # columns; output to a file or a pipe is not wrapped
_active_displays: list[Progress] = []


def create_plain_console(stderr: bool) -> Console:
    """Create a console that prints text literally, without markup, emoji codes or highlighting."""
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not console.is_terminal and not console.is_jupyter:
        console.width = _UNWRAPPED_WIDTH
    return console


def format_duration(seconds: float) -> str:
    """Format a duration in the seconds, minutes or hours that suit an estimate."""
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 90 * 60 else f"{seconds / 3600:.1f} h"


class ProgressBar:
    """Reports the progress of one task: as a bar on a terminal, and otherwise in the log.

    Attributes:
        completed_count: The number of finished items. The caller updates it.
        estimate_remaining_seconds: Called at each refresh. It returns None without an estimate.
    """

    def __init__(self, progress: Progress, description: str, total: int, quiet: bool) -> None:
        self._progress = progress
        self._description = description
        self._total = total
        self._task_id = progress.add_task(description, total=total, detail="")
        self._uses_log = not quiet and progress.disable
        self._last_log_time = time.monotonic()
        self.completed_count = 0
        self.estimate_remaining_seconds: Callable[[], float | None] = lambda: None

    def refresh_display(self, detail: str = "") -> None:
        """Display the current count, followed by the time left and `detail`."""
        if seconds := self.estimate_remaining_seconds():
            detail = f"about {format_duration(seconds)} left  {detail}"
        self._progress.update(self._task_id, completed=self.completed_count, detail=detail)
        if self._uses_log and time.monotonic() > self._last_log_time + _LOG_INTERVAL_SECONDS:
            self._last_log_time = time.monotonic()
            logger.info(
                f"{self._description} {self.completed_count}/{self._total}  {detail}".rstrip()
            )


@contextmanager
def create_progress_bar(description: str, total: int, quiet: bool = False) -> Iterator[ProgressBar]:
    """Yield a progress bar for `total` items, and erase it on exit. `quiet` suppresses it."""
    console = create_plain_console(stderr=True)
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=20),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.fields[detail]}", markup=False),
    )
    is_hidden = quiet or not console.is_terminal
    progress = Progress(
        *columns, console=console, transient=True, refresh_per_second=4, disable=is_hidden
    )
    with ExitStack() as stack:
        if not is_hidden:
            _active_displays.append(stack.enter_context(progress))
            stack.callback(_active_displays.remove, progress)
        yield ProgressBar(progress, description, total, quiet)


@contextmanager
def suspend_progress_bars() -> Iterator[None]:
    """End the threads that redraw progress bars, so that the process can fork, until exit."""
    for progress in _active_displays:
        progress.stop()
        for thread in threading.enumerate():
            if getattr(thread, "live", None) is progress.live:
                thread.join()
    try:
        yield
    finally:
        for progress in _active_displays:
            progress.start()
