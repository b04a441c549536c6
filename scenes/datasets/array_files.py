"""Single-file data sets: HDF5, NumPy's .npz, and the spool of an in-memory sequence.

They are opened again in each process that needs them, and read a row at a time.
"""

import math
import shutil
import struct
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from orec_sim.clouds.io.arrays import MAX_COLUMNS, MAX_FILE_BYTES, read_array_header
from orec_sim.clouds.io.files import HDF5_SUFFIXES
from orec_sim.clouds.io.listing import MAX_VIEWS
from orec_sim.clouds.io.tables import check_row_count
from orec_sim.clouds.spool import SPOOL_SUFFIX, Spool
from orec_sim.contracts import Array
from orec_sim.errors import OrecError
from orec_sim.utils.io.temporary_files import TemporaryDirectory

MAX_UNPACKED_BYTES = 64 << 30
_CHUNK_CACHE_BYTES = 128 << 20  # a compressed row spans chunks that adjacent rows also use
_ZIP_HEADER_BYTES = 30  # of a local file header, whose last 4 bytes are two lengths
_ROW_ARRAY_NAMES = ("features", "points", "data")
_LABEL_ARRAY_NAMES = ("labels", "label")
_INSTANCE_ARRAY_NAMES = ("instances", "instance", "instance_ids", "object_ids")


class _ArrayLocation(NamedTuple):
    """The position and the layout of an uncompressed array in a file."""

    path: Path
    dtype: np.dtype
    offset: int
    shape: tuple[int, ...]
    order: Any


class _ArrayNames(NamedTuple):
    rows: str
    labels: str
    instances: str | None


