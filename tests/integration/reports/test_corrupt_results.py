"""Edited or truncated results give the original tables, or an error that names the file."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from helpers.data import make_cloud, write_data_set
from helpers.studies import get_plug_in_spec, read_event_files

import orec_sim
from orec_sim import OrecError
from orec_sim.clouds.io.pcd import format_pcd

SETTINGS = {"features": ["size", "color"], "workers": 0}


@pytest.fixture(autouse=True)
def skip_plots(monkeypatch, blank_plots):
    monkeypatch.setattr("orec_sim.studies.open_ended.section.plot_protocol", lambda *_: None)
    monkeypatch.setattr("orec_sim.studies.open_ended.section.plot_comparison", lambda *_: None)
    monkeypatch.setattr("orec_sim.studies.crossval.section.plot_confusion", lambda *_: None)


@pytest.fixture(scope="module")
def stored_studies(data, tmp_path_factory):
    root = tmp_path_factory.mktemp("studies")
    orec_sim.run(data=data, **SETTINGS, orderings=2, out=root / "run")
    orec_sim.crossval(data=data, **SETTINGS, out=root / "crossval")
    return root


def make_line_edit(edit):
    return lambda text: "".join(edit(text.splitlines(keepends=True)))


def convert_to_semicolon_csv(text):
    return re.sub(r"(?<=;\d)\.(?=\d)", ",", text.replace(",", ";"))


LOSSLESS_EDITS = {
    "semicolons": convert_to_semicolon_csv,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n") + ",,,\r\n\r\n",
    "sorted": make_line_edit(lambda rows: [rows[0], *sorted(rows[1:])]),
}
CORRUPTIONS = {
    "cut in a row": lambda text: text[: len(text) * 2 // 3].rstrip("\n,"),
    "cut after a row": make_line_edit(lambda rows: rows[: len(rows) // 2]),
    "empty": lambda text: "",
    "no header": make_line_edit(lambda rows: rows[1:]),
    "utf-16": lambda text: text.encode("utf-16").decode("latin-1"),
    "deleted": None,
}
FILES = [
    *(("run", file_pattern) for file_pattern in ("summary.csv", "events/*", "categories/*")),
    *(("crossval", file_pattern) for file_pattern in ("summary.csv", "confusion/*")),
]


def copy_and_edit(stored_studies, study, file_pattern, edit):
    """Copy a study and apply `change` to the text of one file. None deletes the file."""
    directory = Path(shutil.copytree(stored_studies / study, "copy"))
    file = min(directory.glob(file_pattern))
    if edit is None:
        file.unlink()
    else:
        file.write_text(edit(file.read_text()), newline="")
    return directory, file


def read_table_rows(directory):
    """Return the sorted rows of the Markdown tables, without timing columns."""
    text = "".join(file.read_text() for file in sorted(directory.glob("tables/*.md")))
    is_crossval = "describe" in text
    return sorted("|".join(row.split("|")[:5]) if is_crossval else row for row in text.splitlines())


@pytest.mark.parametrize(("study", "file_pattern"), FILES)
@pytest.mark.parametrize("edit", LOSSLESS_EDITS)
def test_spreadsheet_reformatting_preserves_tables(stored_studies, study, file_pattern, edit):
    if (edit, file_pattern) == ("sorted", "summary.csv"):
        edit = "windows"  # The row order of summary.csv determines the baseline.
    directory, _ = copy_and_edit(stored_studies, study, file_pattern, LOSSLESS_EDITS[edit])
    assert read_table_rows(orec_sim.compare([directory], "out").parent) == read_table_rows(
        stored_studies / study
    )


@pytest.mark.parametrize(("study", "file_pattern"), FILES)
@pytest.mark.parametrize("edit", CORRUPTIONS)
def test_corrupt_file_is_named_and_suggested_command_repairs_it(
    cli, stored_studies, study, file_pattern, edit
):
    directory, file = copy_and_edit(stored_studies, study, file_pattern, CORRUPTIONS[edit])
    result = cli("report", directory, "--out", "out")
    assert result.returncode == 1
    assert str(file) in result.stderr
    file.unlink(missing_ok=True)
    repair_command = shlex.split(result.stderr.rpartition("orec-sim ")[2])
    assert cli(*repair_command, "--workers", 0).returncode == 0
    assert read_table_rows(orec_sim.compare([directory], "out").parent) == read_table_rows(
        stored_studies / study
    )


@pytest.mark.parametrize("file_pattern", ["experiment.yaml", "work.yaml"])
@pytest.mark.parametrize("edit", ["cut in a row", "empty", "utf-16"])
def test_corrupt_record_is_named_and_corrupt_work_file_is_ignored(
    cli, stored_studies, file_pattern, edit
):
    directory, file = copy_and_edit(stored_studies, "run", file_pattern, CORRUPTIONS[edit])
    result = cli("report", directory, "--out", "out")
    assert result.returncode == 0 if file_pattern == "work.yaml" else str(file) in result.stderr


def test_user_added_row_is_ignored_and_backed_up_on_resume(stored_studies, data):
    directory, _ = copy_and_edit(
        stored_studies, "run", "summary.csv", lambda text: text + "mean,,,,,,,=AVERAGE(H2:H5)\n"
    )
    assert read_table_rows(orec_sim.compare([directory], "out").parent) == read_table_rows(
        stored_studies / "run"
    )
    results = orec_sim.run(data=data, **SETTINGS, orderings=3, out=directory)
    assert len(results.summary) == 6
    assert "AVERAGE" in (directory / "summary.kept-1.csv").read_text()


def test_uppercase_header_preserves_tables(stored_studies, data):
    uppercase_header = make_line_edit(lambda rows: [rows[0].upper(), *rows[1:]])
    directory, _ = copy_and_edit(stored_studies, "run", "summary.csv", uppercase_header)
    assert read_table_rows(orec_sim.compare([directory], "out").parent) == read_table_rows(
        stored_studies / "run"
    )
    orec_sim.run(data=data, **SETTINGS, orderings=2, out=directory)
    assert (directory / "summary.csv").read_text() == (
        stored_studies / "run/summary.csv"
    ).read_text()


def test_resume_rejects_changed_seed_when_summary_is_missing(stored_studies, data):
    directory, _ = copy_and_edit(stored_studies, "run", "summary.csv", None)
    with pytest.raises(OrecError, match="its seed is 0, not 1"):
        orec_sim.run(data=data, **SETTINGS, orderings=2, seed=1, out=directory)
    assert read_event_files(directory) == read_event_files(stored_studies / "run")


@pytest.mark.parametrize("file_name", ["summary.csv", "report.html"])
def test_user_file_next_to_copied_record_is_not_overwritten(
    stored_studies, data, tmp_path, file_name
):
    (tmp_path / "mine").mkdir()
    shutil.copy(stored_studies / "run/experiment.yaml", "mine")
    (tmp_path / "mine" / file_name).write_text("my,own\n1,2\n")
    with pytest.raises(OrecError):
        orec_sim.run("mine", out="mine", workers=0)
    assert (tmp_path / "mine" / file_name).read_text() == "my,own\n1,2\n"


@pytest.mark.parametrize("run_study", [orec_sim.run, orec_sim.crossval])
def test_resume_rejects_data_edited_without_size_change(tmp_path, run_study):
    data = write_data_set(tmp_path / "data", views=4)
    run_study(data=data, features="size", workers=0, out="a")
    for seed, file in enumerate(sorted(data.glob("*/1.pcd")), 100):
        file.write_bytes(format_pcd(make_cloud(seed=seed)))
    with pytest.raises(OrecError, match=r"its data was different, in the view \w+/1.pcd"):
        run_study(data=data, features=["size", "good"], workers=0, out="a")
    run_study(data=data, features="size", workers=0, out="b")
    merged_summary = orec_sim.compare(["a", "b"], "both").with_name("summary.csv").read_text()
    run_count = len((tmp_path / "a/summary.csv").read_text().splitlines()) - 1
    assert len(merged_summary.splitlines()) == 1 + 2 * run_count


def test_resume_allows_replacing_failed_configuration(data):
    settings = {"data": data, "orderings": 1, "workers": 0, "out": "out"}
    orec_sim.run(**settings, agent=[get_plug_in_spec("Nearest"), get_plug_in_spec("Raises")])
    assert orec_sim.run(**settings, agent=[get_plug_in_spec("Nearest"), "knn"]).failures.empty
