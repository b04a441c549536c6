"""Random arrangements of objects and furniture, and labelled frames of them."""

from typing import NamedTuple

import cv2
import numpy as np

from benchmarks.segmentation import shapes
from orec_sim import Camera, Simulator
from orec_sim.contracts import Array
from orec_sim.scenes.capture.imaging_conditions import randomize_imaging_conditions
from orec_sim.scenes.objects import paint
from orec_sim.scenes.objects.materials import Material
from orec_sim.scenes.simulation.bodies import (
    Body,
    compute_placement,
    sample_orientation,
    slide_until_clear,
)
from orec_sim.scenes.simulation.dropping import Surroundings

_VIEWS_PER_ARRANGEMENT = 2
_HOUSEHOLD_CATEGORIES = {"mug", "coffee_mug", "bowl", "bottle", "shampoo", "spray_bottle", "cap"}
_HOUSEHOLD_CATEGORIES |= {"hammer", "milk_carton", "pitcher", "jar", "book", "food_bag"}


class LabelledFrame(NamedTuple):
    """The n valid points of a frame, in the camera's coordinates."""

    points: Array  # (n, 3) float32
    colors: Array | None  # (n, 3) uint8
    object_ids: Array  # (n,) 0 for the table, the floor and furniture


class ViewRanges(NamedTuple):
    """From where an arrangement is seen, in degrees and metres."""

    azimuth: tuple[float, float] = (-180, 180)
    elevation: tuple[float, float] = (30, 60)
    distance: tuple[float, float] = (0.65, 1.15)


def arrange_pile(sim, object_count=None):
    """Put packages and household objects beside and on each other, as a person would."""
    rng = sim.random
    for _ in range(object_count or rng.choice([rng.integers(2, 7), *rng.integers(7, 18, 3)])):
        model = _sample_model(sim, package_probability=0.8)
        stacked_poses = _sample_stacked_poses(sim, model) if rng.random() < 0.45 else []
        sim.place(model, stacked_poses[0] if stacked_poses else _sample_adjacent_pose(sim, model))
    sim.settle(0.7)
    _fill_containers(sim)
    return ViewRanges()


def arrange_table(sim):
    """Spread a few objects of any category on a table, which may stand against a wall."""
    rng = sim.random
    mean_gap = rng.choice([0.005, 0.05, 0.1])
    for _ in range(rng.integers(1, 9)):
        model = _sample_model(sim, package_probability=0.2)
        sim.place(model, _sample_adjacent_pose(sim, model, mean_gap))
    sim.settle(0.7)
    _fill_containers(sim)
    ranges = ViewRanges(elevation=(20, 70), distance=(0.55, 1.7))
    if rng.random() < 0.8:
        return ranges
    x = max(item.bounds[1, 0] for item in sim.objects) + rng.uniform(0.01, 0.1)
    sim.add_furniture("shelf", (x + 0.1, 0, 0), 180, size=(0.2, rng.uniform(0.9, 2), 1))
    return ranges._replace(azimuth=(-50, 50))


def arrange_bin(sim):
    """Drop objects into a tote of a random size."""
    rng = sim.random
    size = np.array([0.4, 0.6, 0.17]) * rng.uniform(0.65, 1.25) * rng.uniform((0.8, 0.8, 0.6), 1.3)
    sim.add_furniture("bin", size=size, material=_sample_material(rng))
    _fill_space(sim, size[:2] - 0.07, np.inf, rng.integers(1, 10))
    sim.settle(1)
    return ViewRanges(elevation=(45, 89), distance=(0.6, 1.25))


def arrange_shelf(sim):
    """Stand objects on the middle board of a shelf of a random size."""
    rng = sim.random
    size = rng.uniform((0.28, 0.55, 0.95), (0.5, 1.4, 1.4))
    shelf = sim.add_furniture("shelf", size=size, compartments=3, material=_sample_material(rng))
    _fill_space(sim, size[:2] - 0.05, shelf.levels[1], rng.integers(2, 10))
    sim.settle(0.7)
    return ViewRanges(azimuth=(-35, 35), elevation=(12, 40), distance=(0.65, 1.35))


