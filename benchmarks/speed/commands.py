"""Wall times of whole commands and API calls, each in a new process with an empty cache."""

import subprocess
import sys
from functools import partial

from rosbags.rosbag1 import Reader, Writer

from benchmarks.common import (
    DATA_DIRECTORY,
    build_command,
    create_cold_run_flags,
    create_temp_directory,
    list_cloud_files,
    run_command,
    time_call,
)
from benchmarks.speed.incremental import create_vector_file


def _create_dataset(views_per_category, category_count):
    """Copy restaurant-sim views, making each file unique so that none shares a cache entry."""
    directory = create_temp_directory()
    sources = list_cloud_files("restaurant-sim")
    for category in range(category_count):
        (directory / str(category)).mkdir()
        for view in range(views_per_category):
            contents = sources[60 * category + view % 60].read_bytes()
            (directory / f"{category}/{view}.pcd").write_bytes(b"# %d\n" % view + contents)
    return directory


def _build_dataset_commands(data, run_count):
    files = sorted(data.glob("*/*.pcd"))
    memory = create_temp_directory() / "memory"
    results = create_temp_directory()
    study_flags = ("--data", data, "--features", "good")
    run_flags = ("--orderings", run_count, "--cache", create_temp_directory(), "--out", results)
    preamble = f"import glob, orec_sim; files = glob.glob({str(data / '*/*.pcd')!r})\n"
    return {
        "describe": build_command("describe", *files),
        "`orec_sim.describe`": [sys.executable, "-c", preamble + "orec_sim.describe(files)"],
        "run": build_command("run", *study_flags, *run_flags),
        "report": build_command("report", results, "--out", create_temp_directory()),
        "crossval": build_command("crossval", *study_flags, *create_cold_run_flags()),
        "learn": build_command(
            "learn", *study_flags, "--cache", create_temp_directory(), "--memory", memory
        ),
        "recognize": build_command("recognize", *files, "--memory", memory),
        "`Memory.ask_all`": [
            sys.executable,
            "-c",
            preamble + f"orec_sim.load_memory({str(memory)!r}).ask_all(files)",
        ],
        "render": build_command(
            "render", "--views", max(len(files) // 51, 1), "--out", create_temp_directory()
        ),
        "list": build_command("list"),
        "--help": build_command("--help"),
    }


def measure_speed():
    """Time each command on a small and on a large data set."""
    yield "Command", "12 views, 1 run, s", "12,000 views, 100 runs, s"
    small = _build_dataset_commands(
        _create_dataset(views_per_category=6, category_count=2), run_count=1
    )
    large = _build_dataset_commands(
        _create_dataset(views_per_category=600, category_count=20), run_count=100
    )
    for name in small:
        durations = [
            time_call(lambda a=commands[name]: subprocess.run(a, check=True, capture_output=True))
            for commands in (small, large)
        ]
        yield name, *(f"{t:.1f}" for t in durations)


def _create_bag(frame_count):
    """Write a ROS bag that repeats one real cloud at 30 Hz, and return its path."""
    file = create_temp_directory() / "recording.bag"
    with Reader(DATA_DIRECTORY / "bags/perception_tutorial.bag") as source, Writer(file) as bag:
        topic, stamp, message = next(m for m in source.messages() if "Cloud" in m[0].msgtype)
        connection = bag.add_connection(
            topic.topic, topic.msgtype, msgdef=topic.msgdef.data, md5sum=topic.digest
        )
        for frame in range(frame_count):
            bag.write(connection, stamp + frame * 33_000_000, message)
    return file


def _build_python_command(*lines):
    return [sys.executable, "-c", "\n".join(["import orec_sim", *lines])]


def _build_scaled_commands(scale, memory):
    """Return commands by label. `scale` is 1 for a small job, and 100 for ten times a usual one."""
    bag = _create_bag(3 * scale)
    features = create_vector_file(1000 * scale, 64)
    settings = {
        "data": str(features),
        "agent": "knn",
        "teacher": "incremental:ways=10",
        "orderings": 2,
    }
    flags = [argument for key, value in settings.items() for argument in (f"--{key}", value)]
    frame = "sim.reset(); sim.drop('mug'); sim.settle(); sim.capture().depth"
    frames = f"for _ in range({10 * scale}): {frame}"
    steps = f"for _ in range({100 * scale}):\n if any(env.step([0.3, 0.5, 0])[2:4]): env.reset()"
    return {
        "`render --frames`: 8 and 800 frames": build_command(
            "render",
            "--frames",
            "--objects",
            DATA_DIRECTORY / "ycb",
            "--views",
            scale,
            "--out",
            create_temp_directory(),
        ),
        "`Simulator`: 10 and 1,000 frames": _build_python_command(
            "sim = orec_sim.Simulator()", frames
        ),
        "`run navigation`: 1 and 100 buildings": build_command(
            "run",
            "navigation",
            "--agent",
            "laser",
            "--orderings",
            min(scale, 4),
            "--teacher",
            f"operator:test_buildings={max(scale // 4, 1)},single_buildings=0",
            "--out",
            create_temp_directory(),
        ),
        "`Building-v0`: 100 and 10,000 steps": _build_python_command(
            "import gymnasium",
            "env = gymnasium.make('orec_sim:Building-v0'); env.reset(seed=0)",
            steps,
        ),
        "`recognize` on a bag: 3 and 300 frames": build_command(
            "recognize", bag, "--memory", memory
        ),
        "`Memory.recognize` on its messages": _build_python_command(
            "import pathlib, rosbags.highlevel as bags",
            f"memory = orec_sim.load_memory({str(memory)!r})",
            f"with bags.AnyReader([pathlib.Path({str(bag)!r})]) as bag:",
            " for topic, _, data in bag.messages():",
            "  memory.recognize(bag.deserialize(data, topic.msgtype))",
        ),
        "`run`, incremental: 1,000 and 100,000 vectors": build_command(
            "run", *flags, "--out", create_temp_directory()
        ),
        "`orec_sim.run`, the same": _build_python_command(
            f"orec_sim.run(**{settings!r}, out={str(create_temp_directory())!r})"
        ),
    }


def measure_job_sizes():
    """Time simulation, navigation, bag and vector jobs at a small and at a large size."""
    yield "Work", "Small, s", "Large, s"
    memory = create_temp_directory() / "memory"
    run_command(build_command("learn", "--views", 10, "--memory", memory))
    small = _build_scaled_commands(1, memory)
    large = _build_scaled_commands(100, memory)
    for name in small:
        yield (
            name,
            *(
                f"{time_call(partial(run_command, commands[name])):.1f}"
                for commands in (small, large)
            ),
        )


TABLES = {"speed": measure_speed, "sizes": measure_job_sizes}
