"""The report's section on a cross-validation."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from orec_sim.errors import CorruptResultsError
from orec_sim.metrics.accumulators import UNKNOWN, AnswerCounts
from orec_sim.reporting.analysis.comparisons import StudyComparison, find_baseline
from orec_sim.reporting.analysis.confusions import MAX_CONFIGURATIONS, ConfusionMatrix
from orec_sim.reporting.analysis.findings import (
    create_differences_table,
    describe_comparison,
    describe_unseen_objects,
)
from orec_sim.reporting.analysis.glossary import MEASURES, describe_columns
from orec_sim.reporting.analysis.names import group_by_full_name, group_by_short_name
from orec_sim.reporting.plots.comparison import plot_sweeps
from orec_sim.reporting.plots.confusion import plot_confusion
from orec_sim.reporting.plots.figures import FigureCollection
from orec_sim.reporting.section import Section
from orec_sim.results.rows import drop_failed_runs
from orec_sim.results.stored_tables import read_stored_dataframe, read_stored_table
from orec_sim.results.tables import Table, format_mean_and_deviation
from orec_sim.studies.crossval.criteria import compare_configurations

_ACCURACY_COLUMNS = ["class_accuracy", "instance_accuracy"]
_UNSEEN_COLUMNS = ("unseen_instance_accuracy", "unseen_class_accuracy")
_TABLE_COLUMNS = (
    "instance_accuracy",
    "class_accuracy",
    *_UNSEEN_COLUMNS,
    "describe_ms",
    "classify_ms",
)


def sort_by_accuracy(summary: pd.DataFrame) -> pd.DataFrame:
    """Sort the runs by decreasing class accuracy, and then by instance accuracy."""
    return summary.sort_values(_ACCURACY_COLUMNS, ascending=False, kind="stable", ignore_index=True)


def create_ranking_table(summary: pd.DataFrame) -> Table:
    """Return a row for each configuration, ranked within its data set, split and fold count."""
    runs = group_by_full_name(summary)
    tasks = compare_configurations(runs).tasks
    ranks = {name: "" for task in tasks for name in task.names}
    ranks |= {name: str(rank) for task in tasks for rank, name in enumerate(task.ranked, 1)}
    measures = [
        name
        for name in _TABLE_COLUMNS
        if name not in _UNSEEN_COLUMNS or summary[name].notna().any()
    ]
    rows = []
    for name in {**ranks, **runs}:
        table = runs[name]
        means = [
            format_mean_and_deviation(table[column].astype(float), MEASURES[column].digits)
            for column in measures
        ]
        note = _format_note(table.sort_values("error", kind="stable").iloc[0])  # failures first
        rows.append([ranks.get(name, ""), name, table["split"].iloc[0], *means, note])
    title = (
        f"{len(rows):,} configurations, the best first" if len(rows) > 1 else "One configuration"
    )
    return Table("crossval", title, ["rank", "configuration", "split", *measures, "note"], rows)


def create_section(summary: pd.DataFrame, figures: FigureCollection) -> Section:
    """Return the section on the runs of `summary`, and draw its plots into `figures`."""
    table = create_ranking_table(summary)
    section = Section(
        "Cross-validation", [table], describe_columns(table.header), "No run finished."
    )
    all_runs = group_by_short_name(summary)
    requested = summary["baseline"].iloc[0]
    comparison = compare_configurations(all_runs, requested and find_baseline(all_runs, requested))
    if not comparison.ranking:
        return section
    runs = {name: drop_failed_runs(all_runs[name]) for name in comparison.ranking}
    winner = comparison.ranking[0]
    answers = {name: _merge_answers(table) for name, table in runs.items()}
    section.tables.append(create_differences_table(comparison, "crossval_differences"))
    section.finding = _describe_finding(comparison)
    plot_confusion(figures, runs[winner], ConfusionMatrix.from_answers(answers[winner]))
    plot_sweeps(figures, runs, _ACCURACY_COLUMNS, "crossval_")
    section.add_answers(figures, answers, runs)
    return section


def load_best_answers(summary: pd.DataFrame) -> list[AnswerCounts]:
    """Return the answers of the configurations whose mistakes the report shows."""
    runs = group_by_short_name(summary)
    best = compare_configurations(runs).ranking[:MAX_CONFIGURATIONS]
    return [_merge_answers(drop_failed_runs(runs[name])) for name in best]


def load_answers(row: Mapping[str, Any]) -> AnswerCounts:
    """Return the answer counts of a run, from memory or else from its stored files.

    Raises:
        CorruptResultsError: The confusion matrix, the predictions and the summary `row` disagree.
    """
    if isinstance(row["history"], AnswerCounts):
        return row["history"]
    path = row["folder"] / "confusion" / f"{row['run']}.csv"
    cells = read_stored_dataframe(path, ("category", "answer", "count")).fillna({"answer": UNKNOWN})
    counts = Counter(cells.set_index(["category", "answer"])["count"].to_dict())
    by_category = AnswerCounts(counts=counts, mistakes=Counter()).count_by_category()
    asked, correct = np.array(list(by_category.values()) or [(1, 0)]).T
    accuracies = (correct.sum() / asked.sum(), (correct / asked).mean())
    if not np.allclose(accuracies, [row["instance_accuracy"], row["class_accuracy"]], atol=1e-6):
        cause = (
            f"it gives the instance and class accuracies {accuracies[0]:.6f} and "
            f"{accuracies[1]:.6f}, but summary.csv has {row['instance_accuracy']:.6f} and "
            f"{row['class_accuracy']:.6f}, so one was truncated or edited"
        )
        raise CorruptResultsError(path, cause)
    columns = ("view", "category", "answer")
    predictions = read_stored_table(row["folder"] / "predictions" / path.name, columns)
    if len(predictions.rows) != asked.sum():
        shorter_path = path if len(predictions.rows) > asked.sum() else predictions.file
        actual, expected = sorted((len(predictions.rows), asked.sum()))
        cause = f"it is truncated: it has {actual} answers, expected {expected}"
        raise CorruptResultsError(shorter_path, cause)
    records = zip(*map(predictions.require_complete().get_column, columns), strict=True)
    mistakes = ((view, label, answer) for view, label, answer in records if label != answer)
    return AnswerCounts(counts=counts, mistakes=AnswerCounts.from_mistakes({}, mistakes).mistakes)


def _merge_answers(runs: pd.DataFrame) -> AnswerCounts:
    return AnswerCounts.merge(map(load_answers, runs.to_dict("records")))


def _describe_finding(comparison: StudyComparison) -> str:
    sentences = [describe_comparison(comparison)]
    if len(comparison.ranking) == 1:
        accuracy = comparison.runs[comparison.ranking[0]].compute_mean("instance_accuracy")
        sentences.append(f"It named {accuracy:.1%} of all views rightly.")
    phrase = comparison.criteria[0].phrase
    sentences.append(describe_unseen_objects(comparison, "unseen_class_accuracy", phrase))
    return " ".join(filter(None, sentences))


def _format_note(row: pd.Series) -> str:
    if isinstance(row["error"], str):
        return f"failed: {row['error']}"
    return f"ranks like {row['ranks_like']}" if isinstance(row["ranks_like"], str) else ""
