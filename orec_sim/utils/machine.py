"""The cores and RAM that this process may use, including within a container or a SLURM job."""

import multiprocessing
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

_RAY_BYTES = 1 << 30
_WORKER_BYTES = 900 << 20  # for the two actors of one worker
_CGROUP_ROOT = Path("/sys/fs/cgroup")
_PROCESS_CGROUP_FILE = Path("/proc/self/cgroup")


def count_usable_cores() -> int:
    """Return the core count, limited by CPU affinity, a container's quota and SLURM's grant."""
    import joblib

    core_count = int(joblib.cpu_count())
    granted = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE") or ""
    return min(core_count, int(granted)) if granted.isdigit() else core_count


def get_usable_ram_bytes() -> int:
    """Return the bytes of RAM, limited by control groups and SLURM's grant."""
    limits = [psutil.virtual_memory().total]
    for file in _find_memory_limit_files():
        with suppress(OSError, ValueError):
            limits.append(int(file.read_text()))
    for variable, count in (("SLURM_MEM_PER_NODE", 1), ("SLURM_MEM_PER_CPU", count_usable_cores())):
        with suppress(KeyError, ValueError):
            limits.append(count * int(os.environ[variable]) << 20)  # from MiB
    return int(min(limit for limit in limits if limit))


def _find_memory_limit_files() -> Iterator[Path]:
    """Yield the memory limit files of this process's control group and of its ancestors."""
    with suppress(OSError):
        for line in _PROCESS_CGROUP_FILE.read_text().splitlines():
            _, controllers, group_path = line.split(":", 2)
            group = Path(group_path.lstrip("/"))
            for directory in (group, *group.parents):
                if not controllers:  # cgroup v2
                    yield _CGROUP_ROOT / directory / "memory.max"
                elif "memory" in controllers.split(","):  # cgroup v1
                    yield _CGROUP_ROOT / "memory" / directory / "memory.limit_in_bytes"


def compute_default_worker_count(extra_bytes: int = 0) -> int:
    """Return one worker for each core, or as many as fit in RAM, and at least one.

    Args:
        extra_bytes: The additional RAM that each worker needs, such as for a network.
    """
    max_by_ram = (get_usable_ram_bytes() - _RAY_BYTES) // (_WORKER_BYTES + extra_bytes)
    return max(min(count_usable_cores(), max_by_ram), 1)


def can_fork() -> bool:
    """Return whether forking is safe and a second core is available.

    The fork of a process that has threads can deadlock. Ray's threads are invisible to Python, and
    outlive its shutdown.
    """
    is_safe = sys.platform == "linux" and threading.active_count() == 1 and "ray" not in sys.modules
    return is_safe and not multiprocessing.current_process().daemon and count_usable_cores() > 1
