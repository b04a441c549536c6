"""The record in experiment.yaml, which identifies the study in a results directory."""

import copy
import importlib.metadata
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from orec_sim.errors import CorruptResultsError, OrecError
from orec_sim.settings.experiment import parse_orderings
from orec_sim.utils.io.yaml_files import read_yaml

FORMAT_VERSION = 1
SWEEP_STUDY = "sweep"  # the kind of study whose `parts` are complete studies in subdirectories
_LIBRARIES = ("numpy", "numba", "ray", "pybullet", "open3d", "timm", "openvino")
CLASS_PREFIX = "class "  # of the definitions that stand for a whole plug-in
_MAX_LISTED_CHANGES = 5
_IGNORED_LIBRARIES = ("ray",)  # whose version affects no result
_AGENT_SETTINGS = ("agent", "features", "distance", "k")
# These keys may change on resuming: they can be extended, or are compared by content instead.
MUTABLE_KEYS = {
    *("agent", "features", "distance", "k", "threshold", "orderings", "teacher", "sharing"),
    *("skip_bad", "timeout", "data", "objects", "camera", "provenance"),
    *("test_data", "baseline"),
}
_PROVENANCE_TYPES = {
    "format": int,
    "study": str,
    "versions": dict,
    "scene": str,
    "configurations": dict,
    "networks": dict,
}

Record = dict[str, Any]  # the settings, and `provenance`


class Provenance(NamedTuple):
    """Everything besides its settings that identifies a study.

    Attributes:
        study: The kind of study.
        code: A digest of the code of that kind's jobs.
        scene: The identity of the scene.
        configurations: The fingerprint of each configuration, by name.
        networks: The resolved device, precision and weights of each network.
        defaults: The defaults of the settings that any configuration overrides, by component.
        swept: The columns that those settings add to the summary.
        definitions: A digest of each definition in the plug-ins' code.
        notes: What the components found in the data, for the report.
        implied: The settings that the record lists although they were not given.
    """

    study: str
    code: str = ""
    scene: str = ""
    configurations: Mapping[str, str] = {}
    networks: Mapping[str, Any] = {}
    defaults: Mapping[str, Any] = {}
    swept: Sequence[str] = ()
    definitions: Mapping[str, str] = {}
    notes: Sequence[str] = ()
    implied: Sequence[str] = ()


def create_record(settings: Mapping[str, Any], provenance: Provenance) -> Record:
    """Combine `settings`, `provenance` and the installed library versions into a record."""
    versions = {}
    for name in ("orec-sim", *_LIBRARIES):
        with suppress(importlib.metadata.PackageNotFoundError):  # `make demo` defers some
            versions[name] = importlib.metadata.version(name)
    # Without copies, shared default values would be written as YAML aliases.
    fields = {key: copy.copy(value) for key, value in provenance._asdict().items()}
    return {**settings, "provenance": {"format": FORMAT_VERSION, "versions": versions} | fields}


def read_record(directory: Path) -> Record:
    """Read experiment.yaml in the results `directory`.

    Raises:
        OrecError: The file is unreadable, or its format is newer than `FORMAT_VERSION`.
        CorruptResultsError: Its provenance is incomplete.
    """
    file = directory / "experiment.yaml"
    record = read_yaml(file)
    provenance = record.get("provenance")
    provenance = provenance if isinstance(provenance, dict) else {}
    format_version = provenance.get("format")
    if isinstance(format_version, int) and format_version > FORMAT_VERSION:
        raise OrecError(
            f"{directory} is of format {format_version}, expected at most {FORMAT_VERSION}. "
            "Upgrade orec-sim to read it."
        )
    for key, expected_type in _PROVENANCE_TYPES.items():
        if not isinstance(provenance.get(key), expected_type):
            raise CorruptResultsError(file, f"its provenance is missing or has no valid {key}")
    if provenance["study"] == "teach":  # in 0.1.0, its one configuration and run had other names
        provenance["configurations"] = dict(
            zip(["person"], provenance["configurations"].values(), strict=False)
        )
    return record


def is_from_this_version(record: Record) -> bool:
    """Return whether the installed version of orec-sim wrote `record`."""
    version: str = record["provenance"]["versions"].get("orec-sim")
    return version == importlib.metadata.version("orec-sim")


