"""The reference renderer, which uses PyBullet's CPU camera, and PyBullet's GUI window."""

import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from orec_sim.clouds.geometry.camera import Camera
from orec_sim.clouds.geometry.transforms import invert_pose, quaternion_from_pose
from orec_sim.contracts import Array

from ..objects.model import Model, Submesh
from ..simulation.bullet_client import BulletClient
from .buffers import (
    BACKGROUND_INDEX,
    NORMAL_BITS,
    NORMAL_OFFSET,
    Drawable,
    PixelWindow,
    SurfaceBuffers,
    VisibilityBuffers,
    compute_unprojection,
)
from .renderer import Renderer

_NEAR = 0.05  # clipping planes, in metres
_FAR = 20.0
_MAX_LEAKED_SHAPES = 400  # Removed bodies leak their shapes until the world is reset.
_FACES_PER_LEAKED_SHAPE = 1000  # A large mesh counts as several shapes.
_MAX_FACES_PER_SHAPE = 20_000  # PyBullet rejects a mesh of more than 131,072 vertices.
_OPTICAL_TO_OPENGL = np.diag([1.0, -1, -1, 1])
_BodyKey = tuple[Model, int]  # a model, and the number of its occurrence in the scene


class _Shape(NamedTuple):
    """The faces of one submesh, or some of them, as a body in PyBullet."""

    handle: int
    first_face: int  # of the submesh, in its model
    finish: int  # packed
    color: Array  # (3,) from 0 to 1, which multiplies its texture


class BulletRenderer(Renderer):
    """Mirror bodies in a PyBullet world without physics. With `gui`, a window displays it."""

    def __init__(self, gui: bool = False) -> None:
        client = BulletClient(gui)
        self._client = client
        self._shapes: dict[_BodyKey, list[_Shape]] = {}
        self._drawn_shapes: list[tuple[_Shape, Drawable]] = []
        self._leaked_shape_count = 0
        if gui:
            for option in (client.COV_ENABLE_GUI, client.COV_ENABLE_SHADOWS):
                client.configureDebugVisualizer(option, 0)
            client.resetDebugVisualizerCamera(
                cameraDistance=1.4,
                cameraYaw=20,
                cameraPitch=-25,
                cameraTargetPosition=(-0.35, 0, 0.15),
            )

    def update_world(self, drawables: Sequence[Drawable]) -> None:
        """Add, remove and move PyBullet's bodies to match `drawables`."""
        client = self._client
        occurrences = Counter[Model]()
        requested = {}
        for drawable in drawables:
            occurrences[drawable.model] += 1
            requested[drawable.model, occurrences[drawable.model]] = drawable
        if requested.keys() != self._shapes.keys():
            client.configureDebugVisualizer(client.COV_ENABLE_RENDERING, 0)
            self._replace_bodies(list(requested))
        self._drawn_shapes = [
            (shape, drawable) for key, drawable in requested.items() for shape in self._shapes[key]
        ]
        for shape, drawable in self._drawn_shapes:
            pose = drawable.pose
            client.resetBasePositionAndOrientation(
                shape.handle, pose[:3, 3], quaternion_from_pose(pose)
            )
            if drawable.index < 0:  # Only the room is tinted.
                color = shape.color * drawable.tint
                client.changeVisualShape(shape.handle, -1, rgbaColor=(*color, 1))
        client.configureDebugVisualizer(client.COV_ENABLE_RENDERING, 1)

    def compute_visibility(
        self, drawables: Sequence[Drawable], camera_pose: Array, camera: Camera
    ) -> VisibilityBuffers:
        """Update the world, and render its depth and its albedo with `getCameraImage`."""
        self.update_world(drawables)
        _, _, rgba, z_buffer, handles = self._client.getCameraImage(
            camera.width,
            camera.height,
            (_OPTICAL_TO_OPENGL @ invert_pose(camera_pose)).T.ravel(),
            _create_projection_matrix(camera).T.ravel(),
            lightAmbientCoeff=1,
            lightDiffuseCoeff=0,
            lightSpecularCoeff=0,
            renderer=self._client.ER_TINY_RENDERER,
        )
        size = (camera.height, camera.width)
        # The background has the handle -1, which selects the extra entry at the end.
        handle_count = max((shape.handle for shape, _ in self._drawn_shapes), default=0) + 2
        lookup = np.full((3, handle_count), BACKGROUND_INDEX, np.int32)
        for shape, drawable in self._drawn_shapes:
            lookup[:, shape.handle] = drawable.index, shape.first_face, shape.finish
        body_index, face_index, finish = lookup.take(np.reshape(handles, size), axis=1)
        depth = _FAR * _NEAR / (_FAR - (_FAR - _NEAR) * np.reshape(z_buffer, size).astype(float))
        albedo = np.reshape(rgba, (*size, 4)).astype(np.uint8)
        albedo[..., 3] = finish
        window = PixelWindow(left=0, top=0, width=camera.width, height=camera.height)
        visible_indices = set(np.unique(body_index).tolist())
        return VisibilityBuffers(
            depth=np.where(body_index == BACKGROUND_INDEX, np.inf, depth).astype(np.float32),
            body_index=body_index,
            face_index=face_index,
            windows=[(item, window) for item in drawables if item.index in visible_indices],
            surfaces=SurfaceBuffers(
                albedo=albedo.view(np.uint32).reshape(size),
                normal=_estimate_normals(depth, compute_unprojection(camera_pose, camera)),
            ),
        )

    def _replace_bodies(self, keys: list[_BodyKey]) -> None:
        for model, occurrence in self._shapes.keys() - set(keys):
            self._leaked_shape_count += len(model.submeshes)
            self._leaked_shape_count += len(model.faces) // _FACES_PER_LEAKED_SHAPE
            for shape in self._shapes.pop((model, occurrence)):
                self._client.removeBody(shape.handle)
        if self._leaked_shape_count > _MAX_LEAKED_SHAPES:
            self._client.resetSimulation()
            self._shapes = {}
            self._leaked_shape_count = 0
        for model, occurrence in keys:
            if (model, occurrence) not in self._shapes:
                first_faces = np.cumsum([0, *(len(mesh.faces) for mesh in model.submeshes)])
                self._shapes[model, occurrence] = [
                    shape
                    for submesh, first_face in zip(model.submeshes, first_faces, strict=False)
                    for shape in self._add_submesh(submesh, first_face)
                ]

    def _add_submesh(self, submesh: Submesh, first_face: int) -> list[_Shape]:
        client = self._client
        is_textured = submesh.texture.size != 3
        texture_id = self._load_texture(submesh.texture) if is_textured else -1
        base_color = np.ones(3) if is_textured else submesh.texture[0, 0] / 255
        handles = []
        for start in range(0, len(submesh.faces), _MAX_FACES_PER_SHAPE):
            batch = slice(start, start + _MAX_FACES_PER_SHAPE)
            triangles = submesh.vertices[submesh.faces[batch]]
            uv = submesh.uv[batch]
            # PyBullet culls back faces and meshes may wind either way, so add both windings.
            triangles = np.concatenate([triangles, triangles[:, ::-1]])
            uv = np.concatenate([uv, uv[:, ::-1]])
            normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
            normals /= np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-20)
            shape = client.create_mesh_shape(
                client.createVisualShape,
                vertices=triangles.reshape(-1, 3),
                indices=np.arange(3 * len(triangles)),
                uvs=uv.reshape(-1, 2),
                normals=normals.repeat(3, axis=0),
                rgbaColor=(*base_color, 1),
            )
            handles.append(client.createMultiBody(0, -1, shape))
            if is_textured:
                client.changeVisualShape(handles[-1], -1, textureUniqueId=texture_id)
        finish = submesh.finish.pack()
        return [
            _Shape(handle=handle, first_face=first_face, finish=finish, color=base_color)
            for handle in handles
        ]

    def _load_texture(self, pixels: Array) -> int:
        from PIL import Image

        with tempfile.TemporaryDirectory() as directory:  # PyBullet loads textures only from files.
            path = Path(directory, "texture.bmp")
            Image.fromarray(pixels).save(path)
            return int(self._client.loadTexture(str(path)))


