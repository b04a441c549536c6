"""Lighting: Lambertian reflection with GGX highlights, and the camera's tone curve.

Light is summed in linear units, which are the squares of 8-bit levels scaled to 1. The inner loops
use single precision and no branches, so that they vectorise.
"""

from collections.abc import Sequence

import numpy as np
from numpy import float32 as f32

from orec_sim.contracts import Array
from orec_sim.utils.jit import Float, Int, inline, kernel

from ..objects.textures import METALLIC_LEVELS, ROUGHNESS_LEVELS
from .buffers import NORMAL_BITS, NORMAL_OFFSET, SurfaceBuffers
from .lights import Lighting
from .shadows import FULL_SHADOW

_BACKGROUND_LEVEL = 0.92
# At normal incidence. It is half the physical 0.04, which desaturates dark colours too much.
_DIELECTRIC_REFLECTANCE = 0.02
_MIN_ROUGHNESS = 0.16  # Smoother surfaces would have highlights of less than a pixel.
_GLOSS_FADE_ROUGHNESS = 0.75  # From here to 1, the white reflection of a dielectric fades out.
_MAX_AMBIENT_OCCLUSION = 0.65
_KNEE = 0.8  # the level above which highlights are compressed
_CHUNK = 1024  # pixels that are lit at a time
_Vector = tuple[Float, Float, Float]


