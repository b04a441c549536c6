"""The textures and finishes of a model, packed for the renderer's kernels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from orec_sim.contracts import Array

MAX_INTERPOLATED_SIDE = 64  # texels. A smaller texture is interpolated, and a larger has mipmaps.
ROUGHNESS_LEVELS = 31
METALLIC_LEVELS = 7


class Finish(NamedTuple):
    """How a surface reflects light. Each value is from 0 to 1."""

    roughness: float = 0.5
    metallic: float = 0.0
    transparency: float = 0.0

    def pack(self) -> int:
        """Return a byte with the roughness in its low 5 bits, and `metallic` in its high 3."""
        metallic = round(self.metallic * METALLIC_LEVELS)
        return round(self.roughness * ROUGHNESS_LEVELS) | metallic << 5


class TextureTable(NamedTuple):
    """The textures of all S submeshes of a model."""

    uv: Array  # (M, 3, 2) float32 per face corner
    submesh_indices: Array  # (M,) int32 per face
    layouts: Array  # (S, 5) int64: offset into `texels`, width, height, last mipmap level, finish
    texels: Array  # (T,) uint32 whose bytes are red, green, blue and 0


def create_texture_table(
    uv: Sequence[Array], textures: Sequence[Array], finishes: Sequence[Finish]
) -> TextureTable:
    """Pack the (M, 3, 2) `uv`, the (H, W, 3) uint8 texture and the finish of each submesh."""
    layout_by_id: dict[int, tuple[int, int, int, int]] = {}
    blocks = []
    offset = 0
    for texture in textures:
        if id(texture) not in layout_by_id:
            texels, last_level = _create_mipmaps(texture)
            layout_by_id[id(texture)] = offset, texture.shape[1], texture.shape[0], last_level
            blocks.append(texels.view(np.uint32).ravel())
            offset += len(blocks[-1])
    layouts = [
        (*layout_by_id[id(texture)], finish.pack())
        for texture, finish in zip(textures, finishes, strict=True)
    ]
    return TextureTable(
        uv=np.ascontiguousarray(np.concatenate(uv), np.float32),
        submesh_indices=np.repeat(np.arange(len(uv), dtype=np.int32), list(map(len, uv))),
        layouts=np.array(layouts, np.int64),
        texels=np.concatenate(blocks) if len(blocks) > 1 else blocks[0],
    )


def _create_mipmaps(texture: Array) -> tuple[Array, int]:
    """Return (rows, W, 4) uint8 texels and the last level. Level l starts at row 2H - (2H >> l)."""
    height, width, _ = texture.shape
    if max(height, width) <= MAX_INTERPOLATED_SIDE:
        texels = np.zeros((height, width, 4), np.uint8)
        texels[..., :3] = texture
        return texels, 0

    from PIL import Image

    last_level = min(height, width).bit_length() - 1
    texels = np.zeros((2 * height, width, 4), np.uint8)
    image = Image.fromarray(texture).convert("RGBX")
    for level in range(last_level + 1):
        image = image.resize((width >> level, height >> level), Image.Resampling.BOX)
        top = 2 * height - (2 * height >> level)
        block = texels[top : top + image.height, : image.width]
        block[...] = np.asarray(image)
        block[..., 3] = 0
    return texels, last_level
