"""Export of a simulated scene as a data set, with preview images."""

import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import batched
from pathlib import Path
from typing import Any

import xxhash
from PIL import Image

from orec_sim.contracts import ViewKey
from orec_sim.contracts.abilities import AnnotatesFrames, TakesPictures, has
from orec_sim.contracts.writers import DataSetWriter, FrameWriter
from orec_sim.errors import BadView, OrecError
from orec_sim.registry.lookup import list_entry_points
from orec_sim.registry.specs import format_setting
from orec_sim.settings.experiment import RENDER_SETTINGS, Experiment
from orec_sim.studies.export.cloud_writer import CloudWriter, RenderClouds
from orec_sim.studies.export.frame_job import RenderFrames
from orec_sim.studies.export.staging import RenderStaging, open_staging
from orec_sim.studies.planning.plan import Plan
from orec_sim.utils.fonts import draw_text
from orec_sim.utils.introspection.code_digest import compute_code_digest
from orec_sim.utils.io.files import write_atomically
from orec_sim.utils.io.image_bytes import encode_image
from orec_sim.utils.io.packing import pack
from orec_sim.utils.names import strip_plug_in_directories
from orec_sim.utils.progress import create_progress_bar
from orec_sim.utils.seeds import compute_digest
from orec_sim.workers.job_runner import JobFailure

logger = logging.getLogger(__name__)

_VIEWS_PER_JOB = 40
_TILE_SIDE = 120  # pixels
_TILES_PER_CATEGORY = 4
_MAX_SHEET_CATEGORIES = 200
_MARGIN = 6
_LABEL_HEIGHT = 23
_CAPTION_HEIGHT = 24


def render_data_set(experiment: Experiment, frames: bool = False, quiet: bool = False) -> Path:
    """Write each object's cloud or, with `frames`, whole frames as a BOP data set.

    The files appear in `experiment.out` once all are written. After an interruption, a call with
    the same settings renders only the views that are missing.

    Args:
        experiment: The scene, the seed, the workers and the output directory.
        frames: Whether to write whole frames. The scene must then annotate them.
        quiet: Whether to hide the progress bar.

    Returns:
        The data set's directory.

    Raises:
        OrecError: The directory is in use, or has other files or a render with other settings.
    """
    output_directory = experiment.out
    if output_directory is None:
        raise OrecError("set `out` to the directory to write the data set in")
    plan = Plan(experiment.but(raw=True), RENDER_SETTINGS)  # views are cleaned when they are read
    if frames and not has(plan.scene.scene, AnnotatesFrames):
        raise OrecError(f"the scene {plan.index.name} gives no whole frames")
    for note in plan.notes:
        logger.info(note)
    with open_staging(output_directory, _describe_request(plan, frames)) as staging:
        if not staging.is_complete:
            _write_data_set(plan, frames, staging, quiet)
        staging.publish()
    return output_directory


def _load_frame_writer() -> type[FrameWriter]:
    writer_class: type[FrameWriter] = list_entry_points("writers")["bop"].load()
    return writer_class


def _create_jobs(keys: Iterable[ViewKey], frames: bool) -> list[Any]:
    batches = batched(keys, _VIEWS_PER_JOB, strict=False)
    if frames:
        writer_class = _load_frame_writer()
        return [RenderFrames(keys=batch, writer_class=writer_class) for batch in batches]
    return [RenderClouds(keys=batch) for batch in batches]


def _describe_request(plan: Plan, frames: bool) -> dict[str, str]:
    """Return all that decides the rendered files, by the name to show if it differs."""
    scene = plan.scene.component
    classes = (_load_frame_writer(), RenderFrames) if frames else (CloudWriter, RenderClouds)
    writer_digest = compute_digest(*map(compute_code_digest, classes))
    # Paths and the window may change. The scene's identity covers the paths' contents.
    settings = {
        key: format_setting(value)
        for key, value in scene.get_settings().items()
        if key != "gui" and isinstance(value, bool | int | float)
    }
    return {
        "frames": str(frames),
        "scene": strip_plug_in_directories(scene.name),
        "seed": str(plan.seed),
        **settings,
        "the digest of the scene's settings, files and code": plan.scene.compute_identity()[:12],
        "the digest of orec-sim's code": writer_digest[:12],
    }


def _write_data_set(plan: Plan, frames: bool, staging: RenderStaging, quiet: bool) -> None:
    scene: Any = plan.scene.scene
    directory = staging.data_directory
    writer: DataSetWriter
    if frames:
        writer = _load_frame_writer()(directory, plan.index.contents, scene)
    else:
        writer = CloudWriter(directory, plan.index.keys())
    written_keys = _render_missing_views(plan, frames, writer, staging, quiet)
    for note in writer.finish():
        logger.info(note)
    if has(scene, TakesPictures):
        overview = Image.fromarray(scene.overview(written_keys[0]))
        write_atomically(directory / "robot.png", encode_image(overview))
        contact_sheet = _draw_contact_sheet(scene, written_keys)
        write_atomically(directory / "contact_sheet.png", encode_image(contact_sheet))


