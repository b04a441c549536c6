"""A data set in the format of the BOP benchmark, as one view for each visible object."""

import functools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xxhash

from orec_sim.clouds.geometry.camera import Camera
from orec_sim.clouds.io.depth_images import compute_foreground_mask, read_mask, read_pixels, to_rgb8
from orec_sim.clouds.io.files import wrap_read_errors
from orec_sim.clouds.io.image_files import DEPTH_SUFFIXES, IMAGE_SUFFIXES
from orec_sim.clouds.reading import ViewReader
from orec_sim.contracts import Array, View
from orec_sim.errors import BadView, OrecError
from orec_sim.utils.names import compute_natural_sort_key, format_list_note, normalize_name
from orec_sim.utils.seeds import compute_digest

from ..layout import ViewRecord
from .layout import SensorScene, find_models_directory, read_json, select_scenes

_MIN_VISIBLE_FRACTION = 0.1  # as in BOP's own evaluation
_MIN_PIXEL_COUNT = 30
_SURFACE_TOLERANCE = 0.015  # metres, as when BOP makes its masks
_MAX_POSITION_ERROR = 0.2  # metres from an object's stated position to the mean of its points
_MISSING_DEPTH = 65_535


class _Image(NamedTuple):
    scene: SensorScene
    depth_file: Path
    color_file: Path | None
    camera: Any  # its entry of `scene_camera.json`, which is validated when the image is read


class _Annotation(NamedTuple):
    image: _Image
    gt_id: int  # its index among the objects of its image
    object_id: int
    pose: Array  # from the model's coordinates to the camera's, in metres

    @property
    def mask_file(self) -> Path:
        name = f"{self.image.depth_file.stem}_{self.gt_id:06}.png"
        return self.image.scene.get_path("mask_visib") / name


class BopViews:
    """The views of a BOP data set. Points are in the camera's coordinates, in metres.

    Args:
        root: The data set, or one of its splits or scenes.
        scenes: The result of `find_bop_scenes(root)`.
        reader: Cleans each view. It must have no `scale` or `camera`.
        sensor: Which sensor's images to read, where there are several.

    Attributes:
        records: The views, ordered by category.
        notes: Messages for the user on what was skipped.
        identity: A digest of the views' names and labels, and of the selected cameras.
    """

    def __init__(
        self,
        root: Path,
        scenes: Sequence[SensorScene],
        reader: ViewReader,
        sensor: str | None = None,
    ) -> None:
        if reader.scale or reader.camera:
            raise OrecError(
                f"{root}: a BOP data set states its own cameras and units, so `camera` and "
                "`scale` must not be given"
            )
        self._reader = reader
        self._root = root
        scenes, self.notes = select_scenes(root, scenes, sensor)
        self._models_directory = find_models_directory(scenes[0].directory) or root / "models"
        model_infos = read_json(self._models_directory / "models_info.json", missing_ok=True)
        self._annotations: dict[str, _Annotation] = {}
        self.records: list[ViewRecord] = []
        occluded_names = []
        for scene in scenes:
            directory = scene.directory.relative_to(root)
            subset = scene.subset
            for annotation, is_visible in _read_annotations(scene):
                name = (directory / annotation.mask_file.stem).as_posix()
                if is_visible:
                    self._annotations[name] = annotation
                    category, instance = _get_labels(annotation.object_id, model_infos)
                    self.records.append(
                        ViewRecord(path=name, category=category, instance=instance, subset=subset)
                    )
                else:
                    occluded_names.append(name)
        if not self.records:
            raise OrecError(f"{root}: none of its depth images shows an object of scene_gt.json")
        self.records.sort(key=lambda view: compute_natural_sort_key(view.category))
        self.notes += format_list_note(
            "Left out objects that are almost wholly hidden", occluded_names
        )
        camera_types = sorted({scene.camera_type for scene in scenes} - {""})
        self.identity = compute_digest(
            *(" ".join(map(str, view)) for view in self.records), *camera_types
        )

    def read(self, name: str) -> View:
        """Read the view of this name.

        Raises:
            BadView: One of its files is missing or invalid.
        """
        annotation = self._annotations[name]
        model_file = self._find_model_file(annotation)
        has_mask = annotation.mask_file.parent.is_dir()
        with wrap_read_errors(str(self._root / name)):
            points, colors = _read_points(
                annotation.image, annotation.mask_file if has_mask else None
            )
            if model_file and not has_mask and len(points):
                is_object = _is_on_model(points, model_file, annotation)
                points = points[is_object]
                colors = None if colors is None else colors[is_object]
        view = View(points.astype(np.float32), colors, name=str(self._root / name))
        if not has_mask and not model_file:
            view = self._find_nearest_on_table(view, annotation.pose[:3, 3])
        mesh_name = model_file and model_file.name
        return self._reader.read_object(
            view.copy_as(view.shows, object_pose=annotation.pose, mesh=mesh_name)
        )

    def get_object_pose(self, name: str) -> Array:
        """Return the (4, 4) pose of a view's model in the camera's coordinates, in metres."""
        return self._annotations[name].pose

    def compute_digest(self, name: str) -> str:
        """Return a digest of everything that `read` uses for this view."""
        annotation = self._annotations[name]
        image = annotation.image
        has_mask = annotation.mask_file.is_file()
        segmentation_file = annotation.mask_file if has_mask else self._find_model_file(annotation)
        with wrap_read_errors(str(self._root / name)):
            contents = [
                xxhash.xxh3_128_hexdigest(file.read_bytes()) if file else ""
                for file in (image.depth_file, image.color_file, segmentation_file)
            ]
        return compute_digest(*contents, str(image.camera), str(annotation.pose.tolist()))

    def _find_nearest_on_table(self, frame: View, position: Array) -> View:
        """Segment `frame`, and return the object nearest to the (3,) `position` in metres."""

        def measure_distance(view: View) -> float:
            return float(np.linalg.norm(view.points.mean(axis=0) - position))

        objects = self._reader.read_objects(frame, segmented=False)
        nearest = min(objects, key=measure_distance, default=None)
        if nearest is None or measure_distance(nearest) > _MAX_POSITION_ERROR:
            raise BadView(
                f"{frame.name}: it has neither a mask nor a model, and nothing stands on a table "
                "where scene_gt.json says"
            )
        return nearest

    def _find_model_file(self, annotation: _Annotation) -> Path | None:
        file = self._models_directory / f"obj_{annotation.object_id:06}.ply"
        return file if file.is_file() else None


