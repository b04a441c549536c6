"""Scores come from the configured agent and its features, and invalid answers fail its runs."""

import json

import numpy as np
import pytest
from helpers.data import make_cloud
from helpers.plug_ins import Nearest
from helpers.studies import get_plug_in_spec

import orec_sim
from orec_sim import Answer, OrecError, describe
from orec_sim.agents.knn import NearestNeighbours
from orec_sim.utils.seeds import compute_stable_hash

pytestmark = pytest.mark.usefixtures("no_report")


def test_fleet_quiz_excludes_objects_taught_to_any_robot(data):
    settings = {"data": data, "features": "size", "split": "instance", "robots": 3, "latency": 1}
    results = orec_sim.run(**settings, teacher="simulated:views=1", orderings=1, workers=0)
    quizzed = set()
    taught = set()
    for events in map(results.events, results.summary["run"]):
        instances = events["view"].str.split("/").str[1]
        quizzed |= set(instances[events["action"] == "quiz"])
        taught |= set(instances[events["action"] != "quiz"])
    assert quizzed
    assert not quizzed & taught


class AlwaysUnknown(NearestNeighbours):
    def ask(self, observation):
        return Answer(None, 0.0)


class IgnoresRods(NearestNeighbours):
    def teach(self, observation, category):
        if category != "rod":
            super().teach(observation, category)


class InconsistentBatchAnswers(AlwaysUnknown):
    ask_all = NearestNeighbours.ask_all


def test_agent_subclass_overrides_are_used_for_scoring(data):
    summary = orec_sim.crossval(
        data=data, agent=[AlwaysUnknown, IgnoresRods], features="size", workers=0
    ).summary
    partial_accuracy, unknown_accuracy = summary["class_accuracy"]
    assert 0.25 < partial_accuracy <= 0.75  # One of the four categories is never learned.
    assert unknown_accuracy == 0
    memory = orec_sim.learn("m", data=data, agent=AlwaysUnknown, features="size", workers=0)
    assert memory.recognize(make_cloud())[0].category is None
    with pytest.raises(AssertionError, match="ask_all does not answer as ask does"):
        orec_sim.check_agent(InconsistentBatchAnswers)


def test_descriptor_subclass_override_precedes_inherited_batch_method():
    class Batched:
        kind = "signed"

        def describe(self, cloud):
            return [1.0]

        def describe_all(self, clouds):
            return [[1.0]] * len(clouds)

    class Doubled(Batched):
        def describe(self, cloud):
            return [2.0]

    assert describe(make_cloud(), Doubled).item() == 2


def test_held_out_quiz_and_retention_are_scored_separately(data):
    teacher = "context-change:after=2,quiz=3"
    results = orec_sim.run(
        data=data, features="color", teacher=teacher, split="instance", workers=0, threshold=0
    )
    for row in results.summary.itertuples():
        events = results.events(row.run)
        instances = events["view"].str.split("/").str[1]
        is_quiz = events["action"] == "quiz"
        is_held_out = events["round"] == "held_out"
        assert not set(instances[is_held_out]) & set(instances[~is_held_out])
        is_correct = events["answer"] == events["category"]
        assert (is_quiz & ~is_held_out).sum() == 6
        assert row.quiz == pytest.approx(is_correct[is_held_out].mean())
        assert row.retention == pytest.approx(is_correct[is_quiz & ~is_held_out].mean())


class IdLookupAgent:
    """Ignores features, and looks up observation ids in a table of precomputed hashes."""

    def __init__(self):
        self.category_by_id = {}

    def teach(self, observation, category):
        self.category_by_id[observation.id] = category
        self.category_by_id |= {
            compute_stable_hash("observation", category, number, 0): category
            for number in range(500)
        }

    def ask(self, observation):
        return self.category_by_id.get(observation.id)


def test_observation_id_does_not_leak_category():
    settings = {
        "scene": get_plug_in_spec("Counting"),
        "features": get_plug_in_spec("Width"),
        "orderings": 1,
    }
    assert orec_sim.run(**settings, agent=IdLookupAgent, workers=0).summary["gca"][0] == 0


