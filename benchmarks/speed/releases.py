"""Speed of whole commands compared with the previous release, and peak memory on large inputs."""

import itertools
import os
import sys

import numpy as np

from benchmarks.common import (
    DATA_DIRECTORY,
    PREVIOUS_RELEASE_COMMIT,
    REPOSITORY,
    build_command,
    create_temp_directory,
    install_release,
    profile_command,
    run_command,
    time_call,
)
from orec_sim import Cloud, read_view
from orec_sim.clouds.io.pcd import format_pcd

_ROUND_COUNT = 3
_SMALL_STUDY = ("--views", 20, "--orderings", 1)


def _time_study(environment, *flags, cache=None):
    """Return the seconds of `orec-sim run` with `flags`, by default from an empty cache."""
    paths = ("--cache", cache or create_temp_directory(), "--out", create_temp_directory())
    return time_call(lambda: run_command(build_command("run", *flags, *paths), environment))


def _format_row(work, baseline_durations, durations, max_difference=None, min_ratio=None):
    """Compare the medians of the rounds, and give the range of the rounds' own results."""
    medians = np.median(baseline_durations), np.median(durations)
    if min_ratio:
        ratios = np.divide(baseline_durations, durations)
        result = f"{medians[0] / medians[1]:.2f}× ({ratios.min():.2f}–{ratios.max():.2f})"
    else:
        differences = np.subtract(durations, baseline_durations)
        result = f"{medians[1] - medians[0]:+.1f} s"
        if len(differences) > 1:
            result += f" ({differences.min():+.1f} to {differences.max():+.1f})"
    target = f"{min_ratio}×" if min_ratio else f"+{max_difference} s"
    return work, *(f"{median:.1f}" for median in medians), result, target


def _time_round(previous, current):
    """Time each variant of the main job once, and return the seconds by the variant's name."""
    previous_cache = create_temp_directory()
    cache = create_temp_directory()
    seconds = {
        "previous": _time_study(previous, cache=previous_cache),
        "default": _time_study(current, cache=cache),
        "serial": _time_study(current, "--workers", 0),
        "previous cached": _time_study(previous, cache=previous_cache),
        "cached": _time_study(current, cache=cache),
    }
    _time_study(current, "--orderings", 1, cache=cache)  # caches the images of its report
    for ordering_count, workers in itertools.product((10, 1), (0, "all")):
        flags = ("--orderings", ordering_count, "--workers", workers)
        seconds[ordering_count, workers] = _time_study(current, *flags, cache=cache)
    return seconds


def measure_speed():
    """Time the main job against the previous release and against one process, in turn."""
    yield "Work", "Baseline, s", "Now, s", "Result (range)", "Target"
    previous = install_release(PREVIOUS_RELEASE_COMMIT)
    _time_study(previous, *_SMALL_STUDY)  # compiles its kernels
    current = os.environ | {"NUMBA_CACHE_DIR": str(create_temp_directory())}
    current.pop("NUMBA_CACHE_LOCATOR_CLASSES", None)  # which would override that directory
    compile_command = [sys.executable, REPOSITORY / ".ci" / "compile_kernels.py"]
    compile_seconds = time_call(lambda: run_command(compile_command, current))
    yield "Compiling the kernels, within `make install`", "", f"{compile_seconds:.1f}", "", ""
    first, second = (_time_study(current, *_SMALL_STUDY) for _ in range(2))
    work = "The first small study, against the second"
    yield _format_row(work, [second], [first], max_difference=5)

    rounds = [_time_round(previous, current) for _ in range(_ROUND_COUNT)]
    durations = {name: [seconds[name] for seconds in rounds] for name in rounds[0]}
    for work, baseline, variant, min_ratio in (
        ("Empty cache, against the previous release", "previous", "default", 3),
        ("Empty cache, against `--workers 0`", "serial", "default", 1.7),
        ("Cached, against the previous release", "previous cached", "cached", 2),
    ):
        yield _format_row(work, durations[baseline], durations[variant], min_ratio=min_ratio)
    for name, count in (("Cached", 10), ("One cached ordering", 1)):
        work = f"{name}: `--workers all` against 0"
        yield _format_row(work, durations[count, 0], durations[count, "all"], max_difference=2)


def measure_memory():
    """Measure the peak memory of `learn` on many views and of `recognize` on large clouds."""
    yield "Work", "Seconds", "Peak memory, MiB", "File, MiB"
    data = create_temp_directory()
    file = create_temp_directory() / "memory"
    rng = np.random.default_rng(0)
    for source in sorted(DATA_DIRECTORY.glob("restaurant-sim/*/*.pcd"))[:1000]:
        view = read_view(source)
        directory = data / source.parent.name
        directory.mkdir(exist_ok=True)
        for copy_index in range(50):
            indices = rng.permutation(len(view.points))[:300]
            (directory / f"{source.stem}_{copy_index}.pcd").write_bytes(
                format_pcd(Cloud(view.points[indices], view.colors[indices]))
            )
    learn_flags = ("--data", data, "--workers", 0, "--cache", create_temp_directory())
    elapsed, peak_mib = profile_command("learn", *learn_flags, "--memory", file)
    yield (
        "`learn` on 50,000 views, in one process",
        f"{elapsed:.0f}",
        peak_mib,
        file.stat().st_size >> 20,
    )

    directions = rng.normal(size=(10_000_000, 3)).astype(np.float32)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    points = directions / 10 + np.float32([0, 0, 1])
    cloud = create_temp_directory() / "large.pcd"
    cloud.write_bytes(format_pcd(Cloud(points)))
    small_memory = create_temp_directory() / "memory"
    run_command(
        build_command("learn", "--data", DATA_DIRECTORY / "kitchen", "--memory", small_memory)
    )
    elapsed, peak_mib = profile_command("recognize", *[cloud] * 8, "--memory", small_memory)
    yield "`recognize` on eight clouds of 10 million points", f"{elapsed:.0f}", peak_mib, ""


TABLES = {"speed": measure_speed, "memory": measure_memory}
