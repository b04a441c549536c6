"""Speed and memory of simulation and rendering, compared with plain PyBullet."""

import itertools

import numpy as np
import psutil
import pybullet_data
import trimesh

from benchmarks.common import DATA_DIRECTORY, create_temp_directory, format_speedup, time_call
from orec_sim import Simulator
from orec_sim.clouds.geometry.camera import Camera
from orec_sim.clouds.geometry.transforms import quaternion_from_pose, transform_points
from orec_sim.contracts import ViewKey
from orec_sim.scenes.simulated import Clutter, Tabletop
from orec_sim.scenes.simulation.bullet_client import BulletClient, suppress_native_output

_NEAR = 0.1  # clipping planes, in metres
_FAR = 5


def _linearize_depth(depth_buffer):
    """Convert OpenGL depth buffer values to metres."""
    return _FAR * _NEAR / (_FAR - (_FAR - _NEAR) * depth_buffer)


def _compute_projection(client, camera):
    vertical_fov = np.degrees(2 * np.arctan(camera.height / 2 / camera.fy))
    return client.computeProjectionMatrixFOV(
        vertical_fov, camera.width / camera.height, _NEAR, _FAR
    )


def _time_baseline_views(files):
    """Return plain PyBullet's seconds to settle, render and back-project one view.

    The baseline has no robot and no sensor noise.
    """
    client = BulletClient()
    camera = Camera()
    client.setGravity(0, 0, -9.81)
    client.loadURDF(f"{pybullet_data.getDataPath()}/plane.urdf")
    projection = _compute_projection(client, camera)
    view_matrix = client.computeViewMatrix((-0.65, 0, 0.6), (0, 0, 0.05), (0, 0, 1))
    elapsed = 0
    for file in files:
        if file.suffix == ".urdf":
            body = client.loadURDF(str(file), (0, 0, 0.12))
        else:
            shapes = (
                create_shape(client.GEOM_MESH, fileName=str(file))
                for create_shape in (client.createCollisionShape, client.createVisualShape)
            )
            body = client.createMultiBody(0.2, *shapes, (0, 0, 0.06))

        def simulate_view(body=body):
            for step in range(480):
                client.stepSimulation()
                if step > 20 and np.abs(client.getBaseVelocity(body)).max() < 0.01:
                    break
            *_, depth_buffer, mask = client.getCameraImage(
                camera.width, camera.height, view_matrix, projection
            )
            rows, columns = np.nonzero(np.reshape(mask, (camera.height, -1)) == body)
            depth = _linearize_depth(np.reshape(depth_buffer, (camera.height, -1))[rows, columns])
            return camera.back_project(rows, columns, depth)

        elapsed += time_call(simulate_view)  # excludes loading, which favours the baseline
        client.removeBody(body)
    return elapsed / len(files)


def _time_scene_views(scene, view_count):
    keys = [
        ViewKey(category, number) for number in range(view_count) for category in scene.contents()
    ]
    scene.view(keys[-1])
    return time_call(lambda: [len(scene.view(key).points) for key in keys]) / len(keys)


def measure_view_speed():
    """Compare the time per single-object view with that of a plain PyBullet loop."""
    yield "Objects", "Plain loop, ms per view", "Ours, ms per view", "Ratio"
    catalogue = Tabletop()
    meshes = _export_meshes(
        catalogue.library.load_model(category, 0) for category in catalogue.contents()
    )
    for name, scene, files, view_count in (
        ("catalogue", catalogue, meshes, 60),
        (
            "YCB",
            Tabletop(DATA_DIRECTORY / "ycb"),
            sorted(DATA_DIRECTORY.glob("ycb/*.urdf")) * 4,
            200,
        ),
    ):
        with suppress_native_output():
            baseline_times = _time_baseline_views(files)
        our_times = _time_scene_views(scene, view_count)
        yield (
            name,
            f"{1000 * baseline_times:.0f}",
            f"{1000 * our_times:.2f}",
            format_speedup(our_times, baseline_times),
        )
    yield "catalogue, in clutter", "", f"{1000 * _time_scene_views(Clutter(), 10):.1f}", ""


def _export_meshes(models):
    directory = create_temp_directory()
    files = []
    for number, model in enumerate(models):
        files.append(directory / f"{number}.obj")
        trimesh.Trimesh(model.vertices - model.centre_of_mass, model.faces).export(files[-1])
    return files