def _render_missing_views(
    plan: Plan, frames: bool, writer: DataSetWriter, staging: RenderStaging, quiet: bool
) -> list[ViewKey]:
    """Render the views that `staging` lacks, and return the keys of all that are written."""
    unit = "frames" if frames else "views"
    keys = plan.index.keys()
    stored_digests = {}
    for key, (record, view_digest) in staging.read_records():
        writer.restore(key, record)
        stored_digests[key] = view_digest
    written_keys = set(stored_digests)
    if written_keys:
        if plan.scene.component.plug_in:
            _require_same_views(plan, frames, stored_digests, staging)
        logger.info(
            f"Resuming: {len(written_keys):,} of {len(keys):,} {unit} are already rendered."
        )
    missing_keys = [key for key in keys if key not in written_keys]
    if not missing_keys:
        return keys
    jobs = _create_jobs(missing_keys, frames)
    skip_reasons: dict[str, None] = {}
    with (
        create_progress_bar(unit, len(keys), quiet) as progress,
        plan.open_executor(len(jobs)) as executor,
    ):
        progress.completed_count = len(written_keys)
        for index, outcome in executor.run_jobs(jobs, progress.refresh_display):
            records = {}
            for key, rendered in zip(jobs[index].keys, _get_views(outcome), strict=True):
                if not isinstance(rendered, BadView):
                    records[key] = writer.add(key, rendered), _digest_view(rendered)
                elif plan.skip_bad:
                    skip_reasons[str(rendered)] = None
                else:
                    raise rendered.to_study_error()
            staging.save_records(records)
            written_keys.update(records)
            progress.completed_count += len(jobs[index].keys)
    for reason in skip_reasons:
        logger.info(f"Skipped {reason}")
    if not written_keys:
        raise OrecError("none of the views could be rendered")
    return [key for key in keys if key in written_keys]


def _require_same_views(
    plan: Plan,
    frames: bool,
    stored_digests: Mapping[ViewKey, bytes],
    staging: RenderStaging,
) -> None:
    """Render a stored view of each object again: a user's scene may read files that changed."""
    keys_by_object = {
        (key.category, plan.index.get_view_info(key).instance): key for key in stored_digests
    }
    jobs = _create_jobs(sorted(keys_by_object.values()), frames)
    with plan.open_executor(len(jobs)) as executor:
        for index, outcome in executor.run_jobs(jobs, lambda: None):
            for key, rendered in zip(jobs[index].keys, _get_views(outcome), strict=True):
                if isinstance(rendered, BadView) or _digest_view(rendered) != stored_digests[key]:
                    name = plan.index.get_view_name(key)
                    raise staging.create_resume_error(f"the view {name} is now different")


def _get_views(outcome: Any) -> list[Any]:
    if isinstance(outcome, JobFailure):
        raise OrecError(f"the scene failed: {outcome.traceback or outcome.reason}")
    return list(outcome)


def _digest_view(rendered: Any) -> bytes:
    return xxhash.xxh3_64_digest(pack(rendered))


def _draw_contact_sheet(scene: TakesPictures, keys: Sequence[ViewKey]) -> Image.Image:
    """Draw a roughly square grid with one labelled row of tiles for each category."""
    keys_by_category: dict[str, list[ViewKey]] = {}
    for key in keys:
        keys_by_category.setdefault(key.category, []).append(key)
    groups = [views[:_TILES_PER_CATEGORY] for views in keys_by_category.values()][
        :_MAX_SHEET_CATEGORIES
    ]
    cell_width = max(map(len, groups)) * _TILE_SIDE + 2 * _MARGIN
    cell_height = _TILE_SIDE + _LABEL_HEIGHT + 3
    columns = math.ceil(math.sqrt(len(groups) * cell_height / cell_width))
    grid_height = math.ceil(len(groups) / columns) * cell_height
    caption_height = _CAPTION_HEIGHT if len(groups) < len(keys_by_category) else 0
    sheet = Image.new("RGB", (columns * cell_width, grid_height + caption_height), "white")
    if caption_height:
        caption = f"The first {len(groups):,} of {len(keys_by_category):,} categories."
        draw_text(sheet, (_MARGIN, grid_height + 4), caption, color="black", size=15)
    for index, group in enumerate(groups):
        left = index % columns * cell_width + _MARGIN
        top = index // columns * cell_height
        draw_text(sheet, (left, top + 4), group[0].category, color="black", size=15)
        for tile, key in enumerate(group):
            image = Image.fromarray(scene.photograph(key, 2 * _TILE_SIDE))
            sheet.paste(image.reduce(2), (left + tile * _TILE_SIDE, top + _LABEL_HEIGHT))
    return sheet
