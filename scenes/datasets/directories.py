"""Traversal of a data set's directories, and the category names that they give."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from orec_sim.clouds.io.generated_files import require_finished_render
from orec_sim.errors import OrecError
from orec_sim.utils.names import (
    compute_category_key,
    compute_natural_sort_key,
    format_list_note,
    is_ignored_entry,
)

from .splits import PathSegments

MAX_DEPTH = 6


class DirectoryTree:
    """A listing of every directory below `root`, once, in an order that depends on names alone.

    Attributes:
        files: The file names in each directory.
        notes: Messages for the user on what was skipped.

    Raises:
        OrecError: A directory is unreadable, or nested deeper than `MAX_DEPTH`.
    """

    def __init__(self, root: Path) -> None:
        self.root = root
        self.notes: list[str] = []
        self.files: dict[PathSegments, list[str]] = {}
        self._visited: dict[str, PathSegments] = {}  # by real path
        self._broken_links: list[str] = []
        # Links come last, so that a directory which is also a link's target keeps its real name.
        real_root = os.path.realpath(root)
        links = list(self._walk((), real_root))
        for link in links:
            path = self.get_path(link)
            target = os.path.realpath(path)
            if Path(real_root).is_relative_to(target):
                self.notes.append(f"Left out the link {path}, which forms a cycle.")
            else:
                links += self._walk(link, target)
        self.add_note("Left out broken links", self._broken_links)
        directories = sorted(
            self.files, key=lambda directory: [*map(compute_natural_sort_key, directory)]
        )
        self.files = {directory: self.files[directory] for directory in directories}

    def get_path(self, segments: PathSegments) -> Path:
        """Return the path of the file or directory at `segments` below the root."""
        return self.root.joinpath(*segments)

    def add_note(self, heading: str, names: Iterable[str]) -> None:
        """Add a note that lists `names` after `heading`, unless there are none."""
        self.notes += format_list_note(heading, list(names))

    def _walk(self, directory: PathSegments, real_path: str) -> Iterator[PathSegments]:
        """List `directory` and its descendants in `files`, and yield the links to directories."""
        path = self.get_path(directory)
        original = self._visited.setdefault(real_path, directory)
        if original != directory:
            self.notes.append(f"Left out {path}, which is {self.get_path(original)} again.")
            return
        if len(directory) > MAX_DEPTH:
            raise OrecError(f"{path}: directories are nested more than {MAX_DEPTH} deep")
        require_finished_render(path)
        self.files[directory] = []
        subdirectories = []
        for entry in _list_entries(path):
            if entry.is_symlink() and not os.path.exists(entry.path):  # noqa: PTH110
                self._broken_links.append("/".join((*directory, entry.name)))
            elif entry.is_dir():
                subdirectories.append(entry)
            elif entry.is_file():
                self.files[directory].append(entry.name)
        for entry in sorted(subdirectories, key=lambda entry: compute_natural_sort_key(entry.name)):
            if entry.is_symlink():
                yield (*directory, entry.name)
            else:
                yield from self._walk((*directory, entry.name), f"{real_path}/{entry.name}")


class CategoryNames:
    """A registry that maps every spelling of a category's name to the first one registered."""

    def __init__(self) -> None:
        self._canonical_names: dict[str, str] = {}
        self._entry_names: dict[tuple[Path, str], str] = {}  # by parent directory and category key

    def resolve_name(self, name: str, parent: Path, entry_name: str) -> str:
        """Register a spelling, and return the canonical one.

        Args:
            name: The category's name.
            parent: The directory that contains `entry_name`.
            entry_name: The file or directory that `name` is derived from.

        Raises:
            OrecError: Another entry of `parent` has a different spelling of the same name.
        """
        key = compute_category_key(name)
        sibling = self._entry_names.setdefault((parent, key), entry_name)
        if sibling != entry_name:
            raise OrecError(
                f"{parent}: are {sibling!r} and {entry_name!r} one category? Merge or rename them"
            )
        return self._canonical_names.setdefault(key, name)


def _list_entries(directory: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(directory) as listing:
            entries = [entry for entry in listing if not is_ignored_entry(entry.name)]
    except OSError as error:
        raise OrecError(f"{directory}: {error.strerror}") from None
    return sorted(entries, key=lambda entry: entry.name)