def capture_frames(sim, arrange, seed, is_degraded=True):
    """Arrange objects with the function `arrange`, and yield a few `LabelledFrame`s of them.

    If `is_degraded`, the sensor varies, and may lack colour, noise or resolution.
    """
    sim.reset(seed)
    ranges = arrange(sim)
    rng = sim.random
    target = np.median([item.position for item in sim.objects] or [np.zeros(3)], axis=0)
    for _ in range(_VIEWS_PER_ARRANGEMENT):
        sim.sample_imaging_conditions()
        randomize_imaging_conditions(sim)
        sim.aim(target + rng.normal(0, 0.03, 3), *(rng.uniform(*bounds) for bounds in ranges))
        yield _capture_degraded(sim) if is_degraded else label_frame(sim.capture())


def label_frame(frame):
    """Label each valid pixel of a `SimulatedFrame` with the object whose depth it reports."""
    object_ids = np.array([0, *frame.poses, 0], np.int16)
    id_image = object_ids.take(frame._readings.body_index + 1, mode="clip")
    rows, columns = np.nonzero(frame.depth)
    points = frame.camera.back_project(rows, columns, frame.depth[rows, columns])
    return LabelledFrame(
        points=points.astype(np.float32),
        colors=frame.color[rows, columns],
        object_ids=id_image[rows, columns],
    )


