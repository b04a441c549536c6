"""Agents that request labels, and lessons that the user steps."""

import warnings

import gymnasium
import numpy as np
import pandas as pd
import pytest
from gymnasium.utils.env_checker import check_env
from helpers.studies import get_plug_in_spec

import orec_sim
from orec_sim import Answer, OrecError, Viewpoint
from orec_sim.reporting.analysis.label_curves import describe_label_savings
from orec_sim.results.events import read_events


@pytest.fixture
def blobs(tmp_path):
    """Return the settings of a data set of eight slightly overlapping Gaussians."""
    rng = np.random.default_rng(0)
    labels = np.arange(1600) % 8
    features = rng.normal(size=(8, 6))[labels] + rng.normal(0, 0.4, (1600, 6))
    np.savez(tmp_path / "blobs.npz", features=features, labels=labels)
    return {"data": tmp_path / "blobs.npz", "workers": 0}


@pytest.mark.usefixtures("blank_plots")
def test_teacher_grants_its_budget_and_unsure_requests_pick_mistakes(blobs):
    agents = ["knn", "knn:request=random", get_plug_in_spec("Nearest")]
    results = orec_sim.run(**blobs, teacher="on-request:budget=40", agent=agents, orderings=1)
    rows = {row.agent.rpartition(":")[2]: row for row in results.summary.itertuples()}
    mistake_rates = {}
    for name in ("knn", "request=random"):
        events = results.events(rows[name].run)
        requests = events.shift()[events["action"] == "label"]
        assert (len(requests), rows[name].labels_granted) == (40, 40)
        assert (rows[name].stop, rows[name].corrections) == ("budget_spent", 0)
        assert 40 / rows[name].qci == pytest.approx(0.1, rel=0.4)
        assert list(requests["view"]) == list(events["view"][requests.index])
        quizzed = set(events["view"][events["action"] == "quiz"])
        assert quizzed.isdisjoint(events["view"][events["action"] != "quiz"])
        mistake_rates[name] = (requests["answer"] != requests["category"]).mean()
    assert mistake_rates["knn"] > 1.5 * mistake_rates["request=random"]
    assert rows["Nearest"].stop == "no_requests"
    page = (results.folder / "report.html").read_text("utf-8")
    assert "never requested a label" in page
    assert "as labels are granted" in page


def test_label_saving_is_interpolated_between_quizzes():
    aligned = {
        "slow": pd.DataFrame([0.5, 0.6, 0.7], index=[0, 50, 100]),
        "fast": pd.DataFrame([0.5, 0.75, 0.9], index=[0, 50, 100]),
    }
    [sentence] = describe_label_savings(aligned, [("slow", "fast")])
    assert "“fast” reached the last accuracy of “slow”, 70.0%, with 40 labels: 40% of" in sentence
    aligned["flat"] = pd.DataFrame([0.5, 0.8, 0.8], index=[0, 1, 100])
    assert describe_label_savings(aligned, [("flat", "fast")]) == []


@pytest.mark.usefixtures("no_report")
@pytest.mark.parametrize("teacher", ["simulated", "on-request:budget=5"])
def test_stepped_lesson_has_the_events_and_measures_of_a_run(blobs, teacher):
    results = orec_sim.run(**blobs, teacher=teacher, agent="ncm", orderings=2)
    row = results.summary.iloc[1]
    with orec_sim.open_lesson(**blobs, teacher=teacher, agent="ncm", ordering=1) as lesson:
        for prompt in lesson:
            if prompt.action == "ask":
                lesson.answer(prompt.answer)
    expected = read_events(results.folder / "events" / f"{row['run']}.csv")
    assert [event[:6] for event in lesson.events] == [event[:6] for event in expected]
    assert lesson.compute_metrics()["gca"] == pytest.approx(row["gca"], abs=1e-5)
    assert lesson.stop_reason == row["stop"]


def test_invalid_use_leaves_the_stepped_lesson_unchanged(blobs):
    with orec_sim.open_lesson(**blobs, teacher="on-request:budget=1") as lesson:
        with pytest.raises(OrecError, match="no question is open"):
            lesson.answer("0")
        question = next(prompt for prompt in lesson if prompt.action == "ask")
        with pytest.raises(OrecError, match="can_look_again"):
            lesson.answer(Answer("0", look_again=Viewpoint.ABOVE))
        with pytest.raises(OrecError, match="confidence"):
            lesson.answer(Answer("0", confidence=2))
        event = lesson.answer(Answer(None, request_label=True))
        granted = next(lesson)
    assert (granted.action, granted.label) == ("label", event.category)
    assert granted.observation.id == question.observation.id


def test_environment_passes_the_checker_and_follows_each_kind_of_action():
    teacher = "on-request:budget=1,quiz_views=1"
    settings = {"features": "size", "views": 3, "teacher": teacher}
    with warnings.catch_warnings(action="error", category=UserWarning):
        env = gymnasium.make("orec_sim:Lesson-v0", **settings)
        check_env(env.unwrapped)
    count = len(env.unwrapped.categories)
    observation, _ = env.reset(seed=0)
    while observation["prompt"] != 1:
        observation, reward, *_ = env.step(count)
        assert reward == 0
    from_above, reward, *_ = env.step(count + 2)
    assert (from_above["prompt"], reward) == (1, -0.05)
    assert not np.array_equal(from_above["features"], observation["features"])
    labelled, reward, *_ = env.step(count + 1)
    assert (labelled["prompt"], reward) == (0, -0.1)
    assert np.array_equal(labelled["features"], observation["features"])
    rewards = []
    is_terminated = False
    while not is_terminated:
        _, reward, is_terminated, _, info = env.step(labelled["label"])
        rewards.append(reward)
    assert rewards == [0] * count + [1 - (count - 1)]  # the quiz counts at the end
    assert info["final_accuracy"] == pytest.approx(1 / count)
    env.close()


def test_order_of_a_quiz_reveals_no_category(blobs):
    with orec_sim.open_lesson(**blobs, teacher="on-request:budget=1", agent="ncm") as lesson:
        list(lesson)
    categories = [event.category for event in lesson.events if event.action == "quiz"]
    first, second = np.reshape(categories, (2, 8 * 20))
    assert sorted(first) == sorted(second)
    assert (first[1:] == first[:-1]).mean() < 0.25
    assert (first == second).mean() < 0.25


@pytest.mark.usefixtures("blank_plots")
def test_report_compares_every_policy_with_sharing_everything(blobs):
    policies = ["none", "everything", "surprises", "prototypes", "fedavg", "ask-peers"]
    results = orec_sim.run(**blobs, robots=3, sharing=policies, agent="mlp:hidden=8", orderings=1)
    assert results.summary["error"].isna().all()
    byte_counts = results.summary.groupby("sharing")["bytes_sent"].mean()
    assert (byte_counts.drop("none") > 0).all()
    fraction = byte_counts["surprises"] / byte_counts["everything"]
    table = (results.folder / "tables/trade_off.md").read_text("utf-8")
    assert f"{100 * fraction:.1f}" in next(row for row in table.splitlines() if "surprises" in row)


@pytest.mark.usefixtures("blank_plots")
def test_peers_answer_requests_before_the_teacher(blobs):
    teacher = "on-request:budget=5,passes=1,quiz_views=2"
    settings = {"robots": 2, "latency": 1, "agent": "knn", "teacher": teacher, "orderings": 1}
    results = orec_sim.run(**blobs, **settings, sharing=["none", "ask-peers:below=0.6"])
    question_counts = results.summary.groupby("sharing")["qci"].sum()
    assert question_counts["ask-peers:below=0.6"] > question_counts["none"]
