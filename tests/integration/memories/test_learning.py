"""Memories that runs and `learn` write: answers, further teaching and invalid files."""

import zlib

import numpy as np
import pytest
from helpers.data import SHAPES, make_cloud, write_data_set
from helpers.studies import get_plug_in_spec

import orec_sim
from orec_sim import OrecError
from orec_sim.utils.io.packing import pack, unpack


def test_run_memory_reproduces_quiz_answers_and_accepts_new_categories(data):
    results = orec_sim.run(data=data, split="instance", orderings=1, workers=0)
    run = results.summary["run"][0]
    memory = orec_sim.load_memory(results.folder / "memories" / f"{run}.msgpack")
    quiz = results.events(run).query("action == 'quiz'")
    answers = memory.ask_all([data / view for view in quiz["view"]])
    assert [answer.category for answer in answers] == quiz["answer"].tolist()
    np.testing.assert_allclose(
        [answer.confidence for answer in answers], quiz["confidence"], atol=1e-4
    )
    memory.teach(make_cloud((25, 20, 15)), "crate")
    memory.save("again.msgpack")
    reloaded = orec_sim.load_memory("again.msgpack")
    assert reloaded.ask(make_cloud((25, 20, 15), seed=1)).category == "crate"


def test_learn_extends_memory_and_rejects_different_agent(data, tmp_path):
    memory = orec_sim.learn("m.msgpack", data=data, features="size", workers=0)
    assert memory.stored_views() == dict.fromkeys(SHAPES, 24)
    extended_data = write_data_set(tmp_path / "more", views=30)  # the first 24 views are the same
    extended_memory = orec_sim.learn("m.msgpack", data=extended_data, workers=0)
    assert extended_memory.stored_views() == dict.fromkeys(SHAPES, 30)
    before = (tmp_path / "m.msgpack").read_bytes()
    with pytest.raises(OrecError, match="holds knn"):
        orec_sim.learn("m.msgpack", data=data, features="good", workers=0)
    assert (tmp_path / "m.msgpack").read_bytes() == before


def test_load_memory_rejects_corrupt_newer_and_untrusted_files(data, tmp_path):
    orec_sim.learn("m", data=data, features="size", workers=0)
    valid_contents = (tmp_path / "m").read_bytes()
    body = unpack(zlib.decompress(unpack(valid_contents)["body"]))
    (tmp_path / "trap.py").write_text("open('ran', 'w')")
    body["agent"]["name"] = "trap:Agent"
    for contents, message in (
        (valid_contents[:-20], "damaged"),
        (valid_contents[:200] + bytes([valid_contents[200] ^ 1]) + valid_contents[201:], "damaged"),
        (b"\x80\x04K\x01.", "damaged"),
        (b"", "damaged"),
        (pack(unpack(valid_contents) | {"version": 2}), "Upgrade"),
        (pack(unpack(valid_contents) | {"body": zlib.compress(pack(body))}), "If you trust that"),
    ):
        (tmp_path / "bad").write_bytes(contents)
        with pytest.raises(OrecError, match=f"bad: .*{message}"):
            orec_sim.load_memory("bad")
    assert not (tmp_path / "ran").exists()


def test_plug_in_memory_loads_when_agent_is_specified(data):
    orec_sim.learn("m", data=data, agent=get_plug_in_spec("Nearest"), workers=0)
    memory = orec_sim.load_memory("m", agent=get_plug_in_spec("Nearest"))
    assert memory.ask(make_cloud(SHAPES["rod"])).category == "rod"


def test_learn_accepts_agent_name_for_memory_with_earlier_settings(data):
    orec_sim.Memory("default:balance=0,candidates=160,rescale=false", "size").save("older")
    memory = orec_sim.learn("older", data=data, agent="default", workers=0)
    assert memory.agent.balance == 0
    assert sum(memory.stored_views().values()) == 96


def test_learning_continues_with_the_vertical_that_was_found_in_the_data():
    rng = np.random.default_rng(0)
    heights, angles = rng.random((2, 20, 300))
    radii = 0.5 * (1 - heights)
    cones = np.stack([radii * np.cos(7 * angles), heights - 0.5, radii * np.sin(7 * angles)], 2)
    np.savez("cones.npz", points=cones.astype(np.float32), labels=np.arange(20) % 2)
    for _ in range(2):
        memory = orec_sim.learn("m", data="cones.npz", features="upright", workers=0)
        assert list(map(str, memory.features)) == ["upright:axis=y"]


def test_vertical_of_a_cloud_is_normalized_and_validated():
    points = make_cloud().points
    view = orec_sim.read_view(orec_sim.Cloud(points, up=[0, -2, 0]))
    assert view.up.tolist() == [0, -1, 0]
    for up in ([0, 0, 0], [0, 1], [np.nan, 0, 1]):
        with pytest.raises(orec_sim.BadView, match="`up` must be"):
            orec_sim.read_view(orec_sim.Cloud(points, up=up))
