"""The embedded Ray: determinism, network isolation, process cleanup and fault tolerance."""

import contextlib
import ipaddress
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import psutil
import pytest
from helpers.environment import skip_or_fail
from helpers.studies import build_command, get_plug_in_spec, read_event_files

import orec_sim

pytestmark = pytest.mark.usefixtures("no_report")


def start_blocked_study(arguments, tmp_path):
    """Start a study, wait until its third run blocks, and return its process and descendants."""
    (tmp_path / "hold").touch()
    process = subprocess.Popen(
        arguments,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )
    deadline = time.monotonic() + 120
    while not ((tmp_path / "waiting").exists() and list(tmp_path.glob("out/events/*"))):
        assert process.poll() is None, process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return process, psutil.Process(process.pid).children(recursive=True)


def wait_for_exit(processes, timeout=0.5):
    """Wait up to `timeout` seconds for `processes` to exit, and return those still alive."""

    def is_alive(process):
        with contextlib.suppress(psutil.Error):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    deadline = time.monotonic() + timeout
    while any(map(is_alive, processes)) and time.monotonic() < deadline:
        time.sleep(0.05)
    return list(filter(is_alive, processes))


def build_blocking_study(data, tmp_path):
    """Return the settings and the command of a study that blocks while the file `hold` exists."""
    agent = get_plug_in_spec(f"Waits:folder={tmp_path}")
    settings = {"data": data, "agent": agent, "orderings": 4}
    flags = ("--data", data, "--agent", agent, "--orderings", 4, "--workers", 1, "--out", "out")
    return settings, build_command("run", *flags)


@pytest.mark.parametrize("source", ["recorded", "simulated"])
def test_events_are_identical_for_any_worker_count(data, source):
    settings = (
        {"data": data, "orderings": 12} if source == "recorded" else {"views": 9, "orderings": 3}
    )
    local_events, one_worker_events, two_worker_events = (
        read_event_files(
            orec_sim.run(**settings, agent=["knn", "default"], workers=n, cache=f"cache{n}").folder
        )
        for n in range(3)
    )
    assert local_events == one_worker_events == two_worker_events


def test_plug_ins_of_every_role_run_in_workers(data):
    summary = orec_sim.run(
        scene=get_plug_in_spec("Counting"),
        features=get_plug_in_spec("Width"),
        agent=get_plug_in_spec("Scripted"),
        teacher=get_plug_in_spec("OnceThrough"),
        orderings=2,
        workers=2,
    ).summary
    assert summary[["qci", "gca", "stop"]].values.tolist() == [[3, 1, "done"]] * 2


def test_crashing_agent_fails_only_its_runs(data):
    summary = orec_sim.run(
        data=data,
        agent=[get_plug_in_spec("Dies"), get_plug_in_spec("SeesRawData")],
        orderings=1,
        workers=1,
    ).summary
    assert "died" in summary["error"][0]
    assert summary["error"].isna()[1]


def test_ray_uses_only_loopback_when_already_imported(data, tmp_path):
    if not shutil.which("strace"):
        skip_or_fail("strace is not installed")
    script = (
        "import os, ray, orec_sim; before = dict(os.environ)\n"
        f"orec_sim.run(data={str(data)!r}, features='size', orderings=2, workers=2)\n"
        "assert not ray.is_initialized() and not [k for k in os.environ.keys() - before if "
        "'RAY' in k]\n"
        "assert ray._private.ray_constants.ENABLE_RAY_CLUSTER"
    )
    syscall_filter = "trace=bind,connect,sendto,sendmsg,sendmmsg,execve"
    strace_command = [
        "strace",
        "-f",
        "--seccomp-bpf",
        "-qq",
        "-s",
        "200",
        "-e",
        syscall_filter,
        "-o",
        "trace",
    ]
    # The study must also finish when it is pinned to one core.
    taskset_command = ["taskset", "-c", str(psutil.Process().cpu_affinity()[0])]
    command = [*strace_command, *taskset_command, sys.executable, "-c", script]
    subprocess.run(command, check=True, timeout=300)
    trace = (tmp_path / "trace").read_text()
    addresses = {
        ipaddress.ip_address(a) for a in re.findall(r'(?:inet_addr\(|AF_INET6, )"([^"]+)"', trace)
    }
    assert addresses
    assert all(
        (getattr(address, "ipv4_mapped", None) or address).is_loopback for address in addresses
    )
    assert "gcs_server" in trace
    assert "dashboard/dashboard.py" not in trace


def test_normal_exit_leaves_no_child_process(data, tmp_path):
    process, children = start_blocked_study(build_blocking_study(data, tmp_path)[1], tmp_path)
    (tmp_path / "hold").unlink()
    assert "Traceback" not in process.communicate(timeout=60)[1]
    assert process.returncode == 0
    assert len(children) > 4
    assert not wait_for_exit(children)


