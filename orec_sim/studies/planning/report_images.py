"""The report's images of mistakes and of the scene, which only the study's workers can render."""

import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from orec_sim.contracts import ViewKey
from orec_sim.errors import BadView
from orec_sim.metrics.accumulators import AnswerCounts
from orec_sim.registry.component import Component
from orec_sim.registry.lookup import resolve_component
from orec_sim.reporting.analysis.confusions import (
    get_category_image_path,
    get_view_image_path,
    list_frequent_mistakes,
)
from orec_sim.results.contents import SCENE_IMAGE_NAME
from orec_sim.results.store import ResultsStore
from orec_sim.runtime.executor import Executor
from orec_sim.utils.io.image_bytes import encode_image
from orec_sim.utils.io.packing import unpack
from orec_sim.workers.job_runner import JobFailure, JobRunner
from orec_sim.workers.scene_worker import SceneIndex

_PALETTE_SIZE = 96  # keeps the files small, since a page may have hundreds


@functools.cache
def get_thumbnail_feature() -> Component:
    """Return the descriptor that renders a view's thumbnail.

    As a descriptor, it is cached, and runs on a node that has the scene's files.
    """
    return resolve_component(
        "features", "images:resolution=130,views=sensor_color/xy"
    ).prepare_for_study()


def save_report_images(
    answers: Iterable[AnswerCounts], index: SceneIndex, executor: Executor, store: ResultsStore
) -> None:
    """Write the scene's overview, and thumbnails of the most frequent mistakes in `answers`.

    Images affect no result, so any that cannot be rendered is skipped.
    """

    @functools.cache
    def get_view_numbers(category: str) -> dict[str, int]:
        return {view.name: number for number, view in enumerate(index.contents[category])}

    keys_by_path = {}
    for configuration_answers in answers:
        for mistake in list_frequent_mistakes(configuration_answers):
            view_name = mistake.views[0]
            view_number = get_view_numbers(mistake.category)[view_name]
            keys_by_path[get_view_image_path(view_name)] = ViewKey(mistake.category, view_number)
            for category in index.contents.keys() & {mistake.category, mistake.answer}:
                training_numbers = index.split[category].train if index.split else ()
                example_number = next(iter(training_numbers), 0)
                keys_by_path[get_category_image_path(category)] = ViewKey(category, example_number)
    missing = {path: key for path, key in keys_by_path.items() if not (store.path / path).exists()}
    job = ImageJob(keys_by_path=missing, feature_name=str(get_thumbnail_feature()))
    [(_, files)] = executor.run_jobs([job], lambda: None)
    if not isinstance(files, JobFailure):
        for path, contents in files.items():
            store.write_file(path, contents)


@dataclass(frozen=True)
class ImageJob:
    """A job that renders the scene's overview and a thumbnail of each of some views."""

    keys_by_path: Mapping[str, ViewKey]
    feature_name: str

    def execute(self, runner: JobRunner) -> dict[str, bytes]:
        """Return the encoded images, by their paths within the results directory."""
        from PIL import Image

        overview = runner.get_overview()
        files = {SCENE_IMAGE_NAME: overview} if overview else {}
        fetched = runner.fetch(list(self.keys_by_path.values()), [self.feature_name])
        for path, entries in zip(self.keys_by_path, fetched, strict=True):
            if not isinstance(entries, BadView):
                color, depth = unpack(entries.packed[0])[0]
                image = Image.fromarray(color if color.any() else depth)
                files[path] = encode_image(image.quantize(_PALETTE_SIZE))
        return files
