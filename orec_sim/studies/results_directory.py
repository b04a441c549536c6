"""Opening the results directory of a study, so that a refused command leaves it as it was."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from orec_sim.errors import OrecError, StudyInterruptedError
from orec_sim.results.contents import SCENE_IMAGE_NAME, UNFINISHED_MARKER_PREFIX, list_stored_runs
from orec_sim.results.store import create_results_directory
from orec_sim.settings.experiment import require_outside_inputs
from orec_sim.utils.io.files import write_atomically
from orec_sim.utils.io.output_directories import (
    advise_on_resuming,
    list_visible_names,
    lock_directory,
)
from orec_sim.workers.run_files import GROWING_FILES, INPUTS_DIRECTORY

# What a study may write before its first run has finished.
_PRELIMINARY_PATTERNS = (
    "experiment.yaml",
    "summary.csv",
    "summary.kept-*.csv",
    "fingerprints.csv",
    "instances.csv",
    "skipped.txt",
    "report.html",
    SCENE_IMAGE_NAME,
    f"{UNFINISHED_MARKER_PREFIX}*",
    "errors/*.txt",
    f"{INPUTS_DIRECTORY}/*.jsonl",
)
_RUN_FILE_PATTERNS = [file.format("*") for file in GROWING_FILES]


@contextmanager
def open_results_directory(
    requested: Path | None, sources: Sequence[Path], study_name: str, is_substudy: bool = False
) -> Iterator[Path]:
    """Lock a results directory, and undo the block's changes if it is refused before any result.

    Args:
        requested: The directory that the user named, or None for a new one under ./results.
        sources: The data sets, in which a new directory must not lie.
        study_name: The start of a new directory's name.
        is_substudy: Whether a sweep or an assignment encloses the study, and advises on resuming.

    Raises:
        OrecError: Another process has locked the directory.
    """
    with ExitStack() as stack:
        directory = requested
        if directory is None:
            parent_directory = Path("results").resolve()
            require_outside_inputs(sources, parent_directory)
            if not parent_directory.exists():
                stack.callback(_remove_if_empty, parent_directory)
            directory = create_results_directory(study_name)
            stack.callback(_remove_if_empty, directory)
        stack.enter_context(lock_directory(directory))
        if not is_substudy:
            stack.enter_context(advise_on_resuming(directory, "runs"))
        stack.enter_context(_roll_back_on_refusal(directory))
        yield directory


@contextmanager
def _roll_back_on_refusal(directory: Path) -> Iterator[None]:
    """Some errors in the settings or the data show only once a run has started."""
    if not (directory / "experiment.yaml").is_file() and list_visible_names(directory):
        yield  # an assignment, whose substudies roll back by themselves, or an unrelated directory
        return
    originals = {
        path: (path.read_bytes(), path.stat()) for path in _list_preliminary_files(directory)
    }
    subdirectories = [directory / name for name in ("errors", INPUTS_DIRECTORY)]
    subdirectories += [(directory / pattern).parent for pattern in _RUN_FILE_PATTERNS]
    new_subdirectories = [path for path in subdirectories if not path.exists()]
    results_before = _list_results(directory)
    try:
        yield
    except OrecError as error:
        if isinstance(error, StudyInterruptedError) or _list_results(directory) != results_before:
            raise
        for path in _list_preliminary_files(directory):
            if path not in originals:
                path.unlink()
        for path, (contents, status) in originals.items():
            if not path.exists() or path.stat().st_ctime_ns != status.st_ctime_ns:
                write_atomically(path, contents)
                os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
        for path in new_subdirectories:
            _remove_if_empty(path)
        raise


def _list_preliminary_files(directory: Path) -> list[Path]:
    stored_runs = list_stored_runs(directory)
    matches = [path for pattern in _PRELIMINARY_PATTERNS for path in directory.glob(pattern)]
    for pattern in _RUN_FILE_PATTERNS:
        matches += [path for path in directory.glob(pattern) if path.stem not in stored_runs]
    return list(filter(Path.is_file, matches))


def _list_results(directory: Path) -> tuple[set[tuple[Path, str]], bytes | None]:
    """Return the stored runs of the study and its substudies, and the contents of steps.csv."""
    steps_file = directory / "steps.csv"
    substudies = [record.parent for record in directory.glob("*/experiment.yaml")]
    runs = {(study, run) for study in (directory, *substudies) for run in list_stored_runs(study)}
    return runs, steps_file.read_bytes() if steps_file.is_file() else None


def _remove_if_empty(directory: Path) -> None:
    with suppress(OSError):
        directory.rmdir()
