"""Install the system libraries that Open3D loads. Run this with the virtual environment's Python.

The packages are installed system-wide if this process is root or can use sudo. Otherwise they are
downloaded and unpacked into the virtual environment, where the ray caster searches for them.
"""

import ctypes
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

PACKAGES_BY_LIBRARY = {
    "libEGL.so.1": "libegl1",
    "libGL.so.1": "libgl1",
    "libX11.so.6": "libx11-6",
    "libidn2.so.0": "libidn2-0",
    "libudev.so.1": "libudev1",
    "libusb-1.0.so.0": "libusb-1.0-0",
}
LIBRARY_DIRECTORY = Path(sys.prefix, "lib", "open3d-libraries")


def is_loadable(library):
    """Return whether the dynamic loader can load `library`."""
    try:
        ctypes.CDLL(str(library))
    except OSError:
        return False
    return True


def run_command(*command, **options):
    """Run `command` with its output captured, and return the completed process."""
    return subprocess.run(command, capture_output=True, text=True, **options)


def install_packages(packages):
    """Install `packages` system-wide with apt-get, and return whether that succeeded."""
    sudo = [] if os.geteuid() == 0 else ["sudo", "--non-interactive"]
    if sudo and not shutil.which("sudo"):
        return False
    apt = [*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get"]
    # The exit status is ignored: one unreachable source fails the update, but the others are read.
    run_command(*apt, "update")
    result = run_command(*apt, "install", "--yes", "--no-install-recommends", *packages)
    return result.returncode == 0


def unpack_into_environment(missing):
    """Unpack libraries and their missing dependencies into `LIBRARY_DIRECTORY`.

    Args:
        missing: The Debian package of each missing library, by the library's file name.
    """
    with tempfile.TemporaryDirectory() as temp_directory:
        lists_directory = Path(temp_directory, "lists")
        unpack_directory = Path(temp_directory, "unpacked")
        (lists_directory / "partial").mkdir(parents=True)
        apt_options = [
            "-o",
            f"Dir::State::lists={lists_directory}",
            "-o",
            f"Dir::Cache={temp_directory}",
        ]
        run_command("apt-get", *apt_options, "update")
        simulation = run_command(
            *("apt-get", *apt_options, "install", "--simulate", "--no-install-recommends"),
            *missing.values(),
        )
        dependencies = [
            line.split()[1] for line in simulation.stdout.splitlines() if line.startswith("Inst")
        ]
        download = run_command(
            "apt-get",
            *apt_options,
            "download",
            *{*missing.values(), *dependencies},
            cwd=temp_directory,
        )
        if download.returncode:
            exit_with_error(missing, download.stderr)
        for package in Path(temp_directory).glob("*.deb"):
            run_command("dpkg-deb", "--extract", package, unpack_directory, check=True)
        available = {file.name: file for file in unpack_directory.rglob("*.so.*")}
        library_path = {
            "LD_LIBRARY_PATH": ":".join({str(file.parent) for file in available.values()})
        }
        ldd_result = run_command(
            "ldd", *(available[name] for name in missing), env=os.environ | library_path
        )
        LIBRARY_DIRECTORY.mkdir(exist_ok=True)
        for name in {*missing, *ldd_result.stdout.split()} & available.keys():
            shutil.copy(available[name], LIBRARY_DIRECTORY / name)


def exit_with_error(missing, reason):
    """Exit with a message that names the `missing` libraries, their packages and `reason`."""
    sys.exit(
        f"Open3D needs {', '.join(missing)}, and they could not be fetched.\n{reason.strip()}\n"
        f"Install them, then try again. On Debian they are in {' '.join(missing.values())}."
    )


def main():
    """Install or unpack every library that cannot be loaded."""
    missing = {
        library: package
        for library, package in PACKAGES_BY_LIBRARY.items()
        if not is_loadable(library) and not (LIBRARY_DIRECTORY / library).exists()
    }
    if not missing:
        return
    if not shutil.which("apt-get"):
        exit_with_error(missing, "This machine has no apt-get.")
    print(f"Getting {', '.join(missing.values())} for Open3D", flush=True)
    if not install_packages(missing.values()):
        unpack_into_environment(missing)


if sys.platform == "linux":
    main()
