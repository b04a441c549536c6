"""The Gymnasium environment Lesson-v0."""

from contextlib import ExitStack
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Dict, Discrete

from orec_sim.contracts import Answer, Viewpoint
from orec_sim.errors import OrecError
from orec_sim.studies.stepping.lesson import LessonFactory, Prompt, SteppedLesson
from orec_sim.studies.stepping.spaces import FeatureEncoder

_PROMPT_TYPES = {"teach": 0, "correct": 0, "label": 0, "ask": 1, "quiz": 2}
_VIEWPOINTS = (Viewpoint.ABOVE, Viewpoint.LEFT, Viewpoint.RIGHT)
_ORDERING_COUNT = 2**31


class LessonEnv(gymnasium.Env[dict[str, Any], Any]):
    """One episode is one lesson, and one step is one label or question of its teacher.

    With n categories, an action below n answers with that category, n is "unknown", and n + 1
    requests the label. In a simulated scene, three more look from above, the left and the right.
    The action after a label is ignored. The reward is 1 for a right answer and -1 for a wrong one.
    Those of quizzes are added to the last step's, since they would reveal the test views' labels.

    An observation has `features`, with zeros for a missing block or for a look that found nothing;
    `prompt`, which is 0 for a label, 1 for a question and 2 for a quiz; and `label`, which is the
    index of the category that the teacher named, or else n.

    Args:
        request_cost: The negative reward for requesting a label.
        look_cost: The negative reward for looking again.
        render_mode: None, as the environment draws nothing.
        **settings: Those of `open_lesson`. The teacher is on-request by default.

    Attributes:
        categories: The name of each category, by index.
        lesson: The `SteppedLesson` of the current episode.
    """

    def __init__(
        self,
        request_cost: float = 0.1,
        look_cost: float = 0.05,
        render_mode: None = None,
        **settings: Any,
    ) -> None:
        if render_mode is not None:
            raise OrecError(f"`render_mode` must be None, not {render_mode!r}")
        self._request_cost = request_cost
        self._look_cost = look_cost
        self._factory = LessonFactory(None, {"teacher": "on-request", **settings})
        plan = self._factory.plan
        self.categories = sorted(plan.index.list_teachable_categories(plan.split))
        self.lesson: SteppedLesson | None = None
        self._prompt: Prompt | None = None
        self._quiz_reward = 0.0
        self._encoder = FeatureEncoder(self._factory)
        self._answers = [
            *map(Answer, self.categories),
            Answer(None, 0.0),
            Answer(None, 0.0, request_label=True),
        ]
        if plan.index.has_viewpoints:
            self._answers += [Answer(None, 0.0, look_again=viewpoint) for viewpoint in _VIEWPOINTS]
        self.action_space = Discrete(len(self._answers))
        self.observation_space = Dict(
            features=self._encoder.create_space(),
            prompt=Discrete(3),
            label=Discrete(len(self.categories) + 1),
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """Start a lesson. `seed` is its ordering's number, which is otherwise drawn at random."""
        super().reset(seed=seed)
        if self.lesson:
            self.lesson.close()
        ordering_number = int(self.np_random.integers(_ORDERING_COUNT)) if seed is None else seed
        self.lesson = SteppedLesson(self._factory, ordering_number, ExitStack())
        self._quiz_reward = 0.0
        self._prompt = next(self.lesson, None)
        return self._encode_prompt(), {}

    def step(self, action: Any) -> tuple[dict[str, Any], float, bool, bool, dict[str, Any]]:
        """Apply `action` to the current prompt. The last step's info has the lesson's measures.

        Raises:
            OrecError: `action` is not in the action space, or no lesson is running.
        """
        if not (self.lesson and self._prompt):
            raise OrecError("no lesson is running: call `reset` first")
        if not self.action_space.contains(action):
            raise OrecError(
                f"`action` must be an integer from 0 to {len(self._answers) - 1}, not {action!r}"
            )
        reward = 0.0
        if self._prompt.label is None:
            answer = self._answers[int(action)]
            if answer.look_again:
                reward -= self._look_cost
            if not self._prompt.can_look_again:
                answer = answer._replace(look_again=None)
            event = self.lesson.answer(answer)
            if answer.category:
                score = 1 if event.answer == event.category else -1
                if event.action == "quiz":
                    self._quiz_reward += score
                else:
                    reward += score
            if answer.request_label:
                reward -= self._request_cost
        self._prompt = next(self.lesson, None)
        info = {}
        if not self._prompt:
            reward += self._quiz_reward
            info = self.lesson.compute_metrics()
        return self._encode_prompt(), reward, self._prompt is None, False, info

    def close(self) -> None:
        """Close the lesson and the scene."""
        if self.lesson:
            self.lesson.close()
        self._factory.close()

    def _encode_prompt(self) -> dict[str, Any]:
        """Return the observation of the current prompt, which is blank after the last."""
        prompt = self._prompt
        label = prompt.label if prompt else None
        view = (prompt.seen or [prompt.observation])[-1] if prompt else None
        return {
            "features": self._encoder.encode(view),
            "prompt": np.int64(_PROMPT_TYPES[prompt.action] if prompt else 0),
            "label": np.int64(self.categories.index(label) if label else len(self.categories)),
        }
