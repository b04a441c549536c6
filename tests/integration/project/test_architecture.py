"""Tests of the layering rules, and of the equal treatment of plug-ins and built-in components."""

import shutil
import subprocess
import sys
from typing import ClassVar

import pytest
from helpers.environment import TESTS
from helpers.plug_ins import Nearest
from helpers.studies import get_plug_in_spec, read_event_files

import orec_sim
from orec_sim import Experiment, OrecError
from orec_sim.agents.knn import NearestNeighbours
from orec_sim.scenes.simulated import Tabletop
from orec_sim.settings.experiment import PROTOCOL_SETTINGS
from orec_sim.studies.open_ended.study import OpenEndedStudy
from orec_sim.studies.planning.plan import Plan

ROOT = TESTS.parent


def test_lint_reports_each_forbidden_import_and_an_oversized_directory(tmp_path):
    for directory in ("orec_sim", "agents", "teachers", "scenes", "experiments"):
        shutil.copytree(ROOT / directory, directory, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    forbidden_imports = {
        "agents/knn.py": "orec_sim.scenes.datasets.layout",
        "orec_sim/studies/planning/plan.py": "orec_sim.teachers.simulated",
        "orec_sim/utils/seeds.py": "orec_sim.clouds.io.pcd",
        "orec_sim/reporting/section.py": "orec_sim.runtime.executor",
        "teachers/operator.py": "orec_sim.settings",
        "orec_sim/clouds/geometry/boxes.py": "agents",
        "orec_sim/clouds/geometry/transforms.py": "orec_sim",
        "orec_sim/workers/collector.py": "ray",
    }
    cyclic_import = {"orec_sim/features/pairwise.py": "orec_sim.features.distances"}
    for file, module in (forbidden_imports | cyclic_import).items():
        with (tmp_path / file).open("a") as source:
            source.write(f"import {module}\n")
    (tmp_path / "tests").mkdir()
    for index in range(16):
        (tmp_path / f"tests/test_{index}.py").touch()
    command = [sys.executable, ROOT / ".ci/import_rules.py", tmp_path]
    result = subprocess.run(command, capture_output=True, text=True)
    output = " ".join(result.stdout.split())
    assert result.returncode == 1
    assert "0 kept" in output
    assert "No cycles are allowed in orec_sim.features" in output
    assert "tests has 16 modules" in output
    for file, module in forbidden_imports.items():
        assert f"{file.removesuffix('.py').replace('/', '.')} -> {module} " in output


class CustomTabletop(Tabletop):
    pass


class CustomNeighbours(NearestNeighbours):
    pass


def test_empty_subclass_is_treated_as_its_parent():
    for scene in ("tabletop", CustomTabletop):
        plan = Plan(Experiment(scene=scene, robots=8), PROTOCOL_SETTINGS)
        assert len(plan.index.contents["mug"]) == 1600
    settings = {"views": 5, "features": "size", "orderings": 1}
    expected = orec_sim.run(**settings)
    actual = orec_sim.run(**settings, scene=CustomTabletop, agent=CustomNeighbours)
    assert actual.summary["distance"][0] == expected.summary["distance"][0] == "chiSquared"
    expected_events = list(read_event_files(expected.folder).values())
    assert list(read_event_files(actual.folder).values()) == expected_events


class ClosableAgent(Nearest):
    lifecycle: ClassVar[list[str]] = []

    def __init__(self, fails=False):
        super().__init__()
        self.fails = fails
        self.lifecycle.append("created")

    def ask(self, observation):
        return 1 / 0 if self.fails else super().ask(observation)

    def close(self):
        self.views = None
        self.lifecycle.append("closed")


@pytest.mark.parametrize("fails", [False, True])
@pytest.mark.parametrize(
    ("run_study", "settings", "agent_count"),
    [
        (orec_sim.run, {"orderings": 2}, 2),
        (orec_sim.run, {"orderings": 1, "robots": 2}, 2),
        (orec_sim.run, {"orderings": 1, "robots": 2, "sharing": "agent"}, 1),
        (orec_sim.crossval, {"folds": 3}, 3 + 3),  # by view, and again by object
    ],
)
def test_every_agent_is_closed_once(data, run_study, settings, agent_count, fails):
    lifecycle = ClosableAgent.lifecycle
    lifecycle.clear()
    agent = f"{__name__}:ClosableAgent:fails={fails}"
    results = run_study(data=data, agent=agent, workers=0, **settings)
    assert results.failures.empty != fails
    assert lifecycle.count("created") == lifecycle.count("closed")
    assert fails or lifecycle.count("created") == agent_count


@pytest.mark.parametrize(
    ("run_study", "settings", "expected_message"),
    [
        (orec_sim.crossval, {"teacher": "nonsense", "robots": 3}, "robots, teacher"),
        (orec_sim.crossval, {"orderings": 10}, "orderings"),
        (orec_sim.crossval, {"experiment": "cascade"}, "procedure"),
        (orec_sim.crossval, {"experiment": Experiment(threshold=0.8)}, "threshold"),
        (orec_sim.run, {"folds": 3}, "folds"),
        (orec_sim.run, {"crossval_data": "a"}, "crossval_data"),
        (orec_sim.run, {"latency": 3}, "latency"),
        (orec_sim.run, {"experiment": "cascade", "features": "esf", "k": 3}, "features, k"),
        (orec_sim.run, {"procedure": "teach"}, "orec-sim teach"),
        (orec_sim.learn, {"memory": "m", "split": "instance"}, "split"),
    ],
)
def test_inapplicable_setting_is_rejected(tmp_path, run_study, settings, expected_message):
    with pytest.raises(OrecError, match=expected_message):
        run_study(**settings)
    assert not list(tmp_path.iterdir())


def test_lost_run_is_retried_and_fails_after_three_attempts(data, monkeypatch):
    settings = {"data": data, "agent": get_plug_in_spec("Nearest"), "orderings": 2, "workers": 0}
    expected_events = read_event_files(orec_sim.run(**settings).folder)
    execute_runs = OpenEndedStudy.execute_runs
    remaining_losses = 2

    def lose_runs(self, names, executor, progress):
        nonlocal remaining_losses
        remaining_losses -= 1
        if remaining_losses >= 0:
            return [dict.fromkeys(names)]
        return execute_runs(self, names, executor, progress)

    monkeypatch.setattr(OpenEndedStudy, "execute_runs", lose_runs)
    assert read_event_files(orec_sim.run(**settings).folder) == expected_events
    remaining_losses = 3
    errors = orec_sim.run(**settings).summary["error"]
    assert errors.tolist() == ["an actor was lost in each of 3 attempts"] * 2


def test_report_from_histories_equals_report_from_event_files(data, tmp_path, monkeypatch):
    settings = {"data": data, "features": "size", "teacher": "context-change:after=2", "workers": 0}
    with monkeypatch.context() as patch:
        patch.setattr("orec_sim.results.events.read_events", None)
        orec_sim.run(**settings, orderings=2, out="out")
    expected_report = (tmp_path / "out/report.html").read_bytes()
    orec_sim.run(**settings, orderings=2, out="out")
    assert (tmp_path / "out/report.html").read_bytes() == expected_report
