"""Name what a depth camera sees, frame after frame. A simulated one stands in for yours."""

import orec_sim

memory = orec_sim.learn("table.msgpack", views=10, workers=0, quiet=True)
sim = orec_sim.Simulator()
sim.place("mug", at=(0, 0.1))
sim.place("banana", at=(0, -0.15))
for azimuth in (-20, 0, 20):
    sim.aim(azimuth=azimuth)
    frame = sim.capture()  # with a real camera: its next depth and colour images
    for result in memory.recognize((frame.depth, frame.color), camera=frame.camera):
        print(azimuth, result.category if result.known else "unknown", result.pixel_box)
