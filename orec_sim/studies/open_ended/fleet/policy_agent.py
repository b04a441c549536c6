"""The agent as a sharing policy gets it, which records what the policy teaches."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import wrapt

from orec_sim.contracts import Answer, Observation
from orec_sim.errors import OrecError
from orec_sim.protocol.answers import ask_agent


class PolicyAgent(wrapt.ObjectProxy):
    """A proxy of an agent that also accepts the observations of robots with other features.

    Args:
        agent: The agent, to which every other attribute belongs.
        feature_names: The blocks that the agent expects, in order.
        teach: Called with each taught observation and its label. The observation is None if it
            lacks one of `feature_names`.
    """

    def __init__(
        self,
        agent: Any,
        feature_names: Sequence[str],
        teach: Callable[[Observation | None, str], None],
    ) -> None:
        super().__init__(agent)
        self._self_feature_names = list(feature_names)
        self._self_teach = teach

    def teach(self, observation: Observation, category: str) -> None:
        """Teach the agent, as soon as its own teacher has introduced `category`."""
        if not isinstance(category, str):
            raise OrecError(f"`agent.teach` expected a category's name, not {category!r:.60}")
        self._self_teach(_select_features(observation, self._self_feature_names), str(category))

    def ask(self, observation: Observation) -> Answer:
        """Return the agent's answer, or "unknown" if `observation` lacks one of its features."""
        selected = _select_features(observation, self._self_feature_names)
        return ask_agent(self.__wrapped__, selected) if selected else Answer(None, 0.0)

    def ask_all(self, observations: Sequence[Observation]) -> list[Answer]:
        """Return what `ask` gives for each observation."""
        return list(map(self.ask, observations))

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return copy.deepcopy(self.__wrapped__, memo)


def _select_features(observation: Observation, names: list[str]) -> Observation | None:
    """Return `observation` with exactly the blocks `names`, since agents match them by position."""
    if not isinstance(observation, Observation):
        raise OrecError(f"the agent expected an Observation, not {observation!r:.60}")
    blocks = observation.features
    if list(blocks) == names:
        return observation
    if all(name in blocks for name in names):
        return observation._replace(features={name: blocks[name] for name in names})
    return None
