"""A simulated operator, who shows a detector a few examples and then flags its false alarms."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from annotated_types import Interval

from orec_sim.clouds.geometry.boxes import compute_iou
from orec_sim.contracts import Array

_Count = Annotated[int, Interval(ge=1, le=1000)]
_NEAR_MISS_FRACTION = 0.6  # of `overlap`


@dataclass
class Operator:
    """Flags wrong detections, using the scene's ground truth.

    Attributes:
        target: The category to detect.
        positives: The number of examples that are shown at the start.
        stages: The maximum number of stages to train.
        frames: The number of frames that are watched before each further stage.
        test_frames: The number of frames to evaluate on.
        overlap: The minimum intersection over union of a correct box.
    """

    target: str = "mug"
    positives: _Count = 10
    stages: _Count = 5
    frames: _Count = 12
    test_frames: _Count = 30
    overlap: Annotated[float, Interval(gt=0, le=1)] = 0.5

    def judge(self, boxes: Array, truth: Array) -> Array:
        """Match detections to objects greedily, each object at most once.

        Args:
            boxes: (m, 4) detections in pixels, highest score first.
            truth: (n, 4) boxes of the objects.

        Returns:
            (m,) bool, whether each detection is correct.
        """
        is_correct = np.zeros(len(boxes), bool)
        for is_match in (compute_iou(boxes, truth) >= self.overlap).T:
            is_correct[np.flatnonzero(is_match & ~is_correct)[:1]] = True
        return is_correct

    def flag(self, boxes: Array, truth: Array) -> Array:
        """Return the rows of the (m, 4) `boxes` to train on as false alarms.

        A near miss of a box in the (n, 4) `truth` is excluded, since it also shows the object.
        """
        best_overlaps = compute_iou(boxes, truth).max(axis=1, initial=0)
        return boxes[best_overlaps < _NEAR_MISS_FRACTION * self.overlap]
