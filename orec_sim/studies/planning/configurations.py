"""Expanding the settings into every combination of agent, features and teacher."""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, get_args

from orec_sim.contracts import Kind
from orec_sim.contracts.base_classes import AgentBase, overrides, with_defaults
from orec_sim.contracts.sharing import PolicyBase
from orec_sim.errors import OrecError, UndefinedPair
from orec_sim.features.descriptors.simple import Given
from orec_sim.features.distances import normalize_distance_name
from orec_sim.registry.component import Component
from orec_sim.registry.lookup import (
    Role,
    Spec,
    count_feature_variants,
    get_default_features,
    parse_spec,
    resolve_component,
    resolve_feature_variants,
    resolve_variants,
)
from orec_sim.settings.experiment import Experiment, validate_run_count
from orec_sim.settings.fleet import RobotSettings
from orec_sim.studies.planning.preparation import ComponentPreparer
from orec_sim.utils.names import fold_name, strip_plug_in_directories, to_safe_file_name
from orec_sim.utils.seeds import compute_digest

NO_SHARING = "none"
_NAME_PREFIXES = {"k": "k", "threshold": "t"}  # by column, before its value in a run's name


@dataclass(frozen=True)
class Configuration:
    """An agent, its features and, in a study of the protocol, its teacher."""

    agent: Component
    features: tuple[Component, ...]
    kinds: tuple[Kind, ...]  # of each feature
    teacher: Component | None = None
    sharing: Component | None = None  # the policy of a fleet
    # In a mixed fleet, that of each entry of `robots`. The other fields are then only defaults.
    members: tuple[Configuration, ...] = ()

    @property
    def shares_agent(self) -> bool:
        """Whether all robots of its fleet use one agent."""
        return bool(self.sharing and with_defaults(self.sharing.cls, PolicyBase).shares_agent)

    @property
    def is_silent(self) -> bool:
        """Whether no robot shares anything."""
        return all(str(member.sharing) == NO_SHARING for member in self.get_members())

    @property
    def kinds_by_feature(self) -> dict[str, Kind]:
        """The kind of each feature, by its name."""
        return dict(zip(map(str, self.features), self.kinds, strict=True))

    @property
    def components(self) -> tuple[Component, ...]:
        """The agent, the descriptors and any teacher and policy, of each kind of robot."""
        if self.members:
            return tuple(component for member in self.members for component in member.components)
        return self.agent, *self.features, *filter(None, (self.teacher, self.sharing))

    @functools.cached_property
    def name(self) -> str:
        """A short name that is unique within a study, and safe as a file name."""
        columns = self.get_columns()
        has_default_features = with_defaults(self.agent.cls, AgentBase).features
        if has_default_features and columns["features"] == get_default_features(self.agent):
            del columns["features"]
        segments = (
            strip_plug_in_directories(f"{_NAME_PREFIXES.get(key, '')}{value}")
            for key, value in columns.items()
            if value not in (None, "simulated")
        )
        return to_safe_file_name(("mixed_" if self.members else "") + "_".join(segments))

    def get_members(self) -> tuple[Configuration, ...]:
        """Return the configurations that runs use: its members, or else itself."""
        return self.members or (self,)

    def get_columns(self) -> dict[str, Any]:
        """Return the columns of summary.csv that identify this configuration."""
        settings = self.agent.get_settings()
        columns = {
            "agent": str(self.agent.without_options("distance", "k")),
            "features": "+".join(self.kinds_by_feature),
            "distance": settings.get("distance"),
            "k": settings.get("k"),
        }
        if self.teacher:
            columns["threshold"] = self.teacher.get_settings().get("threshold")
            columns["teacher"] = str(self.teacher.without_options("threshold"))
            columns["sharing"] = self.sharing and str(self.sharing)
        return columns

    def to_row(self) -> dict[str, Any]:
        """Return the identifying columns, and the label that the user gave."""
        labels = dict.fromkeys(component.label for component in self.components if component.label)
        return self.get_columns() | {"label": ", ".join(labels) or None}

    def compute_fingerprint(self) -> str:
        """Compute a digest of the components' code and settings, regardless of their location."""
        components = (
            replace(component, name=strip_plug_in_directories(component.name))
            for component in self.components
        )
        return compute_digest(*(component.compute_fingerprint() for component in components))


