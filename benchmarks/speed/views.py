"""The processor time of one view of the main job, against the previous release."""

import sys
from concurrent.futures import ThreadPoolExecutor

from benchmarks.common import PREVIOUS_RELEASE_COMMIT, format_speedup, install_release, run_command

# Runs in both releases. As in the main job, each object is built once for 18 views.
MEASUREMENT_SCRIPT = """
import time
from orec_sim import ViewKey, describe
from orec_sim.agents.fusion import Fusion
from orec_sim.scenes.simulated import Tabletop

scene = Tabletop(instances=2)
categories = list(scene.contents())
describe([scene.view(ViewKey(category, 1)) for category in categories[::5]], Fusion.features)
scene_seconds = feature_seconds = 0
for category in categories:
    start = time.process_time()
    keys = [ViewKey(category, 2 * number) for number in range(18)]
    views = scene.view_all(keys) if hasattr(scene, "view_all") else list(map(scene.view, keys))
    middle = time.process_time()
    describe(views, Fusion.features)
    scene_seconds += middle - start
    feature_seconds += time.process_time() - middle
print(*(1000 * seconds / (18 * len(categories)) for seconds in (scene_seconds, feature_seconds)))
"""


def _measure_milliseconds(environment):
    output = run_command([sys.executable, "-c", MEASUREMENT_SCRIPT], environment)
    durations = [float(word) for word in output.split()]
    return [*durations, sum(durations)]


def measure_cost():
    """Time both releases at once, so that they meet the same load."""
    yield "Work for one view", "Previous release, ms", "Now, ms", "Ratio"
    environments = (install_release(PREVIOUS_RELEASE_COMMIT), None)
    with ThreadPoolExecutor() as pool:
        columns = list(pool.map(_measure_milliseconds, environments))
    stages = ("Objects, physics, robot and sensor", "Cleaning and descriptors", "All")
    for stage, previous, current in zip(stages, *columns, strict=True):
        yield stage, f"{previous:.2f}", f"{current:.2f}", format_speedup(current, previous)


TABLES = {"cost": measure_cost}
