"""A rejected command changes nothing on disk, and limits are checked before sweeps are expanded."""

import shutil
from pathlib import Path
from unittest import mock

import filelock
import pytest
from helpers.data import SHAPES, write_data_set
from helpers.files import fail_at_write, snapshot_directory

import orec_sim
from orec_sim import OrecError
from orec_sim.registry.component import Component

pytestmark = pytest.mark.usefixtures("blank_plots")

BASE_SETTINGS = {"features": "size", "orderings": 1, "workers": 0, "quiet": True}


@pytest.fixture
def data_sets(tmp_path):
    write_data_set(tmp_path / "easy", list(SHAPES)[:2], views=6)
    write_data_set(tmp_path / "hard", list(SHAPES)[:3], views=6)
    for file in shutil.copytree("easy", tmp_path / "broken").glob("rod/*.pcd"):
        file.write_text("not a cloud")


@pytest.mark.usefixtures("data_sets", "no_report")
@pytest.mark.parametrize(
    ("stored", "requested", "message"),
    [
        ({"seed": [1, 2]}, {"data": "hard", "seed": [3, 1, 2]}, "its data"),
        ({"seed": [1, 2]}, {"seed": [3, 1, 2], "features": "color"}, "leave out"),
        ({"seed": [1, 2]}, {"seed": [3, 1]}, "seed-2, which these settings leave out"),
        ({"seed": [1, 2]}, {"seed": 1}, "another study"),
        ({"seed": 1}, {"seed": [1, 2]}, "not a sweep"),
        ({"data": ["easy", "hard"]}, {"data": ["easy", "hard", "broken"]}, "skip_bad"),
        ({"data": ["easy", "hard"]}, {"data": ["easy", "hard"], "baseline": "x"}, "baseline"),
    ],
    ids=str,
)
def test_rejected_sweep_leaves_stored_study_unchanged(stored, requested, message):
    summary = orec_sim.run(**BASE_SETTINGS | {"data": "easy", "out": "out"} | stored).summary
    for record in Path("out").rglob("experiment.yaml"):
        (record.parent / ".lock").touch()  # as version 0.4.0 left them
    before = snapshot_directory()
    with pytest.raises(OrecError, match=message):
        orec_sim.run(**BASE_SETTINGS | {"data": "easy", "out": "out"} | requested)
    assert snapshot_directory() == before
    assert list(orec_sim.load_results("out").summary["run"]) == list(summary["run"])


@pytest.mark.usefixtures("data_sets", "no_report")
@pytest.mark.parametrize("locked_directory", ["out", "out/seed-2"])
def test_sweep_is_rejected_while_directory_or_subdirectory_is_locked(locked_directory):
    orec_sim.run(**BASE_SETTINGS, data="easy", seed=[1, 2], out="out")
    with filelock.FileLock(f"{locked_directory}/.lock"):
        before = snapshot_directory()
        with pytest.raises(OrecError, match="in use"):
            orec_sim.run(**BASE_SETTINGS, data="easy", seed=[3, 1, 2], out="out")
        assert snapshot_directory() == before


@pytest.mark.usefixtures("data_sets", "no_report")
def test_baseline_accepts_swept_value():
    results = orec_sim.run(**BASE_SETTINGS, data=["easy", "hard"], baseline="data=hard")
    assert len(results.summary) == 2


@pytest.mark.usefixtures("data_sets", "no_report")
@pytest.mark.parametrize("changes", [{"seed": [1, 2]}, {"procedure": "assignment", "folds": 2}])
def test_interrupted_composite_study_suggests_its_root_directory(changes, tmp_path, caplog):
    settings = BASE_SETTINGS | {"data": "easy", "out": "out"} | changes
    resume_hint = f"`out`={tmp_path / 'out'} to resume"
    with fail_at_write(4, KeyboardInterrupt), pytest.raises(KeyboardInterrupt):
        orec_sim.run(**settings)
    log_text = caplog.text
    assert log_text.count("Stopped") == 1
    assert resume_hint in log_text
    disk_full = OSError(28, "No space left on device")
    with fail_at_write(3, disk_full), pytest.raises(OrecError, match=f"No space.*{resume_hint}"):
        orec_sim.run(**settings)
    assert orec_sim.run(**settings).failures.empty


@pytest.mark.usefixtures("data_sets", "no_report")
def test_assignment_validates_lessons_before_extending_crossval():
    settings = BASE_SETTINGS | {
        "procedure": "assignment",
        "crossval_data": "hard",
        "folds": 2,
        "out": "out",
    }
    orec_sim.run(**settings | {"data": "easy", "features": "color"})
    before = snapshot_directory()
    with pytest.raises(OrecError, match="its data"):
        orec_sim.run(**settings | {"data": "hard", "features": ["color", "size"]})
    assert snapshot_directory() == before

    lessons_snapshot = snapshot_directory("out/hand-crafted")
    results = orec_sim.run(**settings | {"data": "easy", "features": ["color", "size"]})
    assert [run.partition("_chi")[0] for run in results.summary["run"]] == [
        "hand-crafted-2/knn_size"
    ]
    assert snapshot_directory("out/hand-crafted") == lessons_snapshot


