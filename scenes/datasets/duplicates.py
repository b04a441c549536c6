"""Detection of duplicate views in a data set, without reading all of it.

Files are grouped by size, and then by a hash of sampled bytes. Only the files that still collide
are read in full. Views that may be one cloud in different encodings are
compared by their signatures.
"""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import xxhash

from orec_sim.clouds.io.files import compute_content_digest
from orec_sim.clouds.io.image_files import IMAGE_SUFFIXES
from orec_sim.clouds.signatures import SignatureIndex, ViewSignature
from orec_sim.errors import BadView
from orec_sim.utils.names import format_list_note

from .layout import ViewRecord

# Up to this size, even clouds in one encoding are compared by their points.
MAX_COMPARED_BYTES = 64 << 20
_MAX_COMPARED_FILES = 20_000
_SAMPLE_BYTES = 256
_HEADER_BYTES = 1024
_FORMAT_LINE = re.compile(rb"^(?:FIELDS|SIZE|TYPE|DATA|format|property) [^\r\n]*", re.MULTILINE)
_POINT_COUNT = re.compile(rb"^(?:POINTS|element vertex) +(\d+)", re.MULTILINE)
# Of two identical views, the test view is dropped, so that the training set stays complete.
_SUBSET_RANKS = {"train": 0, "": 0, "test": 1, "validation": 2}


class _Header(NamedTuple):
    encoding: Hashable
    point_count: bytes | None


def find_identical_files(
    root: Path, views: Sequence[ViewRecord], sizes: Mapping[str, int]
) -> dict[str, str]:
    """Find the views whose files have the same bytes as another.

    Args:
        root: The data set's directory.
        views: Its views.
        sizes: The size in bytes of each view's file.

    Returns:
        The path of each duplicate's original. That is preferably a training view, then no link,
        then without "copy" in its path, then the shortest path.
    """
    subsets = {view.path: view.subset for view in views}

    def create_sample_key(sample_count: int) -> Callable[[str], Hashable]:
        return lambda name: _hash_samples(f"{root}/{name}", sizes[name], sample_count)

    def rank_as_original(name: str) -> tuple[int, bool, bool, int]:
        is_link = (root / name).is_symlink()
        return _SUBSET_RANKS[subsets[name]], is_link, "copy" in name.lower(), len(name)

    keys_by_cost = (
        sizes.get,
        create_sample_key(1),
        create_sample_key(64),
        lambda name: compute_content_digest(root / name),
    )
    groups = [[name for name, size in sizes.items() if size > 0]]
    for key in keys_by_cost:
        groups = [subgroup for group in groups for subgroup in _group_collisions(group, key)]
    originals: dict[str, str] = {}
    for group in groups:
        original = min(group, key=rank_as_original)
        originals |= {name: original for name in group if name != original}
    return originals


def find_candidate_files(
    root: Path, views: Sequence[ViewRecord], sizes: Mapping[str, int]
) -> list[str]:
    """Return the files that may hold the same cloud as another, though their bytes differ.

    These are all files of a category that is stored in several encodings. While they are few,
    they are also those that declare the same number of points as another, or declare none.

    Args:
        root: The data set's directory.
        views: Its views, ordered by category.
        sizes: The size in bytes of each view's file.
    """
    is_small = len(views) <= _MAX_COMPARED_FILES
    headers: dict[Hashable, _Header] = {}

    def get_header(name: str) -> _Header:
        # In a large data set, one file stands for those of its type in its directory.
        key = name if is_small else (name.rpartition("/")[0], name.rpartition(".")[2])
        if key not in headers:
            headers[key] = _read_header(f"{root}/{name}")
        return headers[key]

    mixed_encoding_names = []
    equal_count_names = []
    for _, category_views in groupby(views, key=lambda view: view.category):
        names = [view.path for view in category_views]
        if len({get_header(name).encoding for name in names}) > 1:
            mixed_encoding_names += names
        elif is_small and not names[0].lower().endswith(IMAGE_SUFFIXES):
            for group in _group_collisions(names, lambda name: get_header(name).point_count):
                equal_count_names += group
    if sum(sizes[name] for name in equal_count_names) > MAX_COMPARED_BYTES:
        return mixed_encoding_names
    return mixed_encoding_names + equal_count_names


def find_duplicates(
    views: Iterable[ViewRecord], read_signature: Callable[[str], ViewSignature]
) -> dict[str, str]:
    """Return the original of each view that equals another of its category.

    Args:
        views: The views to compare, ordered by category.
        read_signature: Computes a view's signature from its path.
    """
    originals = {}
    for _, category_views in groupby(views, key=lambda view: view.category):
        ranked_views = sorted(category_views, key=lambda view: _SUBSET_RANKS[view.subset])
        index = SignatureIndex[str]()
        for view in ranked_views if len(ranked_views) > 1 else ():
            with suppress(BadView):  # it is reported when a study uses it
                signature = read_signature(view.path)
                if matches := index.find_matches(signature):
                    originals[view.path] = matches[0]
                else:
                    index.add(signature, view.path)
    return originals


def describe_duplicates(originals: Mapping[str, str], views: Iterable[ViewRecord]) -> list[str]:
    """Return notes that name each copy among `views`, and its original."""
    if not originals:
        return []
    views_by_path = {view.path: view for view in views}
    entries: defaultdict[str, list[str]] = defaultdict(list)
    for path, original_path in originals.items():
        copy = views_by_path[path]
        original = views_by_path[original_path]
        if copy.category != original.category:
            heading = "Identical files lie in different categories, and count once. Left out"
        elif _SUBSET_RANKS[copy.subset] and not _SUBSET_RANKS[original.subset]:
            heading = "Test views that are identical to training views are not tested. Left out"
        else:
            heading = "Identical views count once. Left out"
        entries[heading].append(f"{path} (a copy of {original_path})")
    ordered = sorted(entries, key=lambda heading: "different categories" in heading)
    return [note for heading in ordered for note in format_list_note(heading, entries[heading])]


def _read_header(path: str) -> _Header:
    suffix = path.rpartition(".")[2].lower()
    start = b""
    if suffix in ("pcd", "ply"):
        with suppress(OSError), open(path, "rb", buffering=0) as file:  # noqa: PTH123
            start = file.read(_HEADER_BYTES)
    count = _POINT_COUNT.search(start)
    return _Header(
        encoding=(suffix, *_FORMAT_LINE.findall(start)), point_count=count[1] if count else None
    )


def _group_collisions(names: list[str], key: Callable[[str], Hashable]) -> list[list[str]]:
    """Return the groups of two or more names that have the same `key`."""
    groups = defaultdict(list)
    for name in names:
        with suppress(OSError, BadView):  # it is reported when it is read
            groups[key(name)].append(name)
    return [group for group in groups.values() if len(group) > 1]


def _hash_samples(path: str, file_size: int, sample_count: int) -> int:
    """Hash `sample_count` evenly spaced byte ranges of a file."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        offsets = (file_size * (2 * i + 1) // (2 * sample_count) for i in range(sample_count))
        samples = (os.pread(descriptor, _SAMPLE_BYTES, offset) for offset in offsets)
        return xxhash.xxh3_64_intdigest(b"".join(samples))
    finally:
        os.close(descriptor)
