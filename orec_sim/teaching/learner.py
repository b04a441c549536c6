"""The learner of an interactive lesson, which uses the same loop as a simulated teacher does."""

from collections import deque
from collections.abc import Generator
from contextlib import ExitStack
from typing import Any, Literal

import numpy as np

from orec_sim.checkpoints.memory_format import pack_memory
from orec_sim.contracts import Action, Answer, Grade, Syllabus, ViewKey
from orec_sim.contracts.abilities import Saveable, has
from orec_sim.contracts.base_classes import AgentBase, with_defaults
from orec_sim.features.distances import get_distance
from orec_sim.features.neighbors import combine_distances, select_nearest
from orec_sim.metrics.accumulators import MetricAccumulator
from orec_sim.protocol.answers import ask_agent
from orec_sim.protocol.lesson import Event, Lesson
from orec_sim.studies.planning.configurations import Configuration
from orec_sim.teaching.shuffled_views import ShuffledViews

ACCURACY_WINDOW = 10  # the number of answers in each point of the learning curve
_NEIGHBOR_COUNT = 4


class InteractiveTeacher:
    """A teacher that only grades answers. The actions come from the page."""

    def __init__(self) -> None:
        self._recent_results: deque[bool] = deque(maxlen=ACCURACY_WINDOW)

    def actions(self, syllabus: Syllabus) -> Generator[Action, None, str]:
        """Yield no action."""
        yield from ()
        return "paused"

    def grade(self, question: ViewKey, answer: Answer) -> Grade:
        """Return the accuracy of the last `ACCURACY_WINDOW` answers, including `answer`."""
        self._recent_results.append(answer.category == question.category)
        return Grade(sum(self._recent_results) / len(self._recent_results))


class InteractiveLearner:
    """An agent that a person teaches, with its events and metrics.

    No agent can unlearn, so a step is undone by teaching the remaining steps to a new learner.

    Attributes:
        unscored_count: The number of answers about a category that the agent had not been taught.
    """

    def __init__(self, configuration: Configuration, seed: int, views: ShuffledViews) -> None:
        self._configuration = configuration
        self._seed = seed
        self._views = views
        self._taught_keys: list[ViewKey] = []
        self._cleanup = ExitStack()
        self._agent = self._cleanup.enter_context(configuration.agent.open_instance(seed))
        self.lesson = Lesson(InteractiveTeacher(), self._agent, views)
        self.metrics = MetricAccumulator()
        self.events: list[Event] = []
        self.unscored_count = 0

    def close(self) -> None:
        """Close the agent."""
        self._cleanup.close()

    def classify_object(self, object_id: int) -> Answer:
        """Return the agent's answer, with the confidence that `recognize` would report."""
        observation = self._views.observe(ViewKey("", object_id))
        answer = ask_agent(self._agent, observation, self.lesson.known_categories)
        novelty = self.lesson.record.novelty
        return answer._replace(confidence=novelty.adjust_confidence(answer, observation))

    def apply_label(self, object_id: int, category: str, was_asked: bool) -> str:
        """Teach an object's category or, if the agent was asked first, grade and correct it.

        Returns:
            A message for the page that describes the effect.
        """
        key = ViewKey(category, object_id)
        if category not in self.lesson.known_categories:
            self._perform_action("teach", key)
            message = f"Taught the new category “{category}”."
            if was_asked:
                self.unscored_count += 1
                message += " The robot could not have known it, so its answer is not scored."
            return message
        if not was_asked:
            self._perform_action("teach", key)
            return f"Stored another view of “{category}”."
        prediction = self._perform_action("ask", key).answer
        if prediction == category:
            return f"The robot was right about “{category}”, and needed no further view of it."
        self._perform_action("correct", key)
        mistake = f"said “{prediction}”" if prediction else "did not know"
        return f"The robot {mistake}. It has stored this view as “{category}”."

    def find_nearest_views(self, object_id: int) -> list[ViewKey]:
        """Return the nearest taught views by each feature's default distance, for any agent."""
        query = self._views.observe(ViewKey("", object_id))
        taught_observations = self._views.observe_all(self._taught_keys)
        block_distances = []
        for name, (values, kind) in query.features.items():
            vectors: list[Any] = [taught.features[name].values for taught in taught_observations]
            if vectors and kind != "raw" and all(v is not None for v in (values, *vectors)):
                distance = get_distance(None, kind, name)
                block_distances.append(distance(np.asarray(values), np.array(vectors)))
        distances = combine_distances(block_distances, (1, len(self._taught_keys)))
        return [self._taught_keys[i] for i in select_nearest(distances, _NEIGHBOR_COUNT)[0]]

    def count_stored_views(self) -> dict[str, int]:
        """Return the agent's view count by category or, if it reports none, the count taught."""
        counts = with_defaults(self._agent, AgentBase).stored_views()
        return dict(self.metrics.taught_counts if counts is None else counts)

    def serialize_memory(self) -> bytes | None:
        """Return the contents of the memory file, or None if the agent cannot be saved."""
        if not has(self._agent, Saveable):
            return None
        return pack_memory(
            agent=self._agent,
            agent_spec=self._configuration.agent,
            features=self._configuration.features,
            seed=self._seed,
            record=self.lesson.record,
            probes=self._views.probes,
        )

    def _perform_action(self, kind: Literal["teach", "ask", "correct"], key: ViewKey) -> Event:
        """Return the action's last event. Those of an active agent's looks precede it."""
        for event in self.lesson.perform_action(Action(kind, key)):
            self.events.append(event)
            self.metrics.add(event)
        if kind != "ask":
            self._taught_keys.append(key)
        return event
