"""Convert the camera files of orec-sim, Open3D, ROS and BOP to the arguments of `Camera`."""

import functools
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from orec_sim.clouds.geometry.calibration import has_camera_matrix, parse_calibration
from orec_sim.clouds.geometry.camera_presets import CAMERA_PRESETS, find_camera_preset
from orec_sim.errors import OrecError
from orec_sim.utils.io.yaml_files import read_yaml
from orec_sim.utils.seeds import compute_digest

_MAX_FILE_BYTES = 64 << 20  # BOP lists every frame of a scene


def read_camera_settings(
    path: Path, frame: int | None, rectified: bool | None, image_shape: tuple[int, ...] | None
) -> dict[str, Any]:
    """Return the arguments of the `Camera` that a file describes. See `Camera.load`."""
    with _wrap_camera_errors(path):
        values = _read_values(path)
        if values and all(key.isdigit() for key in values):
            values = values.get(str(frame)) or _get_common_camera(values, path)
        values = values.get("intrinsic", values)
        is_calibration = has_camera_matrix(values)
        settings = parse_calibration(values, rectified, image_shape) if is_calibration else values
        if path.suffix.lower() != ".json" or "depth_scale" not in settings:
            return dict(settings)
        # BOP gives millimetres per stored value, where orec-sim gives stored values per metre.
        # Only the magnitude of that value distinguishes BOP's camera.json from a file of orec-sim.
        depth_scale = float(settings["depth_scale"])
        is_bop = "cam_K" in values or 0.01 <= depth_scale <= 10
        return dict(settings, depth_scale=1000 / depth_scale if is_bop else depth_scale)


def compute_camera_digest(path: Path) -> str:
    """Return a digest of the values in a camera file, which ignores comments and layout."""
    with _wrap_camera_errors(path):
        return compute_digest(str(sorted(_read_values(path).items())))


@contextmanager
def _wrap_camera_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OrecError(f"{path}: {error.strerror}") from None
    except (
        AttributeError,
        KeyError,
        RecursionError,
        TypeError,
        ValueError,
        ZeroDivisionError,
    ) as error:
        raise OrecError(f"{path}: cannot read a camera from it: {error}") from None


def _read_values(path: Path) -> Any:
    if preset := find_camera_preset(path):
        return CAMERA_PRESETS[preset]
    if not path.suffix and not path.exists():
        raise OrecError(
            f"{path}: no such camera; expected a file, or one of {', '.join(CAMERA_PRESETS)}"
        )
    size = path.stat().st_size
    if size > _MAX_FILE_BYTES:
        raise ValueError(f"it has {size:,} bytes, more than the limit of 64 MiB")
    return _parse_values(path, path.read_bytes())


@functools.lru_cache(maxsize=16)
def _parse_values(path: Path, contents: bytes) -> Any:
    return json.loads(contents) if path.suffix.lower() == ".json" else read_yaml(path)


def _get_common_camera(cameras_by_frame: dict[str, Any], path: Path) -> dict[str, Any]:
    """Return the camera that all frames of a BOP scene share."""
    first, *others = cameras_by_frame.values()
    if any(
        other.get(key) != first.get(key) for other in others for key in ("cam_K", "depth_scale")
    ):
        raise OrecError(
            f"{path}: its frames have different cameras. Keep it beside the depth directory and "
            "omit `camera`, so that each numbered image gets the camera of its frame"
        )
    return dict(first)
