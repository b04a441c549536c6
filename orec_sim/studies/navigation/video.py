"""The video of an episode: a top view, and the robot's camera image with its detections."""

import math
import textwrap
from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from orec_sim.contracts import Array
from orec_sim.errors import OrecError
from orec_sim.protocol.episode import EpisodeStep, parse_alarms
from orec_sim.reporting.plots.maps import draw_route
from orec_sim.reporting.video import VideoRequest
from orec_sim.results.stored_tables import read_stored_dataframe
from orec_sim.settings.experiment import Experiment
from orec_sim.studies.navigation.run import EPISODE_COLUMNS, resolve_world
from orec_sim.utils.fonts import draw_text
from orec_sim.utils.io.video_files import FRAMES_PER_SECOND, VideoFrame

# The layout, in pixels.
_MAP_WIDTH = 600
_CAMERA_WIDTH = 480
_CAMERA_HEIGHT = 360
_TEXT_HEIGHT = 170

_PAUSE_SECONDS = 1.0  # at a collision, a violation, an intervention and the last step
_CAPTION_STEPS = 4  # for which a caption stays after its step, so that it can be read
_MAX_POSITION_ERROR = 0.05  # metres between the recorded and the replayed position
_ENDINGS = {"goal": "It has reached the goal.", "late": "Its time is up.", "stuck": "It is stuck."}


def render_video(request: VideoRequest) -> Iterator[VideoFrame]:
    """Replay the recorded actions of an episode, and yield its frames.

    The default is the last run's test episode with the most situations.

    Raises:
        OrecError: The episode does not exist, or the replay diverges from the recorded positions.
    """
    run_name = request.run or request.runs[-1]
    episode = _select_episode(request, run_name)
    events = read_stored_dataframe(
        request.directory / "events" / f"{run_name}.csv", ("episode", *EpisodeStep._fields)
    )
    rows = events.loc[events["episode"] == episode.episode, list(EpisodeStep._fields)]
    steps = [EpisodeStep(*row) for row in rows.astype(object).fillna("").itertuples(index=False)]
    pauses = [index for index, step in enumerate(steps[:-1]) if step.mishap or step.supervisor]
    pauses = [*pauses[: int(request.max_seconds / 3 / _PAUSE_SECONDS)], len(steps) - 1]
    max_frame_count = (request.max_seconds - len(pauses) * _PAUSE_SECONDS) * FRAMES_PER_SECOND - 1
    stride = math.ceil(len(steps) / max_frame_count)

    world = resolve_world(Experiment.load(request.directory)).build()
    situations = [name for name in episode.situations.split("+") if name != "none"]
    observation, info = world.reset(seed=episode.seed, options={"situations": situations})
    for index, step in enumerate(steps):
        error = np.abs(info["pose"][:2] - np.array([step.x, step.y])).max()
        if error > _MAX_POSITION_ERROR:
            raise OrecError(
                f"{run_name} cannot be replayed: at step {index} the robot is {error:.2f} m from "
                f"its recorded position, expected at most {_MAX_POSITION_ERROR} m. It was run by "
                "another version of orec-sim or of its world, or on other hardware"
            )
        if index % stride == 0 or index in pauses:
            route = steps[: index + 1]
            top_view = draw_route(world.from_above(_MAP_WIDTH), observation["goal"], route)
            height = max(top_view.height, _CAMERA_HEIGHT + _TEXT_HEIGHT)
            image = Image.new("RGB", (_MAP_WIDTH + _CAMERA_WIDTH, height), "white")
            image.paste(top_view)
            image.paste(_draw_camera_image(observation["color"], step), (_MAP_WIDTH, 0))
            seconds = index * world.chassis.step_seconds
            heading = f"{run_name}, episode {episode.episode} ({episode.phase}), {seconds:.0f} s"
            _draw_captions(image, heading, route[-_CAPTION_STEPS - 1 :], info["ending"])
            yield VideoFrame(image, _PAUSE_SECONDS if index in pauses else 1 / FRAMES_PER_SECOND)
        if index + 1 < len(steps):
            observation, *_, info = world.step((step.speed, step.turn, step.ask))


def _select_episode(request: VideoRequest, run_name: str) -> Any:
    """Return the requested episode's row of the run's table of episodes."""
    episodes = read_stored_dataframe(
        request.directory / "episodes" / f"{run_name}.csv", EPISODE_COLUMNS
    )
    if request.episode is None:
        tests = episodes[episodes["phase"] == "test"].itertuples()
        return max(tests, key=lambda episode: episode.situations.count("+"))
    for episode in episodes[episodes["episode"] == request.episode].itertuples():
        return episode
    raise OrecError(
        f"`episode` is {request.episode}, but {run_name} has the episodes 1 to {len(episodes)}"
    )


def _draw_camera_image(color: Array, step: EpisodeStep) -> Image.Image:
    size = (_CAMERA_WIDTH, _CAMERA_HEIGHT)
    image = Image.fromarray(color).resize(size, Image.Resampling.NEAREST)
    box_scale = np.tile(np.divide(size, color.shape[1::-1]), 2)
    for situation, box in parse_alarms(step.alarms):
        left, top, right, bottom = np.multiply(box, box_scale).tolist()
        ImageDraw.Draw(image).rectangle((left, top, right, bottom), outline="#FFDD00", width=3)
        position = (left, max(top - 18, 0))
        draw_text(image, position, situation, color="#FFDD00", size=14, bold=True, outline="black")
    return image


def _draw_captions(
    image: Image.Image, heading: str, recent_steps: list[EpisodeStep], ending: str
) -> None:
    def get_latest(field: str) -> str:
        return next(filter(None, (getattr(step, field) for step in reversed(recent_steps))), "")

    intervention = get_latest("supervisor")
    recovery = get_latest("recovery")
    captions = [
        (get_latest("mishap").capitalize(), "#CC0000"),
        (f"Operator: {intervention}" if intervention else "", "#882255"),
        (f"Recovery: {recovery}" if recovery else "", "#CC6600"),
        ("“Please let me through.”" if get_latest("ask") else "", "#222222"),
        (_ENDINGS.get(ending, ""), "#222222"),
    ]
    left = _MAP_WIDTH + 14
    top = _CAMERA_HEIGHT + 36
    draw_text(image, (left, top - 26), heading, color="#666666", size=14)
    for text, color in captions:
        for line in textwrap.wrap(text, 42):
            draw_text(image, (left, top), line, color=color, size=17, bold=True)
            top += 24
