"""A captured frame of a simulation: the sensor's images, and their ground truth."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from orec_sim.clouds.geometry.boxes import compute_bounding_box
from orec_sim.clouds.geometry.camera import Camera
from orec_sim.clouds.geometry.transforms import invert_pose, transform_points
from orec_sim.contracts import Array, View
from orec_sim.contracts.detection import Frame
from orec_sim.contracts.views import Picture
from orec_sim.errors import OrecError
from orec_sim.utils.jit import kernel

from .rendering.buffers import RenderBuffers, compute_bounding_window, compute_unprojection
from .rendering.rasterizer import render_body_depth
from .sensors.color_camera import simulate_color
from .sensors.depth_camera import DepthReadings, simulate_depth, simulate_infrared
from .sensors.noise import NoiseParameters
from .simulation.bodies import Body, SceneObject


@dataclass(frozen=True, eq=False, repr=False)
class SimulatedFrame:
    """The result of `Simulator.capture`. Each image is computed on first access.

    Poses are (4, 4) transforms to the world frame, and all lengths are in metres. A method that
    takes an object also accepts its id, and raises `OrecError` if it is not in `objects`.
    """

    camera: Camera
    camera_pose: Array  #: x points right in the image, y down, and z forward
    objects: Sequence[SceneObject]
    poses: Mapping[int, Array]  #: by object id, at the time of capture
    link_poses: Mapping[str, Array]  #: of the robot that captured it, by link name
    _source: RenderBuffers | Callable[[], RenderBuffers]  #: the latter is called on first use
    _robot_indices: range  #: in `_buffers.body_index`, where the objects come first
    _noise_parameters: NoiseParameters
    _noise_seed: int | None
    _is_cropped: bool  #: to one object, whose view is likely all that is needed

    def __repr__(self) -> str:
        names = ", ".join(scene_object.instance for scene_object in self.visible()) or "no object"
        return f"<{self.camera.width} x {self.camera.height} frame of {names}>"

    @functools.cached_property
    def color(self) -> Array:
        """The (H, W, 3) uint8 RGB image."""
        return simulate_color(self._buffers, self.camera, self._noise_parameters, self._noise_seed)

    @property
    def depth(self) -> Array:
        """The (H, W) float32 depth in metres along the optical axis, with 0 at invalid pixels."""
        return self._readings.depth

    @functools.cached_property
    def infrared(self) -> Array:
        """The (H, W) float32 infrared image, from 0 to 1."""
        return simulate_infrared(self._buffers, self.camera, self._noise_seed)

    @functools.cached_property
    def mask(self) -> Array:
        """The (H, W) int32 id of the object at each pixel, with 0 where there is none."""
        return _label_pixels(self._buffers.body_index, np.array(list(self.poses), np.int32))

    @property
    def robot_mask(self) -> Array:
        """The (H, W) bool mask of the pixels that show any robot."""
        body_index = self._buffers.body_index
        return (body_index >= self._robot_indices.start) & (body_index < self._robot_indices.stop)

    @property
    def images(self) -> Frame:
        """The sensor's images without ground truth, as a detector may receive them."""
        return Frame(color=self.color, depth=self.depth, camera=self.camera, infrared=self.infrared)

    @functools.cached_property
    def cloud(self) -> View:
        """The coloured point cloud of all pixels with a valid depth, in the world frame."""
        camera = self.camera
        source_image = Picture(
            projection=camera.matrix @ invert_pose(self.camera_pose)[:3],
            shape=(camera.height, camera.width),
            color=self.color,
            distort=camera.get_pixel_distortion(),
        )
        view = View(*self.points_at(self.depth > 0), self.camera_pose, picture=source_image)
        return view.copy_as("frame")

    def view(self, thing: SceneObject | int) -> View:
        """Return the points of one object. With noise, they extend slightly beyond its mask."""
        scene_object = self._resolve_object(thing)
        pixels = self._readings.body_index == self.objects.index(scene_object)
        return View(
            *self.points_at(pixels),
            self.camera_pose,
            name=scene_object.instance,
            instance=scene_object.instance,
            object_pose=self.poses[scene_object.id],
            mesh=scene_object.model.file,
            up=np.array([0.0, 0.0, 1.0]),
        )

    @property
    def views(self) -> dict[SceneObject, View]:
        """The view of each object that has at least one point."""
        views = {scene_object: self.view(scene_object) for scene_object in self.visible()}
        return {scene_object: view for scene_object, view in views.items() if len(view.points)}

    def visible(self) -> list[SceneObject]:
        """Return the objects that cover at least one pixel."""
        body_index = self._buffers.body_index
        pixel_counts = np.bincount(body_index[body_index >= 0], minlength=len(self.objects))
        return [item for item, count in zip(self.objects, pixel_counts, strict=False) if count]

    def box(self, thing: SceneObject | int) -> Array | None:
        """Return (left, top, right, bottom) of an object's pixels, or None if it has none."""
        pixels = self.mask == self._resolve_object(thing).id
        return compute_bounding_box(pixels) if pixels.any() else None

    def silhouette(self, thing: SceneObject | int) -> Array:
        """Return the (H, W) bool mask of an object, including its occluded pixels."""
        return self._render_silhouette(self._get_body(thing), self.camera)

    def find_truncated_pixels(self, scene_object: SceneObject | int) -> Array:
        """Find the pixels of an object's silhouette that lie outside the image.

        Returns:
            (N, 2) columns and rows, which may be negative. As in the BOP toolkit, the image is
            extended by its own width and height on each side.
        """
        body = self._get_body(scene_object)
        size = np.array([self.camera.width, self.camera.height])
        canvas = self.camera.cropped(*(-size).tolist(), *(3 * size).tolist())
        pose = invert_pose(self.camera_pose) @ body.pose
        window = compute_bounding_window(body.model.box_corners, pose, canvas, pixel_margin=1)
        if window is None:
            return np.empty((0, 2), int)
        origin = (window.left, window.top) - size
        if (origin >= 0).all() and (origin + np.array([window.width, window.height]) <= size).all():
            return np.empty((0, 2), int)
        silhouette = self._render_silhouette(body, canvas.cropped(*window))
        pixels = np.argwhere(silhouette)[:, ::-1] + origin
        return pixels[((pixels < 0) | (pixels >= size)).any(axis=1)]

    def visible_share(self, thing: SceneObject | int) -> float:
        """Return the fraction of an object's silhouette that is not occluded."""
        body_index = self._buffers.body_index
        index = self.objects.index(self._resolve_object(thing))
        visible_count = int(np.count_nonzero(body_index == index))
        if visible_count == np.count_nonzero(body_index >= 0):  # There is no occluder.
            return float(visible_count > 0)
        return visible_count / max(int(np.count_nonzero(self.silhouette(thing))), visible_count, 1)

    def points_at(self, pixels: Array) -> tuple[Array, Array]:
        """Back-project the pixels of the (H, W) bool mask `pixels` that have a valid depth.

        Returns:
            The (N, 3) float32 points in the world frame, and their (N, 3) uint8 colours.
        """
        camera = self.camera
        pixels = np.logical_and(pixels, self.depth > 0, order="C")
        unprojection = compute_unprojection(self.camera_pose, camera)
        color = self._shade_pixels(pixels)
        points, colors = _collect_points(pixels, self.depth, color, unprojection)
        if not camera.is_pinhole:
            rows, columns = np.nonzero(pixels)
            points = camera.back_project(rows, columns, self.depth[pixels])
            points = transform_points(self.camera_pose.astype(np.float32), points)
        return points, colors

    @functools.cached_property
    def _buffers(self) -> RenderBuffers:
        return self._source() if callable(self._source) else self._source

    @functools.cached_property
    def _readings(self) -> DepthReadings:
        return simulate_depth(self._buffers, self.camera, self._noise_parameters, self._noise_seed)

    def _shade_pixels(self, pixels: Array) -> Array:
        """Return `color`, or for a cropped frame an image that equals it at the mask `pixels`."""
        if not self._is_cropped or "color" in vars(self):
            return self.color
        parameters = self._noise_parameters
        return simulate_color(self._buffers, self.camera, parameters, self._noise_seed, pixels)

    def _render_silhouette(self, body: Body, camera: Camera) -> Array:
        return np.isfinite(render_body_depth(body, self.camera_pose, camera))

    def _get_body(self, object_or_id: SceneObject | int) -> Body:
        scene_object = self._resolve_object(object_or_id)
        return Body(model=scene_object.model, pose=self.poses[scene_object.id])

    def _resolve_object(self, object_or_id: SceneObject | int) -> SceneObject:
        for scene_object in self.objects:
            if object_or_id is scene_object or object_or_id == scene_object.id:
                return scene_object
        raise OrecError(
            f"{object_or_id!r} is not in this frame, whose objects are {list(self.objects)}"
        )


