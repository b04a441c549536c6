"""`TeachingSession`: resuming, undo, label validation and error recovery."""

import contextlib
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers.data import make_cloud
from helpers.environment import CASES
from helpers.plug_ins import Nearest

import orec_sim
from orec_sim.clouds.io.pcd import format_pcd
from orec_sim.clouds.preprocessing.upright import estimate_up_direction
from orec_sim.errors import OrecError
from orec_sim.teaching.drawing import serialize_object
from orec_sim.teaching.session import TeachingSession
from orec_sim.teaching.study import PersonStudy
from orec_sim.utils.io.csv_files import read_table

pytestmark = pytest.mark.usefixtures("blank_plots")


def load_view_counts():
    return orec_sim.load_memory("out/memories/person.msgpack").stored_views()


@pytest.mark.parametrize("category", ["soda_can", "cereal_box", "mug"])
@pytest.mark.parametrize("pitch", [30, 55])
def test_recorded_object_is_drawn_upright_at_true_size(category, pitch):
    simulator = orec_sim.Simulator("none")
    scene_object = simulator.place(category, turn=0, instance=2)
    frame = simulator.capture(
        0.8 * np.array([-0.8, 0.6, np.tan(np.radians(pitch))]) * np.cos(np.radians(pitch))
    )
    world_cloud = frame.view(scene_object)
    pose = frame.camera_pose
    view = orec_sim.read_view((world_cloud.points - pose[:3, 3]) @ pose[:3, :3])
    assert estimate_up_direction(view) @ pose[2, :3] > np.cos(np.radians(10))
    drawing = serialize_object(view, None)
    extents = np.ptp(world_cloud.points, axis=0)
    assert 0.75 < drawing["width"] / max(extents[:2]) < 1.05  # a mug's handle may not count in full
    assert drawing["height"] == pytest.approx(extents[2], rel=0.15)


@contextlib.contextmanager
def open_session(clouds, **settings):
    study = PersonStudy(
        orec_sim.Experiment(**{"data": clouds, "features": "size", "out": "out"} | settings)
    )
    with (
        study.open_store() as results_directory,
        contextlib.closing(TeachingSession(study, results_directory)) as session,
    ):
        yield session


def teach_four_views(clouds):
    """Label four clouds, and return the contents of the memory file."""
    with open_session(clouds) as session:
        for label in "abab":
            session.perform_action("label", session.turn, label)
    return Path("out/memories/person.msgpack").read_bytes()


def test_resume_rejects_different_clouds_with_same_names(clouds, tmp_path):
    memory = teach_four_views(clouds)
    shutil.copytree(clouds, "moved")
    with open_session("moved") as session:
        assert session.get_state()["left"] == 2
    for number in range(6):
        (tmp_path / f"moved/{number}.pcd").write_bytes(format_pcd(make_cloud(seed=50 + number)))
    with pytest.raises(OrecError, match="its data was different"), open_session("moved"):
        pass
    assert Path("out/memories/person.msgpack").read_bytes() == memory


def test_resume_tracks_renamed_cloud_and_tolerates_missing_cloud(clouds):
    memory = teach_four_views(clouds)
    first, second, *_ = read_table(Path("out/steps.csv"))["view"]
    (clouds / first).rename(clouds / "renamed.pcd")
    with open_session(clouds) as session:
        assert (session.get_state()["left"], session.problems) == (2, [])
    (clouds / second).rename("away")
    with open_session(clouds) as session:
        assert second in session.problems[0]
        session.perform_action("undo", session.turn)
    assert Path("out/memories/person.kept-1.msgpack").read_bytes() == memory
    Path("away").rename(clouds / second)
    with open_session(clouds):
        assert load_view_counts() == {"a": 2, "b": 1}


def test_missing_session_files_do_not_destroy_memory(clouds):
    memory = teach_four_views(clouds)
    Path("out/events/person.csv").unlink()
    with open_session(clouds):
        assert len(read_table(Path("out/events/person.csv"))) == 4
    Path("out/steps.csv").unlink()
    with pytest.raises(OrecError, match=r"steps\.csv"), open_session(clouds):
        pass
    assert Path("out/memories/person.msgpack").read_bytes() == memory


