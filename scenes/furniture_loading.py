"""From the arguments of `Simulator.add_furniture` to a model."""

import functools
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from orec_sim.clouds.geometry.transforms import Vector, validate_numbers
from orec_sim.errors import OrecError
from orec_sim.utils.names import match_name

from .model_store import ModelStore
from .objects.formats.meshes import MeshLoader
from .objects.materials import Material, apply_material
from .objects.model import Model
from .simulation.furniture_models import (
    BIN_SIZE,
    SHELF_SIZE,
    FurnitureModel,
    Size,
    create_bin,
    create_shelf,
)

_MAX_COMPARTMENTS = 100
_BUILT_IN_FURNITURE: dict[str, Any] = {
    "shelf": (create_shelf, SHELF_SIZE),
    "bin": (create_bin, BIN_SIZE),
}


def load_furniture(
    source: str | os.PathLike[str],
    size: float | Vector | None,
    material: Material | None,
    compartments: int | None,
    loader: MeshLoader,
    models: ModelStore,
) -> FurnitureModel:
    """Create a built-in piece of furniture, or load a mesh file with `loader` through `models`.

    Raises:
        OrecError: If an argument is invalid or does not apply to `source`, or the file is invalid.
    """
    is_file = not isinstance(source, str) or bool(Path(source).suffix)
    name = "" if is_file else match_name(str(source), _BUILT_IN_FURNITURE, "furniture (or a file)")
    options: dict[str, Any] = {}
    if compartments is not None:
        if name != "shelf" or compartments not in range(1, _MAX_COMPARTMENTS + 1):
            raise OrecError(
                f"compartments is {compartments!r} for {source}; expected a whole number from 1 to "
                f"{_MAX_COMPARTMENTS}, and only for a shelf"
            )
        options["compartments"] = int(compartments)
    if is_file:
        model = models.load_file(Path(source).expanduser(), loader._replace(is_furniture=True))
        extents = _resolve_size(size, np.ptp(model.vertices, axis=0))
        furniture = FurnitureModel(model=_convert_to_furniture(model, extents), levels=())
    elif loader != MeshLoader():
        raise OrecError(f"scale, up and textures are for files, but {source} is not a file")
    else:
        create_model, default_size = _BUILT_IN_FURNITURE[name]
        furniture = create_model(_resolve_size(size, default_size), **options)
    if material is None:
        return furniture
    if not isinstance(material, Material):
        raise OrecError(f"material must be a Material, not {material!r}")
    return furniture._replace(
        model=_paint_model(furniture.model, material, material.texture_source)
    )


def _resolve_size(size: float | Vector | None, default_size: Vector) -> Size:
    """Return three extents, from three, from the longest alone, or from `default_size`."""
    extents = np.array(default_size, float)
    if size is not None:
        lengths = validate_numbers(size, [(), (3,)], "size must be one length or (x, y, z)")
        if lengths.min() <= 0:
            raise OrecError(f"size is {size}; expected positive lengths in metres")
        extents = lengths if lengths.ndim else extents * lengths / extents.max()
    x, y, z = extents.tolist()
    return x, y, z


@functools.lru_cache(maxsize=16)  # Renderers and the physics cache their work by model.
def _convert_to_furniture(model: Model, size: Size) -> Model:
    """Scale `model` along each axis to `size`, and make it collide as its exact triangles."""
    factors = np.array(size) / np.maximum(np.ptp(model.vertices, axis=0), 1e-9)
    submeshes = [mesh._replace(vertices=mesh.vertices * factors) for mesh in model.submeshes]
    return replace(model, submeshes=submeshes, collision="surface")


@functools.lru_cache(maxsize=16)
def _paint_model(model: Model, material: Material, _texture_version: object) -> Model:
    return apply_material(model, material)
