"""Writing and resuming a results directory, and the feature cache across studies."""

import json
import shutil
import subprocess

import filelock
import numpy as np
import pytest
from helpers.data import make_cloud, write_data_set
from helpers.environment import TESTS
from helpers.files import read_files
from helpers.studies import build_command, get_plug_in_spec, read_event_files
from PIL import Image

import orec_sim
from orec_sim import OrecError
from orec_sim.clouds.io.pcd import format_pcd
from orec_sim.utils.io.yaml_files import read_yaml


def run_study(data, **settings):
    return orec_sim.run(
        **{"data": data, "features": "good", "orderings": 2, "workers": 0, "out": "out"} | settings
    )


def test_run_prints_summary_and_writes_reproducible_record(cli, data, tmp_path):
    result = cli(
        "run", "--data", data, "--features", "good", "--orderings", 2, "--workers", 0, "--out", "a"
    )
    assert result.returncode == 0
    assert all(word in result.stdout for word in ("gca", "mean", "± sd", "all_learned"))
    header = (
        "run,agent,features,distance,k,threshold,ordering,qci,nlc,passed,aic,gca,apa,stop,seconds"
    )
    assert (tmp_path / "a/summary.csv").read_text().startswith(header)
    assert len(list(tmp_path.glob("a/memories/*.msgpack"))) == 2
    has_content = [
        np.asarray(Image.open(plot)).std() > 5 for plot in tmp_path.glob("a/plots/*.png")
    ]
    assert has_content == [True] * 5
    assert cli("run", "a/experiment.yaml", "--workers", 0, "--out", "b").returncode == 0
    assert read_event_files("a") == read_event_files("b")


def test_describe_prints_exact_vectors_as_json(cli, data):
    files = sorted(data.glob("rod/*/1*.pcd"))[:2]
    records = [
        json.loads(line)
        for line in cli("describe", *files, "--features", "vfh").stdout.splitlines()
    ]
    assert [(line["file"], line["points"]) for line in records] == [
        (str(file), 400) for file in files
    ]
    np.testing.assert_array_equal(
        np.float32([line["vector"] for line in records]), orec_sim.describe(files, "vfh")
    )


def test_moved_study_resumes_and_extends(data, tmp_path):
    original = run_study(data)
    shutil.move("out", "moved")
    modification_times = {file: file.stat().st_mtime_ns for file in tmp_path.glob("moved/events/*")}
    with (tmp_path / "moved/summary.csv").open("a") as summary:
        summary.write("knn_good_chiSquared_k1_t0.67_02,knn,go")  # a row truncated by a crash
    extended = run_study(data, out="moved", orderings=3, agent=["knn", "ncm"], cache="elsewhere")
    assert {file: file.stat().st_mtime_ns for file in modification_times} == modification_times
    assert extended.summary["seconds"][:2].tolist() == original.summary["seconds"].tolist()
    assert read_event_files("moved") == read_event_files(
        run_study(data, orderings=3, agent=["knn", "ncm"]).folder
    )


@pytest.mark.parametrize(
    "overrides",
    [
        {"seed": 1},
        {"features": "esf"},
        {"threshold": 0.8},
        {"orderings": 1},
        {"labels": "instance"},
        {"teacher": "simulated:views=2"},
    ],
    ids=str,
)
def test_resume_rejects_changed_settings_before_writing(data, tmp_path, overrides):
    run_study(data)
    before = read_files(tmp_path)
    with pytest.raises(OrecError, match="holds another study"):
        run_study(data, **overrides)
    assert read_files(tmp_path) == before


def test_resume_rejects_changed_data_and_edited_plug_in(tmp_path):
    data = write_data_set(tmp_path / "data", views=8)
    shutil.copy(TESTS / "helpers/plug_ins.py", "mine.py")
    arguments = build_command(
        *("run", "--data", data, "--agent", "mine:Nearest"),
        *("--orderings", 1, "--workers", 0, "--out", "a"),
    )
    subprocess.run(arguments, check=True, capture_output=True)
    with (tmp_path / "mine.py").open("a") as source:
        source.write("Nearest.ask = None\n")
    stderr = subprocess.run(arguments, capture_output=True, text=True).stderr
    assert "holds another study: mine.Nearest.ask has changed" in stderr

    run_study(data)
    (data / "rod/1.pcd").unlink()
    with pytest.raises(OrecError, match="its data"):
        run_study(data)


def test_locked_or_unrelated_output_directory_is_rejected(data, tmp_path):
    (tmp_path / "out").mkdir()
    with filelock.FileLock("out/.lock"), pytest.raises(OrecError, match="in use"):
        run_study(data)
    (tmp_path / "out/summary.csv").write_text("mine")
    with pytest.raises(OrecError, match="not a study's"):
        run_study(data)
    assert (tmp_path / "out/summary.csv").read_text() == "mine"


def test_agent_exception_fails_only_its_runs(cli, data, tmp_path):
    result = cli(
        *("run", "--data", data, "--agent", get_plug_in_spec("Raises"), "--agent", "knn"),
        *("--orderings", 2, "--workers", 0, "--out", "a"),
    )
    assert result.returncode == 1
    assert "failed: ZeroDivisionError" in result.stdout
    assert "return 1 / 0" in result.stderr
    assert "2 of 4 runs failed" in result.stderr
    assert len(read_event_files("a")) == 2


def test_category_names_are_preserved_and_formula_escaped(tmp_path):
    names = ["=1+1", "<b>x", "a_$\\frac$", "NA"]
    results = run_study(write_data_set(tmp_path / "data", names))
    run = results.summary["run"][0]
    assert set(results.events(run)["category"]) == set(names)
    assert b",=" not in read_event_files("out")[f"{run}.csv"]


def test_cache_is_reused_until_file_or_setting_changes(tmp_path):
    data = write_data_set(tmp_path / "data", views=10)

    def count_cache_misses(out, features="good"):
        orec_sim.crossval(data=data, features=features, workers=0, cache="cache", out=out)
        return read_yaml(tmp_path / out / "work.yaml").get("descriptions", 0)

    assert [
        count_cache_misses("a"),
        count_cache_misses("b"),
        count_cache_misses("c", "good:bins=5"),
    ] == [40, 0, 40]
    (data / "rod/1.pcd").write_bytes(format_pcd(make_cloud(seed=99)))
    assert count_cache_misses("d") == 1


def test_corrupt_or_unwritable_cache_does_not_change_events(data, tmp_path):
    expected = read_event_files(run_study(data, cache="cache").folder)
    for file in tmp_path.glob("cache/*/*"):
        contents = bytearray(file.read_bytes()[:-7])
        contents[100::997] = b"\x55" * len(contents[100::997])
        file.write_bytes(contents)
    assert read_event_files(run_study(data, cache="cache", out="damaged").folder) == expected
    assert read_yaml(tmp_path / "damaged/work.yaml")["descriptions"] > 0
    (tmp_path / "file").touch()
    assert (
        read_event_files(run_study(data, cache="file/cache", out="unwritable").folder) == expected
    )
