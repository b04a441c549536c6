"""Speed of the distance functions, compared with SciPy and scikit-learn."""

from functools import partial

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import rel_entr
from sklearn.metrics import pairwise

import orec_sim
from benchmarks.common import format_speedup, list_cloud_files, time_call
from orec_sim.features.distances import DISTANCES, SMOOTHING


def _create_row_baseline(term):
    """Return a baseline that sums `term` one query at a time, for distances in neither library."""

    def compute_distances(queries, stored):
        stored = stored + SMOOTHING
        return np.array([term(p, stored).sum(axis=1) for p in queries + SMOOTHING])

    return compute_distances


def _create_scipy_baseline(metric):
    return partial(cdist, metric=metric)


_MANHATTAN = [_create_scipy_baseline("cityblock"), pairwise.manhattan_distances]
BASELINES = {
    "euclidean": [_create_scipy_baseline("euclidean"), pairwise.euclidean_distances],
    "manhattan": _MANHATTAN,
    "chiSquared": [pairwise.additive_chi2_kernel],
    "pearson": [_create_row_baseline(lambda p, q: (p - q) ** 2 / q)],
    "neyman": [_create_row_baseline(lambda p, q: (p - q) ** 2 / p)],
    "canberra": [_create_scipy_baseline("canberra")],
    "KL": [_create_row_baseline(rel_entr)],
    "symmetricKL": [_create_row_baseline(lambda p, q: (p - q) * np.log(p / q))],
    "motyka": [_create_scipy_baseline("braycurtis"), *_MANHATTAN],
    "cosine": [_create_scipy_baseline("cosine"), pairwise.cosine_distances],
    "dice": [
        _create_scipy_baseline("sqeuclidean"),
        partial(pairwise.euclidean_distances, squared=True),
    ],
    "bhattacharyya": [
        lambda p, q: -np.log(pairwise.linear_kernel(np.sqrt(p), np.sqrt(q)).clip(1e-30))
    ],
    "gower": _MANHATTAN,
    "sorensen": [_create_scipy_baseline("braycurtis"), *_MANHATTAN],
}


def measure_speed():
    """Time each distance for one query and for 600, against its fastest baseline."""
    vectors = orec_sim.describe(list_cloud_files("restaurant-sim"), "good")
    stored = vectors[::2].copy()
    queries = vectors[1::2].copy()
    yield (
        "Distance",
        "1 × 600, µs",
        "Against the best peer",
        "600 × 600, ms",
        "Against the best peer",
    )
    for name, distance in DISTANCES.items():
        memory = distance.prepare_stored(stored)
        single_seconds = time_call(
            lambda d=distance, m=memory: d.compare_prepared(d.prepare_queries(queries[:1]), m), 30
        )
        batch_seconds = time_call(partial(distance, queries, stored), 9)
        baseline_single_seconds = min(
            time_call(partial(baseline, queries[:1], stored), 30) for baseline in BASELINES[name]
        )
        baseline_batch_seconds = min(
            time_call(partial(baseline, queries, stored), 3) for baseline in BASELINES[name]
        )
        yield (
            name,
            f"{1e6 * single_seconds:.0f}",
            format_speedup(single_seconds, baseline_single_seconds),
            f"{1000 * batch_seconds:.1f}",
            format_speedup(batch_seconds, baseline_batch_seconds),
        )


TABLES = {"speed": measure_speed}
