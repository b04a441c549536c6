"""Outlier removal: separates an object's points from noise and from background inside its mask.

The points are binned into voxels a few pixels wide. There are two kinds of outliers:

- Background bleed and flying pixels follow the object's silhouette but lie behind it, in lines too
  thin to be a surface. A stem or a blade is also thin, but it extends beyond the silhouette.
- Connected components that are too small for their distance from the main one. A mug's far rim is
  near, and the other half of a partly occluded object is large.
"""

import math

import numpy as np

from orec_sim.clouds.geometry.cloud_statistics import CloudStatistics
from orec_sim.contracts import Array
from orec_sim.utils.jit import Int, inline, kernel

_MIN_POINTS = 20  # fewer points give no usable density estimate
_PIXELS_PER_VOXEL = 2.5
_MIN_VOXEL_WIDTH = 0.003  # metres; finer detail is noise
_MAX_VOXELS_ACROSS = 100
_MIN_SURFACE_DENSITY = 0.4  # relative to the mean neighborhood; a line has about 0.15
_MIN_COMPONENT_POINTS = 5
_MIN_GAP = 3  # voxels; any component this near is an inlier
# In widths of the object.
_RIM_DEPTH = 0.6
_MIN_BLEED_LENGTH = 0.7
# The gap allowed before a component, in widths of the main component.
_BASE_GAP = 0.4
_GAP_PER_SIZE_RATIO = 14
_MAX_GAP = 4
_MAX_DEPTH_GAP = 1.4
# A voxel key packs the indices along the image's x and y axes and the depth index.
_AXIS_BITS = 20
_AXIS_MASK = (1 << _AXIS_BITS) - 1
_CENTER_INDEX = 1 << _AXIS_BITS - 1
_X_STRIDE = 1 << 2 * _AXIS_BITS
_Y_STRIDE = 1 << _AXIS_BITS


def compute_inlier_mask(
    points: Array,
    statistics: CloudStatistics,
    sensor_position: Array,
    axes: Array,
    is_single_view: bool,
) -> Array:
    """Return the (n,) mask of the points that belong to the object.

    Args:
        points: (n, 3) metres.
        statistics: The robust statistics of `points`.
        sensor_position: (3,) metres.
        axes: (3, 3) unit rows: two across the line of sight, and the last along it.
        is_single_view: Whether this sensor saw all the points, so that a silhouette exists.
    """
    if len(points) < _MIN_POINTS:
        return np.ones(len(points), bool)
    radius = statistics.radius
    min_width = max(min(_MIN_VOXEL_WIDTH, radius / 8), 2 * radius / _MAX_VOXELS_ACROSS)
    width = max(_PIXELS_PER_VOXEL * statistics.spacing, min_width)
    distance = float(axes[2] @ (statistics.center - sensor_position)) if is_single_view else np.inf
    point_voxels, keys, counts, table = _bin_points(
        points, statistics.center, axes / width, width / distance
    )
    neighbors = _find_neighbors(keys, table)
    all_voxels = np.ones(len(keys), bool)
    if not is_single_view:
        return _select_object(keys, counts, neighbors, all_voxels)[point_voxels]
    is_surface = _find_surface_voxels(counts, neighbors)
    is_body = _select_object(keys, counts, neighbors, is_surface)
    setbacks, silhouette_size = _compute_setbacks(keys, is_body)
    depths = keys & _AXIS_MASK
    excess_depths = depths - depths[is_body].max()
    is_bleed = (excess_depths > 1) & (setbacks > 0)
    if is_bleed.any():  # Keep a stem that starts behind the silhouette but mostly lies outside it.
        labels = _label_components(neighbors, excess_depths > 1) + 1
        line_counts = np.bincount(labels, (is_bleed | ~is_surface) * counts)
        is_bleed &= (np.bincount(labels, is_bleed * counts) > 0.7 * line_counts)[labels]
    # Background appears along a length of the silhouette, and a neck or a foot at only one point.
    is_behind_rim = excess_depths > _RIM_DEPTH * silhouette_size
    if (
        counts[is_bleed & is_behind_rim].sum() >= _MIN_COMPONENT_POINTS
        and _compute_diagonal(keys[is_bleed] >> _AXIS_BITS) > _MIN_BLEED_LENGTH * silhouette_size
    ):
        return _select_object(keys, counts, neighbors, ~is_bleed)[point_voxels]
    # Without background bleed, points just behind the silhouette are the object's side, which a
    # sensor samples sparsely.
    is_side = (setbacks > 0) & ~is_behind_rim
    return (_select_object(keys, counts, neighbors, all_voxels) | is_side)[point_voxels]


def _select_object(keys: Array, counts: Array, neighbors: Array, mask: Array) -> Array:
    """Restrict a voxel mask to its main component and those near enough for their size."""
    labels = _label_components(neighbors, mask)
    if labels.max() <= 0:
        return mask
    sizes = np.bincount(labels + 1, counts)[1:]
    # Background can outnumber the object, so the main component is the nearest large one.
    is_large = (sizes.take(labels) >= sizes.max() / 3) & (labels >= 0)
    main_label = labels[np.where(is_large, keys & _AXIS_MASK, _AXIS_MASK + 1).argmin()]
    main_keys = keys[labels == main_label]
    centroid, long_axis = _fit_long_axis(main_keys)
    width = _compute_diagonal(main_keys)
    return _grow_object(keys, labels, sizes, main_label, width, centroid, long_axis)[labels]


