"""The report's section on teams: that on lessons, with the team size as a swept setting."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import pandas as pd

from orec_sim.metrics.accumulators import AnswerCounts
from orec_sim.reporting.analysis.glossary import describe_columns
from orec_sim.reporting.analysis.names import (
    RunsByConfiguration,
    format_configuration_name,
    group_by_short_name,
)
from orec_sim.reporting.plots.figures import FigureCollection
from orec_sim.reporting.section import Section
from orec_sim.results.rows import drop_failed_runs
from orec_sim.results.swept import SweptColumn
from orec_sim.results.tables import Table, format_mean_and_deviation
from orec_sim.studies.open_ended import section as lesson_section
from orec_sim.studies.open_ended.ranking import Ranking

_SIZE_COLUMN = "team_size"  # The section on lessons takes a column `robots` for a fleet.
_DIGITS = {"corrections": 1, "bytes_sent": 0, "own_accuracy": 3, "agreement": 3, "votes": 2}
_DESCRIPTIONS = {
    "robots": "The number of robots that look at each object.",
    "error_ratio": "The team's fraction of wrong answers divided by that of the smallest team, at "
    "equal numbers of categories.",
    "bytes_sent": "What all robots of the team sent, counted once for each recipient.",
    "own_accuracy": "The fraction of the robots' own answers that were right, before they voted.",
    "agreement": "The fraction of questions on which every robot reached the same answer.",
    "votes": "How many votes an answer combined. A robot that cannot see the object has none.",
}
_ACCURACY_NAMES = ("gca", "final_accuracy")
_MAX_SENTENCES = 4
_MIN_AGREEMENT = 0.9


class _Errors(NamedTuple):
    """The error rates of a team and of the smallest one with its settings, on the same task."""

    rate: float
    smallest_rate: float
    smallest_size: int

    @property
    def ratio(self) -> float:
        return self.rate / self.smallest_rate if self.smallest_rate else math.nan


def create_section(summary: pd.DataFrame, figures: FigureCollection) -> Section:
    """Return the section on the runs of `summary`, and draw its plots into `figures`."""
    section = lesson_section.create_section(
        _as_lessons(summary).drop(columns="bytes_sent"), figures
    )
    section.title = "Teams"
    teams = group_teams(summary)
    errors = _compare_errors(teams)
    table = _create_table(teams, errors)
    section.tables.insert(0, table)
    descriptions = {**describe_columns(table.header), **_DESCRIPTIONS}
    section.column_descriptions = {**section.column_descriptions, **descriptions}
    sentences = [
        f"At equal numbers of categories, “{name}” was wrong in {error.rate:.1%} of its answers, "
        f"against {error.smallest_rate:.1%} for a team of {error.smallest_size}."
        for name, error in errors.items()
    ]
    section.finding = " ".join([*sentences[-_MAX_SENTENCES:], section.finding])
    if disagreeing := [name for name in teams if teams[name]["agreement"].mean() < _MIN_AGREEMENT]:
        section.warnings.append(
            f"The robots of “{disagreeing[-1]}” reached the same answer on only "
            f"{teams[disagreeing[-1]]['agreement'].mean():.0%} of the questions, because votes "
            "were lost, had no route or missed the deadline. Robot 0 answers the teacher."
        )
    return section


def group_teams(summary: pd.DataFrame) -> RunsByConfiguration:
    """Group the rows of `summary` by configuration and team size."""
    return group_by_short_name(_as_lessons(summary))


def create_teams_table(teams: RunsByConfiguration) -> Table:
    """Tabulate the accuracy and the traffic of each team."""
    return _create_table(teams, _compare_errors(teams))


def load_best_answers(summary: pd.DataFrame) -> list[AnswerCounts]:
    """Load the answer counts of the teams whose mistakes the report shows."""
    return lesson_section.load_best_answers(_as_lessons(summary))


def _as_lessons(summary: pd.DataFrame) -> pd.DataFrame:
    swept = {**summary["swept"].iloc[0], _SIZE_COLUMN: SweptColumn(role="", setting="robots")}
    return summary.rename(columns={"robots": _SIZE_COLUMN}).assign(swept=[swept] * len(summary))


def _compare_errors(teams: RunsByConfiguration) -> dict[str, _Errors]:
    """Compare each team with the smallest one that has its settings, if that is another."""
    finished = [name for name, runs in teams.items() if len(drop_failed_runs(runs))]
    if not finished:
        return {}
    comparison = Ranking(teams).comparison
    rows = {name: teams[name].iloc[0].to_dict() for name in finished}
    smallest_names: dict[str, str] = {}
    errors = {}
    for name in sorted(rows, key=lambda name: rows[name][_SIZE_COLUMN]):
        settings = format_configuration_name(rows[name] | {_SIZE_COLUMN: None})
        smallest_name = smallest_names.setdefault(settings, name)
        if smallest_name == name:
            continue
        differences = comparison.compare(name, smallest_name).differences
        if difference := next(filter(None, map(differences.get, _ACCURACY_NAMES)), None):
            errors[name] = _Errors(
                rate=1 - difference.effect.value,
                smallest_rate=1 - difference.effect.baseline_value,
                smallest_size=rows[smallest_name][_SIZE_COLUMN],
            )
    return errors


def _create_table(teams: RunsByConfiguration, errors: Mapping[str, _Errors]) -> Table:
    finished = {name: drop_failed_runs(runs) for name, runs in teams.items()}
    accuracy_names = [
        key for key in _ACCURACY_NAMES if any(runs[key].notna().any() for runs in finished.values())
    ]
    rows = []
    for name, runs in finished.items():
        ratio = errors[name].ratio if name in errors else math.nan
        rows.append(
            [
                name,
                str(teams[name][_SIZE_COLUMN].iloc[0]),
                *(format_mean_and_deviation(runs[key], 3) for key in accuracy_names),
                "" if math.isnan(ratio) else f"{ratio:.2f}",
                *(format_mean_and_deviation(runs[key], digits) for key, digits in _DIGITS.items()),
            ]
        )
    return Table(
        name="teams",
        title="Teams: mean ± standard deviation over runs",
        header=["configuration", "robots", *accuracy_names, "error_ratio", *_DIGITS],
        rows=rows,
        note="error_ratio counts the answers up to the categories that both teams reached.",
    )
