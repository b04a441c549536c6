"""Rigid, textured models, independent of any physics engine or renderer."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

import numpy as np

from orec_sim.contracts import Array

from .closed_surfaces import find_outer_sides
from .normals import compute_corner_normals, weld_vertices
from .textures import Finish, TextureTable, create_texture_table

DEFAULT_UPRIGHT_PROBABILITY = 0.7
_SPHERE_DIRECTION_COUNT = 56
_RING_DIRECTION_COUNT = 12
_MAX_UNSPLIT_VERTICES = 3000  # for more, the hull's directions are taken in blocks, to save memory
# The collision shape: the model's convex hull or decomposition, each submesh's hull, the exact
# triangles (for static bodies only), or none.
CollisionMode = Literal["whole", "parts", "surface", "none"]


class Submesh(NamedTuple):
    """A triangle mesh with one texture."""

    vertices: Array  # (N, 3) metres, z up
    faces: Array  # (M, 3) vertex indices
    uv: Array  # (M, 3, 2) per face corner; (0, 0) is the texture's lower left
    texture: Array  # (H, W, 3) uint8
    finish: Finish = Finish()


@dataclass(frozen=True, eq=False)
class Model:
    """The shape and appearance of a rigid object. Models compare and hash by identity."""

    submeshes: Sequence[Submesh]
    upright_probability: float = DEFAULT_UPRIGHT_PROBABILITY  # of being dropped as modelled
    category: str = "object"
    name: str = "object"
    file: str | None = None  # the path of its mesh file
    collision: CollisionMode = "whole"

    @functools.cached_property
    def vertices(self) -> Array:
        """The (N, 3) float32 vertices of all submeshes, in metres."""
        vertices = np.concatenate([submesh.vertices for submesh in self.submeshes])
        return np.ascontiguousarray(vertices, np.float32)

    @functools.cached_property
    def faces(self) -> Array:
        """The (M, 3) uint32 faces of all submeshes, as indices into `vertices`."""
        offsets = np.cumsum([0, *(len(submesh.vertices) for submesh in self.submeshes)])
        faces = [mesh.faces + offset for mesh, offset in zip(self.submeshes, offsets, strict=False)]
        return np.ascontiguousarray(np.concatenate(faces), np.uint32)

    @functools.cached_property
    def texture_table(self) -> TextureTable:
        """The textures, texture coordinates and finishes of all submeshes."""
        return create_texture_table(
            uv=[submesh.uv for submesh in self.submeshes],
            textures=[submesh.texture for submesh in self.submeshes],
            finishes=[submesh.finish for submesh in self.submeshes],
        )

    @functools.cached_property
    def corner_normals(self) -> Array:
        """The (M, 3, 3) float32 smooth unit normals at the corners of `faces`."""
        return compute_corner_normals(self.vertices, self.faces, self._welded_indices)

    @functools.cached_property
    def outer_sides(self) -> Array:
        """The (M,) winding order of `faces` from outside. See `find_outer_sides`."""
        return find_outer_sides(self.vertices, self.faces, self._welded_indices)

    @functools.cached_property
    def has_transparency(self) -> bool:
        """Whether light passes through any submesh."""
        return any(submesh.finish.transparency for submesh in self.submeshes)

    @functools.cached_property
    def min_roughness(self) -> float:
        """The roughness of the shiniest submesh."""
        return min(submesh.finish.roughness for submesh in self.submeshes)

    @functools.cached_property
    def brightnesses(self) -> list[float]:
        """For each submesh, the approximate mean 8-bit level of its brightest channel."""
        strides = (1 + len(submesh.texture) // 8 for submesh in self.submeshes)
        return [
            float(submesh.texture[::stride, ::stride].max(axis=2).mean())
            for submesh, stride in zip(self.submeshes, strides, strict=True)
        ]

    @functools.cached_property
    def opaque_part(self) -> Model | None:
        """A model of the submeshes that are opaque, if there are any."""
        submeshes = [submesh for submesh in self.submeshes if not submesh.finish.transparency]
        return Model(submeshes) if submeshes else None

    @functools.cached_property
    def centre_of_mass(self) -> Array:
        """The (3,) centre of mass of the surface, treated as a thin shell."""
        a, b, c = self.vertices.take(self.faces.T, axis=0)
        areas = np.linalg.norm(np.cross(b - a, c - a), axis=1)
        return np.average((a + b + c) / 3, axis=0, weights=areas)

    @functools.cached_property
    def box_corners(self) -> Array:
        """The (8, 3) bounding box corners. The first is the minimum, and the last the maximum."""
        is_maximum = np.arange(8)[:, None] >> np.arange(3) & 1
        xyz = self.vertices.T.copy()  # whose rows reduce many times faster than columns
        return np.where(is_maximum, xyz.max(axis=1), xyz.min(axis=1)).astype(float)

    @functools.cached_property
    def hull_vertices(self) -> Array:
        """The (K, 3) extreme vertices in evenly spread directions: an approximate convex hull."""
        extents = np.maximum(np.float32(self.box_corners[-1] - self.box_corners[0]), 1e-4)
        # Scaling by the extents keeps the outline of thin objects.
        directions = (_get_hull_directions() / extents).astype(np.float32)
        blocks = np.array_split(directions, min(1 + len(self.vertices) // _MAX_UNSPLIT_VERTICES, 8))
        indices = [(block @ self.vertices.T).argmax(axis=1) for block in blocks]
        return self.vertices[np.unique(np.concatenate(indices))].astype(float)

    @functools.cached_property
    def _welded_indices(self) -> Array:
        return weld_vertices(self.vertices)


class Library(Protocol):
    """A source of models, grouped by category."""

    @property
    def instances(self) -> Mapping[str, Sequence[str]]:
        """The instance names of each category."""

    @property
    def fingerprint(self) -> str:
        """A digest of the library's contents."""

    @property
    def notes(self) -> list[str]:
        """Messages about the files that were skipped, with the reasons."""

    def load_model(self, category: str, instance: int) -> Model:
        """Load the model with the zero-based index `instance` in `category`."""


@functools.cache
def _get_hull_directions() -> Array:
    """Return a Fibonacci sphere, plus two rings that select the rims of a flat base and top."""
    ring_angles = np.arange(_RING_DIRECTION_COUNT) * np.pi / (_RING_DIRECTION_COUNT // 2)
    ring_z = np.repeat([-0.995, 0.995], _RING_DIRECTION_COUNT)
    sphere_angles = np.arange(_SPHERE_DIRECTION_COUNT) * np.pi * (3 - 5**0.5)
    z = np.concatenate([np.linspace(-1, 1, _SPHERE_DIRECTION_COUNT), ring_z])
    angles = np.concatenate([sphere_angles, ring_angles, ring_angles])
    radii = np.sqrt(1 - z * z)
    return np.column_stack([radii * np.cos(angles), radii * np.sin(angles), z])
