"""A data set whose views are the rows of a few large files, as ModelNet40's are."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from orec_sim.clouds.io.files import HDF5_SUFFIXES, wrap_read_errors
from orec_sim.clouds.io.listing import select_view_files
from orec_sim.clouds.io.tables import RawCloud
from orec_sim.clouds.preprocessing.whole_shapes import to_channels_last
from orec_sim.clouds.reading import ViewReader
from orec_sim.clouds.spool import Spool
from orec_sim.contracts import Array, Kind, View
from orec_sim.errors import BadView, OrecError
from orec_sim.utils.names import (
    compute_category_key,
    compute_natural_sort_key,
    is_ignored_entry,
    normalize_name,
)
from orec_sim.utils.seeds import compute_digest

from .array_files import ArrayFile, is_array_file
from .duplicates import MAX_COMPARED_BYTES
from .label_names import get_label_names
from .layout import ViewRecord
from .splits import find_subset_word, remove_subset_words

_KIND_SAMPLE_COUNT = 16
_PREFIX_POINTS = 4
_PREFIX_VALUES = 32
_PREFIX_BLOCK_ROWS = 65_536


def find_array_files(root: Path) -> list[Path]:
    """Find the .h5, .npz or spool files of a data set.

    Returns:
        No files unless `root` is such a file, or a directory of them with no views below it.

    Raises:
        OrecError: The directory holds the files of several data sets.
    """
    if not root.is_dir():
        return (
            [root] if root.suffix.lower() in (".npz", *HDF5_SUFFIXES) or is_array_file(root) else []
        )
    entries = [path for path in root.iterdir() if not is_ignored_entry(path.name)]
    has_arrays = any(path.suffix.lower() in (".npz", *HDF5_SUFFIXES) for path in entries)
    if not has_arrays or any(map(_contains_views, filter(Path.is_dir, entries))):
        return []
    entries = list(filter(Path.is_file, entries))
    files = sorted(
        filter(is_array_file, entries), key=lambda file: compute_natural_sort_key(file.name)
    )
    variants = {_get_variant_name(file): file for file in files}
    if len(variants) > 1:
        names = ", ".join(file.name for file in list(variants.values())[:4])
        raise OrecError(
            f"{root} holds several data sets, such as {names}. Pass one file as `data`, and its "
            "test file as `test_data`"
        )
    return files


class ArrayViews:
    """The rows of array files as views. A view's name is its file and its row, as in train.h5/17.

    Args:
        paths: The result of `find_array_files`.
        reader: Cleans each view.

    Attributes:
        records: The views, ordered by category.
        notes: Messages for the user on what was ignored.
        identity: A digest of the views' names and labels.
        feature_kind: The kind of the rows if they are feature vectors, or None for clouds.
    """

    def __init__(self, paths: list[Path], reader: ViewReader) -> None:
        self._reader = reader
        self._files: dict[str, ArrayFile] = {}
        view_count = 0
        for path in paths:
            self._files[path.name] = ArrayFile(path, view_count)
            view_count += len(self._files[path.name].labels)
        files = list(self._files.values())
        self.records, self.notes = _list_views(files)
        self.identity = compute_digest(*(" ".join(map(str, view)) for view in self.records))
        self.feature_kind: Kind | None = None
        if _get_feature_shape(files):
            sample = self.records[:: len(self.records) // _KIND_SAMPLE_COUNT + 1]
            rows = np.array([self._read_row(view.path) for view in sample])
            self.feature_kind = _infer_feature_kind(rows)

    def read(self, name: str) -> View:
        """Read a view as one cleaned object."""
        return self._reader.read_object(self.read_raw(name), self.get_location(name))

    def read_raw(self, name: str) -> RawCloud:
        """Read every point of a view, in the unit of its file."""
        if self.feature_kind:
            raise OrecError(f"{self.get_location(name)} holds features, and no cloud")
        row = self._read_row(name)
        with wrap_read_errors(self.get_location(name)):
            return self._reader.read_raw_cloud(row)

    def read_features(self, name: str) -> Array:
        """Read the (value count,) float32 vector of a view. Raises `BadView` unless finite."""
        values = np.asarray(self._read_row(name), np.float32)
        if not np.isfinite(values).all():
            raise BadView(f"{self.get_location(name)}: its features hold NaN or infinity")
        return values

    def compute_digest(self, name: str) -> str:
        """Return a digest of a view's row."""
        hasher = xxhash.xxh3_128()
        row = self._read_row(name)
        for array in row[:3] if isinstance(row, RawCloud) else [row]:
            hasher.update(b"" if array is None else array.tobytes())
        return hasher.hexdigest()

    def get_location(self, name: str) -> str:
        """Return the file and the row of a view, for messages."""
        file, _, row = name.partition("/")
        return f"{self._files[file].path}, row {row}"

    def find_duplicate_candidates(self) -> Iterable[str]:
        """Return the views that may equal another. In large files, those with equal prefixes."""
        arrays = [file.rows for file in self._files.values()]
        if isinstance(arrays[0], Spool) or (
            not self.feature_kind
            and sum(math.prod(rows.shape) * rows.dtype.itemsize for rows in arrays)
            <= MAX_COMPARED_BYTES
        ):
            return [view.path for view in self.records]
        try:
            hashes = {name: list(_hash_prefixes(file.rows)) for name, file in self._files.items()}
        except OSError:  # a damaged chunk is reported when a study uses its rows
            return [view.path for view in self.records]
        counts = Counter(value for values in hashes.values() for value in values)
        return [
            f"{name}/{row}"
            for name, values in hashes.items()
            for row, value in enumerate(values)
            if counts[value] > 1
        ]

    def _read_row(self, name: str) -> Array | RawCloud:
        file, _, row_index = name.partition("/")
        try:
            row = self._files[file].rows[int(row_index)]
        except OSError as error:  # a compressed chunk is damaged
            raise BadView(f"{self.get_location(name)}: {error}") from None
        return row if isinstance(row, RawCloud) else to_channels_last(row)


