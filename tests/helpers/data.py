"""Synthetic clouds, models and data sets."""

import numpy as np

from orec_sim import Cloud
from orec_sim.clouds.io.pcd import format_pcd
from orec_sim.contracts import ViewKey
from orec_sim.scenes.objects.model import Model, Submesh

SHAPES = {"ball": (4, 4, 4), "rod": (12, 2, 1), "disc": (8, 7, 1), "egg": (5, 4, 3.5)}


def make_cloud(radii=(6, 4, 2), seed=0, count=400, color=True):
    """Return an asymmetric half ellipsoid, 0.8 m in front of the sensor. Radii are in cm."""
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(count, 3))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    points[:, 2] = -np.abs(points[:, 2])
    points[:, :2] += 0.2 * points[:, :2] ** 2
    points = points * radii * rng.uniform(0.75, 1.25, 3) / 100 + [0, 0, 0.8]
    colors = (rng.uniform(0, 200, 3) + rng.uniform(0, 55, (count, 3))).astype(np.uint8)
    return Cloud(points.astype(np.float32), colors if color else None)


def make_model(mesh):
    """Return a grey model of a trimesh mesh."""
    uv = np.zeros((len(mesh.faces), 3, 2), np.float32)
    texture = np.full((1, 1, 3), 99, np.uint8)
    return Model([Submesh(np.asarray(mesh.vertices), np.asarray(mesh.faces), uv, texture)])


def write_data_set(root, names=SHAPES, views=24, instances=0, color=True):
    """Write a directory of PCD files for each category, and return `root`."""
    for category_index, (name, radii) in enumerate(zip(names, SHAPES.values(), strict=False)):
        for view_index in range(views):
            directory = root / name / (f"{name}_{view_index % instances}" if instances else "")
            directory.mkdir(parents=True, exist_ok=True)
            cloud = make_cloud(radii, 1000 * category_index + view_index, color=color)
            (directory / f"{view_index}.pcd").write_bytes(format_pcd(cloud))
    return root


def list_view_keys(scene, views=1):
    """Return the keys of the first `views` views of each category."""
    return [ViewKey(category, number) for category in scene.contents() for number in range(views)]
