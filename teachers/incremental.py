"""Class-incremental learning: a fixed schedule of new categories, with a quiz after each step."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from orec_sim.contracts import Action, Answer, Grade, Syllabus, ViewKey
from orec_sim.contracts.data_sets import DataFindings, DataSummary
from orec_sim.errors import OrecError
from orec_sim.utils.seeds import create_rng

from .quizzing import Count, Fraction, QuizTeacher
from .schedules import Sessions, read_schedule


@dataclass
class IncrementalTeacher(QuizTeacher):
    """Teaches a few new categories at a time, and then quizzes on all that it has taught.

    Attributes:
        ways: The number of categories in a step. None teaches all in one step.
        shots: The number of views of each category. None teaches every training view.
        first: The number of categories in a larger first step, if there is one.
        first_shots: Replaces `shots` in that first step.
        seed: Seeds the order of the views within a step.
        schedule: A directory with a .txt list of training views for each step. It replaces the
            settings that count categories and shots.
        sessions: What a study reads from those lists: each step's view numbers by category.
    """

    ways: Count | None = 5
    shots: Count | None = None
    first: Count | None = None
    first_shots: Count | None = None
    seed: int = 0
    schedule: Path | None = field(default=None, kw_only=True)
    sessions: Sessions = field(default=(), kw_only=True)
    teaches_in_batches: ClassVar[bool] = True

    def __post_init__(self) -> None:
        has_counts = self.shots or self.first or self.first_shots or self.untaught
        if (self.schedule or self.sessions) and (has_counts or self.ways != type(self).ways):
            raise OrecError(
                "a schedule fixes the steps, so ways, shots, first and untaught cannot be set"
            )

    def inspect_data(self, data: DataSummary) -> DataFindings:
        """Resolve the lists of `schedule` to the views of `data`."""
        return read_schedule(self.schedule, data) if self.schedule else DataFindings()

    def actions(self, syllabus: Syllabus) -> Generator[Action, None, str]:
        """Yield each step and its quiz, then a quiz on any withheld categories."""
        if self.sessions:
            yield from self._follow_schedule(syllabus)
            return "finished"
        categories, withheld = self.split_categories(syllabus.categories)
        known_count = 0
        while known_count < len(categories):
            is_base_step = self.first and known_count == 0
            ways = self.first if is_base_step else self.ways
            shots = self.first_shots if is_base_step else self.shots
            new_categories = categories[known_count : known_count + (ways or len(categories))]
            for view in self._draw_views(syllabus, new_categories, shots):
                yield Action("teach", view)
            known_count += len(new_categories)
            yield from self.give_quiz(syllabus, categories[:known_count])
        yield from self.give_quiz(syllabus, withheld)
        return "finished"

    def grade(self, question: ViewKey, answer: Answer) -> Grade:
        """Grade one answer on its own, as this protocol has no rounds."""
        return Grade(float(answer.category == question.category))

    def _follow_schedule(self, syllabus: Syllabus) -> Iterator[Action]:
        usable_views: dict[str, list[ViewKey]] = {}  # in the order of this run
        for session in self.sessions:
            views = []
            for category, numbers in session.items():
                if category not in usable_views:
                    usable_views[category] = syllabus.draw_up_to(category)
                listed_numbers = set(numbers)
                views += [key for key in usable_views[category] if key.number in listed_numbers]
            for view in self._shuffle_views(views, list(session)):
                yield Action("teach", view)
            yield from self.give_quiz(syllabus, list(usable_views))

    def _shuffle_views(self, views: list[ViewKey], categories: Sequence[str]) -> list[ViewKey]:
        order = create_rng(self.seed, *categories).permutation(len(views))
        return [views[index] for index in order.tolist()]

    def _draw_views(
        self, syllabus: Syllabus, categories: Sequence[str], shots: int | None
    ) -> list[ViewKey]:
        """Draw a step's training views, shuffled for agents that train on them in order."""
        views = []
        for category in categories:
            syllabus.test_views(category, 0)  # reserves the test views
            views += syllabus.draw_up_to(category, shots)
        return self._shuffle_views(views, categories)


@dataclass
class OpenSetTeacher(IncrementalTeacher):
    """Teaches most categories at once, and then also asks about those that it never taught."""

    ways: Count | None = None
    untaught: Fraction = 0.25
