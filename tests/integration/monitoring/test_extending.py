"""Extending a stored study by naming only what is added."""

from pathlib import Path

import pytest
from helpers.studies import read_event_files

import orec_sim
from orec_sim import OrecError

pytestmark = pytest.mark.usefixtures("no_report")


@pytest.fixture
def stored(data):
    """Run a small study in `out`, and return its settings."""
    settings = {"data": data, "agent": "knn", "orderings": 2, "seed": 3, "workers": 0}
    orec_sim.run(**settings, out="out")
    return settings


@pytest.mark.parametrize(
    ("arguments", "whole_study"),
    [
        (["out", "--orderings", 3], {"orderings": 3}),
        (["--out", "out", "--orderings", 3], {"orderings": 3}),
        (["--out", "out"], {}),
        (["out", "--agent", "default"], {"agent": ["knn", "default"]}),
        (["--out", "out", "--agent", "ncm", "--orderings", 3], {"agent": ["knn", "ncm"]}),
        (["out", "-k", 3, "--features", "size"], {"k": [1, 3], "features": ["good", "size"]}),
        (["out", "--teacher", "incremental"], {"teacher": ["simulated", "incremental"]}),
    ],
    ids=str,
)
def test_extended_study_equals_the_whole_one_and_repeats_no_run(
    stored, cli, arguments, whole_study
):
    times = {file: file.stat().st_mtime_ns for file in Path("out/events").iterdir()}
    result = cli("run", *arguments, "--workers", 0)
    assert result.returncode == 0, result.stderr
    orderings = 3 if "--orderings" in arguments else 2
    orec_sim.run(**stored | whole_study | {"orderings": orderings}, out="whole")
    assert read_event_files("out") == read_event_files("whole")
    assert times == {file: file.stat().st_mtime_ns for file in times}
    assert not Path("results").exists()


def test_additions_accumulate_also_where_agents_have_different_defaults(stored):
    orec_sim.run(**stored | {"agent": "default"}, out="out")
    results = orec_sim.run("out", k=3, workers=0)
    assert results.summary.groupby("agent")["run"].count().to_dict() == {"default": 2, "knn": 4}
    assert "already had are included" in results.notes[-1]


@pytest.mark.parametrize(
    "changes", [{}, {"seed": 4, "orderings": 3}, {"orderings": "2:3"}], ids=str
)
def test_directory_as_experiment_runs_anew_unless_the_command_only_adds(stored, changes):
    before = read_event_files("out")
    assert orec_sim.run("out", workers=0, **changes).folder.parent.name == "results"
    assert read_event_files("out") == before


def test_command_with_its_own_data_takes_no_other_setting_from_the_directory(stored):
    with pytest.raises(OrecError, match="its seed is 3, not 0"):
        orec_sim.run(data=stored["data"], agent="knn", out="out")


def test_sweep_is_extended_in_each_of_its_parts(data):
    orec_sim.run(data=data, features="size", seed=[1, 2], orderings=1, workers=0, out="out")
    summary = orec_sim.run("out", features="color", workers=0).summary
    runs = set(zip(summary["seed"], summary["features"], strict=True))
    assert runs == {(seed, features) for seed in (1, 2) for features in ("size", "color")}
