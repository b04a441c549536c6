"""Read a view from a file of any supported type, and explain how to use other types of file."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import xxhash

from orec_sim.clouds.io.arrays import MAX_COLUMNS, MAX_FILE_BYTES, parse_arrays, read_array_header
from orec_sim.clouds.io.color_images import read_color_image
from orec_sim.clouds.io.depth_images import read_images
from orec_sim.clouds.io.image_files import (
    IMAGE_SUFFIXES,
    ImageFiles,
    find_image_files,
    parse_depth_name,
)
from orec_sim.clouds.io.pcd import parse_pcd
from orec_sim.clouds.io.ply import parse_ply
from orec_sim.clouds.io.tables import RawCloud
from orec_sim.clouds.io.text_files import is_cloud_text, parse_text
from orec_sim.errors import BadView, WrongSettingError

if TYPE_CHECKING:
    from orec_sim.clouds.geometry.camera import Camera

CLOUD_SUFFIXES = (".pcd", ".ply", ".xyz", ".xyzn", ".xyzrgb", ".pts")
GENERIC_SUFFIXES = (".npy", ".npz", ".txt", ".csv", ".asc")  # these may hold other data too
MESH_SUFFIXES = (".urdf", ".glb", ".gltf", ".dae", ".obj", ".off", ".stl")
BAG_SUFFIXES = (".bag", ".db3", ".mcap")
HDF5_SUFFIXES = (".h5", ".hdf5")
_PARSERS: dict[str, Callable[[bytes], RawCloud]] = {
    **dict.fromkeys(CLOUD_SUFFIXES + GENERIC_SUFFIXES, parse_text),
    ".pcd": parse_pcd,
    ".ply": parse_ply,
    ".npy": parse_arrays,
    ".npz": parse_arrays,
}
_USAGE_HINTS = {
    MESH_SUFFIXES: "a mesh. Pass its directory as `objects`, and a robot renders views of it",
    (".msgpack",): "a memory. Pass it as `memory`",
    (".yaml", ".yml", ".json"): "a settings file. Pass a camera file as `camera`, and an "
    "experiment file to `orec-sim run`",
    (".zip", ".tar", ".gz", ".tgz", ".7z", ".rar"): "an archive. Unpack it first",
    HDF5_SUFFIXES: "a whole data set in a file. Pass it, or its directory, as `data`",
    (*BAG_SUFFIXES, ".zstd"): "a ROS bag. Pass it to `orec-sim recognize`",
}
_PROBED_BYTES = 4096


def read_cloud(path: Path, camera: Camera | Path | None) -> RawCloud:
    """Read a cloud file, a depth image with its companion files, or a colour image alone.

    The errors do not name the file; `wrap_read_errors` adds the name.

    Raises:
        OSError: The file is missing or unreadable.
        ValueError: It is damaged or exceeds a limit.
        WrongSettingError: It holds no view, or it is a depth image and `camera` does not fit it.
    """
    if path.is_dir():
        raise WrongSettingError(
            "it is a directory. Name the files in it, or pass it to `recognize`, or to `run`, "
            "`crossval` or `learn` as `data`"
        )
    path.stat()  # reports a missing file before an unsupported type
    if image_files := _find_files_if_image(path):
        is_alone = camera is None and image_files.depth == path
        return (is_alone and read_color_image(path)) or read_images(image_files, camera)
    suffix = path.suffix.lower()
    if suffix not in _PARSERS:
        default_hint = f"neither a cloud ({', '.join(_PARSERS)}) nor a depth image"
        raise WrongSettingError(f"it is {get_usage_hint(suffix) or default_hint}")
    return _PARSERS[suffix](_read_contents(path))


def get_usage_hint(suffix: str) -> str | None:
    """Return what a file with this suffix is and how to use it, for known types of non-view."""
    hints = (hint for suffixes, hint in _USAGE_HINTS.items() if suffix.lower() in suffixes)
    return next(hints, None)


def is_cloud_file(path: Path) -> bool:
    """Return whether a file of a generic type, such as .txt or .npy, begins like a cloud."""
    try:
        if path.suffix.lower() == ".npz":
            with np.load(path) as arrays:
                return not {"points", "xyz"}.isdisjoint(arrays.files)
        if path.suffix.lower() == ".npy":
            with path.open("rb") as file:
                shape, _, dtype = read_array_header(file)
            if dtype.names:
                return "x" in dtype.names
            is_table = len(shape) in (2, 3) and 3 <= shape[-1] <= MAX_COLUMNS
            return is_table and math.prod(shape[:-1]) > 4 and dtype.itemsize > 1
        with path.open("rb") as file:
            prefix = file.read(_PROBED_BYTES)
            is_whole_file = not file.read(1)
        return is_cloud_text(prefix + b"\n" if is_whole_file else prefix)
    except Exception:  # NumPy's loaders raise many types of exception for other data
        return False


def compute_content_digest(path: Path) -> str:
    """Return a digest of every byte that `read_cloud` would read."""
    hasher = xxhash.xxh3_128()
    with wrap_read_errors(str(path)):
        for file in _find_files_if_image(path) or [path]:
            hasher.update(_read_contents(file) if file else b"absent")
    return hasher.hexdigest()


def _find_files_if_image(path: Path) -> ImageFiles | None:
    name = path.name.lower()
    is_image = name.endswith((*IMAGE_SUFFIXES, "_loc.txt")) or (
        name.endswith(".npy")
        and (parse_depth_name(name, path.parent.name) is not None or _is_wide_array(path))
    )
    return find_image_files(path) if is_image else None


def _is_wide_array(path: Path) -> bool:
    try:
        shape = np.load(path, mmap_mode="r").shape
    except EOFError, ValueError:
        return False
    return len(shape) == 2 and min(shape) > MAX_COLUMNS


def _read_contents(path: Path) -> bytes:
    size = path.stat().st_size
    if size == 0:
        raise ValueError(f"{path.name} is empty")
    if size > MAX_FILE_BYTES:
        raise ValueError(f"it has {size:,} bytes, more than the limit of 1 GiB")
    return path.read_bytes()


@contextmanager
def wrap_read_errors(name: str) -> Iterator[None]:
    """Re-raise the errors of reading a view as a `BadView` whose message begins with `name`."""
    try:
        yield
    except OSError as error:
        raise BadView(f"{name}: {error.strerror}") from None
    except ValueError as error:
        raise BadView(f"{name}: {error}") from None
    except WrongSettingError as error:
        raise WrongSettingError(f"{name}: {error}") from None
