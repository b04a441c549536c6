"""A Ray cluster of network namespaces, connected by veth pairs to a bridge with no route out.

Each host has separate processes, a temporary directory and a cache. Run as a script, this module
starts a host's Ray node (`node ARGUMENTS`) or relays frames with latency (`delay SECONDS`).
"""

import fcntl
import os
import queue
import secrets
import struct
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import psutil

HEAD_ADDRESS = "10.7.0.1:6379"
_TUNSETIFF = 0x400454CA
_TAP_WITHOUT_HEADER = 0x1002  # IFF_TAP | IFF_NO_PI


class NamespaceCluster:
    """Numbered hosts, of which all see `shared_directory` and only host 1 sees `home_directory`."""

    def __init__(self):
        # Ray limits the length of its socket paths.
        self._root = tempfile.TemporaryDirectory(prefix="", dir="/tmp")
        directories = [Path(self._root.name, name) for name in ("home", "shared", "t")]
        self.home_directory, self.shared_directory, self._private_directory = directories
        for directory in directories:
            directory.mkdir()
        self._environment = os.environ | {
            "TMPDIR": str(self._private_directory),
            "OREC_SIM_CACHE": str(self._private_directory / "cache"),
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_USAGE_STATS_ENABLED": "0",
        }
        self._switch = _create_namespaces(["unshare", "--map-root-user"])
        self._hosts = {}
        self._run_on_switch("for b in near far; do ip link add name $b up type bridge; done")

    def add_host(self, number, cpus):
        """Create a host and start its Ray node with `cpus` CPUs. Host 1 is the head node."""
        host = _create_namespaces([*_build_nsenter_command(self._switch), "unshare"])
        self._hosts[number] = host
        peer = f"peer name eth0 netns {_get_pid_in_switch(host)}"
        self._run_on_switch(f"ip link add name port{number} up master near type veth {peer}")
        hidden_directories = [self._private_directory]
        if number != 1:
            hidden_directories.append(self.home_directory)
        script = f"ip link set lo up; ip link set eth0 up; ip addr add 10.7.0.{number}/24 dev eth0"
        script += "".join(f"; mount -t tmpfs none {directory}" for directory in hidden_directories)
        subprocess.run([*_build_nsenter_command(host), "sh", "-ec", script], check=True)
        role = ["--head", "--port", "6379"] if number == 1 else ["--address", HEAD_ADDRESS]
        resources = ["--num-cpus", cpus, "--object-store-memory", 200 << 20]
        node = [sys.executable, "-P", __file__, "node", *role, *resources]
        node_process = self.start_process(number, *node, "--node-ip-address", f"10.7.0.{number}")
        if node_process.wait(300):
            raise RuntimeError(node_process.stdout.read())

    def start_process(self, number, *command):
        """Start `command` on a host, and return its process, with stderr redirected to stdout."""
        directory = self.home_directory if number == 1 else self.shared_directory
        return subprocess.Popen(
            [
                *_build_nsenter_command(self._hosts[number]),
                f"--wdns={directory}",
                *map(str, command),
            ],
            env=self._environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def kill_host(self, number):
        """Kill every process of a host."""
        self._hosts.pop(number).kill()

    def disconnect_host(self, number):
        """Take a host's network link down."""
        self._run_on_switch(f"ip link set port{number} down")

    def add_latency(self, number, seconds):
        """Delay a host's traffic by `seconds` in each direction.

        A user-space relay adds the delay, because not every kernel has netem.
        """
        for bridge in ("near", "far"):
            self._run_on_switch(f"ip tuntap add to_{bridge} mode tap")
            self._run_on_switch(f"ip link set to_{bridge} up master {bridge}")
        relay_command = [sys.executable, "-P", __file__, "delay", str(seconds)]
        subprocess.Popen([*_build_nsenter_command(self._switch), *relay_command])
        self._run_on_switch(f"ip link set port{number} master far")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._switch.kill()  # killing a PID namespace's init process kills all its processes
        self._root.cleanup()

    def _run_on_switch(self, script):
        subprocess.run([*_build_nsenter_command(self._switch), "sh", "-ec", script], check=True)


def _create_namespaces(unshare):
    """Create namespaces and return their init process, which exits when this program does."""
    namespace_flags = ["--net", "--mount", "--pid", "--fork", "--mount-proc"]
    init_script = (
        "import os, signal; signal.signal(signal.SIGCHLD, signal.SIG_IGN); print(); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    launcher = psutil.Popen(
        [*unshare, *namespace_flags, sys.executable, "-uc", init_script], **pipes
    )
    if not launcher.stdout.readline():
        raise RuntimeError("Cannot create network namespaces: `unshare` failed.")
    init_process = launcher.children(recursive=True)[-1]
    init_process.launcher = launcher  # this reference keeps its standard input open
    return init_process


def _build_nsenter_command(init_process):
    options = ["--preserve-credentials", "-U", "-n", "-m", "-p"]
    return ["nsenter", "-t", str(init_process.pid), *options]


def _get_pid_in_switch(host):
    """Return the PID of a host's init process in the switch's PID namespace."""
    status = Path(f"/proc/{host.pid}/status").read_text().splitlines()
    return next(line for line in status if line.startswith("NSpid")).split()[-2]


def _start_node(arguments):
    """Run `ray start` without the API server process, which probes for cloud metadata."""
    from unittest import mock

    from ray.scripts.scripts import start

    with mock.patch("ray._private.node.Node.start_api_server"):
        start.main([*arguments, "--disable-usage-stats"], standalone_mode=False)


def _relay_frames(seconds):
    def receive(tap, frames):
        while True:
            frames.put((os.read(tap, 1 << 16), time.monotonic() + seconds))

    def send(tap, frames):
        for frame, send_time in iter(frames.get, None):
            time.sleep(max(send_time - time.monotonic(), 0))
            os.write(tap, frame)

    taps = [os.open("/dev/net/tun", os.O_RDWR) for _ in range(2)]
    for tap, name in zip(taps, (b"to_near", b"to_far"), strict=True):
        fcntl.ioctl(tap, _TUNSETIFF, struct.pack("16sH22x", name, _TAP_WITHOUT_HEADER))
    for source, target in (taps, taps[::-1]):
        frames = queue.SimpleQueue()
        threading.Thread(target=receive, args=(source, frames)).start()
        threading.Thread(target=send, args=(target, frames)).start()


if __name__ == "__main__":
    if sys.argv[1] == "node":
        _start_node(sys.argv[2:])
    else:
        _relay_frames(float(sys.argv[2]))
