"""Stream-based active learning: the teacher labels only the views that the agent asks about."""

import math
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

from orec_sim.contracts import Action, Answer, Grade, Syllabus, ViewKey
from orec_sim.utils.seeds import create_rng

from .quizzing import Count, QuizTeacher

_DEFAULT_QUIZ_COUNT = 10


@dataclass
class OnRequestTeacher(QuizTeacher):
    """Introduces every category, and then shows views and labels those that the agent requests.

    It corrects nothing. Quizzes on test views measure the accuracy as the labels are spent.

    Attributes:
        budget: The number of requests that it grants. Introductions are not counted.
        views: The number of views that introduce a category.
        quiz_every: The number of labels between quizzes. By default it is a tenth of `budget`.
        passes: How often it shows a view that stays unlabelled, if the budget is not spent sooner.
        seed: Seeds the order of the views.
    """

    budget: Count = 200
    views: Count = 1
    quiz_every: Count | None = None
    passes: Count = 10
    quiz_views: Count | None = 20
    seed: int = 0
    teaches_in_batches: ClassVar[bool] = True

    def __post_init__(self) -> None:
        self._has_request = False
        self._question_count = 0
        self._correct_count = 0
        self._label_count = 0

    def actions(self, syllabus: Syllabus) -> Generator[Action, None, str]:
        """Yield the introductions, the questions with their labels, and the quizzes.

        Returns:
            The stop reason: "budget_spent", "budget_left" or "no_requests".
        """
        categories, withheld = self.split_categories(syllabus.categories)
        for category in categories:
            syllabus.test_views(category, 0)  # reserves the test views
            for view in syllabus.draw_up_to(category, self.views):
                yield Action("teach", view)
        yield from self.give_quiz(syllabus, categories)
        quiz_interval = self.quiz_every or math.ceil(self.budget / _DEFAULT_QUIZ_COUNT)
        for view in self._generate_stream(syllabus, categories):
            yield Action("ask", view)
            if self._has_request:
                yield Action("label", view)
                self._label_count += 1
                if self._label_count == self.budget:
                    break
                if self._label_count % quiz_interval == 0:
                    yield from self.give_quiz(syllabus, categories)
        if self._label_count == self.budget or self._label_count % quiz_interval or withheld:
            yield from self.give_quiz(syllabus, [*categories, *withheld])
        if self._label_count == self.budget:
            return "budget_spent"
        return "no_requests" if self._question_count and not self._label_count else "budget_left"

    def grade(self, question: ViewKey, answer: Answer) -> Grade:
        """Record whether `answer` requests a label, and return the accuracy of all answers."""
        self._has_request = answer.request_label
        self._question_count += 1
        self._correct_count += answer.category == question.category
        return Grade(self._correct_count / self._question_count)

    def give_quiz(self, syllabus: Syllabus, categories: Sequence[str]) -> Iterator[Action]:
        """Yield the quiz in a new random order, so that a question's index reveals no category."""
        questions = list(super().give_quiz(syllabus, categories))
        rng = create_rng(self.seed, "quiz", self._question_count)
        for index in rng.permutation(len(questions)).tolist():
            yield questions[index]

    def _generate_stream(self, syllabus: Syllabus, categories: Sequence[str]) -> Iterator[ViewKey]:
        """Yield all views, and then the unlabelled ones again for as long as a pass gets labels."""
        views: Iterator[ViewKey] = self._draw_views(syllabus, categories)
        for _ in range(self.passes):
            previous_label_count = self._label_count
            unlabelled = []
            for view in views:
                yield view
                if not self._has_request:
                    unlabelled.append(view)
            if self._label_count == previous_label_count:
                return
            views = iter(unlabelled)

    def _draw_views(self, syllabus: Syllabus, categories: Sequence[str]) -> Iterator[ViewKey]:
        """Yield every unused view, each of a random category that still has one."""
        rng = create_rng(self.seed, "stream")
        remaining = list(categories)
        while remaining:
            index = int(rng.integers(len(remaining)))
            if views := syllabus.draw(remaining[index]):
                yield views[0]
            else:
                del remaining[index]
