"""Studies on data sets in their published formats: split directories, HDF5, NPZ and sequences."""

import shutil
import tracemalloc
from pathlib import Path

import h5py
import numpy as np
import pytest
import trimesh
from helpers.data import SHAPES, make_cloud, write_data_set
from helpers.studies import read_event_files

import orec_sim
from orec_sim import OrecError, ViewKey
from orec_sim.scenes.datasets.recorded import Recorded

pytestmark = pytest.mark.usefixtures("no_report")
BASE_SETTINGS = {"features": "size", "orderings": 1, "workers": 0, "quiet": True}
SINGLE_STEP_SETTINGS = BASE_SETTINGS | {"teacher": "incremental:ways=none"}


def get_view_names(results, actions):
    events = results.events()
    return set(events["view"][events["action"].isin(actions.split())])


def write_split_data_set(root, is_split_first):
    """Write views as split/category/file if `is_split_first`, else as category/split/file."""
    source = write_data_set(root / "whole", views=10)
    for file in source.rglob("*.pcd"):
        split = ["Train", "Train", "Train", "val", "test"][int(file.stem) % 5]
        category = file.parent.name
        directory = (
            root / "set" / (Path(split, category) if is_split_first else Path(category, split))
        )
        directory.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, directory)
    return root / "set"


def make_normalized_clouds(count, seed, point_count=256):
    labels = np.arange(count) % len(SHAPES)
    clouds = np.random.default_rng(seed).normal(size=(count, point_count, 3))
    clouds /= np.linalg.norm(clouds, axis=2, keepdims=True)
    radii = np.array(list(SHAPES.values()))[labels]
    return (clouds * (radii / radii.max(axis=1, keepdims=True))[:, None]).astype("f4"), labels


def write_h5(path, count, seed):
    clouds, labels = make_normalized_clouds(count, seed)
    path.parent.mkdir(exist_ok=True)
    with h5py.File(path, "w") as file:
        file.create_dataset("data", data=clouds, compression="gzip")
        file["label"] = labels[:, None].astype(np.uint8)


@pytest.mark.parametrize("is_split_first", [True, False])
def test_official_split_separates_training_and_test_views(tmp_path, is_split_first):
    data = write_split_data_set(tmp_path, is_split_first)
    test_views = {
        file.relative_to(data).as_posix()
        for file in data.rglob("*.pcd")
        if "test" in file.parts[-3:]
    }
    for teacher in ("simulated", "incremental:ways=2"):
        results = orec_sim.run(data=data, teacher=teacher, **BASE_SETTINGS)
        assert all("Train" in view for view in get_view_names(results, "teach ask correct"))
        categories = results.events()["category"]
        expected = {view for view in test_views if any(category in view for category in categories)}
        assert get_view_names(results, "quiz") == expected
        assert results.summary["split"][0] == "official"
        assert "24 views are for teaching and 8 for testing, and 8 validation" in results.notes[0]
    official = orec_sim.crossval(data=data, features="size", workers=0)
    assert set(official.predictions()["view"]) == test_views
    pooled = orec_sim.crossval(data=data, features="size", split="view", workers=0)
    assert len(pooled.predictions()) == 40
    for split, count in ((None, 24), ("view", 40)):
        memory = orec_sim.learn(f"{split}", data=data, split=split, features="size", workers=0)
        assert sum(memory.stored_views().values()) == count


def test_test_data_categories_match_by_name_and_unmatched_are_listed(cli, data, tmp_path):
    test_data = write_data_set(tmp_path / "other", ["BALL", "stick", "disc", "teapot"], views=27)
    Path("names.yaml").write_text("stick: rod\n")
    for category_map in ("stick=rod", "names.yaml", {"Stick": "Rod"}):
        results = orec_sim.crossval(
            data=data, test_data=test_data, category_map=category_map, features="size"
        )
        predictions = results.predictions()
        view_counts = predictions.groupby("category")["view"].count().to_dict()
        assert view_counts == {"ball": 3, "disc": 3, "rod": 3}
        assert predictions["right"].mean() > 0.8
        assert "teapot" in results.notes[0]
        assert "72 test views are identical to training views" in results.notes[1]
        assert "no view to test on: egg" in results.notes[-1]
    results = orec_sim.run(data=data, test_data=test_data, **SINGLE_STEP_SETTINGS)
    quizzed_directories = {view.partition("/")[0] for view in get_view_names(results, "quiz")}
    assert quizzed_directories == {"test:BALL", "test:disc"}
    assert len(get_view_names(results, "teach")) == 96
    for flags, message in (
        (["--test-data", data], "taught their quiz"),
        (["--test-data", test_data, "--category-map", "stik=rod"], "Did you mean 'stick'"),
        (["--test-data", test_data, "--split", "instance"], "leave out split"),
        (["--category-map", "a=b"], "--test-data"),
        (["--split", "official"], "train and test"),
    ):
        assert message in cli("run", "--data", data, *flags).stderr