def _read_points(image: _Image, mask_file: Path | None) -> tuple[Array, Array | None]:
    """Back-project the pixels that have a depth. Returns (n, 3) metres, and (n, 3) colours."""
    matrix, depth_scale = _parse_camera(image)
    depth = read_pixels(image.depth_file)
    if depth.ndim != 2:
        raise ValueError(
            f"{image.depth_file.name} has the shape {depth.shape}, expected one channel"
        )
    color = read_pixels(image.color_file) if image.color_file else None
    mask = compute_foreground_mask(read_mask(mask_file)) if mask_file else None
    for file, pixels in ((image.color_file, color), (mask_file, mask)):
        if file and pixels is not None and pixels.shape[:2] != depth.shape:
            raise ValueError(
                f"{file.parent.name}/{file.name} has the shape {pixels.shape[:2]}, expected that "
                f"of the depth image, {depth.shape}"
            )
    is_valid = (depth > 0) & (depth != _MISSING_DEPTH) & np.isfinite(depth)
    rows, columns = np.nonzero(is_valid if mask is None else is_valid & mask)
    rays = np.column_stack([columns, rows, np.ones_like(rows)]) @ np.linalg.inv(matrix).T
    points = rays * (depth[rows, columns, None].astype(float) * depth_scale / 1000)
    return points, None if color is None else to_rgb8(color)[rows, columns]


def _parse_camera(image: _Image) -> tuple[Array, float]:
    """Return `cam_K` with a last row of (0, 0, 1), and the millimetres per stored depth value."""
    source = (
        f"image {int(image.depth_file.stem)} in {image.scene.get_path('scene_camera').name}.json"
    )
    if not isinstance(image.camera, dict) or "cam_K" not in image.camera:
        raise ValueError(f"there is no cam_K for {source}")
    try:
        matrix = np.array(image.camera["cam_K"], float).reshape(3, 3)
        depth_scale = float(image.camera.get("depth_scale", 1))
    except (TypeError, ValueError) as error:
        raise ValueError(f"invalid cam_K or depth_scale for {source}: {error}") from None
    if not np.isfinite(matrix).all() or matrix[2, :2].any() or not np.linalg.det(matrix):
        raise ValueError(
            f"cam_K for {source} is {matrix.ravel().tolist()}, expected an invertible matrix, "
            "row by row, whose last row is 0, 0, 1"
        )
    if not 0 < depth_scale < np.inf:
        raise ValueError(f"depth_scale for {source} is {depth_scale}, expected a positive number")
    return matrix / matrix[2, 2], depth_scale


