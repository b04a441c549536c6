"""The four roles (scene, descriptor, agent, teacher) and the messages between them.

    teacher --ViewKey--> scene --Cloud--> descriptor --Block--> agent
       ^                                                          |
       +------------------------- Answer -------------------------+

A role is any class with these methods. Its constructor's keyword arguments are its settings; one
called `seed` is filled in by the study.
"""

from collections.abc import Generator, Mapping, Sequence
from typing import Protocol

from orec_sim.contracts.messages import Action, Answer, Grade, Kind, Observation
from orec_sim.contracts.views import Array, Cloud, View, ViewInfo, ViewKey


class Scene(Protocol):
    """A scene is a source of labelled views."""

    def contents(self) -> Mapping[str, Sequence[ViewInfo]]:
        """Return the views of each category, in the order of `ViewKey.number`."""

    def view(self, key: ViewKey) -> View:
        """Return one view, as a pure function of the scene's settings and `key`.

        Raises:
            BadView: The view cannot be used.
        """


class Descriptor(Protocol):
    """A descriptor converts a cloud into the features that an agent sees."""

    @property
    def kind(self) -> Kind:
        """One of histogram, magnitudes, signed and raw. It decides which distances apply."""

    def describe(self, cloud: Cloud) -> Array | None:
        """Return the features of `cloud`, or None if it lacks what they describe, like colour."""


class Agent(Protocol):
    """An agent is taught one view at a time, and can be asked at any time."""

    def teach(self, observation: Observation, category: str) -> None:
        """Learn from an introduction or a correction."""

    def ask(self, observation: Observation) -> Answer:
        """Classify `observation` without changing the agent's state."""


class Syllabus(Protocol):
    """A syllabus supplies a teacher with the categories and views of one run."""

    categories: Sequence[str]  #: in this run's order

    def draw(self, category: str, count: int = 1) -> list[ViewKey]:
        """Draw `count` views that this run has not used, or none at all if fewer are left."""

    def draw_up_to(self, category: str, count: int | None = None) -> list[ViewKey]:
        """Draw at most `count` unused views, or all that are left if `count` is None."""

    def test_views(self, category: str, count: int | None = None) -> list[ViewKey]:
        """Return up to `count` quiz views, which are the same at every call and are never drawn.

        They come from the study's test split. If it has none, the first call holds out a fifth of
        the category's views.
        """


class Teacher(Protocol):
    """A teacher decides what to teach and ask, and when to stop."""

    def actions(self, syllabus: Syllabus) -> Generator[Action, None, str]:
        """Yield the lesson's actions one by one, and return the reason for stopping."""

    def grade(self, question: ViewKey, answer: Answer) -> Grade:
        """Grade the answer to the latest `ask`, before the next action is taken."""
