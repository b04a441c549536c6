"""Select the files of a directory that are views."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from orec_sim.clouds.io.color_images import select_color_images
from orec_sim.clouds.io.files import CLOUD_SUFFIXES, GENERIC_SUFFIXES, is_cloud_file
from orec_sim.clouds.io.image_files import DEPTH_SUFFIXES, get_directory_role, parse_depth_name
from orec_sim.utils.names import compute_natural_sort_key, normalize_name

MAX_VIEWS = 5_000_000  # in one data set
_WASHINGTON_NAME = re.compile(r"(.+_\d+)_\d+_\d+")
# If one view is stored in several formats, the first of these is read.
_FORMATS = (*CLOUD_SUFFIXES, *(f"depth{suffix}" for suffix in DEPTH_SUFFIXES), *GENERIC_SUFFIXES)
_FORMAT_RANKS = {file_format: rank for rank, file_format in enumerate(_FORMATS)}


def select_view_files(
    directory: Path, names: Iterable[str]
) -> tuple[list[tuple[str, str]], list[str]]:
    """Select the views among the file `names` of `directory`.

    Returns:
        Each view's stem with the name of its main file, in natural order, and the paths of the
        files that may be damaged views.
    """
    files_by_stem: dict[str, tuple[int, str]] = {}  # the best format's rank, and its file name
    generic_files = []
    role = get_directory_role(directory)
    for name in names:
        stem, suffix = os.path.splitext(name)  # noqa: PTH122 (Path objects would treble the time)
        file_format = suffix.lower()
        if file_format not in CLOUD_SUFFIXES:
            view_name = parse_depth_name(name, role)
            if view_name is None:
                if file_format in GENERIC_SUFFIXES and not name.lower().endswith("_loc.txt"):
                    generic_files.append(Path(name))
                continue
            stem = view_name
            file_format = f"depth{file_format}"
        candidate = (_FORMAT_RANKS[file_format], name)
        files_by_stem[stem] = min(files_by_stem.get(stem, candidate), candidate)
    rejected_files = []
    for file in sorted(generic_files, key=_get_format_rank):
        if file.stem in files_by_stem:
            continue
        if is_cloud_file(directory / file):
            files_by_stem[file.stem] = (_get_format_rank(file), file.name)
        else:
            rejected_files.append(file)
    # Among .txt clouds, a rejected .txt file may be a damaged cloud.
    used_ranks = {rank for rank, _ in files_by_stem.values()}
    suspect_paths = [
        str(directory / file) for file in rejected_files if _get_format_rank(file) in used_ranks
    ]
    views = [
        (stem, files_by_stem[stem][1])
        for stem in sorted(files_by_stem, key=compute_natural_sort_key)
    ]
    return views, suspect_paths


def select_image_views(directory: Path, names: Iterable[str]) -> list[tuple[str, str]]:
    """Return the stem and the name of each colour image, for a data set that has no depth."""
    images = sorted(select_color_images(directory, names), key=compute_natural_sort_key)
    return [(name.rpartition(".")[0].removesuffix("_crop"), name) for name in images]


def _get_format_rank(file: Path) -> int:
    return _FORMAT_RANKS[file.suffix.lower()]


def find_instance_in_name(category: str, stem: str) -> str | None:
    """Return the physical object in a Washington-style name: `apple_1` for `apple_1_2_30`."""
    match = _WASHINGTON_NAME.fullmatch(normalize_name(stem))
    if match and match[1].casefold().rpartition("_")[0] == category.casefold():
        return match[1]
    return None