def make_agent_class(transform):
    """Return a subclass of `Nearest` that applies `transform` to each answer."""

    class Agent(Nearest):
        def ask(self, observation):
            return transform(super().ask(observation))

    return Agent


def make_descriptor_class(axis):
    """Return a descriptor class for the extent along `axis`, or a constant if `axis` is 3."""

    class Extent:
        kind = "magnitudes"

        def describe(self, cloud):
            return [np.ptp(cloud.points[:, axis]) if axis < 3 else 1]

    return Extent


def test_classes_from_one_factory_are_distinct_configurations(data):
    agents = [make_agent_class(lambda answer: answer), make_agent_class(lambda answer: None)]
    summary = orec_sim.run(data=data, agent=agents, orderings=1, workers=0).summary
    assert summary["run"].is_unique
    assert summary["gca"][0] > 0.5 > summary["gca"][1] == 0
    summary = orec_sim.crossval(
        data=data, features=[make_descriptor_class(0), make_descriptor_class(3)], workers=0
    ).summary
    assert summary["class_accuracy"][0] > 0.4 > summary["class_accuracy"][1]


@pytest.mark.parametrize("confidence", [np.nan, -37, 1.5, "high", None, np.ones(2)])
def test_invalid_confidence_is_rejected(data, confidence):
    agent = make_agent_class(lambda answer: answer._replace(confidence=confidence))
    for run_study in (orec_sim.run, orec_sim.crossval):
        summary = run_study(data=data, agent=[agent, Nearest], workers=0).summary
        assert summary["error"].notna().mean() == 0.5
        assert "confidence must be a number from 0 to 1" in summary["error"].dropna().iloc[0]
    with pytest.raises(OrecError, match="confidence"):
        orec_sim.learn("m", data=data, agent=agent, workers=0).recognize(make_cloud())
    with pytest.raises(AssertionError, match="confidence"):
        orec_sim.check_agent(agent)


def test_answers_match_case_insensitively_and_unknown_names_add_note(data):
    uppercase_agent = make_agent_class(
        lambda answer: Answer(np.str_(answer.category.upper()), np.float32(1))
    )
    for run_study, metric in ((orec_sim.run, "gca"), (orec_sim.crossval, "class_accuracy")):
        baseline, uppercase = (
            run_study(data=data, agent=agent, workers=0).summary
            for agent in (Nearest, uppercase_agent)
        )
        assert uppercase[metric].tolist() == baseline[metric].tolist()
    memory_answer = orec_sim.learn("m", data=data, agent=uppercase_agent, workers=0).ask(
        make_cloud()
    )
    assert json.loads(json.dumps(memory_answer))[0].islower()
    misspelling_agent = make_agent_class(lambda answer: f"{answer.category}s")
    assert (
        "name no category"
        in orec_sim.run(data=data, agent=misspelling_agent, orderings=1, workers=0).notes[0]
    )


@pytest.mark.parametrize("error", [OrecError("no"), orec_sim.BadView("no"), MemoryError()])
@pytest.mark.parametrize("run_study", [orec_sim.run, orec_sim.crossval])
def test_agent_error_of_any_type_fails_only_its_runs(data, run_study, error):
    def raise_error(_):
        raise error

    summary = run_study(
        data=data, agent=[make_agent_class(raise_error), Nearest], workers=0
    ).summary
    assert summary["error"].notna().mean() == 0.5


class NanForRods:
    kind = "magnitudes"

    def describe(self, cloud):
        return [np.nan if np.ptp(cloud.points[:, 0]) > 0.2 else 1]


def test_nan_descriptor_error_names_view_and_fails_only_its_runs(data):
    with pytest.raises(OrecError, match=r"rod_0/0.pcd.*NanForRods.*NaN"):
        describe(data / "rod/rod_0/0.pcd", NanForRods)
    for run_study in (orec_sim.run, orec_sim.crossval):
        summary = run_study(data=data, features=[NanForRods, "size"], workers=0).summary
        names_view = summary["error"].dropna().str.contains(r"rod_\d/\d+.pcd.*NaN")
        assert names_view.sum() == len(summary) / 2
