"""Wall times of whole studies."""

import numpy as np

from benchmarks.common import (
    DATA_DIRECTORY,
    create_temp_directory,
    format_speedup,
    list_cloud_files,
    time_command,
    time_pcl,
)
from orec_sim.utils.io.csv_files import read_table
from orec_sim.utils.machine import count_usable_cores


def _list_presented_views(results):
    """List every view taught or asked about. A correction reuses its question's features."""
    events = (read_table(file) for file in (results / "events").glob("*.csv"))
    return [view for table in events for view in table["view"][table["action"] != "correct"]]


def _time_uncached(*arguments):
    """Run a command with an empty cache. Return its seconds and its output directory."""
    output_directory = create_temp_directory()
    cache = create_temp_directory()
    return time_command(*arguments, "--cache", cache, "--out", output_directory), output_directory


def _estimate_pcl_seconds(descriptor, files, view_count, search_mode="unsorted"):
    """Return PCL's mean time over a sample of `files`, multiplied by `view_count`."""
    sample = np.random.default_rng(0).choice(files, min(len(files), 120), replace=False)
    return view_count * np.mean(
        list(time_pcl(descriptor, tuple(map(str, sample)), search_mode).values())
    )


def compare_with_pcl():
    """Compare whole studies with the estimated time that PCL needs to describe their views."""
    yield "Study", "Ours, s", "The course's way, s", "Ratio", "PCL at its best, s", "Ratio"
    data = DATA_DIRECTORY / "restaurant-sim"
    render_directory = create_temp_directory()
    # Compile the kernels before timing.
    _time_uncached("crossval", "descriptors", "--data", DATA_DIRECTORY / "kitchen", "-k", 1)
    time_command("render", "--views", 60, "--out", render_directory)
    for name, directory in (("restaurant-sim", data), ("51 × 60 rendered views", render_directory)):
        elapsed, output_directory = min(
            _time_uncached("run", "--data", directory, "--features", "vfh") for _ in range(2)
        )
        presented = [directory / view for view in _list_presented_views(output_directory)]
        course_seconds = _estimate_pcl_seconds("vfh", presented, len(presented), "sorted")
        optimal_seconds = (
            _estimate_pcl_seconds("vfh", presented, len(set(presented))) / count_usable_cores()
        )
        yield (
            f"10 orderings of {name}, VFH",
            f"{elapsed:.1f}",
            *_format_baselines(elapsed, course_seconds, optimal_seconds),
        )

    elapsed, _ = _time_uncached("crossval", "descriptors", "--data", data)
    files = list_cloud_files("restaurant-sim")
    serial_seconds = sum(
        _estimate_pcl_seconds(name, files, len(files)) for name in ("esf", "vfh", "grsd")
    )
    cells = _format_baselines(elapsed, serial_seconds / count_usable_cores())
    yield "280 configurations on restaurant-sim", f"{elapsed:.1f}", "", "", *cells


def _format_baselines(elapsed, *baseline_durations):
    return [
        cell
        for duration in baseline_durations
        for cell in (f"{duration:.0f}", format_speedup(elapsed, duration))
    ]


def compare_worker_settings():
    """Compare the default choice of workers with `--workers 0` and `--workers all`."""
    yield "Study", "By default, s", "`--workers 0`, s", "`--workers all`, s", "Default against 0"
    recorded = ("--data", DATA_DIRECTORY / "restaurant-sim", "--features", "vfh")
    for name, settings in (
        ("restaurant-sim, VFH, 10 orderings", recorded),
        ("The same, 200 orderings", (*recorded, "--orderings", 200)),
        ("The same, 1,000 orderings", (*recorded, "--orderings", 1000)),
        ("The catalogue, 2 orderings", ("--orderings", 2)),
    ):
        worker_flags = ((), ("--workers", 0), ("--workers", "all"))
        durations = [_time_uncached("run", *settings, *flags)[0] for flags in worker_flags]
        yield (
            name,
            *(f"{duration:.1f}" for duration in durations),
            f"{durations[0] / durations[1]:.2f}×",
        )


def time_demo():
    """Time the demo with an empty cache and then with a full one."""
    yield "Command", "From an empty cache, s", "Again, s"
    arguments = ("run", "demo", "--cache", create_temp_directory())
    yield (
        "`orec-sim run demo`",
        *(f"{time_command(*arguments, '--out', create_temp_directory()):.0f}" for _ in range(2)),
    )


TABLES = {
    "against_pcl": compare_with_pcl,
    "default_placement": compare_worker_settings,
    "demo": time_demo,
}
