"""A robot that learns from a supervisor to detect situations, and which recovery each needs."""

from collections.abc import Iterator, Sequence
from typing import Any, get_args

import cv2
import numpy as np

from orec_sim.contracts import Array
from orec_sim.contracts.detection import Example
from orec_sim.contracts.navigation import Chassis, Recovery, Senses, Sighting
from orec_sim.utils.names import match_name
from orec_sim.utils.seeds import derive_seed

from ..detector.cascade import Cascade
from .camera_robot import CameraRobot
from .cost_map import LOW_OBSTACLE_HEIGHT, to_map_frame
from .landmarks import Landmark, LandmarkTracker, locate_box
from .laser_robot import BLOCKED_COST, Blockage

_MAX_STAGES = 4  # each stage includes its predecessor's hard negatives, so that one can be dropped
_TRACKING_TIMEOUT = 6  # steps without a laser return
# The radius in metres around a landmark within which each recovery applies.
_ASK_RADIUS = 1.5
_KEEP_OUT_RADIUS = 1.05
_DRIVE_OVER_RADIUS = 0.85
_CLOSURE_RADIUS = 0.7
# Other lengths in metres.
_MAX_DETECTION_RANGE = 3.5
_MIN_RELIABLE_RANGE = 1.1
_MAX_RELIABLE_RANGE = 2.3
_MAX_DOORWAY_DISTANCE = 0.35
_TRACKING_RADIUS = 0.4  # within which laser returns are associated with a moving landmark
# Costs per cell.
_PASSABLE_COST = 3
_DOORWAY_BLOCKAGE_COST = 9
_KEEP_OUT_COST = 12
_CLOSED_DOORWAY_COST = 2000


