"""Renders and drawings are written atomically, and never overwrite another file."""

import itertools
from contextlib import suppress
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import trimesh
from helpers.data import make_cloud
from helpers.files import SimulatedKill, fail_at_write, read_files, snapshot_directory
from PIL import Image

import orec_sim
from orec_sim import Experiment, OrecError
from orec_sim.clouds.io.frame_files import read_frames
from orec_sim.clouds.sources import iterate_input_files
from orec_sim.contracts import View, ViewInfo
from orec_sim.studies.export.cloud_writer import CloudWriter
from orec_sim.studies.export.render import render_data_set


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr("orec_sim.studies.export.render._VIEWS_PER_JOB", 2)


class ScaledByFile:
    def contents(self):
        return {
            name: [ViewInfo(f"{name}/{index}") for index in range(3)] for name in ("cup", "rod")
        }

    def view(self, key):
        return View(make_cloud(seed=key.number).points * float(Path("scale.txt").read_text()))


def render_clouds(out, **changes):
    if not Path("scale.txt").exists():
        Path("scale.txt").write_text("1")
    return render_data_set(
        Experiment(scene=ScaledByFile, workers=0, out=out, **changes), quiet=True
    )


def test_render_killed_at_any_write_is_rejected_as_data_and_resumes():
    expected = read_files(render_clouds("whole"))
    for write_index in itertools.count():
        out = Path(f"out-{write_index}")
        with fail_at_write(write_index), suppress(SimulatedKill):
            render_clouds(out)
            break
        if out.exists():
            with pytest.raises(OrecError, match="incomplete data set"):
                orec_sim.run(data=out, workers=0)
            with pytest.raises(OrecError, match="incomplete data set"):
                list(iterate_input_files(str(out)))
        assert read_files(render_clouds(out)) == expected
    assert write_index > len(expected)


def test_interrupted_frame_render_resumes_to_identical_bop_data_set(caplog):
    for name in ("box", "can"):
        Path("meshes", name).mkdir(parents=True)
    trimesh.creation.box((0.1, 0.06, 0.04)).export("meshes/box/box.obj")
    trimesh.creation.cylinder(0.03, 0.1, sections=8).export("meshes/can/can.obj")
    Path("camera.yaml").write_text("{width: 160, height: 120, fx: 140, fy: 140, cx: 80, cy: 60}")
    experiment = Experiment(
        objects="meshes", camera="camera.yaml", robot="none", views=2, workers=0
    )
    expected = read_files(render_data_set(experiment.but(out="whole"), frames=True, quiet=True))
    experiment = experiment.but(out="out")
    with fail_at_write(12, KeyboardInterrupt), pytest.raises(KeyboardInterrupt):
        render_data_set(experiment, frames=True, quiet=True)
    assert [path.name for path in Path("out").iterdir()] == [".unfinished-render"]

    Path("other.yaml").write_text(Path("camera.yaml").read_text().replace("140", "150"))
    before = snapshot_directory()
    for changes, frames, message in (
        ({}, False, "frames was True, and is now False"),
        ({"views": 3}, True, "views was 2, and is now 3"),
        ({"seed": 1}, True, "seed was 0, and is now 1"),
        ({"camera": "other.yaml"}, True, "scene's settings, files"),
        ({"robot": "arm"}, True, "scene's settings, files"),
    ):
        with pytest.raises(OrecError, match=message):
            render_data_set(experiment.but(**changes), frames=frames, quiet=True)
    assert snapshot_directory() == before

    assert read_files(render_data_set(experiment, frames=True, quiet=True)) == expected
    assert "2 of 4 frames are already rendered" in caplog.text


def test_render_resume_rejects_changed_scene_file():
    with fail_at_write(5), pytest.raises(SimulatedKill):
        render_clouds("out")
    Path("scale.txt").write_text("2")
    before = snapshot_directory()
    with pytest.raises(OrecError, match=r"Cannot resume.*is now different"):
        render_clouds("out")
    assert snapshot_directory() == before


def test_concurrent_render_to_same_directory_is_rejected():
    finish = CloudWriter.finish

    def finish_after_second_render(writer):
        with pytest.raises(OrecError, match="in use"):
            render_clouds("out", seed=1)
        return finish(writer)

    with mock.patch.object(CloudWriter, "finish", finish_after_second_render):
        assert len(read_files(render_clouds("out"))) == 7
    with pytest.raises(OrecError, match="not empty"):
        render_clouds("out")


@pytest.mark.parametrize("draw_directory", ["frames", "frames/depth", "frames/boxes"])
def test_drawings_overwrite_nothing_and_are_not_read_as_input(cli, data, draw_directory):
    orec_sim.learn("memory", data=data, features="size", workers=0, quiet=True)
    Path("frames").mkdir()
    Path("camera.yaml").write_text("{width: 64, height: 48, fx: 500, fy: 500, cx: 32, cy: 24}")
    rows, columns = np.mgrid[-24:24, -32:32]
    depth = np.where(np.hypot(rows, columns) < 20, 800 + (rows**2 + columns**2) // 20, 0)
    for name in ("0-depth.png", "000001-0-depth.png", "000002-000001-0-depth.png"):
        Image.fromarray(depth.astype(np.uint16)).save(f"frames/{name}")
    flags = ("--memory", "memory", "--camera", "camera.yaml", "--input", "object")
    inputs = snapshot_directory("frames")
    first_result = cli("recognize", "frames", *flags, "--draw", draw_directory)
    with_drawings = snapshot_directory("frames")
    assert len(first_result.stdout.splitlines()) == len(list(Path().rglob("*.drawing.png"))) == 3
    assert with_drawings.items() > inputs.items()
    assert (
        cli("recognize", "frames", *flags, "--draw", draw_directory).stdout == first_result.stdout
    )
    assert snapshot_directory("frames") == with_drawings
    glob_result = cli("recognize", *Path("frames").rglob("*.png"), *flags)
    assert sorted(glob_result.stdout.splitlines()) == sorted(first_result.stdout.splitlines())
    assert len(read_frames(Path("frames"))) == 3
