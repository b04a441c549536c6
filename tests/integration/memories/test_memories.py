"""Memory files: concurrent writers, plug-in state and descriptor compatibility."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from helpers.data import make_cloud, write_data_set
from helpers.plug_ins import Nearest
from helpers.studies import build_command

import orec_sim
from orec_sim import OrecError, load_memory


@pytest.fixture
def memory_file(data):
    orec_sim.learn("m", data=data, features="size", workers=0)
    return Path("m")


def test_concurrent_learn_commands_keep_all_views(tmp_path):
    data_directories = [
        write_data_set(tmp_path / name, [f"{name}1", f"{name}2"], views=5) for name in "ab"
    ]
    processes = [
        subprocess.Popen(
            build_command("learn", "--data", directory, "--features", "size", "--memory", "m")
        )
        for directory in data_directories
    ]
    assert [process.wait(120) for process in processes] == [0, 0]
    assert load_memory("m").stored_views() == dict.fromkeys(("a1", "a2", "b1", "b2"), 5)


def test_concurrent_saves_to_one_file_keep_all_views(memory_file):
    def teach_and_save(name):
        loaded = load_memory(memory_file)
        for seed in range(15):
            loaded.teach(make_cloud(seed=seed), name)
            loaded.save(memory_file)

    with ThreadPoolExecutor(3) as threads:
        list(threads.map(teach_and_save, "xyz"))
    view_counts = load_memory(memory_file).stored_views()
    assert [view_counts[name] for name in ("x", "y", "z", "rod")] == [15, 15, 15, 24]


def test_save_rejects_file_replaced_by_other_memory(memory_file, data):
    loaded = load_memory(memory_file)
    orec_sim.learn("other", data=data, features="good", workers=0).save(memory_file, overwrite=True)
    with pytest.raises(OrecError, match="replaced by another memory"):
        loaded.save(memory_file)


def test_save_preserves_symlink_and_file_mode(memory_file):
    memory_file.chmod(0o600)
    Path("link").symlink_to(memory_file)
    loaded = load_memory("link")
    loaded.teach(make_cloud(), "new")
    loaded.save("link")
    assert Path("link").is_symlink()
    assert memory_file.stat().st_mode & 0o777 == 0o600
    assert "new" in load_memory(memory_file).stored_views()


def test_learn_skips_views_already_taught_in_run(data, no_report):
    results = orec_sim.run(data=data, features="size", orderings=1, workers=0)
    [file] = results.folder.glob("memories/*")
    assert sum(orec_sim.learn(file, data=data, workers=0).stored_views().values()) == 96


class TensorAgent(Nearest):
    def state(self):
        import torch

        weights = {"half": torch.ones(2, 3, dtype=torch.bfloat16).T, "one": torch.tensor(7)}
        return super().state() | weights | torch.nn.Linear(2, 1).state_dict(keep_vars=True)

    def restore(self, state):
        super().restore(state)
        self.restored = state


class Unsaveable(Nearest):
    def state(self):
        return {"model": object()}


def test_tensors_are_saved_and_unserialisable_state_does_not_fail_run(data, no_report):
    import torch

    results = orec_sim.run(data=data, agent=[TensorAgent, Unsaveable], orderings=1, workers=0)
    assert results.summary["gca"].nunique() == 1
    assert results.failures.empty
    assert "Unsaveable cannot be saved" in results.notes[0]
    [file] = results.folder.glob("memories/*")
    state = load_memory(file, agent=TensorAgent).agent.restored
    assert state["half"].equal(torch.ones(3, 2, dtype=torch.bfloat16))
    assert (state["one"].item(), state["weight"].shape) == (7, (1, 2))


def make_extents_descriptor(power):
    class Extents:
        kind = "magnitudes"

        def describe(self, cloud):
            return np.ptp(cloud.points, axis=0) ** power

    return Extents


def test_changed_descriptor_is_rejected_without_earlier_settings(data):
    orec_sim.learn("m", data=data, features=make_extents_descriptor(1), workers=0)
    rod_file = data / "rod/rod_0/0.pcd"
    assert load_memory("m", features=make_extents_descriptor(1)).ask(rod_file).category == "rod"
    with pytest.raises(OrecError, match="other values than when this memory was taught"):
        load_memory("m", features=make_extents_descriptor(2)).ask(rod_file)
    with pytest.raises(OrecError, match="other values"):
        orec_sim.learn("m", data=data, features=make_extents_descriptor(2), workers=0)

    class Extents:
        kind = "magnitudes"
        earlier_settings = {"power": 1}  # noqa: RUF012

        def __init__(self, power: int = 2):
            self.power = power

        def describe(self, cloud):
            return np.ptp(cloud.points, axis=0) ** self.power

    Extents.__qualname__ = make_extents_descriptor(1).__qualname__
    assert load_memory("m", features=Extents).ask(rod_file)[:3] == ("rod", 1, None)


def test_cache_inside_data_directory_is_rejected(tmp_path, monkeypatch):
    data = write_data_set(tmp_path / "data", views=2)
    monkeypatch.setenv("OREC_SIM_CACHE", str(data))
    for cache in (None, "elsewhere"):
        with pytest.raises(OrecError, match="never written to"):
            orec_sim.run(data=data, features="size", cache=cache)
