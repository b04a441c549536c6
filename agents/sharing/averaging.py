"""Federated averaging of the `mlp` agent's weights, between neighbours and without a server."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np
from annotated_types import Ge

from orec_sim.contracts import Array
from orec_sim.contracts.sharing import Message, PolicyBase, Step
from orec_sim.errors import OrecError

from ..trained import NetworkWeights

_COMMON_SEED = 0


@dataclass
class FederatedAveraging(PolicyBase):
    """Sends the network's weights, and averages them with those of the neighbours. No view is sent.

    Each network counts by the number of its views: in the hidden layer all of them, and in a
    category's output those of that category.

    Attributes:
        every: The number of labelled views between two rounds of averaging and sending.
    """

    every: Annotated[int, Ge(1)] = 10
    is_quick: ClassVar[bool] = True

    def __post_init__(self) -> None:
        self._label_count = 0
        self._received: dict[int | None, NetworkWeights] = {}  # since the last round, by sender

    def check_agent(self, agent: Any) -> None:
        """Raise `OrecError` unless `agent` has the weights of an `mlp`."""
        if not hasattr(agent, "get_weights"):
            raise OrecError("federated averaging needs the agent mlp, or a subclass of it")

    def create_messages(self, agent: Any, step: Step) -> Iterator[Message]:
        """Average the weights that have arrived and yield the result, after every few labels."""
        if step.label is None:
            return
        if not self._label_count:
            # Averaging needs a common start, and with one category nothing has been learned yet.
            agent.reset_hidden_layer(_COMMON_SEED)
        self._label_count += 1
        if self._label_count % self.every == 0:
            weights = _average_weights(agent.get_weights(), list(self._received.values()))
            self._received.clear()
            agent.set_weights(weights)
            hidden = weights.hidden.astype(np.float16)
            output = weights.output.astype(np.float16)
            yield Message(["fedavg", hidden, output, weights.view_counts])

    def receive_message(self, agent: Any, message: Message) -> None:
        """Keep the sender's weights for the next round."""
        match message.payload:
            case [str("fedavg"), hidden, output, view_counts]:
                self._received[message.sender] = NetworkWeights(hidden, output, view_counts)


def _average_weights(local: NetworkWeights, peers: Sequence[NetworkWeights]) -> NetworkWeights:
    """Average the hidden layers, and the outputs of the categories that `local` has.

    Raises:
        OrecError: The hidden layers differ in shape.
    """
    hidden = np.zeros_like(local.hidden)
    output = np.zeros_like(local.output)
    total_count = 0
    category_counts: Array = np.zeros(len(local.view_counts), np.float32)
    columns = {category: column for column, category in enumerate(local.view_counts)}
    for network in (local, *peers):
        if network.hidden.shape != local.hidden.shape:
            raise OrecError(
                f"a neighbour's hidden layer has the shape {network.hidden.shape}; expected "
                f"{local.hidden.shape}. Give all robots the same features and `hidden`."
            )
        view_count = sum(network.view_counts.values())
        hidden += view_count * network.hidden.astype(np.float32)
        total_count += view_count
        for (category, count), weights in zip(
            network.view_counts.items(), network.output.T.astype(np.float32), strict=True
        ):
            if category in columns:
                output[:, columns[category]] += count * weights
                category_counts[columns[category]] += count
    return local._replace(hidden=hidden / total_count, output=output / category_counts)
