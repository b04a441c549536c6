"""Whole frames as a data set in the format of the BOP benchmark, whose unit is the millimetre."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from orec_sim.clouds.geometry.transforms import invert_pose
from orec_sim.contracts import Array, ViewInfo, ViewKey
from orec_sim.contracts.abilities import AnnotatesFrames
from orec_sim.contracts.annotations import AnnotatedFrame, Annotation
from orec_sim.utils.io.files import write_atomically
from orec_sim.utils.names import compute_natural_sort_key

from .coco import CocoImage, CocoObject, encode_mask, write_coco_files
from .models import MODEL_DIRECTORIES, encode_png, write_models

_MAX_STORED_DEPTH = 65_000  # 65,535 reads as missing
_MIN_TARGET_VISIBILITY = 0.1  # `visib_fract` from which the BOP toolkit evaluates an object
ObjectName = tuple[str, str]  # an object's category and instance


class ObjectTruth(NamedTuple):
    """The ground truth of one object in one frame."""

    name: ObjectName
    pose: Array  # from its mesh's coordinates to the camera's, in metres
    info: dict[str, Any]  # its entry of `scene_gt_info.json`
    run_lengths: Array  # of its visible mask


class EncodedFrame(NamedTuple):
    """One frame, with its images encoded as PNG."""

    split: str
    images: dict[tuple[str, str], bytes]  # by the directory, and the suffix after the image id
    camera: dict[str, Any]
    objects: list[ObjectTruth]
    size: tuple[int, int]  # width and height in pixels


class BopWriter:
    """A `FrameWriter` of one BOP scene per object, from the frames that are aimed at it.

    Each split also gets COCO annotations.

    Args:
        output_directory: The root of the data set.
        views: The views of each category.
        scene: Provides the meshes.
    """

    def __init__(
        self,
        output_directory: Path,
        views: Mapping[str, Sequence[ViewInfo]],
        scene: AnnotatesFrames,
    ) -> None:
        self._output_directory = output_directory
        self._scene = scene
        self._categories = list(views)
        self._ids: dict[ViewKey, tuple[int, int]] = {}  # the scene id and the image id
        scene_ids: dict[Any, int] = {}
        image_counts = Counter[int]()
        for category, category_views in views.items():
            for index, view in enumerate(category_views):
                scene_id = scene_ids.setdefault((category, view.instance), len(scene_ids) + 1)
                self._ids[ViewKey(category, index)] = (scene_id, image_counts[scene_id])
                image_counts[scene_id] += 1
        self._frames: dict[tuple[str, int], dict[int, EncodedFrame]] = {}  # by split and scene id

    @staticmethod
    def encode_frame(annotated: AnnotatedFrame) -> EncodedFrame:
        """Encode the images of a frame, and compute its ground truth."""
        color, depth, *_ = annotated.frame
        camera: Any = annotated.frame.camera
        assert depth is not None
        depth_scale = max(1000 / camera.depth_scale, 1000 * camera.far / _MAX_STORED_DEPTH, 0.01)
        stored_depth = np.rint(depth * np.float32(1000 / depth_scale)).astype(np.uint16)
        images = {("rgb", ""): encode_png(color), ("depth", ""): encode_png(stored_depth)}
        to_camera = invert_pose(annotated.camera_pose)
        truths = []
        for index, annotation in enumerate(annotated.objects):
            for kind, mask in (("mask_visib", annotation.visible), ("mask", annotation.silhouette)):
                images[kind, f"_{index:06}"] = encode_png(mask * np.uint8(255))
            truths.append(
                ObjectTruth(
                    name=(annotation.category, annotation.instance),
                    pose=to_camera @ annotation.pose,
                    info=_compute_visibility(annotation, depth),
                    run_lengths=encode_mask(annotation.visible),
                )
            )
        return EncodedFrame(
            split=annotated.split,
            images=images,
            camera={
                "cam_K": camera.matrix.ravel().tolist(),
                "depth_scale": depth_scale,
                "cam_R_w2c": to_camera[:3, :3].ravel().tolist(),
                "cam_t_w2c": (1000 * to_camera[:3, 3]).tolist(),
            },
            objects=truths,
            size=(camera.width, camera.height),
        )

    def add(self, key: ViewKey, frame: EncodedFrame) -> EncodedFrame:
        """Write the images of a frame, and return the record that `restore` takes."""
        scene_id, image_id = self._ids[key]
        directory = self._get_scene_directory(frame.split, scene_id)
        for (kind, suffix), data in frame.images.items():
            write_atomically(directory / kind / f"{image_id:06}{suffix}.png", data)
        record = frame._replace(images={})
        self._frames.setdefault((frame.split, scene_id), {})[image_id] = record
        return record

    def restore(self, key: ViewKey, record: Any) -> None:
        """Register a frame whose images an interrupted render wrote, from the record of `add`."""
        split, _, camera, objects, size = record
        truths = [
            ObjectTruth(name=tuple(name), pose=pose, info=info, run_lengths=run_lengths)
            for name, pose, info, run_lengths in objects
        ]
        frame = EncodedFrame(
            split=split, images={}, camera=camera, objects=truths, size=tuple(size)
        )
        self.add(key, frame)

    def finish(self) -> list[str]:
        """Write the models, the annotations and the test targets. Returns notes for the user."""
        scenes = {key: dict(sorted(self._frames[key].items())) for key in sorted(self._frames)}
        frames = [frame for scene in scenes.values() for frame in scene.values()]
        names = {truth.name for frame in frames for truth in frame.objects}
        ordered_names = sorted(names, key=lambda name: [*map(compute_natural_sort_key, name)])
        object_ids = {name: object_id for object_id, name in enumerate(ordered_names, 1)}
        centers = self._write_models(object_ids)
        for (split, scene_id), scene in scenes.items():
            _write_scene(self._get_scene_directory(split, scene_id), scene, object_ids, centers)
        _write_json(self._output_directory / "camera.json", _describe_camera(frames[0]))
        coco_images = [
            _create_coco_image(frame, scene_id, image_id, object_ids)
            for (_, scene_id), scene in scenes.items()
            for image_id, frame in scene.items()
        ]
        write_coco_files(self._output_directory, coco_images, self._categories)
        test_scenes = {key[1]: scene for key, scene in scenes.items() if key[0] == "test"}
        if not test_scenes:
            return ["There is no test split. It takes two objects in a category, and two views."]
        _write_test_targets(self._output_directory, test_scenes, object_ids)
        return []

    def _get_scene_directory(self, split: str, scene_id: int) -> Path:
        return self._output_directory / split / f"{scene_id:06}"

    def _write_models(self, object_ids: Mapping[ObjectName, int]) -> dict[ObjectName, Array]:
        """Write the models. Returns their origins: each mesh's bounding box centre, in metres."""
        centers = {}
        infos = {}
        for name, object_id in object_ids.items():
            mesh = self._scene.mesh(*name)
            centers[name] = (mesh.vertices.min(axis=0) + mesh.vertices.max(axis=0)) / 2
            mesh = mesh._replace(vertices=1000 * (mesh.vertices - centers[name]))
            category, instance = name
            labels = {"category": category, "instance": instance, "mesh": mesh.file}
            infos[object_id] = write_models(self._output_directory, object_id, mesh) | labels
        for directory in MODEL_DIRECTORIES:
            _write_json(self._output_directory / directory / "models_info.json", infos)
        return centers


