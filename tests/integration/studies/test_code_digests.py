"""Cache keys follow the code of plug-ins and built-in descriptors."""

import shutil
import subprocess
import sys

import pytest
from helpers.environment import TESTS
from helpers.notebooks import NOTEBOOK_CELL, execute_cell
from helpers.studies import build_command

import orec_sim
from orec_sim.utils.io.yaml_files import read_yaml


def test_cache_is_invalidated_by_class_attribute_but_not_by_use(data, no_report):
    descriptor_class = execute_cell(NOTEBOOK_CELL)

    def count_descriptions():
        directory = orec_sim.crossval(
            data=data, features=descriptor_class, workers=0, cache="cache"
        ).folder
        return read_yaml(directory / "work.yaml").get("descriptions", 0)

    assert [count_descriptions(), count_descriptions()] == [96, 0]
    descriptor_class.gain = 6
    assert count_descriptions() == 96


@pytest.mark.parametrize(
    ("module_import", "local_import", "expression"),
    [
        ("import helper", "", "helper.value()"),
        ("from helper import value", "", "value()"),
        ("", "import helper; ", "helper.value()"),
    ],
)
def test_digest_covers_transitive_imports_of_plug_in(
    data, tmp_path, module_import, local_import, expression
):
    (tmp_path / "mine.py").write_text(
        f"{module_import}\nclass Mine:\n    kind = 'signed'\n"
        f"    def describe(self, cloud):\n        {local_import}return [{expression}]\n"
    )
    (tmp_path / "helper.py").write_text("from deeper import VALUE\ndef value(): return VALUE\n")
    script = (
        "from orec_sim.registry.lookup import resolve_component; "
        "print(resolve_component('features', 'mine:Mine').prepare_for_study().code_digest)"
    )
    digests = []
    for text in ("VALUE = 1", "VALUE = 1  # one", "VALUE = 20"):
        (tmp_path / "deeper.py").write_text(text)
        digests.append(subprocess.check_output([sys.executable, "-B", "-c", script]))
    assert digests[0] == digests[1] != digests[2]


def test_built_in_digests_ignore_comments_and_track_dependencies(tmp_path):
    shutil.copytree(
        TESTS.parent / "orec_sim", "orec_sim", ignore=shutil.ignore_patterns("__pycache__")
    )
    script = (
        "import orec_sim; from orec_sim.registry.lookup import resolve_component\n"
        "from orec_sim.utils.introspection.code_digest import compute_code_digest\n"
        f"assert orec_sim.__file__.startswith({str(tmp_path)!r})\n"
        "names = ('mobileNetV2', 'vfh', 'good')\n"
        "print(*(compute_code_digest(resolve_component('features', n).cls) for n in names))"
    )

    def compute_digests():
        return subprocess.check_output([sys.executable, "-B", "-c", script]).split()

    before = compute_digests()
    for file in tmp_path.glob("orec_sim/features/**/*.py"):
        file.write_text(f"# A comment.\n{file.read_text()}")
    assert compute_digests() == before
    normals = tmp_path / "orec_sim/features/descriptors/normals.py"
    normals.write_text(normals.read_text().replace("20_000", "30_000"))
    assert [a == b for a, b in zip(compute_digests(), before, strict=True)] == [True, False, True]


def test_plug_in_paths_are_relative_to_experiment_file(data, tmp_path):
    (tmp_path / "project").mkdir()
    shutil.copy(TESTS / "helpers/plug_ins.py", "project/beside.py")
    (tmp_path / "project/w.pt").touch()
    (tmp_path / "project/a.yaml").write_text(
        f"data: {data}\nagent: [beside.py:Nearest, 'beside:Forgetful']\nfeatures: size+beside:Width"
    )
    flags = ("--workers", 0, "--out", "out", "--orderings")
    subprocess.run(build_command("run", "project/a.yaml", *flags, 1), check=True)
    shutil.copytree("project", "moved")
    output = subprocess.check_output(build_command("run", "moved/a.yaml", *flags, 2), text=True)
    assert output.count("beside.py:Nearest, size+beside.py:Width") == 1
    assert len(list(tmp_path.glob("out/events/beside.py-Nearest_*"))) == 2
    (tmp_path / "project/b.yaml").write_text("features: 'vfh:radius=0.03+resnet18:weights=w.pt'")
    loaded = orec_sim.Experiment.load("project/b.yaml").features
    assert loaded == [f"vfh:radius=0.03+resnet18:weights={tmp_path}/project/w.pt"]
