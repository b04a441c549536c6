"""The model of a depth camera, used both to simulate it and to read its images."""

import functools
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from orec_sim.clouds.geometry.calibration import is_camera_info, parse_calibration, read_camera_info
from orec_sim.clouds.geometry.camera_files import read_camera_settings
from orec_sim.clouds.geometry.distortion import (
    create_distortion,
    is_distorting,
    validate_distortion,
)
from orec_sim.clouds.geometry.projection import check_pixel_count
from orec_sim.clouds.geometry.transforms import validate_pose
from orec_sim.contracts import Array
from orec_sim.errors import OrecError, WrongSettingError
from orec_sim.utils.io.yaml_files import Settings

_ImageSide = Annotated[int, Field(ge=8, le=8192)]
_Baseline = Annotated[float, Field(ge=-1, le=1)]  # metres
_FieldOfView = Annotated[float, Field(gt=0, lt=180)]
_MAX_CENTER_OFFSET = 0.15  # of the principal point from the image centre, as a fraction of a side


class Camera(Settings):
    """Describes a camera with x right, y down and z forward. The defaults are a Kinect's."""

    width: _ImageSide = 640  #: of the image, in pixels
    height: _ImageSide = 480
    fx: PositiveFloat = 570.3  #: the focal length, in pixels
    fy: PositiveFloat = 570.3
    cx: float = 319.5  #: pixel (0, 0) is centred on (0, 0)
    cy: float = 239.5
    skew: float = 0.0  #: the entry of the intrinsic matrix between fx and cx
    distortion_model: str = "plumb_bob"
    distortion: tuple[float, ...] = ()  #: the model's coefficients, in the order of ROS and OpenCV
    #: The camera's 4 × 4 pose in the coordinates of its points, such as a stereo pair's.
    pose: tuple[tuple[float, ...], ...] | None = None
    depth_scale: PositiveFloat = 1000.0  #: stored depth values per metre
    near: PositiveFloat = 0.3  #: the minimum depth that it measures, in metres
    far: PositiveFloat = 8.0  #: the maximum depth, in metres
    noise: NonNegativeFloat = 0.0012  #: metres of standard deviation at 1 m; grows with range²
    quantisation: NonNegativeFloat = 0.00285  #: metres between depth levels at 1 m; likewise
    edge_dropout: Annotated[float, Field(ge=0, le=1)] = 0.4  #: fraction of edge pixels lost
    grazing_angle: Annotated[float, Field(gt=0, le=90)] = 72.0  #: degrees; half are lost there
    #: The standard deviation of the depth smoothing kernel, in metres at 1 m.
    smoothing: Annotated[float, Field(ge=0, le=0.05)] = 0.004
    #: The misregistration of colour and depth, in the same unit.
    bleeding: Annotated[float, Field(ge=0, le=0.05)] = 0.003
    #: The x of the projector or the second imager. What it cannot see has no depth.
    baseline: _Baseline = 0.075
    #: The fraction of edge pixels whose depth lies between the two surfaces, as in time of flight.
    flying_pixels: Annotated[float, Field(ge=0, le=1)] = 0.0
    #: The x of a separate colour camera. What it cannot see takes the colour of the occluder.
    color_baseline: _Baseline = 0.0
    #: Its horizontal and vertical field of view in degrees, outside of which the image is black.
    color_field_of_view: tuple[_FieldOfView, _FieldOfView] | None = None

    @model_validator(mode="before")
    @classmethod
    def _fill_intrinsics(cls, values: dict[str, Any]) -> dict[str, Any]:
        if ("width" in values or "height" in values) and "fx" not in values:
            raise ValueError("give fx along with width and height")
        implied = {"fy": values["fx"]} if "fx" in values else {}
        for size, center in (("width", "cx"), ("height", "cy")):
            if size in values:
                implied[center] = (float(values[size]) - 1) / 2
        arrays = {k: v.tolist() for k, v in values.items() if isinstance(v, np.ndarray)}
        return implied | values | arrays

    @model_validator(mode="after")
    def _validate_fields(self) -> Self:
        if self.near >= self.far and self.stated_range[0]:
            raise ValueError(f"near must be less than far, but they are {self.near} and {self.far}")
        check_pixel_count(self.width, self.height)
        if self.is_distorted:
            validate_distortion(self.distortion_model, self.distortion)
        if self.pose is not None:
            validate_pose(self.pose)
        return self

    @classmethod
    def load(
        cls,
        path: os.PathLike[str] | str,
        frame: int | None = None,
        *,
        rectified: bool | None = None,
        image_shape: tuple[int, ...] | None = None,
    ) -> Self:
        """Read a camera file of orec-sim, Open3D, ROS or BOP, or select a camera by name.

        Args:
            path: The file, or kinect, d435 or azure-kinect.
            frame: The number of a frame in a BOP scene.
            rectified: Whether the images are rectified, for a ROS file that does not state it.
                By default they are raw if the file states a distortion.
            image_shape: The (height, width) of the images, for a file that omits it.
        """
        settings = read_camera_settings(Path(path), frame, rectified, image_shape)
        return cls.from_values(settings, Path(path))

    @classmethod
    def from_message(cls, camera_info: Any, *, rectified: bool | None = None) -> Self:
        """Convert a ROS `CameraInfo` message.

        Args:
            camera_info: The message, of rclpy, rospy or rosbags.
            rectified: Whether the images are rectified, as those of an `image_rect` topic are.
                By default they are raw if the message states a distortion.
        """
        return cls.from_calibration(read_camera_info(camera_info), rectified=rectified)

    @classmethod
    def from_calibration(
        cls,
        calibration: Mapping[str, Any],
        *,
        rectified: bool | None = None,
        image_shape: tuple[int, ...] | None = None,
    ) -> Self:
        """Convert the fields of a `CameraInfo`, given as a mapping. See `load` for the options."""
        try:
            return cls(**parse_calibration(calibration, rectified, image_shape))
        except ValueError as error:
            raise OrecError(f"invalid CameraInfo: {error}") from None

    @property
    def matrix(self) -> Array:
        """The 3 × 3 matrix of the intrinsics."""
        return np.array([[self.fx, self.skew, self.cx], [0, self.fy, self.cy], [0, 0, 1]])

    @property
    def pose_matrix(self) -> Array:
        """The 4 × 4 matrix of `pose`, which is the identity by default."""
        return np.eye(4) if self.pose is None else np.array(self.pose)

    @property
    def is_distorted(self) -> bool:
        """Whether the camera has lens distortion."""
        return bool(self.distortion) and is_distorting(self.distortion_model, self.distortion)

    @property
    def is_pinhole(self) -> bool:
        """Whether fx, fy, cx and cy fully define the projection."""
        return not self.skew and not self.is_distorted

    @property
    def stated_range(self) -> tuple[float, float]:
        """The valid depths in metres. The default limits, a Kinect's, do not apply to images."""
        near = self.near if "near" in self.model_fields_set else 0
        far = self.far if "far" in self.model_fields_set else np.inf
        return near, far

    def require_size(self, shape: tuple[int, ...]) -> None:
        """Check that an image of `shape`, (height, width, ...), can come from this camera.

        A camera without an explicit size accepts any image centred near its principal point.

        Raises:
            WrongSettingError: The size does not match.
        """
        height, width = shape[:2]
        is_match = (width, height) == (self.width, self.height)
        if not is_match and {"width", "height"}.isdisjoint(self.model_fields_set):
            center_offset = max(abs(self.cx / width - 0.5), abs(self.cy / height - 0.5))
            is_match = center_offset < _MAX_CENTER_OFFSET
        if not is_match:
            raise WrongSettingError(
                f"it is {width}x{height}, the camera {self.width}x{self.height}"
            )

    def cropped(self, left: int, top: int, width: int, height: int) -> Self:
        """Return the camera of a rectangular region of the image, given in pixels."""
        changes = {"width": width, "height": height, "cx": self.cx - left, "cy": self.cy - top}
        return self.model_copy(update=changes)

    def resized(self, width: int, height: int) -> Self:
        """Return the camera of the image resampled to `width` × `height` pixels."""
        try:
            check_pixel_count(width, height)
        except ValueError as error:
            raise OrecError(str(error)) from None
        scale_x = width / self.width
        scale_y = height / self.height
        intrinsics = {
            "fx": self.fx * scale_x,
            "fy": self.fy * scale_y,
            "cx": (self.cx + 0.5) * scale_x - 0.5,
            "cy": (self.cy + 0.5) * scale_y - 0.5,
            "skew": self.skew * scale_x,
        }
        return self.model_copy(update={"width": width, "height": height, **intrinsics})

    def to_pinhole(self) -> Self:
        """Return this camera without its skew, distortion and pose."""
        return self.model_copy(update={"skew": 0.0, "distortion": (), "pose": None})

    def back_project(self, rows: Array, columns: Array, depth: Array) -> Array:
        """Return the (..., 3) points, in the camera's axes, of pixels with depths in metres.

        x and y are NaN for a pixel with a depth onto which the distortion model maps no ray.
        """
        if self.is_pinhole:
            x = (columns - self.cx) * depth / self.fx
            y = (rows - self.cy) * depth / self.fy
        else:
            rays = self._compute_rays(rows, columns)
            x, y = (np.where(depth == 0, 0, rays[..., axis] * depth) for axis in range(2))
        return np.stack([x, y, depth], axis=-1, dtype=np.float32)

    def project(self, points: Array) -> Array:
        """Return the (n, 2) columns and rows of (n, 3) points in the camera's axes.

        Both are NaN for a point behind the camera or outside the distortion model's domain.
        """
        coordinates = points[:, :2] / np.where(points[:, 2:] > 0, points[:, 2:], np.nan)
        return self._project_rays(coordinates)

    def get_rays(self) -> Array:
        """Return the read-only (height, width, 2) x and y of every pixel at a depth of 1."""
        return _compute_ray_grid(self)

    def get_pixel_distortion(self) -> Callable[[Array], Array] | None:
        """Return the map from (n, 2) pixels of `matrix` to distorted pixels, or None if unused."""
        return self._distort_pixels if self.is_distorted else None

    def _distort_pixels(self, pixels: Array) -> Array:
        return self._project_rays(self._normalize_pixels(pixels[:, 1], pixels[:, 0]))

    def _project_rays(self, coordinates: Array) -> Array:
        if self.is_distorted:
            distortion = create_distortion(self.distortion_model, self.distortion)
            coordinates = distortion.distort(coordinates)
        x, y = coordinates.T
        return np.column_stack([x * self.fx + y * self.skew + self.cx, y * self.fy + self.cy])

    def _normalize_pixels(self, rows: Array, columns: Array) -> Array:
        y = (np.asarray(rows, float) - self.cy) / self.fy
        x = (columns - self.cx - self.skew * y) / self.fx
        return np.stack(np.broadcast_arrays(x, y), axis=-1)

    def _compute_rays(self, rows: Array, columns: Array) -> Array:
        coordinates = self._normalize_pixels(rows, columns)
        if not self.is_distorted:
            return coordinates
        distortion = create_distortion(self.distortion_model, self.distortion)
        return distortion.undistort(coordinates.reshape(-1, 2)).reshape(coordinates.shape)


