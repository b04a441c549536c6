"""A* search for the lowest-cost path over an 8-connected grid."""

import heapq
from typing import Any

import numpy as np

from orec_sim.contracts import Array
from orec_sim.utils.jit import kernel

Cell = tuple[Any, Any]  # (row, column)
_DIAGONAL = 2**0.5


def find_lowest_cost_path(costs: Array, start: Cell, goal: Cell) -> Array:
    """Find the lowest-cost path from `start` to `goal`.

    Args:
        costs: (rows, columns) cost per cell length: at least 1, and infinite if impassable.
        start: Row and column of the first cell.
        goal: Row and column of the last cell.

    Returns:
        (n, 2) rows and columns of the path. It is empty if `goal` is unreachable.
    """
    padded = np.pad(costs.astype(np.float32), 1, constant_values=np.inf)
    start_index = int(np.ravel_multi_index(np.add(start, 1), padded.shape))
    goal_index = int(np.ravel_multi_index(np.add(goal, 1), padded.shape))
    path = _search_path(padded.ravel(), padded.shape[1], start_index, goal_index)
    return np.column_stack(np.divmod(path, padded.shape[1])) - 1


@kernel
def _search_path(costs: Array, width: int, start: int, goal: int) -> Array:
    """Run A* on flat cell indices, with the octile distance as the heuristic."""
    path_costs = np.full(len(costs), np.inf)
    predecessors = np.full(len(costs), -1)
    is_closed = np.zeros(len(costs), np.bool_)
    open_heap = [(0.0, start)]
    path_costs[start] = 0
    while open_heap and not is_closed[goal]:
        cell = heapq.heappop(open_heap)[1]
        if is_closed[cell]:
            continue
        is_closed[cell] = True
        row = cell // width
        column = cell % width
        for row_step in range(-1, 2):
            for column_step in range(-1, 2):
                neighbor = cell + row_step * width + column_step
                step_length = _DIAGONAL if row_step and column_step else 1.0
                cost = path_costs[cell] + costs[neighbor] * step_length
                if cost < path_costs[neighbor] and not is_closed[neighbor]:
                    path_costs[neighbor] = cost
                    predecessors[neighbor] = cell
                    rows = abs(row + row_step - goal // width)
                    columns = abs(column + column_step - goal % width)
                    heuristic = max(rows, columns) + (_DIAGONAL - 1) * min(rows, columns)
                    heapq.heappush(open_heap, (cost + heuristic, neighbor))
    path = [goal] if is_closed[goal] else [goal][:0]  # Numba cannot infer the type of [].
    while path and path[-1] != start:
        path.append(predecessors[path[-1]])
    return np.array(path[::-1])