@kernel
def _label_pixels(body_index: Array, ids: Array) -> Array:
    """Return the entry of `ids` for each pixel's index, and 0 where there is none."""
    mask = np.zeros(body_index.shape, np.int32)
    for row in range(len(mask)):
        for column in range(mask.shape[1]):
            index = np.uint32(body_index[row, column])
            if index < len(ids):
                mask[row, column] = ids[index]
    return mask


@kernel
def _collect_points(
    pixels: Array, depth: Array, color: Array, unprojection: Array
) -> tuple[Array, Array]:
    """Return the world points and the colours of the mask `pixels`, for a pinhole camera."""
    height, width = pixels.shape
    count = 0
    for row in range(height):
        for column in range(width):
            count += pixels[row, column]
    points = np.empty((count, 3), np.float32)
    colors = np.empty((count, 3), np.uint8)
    index = np.uint64(0)
    for row in range(height):
        for column in range(width):
            if pixels[row, column]:
                for i in range(3):
                    ray = unprojection[i, 0] * np.float32(column) + unprojection[i, 2]
                    ray += unprojection[i, 1] * np.float32(row)
                    points[index, i] = unprojection[i, 3] + depth[row, column] * ray
                    colors[index, i] = color[row, column, i]
                index += np.uint64(1)
    return points, colors