def _write_scene(
    directory: Path,
    frames: Mapping[int, EncodedFrame],
    object_ids: Mapping[ObjectName, int],
    centers: Mapping[ObjectName, Array],
) -> None:
    def describe_pose(truth: ObjectTruth) -> dict[str, Any]:
        rotation = truth.pose[:3, :3]
        translation = 1000 * (rotation @ centers[truth.name] + truth.pose[:3, 3])
        return {
            "cam_R_m2c": rotation.ravel().tolist(),
            "cam_t_m2c": translation.tolist(),
            "obj_id": object_ids[truth.name],
        }

    cameras = {image_id: frame.camera for image_id, frame in frames.items()}
    poses = {image_id: [*map(describe_pose, frame.objects)] for image_id, frame in frames.items()}
    infos = {
        image_id: [truth.info for truth in frame.objects] for image_id, frame in frames.items()
    }
    _write_json(directory / "scene_camera.json", cameras)
    _write_json(directory / "scene_gt.json", poses)
    _write_json(directory / "scene_gt_info.json", infos)


def _create_coco_image(
    frame: EncodedFrame, scene_id: int, image_id: int, object_ids: Mapping[ObjectName, int]
) -> CocoImage:
    objects = [
        CocoObject(
            category=truth.name[0],
            obj_id=object_ids[truth.name],
            run_lengths=truth.run_lengths,
            info=truth.info,
        )
        for truth in frame.objects
    ]
    file_name = f"{frame.split}/{scene_id:06}/rgb/{image_id:06}.png"
    return CocoImage(split=frame.split, file_name=file_name, size=frame.size, objects=objects)