def expand_configurations(
    experiment: Experiment,
    has_teacher: bool,
    given_kind: Kind | None = None,
    prepare: ComponentPreparer | None = None,
) -> tuple[list[Configuration], list[str]]:
    """Expand `experiment` into its configurations.

    Args:
        experiment: The settings.
        has_teacher: Whether each configuration needs a teacher.
        given_kind: The kind of the precomputed features that the data holds, or None for clouds.
        prepare: Prepares each component. By default none is adapted to the data.

    Returns:
        Every combination that is defined, and the reasons why the others were skipped.

    Raises:
        OrecError: A setting applies to no agent, no combination is defined, or two have one name.
    """
    has_knn_settings = experiment.features or experiment.distance or experiment.k
    specs = experiment.agent or ["knn" if has_knn_settings else "default"]
    distances = [normalize_distance_name(name) for name in experiment.distance]
    agent_settings: dict[str, Sequence[Any]] = {"distance": distances, "k": experiment.k}
    validate_run_count(_count_runs(experiment, specs, agent_settings, has_teacher))
    prepare = prepare or ComponentPreparer()
    teachers: list[Any] = (
        list(map(prepare, _resolve_teachers(experiment))) if has_teacher else [None]
    )
    policies: list[Any] = [None]
    if experiment.robots and has_teacher:
        policy_specs = experiment.sharing or ["everything"]
        policies = [prepare(p) for spec in policy_specs for p in resolve_variants("policies", spec)]
    defined: dict[Configuration, None] = {}
    skip_reasons: dict[str, None] = {}
    accepted_settings: set[str] = set()
    for spec in specs:
        agents = _expand_spec("agents", spec, agent_settings)
        accepted_settings.update(filter(agents[0].accepts_setting, agent_settings))
        for feature_set in _resolve_feature_sets(experiment.features, agents[0], given_kind):
            features = tuple(map(prepare, feature_set))
            kinds = tuple(map(_get_feature_kind, features))
            for agent, teacher, sharing in itertools.product(agents, teachers, policies):
                configuration = Configuration(
                    agent=agent, features=features, kinds=kinds, teacher=teacher, sharing=sharing
                )
                try:
                    defined[_complete_fleet(configuration, experiment, given_kind, prepare)] = None
                except UndefinedPair as reason:
                    skip_reasons[str(reason)] = None
    for key, values in agent_settings.items():
        if values and key not in accepted_settings:
            raise OrecError(f"none of the agents has a setting {key!r}; knn does")
    if not defined:
        lines = list(skip_reasons)
        if given_kind == "signed":
            lines.append("If the features are never negative, set `features` given:kind=magnitudes")
        raise UndefinedPair("\n".join(lines))
    for name, count in Counter(configuration.name.lower() for configuration in defined).items():
        if count > 1:
            raise OrecError(f"two configurations would both be called {name}. Rename a class.")
    # The robots of a mixed fleet may all override a setting that has several values.
    distinct: dict[tuple[Configuration, ...], Configuration] = {}
    for configuration in defined:
        distinct.setdefault(configuration.get_members(), configuration)
    return list(distinct.values()), list(skip_reasons)


def _complete_fleet(
    defaults: Configuration,
    experiment: Experiment,
    given_kind: Kind | None,
    prepare: ComponentPreparer,
) -> Configuration:
    """Return `defaults` with its agent prepared or, in a mixed fleet, with its members."""
    if not experiment.robot_entries:
        return _complete_configuration(defaults, prepare)
    members_by_settings: dict[str, Configuration] = {}
    members = []
    for number, entry in enumerate(experiment.robot_entries, 1):
        key = repr((entry.agent, entry.features, entry.teacher, entry.sharing))
        if key not in members_by_settings:
            try:
                member = _apply_robot_settings(defaults, entry, experiment, given_kind, prepare)
                members_by_settings[key] = _complete_configuration(member, prepare)
            except OrecError as error:
                error.args = (f"robots, entry {number}: {error}",)
                raise
        members.append(members_by_settings[key])
    learners = {(member.agent, member.features, member.sharing) for member in members}
    if len(learners) > 1 and any(member.shares_agent for member in members):
        raise OrecError("robots that share one agent must all have one agent, features and sharing")
    return replace(defaults, members=tuple(members))


def _apply_robot_settings(
    defaults: Configuration,
    entry: RobotSettings,
    experiment: Experiment,
    given_kind: Kind | None,
    prepare: ComponentPreparer,
) -> Configuration:
    """Return `defaults` with the components that `entry` names."""
    changes: dict[str, Any] = {}
    inherited = defaults.get_columns()
    settings = {
        key: inherited[key] for key in ("distance", "k", "threshold") if getattr(experiment, key)
    }
    if entry.agent:
        agent_settings = {key: settings.get(key) for key in ("distance", "k")}
        changes["agent"] = resolve_component("agents", entry.agent, **agent_settings)
    if entry.teacher:
        teacher = resolve_component("teachers", entry.teacher, threshold=settings.get("threshold"))
        changes["teacher"] = prepare(teacher)
    if entry.sharing:
        changes["sharing"] = prepare(resolve_component("policies", entry.sharing))
    if entry.features or (entry.agent and not experiment.features):
        requested = [entry.features] if entry.features else []
        agent = changes.get("agent", defaults.agent)
        features, *others = _resolve_feature_sets(requested, agent, given_kind)
        if others:
            raise OrecError(f"{entry.features}: a robot has one value of each setting, not a list")
        changes["features"] = tuple(map(prepare, features))
        changes["kinds"] = tuple(map(_get_feature_kind, changes["features"]))
    return replace(defaults, **changes)


