"""The metrics of the teaching protocol, accumulated event by event."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby, islice
from operator import attrgetter
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from orec_sim.contracts import Array
from orec_sim.metrics.answer_log import AnswerLog, QuizAnswer
from orec_sim.metrics.continual import Mistake, Quiz, QuizProgress
from orec_sim.metrics.open_set import OpenSetScores, compute_auroc
from orec_sim.protocol.lesson import HELD_OUT, Event

UNKNOWN = "(unknown)"
_get_answer_fields = attrgetter("view", "category", "answer", "confidence")


class AnswerCounts(NamedTuple):
    """Counts of an agent's answers, in one run or in several."""

    counts: Counter[tuple[str, str]]  # by category and answer
    mistakes: Counter[Mistake]  # by view, category and answer

    @classmethod
    def from_mistakes(
        cls, correct_counts: Mapping[str, int], mistakes: Iterable[Mistake]
    ) -> AnswerCounts:
        """Combine `mistakes` with the number of correct answers for each category."""
        errors = Counter((view, category, answer or UNKNOWN) for view, category, answer in mistakes)
        counts = Counter({(name, name): count for name, count in correct_counts.items() if count})
        for (_, category, answer), count in errors.items():
            counts[category, answer] += count
        return cls(counts=counts, mistakes=errors)

    @classmethod
    def merge(cls, runs: Iterable[AnswerCounts]) -> AnswerCounts:
        """Sum the counts of several runs."""
        total = cls(counts=Counter(), mistakes=Counter())
        for answers in runs:
            total.counts.update(answers.counts)
            total.mistakes.update(answers.mistakes)
        return total

    def count_by_category(self) -> dict[str, tuple[int, int]]:
        """Return the number of questions and of correct answers for each category."""
        question_counts = Counter[str]()
        for (category, _), count in self.counts.items():
            question_counts[category] += count
        return {name: (count, self.counts[name, name]) for name, count in question_counts.items()}


class RunHistory(NamedTuple):
    """The data for a run's plots and tests. Each array has shape (questions,)."""

    accuracies: Array  # float32, the protocol's accuracy after the answer
    known_counts: Array  # int32, categories introduced
    context_known_counts: Array  # int32, categories introduced in the current context
    is_correct: Array  # bool, whether the answer was correct
    category_count: int  # introduced in the whole run
    answers: AnswerCounts  # to the questions or, if there were none, in the last quiz
    stored_counts: dict[str, int]  # the number of views that the agent stores, by category
    progress: QuizProgress  # in the teacher's quizzes
    open_set: OpenSetScores | None
    log: AnswerLog


