"""The course assignment: cross-validate, teach the best of each family, vary the threshold."""

import itertools
import logging
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from orec_sim.contracts import View
from orec_sim.contracts.abilities import SeesImages, has
from orec_sim.errors import OrecError
from orec_sim.reporting.analysis.names import format_configuration_name
from orec_sim.results.contents import list_stored_runs
from orec_sim.results.record import read_record
from orec_sim.results.rows import drop_failed_runs
from orec_sim.settings.experiment import LEARNER_SETTINGS, Experiment, validate_run_count
from orec_sim.studies.crossval.study import CrossValidation
from orec_sim.studies.kind_registry import StudyKind
from orec_sim.studies.open_ended.study import OpenEndedStudy
from orec_sim.studies.planning.plan import Plan
from orec_sim.studies.results import Results
from orec_sim.studies.results_directory import open_results_directory
from orec_sim.studies.skeleton import Study
from orec_sim.studies.stored_results import write_merged_report
from orec_sim.utils.io.output_directories import list_visible_names
from orec_sim.utils.machine import compute_default_worker_count
from orec_sim.utils.progress import format_duration

logger = logging.getLogger(__name__)

_MAX_CROSSVAL_VIEWS = 10  # per simulated category; the course's data set has 300 in all
_TIMING_SAMPLE_COUNT = 3
_DESCRIPTOR_FAMILIES = ("hand-crafted", "deep")
_THRESHOLDS_SUFFIX = "-thresholds"


class Assignment(StudyKind):
    """A sequence of ordinary studies, each of which has a subdirectory and so resumes by itself."""

    name = "assignment"
    setting_names = (
        *(key for key in OpenEndedStudy.setting_names if key != "baseline"),
        "crossval_data",
        "folds",
    )

    def __init__(self, experiment: Experiment) -> None:
        self._output_directory = experiment.out
        self._sources = experiment.input_paths
        self._thresholds = experiment.threshold
        self._crossval_settings = _select_settings(CrossValidation, experiment, out=None)
        self._lesson_settings = _select_settings(
            OpenEndedStudy, experiment, procedure="protocol", threshold=[], out=None
        )
        crossval_data = experiment.crossval_data or experiment.data
        if crossval_data:
            self._crossval_settings = self._crossval_settings.but(data=crossval_data)
        else:
            view_count = min(experiment.views or _MAX_CROSSVAL_VIEWS, _MAX_CROSSVAL_VIEWS)
            self._crossval_settings = self._crossval_settings.but(views=view_count)
        if crossval_data and not (experiment.data or experiment.scene or experiment.objects):
            self._lesson_settings = self._lesson_settings.but(data=crossval_data)

    def execute(self, quiet: bool) -> Results:
        """Check every stored step against these settings, and only then run what is missing."""
        with open_results_directory(self._output_directory, self._sources, self.name) as directory:
            names = list_visible_names(directory)
            if set(names) - {"crossval"} and not (directory / "crossval/experiment.yaml").exists():
                raise OrecError(
                    f"{directory} holds files that are not an assignment's. Choose another `out`."
                )
            with self.monitor.watch_directory(directory):
                return self._run_steps(directory, quiet)

    def _run_steps(self, directory: Path, quiet: bool) -> Results:
        crossval = self._create_step(
            CrossValidation, self._crossval_settings, directory / "crossval"
        )
        is_deep_by_run = {
            config.name: any(has(feature.cls, SeesImages) for feature in config.features)
            for config in crossval.plan.configurations
        }
        lessons = OpenEndedStudy(self._lesson_settings.but(features="good", distance=[], k=[]))
        ordering_count = len(self._lesson_settings.ordering_indices)
        lesson_count = len(set(is_deep_by_run.values())) * (ordering_count + len(self._thresholds))
        runs_per_ordering = len(lessons.get_run_columns()) // ordering_count
        run_count = len(is_deep_by_run) + lesson_count * runs_per_ordering
        validate_run_count(run_count)
        self.monitor.expect_runs(run_count, directory.glob("*/"))
        crossval.check_output_directory()
        self._check_stored_lessons(directory)
        if not quiet:
            logger.info(_estimate_work(crossval.plan, lessons.plan, ordering_count, lesson_count))
            self.monitor.announce_page()

        ranking = crossval.execute(quiet)
        finished_runs = drop_failed_runs(ranking.summary)
        lesson_results: list[Results] = []
        for is_deep, rows in finished_runs.groupby(finished_runs["run"].map(is_deep_by_run)):
            family_directory = directory / _DESCRIPTOR_FAMILIES[bool(is_deep)]
            lesson_results += self._run_lessons(rows.iloc[0], family_directory, quiet)
        if not lesson_results:
            raise OrecError(f"every configuration failed: see {ranking.folder / 'errors'}")
        step_results = [ranking, *lesson_results]
        write_merged_report([results.folder for results in step_results], directory, None)
        summaries = (
            results.summary.assign(run=f"{results.folder.name}/" + results.summary["run"])
            for results in lesson_results
        )
        return Results(
            folder=directory,
            summary=pd.concat(summaries, ignore_index=True),
            notes=list(dict.fromkeys(note for results in step_results for note in results.notes)),
            study=OpenEndedStudy.name,
        )

    def _run_lessons(self, best_row: pd.Series, directory: Path, quiet: bool) -> Iterator[Results]:
        """Run the protocol with the configuration in `best_row`, and then vary the threshold."""
        if not quiet:
            logger.info(
                f"The best {directory.name} configuration is "
                f"{format_configuration_name(best_row.to_dict())}, with "
                f"class accuracy {best_row['class_accuracy']:.3f}."
            )
        learner: dict[str, Any] = {
            key: best_row[key] if pd.notna(best_row[key]) else [] for key in LEARNER_SETTINGS
        }
        study = self._create_lessons(learner, directory)
        # Added configurations may have a new winner. The lessons of the earlier one are kept.
        for number in itertools.count(2):
            if not _has_other_learner(study):
                break
            study.plan = study.plan.replace(out=directory.with_name(f"{directory.name}-{number}"))
        results = study.execute(quiet)
        yield results
        if self._thresholds:
            thresholds_directory = Path(f"{results.folder}{_THRESHOLDS_SUFFIX}")
            yield self._create_lessons(learner, thresholds_directory).execute(quiet)

    def _create_lessons(self, learner: Mapping[str, Any], directory: Path) -> OpenEndedStudy:
        """Plan the step in `directory`: every ordering, or every threshold on the first one."""
        experiment = self._lesson_settings.but(**learner)
        if directory.name.endswith(_THRESHOLDS_SUFFIX):
            first_ordering = experiment.ordering_indices[0]
            experiment = experiment.but(
                threshold=self._thresholds, orderings=f"{first_ordering}:{first_ordering + 1}"
            )
        return self._create_step(OpenEndedStudy, experiment, directory)

    def _create_step[Step: Study](
        self, kind: type[Step], experiment: Experiment, directory: Path
    ) -> Step:
        study = kind(experiment.but(out=directory))
        study.is_substudy = True
        study.monitor = self.monitor
        return study

    def _check_stored_lessons(self, directory: Path) -> None:
        """Raise the refusals of the later steps before the cross-validation has written."""
        for family in _DESCRIPTOR_FAMILIES:
            for record_path in sorted(directory.glob(f"{family}*/experiment.yaml")):
                step_directory = record_path.parent
                if self._thresholds or not step_directory.name.endswith(_THRESHOLDS_SUFFIX):
                    learner = _read_learner(step_directory)
                    self._create_lessons(learner, step_directory).check_output_directory()


