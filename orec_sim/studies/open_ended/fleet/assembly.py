"""From the settings of a fleet to its runs and its network, and to the same robots alone."""

import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from orec_sim.protocol.network.links import Network
from orec_sim.protocol.network.topology import create_adjacency
from orec_sim.registry.specs import format_setting
from orec_sim.results.record import Provenance
from orec_sim.settings.experiment import Experiment
from orec_sim.settings.fleet import RobotSettings, list_rigs
from orec_sim.studies.open_ended.run import FleetMember, Run
from orec_sim.studies.planning.configurations import NO_SHARING
from orec_sim.utils.names import strip_plug_in_directories
from orec_sim.utils.seeds import compute_digest, derive_seed

_LINK_SETTINGS = ("latency", "bandwidth", "loss")
_first_baselines: dict[tuple[Path, str], Path] = {}  # by the sweep's directory and the settings


def create_robot_runs(run: Run, experiment: Experiment) -> list[Run]:
    """Return a copy of `run` for each robot, with that robot's index and configuration."""
    fleet = run.configuration
    entries = experiment.robot_entries
    rigs = list_rigs(entries)
    runs = [] if entries else [run] * (experiment.robot_count or 0)
    for entry, configuration in zip(entries, fleet.members, strict=True):
        member = FleetMember(
            fleet_name=fleet.name,
            description=_describe_entry(entry),
            scene_variant=rigs.index(entry.get_rig()),
        )
        runs += [replace(run, configuration=configuration, member=member)] * entry.count
    return [replace(robot_run, robot_index=index) for index, robot_run in enumerate(runs)]


def create_network(experiment: Experiment, ordering_number: int) -> Network:
    """Create the network of one ordering, which is the same for every configuration.

    Raises:
        OrecError: The topology is invalid.
    """
    seed = derive_seed(experiment.seed, ordering_number, "network")
    return Network(
        adjacency=create_adjacency(experiment.topology, experiment.robot_count or 1, seed),
        latency=experiment.latency,
        loss=experiment.loss,
        bandwidth=experiment.bandwidth,
        seed=seed,
        join_times=[
            entry.joins_at for entry in experiment.robot_entries for _ in range(entry.count)
        ],
    )


def add_edge_list(provenance: Provenance, experiment: Experiment) -> Provenance:
    """Return `provenance`, with any edge list of `experiment` as a part of each configuration."""
    topology = experiment.topology
    if not isinstance(topology, Path):
        return provenance
    digest = compute_digest(create_network(experiment, 0).adjacency.tobytes().hex())
    return provenance._replace(
        configurations={
            name: compute_digest(fingerprint, digest)
            for name, fingerprint in provenance.configurations.items()
        },
        definitions={**provenance.definitions, f"the edge list {topology.name}": digest[:12]},
    )


def remove_sharing(experiment: Experiment) -> Experiment:
    """Return the same fleet without sharing, and so without a setting for its links."""
    entries = [entry.model_copy(update={"sharing": None}) for entry in experiment.robot_entries]
    defaults = {name: Experiment.model_fields[name].default for name in _LINK_SETTINGS}
    return experiment.but(
        robots=entries or experiment.robots, sharing=[NO_SHARING], baseline=None, **defaults
    )


def copy_earlier_baseline(directory: Path, settings: Mapping[str, Any]) -> None:
    """Fill `directory` from another study of its sweep, if that ran the same robots alone.

    Args:
        directory: The directory of the robots alone, inside that of one study of a sweep.
        settings: The recorded settings of the robots alone.
    """
    earlier = _first_baselines.setdefault((directory.parents[1], repr(settings)), directory)
    if earlier.is_dir() and not directory.exists():
        shutil.copytree(earlier, directory)


def _describe_entry(entry: RobotSettings) -> str:
    changes = {name: value for name, value in entry.get_changes().items() if name != "count"}
    terms = (
        f"{name}={value:g}" if isinstance(value, float) else f"{name}={format_setting(value)}"
        for name, value in changes.items()
    )
    return strip_plug_in_directories(", ".join(terms)) or "defaults"
