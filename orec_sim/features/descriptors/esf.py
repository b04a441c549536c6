"""ESF, the Ensemble of Shape Functions (Wohlkinger and Vincze, 2011), as PCL defines it.

Random triangles of points give angles, areas and side lengths. Each value is classified by whether
the sides run on the surface, off it, or both, as traced through a 64³ occupancy grid. A cell index
packs x, y and z in 6 bits each, with x in the lowest bits.
"""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from annotated_types import Interval

from orec_sim.contracts import Array, Cloud, Kind
from orec_sim.contracts.base_classes import DescriptorBase
from orec_sim.utils.jit import Float, Int, inline, kernel
from orec_sim.utils.simd import LANE_COUNT, Lanes, load, maximum, store

_BIN_COUNT = 64
_GRID_SIZE = 64
_ON_SURFACE, _OFF_SURFACE, _MIXED = range(3)
# The index of each shape function's first histogram.
_ANGLE_ROW, _AREA_ROW, _LENGTH_ROW, _RATIO_ROW = range(0, 10, 3)
_ROW_WEIGHTS = np.array([*[1 / _GRID_SIZE] * 3, 0.5, 0.5, 1, 0.5, 2, 2, 1])
_MIN_SQUARED_AREA = 0.001  # in cells
_MAX_DRAWS = 32  # after which a degenerate triangle is accepted, so that collinear clouds terminate
_LINE_BATCH_SIZE = 8192  # lines that fit in the CPU cache
# The occupancy grid has a brick of 4³ cells in each cache line. A coordinate along a line is a
# 32-bit fixed-point number whose six integer bits are spread to their positions in a grid index.
_FRACTION_BITS = 14
_KNOWN_HIT_COUNT = 3  # A line's first two cells and its last are next to a point, and so occupied.
_UNIT_BITS = 25  # the precision of the reciprocal of a line's length


@dataclass(frozen=True)
class Esf(DescriptorBase):
    """Histograms of the angles, areas and lengths of random triangles of points."""

    samples: Annotated[int, Interval(ge=10, le=10_000_000)] = 20_000
    kind: ClassVar[Kind] = "histogram"
    is_quick: ClassVar[bool] = True

    def describe(self, cloud: Cloud) -> Array:
        """Return the (640,) histogram. The random sequence is fixed, so it is deterministic."""
        points, cells = _normalize_points(np.ravel(cloud.points))
        vertex_cells, squared_sides = _sample_triangles(points, cells, self.samples)
        step_counts, hit_counts = _trace_triangles(_build_occupancy_grid(cells), vertex_cells)
        counts = _count_bins(*_compute_shape_bins(squared_sides), step_counts, hit_counts)
        histogram = (counts * _ROW_WEIGHTS[:, None]).ravel()
        return (histogram / histogram.sum()).astype(np.float32)


@kernel
def _normalize_points(coordinates: Array) -> tuple[Array, Array]:
    """Center and scale n points, given as (3n,), to the grid's inscribed sphere.

    Returns:
        The (n, 4) normalized points, each padded to lie in one cache line, and the (n,) cells.
    """
    count = len(coordinates) // 3
    sum_x = sum_y = sum_z = 0.0
    for i in range(count):
        sum_x += coordinates[3 * i]
        sum_y += coordinates[3 * i + 1]
        sum_z += coordinates[3 * i + 2]
    centroid = (sum_x / count, sum_y / count, sum_z / count)
    # Non-negative floats have the same order as their bit patterns, and an integer max vectorizes.
    max_bits = np.float64(1e-30).view(np.int64)
    for i in range(count):
        x, y, z = _get_offset(coordinates, i, centroid)
        max_bits = max(max_bits, np.float64(x * x + y * y + z * z).view(np.int64))
    scale = _GRID_SIZE / 2 / np.sqrt(np.int64(max_bits).view(np.float64))
    normalized = np.empty((count, 4), np.float32)
    cells = np.empty(count, np.uint32)
    for i in range(count):
        x, y, z = _get_offset(coordinates, i, centroid)
        normalized[i, 0] = x * scale
        normalized[i, 1] = y * scale
        normalized[i, 2] = z * scale
        cells[i] = _to_cell(x * scale) | _to_cell(y * scale) << 6 | _to_cell(z * scale) << 12
    return normalized, cells


