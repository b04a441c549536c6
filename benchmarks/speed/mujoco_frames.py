"""Speed of a cluttered frame with masks, compared with MuJoCo's offscreen renderer on a CPU."""

import os
import time

import numpy as np

from benchmarks.common import DATA_DIRECTORY, format_speedup
from orec_sim import Simulator
from orec_sim.clouds.geometry.transforms import transform_points

_FRAME_COUNT = 8
_REPEATS = 3
_MIN_MASK_AGREEMENT = 0.9


def _format_numbers(values):
    return " ".join(map(str, np.ravel(values).tolist()))


def _create_mjcf(sim):
    """Describe the objects, the table, the floor and the camera, with the cheapest settings."""
    meshes = ""
    geoms = ""
    for index, item in enumerate(sim.objects):
        vertices = _format_numbers(transform_points(item.pose, item.model.vertices))
        faces = _format_numbers(item.model.faces)
        meshes += f'<mesh name="m{index}" inertia="shell" vertex="{vertices}" face="{faces}"/>'
        geoms += f'<geom type="mesh" mesh="m{index}"/>'
    camera = sim.camera
    pose = sim.camera_pose
    fovy = np.degrees(2 * np.arctan(camera.height / 2 / camera.fy))
    return f"""<mujoco>
      <visual>
        <global offwidth="{camera.width}" offheight="{camera.height}"/>
        <quality offsamples="0" shadowsize="1024" numquads="1"/>
        <headlight active="0"/>
      </visual>
      <default><geom contype="0" conaffinity="0"/></default>
      <asset>{meshes}</asset>
      <worldbody>
        {geoms}
        <geom type="cylinder" size="{sim.ground.table_radius} 0.015" pos="0 0 -0.015"/>
        <geom type="plane" size="5 5 5" pos="0 0 {sim.ground.floor_z}"/>
        <light directional="true" pos="0 0 2" dir="0.3 0.3 -1"/>
        <camera fovy="{fovy}" pos="{_format_numbers(pose[:3, 3])}"
                xyaxes="{_format_numbers([pose[:3, 0], -pose[:3, 1]])}"/>
      </worldbody>
    </mujoco>"""


def _create_mujoco_renderer(mujoco, sim):
    """Return a function that renders colour and depth in one pass, and the masks in another."""
    model = mujoco.MjModel.from_xml_string(_create_mjcf(sim))
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_100)
    mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, context)
    camera = mujoco.MjvCamera()
    camera.type = mujoco.mjtCamera.mjCAMERA_FIXED
    camera.fixedcamid = 0
    scene = mujoco.MjvScene(model, 100)
    mujoco.mjv_updateScene(
        model, data, mujoco.MjvOption(), None, camera, mujoco.mjtCatBit.mjCAT_ALL, scene
    )
    shape = sim.camera.height, sim.camera.width
    viewport = mujoco.MjrRect(0, 0, *shape[::-1])
    color, ids = np.empty((2, *shape, 3), np.uint8)
    depth = np.empty(shape, np.float32)
    flags = mujoco.mjtRndFlag

    def render(has_shadows, culls_faces=True):
        scene.flags[:] = 0
        scene.flags[flags.mjRND_CULL_FACE] = culls_faces
        scene.flags[flags.mjRND_SHADOW] = has_shadows
        mujoco.mjr_render(viewport, scene, context)
        mujoco.mjr_readPixels(color, depth, viewport, context)
        scene.flags[flags.mjRND_SHADOW] = 0
        scene.flags[flags.mjRND_SEGMENT] = scene.flags[flags.mjRND_IDCOLOR] = 1
        mujoco.mjr_render(viewport, scene, context)
        mujoco.mjr_readPixels(ids, None, viewport, context)
        return ids[::-1, :, 0]

    return render


def _measure_cpu_seconds(function, *arguments):
    start = time.process_time()
    function(*arguments)
    return time.process_time() - start


def _capture_images(sim):
    frame = sim.capture()
    return frame.color, frame.depth, frame.mask


def measure_frame_speed():
    """Compare the CPU time per frame of colour, depth and masks."""
    # Without its worker threads, llvmpipe takes the least CPU time.
    os.environ |= {"MUJOCO_GL": "egl", "LIBGL_ALWAYS_SOFTWARE": "1", "LP_NUM_THREADS": "0"}
    import mujoco

    yield (
        "A 640 × 480 frame",
        "Ours, ms",
        "MuJoCo with shadows, ms",
        "Ratio",
        "MuJoCo without, ms",
        "Ratio",
    )
    gl_context = mujoco.GLContext(640, 480)
    gl_context.make_current()
    for name, objects, count in (
        ("catalogue", None, 5),
        ("catalogue", None, 12),
        ("YCB", DATA_DIRECTORY / "ycb", 5),
    ):
        sim = Simulator("none", objects=objects, hollow=False, noise=False)
        durations = []
        for seed in range(_FRAME_COUNT):
            sim.reset(seed)
            for index in range(count):
                position = 0.085 * np.sqrt(index) * np.exp(2.4j * index)  # a spiral
                sim.place(sim.random.choice(sim.categories), (position.real, position.imag))
            render = _create_mujoco_renderer(mujoco, sim)
            mask = sim.capture().mask
            # Ours draws both sides of a face. MuJoCo is timed with culling, which is faster.
            assert (render(True, culls_faces=False) == mask)[mask > 0].mean() > _MIN_MASK_AGREEMENT
            calls = (_capture_images, sim), (render, True), (render, False)
            rounds = [[_measure_cpu_seconds(*call) for call in calls] for _ in range(_REPEATS)]
            durations.append(np.min(rounds, axis=0))
        our_ms, shadowed_ms, plain_ms = 1000 * np.mean(durations, axis=0)
        yield (
            f"{count} objects of {name}",
            f"{our_ms:.1f}",
            f"{shadowed_ms:.0f}",
            format_speedup(our_ms, shadowed_ms),
            f"{plain_ms:.0f}",
            format_speedup(our_ms, plain_ms),
        )
    gl_context.free()


TABLES = {"frames": measure_frame_speed}
