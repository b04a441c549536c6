"""Read depth images, with their colour images and masks, and convert them to clouds."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from orec_sim.clouds.geometry.calibration import is_rectified_name
from orec_sim.clouds.geometry.projection import check_pixel_count
from orec_sim.clouds.geometry.transforms import invert_pose, transform_points
from orec_sim.clouds.io.arrays import load_arrays
from orec_sim.clouds.io.image_files import ImageFiles
from orec_sim.clouds.io.tables import RawCloud, to_uint8_colors
from orec_sim.contracts import Array
from orec_sim.contracts.views import Picture
from orec_sim.errors import WrongSettingError
from orec_sim.utils.jit import kernel

if TYPE_CHECKING:
    from orec_sim.clouds.geometry.camera import Camera

# A floating-point image is in metres only if its median is below _MAX_METRIC_DEPTH, and dividing
# the median by `depth_scale` would give less than _MIN_SCALED_DEPTH. Both are in metres.
_MAX_METRIC_DEPTH = 30
_MIN_SCALED_DEPTH = 0.1
_SATURATED_DEPTH = 65535  # marks a missing reading, even after conversion to another dtype


def read_images(files: ImageFiles, camera: Any) -> RawCloud:
    """Read a depth image, its colour image and its mask as a cloud.

    Args:
        files: The images.
        camera: What `resolve_camera` accepts. If None, the camera file beside the images is used.
    """
    from orec_sim.clouds.geometry.camera import Camera

    depth = read_pixels(files.depth)
    crop_offset = _read_crop_offset(files) if files.is_crop else None
    if camera or files.camera:
        camera = resolve_file_camera(camera or files.camera, files.depth, depth.shape)
    elif crop_offset:
        camera = Camera(cx=319, cy=239)  # Washington's principal point (320, 240) is 1-based
    color = read_pixels(files.color) if files.color else None
    mask = read_mask(files.mask) if files.mask else None
    for file, image in ((files.color, color), (files.mask, mask)):
        if file and image is not None and image.shape[:2] != depth.shape[:2]:
            raise ValueError(
                f"{file.name} is not the size of the depth image: its shape is {image.shape[:2]}; "
                f"expected {depth.shape[:2]}"
            )
    return cloud_from_depth(depth, camera, color, mask, crop_offset)


def resolve_file_camera(camera: Any, path: Path, image_shape: tuple[int, ...]) -> Camera:
    """Return the `Camera` of a depth image, whose name may hold a frame number or `rect`."""
    from orec_sim.clouds.geometry.camera import resolve_camera

    frame = int(path.stem) if path.stem.isdecimal() else None
    # Outside ROS, `raw` usually means that the depth is unfiltered, so only `rect` counts.
    rectified = is_rectified_name(f"{path.absolute().parent.name}/{path.stem}") or None
    return resolve_camera(camera, image_shape, frame=frame, rectified=rectified)


def cloud_from_depth(
    depth: Array,
    camera: Camera | None,
    color: Array | None = None,
    mask: Array | None = None,
    crop_offset: tuple[int, int] | None = None,
) -> RawCloud:
    """Back-project the valid pixels of a depth image.

    Args:
        depth: (H, W) or (H, W, 1), as `depth_to_metres` accepts it.
        camera: The camera of the depth image.
        color: (H, W) or (H, W, channels). Without `mask`, its alpha channel is the mask.
        mask: (H, W) or (H, W, channels), which marks the pixels of the object.
        crop_offset: For a crop, its (left, top) in the camera's full image.

    Raises:
        ValueError: The images differ in size, or are too large.
        WrongSettingError: `depth` is not a depth image, or `camera` is None or does not fit it.
    """
    depth = depth[..., 0] if depth.shape[2:] == (1,) else depth
    if depth.ndim != 2 or depth.dtype.itemsize < 2:
        raise WrongSettingError(
            f"it is a {depth.dtype} image of shape {depth.shape}, not a depth image, which has one "
            "channel of 16 bits or of floats. Put its depth image beside it, named as in "
            "01_depth.png. For a colour image alone, give no `camera`"
        )
    if camera is None:
        raise WrongSettingError(
            "a depth image needs the camera's intrinsics: set `camera` to a file"
        )
    height, width = depth.shape
    check_pixel_count(width, height)
    if crop_offset is None:
        camera.require_size(depth.shape)
    for name, image in (("colour image", color), ("mask", mask)):
        if image is not None and image.shape[:2] != depth.shape:
            raise ValueError(f"its {name} is {image.shape}, but its depth image {depth.shape}")
    if mask is None and color is not None and color.shape[2:] == (4,) and not color[..., 3].all():
        mask = color[..., 3]
    metres = depth_to_metres(depth, camera)
    is_valid = metres > 0
    if mask is not None:
        is_valid &= compute_foreground_mask(mask)
    left, top = crop_offset or (0, 0)
    camera = camera.cropped(left, top, width, height)
    color = None if color is None else np.ascontiguousarray(to_rgb8(color))
    rays = camera.get_rays() if camera.is_distorted else None
    if rays is not None:
        is_valid &= np.isfinite(rays[..., 0])
    points, colors = _back_project_pixels(metres, is_valid, color, camera.matrix, rays)
    pose = camera.pose_matrix
    if camera.pose is not None:
        points = transform_points(pose.astype(np.float32), points)
    source_image = Picture(
        projection=camera.matrix @ invert_pose(pose)[:3],
        shape=(height, width),
        color=color,
        distort=camera.get_pixel_distortion(),
    )
    return RawCloud(
        points=points,
        colors=None if color is None else colors,
        sensor_pose=pose,
        pixel_count=depth.size if mask is None else 0,
        source_image=source_image,
    )


@kernel
def _back_project_pixels(
    depth: Array, mask: Array, color: Array | None, matrix: Array, rays: Array | None
) -> tuple[Array, Array]:
    """Return the points and colours of `mask`. `rays`, if given, replaces the intrinsic matrix."""
    count = np.count_nonzero(mask)
    points = np.empty((count, 3), np.float32)
    colors = np.empty((count, 3), np.uint8)
    inverse_fx = 1 / matrix[0, 0]
    inverse_fy = 1 / matrix[1, 1]
    index = 0
    for row in range(depth.shape[0]):
        center_column = matrix[0, 2] + matrix[0, 1] * (row - matrix[1, 2]) * inverse_fy
        for column in range(depth.shape[1]):
            if mask[row, column]:
                z = depth[row, column]
                points[index, 2] = z
                if rays is None:
                    points[index, 0] = (column - center_column) * z * inverse_fx
                    points[index, 1] = (row - matrix[1, 2]) * z * inverse_fy
                else:
                    points[index, 0] = rays[row, column, 0] * z
                    points[index, 1] = rays[row, column, 1] * z
                if color is not None:
                    for channel in range(3):
                        colors[index, channel] = color[row, column, channel]
                index += 1
    return points, colors


def depth_to_metres(depth: Array, camera: Camera) -> Array:
    """Convert a depth image to metres.

    Args:
        depth: (H, W) in units of `camera.depth_scale`, or floats that are already in metres.
        camera: Gives the unit and the range of valid depths.

    Returns:
        (H, W) floats. Pixels that are out of range, 0, NaN or saturated become 0.

    Raises:
        WrongSettingError: Every reading is out of range.
    """
    is_float = depth.dtype.kind == "f"
    is_valid = (depth > 0) & (depth < (np.inf if is_float else np.iinfo(depth.dtype).max))
    is_valid &= depth != _SATURATED_DEPTH
    max_metres = min(_MAX_METRIC_DEPTH, _MIN_SCALED_DEPTH * camera.depth_scale)
    is_metric = is_float and is_valid.any() and np.median(depth[is_valid][::7]) < max_metres
    metres = np.where(is_valid, depth, 0) / (1.0 if is_metric else camera.depth_scale)
    near, far = camera.stated_range
    metres[(metres < near) | (metres > far)] = 0
    if is_valid.any() and not metres.any():
        raise WrongSettingError(
            f"no depth is within the camera's near and far, {near:g} to {far:g} m. "
            f"Check its depth_scale, which is {camera.depth_scale:g}"
        )
    return metres


def to_rgb8(image: Array) -> Array:
    """Convert a grey or colour image of any bit depth to (H, W, 3) uint8, and drop its alpha."""
    image = image.reshape(*image.shape[:2], -1)
    image = image[..., :3] if image.shape[2] >= 3 else image[..., :1].repeat(3, axis=2)
    if image.dtype.kind in "iu":
        max_value = int(image.max())
        if 256 <= max_value < 4096:  # 10 or 12 bits, stored in 16
            image = image / (1023 if max_value < 1024 else 4095)
    return to_uint8_colors(image)


def compute_foreground_mask(mask: Array) -> Array:
    """Return the (H, W) bool foreground of a mask image.

    Alpha decides if the image has transparency. Otherwise the background is black or, if no pixel
    is black, the most frequent colour on the border.
    """
    mask = mask.reshape(*mask.shape[:2], -1)
    if mask.shape[2] in (2, 4):
        alpha = mask[..., -1]
        if not alpha.all():
            return alpha > alpha.max() / 2
        mask = mask[..., :-1]
    is_nonzero = (mask != 0).any(axis=2)
    if not is_nonzero.all() or (mask == mask[0, 0]).all():
        return is_nonzero
    border = np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]])
    colors, counts = np.unique(border, axis=0, return_counts=True)
    return (mask != colors[counts.argmax()]).any(axis=2)


def read_mask(path: Path) -> Array:
    """Read a mask image, in a form that `compute_foreground_mask` accepts."""
    if path.suffix.lower() in (".jpg", ".jpeg"):  # lossy compression blurs every edge
        gray = read_pixels(path, "L").astype(float)
        return gray > (gray.min() + gray.max()) / 2 - 0.5
    return read_pixels(path, palette_as_labels=True)


def read_pixels(
    path: Path,
    mode: str | None = None,
    palette_as_labels: bool = False,
    apply_orientation: bool = False,
) -> Array:
    """Read an image or a .npy file as (H, W) or (H, W, channels), at its full bit depth.

    Args:
        path: The file.
        mode: A Pillow mode to convert the image to.
        palette_as_labels: Whether an opaque palette image gives labels instead of colours.
        apply_orientation: Whether to rotate the image as its EXIF orientation specifies.

    Raises:
        ValueError: The file is unreadable or too large.
    """
    from PIL import Image, ImageOps

    if path.suffix.lower() == ".npy":
        return load_arrays(path.read_bytes())["points"]
    try:
        with Image.open(path) as file:
            check_pixel_count(file.width, file.height)
            image: Any = ImageOps.exif_transpose(file) if apply_orientation else file
            if image.mode == "P" and palette_as_labels and not image.has_transparency_data:
                return _convert_palette_to_labels(np.asarray(image), image.getpalette())
            if image.mode in ("P", "PA", "CMYK", "YCbCr"):
                mode = mode or "RGBA"
            return np.asarray(image.convert(mode) if mode else image)
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        reason = getattr(error, "strerror", None) or error
        raise ValueError(f"{path.name} is not a readable image: {reason}") from None


def _convert_palette_to_labels(indices: Array, palette: list[int]) -> Array:
    """Return labels in which 0, the background, occurs only if palette entry 0 is black."""
    return indices if not any(palette[:3]) else indices.astype(np.uint16) + 1


def _read_crop_offset(files: ImageFiles) -> tuple[int, int]:
    """Return the 0-based (left, top) of a Washington crop in its full image."""
    if files.corner is None or files.mask is None:
        missing_suffix = "_loc.txt" if files.corner is None else "_maskcrop.png"
        raise ValueError(f"its {missing_suffix} is missing")
    text = files.corner.read_text(encoding="utf-8-sig", errors="replace")
    match = re.fullmatch(r"\s*(\d+)\s*[,;\s]\s*(\d+)\s*", text)
    if not match:
        raise ValueError(
            f"{files.corner.name} holds {text[:40]!r}; expected the crop's corner as x,y"
        )
    return int(match[1]) - 1, int(match[2]) - 1
