"""From drawables and lights to a frame's buffers, for any renderer and any lens."""

import functools
from collections.abc import Sequence

import numpy as np

from orec_sim.clouds.geometry.camera import Camera
from orec_sim.contracts import Array
from orec_sim.utils.jit import kernel

from .buffers import (
    BACKGROUND_INDEX,
    Drawable,
    PixelWindow,
    RenderBuffers,
    ShadedImage,
    VisibilityBuffers,
    compute_unprojection,
)
from .lights import Lighting
from .pinhole import CoveringCamera, create_covering_camera
from .rasterizer import Rasterizer
from .renderer import Renderer
from .shading import create_shadow_images, shade_surfaces
from .shadows import ShadowMap, apply_shadow_map, create_shadow_maps
from .surfaces import sample_surfaces

_MAX_SHADOW_DEPTH = 200.0  # metres from the camera
_METERING_ROW_STRIDE = 16
_MIN_METERED_LEVEL = 100  # the mean 8-bit level to which a dark image is raised
_MAX_METERED_GAIN = 1.7  # on 8-bit levels
_MIN_HIGHLIGHT_LEVEL = 246
_DROPOUT_PER_TRANSPARENCY = 0.95
_SHINY_BLACK_DROPOUT = 0.85
_SHINY_ROUGHNESS = (0.15, 0.4)  # at which a surface is fully shiny, and not at all
_BLACK_LEVELS = (30, 70)  # of the brightest channel, likewise


def render_scene(
    renderer: Renderer,
    drawables: Sequence[Drawable],
    lighting: Lighting,
    camera_pose: Array,
    camera: Camera,
) -> RenderBuffers:
    """Determine what is visible, and prepare to shade it.

    Args:
        renderer: Determines what is visible.
        drawables: The bodies and the parts of the room.
        lighting: The lights, with an exposure.
        camera_pose: (4, 4) transform from the optical frame to the world frame.
        camera: The intrinsics and the image size.
    """
    if camera.is_pinhole:
        visibility = renderer.compute_visibility(drawables, camera_pose, camera)
        return RenderBuffers(
            depth=visibility.depth,
            body_index=visibility.body_index,
            shade=_Shader(visibility, drawables, lighting, camera_pose, camera),
            dropout=_compute_dropout(visibility),
        )
    covering = create_covering_camera(camera)
    pinhole = render_scene(renderer, drawables, lighting, camera_pose, covering.camera)
    return RenderBuffers(
        depth=covering.resample(pinhole.depth, np.inf),
        body_index=covering.resample(pinhole.body_index, BACKGROUND_INDEX),
        shade=functools.partial(_shade_distorted, pinhole, covering),
        dropout=None if pinhole.dropout is None else covering.resample(pinhole.dropout, 0),
    )


class _Shader:
    """Compute the colours of a frame on demand. A pixel's colour is the same in any spans."""

    def __init__(
        self,
        visibility: VisibilityBuffers,
        drawables: Sequence[Drawable],
        lighting: Lighting,
        camera_pose: Array,
        camera: Camera,
    ) -> None:
        self._visibility = visibility
        self._drawables = drawables
        self._lighting = lighting
        self._camera_pose = camera_pose
        self._camera = camera
        self._unprojection = compute_unprojection(camera_pose, camera)
        self._full_image: ShadedImage | None = None

    def __call__(self, spans: Array | None) -> ShadedImage:
        if self._lighting.meters_image:
            self._meter_image()
        if self._full_image:
            return self._full_image
        if spans is not None:
            return self._shade(spans)
        self._full_image = self._shade(self._create_full_spans())
        return self._full_image

    @functools.cached_property
    def shadow_maps(self) -> list[list[ShadowMap]]:
        """The shadow maps of each light."""
        far = min(float(self._visibility.depth.max()), _MAX_SHADOW_DEPTH)
        frustum = _compute_frustum(self._unprojection, self._camera.height, self._camera.width, far)
        lights = self._lighting.lights
        return [create_shadow_maps(light, self._drawables, frustum) for light in lights]

    def _meter_image(self) -> None:
        """Shade a few rows, and raise the exposure if they are dark."""
        self._lighting = self._lighting._replace(meters_image=False)
        spans = np.zeros((self._camera.height, 2), np.int64)
        spans[::_METERING_ROW_STRIDE, 1] = self._camera.width
        level = self._shade(spans).color[::_METERING_ROW_STRIDE].mean()
        gain = np.clip(_MIN_METERED_LEVEL / max(level, 1), 1, _MAX_METERED_GAIN) ** 2
        assert self._lighting.exposure is not None
        self._lighting = self._lighting._replace(exposure=gain * self._lighting.exposure)

    def _create_full_spans(self) -> Array:
        return np.tile(np.array([0, self._camera.width]), (self._camera.height, 1))

    def _shade(self, spans: Array) -> ShadedImage:
        visibility = self._visibility
        unprojection = self._unprojection
        surfaces = visibility.surfaces or sample_surfaces(visibility, unprojection, spans)
        shadows = create_shadow_images(self._lighting, visibility.depth.shape)
        for shadow_maps, shadow in zip(self.shadow_maps, shadows, strict=False):
            for shadow_map in shadow_maps:
                apply_shadow_map(
                    shadow_map, visibility, surfaces.normal, unprojection, spans, shadow
                )
        color = shade_surfaces(
            surfaces, visibility.depth, shadows, self._lighting, unprojection, spans
        )
        image = ShadedImage(color=color, packed_albedo=surfaces.albedo)
        for drawable, window in visibility.windows:
            if drawable.model.has_transparency:
                self._blend_transmitted_light(image, drawable, window)
        return image

    def _blend_transmitted_light(
        self, image: ShadedImage, drawable: Drawable, window: PixelWindow
    ) -> None:
        """Show the opaque surfaces behind the transparent faces of `drawable`, in place."""
        transparencies = [submesh.finish.transparency for submesh in drawable.model.submeshes]
        transparency = _look_up_submesh_values(self._visibility, drawable, window, transparencies)
        if not transparency.any():
            return
        opaque_drawables = [
            other._replace(model=model)
            for other in self._drawables
            if (model := other.model.opaque_part if other.model.has_transparency else other.model)
        ]
        camera = self._camera.cropped(*window)
        visibility = Rasterizer().compute_visibility(opaque_drawables, self._camera_pose, camera)
        shader = _Shader(visibility, opaque_drawables, self._lighting, self._camera_pose, camera)
        shader.shadow_maps = self.shadow_maps
        _blend_colors(*image, shader(None).color, transparency, window.left, window.top)


