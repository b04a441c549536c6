"""Decide whether a module belongs to orec-sim, to a library, or to the user."""

import functools
import importlib.metadata
import sys
import sysconfig

_LIBRARY_DIRECTORIES = tuple(sysconfig.get_path(name) for name in ("purelib", "platlib", "stdlib"))

get_entry_points = functools.cache(importlib.metadata.entry_points)


def get_package(module: str) -> str:
    """Return the name of the top-level package of `module`."""
    return module.partition(".")[0]


def is_built_in(module: str) -> bool:
    """Return whether `module` is part of orec-sim."""
    return get_package(module) == get_package(__name__)


def is_library(module: str) -> bool:
    """Return whether the imported `module` is in the standard library or in site-packages."""
    package = get_package(module)
    file = getattr(sys.modules.get(package), "__file__", None)
    file = file or getattr(sys.modules.get(module), "__file__", None)
    is_standard = package in sys.stdlib_module_names
    return module != "__main__" and (is_library_file(file) if file else is_standard)


def is_library_file(file: str) -> bool:
    """Return whether `file` is in the standard library or in site-packages."""
    return file.startswith(_LIBRARY_DIRECTORIES) or "-packages/" in file


def is_installed(module: str) -> bool:
    """Return whether `module` is in a library, or in a package with orec-sim entry points.

    Other nodes can be expected to have such a module.
    """
    return is_library(module) or get_package(module) in _get_plug_in_packages()


@functools.cache
def _get_plug_in_packages() -> set[str]:
    groups = (group for group in get_entry_points().groups if group.startswith("orec_sim."))
    return {
        get_package(entry_point.module)
        for group in groups
        for entry_point in get_entry_points().select(group=group)
    }
