"""Users' sharing policies, the network between robots, and mixed fleets."""

import copy
import pickle
from pathlib import Path

import pytest
from helpers.plug_ins import Width
from helpers.studies import read_event_files

import orec_sim
from orec_sim import Answer, Message, OrecError
from orec_sim.protocol.network.payloads import encode_payload
from orec_sim.reporting.analysis.names import group_by_short_name
from orec_sim.reporting.plots.figures import FigureCollection
from orec_sim.runtime.local_executor import LocalExecutor
from orec_sim.studies.open_ended import section as lesson_section
from orec_sim.studies.open_ended.fleet import lockstep, robot_group
from orec_sim.studies.open_ended.section import create_section
from orec_sim.studies.stored_results import load_stored_runs

from .policies import Broadcast, Chatty, Extent, Overlapping

pytestmark = pytest.mark.usefixtures("no_report")

DEFAULTS = {"scene": Overlapping, "features": Width, "robots": 3, "latency": 1, "orderings": 1}
CALLS = []  # outside the plug-ins' classes


def run_fleet(**settings):
    results = orec_sim.run(**DEFAULTS | settings, workers=0, quiet=True)
    assert results.failures.empty, results.failures["error"].iloc[0]
    return results


def load_events(results):
    return [results.events(run) for run in results.summary["run"]]


def list_event_files(results):
    return [contents for _, contents in sorted(read_event_files(results.folder).items())]


class Recording(Broadcast):
    def create_messages(self, agent, step):
        self.index = step.robot_index
        CALLS.append((self.index, step))
        yield from super().create_messages(agent, step)

    def receive_message(self, agent, message):
        CALLS.append((message.recipients[0], message))
        super().receive_message(agent, message)


def record_calls(**settings):
    """Return the results, and the steps and the messages that each robot's policy was given."""
    CALLS.clear()
    results = run_fleet(sharing=Recording, **settings)
    steps, messages = (
        [
            [item for index, item in CALLS if index == robot and isinstance(item, record_type)]
            for robot in results.summary["robot"]
        ]
        for record_type in (orec_sim.Step, Message)
    )
    CALLS.clear()
    return results, steps, messages


def test_plug_in_equals_built_in_policy_and_can_be_swept():
    built_in = run_fleet(sharing="everything")
    swept = run_fleet(sharing={"name": Broadcast, "every": [1, 3]})
    assert swept.summary["every"].tolist() == [1, 1, 1, 3, 3, 3]
    assert all(
        map(lambda a, b: a.equals(b), load_events(built_in), load_events(swept)[:3], strict=True)
    )
    bytes_sent = swept.summary["bytes_sent"].to_numpy()
    assert bytes_sent[:3].tolist() == built_in.summary["bytes_sent"].tolist()
    assert bytes_sent[3:].sum() < bytes_sent[:3].sum() / 2


def test_policy_gets_given_labels_and_counted_copies():
    results, steps, messages = record_calls(teacher="noisy:wrong=0.5,patience=5")
    assert results.summary["wrong_taught"].sum() > 0
    for events, robot_steps, robot_messages, row in zip(
        load_events(results), steps, messages, results.summary.itertuples(), strict=True
    ):
        own = events[events["action"] != "receive"]
        assert [step.action for step in robot_steps] == own["action"].tolist()
        assert [step.label or "" for step in robot_steps] == own["given"].fillna("").tolist()
        assert all((step.answer is None) == (step.action == "teach") for step in robot_steps)
        payloads = [(step.observation, step.label) for step in robot_steps if step.label]
        assert row.bytes_sent == 2 * sum(len(encode_payload(payload)) for payload in payloads)
        assert row.bytes_received == sum(len(encode_payload(m.payload)) for m in robot_messages)
        received = events[events["action"] == "receive"]
        assert received["view"].str[:2].equals(received["category"])
        assert row.wrong_received == (received["given"] != received["category"]).sum()


def test_bandwidth_bounds_bytes_sent():
    results, steps, _ = record_calls(bandwidth=20)
    for row, robot_steps in zip(results.summary.itertuples(), steps, strict=True):
        assert 0 < row.bytes_sent <= 20 * (robot_steps[-1].time + 2)
        payloads = [(step.observation, step.label) for step in robot_steps if step.label]
        assert row.bytes_sent + row.bytes_unsent == 2 * sum(map(len, map(encode_payload, payloads)))
        assert row.bytes_unsent > 0