def _capture_degraded(sim):
    rng = sim.random
    resolution = rng.choice([1, 1 / 2, 1 / 3], p=(0.85, 0.1, 0.05))
    camera = Camera(
        width=round(640 * resolution),
        height=round(480 * resolution),
        fx=rng.uniform(500, 620) * resolution,
        smoothing=rng.uniform(0.002, 0.006),
        grazing_angle=rng.uniform(72, 86),
        edge_dropout=rng.uniform(0.05, 0.6),
    )
    has_noise = rng.random() < 0.88
    points, colors, object_ids = label_frame(sim.capture(camera=camera, noise=has_noise))
    pixels = np.rint(points[:, :2] / points[:, 2:] * camera.fx + (camera.cx, camera.cy)).astype(int)

    def sample_field(cell_count):
        """Sample smooth unit noise at each point."""
        coarse = rng.normal(size=(cell_count * 3 // 4, cell_count)).astype(np.float32)
        field = cv2.resize(coarse, (camera.width, camera.height), interpolation=cv2.INTER_CUBIC)
        return field[pixels[:, 1], pixels[:, 0]]

    is_kept = np.ones(len(points), bool)
    if has_noise:
        # Real surfaces are warped, unevenly lit and have holes where they are dark or shiny.
        errors = sum(rng.uniform(0, 0.0012) * sample_field(count) for count in (12, 60))
        errors += rng.choice([0, 0, 0, 0, 0.001, 0.003]) * rng.normal(size=len(points))
        points = (points * (1 + errors[:, None])).astype(np.float32)
        colors = (colors * np.exp(0.1 * sample_field(20))[:, None]).clip(0, 255).astype(np.uint8)
        is_kept = sample_field(40) < rng.uniform(1.4, 4)
    colors = colors[is_kept] if rng.random() < 0.85 else None
    return LabelledFrame(points=points[is_kept], colors=colors, object_ids=object_ids[is_kept])


def create_simulator(seed, **options):
    """Create a simulator with a large table, whose catalogue depends on `seed`."""
    return Simulator("none", table=0.85, hollow=False, seed=seed, **options)


def _sample_model(sim, package_probability):
    rng = sim.random
    if rng.random() < package_probability:
        samplers = (shapes.sample_box, shapes.sample_cylinder, shapes.sample_container)
        return samplers[rng.choice(3, p=(0.6, 0.25, 0.15))](rng)
    weights = np.array([4 if name in _HOUSEHOLD_CATEGORIES else 1 for name in sim.categories])
    model = sim.model(str(rng.choice(sim.categories, p=weights / weights.sum())))
    return shapes.transform_model(model, factors=rng.uniform(0.85, 1.2, 2)[[0, 0, 1]])


def _sample_material(rng):
    return Material(color=paint.sample_palette_color("any", rng))


def _sample_orientation(model, anchor, rng):
    """Sample a resting orientation, which for a box is often aligned with that of `anchor`."""
    orientation = sample_orientation(model, rng)
    if anchor and anchor.category == model.category == "box" and rng.random() < 0.45:
        yaw = np.degrees(np.arctan2(anchor.pose[1, 0], anchor.pose[0, 0])) + rng.normal(0, 3)
        orientation[:3, :3] = shapes.rotation_from_degrees(np.array([0, 0, yaw]))
    return orientation


def _sample_adjacent_pose(sim, model, mean_gap=0.006):
    """Slide `model` away from a random object until it is clear, in the best of a few headings."""
    rng = sim.random
    anchor = sim.objects[rng.integers(len(sim.objects))] if sim.objects else None
    x, y, _ = anchor.position if anchor else np.zeros(3)
    pose = compute_placement(model, _sample_orientation(model, anchor, rng), x, y, 0.003)
    if not anchor:
        return pose
    poses = []
    for heading in rng.uniform(0, 2 * np.pi, 3):
        poses.append(slide_until_clear(Body(model, pose), [i.body for i in sim.objects], heading))
        gap = rng.exponential(mean_gap) - 0.006
        poses[-1][:2, 3] += gap * np.array([np.cos(heading), np.sin(heading)])
    return min(poses, key=lambda candidate: np.hypot(*candidate[:2, 3]))


def _sample_stacked_poses(sim, model):
    """Return poses just above the objects that are low and wide enough to carry `model`."""
    rng = sim.random
    surroundings = Surroundings(ground=sim.ground, furniture=[], objects=sim.objects)
    poses = []
    for index in rng.permutation(len(sim.objects))[:6]:
        anchor = sim.objects[index]
        low, high = anchor.bounds
        if high[2] > 0.22 or (high - low)[:2].min() < 0.08:
            continue
        position = anchor.position + rng.uniform(-0.22, 0.22, 3) * (high - low)
        orientation = _sample_orientation(model, anchor, rng)
        pose = surroundings.compute_drop_pose(model, orientation, position, 0.003)
        if Body(model, pose).hull_vertices[:, 2].min() < high[2] + 0.04:
            poses.append(pose)
    return poses


def _fill_space(sim, space, z, object_count):
    """Put each object at the lowest of a few positions in a rectangle of the (2,) size `space`."""
    rng = sim.random
    package_probability = rng.choice([0.05, 0.5])
    for _ in range(object_count):
        model = _sample_model(sim, package_probability)
        orientation = sample_orientation(model, rng)
        extents = np.ptp(model.hull_vertices @ orientation[:3, :3].T, axis=0)
        reach = (space - extents[:2]) / 2
        if reach.min() < 0:
            continue
        surroundings = Surroundings(ground=sim.ground, furniture=sim.furniture, objects=sim.objects)
        poses = [
            surroundings.compute_drop_pose(model, orientation, np.append(xy, z), 0.004)
            for xy in rng.uniform(-reach, reach, (rng.integers(2, 8), 2))
        ]
        pose = min(poses, key=lambda candidate: candidate[2, 3])
        if Body(model, pose).hull_vertices[:, 2].max() < z + 0.28:
            sim.place(model, pose)


def _fill_containers(sim):
    """Put an object into some of the wide, upright containers. Their hulls prevent dropping it."""
    rng = sim.random
    for container in sim.objects:
        low, high = container.bounds
        is_open = container.category in ("container", "bowl") and container.pose[2, 2] > 0.98
        if is_open and (high - low)[:2].min() > 0.14 and rng.random() < 0.3:
            model = sim.model(str(rng.choice(["apple", "lemon", "pear", "soda_can", "potato"])))
            sim.place(model, (*container.position[:2] + rng.uniform(-0.01, 0.01, 2), low[2] + 0.01))
