"""The report's finding for complete studies, using agents with known errors."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import orec_sim
from orec_sim.reporting.analysis.names import group_by_short_name
from orec_sim.studies.open_ended.ranking import Ranking
from orec_sim.studies.stored_results import build_stored_sections, load_stored_runs

pytestmark = pytest.mark.usefixtures("blank_plots", "no_report")


class Oracle:
    """Reads the category from the features, and misclassifies objects `first` to `last`."""

    def __init__(self, first: int = 0, last: int = -1, capacity: int = 99):
        self.wrong_objects = range(first, last + 1)
        self.capacity = capacity
        self.categories = set()

    def teach(self, observation, category):
        self.categories.add(category)

    def ask(self, observation):
        category, instance = map(round, observation.vector[:2].tolist())
        is_wrong = instance in self.wrong_objects or len(self.categories) > self.capacity
        return None if is_wrong else f"c{category}"


def make_oracle(label, **settings):
    return {"name": Oracle, "label": label, **settings}


def write_objects(file, categories, views_per_object=1, first_object=0):
    """Write the features that `Oracle` reads. `categories` has an entry for each object."""
    instances = np.repeat(np.arange(len(categories)), views_per_object)
    labels = np.asarray(categories)[instances]
    features = np.column_stack([labels, instances + first_object, -np.arange(len(labels)) - 1.0])
    names = [f"c{label}" for label in labels]
    Path(file).parent.mkdir(exist_ok=True)
    np.savez(file, features=features, labels=names, instances=instances + first_object)
    return file


def write_unrelated_objects(file):
    """Write views that identify their object, but say nothing about its category."""
    rng = np.random.default_rng(0)
    instances = np.repeat(np.arange(80), 10)
    features = rng.normal(size=(80, 16))[instances] + 0.01 * rng.normal(size=(800, 16))
    np.savez(file, features=features, labels=instances % 4, instances=instances)
    return file


def run_study(command=orec_sim.run, **settings):
    return command(**{"workers": 0, "quiet": True, "out": "out"} | settings)


def load_ranking(*directories):
    return Ranking(
        group_by_short_name(
            load_stored_runs([Path(directory).resolve() for directory in directories])
        )
    )


def load_section(directory):
    return build_stored_sections([Path(directory).resolve()])[0]


def parse_p_value(finding):
    return float(re.search(r"p [=<] ([\d.]+\d)", finding)[1])


def test_one_error_in_200_is_not_significant_in_run_or_crossval():
    write_objects("data/train.npz", np.arange(20) % 4, first_object=1000)
    write_objects("data/test.npz", np.arange(200) % 4)
    settings = {"data": "data", "agent": [make_oracle("A"), make_oracle("B", last=0)]}
    run_study(**settings, teacher="incremental", orderings=5, out="run")
    run_study(orec_sim.crossval, **settings, out="crossval")
    findings = [load_ranking("run").describe_finding(), load_section("crossval").finding]
    assert [parse_p_value(finding) for finding in findings] == pytest.approx([0.5, 0.5], abs=0.06)
    assert "over 5 orderings and 200 objects" in findings[0]
    assert "other objects of these categories, given this seed and these training" in findings[1]


def test_views_of_one_object_form_one_cluster():
    agents = [make_oracle("A", last=2), make_oracle("B", first=3, last=6)]
    p_values = []
    for view_count in (1, 50):
        data = write_objects(f"{view_count}.npz", np.arange(40) % 4, view_count)
        run_study(orec_sim.crossval, data=data, agent=agents, folds=2, out=str(view_count))
        p_values.append(parse_p_value(load_section(str(view_count)).finding))
    assert p_values[0] == p_values[1] > 0.5

    # Results of earlier releases do not record objects.
    Path("50/instances.csv").unlink()
    finding = load_section("50").finding
    assert "4 categories" in finding
    assert "do not record physical objects" in finding


def test_winner_is_tested_on_class_accuracy_and_deficit_is_reported():
    data = write_objects("data.npz", np.repeat([0, 1], [10, 990]))
    agents = [make_oracle("Even", first=100, last=199), make_oracle("Skewed", last=2)]
    run_study(orec_sim.crossval, data=data, agent=agents, folds=2)
    finding = load_section("out").finding
    assert finding.startswith("“Even” did best: it had a class accuracy of 0.949, against 0.850")
    assert "The lead of 0.099 could be chance" in finding
    assert "instance accuracy of 0.900, against 0.997. The deficit of 0.097 is unlikely" in finding


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"threshold": [0.5, 0.8]}, "threshold"),
        ({"split": ["view", "instance"]}, "split"),
        ({"robots": [1, 2]}, "robots"),
        ({"data": ["data.npz", "other.npz"]}, "data"),
    ],
)
def test_no_winner_is_named_across_tasks(settings, reason):
    write_objects("data.npz", np.arange(40) % 4, 5)
    write_objects("other.npz", np.arange(40) % 5, 5)
    run_study(**{"data": "data.npz", "agent": make_oracle("A", last=9), "orderings": 2} | settings)
    finding = load_ranking("out").describe_finding()
    assert finding.startswith(f"These configurations differ in {reason}, so no winner is named.")


def test_ranking_uses_unrounded_category_count():
    data = write_objects("data.npz", np.arange(400) % 4)
    run_study(data=data, agent=[make_oracle("A"), make_oracle("B", last=40)], orderings=2)
    summary = load_stored_runs([Path("out").resolve()]).assign(nlc=[13, 14, 14, 15])
    assert Ranking(group_by_short_name(summary)).ranked_names == ["B", "A"]


def test_quizzes_are_compared_at_equal_category_count():
    data = write_objects("data.npz", np.arange(1200) % 8)
    agents = [make_oracle("A"), make_oracle("B", capacity=4)]
    run_study(data=data, agent=agents, teacher="simulated:quiz_every=2", orderings=3)
    section = load_section("out")
    means, differences = section.tables[:2]
    assert [row[means.header.index("quiz")] for row in means.rows] == ["1.000 ± 0.000"] * 2
    assert "at 4 categories" in section.column_descriptions["quiz"]
    assert "final_accuracy" not in means.header
    assert differences.rows[0][differences.header.index("quiz")].startswith("+0.000")
    assert "quiz_every" not in " ".join(section.warnings)
    assert (
        "reached 8.0 categories, against 5.0 for “B”. The lead of 3.0 is unlik" in section.finding
    )


def get_sharing_rows(section):
    return next(table.rows for table in section.tables if table.name == "sharing")


def write_gaussian_features(file, view_count=400):
    rng = np.random.default_rng(0)
    labels = np.arange(view_count) % 10
    features = rng.normal(size=(10, 12))[labels] + rng.normal(size=(view_count, 12))
    np.savez(file, features=features, labels=labels)
    return file


def test_fleet_is_compared_with_implicit_no_sharing_baseline():
    data = write_gaussian_features("data.npz")
    settings = {"data": data, "agent": "ncm", "robots": 2, "latency": 5}
    run_study(**settings, orderings=1)
    assert not Path("out/alone").exists()
    assert "again with two orderings or more" in load_section("out").finding
    results = run_study(**settings, orderings=2)
    assert list(results.summary["sharing"]) == ["everything"] * 4
    assert len(list(Path("out/events").iterdir())) == 4

    run_study(**settings, orderings=2, sharing=["everything", "none"], out="both")
    implicit, explicit = (load_section(name) for name in ("out", "both"))
    assert get_sharing_rows(implicit)[0][2:] == get_sharing_rows(explicit)[0][2:]
    assert re.match(r"“[^”]+” needed .* for robots alone\. The saving of", implicit.finding)
    assert not Path("both/alone").exists()

    shutil.rmtree("out/alone")
    assert "To measure what sharing saves" in load_section("out").finding


def test_loss_sweep_reports_winner_then_no_sharing_comparison():
    data = write_gaussian_features("data.npz")
    run_study(data=data, agent="ncm", robots=2, latency=5, loss=[0, 1], orderings=2)
    section = load_section("out")
    assert "did best" in section.finding.split(". ")[0]
    assert sorted(row[:2] for row in get_sharing_rows(section)) == [
        ["loss=0", "loss=0, sharing=none"],
        ["loss=1", "loss=1, sharing=none"],
    ]
    assert "saving of 0.0" in section.finding  # where every message is lost


def test_fleet_finding_reports_significance_of_saved_corrections():
    write_gaussian_features("data.npz", 3000)
    settings = {"robots": 4, "sharing": ["none", "everything"], "latency": 1, "loss": [0, 1]}
    run_study(data="data.npz", agent="ncm", orderings=6, **settings)
    ranking = load_ranking("out")
    finding = ranking.describe_finding()
    assert re.match(
        r"“sharing=everything, loss=0” needed [\d.]+ corrections per robot .* for robots alone\. "
        r"The saving of [\d.]+ is unlikely to be chance \(.* over 6 orderings and [\d,]+ views",
        finding,
    )
    assert "The saving of 0.0 could be chance" in finding  # where every message is lost
    lossy = ranking.comparison.compare("sharing=everything, loss=1", ranking.ranked_names[0])
    assert lossy.differences["gca"].is_significant


def test_no_winner_is_named_when_all_runs_exhaust_views():
    data = write_objects("data.npz", np.arange(120) % 20)
    run_study(data=data, agent=[make_oracle("A"), make_oracle("B", last=30)], orderings=3)
    finding = load_ranking("out").describe_finding()
    assert finding.startswith("The leading runs all ran out of views")
    assert "did best" not in finding


def test_crossval_by_view_also_reports_accuracy_by_object():
    settings = {"data": write_unrelated_objects("data.npz"), "agent": "knn"}
    by_view = run_study(orec_sim.crossval, **settings).summary.iloc[0]
    by_object = run_study(orec_sim.crossval, **settings, split="instance", out="b").summary.iloc[0]
    assert by_view["class_accuracy"] == 1
    assert by_view["unseen_class_accuracy"] == by_object["class_accuracy"] < 0.4
    assert np.isnan(by_object["unseen_class_accuracy"])
    assert re.search(
        rf"split by view.* On unseen objects.* {by_object['class_accuracy']:.3f}",
        load_section("out").finding,
    )


@pytest.mark.parametrize("teacher", ["simulated", "incremental", "incremental:shots=30"])
def test_run_by_view_also_reports_unseen_object_accuracy(teacher):
    data = write_unrelated_objects("data.npz")
    summary = run_study(data=data, agent="knn", teacher=teacher, orderings=3).summary
    metric = "gca" if teacher == "simulated" else "final_accuracy"
    assert summary["unseen_accuracy"].mean() < summary[metric].mean() - 0.15
    assert summary["unseen_accuracy"].mean() < 0.55
    assert "On unseen objects" in load_ranking("out").describe_finding()


def test_stored_and_live_results_give_same_finding(monkeypatch):
    findings = []

    def record_finding(_, sections, pdf):
        [summary] = sections.values()
        findings.append(Ranking(group_by_short_name(summary)).describe_finding())

    monkeypatch.setattr("orec_sim.reporting.report.write_report", record_finding)
    data = write_unrelated_objects("data.npz")
    run_study(data=data, agent=["knn", "ncm"], teacher="open-set:untaught=0.3", orderings=3)
    assert findings == [load_ranking("out").describe_finding()]
    assert "over 3 orderings and 80 objects" in findings[0]
