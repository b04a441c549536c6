"""The catalogue's colours and procedural textures."""

import colorsys
from collections.abc import Callable, Sequence

import numpy as np

from orec_sim.contracts import Array

_TEXTURE_SIDE = 48  # texels
_V, _U = np.meshgrid(
    np.linspace(1, 0, _TEXTURE_SIDE), np.linspace(0, 1, _TEXTURE_SIDE), indexing="ij"
)

# The ranges of hue (degrees), saturation and value from which each named colour is sampled.
PALETTE = {
    "bright": ((0, 360), (0.45, 0.95), (0.45, 0.95)),
    "pastel": ((0, 360), (0.1, 0.4), (0.7, 0.95)),
    "white": ((30, 60), (0, 0.08), (0.85, 0.97)),
    "black": ((200, 260), (0, 0.15), (0.08, 0.2)),
    "steel": ((200, 230), (0, 0.07), (0.55, 0.8)),
    "glass": ((170, 210), (0.03, 0.15), (0.7, 0.9)),
    "wood": ((22, 38), (0.35, 0.65), (0.45, 0.85)),
    "brown": ((18, 32), (0.5, 0.75), (0.25, 0.45)),
    "tan": ((30, 42), (0.3, 0.55), (0.6, 0.82)),
    "red": ((-6, 8), (0.75, 0.92), (0.6, 0.88)),
    "wine": ((-14, 8), (0.6, 0.85), (0.25, 0.55)),
    "gold": ((40, 52), (0.6, 0.9), (0.6, 0.85)),
    "blue": ((205, 235), (0.6, 0.9), (0.35, 0.8)),
    "purple": ((285, 335), (0.45, 0.75), (0.25, 0.5)),
    "orange": ((22, 34), (0.82, 0.97), (0.88, 1)),
    "yellow": ((46, 56), (0.68, 0.9), (0.85, 0.98)),
    "lime": ((66, 88), (0.55, 0.8), (0.6, 0.8)),
    "green": ((95, 130), (0.6, 0.85), (0.28, 0.5)),
}
_ANY_COLORS = ("bright", "bright", "bright", "pastel", "white", "black")
_GRAPHIC_COLORS = ("bright", "tan", "red", "yellow")
_TEXT_COLORS = ("white", "black", "any")


def choose_name(names: Sequence[str], rng: np.random.Generator) -> str:
    """Return what `rng.choice(names)` does, several times faster."""
    return names[int(rng.integers(len(names)))]


def sample_palette_color(name: str, rng: np.random.Generator) -> Array:
    """Sample a (3,) float RGB colour, from 0 to 255.

    Args:
        name: A key of `PALETTE`, or "any" for a typical colour of a manufactured object.
        rng: The random generator.
    """
    hsv_ranges = PALETTE[choose_name(_ANY_COLORS, rng) if name == "any" else name]
    hue, saturation, value = (rng.uniform(low, high) for low, high in hsv_ranges)
    return 255 * np.array(colorsys.hsv_to_rgb(hue / 360 % 1, saturation, value))


def generate_texture(pattern: str, base: Array, accent: Array, rng: np.random.Generator) -> Array:
    """Generate an (H, W, 3) uint8 texture.

    Args:
        pattern: A key of `_PATTERNS`, or "plain" for a single texel of `base`.
        base: The (3,) RGB colour of the background.
        accent: The (3,) RGB colour of the pattern.
        rng: The random generator.
    """
    if pattern == "plain":
        return base.astype(np.uint8).reshape(1, 1, 3)
    accent_weights = _PATTERNS[pattern](rng)
    pixels = base + accent_weights[..., None] * (accent - base)
    if pattern in ("label", "print"):
        _draw_print(pixels, accent_weights > 0 if pattern == "label" else _V > 0, rng)
    return pixels.astype(np.uint8)


def _sample_smooth_noise(rng: np.random.Generator, max_u_frequency: int, v_sigma: float) -> Array:
    """Sum five random sinusoids to noise in about [0, 1] that is periodic in u."""
    u_frequencies = rng.integers(-max_u_frequency, max_u_frequency + 1, 5)
    v_frequencies = rng.normal(0, v_sigma, 5)
    phases = rng.random(5)
    waves = [
        np.sin(2 * np.pi * (u * _U + v * _V + phase))
        for u, v, phase in zip(u_frequencies, v_frequencies, phases, strict=True)
    ]
    return np.sum(waves, axis=0) / 6 + 0.5


def _sample_dots(rng: np.random.Generator) -> Array:
    column_count = rng.integers(4, 9)
    row_count = rng.integers(3, 6)
    return np.hypot(_U * column_count % 1 - 0.5, _V * row_count % 1 - 0.5) < 0.3


def _draw_print(pixels: Array, printable_mask: Array, rng: np.random.Generator) -> None:
    """Draw ellipses and speckled lines that resemble graphics and text, in place."""
    for index in range(rng.integers(5, 12)):
        u, v = rng.uniform(0.1, 0.9, 2)
        if index % 3 == 0:
            mask = np.hypot(_U - u, (_V - v) * 1.3) < rng.uniform(0.06, 0.2)
            color_name = choose_name(_GRAPHIC_COLORS, rng)
        else:
            mask = np.abs(_U - u) < rng.uniform(0.1, 0.3)
            mask &= np.abs(_V - v) < rng.uniform(0.02, 0.06)
            mask &= rng.random(_U.shape) < 0.65
            color_name = choose_name(_TEXT_COLORS, rng)
        pixels[mask & printable_mask] = sample_palette_color(color_name, rng)


# Each function samples the weight of the accent colour at every texel.
_PATTERNS: dict[str, Callable[[np.random.Generator], Array]] = {
    "blush": lambda rng: (1.6 * _sample_smooth_noise(rng, 1, 0.8) - 0.45).clip(0, 1),
    "speckle": lambda rng: (rng.random(_U.shape) < rng.uniform(0.02, 0.1)) * 0.6,
    "grain": lambda rng: 0.45 * _sample_smooth_noise(rng, 9, 0.4).clip(0, 1),
    "bands": lambda rng: _V * rng.integers(2, 8) % 1 > rng.uniform(0.5, 0.8),
    "stripes": lambda rng: _U * rng.integers(3, 9) % 1 > 0.5,
    "rim": lambda rng: np.abs(_V - 0.92) < rng.uniform(0.03, 0.1),
    "seams": lambda rng: (
        (_V * rng.integers(2, 5) + 0.2 * np.sin(4 * np.pi * _U) * rng.random()) % 1 > 0.8
    ),
    "dots": _sample_dots,
    "label": lambda rng: np.abs(_V - rng.uniform(0.42, 0.52)) < rng.uniform(0.12, 0.2),
    "print": lambda rng: _V + 0.15 * np.sin(2 * np.pi * _U) > rng.uniform(0.4, 0.9),
}
