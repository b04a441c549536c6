"""The view behind each answer of a run, in the compact form that paired tests need."""

import json
import zlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from orec_sim.contracts import Array

QuizAnswer = tuple[str, str, bool, float]  # view, category, is_correct, open-set score


class QuizAnswers(NamedTuple):
    """The answers in one quiz. Each array has shape (answers,)."""

    known_count: int  # categories introduced before it
    view_indices: Array  # into `AnswerLog.get_views()`
    category_indices: Array  # in order of introduction; `known` or more if untaught
    is_correct: Array  # bool, whether the answer was correct
    scores: Array  # the confidence, or 0 where the agent answered "unknown"

    @property
    def is_taught(self) -> Array:
        """Whether each view's category had been introduced."""
        return self.category_indices < self.known_count


class AnswerLog(NamedTuple):
    """The views behind a run's questions and quizzes."""

    packed_views: bytes  # compressed, since the driver holds thousands of logs
    question_view_indices: Array  # (questions,) into `get_views()`
    known_at_corrections: Array  # (corrections,) categories introduced at each
    quizzes: list[QuizAnswers]  # those given by the teacher
    held_out_quiz: QuizAnswers | None

    @classmethod
    def from_answers(
        cls,
        questions: Sequence[tuple[str, str]],
        known_at_corrections: Sequence[int],
        quizzes: Sequence[tuple[int, Sequence[QuizAnswer]]],
        held_out_quiz: tuple[int, Sequence[QuizAnswer]],
        categories: Sequence[str],
    ) -> AnswerLog:
        """Build the log.

        Args:
            questions: The view and category of each question.
            known_at_corrections: The number of categories introduced at each correction.
            quizzes: For each of the teacher's quizzes, that number and the answers.
            held_out_quiz: The same for the final quiz on held-out views, which may be empty.
            categories: The taught categories in order of introduction.
        """
        view_indices: dict[tuple[str, str], int] = {}
        category_indices = {category: index for index, category in enumerate(categories)}
        question_indices = [view_indices.setdefault(view, len(view_indices)) for view in questions]
        converted = [_convert_quiz(*quiz, view_indices, category_indices) for quiz in quizzes]
        held_out = None
        if held_out_quiz[1]:
            held_out = _convert_quiz(*held_out_quiz, view_indices, category_indices)
        return cls(
            packed_views=zlib.compress(json.dumps(list(view_indices)).encode(), 1),
            question_view_indices=np.array(question_indices, np.int32),
            known_at_corrections=np.array(known_at_corrections, np.int32),
            quizzes=converted,
            held_out_quiz=held_out,
        )

    def get_views(self) -> list[tuple[str, str]]:
        """Return the name and the category of each distinct view."""
        return list(map(tuple, json.loads(zlib.decompress(self.packed_views))))


def _convert_quiz(
    known_count: int,
    answers: Sequence[QuizAnswer],
    view_indices: dict[tuple[str, str], int],
    category_indices: Mapping[str, int],
) -> QuizAnswers:
    """Convert answers to arrays, and add their views to `view_indices`."""
    views, categories, is_correct, scores = zip(*answers, strict=True)
    keys = zip(views, categories, strict=True)
    indices = [view_indices.setdefault(key, len(view_indices)) for key in keys]
    return QuizAnswers(
        known_count=known_count,
        view_indices=np.array(indices, np.int32),
        category_indices=np.array(
            [category_indices.get(name, known_count) for name in categories], np.int32
        ),
        is_correct=np.array(is_correct, bool),
        scores=np.array(scores, np.float32),
    )
