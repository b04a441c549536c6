"""Teaching an agent, and recording what a memory needs beside the agent's own state."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field

from orec_sim.contracts import Agent, Observation
from orec_sim.features.extractor import compute_features_digest
from orec_sim.protocol.answers import ask_agent_in_batches
from orec_sim.protocol.novelty import MIN_CALIBRATED_CATEGORIES, NoveltyDetector
from orec_sim.utils.names import compute_category_key, normalize_name
from orec_sim.utils.seeds import compute_stable_hash

_CALIBRATION_FRACTION = 0.3
_MAX_CALIBRATION_VIEWS = 500


@dataclass
class TeachingRecord:
    """The record of what one agent was taught. Every way of making a memory teaches through it."""

    categories: dict[str, None] = field(default_factory=dict)  # in the order first taught
    view_hashes: set[int] = field(default_factory=set)  # the hash of each labelled view
    novelty: NoveltyDetector = field(default_factory=NoveltyDetector)
    unknown_below: float | None = None  # a threshold that the user set

    def __post_init__(self) -> None:
        self._spellings = {compute_category_key(name): name for name in reversed(self.categories)}

    def get_spelling(self, category: str) -> str:
        """Return the taught name that differs from `category` at most by case, spacing or form."""
        if category in self.categories:
            return category
        return self._spellings.get(compute_category_key(category), normalize_name(category))

    def has_view(self, observation: Observation, category: str) -> bool:
        """Return whether a view was taught as `category`, even if its features were rounded apart.

        Another processor or another release may change their last bits.
        """
        has_equal_features = hash_labelled_view(observation, category) in self.view_hashes
        return has_equal_features or self.novelty.has_view(category, observation)

    def teach(self, agent: Agent, observation: Observation, category: str) -> None:
        """Teach `agent` one view, and record it."""
        agent.teach(observation, category)
        if category not in self.categories:
            self.categories[category] = None
            self._spellings.setdefault(compute_category_key(category), category)
        self.view_hashes.add(hash_labelled_view(observation, category))
        self.novelty.add_view(category, observation)

    def teach_all(
        self, agent: Agent, views: Iterable[tuple[Observation, str]], expected_count: int
    ) -> int:
        """Teach labelled views that come in random order, and calibrate on the last ones.

        Args:
            agent: The agent to teach.
            views: Each observation with its category.
            expected_count: The number of views. A fraction of it serves for calibration.

        Returns:
            The number of views taught.
        """
        max_pending = min(int(_CALIBRATION_FRACTION * expected_count), _MAX_CALIBRATION_VIEWS)
        pending: deque[tuple[Observation, str]] = deque()
        taught_count = 0
        for view in views:
            pending.append(view)
            taught_count += 1
            if len(pending) > max_pending:
                self.teach(agent, *pending.popleft())
        self.calibrate(agent, pending)
        for view in pending:
            self.teach(agent, *view)
        return taught_count

    def calibrate(self, agent: Agent, views: Iterable[tuple[Observation, str]]) -> None:
        """Record the confidence of `agent` in labelled views, before it is taught them.

        The agent is not asked while there are too few categories for its confidence to be used.
        """
        if len(self.categories) < MIN_CALIBRATED_CATEGORIES:
            return
        views = [(view, category) for view, category in views if category in self.categories]
        observations = [observation for observation, _ in views]
        for (_, category), answer in zip(
            views, ask_agent_in_batches(agent, observations), strict=True
        ):
            self.novelty.add_confidence(category, answer.confidence)


def hash_labelled_view(observation: Observation, category: str) -> int:
    """Return a hash that is equal for the same features taught under the same name."""
    return compute_stable_hash(
        compute_features_digest(observation.features), compute_category_key(category)
    )
