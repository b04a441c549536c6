"""Cost and effect of cleaning clouds, and accuracy of estimating a missing sensor pose."""

import numpy as np

import orec_sim
from benchmarks.common import DATA_DIRECTORY, create_temp_directory, list_cloud_files, time_call
from orec_sim import Cloud, describe, read_view
from orec_sim.contracts import ViewKey
from orec_sim.features.descriptors.vfh import Vfh
from orec_sim.features.principal_axes import compute_principal_coordinates
from orec_sim.scenes.simulated import Clutter, Tabletop, Turntable

CROP_FILES = sorted(DATA_DIRECTORY.glob("washington/crops/*/*/*_depthcrop.png"))


def _render_clouds(scene, view_count):
    keys = [
        ViewKey(category, number) for category in scene.contents() for number in range(view_count)
    ]
    return [scene.view(key).cloud() for key in keys]


def _create_dome_cloud(point_count):
    x, y = np.random.default_rng(0).uniform(-0.07, 0.07, (2, point_count))
    return Cloud(np.float32([x, y, 1 - np.sqrt(0.01 - x * x - y * y)]).T.copy())


def measure_speed():
    """Compare the median time of cleaning a cloud with that of computing its VFH."""
    yield "Clouds", "Cleaning, ms", "VFH, ms"
    files_by_dataset = {
        "Washington": CROP_FILES,
        **{n: list_cloud_files(n) for n in ("kitchen", "restaurant-sim")},
    }
    clouds_by_dataset = {
        n: [read_view(f, raw=True).cloud() for f in files] for n, files in files_by_dataset.items()
    }
    clouds_by_dataset |= {"catalogue": _render_clouds(Tabletop(), 4)}
    clouds_by_dataset |= {
        f"{point_count:,} points": [_create_dome_cloud(point_count)]
        for point_count in (50_000, 500_000)
    }
    for name, clouds in clouds_by_dataset.items():
        functions = (read_view, Vfh().describe)
        durations = [
            [time_call(lambda f=function, c=cloud: f(c), 3) for function in functions]
            for cloud in clouds
        ]
        yield name, *(f"{1000 * median:.2f}" for median in np.median(durations, axis=0))


def measure_extent_preservation():
    """Measure how often cleaning preserves the principal extents of a view without outliers."""
    yield "Scene", "Views", "Keep every extent within 5%"
    for name, scene in {
        "tabletop": Tabletop(seed=11),
        "tabletop:noise=false": Tabletop(noise=False, seed=12),
        "turntable": Turntable(seed=13),
        "clutter": Clutter(seed=14),
    }.items():
        is_preserved = []
        for cloud in _render_clouds(scene, 20):
            axes = compute_principal_coordinates(cloud.points)[1]
            before, after = (np.ptp(c.points @ axes.T, axis=0) for c in (cloud, read_view(cloud)))
            is_preserved.append((after > 0.95 * before).all())
        yield name, len(is_preserved), f"{np.mean(is_preserved):.1%}"


def measure_pose_estimation():
    """Measure how often the `pairs` descriptor is unchanged in other coordinate frames."""
    yield "Coordinates", "`pairs` as with the true pose"
    clouds = _render_clouds(Tabletop(seed=15), 10)
    expected_vectors = describe(clouds, "pairs")

    def to_camera_frame(cloud):
        return (cloud.points - cloud.sensor_pose[:3, 3]) @ cloud.sensor_pose[:3, :3]

    for name, transform_cloud in {
        "centred, in the camera's axes": lambda c: (
            to_camera_frame(c) - to_camera_frame(c).mean(axis=0)
        ),
        "centred, with z up": lambda c: c.points - c.points.mean(axis=0),
        "the table's": lambda c: c.points,
        "a robot base's, on the floor": lambda c: c.points + np.array([0.8, 0.2, 0.75]),
        "the camera's, with a fixed frame's pose": lambda c: Cloud(
            to_camera_frame(c), None, c.sensor_pose
        ),
    }.items():
        vectors = describe(map(transform_cloud, clouds), "pairs")
        errors = np.abs(vectors - expected_vectors).sum(axis=1)
        yield name, f"{np.mean(errors < 0.35):.0%}"


def count_recognized_apples():
    """Count the real apples that a memory of simulated views recognizes, raw and cleaned."""
    yield "Real apples", "Named apple, raw", "Named apple, cleaned"
    memory = orec_sim.learn(create_temp_directory() / "memory", views=40, quiet=True)
    files = [file for file in CROP_FILES if file.name.startswith("apple")]
    answer_batches = (memory.ask_all(files, raw=raw) for raw in (True, False))
    yield (
        len(files),
        *(sum(answer.category == "apple" for answer in batch) for batch in answer_batches),
    )


TABLES = {
    "speed": measure_speed,
    "extents": measure_extent_preservation,
    "poses": measure_pose_estimation,
    "apples": count_recognized_apples,
}
