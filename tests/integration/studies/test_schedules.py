"""Fixed schedules, and the built-in ModelNet experiments on a sample of the real data."""

from pathlib import Path

import numpy as np
import pytest

import orec_sim
from orec_sim import OrecError
from orec_sim.utils.io.csv_files import read_table

CATEGORIES = ("airplane", "bed", "chair", "table", "cone", "person")


def write_shapes(external_data, directory, axes=(0, 1, 2)):
    directory.mkdir()
    for subset, count in (("train", 12), ("test", 8)):
        arrays = dict(np.load(external_data / f"modelnet40/{subset}.npz"))
        rows = np.concatenate([np.flatnonzero(arrays["labels"] == c)[:count] for c in CATEGORIES])
        arrays = {name: values[rows] for name, values in arrays.items()}
        np.savez(directory / subset, **arrays | {"points": arrays["points"][..., axes]})
    return directory


@pytest.fixture(scope="module")
def shapes(external_data, tmp_path_factory):
    directory = write_shapes(external_data, tmp_path_factory.mktemp("shapes") / "modelnet")
    (directory / "sessions").mkdir()
    lines = [f"{c}/train/{c}_{n:04}.pt 7" for c in CATEGORIES[:4] for n in range(1, 11)]
    (directory / "sessions/session_2.txt").write_text("\n".join(lines))
    text = "\ufeffcone\\train\\Cone_0002.off\r\n\r\nperson_0003,1\r\nperson_9999\r\n"
    (directory / "sessions/session_10.txt").write_text(text, "utf-8")
    return directory


def test_few_shot_benchmark_follows_lists_and_reports_differences(shapes, blank_plots):
    results = orec_sim.run("modelnet40-few-shot", data=shapes, agent="default", workers=0)
    [run] = results.summary["run"]
    events = read_table(results.folder / f"events/{run}.csv")
    instances = dict(read_table(results.folder / "instances.csv").to_numpy())
    taught = [instances[view] for view in events["view"][events["action"] == "teach"]]
    assert len(taught) == 42
    assert set(taught[-2:]) == {"cone_0002", "person_0003"}
    assert (events["action"] == "quiz").sum() == 8 * (4 + 6)
    assert results.summary["final_accuracy"][0] > 0.8
    assert (
        "| configuration | 4 | 6 | mean | drop |"
        in (results.folder / "tables/steps.md").read_text()
    )
    page = (results.folder / "report.html").read_text()
    assert "6 categories, 72 training shapes and 48 test shapes" in page
    assert "9,843" in page
    assert "person_9999" in page


def test_shapes_with_y_up_are_detected_and_remembered(external_data, shapes):
    turned = write_shapes(external_data, Path("turned"), axes=(1, 2, 0))
    answers = []
    for data, axis in ((shapes, None), (turned, "y")):
        orec_sim.learn(
            f"{data.name}.msgpack", data=data, features="upright", agent="default", workers=0
        )
        memory = orec_sim.load_memory(f"{data.name}.msgpack")
        assert memory.features[0].get_settings() == {"axis": axis, "resolution": 3.5}
        answers.append([memory.ask(points) for points in np.load(data / "test.npz")["points"]])
    assert np.mean([a.category == b.category for a, b in zip(*answers, strict=True)]) > 0.95


def test_invalid_schedules_name_their_cause(data, shapes):
    Path("lists").mkdir()
    Path("lists/1.txt").write_text("sofa_0001")
    for settings, cause in (
        ({"data": shapes, "teacher": "incremental:schedule=absent"}, "absent"),
        ({"data": shapes, "teacher": "incremental:schedule=lists"}, "1.txt: it names no training"),
        ({"data": shapes, "teacher": "incremental:schedule=lists,shots=2"}, "fixes the steps"),
        ({"data": data, "teacher": "incremental:schedule=lists"}, "train and test"),
        ({"data": shapes, "teacher": "benchmark:protocol=modelnet10"}, "lacks bathtub"),
        ({"teacher": "benchmark"}, "needs `data`"),
    ):
        with pytest.raises(OrecError, match=cause):
            orec_sim.run(**settings, workers=0)
