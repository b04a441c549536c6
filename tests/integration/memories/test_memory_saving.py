"""`Memory.save` never loses a taught view, a threshold or an unrelated file."""

from pathlib import Path

import pytest
from helpers.data import make_cloud, write_data_set

import orec_sim
from orec_sim import Memory, OrecError, load_memory


def create_memory(category="first"):
    memory = Memory("knn", "size")
    memory.teach(make_cloud(), category)
    return memory


def learn_category(path, category):
    directory = write_data_set(Path(f"data-{category}"), [category], views=2)
    return orec_sim.learn(path, data=directory, workers=0, quiet=True)


def test_new_memory_keeps_views_that_learn_added_between_saves():
    memory = create_memory()
    memory.save("m")
    learn_category("m", "learned")
    memory.teach(make_cloud(seed=1), "second")
    memory.save("m")
    expected = {"first": 1, "learned": 2, "second": 1}
    assert load_memory("m").stored_views() == memory.stored_views() == expected


def test_merge_applies_to_every_saved_file():
    create_memory().save("original")
    memory = load_memory("original")
    memory.teach(make_cloud(seed=1), "second")
    memory.save("copy")
    learn_category("original", "learned")
    memory.save("original")
    memory.save("copy")
    expected = {"first": 1, "learned": 2, "second": 1}
    assert load_memory("original").stored_views() == load_memory("copy").stored_views() == expected


def test_merge_of_two_diverged_files_is_rejected():
    memory = create_memory()
    for name in ("a", "b"):
        memory.save(name)
        learn_category(name, name)
    memory.save("a")
    with pytest.raises(OrecError, match="merged from another file"):
        memory.save("b")
    assert load_memory("b").stored_views() == {"first": 1, "b": 2}
    assert memory.stored_views() == {"first": 1, "a": 2}


@pytest.mark.parametrize("is_memory", [True, False])
def test_unrelated_file_is_replaced_only_with_overwrite(is_memory):
    path = Path("existing")
    if is_memory:
        create_memory("other").save(path)
    else:
        path.write_text("notes")
    contents = path.read_bytes()
    with pytest.raises(OrecError, match=r"existing exists.*overwrite=True"):
        create_memory().save(path)
    assert path.read_bytes() == contents
    create_memory().save(path, overwrite=True)
    assert load_memory(path).stored_views() == {"first": 1}


def test_empty_file_is_written():
    Path("empty").touch()
    create_memory().save("empty")
    assert load_memory("empty").stored_views() == {"first": 1}


def test_unknown_below_survives_save_learn_and_merge():
    memory = create_memory()
    memory.save("m")
    other_memory = load_memory("m")
    memory.unknown_below = 0.83
    memory.save("m")
    assert learn_category("m", "learned").unknown_below == 0.83
    other_memory.save("m")
    assert load_memory("m").unknown_below == 0.83
    memory.unknown_below = 0.2
    memory.save("m")
    assert load_memory("m").unknown_below == 0.2


@pytest.mark.parametrize("path", ["m", "new/directory/m"])
@pytest.mark.parametrize("cause", ["damaged view", "unknown agent"])
def test_rejected_learn_changes_nothing_on_disk(path, cause):
    create_memory().save("m")
    directory = write_data_set(Path("data"), ["mug"], views=2)
    if cause == "damaged view":
        (directory / "mug/1.pcd").write_text("not a cloud")

    def read_tree():
        return {file: file.is_file() and file.read_bytes() for file in Path().rglob("*")}

    before = read_tree()
    with pytest.raises(OrecError):
        orec_sim.learn(
            path, data=directory, agent="absent" if cause == "unknown agent" else "knn", workers=0
        )
    assert read_tree() == before
