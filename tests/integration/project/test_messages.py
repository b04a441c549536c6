"""Tests of how messages reach a Python caller and the command line."""

import subprocess
import sys

import pytest

import orec_sim

SCRIPT = """
import logging, sys
import orec_sim
{configuration}
logging.getLogger("orec_sim.studies").info("message")
"""


@pytest.mark.parametrize(
    ("configuration", "expected_stdout", "expected_stderr"),
    [
        ("", "", "message\n"),
        ("logging.getLogger('orec_sim').setLevel('WARNING')", "", ""),
        ("logging.basicConfig(stream=sys.stdout, format='%(message)s')", "message\n", ""),
    ],
)
def test_caller_can_filter_and_redirect_messages(configuration, expected_stdout, expected_stderr):
    command = [sys.executable, "-c", SCRIPT.format(configuration=configuration)]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert (result.stdout, result.stderr) == (expected_stdout, expected_stderr)


def test_error_names_a_setting_in_python_and_a_flag_on_the_command_line(data, tmp_path, cli):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/notes.txt").touch()
    with pytest.raises(orec_sim.OrecError, match="`out`") as error:
        orec_sim.run(data=data, features="size", out="out")
    assert "--" not in str(error.value)
    assert "--out" in cli("run", "--data", data, "--features", "size", "--out", "out").stderr
