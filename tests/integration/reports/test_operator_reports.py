"""Reports of cascade and navigation studies: one row per configuration, and valid findings."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import yaml
from helpers.environment import TESTS
from PIL import Image
from scipy import stats

from orec_sim.clouds.geometry.boxes import WRONG_BOX_COLOR
from orec_sim.studies.cascade.images import draw_corrections
from orec_sim.studies.stored_results import build_stored_sections
from orec_sim.teachers.operator import Operator

RELEASED = TESTS / "released/0.4.0"


def write_study(name, kind, rows, tables, configuration, teacher, scene):
    """Write a results directory, with the record of a released study as the template."""
    record = yaml.safe_load((RELEASED / kind / "experiment.yaml").read_text())
    record["teacher"] = [teacher]
    record["provenance"]["scene"] = scene
    record["provenance"]["configurations"] = {configuration: f"{rows[0]['agent']} {teacher}"}
    directory = Path(name).resolve()
    for path, table in {"summary.csv": pd.DataFrame(rows), **tables}.items():
        (directory / path).parent.mkdir(parents=True, exist_ok=True)
        table.to_csv(directory / path, index=False)
    (directory / "experiment.yaml").write_text(yaml.safe_dump(record))
    return directory


def write_cascade_study(name, runs, agent="cascade", teacher="operator", scene="scene"):
    """Write a cascade study. `runs[i][j]` is (recall, false positives) of run i at stage j."""
    rows = []
    tables = {}
    for ordering, stages in enumerate(runs):
        run = f"cascade_{ordering:02}"
        table = pd.DataFrame(stages, columns=["recall", "false_positives_per_frame"])
        table = table.assign(run=run, stage=table.index + 1, windows=9, seconds=0.1)
        tables[f"stages/{run}.csv"] = table
        rows.append({**table.iloc[-1], "agent": agent, "ordering": ordering, "error": None})
    return write_study(name, "cascade", rows, tables, "cascade", teacher, scene)


def write_navigation_study(name, agent, successes, teacher="operator", label=None):
    """Write a navigation study. `successes` has each run's success rate, or None if it failed."""
    episodes = pd.read_csv(RELEASED / "navigation/episodes/learning_00.csv").tail(1)
    rows = []
    tables = {}
    for ordering, success in enumerate(successes):
        run = f"{agent}_{ordering:02}"
        row = dict.fromkeys(
            ["success", "spl", "collisions", "violations", "interventions"], success
        )
        error = "crashed" if success is None else None
        row |= {"run": run, "agent": agent, "ordering": ordering, "label": label, "error": error}
        rows.append(row)
        if not error:
            tables[f"episodes/{run}.csv"] = episodes.assign(spl=success, situations="door")
    return write_study(name, "navigation", rows, tables, agent, teacher, "scene")


def create_runs(recall, false_positives):
    return [
        [(1, 5 + index), (recall + index**2 / 1000, false_positives + index / 100)]
        for index in range(5)
    ]


def test_early_terminated_cascade_is_included_in_later_stage_means():
    runs = [[(1, 4)], [(1, 2), (0.8, 1), (0.6, 0)]]
    [section] = build_stored_sections([write_cascade_study("a", runs)])
    assert [row[:4] for row in section.tables[0].rows] == [
        ["1", "2", "1.000 ± 0.000", "3.00 ± 1.41"],
        ["2", "2 (1 ended)", "0.900 ± 0.141", "2.50 ± 2.12"],
        ["3", "2 (1 ended)", "0.800 ± 0.283", "2.00 ± 2.83"],
    ]
    assert list(section.plots["stages"].axes[0].lines[-1].get_ydata()) == [3, 2.5, 2]
    assert "from 3.00 false alarms per frame to 2.00" in section.finding
    assert "unlikely" not in section.finding


def test_correction_effect_uses_paired_t_test_adjusted_for_two_metrics():
    before = [3, 1, 4, 2, 2, 5]
    after = [1, 1, 1, 0, 1, 2]
    runs = [[(1, first), (0.9, last)] for first, last in zip(before, after, strict=True)]
    [section] = build_stored_sections([write_cascade_study("a", runs)])
    assert f"p = {2 * stats.ttest_rel(before, after).pvalue:.3f}" in section.finding


@pytest.mark.parametrize(
    ("overrides", "false_positives", "expected"),
    [
        ({"agent": "cascade:c=1"}, 2, "“cascade, study=a” did best"),
        ({"agent": "cascade:c=1", "teacher": "operator:target=mug"}, 2, "did best"),
        ({"agent": "cascade:c=1"}, 0.5, "more false alarms, so no winner"),
        ({"teacher": "operator:target=bowl"}, 2, "differ in teacher, so no winner"),
        ({"scene": "other"}, 2, "no winner"),
    ],
)
def test_distinct_cascades_get_separate_rows(overrides, false_positives, expected):
    first = write_cascade_study("a", create_runs(0.9, 1))
    second = write_cascade_study("b", create_runs(0.5, false_positives), **overrides)
    [section] = build_stored_sections([first, second])
    rows = section.tables[0].rows
    assert [row[3][:5] for row in rows if row[1] == "2"] == ["0.906", "0.506"]
    assert len({row[0] for row in rows}) == 2
    assert expected in section.finding
    assert ("did best" in section.finding) == ("did best" in expected)


def test_slices_of_one_cascade_study_are_merged():
    first = write_cascade_study("a", create_runs(0.9, 1))
    [section] = build_stored_sections([first, shutil.copytree(first, first.with_name("b"))])
    assert [row[:2] for row in section.tables[0].rows] == [["1", "5"], ["2", "5"]]


def test_robot_with_failed_runs_is_not_ranked_best():
    complete_study = write_navigation_study("a", "laser", [0.8, 0.8, 0.1, 0.1])
    failed_study = write_navigation_study("b", "camera", [0.7, 0.6, None, None])
    [section] = build_stored_sections([complete_study, failed_study])
    assert "“camera” did best" not in section.finding
    assert "“camera” failed in 2 of 4 runs" in section.finding


def test_same_label_with_different_tests_is_neither_merged_nor_ranked():
    first = write_navigation_study("a", "laser", [0.8, 0.7], label="ours")
    second = write_navigation_study("b", "camera", [0.2, 0.1], "operator:test_buildings=2", "ours")
    [section] = build_stored_sections([first, second])
    assert [row[2][:5] for row in section.tables[0].rows] == ["0.750", "0.150"]
    assert "no winner" in section.finding


def test_correction_images_show_removed_false_alarm():
    target = [10, 10, 30, 30]

    def detect(frame, stages):
        boxes = [target]
        if stages == 1 and frame.has_false_alarm:
            boxes.append([50, 50, 70, 70])
        return SimpleNamespace(boxes=np.array(boxes, float))

    def create_frames(flags):
        color = np.zeros((80, 400, 3), np.uint8)
        return [
            (SimpleNamespace(color=color, has_false_alarm=flag), np.array([target]))
            for flag in flags
        ]

    for flags in ([False, False, True], [False]):
        frames = {"test": create_frames(flags), "lesson": create_frames([False, True])}
        [png_bytes] = draw_corrections(SimpleNamespace(detect=detect), Operator(), frames)
        Path("image.png").write_bytes(png_bytes)
        pixels = np.asarray(Image.open("image.png").convert("RGB"))
        is_orange = (pixels == list(bytes.fromhex(WRONG_BOX_COLOR[1:]))).all(axis=2)
        assert is_orange[:, :400].any()
        assert not is_orange[:, 400:].any()