class ArrayFile:
    """One file of a data set.

    Args:
        path: A .h5 or .npz file, or the spool of a Python sequence.
        earlier_view_count: The views in the data set's other files, which count towards the limit.

    Attributes:
        holds_features: Whether its rows are feature vectors and not clouds.
        labels: A name or a number for each view.
        instances: The physical object of each view, where the file states it.

    Raises:
        OrecError: The file is unreadable or invalid, or exceeds a limit.
    """

    def __init__(self, path: Path, earlier_view_count: int = 0) -> None:
        self.path = path
        self._earlier_view_count = earlier_view_count
        self._rows = None
        self._location: _ArrayLocation | str | None = None  # a str names an HDF5 data set
        self.labels: list[str | int]
        self.instances: list[Any] | None
        with _wrap_read_errors(path):
            if path.suffix == SPOOL_SUFFIX:
                self.labels = _convert_names(np.array(self.rows.labels), "labels")
                self.instances = self.rows.instances
                self.holds_features = self.rows.holds_features
                return
            is_hdf5 = path.suffix.lower() in HDF5_SUFFIXES
            labels, instances = self._inspect_hdf5() if is_hdf5 else self._inspect_npz()
            self.holds_features = self.rows.ndim == 2
            self.labels = _convert_names(labels, "labels")
            self.instances = None
            if instances is not None:
                self.instances = list(map(str, _convert_names(instances, "instances")))

    @property
    def rows(self) -> Any:
        """A lazily read sequence with a cloud or a feature vector for each view."""
        if self._rows is None:
            with _wrap_read_errors(self.path):
                self._rows = self._open_rows()
        return self._rows

    def _open_rows(self) -> Any:
        location = self._location
        if location is None:
            return Spool(self.path)
        if isinstance(location, str):
            return _open_hdf5(self.path)[location]
        if location.path != self.path and not location.path.exists():  # unpacked on another node
            with zipfile.ZipFile(self.path) as archive:
                members = _list_members(archive)
                name = _select_array_name(_ROW_ARRAY_NAMES, list(members))
                location = self._locate_array(archive, members[name])
        path, dtype, offset, shape, order = location
        return np.asarray(np.memmap(path, dtype, "r", offset, shape, order))

    def _inspect_hdf5(self) -> tuple[Array, Array | None]:
        """Validate the file and locate its rows. Returns its labels and its instances."""
        with _open_hdf5(self.path) as file:
            arrays = {name: item for name, item in file.items() if hasattr(item, "dtype")}
            names = self._check_declared_shapes(arrays)
            self._location = names.rows
            return file[names.labels][()], file[names.instances][()] if names.instances else None

    def _inspect_npz(self) -> tuple[Array, Array | None]:
        """Validate the file and locate its rows. Returns its labels and its instances."""
        with zipfile.ZipFile(self.path) as archive:
            members = _list_members(archive)
            headers = {name: read_array_header(archive.open(members[name])) for name in members}
            used_names = headers.keys() & {*_ROW_ARRAY_NAMES, *_LABEL_ARRAY_NAMES}
            if any(headers[name].dtype.hasobject for name in used_names):
                raise ValueError("allow_pickle")  # reported like NumPy's error for object arrays
            names = self._check_declared_shapes(headers)
            member = members[names.rows]
            if member.compress_type != zipfile.ZIP_STORED and member.file_size > MAX_UNPACKED_BYTES:
                raise ValueError(f"it unpacks to {member.file_size:,} bytes; the limit is 64 GiB")
            if member.file_size < headers[names.rows].nbytes:
                raise EOFError(f"{names.rows} is shorter than its header declares")
            self._location = self._locate_array(archive, member)
        with np.load(self.path) as arrays:
            return arrays[names.labels], arrays[names.instances] if names.instances else None

    def _check_declared_shapes(self, arrays: Mapping[str, Any]) -> _ArrayNames:
        """Check the `shape` and `dtype` of each array against the limits, without reading it."""
        names = _ArrayNames(
            labels=_select_array_name(_LABEL_ARRAY_NAMES, list(arrays)),
            rows=_select_array_name(_ROW_ARRAY_NAMES, list(arrays)),
            instances=next((name for name in _INSTANCE_ARRAY_NAMES if name in arrays), None),
        )
        _check_row_shape(arrays[names.rows].shape or (), arrays[names.rows].dtype)
        view_count = arrays[names.rows].shape[0]
        self._check_view_count(view_count)
        for name in filter(None, (names.labels, names.instances)):
            shape = arrays[name].shape
            if shape not in ((view_count,), (view_count, 1)):
                raise ValueError(f"it has {view_count:,} views, but {name} has the shape {shape}")
            if (size := view_count * arrays[name].dtype.itemsize) > 2 * MAX_FILE_BYTES:
                raise ValueError(f"{name} declares {size:,} bytes; the limit is 2 GiB")
        return names

    def _check_view_count(self, view_count: int) -> None:
        if (total := self._earlier_view_count + view_count) > MAX_VIEWS:
            raise ValueError(
                f"the data set declares {total:,} views; the limit is {MAX_VIEWS:,} views at most"
            )

    def _locate_array(self, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> _ArrayLocation:
        """Locate an array. A compressed one is unpacked to a file with this object's lifetime."""
        with archive.open(member) as stream:
            header = read_array_header(stream)
            if member.compress_type == zipfile.ZIP_STORED:
                path = self.path
                offset = _find_data_offset(self.path, member) + stream.tell()
            else:
                path = self._unpack_array(stream, header.nbytes)
                offset = 0
        order = "F" if header.is_fortran else "C"
        return _ArrayLocation(
            path=path, dtype=header.dtype, offset=offset, shape=header.shape, order=order
        )

    def _unpack_array(self, stream: IO[bytes], size: int) -> Path:
        try:
            directory = TemporaryDirectory()
            try:
                with (directory.path / "rows").open("wb") as unpacked:
                    shutil.copyfileobj(stream, unpacked, 1 << 20)
            except BaseException:
                directory.remove()
                raise
        except OSError as error:
            raise OrecError(
                f"{self.path}: cannot unpack its {size / 1e6:,.1f} MB into the temporary directory "
                f"{tempfile.gettempdir()}: {error.strerror or error}. Free some disk space, set "
                "TMPDIR to another directory, or save the file uncompressed with np.savez"
            ) from None
        directory.keep_alive_with(self)
        return directory.path / "rows"

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_rows": None, "labels": [], "instances": None}

    def __deepcopy__(self, _: object) -> ArrayFile:
        return self


def is_array_file(path: Path) -> bool:
    """Return whether a file is a whole data set. An .npz file without labels is one cloud."""
    if (suffix := path.suffix.lower()) != ".npz":
        return suffix in (*HDF5_SUFFIXES, SPOOL_SUFFIX)
    with _wrap_read_errors(path), np.load(path) as arrays:
        return not set(_LABEL_ARRAY_NAMES).isdisjoint(arrays.files)


def _open_hdf5(path: Path) -> Any:
    import h5py

    return h5py.File(path, "r", locking=False, rdcc_nbytes=_CHUNK_CACHE_BYTES, rdcc_nslots=20_011)


def _find_data_offset(path: Path, member: zipfile.ZipInfo) -> int:
    """Return the offset of a member's data, after its header, its name and its extra field."""
    with path.open("rb") as file:
        file.seek(member.header_offset + _ZIP_HEADER_BYTES - 4)
        name_length, extra_length = struct.unpack("<HH", file.read(4))
    return int(member.header_offset + _ZIP_HEADER_BYTES + name_length + extra_length)


def _select_array_name(accepted_names: tuple[str, ...], names: list[str]) -> str:
    for name in accepted_names:
        if name in names:
            return name
    raise ValueError(
        f"it has no array called {' or '.join(accepted_names)}, only {', '.join(names)}"
    )


def _list_members(archive: zipfile.ZipFile) -> dict[str, zipfile.ZipInfo]:
    members = (member for member in archive.infolist() if member.filename.endswith(".npy"))
    return {member.filename.removesuffix(".npy"): member for member in members}


def _check_row_shape(shape: tuple[int, ...], dtype: np.dtype) -> None:
    is_clouds = len(shape) == 3 and 3 <= min(shape[1:]) <= MAX_COLUMNS
    if dtype.kind not in "fiub" or not (is_clouds or len(shape) == 2) or not all(shape):
        raise ValueError(
            "it needs numbers of shape (views, points, 3 or 6), or features of shape (views, "
            f"values), not {dtype} of shape {shape}"
        )
    if is_clouds:
        check_row_count(max(shape[1:]))
    if (size := math.prod(shape[1:]) * dtype.itemsize) > MAX_FILE_BYTES:
        raise ValueError(f"each view declares {size:,} bytes; the limit is 1 GiB")


def _convert_names(values: Array, array_name: str) -> list[str | int]:
    distinct, indices = np.unique(values.ravel(), return_inverse=True)
    names = [_convert_name(value, array_name) for value in distinct.tolist()]
    return [names[index] for index in indices.tolist()]


def _convert_name(value: Any, array_name: str) -> str | int:
    if isinstance(value, bytes | str):
        text = value.decode(errors="replace") if isinstance(value, bytes) else value
        if text.strip():
            return text.strip()
    elif isinstance(value, int | float) and float(value).is_integer():
        return int(value)
    raise ValueError(f"its {array_name} must be names or whole numbers, not {value!r}")


@contextmanager
def _wrap_read_errors(path: Path) -> Iterator[None]:
    if not path.is_file():
        raise OrecError(f"{path}: No such file")
    try:
        yield
    except (OSError, ValueError, TypeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        reason = str(error)
        if "allow_pickle" in reason and zipfile.is_zipfile(path):
            reason = (
                "it holds Python objects, which are never loaded. Save names with "
                "np.array(names, str), and clouds with one number of points"
            )
        elif isinstance(error, PermissionError):
            reason = "Permission denied"
        elif "allow_pickle" in reason or not isinstance(error, ValueError):
            reason = f"it is truncated, or not in the format of its extension ({error})"
        raise OrecError(f"{path}: {reason}") from None
