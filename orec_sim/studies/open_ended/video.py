"""The video of a lesson: the robot, its camera image, the dialogue and the learning curves."""

import logging
import re
import textwrap
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from orec_sim.contracts import View, ViewKey
from orec_sim.contracts.abilities import TakesPictures, has
from orec_sim.errors import BadView, OrecError
from orec_sim.protocol.lesson import Event
from orec_sim.registry.lookup import resolve_component
from orec_sim.reporting.plots.animated_curves import AnimatedCurves
from orec_sim.reporting.plots.figures import abbreviate_label
from orec_sim.reporting.video import VideoRequest
from orec_sim.results.events import read_events
from orec_sim.results.record import is_from_this_version, read_record
from orec_sim.settings.experiment import SOURCE_SETTINGS, Experiment
from orec_sim.settings.fleet import list_rigs
from orec_sim.studies.planning.plan import Plan
from orec_sim.utils.fonts import draw_text
from orec_sim.utils.io.video_files import VideoFrame
from orec_sim.utils.progress import create_progress_bar
from orec_sim.workers.scene_worker import SceneWorker

logger = logging.getLogger(__name__)

# The layout, in pixels: an overview, a square camera image and text, above the curves.
_OVERVIEW_WIDTH = 440
_PANEL_SIZE = 330
_PANEL_GAP = 4
_TEXT_WIDTH = 270
_CURVES_HEIGHT = 220
_FRAME_WIDTH = _OVERVIEW_WIDTH + _PANEL_SIZE + _TEXT_WIDTH
_DIALOGUE_LEFT = _OVERVIEW_WIDTH + _PANEL_SIZE + 16
_MAX_CROP = 9  # an image whose width differs more from its panel's is padded, not cropped

_LONG_SECONDS = 1.0  # for an event that the viewer should read
_SHORT_SECONDS = 0.3

_CORRECT_COLOR = "#117733"
ERROR_COLOR = "#CC3311"
TEXT_COLOR = "#222222"
CAPTION_COLOR = "#666666"

_WHOLE_FRAME = -1  # instead of an object's number
_VIEW_NAME = re.compile(r"(?P<stem>.*?)(?:#(?P<object>\d+))?(?:@(?P<viewpoint>\d+))?", re.S)


class DialogueLine(NamedTuple):
    """What one speaker says."""

    speaker: str
    text: str
    color: str = TEXT_COLOR


def render_video(request: VideoRequest) -> Iterator[VideoFrame]:
    """Yield the frames of the requested run, by default the first.

    Raises:
        OrecError: An episode is requested, the run has no events to show, or a view is missing.
    """
    run_name = request.run or request.runs[0]
    events, durations = read_replayed_events(request, run_name)
    scene = _load_scene(request.directory, run_name)
    views = locate_views(scene, {events[index].view for index in durations})
    has_object_numbers = any(number for _, number in views.values())
    if has_object_numbers and not is_from_this_version(read_record(request.directory)):
        logger.info(
            "Another version of orec-sim numbered the objects of this lesson's frames, so the "
            "video shows whole frames."
        )
        views = {
            name: (key, _WHOLE_FRAME if number else 0) for name, (key, number) in views.items()
        }
    question_counts = np.cumsum([event.action == "ask" for event in events])
    curves = AnimatedCurves(events, (_FRAME_WIDTH, _CURVES_HEIGHT))
    with create_progress_bar("frames", len(durations)) as progress:
        for index, duration in durations.items():
            event = events[index]
            image = Image.new("RGB", (_FRAME_WIDTH, _PANEL_SIZE + _CURVES_HEIGHT), "white")
            _draw_view(image, scene, *views[event.view])
            categories = f"{event.known} categor{'y' if event.known == 1 else 'ies'}"
            heading = (
                f"{abbreviate_label(run_name, 30)}\n{categories}, {question_counts[index]} asked"
            )
            draw_dialogue(image, _DIALOGUE_LEFT, heading, create_dialogue(events, index))
            image.paste(curves.render_frame(question_counts[index]), (0, _PANEL_SIZE))
            yield VideoFrame(image, duration)
            progress.completed_count += 1
            progress.refresh_display()


