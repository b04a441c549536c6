"""Estimation of the up direction in a view of one object, for display."""

import numpy as np

from orec_sim.clouds.geometry.cloud_statistics import subsample_points
from orec_sim.clouds.geometry.planes import fit_dominant_plane
from orec_sim.contracts import Array, View

_CANDIDATE_PITCHES = np.radians(np.arange(0, 81, 2.5))  # of the camera, below the horizon
_PITCH_PRIOR_MEAN = np.radians(40)
_PITCH_PRIOR_SIGMA = np.radians(30)
_NEIGHBOR_COUNT = 24
_TABLE_RING_WIDTH = 0.08  # metres
_MIN_TABLE_POINTS = 51


def estimate_up_from_table(view: View, frame: View) -> Array:
    """Return the (3,) normal of the table that surrounds the object `view` in `frame`.

    If too little of the table is visible, the direction is estimated from `view` alone.
    """
    centroid = view.points.mean(axis=0)
    radius = np.linalg.norm(view.points - centroid, axis=1).max()
    distances = np.linalg.norm(frame.points - centroid, axis=1)
    table_points = frame.points[(distances > radius) & (distances < radius + _TABLE_RING_WIDTH)]
    if len(table_points) < _MIN_TABLE_POINTS:
        return estimate_up_direction(view)
    return fit_dominant_plane(table_points, view.sensor_pose[:3, 3]).normal


def estimate_up_direction(view: View) -> Array:
    """Estimate the (3,) up direction from an object's points.

    In world coordinates it is z. In camera coordinates, the camera is assumed to have no roll, and
    its pitch is the one at which the most surface is vertical or horizontal.
    """
    if np.abs(view.sensor_pose[:3, 3] + view.origin).max() > 1e-3:
        return np.array([0.0, 0.0, 1.0])
    down, forward = view.sensor_pose[:3, 1:3].T
    pitches = _CANDIDATE_PITCHES
    candidates = -np.outer(np.cos(pitches), down) - np.outer(np.sin(pitches), forward)
    squared_cosines = np.square(_sample_normals(view.points) @ candidates.T)
    alignment = np.exp(-np.minimum(squared_cosines, 1 - squared_cosines) / 0.03).mean(axis=0)
    prior = np.exp(-0.5 * np.square((pitches - _PITCH_PRIOR_MEAN) / _PITCH_PRIOR_SIGMA))
    return candidates[((alignment + 0.3) * prior**0.5).argmax()]


def _sample_normals(points: Array) -> Array:
    sample = subsample_points(points, 1200).astype(float)
    squared_distances = np.square(subsample_points(sample, 300)[:, None] - sample).sum(axis=2)
    patches = sample[squared_distances.argsort(axis=1)[:, :_NEIGHBOR_COUNT]]
    patches -= patches.mean(axis=1, keepdims=True)
    return np.linalg.eigh(patches.transpose(0, 2, 1) @ patches)[1][..., 0]
