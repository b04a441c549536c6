"""The report's section on runs with a teacher."""

from collections.abc import Sequence
from itertools import islice

import pandas as pd

from orec_sim.metrics.accumulators import AnswerCounts, RunHistory
from orec_sim.metrics.continual import QuizProgress
from orec_sim.reporting.analysis.comparisons import find_baseline
from orec_sim.reporting.analysis.confusions import MAX_CONFIGURATIONS
from orec_sim.reporting.analysis.curves import RunCurves
from orec_sim.reporting.analysis.glossary import describe_columns
from orec_sim.reporting.analysis.names import RunsByConfiguration, group_by_short_name
from orec_sim.reporting.analysis.run_tables import create_means_table, create_run_tables
from orec_sim.reporting.plots.comparison import plot_comparison, plot_sweeps
from orec_sim.reporting.plots.figures import FigureCollection
from orec_sim.reporting.plots.protocol import ConfigurationCurves, plot_protocol
from orec_sim.reporting.plots.quizzes import plot_open_sets
from orec_sim.reporting.section import Section, add_quizzes
from orec_sim.results.events import load_histories
from orec_sim.results.rows import drop_failed_runs
from orec_sim.studies.open_ended.fleet.section import add_fleet_results
from orec_sim.studies.open_ended.fleet.trade_off import add_trade_off
from orec_sim.studies.open_ended.label_requests import add_label_curves
from orec_sim.studies.open_ended.ranking import Ranking

_MAX_POINTS = 300_000  # in one plot; beyond this, every curve is subsampled with the same stride
Histories = dict[str, list[RunHistory]]  # by configuration


def create_section(summary: pd.DataFrame, figures: FigureCollection) -> Section:
    """Return the section on the runs of `summary`, and draw its plots into `figures`."""
    all_runs = group_by_short_name(summary)
    if drop_failed_runs(summary).empty:
        means = create_means_table(all_runs)
        section = Section(
            "Open-ended learning", [means], describe_columns(means.header), "No run finished."
        )
        section.run_tables = create_run_tables(summary)
        return section
    requested = summary["baseline"].iloc[0]
    ranking = Ranking(all_runs, requested and find_baseline(all_runs, requested))
    shown_runs, quiz_known = ranking.match_quizzes({**all_runs, **ranking.references})
    all_runs = {name: shown_runs[name] for name in all_runs}
    means = create_means_table({**shown_runs, **ranking.get_compared_subsets(all_runs)})
    section = Section(
        title=ranking.title,
        tables=[means, *ranking.create_tables()],
        column_descriptions=describe_columns(means.header),
        finding=ranking.describe_finding(),
        run_tables=create_run_tables(summary),
    )
    if quiz_known:
        meaning = (
            f"The accuracy in the quiz at {quiz_known} categories, the last that all runs took."
        )
        section.column_descriptions = {**section.column_descriptions, "quiz": meaning}
    elif quiz_known == 0:
        ranking.plotted_metrics[-1] = "qci"
    add_trade_off(section, figures, ranking.comparison, ranking.savings)
    add_fleet_results(section, figures, shown_runs)
    runs = _select_finished(all_runs)
    asked = {name: table for name, table in runs.items() if table["qci"].any()}
    section.warnings += _create_progress_warnings(asked, summary["final_accuracy"].notna().any())

    histories = {
        name: list(map(ranking.get_history, table.to_dict("records")))
        for name, table in runs.items()
    }
    pairs = [(pair.name, pair.baseline) for pair in ranking.comparison.comparisons]
    requesting = add_label_curves(section, figures, runs, histories, pairs)
    # Their teacher has no rounds, and adds no categories between its quizzes.
    asked = {name: table for name, table in asked.items() if name not in requesting}
    progress = {
        name: _get_progress_by_run(runs[name], histories[name])
        for name in runs
        if name not in requesting
    }
    add_quizzes(section, figures, progress)
    open_sets = {
        name: [history.open_set for history in histories[name] if history.open_set] for name in runs
    }
    if open_sets := {name: results for name, results in open_sets.items() if results}:
        plot_open_sets(figures, open_sets)
    default_metrics = ranking.plotted_metrics if len(runs) > 1 else []
    plot_name, metrics = _choose_comparison_plot(summary, default_metrics)
    if metrics:
        plot_comparison(figures, plot_name, _select_finished(shown_runs), metrics)
    plot_sweeps(
        figures, {name: runs[name] for name in ranking.ranked_names}, ranking.plotted_metrics
    )
    if asked:
        plot_protocol(figures, _create_plot_groups(asked, histories))
    answers = {name: _merge_answers(histories[name]) for name in ranking.ranked_names}
    section.add_answers(figures, answers, runs)
    return section


