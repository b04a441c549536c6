"""The conversion of a model to one mesh with one texture atlas, for export."""

import numpy as np

from orec_sim.contracts.annotations import Mesh

from .model import Model


def merge_submeshes(model: Model) -> Mesh:
    """Merge the submeshes of `model`, stacking their textures vertically with the first on top."""
    sizes = np.array(
        [submesh.texture.shape[1::-1] for submesh in model.submeshes]
    )  # (width, height)
    atlas_width = sizes[:, 0].max()
    atlas_height = sizes[:, 1].sum()
    atlas = np.zeros((atlas_height, atlas_width, 3), np.uint8)
    corner_uv = []
    for submesh, size, bottom in zip(model.submeshes, sizes, sizes[:, 1].cumsum(), strict=True):
        padding = ((0, 0), (0, atlas_width - size[0]), (0, 0))
        atlas[bottom - size[1] : bottom] = np.pad(submesh.texture, padding, "edge")
        uv = submesh.uv
        if len(sizes) > 1:  # In an atlas, a texture must neither repeat nor blend with the next.
            texels = (uv - np.floor(uv.mean(axis=1, keepdims=True))) * size
            texels = texels.clip(0.5, size - 0.5) + np.array([0, atlas_height - bottom])
            uv = texels / np.array([atlas_width, atlas_height])
        corner_uv.append(uv.reshape(-1, 2))
    # A vertex is duplicated for each of its distinct texture coordinates.
    corners = np.column_stack([model.faces.ravel(), np.concatenate(corner_uv)])
    unique_corners, faces = np.unique(corners, axis=0, return_inverse=True)
    return Mesh(
        vertices=model.vertices[unique_corners[:, 0].astype(int)],
        faces=faces.reshape(-1, 3),
        uv=unique_corners[:, 1:],
        texture=atlas,
        file=model.file,
    )
