"""Normalisation of data sets that have no length unit."""

from pathlib import Path

import numpy as np
import pytest
import trimesh
from helpers.data import make_cloud
from helpers.dataset_files import measure_width, write_h5

from orec_sim import Cloud, OrecError, ViewKey, read_view
from orec_sim.clouds.io.pcd import format_pcd
from orec_sim.scenes.datasets.recorded import Recorded

EXTENTS = {"bed": (2, 1.5, 0.6), "stool": (1, 1, 1.4)}


def write_modelnet(suffix, factors):
    clouds = []
    for category, extents in EXTENTS.items():
        for index, (split, factor) in enumerate(
            zip(["train", "train", "test"], factors, strict=True)
        ):
            mesh = trimesh.creation.box(np.add(extents, [index / 5, 0, 0]))
            mesh.apply_scale(factor).apply_translation([factor, 0, 3 * factor])
            path = Path("set", category, split, f"{category}_{index:04}{suffix}")
            path.parent.mkdir(parents=True, exist_ok=True)
            clouds.append(trimesh.sample.sample_surface(mesh, 1000, seed=index)[0])
            path.write_bytes(
                mesh.export(None, "ply") if suffix == ".ply" else format_pcd(Cloud(clouds[-1]))
            )
    return clouds


@pytest.mark.parametrize("factors", [(0.05, 30, 900), (40, 40, 40)])
def test_modelnet_files_in_arbitrary_units_match_normalised_h5(factors):
    write_h5("set.h5", write_modelnet(".pcd", factors), [0, 0, 0, 1, 1, 1])
    file_scene = Recorded(Path("set"))
    h5_scene = Recorded(Path("set.h5"))
    for index, row in enumerate([2, 0, 1]):
        view = file_scene.view(ViewKey("bed", index))
        expected = h5_scene.view(ViewKey("0", row))
        np.testing.assert_allclose(view.points, expected.points, atol=1e-6)
        np.testing.assert_allclose(view.inside, 0, atol=1e-6)
        assert view.instance == f"bed_{row:04}"


def test_modelnet_ply_meshes_are_normalised():
    write_modelnet(".ply", (0.05, 30, 900))
    view = Recorded(Path("set")).view(ViewKey("bed", 1))
    extents = np.ptp(view.points, axis=0)
    assert measure_width(view) == pytest.approx(0.2)
    np.testing.assert_allclose(extents / extents[0] * 2, EXTENTS["bed"], rtol=0.01)


def test_scans_in_millimetres_are_rejected():
    for index, split in enumerate(["train", "train", "test"]):
        Path("set/mug", split).mkdir(parents=True, exist_ok=True)
        np.save(f"set/mug/{split}/mug_{index:04}.npy", 1000 * make_cloud(seed=index).points)
    with pytest.raises(OrecError, match="millimetres"):
        Recorded(Path("set")).view(ViewKey("mug", 0))


@pytest.mark.parametrize(
    ("name", "label_count", "expected"),
    [
        ("training_objectdataset.h5", 15, "bag"),
        ("train.h5", 15, "0"),
        ("train.h5", 40, "airplane"),
        ("ply_data_train0.h5", 15, "airplane"),
    ],
)
def test_modelnet_shape_names_apply_only_to_modelnet(name, label_count, expected):
    Path("shape_names.txt").write_text(
        "\n".join(["airplane", *(f"z{index}" for index in range(39))])
    )
    write_h5(
        name,
        [make_cloud(seed=index).points for index in range(label_count)],
        np.arange(label_count),
    )
    assert next(iter(Recorded(Path(name)).contents())) == expected


def test_unit_sphere_shape_is_normalised_equally_alone_and_in_data_set():
    mesh = trimesh.creation.box([2, 1.5, 0.05])
    points = trimesh.sample.sample_surface(mesh, 4000, seed=0)[0]
    points /= np.linalg.norm(points, axis=1).max()
    Path("set/desk").mkdir(parents=True)
    np.savetxt("set/desk/1.txt", points, "%.6f", ",")
    in_data_set = Recorded(Path("set")).view(ViewKey("desk", 0))
    assert measure_width(in_data_set) == pytest.approx(0.2)
    np.testing.assert_allclose(read_view("set/desk/1.txt").points, in_data_set.points, atol=1e-7)
