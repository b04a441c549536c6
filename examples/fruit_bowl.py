"""Fill a bowl with fruit, and save what a Panda's wrist camera sees of it."""

import numpy as np
from PIL import Image

import orec_sim

sim = orec_sim.Simulator("panda", seed=1)
bowl = sim.place("bowl", instance=3)
sim.place("mug", at=(0.05, 0.2), turn=90)
for fruit in ("lemon", "tomato"):
    sim.drop(fruit, at=bowl)
    sim.settle()

sim.move_camera((-0.5, 0.1, 0.5), look_at=bowl)
frame = sim.capture()
for scene_object, view in frame.views.items():
    visible_fraction = frame.visible_share(scene_object)
    print(f"{scene_object.instance}: {len(view.points)} points, {visible_fraction:.0%} visible")

overview = sim.capture(eye=(0.1, -1.9, 0.9), look_at=(-0.45, 0, 0.1))
Image.fromarray(np.hstack([overview.color, frame.color])).save("fruit_bowl.png")
