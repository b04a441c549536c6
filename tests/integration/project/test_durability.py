"""No order of runs, sweeps, renders, drawings, kills, edits and saves loses finished work."""

import shutil
import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest
from helpers.data import make_cloud, write_data_set
from helpers.files import SimulatedKill, fail_at_write, read_files, snapshot_directory
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

import orec_sim
from orec_sim import Experiment, OrecError
from orec_sim.cli.recognition import recognize
from orec_sim.clouds.io.pcd import format_pcd
from orec_sim.clouds.sources import iterate_input_files
from orec_sim.contracts import View, ViewInfo
from orec_sim.studies.export.render import render_data_set

pytestmark = pytest.mark.usefixtures("no_report", "blank_plots")

UNREACHED_WRITE_INDEX = 10**6  # the index of a write that no command reaches


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr("orec_sim.studies.export.render._VIEWS_PER_JOB", 2)


class SeededScene:
    def __init__(self, seed=0):
        self.seed = seed

    def contents(self):
        return {
            name: [ViewInfo(f"{name}/{index}") for index in range(2)] for name in ("cup", "rod")
        }

    def view(self, key):
        return View(make_cloud(seed=10 * self.seed + key.number, count=50).points)


class DurabilityMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.root = Path(tempfile.mkdtemp(dir=".")).resolve()
        self.data = write_data_set(self.root / "data", ["mug", "rod"], views=6)
        self.other_data = write_data_set(self.root / "other", ["cup", "pen"], views=6)
        self.out = self.root / "out"
        self.sweep_directory = self.root / "sweep"
        self.render_directory = self.root / "rendered"
        self.memory_file = self.root / "memory"
        self.finished_files = {}  # contents by path: run outputs, renders and drawings
        self.saved_view_counts = Counter()  # by category
        self.learned_views = set()
        self.open_memories = {}
        self.seeds = iter(range(10**4, 10**5))
        self.is_rendered = False

    def try_command(self, command, write_index):
        """Return whether `command` succeeded. Assert that an OrecError leaves no change on disk."""
        before = snapshot_directory(self.root)
        try:
            with fail_at_write(write_index), suppress(SimulatedKill):
                command()
                return True
        except OrecError:
            assert snapshot_directory(self.root) == before
        return False

    def record_finished(self, files):
        for file in files:
            self.finished_files.setdefault(file, file.read_bytes())

    def run_study(self, **changes):
        study_settings = {
            "data": self.data,
            "features": "size",
            "workers": 0,
            "out": self.out,
        } | changes
        return orec_sim.run(**study_settings)

    @rule(
        orderings=st.integers(1, 3),
        seed=st.sampled_from([0, 0, 0, 1]),
        write_index=st.integers(0, 25),
    )
    def run_orderings(self, orderings, seed, write_index):
        if self.try_command(lambda: self.run_study(orderings=orderings, seed=seed), write_index):
            with tempfile.TemporaryDirectory() as reference_directory:
                reference = self.run_study(
                    orderings=orderings, seed=seed, out=reference_directory
                ).folder
                for file in reference.glob("events/*"):
                    assert (self.out / "events" / file.name).read_bytes() == file.read_bytes()
        self.record_finished([*self.out.glob("events/*.csv"), *self.out.glob("*/*.msgpack")])

    @rule(
        seeds=st.sampled_from([[1, 2], [3, 1, 2], [2, 3]]),
        is_other_data=st.booleans(),
        write_index=st.sampled_from([UNREACHED_WRITE_INDEX, UNREACHED_WRITE_INDEX, 1, 7, 14]),
    )
    def run_sweep(self, seeds, is_other_data, write_index):
        data = self.other_data if is_other_data else self.data
        changes = {"data": data, "seed": seeds, "orderings": 1, "out": self.sweep_directory}
        if self.try_command(lambda: self.run_study(**changes), write_index):
            assert set(orec_sim.load_results(self.sweep_directory).summary["seed"]) == set(seeds)
        self.record_finished(self.sweep_directory.glob("*/events/*.csv"))

    @rule(seed=st.sampled_from([0, 0, 1]), write_index=st.integers(0, 14))
    def render_scene(self, seed, write_index):
        experiment = Experiment(scene=SeededScene, seed=seed, workers=0, out=self.render_directory)
        if self.try_command(lambda: render_data_set(experiment), write_index):
            assert not self.is_rendered
            self.is_rendered = True
            with tempfile.TemporaryDirectory() as reference_directory:
                expected = read_files(render_data_set(experiment.but(out=reference_directory)))
            assert read_files(self.render_directory) == expected
            self.record_finished(self.render_directory / name for name in expected)

    @precondition(lambda self: self.memory_file.exists())
    @rule(directory=st.sampled_from(["mug", "mug/depth"]), view_index=st.integers(0, 1))
    def draw_boxes(self, directory, view_index):
        inputs = list(iterate_input_files(str(self.data)))
        recognize(inputs[view_index], memory=self.memory_file, draw=self.data / directory)
        assert list(iterate_input_files(str(self.data))) == inputs
        drawings = list(self.data.rglob("*.png"))
        assert drawings
        self.record_finished(drawings)

    @precondition(lambda self: (self.out / "summary.csv").exists())
    @rule(edit=st.sampled_from(["delete", "cut", "mean", "semicolons"]))
    def edit_summary(self, edit):
        file = self.out / "summary.csv"
        text = file.read_text()
        edited_texts = {
            "cut": text[:-30],
            "mean": text + "mean,1\n",
            "semicolons": text.replace(",", ";"),
        }
        if edit == "delete":
            file.unlink()
        else:
            file.write_text(edited_texts[edit])

    @rule(view_index=st.integers(0, 5))
    def edit_view(self, view_index):
        (self.data / f"mug/{view_index}.pcd").write_bytes(
            format_pcd(make_cloud(seed=next(self.seeds)))
        )

    @rule(write_index=st.integers(0, 2))
    def learn_data_set(self, write_index):
        views = {(file.parent.name, file.read_bytes()) for file in self.data.glob("*/*.pcd")}
        if self.try_command(
            lambda: orec_sim.learn(self.memory_file, data=self.data, features="size", workers=0),
            write_index,
        ):
            self.saved_view_counts.update(category for category, _ in views - self.learned_views)
            self.learned_views |= views

    @rule(
        client=st.sampled_from("ab"),
        write_index=st.integers(0, 2),
        is_saved=st.booleans(),
        is_new=st.booleans(),
    )
    def teach_view(self, client, write_index, is_saved, is_new):
        if client not in self.open_memories and (is_new or not self.memory_file.exists()):
            self.open_memories[client] = orec_sim.Memory("knn", "size"), Counter()
        elif client not in self.open_memories:
            self.open_memories[client] = orec_sim.load_memory(self.memory_file), Counter()
        memory, unsaved_counts = self.open_memories[client]
        memory.teach(make_cloud(seed=next(self.seeds)), client)
        unsaved_counts[client] += 1
        if is_saved and self.try_command(lambda: memory.save(self.memory_file), write_index):
            self.saved_view_counts += unsaved_counts
            unsaved_counts.clear()

    @invariant()
    def check_finished_files_unchanged(self):
        assert {file: file.read_bytes() for file in self.finished_files} == self.finished_files

    @invariant()
    def check_sweep_uses_one_data_set(self):
        events = [file.read_text() for file in self.sweep_directory.glob("*/events/*.csv")]
        assert len({"mug" in text for text in events}) <= 1

    @invariant()
    def check_incomplete_render_is_rejected(self):
        if self.render_directory.exists() and not self.is_rendered:
            with pytest.raises(OrecError, match="incomplete"):
                list(iterate_input_files(str(self.render_directory)))

    @invariant()
    def check_saved_view_counts(self):
        stored_counts = (
            orec_sim.load_memory(self.memory_file).stored_views()
            if self.memory_file.exists()
            else {}
        )
        assert stored_counts == self.saved_view_counts

    def teardown(self):
        shutil.rmtree(self.root)


TestDurability = DurabilityMachine.TestCase
TestDurability.settings = settings(max_examples=25, stateful_step_count=20)
