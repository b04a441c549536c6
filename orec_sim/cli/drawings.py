"""Save the images that commands draw. They replace no file, and are never read as input."""

import itertools
import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from PIL import Image

from orec_sim.contracts import Array
from orec_sim.errors import OrecError
from orec_sim.utils.io.files import create_directory
from orec_sim.utils.io.image_bytes import encode_image
from orec_sim.utils.names import DRAWING_SUFFIX

logger = logging.getLogger(__name__)

_MAX_STEM_BYTES = 220  # which leaves room for a number and the suffix in a name of 255 bytes


class DrawingWriter:
    """Saves images in one directory, under names that end in `DRAWING_SUFFIX`.

    Attributes:
        created_paths: The files that this writer has created.
    """

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self.created_paths: list[Path] = []

    def save(self, image: Array, stem: str) -> None:
        """Save an (H, W, 3) uint8 `image`. If another file has its name, a number follows `stem`.

        Nothing is written if the same image is already there, as when a command is repeated.
        """
        contents = encode_image(Image.fromarray(image), "png", compress_level=1)
        stem = os.fsencode(stem)[:_MAX_STEM_BYTES].decode(errors="ignore")
        stems = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
        for path in (self._directory / f"{candidate}{DRAWING_SUFFIX}" for candidate in stems):
            try:
                file = path.open("xb")
            except FileExistsError:
                if path.is_file() and path.read_bytes() == contents:
                    return
                continue
            self.created_paths.append(path)
            with file:
                file.write(contents)
            return


@contextmanager
def open_drawings(directory: Path | None) -> Iterator[DrawingWriter | None]:
    """Yield a writer for `directory`, if given. An `OrecError` removes what it has saved."""
    if directory is None:
        yield None
        return
    writer = DrawingWriter(directory)
    with create_directory(directory):
        try:
            yield writer
        except OrecError:
            for path in writer.created_paths:
                path.unlink(missing_ok=True)
            raise


def exclude_drawings[File: (str, Path)](files: Sequence[File]) -> list[File]:
    """Return `files` without the drawings that a shell pattern such as *.png has matched.

    Raises:
        OrecError: Every one of `files` is a drawing.
    """
    inputs = [file for file in files if not str(file).endswith(DRAWING_SUFFIX)]
    if files and not inputs:
        raise OrecError(f"{files[0]} is a drawing that orec-sim made, not an image of a camera")
    if drawing_count := len(files) - len(inputs):
        logger.info(f"Skipped {drawing_count:,} of orec-sim's drawings (*{DRAWING_SUFFIX}).")
    return inputs
