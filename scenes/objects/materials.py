"""The materials that users give to objects, furniture and rooms."""

import functools
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from orec_sim.clouds.geometry.transforms import Vector, validate_numbers
from orec_sim.contracts import Array
from orec_sim.errors import OrecError
from orec_sim.utils.names import match_name

from .model import Model, Submesh
from .patterns import PATTERNS, generate_pattern
from .textures import Finish

_WHITE = (255.0, 255.0, 255.0)
_DEFAULT_TEXTURE_SIZE = 1.0  # metres
_TEXTURE_SIDE_RANGE = (512, 2048)  # texels, to which the longer side of an image file is resized


class TextureFile(NamedTuple):
    """One version of an image file."""

    path: Path
    modification_time: int


@dataclass(frozen=True)
class Material:
    """The appearance of a surface, and so how well a depth camera measures it.

    Args:
        color: Red, green and blue from 0 to 255. It tints `texture`. With neither, an object keeps
            its own colours.
        texture: An image file, or wood, planks, tiles, bricks, carpet, granite or plaster.
        texture_size: The width of one repeat of `texture`, in metres. By default an image follows
            the mesh's texture coordinates, or is 1 m wide if there are none.
        roughness: From 0 for a polished surface to 1 for a matte one. Shiny black loses its depth.
        metallic: From 0 to 1. A metal's highlights have its colour.
        transparency: From 0 to 1. Glass has about 0.7, and loses its depth.

    Raises:
        OrecError: If a value is out of range, or `texture` is no pattern or readable image.
    """

    color: Vector | None = None
    texture: str | os.PathLike[str] | None = None
    texture_size: float | None = None
    roughness: float = 0.5
    metallic: float = 0.0
    transparency: float = 0.0

    def __post_init__(self) -> None:
        for name in Finish._fields:
            value = getattr(self, name)
            if not isinstance(value, int | float | np.number) or not 0 <= value <= 1:
                raise OrecError(f"{name} must be a number from 0 to 1, not {value!r}")
        if self.color is not None:
            expected = "color must be red, green and blue from 0 to 255"
            color = validate_numbers(self.color, [(3,)], expected).tolist()
            is_fractional = 0 < max(color) <= 1  # as if the scale were from 0 to 1
            if min(color) < 0 or max(color) > 255 or is_fractional:
                raise OrecError(f"{expected}, not {self.color!r}")
            object.__setattr__(self, "color", tuple(color))
        if self.texture_size is not None:
            expected = "texture_size must be a positive number of metres"
            if validate_numbers(self.texture_size, [()], expected) <= 0:
                raise OrecError(f"{expected}, not {self.texture_size!r}")
        if not isinstance(self.texture, str | os.PathLike | None):
            raise OrecError(f"texture must be a file or a pattern's name, not {self.texture!r}")
        if isinstance(self.texture_source, TextureFile):
            _load_texture(self.texture_source)

    @functools.cached_property
    def finish(self) -> Finish:
        """The reflective properties."""
        return Finish(
            roughness=self.roughness, metallic=self.metallic, transparency=self.transparency
        )

    @property
    def tint(self) -> Vector:
        """The RGB colour, from 0 to 255, that multiplies the texture."""
        if self.color is not None:
            return self.color
        source = self.texture_source
        return PATTERNS[source].color if isinstance(source, str) else _WHITE

    @functools.cached_property
    def reflectance(self) -> float:
        """The approximate fraction of light that it reflects."""
        source = self.texture_source
        levels = _load_texture(source)[::8, ::8] if isinstance(source, TextureFile) else 255
        return float(np.square(np.multiply(self.tint, levels) / 255**2).mean())

    @functools.cached_property
    def texture_source(self) -> str | TextureFile | None:
        """The key of `PATTERNS`, or the file, that `texture` names."""
        if self.texture is None:
            return None
        if isinstance(self.texture, str) and self.texture in PATTERNS:
            return self.texture
        path = Path(self.texture).expanduser()
        if not path.suffix and not path.is_file():
            return match_name(str(self.texture), PATTERNS, "texture")
        try:
            return TextureFile(path=path.resolve(), modification_time=path.stat().st_mtime_ns)
        except OSError as error:
            raise OrecError(f"{path}: {error.strerror}") from None


def apply_material(model: Model, material: Material) -> Model:
    """Return a copy of `model` with `material` on every submesh."""
    if not isinstance(material, Material):
        raise OrecError(f"material must be a Material, not {material!r}")
    submeshes = [submesh._replace(finish=material.finish) for submesh in model.submeshes]
    if material.color is not None or material.texture is not None:
        textured = [
            apply_texture(submesh, material.texture_source, material.texture_size)
            for submesh in submeshes
        ]
        # The submeshes share one texture, which is then stored once.
        texture = np.rint(textured[0].texture * np.divide(material.tint, 255)).astype(np.uint8)
        submeshes = [submesh._replace(texture=texture) for submesh in textured]
    return replace(model, submeshes=submeshes)


def apply_texture(
    submesh: Submesh, source: str | TextureFile | None, size: float | None
) -> Submesh:
    """Return `submesh` with an untinted texture. See `Material` for the meaning of `size`."""
    if source is None:
        return submesh._replace(texture=np.full((1, 1, 3), 255, np.uint8))
    if isinstance(source, str):
        texture = generate_pattern(source)
        size = size or PATTERNS[source].size
    else:
        texture = _load_texture(source)
        if size is None and (submesh.uv != submesh.uv[:, :1]).any():
            return submesh._replace(texture=texture)
    width = size or _DEFAULT_TEXTURE_SIZE
    height = width * texture.shape[0] / texture.shape[1]
    uv = _project_onto_box(submesh) / [width, height] + 0.5  # centred on the model's origin
    return submesh._replace(uv=uv.astype(np.float32), texture=texture)


def _project_onto_box(submesh: Submesh) -> Array:
    """Return the (M, 3, 2) corners of each face in the coordinate plane most parallel to it."""
    triangles = submesh.vertices[submesh.faces]
    normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
    plane_axes = np.array([[1, 2], [0, 2], [0, 1]])[np.abs(normals).argmax(axis=1)]
    return np.take_along_axis(triangles, plane_axes[:, None], axis=2)


@functools.lru_cache(maxsize=16)
def _load_texture(file: TextureFile) -> Array:
    from PIL import Image, ImageOps

    try:
        with Image.open(file.path) as stored_image:
            image = ImageOps.exif_transpose(stored_image)
            if image.mode.startswith("I;16"):  # Pillow would clip these levels to 255.
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            side = int(np.clip(max(image.size), *_TEXTURE_SIDE_RANGE))
            return np.asarray(ImageOps.contain(image.convert("RGB"), (side, side)))
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise OrecError(f"{file.path}: cannot read a texture from it: {error}") from None
