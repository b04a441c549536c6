"""The request for a video of a stored run."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from orec_sim.utils.io.video_files import VideoFrame


class VideoRequest(NamedTuple):
    """A request to replay a stored run as a video.

    Attributes:
        directory: The results directory.
        runs: The names of all finished runs.
        run: The requested run, or None for the default.
        episode: The requested episode, or None for the default.
        max_seconds: The maximum duration.
    """

    directory: Path
    runs: Sequence[str]
    run: str | None
    episode: int | None
    max_seconds: float


VideoRenderer = Callable[[VideoRequest], Iterator[VideoFrame]]