def read_replayed_events(
    request: VideoRequest, run_name: str
) -> tuple[list[Event], dict[int, float]]:
    """Return a run's events, and the seconds for which to show each selected one, by its index.

    Raises:
        OrecError: An episode is requested, or the run has no events to show.
    """
    if request.episode is not None:
        raise OrecError(f"`episode` is {request.episode}, but only a navigation study has episodes")
    events = read_events(request.directory / "events" / f"{run_name}.csv")
    durations = _select_events(events, request.max_seconds)
    if not durations:
        raise OrecError(f"nothing was taught in {run_name}, so it has no events to show")
    return events, durations


def open_replayed_scene(
    directory: Path, experiment: Experiment, setting_names: Sequence[str]
) -> SceneWorker:
    """Open the scene of the results in `directory`, and say so if it has changed since."""
    scene = Plan(experiment, setting_names).scene
    if read_record(directory)["provenance"]["scene"] not in ("", scene.compute_identity()):
        logger.info(
            "The scene, its files or orec-sim have changed since this run, so the images may "
            "differ from the agent's input. The dialogue and the curves are from the stored events."
        )
    return scene


def _select_events(events: Sequence[Event], max_seconds: float) -> dict[int, float]:
    """Select the events to show, and return the duration of each in seconds, by event index.

    In a long lesson, only the first events, a sample of the mistakes and the last event are long.
    """
    actions = ("teach", "ask", "look", "quiz")
    indices = [index for index, event in enumerate(events) if event.action in actions]
    if len(indices) * _LONG_SECONDS <= max_seconds:
        return dict.fromkeys(indices, _LONG_SECONDS)
    pause_count = int(max_seconds / 4 / _LONG_SECONDS)
    mistakes = [i for i in indices if events[i].action == "ask" and _is_mistake(events[i])]
    pauses = [*indices[:pause_count], *_sample_evenly(mistakes, pause_count), indices[-1]]
    durations = dict.fromkeys(pauses, _LONG_SECONDS)
    short_count = int((max_seconds - len(durations) * _LONG_SECONDS) / _SHORT_SECONDS)
    remaining = [index for index in indices if index not in durations]
    durations |= dict.fromkeys(_sample_evenly(remaining, short_count), _SHORT_SECONDS)
    return dict(sorted(durations.items()))