@pytest.mark.parametrize(
    ("target", "signal_number"),
    [
        *(("command", number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGKILL)),
        *((name, signal.SIGKILL) for name in ("raylet", "gcs_server", "fork_server")),
    ],
)
def test_killed_study_leaves_no_child_process_and_resumes(data, tmp_path, target, signal_number):
    settings, arguments = build_blocking_study(data, tmp_path)
    process, children = start_blocked_study(arguments, tmp_path)
    is_driver_killed = (target, signal_number) == ("command", signal.SIGKILL)
    pid = next((child.pid for child in children if child.name() == target), process.pid)
    if target == "fork_server":
        pid = next(child.ppid() for child in children if child.name().startswith("ray::"))
    # A terminal sends Ctrl-C to the whole group.
    send_signal = os.killpg if signal_number == signal.SIGINT else os.kill
    send_signal(pid, signal_number)
    stderr_lines = process.communicate(timeout=50)[1].splitlines()
    stderr_lines = [line for line in stderr_lines if not line.startswith(("runs ", "To watch"))]
    assert is_driver_killed or (
        len(stderr_lines) == 1 and "Finished runs are kept" in stderr_lines[0]
    ), stderr_lines
    assert process.returncode != 0
    assert not wait_for_exit(children, 20 if is_driver_killed else 0.5)

    (tmp_path / "hold").unlink()
    first_event_file = min(tmp_path.glob("out/events/*"))
    # A run's files are written before its summary row, so a file without a row is ignored.
    shutil.copy(first_event_file, str(first_event_file).replace("_00.", "_03."))
    assert len(orec_sim.load_results("out").summary) == 2
    modified_time = first_event_file.stat().st_mtime_ns
    orec_sim.run(**settings, workers=0, out="out")
    assert first_event_file.stat().st_mtime_ns == modified_time
    assert read_event_files("out") == read_event_files(orec_sim.run(**settings, workers=0).folder)


@pytest.mark.parametrize("workers", [0, 1])
def test_agent_timeout_fails_only_its_run(cli, data, workers):
    agents = ("--agent", get_plug_in_spec("Hangs"), "--agent", get_plug_in_spec("Nearest"))
    flags = ("--orderings", 1, "--timeout", 0.5, "--workers", workers)
    result = cli("run", "--data", data, *agents, *flags)
    assert result.returncode == 1
    assert "more than 0.5 s" in result.stdout
    assert "1 of 2 runs failed" in result.stderr


def run_in_mount_namespace(script, *arguments):
    """Run a shell script in a private mount namespace, with "$@" as the orec-sim command."""
    if subprocess.run(["unshare", "--map-root-user", "--mount", "true"]).returncode:
        skip_or_fail("mount namespaces are not allowed here")
    shell = ["unshare", "--map-root-user", "--mount", "sh", "-ec", script, "sh"]
    return subprocess.run([*shell, *build_command(*arguments)], capture_output=True, text=True)


def test_study_runs_with_read_only_home_and_small_dev_shm(data):
    script = """
        mkdir home; mount -t tmpfs -o ro none home; mount -t tmpfs -o size=64m none /dev/shm
        unset OREC_SIM_CACHE XDG_CACHE_HOME; HOME=$PWD/home "$@"
    """
    flags = ("--data", data, "--features", "size", "--orderings", 2, "--workers", 2)
    result = run_in_mount_namespace(script, "run", *flags, "--out", "out")
    assert result.returncode == 0, result.stderr
    assert read_event_files("out") == read_event_files(
        orec_sim.run(data=data, features="size", orderings=2, workers=0).folder
    )


def test_study_resumes_after_full_disk(data):
    script = """
        mkdir disk; mount -t tmpfs -o size=400k none disk
        "$@" 2> first.txt || echo failed >> first.txt; ls disk/out/events > events.txt
        mount -o remount,size=50m disk; "$@"; cp -r disk/out out
    """
    flags = ("--data", data, "--features", "good", "--orderings", 12, "--workers", 0)
    result = run_in_mount_namespace(
        script, "run", *flags, "--cache", "disk/cache", "--out", "disk/out"
    )
    assert result.returncode == 0, result.stderr
    first_stderr = Path("first.txt").read_text()
    assert "No space left on device" in first_stderr
    assert "Traceback" not in first_stderr
    assert 0 < len(Path("events.txt").read_text().split()) < 12
    assert read_event_files("out") == read_event_files(
        orec_sim.run(data=data, features="good", orderings=12, workers=0).folder
    )


def test_slurm_limits_bound_default_workers(monkeypatch):
    from orec_sim.utils.machine import compute_default_worker_count

    monkeypatch.setattr("joblib.cpu_count", lambda: 64)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "3")
    assert compute_default_worker_count() <= 3
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "2000")
    assert compute_default_worker_count() == 1


def test_out_of_memory_call_is_retried_then_raises(monkeypatch):
    from orec_sim.runtime.ray import remote

    def raise_out_of_memory(_):
        raise remote.ray.exceptions.OutOfMemoryError("the node is low on memory")

    monkeypatch.setattr(remote.ray, "get", raise_out_of_memory)
    start_call = mock.Mock()
    with pytest.raises(remote.RetriesExhaustedError, match="ran out of RAM"):
        remote.RetryingCall(mock.Mock(), start_call).result()
    assert start_call.call_count == 3


def test_built_in_study_forks_actors_and_reporter_from_driver(data):
    """The forks have the driver's patch without a `DriverState`, and the driver draws nothing."""
    script = (
        "import sys, orec_sim; from orec_sim.agents import knn\n"
        "sys.modules['orec_sim.runtime.ray.driver_state'] = type(sys)('absent')\n"
        "sys.modules['orec_sim.runtime.ray.driver_state'].DriverState = None\n"
        "knn.NearestNeighbours.stored_views = lambda self: {'any': 77}\n"
        f"results = orec_sim.run(data={str(data)!r}, agent='knn', features='size', orderings=2, "
        "workers=2, out='out')\n"
        "assert results.failures.empty and 'matplotlib' not in sys.modules\n"
        "print(*results.summary['aic'])"
    )
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert output.split() == [str(77 / 4)] * 2
    assert Path("out/plots/global_accuracy.png").stat().st_size > 1000


def test_process_is_not_forked_after_importing_ray():
    """Ray's threads outlive its shutdown, and can crash a forked child."""
    script = (
        "import os, ray; from orec_sim.utils.forking import map_in_forks\n"
        "assert set(map_in_forks(lambda _: os.getpid(), range(4))) == {os.getpid()}"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
