"""The policies that send whole labelled views, and those that send nothing."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

from orec_sim.contracts import Observation
from orec_sim.contracts.sharing import Message, PolicyBase, Step


class ShareNothing(PolicyBase):
    """Sends nothing, and ignores what arrives."""

    is_quick: ClassVar[bool] = True

    def create_messages(self, agent: Any, step: Step) -> None:
        """Send nothing."""

    def receive_message(self, agent: Any, message: Message) -> None:
        """Ignore `message`."""


class ShareAgent(ShareNothing):
    """Sends nothing, since one agent serves the teachers of all robots."""

    shares_agent: ClassVar[bool] = True


@dataclass
class ShareEverything(PolicyBase):
    """Sends every view that the teacher labels to all neighbours.

    Attributes:
        catch_up: Whether to send a neighbour that joins late all the views that it has missed.
    """

    catch_up: bool = False
    is_quick: ClassVar[bool] = True

    def __post_init__(self) -> None:
        self._sent_payloads: list[tuple[Observation, str]] = []
        self._neighbors: set[int] = set()

    def create_messages(self, agent: Any, step: Step) -> Iterator[Message]:
        """Yield what new neighbours have missed, and then the step's view if it is to be shared."""
        if self.catch_up and (newcomers := set(step.neighbors) - self._neighbors):
            self._neighbors |= newcomers
            yield from (Message(payload, sorted(newcomers)) for payload in self._sent_payloads)
        if step.label is not None and self._is_shared(step):
            yield Message((step.observation, step.label))
            if self.catch_up:
                self._sent_payloads.append((step.observation, step.label))

    def receive_message(self, agent: Any, message: Message) -> None:
        """Teach `agent` the view in `message`. Ignore another policy's kind of payload."""
        match message.payload:
            case (Observation() as observation, str(label)):
                agent.teach(observation, label)

    def _is_shared(self, step: Step) -> bool:
        return True


class ShareCorrections(ShareEverything):
    """Sends every view that the teacher labels after a question to all neighbours."""

    def _is_shared(self, step: Step) -> bool:
        return step.action in ("correct", "label")
