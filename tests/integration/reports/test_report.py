"""The HTML report, merged studies and the assignment procedure."""

from pathlib import Path

import pytest
from helpers.data import write_data_set
from helpers.studies import get_plug_in_spec, read_event_files

import orec_sim
from orec_sim import OrecError
from orec_sim.utils.io.csv_files import read_table


def test_report_is_self_contained_and_escapes_names(browser, tmp_path):
    data = write_data_set(tmp_path / "data", ["<b>x<b>", "=1+1", "a_b$", "x|y&"])
    orec_sim.run(
        data=data,
        features=["color", "size"],
        threshold=[0.3, 0.8],
        orderings=3,
        workers=0,
        out="out",
    )
    page = browser.new_page()
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "out/report.html").as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [page.url]
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 100)")
    assert not page.locator("b").count()
    text = page.inner_text("body")
    alt_texts = " ".join(page.evaluate("[...document.images].map(image => image.alt)"))
    for expected in (
        "<b>x<b>",
        "±",
        "Paired differences",
        "gca cannot be compared",
        "most confused views",
        "Confusion matrix",
    ):
        assert expected in text
    for expected in (
        "Protocol accuracy",
        "Categories learned",
        "Global accuracy",
        "Stored views",
        "first 200",
        "Categories learned: the best run",
        "Stored views per category: the best run",
        "Accuracy by category",
        "threshold",
    ):
        assert expected in alt_texts


def test_report_shows_winner_runs_and_confusions(browser, cli, data):
    agent_flags = ["--agent", "knn:label=Ours", "--agent", "knn:budget=4"]
    agent_flags += ["--agent", get_plug_in_spec("Raises")]
    common_flags = ["--data", data, "--features", "color", "--features", "size", "--orderings", 4]
    stdout = cli("run", *agent_flags, *common_flags, "--workers", 0, "--out", "out").stdout
    page = browser.new_page(viewport={"width": 400, "height": 800})
    page.goto(Path("out/report.html").resolve().as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") == 400
    best = read_table(Path("out/summary.csv")).groupby(["agent", "features"])["gca"].mean().idxmax()
    winner = {"knn": "Ours, size", "knn:budget=4": "knn, size, chiSquared, k=1, budget=4"}[best[0]]
    assert page.inner_text(".finding").startswith(f"“{winner}” did best")
    assert "8 of 24 runs failed" in page.inner_text("body")
    for link in page.evaluate("[...document.links].map(link => link.getAttribute('href'))"):
        assert page.locator(link).count() if link[0] == "#" else Path("out", link).exists()

    lines = [line.split() for line in stdout.splitlines()]
    for row in read_markdown_rows("out/tables/runs_1.md")[2:]:
        assert row.replace("\\", "").replace("|", " ").split() in lines
    assert page.locator("details.mistakes").count() == 4
    for details in page.locator("details.mistakes").all():
        row_count = details.locator("> .scroll tbody tr").count()
        assert details.locator(".pair img").count() == 2 * row_count
        assert details.locator(".matrix").count() == 1

    table = page.locator("table").first
    for is_descending in (False, True):
        table.get_by_role("button", name="gca").click()
        cells = table.locator("tbody td:nth-child(6)").all_inner_texts()
        assert cells == [*sorted(cells[:4], reverse=is_descending), "", ""]

    assert set(read_difference_column("out", "baseline")) == {winner}
    assert cli("report", "out", "--out", "other", "--baseline", "ours, color").returncode == 0
    assert set(read_difference_column("other", "baseline")) == {"Ours, color"}
    failed_configuration = "plug_ins.py:Raises, size"
    assert (
        cli("report", "out", "--out", "third", "--baseline", failed_configuration).returncode == 0
    )
    assert "fits several" in cli("run", *agent_flags, *common_flags, "--baseline", "ours").stderr


def read_markdown_rows(file):
    return [line for line in Path(file).read_text().splitlines() if line.startswith("|")]


def read_difference_column(directory, column_name):
    lines = read_markdown_rows(Path(directory, "tables/differences.md"))
    header, _, *rows = (line[2:-2].split(" | ") for line in lines)
    return [row[header.index(column_name)] for row in rows]


@pytest.mark.ray
def test_render_prevents_path_traversal_in_names(cli, tmp_path):
    result = cli("render", "--scene", get_plug_in_spec("Climbing"), "--out", "set/inner")
    assert result.returncode == 0
    parents = [file.relative_to(tmp_path).parts[:2] for file in tmp_path.rglob("*.pcd")]
    assert parents == [("set", "inner")]


def test_merged_slices_equal_complete_study(cli, data, tmp_path):
    for out, orderings, seed in (
        ("a", "0:2", 0),
        ("b", "1:4", 0),
        ("whole", 4, 0),
        ("other", 2, 1),
    ):
        orec_sim.run(data=data, features="size", orderings=orderings, seed=seed, workers=0, out=out)
    assert read_event_files("a") | read_event_files("b") == read_event_files("whole")
    assert cli("report", "a", "b", "--out", "merged").returncode == 0
    merged_table = (tmp_path / "merged/tables/summary.tex").read_text()
    assert merged_table == (tmp_path / "whole/tables/summary.tex").read_text()
    assert (tmp_path / "merged/plots/global_accuracy.pdf").read_bytes().startswith(b"%PDF")

    orec_sim.compare(["whole", "other"], "two")
    run_counts = read_table(tmp_path / "two/summary.csv")["study"].value_counts()
    assert run_counts.to_dict() == {"whole": 4, "other": 2}
    assert "not empty" in cli("report", "a", "--out", "whole").stderr
    with pytest.raises(OrecError, match="not a results directory"):
        orec_sim.compare([data], "three")


@pytest.mark.network
def test_assignment_selects_best_of_each_feature_kind_and_resumes(cli, data, tmp_path):
    crossval_data = write_data_set(tmp_path / "small", views=4)
    arguments = (
        *("run", "assignment", "--crossval-data", crossval_data, "--data", data),
        *("--orderings", 2, "--workers", 0, "--out", "out"),
        *("--features", "color", "--features", "size", "--features", "mobileNetV2:views=xy"),
        *("-k", 1, "--distance", "cosine", "--distance", "chi2"),
    )
    result = cli(*arguments)
    assert result.returncode == 0
    assert result.stderr.startswith("Ahead: 6 configurations to cross-validate on 16 views")
    ranking = read_table(tmp_path / "out/crossval/summary.csv")
    for kind, is_deep in (("hand-crafted", False), ("deep", True)):
        best = ranking[ranking["features"].str.startswith("mobile") == is_deep].iloc[0]
        runs = read_table(tmp_path / f"out/{kind}/summary.csv")
        assert (
            runs[["features", "distance"]].values.tolist()
            == [best[["features", "distance"]].tolist()] * 2
        )
        threshold_runs = read_table(tmp_path / f"out/{kind}-thresholds/summary.csv")
        assert threshold_runs["threshold"].tolist() == [0.7, 0.8, 0.9]
    assert {"best_runs", "threshold", "confusion"} <= {
        file.stem for file in tmp_path.glob("out/plots/*.pdf")
    }

    modification_times = {file: file.stat().st_mtime_ns for file in tmp_path.glob("out/*/events/*")}
    assert cli(*arguments).stdout == result.stdout
    assert modification_times == {file: file.stat().st_mtime_ns for file in modification_times}
