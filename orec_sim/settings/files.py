"""Locate an experiment file, and resolve the paths in it against its directory."""

import importlib.resources
import re
from pathlib import Path
from typing import Any, NamedTuple

from orec_sim.clouds.geometry.camera_presets import find_camera_preset
from orec_sim.errors import OrecError
from orec_sim.settings.fleet import TOPOLOGY_NAME
from orec_sim.utils.io.yaml_files import read_yaml
from orec_sim.utils.names import match_name

_PATH_SETTINGS = (
    *("data", "crossval_data", "test_data", "category_map", "objects", "camera", "robot"),
    *("topology", "cache", "out", "tensorboard"),
)
_COMPONENT_SETTINGS = ("agent", "features", "teacher", "scene", "sharing")
_DATA_SUFFIXES = (".pcd", ".ply", ".png", ".npy", ".npz", ".h5", ".xyz", ".msgpack")
# In "mine.py:Net:weights=w.pt+esf", these match "mine.py" and "w.pt" respectively.
_PLUG_IN_MODULE = re.compile(r"(?:^|(?<=\+))\s*([^:+=,]+)(?=:[\w.]+(?:$|[:+]))")
_FILE_OPTION = re.compile(r"(?<==)[^,+=]+\.\w*[a-zA-Z]\w*(?=$|[,+])")


class ExperimentFile(NamedTuple):
    """The contents of an experiment file."""

    path: Path
    values: dict[str, Any]
    is_record: bool  # a study wrote the file, as the record of its settings


def read_experiment_file(name: str | Path) -> ExperimentFile:
    """Read the settings of an experiment, with relative paths resolved against its directory.

    Args:
        name: A built-in experiment, a YAML file or a results directory.

    Raises:
        OrecError: `name` is none of these, or the file is not valid YAML.
    """
    path = _find_experiment_file(name)
    values = read_yaml(path)
    is_record = values.pop("provenance", None) is not None
    values = _resolve_paths(values, path.parent)
    return ExperimentFile(path=path, values=values, is_record=is_record)


def list_built_in_experiments() -> dict[str, Path]:
    """Return the file of each built-in experiment, by name."""
    directory = Path(str(importlib.resources.files("orec_sim.experiments")))
    return {path.stem: path for path in sorted(directory.glob("*.yaml"))}


def _find_experiment_file(name: str | Path) -> Path:
    path = Path(name).expanduser()
    if (path / "experiment.yaml").is_file():
        return path / "experiment.yaml"
    is_data_directory = path.is_dir() and str(name) not in list_built_in_experiments()
    if is_data_directory or path.suffix.lower() in _DATA_SUFFIXES:
        raise OrecError(
            f"{path} is not an experiment. Give a data set to `data`, meshes to `objects`, "
            "and single clouds or a memory to `orec-sim recognize`"
        )
    if not path.is_file() and not path.suffix and len(path.parts) == 1:
        files = list_built_in_experiments()
        return files[match_name(str(name), files, "experiment")]
    return path


def _resolve_paths(values: dict[str, Any], directory: Path) -> dict[str, Any]:
    """Return the settings of an experiment, or of one of its robots, with absolute paths."""
    resolved = dict(values)
    for key, value in values.items():
        setting = str(key).casefold().replace("-", "_")
        if setting in _PATH_SETTINGS and isinstance(value, list):
            resolved[key] = [_resolve_path(setting, item, directory) for item in value]
        elif setting in _PATH_SETTINGS:
            resolved[key] = _resolve_path(setting, value, directory)
        elif setting in _COMPONENT_SETTINGS:
            resolved[key] = _resolve_spec_paths(value, directory)
        elif setting == "robots" and isinstance(value, list):
            resolved[key] = [
                _resolve_paths(item, directory) if isinstance(item, dict) else item
                for item in value
            ]
    return resolved


def _resolve_path(setting: str, value: Any, directory: Path) -> Any:
    is_robot_name = setting == "robot" and not re.search(r"(?i)\.(urdf|xacro)", str(value))
    is_inline_map = setting == "category_map" and "=" in str(value)
    is_graph_name = setting == "topology" and TOPOLOGY_NAME.fullmatch(str(value).strip())
    if is_robot_name or is_inline_map or is_graph_name or not isinstance(value, str | int):
        return value
    path = directory / Path(str(value)).expanduser()
    is_camera_name = setting == "camera" and find_camera_preset(str(value)) and not path.is_file()
    return value if is_camera_name else str(path)


def _resolve_spec_paths(spec: Any, directory: Path) -> Any:
    """Make absolute each plug-in and file in a component `spec` that exists in `directory`."""

    def resolve_module(match: re.Match[str]) -> str:
        file = directory / f"{match[1].removesuffix('.py')}.py"
        return str(file.resolve()) if file.is_file() else match[0]

    def resolve_file(match: re.Match[str]) -> str:
        file = directory / match[0]
        return str(file.resolve()) if file.is_file() else match[0]

    def resolve_entry(key: str, value: Any) -> Any:
        if isinstance(value, list):
            return [resolve_entry(key, item) for item in value]
        if key == "name":
            return _resolve_spec_paths(value, directory)
        if key == "label" or not isinstance(value, str):
            return value
        return _resolve_spec_paths(f"={value}", directory).removeprefix("=")

    if isinstance(spec, dict):
        return {key: resolve_entry(str(key).casefold(), value) for key, value in spec.items()}
    if isinstance(spec, list):
        return [_resolve_spec_paths(item, directory) for item in spec]
    if isinstance(spec, str):
        return _FILE_OPTION.sub(resolve_file, _PLUG_IN_MODULE.sub(resolve_module, spec))
    return spec
