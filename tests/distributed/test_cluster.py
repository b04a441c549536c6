"""A multi-node Ray cluster on loopback, whose worker nodes cannot read the user's files."""

import json
import os
import shutil
import signal
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from unittest import mock

import pytest
import trimesh
from helpers.data import write_data_set
from helpers.environment import TESTS, skip_or_fail
from helpers.studies import build_command, get_plug_in_spec, read_event_files

import orec_sim
from orec_sim import OrecError
from orec_sim.runtime.hardware import query_cluster_hardware
from orec_sim.runtime.ray.embedded import isolate_ray
from orec_sim.utils.io.yaml_files import read_yaml

pytestmark = pytest.mark.usefixtures("no_report")
SIMULATED_SETTINGS = {
    "views": 6,
    "features": "size",
    "orderings": 6,
    "scene": "turntable:instances=1",
}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Return a directory of data, meshes and a plug-in, which is hidden from the worker nodes."""
    directory = tmp_path_factory.mktemp("home")
    write_data_set(directory / "data")
    shutil.copy(TESTS / "helpers/plug_ins.py", directory / "driver_only.py")
    (directory / "meshes").mkdir()
    trimesh.creation.box([0.05, 0.1, 0.15]).export(directory / "meshes/box.stl")
    trimesh.creation.icosphere(radius=0.04).export(directory / "meshes/ball.stl")
    return directory


@pytest.fixture(scope="module")
def cluster(home):
    """Start a private cluster: a head without CPUs, and two 1-CPU nodes, one with a logical GPU."""
    hide_home_command = [
        "unshare",
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        'mount -t tmpfs none "$0" && exec "$@"',
        str(home),
    ]
    if subprocess.run([*hide_home_command, "test", "!", "-e", home / "data"]).returncode:
        skip_or_fail("mount namespaces are not allowed here")
    with isolate_ray() as directory:
        import ray
        from ray._private import services
        from ray.cluster_utils import Cluster

        node_options = {
            "object_store_memory": 100 << 20,
            "node_ip_address": "127.0.0.1",
            "include_dashboard": False,
        }
        ray_cluster = Cluster()
        start_ray_process = services.start_ray_process
        # The address file would let other programs discover and join this cluster.
        with mock.patch("ray._private.utils.write_ray_address"):
            health_check_config = {
                "health_check_period_ms": 500,
                "health_check_initial_delay_ms": 0,
            }
            ray_cluster.add_node(
                num_cpus=0, temp_dir=directory, _system_config=health_check_config, **node_options
            )

        def start_with_hidden_home(command, *args, **kwargs):
            return start_ray_process([*hide_home_command, *command], *args, **kwargs)

        def add_worker(**resources):
            with mock.patch.object(services, "start_ray_process", start_with_hidden_home):
                return ray_cluster.add_node(num_cpus=1, **resources, **node_options)

        ray_cluster.add_worker = add_worker
        add_worker()
        add_worker(num_gpus=1)
        ray.init(address=ray_cluster.address)
        yield ray_cluster
        ray.shutdown()
        ray_cluster.shutdown()


@pytest.fixture(scope="module")
def baseline_events(tmp_path_factory):
    return read_event_files(
        orec_sim.run(**SIMULATED_SETTINGS, workers=0, out=tmp_path_factory.mktemp("plain")).folder
    )


def inject_faults(monkeypatch, *faults):
    """Call each of `faults` in turn with the actors, whenever a collector has events of a run.

    A fault that returns False is retried later.

    Returns:
        The list of pending faults, which shrinks as they are injected.
    """
    from orec_sim.runtime.ray.executor import RayExecutor

    next_answer = RayExecutor._receive_batch
    pending_faults = list(faults)

    def inject_then_wait(self):
        if pending_faults and self.get_progress(1) and pending_faults[0](self.actors) is not False:
            pending_faults.pop(0)
        return next_answer(self)

    monkeypatch.setattr(RayExecutor, "_receive_batch", inject_then_wait)
    monkeypatch.setattr("orec_sim.runtime.ray.executor._TICK_SECONDS", 0.02)
    return pending_faults


def get_cpu_demand():
    """Return the number of CPUs requested from the autoscaler, and the number reserved."""
    import ray
    from ray.autoscaler.v2.sdk import get_cluster_resource_state

    state = get_cluster_resource_state(ray._private.worker.global_worker.gcs_client)
    gangs = state.pending_gang_resource_requests
    requested_cpus = sum(
        request.resources_bundle["CPU"] for gang in gangs for request in gang.requests
    )
    return requested_cpus, ray.cluster_resources()["CPU"] - ray.available_resources().get("CPU", 0)


@contextmanager
def reserve_cpus(cpu_count):
    """Reserve `cpu_count` CPUs, as another user of the cluster would."""
    import ray

    group = ray.util.placement_group([{"CPU": 1}] * cpu_count)
    try:
        ray.get(group.ready())
        yield
    finally:
        ray.util.remove_placement_group(group)


def wait_until(condition, timeout=180):
    """Poll `condition` for up to `timeout` seconds, and return its final value."""
    deadline = time.monotonic() + timeout
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


def run_ray_job(address, *flags, **environment):
    """Run a study in a subprocess, with the environment that Ray's job server gives a job."""
    job_environment = os.environ | {"RAY_ADDRESS": address} | environment
    return subprocess.run(
        build_command("run", *flags),
        env=job_environment,
        capture_output=True,
        text=True,
        timeout=120,
    )