def _is_on_model(points: Array, model_file: Path, annotation: _Annotation) -> Array:
    """Return for each point whether its depth is that of the model at the annotated pose."""
    from ...rendering.rasterizer import render_body_depth
    from ...simulation.bodies import Body

    # The renderer's camera has no skew, so it is one of the same resolution that covers the points.
    matrix, _ = _parse_camera(annotation.image)
    focal_lengths = np.linalg.norm(matrix[:2, :2], axis=1)
    projections = points[:, :2] / points[:, 2:] * focal_lengths
    origin = projections.min(axis=0)
    columns, rows = np.rint(projections - origin).astype(int).T
    camera = Camera(fx=focal_lengths[0], fy=focal_lengths[1], cx=-origin[0], cy=-origin[1])
    camera = camera.cropped(0, 0, int(columns.max()) + 1, int(rows.max()) + 1)
    status = model_file.stat()
    model = _load_model(model_file, status.st_size, status.st_mtime_ns)
    body = Body(model=model, pose=annotation.pose)
    depth = render_body_depth(body, np.eye(4), camera)
    return np.abs(points[:, 2] - depth[rows, columns]) < _SURFACE_TOLERANCE


@functools.lru_cache(maxsize=64)
def _load_model(file: Path, _size: int, _mtime_ns: int) -> Any:
    """Load a file that is in millimetres. `_size` and `_mtime_ns` only invalidate the cache."""
    from ...objects.formats.meshes import MeshLoader

    return MeshLoader(scale=0.001, textures=False).load(file)


def _read_annotations(scene: SensorScene) -> Iterator[tuple[_Annotation, bool]]:
    """Yield each object of each image that has depth, and whether enough of it is visible."""
    depth_files = _list_images(scene.get_path("depth"), DEPTH_SUFFIXES)
    color_files = _list_images(scene.get_path("gray"), IMAGE_SUFFIXES)
    color_files |= _list_images(scene.get_path("rgb"), IMAGE_SUFFIXES)
    ground_truth_file = scene.get_path("scene_gt", ".json")
    info_file = scene.get_path("scene_gt_info", ".json")
    ground_truth = read_json(ground_truth_file)
    infos = read_json(info_file, missing_ok=True)
    cameras = read_json(scene.get_path("scene_camera", ".json"), missing_ok=True)
    try:
        cameras_by_id = {int(key): value for key, value in cameras.items() if key.isdecimal()}
        for key in sorted((key for key in ground_truth if int(key) in depth_files), key=int):
            image = _Image(
                scene=scene,
                depth_file=depth_files[int(key)],
                color_file=color_files.get(int(key)),
                camera=cameras_by_id.get(int(key)),
            )
            for index, entry in enumerate(ground_truth[key]):
                pose = np.eye(4)
                pose[:3, :3] = np.reshape(entry["cam_R_m2c"], (3, 3))
                pose[:3, 3] = np.reshape(entry["cam_t_m2c"], 3) / 1000
                annotation = _Annotation(
                    image=image, gt_id=index, object_id=int(entry["obj_id"]), pose=pose
                )
                info = infos[key][index] if key in infos else None
                yield annotation, _is_visible(annotation, info)
    except (LookupError, TypeError, ValueError) as error:
        raise OrecError(
            f"{scene.directory}: its {ground_truth_file.name} or {info_file.name} is not in "
            f"BOP's format ({error!r})"
        ) from None


def _list_images(directory: Path, extensions: Sequence[str]) -> dict[int, Path]:
    return {
        int(file.stem): file
        for file in sorted(directory.glob("*"))
        if file.stem.isdecimal() and file.suffix.lower() in extensions
    }


def _is_visible(annotation: _Annotation, info: dict[str, Any] | None) -> bool:
    if info is not None:
        pixel_count = min(info["px_count_visib"], info.get("px_count_valid", _MIN_PIXEL_COUNT))
        is_large = pixel_count >= _MIN_PIXEL_COUNT
        return bool(is_large and info["visib_fract"] >= _MIN_VISIBLE_FRACTION)
    try:
        return bool(np.count_nonzero(read_mask(annotation.mask_file)) >= _MIN_PIXEL_COUNT)
    except ValueError:  # it has no mask, or one that is reported when its view is read
        return True


def _get_labels(object_id: int, model_infos: dict[str, Any]) -> tuple[str, str]:
    """Return the category and the instance. BOP itself has only object ids."""
    default = f"obj_{object_id:06}"
    info = model_infos.get(str(object_id))
    info = info if isinstance(info, dict) else {}
    return normalize_name(str(info.get("category") or default)), str(
        info.get("instance") or default
    )
