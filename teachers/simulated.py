"""The open-ended teaching protocol of Kasaei's course software."""

import functools
import itertools
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Literal

from annotated_types import Ge

from orec_sim.contracts import Action, Answer, Grade, Syllabus, ViewKey
from orec_sim.utils.seeds import create_rng

from .quizzing import Count, Fraction, QuizTeacher


@dataclass
class SimulatedTeacher(QuizTeacher):
    """Introduces a category whenever the agent is accurate enough on those it has.

    Attributes:
        threshold: The accuracy that the agent must exceed to pass a round.
        views: The number of views that introduce a category.
        window: The number of recent answers per known category that the accuracy counts.
        patience: The number of questions after which a round fails.
        quiz_every: The number of categories between quizzes on test views, if any.
        patience_from: Whether `patience` counts from a full window or from the introduction.
        order: The order of the categories in a round. The protocol's rotation is predictable, so
            a learner that remembers earlier questions needs "random".
        seed: Seeds the random choices.
    """

    threshold: Fraction = 0.67
    views: Count = 3
    window: Count = 3
    patience: Annotated[int, Ge(0)] = 100
    quiz_every: Count | None = None
    patience_from: Literal["window", "introduction"] = "window"
    order: Literal["rotation", "random"] = field(default="rotation", kw_only=True)
    seed: int = field(default=0, kw_only=True)

    def actions(self, syllabus: Syllabus) -> Generator[Action, None, str]:
        """Yield the actions of the protocol and of any final quiz, and return the stop reason."""
        categories, withheld = self.split_categories(syllabus.categories)
        stop_reason = yield from self.teach_all(syllabus, categories)
        if self.quiz_every or withheld:
            yield from self.give_quiz(syllabus, [*self._introduced, *withheld])
        return stop_reason

    def teach_all(
        self, syllabus: Syllabus, categories: Sequence[str]
    ) -> Generator[Action, None, str]:
        """Teach `categories` in one run of the protocol. A subclass may split them into several."""
        return self.teach_in_turn(syllabus, categories)

    def tell(
        self, kind: Literal["teach", "correct"], view: ViewKey, known: Sequence[str]
    ) -> Iterator[Action]:
        """Yield the action that labels `view`. A subclass may alter or omit it.

        Args:
            kind: Whether this is an introduction or a correction.
            view: The view to label.
            known: The categories that this run of the protocol has introduced so far.
        """
        yield Action(kind=kind, view=view, given=view.category)

    def teach_in_turn(
        self, syllabus: Syllabus, categories: Sequence[str]
    ) -> Generator[Action, None, str]:
        """Introduce each category, followed by a round of questions on all introduced so far.

        Returns:
            The stop reason: "all_learned", "breakpoint" or "out_of_views".
        """
        known: list[str] = []
        for category in categories:
            if self.quiz_every or self.untaught:
                syllabus.test_views(category, 0)  # reserves the test views
            views = syllabus.draw(category, self.views)
            if not views:
                return "out_of_views"
            if self.quiz_every and len(self._introduced) % self.quiz_every == 0:
                yield from self.give_quiz(syllabus, self._introduced)
            self._introduced.append(category)
            for view in views:
                yield from self.tell("teach", view, known)
            known.append(category)
            if len(known) > 1:
                stop_reason = yield from self._run_round(syllabus, known)
                if stop_reason:
                    return stop_reason
        return "all_learned"

    def grade(self, question: ViewKey, answer: Answer) -> Grade:
        """Update the accuracy over the window, and decide whether the round is passed or failed."""
        self._question_count += 1
        self._recent_results.append(answer.category == question.category)
        accuracy = sum(self._recent_results) / len(self._recent_results)
        patience_start = self.window * self._known_count if self.patience_from == "window" else 0
        if self._question_count >= self._known_count and accuracy > self.threshold:
            self._last_grade = Grade(accuracy, "passed")
        elif self._question_count >= max(patience_start + self.patience, self._known_count):
            self._last_grade = Grade(accuracy, "failed")
        else:
            self._last_grade = Grade(accuracy)
        return self._last_grade

    @functools.cached_property
    def _introduced(self) -> list[str]:
        """The categories of all runs of the protocol."""
        return []

    def _run_round(
        self, syllabus: Syllabus, known: Sequence[str]
    ) -> Generator[Action, None, str | None]:
        """Ask about the known categories. Return a stop reason, or None on a pass."""
        self._known_count = len(known)
        self._question_count = 0
        self._recent_results: deque[bool] = deque(maxlen=self.window * len(known))
        for category in self._generate_categories(known):
            views = syllabus.draw(category)
            if not views:
                return "out_of_views"
            yield Action("ask", views[0])
            if not self._recent_results[-1]:
                yield from self.tell("correct", views[0], known)
            if self._last_grade.round:
                break
        return "breakpoint" if self._last_grade.round == "failed" else None

    def _generate_categories(self, known: Sequence[str]) -> Iterator[str]:
        """Return the category of each question of a round, without end."""
        if self.order == "rotation":
            return itertools.cycle(known)
        rng = create_rng(self.seed, "questions", len(self._introduced))
        return (known[int(rng.integers(len(known)))] for _ in itertools.count())
