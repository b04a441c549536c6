"""Teaching an agent a whole data set or scene, for later use."""

import copy
import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from orec_sim.checkpoints.memory import Memory, load_memory
from orec_sim.checkpoints.memory_format import pack_memory
from orec_sim.contracts import Observation, ViewKey
from orec_sim.contracts.abilities import Saveable, has
from orec_sim.contracts.base_classes import AgentBase, with_defaults
from orec_sim.errors import OrecError
from orec_sim.protocol.teaching_record import TeachingRecord
from orec_sim.registry.lookup import resolve_component
from orec_sim.settings.experiment import (
    LEARN_SETTINGS,
    Experiment,
    as_experiment,
    list_explicit_settings,
    require_outside_inputs,
)
from orec_sim.studies.all_views import VIEWS_PER_JOB, describe_all_views, fetch_all_views
from orec_sim.studies.planning.configurations import Configuration
from orec_sim.studies.planning.plan import Plan
from orec_sim.utils.io.files import lock_for_writing, write_atomically
from orec_sim.utils.io.packing import pack, unpack
from orec_sim.utils.progress import create_progress_bar
from orec_sim.workers.job_runner import JobFailure, JobRunner
from orec_sim.workers.observations import ObservationCache

logger = logging.getLogger(__name__)

_INSTANCES_PER_CATEGORY = 100


def learn(
    memory: str | os.PathLike[str],
    experiment: Experiment | str | Path | None = None,
    *,
    quiet: bool = False,
    **changes: Any,
) -> Memory:
    """Teach every view, and save the agent. A memory that exists is taught those new to it.

    The other arguments are those of `orec_sim.run`.
    """
    teach_memory_file(Path(memory), experiment, quiet, changes)
    return _load_with_components(Path(memory), as_experiment(experiment, changes))


def teach_memory_file(
    path: Path, experiment: Experiment | str | Path | None, quiet: bool, changes: dict[str, Any]
) -> dict[str, int]:
    """Teach the memory at `path` as `learn` does, and return its view count for each category."""
    settings = as_experiment(experiment, changes).restrict_settings(
        LEARN_SETTINGS, "learn", list_explicit_settings(changes)
    )
    if settings.split == "instance":
        raise OrecError("learn tests nothing, so its split is official, or view for every view")
    require_outside_inputs(settings.input_paths, path.resolve())
    with lock_for_writing(path):  # otherwise one of two concurrent commands would lose its views
        return _update_memory(path, settings, quiet)


def _load_with_components(path: Path, settings: Experiment) -> Memory:
    """Load a memory with the agent and features of `settings`, which may be plug-in classes."""
    agent: Any = settings.agent[0] if settings.agent else None
    features: Any = settings.features[0] if settings.features else None
    return load_memory(path, agent, features)