class MetricAccumulator:
    """Accumulates the metrics of one run.

    Attributes:
        last_step: The step number of the latest event.
        known_count: The number of categories introduced.
        taught_counts: The number of views taught by true category, in teaching order.
        question_counts: The number of ask events by true category.
        correct_counts: The number of correct answers to ask events by true category.
    """

    def __init__(self, events: Iterable[Event] = ()) -> None:
        self.last_step = 0
        self.known_count = 0
        self.taught_counts: Counter[str] = Counter()
        self.question_counts: Counter[str] = Counter()
        self.correct_counts: Counter[str] = Counter()
        self._passed_count = 0  # categories introduced when a round was last passed
        self._action_counts: Counter[str] = Counter()
        self._contexts: dict[str, int] = {}  # in which each category was introduced
        self._mistakes: list[Mistake] = []
        self._round_accuracies: list[float] = []
        self._questions: list[tuple[float, int, int, bool]] = []  # the columns of `RunHistory`
        self._question_views: list[tuple[str, str]] = []  # view and category
        self._known_at_corrections: list[int] = []
        self._known_confidences: list[float] = []
        self._novel_confidences: list[float] = []
        self._quizzes: list[Quiz] = []  # the teacher's quizzes
        self._quiz_answers: list[QuizAnswer] = []  # of all `_quizzes`, in order
        self._held_out_answers: list[QuizAnswer] = []  # in the quiz on held-out views
        for (action, round_label), group in groupby(events, attrgetter("action", "round")):
            if action == "quiz":
                self._add_quiz_events(list(group), round_label)
            else:
                for event in group:
                    self.add(event)

    def add(self, event: Event) -> None:
        """Accumulate the next event of the run."""
        if event.action == "quiz":
            self._add_quiz_events([event], event.round)
            return
        self.last_step = event.step
        self.known_count = event.known
        self._action_counts[event.action] += 1
        if event.action == "ask":
            self._add_question(event)
        elif event.action in ("teach", "correct", "label"):
            self._contexts.setdefault(event.category, event.context)
            self.taught_counts[event.category] += 1
            if event.action == "correct":
                self._known_at_corrections.append(event.known)
            if event.confidence is not None:
                self._novel_confidences.append(event.confidence)

    def extend(self, later: MetricAccumulator) -> None:
        """Merge the accumulator of the events that come next, without modifying it."""
        for quiz in later._quizzes:
            self._get_quiz(quiz.known_count, quiz.position, quiz.label_count).extend(quiz)
        self.last_step = later.last_step
        self.known_count = later.known_count
        self.taught_counts.update(later.taught_counts)
        self.question_counts.update(later.question_counts)
        self.correct_counts.update(later.correct_counts)
        self._passed_count = later._passed_count or self._passed_count
        self._action_counts.update(later._action_counts)
        self._contexts = later._contexts | self._contexts
        self._mistakes += later._mistakes
        self._round_accuracies += later._round_accuracies
        self._questions += later._questions
        self._question_views += later._question_views
        self._known_at_corrections += later._known_at_corrections
        self._known_confidences += later._known_confidences
        self._novel_confidences += later._novel_confidences
        self._quiz_answers += later._quiz_answers
        self._held_out_answers += later._held_out_answers

    def compute_main_metrics(self) -> dict[str, Any]:
        """Compute the summary columns qci, nlc, passed, gca and apa."""
        question_count = self.question_counts.total()
        return {
            "qci": question_count,
            "nlc": self.known_count,
            "passed": self._passed_count,
            "gca": self.correct_counts.total() / question_count if question_count else None,
            "apa": _compute_mean(self._round_accuracies),
        }

    def compute_metrics(self, stored_counts: Mapping[str, int]) -> dict[str, Any]:
        """Compute all summary columns, given the number of stored views for each category."""
        progress = QuizProgress.from_quizzes(self._quizzes, list(self.taught_counts))
        # A single quiz after a change of context asks about the first context only.
        is_retention = 2 in self._contexts.values() and len(progress.known_counts) == 1
        open_set = self._find_open_set()
        if open_set:
            auroc: float | None = open_set.compute_auroc()
        else:
            auroc = compute_auroc(self._known_confidences, self._novel_confidences)
        held_out = [is_correct for _, _, is_correct, _ in self._held_out_answers]
        views_per_question = None
        if self.question_counts:
            answer_count = self.question_counts.total() + self._action_counts["quiz"]
            views_per_question = 1 + self._action_counts["look"] / answer_count
        return {
            **self.compute_main_metrics(),
            **({} if is_retention else progress.compute_metrics()),
            "aic": sum(stored_counts.values()) / self.known_count if self.known_count else None,
            "auroc": auroc,
            "corrections": self._action_counts["correct"],
            "labels_granted": self._action_counts["label"] or None,
            "quiz": _compute_mean(held_out or progress.accuracies[-1:].tolist()),
            "views_per_question": views_per_question,
            **self._compute_context_metrics(),
        }

    def create_category_rows(self, stored_counts: Mapping[str, int]) -> list[tuple[Any, ...]]:
        """Return the header and rows of the run's table of categories."""
        rows = [
            (
                name,
                stored_counts.get(name, 0),
                self.question_counts[name],
                self.correct_counts[name],
            )
            for name in self.taught_counts
        ]
        return [("category", "stored", "asked", "right"), *rows]

    def create_history(self, stored_counts: Mapping[str, int]) -> RunHistory:
        """Create the run's history, given the number of stored views for each category."""
        accuracy, known, context, correct = np.array(self._questions, np.float32).reshape(-1, 4).T
        first_context_count = list(self._contexts.values()).count(1)
        return RunHistory(
            accuracies=accuracy.copy(),
            known_counts=known.astype(np.int32),
            context_known_counts=(known - (context > 1) * first_context_count).astype(np.int32),
            is_correct=correct > 0,
            category_count=self.known_count,
            answers=self._count_answers(),
            stored_counts={
                category: stored_counts.get(category, 0) for category in self.taught_counts
            },
            progress=QuizProgress.from_quizzes(self._quizzes, list(self.taught_counts)),
            open_set=self._find_open_set(),
            log=self._create_answer_log(),
        )

    def _get_quiz(self, known_count: int, position: int = 0, label_count: int = 0) -> Quiz:
        """Return the quiz at `position`, which is appended unless it is the latest one.

        `position` and `label_count` are relative to the events accumulated so far.
        """
        counts = self._action_counts
        position += counts["teach"] + counts["ask"] + counts["correct"]
        if not self._quizzes or self._quizzes[-1].position != position:
            label_count += counts["label"]
            quiz = Quiz(known_count=known_count, position=position, label_count=label_count)
            self._quizzes.append(quiz)
        return self._quizzes[-1]

    def _add_quiz_events(self, events: Sequence[Event], round_label: str) -> None:
        """Accumulate consecutive quiz events, which all have `round_label`."""
        self.last_step = events[-1].step
        self.known_count = events[-1].known
        self._action_counts["quiz"] += len(events)
        answers = [
            (view, category, answer == category, 0.0 if answer is None else confidence or 0.0)
            for view, category, answer, confidence in map(_get_answer_fields, events)
        ]
        if round_label == HELD_OUT:
            self._held_out_answers += answers
        else:
            self._get_quiz(events[0].known).add_events(events)
            self._quiz_answers += answers

    def _add_question(self, event: Event) -> None:
        is_correct = event.answer == event.category
        self.question_counts[event.category] += 1
        self.correct_counts[event.category] += is_correct
        if not is_correct:
            self._mistakes.append((event.view, event.category, event.answer or ""))
        accuracy = np.nan if event.accuracy is None else event.accuracy
        self._questions.append((accuracy, event.known, event.context, is_correct))
        self._question_views.append((event.view, event.category))
        self._known_confidences.append(event.confidence or 0)
        if event.round and event.accuracy is not None:
            self._round_accuracies.append(event.accuracy)
        if event.round == "passed":
            self._passed_count = event.known

    def _create_answer_log(self) -> AnswerLog:
        answers = iter(self._quiz_answers)
        quizzes = [
            (quiz.known_count, list(islice(answers, sum(map(len, quiz.confidences.values())))))
            for quiz in self._quizzes
        ]
        return AnswerLog.from_answers(
            questions=self._question_views,
            known_at_corrections=self._known_at_corrections,
            quizzes=quizzes,
            held_out_quiz=(self.known_count, self._held_out_answers),
            categories=list(self.taught_counts),
        )

    def _count_answers(self) -> AnswerCounts:
        if self.question_counts or not self._quizzes:
            return AnswerCounts.from_mistakes(self.correct_counts, self._mistakes)
        quiz = self._quizzes[-1]
        correct_counts = {
            category: len(confidences)
            for (category, answer), confidences in quiz.confidences.items()
            if category == answer
        }
        mistakes = (mistake for mistake in quiz.mistakes if mistake[1] in self.taught_counts)
        return AnswerCounts.from_mistakes(correct_counts, mistakes)

    def _find_open_set(self) -> OpenSetScores | None:
        """Return the scores of the last quiz with both taught and untaught categories."""
        candidates = (
            OpenSetScores.from_quiz(quiz, list(self.taught_counts))
            for quiz in reversed(self._quizzes)
        )
        return next(filter(None, candidates), None)

    def _compute_context_metrics(self) -> dict[str, Any]:
        category_counts = Counter(self._contexts.values())
        if not category_counts[2]:
            return {}
        last_quiz = self._quizzes[-1].confidences if self._quizzes else {}
        is_retained = [
            category == answer
            for (category, answer), confidences in last_quiz.items()
            if self._contexts.get(category) == 1
            for _ in confidences
        ]
        return {
            "first_context": category_counts[1],
            "second_context": category_counts[2],
            "retention": _compute_mean(is_retained),
        }


def _compute_mean(values: Sequence[float]) -> float | None:
    return fmean(values) if values else None