@kernel
def _compute_frustum(unprojection: Array, height: int, width: int, far: float) -> Array:
    """Return the (8, 3) corners of a camera's view up to the depth `far`, in the world frame."""
    corners = np.empty((8, 3))
    for corner in range(8):
        column = width if corner & 1 else -1
        row = height if corner & 2 else -1
        z = far if corner & 4 else 0.0
        for axis in range(3):
            ray = unprojection[axis, 0] * column + unprojection[axis, 1] * row
            corners[corner, axis] = (ray + unprojection[axis, 2]) * z + unprojection[axis, 3]
    return corners


@kernel
def _blend_colors(
    color: Array, albedo: Array, background: Array, transparency: Array, left: int, top: int
) -> None:
    """Mix a window's `background`, tinted by the packed `albedo`, into the whole image `color`."""
    for row in range(len(transparency)):
        for column in range(transparency.shape[1]):
            if not transparency[row, column]:
                continue
            y = top + row
            x = left + column
            # A highlight hides what is behind it.
            level = min(color[y, x, 0], color[y, x, 1], color[y, x, 2])
            visibility = min((255 - level) / (255 - _MIN_HIGHLIGHT_LEVEL), 1)
            weight = transparency[row, column] * visibility
            for channel in range(3):
                tint = (albedo[y, x] >> 8 * channel & 255) / 255
                front = float(color[y, x, channel])
                transmitted = background[row, column, channel] * tint
                color[y, x, channel] = front + weight * (transmitted - front)


def _compute_dropout(visibility: VisibilityBuffers) -> Array | None:
    """Compute how likely glass and shiny black are to send no light back to a depth camera."""
    dropout = None
    for drawable, window in visibility.windows:
        probabilities = _compute_dropout_probabilities(drawable)
        if any(probabilities):
            dropout = np.zeros(visibility.depth.shape, np.float32) if dropout is None else dropout
            values = _look_up_submesh_values(visibility, drawable, window, probabilities)
            dropout[window.slices] += values
    return dropout


def _compute_dropout_probabilities(drawable: Drawable) -> list[float]:
    """Return the probability for each submesh of `drawable`, or nothing if all are 0."""
    model = drawable.model
    if model.min_roughness >= _SHINY_ROUGHNESS[1] and not model.has_transparency:
        return []
    probabilities = []
    for submesh, brightness in zip(model.submeshes, model.brightnesses, strict=True):
        probability = _DROPOUT_PER_TRANSPARENCY * submesh.finish.transparency
        if shine := _compute_ramp(submesh.finish.roughness, *_SHINY_ROUGHNESS):
            level = brightness * max(drawable.tint)
            darkness = _compute_ramp(level, *_BLACK_LEVELS)
            probability = max(probability, _SHINY_BLACK_DROPOUT * shine * darkness)
        probabilities.append(probability)
    return probabilities


def _compute_ramp(value: float, low: float, high: float) -> float:
    """Fall linearly from 1 at `low` to 0 at `high`."""
    return min(max((high - value) / (high - low), 0), 1)


def _look_up_submesh_values(
    visibility: VisibilityBuffers, drawable: Drawable, window: PixelWindow, values: Sequence[float]
) -> Array:
    """Return, for `window`, the value of each pixel's submesh, or 0 outside `drawable`."""
    submesh_indices = drawable.model.texture_table.submesh_indices
    is_visible = visibility.body_index[window.slices] == drawable.index
    image = np.zeros(is_visible.shape, np.float32)
    faces = visibility.face_index[window.slices][is_visible]
    image[is_visible] = np.array(values, np.float32).take(submesh_indices).take(faces)
    return image


def _shade_distorted(
    pinhole: RenderBuffers, covering: CoveringCamera, _spans: Array | None
) -> ShadedImage:
    return ShadedImage(*(covering.resample(image, 0) for image in pinhole.shade(None)))
