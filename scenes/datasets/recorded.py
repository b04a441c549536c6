"""A data set on disk, as a scene. Files are read on demand, and never written."""

import functools
from collections import Counter, defaultdict
from pathlib import Path
from typing import Annotated, Literal

from annotated_types import Gt

from orec_sim.clouds.geometry.camera_presets import CameraSource
from orec_sim.clouds.io.files import wrap_read_errors
from orec_sim.clouds.io.generated_files import require_finished_render
from orec_sim.clouds.preprocessing.whole_shapes import NORMALIZED_DIAMETER, convert_to_whole_shape
from orec_sim.clouds.reading import ViewReader
from orec_sim.clouds.signatures import (
    ViewSignature,
    compute_cloud_signature,
    compute_feature_signature,
    compute_image_signature,
)
from orec_sim.contracts import Array, Cloud, View, ViewInfo, ViewKey
from orec_sim.contracts.base_classes import SceneBase
from orec_sim.contracts.data_sets import Units
from orec_sim.contracts.views import Split
from orec_sim.errors import OrecError
from orec_sim.utils.seeds import compute_digest

from .array_views import ArrayViews, find_array_files
from .bop.layout import find_bop_scenes
from .bop.reader import BopViews
from .directories import CategoryNames
from .duplicates import describe_duplicates, find_duplicates
from .layout import UNLABELLED, ViewRecord
from .splits import create_official_split
from .units import detect_units
from .view_files import ViewFiles