def test_late_robot_misses_earlier_messages_unless_caught_up():
    robots = [{"count": 2}, {"joins_at": 6}]
    _, steps, messages = record_calls(robots=robots)
    assert steps[2][0].time == 6
    assert min(message.sent_at for message in messages[2]) >= 6
    assert all((2 in step.neighbors) == (step.time >= 6) for step in steps[0])
    results = run_fleet(robots=robots, sharing=["everything", "everything:catch_up=true"])
    early, _, late, _, _, caught_up = load_events(results)
    assert early["view"][0] in set(caught_up["view"]) - set(late["view"])


@pytest.mark.parametrize(("topology", "latency"), [("ring", 0.05), ("everyone", 1), ("star", 7)])
def test_events_are_independent_of_partition_and_round_length(monkeypatch, topology, latency):
    robots = [{"count": 4}, {"joins_at": 5, "features": Extent}, {"count": 2}]
    settings = {"robots": robots, "sharing": Chatty, "teacher": "simulated:patience=3"}
    settings |= {"topology": topology, "latency": latency, "loss": 0.2, "bandwidth": 500}
    expected = run_fleet(**settings)
    runners = []

    def run_on_separate_runners(self, jobs, tick):
        runners.extend(copy.copy(self.runner) for _ in jobs[len(runners) :])
        jobs = pickle.loads(pickle.dumps(jobs))
        return [r.run_job(job, self.feature_worker) for r, job in zip(runners, jobs, strict=True)]

    monkeypatch.setattr(LocalExecutor, "lockstep_capacity", 3)
    monkeypatch.setattr(LocalExecutor, "run_jobs_in_lockstep", run_on_separate_runners)
    monkeypatch.setattr(lockstep, "_MIN_ACTIONS_PER_JOB", 0.01)
    monkeypatch.setattr(robot_group, "_MAX_ROUND_SECONDS", 0.002)
    actual = run_fleet(**settings)
    assert len(runners) == 3
    assert list_event_files(actual) == list_event_files(expected)
    assert actual.summary["bytes_received"].equals(expected.summary["bytes_received"])


def test_ring_holds_few_robots_at_once(monkeypatch):
    live_counts = []
    advance = robot_group.RobotGroup._advance_robot

    def count_and_advance(self, index):
        live_counts.append(len(self._robots))
        advance(self, index)

    monkeypatch.setattr(robot_group.RobotGroup, "_advance_robot", count_and_advance)
    run_fleet(robots=64, topology="ring", latency=20, teacher="simulated:patience=0")
    assert max(live_counts) < 16


def test_revised_answer_is_graded():
    class Contrary(Chatty):
        def revise_answer(self, agent, step):
            return Answer(None, 0.25) if step.time > self.asked_at + 3 else None

    for events in load_events(run_fleet(sharing=Contrary, teacher="simulated:patience=0")):
        questions = events[events["action"] == "ask"]
        assert set(questions["confidence"]) == {0.25}
        assert set(questions["accuracy"]) == {0}


def test_observation_arrives_in_recipients_features_from_senders_robot():
    robots = [{"features": Width, "robot": "tall"}, {"features": Extent, "agent": "ncm"}]
    results, steps, messages = record_calls(robots=robots)
    assert results.summary["agent"].tolist() == ["knn", "ncm"]
    assert {len(message.payload[0].vector) for message in messages[0]} == {1}
    assert {message.payload[0].vector[1] for message in messages[1]} == {0.5}
    assert all(step.observation.vector[1] < 0.01 for step in steps[1])
    assert all("receive" in set(events["action"]) for events in load_events(results))


def test_changed_observation_with_other_features_is_skipped():
    class Doubling(Broadcast):
        def create_messages(self, agent, step):
            blocks = step.observation.features
            doubled = {name: orec_sim.Block(2 * v, kind) for name, (v, kind) in blocks.items()}
            observation = step.observation._replace(features=doubled)
            return super().create_messages(agent, step._replace(observation=observation))

    results = run_fleet(robots=[{"features": Extent}, {}], sharing=Doubling)
    assert not any("receive" in set(events["action"]) for events in load_events(results))
    assert any("could not learn from some observations" in note for note in results.notes)


def test_report_shows_mixed_fleet_as_one_configuration_with_spread_of_errors():
    robots = [{"teacher": "noisy:wrong=0.6,patience=5", "agent": "ncm"}, {"count": 4}]
    results = run_fleet(robots=robots, topology="ring", orderings=2)
    assert results.summary["hops"].tolist() == [0, 1, 2, 2, 1] * 2
    figures = FigureCollection()
    section = create_section(load_stored_runs([results.folder]).assign(baseline=None), figures)
    tables = {table.name: table.rows for table in section.tables}
    assert (len(tables["summary"]), len(tables["members"]), len(tables["sharing"])) == (2, 4, 1)
    received = {row[1]: float(row[4].split()[0]) for row in tables["wrong_labels"][:3]}
    assert received["1"] > 0 == received["0"] == received["2"]
    assert "wrong_labels" in figures.plots
    again = orec_sim.Experiment.load(results.folder)
    assert [entry.count for entry in again.robots] == [1, 4]


