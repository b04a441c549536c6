"""Inputs modelled on public bug reports. cases/field/cases.json gives the source of each."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from helpers.environment import CASES

import orec_sim
from orec_sim.utils.io.csv_files import read_table

FIELD_DIRECTORY = CASES / "field"
FIELD_CASES = json.loads((FIELD_DIRECTORY / "cases.json").read_text())["cases"]


def select_cases(expectation_type):
    return pytest.mark.parametrize(
        "case",
        [case for case in FIELD_CASES if case["expected"]["type"] == expectation_type],
        ids=lambda case: case["name"],
    )


@pytest.fixture(scope="module")
def memory_file(tmp_path_factory):
    file = tmp_path_factory.mktemp("field") / "memory.msgpack"
    orec_sim.learn(file, data=FIELD_DIRECTORY / "training", workers=0, quiet=True)
    return file


@pytest.fixture
def run_case(cli, case, memory_file):
    paths = {
        "root": FIELD_DIRECTORY,
        "case": FIELD_DIRECTORY / case["name"],
        "out": "out",
        "memory": memory_file,
    }
    return lambda: cli(*(word.format(**paths) for word in case["command"]))


@select_cases("objects")
def test_objects_are_recognized_at_true_positions(case, run_case):
    expected = case["expected"]
    result = run_case()
    if case["name"] == "bag_unaligned_without_tf":
        assert result.returncode == 1
        assert re.search(expected["or_message"], result.stderr)
        return
    assert result.returncode == 0, result.stderr
    records = [json.loads(record) for record in result.stdout.splitlines()]
    last_frame = [record for record in records if record.get("stamp") == records[-1].get("stamp")]
    objects = [
        record for record in last_frame if record["known"] or "ignore_unknown" not in expected
    ]
    assert len(objects) == len(expected["objects"])
    centroids = {record["category"]: record["centroid"] for record in objects}
    for expected_object in expected["objects"]:
        error = np.linalg.norm(
            np.subtract(centroids[expected_object["category"]], expected_object["centroid"])
        )
        assert error < expected.get("centroid_tolerance", 0.008)


@select_cases("render")
def test_meshes_render_upright_with_their_colors(case, run_case):
    result = run_case()
    assert result.returncode == 0, result.stderr
    views = read_table(Path("out/views.csv")).drop_duplicates("category", keep="last")
    assert sorted(views["category"]) == case["expected"]["categories"]
    for file in views["file"]:
        view = orec_sim.read_view(Path("out", file), raw=True)
        colors = view.colors.astype(float)
        assert view.points[:, 2].max() == pytest.approx(case["expected"]["height"], abs=0.01)
        assert np.mean(colors[:, 0] > 2 * colors[:, 1:].max(axis=1) + 10) >= 0.95


@select_cases("crossval")
def test_data_sets_keep_official_split(case, run_case):
    result = run_case()
    assert result.returncode == 0, result.stderr
    row = read_table(Path("out/summary.csv")).iloc[0]
    predictions = read_table(Path(f"out/predictions/{row['run']}.csv"))
    assert (row["split"], len(predictions)) == ("official", case["expected"]["test_views"])
    assert row["instance_accuracy"] >= case["expected"]["min_accuracy"]


@select_cases("error")
def test_invalid_input_error_names_cause(case, run_case):
    result = run_case()
    assert result.returncode == 1
    for pattern in case["expected"]["patterns"]:
        assert re.search(pattern, result.stderr, re.IGNORECASE)
