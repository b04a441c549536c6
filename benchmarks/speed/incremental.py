"""Speed of the incremental protocol on precomputed feature vectors."""

import numpy as np
from sklearn.neighbors import KNeighborsClassifier

import orec_sim
from benchmarks.common import create_temp_directory, format_speedup, time_call, time_command

_CATEGORY_COUNT = 100
_WAYS = 10  # categories per step
_ORDERING_COUNT = 10


def create_vector_file(vector_count, dimension):
    """Write labelled vectors from Gaussian clusters to an .npz file, and return its path."""
    rng = np.random.default_rng(0)
    labels = np.arange(vector_count) % _CATEGORY_COUNT
    features = rng.normal(size=(_CATEGORY_COUNT, dimension))[labels]
    features = features + 0.16 * dimension**0.5 * rng.normal(size=features.shape)
    file = create_temp_directory() / "vectors.npz"
    np.savez(file, features=features.astype(np.float32), labels=labels)
    return file


def _run_sklearn_baseline(file, shots):
    """Run the protocol in scikit-learn, recording only each step's accuracy.

    The vectors are normalized so that it can use its fastest search.
    """
    arrays = np.load(file)
    features = arrays["features"]
    labels = arrays["labels"]
    features /= np.linalg.norm(features, axis=1, keepdims=True)
    accuracies = []
    for ordering in range(_ORDERING_COUNT):
        rng = np.random.default_rng(ordering)
        train = []
        test = []
        for step in rng.permutation(_CATEGORY_COUNT).reshape(-1, _WAYS):
            for category in step:
                views = rng.permutation(np.flatnonzero(labels == category))
                test += list(views[: len(views) // 5])
                train += list(views[len(views) // 5 :][:shots])
            agent = KNeighborsClassifier(1, algorithm="brute").fit(features[train], labels[train])
            accuracies.append(agent.score(features[test], labels[test]))
    return np.mean(accuracies)


def measure_speed():
    """Compare the time of ten orderings with that of a plain scikit-learn loop."""
    yield "Vectors", "Shots", "scikit-learn, s", "Ours, s", "Ratio", "The whole command, s"
    for vector_count, dimension, shots in (
        (10_000, 512, None),
        (10_000, 64, None),
        (10_000, 512, 5),
    ):
        file = create_vector_file(vector_count, dimension)
        teacher = f"incremental:ways={_WAYS},shots={shots}"
        settings = {"data": file, "agent": "knn", "teacher": teacher, "quiet": True, "workers": 0}
        orec_sim.run(**settings, orderings=1, out=create_temp_directory())
        baseline_seconds = time_call(
            lambda file=file, shots=shots: _run_sklearn_baseline(file, shots), 2
        )
        api_seconds = time_call(
            lambda settings=settings: orec_sim.run(**settings, out=create_temp_directory()), 2
        )
        flags = ("--data", file, "--agent", "knn", "--teacher", teacher)
        cli_seconds = time_command("run", *flags, "--out", create_temp_directory())
        yield (
            f"{vector_count:,} × {dimension}",
            shots or "all",
            f"{baseline_seconds:.1f}",
            f"{api_seconds:.1f}",
            format_speedup(api_seconds, baseline_seconds),
            f"{cli_seconds:.1f}",
        )


TABLES = {"speed": measure_speed}
