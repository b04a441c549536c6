"""The building environment, the navigation robots and the navigation study."""

import io
import shutil
import subprocess
import sys

import av
import gymnasium
import numpy as np
import pytest
import trimesh
from gymnasium.utils.env_checker import check_env
from helpers.data import make_model
from helpers.studies import read_event_files

import orec_sim
from orec_sim import Command, OrecError
from orec_sim.agents.navigation.camera_robot import CameraRobot
from orec_sim.agents.navigation.laser_robot import LaserRobot
from orec_sim.agents.navigation.learning_robot import LearningRobot
from orec_sim.clouds.geometry.transforms import create_planar_pose
from orec_sim.protocol.episode import compute_episode_metrics, parse_alarms, run_episode
from orec_sim.scenes.building.environment import BuildingEnv
from orec_sim.scenes.building.furnishing import SITUATIONS, generate_building
from orec_sim.scenes.robots.wheeled import WheeledRobot
from orec_sim.teachers.supervisor import NavigationOperator
from orec_sim.utils.io.csv_files import read_table


@pytest.fixture(scope="module")
def shared_env():
    return BuildingEnv()


@pytest.fixture(scope="module")
def trained_robot(shared_env):
    """Return a robot trained in ten buildings, and all steps of those episodes."""
    robot = LearningRobot()
    operator = NavigationOperator()
    episodes = [run_episode(shared_env, robot, seed, None, operator)[0] for seed in range(10)]
    return robot, [step for steps in episodes for step in steps]


def run_episodes(shared_env, robot, situations, seeds):
    return [
        compute_episode_metrics(
            *run_episode(shared_env, robot, seed, situations), shared_env.chassis
        )
        for seed in seeds
    ]


