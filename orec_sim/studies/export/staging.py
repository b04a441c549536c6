"""The hidden directory in which a render builds its data set, and from which it resumes.

    OUT/.unfinished-render/request.yaml   what is being rendered
                           journal/       one file for each finished batch of views
                           data/          the data set so far
                           complete/      data/ after its last file, being moved to OUT

No program can take a partial render for a data set, since OUT shows none of it.
"""

import secrets
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from orec_sim.clouds.io.generated_files import RENDER_STAGING_NAME
from orec_sim.contracts import ViewKey
from orec_sim.errors import OrecError
from orec_sim.utils.io.files import PARTIAL_PATTERN, write_atomically
from orec_sim.utils.io.output_directories import (
    advise_on_resuming,
    lock_directory,
    require_empty_directory,
)
from orec_sim.utils.io.packing import pack, unpack
from orec_sim.utils.io.yaml_files import read_yaml


class RenderStaging:
    """The staged files of one render. Use `open_staging` to create it.

    Attributes:
        data_directory: Where to write the data set.
    """

    def __init__(self, output_directory: Path) -> None:
        self._output_directory = output_directory
        self._root = output_directory / RENDER_STAGING_NAME
        self._request_path = self._root / "request.yaml"
        self._journal_directory = self._root / "journal"
        self._complete_directory = self._root / "complete"
        self.data_directory = self._root / "data"

    @property
    def is_complete(self) -> bool:
        """Whether every file is written, so that only `publish` is left to do."""
        return self._complete_directory.exists()

    @property
    def has_views(self) -> bool:
        """Whether any batch of views has been finished."""
        return any(self._journal_directory.glob("*.msgpack"))

    def begin(self, request: Mapping[str, str]) -> None:
        """Start the render that `request` describes, or resume it.

        Raises:
            OrecError: The output directory has other files, or views of another request.
        """
        if not self.is_complete:
            require_empty_directory(self._output_directory)
        if self.has_views:
            self._require_same_request(request)
            for path in self._root.rglob(PARTIAL_PATTERN):
                path.unlink()
        else:
            self.discard()
            write_atomically(self._request_path, yaml.safe_dump(dict(request), sort_keys=False))

    def save_records(self, records: Mapping[ViewKey, Any]) -> None:
        """Record that the files of these views are written. `pack` must accept each record."""
        if records:
            entries = [(key.category, key.number, record) for key, record in records.items()]
            name = f"{secrets.token_hex(8)}.msgpack"
            write_atomically(self._journal_directory / name, pack(entries))

    def read_records(self) -> Iterator[tuple[ViewKey, Any]]:
        """Yield what `save_records` has stored. The views of a damaged batch count as missing."""
        for path in self._journal_directory.glob("*.msgpack"):
            try:
                entries = unpack(path.read_bytes())
            except ValueError:
                continue
            yield from ((ViewKey(category, number), record) for category, number, record in entries)

    def publish(self) -> None:
        """Move the data set into the output directory, and remove the staging directory.

        Raises:
            OrecError: Another program has meanwhile created a file with one of its names.
        """
        if not self.is_complete:
            self.data_directory.rename(self._complete_directory)
        for path in sorted(self._complete_directory.iterdir()):
            destination = self._output_directory / path.name
            if destination.exists(follow_symlinks=False):
                raise OrecError(f"{destination} exists. Move it away, and run the render again.")
            path.rename(destination)
        self.discard()

    def discard(self) -> None:
        """Remove the staging directory. It is renamed first, which makes the removal atomic."""
        trash = self._root.with_name(f"{RENDER_STAGING_NAME}.removed")
        shutil.rmtree(trash, ignore_errors=True)
        if self._root.exists():
            shutil.rmtree(self._root.rename(trash), ignore_errors=True)

    def create_resume_error(self, difference: str) -> OrecError:
        """Return the error for a `difference` between the staged render and the requested one."""
        return OrecError(
            f"Cannot resume the render in {self._output_directory}: {difference}. Undo that "
            f"change, choose another output directory, or delete {self._root}."
        )

    def _require_same_request(self, request: Mapping[str, str]) -> None:
        stored = read_yaml(self._request_path)
        for key, value in request.items():
            if stored.get(key) != value:
                raise self.create_resume_error(f"{key} was {stored.get(key)}, and is now {value}")


@contextmanager
def open_staging(output_directory: Path, request: Mapping[str, str]) -> Iterator[RenderStaging]:
    """Lock `output_directory`, and start or resume a render in it.

    Args:
        output_directory: A new or empty directory, or that of an interrupted render.
        request: Everything that decides the rendered files, each under the name that errors show.

    Raises:
        OrecError: The directory is in use, or has other files or views of another request.
    """
    with lock_directory(output_directory), advise_on_resuming(output_directory, "views"):
        staging = RenderStaging(output_directory)
        staging.begin(request)
        try:
            yield staging
        except BaseException:
            if not staging.has_views:
                staging.discard()
            raise
