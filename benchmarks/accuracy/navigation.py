"""Success rates of the navigation robots, and the cost of a simulation step."""

import functools
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import orec_sim
from benchmarks.common import DOCS_DIRECTORY, create_temp_directory, format_speedup, time_call
from orec_sim.agents.navigation.laser_robot import LaserRobot
from orec_sim.clouds.geometry.transforms import transform_points
from orec_sim.protocol.episode import run_episode
from orec_sim.scenes.building.environment import BuildingEnv
from orec_sim.scenes.robots.wheeled import WheeledRobot
from orec_sim.scenes.simulation.bullet_client import BulletClient
from orec_sim.studies.navigation.section import create_tables, read_episodes


class _StudyOutput(NamedTuple):
    directory: Path
    elapsed: float  # seconds
    tables: list[list]  # each is a header followed by rows


@functools.cache
def _run_study():
    start_time = time.perf_counter()
    results = orec_sim.run("navigation", seed=2027, out=create_temp_directory(), quiet=True)
    runs = results.summary.assign(folder=results.folder)
    elapsed = time.perf_counter() - start_time
    tables = [[table.header, *table.rows] for table in create_tables(runs, read_episodes(runs))]
    return _StudyOutput(directory=results.folder, elapsed=elapsed, tables=tables)


def get_summary_table():
    """Return each robot's results in the navigation study."""
    return _run_study().tables[0]


def get_situations_table():
    """Return each robot's success rate by situation."""
    return _run_study().tables[1]


def get_interventions_table():
    """Return the interventions during learning, and the duration of the study."""
    header, row = _run_study().tables[2]
    return [[*header, "whole study"], [*row, f"{_run_study().elapsed:.0f} s"]]


def measure_laser_success():
    """Measure the laser robot's success rate in 200 buildings that have no situations."""
    environment = BuildingEnv()
    successes = pd.Series(
        run_episode(environment, LaserRobot(), 70_000 + n, [])[1]["success"] for n in range(200)
    )
    return [("Robot", "Buildings", "Success"), ("laser", len(successes), f"{successes.mean():.3f}")]


def _time_baseline_loop(environment, start_pose, actions):
    """Time `actions` in plain PyBullet, with the same bodies and robot and PyBullet's renderer."""
    client = BulletClient()
    chassis = environment.chassis
    camera = chassis.camera
    client.setGravity(0, 0, -9.81)
    client.setPhysicsEngineParameter(fixedTimeStep=0.2, numSubSteps=12, numSolverIterations=10)
    floor = {"shapeType": client.GEOM_BOX, "halfExtents": (8, 7, 0.1)}
    shapes = client.createCollisionShape(**floor), client.createVisualShape(**floor)
    client.createMultiBody(0, *shapes, (8, 6, -0.1))
    for scene_object in environment._simulation.simulator.objects:
        for component in scene_object.model.submeshes:
            vertices = transform_points(scene_object.pose, component.vertices)
            # PyBullet culls back faces, so every face is oriented outwards.
            a, b, c = vertices[component.faces].transpose(1, 0, 2)
            is_outward = (np.cross(b - a, c - a) * (a - vertices.mean(axis=0))).sum(axis=1) > 0
            faces = np.where(is_outward[:, None], component.faces, component.faces[:, ::-1])
            mesh = {"vertices": vertices, "indices": faces.ravel()}
            visual_shape = client.create_mesh_shape(client.createVisualShape, **mesh)
            is_solid = scene_object.model.collision != "none"
            collision_shape = (
                client.create_mesh_shape(client.createCollisionShape, vertices=vertices)
                if is_solid
                else -1
            )
            client.createMultiBody(0, collision_shape, visual_shape, useMaximalCoordinates=True)
    robot = WheeledRobot(chassis)
    robot.set_state(start_pose)
    robot.add_to_world(client)
    vertical_fov = np.degrees(2 * np.arctan(camera.height / 2 / camera.fy))
    projection = client.computeProjectionMatrixFOV(
        vertical_fov, camera.width / camera.height, 0.25, 20
    )

    def run_steps():
        for speed, turn, _ in actions:
            robot.set_target_velocity(speed * chassis.top_speed, turn * chassis.top_turn)
            robot.send_motor_commands(client)
            client.stepSimulation()
            robot.read_world_state(client)
            camera_pose = robot.get_camera_pose()
            view_matrix = client.computeViewMatrix(
                camera_pose[:3, 3], camera_pose[:3, 3] + camera_pose[:3, 2], (0, 0, 1)
            )
            no_masks = client.ER_NO_SEGMENTATION_MASK
            client.getCameraImage(
                camera.width, camera.height, view_matrix, projection, flags=no_masks
            )

    return time_call(run_steps)


def measure_step_speed():
    """Compare the time of an environment step with that of a plain PyBullet loop."""
    yield "Buildings", "Plain loop, ms per step", "Ours, ms per step", "Ratio", "Range of the ratio"
    environment = BuildingEnv()
    timings = []
    for seed in range(8):
        actions = [record[-3:] for record in run_episode(environment, LaserRobot(), seed)[0][:-1]][
            :80
        ]
        start_pose = environment.reset(seed=seed)[1]["pose"]
        baseline_time = _time_baseline_loop(environment, start_pose, actions[1:])
        environment.step(actions[0])  # builds the physics world, which the baseline excludes too
        step_time = time_call(
            lambda timed_actions=actions[1:]: [
                environment.step(action) is None for action in timed_actions
            ]
        )
        timings.append(np.array([baseline_time, step_time]) * 1000 / (len(actions) - 1))
    baseline_time, step_time = np.mean(timings, axis=0)
    ratios = np.divide(*np.transpose(timings))
    ratio_range = f"{ratios.min():.1f}–{ratios.max():.1f}×"
    yield (
        len(timings),
        f"{baseline_time:.1f}",
        f"{step_time:.2f}",
        format_speedup(step_time, baseline_time),
        ratio_range,
    )


def render_drive_video():
    """Render docs/drive.gif from the navigation study."""
    results_directory = _run_study().directory
    file = DOCS_DIRECTORY / "drive.gif"
    file.unlink(missing_ok=True)
    orec_sim.replay(results_directory, file, seconds=9)
    return [("Drawn",), (file.name,)]


TABLES = {
    "study": get_summary_table,
    "situations": get_situations_table,
    "interventions": get_interventions_table,
    "film": render_drive_video,
    "plain_buildings": measure_laser_success,
    "step": measure_step_speed,
}
