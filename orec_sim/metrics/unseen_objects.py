"""Accuracy on physical objects of which the agent was never taught a view."""

from collections import Counter
from statistics import fmean

from orec_sim.protocol.lesson import Event

_ObjectKey = tuple[str, str]  # category and instance


class UnseenObjectAccumulator:
    """Accumulates the answers about unseen objects in a run that is split by view.

    Of a teacher's questions, only the first about each object counts. A wrong answer is corrected,
    so later questions about a still unseen object are a sample of the easy objects.
    """

    def __init__(self) -> None:
        self._known_categories: set[str] = set()
        self._taught_objects: set[_ObjectKey] = set()
        self._asked_objects: set[_ObjectKey] = set()
        self._first_answers: list[bool] = []
        self._quiz_answers: list[tuple[_ObjectKey, bool]] = []  # of the latest quiz
        self._is_quiz_open = False
        self._has_repeated_object = False

    def add(self, event: Event, instance: str) -> None:
        """Count an event whose view shows `instance`, which is empty if it is unknown."""
        if not instance or event.action == "look":
            return
        key = (event.category, instance)
        is_correct = event.answer == event.category
        if event.action == "quiz":
            if not self._is_quiz_open:
                self._quiz_answers = []
            if event.category in self._known_categories:
                self._quiz_answers.append((key, is_correct))
        elif event.action == "ask":
            if key in self._taught_objects or key in self._asked_objects:
                self._has_repeated_object = True
            else:
                self._first_answers.append(is_correct)
            self._asked_objects.add(key)
        else:
            self._taught_objects.add(key)
            self._known_categories.add(event.category)
        self._is_quiz_open = event.action == "quiz"

    def compute_accuracy(self) -> float | None:
        """Return the accuracy on unseen objects, or None if no or all answers are about them."""
        if self._asked_objects:
            is_informative = self._first_answers and self._has_repeated_object
            return fmean(self._first_answers) if is_informative else None
        unseen = [
            is_correct for key, is_correct in self._quiz_answers if key not in self._taught_objects
        ]
        return fmean(unseen) if 0 < len(unseen) < len(self._quiz_answers) else None

    def needs_held_out_run(self) -> bool:
        """Return whether most quizzed categories with several objects had all of them taught."""
        if self._asked_objects:
            return False
        quizzed = {key for key, _ in self._quiz_answers}
        object_counts = Counter(category for category, _ in quizzed | self._taught_objects)
        categories = {category for category, _ in quizzed if object_counts[category] > 1}
        covered = {category for category, _ in quizzed - self._taught_objects}
        return 2 * len(covered) < len(categories)
