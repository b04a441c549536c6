"""The PettingZoo environment Team-v0."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any, ClassVar, cast

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils import parallel_to_aec

from orec_sim.contracts import Answer, Array
from orec_sim.errors import OrecError
from orec_sim.protocol.team.flooding import Flooding
from orec_sim.protocol.team.team import TeamObservation
from orec_sim.settings.experiment import Experiment
from orec_sim.studies.stepping.lesson import LessonFactory, Prompt, SteppedLesson
from orec_sim.studies.stepping.spaces import FeatureEncoder
from orec_sim.studies.team.run import TeamObservationCache
from orec_sim.studies.team.settings import TeamSettings
from orec_sim.workers.observations import ObservationCache

_LABEL_PROMPT = 0
_VOTE_PROMPT = 1
_ANSWER_PROMPT = 2
_DEFAULT_SETTINGS: dict[str, Any] = {"robots": 3, "teacher": "simulated:order=random"}
_ORDERING_COUNT = 2**31


class TeamEnv(ParallelEnv):
    """A team's lesson as a PettingZoo parallel environment. One episode is one lesson.

    The agents are `robot_0`, `robot_1` and so on. With n categories, an action is n scores from 0
    to 1. A label takes one step, whose action is ignored. A question takes two. The first action
    is a vote, which goes to the other robots through the network unless it is all zeros. The second
    is the answer: the category of the highest score, or "unknown" for all zeros. The teacher hears
    that of `robot_0`. Each robot's reward is 1 for a right answer and -1 for a wrong one. Those of
    quizzes are added to the last step's, since they would reveal the test views' labels.

    An observation has `observation`, the features of the robot's own view, or zeros if it cannot
    see the object; `prompt`, which is 0 for a label, 1 for a vote and 2 for an answer; `label`, the
    index of the category that the teacher named, or else n; and `votes`, (robots, n), with zeros
    for each vote that has not arrived.

    Args:
        max_cycles: The number of steps after which an episode is truncated, if any.
        render_mode: None, as the environment draws nothing.
        **settings: Those of the team study, with one size for `robots` (3). The teacher is
            simulated:order=random by default, since a policy could learn the protocol's rotation.

    Attributes:
        categories: The name of each category, by index.
        lesson: The `SteppedLesson` of the current episode, whose events are the team's.
    """

    metadata: ClassVar[dict[str, Any]] = {"name": "Team-v0", "render_modes": []}

    def __init__(
        self, max_cycles: int | None = None, render_mode: None = None, **settings: Any
    ) -> None:
        if render_mode is not None:
            raise OrecError(f"`render_mode` must be None, not {render_mode!r}")
        self.render_mode = render_mode
        self.max_cycles = max_cycles
        self._settings = TeamSettings.from_experiment(Experiment(**_DEFAULT_SETTINGS | settings))
        if swept_name := next(iter(self._settings.experiment.sweep), None):
            raise OrecError(f"`{swept_name}` has several values; an environment takes one")
        [robot_count] = self._settings.sizes
        self._settings.create_network(robot_count, 0)  # checks the topology
        self._factory = factory = LessonFactory(self._settings.create_lesson_experiment(), {})
        self._encoder = FeatureEncoder(factory)
        factory.observations = cast(
            ObservationCache, TeamObservationCache(factory.observations, robot_count, robot_count)
        )
        self.categories = sorted(factory.plan.index.list_teachable_categories(factory.plan.split))
        self.lesson: SteppedLesson | None = None
        self.possible_agents = [f"robot_{index}" for index in range(robot_count)]
        self.agents: list[str] = []
        category_count = len(self.categories)
        self.action_spaces = {name: Box(0, 1, (category_count,)) for name in self.possible_agents}
        self.observation_spaces = {
            name: Dict(
                observation=self._encoder.create_space(),
                prompt=Discrete(3),
                label=Discrete(category_count + 1),
                votes=Box(0, 1, (robot_count, category_count)),
            )
            for name in self.possible_agents
        }
        self._rng = np.random.default_rng()
        self._prompt: Prompt | None = None
        self._inboxes: list[dict[int, Array]] | None = None  # once the robots have voted

    def observation_space(self, agent: str) -> Dict:
        """Return the observation space of the robot named `agent`."""
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Box:
        """Return the action space of the robot named `agent`."""
        return self.action_spaces[agent]

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """Start a lesson. `seed` is its ordering's number, which is otherwise drawn at random."""
        if seed is not None:
            self._rng = np.random.default_rng(seed)
        ordering_number = int(self._rng.integers(_ORDERING_COUNT) if seed is None else seed)
        if self.lesson:
            self.lesson.close()
        self.lesson = SteppedLesson(self._factory, ordering_number, ExitStack())
        self.agents = list(self.possible_agents)
        network = self._settings.create_network(len(self.agents), ordering_number)
        self._flooding = Flooding(network, self._settings.experiment.deadline)
        self._cycle_count = 0
        self._quiz_rewards = defaultdict[str, float](float)
        self._inboxes = None
        self._prompt = next(self.lesson, None)
        return self._encode_prompt(), {name: {} for name in self.agents}

    def step(self, actions: Mapping[str, Any]) -> tuple[dict[str, Any], ...]:
        """Apply each robot's action. The last step's infos have the lesson's measures.

        Returns:
            PettingZoo's observations, rewards, terminations, truncations and infos.

        Raises:
            OrecError: An action is missing or not in its space, or no lesson is running.
        """
        if not (self.agents and self.lesson and self._prompt):
            raise OrecError("no lesson is running: call `reset` first")
        rewards = dict.fromkeys(self.agents, 0.0)
        is_question = self._prompt.label is None
        if is_question and self._inboxes is None:
            scores = self._validate_actions(actions)
            votes = {index: vote for index, vote in enumerate(scores) if vote.any()}
            self._inboxes = self._flooding.run_round(votes).inboxes
        else:
            if is_question:
                rewards = self._answer_question(self.lesson, self._validate_actions(actions))
            self._inboxes = None
            self._prompt = next(self.lesson, None)
        self._cycle_count += 1
        is_terminated = self._prompt is None
        is_truncated = not is_terminated and self._cycle_count == self.max_cycles
        info = {}
        if is_terminated or is_truncated:
            info = self.lesson.compute_metrics() | {"bytes_sent": self._flooding.bytes_sent}
            rewards = {name: rewards[name] + self._quiz_rewards[name] for name in rewards}
            self.agents = []
        return (
            self._encode_prompt(),
            rewards,
            dict.fromkeys(rewards, is_terminated),
            dict.fromkeys(rewards, is_truncated),
            {name: dict(info) for name in rewards},
        )

    def render(self) -> None:
        """Draw nothing. `replay` makes a video of a team's run."""

    def close(self) -> None:
        """Close the lesson and the scene."""
        if self.lesson:
            self.lesson.close()
        self._factory.close()

    def _validate_actions(self, actions: Mapping[str, Any]) -> list[Array]:
        scores = []
        for name in self.agents:
            try:
                action = np.array(actions.get(name), np.float32)
            except TypeError, ValueError:
                action = np.empty(0, np.float32)
            if not self.action_spaces[name].contains(action):
                raise OrecError(
                    f"the action of {name} must be {len(self.categories)} scores from 0 to 1, "
                    f"not {actions.get(name)!r:.80}"
                )
            scores.append(action)
        return scores

    def _answer_question(self, lesson: SteppedLesson, scores: list[Array]) -> dict[str, float]:
        """Give the teacher the answer of robot 0, and return each robot's immediate reward."""
        answers = [self.categories[row.argmax()] if row.any() else None for row in scores]
        event = lesson.answer(Answer(answers[0], float(scores[0].max())))
        rewards = dict.fromkeys(self.agents, 0.0)
        totals = self._quiz_rewards if event.action == "quiz" else rewards
        for name, answer in zip(self.agents, answers, strict=True):
            if answer is not None:
                totals[name] += 1 if answer == event.category else -1
        return rewards

    def _encode_prompt(self) -> dict[str, dict[str, Any]]:
        """Return the observations of the current prompt, which are blank after the last."""
        prompt = self._prompt
        label = prompt and prompt.label
        prompt_type = _LABEL_PROMPT
        if prompt and not label:
            prompt_type = _VOTE_PROMPT if self._inboxes is None else _ANSWER_PROMPT
        observations = {}
        for index, name in enumerate(self.possible_agents):
            votes = np.zeros((len(self.possible_agents), len(self.categories)), np.float32)
            for origin, vote in self._inboxes[index].items() if self._inboxes else ():
                votes[origin] = vote
            view = cast(TeamObservation, prompt.observation).views[index] if prompt else None
            observations[name] = {
                "observation": self._encoder.encode(view),
                "prompt": np.int64(prompt_type),
                "label": np.int64(self.categories.index(label) if label else len(self.categories)),
                "votes": votes,
            }
        return observations


def create_aec_environment(**arguments: Any) -> AECEnv:
    """Create a `TeamEnv` with `arguments`, in which the robots act in turn."""
    return parallel_to_aec(TeamEnv(**arguments))
