"""Sweeps over seeds, scenes or data sets: a whole study for each value, and one report."""

import itertools
import logging
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from orec_sim.errors import OrecError
from orec_sim.registry.component import Component
from orec_sim.registry.lookup import parse_spec, resolve_variants
from orec_sim.registry.specs import to_plain_setting
from orec_sim.results.contents import list_stored_runs
from orec_sim.results.record import SWEEP_STUDY, Provenance, create_record, read_record
from orec_sim.settings.experiment import MAX_SWEEP_STUDIES, Experiment, validate_run_count
from orec_sim.studies.kind_registry import StudyKind
from orec_sim.studies.monitoring.monitor import Monitor
from orec_sim.studies.planning.baseline import require_baseline
from orec_sim.studies.results import Results, load_results
from orec_sim.studies.results_directory import open_results_directory
from orec_sim.studies.skeleton import Study
from orec_sim.utils.io.files import write_atomically
from orec_sim.utils.io.output_directories import list_visible_names
from orec_sim.utils.names import to_safe_file_name

logger = logging.getLogger(__name__)


class _SweepPoint(NamedTuple):
    """One combination of the swept values, which is one study."""

    changes: dict[str, Any]  # to the sweep's settings
    columns: dict[str, Any]  # its values in the summary


def is_sweep(experiment: Experiment, kind: type[StudyKind]) -> bool:
    """Return whether `experiment` needs more than one study of this `kind`."""
    swept_names = experiment.sweep.keys() - kind.inner_sweep_names
    return bool(swept_names) or len(_resolve_scenes(experiment, kind)) > 1


