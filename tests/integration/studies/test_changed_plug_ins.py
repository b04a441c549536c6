"""Cache invalidation and resume checks after a plug-in, or a file that it reads, changes."""

import os
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import trimesh
from helpers.data import make_cloud
from helpers.files import read_files
from helpers.studies import get_plug_in_spec, read_event_files

import orec_sim
from orec_sim.clouds.io.pcd import format_pcd
from orec_sim.errors import OrecError
from orec_sim.features.extractor import FeatureExtractor
from orec_sim.settings.experiment import CROSSVAL_SETTINGS
from orec_sim.studies.planning.plan import Plan
from orec_sim.teaching.session import TeachingSession
from orec_sim.teaching.study import PersonStudy
from orec_sim.utils.introspection import file_reads
from orec_sim.utils.io.yaml_files import read_yaml
from orec_sim.workers.feature_worker import FeatureRequirements, FeatureWorker
from orec_sim.workers.observations import ObservationCache

pytestmark = pytest.mark.usefixtures("no_report", "blank_plots")

HEADER = """
import functools, os
from pathlib import Path
import numpy as np
import orec_sim
from orec_sim import Answer, View, ViewInfo
"""
# Only wide clouds use the table, so the probe cloud does not show a change.
DESCRIPTOR = """
@functools.cache
def load_table():
    return np.loadtxt("table.txt")

class Table:
    kind = "signed"
    def describe(self, cloud):
        size = np.ptp(cloud.points, axis=0)
        is_rod = size[0] > 3 * size[1]
        return size * {expression} if is_rod else size
"""
FILE_SCENE = """
class Files:
    def contents(self):
        return {{name: [ViewInfo(f"{{name}}/{{i}}") for i in range(6)] for name in "abcd"}}
    def view(self, key):
        path = f"clouds/{{key.category}}{{key.number}}.pcd"
        return View(np.asarray({expression}, np.float32))
"""
SIMULATED_SCENE = """
class Meshes:
    def __init__(self):
        self.simulator = orec_sim.Simulator("none", "camera.yaml", noise=False, hollow=False)
    def contents(self):
        return {name: [ViewInfo(f"{name}/{i}") for i in range(4)] for name in "ab"}
    def view(self, key):
        self.simulator.reset(key.number)
        item = self.simulator.place(f"{key.category}{key.number % 2}.obj", turn=20 * key.number)
        return self.simulator.capture(around=item).view(item)
"""
AGENT = """
class Nearest:
    features = "size"
    def __init__(self):
        self.views = []
    def teach(self, observation, category):
        self.views.append((observation.vector, category))
    def ask(self, observation):
        distances = [np.abs(vector - observation.vector).sum() for vector, _ in self.views]
        return Answer(self.views[np.argmin(distances)][1], 0.5)
"""


def load_class(source, name, monkeypatch=None):
    """Define a class as a notebook does. With `monkeypatch`, as if in a new process."""
    if monkeypatch:
        monkeypatch.setattr(file_reads, "_log", [])
        monkeypatch.setattr(file_reads, "_latest_stamps", {})
    namespace = {"__name__": "__main__"}
    exec(HEADER + source, namespace)
    return namespace[name]


def fetch_features(cache="cache", **settings):
    """Return the features of all views, and how many of them were computed."""
    plan = Plan(orec_sim.Experiment(workers=0, **settings), CROSSVAL_SETTINGS)
    scene_plug_in = plan.scene.component.plug_in
    features = FeatureRequirements(plan.features)
    worker = FeatureWorker(
        plan.scene, plan.index, features, Path(cache), scene_plug_in=scene_plug_in
    )
    described_views = ObservationCache(worker, plan.configurations[0].kinds_by_feature).fetch(
        plan.index.keys()
    )
    return [item.observation.vector.tolist() for item in described_views], worker.get_counters()[
        "descriptions"
    ]


def assert_cache_invalidated(create_settings, change):
    """Assert that cached features are reused until `change` is called, then recomputed once."""
    before, count = fetch_features(**create_settings())
    assert count == len(before)
    assert fetch_features(**create_settings()) == (before, 0)
    change()
    after, _ = fetch_features(**create_settings())
    assert after == fetch_features("empty", **create_settings())[0] != before
    assert fetch_features(**create_settings()) == (after, 0)


