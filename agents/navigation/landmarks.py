"""Tracking of detections over frames, as landmarks with a position on the map."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from orec_sim.contracts import Array
from orec_sim.contracts.detection import Example, Frame

_ASSOCIATION_RADIUS = 0.5  # metres
_UNCONFIRMED_TIMEOUT = 4  # steps without a detection
_MAX_STORED_DETECTIONS = 4
# Scores, in detections.
_CONFIRMED_SCORE = 3
_CERTAIN_SCORE = 8
_MAX_SCORE = 12
_MISS_PENALTY = 0.5


@dataclass(eq=False)
class Landmark:
    """One tracked instance of a situation."""

    situation: str
    position: Array  # (2,) metres
    last_seen_step: int
    score: float = 0.0  # the detection count, minus a penalty for each missed detection
    is_confirmed: bool = False
    is_certain: bool = False
    is_dismissed: bool = False  # its recovery was tried and failed
    detections: list[Example] = field(default_factory=list)  # the most recent, oldest first
    cell_votes: Array | None = None  # per map cell: observations inside its box minus those outside


class LandmarkTracker:
    """Associates detections with landmarks, and drops the landmarks that lose support."""

    def __init__(self) -> None:
        self.landmarks: list[Landmark] = []

    def add_detection(
        self, situation: str, position: Array, detection: Example, step: int
    ) -> Landmark:
        """Update and return the nearest landmark of `situation`, or a new one if none is near.

        A landmark counts at most one detection per frame.
        """

        def compute_distance(landmark: Landmark) -> float:
            return float(np.linalg.norm(landmark.position - position))

        candidates = [landmark for landmark in self.landmarks if landmark.situation == situation]
        landmark = min(candidates, key=compute_distance, default=None)
        if landmark is None or compute_distance(landmark) > _ASSOCIATION_RADIUS:
            landmark = Landmark(situation=situation, position=position, last_seen_step=step)
            self.landmarks.append(landmark)
        if not landmark.detections or landmark.detections[-1][0] is not detection[0]:
            landmark.position = (landmark.position + position) / 2
            landmark.last_seen_step = step
            landmark.detections = [*landmark.detections, detection][-_MAX_STORED_DETECTIONS:]
            landmark.score = min(landmark.score + 1, _MAX_SCORE)
            landmark.is_confirmed |= landmark.score >= _CONFIRMED_SCORE
            landmark.is_certain |= landmark.score >= _CERTAIN_SCORE
        return landmark

    def prune_landmarks(self, step: int, is_visible: Callable[[Array], bool]) -> None:
        """Penalize visible landmarks missed at `step`, and drop the stale and unsupported ones."""
        for landmark in self.landmarks:
            if landmark.last_seen_step < step and is_visible(landmark.position):
                landmark.score -= _MISS_PENALTY
        self.landmarks = [
            landmark
            for landmark in self.landmarks
            if landmark.score > 0
            and (landmark.is_confirmed or step - landmark.last_seen_step <= _UNCONFIRMED_TIMEOUT)
        ]


def locate_box(frame: Frame, box: Array) -> Array | None:
    """Locate the near side of the object in `box`.

    Returns:
        (2,) metres ahead of the camera and to its left, or None if the box's center has no depth.
    """
    assert frame.depth is not None
    assert frame.camera is not None
    assert frame.ground is not None
    left, top = ((3 * box[:2] + box[2:]) / 4).astype(int)
    right, bottom = ((box[:2] + 3 * box[2:]) / 4).astype(int) + 1
    patch = frame.depth[top:bottom, left:right]
    depths = np.sort(patch[patch > 0])
    if not len(depths):
        return None
    column, row = (box[:2] + box[2:] - 1) / 2
    x, y, z = frame.camera.back_project(row, column, depths[len(depths) // 4])
    _, up_y, up_z = frame.ground[:3]
    return np.array([y * up_z - z * up_y, -x])
