"""Official splits, from directory names and from list files."""

from pathlib import Path

import pytest

from orec_sim import OrecError
from orec_sim.scenes.datasets.layout import find_views


def create_files(*paths):
    for path in map(Path("set").joinpath, paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()


def list_views():
    return {view.path: view[1:] for view in find_views(Path("set"))[0]}


@pytest.mark.parametrize("pattern", ["{split}/{category}/1.pcd", "{category}/{split}/1.pcd"])
@pytest.mark.parametrize(
    "splits_by_directory",
    [
        {"train": "train", "test_hard": "test"},
        {"train_set": "train", "test_set": "test"},
        {"TrainSet": "train", "testset": "test"},
        {"lab-training": "train", "Test (kitchen)": "test", "test_easy": "test"},
        {"train2017": "train", "val2017": "validation"},
        {"train": "train", "eval": "validation", "holdout": "test"},
    ],
    ids=str,
)
def test_qualified_split_directories_are_not_categories(pattern, splits_by_directory):
    expected = {
        pattern.format(split=split, category=category): (category, None, split_name)
        for split, split_name in splits_by_directory.items()
        for category in ("mug", "train", "test_tube")
    }
    create_files(*expected, "docs/readme.md")
    assert list_views() == expected


@pytest.mark.parametrize("instance", ["", "1/", "blue/", "{category}_1/"])
def test_categories_named_like_splits_remain_categories(instance):
    categories = {"mug", "bowl", "valve", "test_tube", "train", "latest"}
    create_files(*(f"{name}/{instance.format(category=name)}1.pcd" for name in categories))
    assert {(view[0], view[2]) for view in list_views().values()} == {
        (category, "") for category in categories
    }


def test_unrecognized_directory_beside_split_is_rejected():
    create_files("train/mug/1.pcd", "train/bowl/1.pcd", "novel/mug/1.pcd")
    with pytest.raises(OrecError, match="'novel' has the same categories as 'train'"):
        list_views()


@pytest.mark.parametrize(
    "line",
    [
        "{c}_{n}",
        "{c}/{c}_{n}.pcd",
        "./data\\{c}\\{c}_{n}.ply",
        "{c}/{c}_{n} 3",
        '7,"{c}_{n}",{c}',
        "{c};{c}_{n}.pcd",
    ],
)
def test_list_files_assign_splits(line):
    create_files(
        *(
            f"{category}/{category}_{number}.pcd"
            for category in ("bed", "cone")
            for number in range(4)
        )
    )
    for name, categories, numbers in (
        ("net40_train", ["bed", "cone"], [0, 1]),
        ("net40_test", ["bed", "cone"], [1, 2, 9]),
        ("net10_train", ["bed"], [0]),
        ("net10_test", ["bed"], [3]),
    ):
        lines = [line.format(c=category, n=number) for category in categories for number in numbers]
        Path(f"set/{name}.txt").write_bytes("\r\n".join(["", *lines, ""]).encode("utf-8-sig"))
    views, notes = find_views(Path("set"))
    assert [view.subset for view in views] == ["train", "train", "test"] * 2
    assert all(text in " ".join(notes) for text in ("net10_test", "bed_3.pcd", "cone_9", "bed_1"))


def test_views_missing_from_test_list_default_to_train():
    create_files("mug/1.pcd", "mug/2.pcd", "bowl/1.pcd", "bowl/2.pcd", "splits/test.txt")
    Path("set/splits/test.txt").write_text("mug/1.pcd 2\nplate/2.pcd 1\n")
    assert [path for path, view in list_views().items() if view[2] != "train"] == ["mug/1.pcd"]