def test_simulated_training_evaluates_on_real_test_views(external_data):
    results = orec_sim.crossval(views=8, test_data=external_data / "washington/crops", workers=0)
    predictions = results.predictions()
    assert set(predictions["category"]) == {"apple", "ball"}
    assert predictions["right"].mean() > 0.2  # Chance level is 1/51.


def test_modelnet_meshes_keep_official_split_without_unit(cli, tmp_path):
    for category, extents in (("bed", (80, 60, 20)), ("door", (900, 40, 2000))):
        for number, split in enumerate(["train", "train", "test"], 1):
            directory = tmp_path / "ModelNet" / category / split
            directory.mkdir(parents=True, exist_ok=True)
            mesh = trimesh.creation.box(np.add(extents, number))
            mesh.export(directory / f"{category}_{number}.off")
    results = orec_sim.run(objects="ModelNet", views=4, **SINGLE_STEP_SETTINGS)
    assert results.summary["final_accuracy"][0] == 1
    assert cli("render", "--objects", "ModelNet", "--views", 4, "--out", "set").returncode == 0
    view_rows = [line.split(",") for line in Path("set/views.csv").read_text().splitlines()[1:]]
    assert all(("/test/" in row[0]) == ("/test/" in row[-1]) for row in view_rows)
    test_views = {row[0].replace("/test", "")[:-4] for row in view_rows if "/test/" in row[0]}
    assert get_view_names(results, "quiz") == test_views
    assert len(test_views) == 4


def test_modelnet40_hdf5_directory_loads(tmp_path):
    for seed, name in enumerate(("train0", "train1", "test0")):
        write_h5(tmp_path / f"set/ply_data_{name}.h5", 20, seed)
    Path("set/shape_names.txt").write_bytes("\r\n".join([*SHAPES, ""]).encode())
    Path("set/train_files.txt").write_text("data/ply_data_train0.h5")
    Path("set/@eaDir").mkdir()  # metadata directory of a Synology file server
    Path("set/sessions").mkdir()
    Path("set/sessions/session_1.txt").write_text("ball_0001")
    results = orec_sim.run(data="set", **SINGLE_STEP_SETTINGS | {"features": "vfh+pairs"})
    assert set(results.per_category()["category"]) == set(SHAPES)
    assert (len(get_view_names(results, "teach")), results.summary["final_accuracy"][0]) == (40, 1)
    view = Recorded(Path("set")).view(ViewKey("ball", 0))
    assert len(view.points) == 256
    assert np.linalg.norm(view.points, axis=1).max() == pytest.approx(0.1)
    assert view.inside is not None
    unscaled_view = Recorded(Path("set/ply_data_train0.h5"), scale=1).view(ViewKey("ball", 0))
    assert (unscaled_view.points == make_normalized_clouds(20, 0)[0][0]).all()


def test_scanobjectnn_variants_are_not_merged(tmp_path):
    for seed, name in enumerate(("training", "test")):
        for variant in ("", "_augmentedrot_scale75"):
            write_h5(tmp_path / f"main_split/{name}_objectdataset{variant}.h5", 8, seed)
    with pytest.raises(OrecError, match="several data sets"):
        orec_sim.run(data="main_split", **SINGLE_STEP_SETTINGS)
    train, test = (f"main_split/{name}_objectdataset.h5" for name in ("training", "test"))
    results = orec_sim.run(data=train, test_data=test, **SINGLE_STEP_SETTINGS)
    assert list(results.per_category()["category"]) == ["bag", "bin", "box", "cabinet"]


class TensorDataset:
    """A PyTorch-style data set of channels-first tensors, which counts its reads."""

    classes = tuple(SHAPES)

    def __init__(self, clouds, labels):
        self.clouds = clouds
        self.labels = labels
        self.read_count = 0
        self.unpicklable = (item for item in ())

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, index):
        import torch

        self.read_count += 1
        return torch.tensor(self.clouds[index].T), torch.tensor(self.labels[index])


def test_npz_tensor_and_list_inputs_give_equal_events():
    clouds, labels = make_normalized_clouds(40, 0)
    names = np.array(list(SHAPES))[labels]
    np.savez("plain.npz", points=clouds, labels=names)
    np.savez_compressed("small.NPZ.npz", points=np.asfortranarray(clouds), labels=names.astype("S"))
    tensor_dataset = TensorDataset(clouds, labels)
    event_tables = [
        orec_sim.run(data=data, **BASE_SETTINGS).events().drop(columns="view")
        for data in (
            "plain.npz",
            "small.NPZ.npz",
            tensor_dataset,
            list(zip(clouds, names, strict=True)),
        )
    ]
    assert all(events.equals(event_tables[0]) for events in event_tables)
    assert tensor_dataset.read_count == 40


