"""Resolving the settings into what will run: a scene, configurations and an executor."""

import copy
import os
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from orec_sim.contracts import ViewKey
from orec_sim.contracts.base_classes import ComponentBase, with_defaults
from orec_sim.errors import OrecError
from orec_sim.features.cache import get_default_cache_directory
from orec_sim.registry.component import Component, analyze_components
from orec_sim.results.record import CLASS_PREFIX
from orec_sim.results.swept import collect_default_settings
from orec_sim.runtime.address import resolve_cluster_address
from orec_sim.runtime.executor import ExecutionConfig, Executor, Workload
from orec_sim.runtime.factory import open_executor
from orec_sim.runtime.hardware import query_cluster_hardware
from orec_sim.settings.experiment import Experiment, require_outside_inputs
from orec_sim.studies.planning.configurations import Configuration, expand_configurations
from orec_sim.studies.planning.preparation import ComponentPreparer, summarize_data
from orec_sim.studies.planning.report_images import get_thumbnail_feature
from orec_sim.studies.planning.sources import create_empty_scene, open_scene
from orec_sim.utils.hardware import use_hardware_query
from orec_sim.utils.introspection.code_digest import analyze_code, compute_binding_digest
from orec_sim.utils.introspection.module_origins import is_built_in
from orec_sim.utils.names import format_list_note
from orec_sim.utils.seeds import compute_digest
from orec_sim.workers.feature_worker import FeatureRequirements
from orec_sim.workers.run_files import RunFileWriter
from orec_sim.workers.scene_worker import SceneIndex, SceneWorker

