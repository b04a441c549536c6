"""Remove the invalid points of a raw cloud, and check that its unit is the metre."""

import numpy as np

from orec_sim.clouds.geometry.cloud_statistics import CloudStatistics, subsample_points
from orec_sim.clouds.io.tables import RawCloud
from orec_sim.clouds.preprocessing.sensor_pose import MAX_RANGE, orient_toward_target
from orec_sim.contracts import Array, View
from orec_sim.errors import WrongSettingError
from orec_sim.utils.jit import kernel

MAX_CLOUD_SIZE = 12.0  # metres: wider than a room, narrower than a battery measured in millimetres
MIN_ROOM_SIZE = 2.5  # metres; a wider cloud is a room, or an object in a smaller unit
_UNIT_TOLERANCE = 1e-6  # so that reading a view again does not change it
_MAX_COORDINATE = 200.0  # metres, at which single precision resolves a hundredth of a millimetre
_MIN_SATURATED_DEPTH = 4.0  # metres; no sensor's range ends nearer
_SATURATION_RATIO = 1.5  # a saturated depth exceeds all other depths by this factor
_MAX_ROOM_SPACING = 0.1  # metres between neighbouring points
_TYPICAL_OBJECT_SIZE = 0.12  # metres
_TYPICAL_DISTANCE = 0.9  # metres from the sensor
_UNIT_NAMES = {0.01: "centimetres", 0.001: "millimetres"}


