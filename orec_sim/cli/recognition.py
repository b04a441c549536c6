"""Define the command that classifies objects in clouds, frames and bags."""

import itertools
import json
import logging
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from orec_sim.errors import BadView, OrecError

if TYPE_CHECKING:
    from orec_sim.checkpoints.memory import Recognized
    from orec_sim.clouds.reading import ViewReader
    from orec_sim.clouds.sources import NamedSource
    from orec_sim.contracts import Array, View

logger = logging.getLogger(__name__)

_BATCH_POINTS = 150_000  # small clouds are described together, and a whole frame at once


def recognize(
    *files: str,
    memory: Path,
    input: Literal["auto", "object", "frame"] = "auto",
    unknown_below: float | None = None,
    draw: Path | None = None,
    topic: str | None = None,
    color_topic: str | None = None,
    agent: str | None = None,
    features: str | None = None,
    scale: float | None = None,
    camera: Path | None = None,
    raw: bool = False,
    skip_bad: bool = False,
) -> None:
    """Print a JSON line per object: file, category, confidence, known, centroid, box.

    For example:
        orec-sim recognize table.pcd --memory robot.msgpack --draw boxes

    Args:
        files: Segmented objects, whole frames of a table, directories of them, or ROS 1 and 2 bags.
        memory: A memory file that a run or `orec-sim learn` saved.
        input: What each file holds. Default: auto, which infers that from its points.
        unknown_below: The confidence from which an object is known. Default: the memory's own.
        draw: A directory in which to save each frame with its boxes and names. Default: none.
        topic: A bag's topic of clouds or depth images. Default: its only one.
        color_topic: A bag's topic of colour images, or `none` for no colour. Default: its only one.
        agent: Your module:Class, if the memory was made with one. Default: none.
        features: Your descriptor's module:Class, if the memory has one. Default: none.
        scale: Metres per unit of the files: 0.001 for millimetres. Default: 1, but whole shapes
            without a unit are resized.
        camera: A file that describes the camera of depth images. Default: none.
        raw: Use each cloud unchanged, without segmenting or cleaning it. Default: off.
        skip_bad: Skip files that cannot be used, and list them. Default: off.
    """
    from orec_sim.checkpoints.memory import load_memory
    from orec_sim.cli.drawings import exclude_drawings, open_drawings
    from orec_sim.clouds.reading import ViewReader

    loaded_memory = load_memory(memory, agent, features)
    if unknown_below is not None:
        loaded_memory.unknown_below = unknown_below
    segmented = None if input == "auto" else input == "object"
    reader = ViewReader(scale, camera, raw)
    frame_numbers = itertools.count(1)
    inputs = _read_views(
        exclude_drawings(files), reader, camera, segmented, topic, color_topic, skip_bad
    )
    with open_drawings(draw) as drawings:
        for batch in _batch_views(inputs):
            results = loaded_memory.recognize_all([view for _, view in batch], raw=raw)
            for (origin, view), objects in zip(batch, results, strict=True):
                if not objects:
                    message = f"{view.name}: nothing stands on a table."
                    if origin.stamp is None:
                        message += " If it is one object, pass --input object."
                    logger.info(message)
                for recognized in objects:
                    print(json.dumps(_create_record(origin, recognized)), flush=True)
                if drawings:
                    stem = f"{next(frame_numbers):06}-{Path(origin.file).stem}"
                    drawings.save(_draw_objects(view, objects), stem)


def _read_views(
    paths: Sequence[str],
    reader: ViewReader,
    camera: Path | None,
    segmented: bool | None,
    topic: str | None,
    color_topic: str | None,
    skip_bad: bool,
) -> Iterator[tuple[NamedSource, View]]:
    """Yield the view of each file in `paths`, or of each frame of a bag, with its origin."""
    from orec_sim.cli.tools import read_files
    from orec_sim.clouds.sources import is_bag, iterate_input_files, iterate_sources

    def read_file(file: str) -> Iterator[tuple[NamedSource, View]]:
        for origin in iterate_sources(file, topic, camera, color_topic):
            if origin.stamp is None:
                yield origin, reader.read_view(origin.source, segmented=segmented)
                continue
            try:
                view = reader.read_view(origin.source, f"{file} at {origin.stamp:.3f} s", segmented)
                yield origin._replace(source=None), view
            except BadView as error:  # such as a frame with the lens covered
                if type(error) is not BadView:  # a subclass would recur in every frame
                    raise
                logger.warning(f"Skipped {error}")

    files = [file for path in paths for file in iterate_input_files(path)]
    has_topic = topic is not None or color_topic is not None
    if has_topic and not any(is_bag(Path(file)) for file in files):
        raise OrecError("--topic and --color-topic are for bags, and none of the files is a bag")
    return read_files(files, read_file, skip_bad)


def _batch_views(
    inputs: Iterator[tuple[NamedSource, View]],
) -> Iterator[list[tuple[NamedSource, View]]]:
    """Group small clouds into batches. A bag's frame ends its batch, and so is reported at once."""
    from orec_sim.features.extractor import MAX_BATCH_SIZE

    batch = []
    point_count = 0
    for origin, view in inputs:
        batch.append((origin, view))
        point_count += len(view.points)
        if point_count >= _BATCH_POINTS or len(batch) == MAX_BATCH_SIZE or origin.stamp is not None:
            yield batch
            batch = []
            point_count = 0
    yield batch


def _create_record(origin: NamedSource, recognized: Recognized) -> dict[str, Any]:
    record: dict[str, Any] = {"file": origin.file}
    if origin.stamp is not None and math.isfinite(origin.stamp):
        record["stamp"] = round(origin.stamp, 6)
    record |= {
        "category": recognized.category,
        "confidence": float(recognized.confidence),
        "known": recognized.known,
    }
    if recognized.view.image is None:
        record["centroid"] = recognized.centroid.round(5).tolist()
        record["box"] = recognized.box.round(5).tolist()
    if recognized.pixel_box is not None:
        record["pixel_box"] = recognized.pixel_box.tolist()
    return record


def _draw_objects(frame: View, objects: Sequence[Recognized]) -> Array:
    from orec_sim.clouds.geometry.projection import draw_labelled_objects

    annotations = []
    for recognized in objects:
        caption = f"{recognized.category} {recognized.confidence:.2f}"
        annotations.append(
            (recognized.view, caption if recognized.known else "unknown", recognized.known)
        )
    return draw_labelled_objects(frame, annotations)
