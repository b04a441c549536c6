"""Tests that the manual's examples, commands and links work, and that a wheel is complete."""

import re
import shlex
import subprocess
import sys
import zipfile

import pytest
from helpers.data import write_data_set
from helpers.environment import TESTS

import orec_sim
from orec_sim import Camera, Experiment
from orec_sim.cli import app
from orec_sim.settings.experiment import PROTOCOL_SETTINGS
from orec_sim.studies.planning.plan import Plan

ROOT = TESTS.parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
EXPECTED_OUTPUTS = {
    "arm_in_the_way": r"-60 degrees: 100%.* 0 degrees: [0-4]?\d%",
    "drive_a_building": r"Ending: \w+, after [1-9]",
    "fruit_bowl": r"bowl_3: \d+ points.*mug.*lemon.*tomato",
    "gossip": r"Gossip +[\d.]+ +[1-9].*none +[\d.]+ +0\.0",
    "live_camera": r"(-?\d+ (mug|banana) \[.*){5}",
    "pick_by_name": r"lemon at.*After moving the banana:.*banana at \[ ?0\.1[2-6]",
    "pointnet_replay": r"\n0 +0\.[0-2]\d +(0\.[7-9]|1\.0)\d\n100 +(0\.[89]|1\.0)\d +-?0\.[01]\d\n",
    "recognise_a_table": r"\Amug [^\n]*\nbanana [^\n]*\ncereal_box [^\n]*\n\Z",
}


def find_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


@pytest.mark.ray
@pytest.mark.network
@pytest.mark.parametrize(
    "page", [page for page in PAGES if find_code_blocks(page, "python")], ids=lambda page: page.name
)
def test_python_examples_run(page, tmp_path):
    write_data_set(tmp_path / "my-clouds", ["mug", "fork", "bowl"], views=12)
    (tmp_path / "example.py").write_text("\n".join(find_code_blocks(page, "python")))
    result = subprocess.run([sys.executable, "example.py"], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@pytest.mark.ray
@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_example_scripts_run(script):
    result = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert re.search(EXPECTED_OUTPUTS[script.stem], result.stdout, re.DOTALL), result.stdout


@pytest.mark.ray
def test_tutorial_commands_run_with_fewer_views(cli, external_data, tmp_path):
    page = ROOT / "docs/tutorial.md"
    view_counts = {"demo": 6, "render": 8, "learn": 20}
    (tmp_path / "nearest.py").write_text(find_code_blocks(page, "py")[0])
    frame_file = external_data / "table-scenes/table_scene_mug_stereo_textured.pcd"
    (tmp_path / "table.pcd").symlink_to(frame_file)
    for line in re.findall(r"^orec-sim (.*)", "".join(find_code_blocks(page, "sh")), re.MULTILINE):
        arguments = shlex.split(re.sub(r"--views \d+", "", line))
        for name in view_counts.keys() & set(arguments):
            arguments += ["--views", view_counts[name]]
        result = cli(*arguments)
        assert result.returncode == 0, result.stderr
    assert "Nearest" in (tmp_path / "results/both/report.html").read_text("utf-8")
    assert '"category": "mug"' in result.stdout
    assert list(tmp_path.glob("boxes/*.png"))


def test_site_builds_without_warnings_and_has_every_public_name(tmp_path):
    command = [
        sys.executable,
        "-m",
        "sphinx",
        "--quiet",
        "--fail-on-warning",
        ROOT / "docs",
        "site",
    ]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    reference = (tmp_path / "site/api.html").read_text("utf-8")
    assert [name for name in orec_sim.__all__ if f'id="orec_sim.{name}"' not in reference] == []
    assert "record_scalar" in (tmp_path / "site/searchindex.js").read_text("utf-8")


def find_help_examples(cli):
    commands = [[name] for name in app if name[0] != "-"]
    commands += [["detector", name] for name in app["detector"] if name[0] != "-"]
    for command in commands:
        text = cli(*command, "--help").stdout.partition("For example:")[2]
        examples = re.findall(rf"^ +(orec-sim {' '.join(command)}.*)", text, re.MULTILINE)
        assert examples, command
        yield from examples


def test_documented_commands_parse_and_have_valid_settings(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    lines = "".join(block for page in PAGES for block in find_code_blocks(page, "sh")).splitlines()
    lines += find_help_examples(cli)
    commands = [
        shlex.split(line, comments=True)[1:] for line in lines if line.startswith("orec-sim ")
    ]
    assert len(commands) > 20
    for arguments in commands:
        function, bound, _ = app.parse_args(arguments, exit_on_error=False)
        if function.__name__ in ("run", "crossval"):
            (Experiment.load(bound.args[0]) if bound.args else Experiment()).but(**bound.kwargs)


def test_yaml_examples_load(tmp_path):
    write_data_set(tmp_path / "my-clouds", views=1)
    for name in ("data", "experiments"):
        example = find_code_blocks(ROOT / f"docs/{name}.md", "yaml")[0]
        (tmp_path / f"{name}.yaml").write_text(example)
    assert Camera.load("data.yaml") == Camera()
    assert len(Plan(Experiment.load("experiments.yaml"), PROTOCOL_SETTINGS).configurations) == 8


def test_links_resolve():
    for page in PAGES:
        for file, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text("utf-8")):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name}: {file}"
            if anchor:
                headings = target.read_text("utf-8").lower().replace("-", " ")
                assert f"# {anchor.replace('-', ' ')}\n" in headings, f"{page.name}: {anchor}"


def test_source_files_named_in_the_manual_exist():
    for page in PAGES:
        for file in re.findall(r"`(\w+/[\w/]+\.py)`", page.read_text("utf-8")):
            if not file.startswith("path/to/"):
                assert (ROOT / file).exists() or (ROOT / "orec_sim" / file).exists(), file


def test_wheel_holds_every_file_and_runs_a_study(tmp_path):
    tracked_files = subprocess.check_output(["git", "-C", ROOT, "ls-files"], text=True).splitlines()
    for name in tracked_files:
        (tmp_path / "source" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "source" / name).write_bytes((ROOT / name).read_bytes())
    subprocess.run(
        [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "./source"], check=True
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall("installed")
        shipped_files = {name.removeprefix("orec_sim/") for name in wheel.namelist()}
    directories = ("orec_sim/", "agents/", "teachers/", "scenes/", "experiments/")
    source_files = [name for name in tracked_files if name.startswith(directories)]
    assert {name.removeprefix("orec_sim/") for name in source_files} <= shipped_files

    script = (
        "import sys; sys.path.insert(0, 'installed')\n"
        "import orec_sim.scenes; assert 'installed' in orec_sim.scenes.__file__\n"
        "assert orec_sim.run('demo', views=5, features='size', orderings=1, "
        "workers=0).summary['qci'][0] > 0"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
