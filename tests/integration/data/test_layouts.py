"""Studies and memories on data sets with invalid, duplicated or unrelated files."""

import shutil
import unicodedata

import pytest
from helpers.data import make_cloud, write_data_set
from helpers.dataset_files import create_empty_files
from helpers.studies import read_event_files

import orec_sim
from orec_sim import OrecError
from orec_sim.scenes.datasets.layout import find_views
from orec_sim.scenes.datasets.recorded import Recorded

pytestmark = pytest.mark.usefixtures("blank_plots")


def test_unrelated_files_and_unicode_normalization_do_not_change_events(tmp_path):
    names = ["café cup", "rod", "disc"]
    clean = write_data_set(tmp_path / "clean", names)
    cluttered = write_data_set(
        tmp_path / "messy", [unicodedata.normalize("NFD", name) for name in names]
    )
    for file in list(cluttered.rglob("*1.pcd")):
        file.rename(file.with_suffix(".PCD"))
    create_empty_files(
        cluttered,
        ".DS_Store",
        "rod/._1.pcd",
        "rod/notes.txt",
        "__MACOSX/rod/1.pcd",
        "docs/a.pdf",
        "x.pcd",
    )
    before = sorted(cluttered.rglob("*"))
    events = []
    for root in (clean, cluttered):
        results = orec_sim.run(data=root, features="good", orderings=1, workers=0)
        text = next(iter(read_event_files(results.folder).values())).decode()
        events.append(unicodedata.normalize("NFC", text).lower())
    assert events[0] == events[1]
    assert sorted(cluttered.rglob("*")) == before


def test_bad_view_aborts_study_unless_skip_bad_is_set(tmp_path, cli):
    data = write_data_set(tmp_path / "data", views=6)
    (data / "rod/3.pcd").write_bytes((data / "rod/3.pcd").read_bytes()[:500])
    for study in ("run", "crossval"):
        arguments = (study, "--data", data, "--features", "good", "--workers", 0, "--out", study)
        aborted = cli(*arguments)
        assert aborted.returncode == 1
        assert all(text in aborted.stderr for text in ("rod/3.pcd", "truncated", "--skip-bad"))
        skipped = cli(*arguments, "--skip-bad")
        assert skipped.returncode == 0
        assert "rod/3.pcd" in skipped.stderr
        assert "rod/3.pcd" in (tmp_path / study / "skipped.txt").read_text()
    assert not any(b"rod/3.pcd" in events for events in read_event_files("run").values())


def test_output_inside_data_directory_is_rejected(data, monkeypatch):
    monkeypatch.chdir(data)
    with pytest.raises(OrecError, match="never written to"):
        orec_sim.run(data=".", features="good", workers=0)
    assert not (data / "results").exists()


def test_every_ignored_path_is_reported(cli, tmp_path):
    data = write_data_set(tmp_path / "data", ["Mug_Category", "Fork_Category", "Unknown"], views=4)
    create_empty_files(data, "Bowl_Category/photo.jpg")
    (data / "Lost_Category").symlink_to(tmp_path / "unplugged")
    (data / "Mug_Category/9.pcd").symlink_to(tmp_path / "gone.pcd")
    (data / "Cup_Category").symlink_to(data / "Mug_Category")
    (data / "Fork_Category/up").symlink_to(data)
    assert {name: len(views) for name, views in Recorded(data).contents().items()} == {
        "Fork": 4,
        "Mug": 4,
    }
    for command in (("run", "--orderings", 1), ("crossval",), ("learn", "--memory", "m")):
        stderr = cli(*command, "--data", data, "--features", "size").stderr
        for name in ("Unknown", "Bowl_Category", "Lost_Category", "9.pcd", "Cup_Category", "/up"):
            assert name in stderr


@pytest.mark.parametrize(
    "variant", ["Café cup", "café  cup", "café_cup", "cafe\u0301 cup", "café cup "]
)
def test_equivalent_category_names_conflict_in_data_set_and_merge_in_memory(tmp_path, variant):
    data = write_data_set(tmp_path / "data", ["café cup", variant], views=2)
    with pytest.raises(OrecError, match="one category"):
        find_views(data)
    (tmp_path / "more").mkdir()
    (data / variant).rename(tmp_path / "more" / variant)
    orec_sim.learn("m", data=data, features="size", workers=0)
    memory = orec_sim.learn("m", data=tmp_path / "more", workers=0)
    memory.teach(make_cloud(), variant)
    assert memory.stored_views() == {"café cup": 5}


def test_duplicates_count_once_and_only_candidates_are_hashed(tmp_path, monkeypatch):
    data = write_data_set(tmp_path / "data", views=6)
    clean = orec_sim.crossval(data=data, features="good", workers=0)
    for file in list(data.glob("rod/*.pcd")):
        shutil.copy(file, file.with_stem(f"0 ({file.stem})"))
    shutil.copy(data / "egg/1.pcd", data / "ball/egg 1.pcd")
    with_duplicates = orec_sim.crossval(data=data, features="good", workers=0)
    [run] = clean.summary["run"]
    assert with_duplicates.predictions(run).equals(clean.predictions(run))
    assert "rod/0 (3).pcd (a copy of rod/3.pcd)" in with_duplicates.notes[0]
    assert "different categories" in with_duplicates.notes[1]

    hashed_files = []
    monkeypatch.setattr(
        "orec_sim.scenes.datasets.duplicates.compute_content_digest", hashed_files.append
    )
    Recorded(data)
    assert len(hashed_files) == 14
