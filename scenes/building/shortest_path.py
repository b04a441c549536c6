"""The shortest path of a disc among convex obstacles, at any angle, by A* on a visibility graph."""

import heapq
from collections.abc import Sequence

import numpy as np

from orec_sim.contracts import Array
from orec_sim.utils.jit import inline, kernel

# The arc around a corner becomes a circumscribed polygon, which is at most 0.4% longer.
_MAX_ARC_STEP = np.pi / 16
_TOLERANCE = 1e-7  # metres


def compute_shortest_length(
    polygons: Sequence[Array], start: Array, goal: Array, radius: float
) -> float:
    """Compute the length of the shortest collision-free path of a disc's centre.

    Args:
        polygons: Convex obstacles, each as (n, 2) distinct counter-clockwise vertices in metres.
            They may overlap.
        start: (x, y), outside every obstacle.
        goal: (x, y), outside every obstacle.
        radius: The disc's radius in metres, above 0.

    Returns:
        The length in metres, or infinity if there is no path.
    """
    vertices = np.concatenate([np.empty((0, 2)), *polygons])
    sizes = np.array([len(polygon) for polygon in polygons], dtype=int)
    ends = np.cumsum(sizes)
    successors = np.arange(1, len(vertices) + 1)
    successors[ends - 1] = ends - sizes
    edges = np.hstack([vertices, vertices[successors]])

    directions = edges[:, 2:] - edges[:, :2]
    headings = np.arctan2(directions[:, 1], directions[:, 0])
    turns = (headings[successors] - headings + 1e-6) % (2 * np.pi) - 1e-6
    step_counts = np.ceil(turns / _MAX_ARC_STEP - 1e-3).astype(int).clip(0)
    edge_indices = np.repeat(np.arange(len(edges)), step_counts)
    step_indices = (
        np.arange(len(edge_indices)) - (np.cumsum(step_counts) - step_counts)[edge_indices]
    )
    half_steps = turns[edge_indices] / step_counts[edge_indices] / 2
    angles = headings[edge_indices] - np.pi / 2 + (2 * step_indices + 1) * half_steps
    normals = np.column_stack([np.cos(angles), np.sin(angles)])
    corners = edges[edge_indices, 2:] + normals * (radius / np.cos(half_steps))[:, None]

    # The start and the goal have no normal, so a segment may leave them in any direction.
    positions = np.vstack([start, goal, corners])
    normals = np.vstack([np.zeros((2, 2)), normals])
    max_sines = np.r_[1, 1, np.sin(half_steps)]
    return float(_search_graph(positions, normals, max_sines, edges, radius - _TOLERANCE))


@kernel
def _search_graph(
    positions: Array, normals: Array, max_sines: Array, edges: Array, radius: float
) -> float:
    """Return the length of the shortest path from node 0 to node 1.

    Args:
        positions: (n, 2) of the nodes.
        normals: (n, 2) outward normals of the obstacles at the nodes.
        max_sines: (n,) sine of the largest angle between a node's tangent and a segment that only
            touches the obstacle there. Other segments are on no shortest path.
        edges: (m, 4) start and end points of the obstacles' edges.
        radius: The distance to keep from every edge.
    """
    is_free = np.array([_is_clear(x, y, x, y, edges, radius) for x, y in positions])
    if not (is_free[0] and is_free[1]):
        return np.inf
    positions = positions[is_free]
    normals = normals[is_free]
    max_sines = max_sines[is_free]
    goal_x, goal_y = positions[1]
    is_visited = np.zeros(len(positions), np.bool_)
    # Entries are (estimate, length, node, parent). A segment is checked only once it is popped.
    queue = [(0.0, 0.0, 0, 0)]
    while queue:
        _, length, index, parent = heapq.heappop(queue)
        if is_visited[index]:
            continue
        x, y = positions[index]
        if not _is_clear(positions[parent, 0], positions[parent, 1], x, y, edges, radius):
            continue
        if index == 1:
            return length
        is_visited[index] = True
        for other in range(len(positions)):
            dx = positions[other, 0] - x
            dy = positions[other, 1] - y
            if is_visited[other] or not _is_tangent(normals, max_sines, index, dx, dy):
                continue
            if _is_tangent(normals, max_sines, other, dx, dy):
                total = length + np.hypot(dx, dy)
                remaining = np.hypot(goal_x - positions[other, 0], goal_y - positions[other, 1])
                heapq.heappush(queue, (total + remaining, total, other, index))
    return np.inf


@inline
def _is_tangent(normals: Array, max_sines: Array, index: int, dx: float, dy: float) -> bool:
    projection = dx * normals[index, 0] + dy * normals[index, 1]
    return bool(projection**2 <= (max_sines[index] + 1e-6) ** 2 * (dx * dx + dy * dy))


@kernel
def _is_clear(ax: float, ay: float, bx: float, by: float, edges: Array, radius: float) -> bool:
    """Check that the segment from a to b keeps at least `radius` from every edge."""
    left = min(ax, bx) - radius
    right = max(ax, bx) + radius
    bottom = min(ay, by) - radius
    top = max(ay, by) + radius
    for index in range(len(edges)):
        cx = edges[index, 0]
        cy = edges[index, 1]
        dx = edges[index, 2]
        dy = edges[index, 3]
        if max(cx, dx) < left or min(cx, dx) > right or max(cy, dy) < bottom or min(cy, dy) > top:
            continue
        if _is_straddling(ax, ay, bx, by, cx, cy, dx, dy) and _is_straddling(
            cx, cy, dx, dy, ax, ay, bx, by
        ):
            return False
        # The edge's other end starts the next edge of its polygon.
        squared_distance = min(
            _compute_squared_distance(cx, cy, ax, ay, bx, by),
            _compute_squared_distance(ax, ay, cx, cy, dx, dy),
            _compute_squared_distance(bx, by, cx, cy, dx, dy),
        )
        if squared_distance < radius * radius:
            return False
    return True


@inline
def _is_straddling(
    ax: float, ay: float, bx: float, by: float, cx: float, cy: float, dx: float, dy: float
) -> bool:
    """Check that c and d lie on opposite sides of the line through a and b."""
    c_side = (bx - ax) * (cy - ay) - (by - ay) * (cx - ax)
    d_side = (bx - ax) * (dy - ay) - (by - ay) * (dx - ax)
    return c_side * d_side < 0


@inline
def _compute_squared_distance(
    x: float, y: float, ax: float, ay: float, bx: float, by: float
) -> float:
    """Compute the squared distance from the point (x, y) to the segment from a to b."""
    dx = bx - ax
    dy = by - ay
    fraction = min(max(((x - ax) * dx + (y - ay) * dy) / (dx * dx + dy * dy + 1e-30), 0.0), 1.0)
    return (ax + fraction * dx - x) ** 2 + (ay + fraction * dy - y) ** 2
