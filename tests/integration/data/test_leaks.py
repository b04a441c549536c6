"""Duplicate detection keeps copies of training views out of the test set."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import trimesh
from helpers.data import SHAPES, make_cloud, write_data_set

import orec_sim
from orec_sim import Experiment, OrecError, read_view
from orec_sim.scenes.datasets.recorded import Recorded
from orec_sim.studies.export.render import render_data_set
from orec_sim.studies.planning.sources import open_scene

pytestmark = pytest.mark.usefixtures("no_report")


def list_test_views(**settings):
    index = open_scene(Experiment(**settings), is_labelled=True).index
    return sorted(
        index.contents[category][number].name
        for category in index.split
        for number in index.split[category].test
    )


def create_pairs(count, first_seed=0):
    return [
        (make_cloud(radii, first_seed + 100 * index + seed), name)
        for seed in range(count)
        for index, (name, radii) in enumerate(SHAPES.items())
    ]


def write_copy(source, target):
    """Write the cloud in `source` in the form that the name of `target` gives."""
    target.parent.mkdir(parents=True, exist_ok=True)
    view = read_view(source, raw=True)
    if target.stem == "copied":
        shutil.copy(source, target)
    elif target.stem == "cleaned":
        np.save(target, read_view(source).points)
    elif target.stem == "shuffled":
        np.save(target, np.random.default_rng(0).permutation(view.points.astype(float)))
    elif target.suffix == ".pcd":
        header = f"FIELDS x y z\nPOINTS {len(view.points)}\nDATA ascii"
        np.savetxt(target, view.points, "%.6g", header=header, comments="")
    else:
        np.savetxt(target, np.hstack([view.points, view.colors]), "%.4f", ",")


COPY_FILE_NAMES = ["copied.pcd", "ascii.pcd", "shuffled.npy", "rounded.csv"]


@pytest.mark.parametrize("copy_name", [*COPY_FILE_NAMES, "cleaned.npy"])
def test_duplicate_in_test_data_is_excluded(tmp_path, copy_name):
    data = write_data_set(tmp_path / "data", views=3)
    with_outlier = np.vstack([make_cloud(seed=5).points, [[0.3, 0.3, 1.2]]])
    np.save(data / "rod/outlier.npy", with_outlier)
    source = data / ("rod/outlier.npy" if copy_name == "cleaned.npy" else "rod/1.pcd")
    write_copy(source, tmp_path / "test/rod" / copy_name)
    with pytest.raises(OrecError, match="taught their quiz"):
        list_test_views(data=data, test_data="test")
    np.save("test/rod/new.npy", make_cloud(seed=77).points)
    for _ in ("computed", "cached"):
        assert list_test_views(data=data, test_data="test") == ["test:rod/new.npy"]


@pytest.mark.parametrize("copy_name", COPY_FILE_NAMES)
def test_duplicate_in_test_directory_is_dropped_and_original_is_kept(tmp_path, copy_name):
    write_data_set(tmp_path / "data/train", views=3)
    write_copy(Path("data/train/rod/1.pcd"), Path("data/test/rod", copy_name))
    with pytest.raises(OrecError, match="taught their quiz"):
        Recorded(Path("data"))
    np.save("data/test/rod/new.npy", make_cloud(seed=77).points)
    scene = Recorded(Path("data"))
    names = [view.name for view in scene.contents()["rod"]]
    assert names == ["test/rod/new.npy", *(f"train/rod/{number}.pcd" for number in range(3))]
    assert f"test/rod/{copy_name} (a copy of train/rod/1.pcd)" in scene.notes[0]


def test_overlapping_sequence_slices_are_deduplicated():
    pairs = create_pairs(4)
    expected = [f"test:python.views/{row}" for row in range(4, 8)]
    assert list_test_views(data=pairs[:12], test_data=pairs[8:]) == expected
    with pytest.raises(OrecError, match="taught their quiz"):
        list_test_views(data=pairs, test_data=pairs[::2])


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize("file_name", ["features.npz", "points.npz", "data.h5"])
def test_repeated_rows_do_not_make_random_labels_predictable(monkeypatch, file_name, is_large):
    if is_large:
        monkeypatch.setattr("orec_sim.scenes.datasets.array_views.MAX_COMPARED_BYTES", 0)
    rows = np.array([make_cloud(seed=seed).points for seed in range(40)])
    rows = rows[:, :, 0] if file_name == "features.npz" else rows
    arrays = {Path(file_name).stem: np.tile(rows.T, 5).T, "labels": np.tile(np.arange(40) % 4, 5)}
    if file_name.endswith(".h5"):
        with h5py.File(file_name, "w") as file:
            file.update(arrays)
    else:
        np.savez(file_name, **arrays)
    features = None if file_name == "features.npz" else "size"
    results = orec_sim.crossval(
        data=file_name, agent="knn", features=features, workers=0, quiet=True
    )
    assert sorted(results.predictions()["view"]) == sorted(
        f"{file_name}/{row}" for row in range(40)
    )
    assert results.summary["instance_accuracy"][0] < 0.6


def test_equal_geometry_with_different_colors_is_not_a_duplicate():
    points = make_cloud().points
    pairs = [(np.hstack([points, 0 * points + [red, 9, 9]]), "cup") for red in (10, 200, 10)]
    assert open_scene(Experiment(data=pairs), is_labelled=True).index.view_count == 2


@pytest.mark.parametrize("frames", [False, True])
def test_rendered_training_views_are_rejected_as_test_data(frames):
    for name, size in {"a/1": 0.05, "a/2": 0.07, "b/1": 0.09, "b/2": 0.11}.items():
        Path("meshes", name).parent.mkdir(parents=True, exist_ok=True)
        trimesh.creation.box([size, 0.04, 0.06]).export(f"meshes/{name}.stl")
    scene_settings = {"objects": "meshes", "views": 2, "robot": "none"}
    render_data_set(
        Experiment(**scene_settings, out="rendered", workers=0), frames=frames, quiet=True
    )
    for number, path in enumerate(sorted(Path("rendered/a").glob("*.pcd"))):
        path.rename(path.with_stem(f"renamed{number}"))
    with pytest.raises(OrecError, match="another seed"):
        list_test_views(**scene_settings, test_data="rendered")
    assert len(list_test_views(**scene_settings, seed=1, test_data="rendered")) == (
        2 if frames else 4
    )
