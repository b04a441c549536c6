"""Data paths, timing functions and baseline programs that all benchmarks use."""

import contextlib
import functools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

REPOSITORY = Path(__file__).parents[1]
DOCS_DIRECTORY = REPOSITORY / "docs"
DATA_DIRECTORY = Path(
    os.environ.get("OREC_SIM_DATA", REPOSITORY.parent / "shared" / "data")
).resolve()
PREVIOUS_RELEASE_COMMIT = "2a67337"
_TEMP_ROOT = tempfile.TemporaryDirectory(prefix="orec-bench-")


def create_temp_directory():
    """Create an empty directory that is deleted when this process exits."""
    return Path(tempfile.mkdtemp(dir=_TEMP_ROOT.name))


def create_cold_run_flags():
    """Return the flags that give a study an empty cache and a new output directory."""
    return "--cache", create_temp_directory(), "--out", create_temp_directory()


def time_call(function, repeats=1):
    """Return the minimum wall time of `repeats` calls in seconds, the least affected by load."""
    durations = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start)
    return min(durations)


def build_command(*arguments):
    """Return the argument list that runs `orec-sim` with `arguments`."""
    return [sys.executable, "-m", "orec_sim", *map(str, arguments)]


def time_command(*arguments):
    """Return the wall time of `orec-sim` with `arguments`, in seconds."""
    command = build_command(*arguments)
    return time_call(lambda: subprocess.run(command, check=True, capture_output=True))


def run_command(command, environment=None):
    """Run `command` and return its standard output.

    The working directory is a temporary one. Otherwise Python would import this checkout instead
    of an installed release.
    """
    return subprocess.check_output(
        command, env=environment, cwd=create_temp_directory(), text=True, stderr=subprocess.DEVNULL
    )


def list_cloud_files(dataset_name):
    """Return the sorted PCD files of a data set that has one directory per category."""
    return sorted((DATA_DIRECTORY / dataset_name).glob("*/*.pcd"))


def format_speedup(duration, baseline_duration):
    """Format `baseline_duration / duration`, for example as "2.5×"."""
    return f"{baseline_duration / duration:.1f}×"


@functools.cache
def compile_pcl_driver():
    """Compile pcl_driver.cpp and return the path of the executable."""
    executable = create_temp_directory() / "pcl_driver"
    include_directories = (*Path("/usr/include").glob("pcl-*"), "/usr/include/eigen3")
    includes = [f"-I{directory}" for directory in include_directories]
    libraries = [
        f"-lpcl_{name}" for name in ("common", "io", "features", "search", "kdtree", "filters")
    ]
    source = Path(__file__).with_name("pcl_driver.cpp")
    subprocess.run(
        ["g++", "-O3", "-DNDEBUG", "-std=c++17", source, "-o", executable, *includes, *libraries],
        check=True,
    )
    return executable


def run_pcl(descriptor, files, search_mode="unsorted"):
    """Return the seconds that PCL takes to describe each file, by file, excluding reading."""
    command = [compile_pcl_driver(), descriptor, search_mode, *files]
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return dict(zip(files, map(float, output.split()), strict=True))


time_pcl = functools.cache(run_pcl)


def profile_command(*arguments, environment=None):
    """Run `orec-sim` with `arguments`, in any `environment`, while sampling its memory.

    Returns:
        The wall time in seconds, and the peak proportional set size of its process tree in MiB.
    """
    start = time.perf_counter()
    peak_bytes = 0
    with psutil.Popen(
        build_command(*arguments),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd=create_temp_directory(),
        env=environment,
    ) as process:
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                process_tree = [process, *process.children(recursive=True)]
                total_bytes = sum(member.memory_full_info().pss for member in process_tree)
                peak_bytes = max(peak_bytes, total_bytes)
            with contextlib.suppress(psutil.TimeoutExpired):
                process.wait(0.2)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, build_command(*arguments))
    return time.perf_counter() - start, peak_bytes >> 20


@functools.cache
def install_release(commit):
    """Install a release from git, and return an environment in which Python imports it."""
    source_directory = create_temp_directory()
    install_directory = create_temp_directory()
    archive = subprocess.check_output(["git", "-C", REPOSITORY, "archive", commit])
    subprocess.run(["tar", "-xC", source_directory], input=archive, check=True)
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps"]
    subprocess.run(
        [*pip, "--target", install_directory, source_directory], check=True, capture_output=True
    )
    return os.environ | {"PYTHONPATH": str(install_directory)}