@pytest.mark.filterwarnings("error")
def test_environment_passes_gymnasium_check_and_registers_lazily():
    check_env(gymnasium.make("orec_sim:Building-v0", render_mode="rgb_array").unwrapped)
    script = (
        "import orec_sim, sys; assert 'gymnasium' not in sys.modules\n"
        "import gymnasium; gymnasium.spec('Building-v0')"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_episode_depends_only_on_seed_and_actions(shared_env):
    def collect_observations(env, is_inspected):
        observations = [env.reset(seed=3)[0]]
        rng = np.random.default_rng(0)
        for step in range(40):
            observations.append(env.step(rng.uniform([0, -1, -1], 1))[0])
            if is_inspected and step == 20:
                env.from_above(100)
                env.sightings()
                env.examples("person", 0, elsewhere=True)
        return observations

    run_episode(shared_env, LaserRobot(), 4)
    for fresh, reused in zip(
        collect_observations(BuildingEnv(), False),
        collect_observations(shared_env, True),
        strict=True,
    ):
        assert shared_env.observation_space.contains(fresh)
        np.testing.assert_equal(fresh, reused)


def test_motors_have_lag_sensors_have_noise_and_walls_collide(shared_env):
    observation, info = shared_env.reset(seed=1, options={"situations": []})
    assert 0 < np.linalg.norm(observation["pose"] - info["pose"]) < 0.15
    wall_distance = observation["laser"][120]
    poses = [info["pose"]]
    while not info["ending"]:
        _, reward, is_terminated, _, info = shared_env.step([1, 0, 0])
        poses.append(info["pose"])
    speeds = np.linalg.norm(np.diff(poses, axis=0)[:, :2], axis=1) / 0.2
    assert speeds[0] < 0.9 * speeds[3] == pytest.approx(0.9 * 0.8, abs=0.02)
    assert (info["ending"], is_terminated, info["success"]) == ("collision", True, False)
    assert reward < 0
    assert 0.5 < info["travelled"] < wall_distance - 0.15
    with pytest.raises(OrecError, match="an action is"):
        shared_env.step([np.nan, 0, 0])


def test_lidar_matches_pybullet_ray_casts(shared_env):
    observation, info = shared_env.reset(
        seed=2, options={"situations": ["table", "door", "person"]}
    )
    shared_env.step(Command())
    client = shared_env._simulation.simulator._physics._client
    angles = shared_env.chassis.laser_angles
    beams = np.column_stack([np.cos(angles), np.sin(angles), 0 * angles])
    pose = create_planar_pose(*info["pose"])
    starts, ends = (
        (distance * beams + [0, 0, 0.1]) @ pose[:3, :3].T + pose[:3, 3] for distance in (0.25, 8)
    )
    expected_ranges = [0.25 + 7.75 * hit[2] for hit in client.rayTestBatch(starts, ends)]
    assert np.quantile(np.abs(observation["laser"] - expected_ranges), 0.95) < 0.03


@pytest.mark.parametrize("seed", range(6))
def test_building_has_requested_situations_and_two_routes(seed):
    requested = [name for bit, name in enumerate(SITUATIONS) if (7 * seed + 5) >> bit & 1]
    generated = generate_building(seed, requested)
    assert generated.situations == requested
    assert all(
        generated.plan.is_connected_without([doorway]) for doorway in generated.plan.doorways
    )
    assert (
        np.linalg.norm(generated.goal - generated.start[:2]) - 0.1 < generated.shortest_length < 45
    )


def test_laser_robot_solves_empty_building_but_tables_need_camera(shared_env):
    empty_outcomes = run_episodes(shared_env, LaserRobot(), [], range(5))
    assert all(outcome.success for outcome in empty_outcomes)
    assert 0.8 < np.mean([outcome.spl for outcome in empty_outcomes]) <= 1
    laser_outcomes, camera_outcomes = (
        run_episodes(shared_env, robot_class(), ["table"], range(4))
        for robot_class in (LaserRobot, CameraRobot)
    )
    assert sum(outcome.collisions for outcome in laser_outcomes) >= 3
    assert all(outcome.success for outcome in camera_outcomes)


@pytest.mark.parametrize(
    ("situation", "recovery"),
    [
        ("door", "ask and wait"),
        ("person", "keep a distance"),
        ("journals", "drive over"),
        ("signal", "go another way"),
    ],
)
def test_camera_robot_fails_situation_that_trained_robot_solves(
    shared_env, trained_robot, situation, recovery
):
    robot, steps = trained_robot
    assert (
        sum(
            outcome.success
            for outcome in run_episodes(shared_env, CameraRobot(), [situation], range(50, 53))
        )
        <= 1
    )
    assert (
        sum(
            outcome.success
            for outcome in run_episodes(shared_env, robot, [situation], range(50, 53))
        )
        >= 2
    )
    assert robot.recoveries[situation] == recovery
    # The robot raises no alarm before its first wrong step, and receives at most ten examples.
    messages = [
        message for step in steps for message in step.supervisor.split("; ") if situation in message
    ]
    assert messages[0].startswith("wrong step")
    assert (
        sum(int(message.split("(")[1].split()[0]) for message in messages if "shown" in message)
        <= 10
    )
    first_index = next(index for index, step in enumerate(steps) if situation in step.supervisor)
    assert not any(situation in step.alarms for step in steps[:first_index])


def test_operator_flags_only_raised_false_alarms(trained_robot):
    flagged_steps = [step for step in trained_robot[1] if "false alarm" in step.supervisor]
    assert len(flagged_steps) > 5
    for step in flagged_steps:
        assert any(
            f"false alarm: {name}" in step.supervisor for name, _ in parse_alarms(step.alarms)
        )


class SpinningRobot:
    def begin(self, chassis):
        pass

    def act(self, senses):
        return [0, 1, 0]


class InvalidActionRobot(SpinningRobot):
    def act(self, senses):
        return "left"


@pytest.mark.ray
def test_study_reports_resumes_and_replays(cli, tmp_path):
    settings = {
        "teacher": "operator:buildings=2,test_buildings=1,single_buildings=0",
        "orderings": 1,
    }
    agents = [SpinningRobot, InvalidActionRobot, "laser", "learning"]
    results = orec_sim.run("navigation", agent=agents, **settings, workers=0, out="out")
    summary = results.summary
    assert list(summary)[3:8] == ["success", "spl", "collisions", "violations", "interventions"]
    assert summary["error"].notna().tolist() == [False, True, False, False]
    assert "not 'left'" in summary["error"][1]
    assert (summary["interventions"].fillna(0) > 0).tolist() == [False, False, False, True]
    laser, learning = (read_table(f"out/episodes/{name}_00.csv") for name in agents[2:])
    assert learning["phase"].tolist() == ["learning", "learning", "test"]
    assert learning["seed"].is_unique
    assert learning["seed"][2] == laser["seed"][0]
    report_html = (tmp_path / "out/report.html").read_text()
    assert report_html.count("<img") >= 4
    assert "Interventions against experience" in report_html
    assert orec_sim.load_robot("out/memories/learning_00.msgpack").cascades

    events = read_event_files("out")
    shutil.move("out/episodes/laser_00.csv", "kept.csv")
    assert "move it out of the directory" in cli("report", "out", "--out", "both").stderr
    orec_sim.run("navigation", agent=agents, **settings, workers=0, out="out")
    assert read_event_files("out") == events
    ray_directory = orec_sim.run("navigation", agent=agents[2:], **settings, workers=2).folder
    assert read_event_files(ray_directory).items() < events.items()

    assert cli("replay", "out", "--out", "a.mp4", "--episode", 1, "--seconds", 4).returncode == 0
    frames = list(av.open(io.BytesIO((tmp_path / "a.mp4").read_bytes())).decode())
    assert 15 < len(frames) <= 40
    first, last = (
        frame.to_ndarray(format="rgb24").astype(int) for frame in (frames[0], frames[-1])
    )
    assert np.abs(first - last)[:360, 600:].mean() > 5
    assert "episodes 1 to 3" in cli("replay", "out", "--out", "b.gif", "--episode", 9).stderr


def test_contact_is_reported_after_robot_reverses_within_step(shared_env):
    robot = WheeledRobot(shared_env.chassis)
    simulator = orec_sim.Simulator(robot, table=0, hollow=False)
    robot.set_state(np.zeros(3))
    wall = simulator.place(make_model(trimesh.creation.box((0.2, 1, 1))), (0.315, 0), fixed=True)
    robot.set_target_velocity(-0.8, 0)
    simulator.step(0.2)
    assert robot.pose[0] < -0.02
    assert simulator.touched == [wall]
    simulator.step(0.2)
    assert simulator.touched == []
