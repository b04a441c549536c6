"""The settings of the individual robots of a mixed fleet, and the name or file of a topology."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import Field

from orec_sim.clouds.geometry.camera_presets import CameraSource
from orec_sim.errors import OrecError
from orec_sim.settings.values import ComponentSpec, as_list
from orec_sim.utils.io.yaml_files import Settings

MAX_ROBOTS = 4096
MAX_SIMULATED_SECONDS = 1e9
_RIG_SETTINGS = ("robot", "camera_link", "camera")
TOPOLOGY_NAME = re.compile(r"everyone|ring|star|random(:.*)?", re.IGNORECASE)

Rig = tuple[tuple[str, Any], ...]  # the settings of a robot that change its views, with values


class RobotSettings(Settings):
    """One entry of a mixed fleet. A setting that it leaves out has the study's value."""

    agent: ComponentSpec | None = None
    features: ComponentSpec | list[ComponentSpec] | None = None
    teacher: ComponentSpec | None = None
    sharing: ComponentSpec | None = None
    robot: str | None = None
    camera_link: str | None = None
    camera: CameraSource | None = None
    joins_at: Annotated[float, Field(ge=0, le=MAX_SIMULATED_SECONDS)] = 0
    count: Annotated[int, Field(ge=1, le=MAX_ROBOTS)] = 1

    def get_changes(self) -> dict[str, Any]:
        """Return the settings that differ from their defaults."""
        fields = RobotSettings.model_fields
        return {name: value for name, value in self if value != fields[name].default}

    def get_rig(self) -> Rig:
        """Return those of its settings that change its views."""
        return tuple(item for item in self.get_changes().items() if item[0] in _RIG_SETTINGS)


def list_rigs(entries: Sequence[RobotSettings]) -> list[Rig]:
    """Return the distinct rigs. Index 0 is the study's own, and each index is a scene variant."""
    return list(dict.fromkeys([(), *(entry.get_rig() for entry in entries)]))


def is_mixed_fleet(value: Any) -> bool:
    """Return whether a value of `robots` lists robots, and not one or several counts."""
    return any(
        isinstance(item, Mapping | RobotSettings | list) or str(item).startswith("{")
        for item in as_list(value)
    )


def as_robots(value: Any) -> Any:
    """Convert the entries of a mixed fleet, each a mapping or its YAML text. Leave a count as is.

    Raises:
        OrecError: An entry is invalid, or there are more than `MAX_ROBOTS` robots.
    """
    if not is_mixed_fleet(value):
        return value
    entries = []
    for number, entry in enumerate(as_list(value), 1):
        try:
            entry = yaml.safe_load(entry) if isinstance(entry, str) else entry
            if not isinstance(entry, Mapping | RobotSettings | None):
                raise OrecError(f"expected a mapping such as {{agent: knn}}, not {entry!r:.60}")
            entries.append(RobotSettings(**{str(k): v for k, v in dict(entry or {}).items()}))
        except (OrecError, yaml.YAMLError) as error:
            raise OrecError(f"robots, entry {number}: {error}") from None
    if (robot_count := sum(entry.count for entry in entries)) > MAX_ROBOTS:
        raise OrecError(f"robots: a fleet may have {MAX_ROBOTS:,} at most, not {robot_count:,}")
    return entries


def as_topology(value: Any) -> str | Path:
    """Convert a topology's name to lower case, and any other text to an existing file's path.

    Raises:
        ValueError: `value` is neither.
    """
    if isinstance(value, str) and TOPOLOGY_NAME.fullmatch(value.strip()):
        return value.strip().casefold()
    is_path = isinstance(value, str | os.PathLike)
    # A file of a stored study may have moved, so an absolute path is only checked when it is read.
    if is_path and ((path := Path(value).expanduser()).is_absolute() or path.is_file()):
        return path.resolve()
    raise ValueError(
        "expected everyone, ring, star, random:degree=N or the file of an edge list, "
        f"not {value!r:.80}"
    )
