"""Means over runs of different lengths, and truncation of large tables."""

from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from orec_sim.metrics.accumulators import AnswerCounts
from orec_sim.metrics.continual import QuizProgress
from orec_sim.reporting.analysis.quiz_tables import align_quizzes
from orec_sim.reporting.plots.figures import FigureCollection
from orec_sim.reporting.plots.protocol import compute_mean_curve
from orec_sim.reporting.section import Section, add_quizzes
from orec_sim.reporting.templating import load_template
from orec_sim.results.tables import Table


def create_progress(category_counts, accuracy):
    """Return quiz progress with 10 test views per category and constant `accuracy`."""
    question_counts = (
        np.tri(len(category_counts), dtype=int) * 10 * np.diff(category_counts, prepend=0)
    )
    return QuizProgress(
        np.array(category_counts), question_counts, np.rint(accuracy * question_counts).astype(int)
    )


def test_early_terminated_runs_are_included_in_quiz_means():
    runs = [
        create_progress([2, 4, 6], 0.9),
        create_progress([2, 3], 0.6),
        create_progress([1], 0.4),
    ]
    aligned = align_quizzes(runs)
    assert aligned.ended_counts.to_dict() == {2: 1, 4: 2, 6: 2}
    np.testing.assert_allclose(
        aligned.accuracies, [[0.9, 0.6, 0.4 / 2], [0.9, 0.6 * 3 / 4, 0.4 / 4], [0.9, 0.3, 0.4 / 6]]
    )
    step_accuracies = np.array([0.9 + 0.6 + 0.2, 0.9 + 0.3, 0.9]) / 3
    np.testing.assert_allclose(aligned.matrix, np.where(np.tri(3), step_accuracies, np.nan))
    np.testing.assert_allclose(aligned.matrix.mean(axis=1), aligned.accuracies.mean(axis=1))


def test_configuration_with_one_quiz_is_included_in_table():
    section = Section("title", [])
    progress = {
        "strong": {"run": create_progress([2, 4], 0.9)},
        "weak": {"run": create_progress([2], 0.5)},
    }
    add_quizzes(section, FigureCollection(), progress)
    assert section.tables[0].rows == [["2", "0.900", "0.500"], ["4", "0.900", ""]]


def test_early_terminated_runs_are_included_in_mean_curve():
    short_curve = np.array([[1, 0.2], [50, 0.2]])
    long_curve = np.array([[1, 0.8], [400, 0.8]])
    questions, mean, _ = compute_mean_curve([short_curve, long_curve, long_curve])
    assert questions[-1] == 400
    np.testing.assert_allclose(mean, 0.6)


def test_long_incremental_study_keeps_all_steps_and_colorbar():
    section = Section("title", [])
    figures = FigureCollection()
    run = create_progress(list(range(1, 52)), 0.7)
    add_quizzes(section, figures, {f"agent {number}": {"run": run} for number in range(7)})
    assert [row[0] for row in section.tables[0].rows] == [str(count) for count in range(1, 52)]
    matrices = [table for table in section.exports if table.name.startswith("accuracy_matrix")]
    assert [np.shape(table.rows) for table in matrices] == [(51, 52)] * 7
    figure = figures.plots["accuracy_matrix"]
    assert any(axes.images[0].colorbar for axes in figure.axes if axes.images)
    assert any("first 6 of 7" in text.get_text() for axes in figure.axes for text in axes.texts)


def test_page_reports_truncation_and_exports_are_complete():
    counts = Counter({(f"c{index}", f"c{index + 1}"): index + 1 for index in range(15)})
    answers = {f"agent {number}": AnswerCounts(counts, Counter()) for number in range(26)}
    runs = {name: pd.DataFrame({"folder": [Path()]}) for name in answers}
    section = Section("title", [Table("summary", "title", ["a"], [["1"]])])
    section.add_answers(FigureCollection(), answers, runs)
    mistakes = [table for table in section.list_tables() if "mistakes" in table.name]
    assert [table.to_markdown().count("\n| c") for table in mistakes] == [15] * 26
    assert "best 24 of 26" in section.confusions_note
    assert all(name in section.by_category.to_markdown() for name in answers)
    render_table = load_template("table.html").module.show
    assert "first 10 of 15 rows" in render_table(mistakes[0])
    assert "first 11 of 27 columns" in render_table(section.by_category)
