"""Novelty detection: new views of taught categories are known, and dissimilar objects are not."""

import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from helpers.data import make_cloud, write_data_set
from helpers.environment import TESTS
from scipy.spatial.transform import Rotation

import orec_sim
from orec_sim import Answer, Cloud, Memory, load_memory
from orec_sim.checkpoints.memory_format import read_memory
from orec_sim.contracts import Block, Observation
from orec_sim.features.signature import compute_signature
from orec_sim.protocol.novelty import NoveltyDetector
from orec_sim.protocol.sketches import SketchStore
from orec_sim.teaching.session import TeachingSession
from orec_sim.teaching.study import PersonStudy

AGENTS = ("default", "active", "knn", "wknn", "ncm", "bayes", "slda", "mlp", "svm", "sklearn")
# Ellipsoid radii, in cm.
BALL = (4, 4, 4)
ROD = (12, 2, 1)
PLATE = (12, 11, 1)
BOX = (15, 10, 8)


def create_observation(signature=None, values=None):
    return Observation(id=0, features={"given": Block(values, "signed")}, signature=signature)


def compute_known_rate(memory, *shapes):
    views = [make_cloud(radii, seed=5000 + seed) for radii in shapes for seed in range(20)]
    return np.mean([result.known for [result] in memory.recognize_all(views, segmented=True)])


def assert_knows_only_balls_and_rods(memory):
    assert compute_known_rate(memory, BALL, ROD) >= 0.85
    assert compute_known_rate(memory, PLATE, BOX) == 0


@pytest.fixture(scope="module")
def balls_and_rods(tmp_path_factory):
    return write_data_set(tmp_path_factory.mktemp("data"), ["ball", "rod"], views=16)


def test_signature_matches_least_squares_and_is_pose_invariant():
    points = make_cloud().points.astype(float)
    centred = points - points.mean(axis=0)
    deviations = np.linalg.svd(centred, compute_uv=False) / np.sqrt(len(points))
    squared_radii = (centred**2).sum(axis=1)
    design = np.column_stack([centred, np.ones(len(points))])
    residuals = squared_radii - design @ np.linalg.lstsq(design, squared_radii)[0]
    expected = np.log([*(deviations + 0.0015), residuals.std() / squared_radii.mean() + 0.05])
    transformed = Rotation.from_euler("xyz", [1, 2, 3]).apply(points) + np.array([0.3, -1, 2])
    for cloud_points in (points, transformed):
        signature = compute_signature(Cloud(cloud_points.astype(np.float32)))
        np.testing.assert_allclose(signature, expected, atol=1e-4)


@pytest.mark.parametrize("scale", [(1, 1, 0), (1, 0, 0), (0, 0, 0)])
def test_signature_of_degenerate_cloud_is_finite(scale):
    assert np.isfinite(compute_signature(Cloud(make_cloud().points * np.float32(scale)))).all()


@pytest.mark.parametrize("agent", AGENTS)
@pytest.mark.parametrize("view_count", [1, 6])
def test_one_category_rejects_other_shapes(agent, view_count):
    memory = Memory(agent, "good")
    for seed in range(view_count):
        memory.teach(make_cloud(BALL, seed), "ball")
    assert compute_known_rate(memory, BALL) >= 0.85
    [result] = memory.recognize(make_cloud(ROD), segmented=True)
    assert (result.category, result.known) == ("ball", False)
    assert result.confidence < memory.unknown_below
    memory.unknown_below = 0
    assert compute_known_rate(memory, ROD) == 1
    memory.unknown_below = None
    assert compute_known_rate(memory, ROD, PLATE) == 0


@pytest.mark.parametrize(
    "settings",
    [
        {"teacher": "simulated"},
        {"teacher": "noisy"},
        {"teacher": "incremental"},
        {"robots": 2, "sharing": "everything"},
        {"robots": 2, "sharing": "agent"},
    ],
    ids=lambda settings: "-".join(map(str, settings.values())),
)
def test_study_memories_reject_novel_shapes(balls_and_rods, no_report, settings):
    results = orec_sim.run(data=balls_and_rods, agent="knn", orderings=1, workers=0, **settings)
    files = list(results.folder.glob("memories/*"))
    assert files
    for file in files:
        memory = load_memory(file)
        assert_knows_only_balls_and_rods(memory)
        counts = {name: memory.record.novelty.count_views(name) for name in memory.categories}
        assert counts == memory.stored_views()


def test_learn_makes_added_category_known(balls_and_rods):
    for category in ("ball", "rod"):
        shutil.copytree(balls_and_rods / category, Path(category, category))
    memory = orec_sim.learn("m", data="ball", agent="ncm", workers=0)
    assert compute_known_rate(memory, ROD) == 0
    assert_knows_only_balls_and_rods(orec_sim.learn("m", data="rod", workers=0))


def test_teaching_session_memory_rejects_novel_shapes(balls_and_rods):
    study = PersonStudy(orec_sim.Experiment(data=balls_and_rods / "ball", agent="knn", out="out"))
    with (
        study.open_store() as results_directory,
        closing(TeachingSession(study, results_directory)) as session,
    ):
        session.perform_action("label", session.turn, "ball")
    memory = load_memory("out/memories/person.msgpack")
    assert compute_known_rate(memory, BALL) >= 0.85
    assert compute_known_rate(memory, ROD, PLATE, BOX) == 0


