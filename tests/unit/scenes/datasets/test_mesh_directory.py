"""Categories and instances in directories of meshes."""

from pathlib import Path

import numpy as np
import pytest
from helpers.meshes import make_brick, write_box

from orec_sim.scenes.datasets.mesh_directory import MeshDirectory
from orec_sim.scenes.objects.formats.meshes import MeshLoader
from orec_sim.scenes.simulated import Turntable


def test_ycb_has_one_instance_per_category(external_data):
    instances = Turntable(external_data / "ycb").library.instances
    assert len(instances) == 8
    assert all(len(names) == 1 for names in instances.values())


def test_category_directory_counts_each_instance_once(tmp_path):
    (tmp_path / "brick").mkdir()
    for name in ("a.obj", "a.stl", "b.ply", "b_collision.stl"):
        make_brick().export(tmp_path / "brick" / name)
    assert Turntable(tmp_path).library.instances == {"brick": ["brick_1", "brick_2"]}


def test_shapenet_uses_synset_categories_y_up_and_default_size():
    for directory in ("02876657/aa", "02876657/bb", "02946921/cc"):
        write_box(f"ShapeNetCore.v2/{directory}/models/model_normalized.obj")
    for root in (".", "ShapeNetCore.v2"):
        library = MeshDirectory(Path(root), MeshLoader())
        assert {name: len(names) for name, names in library.instances.items()} == {
            "02876657": 2,
            "02946921": 1,
        }
    assert np.ptp(library.load_model("02876657", 0).vertices[:, 2]) == pytest.approx(0.15)
    assert list(MeshDirectory(Path("ShapeNetCore.v2/02876657"), MeshLoader()).instances) == [
        "02876657"
    ]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (["mug/Red/meshes/model", "mug/Blue/meshes/model", "pan/Big/meshes/model"], ["mug", "pan"]),
        (["can/google_16k/textured", "jar/google_16k/textured"], ["can", "jar"]),
        (["download/Blue/meshes/model", "download/Red/meshes/model"], ["Blue", "Red"]),
        (["kitchen/mug/a", "kitchen/mug/b", "office/pen/a"], ["mug", "pen"]),
    ],
)
def test_instance_directories_are_not_categories(files, expected):
    for file in files:
        write_box(f"objects/{file}.obj")
    assert list(MeshDirectory(Path("objects"), MeshLoader()).instances) == expected


def test_split_directories_are_distinguished_from_categories_by_siblings():
    for file in ("train_set/mug/a", "train_set/pan/a", "test_set/mug/b", "test_set/pan/b"):
        write_box(f"split/{file}.obj")
    library = MeshDirectory(Path("split"), MeshLoader())
    assert {name: (len(split.train), len(split.test)) for name, split in library.split.items()} == {
        "mug": (1, 1),
        "pan": (1, 1),
    }
    for category in ("mug", "test_tube", "train"):
        write_box(f"toys/{category}/meshes/model.obj")
    assert list(MeshDirectory(Path("toys"), MeshLoader()).instances) == [
        "mug",
        "test_tube",
        "train",
    ]