def _time_baseline_frame(client, files, placements, camera_pose):
    """Drop the (model, pose) `placements` in plain PyBullet. Return the settle and render times."""
    client.resetSimulation()
    client.setGravity(0, 0, -9.81)
    table_shape = client.createCollisionShape(client.GEOM_CYLINDER, radius=0.45, height=0.04)
    visual_shape = client.createVisualShape(client.GEOM_CYLINDER, radius=0.45, length=0.04)
    client.createMultiBody(0, table_shape, visual_shape, (0, 0, -0.02))
    bodies = []
    for file, (model, pose) in zip(files, placements, strict=True):
        shape_factories = (client.createCollisionShape, client.createVisualShape)
        shapes = [
            create_shape(client.GEOM_MESH, fileName=str(file)) for create_shape in shape_factories
        ]
        base_pose = transform_points(pose, model.centre_of_mass), quaternion_from_pose(pose)
        bodies.append(client.createMultiBody(0.2, *shapes, *base_pose))
        client.changeDynamics(bodies[-1], -1, linearDamping=0.5, angularDamping=0.98)
    projection = _compute_projection(client, Camera())
    view_matrix = client.computeViewMatrix(camera_pose[:3, 3], (0, 0, 0), (0, 0, 1))

    def settle():
        for step in range(480):
            client.stepSimulation()
            if step % 12 == 11 and np.abs([client.getBaseVelocity(b) for b in bodies]).max() < 0.08:
                break

    def render():
        *_, color, depth_buffer, mask = client.getCameraImage(640, 480, view_matrix, projection)
        return np.asarray(color), _linearize_depth(np.asarray(depth_buffer)), mask

    return time_call(settle), time_call(render)


def measure_frame_speed():
    """Compare the time per cluttered frame with that of a plain PyBullet loop."""
    yield "A 640 × 480 frame", "Step", "Plain loop, ms", "Ours, ms", "Ratio"
    client = BulletClient()
    for name, objects, count in (
        ("catalogue", None, 5),
        ("catalogue", None, 12),
        ("YCB", DATA_DIRECTORY / "ycb", 5),
    ):
        sim = Simulator(objects=objects, hollow=False)
        our_times = []
        baseline_times = []

        def capture(sim=sim):
            frame = sim.capture()
            return frame.color, frame.depth, frame.mask

        for seed in range(20):
            for _ in range(2):  # the first pass loads the objects, which the baseline excludes too
                sim.reset(seed)
                for index in range(count):
                    position = 0.085 * np.sqrt(index) * np.exp(2.4j * index)  # a spiral
                    sim.drop(sim.random.choice(sim.categories), (position.real, position.imag))
                placements = [scene_object.body for scene_object in sim.objects]
                elapsed = time_call(sim.settle), time_call(capture)
            our_times.append(elapsed)
            with suppress_native_output():
                files = _export_meshes(model for model, _ in placements)
                baseline_times.append(
                    _time_baseline_frame(client, files, placements, sim.camera_pose)
                )
        our_times, baseline_times = (
            1000 * np.mean(elapsed, axis=0) for elapsed in (our_times, baseline_times)
        )
        for step, columns_slice in (
            ("colour, depth and masks", np.s_[1:]),
            ("with settling", np.s_[:]),
        ):
            our_ms = our_times[columns_slice].sum()
            baseline_ms = baseline_times[columns_slice].sum()
            speedup = format_speedup(our_ms, baseline_ms)
            yield f"{count} objects of {name}", step, f"{baseline_ms:.0f}", f"{our_ms:.1f}", speedup


def measure_frame_memory():
    """Sample resident memory while one simulator captures 10,000 frames."""
    checkpoints = (1000, 2500, 5000, 10_000)
    sim = Simulator()
    resident_mib = []
    yield "Cluttered frames captured", *(f"{checkpoint:,}" for checkpoint in checkpoints)
    for count in range(1, checkpoints[-1] + 1):
        sim.reset()
        for _ in range(5):
            sim.drop(sim.random.choice(sim.categories), sim.random.uniform(-0.2, 0.2, 2))
        sim.settle()
        assert sim.capture().views
        if count in checkpoints:
            resident_mib.append(psutil.Process().memory_info().rss >> 20)
    yield "Resident memory, MiB", *resident_mib


def measure_view_memory():
    """Sample resident memory while one scene renders 50,000 views."""
    checkpoints = (1000, 10_000, 25_000, 50_000)
    scene = Tabletop(views=1000)
    yield "Views rendered", *(f"{checkpoint:,}" for checkpoint in checkpoints)
    keys = (
        ViewKey(category, number)
        for number in itertools.count()
        for category in scene.library.instances
    )
    resident_mib = []
    for count, key in enumerate(itertools.islice(keys, checkpoints[-1]), 1):
        scene.view(key)
        if count in checkpoints:
            resident_mib.append(psutil.Process().memory_info().rss >> 20)
    yield "Resident memory, MiB", *resident_mib


TABLES = {
    "speed": measure_view_speed,
    "frames": measure_frame_speed,
    "memory": measure_view_memory,
    "frame_memory": measure_frame_memory,
}
