"""Discovery of categories, instances and views in a data set's directories."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers.data import make_cloud
from helpers.dataset_files import create_empty_files

from orec_sim import OrecError
from orec_sim.scenes.datasets.layout import find_views
from orec_sim.scenes.datasets.recorded import Recorded


def test_course_layout_strips_category_suffix(tmp_path):
    names = ("Mug_Category/Mug_Object0.pcd", "Mug_Category/Category.txt", "Unknown/a.pcd")
    create_empty_files(tmp_path / "Category", *names)
    for root in (tmp_path, tmp_path / "Category"):
        assert [view.category for view in find_views(root)[0]] == ["Mug"]


def test_washington_layout_gives_categories_and_instances(external_data):
    crops = external_data / "washington/crops"
    assert list(Recorded(crops).contents()) == ["apple", "ball"]
    assert len(Recorded(crops, labels="instance").contents()) == 5
    assert len(find_views(crops)[0]) == len(list(crops.rglob("*_depthcrop.png")))


def test_view_in_two_formats_counts_once_and_file_name_gives_instance(tmp_path):
    create_empty_files(
        tmp_path, "cup/cup_2_1_10.pcd", "cup/cup_2_1_10_depthcrop.png", "cup/cup_2_1_9.PLY"
    )
    assert find_views(tmp_path)[0] == [
        ("cup/cup_2_1_9.PLY", "cup", "cup_2", ""),
        ("cup/cup_2_1_10.pcd", "cup", "cup_2", ""),
    ]


def test_ambiguous_empty_and_deeply_nested_layouts_are_rejected(tmp_path):
    with pytest.raises(OrecError, match="a directory per category"):
        find_views(tmp_path)
    create_empty_files(tmp_path, "Mug/a.pcd", "mug_Category/a.pcd")
    with pytest.raises(OrecError, match="one category"):
        find_views(tmp_path)
    shutil.rmtree(tmp_path / "mug_Category")
    with pytest.raises(OrecError, match="instance ids"):
        Recorded(tmp_path, labels="instance")
    create_empty_files(tmp_path, "Mug/1/2/3/4/5/6/a.pcd")
    with pytest.raises(OrecError, match="nested"):
        find_views(tmp_path)


@pytest.mark.parametrize("pattern", ["{split}/{name}/{view}.pcd", "{name}/{split}/{view}.pcd"])
def test_split_directories_are_neither_categories_nor_instances(tmp_path, pattern):
    for name in ("mug", "bowl"):
        create_empty_files(
            tmp_path,
            *(pattern.format(split=split, name=name, view=split) for split in ("train", "Test")),
        )
    expected = [(name, None, split) for name in ("bowl", "mug") for split in ("test", "train")]
    assert [view[1:] for view in find_views(tmp_path)[0]] == expected


def test_txt_and_npy_clouds_are_distinguished_from_auxiliary_files(tmp_path):
    (tmp_path / "mug").mkdir()
    np.savetxt("mug/1.txt", make_cloud().points)
    np.save("mug/2.npy", make_cloud(seed=1).points)
    np.savetxt("mug/1.pose.txt", np.eye(4))
    np.save("mug/features.npy", np.ones((9, 512)))
    (tmp_path / "mug/list.txt").write_text("1.txt\n2.npy\n")
    views, [note] = find_views(tmp_path)
    assert [view.path for view in views] == ["mug/1.txt", "mug/2.npy"]
    assert "list.txt" in note


def test_labelled_csv_clouds_are_views_but_metadata_tables_are_not():
    Path("set/mug").mkdir(parents=True)
    table = pd.DataFrame(make_cloud().points, columns=list("xyz"))
    table.assign(label="mug").to_csv("set/mug/named.csv", index=False)
    (table + 0.1).assign(label="mug").to_csv("set/mug/bare.csv", index=False, header=False)
    table.assign(file="1.pcd").to_csv("set/mug/poses.csv", index=False)
    table.set_axis(list("abc"), axis=1).assign(label="mug").to_csv("set/mug/sizes.csv")
    views = Recorded(Path("set")).contents()["mug"]
    assert [view.name for view in views] == ["mug/bare.csv", "mug/named.csv"]