def get_configuration_name(run: str, record: Record) -> str | None:
    """Return the name of the configuration of `run`, or None if it is not a run of `record`."""
    names = record["provenance"]["configurations"]
    if run in names:
        return run
    name = strip_run_suffix(run)
    return name if name in names else None


def strip_run_suffix(run: str) -> str:
    """Return the name of a run without the numbers of its ordering and its robot, if any."""
    match = re.fullmatch(r"(.+?)_\d+(_robot\d+)?", run)
    return match[1] if match else run


def find_changed_definitions(stored: Mapping[str, str], current: Mapping[str, str]) -> list[str]:
    """Return the names of the plug-ins' definitions that differ between two `definitions`.

    A class changes with everything that it uses, so it is named only if nothing else can be.
    """
    changed = [name for name in stored if current.get(name, stored[name]) != stored[name]]
    return [name for name in changed if not name.startswith(CLASS_PREFIX)] or changed


def describe_changes(names: Sequence[str]) -> str:
    """Return a clause that says that `names` have changed. It lists the first few."""
    if len(names) > _MAX_LISTED_CHANGES:
        names = [*names[:_MAX_LISTED_CHANGES], f"{len(names) - _MAX_LISTED_CHANGES:,} more"]
    *others, last = names or ["a plug-in"]
    return f"{', '.join(others)} and {last} have changed" if others else f"{last} has changed"


def _find_changed_networks(stored: Mapping[str, Any], current: Mapping[str, Any]) -> list[str]:
    return [
        f"the {key} of {name} (from {value} to {current[name].get(key)})"
        for name, settings in stored.items()
        for key, value in settings.items()
        if name in current and current[name].get(key) != value
    ]


def find_omitted_configuration(
    stored_record: Record, current_record: Record, runs: Collection[str]
) -> str | None:
    """Return the name of a configuration that has some of `runs`, and `current_record` lacks."""
    names = filter(None, (get_configuration_name(run, stored_record) for run in runs))
    return min(set(names).difference(current_record["provenance"]["configurations"]), default=None)


def find_incompatibility(
    stored_record: Record, current_record: Record, runs: Collection[str]
) -> str | None:
    """Check whether a study can resume or extend the results of another.

    Args:
        stored_record: The record in the results directory.
        current_record: The record of the requested study.
        runs: The names of the runs that have files in the directory.

    Returns:
        A clause that describes the first difference other than an addition or an omitted
        configuration, or None.
    """
    stored = stored_record["provenance"]
    current = current_record["provenance"]
    if stored["study"] != current["study"]:
        return f"its study is {stored['study']}, not {current['study']}"
    for name, version in current["versions"].items():
        stored_version = stored["versions"].get(name, version)  # no run used a missing library
        if stored_version != version and name not in _IGNORED_LIBRARIES:
            return f"it was made with {name} version {stored_version}, not {version}"
    if stored.get("code") != current["code"]:
        return "it was made with another version of orec-sim's code"
    for key in sorted((stored_record.keys() | current_record.keys()) - MUTABLE_KEYS):
        if stored_record.get(key) != current_record.get(key):
            return f"its {key} is {stored_record.get(key)}, not {current_record.get(key)}"
    # A study verifies a changed plug-in by repeating its runs. A person's lesson is retrained from
    # its steps, which are valid only for the same scene.
    changed = find_changed_definitions(stored.get("definitions", {}), current["definitions"])
    is_verified_later = bool(changed) and current["study"] != "teach"
    has_same_settings = all(
        stored_record.get(key) == current_record.get(key) for key in _AGENT_SETTINGS
    )
    may_code_change = is_verified_later or (bool(changed) and has_same_settings)
    if stored["scene"] != current["scene"] and not is_verified_later:
        return "its data, or its scene's settings or code, were different"
    # A configuration that has only ever failed may be changed or removed.
    names = {get_configuration_name(run, stored_record) or "" for run in runs}
    for name in sorted(names.intersection(current["configurations"])):
        if (
            stored["configurations"][name] != current["configurations"][name]
            and not may_code_change
        ):
            changes = _find_changed_networks(stored["networks"], current["networks"])
            return f"for {name}, {describe_changes(changes or ['a setting or the built-in code'])}"
    stored_orderings = set(parse_orderings(stored_record.get("orderings", 0)))
    if not stored_orderings.issubset(parse_orderings(current_record.get("orderings", 0))):
        return f"it has orderings {stored_record['orderings']}, and they can only be added to"
    return None
