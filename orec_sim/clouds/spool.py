"""Copy a Python sequence of (cloud, label) once into a spool file that all workers read.

The sequence therefore need not be picklable, and random augmentation still gives fixed views.
The file holds one msgpack record for each view, then a msgpack footer with the labels, instances
and record offsets, then the offset of that footer in 8 bytes.
"""

import errno
import os
import re
from collections.abc import Sized
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from orec_sim.clouds.io.arrays import as_array
from orec_sim.clouds.io.files import wrap_read_errors
from orec_sim.clouds.io.listing import MAX_VIEWS, find_instance_in_name
from orec_sim.clouds.io.tables import RawCloud
from orec_sim.clouds.preprocessing.whole_shapes import to_channels_last
from orec_sim.clouds.reading import ViewReader
from orec_sim.contracts import Array, View
from orec_sim.errors import OrecError
from orec_sim.utils.io.packing import pack, unpack
from orec_sim.utils.names import compute_category_key

SPOOL_SUFFIX = ".views"
_OFFSET_BYTES = 8


def write_spool(pairs: Any, path: Path, reader: ViewReader) -> None:
    """Write a sequence of (cloud or features, label) to the temporary file `path`.

    A numeric label is an index into the sequence's `classes`, if it has those. A view's physical
    object is its entry in the sequence's `instances`, or else the `instance` of a `View`.

    Raises:
        OrecError: The sequence is empty or too long, an item is invalid, or the disk is full.
    """
    if not len(pairs):
        raise OrecError("the data set is empty")
    if len(pairs) > MAX_VIEWS:
        raise OrecError(f"the data set has {len(pairs):,} views; the limit is {MAX_VIEWS:,}")
    try:
        with path.open("wb") as file:
            _write_items(pairs, file, reader)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise OrecError(
            f"cannot write the data set to the temporary directory {path.parent.parent}: "
            f"{error.strerror}. Free some disk space, or set TMPDIR to another directory"
        ) from None


def _write_items(pairs: Any, file: BinaryIO, reader: ViewReader) -> None:
    # PyTorch's Subset has no `classes`; its parent data set has them.
    parent_data_set = getattr(pairs, "dataset", None)
    class_names = getattr(pairs, "classes", getattr(parent_data_set, "classes", None))
    stated_instances = getattr(pairs, "instances", None)
    if not isinstance(stated_instances, Sized) or len(stated_instances) != len(pairs):
        stated_instances = None
    labels = []
    instances = []
    offsets = [0]
    feature_lengths = set()  # None stands for a cloud
    for index in range(len(pairs)):
        pair = pairs[index]
        with wrap_read_errors(f"item {index} of the data set"):
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise ValueError("it must be a pair of a cloud and its label")
            row = _read_row(pair[0], reader)
            feature_lengths.add(None if isinstance(row, RawCloud) else len(row))
            if len(feature_lengths) > 1:
                raise ValueError("all items must be clouds, or features of one length")
            labels.append(_format_label(pair[1], class_names))
            if stated_instances is None:
                instances.append(_find_instance(pair[0], labels[-1]))
            else:
                instances.append(_format_label(pairs.instances[index], None))
        record = tuple(row._replace(source_image=None)) if isinstance(row, RawCloud) else row
        offsets.append(offsets[-1] + file.write(pack(record)))
    holds_features = feature_lengths != {None}
    file.write(pack([labels, instances, np.array(offsets), holds_features]))
    file.write(offsets[-1].to_bytes(_OFFSET_BYTES))


def _find_instance(source: Any, category: str) -> str | None:
    """Return the instance of a `View`, or the one that a file's path implies."""
    if isinstance(source, View):
        if source.instance:
            return source.instance
        source = source.name
    if not isinstance(source, str | os.PathLike):
        return None
    path = Path(source)
    is_in_instance_directory = compute_category_key(
        path.parent.parent.name
    ) == compute_category_key(category)
    if is_in_instance_directory and not re.search("train|test|val|depth", path.parent.name.lower()):
        return path.parent.name
    return find_instance_in_name(category, path.stem.removesuffix("_depthcrop"))


def _read_row(source: Any, reader: ViewReader) -> Array | RawCloud:
    if hasattr(source, "shape"):
        source = to_channels_last(as_array(source))
        if source.ndim == 1 and not source.dtype.names:
            return source.astype(np.float32)
    return reader.read_raw_cloud(source)


def _format_label(label: Any, class_names: Any) -> str:
    if hasattr(label, "item"):
        label = as_array(label)
        if label.size == 1:
            label = label.item()
    if isinstance(label, float) and label.is_integer():
        label = int(label)
    if not isinstance(label, int | str):
        raise ValueError(f"its label must be a name or a whole number, not {label!r}")
    has_class_names = isinstance(class_names, list | tuple)
    if isinstance(label, int) and has_class_names and 0 <= label < len(class_names):
        label = class_names[label]
    return str(label)


class Spool:
    """Gives random access to the views in a file that `write_spool` wrote.

    Attributes:
        labels: The category of each view.
        instances: The physical object of each view, or None where it is unknown.
        holds_features: Whether the items are feature vectors instead of raw clouds.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        with path.open("rb") as file:
            footer_end = file.seek(-_OFFSET_BYTES, os.SEEK_END)
            footer_start = file.seek(int.from_bytes(file.read()))
            footer = unpack(file.read(footer_end - footer_start))
        self.labels, self.instances, self._offsets, self.holds_features = footer

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> Array | RawCloud:
        with self._path.open("rb") as file:
            start = file.seek(self._offsets[index])
            row = unpack(file.read(self._offsets[index + 1] - start))
        return row if self.holds_features else RawCloud(*row)
