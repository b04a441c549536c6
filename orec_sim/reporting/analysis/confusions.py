"""Summarise a configuration's confusions as tables, matrices and pairs of images."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from orec_sim.metrics.accumulators import UNKNOWN, AnswerCounts
from orec_sim.results.tables import Table
from orec_sim.utils.seeds import compute_digest

MAX_CONFIGURATIONS = 24  # the page shows the mistakes of this many of the best configurations
MAX_COMPARED_CONFIGURATIONS = 10  # the page compares this many of the best, category by category
_MAX_LISTED_MISTAKES = 10
_MAX_MATRIX_CATEGORIES = 200
_MAX_SEARCHED_VIEWS = 100


def get_view_image_path(view: str) -> str:
    """Return the path of a view's image, relative to the results directory."""
    return f"confused/{compute_digest(view)[:12]}.png"


def get_category_image_path(category: str) -> str:
    """Return the path of a category's example image, relative to the results directory."""
    return f"confused/{compute_digest('category', category)[:12]}.png"


class Mistake(NamedTuple):
    """One wrong answer to questions about one category.

    Attributes:
        category: The true category.
        answer: The wrong answer.
        occurrence_count: How often it was given.
        fraction: That count, divided by the number of questions about `category`.
        views: The names of the misclassified views, the most frequent first.
    """

    category: str
    answer: str
    occurrence_count: int
    fraction: float
    views: list[str]


def list_frequent_mistakes(
    answers: AnswerCounts, max_count: int | None = _MAX_LISTED_MISTAKES
) -> list[Mistake]:
    """List the `max_count` most frequent confusions, or all of them for None."""
    question_counts = {
        category: count for category, (count, _) in answers.count_by_category().items()
    }
    pairs = [(category, answer) for category, answer in answers.counts if category != answer]
    pairs.sort(key=lambda pair: (-answers.counts[pair], pair))
    ranked_views: dict[tuple[str, str], list[tuple[int, str]]] = {
        pair: [] for pair in pairs[:max_count]
    }
    for (view, category, answer), count in answers.mistakes.items():
        if (category, answer) in ranked_views:
            ranked_views[category, answer].append((-count, view))
    return [
        Mistake(
            category=category,
            answer=answer,
            occurrence_count=answers.counts[category, answer],
            fraction=answers.counts[category, answer] / question_counts[category],
            views=[view for _, view in sorted(views)],
        )
        for (category, answer), views in ranked_views.items()
    ]


class ConfusionMatrix(NamedTuple):
    """A confusion matrix.

    Attributes:
        categories: The true category of each row.
        answers: The answer of each column: `categories`, followed by any other answers.
        counts: (len(categories), len(answers)) integer counts.
    """

    categories: list[str]
    answers: list[str]
    counts: np.ndarray

    @classmethod
    def from_answers(cls, answers: AnswerCounts) -> ConfusionMatrix:
        """Build the matrix from `answers`, with the categories in sorted order."""
        categories = sorted({category for category, _ in answers.counts})
        columns = categories + sorted({answer for _, answer in answers.counts} - set(categories))
        counts = np.zeros((len(categories), len(columns)), int)
        indices = {name: index for index, name in enumerate(columns)}
        for (category, answer), count in answers.counts.items():
            counts[indices[category], indices[answer]] = count
        return cls(categories=categories, answers=columns, counts=counts)


class MistakeExample(NamedTuple):
    """A pair of PNG images that illustrates a mistake.

    Attributes:
        mistake: The mistake.
        caption: The name of the misclassified view, or a remark that another view is shown.
        view_image: The image of that view.
        answer_image: The image of a view of the answered category, if there is one.
    """

    mistake: Mistake
    caption: str
    view_image: bytes
    answer_image: bytes | None