def load_best_answers(summary: pd.DataFrame) -> list[AnswerCounts]:
    """Load the answer counts of the configurations whose mistakes the report shows."""
    if drop_failed_runs(summary).empty:
        return []
    runs = group_by_short_name(summary)
    best = Ranking(runs).ranked_names[:MAX_CONFIGURATIONS]
    rows = [drop_failed_runs(runs[name]).to_dict("records") for name in best]
    histories = iter(load_histories([row for records in rows for row in records]))
    return [_merge_answers(list(islice(histories, len(records)))) for records in rows]


def _create_progress_warnings(runs: RunsByConfiguration, has_quizzes: bool) -> list[str]:
    reached = sorted(table["nlc"].mean() for table in runs.values())
    if not reached or reached[-1] - reached[0] < 1:
        return []
    warning = (
        f"These configurations reached from {reached[0]:.1f} to {reached[-1]:.1f} categories. "
        "Their mean gca cannot be compared directly: an agent that stops early faces fewer "
        "categories, and so easier questions. The paired differences use equal numbers of "
        "categories."
    )
    if not has_quizzes:
        warning += " To test all on the same views, add a teacher such as simulated:quiz_every=5."
    return [warning]


def _select_finished(runs: RunsByConfiguration) -> RunsByConfiguration:
    """Drop failed runs. Configurations with one run go last, so that colours match across plots."""
    finished = {name: drop_failed_runs(table) for name, table in runs.items()}
    items = [(name, table) for name, table in finished.items() if len(table)]
    return dict(sorted(items, key=lambda item: len(item[1]) == 1))


def _merge_answers(histories: Sequence[RunHistory]) -> AnswerCounts:
    return AnswerCounts.merge(history.answers for history in histories)


def _get_progress_by_run(
    runs: pd.DataFrame, histories: Sequence[RunHistory]
) -> dict[str, QuizProgress]:
    """Prefix run names with their directory where they repeat, as in a sweep of seeds."""
    names = list(runs["run"])
    if len(set(names)) < len(names):
        names = [f"{row.folder.name}/{row.run}" for row in runs.itertuples()]
    return {name: history.progress for name, history in zip(names, histories, strict=True)}


def _choose_comparison_plot(
    summary: pd.DataFrame, default_metrics: Sequence[str]
) -> tuple[str, Sequence[str]]:
    """Return the name of the comparison plot, and the metrics that it shows."""
    if "robots" in summary:
        if summary["corrections"].any() or summary["final_accuracy"].isna().all():
            return "fleet", ["corrections", "gca", "bytes_sent"]
        asked = ["gca"] if summary["gca"].notna().any() else []
        return "fleet", ["final_accuracy", *asked, "bytes_sent"]
    if summary["retention"].notna().any():
        return "contexts", ["first_context", "second_context", "retention"]
    if (summary["views_per_question"] > 1).any():
        return "active_looking", ["gca", "views_per_question", "corrections"]
    return "teachers" if summary["teacher"].nunique() > 1 else "comparison", default_metrics


def _create_plot_groups(
    runs: RunsByConfiguration, histories: Histories
) -> list[ConfigurationCurves]:
    stride = int(sum(table["qci"].sum() for table in runs.values()) // _MAX_POINTS) + 1
    groups = []
    for name, table in runs.items():
        ranked = table.reset_index().sort_values(
            ["passed", "qci", "gca"], ascending=[False, True, False], kind="stable"
        )
        curves = [RunCurves.from_history(history, stride) for history in histories[name]]
        groups.append(
            ConfigurationCurves(name, curves, ranked.index[0], table["threshold"].iloc[0])
        )
    return groups
