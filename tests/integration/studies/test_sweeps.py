"""Parameter sweeps from Python, YAML and flags, and loading their results."""

from pathlib import Path

import pandas as pd
import pytest
from helpers.studies import read_event_files
from matplotlib.figure import Figure

import orec_sim
from orec_sim import Experiment, OrecError
from orec_sim.utils.io.csv_files import read_table

SWEEP_YAML = """
agent: {name: knn, label: Ours, budget: [5, null]}
features: {name: good, bins: [5, 15]}
seed: [1, 2]
"""


@pytest.mark.usefixtures("blank_plots")
def test_python_yaml_and_flags_define_equal_sweeps(cli, data):
    results = orec_sim.run(
        agent={"name": "knn", "label": "Ours", "budget": [5, None]},
        features={"name": "good", "bins": [5, 15]},
        seed=range(1, 3),
        data=data,
        orderings=2,
        workers=0,
    )
    Path("sweep.yaml").write_text(SWEEP_YAML)
    common_flags = ("--data", data, "--orderings", 2, "--workers", 0)
    flags = ("--agent", "knn:label=Ours,budget=[5,none]", "--features", "good:bins=[5, 15]")
    assert cli("run", "sweep.yaml", *common_flags, "--out", "yaml").returncode == 0
    stdout = cli("run", *flags, "--seed", "[1,2]", *common_flags, "--out", "flags").stdout
    assert stdout.count("Ours (") == 4
    for out in ("yaml", "flags"):
        stored = read_table(Path(out, "summary.csv")).drop(columns="seconds")
        assert stored.astype(str).equals(
            orec_sim.load_results(out).summary.drop(columns="seconds").astype(str)
        )
        assert read_event_files(f"{out}/seed-2") == read_event_files(results.folder / "seed-2")
    counts = results.summary.groupby(
        ["label", "seed", "bins", results.summary["budget"].map(str)]
    ).size()
    assert counts.to_dict() == {
        ("Ours", seed, bins, budget): 2
        for seed in (1, 2)
        for bins in (5, 15)
        for budget in ("5", "none")
    }
    assert {"against_seed", "against_bins", "against_budget"} <= results.figures.keys()
    legend = [
        text.get_text() for text in results.figures["against_bins"].axes[-1].get_legend().texts
    ]
    assert sorted(legend) == ["Ours, budget=5", "Ours, budget=none"]

    single_seed = orec_sim.run(data=data, features="good", seed=2, orderings=2, workers=0)
    assert read_event_files(single_seed.folder).items() <= read_event_files("flags/seed-2").items()


@pytest.mark.usefixtures("no_report")
def test_sweep_resumes_extends_and_rejects_removed_values(data):
    settings = {"data": data, "orderings": 1, "workers": 0, "out": "out"}
    orec_sim.run(**settings, features="good:bins=5", seed=[1, 2])
    modification_times = {file: file.stat().st_mtime_ns for file in Path("out").glob("*/events/*")}
    extended = orec_sim.run(**settings, features="good:bins=[5,15]", seed=[1, 2, 3])
    assert sorted(extended.summary["bins"]) == [5, 5, 5, 15, 15, 15]
    assert modification_times == {file: file.stat().st_mtime_ns for file in modification_times}
    assert not orec_sim.run("out", out="out", workers=0).notes
    for seed in (1, [1, 2]):
        with pytest.raises(OrecError, match="Choose another"):
            orec_sim.run(**settings, features="good:bins=[5,15]", seed=seed)


def test_crossval_sweeps_scene_settings():
    results = orec_sim.crossval(
        scene="tabletop:instances=[1,10]", views=2, folds=2, features="size"
    )
    assert sorted(results.summary["instances"]) == [1, 10]
    assert "crossval_against_instances" in results.figures
    assert results.predictions(results.summary["run"][0]).shape[0] == 102


def test_sweep_is_rejected_by_single_configuration_commands(data):
    for call in (
        lambda: orec_sim.learn("memory", data=data, seed=[1, 2]),
        lambda: orec_sim.learn("memory", data=data, agent="knn:k=[1,3]"),
        lambda: orec_sim.describe(next(data.rglob("*.pcd")), "good:bins=[5,9]"),
    ):
        with pytest.raises(OrecError, match=r"several values|one value|one agent"):
            call()
    with pytest.raises(OrecError, match="seed"):
        Experiment(seed=[1, "x"])
    assert Experiment(seed=[1, 2]).but(seed=3).sweep == {}


def test_loaded_results_expose_tables_and_figures(data):
    original = orec_sim.run(
        data=data, agent=["knn:label=<i>Ours", "ncm"], features="size", orderings=2, out="out"
    )
    results = orec_sim.load_results("out")
    pd.testing.assert_frame_equal(results.summary, original.summary, check_dtype=False)
    questions = results.events().query("action == 'ask'")
    expected = (
        (questions["answer"] == questions["category"])
        .groupby([questions["run"], questions["category"]])
        .mean()
    )
    assert (
        results.per_category().set_index(["run", "category"])["accuracy"].to_dict()
        == expected.to_dict()
    )
    assert results.figures.keys() == {file.stem for file in Path("out/plots").iterdir()}
    figure = results.figures["global_accuracy"]
    assert isinstance(figure, Figure)
    figure.savefig("figure.pdf")
    assert figure._repr_png_().startswith(b"\x89PNG")
    assert "&lt;i&gt;Ours" in results._repr_html_()
    assert "<img" in results._repr_html_()


def test_feature_sets_sharing_a_descriptor_are_not_a_sweep(data, no_report):
    results = orec_sim.run(data=data, features=["good", "good:bins=5+size"], orderings=1)
    assert "bins" not in results.summary
