"""Drive through a building with a policy of your own: here, towards the most open direction."""

import gymnasium
import numpy as np

env = gymnasium.make("orec_sim:Building-v0")
angles = env.unwrapped.chassis.laser_angles[20:-20]  # the centre of each window of 41 beams
senses, info = env.reset(seed=0, options={"situations": []})
while not info["ending"]:
    # The minimum range in each window of 41 beams, so that the robot does not aim at a narrow gap.
    clearance = np.lib.stride_tricks.sliding_window_view(senses["laser"], 41).min(axis=1)
    x, y, heading = senses["pose"]
    goal_bearing = np.arctan2(senses["goal"][1] - y, senses["goal"][0] - x) - heading
    scores = clearance.clip(0, 1.5) + 0.5 * np.cos(angles - goal_bearing)
    bearing = angles[scores.argmax()]
    is_clear_ahead = clearance[100] > 0.6
    speed = 0.6 if abs(bearing) < 0.4 and is_clear_ahead else 0.0
    senses, reward, terminated, truncated, info = env.step([speed, bearing, 0])
print(f"Ending: {info['ending']}, after {info['travelled']:.1f} m")
