"""The independent units among test views: physical objects, as far as a study records them."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from orec_sim.contracts import Array
from orec_sim.results.contents import read_fingerprints
from orec_sim.results.stored_tables import read_mapping
from orec_sim.utils.io.csv_files import format_rows
from orec_sim.utils.io.files import write_atomically

_FILE_NAME = "instances.csv"
_COLUMNS = ("view", "instance")
_UNITS = ("category", "view", "object")  # a run's unit is the first of these that any view has


def read_instances(directory: Path) -> dict[str, str]:
    """Return the instance of each recorded view. It is empty where the data names none."""
    return read_mapping(directory / _FILE_NAME, _COLUMNS)


class InstanceLog:
    """Appends to a results directory's instances.csv, which maps views to physical objects."""

    def __init__(self, directory: Path) -> None:
        self._file = directory / _FILE_NAME
        self._instances = read_instances(directory)
        # Rewriting drops a row truncated by a crash, and restores the comma as delimiter.
        write_atomically(self._file, format_rows([_COLUMNS, *self._instances.items()]))

    def add(self, instances: Mapping[str, str]) -> None:
        """Record the views of `instances` that the file lacks."""
        added = {view: name for view, name in instances.items() if view not in self._instances}
        if added:
            with self._file.open("a", encoding="utf-8", errors="replace", newline="") as file:
                file.write(format_rows(added.items()))
            self._instances |= added


class ClusterIndex:
    """Numbers the clusters of views consistently across runs and results directories.

    Objects of the same name count as one under every seed. That can only overstate the variance.
    """

    def __init__(self) -> None:
        self._indices: dict[tuple[str, str], int] = {}
        self._directories: dict[Path, _DirectoryClusters] = {}

    def find_clusters(self, directory: Path, views: Iterable[tuple[str, str]]) -> tuple[Array, str]:
        """Return the cluster index of each (view, category), and the noun for a cluster."""
        if directory not in self._directories:
            self._directories[directory] = _DirectoryClusters(directory, self._indices)
        clusters = self._directories[directory]
        indices, units = zip(*map(clusters.__getitem__, views), strict=True)
        return np.array(indices, np.int32), min(set(units), key=_UNITS.index)


class _DirectoryClusters(dict[tuple[str, str], tuple[int, str]]):
    """A cache from (view, category) to its cluster's index and unit."""

    def __init__(self, directory: Path, indices: dict[tuple[str, str], int]) -> None:
        self._indices = indices
        self._instances = read_instances(directory)
        self._fingerprints = read_fingerprints(directory)
        # Keyed by category and fingerprint, so that copies of a view are in the same cluster.
        self._by_fingerprint: dict[tuple[str, str], tuple[int, str]] = {}

    def __missing__(self, key: tuple[str, str]) -> tuple[int, str]:
        view, category = key
        fingerprint = self._fingerprints.get(view, view)
        if (category, fingerprint) not in self._by_fingerprint:
            if view not in self._instances:
                name, unit = _infer_instance(view, category)
            elif self._instances[view]:
                name = self._instances[view]
                unit = "object"
            else:
                name = fingerprint
                unit = "view"
            index = self._indices.setdefault((category, name), len(self._indices))
            self._by_fingerprint[category, fingerprint] = (index, unit)
        self[key] = self._by_fingerprint[category, fingerprint]
        return self[key]


def _infer_instance(view: str, category: str) -> tuple[str, str]:
    """Return the object that a view's name identifies, or else its whole category.

    Results without instances.csv need this. Simulated and Washington views are named
    `<category>_<instance>_<video>_<frame>`, and others may lie in `<category>/<instance>/`.
    """
    *directories, file_name = view.split("/")
    if match := re.match(rf"({re.escape(category)}_\d+)_\d+_\d+", file_name):
        return match[1], "object"
    if category in directories[:-1]:
        instance = directories[directories.index(category) + 1]
        if instance.startswith(category):
            return instance, "object"
    return "", "category"
