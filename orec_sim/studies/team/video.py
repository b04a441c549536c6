"""The video of a team: the scene, each robot's view, the messages and the dialogue."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from orec_sim.contracts import Array
from orec_sim.contracts.abilities import HostsTeams, has
from orec_sim.contracts.views import TeamImages
from orec_sim.protocol.team.flooding import Transmission
from orec_sim.reporting.plots.figures import abbreviate_label
from orec_sim.reporting.video import VideoRequest
from orec_sim.settings.experiment import SOURCE_SETTINGS, Experiment
from orec_sim.studies.open_ended.video import (
    CAPTION_COLOR,
    ERROR_COLOR,
    TEXT_COLOR,
    create_dialogue,
    draw_dialogue,
    locate_views,
    open_replayed_scene,
    read_replayed_events,
)
from orec_sim.studies.team.ballots import VoteRow, read_messages, read_votes
from orec_sim.studies.team.settings import TeamSettings
from orec_sim.utils.fonts import draw_text
from orec_sim.utils.io.video_files import VideoFrame
from orec_sim.utils.progress import create_progress_bar

# The layout, in pixels: the overview, the messages and the dialogue, above the robots' views.
_OVERVIEW_SIZE = (520, 390)
_MESSAGES_LEFT = 534
_DIALOGUE_LEFT = 880
_FRAME_WIDTH = 1140
_MAX_VIEW_SIDE = 260
_VIEWS_PER_ROW = 6
_CAPTION_HEIGHT = 66
_LINE_HEIGHT = 21
_MAX_MESSAGE_LINES = 16
_BADGE_RADIUS = 13
_ARROW_GAP = 5  # between the two directions of a link
_ARROW_HEAD_LENGTH = 13
_ROBOT_COLORS = ("#0077BB", "#B35900", "#008877", "#AA3377", "#554499", "#667700")


class _Exchange(NamedTuple):
    """The votes and the messages of one question."""

    votes: Sequence[VoteRow] = ()
    messages: Sequence[Transmission] = ()


def render_video(request: VideoRequest) -> Iterator[VideoFrame]:
    """Yield the frames of the requested run, by default the first one of the largest team.

    Raises:
        OrecError: An episode is requested, the run has no events to show, or a view is missing.
    """
    run_name = request.run or max(request.runs, key=_get_team_size)
    size = _get_team_size(run_name)
    events, durations = read_replayed_events(request, run_name)
    votes = read_votes(request.directory, run_name)
    messages = read_messages(request.directory, run_name)
    experiment = TeamSettings.from_experiment(Experiment.load(request.directory))
    settings = (*SOURCE_SETTINGS, "seed")
    worker = open_replayed_scene(request.directory, experiment.create_lesson_experiment(), settings)
    assert has(worker.scene, HostsTeams)
    keys = locate_views(worker, {events[index].view for index in durations})
    row_count = math.ceil(size / _VIEWS_PER_ROW)
    side = min(_FRAME_WIDTH // math.ceil(size / row_count) // 2 * 2 - 6, _MAX_VIEW_SIDE)
    height = _OVERVIEW_SIZE[1] + row_count * (side + _CAPTION_HEIGHT + 6)
    question_counts = np.cumsum([event.action == "ask" for event in events])
    with create_progress_bar("frames", len(durations)) as progress:
        for index, duration in durations.items():
            event = events[index]
            exchange = _Exchange()
            if event.given is None:
                exchange = _Exchange(votes[event.step], messages[event.step])
            images = worker.scene.photograph_team(keys[event.view][0], 2 * side)
            image = Image.new("RGB", (_FRAME_WIDTH, height), "white")
            _draw_overview(image, images, size, exchange.messages)
            _draw_views(image, images.close_ups[:size], side, exchange.votes)
            _draw_messages(image, exchange)
            heading = (
                f"{abbreviate_label(run_name, 30)}\n"
                f"{event.known} taught, {question_counts[index]} asked"
            )
            draw_dialogue(image, _DIALOGUE_LEFT, heading, create_dialogue(events, index))
            yield VideoFrame(image, duration)
            progress.completed_count += 1
            progress.refresh_display()


def _get_team_size(run_name: str) -> int:
    return int(run_name.rpartition("_team")[2].partition("_")[0])


def _get_color(robot_index: int) -> str:
    return _ROBOT_COLORS[robot_index % len(_ROBOT_COLORS)]


def _draw_overview(
    image: Image.Image, images: TeamImages, size: int, messages: Sequence[Transmission]
) -> None:
    """Draw the scene, with each robot's number and an arrow for each link that delivered."""
    image.paste(Image.fromarray(images.overview).resize(_OVERVIEW_SIZE, Image.Resampling.BOX))
    positions = images.camera_pixels[:size] * _OVERVIEW_SIZE[0] / images.overview.shape[1]
    positions = positions.clip(_BADGE_RADIUS, np.subtract(_OVERVIEW_SIZE, _BADGE_RADIUS))
    canvas = ImageDraw.Draw(image)
    for message in messages:
        if message.arrived_at is not None:
            start, end = positions[[message.sender, message.recipient]]
            _draw_arrow(canvas, start, end, _get_color(message.sender))
    for index, (x, y) in enumerate(positions.tolist()):
        canvas.circle((x, y), _BADGE_RADIUS, _get_color(index), "white", 2)
        left = x - 5 * len(str(index))
        draw_text(image, (left, y - 10), str(index), color="white", size=16, bold=True)


