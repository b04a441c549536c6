"""The default agent with active perception: it can request views from other viewpoints."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from annotated_types import Interval

from orec_sim.contracts import Answer, Array, Observation, Viewpoint
from orec_sim.utils.seeds import create_rng

from .base import NO_ANSWER
from .fusion import Fusion

# In order of preference. An object on a table is occluded least from above.
_VIEWPOINTS = (Viewpoint.ABOVE, Viewpoint.LEFT, Viewpoint.RIGHT)


@dataclass
class ActiveFusion(Fusion):
    """Extends the default agent to look again when two categories score nearly alike.

    Attributes:
        looks: The maximum number of additional views for one question.
        margin: The lead of the best score over the second at which no further view is needed.
        choice: The policy. "unsure" looks again below `margin`. The others are controls with the
            same viewpoints: "anywhere" takes them in random order, "random" looks again with
            probability `rate`, and "always" looks from above once for every question.
        rate: The probability of another look if `choice` is "random".
    """

    looks: Annotated[int, Interval(ge=0, le=len(_VIEWPOINTS))] = 2
    margin: Annotated[float, Interval(ge=0)] = 0.2
    choice: Literal["unsure", "anywhere", "random", "always"] = "unsure"
    rate: Annotated[float, Interval(ge=0, le=1)] = 0.5

    def ask(self, observation: Observation) -> Answer:
        """Classify a view, and request another if the policy says so."""
        return self.reconsider([observation])

    def reconsider(self, seen: Sequence[Observation | None]) -> Answer:
        """Classify an object from all of its views so far.

        Scores add in quadrature, so that one clear view outweighs several occluded ones.

        Args:
            seen: The first view, then each requested one. None is a look that found no object.
        """
        all_scores = (self.compute_scores(view) for view in seen if view)
        view_scores = [scores for scores in all_scores if scores is not None]
        if not view_scores:
            return NO_ANSWER
        look_count = len(seen) - 1
        if look_count:
            total = np.linalg.norm(np.clip(view_scores, 0, None), axis=0)
        else:
            total = view_scores[0]
        answer = self._answer_from_regression(total / len(view_scores) ** 0.5)
        assert seen[0]
        return answer._replace(look_again=self._choose_viewpoint(total, look_count, seen[0].id))

    def _choose_viewpoint(self, scores: Array, look_count: int, view_id: int) -> Viewpoint | None:
        if self.choice == "random":
            needs_look = create_rng(self.seed, view_id, look_count).random() < self.rate
        elif self.choice == "always":
            needs_look = look_count == 0
        else:
            ranked = np.sort(scores)
            needs_look = len(ranked) > 1 and ranked[-1] - ranked[-2] < self.margin
        if not needs_look or look_count >= self.looks:
            return None
        if self.choice == "anywhere":
            return _VIEWPOINTS[
                create_rng(self.seed, view_id).permutation(len(_VIEWPOINTS))[look_count]
            ]
        return _VIEWPOINTS[look_count]