def test_wrong_labels_in_prototypes_are_not_reported_as_zero():
    teacher = "noisy:wrong=0.6,patience=5"
    results = run_fleet(teacher=teacher, sharing="prototypes")
    assert results.summary["wrong_taught"].sum() > 0
    assert results.summary[["wrong_received", "wrong_repeated"]].isna().all(axis=None)
    summary = load_stored_runs([results.folder]).assign(baseline=None)
    tables = {table.name: table for table in create_section(summary, FigureCollection()).tables}
    assert tables["wrong_labels"].rows[0][4:6] == ["", ""]


def test_fleet_report_uses_only_the_measures_and_robots_that_apply(monkeypatch):
    plotted = []
    monkeypatch.setattr(lesson_section, "plot_comparison", lambda *items: plotted.extend(items[-1]))
    teachers = ["on-request:budget=2,quiz_views=10", "incremental:quiz_views=10"]
    results = run_fleet(robots=[{"teacher": teacher} for teacher in teachers])
    summary = load_stored_runs([results.folder]).assign(baseline=None)
    tables = {table.name: table for table in create_section(summary, FigureCollection()).tables}
    assert tables["labels"].rows[-1] == ["2", f"{summary['final_accuracy'].iloc[0]:.3f}"]
    assert plotted == ["final_accuracy", "gca", "bytes_sent"]


def test_mixed_fleet_is_reported_beside_another_kind_of_study():
    fleet = run_fleet(robots=[{"agent": "ncm"}, {}])
    folds = orec_sim.crossval(scene=Overlapping, views=10, features=Width, folds=2, workers=0)
    summary = load_stored_runs([fleet.folder, folds.folder])
    assert len(group_by_short_name(summary[summary["member"].isna()])) == 1


def test_sweep_of_links_runs_robots_alone_once():
    results = run_fleet(robots=2, loss=[0, 0.5], orderings=2)
    first, second = (path.read_bytes() for path in results.folder.glob("*/alone/summary.csv"))
    assert first == second  # even their durations


def test_edited_edge_list_cannot_be_resumed():
    Path("edges.txt").write_text("0 1\n")
    expected = list_event_files(run_fleet(topology="edges.txt", out="out"))
    Path("edges.txt").write_text("# the same graph\n1 0\n")
    assert list_event_files(run_fleet(topology="edges.txt", out="out")) == expected
    Path("edges.txt").write_text("0 1\n1 2\n")
    with pytest.raises(OrecError, match=r"the edge list edges\.txt has changed"):
        run_fleet(topology="edges.txt", out="out")


@pytest.mark.parametrize(
    ("messages", "error"),
    [
        (lambda step: [step.label], "`create_messages` gave 'c.'; expected an orec_sim.Message"),
        (lambda step: Message(object()), "cannot be sent: it holds a object"),
        (lambda step: Message(1, [step.robot_index]), "robot 0 cannot send to 0"),
        (lambda step: Message([1, "c0"]), "expected an Observation, not 1"),
        (lambda step: iter(lambda: Message(1, []), None), "20,000 messages in one action"),
    ],
)
def test_nonconforming_policy_is_named(messages, error):
    class Broken(Broadcast):
        def create_messages(self, agent, step):
            return messages(step)

    with pytest.raises(OrecError, match=f"the sharing policy .*Broken: .*{error}"):
        run_fleet(sharing=Broken)


@pytest.mark.parametrize(
    ("settings", "error"),
    [
        ({"sharing": Width}, "is no sharing policy: .* create_messages.* and receive_message"),
        ({"topology": "mesh"}, "expected everyone, ring, star"),
        ({"topology": "random:degree=1"}, "2 or more"),
        ({"robots": [{}, {"agnet": "knn"}]}, "robots, entry 2: .*agnet"),
        ({"robots": [{"agent": "knn:k=[1,3]"}]}, "robots, entry 1: .*one value"),
        ({"robots": [{}, 2]}, "robots, entry 2: expected a mapping"),
        ({"robots": [{"count": 4096}, {}]}, "4,096 at most"),
        ({"robots": [{"sharing": "agent"}, {}]}, "share one agent"),
    ],
)
def test_invalid_fleet_is_refused(settings, error):
    with pytest.raises(OrecError, match=error):
        run_fleet(**settings)