@functools.lru_cache(maxsize=4)
def _compute_ray_grid(camera: Camera) -> Array:
    rays = camera._compute_rays(np.arange(camera.height)[:, None], np.arange(camera.width))
    rays = rays.astype(np.float32)
    rays.flags.writeable = False
    return rays


def resolve_camera(
    camera: Any,
    image_shape: tuple[int, ...],
    *,
    frame: int | None = None,
    rectified: bool | None = None,
) -> Camera:
    """Return the `Camera` of one image.

    Args:
        camera: A `Camera`, its name, the path of a camera file, or a `CameraInfo` message.
        image_shape: The image's (height, width).
        frame: The image's number in a BOP scene.
        rectified: Whether the image's name marks it as rectified, or None if it is unspecified.

    Raises:
        WrongSettingError: `camera` is none of these.
    """
    if isinstance(camera, Camera):
        return camera
    if isinstance(camera, Path | str):
        return Camera.load(camera, frame, rectified=rectified, image_shape=image_shape)
    if is_camera_info(camera):
        calibration = read_camera_info(camera)
        return Camera.from_calibration(calibration, rectified=rectified, image_shape=image_shape)
    raise WrongSettingError(
        f"camera is a {type(camera).__name__}; expected a Camera, a file or a CameraInfo message"
    )
