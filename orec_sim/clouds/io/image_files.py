"""Find the files of one view: a depth image, and the colour image and the mask named after it.

01-depth.png, 01-color.jpg, 01-mask.png                  or with _ or . between, or 01.jpg
depth_01.tif, rgb_01.png, mask_01.png
depth/01.png, rgb/01.png, mask/01.png                    as in BOP, with its scene_camera.json
depth_x/01.png, rgb_x/01.png or gray_x/01.png            BOP's sensor x, with scene_camera_x.json
a_depthcrop.png, a_crop.png, a_maskcrop.png, a_loc.txt   Washington's crops
"""

import functools
import os
import re
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

DEPTH_SUFFIXES = (".png", ".tif", ".tiff", ".npy")
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp")
DEPTH_DIRECTORY_NAMES = ("depth", "depths")
_COLOR_WORDS = ("color", "colour", "rgb", "image", "colors", "images")
_MASK_WORDS = ("mask", "masks")
_GRAY_DIRECTORY_NAMES = ("gray", "grey")
_CROP_DEPTH_SUFFIX = "_depthcrop.png"
_CROP_COMPANION_SUFFIXES = {"color": "_crop.png", "mask": "_maskcrop.png", "corner": "_loc.txt"}
_DEPTH_WORD = re.compile(r"(?<![a-z])depth(?![a-z])(?!.*depth)")
_COMPANION_WORD = re.compile(rf"(?<![a-z])({'|'.join(_COLOR_WORDS + _MASK_WORDS)})(?![a-z])")
# Seconds before a listing is cached. A directory can change twice within one tick of its mtime.
_MIN_CACHED_AGE = 0.1


class ImageFiles(NamedTuple):
    """Lists the files of one view. Those that do not exist are None."""

    depth: Path
    color: Path | None = None
    mask: Path | None = None
    corner: Path | None = None  # the position of a Washington crop in its full image
    camera: Path | None = None

    @property
    def is_crop(self) -> bool:
        """Whether the files are a crop of the Washington RGB-D data set."""
        return self.depth.name.lower().endswith(_CROP_DEPTH_SUFFIX)


def get_directory_role(directory: Path) -> str:
    """Return the lower-case name of `directory` without a BOP sensor's suffix."""
    return directory.name.lower().removesuffix(_get_sensor_suffix(directory))


def parse_depth_name(file_name: str, directory_name: str) -> str | None:
    """Return the view name in the file name of a depth image, or None for any other file."""
    stem, suffix = os.path.splitext(file_name)  # noqa: PTH122 (data sets have millions of names)
    if file_name.lower().endswith(_CROP_DEPTH_SUFFIX):
        return file_name[: -len(_CROP_DEPTH_SUFFIX)]
    if suffix.lower() not in DEPTH_SUFFIXES:
        return None
    if match := _DEPTH_WORD.search(stem.lower()):
        before = stem[: match.start()]
        after = stem[match.end() :]
        if re.search(r"colou?r|vis|preview|mask", after, re.IGNORECASE):
            return None  # a visualisation, such as depth_colormap.png
        return before[:-1] + after if before else after[1:]
    return stem if directory_name.lower() in DEPTH_DIRECTORY_NAMES else None


def find_image_files(path: Path) -> ImageFiles:
    """Find the files of one view, given its depth image or any other of them.

    An image for which no depth image is found is treated as a depth image itself.
    """
    name = path.name.lower()
    for crop_suffix in (_CROP_DEPTH_SUFFIX, *_CROP_COMPANION_SUFFIXES.values()):
        stem = name.removesuffix(crop_suffix)
        depth = _find_entry(path.parent, [stem + _CROP_DEPTH_SUFFIX]) if stem != name else None
        if depth:
            companions = {
                field: _find_entry(path.parent, [stem + suffix])
                for field, suffix in _CROP_COMPANION_SUFFIXES.items()
            }
            return ImageFiles(depth=depth, **companions)
    if parse_depth_name(path.name, get_directory_role(path.parent)) is None:
        path = _find_depth_image(path) or path
    is_in_depth_directory = get_directory_role(path.parent) in DEPTH_DIRECTORY_NAMES
    camera_name = f"scene_camera{_get_sensor_suffix(path.parent)}.json"
    return ImageFiles(
        depth=path,
        color=_find_companion(path, (*_COLOR_WORDS, ""), _GRAY_DIRECTORY_NAMES),
        mask=_find_companion(path, _MASK_WORDS),
        camera=_find_entry(path.parent.parent, [camera_name]) if is_in_depth_directory else None,
    )