def create_shadow_images(lighting: Lighting, shape: Sequence[int]) -> Array:
    """Return an (L, H, W) uint8 image of zeros for each light. L is padded to an even number."""
    pair_count = max((len(lighting.lights) + 1) // 2, 1)
    return np.zeros((2 * pair_count, *shape), np.uint8)


def shade_surfaces(
    surfaces: SurfaceBuffers,
    depth: Array,
    shadows: Array,
    lighting: Lighting,
    unprojection: Array,
    spans: Array,
) -> Array:
    """Light the pixels within the (H, 2) columns `spans`.

    Args:
        surfaces: The albedo and the normals.
        depth: (H, W) float32 metres.
        shadows: The result of `create_shadow_images`, with the shadow maps applied.
        lighting: The lights, with an exposure.
        unprojection: The camera's. See `compute_unprojection`.
        spans: The start and the stop of each row.

    Returns:
        (H, W, 3) uint8, which is black outside `spans`.
    """
    assert lighting.exposure is not None
    rows = [(*light.source, *light.radiance) for light in lighting.lights]
    rows += [(0, 0, 1, 0, 0, 0, 0)] * (len(shadows) - len(rows))
    color = np.zeros((len(depth), 3 * depth.shape[1]), np.uint8)
    _shade_spans(
        *surfaces,
        depth,
        shadows,
        np.array(rows, f32),
        f32(lighting.ambient),
        f32(lighting.exposure),
        unprojection,
        spans,
        color,
    )
    return color.reshape(*depth.shape, 3)


@kernel
def _shade_spans(
    albedo: Array,
    normal: Array,
    depth: Array,
    shadows: Array,
    lights: Array,
    ambient: Float,
    exposure: Float,
    unprojection: Array,
    spans: Array,
    color: Array,
) -> None:
    """Fill the (H, 3 × W) `color`. A row of `lights` is a homogeneous position and a radiance.

    Each pass over a chunk adds two lights, and the first also adds the ambient light.
    """
    sums = np.empty(3 * _CHUNK, f32)
    step = unprojection[0, 0], unprojection[1, 0], unprojection[2, 0]
    eye = unprojection[0, 3], unprojection[1, 3], unprojection[2, 3]
    for row in range(len(depth)):
        row_x = unprojection[0, 1] * f32(row) + unprojection[0, 2]
        row_y = unprojection[1, 1] * f32(row) + unprojection[1, 2]
        row_z = unprojection[2, 1] * f32(row) + unprojection[2, 2]
        for start in range(spans[row, 0], spans[row, 1], _CHUNK):
            count = min(spans[row, 1] - start, _CHUNK)
            for i in range(count):
                sums[i] = sums[_CHUNK + i] = sums[2 * _CHUNK + i] = 0
            for pair in range(len(lights) // 2):
                first_light = _load_light(lights, 2 * pair, eye)
                second_light = _load_light(lights, 2 * pair + 1, eye)
                pass_ambient = f32(0) if pair else ambient
                for i in range(count):
                    column = np.uint64(start + i)
                    x = f32(np.int32(column))
                    ray = row_x + x * step[0], row_y + x * step[1], row_z + x * step[2]
                    inverse_length = _invert_sqrt(_dot(ray, ray))
                    view = _scale(ray, -inverse_length)
                    position = _scale(ray, depth[row, column])
                    direction = _unpack_normal(normal[row, column])
                    bits = albedo[row, column]
                    roughness = _unpack(bits, 24, ROUGHNESS_LEVELS) * f32(1 / ROUGHNESS_LEVELS)
                    roughness = _maximum(roughness, f32(_MIN_ROUGHNESS))
                    metallic = _unpack(bits, 29, METALLIC_LEVELS) * f32(1 / METALLIC_LEVELS)
                    first_shadow = f32(shadows[2 * pair, row, column])
                    second_shadow = f32(shadows[2 * pair + 1, row, column])

                    view_cosine = _maximum(_dot(direction, view), f32(0))
                    surface = position, direction, view, view_cosine, roughness * roughness
                    first_diffuse, first_gloss = _reflect(first_light, first_shadow, surface)
                    second_diffuse, second_gloss = _reflect(second_light, second_shadow, surface)

                    # Ambient light is brighter from the ceiling than from the floor.
                    contact = _maximum(_maximum(first_shadow, second_shadow), f32(FULL_SHADOW))
                    occlusion = (contact - f32(FULL_SHADOW)) * f32(_MAX_AMBIENT_OCCLUSION / 127)
                    indirect = pass_ambient * (f32(1) - occlusion)
                    ambient_diffuse = indirect * (f32(0.8) + f32(0.2) * direction[2])
                    mirrored_z = f32(2) * view_cosine * direction[2] - view[2]
                    ambient_gloss = metallic * indirect * (f32(1.2) + f32(0.7) * mirrored_z)
                    grazing = (f32(1) - view_cosine) * (f32(1) - view_cosine)
                    fresnel = grazing * grazing * (f32(1) - roughness) * f32(0.5)
                    dielectric = (f32(_DIELECTRIC_REFLECTANCE) + fresnel) * (f32(1) - metallic)
                    fade = _maximum(roughness - f32(_GLOSS_FADE_ROUGHNESS), f32(0))
                    dielectric *= f32(1) - fade * f32(1 / (1 - _GLOSS_FADE_ROUGHNESS))

                    gain = exposure * inverse_length  # Lenses darken the corners.
                    weights = (
                        (ambient_diffuse, first_diffuse, second_diffuse),
                        (ambient_gloss, first_gloss, second_gloss),
                        gain * (f32(1) - metallic),
                        gain * metallic,
                        gain * dielectric,
                    )
                    red = f32(1), first_light[2][0], second_light[2][0]
                    green = f32(1), first_light[2][1], second_light[2][1]
                    blue = f32(1), first_light[2][2], second_light[2][2]
                    sums[i] += _shade_channel(_unpack(bits, 0, 255), red, weights)
                    sums[_CHUNK + i] += _shade_channel(_unpack(bits, 8, 255), green, weights)
                    sums[2 * _CHUNK + i] += _shade_channel(_unpack(bits, 16, 255), blue, weights)
            depth_chunk = depth[row, start:]
            color_chunk = color[row, 3 * start :]
            for i in range(count):
                is_hit = depth_chunk[i] < f32(np.inf)
                red_level = _map_tone(sums[i], is_hit)
                green_level = _map_tone(sums[_CHUNK + i], is_hit)
                blue_level = _map_tone(sums[2 * _CHUNK + i], is_hit)
                color_chunk[3 * i] = red_level
                color_chunk[3 * i + 1] = green_level
                color_chunk[3 * i + 2] = blue_level


@inline
def _load_light(lights: Array, i: int, eye: _Vector) -> tuple[_Vector, Float, _Vector]:
    """Return a light's homogeneous position relative to `eye` as (x, y, z) and w, and its RGB."""
    w = lights[i, 3]
    source = lights[i, 0] - w * eye[0], lights[i, 1] - w * eye[1], lights[i, 2] - w * eye[2]
    return source, w, (lights[i, 4], lights[i, 5], lights[i, 6])


@inline
def _reflect(
    light: tuple[_Vector, Float, _Vector],
    shadow: Float,
    surface: tuple[_Vector, _Vector, _Vector, Float, Float],
) -> tuple[Float, Float]:
    """Return the diffuse and the specular response to a light of unit radiance."""
    source, w, _ = light
    position, normal, view, view_cosine, alpha = surface
    offset = source[0] - w * position[0], source[1] - w * position[1], source[2] - w * position[2]
    inverse_distance = _invert_sqrt(_dot(offset, offset) + f32(1e-4))
    cosine = _maximum(_dot(normal, offset) * inverse_distance, f32(0))
    unshadowed = _maximum(f32(1) - shadow * f32(1 / FULL_SHADOW), f32(0))
    diffuse = cosine * inverse_distance * inverse_distance * unshadowed
    # GGX with Kelemen's visibility term, in terms of the unnormalised half vector.
    squared_length = f32(2) + f32(2) * _dot(view, offset) * inverse_distance
    squared_height = (cosine + view_cosine) * (cosine + view_cosine)
    spread = _maximum(squared_length - squared_height, f32(0)) + squared_height * alpha * alpha
    return diffuse, diffuse * alpha * alpha * squared_length / (spread * spread + f32(1e-9))


@inline
def _shade_channel(
    level: Float, radiances: _Vector, weights: tuple[_Vector, _Vector, Float, Float, Float]
) -> Float:
    """Return one channel's linear light, from its 8-bit albedo and the three lights' radiances."""
    diffuse_responses, specular_responses, diffuse_weight, metallic_weight, dielectric = weights
    reflectance = level * level * f32(1 / 255**2)
    diffuse = _dot(radiances, diffuse_responses) * diffuse_weight * reflectance
    specular = _dot(radiances, specular_responses) * (metallic_weight * reflectance + dielectric)
    return diffuse + specular


@inline
def _map_tone(light: Float, is_hit: bool) -> Int:
    """Convert linear light to an 8-bit level, with a parabola from the knee to white."""
    level = np.sqrt(_maximum(light, f32(0)))
    level = level if level < f32(2 - _KNEE) else f32(2 - _KNEE)
    excess = _maximum(level - f32(_KNEE), f32(0))
    level -= excess * excess * f32(0.25 / (1 - _KNEE))
    return np.int32((level if is_hit else f32(_BACKGROUND_LEVEL)) * f32(255) + f32(0.5))


@inline
def _unpack(bits: Int, shift: int, mask: int) -> Float:
    return f32(np.int32(bits >> np.uint32(shift) & np.uint32(mask)))


@inline
def _unpack_normal(bits: Int) -> _Vector:
    mask = (1 << NORMAL_BITS) - 1
    x = _unpack(bits, 0, mask) - f32(NORMAL_OFFSET)
    y = _unpack(bits, NORMAL_BITS, mask) - f32(NORMAL_OFFSET)
    z = _unpack(bits, 2 * NORMAL_BITS, mask) - f32(NORMAL_OFFSET)
    return _scale((x, y, z), _invert_sqrt(x * x + y * y + z * z + f32(1e-3)))


@inline
def _invert_sqrt(value: Float) -> Float:
    return f32(1) / np.sqrt(value)


@inline
def _maximum(value: Float, low: Float) -> Float:
    return value if value > low else low


@inline
def _dot(a: _Vector, b: _Vector) -> Float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline
def _scale(a: _Vector, factor: Float) -> _Vector:
    return factor * a[0], factor * a[1], factor * a[2]