def write_clouds():
    Path("clouds").mkdir()
    for index, category in enumerate("abcd"):
        for number in range(6):
            cloud = make_cloud((3 + 2 * index, 4, 2), number, count=50)
            Path(f"clouds/{category}{number}.pcd").write_bytes(format_pcd(cloud))


@pytest.mark.parametrize("is_new_process", [False, True])
@pytest.mark.parametrize("expression", ["load_table()", "np.loadtxt('tab' + 'le.txt'[:9])"])
def test_changed_table_invalidates_cache(data, monkeypatch, expression, is_new_process):
    Path("table.txt").write_text("1 1 1")
    original_stat = Path("table.txt").stat()

    def change_table():
        Path("table.txt").write_text("1 2 1")
        os.utime("table.txt", ns=(original_stat.st_atime_ns, original_stat.st_mtime_ns))

    source = DESCRIPTOR.format(expression=expression)
    assert_cache_invalidated(
        lambda: {
            "data": data,
            "features": load_class(source, "Table", is_new_process and monkeypatch),
        },
        change_table,
    )


def test_stale_in_memory_table_does_not_corrupt_cache(data, monkeypatch):
    source = DESCRIPTOR.format(expression="load_table()").replace('"table.txt"', '"%s.txt" % 1')
    Path("1.txt").write_text("1 1 1")
    descriptor = load_class(source, "Table")
    original_features, _ = fetch_features(data=data, features=descriptor)
    Path("1.txt").write_text("1 2 1")
    assert fetch_features(data=data, features=descriptor)[0] == original_features
    assert (
        fetch_features(data=data, features=load_class(source, "Table", monkeypatch))[0]
        != original_features
    )


def test_table_opened_at_import_invalidates_cache(data):
    source = DESCRIPTOR.format(expression="ARCHIVE['table']") + "ARCHIVE = np.load('table.npz')"
    np.savez("table.npz", table=[1, 1, 1])
    assert_cache_invalidated(
        lambda: {"data": data, "features": load_class(source, "Table")},
        lambda: np.savez("table.npz", table=[1, 2, 1]),
    )


def test_created_file_invalidates_cache(data):
    source = DESCRIPTOR.format(expression="(2 if Path('flag').exists() else 1)")
    assert_cache_invalidated(
        lambda: {"data": data, "features": load_class(source, "Table")}, Path("flag").touch
    )


def test_changed_environment_variable_invalidates_cache(data, monkeypatch):
    source = DESCRIPTOR.format(expression="1").replace(
        "is_rod =", "size *= int(os.environ.get('GAIN', 1)); is_rod ="
    )
    assert_cache_invalidated(
        lambda: {"data": data, "features": load_class(source, "Table")},
        lambda: monkeypatch.setenv("GAIN", "2"),
    )


def test_file_written_by_plug_in_is_not_a_dependency(data):
    source = DESCRIPTOR.format(expression="1").replace(
        "is_rod =", "Path('log.txt').open('a').write('x'); is_rod ="
    )
    counts = [fetch_features(data=data, features=load_class(source, "Table"))[1] for _ in range(3)]
    assert counts == [96, 0, 0]


def test_compiler_reads_and_temporary_directories_are_not_inputs():
    source = """
import numba, tempfile, subprocess

def describe():
    with tempfile.TemporaryDirectory() as directory:
        copy = Path(directory, "copy.txt")
        subprocess.run(["cp", "table.txt", copy], check=True)
        return numba.njit(lambda values: values.sum())(np.loadtxt(copy))
"""
    Path("table.txt").write_text("1 2 3")
    describe = load_class(source, "describe")
    plug_in = file_reads.PlugIn(
        origin=str(Path.cwd()), module="__main__", name="describe", opens_only=False
    )
    with file_reads.track_reads(plug_in):
        assert describe() == 6
    assert [state.path for state in file_reads.InputSet([plug_in]).update()] == ["table.txt"]


@pytest.mark.parametrize(
    ("expression", "change"),
    [
        ("OVERRIDES.get('gain', 1)", lambda namespace: namespace["OVERRIDES"].update(gain=2)),
        ("self.config.GAIN", lambda _: setattr(sys.modules["gain_config"], "GAIN", 2)),
        ("read_gain()", lambda _: setattr(sys.modules["gain_config"], "GAIN", 2)),
    ],
)
def test_global_that_affects_some_views_invalidates_cache(
    data, tmp_path, monkeypatch, expression, change
):
    Path("gain_config.py").write_text("GAIN = 1")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "gain_config", __import__("gain_config"))
    sys.modules["gain_config"].GAIN = 1
    source = DESCRIPTOR.format(expression=expression) + (
        "    config = __import__('gain_config')\n"
        "OVERRIDES = {}\n"
        "def read_gain():\n    from gain_config import GAIN\n    return GAIN\n"
    )
    descriptor = load_class(source, "Table")
    assert_cache_invalidated(
        lambda: {"data": data, "features": descriptor},
        lambda: change(descriptor.describe.__globals__),
    )