class Confusions(NamedTuple):
    """The report's content on the mistakes of one configuration.

    Attributes:
        title: The name of the configuration.
        table: Every confusion, the most frequent first.
        examples: Images of the most frequent confusions.
        matrix: None if there are no questions, or too many categories to show.
    """

    title: str
    table: Table
    examples: list[MistakeExample]
    matrix: ConfusionMatrix | None

    @classmethod
    def from_answers(
        cls, title: str, table_name: str, answers: AnswerCounts, directories: Collection[Path]
    ) -> Confusions:
        """Summarise `answers`, with images from the results `directories`."""
        examples = (
            _load_example(mistake, directories) for mistake in list_frequent_mistakes(answers)
        )
        has_matrix = 0 < len(answers.count_by_category()) <= _MAX_MATRIX_CATEGORIES
        return cls(
            title=title,
            table=create_mistakes_table(table_name, title, answers),
            examples=list(filter(None, examples)),
            matrix=ConfusionMatrix.from_answers(answers) if has_matrix else None,
        )


def create_mistakes_table(name: str, configuration: str, answers: AnswerCounts) -> Table:
    """Tabulate every confusion of `configuration`, the most frequent first."""
    rows = [
        [mistake.category, mistake.answer, str(mistake.occurrence_count), f"{mistake.fraction:.1%}"]
        for mistake in list_frequent_mistakes(answers, max_count=None)
    ]
    return Table(
        name=name,
        title=f"The mistakes of {configuration}, the commonest first",
        header=["category", "answer", "count", "share"],
        rows=rows,
        max_rows=_MAX_LISTED_MISTAKES,
    )


def _load_example(mistake: Mistake, directories: Collection[Path]) -> MistakeExample | None:
    """Load the best available images. Merged slices may lack that of the most frequent view."""

    def read_image(relative_path: str) -> bytes | None:
        files = (directory / relative_path for directory in directories)
        return next((file.read_bytes() for file in files if file.is_file()), None)

    candidates = [(view, get_view_image_path(view)) for view in mistake.views[:_MAX_SEARCHED_VIEWS]]
    candidates.append(("another view of it", get_category_image_path(mistake.category)))
    for caption, relative_path in candidates:
        if view_image := read_image(relative_path):
            is_named = mistake.answer != UNKNOWN
            return MistakeExample(
                mistake=mistake,
                caption=caption,
                view_image=view_image,
                answer_image=read_image(get_category_image_path(mistake.answer))
                if is_named
                else None,
            )
    return None


def create_categories_table(name: str, answers: Mapping[str, AnswerCounts]) -> Table:
    """Tabulate `compute_category_accuracies`, from `answers` by configuration, the best first."""
    rows = [
        [category, *("" if np.isnan(value) else f"{value:.3f}" for value in values)]
        for category, values in compute_category_accuracies(answers).items()
    ]
    return Table(
        name=name,
        title="Accuracy by category",
        header=["category", *answers],
        rows=rows,
        note="The best configuration is first." if len(answers) > 1 else "",
        max_columns=1 + MAX_COMPARED_CONFIGURATIONS,
    )


def compute_category_accuracies(answers: Mapping[str, AnswerCounts]) -> dict[str, np.ndarray]:
    """Compute each configuration's accuracy on each category.

    Returns:
        A (len(answers),) array for each category, with NaN where it was never asked about. The
        categories are sorted by descending range of accuracy, and then by ascending minimum.
    """
    accuracies: dict[str, np.ndarray] = {}
    for index, pooled_answers in enumerate(answers.values()):
        for category, (question_count, correct_count) in pooled_answers.count_by_category().items():
            if category not in accuracies:
                accuracies[category] = np.full(len(answers), np.nan)
            accuracies[category][index] = correct_count / question_count

    def get_sort_key(category: str) -> tuple[float, float, str]:
        minimum = np.nanmin(accuracies[category])
        return minimum - np.nanmax(accuracies[category]), minimum, category

    return {category: accuracies[category] for category in sorted(accuracies, key=get_sort_key)}
