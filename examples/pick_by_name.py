"""Name the objects on a table, pick the one that is asked for, put it aside, and look again.

Usage: python pick_by_name.py [CATEGORY [VIDEO_FILE]]
"""

import contextlib
import sys

import numpy as np

import orec_sim

positions = {"mug": (0, -0.17), "banana": (-0.08, 0.02), "lemon": (0.02, 0.2)}
requested = sys.argv[1] if sys.argv[1:] else "banana"
sim = orec_sim.Simulator("panda")
robot = sim.robot
memory = orec_sim.Memory()
for category in positions:
    for instance in range(1, 9):
        sim.reset()
        scene_object = sim.place(category, turn=sim.random.uniform(0, 360), instance=instance)
        memory.teach(robot.capture(around=scene_object).view(scene_object), category)


def locate_objects():
    """Return the position of each object that the memory recognises in a frame, by category."""
    results = memory.recognize(robot.capture().cloud)
    for result in results:
        print(f"{result.category} at {result.centroid.round(2)}")
    return {result.category: result.centroid for result in results}


# These are objects that it has never seen.
sim.reset()
for category, position in positions.items():
    sim.place(category, position, turn=60, instance=9)
sim.settle()
recognized = locate_objects()
if requested not in recognized:
    sys.exit(f"There is no {requested} on the table")
target = min(sim.objects, key=lambda item: np.linalg.norm(item.position - recognized[requested]))
with sim.record_video(sys.argv[2]) if sys.argv[2:] else contextlib.nullcontext():
    robot.pick_object(target)
    robot.place_object((0.14, 0.02))
print(f"After moving the {requested}:")
locate_objects()
