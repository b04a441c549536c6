"""The simulated teacher's protocol and its metrics, in whole runs."""

import pytest
from helpers.studies import get_plug_in_spec

import orec_sim
from orec_sim.metrics.accumulators import MetricAccumulator

pytestmark = pytest.mark.usefixtures("no_report")


def run_scripted_agent(script, scene="categories=3", **settings):
    """Run an agent whose answers follow `script`, in which r is right and w is wrong.

    Returns:
        The summary row, the events, and the events as text. For example, "t1 a2 c2" teaches the
        first category of the ordering, asks about the second and corrects the answer.
    """
    results = orec_sim.run(
        scene=get_plug_in_spec(f"Counting:{scene}"),
        features=get_plug_in_spec("Width"),
        agent=get_plug_in_spec(f"Scripted:script={script}"),
        orderings=1,
        workers=0,
        **settings,
    )
    row = results.summary.iloc[0]
    events = results.events(row["run"])
    category_indices = {
        category: index for index, category in enumerate(events["category"].unique(), 1)
    }
    return (
        row,
        events,
        " ".join(
            f"{event.action[0]}{category_indices[event.category]}" for event in events.itertuples()
        ),
    )


def test_perfect_agent_learns_all_categories():
    row, _, sequence = run_scripted_agent("r")
    assert sequence == "t1 t1 t1 t2 t2 t2 a1 a2 t3 t3 t3 a1 a2 a3"
    assert row[["qci", "nlc", "passed", "aic", "gca", "apa", "stop"]].tolist() == [
        5,
        3,
        3,
        3,
        1,
        1,
        "all_learned",
    ]


def test_perfect_agent_needs_1325_questions_for_51_categories():
    assert run_scripted_agent("r", "categories=51,views=60")[0]["qci"] == 1325


def test_wrong_answer_is_corrected_and_two_thirds_is_below_threshold():
    row, events, sequence = run_scripted_agent("wr")
    assert sequence == "t1 t1 t1 t2 t2 t2 a1 c1 a2 a1 a2 t3 t3 t3 a1 a2 a3"
    assert events["accuracy"].dropna().tolist()[:4] == pytest.approx([0, 1 / 2, 2 / 3, 3 / 4])
    assert events["view"][6] == events["view"][7]
    assert (row["gca"], row["apa"], row["aic"]) == pytest.approx((6 / 7, (3 / 4 + 1) / 2, 10 / 3))


def test_sliding_window_holds_exactly_3n_answers():
    _, events, _ = run_scripted_agent("wwwwwwwr", "categories=2")
    assert events["accuracy"].dropna().tolist()[7:] == pytest.approx([n / 6 for n in range(1, 6)])


def test_accuracy_must_strictly_exceed_threshold():
    assert run_scripted_agent("wr", "categories=2", threshold=0.5)[0]["qci"] == 3


def test_breakpoint_occurs_100_questions_after_window_fills():
    row, _, sequence = run_scripted_agent("rrw")
    assert sequence.endswith("t3 t3 t3 " + "a1 c1 a2 c2 a3 c3 " * 36 + "a1 c1")
    assert row[["qci", "nlc", "passed", "apa", "stop"]].tolist() == [
        2 + 109,
        3,
        2,
        0.5,
        "breakpoint",
    ]


def test_out_of_views_excludes_unfinished_round():
    row, _, sequence = run_scripted_agent("r", "views=4")
    assert sequence == "t1 t1 t1 t2 t2 t2 a1 a2 t3 t3 t3"
    assert row[["nlc", "passed", "apa", "stop"]].tolist() == [3, 2, 1, "out_of_views"]


def test_category_is_not_introduced_without_enough_views():
    row, events, _ = run_scripted_agent("r", "views=2")
    assert (row["nlc"], row["stop"], len(events)) == (0, "out_of_views", 0)


def test_teacher_settings_control_views_window_and_breakpoint():
    row, _, sequence = run_scripted_agent("w", teacher="simulated:views=1,window=1,patience=1")
    assert (sequence, row["stop"]) == ("t1 t2 a1 c1 a2 c2 a1 c1", "breakpoint")


@pytest.mark.parametrize(("counted_from", "question_count"), [("window", 9), ("introduction", 3)])
def test_breakpoint_counts_from_full_window_or_introduction(counted_from, question_count):
    row, _, _ = run_scripted_agent(
        "w", teacher=f"simulated:patience=3,patience_from={counted_from}"
    )
    assert (row["qci"], row["stop"]) == (question_count, "breakpoint")


