"""Discovery of the views in a data set's directories, in any of the common layouts."""

from collections import Counter
from collections.abc import Mapping, Sized
from pathlib import Path
from typing import NamedTuple

from orec_sim.clouds.io.files import CLOUD_SUFFIXES, GENERIC_SUFFIXES, MESH_SUFFIXES, get_usage_hint
from orec_sim.clouds.io.image_files import DEPTH_DIRECTORY_NAMES
from orec_sim.clouds.io.listing import (
    MAX_VIEWS,
    find_instance_in_name,
    select_image_views,
    select_view_files,
)
from orec_sim.errors import OrecError
from orec_sim.utils.names import compute_natural_sort_key, normalize_name

from .directories import CategoryNames, DirectoryTree
from .split_lists import is_split_list, read_split_lists
from .splits import PathSegments, find_split_directories, get_subset

UNLABELLED = "unlabelled"
_COURSE_SUFFIX = "_category"  # the course layout has directories such as Mug_Category


class ViewRecord(NamedTuple):
    """The location and the labels of one view of a data set."""

    path: str  # relative to the data set, with forward slashes
    category: str
    instance: str | None
    subset: str = ""  # the subset of an official split


def find_views(root: Path) -> tuple[list[ViewRecord], list[str]]:
    """Find the views below `root`, labelled by their directories.

    Returns:
        The views, and notes on what was skipped. The order of the views depends on names alone,
        not on the file system or on the case of extensions.

    Raises:
        OrecError: There are no views or more than `MAX_VIEWS`, or the layout is ambiguous.
    """
    tree = _scan_directories(root)
    is_course = any(_has_course_suffix(name) for directory in tree.files for name in directory[:2])
    files_by_directory = _list_views_by_directory(tree)
    split_directories = _find_splits(root, files_by_directory)
    views: list[ViewRecord] = []
    category_names = CategoryNames()
    view_counts = Counter[PathSegments]()  # by category directory
    for directory, files in files_by_directory.items():
        label_indices = _find_label_indices(directory, is_course, split_directories)
        if not label_indices:
            paths = ("/".join((*directory, file)) for _, file in files)
            tree.add_note("Left out views that are in no category's directory", paths)
            continue
        category_directory = directory[: label_indices[0] + 1]
        entry_name = category_directory[-1]
        has_suffix = _has_course_suffix(entry_name)
        name = normalize_name(entry_name[: -len(_COURSE_SUFFIX)] if has_suffix else entry_name)
        if is_course and name.casefold() == "unknown":
            if directory == category_directory:
                tree.notes.append(f"Left out {tree.get_path(directory)}, which is not a category.")
            continue
        view_counts[category_directory] += len(files)
        if files:
            parent = tree.get_path(category_directory[:-1])
            category = category_names.resolve_name(name, parent, entry_name)
            instance = (
                normalize_name(directory[label_indices[1]]) if len(label_indices) > 1 else None
            )
            prefix = "/".join(directory)
            subset = get_subset(directory, split_directories)
            views += [
                ViewRecord(
                    path=f"{prefix}/{file}",
                    category=category,
                    instance=instance or find_instance_in_name(category, stem),
                    subset=subset,
                )
                for stem, file in files
            ]
        if len(views) > MAX_VIEWS:
            raise OrecError(f"{root}: a data set may have {MAX_VIEWS:,} views at most")
    if not views:
        raise _create_no_views_error(tree)
    if split_directories:
        _note_pooled_subsets(tree, split_directories)
    else:
        views = _apply_split_lists(tree, views, files_by_directory)
    empty_paths = ("/".join(directory) for directory, count in view_counts.items() if not count)
    tree.add_note("Left out directories with no view in them", empty_paths)
    sort_keys = {name: compute_natural_sort_key(name) for name in {view.category for view in views}}
    return sorted(views, key=lambda view: sort_keys[view.category]), tree.notes


def find_unlabelled_views(root: Path) -> tuple[list[ViewRecord], list[str]]:
    """Find every view in and below `root`, whatever the names of the directories.

    Returns:
        The views, all of the category `UNLABELLED`, and notes on what was skipped.

    Raises:
        OrecError: There are no views.
    """
    tree = _scan_directories(root)
    views = [
        ViewRecord(path="/".join((*directory, file)), category=UNLABELLED, instance=None)
        for directory, files in _list_views_by_directory(tree).items()
        for _, file in files
    ]
    if not views:
        raise _create_no_views_error(tree)
    return views, tree.notes


