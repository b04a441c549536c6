"""Lens distortion models, applied to normalised image coordinates (x / z, y / z)."""

import functools
from typing import NamedTuple

import numpy as np

from orec_sim.contracts import Array
from orec_sim.utils.jit import inline, kernel
from orec_sim.utils.names import fold_name

_BROWN, _MODIFIED_BROWN, _EQUIDISTANT, _FIELD_OF_VIEW = range(4)
_MAX_COEFFICIENTS = {_BROWN: 14, _MODIFIED_BROWN: 5, _EQUIDISTANT: 4, _FIELD_OF_VIEW: 1}
# The names that sensor_msgs, librealsense, OpenCV and Kalibr give to the models.
_MODELS = {
    "plumb_bob": _BROWN,
    "rational_polynomial": _BROWN,
    "brown_conrady": _BROWN,
    "radtan": _BROWN,
    "modified_brown_conrady": _MODIFIED_BROWN,
    "inverse_brown_conrady": _MODIFIED_BROWN,  # librealsense projects both with one formula
    "equidistant": _EQUIDISTANT,
    "fisheye": _EQUIDISTANT,
    "kannala_brandt4": _EQUIDISTANT,
    "ftheta": _FIELD_OF_VIEW,
    "fov": _FIELD_OF_VIEW,
}
_MODELS_BY_FOLDED_NAME = {fold_name(name): model for name, model in _MODELS.items()}
_MAX_ITERATIONS = 50
_TOLERANCE = 1e-9  # in normalised coordinates
_DERIVATIVE_STEP = 1e-6


class Distortion(NamedTuple):
    """Holds a distortion model with its coefficients. `create_distortion` builds one."""

    model: int
    coefficients: Array  # (14,), padded with zeros
    tilt: Array  # (3, 3), the homography of a tilted sensor
    max_radius: float  # beyond it, the model folds back into the image

    def distort(self, coordinates: Array) -> Array:
        """Map (n, 2) ideal coordinates to distorted ones, or to NaN outside the model's domain."""
        return _distort_all(np.ascontiguousarray(coordinates, float), *self)

    def undistort(self, coordinates: Array) -> Array:
        """Map (n, 2) distorted coordinates to ideal ones, or to NaN where no ray is imaged."""
        return _undistort_all(np.ascontiguousarray(coordinates, float), *self)


def is_distorting(model_name: str, coefficients: tuple[float, ...]) -> bool:
    """Return whether the model differs from a pinhole, as a fisheye does even with zeros."""
    model = _MODELS_BY_FOLDED_NAME.get(fold_name(model_name))
    return any(coefficients) or (model == _EQUIDISTANT and len(coefficients) > 0)


def validate_distortion(model_name: str, coefficients: tuple[float, ...]) -> None:
    """Check that the model is known and takes this many coefficients.

    Raises:
        ValueError: It is unknown, or there are too many non-zero coefficients.
    """
    model = _MODELS_BY_FOLDED_NAME.get(fold_name(model_name))
    if model is None:
        raise ValueError(f"distortion_model is {model_name!r}; expected {', '.join(_MODELS)}")
    max_count = _MAX_COEFFICIENTS[model]
    if any(coefficients[max_count:]):
        raise ValueError(
            f"distortion has {len(coefficients)} coefficients; {model_name} has at most {max_count}"
        )


@functools.lru_cache(maxsize=16)
def create_distortion(model_name: str, coefficients: tuple[float, ...]) -> Distortion:
    """Build a model from a name and coefficients that `validate_distortion` accepts."""
    padded = np.array((*coefficients, *[0.0] * 14)[:14])
    unbounded = Distortion(
        model=_MODELS_BY_FOLDED_NAME[fold_name(model_name)],
        coefficients=padded,
        tilt=_compute_tilt(padded[12], padded[13]),
        max_radius=np.inf,
    )
    return unbounded._replace(max_radius=_find_max_radius(unbounded))


def _compute_tilt(angle_x: float, angle_y: float) -> Array:
    """Return OpenCV's homography for a sensor that is tilted by these angles in radians."""
    cos_x = np.cos(angle_x)
    sin_x = np.sin(angle_x)
    cos_y = np.cos(angle_y)
    sin_y = np.sin(angle_y)
    rotation_x = np.array([[1, 0, 0], [0, cos_x, sin_x], [0, -sin_x, cos_x]])
    rotation_y = np.array([[cos_y, 0, -sin_y], [0, 1, 0], [sin_y, 0, cos_y]])
    rotation = rotation_y @ rotation_x
    x, y, z = rotation[:, 2]
    return np.array([[z, 0, -x], [0, z, -y], [0, 0, 1]]) @ rotation


