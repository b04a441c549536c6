"""Explicit vectors, against NumPy."""

import numba
import numpy as np

from orec_sim.utils import simd
from orec_sim.utils.simd import LANE_COUNT, keep_below, load, maximum, store


def combine_lanes(values):
    first = load(values, 0)
    second = load(values, LANE_COUNT)
    store(values, 0, keep_below(3 * maximum(first, second) - 1, first, 2))


def test_lanes_compute_as_arrays_do():
    compiled = numba.njit(combine_lanes)
    for dtype in (np.int32, np.float32):
        values = np.random.default_rng(0).integers(-5, 6, (2, LANE_COUNT)).astype(dtype)
        expected = np.where(values[0] < 2, 3 * values.max(axis=0) - 1, 0)
        compiled(values)
        assert np.array_equal(values[0], expected)


def test_no_global_is_an_llvm_object():
    """Compiling changes such an object, and with it the code digest that keys cached features."""
    assert not [v for v in vars(simd).values() if type(v).__module__.startswith("llvmlite")]
