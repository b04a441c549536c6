"""Minimum-cost paths on a grid."""

import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra

from orec_sim.utils.grid_paths import find_lowest_cost_path


@pytest.mark.parametrize("seed", range(5))
def test_grid_path_cost_matches_scipy_dijkstra(seed):
    rng = np.random.default_rng(seed)
    costs = np.where(rng.random((12, 15)) < 0.3, np.inf, rng.uniform(1, 5, (12, 15))).astype("f")
    cells = np.argwhere(costs < np.inf)
    lengths = np.linalg.norm(cells[:, None] - cells, axis=2)
    graph = coo_array(np.where(lengths < 1.5, lengths * costs[tuple(cells.T)], 0))
    for goal, min_cost in zip(cells[::7], dijkstra(graph, indices=0)[::7], strict=True):
        path = find_lowest_cost_path(costs, tuple(cells[0]), tuple(goal))
        step_costs = np.linalg.norm(np.diff(path, axis=0), axis=1) * costs[tuple(path[1:].T)]
        assert (step_costs.sum() if len(path) else np.inf) == pytest.approx(min_cost, rel=1e-5)
