"""Videos of stored lessons."""

import shutil

import av
import numpy as np
import pytest
from PIL import Image, ImageSequence

import orec_sim
from orec_sim import OrecError
from orec_sim.protocol.lesson import Event
from orec_sim.results.events import read_events
from orec_sim.studies.open_ended import video

pytestmark = pytest.mark.usefixtures("no_report")


def test_simulated_lesson_replays_without_display(cli, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    orec_sim.run(agent="active", views=8, orderings=1, workers=0, out="out")
    assert cli("replay", "out", "--out", "lesson.MP4", "--seconds", 4).returncode == 0
    with av.open("lesson.MP4") as container:
        assert container.streams.video[0].codec_context.name == "h264"
        frames = [frame.to_ndarray(format="rgb24") for frame in container.decode()]
    assert 30 <= len(frames) <= 40
    robot_panel = frames[0][:330, :440]
    camera_panel = frames[0][:330, 444:770]
    assert min(robot_panel.std(), camera_panel.std()) > 10
    # Only the curves and their legend have colours. The codec's noise can change the gray text.
    curve_pixel_counts = [(np.ptp(frame[330:], axis=2) > 60).sum() for frame in frames[::12]]
    assert curve_pixel_counts[0] <= curve_pixel_counts[1] < curve_pixel_counts[-1]
    assert "exists" in cli("replay", "out", "--out", "lesson.MP4").stderr


def test_recorded_lesson_replays_with_dialogue_and_rejects_invalid_arguments(data, tmp_path):
    shutil.copytree(data, "data")
    results = orec_sim.run(data="data", features="color", orderings=2, workers=0, out="out")
    run = results.summary["run"][1]
    with Image.open(orec_sim.replay("out", "a.gif", run.upper(), seconds=5)) as gif:
        assert 4000 < sum(frame.info["duration"] for frame in ImageSequence.Iterator(gif)) <= 5000
        assert np.asarray(gif.convert("L"))[:330, :440].std() > 10
    events = read_events(tmp_path / f"out/events/{run}.csv")
    event_indices = video._select_events(events, 20)
    verdicts = {index: video.create_dialogue(events, index)[-1][1] for index in event_indices}
    assert {"Right.", "No."} <= {verdict.split()[0] for verdict in verdicts.values()}
    for index, verdict in verdicts.items():
        assert (verdict == "Right.") == (events[index].answer == events[index].category)
        assert verdict == "Right." or verdict.endswith(events[index].category)

    for arguments, message in (
        (("out", "b.avi"), "ends in .mp4 or .gif"),
        (("out", "b.gif", run[:-1] + "7"), "Did you mean"),
        (("out", "b.gif", None, 1e6), "seconds"),
        ((".", "b.gif"), "such as out"),
        ((orec_sim.crossval(data=data, features="size", workers=0).folder, "b.gif"), "crossval"),
    ):
        with pytest.raises(OrecError, match=message):
            orec_sim.replay(*arguments)
    (tmp_path / "data" / events[0].view).unlink()
    with pytest.raises(OrecError, match="no longer has"):
        orec_sim.replay("out", "b.gif", run)
    assert not (tmp_path / "b.gif").exists()


def test_dialogue_skips_received_views_and_confirms_nothing_on_request():
    def get_verdict(*later_events):
        events = [Event(1, "ask", "view", "mug", answer="mug"), *later_events]
        return video.create_dialogue(events, 0)[-1][:2]

    received = Event(2, "receive", "other", "can", given="can")
    label = Event(3, "label", "view", "mug", given="mug")
    assert get_verdict(received) == ("Teacher", "Right.")
    assert get_verdict(received, label) == ("Teacher, on request", "This is: mug")
    assert get_verdict(received._replace(action="ask"), label)[0] == "The teacher does not say"
