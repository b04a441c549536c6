"""Resting poses, against geometry and against PyBullet."""

import numpy as np
import pytest
from scipy.spatial import Delaunay

from orec_sim import Simulator
from orec_sim.clouds.geometry.transforms import pose_from_quaternion, transform_points
from orec_sim.scenes.simulation.bodies import compute_placement, sample_orientation
from orec_sim.scenes.simulation.resting import compute_resting_pose


@pytest.fixture(scope="module")
def sim():
    with Simulator("none", hollow=False) as simulator:
        yield simulator


def sample_rotation(rng):
    return pose_from_quaternion((0, 0, 0), rng.normal(size=4))


def test_the_centre_of_mass_rests_above_the_contacts(sim):
    rng = np.random.default_rng(0)
    for category in sim.categories:
        model = sim.model(category, 1)
        pose = compute_resting_pose(model, sample_rotation(rng), 0.1, 0.2)
        hull = transform_points(pose, model.hull_vertices)
        contacts = hull[hull[:, 2] < hull[:, 2].min() + 1e-6, :2]
        centre = transform_points(pose, model.centre_of_mass)[:2]
        assert Delaunay(contacts).find_simplex(centre, tol=1e-3) >= 0, category
        assert transform_points(pose, model.vertices)[:, 2].min() == pytest.approx(0, abs=1e-6)


def test_most_objects_rest_at_the_height_that_pybullet_finds(sim):
    rng = np.random.default_rng(1)
    height_errors = []
    for category in sim.categories:
        model = sim.model(category, 1)
        for orientation in (sample_rotation(rng), sample_orientation(model, rng, upright=True)):
            sim.reset()
            dropped = sim.place(model, compute_placement(model, orientation, 0, 0, 0.006))
            sim.settle()
            difference = compute_resting_pose(model, orientation, 0, 0) - dropped.pose
            height_errors.append(transform_points(difference, model.centre_of_mass)[2])
    assert np.mean(np.abs(height_errors) < 0.004) > 0.9
