"""Example frames of a situation, as an operator would capture them by steering the robot there."""

import numpy as np

from orec_sim.contracts import Array
from orec_sim.contracts.detection import Example

from .furnishing import Building
from .simulation import BuildingSimulation

_MAX_ATTEMPTS = 60
_MIN_CLEARANCE = 0.3  # metres from the robot's centre to an obstacle


def capture_examples(
    situation: str,
    simulation: BuildingSimulation,
    building: Building,
    rng: np.random.Generator,
    near: Array | None = None,
) -> list[Example]:
    """Capture one frame in which every visible instance of `situation` is complete.

    Args:
        situation: The kind of item to show.
        simulation: The simulation to capture in. Its contents are replaced by `building`.
        building: The building to search.
        rng: Draws the lighting and the viewpoints.
        near: An (x, y) position whose nearest instance must be shown. By default any will do.

    Returns:
        That frame with the box of each instance in it, or an empty list if no attempt succeeds.
    """
    simulation.load(building, rng)
    instances = [occupant for occupant in simulation.occupants if occupant.item.kind == situation]
    if not instances:
        return []
    if near is not None:
        instances = [min(instances, key=lambda other: float(np.linalg.norm(other.center - near)))]
    chassis = simulation.robot.chassis
    image_size = (chassis.camera.width, chassis.camera.height)
    # A handle or a signal extends through its door or wall, so half of it is always hidden.
    min_visible_fraction = 0.9 if situation in ("person", "journals") else 0.5
    for _ in range(_MAX_ATTEMPTS):
        target = instances[rng.integers(len(instances))]
        heading = rng.uniform(-np.pi, np.pi)
        offset = rng.uniform(1.2, 2.5) * np.array([np.cos(heading), np.sin(heading)])
        position = target.objects[0].position[:2] - offset
        if building.grid.get_clearance(position) < _MIN_CLEARANCE:
            continue
        simulation.robot.set_state(np.array([*position, heading + rng.uniform(-0.4, 0.4)]))
        frame = simulation.simulator.capture()
        boxes = {
            occupant: sighting.box
            for occupant, sighting in simulation.find_sightings(frame)
            if sighting.situation == situation
        }
        if target in boxes and all(
            frame.visible_share(occupant.objects[0]) > min_visible_fraction
            and (box[:2] > 0).all()
            and (box[2:] < image_size).all()
            for occupant, box in boxes.items()
        ):
            images = {"color": frame.color, "depth": frame.depth, "infrared": frame.infrared}
            example_frame = chassis.frame(images)
            return [(example_frame, box) for box in boxes.values()]
    return []
