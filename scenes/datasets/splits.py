"""Detection of a data set's official split from the names of its directories and files.

A subset is "train", "test" or "validation". The empty string stands for no subset.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from orec_sim.contracts.views import Split
from orec_sim.errors import OrecError
from orec_sim.utils.names import compute_category_key

PathSegments = tuple[str, ...]  # a directory's path relative to the root of the data set

_SUBSETS_BY_EXACT_NAME = {
    **dict.fromkeys(("training", "train"), "train"),
    **dict.fromkeys(("testing", "test"), "test"),
    **dict.fromkeys(("validation", "valid", "val"), "validation"),
}
_SUBSETS_BY_WORD = {
    **_SUBSETS_BY_EXACT_NAME,
    "trainval": "train",
    **dict.fromkeys(("tests", "holdout", "heldout"), "test"),
    **dict.fromkeys(("validate", "evaluation", "eval", "dev"), "validation"),
}
_GENERIC_WORDS = "dataset|data|sets?|split"
# Words end at a digit, at punctuation, or where camelCase starts the next one.
_SUBSET_PATTERN = re.compile(
    r"(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))"
    rf"(?i:({'|'.join(_SUBSETS_BY_WORD)})(?:{_GENERIC_WORDS})?)"
    r"(?:(?![A-Za-z])|(?<=[a-z])(?=[A-Z]))"
)


def parse_subset_name(name: str) -> str:
    """Return the subset that the whole of `name` denotes, as `Training` or `val` does, or ""."""
    return _SUBSETS_BY_EXACT_NAME.get(name.strip().casefold(), "")


def find_subset_word(name: str) -> str:
    """Return the subset that a word in `name` denotes, as in `test_hard` or `TrainSet`, or ""."""
    match = _SUBSET_PATTERN.search(name)
    return _SUBSETS_BY_WORD[match[1].lower()] if match else ""


def remove_subset_words(name: str) -> str:
    """Remove the words that denote a subset: `ply_data_train0` gives `ply_data_0`."""
    return _SUBSET_PATTERN.sub("", name)


def find_split_directories(directories: Iterable[PathSegments]) -> dict[PathSegments, str]:
    """Find the directories that are subsets of a split, and neither categories nor instances.

    A name alone does not decide: `test_hard` beside `train` is a subset, but `test_tube` and
    `train` beside `mug` are categories.

    Args:
        directories: Every directory that directly contains views or meshes.

    Returns:
        The subset of each such directory or ancestor of one.

    Raises:
        OrecError: A directory beside a subset has the same categories, but its name denotes none.
    """
    children: defaultdict[PathSegments, set[str]] = defaultdict(set)
    for directory in directories:
        for depth, name in enumerate(directory):
            children[directory[:depth]].add(name)
    splits = _find_top_level_splits(children)
    parents = [parent for parent in children if parent and parent[:1] not in splits]
    # A category may lack a subset, so a name that is a subset in one category is one in all.
    nested_names = set()
    for parent in parents:
        subsets = {name: find_subset_word(name) for name in children[parent]}
        is_split = len(set(subsets.values()) - {""}) > 1
        nested_names |= {
            name for name in subsets if parse_subset_name(name) or (is_split and subsets[name])
        }
    for parent in parents:
        splits |= {
            (*parent, name): find_subset_word(name) for name in children[parent] & nested_names
        }
    return splits


def get_subset(directory: PathSegments, split_directories: Mapping[PathSegments, str]) -> str:
    """Return the subset that `directory` belongs to, or "" if it is in no split directory."""
    prefixes = (directory[: depth + 1] for depth in range(len(directory)))
    return next(filter(None, map(split_directories.get, prefixes)), "")


def _find_top_level_splits(
    children: Mapping[PathSegments, Collection[str]],
) -> dict[PathSegments, str]:
    names = sorted(children.get((), ()))
    subsets = {name: subset for name in names if (subset := find_subset_word(name))}
    if not subsets:
        return {}
    # Numbered instances and subsets are excluded, since different categories have those in common.
    categories = {
        name: {
            compute_category_key(child)
            for child in children.get((name,), ())
            if not child.isdecimal() and not find_subset_word(child)
        }
        for name in names
    }
    exact_names = [name for name in subsets if parse_subset_name(name)]
    other_names = [name for name in names if name not in subsets]
    other_keys = set(map(compute_category_key, other_names))
    splits: dict[PathSegments, str] = {}
    for name, subset in subsets.items():
        overlapping = [
            other for other in names if other != name and categories[name] & categories[other]
        ]
        unnamed = [other for other in overlapping if other not in subsets]
        if len(unnamed) > max(len(subsets), 2):  # categories whose instances have the same names
            continue
        if unnamed and (name in exact_names or len(unnamed) < len(overlapping)):
            raise OrecError(
                f"the directory {unnamed[0]!r} has the same categories as {name!r}, but its name "
                "denotes no subset of a split. Rename it with the word train, val or test, or "
                "give the two directories as `data` and `test_data`"
            )
        counterparts = [other for other in subsets if subsets[other] != subset]
        is_pair = name in exact_names and any(other in exact_names for other in counterparts)
        is_whole_level = not other_names and (name,) in children and (counterparts or exact_names)
        if is_pair or is_whole_level or categories[name] & other_keys or overlapping != unnamed:
            splits[name,] = subset
    return splits


def create_official_split(subsets_by_category: Mapping[str, Sequence[str]]) -> dict[str, Split]:
    """Create each category's training and test indices.

    Validation views are tested if there are no test views. Views in no subset are for training.

    Args:
        subsets_by_category: The subset of each view of each category.

    Returns:
        The split of each category, or an empty dict unless there are views for both purposes.
    """
    present_subsets = {subset for subsets in subsets_by_category.values() for subset in subsets}
    test_subset = next((name for name in ("test", "validation") if name in present_subsets), None)
    if test_subset is None or present_subsets.isdisjoint(("train", "")):
        return {}
    return {
        category: Split(
            train=[index for index, subset in enumerate(subsets) if subset in ("train", "")],
            test=[index for index, subset in enumerate(subsets) if subset == test_subset],
        )
        for category, subsets in subsets_by_category.items()
    }
