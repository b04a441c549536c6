"""Turn a file, an array or a message into clean object views. Every command reads through here.

source -> raw cloud -> remove invalid points -> segment, if a frame -> remove outliers -> views
"""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from orec_sim.clouds.geometry.calibration import has_camera_matrix
from orec_sim.clouds.geometry.cloud_statistics import CloudStatistics, compute_cloud_statistics
from orec_sim.clouds.io import arrays
from orec_sim.clouds.io.color_images import cloud_from_color_image
from orec_sim.clouds.io.depth_images import cloud_from_depth
from orec_sim.clouds.io.files import read_cloud, wrap_read_errors
from orec_sim.clouds.io.ros.images import decode_color, decode_depth, decode_image, is_image_message
from orec_sim.clouds.io.ros.messages import cloud_from_message, is_cloud_message, require_same_frame
from orec_sim.clouds.io.tables import RawCloud
from orec_sim.clouds.preprocessing.outliers import compute_inlier_mask
from orec_sim.clouds.preprocessing.segmentation import is_frame, segment_objects
from orec_sim.clouds.preprocessing.sensor_pose import (
    compute_view_axes,
    estimate_sensor_pose,
    orient_toward_target,
)
from orec_sim.clouds.preprocessing.validation import (
    MIN_ROOM_SIZE,
    require_metres,
    select_valid_points,
    suggest_scale,
)
from orec_sim.clouds.preprocessing.whole_shapes import (
    convert_to_whole_shape,
    is_fitted_to_unit_size,
)
from orec_sim.contracts import Array, Cloud, View
from orec_sim.errors import BadView, OrecError, WrongSettingError

if TYPE_CHECKING:
    from orec_sim.clouds.geometry.camera import Camera

# A file's name, a `Cloud`, an array or a tensor, an Open3D cloud, a ROS PointCloud2, or
# (depth, colour, mask), which may be arrays or ROS images.
Source = Any

_MIN_UNITLESS_SIZE = 0.5  # a narrower cloud cannot have been fitted to the unit sphere
_MAX_SCANNED_ROOM_SPACING = 0.04  # metres between neighbouring points


