"""How often an arm picks, places and pushes objects that were dropped at random."""

import sys
import time
from typing import NamedTuple

import numpy as np

from benchmarks.common import DATA_DIRECTORY
from orec_sim import ActionError, Simulator
from orec_sim.utils.seeds import create_rng

SEED = 8  # It decides the catalogue's objects too. The planners were tuned on other seeds.
_GRIPPER_OPENING = 0.08  # metres
_HALF_RANGE = 0.15  # metres from the table's centre, of the positions
_MIN_TRAVEL = 0.1
_MAX_ERROR = 0.03


class Trial(NamedTuple):
    """One action on one object."""

    name: str
    width: float  # metres, the least between two vertical planes, as it lies
    thickness: float  # metres, the shortest side of its model's bounding box
    error: str  # empty after a success
    cpu_seconds: float


def _run_trial(sim, category, index, seed, act):
    rng = create_rng(seed, "manipulation", category, index)
    sim.reset(rng)
    scene_object = sim.drop(category, rng.uniform(-_HALF_RANGE, _HALF_RANGE, 2))
    sim.settle()
    angles = np.radians(np.arange(180))
    footprint = scene_object.model.vertices @ scene_object.pose[:2, :3].T
    width = np.ptp(footprint @ [np.cos(angles), np.sin(angles)], axis=0).min()
    start = time.process_time()
    try:
        error = act(sim, scene_object, rng)
    except ActionError as failure:
        error = str(failure)
    return Trial(
        name=scene_object.instance,
        width=round(float(width), 4),
        thickness=round(float(np.ptp(scene_object.model.vertices, axis=0).min()), 4),
        error=error,
        cpu_seconds=time.process_time() - start,
    )


def pick_and_place(sim, scene_object, rng):
    """Move an object at least 10 cm, and return what the scene shows to be wrong, if anything."""
    goal = scene_object.position[:2]
    while np.linalg.norm(goal - scene_object.position[:2]) < _MIN_TRAVEL:
        goal = rng.uniform(-_HALF_RANGE, _HALF_RANGE, 2)
    sim.robot.pick_object(scene_object)
    sim.step(0.5)
    if scene_object.bounds[0, 2] < 0.01:
        return "not lifted"
    sim.robot.place_object(goal)
    return "misplaced" if np.linalg.norm(scene_object.position[:2] - goal) > _MAX_ERROR else ""


def push(sim, scene_object, rng):
    """Push an object 10 cm in a random direction, and return what is wrong, if anything."""
    heading = rng.uniform(0, 2 * np.pi)
    direction = np.array([np.cos(heading), np.sin(heading)])
    center = np.append(scene_object.model.centre_of_mass, 1)
    goal = (scene_object.pose @ center)[:2] + 0.1 * direction
    height = scene_object.bounds[1, 2]
    sim.robot.push_object(scene_object, direction, 0.1)
    if scene_object.bounds[1, 2] < 0.7 * height and height > 0.08:
        return "toppled"
    return (
        "misplaced" if np.linalg.norm((scene_object.pose @ center)[:2] - goal) > _MAX_ERROR else ""
    )


def _format_row(name, trials):
    successes = sum(not trial.error for trial in trials)
    return (
        name,
        f"{successes} of {len(trials)} ({successes / len(trials):.0%})",
        f"{np.median([trial.cpu_seconds for trial in trials]):.1f}",
    )


def _run_trials(sim, act, categories):
    trials = []
    for index, category in enumerate(categories):
        trials.append(_run_trial(sim, category, index, SEED, act))
        print(trials[-1], file=sys.stderr, flush=True)
    return trials


def measure_picking():
    """Pick and place one object of each category of the catalogue."""
    yield "Objects", "Picked and placed", "Median CPU seconds"
    sim = Simulator("panda", seed=SEED)
    trials = _run_trials(sim, pick_and_place, sim.categories)
    narrow_trials = [trial for trial in trials if trial.width < _GRIPPER_OPENING]
    thin_trials = [trial for trial in trials if trial.thickness < _GRIPPER_OPENING]
    yield _format_row("Those that fit: under 8 cm wide as they lie", narrow_trials)
    yield _format_row("Those with any side under 8 cm, such as a flat book", thin_trials)
    yield _format_row("All", trials)


def measure_ycb_picking():
    """Pick and place each YCB object."""
    yield "Objects", "Picked and placed", "Median CPU seconds"
    sim = Simulator("panda", objects=DATA_DIRECTORY / "ycb")
    yield _format_row("YCB", _run_trials(sim, pick_and_place, sim.categories))


def measure_pushing():
    """Push one object of every third category with each built-in arm."""
    yield "Robot", "Pushed", "Median CPU seconds"
    for offset, robot in enumerate(("panda", "arm")):
        sim = Simulator(robot, seed=SEED)
        yield _format_row(f"`{robot}`", _run_trials(sim, push, sim.categories[offset::3]))


TABLES = {"picking": measure_picking, "ycb": measure_ycb_picking, "pushing": measure_pushing}