def _get_sensor_suffix(directory: Path) -> str:
    """Return `_x` for a directory such as `depth_x` beside BOP's `scene_camera_x.json`, else ""."""
    _, separator, sensor = directory.name.lower().partition("_")
    is_sensor = separator and _find_entry(directory.parent, [f"scene_camera_{sensor}.json"])
    return f"_{sensor}" if is_sensor else ""


def _find_depth_image(companion: Path) -> Path | None:
    """Find the depth image that belongs to a colour image or a mask."""
    stem = companion.stem.lower()
    matches = _COMPANION_WORD.finditer(stem)
    stems = [stem[: match.start()] + "depth" + stem[match.end() :] for match in matches]
    stems += [f"{stem}{separator}depth" for separator in "_-."]
    searches = [(companion.parent, stems)]
    if get_directory_role(companion.parent) in _COLOR_WORDS + _GRAY_DIRECTORY_NAMES + _MASK_WORDS:
        sibling = _find_sibling_directory(companion.parent, DEPTH_DIRECTORY_NAMES)
        searches.append((sibling or companion.parent, [stem, *stems]))
    for directory, candidates in searches:
        names = (candidate + suffix for candidate in candidates for suffix in DEPTH_SUFFIXES)
        if file := _find_entry(directory, names):
            return file
    return None


def _find_sibling_directory(directory: Path, roles: Iterable[str]) -> Path | None:
    suffix = _get_sensor_suffix(directory)
    return _find_entry(directory.parent, (role + suffix for role in roles))


def _find_companion(
    depth: Path, words: tuple[str, ...], extra_directory_names: tuple[str, ...] = ()
) -> Path | None:
    """Find the image whose name or directory has one of `words` where `depth` has "depth".

    An empty last word stands for the view's bare name, as in 01.jpg beside 01_depth.png.
    """
    stem = depth.stem.lower()
    searches = []
    stems = []
    if match := _DEPTH_WORD.search(stem):
        before = stem[: match.start()]
        after = stem[match.end() :]
        bare_stem = str(parse_depth_name(f"{stem}.png", ""))
        stems = [before + word + after if word else bare_stem for word in words]
        searches.append((depth.parent, stems))
    if get_directory_role(depth.parent) in DEPTH_DIRECTORY_NAMES:
        sibling = _find_sibling_directory(depth.parent, (*words, *extra_directory_names))
        if sibling:
            searches.append((sibling, [stem, *stems]))
    # 01.npy beside 01_depth.png is more likely its cloud than its colour.
    excluded_name = f"{stems[-1]}.npy" if stems and not words[-1] else None
    suffixes = (*IMAGE_SUFFIXES, ".npy")
    for directory, candidates in searches:
        names = (candidate + suffix for candidate in candidates for suffix in suffixes)
        if file := _find_entry(directory, (name for name in names if name != excluded_name)):
            return file
    return None


def _find_entry(directory: Path, names: Iterable[str]) -> Path | None:
    """Return the first of the lower-case `names` that `directory` contains, ignoring case."""
    try:
        mtime_ns = directory.stat().st_mtime_ns
        is_cacheable = abs(time.time() - mtime_ns / 1e9) > _MIN_CACHED_AGE
        list_entries = _list_entries if is_cacheable else _list_entries.__wrapped__
        entries = list_entries(directory.absolute(), mtime_ns)
    except OSError:
        return None
    return next((directory / entries[name] for name in names if name in entries), None)


@functools.lru_cache(maxsize=1024)
def _list_entries(directory: Path, _mtime_ns: int) -> dict[str, str]:
    """Map each entry's lower-case name to its name. The modification time keys the cache."""
    return {name.lower(): name for name in sorted(os.listdir(directory))}  # noqa: PTH208