@dataclass
class ViewReader:
    """Turns sources into views. The function `read_view` documents the fields."""

    scale: float | None = None
    camera: Camera | Mapping[str, Any] | str | os.PathLike[str] | None = None
    raw: bool = False

    def __post_init__(self) -> None:
        if self.scale is not None and not 0 < self.scale < np.inf:
            raise OrecError(f"the scale must be a positive number, not {self.scale}")
        self._camera: Any = self.camera
        if isinstance(self.camera, str | os.PathLike):
            self._camera = Path(self.camera)
        elif isinstance(self.camera, Mapping):
            from orec_sim.clouds.geometry.camera import Camera

            if has_camera_matrix(self.camera):
                self._camera = Camera.from_calibration(self.camera)
            else:
                self._camera = Camera(**self.camera)

    def read_view(
        self, source: Source, name: str = "the view", segmented: bool | None = None
    ) -> View:
        """Read one object without its outliers, or the valid points of a whole frame.

        Args:
            source: Any input that `read_view` accepts.
            name: Names the view, unless `source` is a file or a `View` with a name.
            segmented: Whether `source` is one object. By default this is inferred from its points.

        Returns:
            A view whose `shows` is "object" or "frame".

        Raises:
            BadView: The source is unreadable, degenerate or not in metres.
        """
        is_file = isinstance(source, str | os.PathLike)
        up = source.up if isinstance(source, Cloud) else None
        view = source if isinstance(source, View) else View(points=np.empty((0, 3)), up=up)
        name = os.fspath(source) if is_file else view.name or name
        with wrap_read_errors(name):
            cloud = self.read_raw_cloud(source)
            if cloud.image is not None:
                return view.copy_as("object", name=name, points=cloud.points, image=cloud.image)
            # A view that was read before keeps its classification, unless it is being rescaled.
            shows = view.shows if self.scale is None else None
            view = view.copy_as(shows, name=name, inside=view.inside if shows else None)
            view = select_valid_points(cloud, view, self.scale or 1, self.raw or bool(shows))
            if shows and segmented in (None, shows == "object"):
                return view
            statistics = compute_cloud_statistics(view.points)
            if self.scale is None and not shows:
                if (
                    statistics.size > _MIN_UNITLESS_SIZE
                    and not (self.raw or cloud.pixel_count)
                    and segmented is not False
                    and is_fitted_to_unit_size(view.points)
                ):
                    return convert_to_whole_shape(view, normalize=True)
                require_metres(view, statistics, self.raw)
        if segmented is None:  # a simulator that knows the object's pose has segmented it
            is_object = self.raw or cloud.is_surface or view.object_pose is not None
            segmented = is_object or not is_frame(view, statistics, cloud.pixel_count)
        if not segmented:
            return view.copy_as("frame")
        if self.raw:
            return view.copy_as("object")
        if view.object_pose is not None:
            return _remove_outliers(view, statistics)
        pose, inside, is_single_view = estimate_sensor_pose(
            view.points, statistics, view.sensor_pose
        )
        if cloud.is_surface:
            return view.copy_as("object", sensor_pose=pose, inside=inside)
        view = replace(view, sensor_pose=pose, inside=inside)
        return _remove_outliers(view, statistics, is_single_view)

    def read_objects(
        self, source: Source, name: str = "the view", segmented: bool | None = None
    ) -> list[View]:
        """Read the one object, or each object on the table of a frame, the largest first.

        The arguments are those of the method `read_view`.
        """
        return self._extract_objects(self.read_view(source, name, segmented))

    def read_object(self, source: Source, name: str = "the view") -> View:
        """Read the one object or, from a frame, the object nearest to the optical axis.

        Raises:
            BadView: The source is unusable, or is a frame with no object on a table.
        """
        view = self.read_view(source, name)
        if view.shows == "object":
            return view
        if objects := self._extract_objects(view):
            return max(objects, key=_compute_axis_cosine)
        statistics = compute_cloud_statistics(view.points)
        is_in_view = orient_toward_target(view.sensor_pose, statistics.center) is not None
        is_room = is_in_view and statistics.spacing < _MAX_SCANNED_ROOM_SPACING
        if self.scale is None and statistics.size > MIN_ROOM_SIZE and not is_room:
            hint = suggest_scale(statistics.size)
            raise WrongSettingError(f"{view.name}: found no object standing on a table, and {hint}")
        raise BadView(
            f"{view.name}: it is a whole frame, but no object stands on a table in it. If it is "
            "one object, set `raw`"
        )

    def _extract_objects(self, view: View) -> list[View]:
        if view.shows == "object":
            return [view]
        if self.raw:
            return [cluster.copy_as("object") for cluster in segment_objects(view)]
        clusters = segment_objects(_correct_sensor_pose(view))
        return [
            _remove_outliers(cluster, compute_cloud_statistics(cluster.points))
            for cluster in clusters
        ]

    def read_raw_cloud(self, source: Source) -> RawCloud:
        """Read all points of `source`, without scaling or cleaning them.

        The errors, which are those of `read_cloud`, do not name the source.
        """
        if isinstance(source, str | os.PathLike):
            return read_cloud(Path(source), self._camera)
        if isinstance(source, RawCloud):
            return source
        if is_cloud_message(source):
            return cloud_from_message(source)
        if isinstance(source, Cloud) and source.image is not None:
            return cloud_from_color_image(source.image)
        if isinstance(source, Cloud):
            cloud = arrays.cloud_from_array(source.points, source.colors)
            return cloud._replace(sensor_pose=source.sensor_pose)
        if arrays.is_open3d_cloud(source):
            return arrays.cloud_from_open3d(source)
        components = source if _is_bundle(source) else (source,)
        geometry, color, mask = (*components, None, None)[:3]
        require_same_frame(geometry, color)
        geometry = _convert_to_array(geometry, decode_depth)
        color = _convert_to_array(color, decode_color)
        mask = _convert_to_array(mask, lambda message: decode_image(message).pixels)
        if color is None and mask is None and _is_color_image(geometry):
            return cloud_from_color_image(np.asarray(geometry))
        if geometry is None or not _is_depth_image(geometry):
            if mask is not None:
                raise ValueError("a mask is for a depth image, but the source is not one")
            return arrays.cloud_from_array(geometry, color)
        from orec_sim.clouds.geometry.camera import resolve_camera

        camera = None if self._camera is None else resolve_camera(self._camera, geometry.shape)
        return cloud_from_depth(geometry, camera, color, mask)


def _convert_to_array(source: Any, decode: Callable[[Any], Array]) -> Array | None:
    if source is None:
        return None
    return decode(source) if is_image_message(source) else arrays.as_array(source)


