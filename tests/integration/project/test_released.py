"""Results and memories written by released versions load completely."""

import json
import shutil
import zlib
from collections import Counter

import msgpack
import numpy as np
import pytest
from helpers.environment import TESTS

import orec_sim
from orec_sim import Experiment, OrecError, load_memory
from orec_sim.checkpoints.memory_format import read_memory, restore_teaching_record
from orec_sim.studies.kind_registry import find_stored_kind
from orec_sim.utils.io.csv_files import read_table

RELEASED_0_1 = TESTS / "released/0.1.0"
RELEASED_0_4 = TESTS / "released/0.4.0"
STUDIES_0_1 = ("run", "crossval", "cascade", "teach")
STUDIES_0_4 = sorted(file.parent.name for file in RELEASED_0_4.glob("*/experiment.yaml"))
AGENT_MEMORIES = [
    file
    for file in sorted((TESTS / "released").rglob("*.msgpack"))
    if not {"cascade", "navigation", "detector.msgpack"} & set(file.parts)
]


def read_markdown_columns(markdown_file):
    lines = markdown_file.read_text().splitlines()
    header, _, *rows = (line[2:-2].split(" | ") for line in lines if line.startswith("|"))
    return dict(zip(header, zip(*rows, strict=True), strict=True))


def decode_array(_, payload):
    dtype, shape, data = msgpack.unpackb(payload)
    return np.frombuffer(data, dtype).reshape(shape)


def read_stored_contents(memory_file):
    """Decode a memory file without orec_sim.

    Returns:
        The category names, and the view count of each. Agents that store only per-category
        statistics (bayes, ncm and slda) have no view counts.
    """
    body = zlib.decompress(msgpack.unpackb(memory_file.read_bytes())["body"])
    state = msgpack.unpackb(body, ext_hook=decode_array, strict_map_key=False)["state"]
    store = state.get("memory", state)
    categories = store["categories"]
    return categories, dict(Counter(categories[label] for label in store.get("labels", ())))


@pytest.mark.parametrize("study", STUDIES_0_1)
def test_results_of_0_1_give_same_tables_and_plots(tmp_path, study):
    released_directory = RELEASED_0_1 / study
    report_directory = orec_sim.compare([released_directory], "new").parent
    for table in released_directory.glob(
        "tables/*_mistakes.md" if study == "teach" else "tables/*.md"
    ):
        expected = read_markdown_columns(table)
        actual = read_markdown_columns(report_directory / "tables" / table.name)
        for name, cells in expected.items():
            # Version 0.1.0 exported only the ten commonest mistakes.
            is_truncated = table.stem.endswith("_mistakes") and len(cells) == 10
            assert actual[name][: 10 if is_truncated else None] == cells
    plots = (
        {"learning_curve.png"}
        if study == "teach"
        else {p.name for p in released_directory.glob("plots/*")}
    )
    assert plots <= {p.name for p in report_directory.glob("plots/*.png")}
    expected = read_table(released_directory / "summary.csv")
    assert read_table(report_directory / "summary.csv")[expected.columns].equals(expected)
    assert ('class="pair"' in (report_directory / "report.html").read_text()) == (
        released_directory / "confused"
    ).exists()


@pytest.mark.parametrize("study", STUDIES_0_4)
def test_results_of_0_4_keep_every_row_table_and_plot(study):
    released_directory = RELEASED_0_4 / study
    report_directory = orec_sim.compare([released_directory], "new").parent
    for pattern in ("plots/*.png", "tables/*.md"):
        assert {file.name for file in released_directory.glob(pattern)} <= {
            f.name for f in report_directory.glob(pattern)
        }
    expected = read_table(released_directory / "summary.csv").drop(columns="run")
    assert read_table(report_directory / "summary.csv")[expected.columns].equals(expected)


@pytest.mark.parametrize("study", STUDIES_0_1)
def test_recorded_settings_load(study):
    kind = find_stored_kind(study)
    settings = Experiment.load(RELEASED_0_1 / study).restrict_settings(kind.setting_names, study)
    assert kind(settings).plan.index.view_count > 0


def test_results_of_older_version_are_not_resumed_or_modified(tmp_path):
    shutil.copytree(RELEASED_0_1 / "run", "old")
    with pytest.raises(OrecError, match=r"orec-sim version 0\.1\.0"):
        orec_sim.run("old", out="old")
    for name in ("experiment.yaml", "summary.csv"):
        assert (tmp_path / "old" / name).read_bytes() == (RELEASED_0_1 / "run" / name).read_bytes()


@pytest.mark.parametrize("file", AGENT_MEMORIES, ids=lambda file: file.stem[-12:])
def test_memory_loads_stored_categories_and_view_counts_and_learns_more(file):
    categories, view_counts = read_stored_contents(file)
    assert categories
    memory = load_memory(file)
    assert list(memory.categories) == categories
    assert memory.stored_views() == view_counts

    view = RELEASED_0_1 / "views/mug.pcd"
    assert memory.ask(view).category in categories
    memory.teach(view, "my cup")
    memory.save("saved")
    reloaded = load_memory("saved")
    assert list(reloaded.categories) == [*categories, "my cup"]
    assert reloaded.stored_views() == (view_counts | {"my cup": 1} if view_counts else {})
    assert reloaded.ask(view) == memory.ask(view)


def test_plug_in_state_may_use_categories_key_for_other_data():
    body = read_memory(RELEASED_0_1 / "memories/ncm.msgpack")
    assert "mug" in restore_teaching_record(body).categories
    assert list(restore_teaching_record(body | {"state": {"categories": 3}}).categories) == []


@pytest.mark.parametrize("release", [RELEASED_0_1, RELEASED_0_4], ids=lambda path: path.name)
def test_default_memory_classifies_released_views(release):
    memory = load_memory(release / "memories/default.msgpack")
    for category in ("banana", "bowl", "mug"):
        assert memory.ask(RELEASED_0_1 / f"views/{category}.pcd").category == category


def test_descriptor_values_match_released_values():
    """To change a descriptor, add a setting and put its old value in `earlier_settings`."""
    stored = read_memory(RELEASED_0_1 / "every_descriptor.msgpack")
    memory = load_memory(RELEASED_0_1 / "every_descriptor.msgpack")
    view = orec_sim.read_view(RELEASED_0_1 / "views/mug.pcd", raw=True)
    for feature, block in zip(memory.features, stored["state"]["blocks"], strict=True):
        vector = feature.build().describe(view.cloud())
        assert np.abs(vector - block["vectors"][0]).sum() < 0.01, feature


@pytest.mark.parametrize(
    ("memory_file", "box", "score"),
    [
        (RELEASED_0_1 / "cascade/memories/cascade_00.msgpack", [73, 37, 103, 79], 1.079),
        (RELEASED_0_4 / "detector.msgpack", [43, 36, 79, 86], 1.742),
    ],
)
def test_detector_reproduces_released_detection(cli, memory_file, box, score):
    lines = cli(
        "detector", "detect", RELEASED_0_1 / "views/mug.png", "--memory", memory_file
    ).stdout
    best = json.loads(lines.splitlines()[0])
    assert (best["box"], best["score"]) == (box, pytest.approx(score, abs=0.01))


def test_navigation_robot_restores_stored_state():
    memory_file = RELEASED_0_4 / "navigation/memories/learning_00.msgpack"
    stored_state = read_memory(memory_file)["state"]
    assert stored_state
    np.testing.assert_equal(orec_sim.load_robot(memory_file).state(), stored_state)
