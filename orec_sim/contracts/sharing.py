"""The role of a sharing policy, and the records that it is given and sends."""

from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol

from orec_sim.contracts.base_classes import ComponentBase
from orec_sim.contracts.messages import Answer, Observation


class Message(NamedTuple):
    """Holds what one robot sends to others. Each recipient gets a copy of its own."""

    payload: Any  #: whatever `state` may hold, and any `Observation` or `Answer`
    recipients: Sequence[int] | None = None  #: robot indices; None is every neighbour
    sender: int | None = None  #: the network sets this field and the next
    sent_at: float | None = None  #: simulated seconds


class Step(NamedTuple):
    """Describes one event of a robot as the robot experienced it, without ground truth."""

    action: str  #: as in the events file, such as teach, ask, correct, look or quiz
    observation: Observation
    label: str | None  #: what the teacher said, which may be wrong; None for a question
    answer: Answer | None  #: the agent's answer to this view, if it was asked
    robot_index: int
    time: float  #: simulated seconds
    neighbors: Sequence[int] = ()  #: the robots that it can send to


class SharingPolicy(Protocol):
    """A sharing policy decides what one robot sends, and what it does with what arrives."""

    def create_messages(self, agent: Any, step: Step) -> Iterable[Message] | None:
        """Yield the messages to send after an event of this robot's lesson."""

    def receive_message(self, agent: Any, message: Message) -> Iterable[Message] | None:
        """Use a message that has arrived, as by calling `agent.teach`, and yield any replies."""


class ConsultsPeers(Protocol):
    """A sharing policy with these methods can ask other robots before the teacher is answered."""

    def consult_peers(self, agent: Any, step: Step) -> Iterable[Message] | None:
        """Yield the queries about `step.answer`, which is not yet graded. With none, it stands."""

    def revise_answer(self, agent: Any, step: Step) -> Answer | None:
        """Return the answer for the teacher, or None to wait for the length of one more action."""


class PolicyBase(ComponentBase):
    """Declares the optional members of a sharing policy."""

    shares_agent: ClassVar[bool] = False
    """Whether all robots use one agent, and so follow one order of categories."""
    needs_prior_answers: ClassVar[bool] = False
    """Whether a teach step has the answer that the agent would have given just before it."""

    def check_agent(self, agent: Any) -> None:
        """Check a new instance of the robot's agent before the study starts.

        Raises:
            OrecError: The policy cannot work with this agent.
        """
