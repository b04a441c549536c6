"""Stratified folds, and the scores of the answers given over them."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from orec_sim.contracts import Answer, Array
from orec_sim.errors import OrecError
from orec_sim.metrics.accumulators import AnswerCounts
from orec_sim.utils.io.csv_files import format_rows
from orec_sim.utils.seeds import compute_stable_hash

TRAINING_ONLY = -1  # the fold of a view that is always taught


def assign_folds(
    labels: Sequence[str], groups: Sequence[Hashable], fold_count: int, seed: int, unit: str
) -> tuple[Array, list[str]]:
    """Assign views to stratified folds.

    The groups of each category are shuffled and assigned round-robin. Each category continues from
    the fold at which the previous one ended, which keeps the folds equal in size.

    Args:
        labels: The category of each view.
        groups: The group of each view, such as its physical object. A group stays in one fold.
        fold_count: The number of folds.
        seed: The seed of the shuffle.
        unit: The noun for a group in the notes, such as "view".

    Returns:
        The fold of each view, of shape (views,), and notes on the categories that are too small
        to be in every fold.

    Raises:
        OrecError: There are fewer than two categories.
    """
    members: defaultdict[str, set[Hashable]] = defaultdict(set)
    for label, group in zip(labels, groups, strict=True):
        members[label].add(group)
    fold_by_group: dict[tuple[str, Hashable], int] = {}
    for label in sorted(members):
        hashes = {
            group: compute_stable_hash(seed, "fold", label, str(group)) for group in members[label]
        }
        for group in sorted(hashes, key=hashes.__getitem__):
            fold_by_group[label, group] = len(fold_by_group) % fold_count
    if len(members) < 2:
        raise OrecError(
            f"cross-validation needs usable views of two categories or more, got {len(members)}"
        )

    notes = []
    sizes = {label: len(members[label]) for label in sorted(members)}
    if small := [f"{label} ({size})" for label, size in sizes.items() if 1 < size < fold_count]:
        notes.append(
            f"Fewer {unit}s than the {fold_count} folds, so absent from some: {', '.join(small)}."
        )
    if single := [label for label, size in sizes.items() if size == 1]:
        notes.append(
            f"Only one {unit}, so never taught when asked, and always wrong: {', '.join(single)}."
        )
    return np.array([fold_by_group[pair] for pair in zip(labels, groups, strict=True)]), notes


def assign_object_folds(
    labels: Sequence[str], instances: Sequence[str | None], fold_count: int, seed: int
) -> Array | None:
    """Return folds that keep each physical object whole, if those differ from folds by view.

    Returns:
        None unless all views name their object, some object has several views, and some category
        has several objects.
    """
    object_count = len(set(zip(labels, instances, strict=True)))
    if not all(instances) or not len(set(labels)) < object_count < len(labels):
        return None
    return assign_folds(labels, instances, fold_count, seed, "instance")[0]


def score_unseen_objects(
    labels: Sequence[str], folds: Array, answers: Sequence[Answer]
) -> dict[str, float]:
    """Return the accuracies over `assign_object_folds`, without the categories of one object."""
    folds_per_category = Counter(
        label for label, _ in set(zip(labels, folds.tolist(), strict=True))
    )
    pairs = Counter(
        (label, answer.category)
        for label, answer in zip(labels, answers, strict=True)
        if folds_per_category[label] > 1
    )
    return {f"unseen_{name}": value for name, value in _compute_accuracies(pairs).items()}


def _compute_accuracies(pairs: Counter[tuple[str, str | None]]) -> dict[str, float]:
    totals = Counter(label for label, _ in pairs.elements())
    return {
        "instance_accuracy": sum(pairs[label, label] for label in totals) / pairs.total(),
        "class_accuracy": fmean(pairs[label, label] / total for label, total in totals.items()),
    }


class FoldScores(NamedTuple):
    """The results of one configuration over all folds."""

    metrics: dict[str, float]
    tables: dict[str, str]  # the predictions and the confusion matrix as CSV, by directory
    answers: AnswerCounts


class _PredictionRow(NamedTuple):
    """A row of a predictions file. The field names are its header."""

    view: str
    category: str
    answer: str | None
    confidence: float | None
    right: bool
    fold: int


def score_answers(
    views: Sequence[str], labels: Sequence[str], folds: Sequence[int], answers: Sequence[Answer]
) -> FoldScores:
    """Score the answers, given the name, true category, fold and answer of each test view."""
    pairs = Counter((label, answer.category) for label, answer in zip(labels, answers, strict=True))
    totals = Counter(labels)
    rows = [
        _PredictionRow(
            view=view,
            category=label,
            answer=answer.category,
            confidence=answer.confidence,
            right=answer.category == label,
            fold=fold,
        )
        for view, label, fold, answer in zip(views, labels, folds, answers, strict=True)
    ]
    rows.sort(key=lambda row: (row.right, row.category, row.view))  # the mistakes first
    confusion_rows = [
        (label, answer, pairs[label, answer], round(100 * pairs[label, answer] / totals[label], 2))
        for label, answer in sorted(pairs, key=lambda pair: (pair[0], -pairs[pair], pair[1] or ""))
    ]
    mistakes = [(row.view, row.category, row.answer or "") for row in rows if not row.right]
    return FoldScores(
        metrics=_compute_accuracies(pairs),
        tables={
            "predictions": format_rows([_PredictionRow._fields, *rows]),
            "confusion": format_rows([("category", "answer", "count", "percent"), *confusion_rows]),
        },
        answers=AnswerCounts.from_mistakes(
            {label: pairs[label, label] for label in totals}, mistakes
        ),
    )