class ConstantAgent:
    """A plug-in whose features are raw points, and whose confidence is constant."""

    features = "points"

    def teach(self, observation, category):
        pass

    def ask(self, observation):
        return Answer("ball", 0.01)

    def state(self):
        return {}

    def restore(self, state):
        pass


def test_plug_in_agent_rejects_novel_shapes(balls_and_rods):
    memory = orec_sim.learn("m", data=balls_and_rods, agent=ConstantAgent, workers=0)
    assert_knows_only_balls_and_rods(memory)


def test_taught_outlier_is_known_but_intermediate_shapes_are_not():
    memory = Memory("knn", "size")
    for seed in range(50):
        memory.teach(make_cloud(BALL, seed), "toy")
    memory.teach(make_cloud((30, 30, 30)), "toy")
    assert memory.recognize(make_cloud((30, 30, 30)), segmented=True)[0].known
    assert compute_known_rate(memory, (11, 11, 11)) == 0


def test_confidence_threshold_applies_only_to_calibrated_categories():
    rng = np.random.default_rng(0)
    detector = NoveltyDetector()
    for category in "abcdefghij":
        for _ in range(10):
            detector.add_view(category, create_observation(tuple(rng.normal(-3, 0.2, 4))))
            detector.add_confidence(category, rng.uniform(0.3, 1))
    detector.add_view("added later", create_observation((0, 0, 0, 0)))
    detector = NoveltyDetector.from_state(detector.get_state())
    assert 0.3 < detector.threshold < 0.4
    assert detector.adjust_confidence(Answer("a", 0.2), create_observation((-3, -3, -3, -3))) == 0.2
    assert (
        detector.adjust_confidence(Answer("a", 0.2), create_observation((0, 0, 0, 0)))
        == detector.threshold
    )
    assert (
        detector.adjust_confidence(Answer("a", 1.0), create_observation((3, 3, 3, 3)))
        < detector.threshold
    )


@pytest.mark.parametrize("signature", [None, (-3, -3, -3, -3)])
def test_distant_features_are_unknown_for_any_signature(signature):
    rng = np.random.default_rng(0)
    means = rng.normal(size=(20, 500))

    def sample_observation(label):
        view_signature = signature and tuple(rng.normal(signature, 0.15))
        return create_observation(view_signature, rng.normal(means[label], 0.2))

    detector = NoveltyDetector()
    for label in list(range(10)) * 30:
        detector.add_view(str(label), sample_observation(label))
    detector = NoveltyDetector.from_state(detector.get_state())
    views = [sample_observation(label) for label in range(20) for _ in range(10)]
    confidences = np.array([detector.adjust_confidence(Answer("0", 1.0), view) for view in views])
    is_known = confidences >= detector.threshold
    assert is_known[:100].mean() >= 0.85
    assert not is_known[100:].any()


def test_sketches_preserve_cosine_distances():
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(41, 700)) + rng.uniform(0, 2, (41, 1))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    store = SketchStore()
    for label, vector in enumerate(vectors[1:]):
        store.add_view(str(label), [Block(vector, "signed"), Block(None, "histogram")])
    distances = store.measure_distances([Block(vectors[0], "signed"), Block(None, "histogram")])
    squared_distances = 2 - 2 * vectors @ vectors.T
    expected = squared_distances[0, 1:] / (squared_distances[1:, 1:].sum() / (40 * 39))
    np.testing.assert_allclose(distances, expected, rtol=0.4)


@pytest.mark.parametrize("file", sorted(TESTS.glob("released/*/memories/*")), ids=lambda f: f.stem)
def test_released_memory_novelty_is_migrated_from_stored_views(file):
    state = load_memory(file).record.novelty.get_state()
    body = read_memory(file)
    if file.stem == "knn":
        np.testing.assert_array_equal(state["sketches"]["labels"], body["state"]["labels"])
    assert bool(state["unrecorded_categories"]) != bool(len(state["sketches"]["labels"]))


def test_released_memory_answers_are_unchanged_by_further_teaching():
    released = TESTS / "released/0.1.0"
    assert "novelty" not in read_memory(released / "memories/knn.msgpack")
    memory = load_memory(released / "memories/knn.msgpack")
    view = released / "views/mug.pcd"
    memory.teach(make_cloud(ROD), "rod")
    memory.save("m")
    [result] = load_memory("m").recognize(view)
    assert (result.category, result.confidence) == memory.ask(view)[:2]
    assert result.known
    assert compute_known_rate(load_memory("m"), ROD) >= 0.85


@pytest.mark.parametrize("teacher", ["incremental", "simulated"])
def test_real_apples_and_balls_exclude_vase_plate_and_bottle(external_data, no_report, teacher):
    crops = external_data / "washington/crops"
    results = orec_sim.run(data=crops, agent="knn", teacher=teacher, orderings=1, workers=0)
    memory = load_memory(next(results.folder.glob("memories/*")))
    novel_files = [
        external_data / f"real-objects/{name}.pcd" for name in ("vase", "plate", "bottle")
    ]
    assert not any(result.known for [result] in memory.recognize_all(novel_files))
    views = sorted(crops.glob("*/*/*_depthcrop.png"))[::4]
    assert np.mean([result.known for [result] in memory.recognize_all(views)]) >= 0.85
