"""The variation of the sensor between views, beyond what `Simulator.reset` samples."""

import numpy as np

from ..simulator import Simulator

_EXPOSURE_ERROR_RANGE = (0.45, 1.2)  # factors on the 8-bit levels that auto-exposure gives
_SATURATION_GAIN = 1.15  # A camera's colour correction offsets the desaturation by gloss.
# The poses are drawn next. With these unused draws, a seed gives nearly the poses of version 0.4.0.
_RESERVED_DRAW_COUNT = 6


def randomize_imaging_conditions(sim: Simulator) -> None:
    """Sample the sensor's parameters from `sim.random`."""
    rng = sim.random
    low, high = _EXPOSURE_ERROR_RANGE
    exposure = low * (high / low) ** rng.random()
    warmth, green = rng.standard_normal(2).tolist()  # white balance errors
    warmth = 0.04 + 0.08 * warmth
    sim.noise_parameters = sim.noise_parameters._replace(
        color_gains=exposure * np.exp([warmth, 0.03 * green, -1.5 * warmth]),
        noise_scale=0.7 * 3 ** rng.random(),
        grazing_reduction=10 * rng.random(),
        saturation_gain=_SATURATION_GAIN,
    )
    rng.random(_RESERVED_DRAW_COUNT)
