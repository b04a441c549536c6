"""Builders and measurements of box-shaped test meshes."""

from pathlib import Path

import numpy as np
import trimesh
from PIL import Image

BRICK_EXTENTS = np.array([0.05, 0.1, 0.15])
RED = (220, 20, 20)
CORNERS = [(x, y, z) for x in (0, 0.06) for y in (0, 0.2) for z in (0, 0.1)]
OUTWARD_QUADS = [(1, 2, 4, 3), (5, 7, 8, 6), (1, 5, 6, 2), (3, 4, 8, 7), (1, 3, 7, 5), (2, 6, 8, 4)]
RED_MATERIAL = "newmtl red\nKd 1 0 0\n"


def make_brick(scale=1, color_source=None):
    """Return a box that is red if `color_source` is "texture" or "vertices"."""
    mesh = trimesh.creation.box(BRICK_EXTENTS * scale)
    if color_source == "texture":
        image = Image.new("RGB", (8, 8), RED)
        mesh.visual = trimesh.visual.TextureVisuals(
            uv=np.random.default_rng(0).random((8, 2)), image=image
        )
    elif color_source == "vertices":
        mesh.visual.vertex_colors = RED
    return mesh


def format_faces(quads, corner="{}"):
    return "".join(f"f {' '.join(map(corner.format, quad))}\n" for quad in quads)


def write_box(file, materials=RED_MATERIAL, faces=None):
    file = Path(file)
    file.parent.mkdir(parents=True, exist_ok=True)
    vertices = "".join("v {} {} {}\n".format(*corner) for corner in CORNERS)
    faces = faces or "usemtl red\n" + format_faces(OUTWARD_QUADS, "{}/1")
    file.write_text(f"mtllib {file.stem}.mtl\n{vertices}vt .25 .5\nvn 0 0 1\n{faces}")
    file.with_suffix(".mtl").write_text(materials)
    return file
