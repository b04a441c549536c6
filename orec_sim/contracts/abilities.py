"""Protocols for the abilities that have no default. The others are in `base_classes`.

A component has an ability if it has all of its methods. It need not inherit from anything here.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, TypeGuard, get_protocol_members

from orec_sim.contracts.annotations import AnnotatedFrame, Mesh
from orec_sim.contracts.detection import Example, Frame
from orec_sim.contracts.messages import Answer, Observation
from orec_sim.contracts.navigation import Sighting
from orec_sim.contracts.views import Array, Cloud, TeamImages, ViewKey


class Saveable(Protocol):
    """An agent with these methods can be saved as a memory."""

    def state(self) -> dict[str, Any]:
        """Return what was learned, as numbers, strings, lists, dicts, arrays and tensors."""

    def restore(self, state: dict[str, Any]) -> None:
        """Replace what was learned by a value that `state` returned."""


class LooksAgain(Protocol):
    """An agent with this method may answer with `look_again`, to get another view of the object."""

    def reconsider(self, seen: Sequence[Observation | None]) -> Answer:
        """Answer from the first view and the requested ones. A view that shows nothing is None."""


class ObservesQuestions(Protocol):
    """An agent with this method can learn from unlabelled views, or pace its label requests."""

    def observe_question(self, observation: Observation, answer: Answer) -> None:
        """Take note of a view and the answer to it, before any label. Quizzes do not call this."""


class LearnsSituations(Protocol):
    """A navigating robot with these methods is taught by a supervisor before it is tested.

    After each step, its `alarms` are the `Sighting`s that it has just acted on, and its `recovery`
    is the one that it is carrying out, or None.
    """

    def learn(self, situation: str, recovery: str, examples: Sequence[Example]) -> None:
        """Learn to detect a situation from examples, and to respond with the named recovery."""

    def correct(self, false_alarm: Sighting) -> None:
        """Learn that one of its latest alarms was wrong."""


class SeesImages(Protocol):
    """A descriptor with this method counts as a network, and `describe` can save its input."""

    def inputs(self, cloud: Cloud) -> Mapping[str, Array]:
        """Return the (H, W, 3) uint8 images that the network gets, by the name of their view."""


class TakesFrames(Protocol):
    """A scene with this method can be used by the cascade study."""

    def snapshot(self, key: ViewKey, without: str | None = None) -> tuple[Frame, Array]:
        """Return a whole frame, and the (n, 4) pixel boxes of the key's category in it.

        The frame shows nothing of the category `without`.
        """


class AnnotatesFrames(Protocol):
    """A scene with these methods can be rendered as a BOP data set."""

    def annotated_frame(self, key: ViewKey) -> AnnotatedFrame:
        """Return a whole frame that shows the key's object, with its ground truth."""

    def mesh(self, category: str, instance: str) -> Mesh:
        """Return the mesh of one object."""


class TakesPictures(Protocol):
    """A scene with these methods gets images in the output of `render` and `replay`."""

    def photograph(self, key: ViewKey, side: int) -> Array:
        """Return the object as the camera sees it, as (side, side, 3) uint8."""

    def overview(self, key: ViewKey) -> Array:
        """Return an (H, W, 3) uint8 image of the whole scene while that view is taken."""


class HostsTeams(Protocol):
    """A scene with this method and a setting `team_size` can be used by the team study.

    Its view with the viewpoint -k is that of robot k, and is a `BadView` if it shows too little.
    """

    def photograph_team(self, key: ViewKey, side: int) -> TeamImages:
        """Return the images of all robots while the view `key` is taken."""


def has[Ability](component: object, ability: type[Ability]) -> TypeGuard[Ability]:
    """Return whether a component, or a component class, has every member of a protocol."""
    return all(getattr(component, name, None) for name in get_protocol_members(ability))