def _create_projection_matrix(camera: Camera) -> Array:
    """Return the (4, 4) OpenGL projection matrix of a pinhole camera."""
    cy = camera.height - 1 - camera.cy  # The CPU renderer samples a pixel at its lower left corner.
    return np.array(
        [
            [2 * camera.fx / camera.width, 0, 1 - 2 * camera.cx / camera.width, 0],
            [0, 2 * camera.fy / camera.height, 1 - 2 * cy / camera.height, 0],
            [0, 0, -(_FAR + _NEAR) / (_FAR - _NEAR), -2 * _FAR * _NEAR / (_FAR - _NEAR)],
            [0, 0, -1, 0],
        ]
    )


def _estimate_normals(depth: Array, unprojection: Array) -> Array:
    """Compute packed (H, W) normals from `depth`, since PyBullet's camera returns none."""
    inverse_depth = 1 / depth  # linear in the column and the row, on a plane
    slopes = []
    for axis in (1, 0):
        differences = np.diff(inverse_depth, axis=axis, prepend=1e3, append=1e3)
        before = np.delete(differences, -1, axis)
        after = np.delete(differences, 0, axis)
        slopes.append(np.where(np.abs(before) < np.abs(after), before, after))
    rows, columns = np.indices(depth.shape)
    planes = np.dstack([*slopes, inverse_depth - columns * slopes[0] - rows * slopes[1]])
    normals = -planes @ np.linalg.inv(unprojection[:, :3])
    normals *= (NORMAL_OFFSET - 2) / np.linalg.norm(normals, axis=2, keepdims=True)
    return (np.rint(normals + NORMAL_OFFSET) @ (1 << NORMAL_BITS * np.arange(3))).astype(np.uint32)
