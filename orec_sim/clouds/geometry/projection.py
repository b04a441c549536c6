"""Project a cloud into its source image, to compute and draw the boxes of its objects."""

from collections.abc import Sequence

import numpy as np

from orec_sim.clouds.geometry.cloud_statistics import subsample_points
from orec_sim.clouds.geometry.transforms import invert_pose, look_at
from orec_sim.contracts import Array, View
from orec_sim.contracts.views import Picture

MAX_PIXELS = 50_000_000
_MIN_FIT_POINTS = 12
_MAX_FIT_POINTS = 300
# The virtual camera of a cloud that has no source image.
_VIRTUAL_INTRINSICS = np.array([[525, 0, 319.5], [0, 525, 239.5], [0, 0, 1]])
_VIRTUAL_SHAPE = (480, 640)
_VIRTUAL_OFFSET = np.array([0, -0.6, 0.5])  # metres from a cloud that its sensor does not face
_MIN_FACING_COSINE = 0.85
_MIN_FACING_DEPTH = 0.1  # metres
# Grey levels of a cloud without colours.
_NEAR_SHADE = 230
_FAR_SHADE = 50
_BACKGROUND_SHADE = 25


def check_pixel_count(width: int, height: int) -> None:
    """Raise ValueError if an image of this size exceeds `MAX_PIXELS`."""
    if width * height > MAX_PIXELS:
        raise ValueError(
            f"an image of {width}x{height} has more than the limit of 50 million pixels"
        )


def fit_source_image(points: Array, colors: Array | None, shape: tuple[int, int]) -> Picture | None:
    """Estimate the projection of an organised cloud by the direct linear transform.

    Args:
        points: (H * W, 3) in row-major pixel order, invalid ones included.
        colors: (H * W, 3) uint8, or None.
        shape: (H, W).

    Returns:
        The source image, or None if the valid points are too few or coincide.
    """
    pixel_indices = subsample_points(np.arange(len(points)), 4 * _MAX_FIT_POINTS)
    samples = points[pixel_indices].astype(float)
    magnitudes = np.abs(samples).sum(axis=1)
    is_valid = (magnitudes > 0) & (magnitudes < 1e18)
    pixel_indices = pixel_indices[is_valid][:_MAX_FIT_POINTS]
    samples = samples[is_valid][:_MAX_FIT_POINTS]
    if len(samples) < _MIN_FIT_POINTS:
        return None
    spread = samples.std(axis=0).max()
    if not spread > 0:
        return None
    normalization = np.diag([1 / spread] * 3 + [1.0])
    normalization[:3, 3] = -samples.mean(axis=0) / spread
    homogeneous = np.column_stack([samples, np.ones(len(samples))]) @ normalization.T
    zeros = np.zeros((len(samples), 4))
    rows, columns = (values[:, None] / max(shape) for values in np.divmod(pixel_indices, shape[1]))
    equations = np.block(
        [[homogeneous, zeros, -columns * homogeneous], [zeros, homogeneous, -rows * homogeneous]]
    )
    solution = np.linalg.eigh(equations.T @ equations).eigenvectors[:, 0].reshape(3, 4)
    return Picture(
        projection=np.diag([max(shape), max(shape), 1]) @ solution @ normalization,
        shape=shape,
        color=None if colors is None else colors.reshape(*shape, 3),
    )


def project_to_pixels(view: View, source_image: Picture) -> Array:
    """Return the (2, n) integer columns and rows of the points of `view` in `source_image`."""
    projection = source_image.projection.astype(np.float32)
    homogeneous = projection[:, :3] @ view.points.T + projection[:, 3:]
    pixels = homogeneous[:2] / homogeneous[2]
    if source_image.distort:
        pixels = source_image.distort(pixels.T).T
    return np.nan_to_num(np.rint(pixels)).clip(-1, 1 << 20).astype(int)


def compute_pixel_box(view: View, source_image: Picture) -> Array:
    """Return the (left, top, right, bottom) box of `view`, clipped to `source_image`."""
    pixels = project_to_pixels(view, source_image)
    return np.r_[pixels.min(axis=1), pixels.max(axis=1) + 1].clip(0, source_image.shape[::-1] * 2)


def get_source_image(frame: View) -> Picture:
    """Return the source image of `frame` or, if it has none, the image of a virtual camera."""
    if frame.picture:
        return frame.picture
    center = np.median(subsample_points(frame.points, 1000), axis=0)
    pose = frame.sensor_pose
    offset = center - pose[:3, 3]
    depth = offset @ pose[:3, 2]
    is_facing = depth > _MIN_FACING_COSINE * np.linalg.norm(offset) and depth > _MIN_FACING_DEPTH
    if not is_facing:
        pose = look_at(center + _VIRTUAL_OFFSET, center)
    projection = _VIRTUAL_INTRINSICS @ invert_pose(pose)[:3]
    return Picture(projection=projection, shape=_VIRTUAL_SHAPE, color=None)


def draw_labelled_objects(frame: View, objects: Sequence[tuple[View, str, bool]]) -> Array:
    """Draw a box and a caption for each object on the image of `frame`.

    Args:
        frame: The whole cloud. If it has no colour image, its points are drawn instead.
        objects: Each object's view, its caption, and whether its box is blue rather than orange.

    Returns:
        (H, W, 3) uint8.
    """
    from PIL import Image, ImageDraw

    from orec_sim.utils.fonts import draw_text, measure_text

    source_image = None if frame.image is not None else get_source_image(frame)
    background = source_image.color if source_image else frame.image
    if source_image and background is None:
        background = _draw_points(frame, source_image)
    image = Image.fromarray(np.asarray(background))
    canvas = ImageDraw.Draw(image)
    for view, caption, is_blue in objects:
        whole_box = [0, 0, image.width - 1, image.height - 1]
        box = compute_pixel_box(view, source_image).tolist() if source_image else whole_box
        color = "#0050ff" if is_blue else "#e06000"
        canvas.rectangle(box, outline=color, width=3)
        left = min(box[0], image.width - measure_text(caption, size=14, bold=True) - 2)
        position = (max(left, 0), max(box[1] - 18, 0))
        draw_text(image, position, caption, color="white", size=14, bold=True, outline=color)
    return np.asarray(image)


def _draw_points(view: View, source_image: Picture) -> Array:
    """Draw each point as 2 × 2 pixels in its colour, or else in a grey that darkens with range."""
    ranges = np.linalg.norm(view.points - view.sensor_pose[:3, 3], axis=1)
    shades = np.interp(ranges, np.quantile(ranges, [0.02, 0.98]), [_NEAR_SHADE, _FAR_SHADE])
    colors = shades[:, None] if view.colors is None else view.colors
    far_to_near = np.argsort(-ranges)
    height, width = source_image.shape
    # The padding receives the points that lie outside the image.
    padded = np.full((height + 3, width + 3, 3), _BACKGROUND_SHADE, np.uint8)
    columns, rows = (
        project_to_pixels(view, source_image)[:, far_to_near].clip(-1, [[width], [height]]) + 1
    )
    for row_offset, column_offset in np.ndindex(2, 2):
        padded[rows + row_offset, columns + column_offset] = colors[far_to_near]
    return np.ascontiguousarray(padded[1:-2, 1:-2])