def _update_memory(path: Path, settings: Experiment, quiet: bool) -> dict[str, int]:
    saved = _load_with_components(path, settings) if path.exists() else None
    if saved:
        settings = settings.but(
            agent=settings.agent or str(saved.agent_spec),
            features=settings.features or "+".join(map(str, saved.features)),
        )
    plan = Plan(_increase_instance_count(settings), LEARN_SETTINGS)
    configuration = plan.get_only_configuration("a memory holds one agent")
    if saved:
        configuration = _match_configuration(path, saved, configuration)
    if not has(configuration.agent.cls, Saveable):
        raise OrecError(
            f"{configuration.agent.name} cannot be saved: give it the methods state and restore"
        )
    with closing(saved or Memory(configuration.agent, configuration.features, plan.seed)) as memory:
        memory.require_unchanged_descriptors()
        with plan.open_executor(plan.index.view_count // VIEWS_PER_JOB + 1) as executor:
            keys, skip_reasons, _ = describe_all_views(
                plan, executor, quiet, include_test_views=False
            )
            categories = dict.fromkeys(key.category for key in keys)
            job = TeachJob(
                configuration=configuration,
                keys=keys,
                labels={category: memory.get_spelling(category) for category in categories},
                seed=memory.seed,
                state=pack(memory.agent.state()) if saved else None,
                record=memory.record,
            )
            with create_progress_bar("teaching", 1, quiet) as progress:
                [(_, outcome)] = executor.run_jobs([job], progress.refresh_display)
    if isinstance(outcome, JobFailure):
        raise OrecError(outcome.traceback or outcome.reason)
    notes = [*plan.notes, *(f"Skipped {reason}" for reason in skip_reasons)]
    if outcome.repeated_count:
        notes.append(f"{path} had already been taught {outcome.repeated_count} of these views.")
    for note in notes:
        logger.info(note)
    try:
        write_atomically(path, outcome.memory_bytes, durable=True)
    except OSError as error:
        raise OrecError(f"{path}: {error.strerror}") from None
    return outcome.stored_counts


def _increase_instance_count(settings: Experiment) -> Experiment:
    """Use many catalogue objects, since a memory must generalise to unseen instances."""
    scene_spec = settings.scene or "tabletop"
    if settings.data or settings.objects or isinstance(scene_spec, type):
        return settings
    return settings.but(
        scene=resolve_component("scenes", scene_spec, instances=_INSTANCES_PER_CATEGORY)
    )


def _match_configuration(path: Path, memory: Memory, requested: Configuration) -> Configuration:
    """Return `requested` with the agent's settings as `memory` spells them.

    A plan spells out the settings that the features imply, such as the distance. A memory that was
    made in Python does not.

    Raises:
        OrecError: If `requested` has another agent or other features than `memory`.
    """
    agent_spec = memory.agent_spec
    saved_features = "+".join(map(str, memory.features))
    # A memory stores what was found in its data, such as the vertical axis, as settings.
    requested_features = "+".join(
        str(feature.with_options(dict(feature.data_settings))) for feature in requested.features
    )
    if saved_features == requested_features:
        implied_settings = with_defaults(memory.agent, AgentBase).settings_for(
            requested.kinds_by_feature
        )
        agent_spec = agent_spec.with_options(implied_settings)
    # An older memory has its own value for each setting that was added later.
    added_names = with_defaults(agent_spec.cls, AgentBase).earlier_settings.keys()
    agent_spec = agent_spec.without_options(*added_names - dict(requested.agent.options).keys())
    if (str(agent_spec), saved_features) != (str(requested.agent), requested_features):
        raise OrecError(
            f"{path} holds {memory.agent_spec} on {saved_features}, not {requested.agent} on "
            f"{requested_features}. Leave those as they are, or choose another file."
        )
    return replace(requested, agent=replace(requested.agent, options=memory.agent_spec.options))


class TeachResult(NamedTuple):
    """The memory after a `TeachJob`."""

    memory_bytes: bytes  # the contents of its file
    stored_counts: dict[str, int]  # views, by category
    repeated_count: int  # views that were skipped because it had been taught them before


@dataclass(frozen=True)
class TeachJob:
    """A job that teaches views to a new agent, or to one restored from the packed `state`."""

    configuration: Configuration
    keys: Sequence[ViewKey]
    labels: Mapping[str, str]  # each category as the memory spells it
    seed: int
    state: bytes | None
    record: TeachingRecord

    def execute(self, runner: JobRunner) -> TeachResult:
        """Teach the views that are new to the memory, and return its file."""
        # Each view is used once, so caching is disabled.
        observations = ObservationCache(runner, self.configuration.kinds_by_feature, max_bytes=1)
        record = copy.deepcopy(self.record)  # the job may be performed again
        with self.configuration.agent.open_instance(self.seed) as agent:
            if self.state:
                agent.restore(unpack(self.state))
            views = self._fetch_new_views(observations)
            taught_count = record.teach_all(agent, views, len(self.keys))
            components = self.configuration.agent, self.configuration.features
            return TeachResult(
                memory_bytes=pack_memory(
                    agent, *components, self.seed, record, observations.probes
                ),
                stored_counts=dict(with_defaults(agent, AgentBase).stored_views() or {}),
                repeated_count=len(self.keys) - taught_count,
            )

    def _fetch_new_views(self, observations: ObservationCache) -> Iterator[tuple[Observation, str]]:
        """Yield each view that the memory has not been taught under its label, with that label."""
        for key, view in zip(self.keys, fetch_all_views(observations, self.keys), strict=True):
            if not self.record.has_view(view.observation, self.labels[key.category]):
                yield view.observation, self.labels[key.category]
