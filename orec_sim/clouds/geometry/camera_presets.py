"""The cameras that have a name. docs/rendering.md gives the sources of their values."""

import math
import os
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from orec_sim.utils.names import fold_name

CameraName = Literal["kinect", "d435", "azure-kinect"]


def _create_intrinsics(width: int, height: int, degrees: tuple[float, float]) -> dict[str, float]:
    """Return the pinhole parameters for a horizontal and a vertical field of view."""
    fx = width / 2 / math.tan(math.radians(degrees[0] / 2))
    fy = height / 2 / math.tan(math.radians(degrees[1] / 2))
    return {"width": width, "height": height, "fx": round(fx, 1), "fy": round(fy, 1)}


_D435_INTRINSICS = _create_intrinsics(848, 480, (87, 58))
_D435_BASELINE = 0.05
_D435_DISPARITY = _D435_INTRINSICS["fx"] * _D435_BASELINE  # pixels at 1 m

# The arguments of `Camera`. Data sheets do not give the smoothing or the dropout.
CAMERA_PRESETS: dict[CameraName, dict[str, Any]] = {
    "kinect": {},
    # Active stereo, at the recommended resolution.
    "d435": {
        **_D435_INTRINSICS,
        "near": 0.195,
        "far": 10.0,
        "noise": round(0.08 / _D435_DISPARITY, 5),  # a matching error of 0.08 pixels
        "quantisation": round(1 / 32 / _D435_DISPARITY, 5),
        "edge_dropout": 0.2,
        "grazing_angle": 78.0,
        "smoothing": 0.006,
        "baseline": _D435_BASELINE,
        "color_baseline": -0.015,
        "color_field_of_view": (69.0, 42.0),
    },
    # Time of flight, in the unbinned mode with the narrow field of view.
    "azure-kinect": {
        **_create_intrinsics(640, 576, (75, 65)),
        "near": 0.5,
        "far": 3.86,
        "noise": round(0.017 / 3.86**2, 5),  # 17 mm at the end of the range
        "quantisation": 0.0,
        "edge_dropout": 0.15,
        "grazing_angle": 80.0,
        "smoothing": 0.0,
        "baseline": 0.0,
        "flying_pixels": 0.6,
        "color_baseline": 0.032,
        "color_field_of_view": (90.0, 74.3),
    },
}


def find_camera_preset(source: str | os.PathLike[str]) -> CameraName | None:
    """Return the preset that `source` names, if any. An existing file takes precedence."""
    key = fold_name(os.fspath(source))
    matches = (name for name in CAMERA_PRESETS if fold_name(name) == key)
    return None if Path(source).is_file() else next(matches, None)


def _resolve_camera_source(source: str | Path) -> CameraName | Path:
    return find_camera_preset(source) or Path(source).expanduser().resolve()


# The type of a `camera` setting. Validation gives the name of a preset, or an absolute path.
CameraSource = Annotated[
    Path | str, Field(union_mode="left_to_right"), AfterValidator(_resolve_camera_source)
]