def perform_action(session, action, label="", subject=""):
    return session.perform_action(action, session.turn, label, subject)


def test_undo_after_restart_reverts_actions_in_reverse_order(clouds):
    actions = [
        ("label", "a"),
        ("skip",),
        ("label", "b"),
        ("label", "c"),
        ("label", "a"),
        ("rename", "b", "c"),
        ("revisit",),
        ("delete", "", "a"),
    ]
    snapshots = []
    for action in actions:
        with open_session(clouds) as session:
            perform_action(session, *action)
        snapshots.append(Path("out/steps.csv").read_bytes())
    for expected in reversed(snapshots[:-1]):
        with open_session(clouds) as session:
            perform_action(session, "undo")
        assert Path("out/steps.csv").read_bytes() == expected
    assert load_view_counts() == {"a": 1}


def test_undo_is_unavailable_without_history_file(clouds):
    teach_four_views(clouds)
    Path("out/undo.json").unlink()
    with open_session(clouds) as session:
        assert session.get_state()["undo"] is None
        with pytest.raises(OrecError, match="nothing to undo"):
            perform_action(session, "undo")


def test_finish_fails_until_memory_is_saved(clouds):
    memory_file = Path("out/memories/person.msgpack")
    with open_session(clouds) as session:
        perform_action(session, "label", "a")
        memory_file.rename("stale.msgpack")
        memory_file.mkdir()
        assert perform_action(session, "label", "b")["files"]["memory"] is None
        with pytest.raises(OrecError, match="the memory and results are not"):
            perform_action(session, "finish")
        memory_file.rmdir()
        Path("stale.msgpack").rename(memory_file)
        assert perform_action(session, "finish")["files"]["memory"]
    assert load_view_counts() == {"a": 1, "b": 1}


def test_labels_allow_joiners_and_reject_control_characters(clouds):
    names = ["\u0645\u06cc\u200c\u0631\u0648\u0645", "\U0001f469\u200d\U0001f52c"]
    with open_session(clouds) as session:
        for name in names:
            perform_action(session, "label", name)
        for name, cause in [("\u200d", "visible"), ("a\x07", r"U\+0007"), ("a\u202e", r"U\+202E")]:
            with pytest.raises(OrecError, match=cause):
                perform_action(session, "label", name)
    assert list(load_view_counts()) == names


def test_depth_frames_without_camera_are_rejected_before_writing(cli):
    Path("frames").mkdir()
    for suffix in ("color", "depth"):
        shutil.copy(CASES / f"frames/near_{suffix}.png", "frames")
    result = cli("teach", "--data", "frames", "--out", "out", "--no-browser")
    assert result.returncode == 1
    assert "camera" in result.stderr
    assert not Path("out").exists()


def test_rename_preserves_selected_object_and_answer(external_data):
    Path("frames").mkdir()
    for name in ("01-color.png", "01-depth.png", "camera.yaml"):
        shutil.copy(external_data / "washington/frames" / name, "frames")
    with open_session("frames", camera="frames/camera.yaml") as session:
        last_object = perform_action(session, "label", "cap")["frame"][-1]["view"]
        perform_action(session, "choose", subject=str(last_object))
        perform_action(session, "ask")
        state = perform_action(session, "rename", "hat", "cap")
        assert (state["view"], state["answer"]["category"]) == (last_object, "hat")
        assert perform_action(session, "undo")["view"] == last_object


class FailsOnce(Nearest):
    has_failed = False

    def teach(self, observation, category):
        if not self.has_failed:
            FailsOnce.has_failed = True
            raise ValueError
        super().teach(observation, category)


def test_session_continues_after_agent_and_descriptor_errors(clouds):
    (clouds / "0.pcd").write_bytes(format_pcd(make_cloud(color=False)))
    with open_session(clouds, features="color", agent=FailsOnce) as session:
        with pytest.raises(ValueError):  # noqa: PT011
            session.perform_action("label", session.turn, "rod")
        while session.current_object_id is not None:
            state = session.perform_action("label", session.turn, "rod")
    assert state["categories"] == [("rod", 5)]
    assert state["problems"] == ["Skipped 0.pcd: it has no color"]