def _complete_configuration(
    configuration: Configuration, prepare: ComponentPreparer
) -> Configuration:
    """Prepare the agent for its features, and have any policy check it."""
    options = _fit_to_features(configuration.agent, configuration.kinds_by_feature).options
    agent = replace(prepare(configuration.agent.without_options("distance", "k")), options=options)
    sharing = configuration.sharing
    if sharing and overrides(sharing.cls, PolicyBase, "check_agent"):
        with sharing.open_instance() as policy, agent.open_instance() as instance:
            policy.check_agent(instance)
    return replace(configuration, agent=agent)


def _count_runs(
    experiment: Experiment,
    agent_specs: Sequence[Spec],
    agent_settings: Mapping[str, Sequence[Any]],
    has_teacher: bool,
) -> int:
    """Count the runs that `experiment` asks for, without expanding any list of values."""
    count = sum(_count_variants("agents", spec, agent_settings) for spec in agent_specs)
    count *= sum(map(count_feature_variants, experiment.features)) or 1
    if not has_teacher:
        return count
    count *= sum(
        _count_variants("teachers", spec, {"threshold": experiment.threshold})
        for spec in experiment.teacher or ["simulated"]
    )
    count *= sum(_count_variants("policies", spec, {}) for spec in experiment.sharing) or 1
    return count * (experiment.robot_count or 1) * len(experiment.ordering_indices)


def _count_variants(role: Role, spec: Spec, settings: Mapping[str, Sequence[Any]]) -> int:
    component, options = parse_spec(role, spec)
    applicable = _select_settings(role, spec, settings)
    return component.count_variants(options) * math.prod(map(len, applicable.values()))


def _expand_spec(role: Role, spec: Spec, settings: Mapping[str, Sequence[Any]]) -> list[Component]:
    """Resolve `spec` once for each combination of those `settings` that apply to it."""
    applicable = _select_settings(role, spec, settings)
    return [
        component
        for values in itertools.product(*applicable.values())
        for component in resolve_variants(role, spec, **dict(zip(applicable, values, strict=True)))
    ]


def _select_settings(
    role: Role, spec: Spec, settings: Mapping[str, Sequence[Any]]
) -> dict[str, list[Any]]:
    """Return the distinct values of the `settings` that `spec` accepts and does not set itself."""
    component, options = parse_spec(role, spec)
    overridden = set(map(fold_name, options))
    return {
        key: list(dict.fromkeys(values))
        for key, values in settings.items()
        if values and component.accepts_setting(key) and key not in overridden
    }


def _resolve_feature_sets(
    requested: Sequence[Any], agent: Component, given_kind: Kind | None
) -> list[tuple[Component, ...]]:
    """Return each set of descriptors that `agent` is to be tried with."""
    specs = requested or ["given" if given_kind else get_default_features(agent)]
    feature_sets = [features for spec in specs for features in resolve_feature_variants(spec)]
    for feature in itertools.chain.from_iterable(feature_sets):
        if given_kind and not issubclass(feature.cls, Given):
            raise OrecError(f"the data holds features, and no clouds to compute {feature} from")
        if not given_kind and issubclass(feature.cls, Given):
            raise OrecError("given features need data that holds them, such as a .npz file")
    if not given_kind or requested:
        return feature_sets
    return [(feature_sets[0][0].with_options({"kind": given_kind}),)]


def _resolve_teachers(experiment: Experiment) -> list[Any]:
    teachers = [
        teacher
        for spec in experiment.teacher or ["simulated"]
        for teacher in _expand_spec("teachers", spec, {"threshold": experiment.threshold})
    ]
    if experiment.threshold and not any(
        teacher.accepts_setting("threshold") for teacher in teachers
    ):
        raise OrecError(f"the teacher {teachers[0].name} has no setting 'threshold'")
    return teachers


def _get_feature_kind(feature: Component) -> Kind:
    kind = feature.get_settings().get("kind", getattr(feature.cls, "kind", None))
    if kind not in get_args(Kind):
        kind = getattr(feature.build(), "kind", None)
    if kind not in get_args(Kind):
        raise OrecError(f"{feature.name}: kind must be one of {get_args(Kind)}, not {kind!r}")
    return kind  # type: ignore[return-value]


def _fit_to_features(agent: Component, features: dict[str, Kind]) -> Component:
    """Return `agent` with the settings that `features` imply, or raise `UndefinedPair`."""
    cls: Any = agent.cls
    for feature, kind in features.items():
        if kind not in with_defaults(cls, AgentBase).kinds:
            raise UndefinedPair(f"the {agent.name} agent cannot learn from {feature} ({kind}).")
    if not overrides(cls, AgentBase, "settings_for"):
        return agent
    with agent.open_instance() as instance:
        return agent.with_options(instance.settings_for(features))
