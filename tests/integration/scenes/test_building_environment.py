"""Building-v0 through the Gymnasium API."""

import gymnasium
import numpy as np
import pybullet
import pytest

from orec_sim import OrecError
from orec_sim.agents.navigation.laser_robot import LaserRobot
from orec_sim.protocol.episode import compute_episode_metrics, run_episode

ENVIRONMENT_ID = "orec_sim:Building-v0"


def count_connections():
    return sum(pybullet.isConnected(client) for client in range(256))


def test_successful_episode_reports_success_and_spl():
    with gymnasium.make(ENVIRONMENT_ID, situations=[]).unwrapped as environment:
        assert environment.reset(seed=1)[1]["is_success"] is False
        steps, info = run_episode(environment, LaserRobot(), 1)
    assert info["is_success"] is True
    assert info["situations"] == ""
    assert info["shortest"] < info["travelled"]
    spl = compute_episode_metrics(steps, info, environment.chassis).spl
    assert spl == pytest.approx(info["shortest"] / info["travelled"], abs=1e-4)


def test_constructor_arguments_survive_autoreset_and_close_disconnects(tmp_path):
    camera_file = tmp_path / "camera.yaml"
    camera_file.write_text("width: 48\nheight: 32\nfx: 30\n")
    connection_count = count_connections()
    environments = gymnasium.make_vec(
        ENVIRONMENT_ID,
        num_envs=2,
        situations=["Table"],
        camera=str(camera_file),
        render_mode="rgb_array",
        max_episode_steps=1,
    )
    environments.reset(seed=0)
    goals = set()
    for _ in range(2):
        observations, *_, info = environments.step(np.zeros((2, 3)))
        goals.update(map(tuple, observations["goal"]))
        assert observations["depth"].shape == (2, 32, 48)
        assert list(info["situations"]) == ["table", "table"]
        assert np.stack(environments.render()).shape == (2, 512, 640, 3)
    assert len(goals) == 4
    assert count_connections() > connection_count
    environments.close()
    assert count_connections() <= connection_count

    environment = environments.envs[0].unwrapped
    environment.close()
    with pytest.raises(OrecError, match="call reset before step"):
        environment.step([0, 0, 0])
    assert environment.reset(seed=0, options={"situations": []})[1]["situations"] == ""
    environment.step([0, 0, 0])
    assert environment.reset(seed=0)[1]["situations"] == "table"


def test_invalid_constructor_arguments_are_rejected_immediately():
    with pytest.raises(OrecError, match="stairs"):
        gymnasium.make(ENVIRONMENT_ID, situations="door+stairs")
    with pytest.raises(OrecError, match=r"missing\.yaml"):
        gymnasium.make(ENVIRONMENT_ID, camera="missing.yaml")