def test_metric_views_are_not_rescaled_in_sequences_or_npz(data):
    pairs = [
        (make_cloud(radii, seed), name) for name, radii in SHAPES.items() for seed in range(50, 53)
    ]
    points = [np.hstack([cloud.points, cloud.colors]) for cloud, _ in pairs]
    labels = [label for _, label in pairs]
    np.savez("set.npz", points=points, labels=labels, instances=np.arange(12))
    view = Recorded(Path("set.npz")).view(ViewKey("ball", 0))
    assert np.array_equal(view.points, orec_sim.read_view(pairs[0][0]).points)
    assert view.instance == "0"
    files = [(file, file.parts[-3]) for file in sorted(data.rglob("*.pcd"))]
    results = orec_sim.run(data=files, test_data=pairs, **SINGLE_STEP_SETTINGS)
    assert results.summary["final_accuracy"][0] > 0.7


@pytest.mark.ray
def test_precomputed_features_match_scikit_learn():
    from sklearn.neighbors import KNeighborsClassifier

    rng = np.random.default_rng(0)
    labels = np.arange(600) % 6
    features = rng.normal(size=(6, 20))[labels] + 2 * rng.normal(size=(600, 20))
    Path("set").mkdir()
    np.savez("set/train.npz", features=features[:400], labels=labels[:400])
    np.savez("set/test.npz", features=features[400:], labels=labels[400:])
    reference = KNeighborsClassifier(1, metric="cosine").fit(features[:400], labels[:400])
    expected_accuracy = pytest.approx(reference.score(features[400:], labels[400:]))
    settings = {"data": "set", "agent": "knn", "teacher": "incremental:ways=2", "orderings": 2}
    results = orec_sim.run(**settings, workers=0)
    assert list(results.summary["final_accuracy"]) == [expected_accuracy] * 2
    ray_results = orec_sim.run(**settings, workers=2)
    assert read_event_files(ray_results.folder) == read_event_files(results.folder)
    assert (
        orec_sim.crossval(data="set", agent="knn").summary["instance_accuracy"][0]
        == expected_accuracy
    )
    with pytest.raises(OrecError, match="given:kind=magnitudes"):
        orec_sim.run(data="set", distance="chiSquared")
    with pytest.raises(OrecError, match="no clouds to compute vfh"):
        orec_sim.run(data="set", features="vfh")


def test_large_npz_is_read_lazily():
    np.savez("set.npz", points=make_normalized_clouds(2000, 0, 2048)[0], labels=np.arange(2000) % 4)
    Recorded(Path("set.npz")).view(ViewKey("0", 0))
    tracemalloc.start()
    Recorded(Path("set.npz")).view(ViewKey("3", 499))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < Path("set.npz").stat().st_size / 10


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"points": np.ones((4, 9, 3))}, "no array called labels"),
        ({"labels": [1, 2], "x": [1, 2]}, "no array called features"),
        ({"labels": [1, 2, 3], "features": np.ones((2, 5))}, "has 2 views"),
        ({"labels": [0.5, 1], "features": np.ones((2, 5))}, "names or whole numbers"),
        ({"labels": np.array(["a", None]), "features": np.ones((2, 5))}, "Python objects"),
        ({"labels": [1, 2], "points": np.array([[1], [1, 2]], object)}, "Python objects"),
        ({"labels": [1, 2], "points": np.ones((2, 30, 30))}, "shape"),
        (
            {"labels": [1, 2] * 9, "features": np.full((18, 5), np.nan)},
            r"row \d+: its features hold NaN",
        ),
        ("set.npz", "truncated"),
        ("set.h5", "truncated"),
    ],
)
def test_invalid_array_file_error_names_file_and_cause(arrays, message):
    file_name = arrays if isinstance(arrays, str) else "set.npz"
    if isinstance(arrays, str):
        Path(file_name).write_bytes(b"PK\x03\x04 cut short")
    else:
        np.savez(file_name, **arrays)
    with pytest.raises(OrecError, match=f"{file_name}.*{message}"):
        orec_sim.run(data=file_name, workers=0)


def test_invalid_sequence_item_error_names_index():
    with pytest.raises(OrecError, match="item 1 of the data set: its label"):
        orec_sim.run(data=[(make_cloud(), "a"), (make_cloud(), 0.5)])
    with pytest.raises(OrecError, match="a sequence of"):
        orec_sim.run(data=iter([]))