@pytest.mark.parametrize(
    "expression",
    ["orec_sim.read_view(path).points", "load_open3d().io.read_point_cloud(path).points"],
)
def test_changed_scene_cloud_invalidates_cache(monkeypatch, expression):
    write_clouds()
    source = FILE_SCENE.format(expression=expression) + (
        "def load_open3d():\n    from orec_sim.scenes.rendering import open3d_loading\n"
        "    return open3d_loading.load_open3d()"
    )
    assert_cache_invalidated(
        lambda: {"scene": load_class(source, "Files", monkeypatch), "features": "size"},
        lambda: Path("clouds/d5.pcd").write_bytes(format_pcd(make_cloud((1, 1, 1), count=50))),
    )


@pytest.mark.parametrize("changed_file", ["b1.obj", "camera.yaml"])
def test_changed_simulator_input_invalidates_cache(monkeypatch, changed_file):
    def write_file(name, scale):
        if name == "camera.yaml":
            Path(name).write_text(f"width: 160\nheight: 120\nfx: {150 * scale}")
        else:
            trimesh.creation.box([0.1 * scale, 0.08, 0.06]).export(name)

    for name in ("a0.obj", "a1.obj", "b0.obj", "b1.obj", "camera.yaml"):
        write_file(name, 1)
    assert_cache_invalidated(
        lambda: {"scene": load_class(SIMULATED_SCENE, "Meshes", monkeypatch), "features": "size"},
        lambda: write_file(changed_file, 1.5),
    )


@pytest.mark.parametrize("first_out", ["out", "other"])
def test_resume_rejects_changed_table(data, monkeypatch, first_out):
    def run_study(orderings, out="out"):
        source = DESCRIPTOR.format(expression="load_table()").replace('"table.txt"', '"%s.txt" % 1')
        descriptor = load_class(source, "Table", monkeypatch)
        orec_sim.run(
            data=data,
            features=descriptor,
            distance="euclidean",
            orderings=orderings,
            workers=0,
            out=out,
        )

    Path("1.txt").write_text("1 1 1")
    run_study(1, first_out)  # After a study in "other", all features of "out" are cache hits.
    run_study(1)
    stored_files = read_files("out")
    Path("1.txt").write_text("0.3 3 1")
    with pytest.raises(OrecError, match=r"the file 1.txt has changed, and the run \S+ now gives"):
        run_study(2)
    assert read_files("out") == stored_files
    Path("1.txt").write_text("1.0 1.0 1.0")
    run_study(2)
    assert len(read_event_files("out")) == 2


def test_resume_accepts_added_print_statement(data, caplog):
    def run_study(source, orderings, out="out"):
        agents = [load_class(source, "Nearest"), "knn"]
        caplog.clear()
        orec_sim.run(data=data, agent=agents, orderings=orderings, workers=0, out=out)
        return caplog.text

    source_with_print = AGENT.replace(
        "        return Answer", "        print(min(distances))\n        return Answer"
    )
    run_study(AGENT, 2)
    assert "Nearest.ask has changed. Repeating 2 " in run_study(source_with_print, 3)
    assert "Repeating" not in run_study(source_with_print, 4)
    run_study(AGENT, 4, "fresh")
    assert read_event_files("out") == read_event_files("fresh")


def test_resume_rejects_change_that_affects_one_run(data):
    seeded_source = AGENT.replace(
        "(self):\n", "(self, seed):\n        self.seed = seed; os.environ['SEED'] = str(seed)\n"
    )
    settings = {"data": data, "workers": 0, "out": "out"}
    orec_sim.run(agent=load_class(seeded_source, "Nearest"), orderings=4, **settings)
    stored_files = read_files("out")
    changed_source = seeded_source.replace(
        "0.5)", f"0.6 if self.seed == {os.environ.pop('SEED')} else 0.5)"
    )
    message = r"Nearest.ask has changed, .* has confidence '0.5' in line \d+, and now '0.6'.* undo"
    with pytest.raises(OrecError, match=message):
        orec_sim.run(agent=load_class(changed_source, "Nearest"), orderings=5, **settings)
    assert read_files("out") == stored_files