def _contains_views(directory: Path) -> bool:
    return any(select_view_files(parent, names)[0] for parent, _, names in directory.walk())


def _hash_prefixes(rows: Any) -> Iterator[int]:
    """Yield a hash of the first few points or values of each row."""
    for start in range(0, len(rows), _PREFIX_BLOCK_ROWS):
        block = slice(start, start + _PREFIX_BLOCK_ROWS)
        if rows.ndim == 2:
            prefixes = rows[block, :_PREFIX_VALUES]
        elif rows.shape[1] in (3, 6) and rows.shape[2] > rows.shape[1]:
            prefixes = rows[block, :3, :_PREFIX_POINTS].swapaxes(1, 2)
        else:
            prefixes = rows[block, :_PREFIX_POINTS, :3]
        prefixes = np.ascontiguousarray(prefixes, np.float32) + np.float32(0)  # turns -0 into 0
        yield from map(xxhash.xxh3_64_intdigest, prefixes)


def _get_variant_name(path: Path) -> str:
    """Return the name that all files of one data set have in common, without subset or number."""
    return remove_subset_words(path.stem).strip("0123456789_- ").casefold()


def _list_views(files: list[ArrayFile]) -> tuple[list[ViewRecord], list[str]]:
    labels = dict.fromkeys(label for file in files for label in file.labels)
    first_path = files[0].path
    has_other_data_sets = any(
        _get_variant_name(path) != _get_variant_name(first_path)
        for path in first_path.parent.glob("*")
        if path.suffix.lower() in (".npz", *HDF5_SUFFIXES)
    )
    numeric_labels = [label for label in labels if isinstance(label, int)]
    names, notes = get_label_names(first_path, numeric_labels, has_other_data_sets)
    canonical_names: dict[str, str] = {}
    categories = {}
    for label in labels:
        name = names[label] if isinstance(label, int) else label
        categories[label] = canonical_names.setdefault(
            compute_category_key(name), normalize_name(name)
        )
    views = []
    for file in files:
        file_name = file.path.name
        subset = find_subset_word(file.path.stem)
        instances: Any = file.instances or [None] * len(file.labels)
        views += [
            ViewRecord(
                path=f"{file_name}/{row}",
                category=categories[label],
                instance=instance,
                subset=subset,
            )
            for row, (label, instance) in enumerate(zip(file.labels, instances, strict=True))
        ]
    sort_keys = {name: compute_natural_sort_key(name) for name in canonical_names.values()}
    return sorted(views, key=lambda view: sort_keys[view.category]), notes


def _get_feature_shape(files: list[ArrayFile]) -> tuple[int, ...]:
    """Return the shape of the files' feature vectors, or () if they hold clouds."""
    shapes = [file.rows[0].shape if file.holds_features else () for file in files]
    for file, shape in zip(files, shapes, strict=True):
        if shape != shapes[0]:
            raise OrecError(
                f"{file.path} and {files[0].path.name} hold different kinds of rows: "
                f"{_describe_rows(shape)} and {_describe_rows(shapes[0])}"
            )
    return shapes[0]


def _describe_rows(feature_shape: tuple[int, ...]) -> str:
    return f"features of shape {feature_shape}" if feature_shape else "clouds"


def _infer_feature_kind(rows: Array) -> Kind:
    """Classify (n, value count) rows as histograms if they are non-negative with equal sums."""
    totals = rows.sum(axis=1, dtype=float)
    is_histogram = rows.min() >= 0 and totals.min() > 0.999 * totals.max() > 0
    return "histogram" if is_histogram and rows.shape[1] > 1 else "signed"
