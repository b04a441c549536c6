"""Means over the quizzes of several runs, and their tables. Every run is in every mean."""

import warnings
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from orec_sim.contracts import Array
from orec_sim.metrics.continual import QuizProgress
from orec_sim.results.tables import Table, format_mean_and_deviation

_MAX_STEP_COLUMNS = 12
ENDED_RUNS_NOTE = (
    "A run that ended earlier stays in the mean as its agent stood: with its last quiz on the "
    "categories that it had learned, and with 0 on the rest."
)


class AlignedQuizzes(NamedTuple):
    """The runs of one configuration, at the numbers of categories that they have in common."""

    accuracies: pd.DataFrame  # a row for each number of categories, and a column for each run
    ended_counts: pd.Series  # how many runs had ended before each number of categories
    matrix: pd.DataFrame  # the mean accuracy matrix


def create_accuracy_matrix(run: QuizProgress) -> pd.DataFrame:
    """Return R, indexed by the categories known at each quiz and at each step's end."""
    steps = np.unique(run.known_counts)
    return pd.DataFrame(run.matrix[:, -len(steps) :], index=run.known_counts, columns=steps)


def align_quizzes(runs: Sequence[QuizProgress]) -> AlignedQuizzes:
    """Bring `runs` to the numbers of categories at which every run still going had a quiz.

    An agent does not change once its run has ended, and cannot name a category that it was never
    taught. So such a run keeps its last results, and scores 0 on later categories. Where a run has
    several quizzes at one number of categories, the last counts. At least one run must have a quiz.
    """
    final_counts = np.array([run.known_counts.max(initial=0) for run in runs])
    counts = np.unique(np.concatenate([run.known_counts for run in runs]))
    for run, final_count in zip(runs, final_counts, strict=True):
        counts = counts[np.isin(counts, run.known_counts) | (counts > final_count)]
    accuracies, matrices = zip(*(_align_run(run, counts) for run in runs), strict=True)
    row_counts = counts
    if all(np.array_equal(run.known_counts, runs[0].known_counts) for run in runs):
        matrices = tuple(create_accuracy_matrix(run).to_numpy() for run in runs)
        row_counts = runs[0].known_counts
    with warnings.catch_warnings(action="ignore"):  # the cells above the diagonal are all NaN
        mean_matrix = np.nanmean(matrices, axis=0)
    return AlignedQuizzes(
        accuracies=pd.DataFrame(np.transpose(accuracies), index=counts),
        ended_counts=pd.Series((final_counts < counts[:, None]).sum(axis=1), index=counts),
        matrix=pd.DataFrame(mean_matrix, index=row_counts, columns=counts),
    )


def _align_run(run: QuizProgress, counts: Array) -> tuple[Array, Array]:
    """Return the accuracy at each of `counts`, (n,), and the (n, n) matrix over those steps."""
    is_introduced = np.tri(len(counts), dtype=bool)
    if not len(run.known_counts):
        return np.zeros(len(counts)), np.where(is_introduced, 0.0, np.nan)
    steps = np.unique(run.known_counts)
    rows = np.searchsorted(run.known_counts, counts, side="right") - 1
    is_in_column = np.searchsorted(counts, steps)[:, None] == np.arange(len(counts))
    asked = run.question_counts[rows, -len(steps) :] @ is_in_column
    right = run.correct_counts[rows, -len(steps) :] @ is_in_column
    step_sizes = np.diff(counts, prepend=0)
    learned_fractions = ((steps[-1] - counts + step_sizes) / step_sizes).clip(0, 1)
    matrix = learned_fractions * right / np.where(asked, asked, np.nan)
    matrix[is_introduced & (learned_fractions == 0)] = 0
    return run.accuracies[rows] * np.minimum(steps[-1] / counts, 1), matrix


def create_quizzes_table(aligned: Mapping[str, AlignedQuizzes]) -> Table:
    """Tabulate the mean accuracy of each configuration at every number of categories."""
    counts = sorted({count for quizzes in aligned.values() for count in quizzes.accuracies.index})
    rows = [
        [str(count), *(_format_accuracy(quizzes, count) for quizzes in aligned.values())]
        for count in counts
    ]
    has_ended_runs = any(quizzes.ended_counts.any() for quizzes in aligned.values())
    return Table(
        name="quizzes",
        title="Accuracy in the quiz at each number of categories",
        header=["categories", *aligned],
        rows=rows,
        note=f"{ENDED_RUNS_NOTE} The table quizzes_by_run has each quiz." if has_ended_runs else "",
    )


def create_steps_table(aligned: Mapping[str, AlignedQuizzes]) -> Table | None:
    """Tabulate the accuracies as papers on class-incremental learning do: a column a step.

    Returns:
        None unless every run took the same few quizzes.
    """
    counts, *other_counts = (list(quizzes.accuracies.index) for quizzes in aligned.values())
    if (
        len(counts) > _MAX_STEP_COLUMNS
        or any(other != counts for other in other_counts)
        or any(quizzes.ended_counts.any() for quizzes in aligned.values())
    ):
        return None
    rows = []
    for name, quizzes in aligned.items():
        means = 100 * quizzes.accuracies.mean(axis=1).to_numpy()
        rows.append([name, *(f"{x:.1f}" for x in (*means, means.mean(), means[0] - means[-1]))])
    return Table(
        name="steps",
        title="Accuracy after each step, in percent",
        header=["configuration", *map(str, counts), "mean", "drop"],
        rows=rows,
        note="A column is a number of categories. The drop is from the first step to the last.",
    )


def create_run_quizzes_table(progress: Mapping[str, Mapping[str, QuizProgress]]) -> Table:
    """Tabulate every quiz of every run, from `progress` by configuration and run name."""
    rows = [
        [configuration, run_name, str(count), f"{accuracy:.3f}"]
        for configuration, runs in progress.items()
        for run_name, run in runs.items()
        for count, accuracy in zip(run.known_counts, run.accuracies, strict=True)
    ]
    return Table(
        name="quizzes_by_run",
        title="Accuracy in every quiz of every run",
        header=["configuration", "run", "categories", "accuracy"],
        rows=rows,
    )


def create_matrix_table(name: str, configuration: str, quizzes: AlignedQuizzes) -> Table:
    """Tabulate the mean accuracy matrix of `configuration`."""
    matrix = quizzes.matrix
    rows = [
        [str(count), *("" if np.isnan(value) else f"{value:.3f}" for value in values)]
        for count, values in zip(matrix.index, matrix.to_numpy(), strict=True)
    ]
    note = "A row is a quiz, and a column is the step that ended with that many categories."
    return Table(
        name=name,
        title=f"The mean accuracy matrix of {configuration}",
        header=["categories", *map(str, matrix.columns)],
        rows=rows,
        note=f"{note} {ENDED_RUNS_NOTE}" if quizzes.ended_counts.any() else note,
    )


def _format_accuracy(quizzes: AlignedQuizzes, count: int) -> str:
    if count not in quizzes.accuracies.index:
        return ""
    ended_count = quizzes.ended_counts[count]
    suffix = f" ({ended_count} ended)" if ended_count else ""
    return format_mean_and_deviation(quizzes.accuracies.loc[count], 3) + suffix
