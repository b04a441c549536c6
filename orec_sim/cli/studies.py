"""Define the commands that run, compare and replay studies."""

import logging
import shlex
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

from orec_sim.cli.flags import add_setting_flags
from orec_sim.settings.experiment import (
    CROSSVAL_SETTINGS,
    PROTOCOL_SETTINGS,
    RENDER_SETTINGS,
    Experiment,
)

if TYPE_CHECKING:
    from orec_sim.studies.results import Results

logger = logging.getLogger(__name__)

_MAX_SHOWN_ERRORS = 3


@add_setting_flags((*PROTOCOL_SETTINGS, "deadline", "crossval_data"))
def run(experiment: str | None = None, /, **settings: Any) -> None:
    """Teach agents category by category, over many orderings.

    For example:
        orec-sim run demo
        orec-sim run --data my-clouds --agent default --agent knn --out study
        orec-sim run --out study --orderings 20 --agent svm

    Args:
        experiment: A built-in experiment, which `orec-sim list` shows, a YAML file, or a results
            directory to extend. Flags replace its settings. Default: none.
        **settings: The flags.
    """
    from orec_sim.studies import launch

    with redirect_stdout(sys.stderr):  # keeps Ray's and plug-ins' output out of the table
        results = launch.run(experiment, **settings)
    _print_results(results)


@add_setting_flags(CROSSVAL_SETTINGS)
def crossval(experiment: str | None = None, /, **settings: Any) -> None:
    """Cross-validate agents, features, distances and k, and rank them.

    For example:
        orec-sim crossval --data my-clouds --features good --features esf -k 1 -k 3

    Args:
        experiment: A built-in experiment, which `orec-sim list` shows, a YAML file, or a results
            directory to extend. Flags replace its settings. Default: none.
        **settings: The flags.
    """
    from orec_sim.studies import launch

    with redirect_stdout(sys.stderr):
        results = launch.crossval(experiment, **settings)
    best_file = results.folder / "best.yaml"
    if best_file.exists():
        results.notes.append(
            f"To teach the best configuration: orec-sim run {shlex.quote(str(best_file))}"
        )
    _print_results(results)


@add_setting_flags(RENDER_SETTINGS)
def render(*, frames: bool = False, gui: bool = False, **settings: Any) -> None:
    """Write a simulated scene as a data set, with a contact sheet and an image of the robot.

    For example:
        orec-sim render --scene clutter --views 20 --out rendered

    Args:
        frames: Write whole frames as a BOP data set, instead of each object's cloud. Default: off.
        gui: Show the PyBullet world in a window. Default: off.
        **settings: The other flags.
    """
    from orec_sim.studies.export.render import render_data_set

    if gui:
        scene = settings.get("scene", "tabletop")
        separator = "," if "=" in scene else ":"
        settings["scene"] = f"{scene}{separator}gui=true"
    output_directory = render_data_set(Experiment(**settings), frames)
    logger.info(f"The data set is in {output_directory}")


def report(*results: Path, out: Path, baseline: str | None = None) -> None:
    """Compare studies, or merge the slices of one, in one report.

    For example:
        orec-sim report first second --out both

    Args:
        results: Results directories.
        out: The directory to write.
        baseline: The configuration to compare the others with. Default: the best.
    """
    from orec_sim.studies.stored_results import compare

    report_file = compare(results, out, baseline)
    logger.info(f"The report is {report_file}")


def replay(
    results: Path,
    /,
    *,
    out: Path,
    run: str | None = None,
    seconds: float = 30,
    episode: int | None = None,
) -> None:
    """Make a video of one run of a study, as MP4 or GIF.

    For example:
        orec-sim replay study --out lesson.mp4

    Args:
        results: A results directory.
        out: The file to write, such as lesson.mp4 or lesson.gif.
        run: The run's name in summary.csv. Default: the first, or for navigation the last.
        seconds: The maximum duration of the video. Default: 30.
        episode: The episode of a navigation run. Default: the test building with the most
            situations.
    """
    from orec_sim.studies.replay import replay

    video_file = replay(results, out, run, seconds, episode)
    logger.info(f"The video is {video_file}")


def _print_results(results: Results) -> None:
    """Print the tables, errors and notes of a study. Exit with status 1 if a run has failed."""
    from orec_sim.reporting.terminal import to_rich_table
    from orec_sim.studies.kind_registry import find_stored_kind
    from orec_sim.utils.progress import create_plain_console

    console = create_plain_console(stderr=False)
    for table in find_stored_kind(results.study).create_terminal_tables(results):
        console.print(to_rich_table(table))
    distinct_failures = (
        results.get_summary_with_directories().dropna(subset="error").drop_duplicates("error")
    )
    for row in distinct_failures[:_MAX_SHOWN_ERRORS].itertuples():
        traceback = (row.folder / "errors" / f"{row.run}.txt").read_text("utf-8")
        logger.info(f"{row.run} failed:\n{traceback}")
    for note in (*results.notes, f"Results are in {results.folder}: open report.html"):
        logger.info(note)
    if failure_count := len(results.failures):
        sys.exit(f"orec-sim: {failure_count} of {len(results.summary)} runs failed")