def _write_test_targets(
    root: Path,
    scenes: Mapping[int, Mapping[int, EncodedFrame]],
    object_ids: Mapping[ObjectName, int],
) -> None:
    """Write the targets of 6D localisation (`bop19`) and of 6D detection (`bop24`)."""
    image_targets = []
    object_targets = []
    for scene_id, frames in scenes.items():
        for image_id, frame in frames.items():
            image_targets.append({"im_id": image_id, "scene_id": scene_id})
            instance_counts = Counter(
                object_ids[truth.name]
                for truth in frame.objects
                if truth.info["visib_fract"] >= _MIN_TARGET_VISIBILITY
            )
            object_targets += [
                image_targets[-1] | {"obj_id": object_id, "inst_count": count}
                for object_id, count in sorted(instance_counts.items())
            ]
    for challenge, targets in (("bop19", object_targets), ("bop24", image_targets)):
        write_atomically(root / f"test_targets_{challenge}.json", json.dumps(targets, indent=2))


def _compute_visibility(annotation: Annotation, depth: Array) -> dict[str, Any]:
    """Compute an entry of `scene_gt_info.json`, as the toolkit's `calc_gt_info.py` defines it."""
    silhouette = annotation.silhouette | annotation.visible
    visible_pixels = _list_pixels(annotation.visible)
    all_pixels = np.concatenate([_list_pixels(silhouette), annotation.truncated_pixels])
    is_visible = len(visible_pixels) > 0
    return {
        "bbox_obj": _compute_box(all_pixels) if is_visible else [-1] * 4,
        "bbox_visib": _compute_box(visible_pixels) if is_visible else [-1] * 4,
        "px_count_all": len(all_pixels),
        "px_count_valid": int(np.count_nonzero(depth[silhouette])),
        "px_count_visib": len(visible_pixels),
        "visib_fract": len(visible_pixels) / max(len(all_pixels), 1),
    }


def _list_pixels(mask: Array) -> Array:
    """Return the (n, 2) columns and rows of a mask's pixels."""
    return np.column_stack(np.divmod(np.flatnonzero(mask), mask.shape[1])[::-1])


def _compute_box(pixels: Array) -> list[int]:
    """Return x, y, width and height. In the toolkit, the width is x_max − x_min, without + 1."""
    return [*pixels.min(axis=0).tolist(), *np.ptp(pixels, axis=0).tolist()]


def _describe_camera(frame: EncodedFrame) -> dict[str, Any]:
    fx, _, cx, _, fy, cy, *_ = frame.camera["cam_K"]
    width, height = frame.size
    intrinsics = {"width": width, "height": height, "fx": fx, "fy": fy, "cx": cx, "cy": cy}
    return intrinsics | {"depth_scale": frame.camera["depth_scale"]}


def _write_json(file: Path, values: dict[Any, Any]) -> None:
    lines = (f"  {json.dumps(str(key))}: {json.dumps(value)}" for key, value in values.items())
    write_atomically(file, "{\n" + ",\n".join(lines) + "\n}\n")