def _sample_evenly(indices: list[int], count: int) -> list[int]:
    count = min(count, len(indices))
    return [indices[(2 * i + 1) * len(indices) // (2 * count)] for i in range(count)]


def _is_mistake(event: Event) -> bool:
    return event.answer != event.category


def _load_scene(directory: Path, run_name: str) -> SceneWorker:
    """Open the scene of a run, which in a mixed fleet has that run's robot and camera."""
    is_labelled = read_record(directory)["provenance"]["study"] != "teach"
    settings = [
        name for name in (*SOURCE_SETTINGS, "seed", "robots") if is_labelled or name != "labels"
    ]
    experiment = Experiment.load(directory).restrict_settings(settings, "replay")
    scene = open_replayed_scene(directory, experiment, settings)
    if entries := experiment.robot_entries:
        rigs = [entry.get_rig() for entry in entries for _ in range(entry.count)]
        rig = rigs[int(run_name.rpartition("_robot")[2])]
        return (scene, *scene.variants)[list_rigs(entries).index(rig)]
    return scene


def locate_views(scene: SceneWorker, names: set[str]) -> dict[str, tuple[ViewKey, int]]:
    """Return each view's key, and its object's number in the frame or 0 for the whole view.

    A name may end in # and the number of an object, and in @ and a viewpoint.
    """
    matches = {name: _VIEW_NAME.fullmatch(name) for name in names}
    candidates = names | {match["stem"] for match in matches.values() if match}
    locations = {
        info.name: (ViewKey(category, number), 0)
        for category, views in scene.index.contents.items()
        for number, info in enumerate(views)
        if info.name in candidates
    }
    for name in names - locations.keys():
        match = matches[name]
        if not match or match["stem"] not in locations:
            raise OrecError(f"the run used the view {name}, which its data no longer has")
        key, _ = locations[match["stem"]]
        key = key._replace(viewpoint=int(match["viewpoint"] or 0))
        locations[name] = (key, int(match["object"] or 0))
    return locations


def _read_view(worker: SceneWorker, key: ViewKey, object_number: int) -> View | BadView:
    """Return a view (number 0), one of a frame's objects (from 1), or else the whole frame."""
    if not object_number:
        return worker.load_views([key])[0]
    frame, objects = worker.load_objects(key)
    if 1 <= object_number <= len(objects):
        return objects[object_number - 1]
    return objects[0] if frame is None else frame


def _draw_view(image: Image.Image, worker: SceneWorker, key: ViewKey, object_number: int) -> None:
    scene = worker.scene
    try:
        if has(scene, TakesPictures):
            panels = (scene.overview(key), scene.photograph(key, 2 * _PANEL_SIZE))
            titles = ("The robot", "What its camera sees")
        else:
            view = _read_view(worker, key, object_number)
            if isinstance(view, BadView):
                raise view
            spec = f"images:resolution={_PANEL_SIZE},views=xy/color"
            panels = resolve_component("features", spec).build().describe(view.cloud())
            titles = ("Its depth", "Its colours")
    except BadView:
        if not key.viewpoint:
            raise
        return  # the object is not visible from an additional viewpoint
    lefts = (0, _OVERVIEW_WIDTH + _PANEL_GAP)
    widths = (_OVERVIEW_WIDTH, _PANEL_SIZE - _PANEL_GAP)
    for pixels, title, left, width in zip(panels, titles, lefts, widths, strict=True):
        panel = Image.fromarray(pixels)
        width_difference = abs(panel.width / panel.height * _PANEL_SIZE - width)
        resize = ImageOps.fit if width_difference < _MAX_CROP else ImageOps.pad
        image.paste(resize(panel, (width, _PANEL_SIZE), Image.Resampling.BOX), (left, 0))
        draw_text(image, (left + 8, 6), title, color=TEXT_COLOR, size=14, outline="white")


def create_dialogue(events: Sequence[Event], index: int) -> list[DialogueLine]:
    """Return what the teacher and the robot say at the event with this `index`."""
    event = events[index]
    if event.action == "teach":
        return [DialogueLine("Teacher", f"This is: {event.given}")]
    question = DialogueLine("Teacher", "What is this?")
    if event.action == "look":
        return [question, DialogueLine("Robot", "Let me look from here.")]
    color = ERROR_COLOR if _is_mistake(event) else _CORRECT_COLOR
    # In a fleet, shared views may arrive between an answer and the teacher's reply.
    reply = next((later for later in events[index + 1 :] if later.action != "receive"), event)
    labels_on_request = any(other.action == "label" for other in events)
    if reply.action == "correct":
        verdict = DialogueLine("Teacher", f"No. This is: {reply.given}", ERROR_COLOR)
    elif reply.action == "label":
        verdict = DialogueLine("Teacher, on request", f"This is: {reply.given}", color)
    elif event.action == "quiz" or _is_mistake(event) or labels_on_request:
        verdict = DialogueLine("The teacher does not say", f"It is: {event.category}", color)
    else:
        verdict = DialogueLine("Teacher", "Right.", color)
    return [question, DialogueLine("Robot", event.answer or "I do not know."), verdict]


def draw_dialogue(image: Image.Image, left: int, heading: str, lines: list[DialogueLine]) -> None:
    """Draw `heading` above `lines`, in a column whose left edge is at `left` pixels."""
    draw_text(image, (left, 8), heading, color=CAPTION_COLOR, size=14)
    for row, (speaker, text, color) in enumerate(lines):
        top = 68 + 86 * row
        draw_text(image, (left, top), speaker, color=CAPTION_COLOR, size=14)
        # East Asian characters are about twice as wide as Latin ones.
        is_wide = any(unicodedata.east_asian_width(character) == "W" for character in text)
        wrapped = textwrap.fill(text, 12 if is_wide else 19, max_lines=2, placeholder="…")
        draw_text(image, (left, top + 20), wrapped, color=color, size=20, bold=True)