def read_view(
    source: Source,
    scale: float | None = None,
    camera: Camera | Mapping[str, Any] | str | os.PathLike[str] | None = None,
    *,
    raw: bool = False,
    color: Any = None,
    mask: Any = None,
) -> View:
    """Read one object, without its invalid points and outliers.

    A whole frame is returned unsegmented, with `shows == "frame"`. Other calls find its objects.

    Args:
        source: A cloud file, or any one file of a depth image. Or an array or tensor of shape
            (n, 3), (n, 6) or (height, width, 3), an Open3D cloud, or a depth image as an array or
            as a ROS message. Or a colour image without depth, as a file or as uint8.
        scale: Metres per unit. If None, the cloud must plausibly be in metres.
        camera: A camera file, a `Camera` or a ROS `CameraInfo`, which depth images other than
            Washington's need.
        raw: Whether to remove only non-finite points.
        color: The colours of an array of points or depths.
        mask: The pixels of an array of depths that show the object.

    Raises:
        BadView: The source is unreadable, truncated, empty, degenerate or not in metres.
    """
    if color is not None or mask is not None:
        if isinstance(source, str | os.PathLike | Cloud):
            raise OrecError(
                f"color and mask are for arrays, but source is a {type(source).__name__}"
            )
        source = _Bundle((source, color, mask))
    return ViewReader(scale=scale, camera=camera, raw=raw).read_view(source)


class _Bundle(tuple[Any, ...]):
    """Marks (points or depth, colour, mask) as the components of one view."""


def _is_bundle(source: Source) -> bool:
    """Return whether `source` is (depth, colour) or (depth, colour, mask), not several views."""
    if isinstance(source, _Bundle):
        return True
    if not isinstance(source, tuple | list) or len(source) not in (2, 3):
        return False
    if is_image_message(source[0]):  # a list of depth messages is several views
        return isinstance(source, tuple)
    if not all(item is None or hasattr(item, "shape") for item in source) or source[0] is None:
        return False
    return _is_depth_image(source[0]) and (source[1] is None or len(source[1].shape) == 3)


def is_single_source(source: Source) -> bool:
    """Return whether `source` is one view, and not a collection or a batch of views."""
    if (
        isinstance(source, str | os.PathLike | Cloud)
        or arrays.is_open3d_cloud(source)
        or is_cloud_message(source)
        or is_image_message(source)
    ):
        return True
    if isinstance(source, tuple | list):
        first = source[0] if source else None
        is_point = isinstance(first, tuple | list) and isinstance(first[0], int | float)
        return is_point or _is_bundle(source)
    if not hasattr(source, "shape"):
        return False
    array = arrays.as_array(source)
    if _is_color_image(array):
        return True
    if array.ndim == 3 and not _is_depth_image(array):
        return array.shape[2] <= arrays.MAX_COLUMNS and arrays.is_organized(array)
    return array.ndim in (2, 3) or bool(array.dtype.names)


def _is_color_image(array: Array | None) -> bool:
    return array is not None and array.dtype == np.uint8 and array.shape[2:] in ((3,), (4,))


def _is_depth_image(array: Any) -> bool:
    shape = tuple(array.shape)
    has_fields = getattr(array.dtype, "names", None)
    is_image = len(shape) >= 2 and shape[2:] in ((), (1,)) and not has_fields
    return is_image and shape[1] > arrays.MAX_COLUMNS and shape[0] > 6


def _correct_sensor_pose(frame: View) -> View:
    """Return `frame` with a sensor pose that faces its points, estimated if necessary."""
    statistics = compute_cloud_statistics(frame.points)
    pose = orient_toward_target(frame.sensor_pose, statistics.center)
    if pose is None:
        pose = estimate_sensor_pose(frame.points, statistics, frame.sensor_pose).pose
    return frame.copy_as("frame", sensor_pose=pose)


def _remove_outliers(view: View, statistics: CloudStatistics, is_single_view: bool = True) -> View:
    sensor_position = view.sensor_pose[:3, 3]
    offset = statistics.center - sensor_position
    distance = float(np.linalg.norm(offset))
    axes = compute_view_axes(offset / distance) if distance else np.eye(3)
    is_inlier = compute_inlier_mask(
        view.points, statistics, sensor_position, axes, is_single_view and distance > 0
    )
    if is_inlier.all() or is_inlier.sum() < 3:
        return view.copy_as("object")
    colors = None if view.colors is None else view.colors.compress(is_inlier, axis=0)
    return view.copy_as("object", points=view.points.compress(is_inlier, axis=0), colors=colors)


def _compute_axis_cosine(view: View) -> float:
    """Return the cosine between the optical axis and the direction to the centroid."""
    offset = view.points.mean(axis=0) - view.sensor_pose[:3, 3]
    return float(offset @ view.sensor_pose[:3, 2] / np.linalg.norm(offset))