@inline
def _get_offset(coordinates: Array, i: Int, origin: tuple[float, ...]) -> tuple[float, ...]:
    return (
        coordinates[3 * i] - origin[0],
        coordinates[3 * i + 1] - origin[1],
        coordinates[3 * i + 2] - origin[2],
    )


@inline
def _to_cell(coordinate: float) -> Int:
    return min(np.int32(coordinate + _GRID_SIZE / 2), np.int32(_GRID_SIZE - 1))


@inline
def _unpack_cell(cell: Int) -> tuple[Int, Int, Int]:
    return cell & 63, cell >> 6 & 63, cell >> 12 & 63


@kernel
def _build_occupancy_grid(cells: Array) -> Array:
    """Return a flat grid with 1 in every cell that contains a point or is adjacent to one."""
    rows = np.zeros(_GRID_SIZE**2, np.uint64)  # a bit for each cell, dilated in x
    for cell in cells:
        bit = np.uint64(1) << np.uint64(cell & 63)
        rows[np.uint32(cell >> 6)] |= bit | bit << np.uint64(1) | bit >> np.uint64(1)
    planes = np.zeros((_GRID_SIZE + 2, _GRID_SIZE), np.uint64)  # dilated in y, and padded in z
    for z in range(_GRID_SIZE):
        plane = rows[z * _GRID_SIZE :]
        for y in range(_GRID_SIZE):
            planes[z + 1, y] = plane[max(y - 1, 0)] | plane[y] | plane[min(y + 1, _GRID_SIZE - 1)]
    grid = np.zeros(_GRID_SIZE**3 // 4, np.uint32)
    for z in range(_GRID_SIZE):
        for y in range(_GRID_SIZE):
            row = planes[z, y] | planes[z + 1, y] | planes[z + 2, y]
            index = np.uint64(_spread_bits(y, 1) + _spread_bits(z, 2) >> 2)
            while row:  # The multiplication moves each of four bits to a byte of its own.
                grid[index] = (row & np.uint64(15)) * np.uint64(0x204081) & np.uint64(0x01010101)
                index += np.uint64(16)
                row >>= np.uint64(4)
    return grid.view(np.uint8)


@inline
def _spread_bits(coordinate: Int, axis: int) -> Int:
    """Return the bits of a grid index that hold a cell's `coordinate` along `axis`."""
    return (coordinate & 3) << 2 * axis | coordinate >> 2 << 6 + 4 * axis


@kernel
def _sample_triangles(points: Array, cells: Array, count: Int) -> tuple[Array, Array]:
    """Return the (3, count) cells of the vertices a, b and c, and the squares of ab, ac and bc."""
    vertex_cells = np.empty((3, count), np.uint32)
    squared_sides = np.empty((3, count), np.float32)
    state = np.uint64(0)
    point_count = np.uint64(len(cells))
    for i in range(count):
        for _ in range(_MAX_DRAWS):
            state, a = _draw_index(state, point_count)
            state, b = _draw_index(state, point_count)
            state, c = _draw_index(state, point_count)
            ab = _compute_squared_distance(points, a, b)
            ac = _compute_squared_distance(points, a, c)
            bc = _compute_squared_distance(points, b, c)
            if _compute_squared_area(ab, ac, bc) > _MIN_SQUARED_AREA:
                break
        vertex_cells[0, i] = cells[a]
        vertex_cells[1, i] = cells[b]
        vertex_cells[2, i] = cells[c]
        squared_sides[0, i] = ab
        squared_sides[1, i] = ac
        squared_sides[2, i] = bc
    return vertex_cells, squared_sides


@inline
def _draw_index(state: np.uint64, count: np.uint64) -> tuple[np.uint64, np.uint64]:
    """Advance a linear congruential generator (Knuth's constants). Its high bits give the index."""
    state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return state, (state >> np.uint64(32)) * count >> np.uint64(32)


@inline
def _compute_squared_distance(points: Array, a: np.uint64, b: np.uint64) -> Float:
    dx = points[a, 0] - points[b, 0]
    dy = points[a, 1] - points[b, 1]
    dz = points[a, 2] - points[b, 2]
    return dx * dx + dy * dy + dz * dz


@inline
def _compute_squared_area(ab: Float, ac: Float, bc: Float) -> Float:
    """Apply Heron's formula to squared side lengths."""
    excess = np.float64(ab) + ac - bc
    return (4 * np.float64(ab) * ac - excess * excess) / 16


@kernel
def _trace_triangles(grid: Array, vertex_cells: Array) -> tuple[Array, Array]:
    """Return the (3, n) numbers of cells that each side visits, and of those that are occupied."""
    count = vertex_cells.shape[1]
    step_counts = np.empty((3, count), np.uint32)
    hit_counts = np.empty((3, count), np.uint8)
    for side in range(3):
        start_cells = vertex_cells[side // 2]
        end_cells = vertex_cells[min(side + 1, 2)]
        for offset in range(0, count, LANE_COUNT):
            i = min(offset, count - LANE_COUNT)
            steps = _count_steps(load(start_cells, i), load(end_cells, i))
            store(step_counts, side * count + i, steps)
        for start in range(0, count, _LINE_BATCH_SIZE):
            _trace_lines(
                grid,
                start_cells[start : start + _LINE_BATCH_SIZE],
                end_cells[start:],
                step_counts[side][start:],
                hit_counts[side][start:],
            )
    return step_counts, hit_counts


@inline
def _count_steps(start_cells: Lanes, end_cells: Lanes) -> Lanes:
    x, y, z = _unpack_cell(start_cells)
    end_x, end_y, end_z = _unpack_cell(end_cells)
    dx = 2 * maximum(x, end_x) - x - end_x
    dy = 2 * maximum(y, end_y) - y - end_y
    dz = 2 * maximum(z, end_z) - z - end_z
    return maximum(maximum(dx, dy), maximum(dz, 1))


@inline
def _trace_lines(
    grid: Array, start_cells: Array, end_cells: Array, step_counts: Array, hit_counts: Array
) -> None:
    """Fill `hit_counts`. A counting sort puts lines of one length into each vector."""
    count = len(start_cells)
    offsets = np.zeros(_GRID_SIZE, np.uint32)
    for i in range(count):
        offsets[step_counts[i]] += 1
    bounds = np.zeros(_GRID_SIZE + 1, np.int64)
    for length in range(_GRID_SIZE):
        bounds[length + 1] = bounds[length] + (offsets[length] + LANE_COUNT - 1 & -LANE_COUNT)
        offsets[length] = bounds[length]
    sorted_starts = np.zeros(bounds[_GRID_SIZE], np.uint32)
    sorted_ends = np.zeros(bounds[_GRID_SIZE], np.uint32)
    slots = np.empty(count, np.uint32)
    for i in range(count):
        steps = step_counts[i]
        slot = offsets[steps]
        offsets[steps] = slot + 1
        sorted_starts[slot] = start_cells[i]
        sorted_ends[slot] = end_cells[i]
        slots[i] = slot
    sorted_hits = np.empty(bounds[_GRID_SIZE], np.uint8)
    paths = np.empty(_GRID_SIZE * LANE_COUNT, np.uint32)
    for length in range(1, _GRID_SIZE):
        for i in range(bounds[length], bounds[length + 1], LANE_COUNT):
            _write_paths(paths, load(sorted_starts, i), load(sorted_ends, i), length)
            _count_hits(grid, paths, length, sorted_hits, np.uint64(i))
    for i in range(count):
        hit_counts[i] = sorted_hits[slots[i]]


@inline
def _write_paths(paths: Array, start_cells: Lanes, end_cells: Lanes, length: Int) -> None:
    """Write the grid indices of Bresenham's cells 2 to `length` - 2 of each line, step by step."""
    unit = np.uint32((1 << _UNIT_BITS) - 1) // np.uint32(length)
    starts = _unpack_cell(start_cells)
    ends = _unpack_cell(end_cells)
    x, dx, x_mask = _start_coordinate(starts[0], ends[0], unit, 0)
    y, dy, y_mask = _start_coordinate(starts[1], ends[1], unit, 1)
    z, dz, z_mask = _start_coordinate(starts[2], ends[2], unit, 2)
    for step in range(length - _KNOWN_HIT_COUNT):
        x = x + dx & x_mask
        y = y + dy & y_mask
        z = z + dz & z_mask
        store(paths, step * LANE_COUNT, (x | y | z) >> _FRACTION_BITS)


@inline
def _start_coordinate(start: Lanes, end: Lanes, unit: Int, axis: int) -> tuple[Lanes, Lanes, Int]:
    """Return the position after one step from `start` to `end`, that step, and their bit mask.

    The step falls slightly short, so that an exact tie rounds to the earlier cell. Its bits outside
    the mask are set, so that a carry passes through them.
    """
    mask = (_spread_bits(_GRID_SIZE - 1, axis) + 1 << _FRACTION_BITS) - 1
    # `>>` shifts in zeros, so 1 is added to the step before that, and subtracted after it.
    step = (end - start) * unit + (1 << _UNIT_BITS) >> _UNIT_BITS - _FRACTION_BITS
    step = step - (1 << _FRACTION_BITS) + (end - start >> 31)
    step = step | ~mask
    center = 2 * _spread_bits(start, axis) + 1 << _FRACTION_BITS - 1
    return center + step & mask, step, mask


@inline
def _count_hits(grid: Array, paths: Array, length: Int, hit_counts: Array, offset: Int) -> None:
    """Write the occupied cell counts of eight interleaved `paths` to `hit_counts` at `offset`.

    Scalar loads are faster than a vector gather on most processors.
    """
    a = b = c = d = e = f = g = h = np.uint8(min(length, _KNOWN_HIT_COUNT))
    for step in range(length - _KNOWN_HIT_COUNT):
        i = step * LANE_COUNT
        a = np.uint8(a + grid[paths[i]])
        b = np.uint8(b + grid[paths[i + 1]])
        c = np.uint8(c + grid[paths[i + 2]])
        d = np.uint8(d + grid[paths[i + 3]])
        e = np.uint8(e + grid[paths[i + 4]])
        f = np.uint8(f + grid[paths[i + 5]])
        g = np.uint8(g + grid[paths[i + 6]])
        h = np.uint8(h + grid[paths[i + 7]])
    for lane, hit_count in enumerate((a, b, c, d, e, f, g, h)):
        hit_counts[offset + np.uint64(lane)] = hit_count


@kernel
def _compute_shape_bins(squared: Array) -> tuple[Array, Array, Array]:
    """Bin each triangle's angles, root of area and side lengths, from (3, n) squared sides."""
    count = squared.shape[1]
    sides = np.empty((3, count), np.float32)
    root_areas = np.empty(count, np.float32)
    for side in range(3):
        for i in range(count):
            sides[side, i] = np.sqrt(squared[side, i])
    for i in range(count):
        squared_area = _compute_squared_area(squared[0, i], squared[1, i], squared[2, i])
        root_areas[i] = np.sqrt(np.sqrt(np.float32(max(squared_area, 0))))
    angle_bins = np.empty((3, count), np.uint8)
    for angle, (left, right, opposite) in enumerate(((0, 1, 2), (1, 2, 0), (0, 2, 1))):
        for i in range(count):  # The law of cosines.
            numerator = abs(squared[left, i] + squared[right, i] - squared[opposite, i])
            denominator = max(np.float32(2) * sides[left, i] * sides[right, i], np.float32(1e-20))
            radians = _approximate_arccos(min(numerator / denominator, np.float32(1)))
            angle_bins[angle, i] = _to_bin(radians * np.float32(2 / np.pi))
    area_bins = _bin_relative_to_max(root_areas)
    return angle_bins, area_bins, _bin_relative_to_max(sides.ravel()).reshape(3, count)


@inline
def _approximate_arccos(x: Float) -> Float:
    """Evaluate within 7e-5 on [0, 1] (Abramowitz and Stegun, 4.4.45). libm does not vectorize."""
    series = (np.float32(0.0742610) - np.float32(0.0187293) * x) * x - np.float32(0.2121144)
    return np.sqrt(np.float32(1) - x) * (series * x + np.float32(1.5707288))


@inline
def _to_bin(fraction: Float) -> Int:
    return np.int32(fraction * np.float32(_BIN_COUNT - 1) + np.float32(0.5))


@inline
def _bin_relative_to_max(values: Array) -> Array:
    bits = values.view(np.int32)
    max_bits = np.int32(1 << 23)  # The smallest normal float32.
    for i in range(len(bits)):
        max_bits = max(max_bits, bits[i])
    scale = np.float32(1) / np.int32(max_bits).view(np.float32)
    bins = np.empty(len(values), np.uint8)
    for i in range(len(values)):
        bins[i] = _to_bin(values[i] * scale)
    return bins


@kernel
def _count_bins(
    angle_bins: Array, area_bins: Array, side_bins: Array, step_counts: Array, hit_counts: Array
) -> Array:
    """Accumulate the ten unweighted histograms, with PCL's thresholds for the surface classes."""
    count = len(area_bins)
    counts = np.zeros(len(_ROW_WEIGHTS) * _BIN_COUNT, np.int64)
    line_counts = np.zeros(_GRID_SIZE * _GRID_SIZE, np.int32)  # By step count and hit count.
    # Indices are computed in loops of their own, which vectorize.
    indices = np.empty(count, np.uint16)
    line_indices = np.empty(count, np.uint16)
    for side in range(3):
        for i in range(count):
            steps = step_counts[side, i]
            hits = hit_counts[side, i]
            row = _LENGTH_ROW + _classify_side(steps, hits)
            indices[i] = row * _BIN_COUNT + side_bins[side, i]
            line_indices[i] = steps * _GRID_SIZE + hits
        for i in range(count):
            counts[indices[i]] += 1
            line_counts[line_indices[i]] += 1
    for steps in range(1, _GRID_SIZE):
        for hits in range(steps):
            if _classify_side(steps, hits) == _MIXED:
                index = _RATIO_ROW * _BIN_COUNT + _to_bin(np.float32(hits / steps))
                counts[index] += line_counts[steps * _GRID_SIZE + hits]
    for i in range(count):
        indices[i] = _BIN_COUNT * _classify_triangle(
            np.int16(step_counts[0, i] + step_counts[1, i] + step_counts[2, i]),
            np.int16(hit_counts[0, i] + hit_counts[1, i] + hit_counts[2, i]),
        )
    area_counts = counts[_AREA_ROW * _BIN_COUNT :]
    angle_counts = counts[_ANGLE_ROW * _BIN_COUNT :]
    for i in range(count):
        offset = indices[i]
        area_counts[offset + area_bins[i]] += 1
        # Each angle is weighted by the length of its opposite side.
        angle_counts[offset + angle_bins[0, i]] += step_counts[2, i]
        angle_counts[offset + angle_bins[1, i]] += step_counts[0, i]
        angle_counts[offset + angle_bins[2, i]] += step_counts[1, i]
    return counts.reshape(-1, _BIN_COUNT)


@inline
def _classify_side(steps: Int, hits: Int) -> Int:
    """Return the surface class without branching. `_ON_SURFACE` is 0."""
    return np.uint8((hits + 1 < steps) * (_OFF_SURFACE + (hits > 7)))


@inline
def _classify_triangle(steps: Int, hits: Int) -> Int:
    return np.uint8((hits <= 21) * _OFF_SURFACE + ((hits > 21) & (steps - hits >= 4)) * _MIXED)