def _unpack_keys(keys: Array) -> Array:
    return keys >> np.array([[2 * _AXIS_BITS], [_AXIS_BITS], [0]]) & _AXIS_MASK


def _compute_diagonal(keys: Array) -> float:
    """Return the diagonal of the voxels' bounding box, in voxels."""
    return math.hypot(*(np.ptp(_unpack_keys(keys), axis=1) + 1).tolist())


def _fit_long_axis(keys: Array) -> tuple[Array, Array]:
    """Return a component's centroid and long axis, which is zero unless elongated in the image."""
    positions = _unpack_keys(keys).T.astype(float)
    centroid = positions.sum(axis=0) / len(keys)
    positions -= centroid
    variances, axes = np.linalg.eigh(positions.T @ positions)
    is_elongated = variances[2] > 4 * variances[1] and abs(axes[2, 2]) < 0.9
    return centroid, axes[:, 2] if is_elongated else np.zeros(3)


@inline
def _find_slot(table: Array, keys: Array, key: Int) -> Int:
    """Return the slot of `key`, or its empty slot, in a hash table of indices into `keys`."""
    slot = (key * 0x2545F4914F6CDD1D >> 32) & (len(table) - 1)
    while table[slot] >= 0 and keys[table[slot]] != key:
        slot = (slot + 1) & (len(table) - 1)
    return np.int64(slot)


@inline
def _create_hash_table(capacity: Int) -> Array:
    return np.full(2 << int(np.log2(capacity) + 1), -1, np.int32)


@inline
def _to_voxel_index(position: float) -> Int:
    return np.int64(min(max(position + _CENTER_INDEX + 0.5, 2.0), 2.0 * _CENTER_INDEX - 3))


@inline
def _unpack_key(key: Int) -> tuple[Int, Int, Int]:
    return key >> 2 * _AXIS_BITS, key >> _AXIS_BITS & _AXIS_MASK, key & _AXIS_MASK


@kernel
def _bin_points(
    points: Array, center: Array, axes: Array, inverse_distance: float
) -> tuple[Array, Array, Array, Array]:
    """Bin points into voxels whose columns follow the lines of sight.

    Returns:
        Each point's voxel index, the voxels' keys and point counts, and a hash table of the keys.
    """
    point_voxels = np.empty(len(points), np.int32)
    table = _create_hash_table(len(points))
    keys = np.empty(len(points), np.int64)
    counts = np.zeros(len(points), np.int64)
    voxel_count = 0
    for i in range(len(points)):
        x = points[i, 0] - center[0]
        y = points[i, 1] - center[1]
        z = points[i, 2] - center[2]
        depth = axes[2, 0] * x + axes[2, 1] * y + axes[2, 2] * z
        perspective = 1 / max(1 + depth * inverse_distance, 0.2)
        column = _to_voxel_index((axes[0, 0] * x + axes[0, 1] * y + axes[0, 2] * z) * perspective)
        row = _to_voxel_index((axes[1, 0] * x + axes[1, 1] * y + axes[1, 2] * z) * perspective)
        key = column * _X_STRIDE + row * _Y_STRIDE + _to_voxel_index(depth)
        slot = _find_slot(table, keys, key)
        if table[slot] < 0:
            table[slot] = voxel_count
            keys[voxel_count] = key
            voxel_count += 1
        point_voxels[i] = table[slot]
        counts[table[slot]] += 1
    return point_voxels, keys[:voxel_count], counts[:voxel_count], table


