"""The lights of a scene, and the exposure that a camera chooses under them."""

import functools
import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import numpy as np

from orec_sim.clouds.geometry.transforms import Vector, validate_numbers
from orec_sim.errors import OrecError
from orec_sim.utils.seeds import create_rng

LIGHTING_COUNT = 128
MAX_LIGHTS = 16
_MAX_INTENSITY = 1e6
_SOFTNESS_RANGE = (0.003, 0.3)  # metres
_METERED_RADIUS = 0.3  # metres around the origin
_MIDDLE_REFLECTANCE = 0.3  # Surroundings of this reflectance show surfaces in their own colours.
_MAX_EXPOSURE = 16.0
# Exponents of the exposure's response. Below 1, dim or dark scenes still look darker.
_LIGHT_ADAPTATION = 0.9
_REFLECTANCE_ADAPTATION = 0.35


@dataclass(frozen=True)
class Light:
    """The settings that all kinds of light share."""

    _: KW_ONLY
    intensity: float = 1.0
    color: Vector = (255, 255, 255)
    shadows: bool = True
    softness: float = 0.014

    def __post_init__(self) -> None:
        _require_range("intensity", self.intensity, 0, _MAX_INTENSITY)
        _require_range("softness", self.softness, *_SOFTNESS_RANGE)
        for level in self._freeze_vector("color"):
            _require_range("each value of color", level, 0, 255)
        if 0 < max(self.color) <= 1:
            raise OrecError(f"color must be from 0 to 255, not from 0 to 1 as in {self.color}")

    @functools.cached_property
    def radiance(self) -> list[float]:
        """The linear red, green and blue."""
        return [self.intensity * (level / 255) ** 2 for level in self.color]

    @property
    def source(self) -> tuple[float, ...]:
        """The homogeneous position: (x, y, z, 1), or a unit vector towards the light and 0."""
        raise NotImplementedError

    def _freeze_vector(self, name: str) -> tuple[float, ...]:
        vector = validate_numbers(getattr(self, name), [(3,)], f"{name} must be three numbers")
        values = tuple(vector.tolist())
        object.__setattr__(self, name, values)
        return values


@dataclass(frozen=True)
class DirectionalLight(Light):
    """A distant light, such as the sun or a window.

    Args:
        direction: The (x, y, z) in which the light travels. (0, 0, -1) shines straight down.
        intensity: Its brightness, relative to the other lights.
        color: Red, green and blue from 0 to 255.
        shadows: Whether it casts shadows.
        softness: The width of a shadow's edge, from 0.003 to 0.3 metres.
    """

    direction: Vector = (0, 0, -1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not any(self._freeze_vector("direction")):
            raise OrecError("direction must not be (0, 0, 0)")

    @functools.cached_property
    def source(self) -> tuple[float, ...]:
        """The unit vector towards the light, and 0."""
        length = math.hypot(*self.direction)
        return *(-value / length for value in self.direction), 0.0


@dataclass(frozen=True)
class PointLight(Light):
    """A lamp that shines in all directions, and fades with the square of the distance.

    Args:
        position: Its (x, y, z) in metres.
        intensity: Its brightness at 1 m, relative to the other lights.
        color: Red, green and blue from 0 to 255.
        shadows: Whether it casts shadows.
        softness: The width of a shadow's edge, from 0.003 to 0.3 metres.
    """

    position: Vector = (0, 0, 1)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._freeze_vector("position")

    @property
    def source(self) -> tuple[float, ...]:
        """The position, and 1."""
        return *self.position, 1.0


class Lighting(NamedTuple):
    """All the light in a scene."""

    lights: Sequence[Light]
    ambient: float  # the intensity of the light that arrives from all directions
    exposure: float | None = None  # multiplies all light; None selects auto-exposure
    meters_image: bool = False  # whether `exposure` is raised if the image turns out dark

    def compute_exposure(self, reflectance: float) -> float:
        """Meter the light on the table top, whose surroundings have the linear `reflectance`."""
        if self.exposure is not None:
            return self.exposure
        irradiance = self.ambient + 1e-9
        for light in self.lights:
            x, y, z, is_point = light.source
            squared_distance = x * x + y * y + z * z + is_point * _METERED_RADIUS**2
            # The objects' sides are lit even by a low light.
            cosine = 0.3 + 0.7 * max(z, 0) / math.sqrt(squared_distance)
            irradiance += cosine * sum(light.radiance) / 3 / squared_distance
        compensation = (_MIDDLE_REFLECTANCE / max(reflectance, 0.04)) ** _REFLECTANCE_ADAPTATION
        return min(compensation / irradiance**_LIGHT_ADAPTATION, _MAX_EXPOSURE)


def _require_range(name: str, value: Any, low: float, high: float) -> None:
    if not isinstance(value, int | float | np.number) or not low <= value <= high:
        raise OrecError(f"{name} must be a number from {low:g} to {high:g}, not {value!r}")


def create_lighting(lights: Light | Sequence[Light], ambient: float, exposure: Any) -> Lighting:
    """Validate the arguments of `Simulator.set_lights`."""
    lights = [lights] if isinstance(lights, Light) else lights
    if not isinstance(lights, Sequence) or not all(isinstance(item, Light) for item in lights):
        raise OrecError(f"lights must be a list of DirectionalLight and PointLight, not {lights!r}")
    if len(lights) > MAX_LIGHTS:
        raise OrecError(f"a scene may have {MAX_LIGHTS} lights at most, not {len(lights)}")
    _require_range("ambient", ambient, 0, _MAX_INTENSITY)
    if exposure is not None:
        _require_range("exposure", exposure, 0, _MAX_INTENSITY)
    return Lighting(lights=tuple(lights), ambient=ambient, exposure=exposure)


@functools.cache
def generate_lighting(number: int) -> Lighting:
    """Generate the indoor light `number`: a main light from above, and a warmer or cooler lamp."""
    rng = create_rng(0, "lighting", number)
    x, y = rng.normal(0, 0.6, 2).tolist()
    ambient, softness, heading, height, warmth = rng.random(5).tolist()
    ambient = 0.3 + 0.4 * ambient
    heading *= 2 * math.pi
    main_light = DirectionalLight(
        direction=(x, y, -1), intensity=0.9 - ambient, softness=0.014 + 0.008 * softness
    )
    lamp = PointLight(
        position=(1.2 * math.cos(heading), 1.2 * math.sin(heading), 0.6 + 0.8 * height),
        intensity=0.7,
        color=(225 + 30 * warmth, 240, 255 - 50 * warmth),
        shadows=False,
    )
    return Lighting(lights=(main_light, lamp), ambient=ambient)
