"""The settings that all simulated scenes share, and the views that follow from them."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from annotated_types import Gt, Interval

from orec_sim.clouds.geometry.camera import Camera
from orec_sim.clouds.geometry.camera_presets import CameraSource
from orec_sim.contracts import ViewKey
from orec_sim.contracts.base_classes import SceneBase
from orec_sim.contracts.views import MAX_TEAM_SIZE, Split
from orec_sim.errors import OrecError
from orec_sim.utils.seeds import compute_digest

from ..datasets.mesh_directory import MeshDirectory
from ..numbered_views import NumberedViews, assign_view_numbers
from ..objects.built_in import Catalogue, CatalogueName
from ..objects.formats.meshes import OBJECT_SIZE_RANGE, MeshLoader
from ..objects.model import Library
from ..robots.factory import BUILT_IN_ROBOTS, compute_robot_fingerprint, resolve_robot
from .arrangement import InstancePool


@dataclass
class SceneSettings(SceneBase):
    """Resolve the objects, the robot and the camera of a scene, and number its views."""

    objects: Path | None = None  # a directory of meshes; by default the built-in catalogue
    catalogue: CatalogueName = "default"
    views: Annotated[int, Interval(ge=1, le=10_000_000)] = 200  # per category
    instances: Annotated[int, Interval(ge=1, le=1000)] = 10  # per category of the catalogue
    robot: str = "arm"
    camera_link: str | None = None
    camera: CameraSource | None = None
    noise: bool | None = None  # by default views have it, and annotated frames do not
    segmentation: Literal["mask", "table"] = "mask"
    renderer: Literal["rays", "pybullet"] = "rays"
    scale: Annotated[float, Gt(0)] | None = None
    size: Annotated[float, Interval(ge=OBJECT_SIZE_RANGE[0], le=OBJECT_SIZE_RANGE[1])] | None = None
    up: Literal["y", "z"] | None = None
    textures: bool = True
    gui: bool = False
    seed: int = 0
    team_size: Annotated[int, Interval(ge=1, le=MAX_TEAM_SIZE)] = 1  # robots around the table
    neutral_settings: ClassVar[tuple[str, ...]] = ("objects", "camera", "robot", "views", "gui")
    has_viewpoints: ClassVar[bool] = True
    renders_views: ClassVar[bool] = True
    is_portable: ClassVar[bool] = True
    is_quick: ClassVar[bool] = True
    _lazy_imports: ClassVar[tuple[str, ...]] = ("trimesh",)  # for the meshes of robots

    def __post_init__(self) -> None:
        self.robot = resolve_robot(self.robot)
        # BOP's annotations and the framing of objects assume a pinhole camera.
        camera = Camera.load(self.camera, rectified=True) if self.camera else Camera()
        self._camera = camera.to_pinhole()
        options = MeshLoader(scale=self.scale, size=self.size, up=self.up, textures=self.textures)
        if self.objects is None and options != MeshLoader():
            raise OrecError(
                "scale, size, up and textures apply only to your own meshes. "
                "Set `objects` to their directory"
            )
        if self.objects and self.catalogue != "default":
            raise OrecError(
                f"`catalogue` is {self.catalogue} and `objects` is {self.objects}; set only one"
            )
        self.library: Library = (
            MeshDirectory(self.objects, options)
            if self.objects
            else Catalogue(self.seed, self.instances, self.catalogue)
        )
        # Files are identified by their contents, not by their paths.
        robot_fingerprint = compute_robot_fingerprint(self.robot)
        self._identity = compute_digest(
            self.library.fingerprint, robot_fingerprint, str(self._camera)
        )
        self._instance_splits = (
            self.library.split if isinstance(self.library, MeshDirectory) else {}
        )
        self._views = assign_view_numbers(self.library.instances, self._instance_splits, self.views)

    def contents(self) -> dict[str, NumberedViews]:
        """Return the views of each category."""
        return self._views

    def official_split(self) -> dict[str, Split]:
        """Return the split of each category's view numbers, or {} if no instance is for testing."""
        splits = {category: views.view_split for category, views in self._views.items()}
        return splits if any(split.test for split in splits.values()) else {}

    @property
    def notes(self) -> list[str]:  # type: ignore[override]
        """Messages about the files in `objects` that were skipped."""
        return self.library.notes

    @property
    def needs_display(self) -> bool:  # type: ignore[override]
        """Whether the scene opens a window."""
        return self.gui

    @property
    def needs_local_files(self) -> bool:  # type: ignore[override]
        """Whether the robot is loaded from the user's files."""
        return self.robot not in BUILT_IN_ROBOTS

    def serve_files(self, serve: Callable[[Any], Any]) -> None:
        """Wrap the mesh loader with `serve`, so that it runs on the node that has the files."""
        if isinstance(self.library, MeshDirectory):
            self.library.loader = serve(self.library.loader)

    def identity(self) -> str:
        """Return a digest of the models, the robot and the camera."""
        return self._identity

    def fingerprint(self, key: ViewKey) -> str:
        """Return a digest that identifies the view `key`."""
        return compute_digest(self._identity, *key, self._get_instance(key))

    @functools.cached_property
    def _all_instances(self) -> InstancePool:
        instances = self.library.instances
        return {category: range(1, len(names) + 1) for category, names in instances.items()}

    def _get_instance(self, key: ViewKey) -> int:
        """Return the one-based number of the target object within its category."""
        return self._views[key.category].get_instance_index(key.number) + 1

    def _get_view_name(self, key: ViewKey) -> str:
        return self._views[key.category].get_info(key.number).name

    def _is_test_instance(self, category: str, instance: int) -> bool:
        if self._instance_splits:
            return instance - 1 in self._instance_splits[category].test
        # Every fifth instance from the second, so that two instances suffice for both splits.
        return instance % 5 == 2

    def _get_split_instances(self, is_test: bool) -> InstancePool:
        """Return the instances of one split, without the categories that have none in it."""
        pool = {
            category: [i for i in instances if self._is_test_instance(category, i) == is_test]
            for category, instances in self._all_instances.items()
        }
        return {category: instances for category, instances in pool.items() if instances}