class Recorded(SceneBase):
    """Reads a directory per category, a BOP data set, or a .h5 or .npz file."""

    neutral_settings = ("data", "labels", "camera")
    needs_local_files = True
    only_reads_views = True
    is_portable = True
    is_quick = True

    def __init__(
        self,
        data: Path,
        labels: Literal["category", "instance", "none"] = "category",
        scale: Annotated[float, Gt(0)] | None = None,
        camera: CameraSource | None = None,
        raw: bool = False,
        sensor: str | None = None,
        whole_shapes: bool | None = None,
    ) -> None:
        """Open a data set, and leave out its duplicate views.

        Args:
            data: Its directory or file.
            labels: Whether views are labelled by category, by physical object, or not at all.
            scale: Metres per unit.
            camera: The camera file of its depth images.
            raw: Whether to take each cloud as it is.
            sensor: Which sensor of a BOP data set to read.
            whole_shapes: Whether the clouds are whole shapes without a unit, as ModelNet's are.
                By default a sample of them decides.

        Raises:
            OrecError: The data set is invalid, or a setting does not apply to it.
        """
        require_finished_render(data)
        self._root = data
        self._reader = ViewReader(scale, camera, raw)
        self._source: ArrayViews | BopViews | ViewFiles
        if array_paths := find_array_files(data):
            self._source = ArrayViews(array_paths, self._reader)
        elif scenes := find_bop_scenes(data):
            self._source = BopViews(data, scenes, self._reader, sensor)
        else:
            self._source = ViewFiles(data, labels != "none", self._reader)
        if sensor and not isinstance(self._source, BopViews):
            raise OrecError(f"{data}: sensor={sensor} is only for a BOP data set")
        if isinstance(self._source, ArrayViews):
            self.feature_kind = self._source.feature_kind
        self.notes: list[str] = self._source.notes
        self.units: Units = "unitless" if whole_shapes else "metric"
        if isinstance(self._source, BopViews) or self.feature_kind:
            self.units = "metric"
        elif whole_shapes is None:
            suffix = array_paths[0].suffix.lower() if array_paths else ""
            self.units = detect_units(self._source.records, self._source.read_raw, scale, suffix)
        self._should_normalize = self.units != "metric" and not (scale or raw)
        if self._should_normalize:
            self.notes.append(
                f"The clouds of {data.name} have no unit, so each is made "
                f"{NORMALIZED_DIAMETER:g} m wide. If "
                "they have one, give its length in metres as the scale; 1 keeps their numbers."
            )
        self._contents: dict[str, list[ViewInfo]] = {}
        get_instance_label = functools.cache(
            functools.partial(self._create_instance_label, CategoryNames())
        )
        subsets_by_label: defaultdict[str, list[str]] = defaultdict(list)
        for path, category, instance, subset in self._list_distinct_views():
            if instance is None and self.units != "metric" and isinstance(self._source, ViewFiles):
                instance = _derive_shape_instance(path, category)
            if labels == "instance" and instance is None:
                raise OrecError(
                    f"`labels` instance needs instance ids, and {data / path} has none. Put each "
                    "physical object's views in a separate directory: <category>/<instance>/."
                )
            label = get_instance_label(category, instance) if labels == "instance" else category
            label = UNLABELLED if labels == "none" else label
            self._contents.setdefault(label, []).append(ViewInfo(path, instance))
            subsets_by_label[label].append(subset)
        self._split = create_official_split(subsets_by_label)

    def contents(self) -> dict[str, list[ViewInfo]]:
        """Return the views of each label."""
        return self._contents

    def view(self, key: ViewKey) -> View:
        """Read a view as one object, in metres."""
        name, instance = self._contents[key.category][key.number]
        if self.units == "metric" or isinstance(self._source, BopViews):
            view = self._source.read(name)
        else:
            reader = ViewReader(self._reader.scale or 1, raw=self._reader.raw)
            cloud = self._source.read_raw(name)
            view = reader.read_view(cloud, self._source.get_location(name), segmented=False)
            view = convert_to_whole_shape(view, self._should_normalize)
        return view.copy_as("object", name=name, instance=instance)

    def read_raw_cloud(self, key: ViewKey) -> Cloud:
        """Read a view with its scale applied, but neither cleaned nor normalised."""
        return self._read_raw_cloud(self._get_name(key))

    def whole(self, key: ViewKey) -> View:
        """Read the unsegmented frame of a view, or the view itself if there is no such frame."""
        if not isinstance(self._source, ViewFiles) or self.units != "metric":
            return self.view(key)
        return self._source.read_unsegmented(self._get_name(key))

    def features(self, key: ViewKey) -> Array:
        """Read the (value count,) float32 vector of a view. This requires a `feature_kind`."""
        assert isinstance(self._source, ArrayViews)
        return self._source.read_features(self._get_name(key))

    def official_split(self) -> dict[str, Split]:
        """Return each label's training and test views, or nothing if the data set has no split."""
        return self._split

    def fingerprint(self, key: ViewKey) -> str:
        """Return a digest of the stored data of a view."""
        view_digest = self._source.compute_digest(self._get_name(key))
        return view_digest if self.units == "metric" else compute_digest("whole", view_digest)

    def identity(self) -> str:
        """Return a digest of the data set's listing, which does not depend on its location."""
        return self._source.identity

    def _get_name(self, key: ViewKey) -> str:
        return self._contents[key.category][key.number].name

    def _list_distinct_views(self) -> list[ViewRecord]:
        views = self._source.records
        if isinstance(self._source, BopViews):
            poses = [self._source.get_object_pose(view.path).tobytes() for view in views]
            counts = Counter(poses)
            candidates = {
                view.path for view, pose in zip(views, poses, strict=True) if counts[pose] > 1
            }
        else:
            candidates = set(self._source.find_duplicate_candidates())
        originals = find_duplicates(
            (view for view in views if view.path in candidates), self._read_signature
        )
        self.notes += describe_duplicates(originals, views)
        distinct_views = [view for view in views if view.path not in originals]
        if isinstance(self._source, ViewFiles):
            stored_subsets = self._source.stored_subsets
        else:
            stored_subsets = {view.subset for view in views}
        test_subsets = {"test", "validation"}
        if stored_subsets & test_subsets and not any(
            view.subset in test_subsets for view in distinct_views
        ):
            raise OrecError(
                f"{self._root}: every test view is identical to a training view, so agents would "
                "be taught their quiz. Use other test views, or give only the training views"
            )
        return distinct_views

    def _read_signature(self, name: str) -> ViewSignature:
        if self.feature_kind and isinstance(self._source, ArrayViews):
            return compute_feature_signature(self._source.read_features(name))
        cloud = self._read_raw_cloud(name)
        if cloud.image is not None:
            return compute_image_signature(cloud.image)
        width = None if self.units == "metric" or self._reader.scale else NORMALIZED_DIAMETER
        with wrap_read_errors(name):
            return compute_cloud_signature(cloud.points, cloud.colors, width)

    def _read_raw_cloud(self, name: str) -> Cloud:
        if isinstance(self._source, BopViews):
            return self._source.read(name)
        cloud = self._source.read_raw(name)
        scale = self._reader.scale
        return Cloud(
            cloud.points * scale if scale else cloud.points, cloud.colors, image=cloud.image
        )

    def _create_instance_label(self, names: CategoryNames, category: str, instance: str) -> str:
        is_distinct = instance.casefold().startswith(category.casefold())
        label = instance if is_distinct else f"{category}/{instance}"
        return names.resolve_name(label, self._root, f"{category}/{instance}")


def _derive_shape_instance(path: str, category: str) -> str:
    """Name the instance of a whole shape. The stem `bed_0001` is unique, but `1` may not be."""
    stem = Path(path).stem
    return stem if stem.casefold().startswith(category.casefold()) else path.rpartition(".")[0]