class LearningRobot(CameraRobot):
    """The camera robot, with a cascade and a recovery for each situation that it was taught."""

    _max_retries = 2  # a second attempt may detect what the first missed

    def __init__(self, seed: int = 0) -> None:
        self._seed = seed
        self.cascades: dict[str, Cascade] = {}
        self.recoveries: dict[str, Recovery] = {}

    def begin(self, chassis: Chassis) -> None:
        """Reset the planner and the landmarks for a new episode. The cascades persist."""
        super().begin(chassis)
        self._tracker = LandmarkTracker()
        self._alarm_landmarks: list[Landmark] = []
        self.recovery: Recovery | None = None

    @property
    def alarms(self) -> list[Sighting]:
        """The confirmed detections in the latest frame."""
        return [
            Sighting(situation=landmark.situation, box=landmark.detections[-1][1])
            for landmark in self._alarm_landmarks
        ]

    def learn(self, situation: str, recovery: str, examples: Sequence[Example]) -> None:
        """Train or extend the cascade of `situation` with `examples`, and assign its recovery."""
        self.recoveries[situation] = match_name(recovery, get_args(Recovery), "recovery")  # type: ignore[assignment]
        if situation in self.cascades:
            self.cascades[situation].add_examples(examples)
        else:
            cascade = self._create_cascade(situation)
            cascade.train(examples)
            self.cascades[situation] = cascade
        if hasattr(self, "_map"):  # Abandoned blockages may now be passable.
            self._reset_path()
            self._failed_attempts[:] = 0

    def correct(self, false_alarm: Sighting) -> None:
        """Add a stage that rejects `false_alarm`, one of `alarms`, and drop its landmark."""
        for landmark in self._alarm_landmarks:
            if landmark.detections[-1][1] is false_alarm.box:
                cascade = self.cascades[landmark.situation]
                cascade.add_stage(landmark.detections)
                del cascade.stages[_MAX_STAGES - 1 : -1]
                self._tracker.landmarks.remove(landmark)

    def state(self) -> dict[str, Any]:
        """Return the cascades and the recoveries, for `restore`."""
        cascades = {situation: cascade.state() for situation, cascade in self.cascades.items()}
        return {"cascades": cascades, "recoveries": self.recoveries}

    def restore(self, state: dict[str, Any]) -> None:
        """Load the cascades and the recoveries that `state` returned."""
        self.cascades = {name: self._create_cascade(name) for name in state["cascades"]}
        self.recoveries = dict(state["recoveries"])
        for situation, cascade in self.cascades.items():
            cascade.restore(state["cascades"][situation])

    def _update_map(self, senses: Senses) -> None:
        super()._update_map(senses)
        self._alarm_landmarks = []
        self.recovery = None
        self._laser_ranges = senses["laser"]
        self._track_moving_landmarks()
        for situation, cascade in self.cascades.items():
            for box in cascade.detect(self._frame).boxes:
                self._add_detection(situation, box)
        self._tracker.prune_landmarks(self._step_count, self._is_reliably_visible)
        self._keep_out_mask, self._closed_mask = np.zeros((2, *senses["plan"].shape), bool)
        for landmark in self._select_landmarks("keep a distance", activation_radius=1.8):
            self._keep_out_mask |= self._map.create_disk_mask(landmark.position, _KEEP_OUT_RADIUS)
        doorway_labels = self._map.doorway_labels
        for landmark in self._select_landmarks("go another way"):
            labels = doorway_labels[self._map.create_disk_mask(landmark.position, _CLOSURE_RADIUS)]
            if labels.any():
                self._closed_mask |= doorway_labels == np.bincount(labels, labels > 0).argmax()
            if landmark in self._alarm_landmarks:
                self.recovery = "go another way"

    def _compute_obstacle_mask(self) -> Array:
        mask = super()._compute_obstacle_mask()
        for landmark in self._select_landmarks("drive over", activation_radius=_DRIVE_OVER_RADIUS):
            if not landmark.is_certain:
                continue  # A false positive here would cause a collision.
            votes = landmark.cell_votes
            assert votes is not None
            is_near = self._map.create_disk_mask(landmark.position, _DRIVE_OVER_RADIUS)
            is_low = self._map.obstacle_heights < LOW_OBSTACLE_HEIGHT
            is_member = cv2.dilate((votes > 0).view(np.uint8), np.ones((5, 5), np.uint8)) > 0
            mask &= ~(is_near & is_low & is_member & (votes >= 0))
        return mask

    def _compute_blockage_costs(self) -> Array | float:
        if set(self.recoveries.values()) <= {"go another way"}:
            return BLOCKED_COST
        # A blocked doorway may turn out, at close range, to be a situation with a recovery.
        costs = np.where(self._map.doorway_distances < 0.75, _DOORWAY_BLOCKAGE_COST, BLOCKED_COST)
        for landmark in self._select_landmarks("ask and wait"):
            is_near = self._map.create_disk_mask(landmark.position, _ASK_RADIUS)
            costs[is_near & (costs < BLOCKED_COST)] = _PASSABLE_COST
        return costs

    def _compute_extra_costs(self) -> Array | float:
        closure_costs = self._closed_mask * (1 + 8 * self._failed_attempts) * _CLOSED_DOORWAY_COST
        return self._keep_out_mask * np.float32(_KEEP_OUT_COST) + closure_costs

    def _find_blockage(self, waypoints: Array) -> Blockage | None:
        is_closed = self._closed_mask[self._map.to_cells(waypoints)]
        is_forbidden = is_closed.copy()
        for landmark in self._select_landmarks("keep a distance"):  # Moving away is always allowed.
            radius = min(_KEEP_OUT_RADIUS - 0.1, self._compute_distance(landmark.position) - 0.02)
            is_forbidden |= np.linalg.norm(waypoints - landmark.position, axis=1) < radius
        if not is_forbidden.any():
            return super()._find_blockage(waypoints)
        index = is_forbidden.argmax()
        # The robot stops far from a closed doorway, so that its signal stays in view.
        return super()._find_blockage(waypoints[:index]) or Blockage(
            position=waypoints[index], stop_distance=1.6 if is_closed[index] else 0.65
        )

    def _should_ask(self, position: Array) -> bool:
        for landmark in self._find_askable_landmarks(position):
            self.recovery = self.recoveries[landmark.situation]
            return True
        return False

    def _handle_wait_timeout(self, position: Array) -> None:
        """Dismiss "keep a distance" landmarks that did not move when asked: they are not people."""
        stationary = [
            landmark
            for landmark in self._find_askable_landmarks(position)
            if self.recoveries[landmark.situation] == "keep a distance"
        ]
        for landmark in stationary:
            landmark.is_dismissed = True
        if not stationary:
            super()._handle_wait_timeout(position)

    def _find_askable_landmarks(self, position: Array) -> Iterator[Landmark]:
        for recovery in ("ask and wait", "keep a distance"):
            for landmark in self._select_landmarks(recovery):
                if np.linalg.norm(landmark.position - position) < _ASK_RADIUS:
                    yield landmark

    def _select_landmarks(
        self, recovery: Recovery, activation_radius: float = 0
    ) -> Iterator[Landmark]:
        """Yield the confirmed landmarks that need `recovery`.

        A landmark within `activation_radius` metres also makes it the robot's current recovery.
        """
        for landmark in self._tracker.landmarks:
            is_active = landmark.is_confirmed and not landmark.is_dismissed
            if is_active and self.recoveries[landmark.situation] == recovery:
                if self._compute_distance(landmark.position) < activation_radius:
                    self.recovery = recovery
                yield landmark

    def _add_detection(self, situation: str, box: Array) -> None:
        width = self.chassis.camera.width
        is_truncated = (box[0] <= 0 or box[2] >= width) and box[2] - box[0] < width / 4
        offset = None if is_truncated else locate_box(self._frame, box)
        if offset is None or not offset[0] < _MAX_DETECTION_RANGE:
            return
        position = to_map_frame(self._pose, offset)
        recovery = self.recoveries[situation]
        doorway_distance = self._map.doorway_distances[self._map.to_cells(position)]
        if (
            recovery in ("ask and wait", "go another way")
            and doorway_distance > _MAX_DOORWAY_DISTANCE
        ):
            return  # These recoveries apply only to doorways.
        detection = (self._frame, box)
        landmark = self._tracker.add_detection(situation, position, detection, self._step_count)
        if landmark.is_confirmed and landmark not in self._alarm_landmarks:
            self._alarm_landmarks.append(landmark)
        if recovery == "drive over":
            self._update_cell_votes(landmark, box)

    def _update_cell_votes(self, landmark: Landmark, box: Array) -> None:
        """Vote on which obstacle cells belong to `landmark`, to exclude adjacent obstacles."""
        camera = self.chassis.camera
        pitch = self.chassis.camera_pitch
        ahead, left, _ = self._obstacle_points.T
        depths = ahead * np.cos(pitch) + self.chassis.camera_height * np.sin(pitch)
        columns = camera.cx - camera.fx * left / depths
        margin = 0.15 * (box[2] - box[0])
        is_in_box = (columns > box[0] - margin) & (columns < box[2] + margin)
        if landmark.cell_votes is None:
            landmark.cell_votes = np.zeros(self._map.obstacle_heights.shape, int)
        cells = self._map.to_cells(to_map_frame(self._pose, self._obstacle_points))
        landmark.cell_votes[cells] += np.where(is_in_box, 1, -1)

    def _track_moving_landmarks(self) -> None:
        """Track people with the laser, since they walk out of the camera's field of view."""
        for landmark in list(self._select_landmarks("keep a distance")):
            distances = np.linalg.norm(self._scan_points - landmark.position, axis=1)
            associated_points = self._scan_points[distances < _TRACKING_RADIUS]
            is_timed_out = self._step_count - landmark.last_seen_step > _TRACKING_TIMEOUT
            if len(associated_points):
                landmark.position = associated_points.mean(axis=0)
                landmark.last_seen_step = self._step_count
            elif is_timed_out and self._has_line_of_sight(landmark.position):
                self._tracker.landmarks.remove(landmark)

    def _has_line_of_sight(self, position: Array) -> bool:
        angle_errors = np.abs(self.chassis.laser_angles - self._compute_bearing(position))
        beam = angle_errors.argmin()
        free_range = self._laser_ranges[beam] + _TRACKING_RADIUS
        return bool(angle_errors[beam] < 0.1 and free_range > self._compute_distance(position))

    def _is_reliably_visible(self, position: Array) -> bool:
        camera = self.chassis.camera
        half_field_of_view = np.arctan(camera.width / 2 / camera.fx)
        return bool(
            abs(self._compute_bearing(position)) < 0.8 * half_field_of_view
            and _MIN_RELIABLE_RANGE < self._compute_distance(position) < _MAX_RELIABLE_RANGE
            and self._has_line_of_sight(position)
        )

    def _create_cascade(self, situation: str) -> Cascade:
        return Cascade(vectors="depth", seed=derive_seed(self._seed, situation))