def _read_learner(directory: Path) -> dict[str, Any]:
    record = read_record(directory)
    return {key: record.get(key, []) for key in LEARNER_SETTINGS}


def _has_other_learner(study: Study) -> bool:
    """Return whether the directory of `study` has runs of another agent or other features."""
    directory = study.plan.out
    if directory is None or not directory.is_dir() or not list_stored_runs(directory):
        return False
    return _read_learner(directory) != {
        key: study.plan.settings.get(key, []) for key in LEARNER_SETTINGS
    }


def _select_settings(kind: type[StudyKind], experiment: Experiment, **changes: Any) -> Experiment:
    """Return the explicit settings of `experiment` that `kind` accepts, with `changes` applied."""
    names = experiment.model_fields_set.intersection(kind.setting_names)
    return Experiment(**{name: getattr(experiment, name) for name in names} | changes)


def _estimate_work(crossval: Plan, lessons: Plan, ordering_count: int, run_count: int) -> str:
    """Time each descriptor on a few views, and return a message with the expected durations."""
    keys = crossval.index.keys()
    sample_keys = keys[:: len(keys) // _TIMING_SAMPLE_COUNT + 1]
    samples = [view for view in crossval.scene.load_views(sample_keys) if isinstance(view, View)]
    seconds_per_view = []  # poolings of one network share its forward passes, as in the study
    for feature in crossval.features if samples else ():
        descriptor = feature.build()
        descriptor.describe(samples[0])
        start = time.perf_counter()
        for view in samples[1:]:
            descriptor.describe(view)
        seconds_per_view.append((time.perf_counter() - start) / max(len(samples) - 1, 1))
    workers = crossval.placement.workers
    core_count = max(workers, 1) if isinstance(workers, int) else compute_default_worker_count()
    category_count = len(lessons.index.contents)
    # A good agent is asked about n²/2 views in each ordering.
    lesson_view_count = min(lessons.index.view_count, ordering_count * category_count**2)
    crossval_seconds = sum(seconds_per_view) * len(keys) / core_count
    lesson_seconds = max(seconds_per_view, default=0) * lesson_view_count / core_count
    return (
        f"Ahead: {len(crossval.configurations):,} configurations to cross-validate on "
        f"{len(keys):,} views (about {format_duration(crossval_seconds)} to describe them), then "
        f"{run_count} runs over {category_count} categories (up to "
        f"{format_duration(lesson_seconds)}, if the slowest features win). "
        "What is cached or finished is not done again."
    )
