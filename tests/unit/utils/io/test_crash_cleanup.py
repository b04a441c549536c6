"""Removal of the temporary files and directories of a killed process."""

import signal
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import psutil
import pytest
from helpers.files import SimulatedKill, fail_at_write, snapshot_directory

from orec_sim.utils.io.files import lock_for_writing, write_atomically
from orec_sim.utils.io.temporary_files import TemporaryDirectory


def test_next_writer_removes_files_of_killed_writer():
    without_cleanup = mock.patch.object(Path, "unlink")
    with (
        without_cleanup,
        fail_at_write(0),
        pytest.raises(SimulatedKill),
        lock_for_writing(Path("memory")),
    ):
        write_atomically(Path("memory"), "lost")
    assert len(snapshot_directory()) == 2
    with lock_for_writing(Path("memory")):
        write_atomically(Path("memory"), "saved")
    assert list(snapshot_directory()) == [Path("memory")]


@pytest.mark.parametrize("is_watchdog_killed", [False, True])
def test_killed_process_leaves_no_temporary_directory(is_watchdog_killed, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    source = (
        "from orec_sim.utils.io.temporary_files import TemporaryDirectory\n"
        "with TemporaryDirectory() as path: print(path, flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", source], text=True, **pipes) as process:
        directory = Path(process.stdout.readline().strip())
        TemporaryDirectory().remove()
        assert directory.is_dir()  # Cleanup skips the directory of a live process.
        if is_watchdog_killed:
            psutil.Process(process.pid).children()[0].kill()
        process.send_signal(signal.SIGKILL)
    if is_watchdog_killed:
        TemporaryDirectory().remove()
    deadline = time.monotonic() + 60
    while directory.exists() and time.monotonic() < deadline:
        time.sleep(0.02)
    assert not list(tmp_path.iterdir())