def test_resume_rejects_changed_features_with_identical_events(data):
    def run_study(gain):
        source = DESCRIPTOR.format(expression="1").replace("axis=0)", f"axis=0) * {gain}")
        features = load_class(source, "Table")
        settings = {"data": data, "agent": get_plug_in_spec("Nearest"), "workers": 0, "out": "out"}
        orec_sim.run(features=features, orderings=1, **settings)

    run_study(1)
    with pytest.raises(OrecError, match="now learns other features than memories/"):
        run_study(2)


def test_fleet_sweep_resumes_after_added_print_statement(data):
    def run_study(source, orderings):
        settings = {"data": data, "seed": [1, 2], "robots": 2, "workers": 0, "out": "out"}
        return orec_sim.run(agent=load_class(source, "Nearest"), orderings=orderings, **settings)

    run_study(AGENT, 1)
    results = run_study(AGENT.replace("self.views = []", "self.views = []; print()"), 2)
    assert len(results.summary) == 8
    assert not list(Path("out").rglob("inputs"))


def test_crossval_resume_verifies_changed_agent(data):
    def cross_validate(source, *other_agents):
        agents = [load_class(source, "Nearest"), *other_agents]
        return orec_sim.crossval(data=data, agent=agents, workers=0, out="out")

    cross_validate(AGENT)
    results = cross_validate(AGENT.replace("self.views = []", "self.views = []; print()"), "knn")
    assert len(results.summary) == 2
    assert (
        "class __main__.Nearest"
        in read_yaml(Path("out/experiment.yaml"))["provenance"]["definitions"]
    )
    with pytest.raises(OrecError, match="now gives other results"):
        cross_validate(AGENT.replace("argmin", "argmax"), "knn")


def test_teaching_session_retrains_changed_agent(data):
    def resume_lesson(source, labels=(), **settings):
        experiment = orec_sim.Experiment(
            data=data, agent=load_class(source, "Nearest"), out="out", **settings
        )
        study = PersonStudy(experiment)
        with study.open_store() as results, closing(TeachingSession(study, results)) as session:
            for label in labels:
                session.perform_action("label", session.turn, label)
            return session.get_state()

    serializable_source = f"""{AGENT}
    def state(self):
        return {{"views": self.views}}
    def restore(self, state):
        self.views = state["views"]
"""
    resume_lesson(serializable_source, "ab")
    source_with_print = serializable_source.replace("self.views = []", "self.views = []; print()")
    with pytest.raises(OrecError, match="a setting"):
        resume_lesson(source_with_print, features="good")
    state = resume_lesson(source_with_print, "a")
    assert state["categories"] == [("a", 2), ("b", 1)]
    [warning] = state["problems"]
    assert "Nearest.__init__ has changed" in warning
    assert not resume_lesson(source_with_print)["problems"]
    stored_memory = Path("out/memories/person.msgpack").read_bytes()
    resume_lesson(source_with_print.replace("(observation.vector, c", "(2 * observation.vector, c"))
    [backup] = Path("out/memories").glob("person?*.msgpack")
    assert backup.read_bytes() == stored_memory


def test_plan_is_immutable(data):
    plan = Plan(orec_sim.Experiment(data=data, workers=0), CROSSVAL_SETTINGS)
    with pytest.raises(AttributeError):
        plan.out = Path("other")
    assert (plan.replace(out=Path("other")).out, plan.out) == (Path("other"), None)


def test_study_and_extractor_produce_equal_observations(data):
    plan = Plan(orec_sim.Experiment(data=data, features="size+good", workers=0), CROSSVAL_SETTINGS)
    keys = plan.index.keys()[:5]
    worker = FeatureWorker(
        plan.scene, plan.index, FeatureRequirements(plan.features), Path("cache")
    )
    study_views = ObservationCache(worker, plan.configurations[0].kinds_by_feature).fetch(keys)
    extracted = FeatureExtractor(plan.features).create_observations(plan.scene.load_views(keys))
    assert [item.observation.id for item in study_views] == [item.id for item in extracted]
    np.testing.assert_array_equal(study_views[0].observation.vector, extracted[0].vector)