_MAX_LISTED_CATEGORIES = 200


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Plan:
    """The immutable result of resolving an `Experiment`. `replace` returns a changed copy.

    Creating it checks everything that can be checked before work starts or anything is written.

    Args:
        experiment: The settings, without swept values.
        setting_names: The names of the settings that this kind of study takes. Without
            features it has no configurations, and without teacher those have no teacher.
        has_views: False if the jobs create their own worlds.
    """

    seed: int
    skip_bad: bool
    placement: ExecutionConfig
    out: Path | None
    sources: tuple[Path, ...]
    baseline: str | None
    scene: SceneWorker
    index: SceneIndex
    split: str  # view, instance or official
    notes: tuple[str, ...]  # for the user
    data_notes: tuple[str, ...]  # those of them that the report shows
    configurations: tuple[Configuration, ...]
    features: tuple[Component, ...]  # the distinct descriptors of all configurations
    job_components: tuple[Component, ...]  # what the jobs build, such as agents and teachers
    defaults: Mapping[str, Any]  # by component, of the settings that some configuration changes
    settings: Mapping[str, Any]  # as recorded in experiment.yaml
    implied_names: tuple[str, ...]  # of those settings that are the components' defaults
    run_files: RunFileWriter | None = None  # once a results directory is open

    def __init__(
        self, experiment: Experiment, setting_names: Collection[str], has_views: bool = True
    ) -> None:
        if swept_name := next(iter(experiment.sweep), None):
            raise OrecError(f"{swept_name}: only `run` and `crossval` take several values")
        address = None if experiment.workers == 0 else resolve_cluster_address(experiment.address)
        require_outside_inputs(
            experiment.input_paths, (experiment.cache or get_default_cache_directory()).resolve()
        )
        if os.environ.get("OREC_SIM_CACHE"):  # networks are kept there, regardless of `cache`
            require_outside_inputs(experiment.input_paths, get_default_cache_directory().resolve())
        scene = (
            open_scene(experiment, "labels" in setting_names) if has_views else create_empty_scene()
        )
        index = scene.index
        split = _choose_split(experiment.split, index) if "split" in setting_names else "view"
        notes = [*scene.notes, *(_describe_split(index) if split == "official" else ())]
        resolved: list[Configuration] = []
        preparer = ComponentPreparer(summarize_data(scene, experiment.data, split))
        if "features" in setting_names:
            given_kind = index.features[0] if index.features else None
            with use_hardware_query(
                lambda: None if experiment.workers == 0 else query_cluster_hardware(address)
            ):
                resolved, skip_reasons = expand_configurations(
                    experiment, "teacher" in setting_names, given_kind, preparer
                )
            notes += [f"Skipped: {reason}" for reason in skip_reasons]
        shared_defaults = _find_shared_defaults(experiment, resolved, index)
        members = [member for config in resolved for member in config.get_members()]
        features = (feature for member in members for feature in member.features)
        job_components = (
            component
            for member in members
            for component in (member.agent, member.teacher, member.sharing)
        )
        vars(self).update(
            seed=experiment.seed,
            skip_bad=experiment.skip_bad,
            placement=ExecutionConfig(
                workers=experiment.workers, address=address, cache=experiment.cache
            ),
            out=experiment.out,
            sources=tuple(experiment.input_paths),
            baseline=experiment.baseline,
            scene=scene,
            index=index,
            split=split,
            notes=(*notes, *preparer.notes),
            data_notes=tuple(preparer.notes),
            configurations=tuple(resolved),
            features=tuple(dict.fromkeys(features)),
            job_components=tuple(filter(None, job_components)),
            defaults=collect_default_settings(
                component for config in resolved for component in config.components
            ),
            settings=experiment.but(split=split, **shared_defaults).to_record(setting_names),
            implied_names=tuple(shared_defaults),
        )

    def replace(self, **changes: Any) -> Plan:
        """Return a copy of the plan in which the attributes in `changes` have new values."""
        if unknown := changes.keys() - {field.name for field in fields(self)}:
            raise TypeError(f"Plan has no attribute {min(unknown)!r}")
        plan = copy.copy(self)
        vars(plan).update(changes)
        return plan

    @property
    def components(self) -> list[Component]:
        """The scene, the descriptors and the components that the jobs build."""
        return [self.scene.component, *self.features, *self.job_components]

    def get_definitions(self) -> dict[str, str]:
        """Return a digest of each plug-in, and of each function and variable that it uses."""
        digests: defaultdict[str, set[str]] = defaultdict(set)
        plug_ins = [
            component
            for component in self.components
            if component.plug_in or component.get_object_options()
        ]
        for component in plug_ins:
            name = f"{CLASS_PREFIX}{component.cls.__module__}.{component.cls.__qualname__}"
            options = (analyze_code(value).digest for value in component.get_object_options())
            digests[name].add(
                compute_digest(component.code_digest, str(component.fixed_settings), *options)
            )
        for binding, value in analyze_components(plug_ins).bindings.items():
            if not is_built_in(binding.module):
                digests[str(binding)].add(compute_binding_digest(binding, value))
        return {name: compute_digest(*sorted(digests[name]))[:12] for name in sorted(digests)}

    def list_view_keys(self, include_test_views: bool = True) -> list[ViewKey]:
        """List every view that the split teaches and, if `include_test_views`, quizzes on."""
        if self.split != "official":
            return self.index.keys()
        keys = []
        for category, split in self.index.split.items():
            test_numbers = split.test if include_test_views and split.train else ()
            keys += [ViewKey(category, number) for number in (*split.train, *test_numbers)]
        return keys

    def require_two_categories(self) -> None:
        """Raise an `OrecError` if fewer than two categories have views to teach."""
        categories = self.index.list_teachable_categories(self.split)
        if len(categories) < 2:
            source = next(iter(self.sources), self.index.name)
            reason = f"{source}: a study needs two categories or more, but found {categories}"
            raise OrecError("\n".join([reason, *self.notes]))

    def get_only_configuration(self, reason: str) -> Configuration:
        """Return the only configuration.

        Raises:
            OrecError: There are several. The message begins with `reason`.
        """
        if len(self.configurations) > 1:
            raise OrecError(f"{reason}: name one each of agent, features, distance and k")
        return self.configurations[0]

    def open_executor(
        self, max_concurrent_jobs: int, is_long_running: bool = False
    ) -> AbstractContextManager[Executor]:
        """Return a context that opens an executor for up to `max_concurrent_jobs` jobs at once.

        Work begins in this process only if every component is quick and no job is long-running.
        Other components may be slow, crash or hang, and so need an actor's process from the start.
        """
        job_components = list(dict.fromkeys(self.job_components))
        members = [member for config in self.configurations for member in config.get_members()]
        agents = [member.agent for member in members]
        policies = [member.sharing for member in members if member.sharing]
        has_clouds = self.features and not self.index.features
        features = FeatureRequirements(
            primary=self.features,
            auxiliary=[get_thumbnail_feature()] if has_clouds else [],
            eager_names=self._list_eager_features(),
        )
        is_quick = not is_long_running and all(
            with_defaults(component.cls, ComponentBase).is_quick
            for component in (self.scene.component, *self.features, *agents, *policies)
        )
        workload = Workload(
            self.scene, features, job_components, max_concurrent_jobs, is_quick, self.run_files
        )
        return open_executor(workload, self.placement)

    def _list_eager_features(self) -> list[str]:
        """List the descriptors that cost less than rendering a view again for their runs.

        Configurations meet nearly the same views, but the robots of a mixed fleet do not.
        """
        if self.scene.only_reads_views or any(config.members for config in self.configurations):
            return []
        return [
            str(feature)
            for feature in self.features
            if with_defaults(feature.cls, ComponentBase).is_quick and not feature.plug_in
        ]


