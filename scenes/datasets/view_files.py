"""A data set in which each view is a cloud file, or a depth image with its colours and mask."""

import os
from pathlib import Path

from orec_sim.clouds.geometry.camera_files import compute_camera_digest
from orec_sim.clouds.io.files import compute_content_digest, wrap_read_errors
from orec_sim.clouds.io.image_files import DEPTH_DIRECTORY_NAMES
from orec_sim.clouds.io.tables import RawCloud
from orec_sim.clouds.reading import ViewReader
from orec_sim.contracts import View
from orec_sim.utils.seeds import compute_digest

from .duplicates import describe_duplicates, find_candidate_files, find_identical_files
from .layout import find_unlabelled_views, find_views


class ViewFiles:
    """The views below a directory. A view's name is its path relative to `root`.

    Args:
        root: The data set's directory.
        is_labelled: Whether its subdirectories name categories.
        reader: Reads and cleans each view.

    Attributes:
        records: The views, without files that are identical to another.
        stored_subsets: The subsets of all views, including those identical files.
        notes: Messages for the user on what was skipped.
        identity: A digest of the camera file and of the views' names, sizes and subsets.
    """

    def __init__(self, root: Path, is_labelled: bool, reader: ViewReader) -> None:
        self._root = root
        self._reader = reader
        camera = reader.camera
        is_named = isinstance(camera, Path | str)
        self._camera_digest = compute_camera_digest(Path(str(camera))) if is_named else ""
        views, self.notes = find_views(root) if is_labelled else find_unlabelled_views(root)
        sizes = {view.path: _get_file_size(f"{root}/{view.path}") for view in views}
        originals = find_identical_files(root, views, sizes)
        self.notes += describe_duplicates(originals, views)
        self.records = [view for view in views if view.path not in originals]
        self.stored_subsets = {view.subset for view in views}
        self._duplicate_candidates = find_candidate_files(root, self.records, sizes)
        # Split lists can change the subsets without a change to any view's file.
        entries = (f"{view.path} {sizes[view.path]} {view.subset}" for view in self.records)
        self.identity = compute_digest(self._camera_digest, *entries)

    def read(self, name: str) -> View:
        """Read a view as one cleaned object."""
        return self._reader.read_object(self._root / name)

    def read_unsegmented(self, name: str) -> View:
        """Read a view without cutting an object out of it."""
        return self._reader.read_view(self._root / name)

    def read_raw(self, name: str) -> RawCloud:
        """Read every point of a view, in the unit of its file."""
        with wrap_read_errors(self.get_location(name)):
            return self._reader.read_raw_cloud(self._root / name)

    def compute_digest(self, name: str) -> str:
        """Return a digest of everything that `read` uses for this view."""
        path = self._root / name
        # In a BOP scene, the image id selects the camera.
        image_id = path.stem if path.parent.name.lower() in DEPTH_DIRECTORY_NAMES else ""
        return compute_digest(self._camera_digest, compute_content_digest(path), image_id)

    def get_location(self, name: str) -> str:
        """Return the file of a view, for messages."""
        return str(self._root / name)

    def find_duplicate_candidates(self) -> list[str]:
        """Return the views that may equal another, though their files differ."""
        return self._duplicate_candidates


def _get_file_size(path: str) -> int:
    """Return the size in bytes, or -1 if the file is inaccessible."""
    try:
        return os.stat(path).st_size  # noqa: PTH116 (Path objects would treble the time)
    except OSError:
        return -1
