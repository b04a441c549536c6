"""Run every type of study on separate hosts, and compare its events with a local run's."""

import functools
import shutil
import time

from benchmarks.common import (
    DATA_DIRECTORY,
    REPOSITORY,
    build_command,
    create_temp_directory,
    run_command,
)
from benchmarks.distributed.namespace_cluster import HEAD_ADDRESS, NamespaceCluster

_OPERATOR = "operator:positives=4,stages=1,frames=2,test_frames=2"
_MIXED_FLEET = """
robots:
  - {agent: knn, teacher: "noisy:wrong=0.3"}
  - {agent: ncm, features: size+color, count: 4}
  - {robot: panda, camera: d435, count: 2}
  - {joins_at: 10}
sharing: my.py:MarkingGossip
objects: ycb
views: 12
topology: random:degree=3
latency: 4
bandwidth: 20000
loss: 0.1
orderings: 1
"""
_MARKING_POLICY = """
class MarkingGossip(Gossip):
    def create_messages(self, agent, step):
        if step.robot_index == 7 and 25 < step.time <= 27:
            open("{marker}", "w").close()
        return super().create_messages(agent, step)
"""


def _read_event_files(results):
    tables = (
        file
        for subdirectory in ("events", "predictions", "episodes")
        for file in (results / subdirectory).glob("*")
    )
    return {file.name: file.read_bytes() for file in tables}


@functools.cache
def _run_locally(arguments):
    output_directory = create_temp_directory()
    run_command(build_command(*arguments, "--workers", 0, "--out", output_directory))
    return _read_event_files(output_directory)


def _run_and_compare(cluster, name, arguments, output_directory, inject_fault=None, marker=None):
    """Run a study on `cluster`, and return a table row.

    `inject_fault` is called once the file `marker` exists, by default after the first run.
    """
    expected = _run_locally(arguments)
    if marker:
        marker.unlink()
    start = time.perf_counter()
    study = cluster.start_process(
        1, *build_command(*arguments, "--address", HEAD_ADDRESS, "--out", output_directory)
    )
    while inject_fault and study.poll() is None:
        if marker.exists() if marker else any(output_directory.glob("events/*.csv")):
            break
        time.sleep(0.1)
    if inject_fault:
        inject_fault()
    output = study.communicate(timeout=900)[0]
    actual = _read_event_files(output_directory)
    if study.returncode or not actual or actual != expected:
        raise RuntimeError(f"{name} failed, or its events differ from a local run's:\n{output}")
    print(name, *(line for line in output.splitlines() if line[:1].strip()), sep="\n  ", flush=True)
    return name, f"{time.perf_counter() - start:.0f}", len(actual), "yes"


def run_studies():
    """Time each study on three hosts, with and without faults, and verify its events."""
    yield "Study", "Seconds", "Runs", "Same events as in one process"
    with NamespaceCluster() as cluster:
        for number, cpus in ((1, 0), (2, 1), (3, 1)):
            cluster.add_host(number, cpus)
        kitchen, shared = (
            shutil.copytree(DATA_DIRECTORY / "kitchen", directory / "kitchen")
            for directory in (cluster.home_directory, cluster.shared_directory)
        )
        meshes = shutil.copytree(DATA_DIRECTORY / "ycb", cluster.home_directory / "ycb")
        long_study = ("run", "--features", "size", "--views", 30, "--orderings", 300)

        def replace_host():
            cluster.kill_host(3)
            cluster.add_host(4, 1)

        cases = {
            "Open-ended, on recorded views": (("run", "--data", kitchen), None),
            "Open-ended, on meshes": (("run", "--objects", meshes, "--orderings", 2), None),
            "Open-ended, with data and results on a shared disk": (("run", "--data", shared), None),
            "Cross-validation": (
                ("crossval", "--data", kitchen, "--features", "vfh", "-k", 1, "-k", 3),
                None,
            ),
            "A fleet": (("run", "--data", kitchen, "--robots", 2, "--orderings", 1), None),
            "The cascade": (("run", "cascade", "--teacher", _OPERATOR, "--orderings", 2), None),
            "Navigation": (
                (
                    "run",
                    "navigation",
                    "--teacher",
                    "operator:buildings=2,test_buildings=1,single_buildings=0",
                    "--orderings",
                    1,
                ),
                None,
            ),
            "One host is killed, and another added": (long_study, replace_host),
            "One host's link gets a delay of 25 ms each way": (
                long_study,
                lambda: cluster.add_latency(4, 0.025),
            ),
            "That link is cut": (long_study, lambda: cluster.disconnect_host(4)),
        }
        for number, (name, (arguments, inject_fault)) in enumerate(cases.items()):
            directory = cluster.shared_directory if shared in arguments else cluster.home_directory
            yield _run_and_compare(cluster, name, arguments, directory / str(number), inject_fault)


def run_mixed_fleet():
    """Time a mixed fleet with a user's policy, one of whose hosts is killed in mid-lesson."""
    yield "Study", "Seconds", "Runs", "Same events as in one process"
    with NamespaceCluster() as cluster:
        for number, cpus in ((1, 0), (2, 1), (3, 1)):
            cluster.add_host(number, cpus)
        home = cluster.home_directory
        marker = cluster.shared_directory / "halfway"
        shutil.copytree(DATA_DIRECTORY / "ycb", home / "ycb")
        gossip = (REPOSITORY / "examples" / "gossip.py").read_text()
        (home / "my.py").write_text(gossip + _MARKING_POLICY.format(marker=marker))
        (home / "fleet.yaml").write_text(_MIXED_FLEET)
        yield _run_and_compare(
            cluster,
            "A mixed fleet, and one host is killed",
            ("run", home / "fleet.yaml"),
            home / "results",
            inject_fault=lambda: cluster.kill_host(3),
            marker=marker,
        )


TABLES = {"studies": run_studies, "fleet": run_mixed_fleet}
