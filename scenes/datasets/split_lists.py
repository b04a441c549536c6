"""A split that is stated in list files, such as modelnet40_train.txt and modelnet40_test.txt."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from orec_sim.errors import OrecError
from orec_sim.utils.names import format_list_note, normalize_name

from .splits import find_subset_word, remove_subset_words

_LIST_SUFFIXES = (".txt", ".csv", ".tsv", ".lst", ".list")
_MAX_LIST_BYTES = 512 << 20
_SUBSET_PRIORITY = ("train", "test", "validation")  # a view in two lists is in the first


class ListedSplit(NamedTuple):
    """The subset of each listed view, by its path, and notes for the user."""

    subsets: dict[str, str]
    notes: list[str]


def is_split_list(file_name: str) -> bool:
    """Return whether a file's name is that of a list of training, validation or test views."""
    return file_name.lower().endswith(_LIST_SUFFIXES) and bool(find_subset_word(file_name))


def read_split_lists(list_paths: Sequence[Path], view_paths: Sequence[str]) -> ListedSplit:
    """Assign views to subsets, by the set of lists that names the most views.

    Args:
        list_paths: The list files. Those whose names differ only in the subset form one set.
        view_paths: Each view's path, relative to the data set. A list may give any suffix
            of it, with or without the extension, or the view's instance directory.

    Returns:
        No subsets unless a set lists test or validation views. If it has no training list, every
        other view is for training.

    Raises:
        OrecError: A list is unreadable, or a test list names only training views or none.
    """
    views_by_key = _index_views(view_paths)
    list_sets = defaultdict(list)
    for path in list_paths:
        list_sets[path.parent, remove_subset_words(path.stem).casefold()].append(path)
    splits = [(paths, _read_list_set(paths, views_by_key)) for paths in list_sets.values()]
    usable = [(paths, split) for paths, split in splits if set(split.subsets.values()) - {"train"}]
    if not usable:
        for paths, split in splits:
            if split.subsets and len({find_subset_word(path.stem) for path in paths}) > 1:
                list_names = ", ".join(path.name for path in paths)
                raise OrecError(
                    f"{paths[0].parent}: the split lists {list_names} name "
                    f"{len(split.subsets):,} training views, but no other view to test on"
                )
        names = [path.name for path in list_paths]
        return ListedSplit(
            subsets={}, notes=format_list_note("Ignored split lists that name no test view", names)
        )
    used_paths, (subsets, notes) = max(usable, key=lambda pair: len(pair[1].subsets))
    if not any(find_subset_word(path.stem) == "train" for path in used_paths):
        subsets = dict.fromkeys(view_paths, "train") | subsets
    ignored_names = [path.name for path in list_paths if path not in used_paths]
    unlisted_views = [path for path in view_paths if path not in subsets]
    return ListedSplit(
        subsets=subsets,
        notes=[
            *format_list_note("The split is read from", [path.name for path in used_paths]),
            *format_list_note("Ignored other split lists", ignored_names),
            *format_list_note("Left out views that are in no split list", unlisted_views),
            *notes,
        ],
    )


def _read_list_set(paths: Sequence[Path], views_by_key: Mapping[str, list[str]]) -> ListedSplit:
    subsets: dict[str, str] = {}
    missing_entries = []
    conflicting_views = []
    for path in sorted(paths, key=lambda path: _SUBSET_PRIORITY.index(find_subset_word(path.stem))):
        subset = find_subset_word(path.stem)
        for line in _read_lines(path):
            key = next(filter(views_by_key.__contains__, _generate_keys(line)), None)
            if key is None:
                missing_entries.append(line)
                continue
            for view in views_by_key[key]:
                if subsets.setdefault(view, subset) != subset:
                    conflicting_views.append(view)
    notes = [
        *format_list_note("These lines of the split lists name no view", missing_entries),
        *format_list_note("Views that are in two split lists are not tested", conflicting_views),
    ]
    return ListedSplit(subsets=subsets, notes=notes)


def _read_lines(path: Path) -> list[str]:
    try:
        if (size := path.stat().st_size) > _MAX_LIST_BYTES:
            raise OrecError(f"{path}: this split list has {size:,} bytes, expected at most 512 MiB")
        lines = path.read_text("utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        raise OrecError(f"{path}: cannot read this split list as UTF-8 text: {error}") from None
    return [line.strip() for line in lines if line.strip(' \t,;"') and not line.startswith("#")]


def _index_views(view_paths: Sequence[str]) -> dict[str, list[str]]:
    """Return the views that each key denotes: a path suffix, or an instance directory."""
    views_by_key = defaultdict(list)
    for path in view_paths:
        normalized = normalize_name(path).casefold()
        stem = posixpath.splitext(normalized)[0].removesuffix("_depthcrop")
        keys = set(_generate_suffixes(stem))
        if normalized.count("/") > 1:
            keys.update(_generate_suffixes(posixpath.dirname(normalized)))
        for key in keys:
            views_by_key[key].append(path)
    return dict(views_by_key)


def _generate_keys(line: str) -> Iterator[str]:
    """Yield the keys that a line may mean, the most specific first. It may also hold a label."""
    line = normalize_name(line).casefold().replace("\\", "/")
    fields = [line, *re.split(r"[,;\t]", line), line.rpartition(" ")[0], *line.split()]
    # A row number or a numeric label must not be taken for a view that is called 3.pcd.
    fields = [field.strip(" \"'/") for field in fields]
    for field in sorted(fields, key=str.isdecimal):
        for name in (field, posixpath.splitext(field)[0]):
            # Without its directory, bowl/1 would match mug/1.
            yield from (key for key in _generate_suffixes(name) if "/" in key or key == name)
        if not field.isdecimal() and re.search(r"/|\.\w+$|_\d+$", field) and field != line:
            return


def _generate_suffixes(path: str) -> Iterator[str]:
    """Yield `a/b/c`, `b/c` and `c`."""
    names = path.split("/")
    return ("/".join(names[start:]) for start in range(len(names)))
