"""The monitor, which follows the runs of one command and informs whoever watches them."""

import bisect
import logging
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from orec_sim.results.contents import list_stored_runs
from orec_sim.studies.monitoring.live_page import MAX_SHOWN_RUNS, LivePage
from orec_sim.studies.monitoring.progress import Progress
from orec_sim.studies.monitoring.run_reader import RunReader
from orec_sim.workers.run_files import PARTIAL_EVENTS_FILE

logger = logging.getLogger(__name__)

_INTERVAL_SECONDS = 1.0
_MAX_LOAD = 0.01  # the fraction of the driver's time for updates that nobody has asked for
_MAX_RUN_FRACTION = 0.95  # of a run that has introduced every category


class Monitor:
    """Keeps report.html current, writes TensorBoard's files and calls the user's callback.

    The studies of a sweep share one monitor.

    Args:
        tensorboard_directory: Where to write TensorBoard's files, if anywhere.
        callback: Called after each run, and about once a second.
    """

    def __init__(
        self,
        tensorboard_directory: Path | None = None,
        callback: Callable[[Progress], object] | None = None,
    ) -> None:
        self._remaining_seconds: float | None = None
        self._callback = callback
        self._tensorboard = None
        if tensorboard_directory:
            from orec_sim.studies.monitoring.tensorboard_files import TensorBoardWriter

            self._tensorboard = TensorBoardWriter(tensorboard_directory)
        self._has_consumers = bool(callback or tensorboard_directory)
        self._page: LivePage | None = None
        self._finished_count = 0
        self._running_count = 0
        self._expected_count = 0
        self._started_count = 0  # the runs of the studies that have started
        self._readers: dict[str, RunReader] = {}  # of unfinished runs
        self._ended_readers = deque[RunReader](
            maxlen=None if self._has_consumers else MAX_SHOWN_RUNS
        )
        self._samples: list[tuple[float, float]] = []  # the time, and the runs done by then

    @contextmanager
    def watch_directory(self, directory: Path) -> Iterator[None]:
        """Maintain the live page in `directory`, unless an enclosing block already has one."""
        if self._page:
            yield
            return
        page = self._page = LivePage(directory)
        self._root_directory = directory
        try:
            yield
        except BaseException:
            with suppress(OSError):
                page.mark_stopped()
            raise
        finally:
            self._page = None

    def announce_page(self) -> None:
        """Log where the live page is."""
        logger.info(f"To watch the study, open {self._root_directory / 'report.html'}")

    def expect_runs(self, run_count: int, study_directories: Iterable[Path]) -> None:
        """Announce the runs of several studies, less those stored in `study_directories`."""
        directories = filter(Path.is_dir, study_directories)
        self._expected_count = run_count - sum(map(len, map(list_stored_runs, directories)))

    def start_study(self, directory: Path, run_names: Sequence[str], category_count: int) -> None:
        """Follow the runs `run_names` in `directory`, on `category_count` categories."""
        self._directory = directory
        self._category_count = max(category_count, 1)
        self._pending_names = set(run_names)
        self._started_count += len(run_names)
        if not self._samples:
            self._samples.append((time.monotonic(), 0))
            self._update_due_at = self._page_due_at = time.monotonic() + _INTERVAL_SECONDS

    def end_run(self, run_name: str, measures: Mapping[str, Any]) -> None:
        """Count a run whose files have been written. If it failed, `measures` has `error`."""
        assert self._page
        self._pending_names.discard(run_name)
        reader = self._readers.pop(run_name, None) or self._create_reader(run_name)
        reader.measures = measures
        self._ended_readers.append(reader)
        self._finished_count += 1
        self._page.add_measures(reader.name, measures)
        if self._has_consumers:
            self._publish_progress(running_readers=self._readers.values() if self._callback else ())

    def poll_runs(self) -> float | None:
        """Inform all watchers if that is due, and return the estimated seconds left, if any."""
        if time.monotonic() >= (self._update_due_at if self._has_consumers else self._page_due_at):
            self._update_watchers()
        return self._remaining_seconds

    def _update_watchers(self) -> None:
        assert self._page
        started_at = time.monotonic()
        cpu_time = time.thread_time()
        self._find_new_runs()
        for reader in self._readers.values():
            reader.read_new_rows()
        self._estimate_remaining_time()
        progress = self._publish_progress(self._readers.values())
        self._update_due_at = time.monotonic() + _INTERVAL_SECONDS
        if started_at >= self._page_due_at:
            with suppress(OSError):  # the study reports a full disk when it writes a result
                self._page.write(progress)
            # The first update also loads the template. Waiting for a core is no load either.
            seconds = time.thread_time() - cpu_time if len(self._samples) > 2 else 0
            self._page_due_at = started_at + max(_INTERVAL_SECONDS, seconds / _MAX_LOAD)

    def _create_reader(self, run_name: str) -> RunReader:
        name = (self._directory / run_name).relative_to(self._root_directory).as_posix()
        return RunReader(self._directory, run_name, name)

    def _find_new_runs(self) -> None:
        """Follow each run that has written events, or for the page alone only the first few."""
        partial_directory = (self._directory / PARTIAL_EVENTS_FILE).parent
        with suppress(FileNotFoundError):
            run_names = {path.stem for path in partial_directory.iterdir()} & self._pending_names
            self._running_count = len(run_names)
            for run_name in sorted(run_names - self._readers.keys()):
                if self._has_consumers or len(self._readers) < MAX_SHOWN_RUNS:
                    self._readers[run_name] = self._create_reader(run_name)

    def _estimate_remaining_time(self) -> None:
        """Extrapolate the pace of the later half, since the first runs also fill the cache."""
        # A lesson's steps grow with the square of its number of categories.
        fractions = [
            min((reader.known_count / self._category_count) ** 2, _MAX_RUN_FRACTION)
            for reader in self._readers.values()
        ]
        done_count: float = self._finished_count
        if fractions:
            done_count += sum(fractions) * max(self._running_count / len(fractions), 1)
        now = time.monotonic()
        index = bisect.bisect(self._samples, ((self._samples[0][0] + now) / 2,))
        earlier_time, earlier_count = self._samples[max(index - 1, 0)]
        self._samples.append((now, done_count))
        if done_count > earlier_count:
            seconds_per_run = (now - earlier_time) / (done_count - earlier_count)
            self._remaining_seconds = max(self._run_count - done_count, 0) * seconds_per_run

    @property
    def _run_count(self) -> int:
        return max(self._expected_count, self._started_count)

    def _publish_progress(self, running_readers: Iterable[RunReader]) -> Progress:
        """Pass the ended runs and `running_readers` to TensorBoard and to the callback."""
        assert self._page
        for reader in self._ended_readers:
            reader.read_new_rows()
        ended_runs = [reader.get_progress() for reader in self._ended_readers]
        self._ended_readers.clear()
        self._page.add_ended_runs(ended_runs)
        is_done = self._finished_count == self._run_count
        progress = Progress(
            directory=self._root_directory,
            finished_count=self._finished_count,
            run_count=self._run_count,
            elapsed_seconds=time.monotonic() - self._samples[0][0],
            remaining_seconds=0.0 if is_done else self._remaining_seconds,
            runs=[*ended_runs, *(reader.get_progress() for reader in running_readers)],
        )
        if self._tensorboard:
            for run in progress.runs:
                self._tensorboard.write_run(run)
        if self._callback:
            self._callback(progress)
        return progress
