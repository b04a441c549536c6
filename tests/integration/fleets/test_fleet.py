"""Robot fleets that share views, and noisy, context-change and active-perception lessons."""

import numpy as np
import pytest
from helpers.studies import get_plug_in_spec, read_event_files

import orec_sim
from orec_sim import OrecError
from orec_sim.contracts import ViewKey, Viewpoint
from orec_sim.scenes.simulated import Clutter

pytestmark = pytest.mark.usefixtures("no_report")


def run_fleet(**settings):
    """Run a fleet, or one robot if `robots` is None. Return the results and each run's events."""
    defaults = {
        "scene": get_plug_in_spec("Counting:categories=8"),
        "features": get_plug_in_spec("Width"),
        "orderings": 1,
        "workers": 0,
    }
    if settings.get("robots", 4):
        defaults |= {"robots": 4, "latency": 3}
    results = orec_sim.run(**defaults | settings)
    return results, [results.events(run) for run in results.summary["run"]]


def get_view_names(events, *actions):
    return set(events["view"][events["action"].isin(actions)])


@pytest.mark.ray
def test_fleet_events_are_independent_of_worker_count(data, monkeypatch):
    monkeypatch.setattr("orec_sim.studies.open_ended.fleet.lockstep._MIN_ACTIONS_PER_JOB", 1)
    settings = {
        "data": data,
        "robots": 3,
        "sharing": ["everything", "agent"],
        "latency": 2,
        "loss": 0.3,
        "orderings": 1,
    }
    local_events, ray_events = (
        read_event_files(orec_sim.run(**settings, workers=worker_count).folder)
        for worker_count in (0, 2)
    )
    assert local_events == ray_events
    assert any(b"receive" in events for events in local_events.values())


def test_robots_have_disjoint_views_and_receive_only_known_categories():
    results, events_by_robot = run_fleet(sharing="everything")
    views_by_robot = [get_view_names(events, "teach", "ask") for events in events_by_robot]
    assert sum(map(len, views_by_robot)) == len(set.union(*views_by_robot))
    assert len({tuple(events["category"].unique()) for events in events_by_robot}) == 4
    for events, robot_views in zip(events_by_robot, views_by_robot, strict=True):
        assert get_view_names(events, "receive")
        assert not get_view_names(events, "receive") & robot_views
        assert (events.drop_duplicates("category")["action"] == "teach").all()
    assert results.summary["qci"].tolist() == [35] * 4
    assert results.summary[["robots", "sharing"]].values.tolist() == [[4, "everything"]] * 4


def test_sharing_mode_and_topology_determine_received_views():
    results, events_by_robot = run_fleet(
        sharing=["none", "corrections"],
        topology="ring",
        agent=get_plug_in_spec("Scripted:script=rrrrrrrrrwr"),
        robots=5,
    )
    isolated = events_by_robot[:5]
    ring = events_by_robot[5:]
    assert not any(get_view_names(events, "receive") for events in isolated)
    assert any(get_view_names(events, "receive") for events in ring)
    for index, events in enumerate(ring):
        left_corrections = get_view_names(ring[index - 1], "correct")
        right_corrections = get_view_names(ring[(index + 1) % 5], "correct")
        assert get_view_names(events, "receive") <= left_corrections | right_corrections
    assert (results.summary["bytes_sent"] > 0).tolist() == [False] * 5 + [True] * 5
    assert results.summary["corrections"].tolist() == [1] * 10


def test_loss_and_latency_reduce_received_views():
    def count_received(**settings):
        return sum(len(get_view_names(events, "receive")) for events in run_fleet(**settings)[1])

    assert count_received() > count_received(loss=0.5) > count_received(loss=1) == 0
    assert count_received() > count_received(latency=40) > count_received(latency=1000) == 0


def test_shared_agent_stores_views_of_all_robots():
    results, events_by_robot = run_fleet(sharing="agent")
    assert results.summary["aic"].max() == pytest.approx(
        sum(len(get_view_names(events, "teach", "correct")) for events in events_by_robot) / 8
    )


def test_noisy_teacher_matches_error_rates_and_metrics_use_true_labels():
    results, [events] = run_fleet(
        robots=None,
        scene=get_plug_in_spec("Counting:categories=3"),
        agent=get_plug_in_spec("Scripted:script=rrw"),
        teacher="noisy:wrong=0.3,silent=0.5,patience=900",
    )
    corrections = events[events["action"] == "correct"]
    assert len(corrections) / results.summary["qci"][0] == pytest.approx(0.5, abs=0.05)
    assert (corrections["given"] != corrections["category"]).mean() == pytest.approx(0.3, abs=0.06)
    questions = events[events["action"] == "ask"]
    assert results.summary["gca"][0] == pytest.approx(
        (questions["answer"] == questions["category"]).mean()
    )


def test_context_change_resets_category_count_and_ends_with_retention_quiz():
    results, [events] = run_fleet(robots=None, teacher="context-change:after=5,quiz=2")
    row = results.summary.iloc[0]
    expected = {
        "qci": 2 + 3 + 4 + 5 + 2 + 3,
        "first_context": 5,
        "second_context": 3,
        "retention": 1,
        "aic": 3,
    }
    assert row[list(expected)].to_dict() == expected
    first_categories = set(events["category"][events["context"] == 1])
    second_context = events[events["context"] == 2]
    assert not first_categories & set(second_context["category"][second_context["action"] == "ask"])
    assert events["action"].tolist()[-10:] == ["quiz"] * 10
    assert set(events["category"][-10:]) == first_categories


def test_active_agent_requests_new_viewpoints_of_same_scene(external_data):
    scene = Clutter()
    first, above, left = (
        scene.view(ViewKey("mug", 0, viewpoint))
        for viewpoint in (Viewpoint.FIRST, Viewpoint.ABOVE, Viewpoint.LEFT)
    )
    assert (first.object_pose == above.object_pose).all()
    tilts = [np.degrees(np.arcsin(-view.sensor_pose[2, 2])) for view in (first, above)]
    assert tilts[1] > tilts[0] + 10
    assert above.sensor_pose[2, 3] > first.sensor_pose[2, 3]
    assert left.sensor_pose[1, 3] > first.sensor_pose[1, 3] + 0.1

    results = orec_sim.run(
        scene="clutter",
        objects=external_data / "ycb",
        agent=["default", "active:looks=0", "active:margin=0.8"],
        orderings=1,
        workers=0,
    )
    default_events, no_look_events, active_events = (
        results.events(run) for run in results.summary["run"]
    )
    assert default_events.equals(no_look_events)
    looks = active_events[active_events["action"] == "look"]
    assert results.summary["views_per_question"][2] == pytest.approx(
        1 + len(looks) / results.summary["qci"][2]
    )
    assert set(looks["view"].str[-2:]) == {"@1", "@2"}


def test_recorded_scene_rejects_viewpoint_requests(data):
    with pytest.raises(OrecError, match="look again"):
        orec_sim.run(data=data, agent="active:margin=9", orderings=1, workers=0)