@pytest.mark.usefixtures("data_sets", "no_report")
@pytest.mark.parametrize(
    "command_line",
    [
        "run --data broken --features size --workers 0",
        "run --data broken --features size --workers 0 --out new/out",
        "run --data broken --features size --workers 0 --seed 1 --seed 2",
        "run --data easy --features size --workers 0 --out user",
        "run --data easy --features size --workers 0 --seed 1 --seed 2 --out user",
        "run --data easy --features size --workers 0 --out user/summary.csv",
        "run assignment --data easy --features size --workers 0 --out user",
        "run assignment --data broken --features size --workers 0 -k 1 --distance cosine",
        "crossval --data broken --features size --workers 0 --out new/out",
        "crossval --data easy --features size --workers 0 --out study",
        "report study --out user",
        "report study missing --out new/out",
        "render --views 1 --out user",
        "render --views 1 --objects easy --out new/out",
        "replay study --out user/video.gif",
        "replay study --out new/video.gif --episode 3",
        "replay study --out new/video.avi",
        "learn --data broken --features size --workers 0 --memory new/memory",
        "learn --data easy --features size --workers 0 --memory user/summary.csv",
        "recognize easy missing.pcd --memory {memory} --draw new/boxes",
        "recognize easy --memory {memory} --draw user/summary.csv",
        "describe easy/rod/0.pcd --images new/images",
        "detector train --positives user --negatives user --memory new/detector",
        "detector correct user/summary.csv --memory new/detector",
        "teach --data easy --features size --no-browser --out user",
        "teach --data easy --features size --no-browser --out study",
    ],
)
def test_rejected_command_changes_no_file(cli, command_line, monkeypatch):
    monkeypatch.setattr("orec_sim.cli.recognition._BATCH_POINTS", 1)
    orec_sim.run(**BASE_SETTINGS, data="easy", out="study")
    Path("user").mkdir()
    for name in ("summary.csv", "video.gif"):
        Path("user", name).write_text("the user's")
    before = snapshot_directory()
    memory_file = next(Path("study/memories").iterdir())
    result = cli(*command_line.format(memory=memory_file).split())
    assert result.returncode == 1
    assert "orec-sim: " in result.stderr
    assert snapshot_directory() == before


MANY_VALUES = list(range(1, 10_000))


@pytest.mark.parametrize(
    "settings",
    [
        {
            "agent": {"name": "knn", "budget": MANY_VALUES},
            "features": {"name": "good", "bins": MANY_VALUES},
        },
        {
            "agent": {"name": "knn", "budget": MANY_VALUES},
            "teacher": {"name": "noisy", "views": MANY_VALUES},
        },
        {"agent": {"name": "knn", "budget": MANY_VALUES}, "k": range(1, 1000)},
        {"agent": {"name": "knn", "budget": MANY_VALUES}, "orderings": 11},
        {"agent": [{"name": "knn", "budget": MANY_VALUES}] * 11, "orderings": 1},
        {"agent": {"name": "knn", "budget": range(1, 10**30)}},
        {"teacher": {"name": "simulated", "views": MANY_VALUES}, "threshold": [0.1, 0.2]},
        {"scene": {"name": "tabletop", "instances": MANY_VALUES}, "data": None},
        {"seed": range(10**30)},
        {"k": range(1, 10**12)},
    ],
    ids=range(10),
)
def test_sweep_size_is_checked_before_expansion(data, settings):
    with (
        mock.patch.object(
            Component, "with_options", autospec=True, side_effect=Component.with_options
        ) as with_options,
        pytest.raises(OrecError, match=r"at most|from 1 to"),
    ):
        orec_sim.run(**{"data": data, "workers": 0} | settings)
    assert with_options.call_count < 20
    assert not snapshot_directory()


@pytest.mark.parametrize(
    ("settings", "run_count"),
    [
        ({"seed": range(1000), "orderings": 101}, "101,000"),
        ({"robots": [2, 3, 4], "orderings": 12_000}, "108,000"),
    ],
)
def test_run_limit_applies_to_whole_sweep(data, settings, run_count):
    with pytest.raises(OrecError, match=f"100,000 runs at most.* {run_count}"):
        orec_sim.run(data=data, features="size", workers=0, **settings)
    assert not snapshot_directory()
