"""Sweep an arm between a fixed camera and a teapot, and measure how much of it is hidden."""

import numpy as np

import orec_sim

sim = orec_sim.Simulator("panda", base=(-0.55, 0, 0))
teapot = sim.place("teapot")
sim.move_joints([0, 0.3, 0, -1.7, 0, 2, 0.8])
for degrees in range(-60, 61, 20):
    sim.move_joints({"panda_joint1": np.radians(degrees)})
    frame = sim.capture(eye=(0.1, 0, 1.2), look_at=teapot)
    print(f"{degrees:4} degrees: {frame.visible_share(teapot):.0%} of the teapot is visible")
