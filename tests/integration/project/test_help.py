"""The help of every command, and errors that quote what the user typed."""

import re
from pathlib import Path

import pytest

from orec_sim import Experiment
from orec_sim.cli import app
from orec_sim.features.distances import DISTANCES
from orec_sim.registry.lookup import list_entry_points

COMMANDS = [
    *([name] for name in app if not name.startswith("-") and name != "detector"),
    *(["detector", name] for name in ("train", "correct", "detect")),
]


def read_flag_texts(cli, command):
    """Return the help of each flag of `command`, by the flag's name."""
    text = re.sub(r"[│╭╰][─ ]*(\* )? *", "", cli(*command, "--help").stdout)
    entries = re.findall(r"(?m)^--([\w-]+) ((?:.|\n(?!--))*)", text)
    return {name: " ".join(help_text.split()) for name, help_text in entries}


@pytest.fixture(autouse=True)
def wide_terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", "500")


@pytest.mark.parametrize("command", COMMANDS, ids=" ".join)
def test_each_flag_is_required_or_shows_its_default(cli, command):
    texts = read_flag_texts(cli, command)
    assert texts or command in (["list"], ["fetch"])
    for name, text in texts.items():
        assert "[required]" in text or re.search(r"Default: (?!None|\[)", text), name


def test_run_shows_each_allowed_value_and_which_flags_make_a_sweep(cli):
    texts = read_flag_texts(cli, ["run"])
    roles = {"agent": "agents", "features": "features", "teacher": "teachers"}
    roles |= {"sharing": "policies", "scene": "scenes"}
    allowed = {flag: set(list_entry_points(role)) - {"recorded"} for flag, role in roles.items()}
    allowed["distance"] = {distance.name for distance in DISTANCES.values()}
    allowed |= {"split": {"official", "view", "instance"}, "labels": {"category", "instance"}}
    for flag, values in allowed.items():
        assert values <= set(re.findall(r"[\w-]+", texts[flag])), flag
        assert "Repeat it for a sweep" in texts[flag]
    assert f"Default: {Experiment().orderings}." in texts["orderings"]
    assert "sweep" not in texts["orderings"] + read_flag_texts(cli, ["learn"])["agent"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--agent", "Half.py:Half"], "'Half.py:Half' is no agent: it lacks the method ask(self, "),
        (["--features", "Half.py:Half"], "is no descriptor: it lacks the method describe("),
        (["--agent", "./Half.py"], "'./Half.py' needs the name of a class"),
        (["--agent", "knn:Budget=Many"], "Budget=Many"),
        (["--agent", "My_Agent"], "'My_Agent'"),
        (["--split", "By View"], "'By View'"),
    ],
    ids=str,
)
def test_error_names_the_cause_and_quotes_the_input(
    cli, data, tmp_path_factory, monkeypatch, flags, message
):
    monkeypatch.chdir(tmp_path_factory.getbasetemp())  # a module is imported from one path only
    Path("Half.py").write_text("class Half:\n    def teach(self, observation, category): ...\n")
    result = cli("run", "--data", data, *flags)
    assert result.returncode == 1
    assert message in result.stderr
