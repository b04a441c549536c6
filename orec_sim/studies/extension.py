"""Extending a stored study: a command need only name what it adds."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from orec_sim.results.record import Record, is_from_this_version, read_record
from orec_sim.results.stored_tables import read_stored_table
from orec_sim.settings.experiment import (
    LEARNER_SETTINGS,
    MACHINE_SETTINGS,
    Experiment,
    as_experiment,
    list_explicit_settings,
)
from orec_sim.utils.io.yaml_files import read_yaml
from orec_sim.utils.names import match_name

# Several values of these give further configurations.
_CONFIGURATION_SETTINGS = (*LEARNER_SETTINGS, "teacher", "threshold", "sharing")
_ADDING_SETTINGS = {*_CONFIGURATION_SETTINGS, "orderings"}
_NEUTRAL_SETTINGS = {*MACHINE_SETTINGS, "tensorboard", "timeout", "skip_bad", "baseline"}
_SOURCE_SETTINGS = {"data", "scene", "objects", "catalogue"}


class Request(NamedTuple):
    """The settings of a command, and those of them whose values add to a stored study's."""

    settings: Experiment
    additive_names: Sequence[str] = ("agent",)


def resolve_request(
    experiment: Experiment | str | Path | None, changes: Mapping[str, Any]
) -> Request:
    """Apply `changes` to `experiment`, or to the stored study that the command extends.

    A command extends a study if it has that results directory as `experiment` and only adds
    orderings or configurations, or if it has it as `out` and names no experiment and no views.
    """
    changes = {match_name(key, Experiment.model_fields, "setting"): changes[key] for key in changes}
    names = set(list_explicit_settings(changes))
    stored_directory = _find_results_directory(experiment or changes.get("out"))
    if not stored_directory or (not experiment and names & _SOURCE_SETTINGS):
        return Request(as_experiment(experiment, changes))
    stored = Experiment.load(stored_directory)
    settings = stored.but(**{name: changes[name] for name in names})
    record = read_record(stored_directory)
    is_addition = (
        bool(names & _ADDING_SETTINGS)
        and names <= _ADDING_SETTINGS | _NEUTRAL_SETTINGS
        and set(stored.ordering_indices) <= set(settings.ordering_indices)
        and is_from_this_version(record)
    )
    if not is_addition and settings.out != stored_directory:
        return Request(as_experiment(experiment, changes))
    # The record also lists the defaults of its agents, which must not apply to a new one.
    defaults = dict.fromkeys(set(_list_implied_settings(record)) - names, ())
    return Request(settings.but(out=stored_directory, **defaults), _CONFIGURATION_SETTINGS)


def add_stored_configurations(request: Request) -> Experiment | None:
    """Return the settings with the values that the study in `out` has, or None if none is new."""
    settings, additive_names = request
    stored_directory = _find_results_directory(settings.out)
    if not stored_directory or not any(getattr(settings, key) for key in additive_names):
        return None
    stored = Experiment.load(stored_directory)
    implied_names = _list_implied_settings(read_record(stored_directory))
    changes = {}
    for name in additive_names:
        requested = getattr(settings, name)
        if name in implied_names and not requested:
            continue
        values = getattr(stored, name)
        if requested and not values:  # each configuration had its own default
            values = _read_used_values(stored_directory, name)
        values = [*values, *(value for value in requested if value not in values)]
        if values != requested:
            changes[name] = values
    return settings.but(**changes) if changes else None


def _find_results_directory(name: object) -> Path | None:
    if not isinstance(name, str | Path):
        return None
    directory = Path(name).expanduser().resolve()
    file = directory / "experiment.yaml"
    return directory if file.is_file() and "provenance" in read_yaml(file) else None


def _list_implied_settings(record: Record) -> list[str]:
    """Return the settings that `record` lists although nobody gave them, except for the agent."""
    implied_names = record["provenance"].get("implied", ())
    return [name for name in _CONFIGURATION_SETTINGS if name in implied_names and name != "agent"]


def _read_used_values(directory: Path, column: str) -> list[Any]:
    summary = read_stored_table(directory / "summary.csv", ())
    cells = summary.get_column(column) if column in summary.header else ()
    return list(filter(None, dict.fromkeys(cells)))