@kernel
def _find_neighbors(keys: Array, table: Array) -> Array:
    """Return (voxels, 28) adjacency lists: the neighbor count, then the neighbors' indices."""
    neighbors = np.zeros((len(keys), 28), np.int32)
    for voxel in range(len(keys)):
        for offset in range(13):  # Half of the 26 offsets, since adjacency is symmetric.
            key = keys[voxel] + (offset // 9 - 1) * _X_STRIDE + (offset // 3 % 3 - 1) * _Y_STRIDE
            neighbor = table[_find_slot(table, keys, key + offset % 3 - 1)]
            if neighbor >= 0:
                neighbors[voxel, 0] += 1
                neighbors[neighbor, 0] += 1
                neighbors[voxel, neighbors[voxel, 0]] = neighbor
                neighbors[neighbor, neighbors[neighbor, 0]] = voxel
    return neighbors


@kernel
def _find_surface_voxels(counts: Array, neighbors: Array) -> Array:
    """Return the mask of the voxels that lie in a surface, and not in a line or in isolation."""
    densities = counts.copy()
    density_sum = 0.0
    point_count = 0
    for voxel in range(len(counts)):
        for i in range(neighbors[voxel, 0]):
            densities[voxel] += counts[neighbors[voxel, i + 1]]
        density_sum += densities[voxel] * counts[voxel]
        point_count += counts[voxel]
    return densities >= _MIN_SURFACE_DENSITY * density_sum / point_count


@kernel
def _compute_setbacks(keys: Array, is_body: Array) -> tuple[Array, float]:
    """Measure how far each voxel lies behind the body voxels next to it in the image.

    Returns:
        Each voxel's depth in excess of a steep slope, and the square root of the silhouette's area.
    """
    pixels = keys >> _AXIS_BITS
    front_voxels = _create_hash_table(len(keys))  # The nearest body voxel of each pixel.
    area: Int = 0
    for voxel in range(len(keys)):
        if is_body[voxel]:
            slot = _find_slot(front_voxels, pixels, pixels[voxel])
            area += front_voxels[slot] < 0
            if front_voxels[slot] < 0 or keys[voxel] < keys[front_voxels[slot]]:
                front_voxels[slot] = voxel
    setbacks = np.zeros(len(keys), np.int64)
    for voxel in range(len(keys)):
        if is_body[voxel]:
            continue
        for dx in range(-2, 3):
            for dy in range(-2, 3):
                pixel = pixels[voxel] + (dx << _AXIS_BITS) + dy
                front = front_voxels[_find_slot(front_voxels, pixels, pixel)]
                if front >= 0:
                    dz = (keys[voxel] & _AXIS_MASK) - (keys[front] & _AXIS_MASK)
                    setbacks[voxel] = max(setbacks[voxel], dz - 2 * max(abs(dx), abs(dy)))
    return setbacks, np.sqrt(area)


@kernel
def _label_components(neighbors: Array, mask: Array) -> Array:
    """Label the connected components of the voxels in `mask`. Other voxels get -1."""
    labels = np.full(len(mask), -1)
    stack = np.empty(len(mask) + 1, np.int32)
    label_count = 0
    is_unvisited = mask.copy()
    for seed in range(len(mask)):
        if is_unvisited[seed]:
            is_unvisited[seed] = False
            stack[0] = seed
            stack_size = 1
            while stack_size:
                stack_size -= 1
                voxel = int(stack[stack_size])
                labels[voxel] = label_count
                for i in range(neighbors[voxel, 0]):
                    # A branchless push, since a branch here is mispredicted.
                    neighbor = neighbors[voxel, i + 1]
                    stack[stack_size] = neighbor
                    stack_size += int(is_unvisited[neighbor])
                    is_unvisited[neighbor] = False
            label_count += 1
    return labels


@kernel
def _grow_object(
    keys: Array,
    labels: Array,
    sizes: Array,
    main_label: int,
    width: float,
    centroid: Array,
    long_axis: Array,
) -> Array:
    """Accept components breadth-first from the main one.

    Returns:
        Whether each component is accepted, with an extra False entry that the label -1 indexes.
    """
    is_accepted = np.zeros(len(sizes) + 1, np.bool_)
    is_accepted[main_label] = True
    queue = [main_label]
    key_buffer = np.empty(len(keys), np.int64)
    while queue:
        source = queue.pop(0)
        if sizes[source] < _MIN_COMPONENT_POINTS:  # Otherwise a chain of noise would be accepted.
            continue
        count = 0
        for voxel in range(len(keys)):
            key_buffer[count] = keys[voxel]
            count += labels[voxel] == source
        source_keys = key_buffer[:count]
        for voxel in range(len(keys)):
            label = labels[voxel]
            if label < 0 or is_accepted[label]:
                continue
            gap = _BASE_GAP + _GAP_PER_SIZE_RATIO * sizes[label] / sizes[main_label]
            gap = min(gap, _MAX_GAP) * width
            gap = max(gap if sizes[label] >= _MIN_COMPONENT_POINTS else 0.0, _MIN_GAP)
            if _is_on_axis(keys[voxel], centroid, long_axis):  # The tip of an occluded knife.
                gap = max(gap, _MAX_DEPTH_GAP * width)
            if _is_within_gap(keys[voxel], source_keys, gap, _MAX_DEPTH_GAP * width):
                is_accepted[label] = True
                queue.append(label)
    return is_accepted


@inline
def _is_on_axis(key: Int, centroid: Array, axis: Array) -> bool:
    x, y, z = _unpack_key(key)
    dx = x - centroid[0]
    dy = y - centroid[1]
    dz = z - centroid[2]
    projection = dx * axis[0] + dy * axis[1] + dz * axis[2]
    return projection * projection > 0.95 * (dx * dx + dy * dy + dz * dz)


@inline
def _is_within_gap(key: Int, other_keys: Array, max_gap: float, max_depth_gap: float) -> bool:
    """Test the gap to the nearest voxel. For slanted objects, the depth limit grows with offset."""
    x, y, z = _unpack_key(key)
    for other_key in other_keys:
        other_x, other_y, other_z = _unpack_key(other_key)
        squared_lateral = float((other_x - x) ** 2 + (other_y - y) ** 2)
        squared_depth = float((other_z - z) ** 2)
        if (
            squared_lateral + squared_depth <= max_gap**2
            and squared_depth <= max_depth_gap**2 + 3 * squared_lateral
        ):
            return True
    return False