class Sweep:
    """A set of ordinary studies, each of which has a subdirectory and so resumes by itself."""

    def __init__(self, kind: type[StudyKind], experiment: Experiment) -> None:
        if not issubclass(kind, Study):
            raise OrecError(f"the {kind.name} takes one seed, scene and data set")
        self.monitor = Monitor()
        self._kind = kind
        self._experiment = experiment
        self._points = {
            to_safe_file_name(
                "_".join(f"{key}-{value}" for key, value in point.columns.items())
            ): point
            for point in _expand_points(experiment, kind)
        }

    def execute(self, quiet: bool) -> Results:
        """Check every study against the output directory, and only then run what is missing."""
        from orec_sim.studies.stored_results import write_merged_report

        experiment = self._experiment
        studies = self._plan_studies()
        if experiment.baseline:
            plans = [(studies[name].plan, point.columns) for name, point in self._points.items()]
            require_baseline(experiment.baseline, plans)
        sources = [source for study in studies.values() for source in study.plan.sources]
        with open_results_directory(experiment.out, sources, self._kind.name) as directory:
            self._require_same_sweep(directory)
            with self.monitor.watch_directory(directory):
                notes = self._run_studies(studies, directory, quiet)
            write_merged_report([directory], directory, experiment.baseline, pdf=False)
            return replace(load_results(directory), notes=list(dict.fromkeys(notes)))

    def _plan_studies(self) -> dict[str, Study]:
        """Plan each study. The first one shows whether the whole sweep has too many runs."""
        fleet_sizes = [
            point.changes.get("robots", self._experiment.robot_count) or 1
            for point in self._points.values()
        ]
        studies: dict[str, Study] = {}
        run_count = 0
        for name, point in self._points.items():
            study = self._kind(self._experiment.but(**point.changes))
            run_count += len(study.get_run_columns())
            if not studies:
                validate_run_count(run_count // fleet_sizes[0] * sum(fleet_sizes))
            validate_run_count(run_count)
            studies[name] = study
        return studies

    def _run_studies(self, studies: Mapping[str, Study], directory: Path, quiet: bool) -> list[str]:
        """Check and then execute all `studies`, and return their notes."""
        has_runs = {}
        for name, study in studies.items():
            study.plan = study.plan.replace(out=directory / name)
            study.has_report = False
            study.is_substudy = True
            study.monitor = self.monitor
            has_runs[name] = study.check_output_directory()
        self._write_record(directory)
        run_count = sum(len(study.get_run_columns()) for study in studies.values())
        self.monitor.expect_runs(run_count, (directory / name for name in studies))
        if not quiet:
            self.monitor.announce_page()
        notes: list[str] = []
        # New studies go first: if their data is unusable, the stored ones are still untouched.
        for name in sorted(studies, key=has_runs.__getitem__):
            if not quiet:
                logger.info(f"Running {name}")
            notes += studies[name].execute(quiet).notes
        return notes

    def _require_same_sweep(self, directory: Path) -> None:
        if not (names := list_visible_names(directory)):
            return
        if "experiment.yaml" not in names:
            raise OrecError(
                f"{directory} holds files that are not a study's. Choose another `out`."
            )
        provenance = read_record(directory)["provenance"]
        if provenance["study"] != SWEEP_STUDY:
            raise OrecError(
                f"{directory} holds another study: a single {provenance['study']}, not a sweep. "
                "Choose another `out`."
            )
        for name in provenance.get("parts", {}):
            if name not in self._points and name in names and list_stored_runs(directory / name):
                raise OrecError(
                    f"{directory} holds another study: it has the part {name}, which these "
                    "settings leave out. Choose another `out`."
                )

    def _write_record(self, directory: Path) -> None:
        record = create_record(
            self._experiment.to_record(self._kind.setting_names), Provenance(SWEEP_STUDY)
        )
        record["provenance"]["parts"] = {
            name: point.columns for name, point in self._points.items()
        }
        text = yaml.safe_dump(record, sort_keys=False, allow_unicode=True)
        write_atomically(directory / "experiment.yaml", text)


def _resolve_scenes(experiment: Experiment, kind: type[StudyKind]) -> list[Component]:
    """Expand the scenes, once a count has shown that the sweep has few enough studies."""
    specs = experiment.sweep.get("scene", [experiment.scene] if experiment.scene else [])
    parsed_specs = (parse_spec(kind.scene_role, spec) for spec in specs)
    scene_count = sum(scene.count_variants(options) for scene, options in parsed_specs)
    other_counts = (len(values) for key, values in experiment.sweep.items() if key != "scene")
    if (study_count := max(scene_count, 1) * math.prod(other_counts)) > MAX_SWEEP_STUDIES:
        raise OrecError(
            f"a sweep may have {MAX_SWEEP_STUDIES:,} seeds, scenes and data sets at most, "
            f"and these settings give {study_count:,}"
        )
    scenes = (scene for spec in specs for scene in resolve_variants(kind.scene_role, spec))
    return list(dict.fromkeys(scenes))


def _expand_points(experiment: Experiment, kind: type[StudyKind]) -> Iterator[_SweepPoint]:
    other_names = ("scene", *kind.inner_sweep_names)
    axes = {key: values for key, values in experiment.sweep.items() if key not in other_names}
    if scenes := _resolve_scenes(experiment, kind):
        axes["scene"] = scenes
    scene_settings = {
        key: [to_plain_setting(scene.get_settings().get(key)) for scene in scenes]
        for key in dict(option for scene in scenes for option in scene.options)
    }
    varied_keys = [key for key, values in scene_settings.items() if len(set(map(str, values))) > 1]
    has_several_scene_names = len({scene.name for scene in scenes}) > 1
    for combination in itertools.product(*axes.values()):
        changes = dict(zip(axes, combination, strict=True))
        columns = {
            key: _to_column_value(value, axes[key])
            for key, value in changes.items()
            if key != "scene"
        }
        if scene := changes.get("scene"):
            if has_several_scene_names:
                columns["scene"] = scene.name
            columns |= {key: scene_settings[key][scenes.index(scene)] for key in varied_keys}
        yield _SweepPoint(changes=changes, columns=columns)


def _to_column_value(value: Any, axis: list[Any]) -> Any:
    """Shorten a data set's path to its last component, unless another on `axis` has the same."""
    names = [choice.name if isinstance(choice, Path) else choice for choice in axis]
    is_unique = isinstance(value, Path) and names.count(value.name) == 1
    return value.name if is_unique else to_plain_setting(value)
