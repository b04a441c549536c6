"""Checks the size of each directory, and the import rules in pyproject.toml.

The rules are checked on a copy of the source that is laid out as when installed. In a checkout,
agents/ lies beside orec_sim/, so they would never see it as `orec_sim.agents`.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from collections import Counter
from pathlib import Path

MAX_MODULES_PER_DIRECTORY = 15


def check_directory_sizes(root, directories):
    """Print each directory that holds too many modules, and return whether there is none."""
    module_counts = Counter(
        module.parent.relative_to(root)
        for directory in directories
        for module in (root / directory).rglob("*.py")
    )
    for directory, count in module_counts.items():
        if count > MAX_MODULES_PER_DIRECTORY:
            print(f"{directory} has {count} modules; the limit is {MAX_MODULES_PER_DIRECTORY}.")
    return max(module_counts.values()) <= MAX_MODULES_PER_DIRECTORY


def check_imports(root, package_directories):
    """Run import-linter, and return whether every contract is kept."""
    with tempfile.TemporaryDirectory() as site_directory:
        for package, directory in package_directories.items():
            target = Path(site_directory, *package.split("."))
            shutil.copytree(root / directory, target, ignore=shutil.ignore_patterns("__pycache__"))
        linter = Path(sys.executable).with_name("lint-imports")
        command = [linter, "--no-cache", root / "pyproject.toml"]
        environment = os.environ | {"PYTHONPATH": site_directory}
        return subprocess.run(command, cwd=site_directory, env=environment).returncode == 0


def main():
    """Check the checkout named on the command line, or else this one."""
    root = Path(sys.argv[1] if len(sys.argv) > 1 else Path(__file__).parents[1]).resolve()
    project = tomllib.loads((root / "pyproject.toml").read_text("utf-8"))
    package_directories = project["tool"]["setuptools"]["package-dir"]
    sizes_ok = check_directory_sizes(root, [*package_directories.values(), "tests", "benchmarks"])
    imports_ok = check_imports(root, package_directories)
    sys.exit(0 if sizes_ok and imports_ok else 1)


if __name__ == "__main__":
    main()