def test_orderings_are_paired_distinct_and_never_reuse_views(data):
    results = orec_sim.run(
        data=data, features=["good", "color"], threshold=[0.67, 0.8], orderings=3, workers=0
    )
    orders = {}
    for row in results.summary.itertuples():
        events = results.events(row.run)
        presentations = events[events["action"] != "correct"]
        assert presentations["view"].is_unique
        assert row.aic == pytest.approx(3 + row.qci * (1 - row.gca) / row.nlc)
        orders.setdefault(row.ordering, set()).add(tuple(presentations["view"][:8]))
    assert [len(variants) for variants in orders.values()] == [1, 1, 1]
    assert len(set.union(*orders.values())) == 3


def test_instance_split_ends_with_quiz_on_held_out_instances(data):
    results = orec_sim.run(data=data, features="size", split="instance", orderings=1, workers=0)
    row = results.summary.iloc[0]
    events = results.events(row["run"])
    is_quiz = events["action"] == "quiz"
    instance = events["view"].str.split("/").str[1]
    assert is_quiz.is_monotonic_increasing
    assert not set(instance[is_quiz]) & set(instance[~is_quiz])
    assert row["quiz"] == pytest.approx((events["answer"] == events["category"])[is_quiz].mean())
    assert row["qci"] == (events["action"] == "ask").sum()


def test_auroc_matches_scikit_learn(data):
    from sklearn.metrics import roc_auc_score

    results = orec_sim.run(data=data, features="good", orderings=1, workers=0)
    events = results.events(results.summary["run"][0]).dropna(subset="confidence")
    assert (events["action"] == "teach").sum() == 3
    expected = roc_auc_score(events["action"] == "ask", events["confidence"])
    assert results.summary["auroc"][0] == pytest.approx(expected)


def test_course_agent_accuracy_on_restaurant_sim(external_data):
    summary = orec_sim.run(
        data=external_data / "restaurant-sim", features="good", workers=0
    ).summary
    assert summary["gca"].mean() >= 0.66


def test_default_agent_accuracy_on_restaurant_sim(external_data):
    summary = orec_sim.run(data=external_data / "restaurant-sim", workers=0).summary
    assert summary["gca"].mean() >= 0.94


def test_the_collector_merges_batches_ignores_duplicates_and_resumes_after_a_restart():
    from orec_sim.protocol.lesson import Event
    from orec_sim.workers.collector import Collector

    table = run_scripted_agent("wrrwr", "categories=6")[1]
    rows = table.astype(object).where(table.notna(), None).itertuples(index=False)
    events = [Event(*row) for row in rows]

    def collect_batches(*ranges):
        collector = Collector()
        for start, stop in ranges:
            collector.record_metrics("run", start + 1, MetricAccumulator(events[start:stop]))
        progress = collector.get_progress(1)
        collector.remove_run("run")
        assert collector.get_progress(1) == []
        return progress

    def compute_progress(start):
        questions = table[start:].query("action == 'ask'")
        return [(6, (questions["answer"] == questions["category"]).mean())]

    batches = [(0, 9), (0, 4), (4, 20), (4, 20), (20, 21), (21, None)]
    assert collect_batches(*batches) == compute_progress(0)
    assert collect_batches((9, None)) == compute_progress(9) != compute_progress(0)


@pytest.mark.parametrize("restarts", [False, True])
def test_results_do_not_depend_on_flushes_or_collector_restarts(monkeypatch, restarts):
    from orec_sim.workers.collector import Collector

    settings = {"teacher": "context-change:after=3"}
    expected, events, _ = run_scripted_agent("wrrwr", "categories=6", **settings)
    record_metrics = Collector.record_metrics
    steps = []

    def record_and_restart(collector, run_name, first_step, metrics):
        steps.append(first_step)
        record_metrics(collector, run_name, first_step, metrics)
        if restarts:
            collector.__init__()

    monkeypatch.setattr(Collector, "record_metrics", record_and_restart)
    monkeypatch.setattr("orec_sim.studies.open_ended.run._FLUSH_INTERVAL_SECONDS", -1)
    actual, _, _ = run_scripted_agent("wrrwr", "categories=6", **settings)
    assert steps == list(events["step"])  # one flush for each event, and no repeated run
    assert actual["second_context"] == 3
    assert actual.drop("seconds").equals(expected.drop("seconds"))
