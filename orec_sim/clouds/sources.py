"""List the clouds in the files, directories and bags that a user names."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from orec_sim.clouds.io.generated_files import require_finished_render
from orec_sim.clouds.io.listing import select_image_views, select_view_files
from orec_sim.clouds.io.ros.bag_files import is_bag
from orec_sim.errors import BadView
from orec_sim.utils.names import compute_natural_sort_key, is_ignored_entry


class NamedSource(NamedTuple):
    """Holds the input for one view, with the file that it comes from."""

    file: str
    stamp: float | None  # the time of a bag's frame, in seconds
    source: Any  # the input of a `ViewReader`


def iterate_input_files(path: str) -> Iterator[str]:
    """Yield `path` if it is a file or a bag, or else each view and bag below it, in natural order.

    Raises:
        BadView: The directory contains no view and no bag.
    """
    if not Path(path).is_dir() or is_bag(Path(path)):
        yield path
        return
    count = 0
    images: list[str] = []  # which count only if there is nothing else
    for directory, subdirectories, names in os.walk(path):
        require_finished_render(directory)
        visible = sorted(
            (d for d in subdirectories if not is_ignored_entry(d)), key=compute_natural_sort_key
        )
        names = [name for name in names if not is_ignored_entry(name)]
        bags = [name for name in (*names, *visible) if is_bag(Path(directory, name))]
        subdirectories[:] = [name for name in visible if name not in bags]
        views, _ = select_view_files(Path(directory), names)
        count += len(views) + len(bags)
        if not count:
            image_views = select_image_views(Path(directory), names)
            images += (os.path.join(directory, name) for _, name in image_views)  # noqa: PTH118
        for name in (*(file for _, file in views), *sorted(bags, key=compute_natural_sort_key)):
            yield os.path.join(directory, name)  # noqa: PTH118 (keeps the user's spelling)
    if not count and images:
        yield from images
    elif not count:
        raise BadView(f"{path}: found no clouds, images or bags in this directory")


def iterate_sources(
    file: str, topic: str | None, camera: Path | None, color_topic: str | None = None
) -> Iterator[NamedSource]:
    """Yield `file`, or each frame if it is a bag. `read_bag_frames` documents the arguments."""
    if not is_bag(Path(file)):
        yield NamedSource(file=file, stamp=None, source=file)
        return
    from orec_sim.clouds.io.ros.bags import read_bag_frames

    for stamp, cloud in read_bag_frames(Path(file), topic, camera, color_topic):
        yield NamedSource(file=file, stamp=stamp, source=cloud)
