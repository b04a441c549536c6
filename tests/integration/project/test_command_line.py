"""Error messages, help and listings of the command line."""

import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run --features goood", "Did you mean 'good'?"),
        ("run --features good:bin=5", "Did you mean 'bins'?"),
        ("run --features good:bins=0", "greater than or equal to 2"),
        ("run --features good:bins", "good:key=value"),
        ("run --features vfh:radius=nan", "radius=nan"),
        ("run --distance cosin", "Did you mean 'cosine'?"),
        ("run --features size --distance KL", "undefined for size"),
        ("run --agent bayes --features size", "cannot learn from size"),
        ("run --agent default -k 3", "none of the agents has a setting 'k'"),
        ("run --agent nowhere:Agent", "No module named 'nowhere'"),
        ("run --agent sklearn:model=SVC,gama=1", "Did you mean 'gamma'?"),
        ("run --threshold 67", "threshold: Input should be less than 1"),
        ("run --orderings 5:2", "orderings"),
        ("run --data nowhere", "nowhere: No such file"),
        ("run --data a --scene clutter", "cannot be combined"),
        ("run --robot amr", "Did you mean 'arm'?"),
        ("run dem", "Did you mean 'demo'?"),
        ("run missing.yaml", "missing.yaml: No such file"),
        ("describe missing.pcd", "missing.pcd: No such file"),
        ("recognize a.pcd --memory missing", "missing: No such file"),
    ],
)
def test_invalid_arguments_print_error_and_write_nothing(cli, tmp_path, arguments, message):
    result = cli(*arguments.split())
    assert (result.returncode, result.stdout) == (1, "")
    assert message in result.stderr
    assert not list(tmp_path.iterdir())


def test_help_does_not_import_heavy_libraries():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "orec_sim", "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {
        line.rpartition("|")[2].strip().partition(".")[0] for line in result.stderr.splitlines()
    }
    assert "crossval" in result.stdout
    assert not imported & {
        "numpy",
        "numba",
        "ray",
        "torch",
        "pandas",
        "matplotlib",
        "open3d",
        "pybullet",
        "sklearn",
    }


def test_list_command_shows_every_component_type(cli):
    output = cli("list").stdout
    assert all(
        name in output
        for name in ("knn", "bins=15", "tabletop", "simulated", "motyka", "vgg16_fc1", "demo")
    )