def select_valid_points(cloud: RawCloud, view: View, scale: float, raw: bool) -> View:
    """Return `view` with the valid points of `cloud`, as C-contiguous float32 in metres.

    A cloud that is too far away for single precision is shifted, and `View.origin` records that.

    Args:
        cloud: The points, colours and sensor pose.
        view: Supplies the metadata.
        scale: Metres per unit of `cloud`.
        raw: Whether to remove only NaN and infinity. Otherwise, points at the origin or at the
            sensor (a depth of 0) and points at a saturated depth are removed too.

    Raises:
        ValueError: The sensor pose or the vertical is invalid, or the valid points are degenerate.
    """
    colors = cloud.colors
    pose = np.array(cloud.sensor_pose, float)
    if pose.shape != (4, 4) or not np.isfinite(pose).all():
        raise ValueError("its sensor's pose must be a 4 × 4 matrix of finite numbers")
    dtype = np.float32 if cloud.points.dtype == np.float32 and scale == 1 else float
    points = np.require(cloud.points, dtype, ["C", "W", "A"])
    if scale != 1:
        points = points * scale
        pose[:3, 3] *= scale
    is_valid = _compute_valid_mask(points, pose[:3, 3].astype(points.dtype), raw)
    if not is_valid.all():
        points = _select_rows(points, is_valid)
        colors = None if colors is None else _select_rows(colors, is_valid)
    if len(points) < 3:
        raise ValueError(f"it is degenerate: it has {len(points)} valid points, fewer than 3")
    origin = np.zeros(3)
    if np.abs(points[len(points) // 2]).max() > _MAX_COORDINATE:
        median = np.median(subsample_points(points, 255), axis=0).astype(float).round(3)
        origin = median * (np.abs(median).max() > _MAX_COORDINATE)
        points = points - origin
        pose[:3, 3] -= origin
    points = points.astype(np.float32, copy=False)
    if np.abs(points[-1] - points[0]).max() < 1e-6 and np.ptp(points, axis=0).max() < 1e-6:
        raise ValueError("it is degenerate: all its points coincide")
    source_image = cloud.source_image or view.picture
    if source_image:
        to_source = np.vstack([np.column_stack([np.eye(3), origin]) / scale, [0, 0, 0, 1]])
        source_image = source_image._replace(projection=source_image.projection @ to_source)
    return view.copy_as(
        view.shows,
        points=points,
        colors=None if colors is None else np.require(colors, np.uint8, ["C", "W"]),
        sensor_pose=pose,
        up=None if view.up is None else _normalize_vertical(view.up),
        picture=source_image,
        origin=view.origin + origin,
    )


def _normalize_vertical(up: Array) -> Array:
    vector = np.asarray(up, float)
    length = np.linalg.norm(vector)
    if vector.shape != (3,) or not 0 < length < np.inf:
        raise ValueError(f"its `up` must be three finite numbers that are not all 0, not {up!r}")
    return vector if abs(length - 1) < _UNIT_TOLERANCE else vector / length


@kernel
def _select_rows(rows: Array, mask: Array) -> Array:
    """Select from (n, 3) `rows` as `compress` does, which is several times slower on short rows."""
    selected = np.empty((len(rows), 3), rows.dtype)
    count = np.uint64(0)
    for i in range(len(rows)):
        x = rows[i, 0]
        y = rows[i, 1]
        z = rows[i, 2]
        selected[count, 0] = x
        selected[count, 1] = y
        selected[count, 2] = z
        count += np.uint64(mask[i])
    return selected[:count]


@kernel
def _compute_valid_mask(points: Array, sensor_position: Array, raw: bool) -> Array:
    is_valid = np.empty(len(points), np.bool_)
    has_zero_depth = np.empty(len(points), np.bool_)
    far_count = 0
    zero_count = 0
    for i in range(len(points)):
        x = points[i, 0]
        y = points[i, 1]
        z = points[i, 2]
        at_origin = (x == 0) & (y == 0) & (z == 0)
        at_sensor = (
            (x == sensor_position[0]) & (y == sensor_position[1]) & (z == sensor_position[2])
        )
        has_zero_depth[i] = at_origin | at_sensor
        is_valid[i] = abs(x) + abs(y) + abs(z) < 1e18
        far_count += is_valid[i] & (abs(z) >= _MIN_SATURATED_DEPTH)
        zero_count += has_zero_depth[i]
    if zero_count > 1 and not raw:  # a single such point may be a corner of the object
        is_valid &= ~has_zero_depth
    if far_count and not raw:
        max_depth = 0.0
        second_depth = 0.0
        for i in range(len(points)):
            max_depth = max(max_depth, abs(points[i, 2]) if is_valid[i] else 0.0)
        for i in range(len(points)):
            if is_valid[i] and abs(points[i, 2]) < max_depth:
                second_depth = max(second_depth, abs(points[i, 2]))
        if 0 < second_depth < max_depth / _SATURATION_RATIO:
            for i in range(len(points)):
                is_valid[i] &= abs(points[i, 2]) < max_depth
    return is_valid


def require_metres(view: View, statistics: CloudStatistics, raw: bool) -> None:
    """Check that the coordinates of `view` are plausible in metres.

    Raises:
        WrongSettingError: The cloud is too large or, unless `raw`, too sparse or too distant.
    """
    size = statistics.size
    if size <= 1:
        return
    distance = float(np.linalg.norm(statistics.center - view.sensor_pose[:3, 3]))
    is_in_view = (
        distance > size / 4
        and orient_toward_target(view.sensor_pose, statistics.center) is not None
    )
    is_too_far = is_in_view and MAX_RANGE < distance < 100 * size
    is_centered = distance < size / 8
    is_huge_object = size > MIN_ROOM_SIZE and (
        is_centered or statistics.spacing > _MAX_ROOM_SPACING
    )
    if size <= MAX_CLOUD_SIZE and (raw or not (is_too_far or is_huge_object)):
        return
    raise WrongSettingError(suggest_scale(size, distance if is_in_view else None))


def suggest_scale(size: float, distance: float | None = None) -> str:
    """Return a message that names the likely unit of a cloud, and the `scale` for that unit.

    Args:
        size: The width of the cloud, in its unit.
        distance: Its distance from the sensor in that unit, if known.
    """

    def compute_log_error(scale: float) -> float:
        distance_error = 2 * abs(np.log(distance * scale / _TYPICAL_DISTANCE)) if distance else 0
        return float(abs(np.log(size * scale / _TYPICAL_OBJECT_SIZE)) + distance_error)

    scale = min(_UNIT_NAMES, key=compute_log_error)
    return (
        f"it is about {size:,.0f} m wide, so it seems to be in {_UNIT_NAMES[scale]}. "
        f"Pass `scale`={scale} if so, or `scale`=1 if it really is in metres"
    )
