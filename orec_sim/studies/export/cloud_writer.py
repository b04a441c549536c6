"""Rendered views as a data set: <category>/*.pcd, and views.csv with the ground truth of each."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from orec_sim.clouds.geometry.transforms import quaternion_from_pose
from orec_sim.clouds.io.pcd import format_pcd
from orec_sim.contracts import Array, View, ViewKey
from orec_sim.errors import BadView
from orec_sim.utils.io.csv_files import format_rows
from orec_sim.utils.io.files import write_atomically
from orec_sim.workers.job_runner import JobRunner
from orec_sim.workers.scene_worker import SceneIndex

_POSE_FIELDS = ("x", "y", "z", "qx", "qy", "qz", "qw")
_COLUMNS = (
    "file",
    "category",
    "instance",
    "points",
    *(f"{body}_{field}" for body in ("sensor", "object") for field in _POSE_FIELDS),
    "mesh",
)


class EncodedCloud(NamedTuple):
    """One view, as its row of views.csv and the contents of its PCD file."""

    row: tuple[Any, ...]  # starts with the file's path, relative to the data set
    pcd: bytes


@dataclass(frozen=True)
class RenderClouds:
    """The job that renders and encodes the clouds of some views."""

    keys: Sequence[ViewKey]

    def execute(self, runner: JobRunner) -> list[EncodedCloud | BadView]:
        """Return the cloud of each key, or the reason why it cannot be rendered."""
        return [
            view if isinstance(view, BadView) else _encode_cloud(key, view, runner.index)
            for key, view in zip(self.keys, runner.scene.load_views(self.keys), strict=True)
        ]


class CloudWriter:
    """A `DataSetWriter` of one PCD file per view. The rows of views.csv are ordered as `keys`."""

    def __init__(self, output_directory: Path, keys: Sequence[ViewKey]) -> None:
        self._output_directory = output_directory
        self._rows: dict[ViewKey, tuple[Any, ...]] = dict.fromkeys(keys, ())

    def add(self, key: ViewKey, cloud: EncodedCloud) -> tuple[Any, ...]:
        """Write the cloud of a view, and return the record that `restore` takes."""
        write_atomically(self._output_directory / cloud.row[0], cloud.pcd)
        self.restore(key, cloud.row)
        return cloud.row

    def restore(self, key: ViewKey, record: Sequence[Any]) -> None:
        """Register a view whose cloud is already written, from the record of `add`."""
        self._rows[key] = tuple(record)

    def finish(self) -> list[str]:
        """Write views.csv. Returns no notes."""
        rows = filter(None, self._rows.values())
        write_atomically(self._output_directory / "views.csv", format_rows([_COLUMNS, *rows]))
        return []


def _encode_cloud(key: ViewKey, view: View, scene_index: SceneIndex) -> EncodedCloud:
    name, instance = scene_index.get_view_info(key)
    stem = name.removeprefix(f"{key.category}/")
    directory = _escape_file_name(key.category)
    if split := scene_index.split.get(key.category):
        directory += "/test" if key.number in split.test else "/train"
    file = f"{directory}/{_escape_file_name(stem)}.pcd"
    poses = (*_flatten_pose(view.sensor_pose), *_flatten_pose(view.object_pose))
    row = (file, key.category, instance, len(view.points), *poses, view.mesh)
    return EncodedCloud(row=row, pcd=format_pcd(view))


def _escape_file_name(name: str) -> str:
    """Percent-encode separators and a leading dot, so that ../x stays inside the directory."""
    escaped = name.replace("%", "%25").replace("/", "%2F").replace("\\", "%5C")
    return f"%2E{escaped[1:]}" if escaped.startswith(".") else escaped


def _flatten_pose(pose: Array | None) -> list[Any]:
    """Return the `_POSE_FIELDS` of a (4, 4) pose, or None for each."""
    if pose is None:
        return [None] * len(_POSE_FIELDS)
    return [*pose[:3, 3].tolist(), *quaternion_from_pose(pose).tolist()]
