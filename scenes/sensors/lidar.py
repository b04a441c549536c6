"""A planar laser scanner for scenes whose objects stand upright on the floor."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np

from orec_sim.contracts import Array
from orec_sim.utils.jit import kernel

from ..objects.model import Model
from ..simulation.bodies import SceneObject


class LaserScanner:
    """Measure noise-free ranges in a horizontal plane.

    Args:
        height: The z of the scan plane, in metres.
        angles: (N,) evenly spaced, increasing beam angles in radians, relative to the heading.
        max_range: The range of a beam that hits nothing, in metres.
    """

    def __init__(self, height: float, angles: Array, max_range: float) -> None:
        self._height = height
        self._angles = angles
        self._max_range = max_range
        self._cross_sections: WeakKeyDictionary[Model, Array] = WeakKeyDictionary()

    def measure_ranges(self, objects: Sequence[SceneObject], pose: Array) -> Array:
        """Return the (N,) ranges in metres, measured from the planar `pose` (x, y, heading)."""
        x, y, heading = pose
        ranges = np.full(len(self._angles), self._max_range)
        angles = self._angles + heading
        directions = np.array([np.cos(angles), np.sin(angles)])
        for scene_object in objects:
            segments = self._get_cross_section(scene_object.model)
            if len(segments):
                _intersect_segments(ranges, directions, segments, scene_object.pose, x, y)
        return ranges

    def _get_cross_section(self, model: Model) -> Array:
        """Return the (M, 2, 2) segments in which the scan plane intersects the model's faces."""
        if model not in self._cross_sections:
            starts = model.vertices[model.faces].astype(float)
            ends = np.roll(starts, 1, axis=1)
            # An intersected face has exactly two edges that cross the plane.
            is_crossing = (starts[..., 2] < self._height) != (ends[..., 2] < self._height)
            a = starts[is_crossing]
            b = ends[is_crossing]
            points = a + (b - a) * ((self._height - a[:, 2]) / (b[:, 2] - a[:, 2]))[:, None]
            self._cross_sections[model] = points[:, :2].reshape(-1, 2, 2).copy()
        return self._cross_sections[model]


@kernel
def _intersect_segments(
    ranges: Array, directions: Array, segments: Array, pose: Array, x: float, y: float
) -> None:
    """Reduce `ranges` in place where a beam from (`x`, `y`) hits a segment of a model at `pose`."""
    beam_x = directions[0]
    beam_y = directions[1]
    for segment in segments:
        start_x = pose[0, 0] * segment[0, 0] + pose[0, 1] * segment[0, 1] + pose[0, 3] - x
        start_y = pose[1, 0] * segment[0, 0] + pose[1, 1] * segment[0, 1] + pose[1, 3] - y
        dx = segment[1, 0] - segment[0, 0]
        dy = segment[1, 1] - segment[0, 1]
        edge_x = pose[0, 0] * dx + pose[0, 1] * dy
        edge_y = pose[1, 0] * dx + pose[1, 1] * dy
        for i in range(len(ranges)):
            inverse_cross = 1 / (beam_x[i] * edge_y - beam_y[i] * edge_x)
            distance = (start_x * edge_y - start_y * edge_x) * inverse_cross
            fraction = (start_x * beam_y[i] - start_y * beam_x[i]) * inverse_cross
            is_hit = (distance > 0) & (distance < ranges[i]) & (fraction >= 0) & (fraction <= 1)
            ranges[i] = distance if is_hit else ranges[i]
