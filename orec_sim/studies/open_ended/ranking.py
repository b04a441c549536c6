"""The ranking of the configurations in a study with a teacher, its tests and its finding."""

import functools
import math
from collections.abc import Sequence

import pandas as pd

from orec_sim.metrics.accumulators import RunHistory
from orec_sim.metrics.continual import CONTINUAL_METRICS
from orec_sim.reporting.analysis.comparisons import Comparison, StudyComparison
from orec_sim.reporting.analysis.findings import (
    create_differences_table,
    describe_certainty,
    describe_comparison,
    describe_unseen_objects,
)
from orec_sim.reporting.analysis.names import RunsByConfiguration, SummaryRow
from orec_sim.reporting.analysis.tasks import Task, get_replicate_key
from orec_sim.results.events import load_histories
from orec_sim.results.rows import drop_failed_runs
from orec_sim.results.tables import Table
from orec_sim.studies.open_ended.criteria import choose_criteria, get_quizzes_by_known
from orec_sim.studies.open_ended.fleet.robots_alone import find_unshared_baselines

_MAX_SAVINGS = 3  # in the finding
_UNSEEN_PHRASE = "was right in {:.1%} of its answers"
_MATCHING_NOTE = (
    "gca and corrections count the questions up to the number of categories that both runs "
    "reached, and quiz is the last quiz that both took at the same number of categories."
)


