"""Studies with the incremental and open-set teachers."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import orec_sim
from orec_sim import Action, Grade


@pytest.fixture(scope="module")
def vector_settings(tmp_path_factory):
    """Return study settings for 12 overlapping categories of 40 feature vectors each."""
    rng = np.random.default_rng(0)
    labels = np.arange(480) % 12
    features = rng.normal(size=(12, 16))[labels] + 0.7 * rng.normal(size=(480, 16))
    file = tmp_path_factory.mktemp("vectors") / "set.npz"
    np.savez(file, features=features, labels=labels)
    return {"data": file, "agent": "knn", "orderings": 2, "workers": 0, "quiet": True}


@pytest.mark.usefixtures("no_report")
def test_few_shot_schedule_and_metrics(vector_settings):
    results = orec_sim.run(**vector_settings, teacher="incremental:first=6,ways=3,shots=2")
    run = results.summary["run"][0]
    events = results.events(run)
    taught, quizzed = (events[events["action"] == action] for action in ("teach", "quiz"))
    assert sorted(taught.groupby("category").size()) == [2] * 6 + [32] * 6
    assert quizzed.groupby("known").size().to_dict() == {6: 48, 9: 72, 12: 96}
    assert set(taught["view"]).isdisjoint(quizzed["view"])
    assert quizzed["view"].nunique() == 96
    assert taught["confidence"].isna().all()
    final_quiz = quizzed[quizzed["known"] == 12]
    assert results.summary["final_accuracy"][0] == pytest.approx(
        (final_quiz["answer"] == final_quiz["category"]).mean()
    )
    matrix = results.accuracy_matrix(run)
    assert list(matrix.index) == list(matrix.columns) == [6, 9, 12]
    assert results.summary["backward_transfer"][0] == pytest.approx(
        (matrix.loc[12] - np.diag(matrix))[:2].mean()
    )


def test_untaught_categories_are_quizzed_but_never_taught(vector_settings):
    for teacher in ("open-set", "simulated:untaught=0.25,threshold=0.3"):
        results = orec_sim.run(**vector_settings, teacher=teacher)
        events = results.events(results.summary["run"][0])
        quiz = events[events["action"] == "quiz"]
        training = events[events["action"] != "quiz"]
        is_taught = quiz["category"].isin(training["category"])
        assert (training["category"].nunique(), quiz["category"][~is_taught].nunique()) == (9, 3)
        assert results.summary["auroc"][0] == pytest.approx(
            roc_auc_score(is_taught, quiz["confidence"])
        )
        assert results.summary["final_accuracy"][0] == pytest.approx(
            (quiz["answer"] == quiz["category"])[is_taught].mean()
        )
        assert {"roc", "rejection"} <= results.figures.keys()


@pytest.mark.usefixtures("no_report")
def test_periodic_quizzes_use_same_views_for_all_agents(vector_settings):
    settings = vector_settings | {"agent": ["knn", "knn:budget=3"], "orderings": 1}
    results = orec_sim.run(**settings, teacher="simulated:quiz_every=2,patience=0")
    assert results.summary["nlc"].nunique() == 2
    events = results.events()
    quizzes = events[events["action"] == "quiz"]
    assert quizzes[quizzes["known"] == 2].groupby("run")["view"].agg(tuple).nunique() == 1
    assert not quizzes.duplicated(["run", "known", "view"]).any()
    assert set(quizzes["view"]).isdisjoint(events["view"][events["action"] != "quiz"])


class QuizEverySecondCategory:
    def actions(self, syllabus):
        for count, category in enumerate(syllabus.categories, 1):
            yield from (Action("teach", view) for view in syllabus.draw(category, 3))
            if count % 2 == 0:
                for quizzed in syllabus.categories[:count]:
                    yield from (Action("quiz", view) for view in syllabus.draw(quizzed, 2))

    def grade(self, question, answer):
        return Grade(0)


def test_custom_teacher_gets_continual_metrics_and_plots(vector_settings):
    results = orec_sim.run(**vector_settings, teacher=QuizEverySecondCategory)
    assert results.accuracy_matrix(results.summary["run"][0]).shape == (6, 6)
    assert results.summary[["forgetting", "average_accuracy"]].notna().all(axis=None)
    plot_names = {file.stem for file in results.folder.glob("plots/*")}
    assert {"quiz_accuracy", "accuracy_matrix"} <= plot_names