def kill_actor(actor):
    os.kill(actor.get_location()[1], signal.SIGKILL)


def test_ray_job_sends_data_and_plug_in_to_nodes_without_shared_disk(cluster, home):
    settings = {"data": home / "data", "agent": f"{home}/driver_only.py:Nearest", "orderings": 4}
    flags = [f"--{name}={value}" for name, value in settings.items()]
    result = run_ray_job(cluster.address, *flags, "--out", home / "results")
    assert result.returncode == 0, result.stderr
    assert f"Using the Ray cluster at {cluster.address}" in result.stderr
    assert read_yaml(home / "results/work.yaml")["nodes"] == 2
    assert read_event_files(home / "results") == read_event_files(
        orec_sim.run(**settings, workers=0).folder
    )


def test_meshes_reach_scene_workers_on_callers_cluster(cluster, home):
    import ray

    cluster_results, local_results = (
        orec_sim.run(
            objects=home / "meshes", features="size", orderings=2, workers=n, cache=f"c{n}"
        )
        for n in (None, 0)
    )
    assert read_event_files(cluster_results.folder) == read_event_files(local_results.folder)
    assert read_yaml(cluster_results.folder / "work.yaml")["nodes"] == 2
    assert ray.is_initialized()


def test_meshes_reach_cascade_study_on_other_nodes(cluster, home):
    operator = "operator:target=box,positives=3,stages=1,frames=2,test_frames=1"
    settings = {"objects": home / "meshes", "scene": "clutter:others=1", "teacher": operator}
    cluster_results, local_results = (
        orec_sim.run("cascade", **settings, orderings=1, workers=n) for n in (None, 0)
    )
    assert cluster_results.failures.empty
    assert read_event_files(cluster_results.folder) == read_event_files(local_results.folder)


def test_agent_and_gpu_worker_share_one_gpu(cluster, data):
    assert query_cluster_hardware(None).has_gpu
    components = {"agent": get_plug_in_spec("NeedsGpu"), "features": get_plug_in_spec("SharesGpu")}
    assert orec_sim.run(data=data, **components, orderings=2).failures.empty


