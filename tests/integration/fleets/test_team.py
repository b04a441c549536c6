"""The team study, its video and its PettingZoo environment."""

import itertools
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pettingzoo
import pytest
from helpers.meshes import make_brick
from helpers.studies import read_event_files
from pettingzoo.test import api_test, parallel_api_test, parallel_seed_test, seed_test
from PIL import Image

import orec_sim
from orec_sim import OrecError


@dataclass
class Pedestal(orec_sim.SimulatedScene):
    """A user's scene, which needs no physics."""

    def arrange_objects(self, sim, request):
        sim.place(request.target, turn=sim.random.uniform(0, 360))


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    directory = tmp_path_factory.mktemp("bricks")
    for name, scale in (("small", 0.9), ("medium", 1), ("large", 1.1)):
        make_brick(scale).export(directory / f"{name}.ply")
    return {"scene": Pedestal, "objects": directory, "robot": "none", "views": 10}


def run_teams(settings, **changes):
    return orec_sim.run("team", **{"orderings": 1, "workers": 0} | settings | changes, quiet=True)


def test_teams_are_reported_resumed_and_replayed(settings, blank_plots, tmp_path):
    results = run_teams(settings, agent="knn", out="teams")
    summary = results.summary
    assert summary["robots"].tolist() == [1, 2, 3]
    assert summary["votes"].tolist() == [1, 2, 3]
    assert summary["agreement"].tolist() == [1, 1, 1]
    for row in summary.itertuples():
        messages = pd.read_csv(results.folder / "messages" / f"{row.run}.csv")
        assert messages["byte_count"].sum() == row.bytes_sent
        assert bool(row.bytes_sent) == (row.robots > 1)
    assert "for a team of 1" in (results.folder / "report.html").read_text()
    resumed = orec_sim.run(results.folder, out=results.folder, quiet=True)
    assert resumed.summary["seconds"].tolist() == summary["seconds"].tolist()
    with Image.open(orec_sim.replay(results.folder, tmp_path / "team.gif", seconds=2)) as video:
        assert video.width == 1140


@pytest.mark.parametrize("links", [{"loss": 1}, {"latency": 3}, {"bandwidth": 1}])
def test_a_team_without_a_working_network_equals_a_robot_alone(settings, no_report, links):
    alone = orec_sim.run(**settings, agent="knn", orderings=1, workers=0, quiet=True)
    [expected] = read_event_files(alone.folder).values()
    results = run_teams(settings, agent="knn", robots=[1, 3], **links)
    assert list(read_event_files(results.folder).values()) == [expected, expected]


@pytest.mark.ray
def test_events_are_the_same_on_ray(settings, no_report):
    local, distributed = (
        run_teams(settings, agent="knn", loss=0.3, workers=workers, cache=f"cache{workers}")
        for workers in (0, 2)
    )
    assert read_event_files(local.folder) == read_event_files(distributed.folder)
    assert local.summary["votes"].tolist() == distributed.summary["votes"].tolist()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"robots": 13}, "a team has 12 at most"),
        ({"robots": [{"agent": "knn"}]}, "expected one or several team sizes"),
        ({"sharing": "everything"}, "cannot use the setting sharing"),
    ],
)
def test_unusable_settings_are_refused(changes, message):
    with pytest.raises(OrecError, match=message):
        orec_sim.run("team", **changes)


@pytest.mark.filterwarnings("ignore:Observation space for each agent probably should be")
def test_the_environment_passes_the_checks_of_pettingzoo(settings):
    def create_environment(api):
        return pettingzoo.make(api, "Team-v0", features="good", loss=0.3, **settings)

    parallel_api_test(create_environment("parallel"), num_cycles=40)
    api_test(create_environment("aec"), num_cycles=40)
    parallel_seed_test(lambda: create_environment("parallel"), num_cycles=10)
    seed_test(lambda: create_environment("aec"), num_cycles=20)


@pytest.mark.parametrize(("loss", "expected_votes"), [(0, np.eye(3)), (1, np.diag([0, 1, 0]))])
def test_votes_pass_through_the_network_of_the_environment(settings, loss, expected_votes):
    env = pettingzoo.make("parallel", "Team-v0", features="good", loss=loss, **settings)
    observations, _ = env.reset(seed=0)
    actions = dict(zip(env.agents, np.eye(3), strict=True))
    while observations["robot_0"]["prompt"] == 0:
        observations, *_ = env.step(actions)
    with pytest.raises(OrecError, match="robot_1 must be 3 scores from 0 to 1"):
        env.step(actions | {"robot_1": 2})
    observations, *_ = env.step(actions)
    np.testing.assert_array_equal(observations["robot_1"]["votes"], expected_votes)
    rewards = env.step(actions)[1]
    event = next(event for event in env.lesson.events if event.action == "ask")
    assert event.answer == env.categories[0]
    assert list(rewards.values()) == [1 if n == event.category else -1 for n in env.categories]
    env.close()


def play_episode(settings, **changes):
    """Always answer with the first category, and return the events and the rewards of robot 0."""
    env = pettingzoo.make("parallel", "Team-v0", features="good", **settings, **changes)
    env.reset(seed=0)
    rewards = []
    while env.agents:
        rewards.append(env.step(dict.fromkeys(env.agents, np.eye(3)[0]))[1]["robot_0"])
    env.close()
    return env.lesson.events, rewards


def test_the_environment_reveals_no_category_by_rotation_or_by_quiz_rewards(settings):
    events, _ = play_episode(settings)
    asked = [event.category for event in events if event.action == "ask"]
    assert any(first == second for first, second in itertools.pairwise(asked[2:]))
    _, rewards = play_episode(settings, teacher="on-request:views=8")
    assert not any(rewards[:-1])
    assert rewards[-1] == 2 - 4  # two test views of each of three categories