def _scan_directories(root: Path) -> DirectoryTree:
    if root.is_file():
        advice = (
            get_usage_hint(root.suffix) or "one file. To inspect it, use `describe` or `recognize`"
        )
        raise OrecError(
            f"{root}: `data` must have a directory per category, or be a .h5 or .npz file. "
            f"This is {advice}"
        )
    return DirectoryTree(root)


def _find_splits(
    root: Path, files_by_directory: Mapping[PathSegments, Sized]
) -> dict[PathSegments, str]:
    directories = (
        segments[:-1]
        if len(segments) > 1 and segments[-1].lower() in DEPTH_DIRECTORY_NAMES
        else segments
        for segments, files in files_by_directory.items()
        if files
    )
    try:
        return find_split_directories(directories)
    except OrecError as error:
        raise OrecError(f"{root}: {error}") from None


def _note_pooled_subsets(
    tree: DirectoryTree, split_directories: Mapping[PathSegments, str]
) -> None:
    for subset in ("train", "test"):
        names = {directory[-1] for directory, value in split_directories.items() if value == subset}
        if len(names) > 1:
            tree.add_note(f"These directories together are the {subset} split", sorted(names))


def _apply_split_lists(
    tree: DirectoryTree, views: list[ViewRecord], files_by_directory: Mapping[PathSegments, Sized]
) -> list[ViewRecord]:
    """Assign subsets from the lists in the root, or in a directory without views."""
    categories = {
        directory[0] for directory, files in files_by_directory.items() if directory and files
    }
    list_paths = [
        tree.get_path((*directory, name))
        for directory, names in tree.files.items()
        if not directory or directory[0] not in categories
        for name in filter(is_split_list, names)
    ]
    if not list_paths:
        return views
    subsets, notes = read_split_lists(list_paths, [view.path for view in views])
    tree.notes += notes
    if not subsets:
        return views
    return [view._replace(subset=subsets[view.path]) for view in views if view.path in subsets]


def _find_label_indices(
    directory: PathSegments, is_course: bool, split_directories: Mapping[PathSegments, str]
) -> list[int]:
    """Return the indices of the path segments that name a category and then an instance."""
    return [
        index
        for index, name in enumerate(directory)
        if directory[: index + 1] not in split_directories
        and not (is_course and name.casefold() == "category")
        and not (index and name.lower() in DEPTH_DIRECTORY_NAMES)
    ]


def _list_views_by_directory(tree: DirectoryTree) -> dict[PathSegments, list[tuple[str, str]]]:
    """List each directory's views. Colour images count only without any cloud, depth or mesh."""
    views = {directory: _list_view_files(tree, directory) for directory in tree.files}
    names = (name.lower() for names in tree.files.values() for name in names)
    if any(views.values()) or any(
        name.endswith(MESH_SUFFIXES) or name == "experiment.yaml" for name in names
    ):
        return views
    return {
        directory: select_image_views(tree.get_path(directory), names)
        for directory, names in tree.files.items()
    }


def _list_view_files(tree: DirectoryTree, directory: PathSegments) -> list[tuple[str, str]]:
    """Return the stem of each view in `directory`, and the name of its main file."""
    view_files, skipped_files = select_view_files(tree.get_path(directory), tree.files[directory])
    tree.add_note("Left out files that hold no cloud", skipped_files)
    return view_files


def _create_no_views_error(tree: DirectoryTree) -> OrecError:
    suffixes = {Path(name).suffix.lower() for names in tree.files.values() for name in names}
    if "experiment.yaml" in tree.files[()]:
        advice = "It is a results directory: pass it to `orec-sim report`"
    elif any(_list_views_by_directory(tree).values()):
        advice = (
            "Its views are in no category's directory. Pass the parent directory, or label them "
            "with `orec-sim teach`"
        )
    elif suffixes.intersection(MESH_SUFFIXES):
        advice = "It holds meshes: pass it as `objects`, and a robot renders views of them"
    else:
        advice = next(
            (f"It holds {kind}" for kind in map(get_usage_hint, sorted(suffixes)) if kind),
            f"Views are clouds ({', '.join(CLOUD_SUFFIXES + GENERIC_SUFFIXES)}) or images",
        )
    notes = "".join(f"\n{note}" for note in tree.notes)
    return OrecError(
        f"{tree.root}: found no views in a directory per category, as in mug/001.pcd. "
        f"{advice}.{notes}"
    )


def _has_course_suffix(name: str) -> bool:
    return name.casefold().endswith(_COURSE_SUFFIX)
