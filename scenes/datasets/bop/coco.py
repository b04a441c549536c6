"""Instance annotations in the format of the COCO data set."""

import itertools
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from orec_sim.contracts import Array
from orec_sim.utils.io.files import write_atomically
from orec_sim.utils.names import compute_natural_sort_key


class CocoObject(NamedTuple):
    """The visible part of one object in one image."""

    category: str
    obj_id: int  # of its BOP model
    run_lengths: Array  # from `encode_mask`
    info: dict[str, Any]  # its entry of `scene_gt_info.json`


class CocoImage(NamedTuple):
    """One colour image, and the objects in it."""

    split: str
    file_name: str  # relative to the root of the data set
    size: tuple[int, int]  # width and height in pixels
    objects: Sequence[CocoObject]


def encode_mask(mask: Array) -> Array:
    """Return the run lengths of a (height, width) bool mask, column by column, from a run of 0."""
    starts = np.flatnonzero(np.diff(mask.ravel(order="F"), prepend=False))
    return np.diff(starts, prepend=0, append=mask.size).astype(np.uint32)


def write_coco_files(root: Path, images: Sequence[CocoImage], categories: Iterable[str]) -> None:
    """Write `coco_<split>.json` for each split. Ids are unique across the splits.

    Args:
        root: The root of the data set.
        images: The images of all splits.
        categories: The categories to list even if no image shows them.
    """
    names = {*categories, *(item.category for image in images for item in image.objects)}
    ordered_names = sorted(sorted(names), key=compute_natural_sort_key)
    category_ids = {name: category_id for category_id, name in enumerate(ordered_names, 1)}
    annotation_ids = itertools.count(1)  # pycocotools takes the id 0 for "no match"
    for split in sorted({image.split for image in images}):
        split_images = {
            image_id: image for image_id, image in enumerate(images, 1) if image.split == split
        }
        document = {
            "info": {"description": f"The {split} split of a data set rendered by orec-sim"},
            "licenses": [],
            "categories": [
                {"id": category_id, "name": name, "supercategory": "object"}
                for name, category_id in category_ids.items()
            ],
            "images": [
                {"id": image_id, "file_name": file_name, "width": width, "height": height}
                for image_id, (_, file_name, (width, height), _) in split_images.items()
            ],
            "annotations": [
                {
                    "id": next(annotation_ids),
                    "image_id": image_id,
                    "category_id": category_ids[item.category],
                    **_describe_object(item, image.size),
                }
                for image_id, image in split_images.items()
                for item in image.objects
                if item.info["px_count_visib"]
            ],
        }
        text = json.dumps(document, separators=(",", ":"), default=np.ndarray.tolist)
        write_atomically(root / f"coco_{split}.json", text)


def _describe_object(item: CocoObject, image_size: tuple[int, int]) -> dict[str, Any]:
    x, y, width, height = item.info["bbox_visib"]
    return {
        "bbox": [x, y, width + 1, height + 1],  # BOP's boxes end at the last pixel's index
        "area": item.info["px_count_visib"],
        "iscrowd": 0,
        "segmentation": {"size": image_size[::-1], "counts": item.run_lengths},
        "obj_id": item.obj_id,
        "visib_fract": item.info["visib_fract"],
    }
