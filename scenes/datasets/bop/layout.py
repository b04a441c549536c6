"""The directories of a BOP data set: its splits, their scenes, and the sensors of each scene."""

import json
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from orec_sim.errors import OrecError, create_unknown_name_error
from orec_sim.utils.names import compute_natural_sort_key, format_list_note

from ..splits import parse_subset_name

_MAX_JSON_BYTES = 256 << 20
# The BOP toolkit evaluates XYZ-IBD, IPD, ITODD-MV, and T-LESS and HB on these, in this order.
_DEFAULT_SENSORS = ("", "xyz", "photoneo", "3dlong", "primesense")
_SYNTHETIC_TYPES = {"pbr", "synt", "render"}


class SensorScene(NamedTuple):
    """The files of one sensor in one scene directory."""

    directory: Path
    camera_type: str  # `xyz` for `depth_xyz/` and `scene_gt_xyz.json`; empty without a suffix

    @property
    def subset(self) -> str:
        """`train`, `validation` or `test`, or an empty string outside any split."""
        return _get_subset(self.directory.absolute().parent)

    @property
    def sensor(self) -> str:
        """The camera type or else the split type, such as `kinect` for `test_kinect/`."""
        split_type = self.directory.absolute().parent.name.partition("_")[2]
        return self.camera_type or (split_type if self.subset else "")

    def get_path(self, stem: str, extension: str = "") -> Path:
        """Return the path of a file or directory, such as `depth`, with the sensor's suffix."""
        suffix = f"_{self.camera_type}" if self.camera_type else ""
        return self.directory / f"{stem}{suffix}{extension}"


def find_bop_scenes(root: Path) -> list[SensorScene]:
    """Find the annotated scenes of a BOP data set, split or scene. Other data has none."""
    scene_directories = [
        directory
        for parent in (root, *_list_splits(root))
        for directory in _list_directories(parent)
        if directory.name.isdecimal()
    ]
    return [scene for directory in (root, *scene_directories) for scene in _list_sensors(directory)]


def select_scenes(
    root: Path, scenes: Sequence[SensorScene], sensor: str | None
) -> tuple[list[SensorScene], list[str]]:
    """Keep one sensor's scenes, so that no image of a scene is counted twice.

    Training splits that belong to no sensor, such as `train_pbr`, are all kept.

    Args:
        root: The directory that `scenes` were found in.
        scenes: The result of `find_bop_scenes`.
        sensor: A split type or camera type. By default it is the one that BOP evaluates on.

    Returns:
        The selected scenes, and notes on what was left out.

    Raises:
        OrecError: No scene has depth images, or none has `sensor`.
    """
    usable_scenes = [scene for scene in scenes if scene.get_path("depth").is_dir()]
    if not usable_scenes:
        raise OrecError(f"{root}: expected depth images, but no annotated scene has any")
    available_sensors = sorted(
        {scene.sensor for scene in usable_scenes} - {""}, key=compute_natural_sort_key
    )
    if sensor is not None and sensor not in available_sensors:
        raise OrecError(f"{root}: {create_unknown_name_error('sensor', sensor, available_sensors)}")
    physical_sensors = {
        scene.sensor for scene in usable_scenes if scene.camera_type or scene.subset != "train"
    }
    preferred = _choose_sensor(physical_sensors or {""}, sensor)
    selected = set()
    for subset in {scene.subset for scene in usable_scenes}:
        names = {scene.sensor for scene in usable_scenes if scene.subset == subset}
        if subset != "train":
            names = {_choose_sensor(names, preferred)}
        elif sensor in names - physical_sensors:
            names = {sensor}
        else:
            other_sensors = physical_sensors - {preferred, ""} - _SYNTHETIC_TYPES
            names = names - other_sensors or {_choose_sensor(names, None)}
        selected |= {(subset, name) for name in names}
    selected_scenes = [scene for scene in usable_scenes if (scene.subset, scene.sensor) in selected]
    omitted = sorted(set(map(_describe_scene, set(usable_scenes) - set(selected_scenes))))
    notes = format_list_note(
        "Left out the images of other sensors, which `sensor` can select", omitted
    )
    annotated_splits = {scene.directory.parent for scene in usable_scenes}
    unusable_splits = [split.name for split in _list_splits(root) if split not in annotated_splits]
    return selected_scenes, notes + format_list_note(
        "Left out splits without ground truth or depth", unusable_splits
    )


def find_models_directory(scene_directory: Path) -> Path | None:
    """Find the directory of the object models, beside the scene or beside its split."""
    for parent in scene_directory.absolute().parents[:2]:
        for name in ("models", "models_cad", "models_reconst", "models_eval"):
            if (parent / name).is_dir():
                return parent / name
    return None


def read_json(file: Path, missing_ok: bool = False) -> dict[str, Any]:
    """Read a JSON object. With `missing_ok`, a missing file gives an empty one.

    Raises:
        OrecError: The file is unreadable, too large, or holds no JSON object.
    """
    if missing_ok and not file.exists():
        return {}
    try:
        if (size := file.stat().st_size) > _MAX_JSON_BYTES:
            raise ValueError(f"it has {size:,} bytes, more than the limit of 256 MiB")
        values = json.loads(file.read_bytes())
        if not isinstance(values, dict):
            raise ValueError(f"expected a JSON object, got a {type(values).__name__}")
    except (OSError, ValueError, RecursionError) as error:
        raise OrecError(f"{file}: {getattr(error, 'strerror', None) or error}") from None
    return values


def _choose_sensor(names: Collection[str], requested: str | None) -> str:
    preferences = _DEFAULT_SENSORS if requested is None else (requested, *_DEFAULT_SENSORS)
    fallback = min(
        names, key=lambda name: (name in _SYNTHETIC_TYPES, compute_natural_sort_key(name))
    )
    return next((name for name in preferences if name in names), fallback)


def _describe_scene(scene: SensorScene) -> str:
    split_name = scene.directory.absolute().parent.name
    return f"{split_name} ({scene.camera_type})" if scene.camera_type else split_name


def _list_sensors(directory: Path) -> list[SensorScene]:
    suffixes = sorted(
        file.stem.removeprefix("scene_gt") for file in directory.glob("scene_gt*.json")
    )
    scenes = [SensorScene(directory, suffix[1:]) for suffix in suffixes if suffix[:1] in "_"]
    # Such as scene_gt_info.json and scene_gt_coco.json, which name no sensor.
    return [
        scene for scene in scenes if scene.camera_type.partition("_")[0] not in ("info", "coco")
    ]


def _get_subset(split: Path) -> str:
    return parse_subset_name(split.name.partition("_")[0])


def _list_splits(root: Path) -> list[Path]:
    return [directory for directory in _list_directories(root) if _get_subset(directory)]


def _list_directories(parent: Path) -> list[Path]:
    return sorted(parent.glob("*/"), key=lambda path: compute_natural_sort_key(path.name))