def test_study_requests_awaits_and_releases_cpus(cluster, data, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("orec_sim.runtime.ray.actors._IDLE_TIMEOUT_SECONDS", 0.3)
    (tmp_path / "hold").touch()
    agent = get_plug_in_spec(f"Waits:folder={tmp_path}")
    with ThreadPoolExecutor() as threads:
        try:
            with reserve_cpus(2):
                study = threads.submit(orec_sim.run, data=data, agent=agent, orderings=3)
                assert wait_until(lambda: get_cpu_demand() == (3, 2))
                assert wait_until(lambda: "Waiting" in caplog.text)
            assert wait_until((tmp_path / "waiting").exists)
            assert wait_until(lambda: get_cpu_demand() == (0, 1))  # one run is left
        finally:
            (tmp_path / "hold").unlink()
    assert study.result().failures.empty
    assert wait_until(lambda: get_cpu_demand() == (0, 0))


def test_nested_studies_do_not_deadlock_when_tasks_hold_all_cpus(cluster, data, tmp_path):
    import ray

    @ray.remote(num_cpus=1)
    def run_study(number):
        with mock.patch("orec_sim.reporting.report.write_report"):
            out = tmp_path / str(number)
            return len(orec_sim.run(data=data, features="size", orderings=2, out=out).summary)

    assert ray.get([run_study.remote(number) for number in range(2)], timeout=200) == [2, 2]


def test_nodes_access_shared_disk_without_file_server(cluster, data, monkeypatch):
    monkeypatch.setattr("orec_sim.runtime.ray.file_access.FileAccess._start_server", None)
    monkeypatch.setattr(
        "orec_sim.runtime.ray.executor._MAX_MESSAGES_PER_SECOND", 0.1
    )  # forces batching
    settings = {"data": data, "features": "size", "orderings": 24}
    cluster_results, local_results = (orec_sim.run(**settings, workers=n) for n in (None, 0))
    assert read_event_files(cluster_results.folder) == read_event_files(local_results.folder)


def test_restarted_actors_give_identical_events(cluster, baseline_events, monkeypatch):
    pending_faults = inject_faults(
        monkeypatch,
        lambda actors: kill_actor(actors.feature_workers[0]),
        lambda actors: kill_actor(actors.collectors[0]),
        lambda actors: kill_actor(actors.runners[0]),
    )
    results = orec_sim.run(**SIMULATED_SETTINGS, workers=1, cache="cache")
    assert read_event_files(results.folder) == baseline_events
    assert not pending_faults


def test_fleet_gives_identical_events_after_job_runner_failure(cluster, data, monkeypatch):
    monkeypatch.setattr("orec_sim.studies.open_ended.fleet.lockstep._MIN_ACTIONS_PER_JOB", 1)
    settings = {"data": data, "features": "size", "robots": 2, "latency": 2, "orderings": 1}
    pending_faults = inject_faults(monkeypatch, lambda actors: kill_actor(actors.runners[1]))
    cluster_results, local_results = (orec_sim.run(**settings, workers=n) for n in (None, 0))
    assert read_event_files(cluster_results.folder) == read_event_files(local_results.folder)
    assert not pending_faults


def test_added_node_is_used_and_its_failure_gives_identical_events(cluster, data, tmp_path):
    """The last two runs block, so the fourth is on the added node when that node is killed."""
    import ray

    (tmp_path / "hold").touch()
    settings = {"data": data, "agent": get_plug_in_spec(f"Waits:folder={tmp_path}"), "orderings": 4}
    with reserve_cpus(1), ThreadPoolExecutor() as threads:
        study = threads.submit(orec_sim.run, **settings)
        try:
            assert wait_until((tmp_path / "waiting").exists)
            added_node = cluster.add_worker()
            assert wait_until(lambda: len(list(tmp_path.glob("run-*"))) == 4)
            cluster.remove_node(added_node, allow_graceful=False)
            assert wait_until(lambda: ray.cluster_resources()["CPU"] == 2)
        finally:
            (tmp_path / "hold").unlink()
    assert read_event_files(study.result().folder) == read_event_files(
        orec_sim.run(**settings, workers=0).folder
    )


def test_unreachable_ray_address_is_reported_and_can_be_overridden(data):
    flags = ("--data", data, "--features", "size", "--orderings", 2)
    job_config = json.dumps(
        {"runtime_env": {"working_dir": "gcs://_ray_pkg_0.zip"}, "metadata": {}}
    )
    with socket.socket() as closed_socket:
        closed_socket.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed_socket.getsockname()[1]}"
        assert f"cannot join the Ray cluster at {address}" in run_ray_job(address, *flags).stderr
        local_flags = ("--address", "local", "--workers", 1, "--out", "embedded")
        assert (
            run_ray_job(
                address, *flags, *local_flags, RAY_JOB_CONFIG_JSON_ENV_VAR=job_config
            ).returncode
            == 0
        )
        assert run_ray_job(address, *flags, "--workers", 0, "--out", "plain").returncode == 0
    assert read_event_files("embedded") == read_event_files("plain")


def test_ray_client_connection_is_rejected(cluster, data, monkeypatch):
    import ray

    monkeypatch.setattr(type(ray.util.client.ray), "is_connected", lambda _: True)
    monkeypatch.setattr(ray, "is_initialized", lambda: True)
    with pytest.raises(OrecError, match="through ray://"):
        orec_sim.run(data=data, features="size")


def test_node_with_different_code_digest_is_rejected(cluster, data, monkeypatch):
    monkeypatch.setattr(
        "orec_sim.utils.introspection.code_digest.compute_code_digest", lambda cls: "changed"
    )
    with pytest.raises(OrecError, match="Install the same versions"):
        orec_sim.run(data=data, features="size")


def test_unreachable_address_or_wrong_token_is_reported(cluster, data):
    with socket.socket() as closed_socket:
        closed_socket.bind(("127.0.0.1", 0))
        for address in (f"127.0.0.1:{closed_socket.getsockname()[1]}", cluster.address):
            arguments = build_command(
                "run", "--data", data, "--features", "size", "--address", address
            )
            result = subprocess.run(
                arguments,
                capture_output=True,
                text=True,
                env=os.environ | {"RAY_AUTH_TOKEN": "0" * 64},
                timeout=60,
            )
            assert f"cannot join the Ray cluster at {address}" in result.stderr
            assert "Traceback" not in result.stderr
