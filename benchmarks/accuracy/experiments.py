"""Results of the built-in experiments."""

import functools

import numpy as np

import orec_sim
from benchmarks.common import create_temp_directory
from orec_sim.checkpoints.saved_detector import SavedDetector
from orec_sim.contracts import ViewKey
from orec_sim.registry.lookup import resolve_component
from orec_sim.reporting.analysis.names import group_by_short_name
from orec_sim.reporting.plots.stages import create_stages_table
from orec_sim.results.tables import format_mean_and_deviation
from orec_sim.scenes.simulated import Clutter
from orec_sim.studies.cascade.run import evaluate_detector
from orec_sim.utils.io.csv_files import read_table


def _summarize_experiment(name, decimals_by_column):
    """Run an experiment, and yield each configuration's means and standard deviations."""
    runs = group_by_short_name(
        orec_sim.run(name, out=create_temp_directory(), quiet=True).get_summary_with_directories()
    )
    yield "Configuration", *decimals_by_column
    for label, configuration_runs in runs.items():
        yield (
            label,
            *(
                format_mean_and_deviation(configuration_runs[column], decimals)
                for column, decimals in decimals_by_column.items()
            ),
        )


def run_hard_experiment():
    """Summarize the `hard` experiment."""
    return _summarize_experiment("hard", {"gca": 3, "quiz": 3, "nlc": 1})


def run_fleet_experiment():
    """Summarize the `fleet` experiment."""
    return _summarize_experiment("fleet", {"corrections": 1, "gca": 3, "bytes_sent": 0})


def run_active_experiment():
    """Summarize the `active` experiment."""
    return _summarize_experiment("active", {"gca": 3, "corrections": 1, "views_per_question": 2})


def run_noisy_experiment():
    """Summarize the `noisy` experiment."""
    return _summarize_experiment("noisy", {"gca": 3, "nlc": 1})


def run_context_experiment():
    """Summarize the `context-change` experiment."""
    return _summarize_experiment(
        "context-change", {"first_context": 1, "second_context": 1, "retention": 3}
    )


@functools.cache
def _run_cascade_study():
    """Run the `cascade` experiment once, and return its results directory."""
    return orec_sim.run("cascade", out=create_temp_directory(), quiet=True).folder


def run_cascade_experiment():
    """Summarize each stage of the `cascade` experiment."""
    runs = [run for _, run in read_table(_run_cascade_study() / "stages.csv").groupby("run")]
    table = create_stages_table({"cascade": runs})
    return [table.header, *table.rows]


def compare_window_searches():
    """Evaluate each window type, trained as in `cascade`, on the same frames of another seed."""
    hog_results = orec_sim.run(
        "cascade", agent="cascade:vectors=hog", orderings=4, out=create_temp_directory()
    )
    scene = Clutter(others=6, seed=1)
    operator = resolve_component("operators", "operator").build()
    test_frames = [scene.snapshot(ViewKey("mug", n)) for n in range(40)]
    yield "Windows", "Search", "Recall", "False positives per frame", "ms per frame", "Memory, MB"
    for windows, directory, use_regions in (
        ("hog", hog_results.folder, False),
        ("hog", hog_results.folder, True),
        ("depth", _run_cascade_study(), True),
    ):
        rows = []
        for file in sorted(directory.glob("memories/*"))[:4]:
            detector = SavedDetector.load(file).cascade
            detector.regions = use_regions
            detector.detect(test_frames[-1][0])
            rows.append(
                [
                    *evaluate_detector(detector, operator, test_frames, None),
                    file.stat().st_size / 1e6,
                ]
            )
        recall, false_positives, _, elapsed, megabytes = np.mean(rows, axis=0)
        search = "narrowed by depth" if use_regions else "whole frame, every scale"
        yield (
            windows,
            search,
            f"{recall:.2f}",
            f"{false_positives:.2f}",
            f"{1000 * elapsed:.1f}",
            f"{megabytes:.1f}",
        )


TABLES = {
    "hard": run_hard_experiment,
    "fleet": run_fleet_experiment,
    "active": run_active_experiment,
    "noisy": run_noisy_experiment,
    "contexts": run_context_experiment,
    "cascade": run_cascade_experiment,
    "regions": compare_window_searches,
}
