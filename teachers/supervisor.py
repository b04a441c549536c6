"""A simulated operator, who intervenes when a robot makes a mistake or raises a false alarm."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from annotated_types import Interval

from orec_sim.clouds.geometry.boxes import compute_iou
from orec_sim.contracts.detection import Example
from orec_sim.contracts.navigation import Correction, Recovery, Sighting, Teaching, World
from orec_sim.utils.seeds import derive_seed

_RECOVERIES: dict[str, Recovery] = {
    "door": "ask and wait",
    "person": "keep a distance",
    "journals": "drive over",
    "signal": "go another way",
}
_HALT_TIMEOUT_SECONDS = 2.4  # of standing before an obstacle that the robot could get past
_INITIAL_EXAMPLE_FRACTION = 0.8  # the other examples are reserved for later mistakes
_ATTEMPTS_PER_EXAMPLE = 5
_MAX_LOCAL_ATTEMPTS = 3  # to get an example in the current building
_MAX_FALSE_ALARM_OVERLAP = 0.02  # intersection over union with a true box
_Count = Annotated[int, Interval(ge=0, le=10_000)]


@dataclass
class NavigationOperator:
    """Shows a few examples after a mistake, names the recovery, and flags false alarms.

    Attributes:
        buildings: The number of buildings to learn in.
        test_buildings: The number of buildings to evaluate in.
        single_buildings: The number of test buildings for each situation alone, and for none.
        examples: The maximum number of examples of each situation.
        seed: Seeds the examples.
    """

    buildings: _Count = 40
    test_buildings: Annotated[int, Interval(ge=1, le=10_000)] = 16
    single_buildings: _Count = 1
    examples: Annotated[int, Interval(ge=1, le=10)] = 10
    seed: int = 0

    def __post_init__(self) -> None:
        self._example_counts: Counter[str] = Counter()
        self._halted_steps = 0

    def watch(
        self, world: World, info: Mapping[str, Any], alarms: Sequence[Sighting], is_asking: bool
    ) -> list[Teaching | Correction]:
        """Review one step of the robot.

        Args:
            world: The environment, which provides the ground truth and the examples.
            info: The environment's info for the frame in which the robot raised `alarms`.
            alarms: The situations that the robot has detected.
            is_asking: Whether the robot is asking for its way to be cleared.

        Returns:
            A correction for each false alarm, followed by a teaching if the robot made a mistake.
        """
        truth = world.sightings() if alarms else []
        feedback: list[Teaching | Correction] = [
            Correction(alarm) for alarm in alarms if _is_false_alarm(alarm, truth)
        ]
        if cause := self._detect_mistake(info, is_asking, world.chassis.step_seconds):
            examples = self._collect_examples(world, cause) if cause in _RECOVERIES else []
            recovery = _RECOVERIES[cause] if examples else None
            feedback.append(Teaching(situation=cause, recovery=recovery, examples=examples))
        return feedback

    def _detect_mistake(self, info: Mapping[str, Any], is_asking: bool, step_seconds: float) -> str:
        """Return the situation or the ending that shows a mistake, or an empty string."""
        is_halted = info["stopped_before"] and not is_asking
        self._halted_steps = self._halted_steps + 1 if is_halted else 0
        if self._halted_steps == round(_HALT_TIMEOUT_SECONDS / step_seconds):
            return str(info["stopped_before"])
        failure = "" if info["ending"] == "goal" else info["ending"]
        return str(info["violation"] or info["collision"] or failure)

    def _collect_examples(self, world: World, situation: str) -> list[Example]:
        """Collect the nearest instance and, the first time, further ones in other buildings."""
        shown_count = self._example_counts[situation]
        requested = 1 if shown_count else max(round(_INITIAL_EXAMPLE_FRACTION * self.examples), 1)
        requested = min(requested, self.examples - shown_count)
        examples: list[Example] = []
        for attempt in range(_ATTEMPTS_PER_EXAMPLE * requested):
            seed = derive_seed(self.seed, situation, shown_count, attempt)
            elsewhere = bool(examples) or attempt >= _MAX_LOCAL_ATTEMPTS
            frame_examples = world.examples(situation, seed, elsewhere=elsewhere)
            if len(examples) + len(frame_examples) <= requested:
                examples += frame_examples
            if len(examples) == requested:
                break
        self._example_counts[situation] += len(examples)
        return examples


def _is_false_alarm(alarm: Sighting, truth: Sequence[Sighting]) -> bool:
    true_boxes = np.array([box for situation, box in truth if situation == alarm.situation])
    return not (compute_iou(alarm.box, true_boxes) > _MAX_FALSE_ALARM_OVERLAP).any()
