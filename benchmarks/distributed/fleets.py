"""The time and the memory of large fleets, and of short latencies."""

from benchmarks.common import (
    DATA_DIRECTORY,
    PREVIOUS_RELEASE_COMMIT,
    create_temp_directory,
    format_speedup,
    install_release,
    profile_command,
)
from orec_sim.utils.io.csv_files import read_table

_YCB_FLEET = ("run", "--objects", DATA_DIRECTORY / "ycb", "--views", 12, "--orderings", 1)
_BASE_ROBOT_COUNT = 16


def profile_ring():
    """Measure 1,000 robots in a ring from an empty cache, and fewer in the previous release.

    The time per robot is the increase over a ring of `_BASE_ROBOT_COUNT`, which excludes what a
    command spends on starting, on loading the scans and on its report.
    """
    yield (
        *("Version", "Robots", "Categories", "Seconds", "Peak memory, MiB"),
        *("Corrections per robot", "Seconds per added robot", "Speed per robot"),
    )
    versions = ("0.4.0", install_release(PREVIOUS_RELEASE_COMMIT), 64), ("0.5.0", None, 1000)
    previous_seconds = None
    for version, environment, robot_count in versions:
        _profile_ring_command(2, environment)  # compiles the kernels
        base_elapsed, _, _ = _profile_ring_command(_BASE_ROBOT_COUNT, environment)
        elapsed, peak_mib, summary = _profile_ring_command(robot_count, environment)
        robot_seconds = (elapsed - base_elapsed) / (robot_count - _BASE_ROBOT_COUNT)
        previous_seconds = previous_seconds or robot_seconds
        yield (
            *(version, len(summary), summary["nlc"].min(), f"{elapsed:.0f}", peak_mib),
            f"{summary['corrections'].mean():.2f}",
            f"{robot_seconds:.2f}",
            format_speedup(robot_seconds, previous_seconds),
        )


def _profile_ring_command(robot_count, environment):
    """Return the seconds, the peak MiB and the summary of a ring on Ray, from an empty cache."""
    output_directory = create_temp_directory()
    elapsed, peak_mib = profile_command(
        *(*_YCB_FLEET, "--robots", robot_count, "--topology", "ring", "--workers", "all"),
        *("--agent", "default:budget=40", "--cache", create_temp_directory()),
        *("--out", output_directory),
        environment=environment,
    )
    return elapsed, peak_mib, read_table(output_directory / "summary.csv")


def time_latencies():
    """Time 32 robots on Ray at two latencies, with cached features, so that waiting shows most."""
    yield "Topology", "Seconds at a latency of 5 s", "At 0.05 s"
    arguments = (*_YCB_FLEET, "--robots", 32, "--workers", "all", "--sharing", "corrections")
    arguments += ("--cache", create_temp_directory())
    profile_command(*arguments)
    for topology in ("ring", "everyone"):
        durations = (
            profile_command(*arguments, "--topology", topology, "--latency", latency)[0]
            for latency in (5, 0.05)
        )
        yield topology, *(f"{seconds:.1f}" for seconds in durations)


TABLES = {"ring": profile_ring, "latency": time_latencies}
