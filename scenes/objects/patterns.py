"""Procedural textures for tables, floors and walls. Each tiles, and is tinted by a colour."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from orec_sim.contracts import Array
from orec_sim.utils.seeds import create_rng

_SIDE = 512  # texels
_Rng = np.random.Generator


class Pattern(NamedTuple):
    """A procedural texture."""

    sample_darkness: Callable[[_Rng], Array]  # (side, side), from 0 for the plain colour to 1
    size: float  # the side of one repeat, in metres
    color: tuple[int, int, int]  # the default tint
    absorption: tuple[float, float, float] = (1, 1, 1)  # of each channel, where it is dark


@functools.cache
def generate_pattern(name: str) -> Array:
    """Return the (512, 512, 3) uint8 texture of a key of `PATTERNS`, nearly white."""
    pattern = PATTERNS[name]
    darkness = pattern.sample_darkness(create_rng(0, "pattern", name))
    levels = np.linspace(0, 1, 256)[:, None]
    palette = (255 * (1 - levels * pattern.absorption).clip(0, 1)).astype(np.uint8)
    return palette.take((255 * darkness.clip(0, 1)).astype(np.uint8), axis=0)


def _sample_noise(rng: _Rng, row_cells: int, column_cells: int) -> Array:
    """Sample periodic value noise from 0 to 1, on a grid of the given numbers of cells."""
    noise = rng.random((row_cells, column_cells), np.float32)
    for cell_count in (column_cells, row_cells):
        positions = np.arange(_SIDE, dtype=np.float32) * cell_count / _SIDE
        cells = positions.astype(int)
        fractions = positions % 1
        weights = (fractions * fractions * (3 - 2 * fractions))[:, None]
        noise = noise.T[cells] * (1 - weights) + noise.T[(cells + 1) % cell_count] * weights
    return noise


def _sample_wood(rng: _Rng) -> Array:
    rows = np.arange(_SIDE, dtype=np.float32)[:, None] / _SIDE
    rings = 26 * rows + 7 * _sample_noise(rng, 6, 2) + 0.5 * _sample_noise(rng, 40, 9)
    late_wood = (rings - np.floor(rings)) ** 2
    return 0.09 * late_wood + 0.1 * _sample_noise(rng, 256, 14) + 0.08 * _sample_noise(rng, 14, 2)


def _sample_blocks(rng: _Rng, row_count: int, column_count: int, is_staggered: bool) -> Array:
    """Sample a grid of blocks, each with its own darkness from 0 to 1. Joints have the value 3."""
    rows, row_offsets = np.divmod(np.arange(_SIDE), _SIDE // row_count)
    shifts = rng.integers(_SIDE, size=row_count) * is_staggered
    columns, column_offsets = np.divmod(
        (np.arange(_SIDE) + shifts[rows, None]) % _SIDE, _SIDE // column_count
    )
    darkness = rng.random((row_count, column_count), np.float32)[rows[:, None], columns]
    return np.where((row_offsets[:, None] < 2) | (column_offsets < 2), 3, darkness)


def _sample_planks(rng: _Rng) -> Array:
    return 0.14 * _sample_blocks(rng, 16, 2, True) + 0.14 * _sample_noise(rng, 256, 16)


def _sample_tiles(rng: _Rng) -> Array:
    return 0.09 * _sample_blocks(rng, 4, 4, False) + 0.08 * _sample_noise(rng, 40, 40)


def _sample_bricks(rng: _Rng) -> Array:
    return 0.16 * _sample_blocks(rng, 16, 4, True) + 0.15 * _sample_noise(rng, 128, 128)


def _sample_carpet(rng: _Rng) -> Array:
    return 0.42 * _sample_noise(rng, 170, 170) + 0.08 * _sample_noise(rng, 7, 7)


def _sample_granite(rng: _Rng) -> Array:
    return 0.3 * _sample_noise(rng, 256, 256) ** 2 + 0.07 * _sample_noise(rng, 24, 24)


def _sample_plaster(rng: _Rng) -> Array:
    return 0.04 * _sample_noise(rng, 200, 200) + 0.05 * _sample_noise(rng, 5, 5)


PATTERNS = {
    "wood": Pattern(_sample_wood, size=0.8, color=(215, 170, 120), absorption=(0.85, 1.05, 1.3)),
    "planks": Pattern(_sample_planks, size=1.6, color=(195, 150, 100), absorption=(0.9, 1, 1.2)),
    "tiles": Pattern(_sample_tiles, size=1.4, color=(205, 200, 190)),
    "bricks": Pattern(_sample_bricks, size=1.1, color=(190, 120, 90)),
    "carpet": Pattern(_sample_carpet, size=1.2, color=(125, 130, 135)),
    "granite": Pattern(_sample_granite, size=0.7, color=(200, 195, 185)),
    "plaster": Pattern(_sample_plaster, size=1.0, color=(230, 228, 220)),
}
