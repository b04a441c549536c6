"""The report's section on an interactive lesson."""

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from orec_sim.metrics.accumulators import RunHistory
from orec_sim.reporting.analysis.glossary import describe_columns
from orec_sim.reporting.analysis.names import group_by_short_name
from orec_sim.reporting.plots.figures import (
    FigureCollection,
    add_side_legend,
    create_legend_handles,
    get_line_style,
)
from orec_sim.reporting.section import Section
from orec_sim.results.events import load_history
from orec_sim.results.tables import Table
from orec_sim.settings.experiment import TEACH_SETTINGS
from orec_sim.teaching.learner import ACCURACY_WINDOW


def create_lesson_section(summary: pd.DataFrame, figures: FigureCollection) -> Section:
    """Return the section for the lessons in `summary`, and add their plots to `figures`."""
    runs = group_by_short_name(summary.assign(teacher=None))
    histories = {name: load_history(rows.iloc[0].to_dict()) for name, rows in runs.items()}
    header = ["configuration", "categories", "stored views", "qci", "gca"]
    summary_rows = [[name, *_format_metrics(history)] for name, history in histories.items()]
    tables = [
        Table("summary", "The lesson", header, summary_rows),
        _create_stored_views_table(histories),
    ]
    section = Section(
        "A person's lesson", tables, describe_columns(header), setting_names=TEACH_SETTINGS
    )
    section.finding = " ".join(map(_summarize_lesson, histories.values()))
    scored_histories = {
        name: history for name, history in histories.items() if len(history.is_correct)
    }
    if scored_histories:
        _plot_learning_curves(figures, scored_histories)
        answers = {name: history.answers for name, history in scored_histories.items()}
        section.add_answers(figures, answers, runs)
    return section


def _format_metrics(history: RunHistory) -> list[str]:
    """Return the cells for the number of categories, the number of stored views, QCI and GCA."""
    accuracy = f"{history.is_correct.mean():.3f}" if len(history.is_correct) else ""
    counts = [history.category_count, sum(history.stored_counts.values()), len(history.is_correct)]
    return [*map(str, counts), accuracy]


def _summarize_lesson(history: RunHistory) -> str:
    noun = "category" if history.category_count == 1 else "categories"
    opening = f"You taught {history.category_count} {noun}"
    if not len(history.is_correct):
        return f"{opening}, and scored no answer."
    score = f"{history.is_correct.sum()} of its {len(history.is_correct)} scored answers"
    return f"{opening}, and the robot was right in {score}."


def _create_stored_views_table(histories: dict[str, RunHistory]) -> Table:
    view_counts = [history.stored_counts for history in histories.values()]
    rows = [
        [category, *(str(counts.get(category, "")) for counts in view_counts)]
        for category in sorted({category for counts in view_counts for category in counts})
    ]
    columns = list(histories) if len(histories) > 1 else ["views"]
    return Table("stored_views", "Stored views per category", ["category", *columns], rows)


def _plot_learning_curves(figures: FigureCollection, histories: dict[str, RunHistory]) -> None:
    title = f"The share of right answers among the last {ACCURACY_WINDOW}"
    with figures.create_plot("learning_curve", title, (7, 3.4)) as axes:
        for index, history in enumerate(histories.values()):
            questions = np.arange(1, len(history.accuracies) + 1)
            axes.plot(
                questions, history.accuracies, marker="o", markersize=3, **get_line_style(index)
            )
        axes.set(xlabel="scored answers", ylim=(-0.04, 1.04), xlim=(0, None))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.grid(axis="y", color="0.9")
        add_side_legend(axes, create_legend_handles(list(histories)))
