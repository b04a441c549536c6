"""The base class of the teachers that give quizzes on test views."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated

from annotated_types import Ge, Interval

from orec_sim.contracts import Action, Syllabus
from orec_sim.contracts.base_classes import TeacherBase
from orec_sim.errors import OrecError

Fraction = Annotated[float, Interval(ge=0, lt=1)]
Count = Annotated[int, Ge(1)]


@dataclass(kw_only=True)
class QuizTeacher(TeacherBase):
    """Gives quizzes, and can withhold categories from teaching.

    Attributes:
        quiz_views: The maximum number of views of each category in a quiz. By default it has all
            test views.
        untaught: The fraction of the categories that are never taught, but are in the last quiz.
    """

    quiz_views: Count | None = None
    untaught: Fraction = 0.0

    def split_categories(self, categories: Sequence[str]) -> tuple[Sequence[str], Sequence[str]]:
        """Return the categories to teach, and those to withhold.

        Raises:
            OrecError: `untaught` leaves fewer than two categories to teach.
        """
        withheld_count = max(round(self.untaught * len(categories)), 1) if self.untaught else 0
        taught_count = len(categories) - withheld_count
        if withheld_count and taught_count < 2:
            raise OrecError(
                f"untaught={self.untaught} leaves fewer than two of the {len(categories)} "
                "categories to teach"
            )
        return categories[:taught_count], categories[taught_count:]

    def give_quiz(self, syllabus: Syllabus, categories: Sequence[str]) -> Iterator[Action]:
        """Yield a quiz question for each test view of `categories`."""
        for category in categories:
            for view in syllabus.test_views(category, self.quiz_views):
                yield Action("quiz", view)
