"""Speed and accuracy of the hand-crafted descriptors."""

from functools import partial

import numpy as np

import orec_sim
from benchmarks.common import (
    DATA_DIRECTORY,
    create_temp_directory,
    format_speedup,
    list_cloud_files,
    run_pcl,
    time_call,
)
from orec_sim.registry.lookup import resolve_component

_ROUND_COUNT = 5


def measure_speed():
    """Compare each descriptor's time per view with PCL's, as the best of alternating rounds."""
    yield "Data", "Descriptor", "PCL, ms", "Ours, ms", "Ratio of medians", "Ratio of totals"
    kinect_files = (
        *DATA_DIRECTORY.glob("washington/pcd/*.pcd"),
        *DATA_DIRECTORY.glob("real-objects/*.pcd"),
    )
    for name, files in (
        ("Kinect views", tuple(sorted(kinect_files))),
        ("kitchen", tuple(list_cloud_files("kitchen")[::6])),
        ("restaurant-sim", tuple(list_cloud_files("restaurant-sim")[::10])),
    ):
        views = [orec_sim.read_view(file, raw=True) for file in files]
        for feature in ("vfh", "grsd", "esf"):
            descriptor = resolve_component("features", feature).build()
            rounds = [
                (
                    list(run_pcl(feature, files).values()),
                    [time_call(partial(descriptor.describe, view)) for view in views],
                )
                for _ in range(_ROUND_COUNT)
            ]
            pcl_durations, durations = np.min(rounds, axis=0)
            medians = np.median(pcl_durations), np.median(durations)
            ratios = (
                format_speedup(*medians[::-1]),
                format_speedup(durations.sum(), pcl_durations.sum()),
            )
            yield name, feature, *(f"{1000 * m:.3g}" for m in medians), *ratios


def measure_size_scaling():
    """Time each descriptor on an ellipsoid with increasing point counts."""
    point_counts = (5_000, 50_000, 500_000)
    yield "Descriptor", *(f"{count:,} points, ms" for count in point_counts)
    directions = np.random.default_rng(0).normal(size=(point_counts[-1], 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    semi_axes = np.array([0.12, 0.08, 0.05])
    points = directions * semi_axes + [0, 0, 1]
    for feature in ("good", "esf", "vfh", "grsd", "pairs"):
        yield (
            feature,
            *(
                f"{1000 * time_call(partial(orec_sim.describe, points[:n], feature), 3):.3g}"
                for n in point_counts
            ),
        )


def measure_accuracy():
    """Measure each descriptor's cross-validated 1-NN accuracy, averaged over five seeds."""
    features = ["good", "esf", "vfh", "grsd"]
    cache = create_temp_directory()
    yield "Data", *features, "good with KL"
    for name in ("kitchen", "restaurant-sim"):
        settings = {
            "data": DATA_DIRECTORY / name,
            "features": features,
            "distance": ["chiSquared", "KL"],
            "cache": cache,
        }
        runs = [
            orec_sim.crossval(
                **settings, seed=seed, workers=0, out=create_temp_directory(), quiet=True
            )
            for seed in range(5)
        ]
        mean_accuracy = (
            sum(r.summary.set_index(["distance", "features"])["instance_accuracy"] for r in runs)
            / 5
        )
        yield (
            name,
            *(
                f"{a:.3f}"
                for a in (*mean_accuracy["chiSquared"][features], mean_accuracy["KL", "good"])
            ),
        )


TABLES = {"speed": measure_speed, "size": measure_size_scaling, "accuracy": measure_accuracy}
