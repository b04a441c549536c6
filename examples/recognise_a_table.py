"""Teach a memory from simulated views, and let it name the objects in a whole frame."""

import orec_sim

categories = ["mug", "banana", "cereal_box"]
sim = orec_sim.Simulator()
memory = orec_sim.Memory()
for category in categories:
    for instance in range(1, 9):
        sim.reset()
        scene_object = sim.drop(category, instance=instance)
        sim.settle()
        sim.aim(scene_object, azimuth=sim.random.uniform(-25, 25))
        memory.teach(sim.capture(around=scene_object).view(scene_object), category)

# These are objects that it has never seen.
sim.reset()
for category, y in zip(categories, (-0.22, 0, 0.25), strict=True):
    sim.place(category, at=(0, y), instance=9)
results = memory.recognize(sim.capture().cloud)
for result in sorted(results, key=lambda result: result.centroid[1]):
    print(result.category, result.centroid.round(2))
