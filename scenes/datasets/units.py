"""Detection of whether a data set holds metric scans, or unitless shapes as ModelNet does."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice

import numpy as np

from orec_sim.clouds.geometry.cloud_statistics import compute_cloud_statistics
from orec_sim.clouds.io.image_files import IMAGE_SUFFIXES
from orec_sim.clouds.io.tables import RawCloud
from orec_sim.clouds.preprocessing.sensor_pose import estimate_sensor_pose
from orec_sim.clouds.preprocessing.validation import MAX_CLOUD_SIZE, MIN_ROOM_SIZE
from orec_sim.clouds.preprocessing.whole_shapes import (
    NORMALIZED_DIAMETER,
    is_fitted_to_unit_size,
    is_normalized,
)
from orec_sim.contracts import Array
from orec_sim.contracts.data_sets import Units
from orec_sim.errors import BadView
from orec_sim.utils.names import compute_category_key
from orec_sim.utils.seeds import create_rng

from .layout import ViewRecord

_SAMPLE_COUNT = 16
_FIRST_SAMPLE_COUNT = 4  # enough to recognise ordinary scans
_MAX_OBJECT_SIZE = 1.0  # metres, of an object on a table
_MIN_OVERSIZED_FRACTION = 0.2
_VARIED_SIZE_RATIO = 10
_MODELNET_NAME = re.compile(r"([^/]+)_\d{4}\.\w+$")


def detect_units(
    views: Sequence[ViewRecord],
    read_cloud: Callable[[str], RawCloud],
    scale: float | None,
    suffix: str,
) -> Units:
    """Decide from a sample of the views what the coordinates of a data set mean.

    Args:
        views: Every view of the data set.
        read_cloud: Reads a view by its path, in the unit of its file.
        scale: Metres per unit, if the user gave that.
        suffix: The file type of a data set that is stored in arrays, or "" for a directory.

    Returns:
        "metric", "unitless" or "unstated", as `Units` defines them.
    """
    is_hdf5 = suffix in (".h5", ".hdf5")
    has_modelnet_names = all(map(_has_modelnet_name, views))
    remaining = _read_sample(views, read_cloud)
    clouds = list(islice(remaining, _FIRST_SAMPLE_COUNT))
    are_scans = all(
        _measure_size(cloud) < MIN_ROOM_SIZE and not is_normalized(cloud) for cloud in clouds
    )
    if not clouds or (are_scans and not has_modelnet_names and not is_hdf5):
        return "unitless" if is_hdf5 else "metric"
    clouds += remaining
    if all(map(is_normalized, clouds)) and (
        suffix
        or has_modelnet_names
        or all(map(is_fitted_to_unit_size, clouds))
        or _are_whole_shapes(clouds)
    ):
        return "unitless"
    sizes = np.array([_measure_size(cloud) for cloud in clouds]) * (scale or 1)
    if is_hdf5:
        return "unstated" if sizes.max() < _MAX_OBJECT_SIZE else "unitless"
    max_metric_size = MIN_ROOM_SIZE if has_modelnet_names else MAX_CLOUD_SIZE
    if scale or np.mean(sizes > max_metric_size) < _MIN_OVERSIZED_FRACTION:
        return "metric"
    # Scans in millimetres are oversized too. They are refused when read, with the scale to pass.
    has_split = any(view.subset for view in views)
    has_varied_sizes = bool(sizes.max() > _VARIED_SIZE_RATIO * sizes.min())
    indicators = [has_modelnet_names, has_split, has_varied_sizes]
    is_unitless = all(indicators) or (any(indicators) and _are_whole_shapes(clouds))
    return "unitless" if is_unitless else "metric"


def _read_sample(
    views: Sequence[ViewRecord], read_cloud: Callable[[str], RawCloud]
) -> Iterator[Array]:
    """Yield (n, 3) finite points, up to the first view that comes from an image."""
    count = min(_SAMPLE_COUNT, len(views))
    for index in create_rng("unit sample").choice(len(views), count, replace=False):
        if views[index].path.lower().endswith(IMAGE_SUFFIXES):
            return
        with suppress(BadView):  # it is reported when a study uses it
            cloud = read_cloud(views[index].path)
            if cloud.pixel_count or cloud.source_image:
                return
            points = cloud.points[np.isfinite(cloud.points).all(axis=1)].astype(float)
            if len(points) and _measure_size(points):
                yield points


def _has_modelnet_name(view: ViewRecord) -> bool:
    match = _MODELNET_NAME.search(view.path)
    return bool(match and compute_category_key(match[1]) == compute_category_key(view.category))


def _measure_size(points: Array) -> float:
    """Return the longest side of the bounding box, without the outermost 2% of the points."""
    sorted_coordinates = np.sort(points.T)
    margin = len(points) // 100
    return float((sorted_coordinates[:, -1 - margin] - sorted_coordinates[:, margin]).max())


def _are_whole_shapes(clouds: Sequence[Array]) -> bool:
    """Return whether at least half of the clouds cannot have been seen from one viewpoint."""
    scaled = [
        (points * (NORMALIZED_DIAMETER / _measure_size(points))).astype(np.float32)
        for points in clouds
    ]
    sensors = [
        estimate_sensor_pose(points, compute_cloud_statistics(points), np.eye(4))
        for points in scaled
    ]
    return sum(not sensor.is_single_view for sensor in sensors) >= len(clouds) / 2
