"""Print the path of a lean wheel of PyBullet, and build it unless it is cached.

PyBullet has no wheels for this Python. This build takes less than half the processor time of
its own. It omits the EGL plug-in and stable PD control, compiles the window's toolkit as one unit,
and optimises only what a study runs. NumPy must be installed, which makes camera images faster.
"""

import contextlib
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
import warnings
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np
import setuptools

REQUIREMENT = re.search(
    r"(?m)^pybullet==\S+", Path(__file__).parents[1].joinpath("constraints.txt").read_text()
)[0]
# The optimisation level of each source file is that of the first pattern in its path.
LEVELS = {
    r"^src/bt\w+All|BussIK": 2,
    r"CommandProcessor|IKTrajectory|TinyRenderer|pybullet\.c|Bullet3Common|Threading": 1,
    "": 0,
}
# The files with each of these prefixes spend most of their time on the same headers.
UNITY_PREFIXES = (
    "examples/ThirdPartyLibs/Gwen",
    "Extras/InverseDynamics",
    "src/BulletSoftBody/btDeformable",
)
_PROGRESS_INTERVAL_SECONDS = 10


def read_setup_arguments():
    """Return what the setup.py in the working directory passes to `setup`."""
    with mock.patch("distutils.core.setup") as setup:
        runpy.run_path("setup.py")
    return setup.call_args.kwargs


def merge_sources(sources):
    """Replace the sources with each of `UNITY_PREFIXES` by one file that includes them."""
    for prefix in UNITY_PREFIXES:
        members = [source for source in sources if source.startswith(prefix)]
        unit = Path(f"{prefix}_unity.cpp")
        unit.write_text("".join(f'#include "{Path(member).resolve()}"\n' for member in members))
        sources = [str(unit), *(source for source in sources if source not in members)]
    return sources


def get_level(source):
    """Return the optimisation level of the file `source`."""
    return next(level for pattern, level in LEVELS.items() if re.search(pattern, source))


def compile_sources(sources, flags):
    """Compile `sources` on all cores, the slowest first, and return the object files."""

    def compile_source(source):
        compiler = os.environ.get(*(("CC", "cc") if source.endswith(".c") else ("CXX", "c++")))
        command = [*shlex.split(compiler), *flags, f"-O{get_level(source)}", "-c", source]
        result = subprocess.run([*command, "-o", f"{source}.o"], capture_output=True, text=True)
        if result.returncode:
            sys.exit(f"Cannot compile PyBullet's {source}:\n{result.stderr}")
        return f"{source}.o"

    # Of the copies of an inline function, the linker keeps the first, which is an optimised one.
    sources = sorted(sources, key=get_level, reverse=True)
    object_files = []
    printed_at = time.monotonic()
    with ThreadPoolExecutor(os.process_cpu_count()) as pool:
        for object_file in pool.map(compile_source, sources):
            object_files.append(object_file)
            if time.monotonic() > printed_at + _PROGRESS_INTERVAL_SECONDS:
                printed_at = time.monotonic()
                print(f"  PyBullet: {len(object_files)} of {len(sources)} files", file=sys.stderr)
    return object_files


def build_wheel():
    """Build the wheel of the source tree in the working directory, and return its path."""
    arguments = read_setup_arguments()
    extension = arguments["ext_modules"][0]
    flags = [flag for flag in extension.extra_compile_args if "SPD_PLUGIN" not in flag]
    flags += [f"-I{path}" for path in (*extension.include_dirs, sysconfig.get_path("include"))]
    flags += ["-DNDEBUG", "-fPIC", "-fno-strict-overflow", "-pipe", "-w"]
    sources = merge_sources([source for source in extension.sources if "stablePD" not in source])
    extension.extra_objects = compile_sources(sources, flags)
    extension.sources = []
    extension.language = "c++"
    command = ["--quiet", "bdist_wheel", "--compression", "stored"]
    with warnings.catch_warnings(action="ignore"):  # about PyBullet's metadata
        setuptools.setup(**arguments | {"ext_modules": [extension]}, script_args=command)
    return next(Path("dist").resolve().glob("*.whl"))


def find_or_build_wheel():
    """Return the cached wheel for this script, Python and NumPy, after building it if necessary."""
    key = f"{Path(__file__).read_text()} {REQUIREMENT} {sys.version} {np.__version__}"
    cache_root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    cache_directory = cache_root / "orec-sim-wheels" / f"{zlib.crc32(key.encode()):08x}"
    if wheel := next(cache_directory.glob("*.whl"), None):
        return wheel
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        pip_flags = ["--quiet", "--no-deps", "--no-build-isolation", "--no-binary", "pybullet"]
        subprocess.run(
            [sys.executable, "-m", "pip", "download", *pip_flags, REQUIREMENT], check=True
        )
        shutil.unpack_archive(next(Path().glob("*.tar.gz")))
        with contextlib.chdir(next(Path().glob("*/"))), contextlib.redirect_stdout(None):
            wheel = build_wheel()
        cache_directory.mkdir(parents=True, exist_ok=True)
        partial_file = Path(shutil.copy(wheel, cache_directory / f"{os.getpid()}.partial"))
        return partial_file.replace(cache_directory / wheel.name)


if __name__ == "__main__":
    print(find_or_build_wheel())