def _draw_arrow(canvas: ImageDraw.ImageDraw, start: Array, end: Array, color: str) -> None:
    direction = (end - start) / max(float(np.linalg.norm(end - start)), 1)
    normal = np.array([-direction[1], direction[0]])
    tail = start + _ARROW_GAP * normal + _BADGE_RADIUS * direction
    tip = end + _ARROW_GAP * normal - _BADGE_RADIUS * direction
    neck = tip - _ARROW_HEAD_LENGTH * direction
    canvas.line([*tail, *neck], color, 2)
    canvas.polygon([*tip, *neck + _ARROW_GAP * normal, *neck - _ARROW_GAP * normal], color)


def _draw_views(
    image: Image.Image, close_ups: Sequence[Array], side: int, votes: Sequence[VoteRow]
) -> None:
    """Draw each robot's view, above its own answer and the one that it reached from the votes."""
    column_count = math.ceil(len(close_ups) / math.ceil(len(close_ups) / _VIEWS_PER_ROW))
    pitch = _FRAME_WIDTH // column_count
    max_length = pitch // 9 - 10
    for index, pixels in enumerate(close_ups):
        row, column = divmod(index, column_count)
        left = column * pitch
        top = _OVERVIEW_SIZE[1] + 6 + row * (side + _CAPTION_HEIGHT + 6)
        image.paste(Image.fromarray(pixels).resize((side, side), Image.Resampling.BOX), (left, top))
        position = (left + 4, top + side + 2)
        draw_text(image, position, f"Robot {index}", color=_get_color(index), size=15, bold=True)
        if index < len(votes):
            vote = votes[index]
            own_answer = "no view" if vote.confidence is None else vote.answer
            text = (
                f"alone: {abbreviate_label(own_answer or 'unknown', max_length)}\n"
                f"together: {abbreviate_label(vote.decision or 'unknown', max_length)}"
            )
            draw_text(image, (left + 4, top + side + 22), text, color=TEXT_COLOR, size=15)


def _draw_messages(image: Image.Image, exchange: _Exchange) -> None:
    """List each message with the best category of its vote, its size and its time of arrival."""
    messages = exchange.messages
    title = "Messages" if messages else "No messages"
    draw_text(image, (_MESSAGES_LEFT, 8), title, color=CAPTION_COLOR, size=14)
    lines = []
    for message in messages[:_MAX_MESSAGE_LINES]:
        category = abbreviate_label(exchange.votes[message.origin].answer or "unknown", 14)
        relay = "" if message.origin == message.sender else f" (of {message.origin})"
        has_arrived = message.arrived_at is not None
        arrival = f"{message.arrived_at:.2f} s" if has_arrived else "lost or late"
        link = f"{message.sender} to {message.recipient}{relay}"
        color = _get_color(message.sender) if has_arrived else ERROR_COLOR
        lines.append((f"{link}: {category}, {message.byte_count} B, {arrival}", color))
    if len(messages) > len(lines):
        lines.append((f"and {len(messages) - len(lines)} more", CAPTION_COLOR))
    for row, (text, color) in enumerate(lines):
        draw_text(image, (_MESSAGES_LEFT, 32 + _LINE_HEIGHT * row), text, color=color, size=14)
