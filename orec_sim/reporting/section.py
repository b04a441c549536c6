"""The content of one section of a report, which each kind of study builds from its runs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd

from orec_sim.metrics.accumulators import AnswerCounts
from orec_sim.metrics.continual import QuizProgress
from orec_sim.reporting.analysis.confusions import (
    MAX_COMPARED_CONFIGURATIONS,
    MAX_CONFIGURATIONS,
    Confusions,
    create_categories_table,
    create_mistakes_table,
)
from orec_sim.reporting.analysis.names import RunsByConfiguration
from orec_sim.reporting.analysis.quiz_tables import (
    align_quizzes,
    create_matrix_table,
    create_quizzes_table,
    create_run_quizzes_table,
    create_steps_table,
)
from orec_sim.reporting.plots.comparison import plot_categories
from orec_sim.reporting.plots.figures import FigureCollection, Plot, describe_subset
from orec_sim.reporting.plots.quizzes import plot_quizzes
from orec_sim.results.tables import Table


@dataclass
class Section:
    """The tables, plots and text that a report has for one kind of study.

    Attributes:
        title: The heading.
        tables: The main tables, which the page shows first.
        column_descriptions: The meaning of each column of the first table.
        finding: The conclusion, in a few sentences.
        warnings: Highlighted paragraphs above the tables.
        plots: The figures, by file stem.
        run_tables: The tables of individual runs.
        exports: Tables that the page only links to.
        by_category: The accuracy of each configuration on each category.
        confusions: The mistakes of each configuration, the best first.
        confusions_note: A remark above `confusions`.
        images: Pairs of a caption and an encoded image.
        images_layout: The CSS class of the images: "thirds" for three in a row, or "".
        images_title: The heading of the images.
        setting_names: The names of the settings that the page lists, or None for all.
    """

    title: str
    tables: list[Table]
    column_descriptions: Mapping[str, str] = field(default_factory=dict)
    finding: str = ""
    warnings: list[str] = field(default_factory=list)
    plots: dict[str, Plot] = field(default_factory=dict)
    run_tables: list[Table] = field(default_factory=list)
    exports: list[Table] = field(default_factory=list)
    by_category: Table | None = None
    confusions: list[Confusions] = field(default_factory=list)
    confusions_note: str = ""
    images: list[tuple[str, bytes]] = field(default_factory=list)
    images_layout: str = ""
    images_title: str = ""
    setting_names: Sequence[str] | None = None

    def add_answers(
        self,
        figures: FigureCollection,
        answers: Mapping[str, AnswerCounts],
        runs: RunsByConfiguration,
    ) -> None:
        """Add the mistakes and the accuracy by category. The page shows the best configurations.

        Args:
            figures: Receives the plot of the accuracy by category.
            answers: The answers of every configuration, the best first. All are exported.
            runs: The finished runs of every configuration.
        """
        prefix = self.tables[0].name
        for number, (name, pooled) in enumerate(answers.items(), 1):
            table_name = _add_number_suffix(f"{prefix}_mistakes", number)
            if number <= MAX_CONFIGURATIONS:
                directories = runs[name]["folder"].unique()
                confusions = Confusions.from_answers(name, table_name, pooled, directories)
                self.confusions.append(confusions)
            else:
                self.exports.append(create_mistakes_table(table_name, name, pooled))
        if len(runs) > MAX_CONFIGURATIONS:
            self.confusions_note = (
                f"These are the best {MAX_CONFIGURATIONS} of {len(runs):,} configurations. "
                "The mistakes of the others are among the further tables."
            )
        nonempty_answers = {name: pooled for name, pooled in answers.items() if pooled.counts}
        self.by_category = create_categories_table(f"{prefix}_categories", nonempty_answers)
        best_names = list(nonempty_answers)[:MAX_COMPARED_CONFIGURATIONS]
        if len(best_names) > 1:
            plot_name = f"{prefix}_categories".removeprefix("summary_")
            best_answers = {name: answers[name] for name in runs if name in best_names}
            plot_categories(figures, plot_name, best_answers)
            noun = "configurations in the ranking"
            note = describe_subset(len(best_names), len(nonempty_answers), noun)
            figures.plots[plot_name].add_notes([note])

    def list_tables(self) -> list[Table]:
        """Return all of the section's tables that have rows."""
        tables = (
            *self.tables,
            *self.run_tables,
            *self.exports,
            self.by_category,
            *(confusions.table for confusions in self.confusions),
        )
        return [table for table in tables if table and table.rows]


# Builds a section from summary rows. Their column `folder` holds each run's results directory,
# and `baseline` the configuration that the user chose to compare with.
SectionBuilder = Callable[[pd.DataFrame, FigureCollection], Section]


def add_quizzes(
    section: Section, figures: FigureCollection, progress: Mapping[str, Mapping[str, QuizProgress]]
) -> None:
    """Add the quizzes' plots and tables, if any run had several quizzes.

    Args:
        section: Receives the tables.
        figures: Receives the plots.
        progress: The quizzes of every finished run, by configuration and run name.
    """
    quizzed = {
        name: runs
        for name, runs in progress.items()
        if any(len(run.known_counts) for run in runs.values())
    }
    if not any(len(run.known_counts) > 1 for runs in quizzed.values() for run in runs.values()):
        return
    aligned = {name: align_quizzes(list(runs.values())) for name, runs in quizzed.items()}
    plot_quizzes(figures, aligned)
    steps = create_steps_table(aligned)
    section.tables += filter(None, [steps])
    (section.exports if steps else section.tables).append(create_quizzes_table(aligned))
    section.exports.append(create_run_quizzes_table(quizzed))
    for number, (name, quizzes) in enumerate(aligned.items(), 1):
        table_name = _add_number_suffix("accuracy_matrix", number)
        section.exports.append(create_matrix_table(table_name, name, quizzes))


def _add_number_suffix(stem: str, number: int) -> str:
    return f"{stem}_{number}" if number > 1 else stem