def _find_shared_defaults(
    experiment: Experiment, resolved: Sequence[Configuration], index: SceneIndex
) -> dict[str, Any]:
    """Return each default that all configurations share, so that the record names it."""
    # In a mixed fleet, a recorded default would replace that of another robot's agent.
    rows = [config.get_columns() for config in resolved if not config.members] or [{}]
    shared = {
        key: value
        for key, value in rows[0].items()
        if value is not None
        and not getattr(experiment, key)
        and all(row[key] == value for row in rows)
    }
    if experiment.data or experiment.scene or not index.contents:
        return shared
    return shared | {"scene": index.name}


def _choose_split(requested: str | None, index: SceneIndex) -> str:
    split = requested or ("official" if index.split else "view")
    if split == "instance":
        _require_instances(index)
    elif split == "official" and not index.split:
        raise OrecError(
            "`split` official needs train and test directories or files, or else `test_data`"
        )
    return split


def _require_instances(index: SceneIndex) -> None:
    """Refuse a split by instance that the data cannot support."""
    categories = index.contents.values()
    names_without_id = (view.name for views in categories for view in views if not view.instance)
    if name := next(names_without_id, None):
        raise OrecError(
            f"`split` instance needs instance ids, and {name} has none. "
            "Put each physical object's views in a separate directory: <category>/<instance>/."
        )
    if all(len({view.instance for view in views}) < 2 for views in categories):
        raise OrecError("`split` instance needs a category with at least two instances")


def _describe_split(index: SceneIndex) -> list[str]:
    """Return notes on the size of the official split, and on categories that lack one side."""
    splits = index.split
    training_count = sum(len(split.train) for split in splits.values())
    test_count = sum(len(split.test) for split in splits.values() if split.train)
    unused_count = (
        index.view_count - training_count - sum(len(split.test) for split in splits.values())
    )
    note = (
        f"The split is official: {training_count:,} views are for teaching and "
        f"{test_count:,} for testing"
    )
    if unused_count:
        note += f", and {unused_count:,} validation views are left out"
    untaught = [category for category, split in splits.items() if not split.train]
    untested = [category for category, split in splits.items() if not split.test]
    return [
        f"{note}.",
        *format_list_note(
            "Left out categories with no view to teach", untaught, _MAX_LISTED_CATEGORIES
        ),
        *format_list_note(
            "These categories have no view to test on", untested, _MAX_LISTED_CATEGORIES
        ),
    ]
