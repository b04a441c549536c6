"""The shortest collision-free path, which is the reference length of SPL."""

import numpy as np
import pytest

from orec_sim.scenes.building.furnishing import generate_building
from orec_sim.scenes.building.shortest_path import compute_shortest_length


def make_rectangle(left, bottom, right, top):
    return np.array([[left, bottom], [right, bottom], [right, top], [left, top]], float)


@pytest.mark.parametrize("angle", [0, 0.3, np.pi / 8, 2])
def test_shortest_path_matches_analytic_length_at_any_angle(angle):
    rotation = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    start, goal = np.array([[-3, 0], [3, 0]]) @ rotation
    assert compute_shortest_length([], start, goal, 0.5) == pytest.approx(6)
    # A tangent to the circle around a corner, an arc, the box's side, and the mirror image.
    distance = np.hypot(2, 1)
    arc = np.arctan2(1, 2) + np.arcsin(0.5 / distance)
    expected = 2 * (np.sqrt(distance**2 - 0.5**2) + 0.5 * arc) + 2
    length = compute_shortest_length([make_rectangle(-1, -1, 1, 1) @ rotation], start, goal, 0.5)
    assert expected <= length <= expected * 1.001


def test_robot_radius_determines_passable_gaps():
    walls = [make_rectangle(0, 0.25, 0.1, 5), make_rectangle(0, -5, 0.1, -0.25)]
    start, goal = np.array([[-2, 0], [2, 0]])
    assert compute_shortest_length(walls, start, goal, 0.24) == pytest.approx(4)
    assert compute_shortest_length(walls, start, goal, 0.26) > 10
    enclosure = [make_rectangle(1, -1, 3, -0.9), make_rectangle(1, 0.9, 3, 1)]
    enclosure += [make_rectangle(1, -1, 1.1, 1), make_rectangle(2.9, -1, 3, 1)]
    assert compute_shortest_length(enclosure, start, goal, 0.2) == np.inf


@pytest.mark.parametrize(
    ("seed", "expected"), [(0, 15.5189), (1, 14.0654), (2, 12.9154), (3, 19.0268)]
)
def test_building_shortest_path_matches_geos(seed, expected):
    """The expected lengths are from Shapely's buffers and visibility, with SciPy's Dijkstra."""
    assert generate_building(seed).shortest_length == pytest.approx(expected, rel=5e-4)