class Ranking:
    """The ranking, the tests and the finding of a study with a teacher.

    Args:
        runs: The summary's rows for each configuration, failed runs included. One has finished.
        baseline: The name of the configuration to compare with, by default the winner.
    """

    def __init__(self, runs: RunsByConfiguration, baseline: str | None = None) -> None:
        self._unshared_baselines, self.references = find_unshared_baselines(runs)
        self._finished = drop_failed_runs(pd.concat([*runs.values(), *self.references.values()]))
        self.title, criteria, self.plotted_metrics = choose_criteria(
            self._finished, self.get_history
        )
        self.comparison = StudyComparison(runs, criteria, baseline, references=self.references)
        self.ranked_names = self.comparison.ranking

    def get_history(self, row: SummaryRow) -> RunHistory:
        """Return the history of a finished run. The first call loads those of all runs."""
        return self._histories[row["folder"], row["run"]]

    def create_tables(self) -> list[Table]:
        """Return the differences from the baseline and, in a fleet, from robots alone."""
        tables = [create_differences_table(self.comparison)]
        if self.savings:
            table = create_differences_table(self.comparison, "sharing", self.savings)
            tables.append(table._replace(title="Sharing against robots alone"))
        if self._has_unequal_progress:
            return [table._replace(note=f"{table.note} {_MATCHING_NOTE}") for table in tables]
        return tables

    def describe_finding(self) -> str:
        """Return the finding. That of a fleet also states what sharing saved."""
        first_task = self.comparison.tasks[0]
        if not first_task.ranked and not self._has_answers:
            return "No question was asked."
        reason = ""
        if self._has_run_out_of_views(first_task):
            reason = (
                "The leading runs all ran out of views, so their numbers of categories are only "
                "lower bounds, and no winner is named."
            )
        sentences = [describe_comparison(self.comparison, reason)]
        is_contested = any(len(task.names) > 1 for task in self.comparison.tasks)
        if self._has_unequal_progress and is_contested:
            sentences.append("Answers are compared up to the categories that both runs reached.")
        # The comparison that the user asked for comes first.
        index = len(sentences) if self.references and len(self.ranked_names) > 1 else 0
        sentences[index:index] = self._describe_savings()
        sentences.append(
            describe_unseen_objects(self.comparison, "unseen_accuracy", _UNSEEN_PHRASE)
        )
        if "robots" in self._finished and not self._unshared_baselines and self._has_sharing:
            has_one_ordering = self._finished["ordering"].nunique() == 1
            orderings = " with two orderings or more" if has_one_ordering else ""
            sentences.append(f"To measure what sharing saves, run the study again{orderings}.")
        return " ".join(filter(None, sentences))

    def match_quizzes(self, runs: RunsByConfiguration) -> tuple[RunsByConfiguration, int | None]:
        """Replace last quizzes at different numbers of categories by the last one that all took.

        Returns:
            `runs`, and the number of categories of their column `quiz`. That is None if nothing
            was replaced, and 0 if no quiz is common to all runs.
        """
        quizzed = {
            (row["folder"], row["run"]): get_quizzes_by_known(self.get_history(row))
            for row in self._finished.to_dict("records")
            if row["qci"] and pd.notna(row["final_accuracy"])
        }
        if len(runs) < 2 or len({max(by_known) for by_known in quizzed.values()}) < 2:
            return runs, None
        known = max(set.intersection(*map(set, quizzed.values())), default=0)
        matched = dict(runs)
        for name, table in runs.items():
            keys = list(zip(table["folder"], table["run"], strict=True))
            if any(key in quizzed for key in keys):
                common = [quizzed.get(key, {}).get(known) for key in keys]
                accuracies = [
                    quiz.is_correct[quiz.is_taught].mean() if quiz else math.nan for quiz in common
                ]
                cleared = dict.fromkeys(CONTINUAL_METRICS, math.nan)
                matched[name] = table.assign(quiz=accuracies, **cleared)
        return matched, known

    def get_compared_subsets(self, runs: RunsByConfiguration) -> RunsByConfiguration:
        """Return the rows behind each comparison that leaves out some of a configuration's runs."""
        subsets = {}
        listed: set[tuple[str, tuple[tuple[str, int], ...]]] = set()
        for comparison in self.comparison.comparisons:
            keys = set(comparison.replicates)
            names = (comparison.name, comparison.baseline)
            for name, other_name in (names, names[::-1]):
                subset_key = (name, tuple(comparison.replicates))
                is_subset = len(keys) < len(self.comparison.runs[name].finished)
                if is_subset and subset_key not in listed:
                    listed.add(subset_key)
                    rows = runs[name].to_dict("records")
                    is_compared = [get_replicate_key(row) in keys for row in rows]
                    label = f"{name}, on the runs compared with {other_name}"
                    subsets[label] = runs[name][is_compared]
        return subsets

    @functools.cached_property
    def _histories(self) -> dict[tuple[object, str], RunHistory]:
        rows = self._finished.to_dict("records")
        keys = [(row["folder"], row["run"]) for row in rows]
        return dict(zip(keys, load_histories(rows), strict=True))

    @property
    def _has_answers(self) -> bool:
        return bool(self._finished[["gca", "final_accuracy"]].notna().any(axis=None))

    @property
    def _has_sharing(self) -> bool:
        return bool(((self._finished["robots"] > 1) & (self._finished["sharing"] != "none")).any())

    @functools.cached_property
    def _has_unequal_progress(self) -> bool:
        asked = self._finished[self._finished["qci"] > 0]
        return bool((asked.groupby(["pairing", "ordering"])["nlc"].nunique() > 1).any())

    def _has_run_out_of_views(self, task: Task) -> bool:
        finished = (self.comparison.runs[name].finished.values() for name in task.ranked[:2])
        stops = {row["stop"] for replicates in finished for rows in replicates for row in rows}
        return len(task.ranked) > 1 and stops == {"out_of_views"}

    @functools.cached_property
    def savings(self) -> list[Comparison]:
        """The comparison of each configuration that shares with its unshared baseline."""
        comparisons = [
            self.comparison.compare(name, baseline)
            for name in self.ranked_names
            if (baseline := self._unshared_baselines.get(name))
            and self.comparison.runs[baseline].finished
        ]
        return [comparison for comparison in comparisons if comparison.differences]

    def _describe_savings(self) -> Sequence[str]:
        criterion = self.comparison.criteria[-1]
        sentences = []
        for comparison in self.savings[:_MAX_SAVINGS]:
            if difference := comparison.differences.get("corrections"):
                effect = difference.effect
                result = criterion.phrase.format(effect.value)
                alone = criterion.value_format.format(effect.baseline_value)
                sentences.append(f"“{comparison.name}” {result}, against {alone} for robots alone.")
                noun = "saving" if effect.difference <= 0 else "increase"
                sentences.append(describe_certainty(self.comparison, criterion, difference, noun))
        remaining = len(self.savings) - _MAX_SAVINGS
        if remaining > 0:
            sentences.append(f"The table on sharing has {remaining:,} more.")
        return sentences