def _find_max_radius(distortion: Distortion) -> float:
    """Return the ideal radius up to which the distorted radius grows in every direction."""
    radii = np.tan(np.radians(np.linspace(0, 89, 891)))
    angles = np.linspace(0, 2 * np.pi, 8, endpoint=False)
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    samples = radii[:, None, None] * directions
    distorted = distortion.distort(samples.reshape(-1, 2)).reshape(samples.shape)
    is_growing = (np.diff((distorted * directions).sum(axis=2), axis=0) > 0).all(axis=1)
    return float(radii[-1 if is_growing.all() else is_growing.argmin()])


@inline
def _distort_point(x: float, y: float, model: int, k: Array, tilt: Array) -> tuple[float, float]:
    """Distort one point with the coefficients `k`, which are in OpenCV's order."""
    r2 = x * x + y * y
    if model >= _EQUIDISTANT:
        radius = max(np.sqrt(r2), 1e-12)
        if model == _EQUIDISTANT:
            angle = np.arctan(radius)
            a2 = angle * angle
            scale = angle * (1 + a2 * (k[0] + a2 * (k[1] + a2 * (k[2] + a2 * k[3])))) / radius
        else:
            scale = np.arctan(2 * radius * np.tan(k[0] / 2)) / (k[0] * radius)
        return x * scale, y * scale
    # OpenCV's order: k1, k2, p1, p2, k3, k4, k5, k6, s1, s2, s3, s4.
    scale = 1 + r2 * (k[0] + r2 * (k[1] + r2 * k[4]))
    scale /= 1 + r2 * (k[5] + r2 * (k[6] + r2 * k[7]))
    u = x * scale
    v = y * scale
    if model == _MODIFIED_BROWN:  # its tangential terms use the radially distorted point
        x = u
        y = v
    u += 2 * k[2] * x * y + k[3] * (r2 + 2 * x * x) + r2 * (k[8] + r2 * k[9])
    v += 2 * k[3] * x * y + k[2] * (r2 + 2 * y * y) + r2 * (k[10] + r2 * k[11])
    w = tilt[2, 0] * u + tilt[2, 1] * v + tilt[2, 2]
    tilted_u = tilt[0, 0] * u + tilt[0, 1] * v + tilt[0, 2]
    tilted_v = tilt[1, 0] * u + tilt[1, 1] * v + tilt[1, 2]
    return tilted_u / w, tilted_v / w


@kernel
def _distort_all(ideal: Array, model: int, k: Array, tilt: Array, max_radius: float) -> Array:
    distorted = np.full(ideal.shape, np.nan)
    for index in range(len(ideal)):
        x = ideal[index, 0]
        y = ideal[index, 1]
        if x * x + y * y <= max_radius * max_radius:
            distorted[index, 0], distorted[index, 1] = _distort_point(x, y, model, k, tilt)
    return distorted


@kernel
def _undistort_all(distorted: Array, model: int, k: Array, tilt: Array, max_radius: float) -> Array:
    """Invert the model by Newton's method, since fixed-point iteration diverges at wide angles."""
    ideal = np.full(distorted.shape, np.nan)
    for index in range(len(distorted)):
        x = 0.0
        y = 0.0
        for _ in range(_MAX_ITERATIONS):
            u, v = _distort_point(x, y, model, k, tilt)
            error_u = distorted[index, 0] - u
            error_v = distorted[index, 1] - v
            if abs(error_u) + abs(error_v) < _TOLERANCE:
                ideal[index, 0] = x
                ideal[index, 1] = y
                break
            u_x, v_x = _distort_point(x + _DERIVATIVE_STEP, y, model, k, tilt)
            u_y, v_y = _distort_point(x, y + _DERIVATIVE_STEP, model, k, tilt)
            scale = _DERIVATIVE_STEP / ((u_x - u) * (v_y - v) - (u_y - u) * (v_x - v))
            next_x = x + scale * (error_u * (v_y - v) - error_v * (u_y - u))
            next_y = y + scale * (error_v * (u_x - u) - error_u * (v_x - v))
            radius = np.sqrt(next_x * next_x + next_y * next_y)
            if radius > max_radius:  # go half of the way to the domain's boundary instead
                shrink = (np.sqrt(x * x + y * y) + max_radius) / (2 * radius)
                next_x *= shrink
                next_y *= shrink
            x = next_x
            y = next_y
    return ideal
