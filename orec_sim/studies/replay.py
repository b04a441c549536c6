"""Writing a video of one stored run."""

from pathlib import Path

from orec_sim.errors import OrecError
from orec_sim.reporting.video import VideoRequest
from orec_sim.results.contents import read_summary
from orec_sim.results.record import read_record
from orec_sim.studies.damage import advise_on_corruption
from orec_sim.studies.kind_registry import find_stored_kind
from orec_sim.utils.io.video_files import write_video
from orec_sim.utils.names import match_name

_MIN_SECONDS = 2
_MAX_SECONDS = 300


def replay(
    results: Path | str,
    out: Path | str,
    run: str | None = None,
    seconds: float = 30,
    episode: int | None = None,
) -> Path:
    """Write a video of a run, and return its path.

    Args:
        results: A results directory.
        out: The file to write, which ends in .mp4 or .gif.
        run: The run's name in summary.csv. By default it is the first, or of navigation the last.
        seconds: The maximum length of the video.
        episode: The episode of a navigation run. By default it is the test building with the most
            situations.
    """
    directory = Path(results).expanduser()
    output_path = Path(out).expanduser()
    if not _MIN_SECONDS <= seconds <= _MAX_SECONDS:
        raise OrecError(f"`seconds` must be from {_MIN_SECONDS} to {_MAX_SECONDS}, not {seconds}")
    if not (directory / "experiment.yaml").is_file():
        substudies = [file.parent for file in sorted(directory.glob("*/experiment.yaml"))]
        advice = f". Name one in it, such as {substudies[-1]}" if substudies else ""
        raise OrecError(f"{directory} is not a results directory{advice}")
    with advise_on_corruption():
        record = read_record(directory)
        build_video = find_stored_kind(record["provenance"]["study"]).get_video_builder()
        table = read_summary(directory, record, ("run", "error"))
        errors = dict(zip(table.get_column("run"), table.get_column("error"), strict=True))
        finished_names = [name for name, error in errors.items() if not error]
        if not finished_names:
            raise OrecError(f"{directory} has no finished run")
        if run is not None and run not in errors:
            run = match_name(run, finished_names, "run")
        if run is not None and errors[run]:
            raise OrecError(f"{run} failed, and left nothing to replay: {errors[run]}")
        request = VideoRequest(directory, finished_names, run, episode, seconds)
        write_video(build_video(request), output_path)
    return output_path
