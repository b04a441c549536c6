"""Watching a study: the live report, the callback, TensorBoard, scalars and logs."""

import copy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers.studies import read_event_files
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import orec_sim
from orec_sim import OrecError

AGENT = f"{Path(__file__).with_name('talkative.py')}:Talkative"
SCALAR = "=<b>loss</b>"


@pytest.fixture
def settings(data, blank_plots):
    return {"data": data, "agent": AGENT, "orderings": 2, "workers": 0, "out": "out", "quiet": True}


@pytest.fixture
def updates_at_each_event(monkeypatch):
    monkeypatch.setattr("orec_sim.studies.open_ended.run._FLUSH_INTERVAL_SECONDS", 0)
    monkeypatch.setattr("orec_sim.studies.monitoring.monitor._INTERVAL_SECONDS", 0)
    monkeypatch.setattr("orec_sim.studies.monitoring.monitor._MAX_LOAD", np.inf)


def count_taught_views(events):
    return events["action"].isin(["teach", "correct"]).sum()


@pytest.mark.usefixtures("updates_at_each_event")
def test_callback_gets_growing_curves_that_end_at_the_stored_measures(settings):
    states = []
    results = orec_sim.run(
        **settings,
        teacher="simulated:quiz_every=2",
        callback=lambda progress: states.append(copy.deepcopy(progress)),
    )
    assert [state.finished_count for state in states] == sorted(s.finished_count for s in states)
    assert (states[-1].finished_count, states[-1].run_count) == (2, 2)
    assert states[-1].remaining_seconds == 0
    assert any(state.remaining_seconds for state in states if not state.finished_count)
    for row in results.summary.itertuples():
        *unfinished, last = (run for state in states for run in state.runs if run.name == row.run)
        assert len(unfinished) > 10
        assert all(run.measures is None for run in unfinished)
        assert last.measures["qci"] == row.qci == len(last.curves["gca"].values)
        assert last.curves["gca"].values[-1] == pytest.approx(row.gca)
        assert last.curves["quiz_accuracy"].values[-1] == pytest.approx(row.quiz)
        assert last.curves["categories"].values == [1, 2, 3, 4]
        questions = results.events(row.run).query("action == 'ask'")
        assert last.curves["accuracy"].steps == list(questions["step"])
        assert last.curves["accuracy"].values == list(questions["accuracy"])
        for name, curve in unfinished[len(unfinished) // 2].curves.items():
            assert curve.values == last.curves[name].values[: len(curve.values)]


@pytest.mark.usefixtures("updates_at_each_event")
def test_report_shows_unfinished_runs_and_is_replaced_at_the_end(settings, browser):
    pages = []
    errors = []

    def copy_page(progress):
        if not progress.finished_count and Path("out/report.html").exists():
            pages.append(Path("out/report.html").read_text())
            if len(pages) == 10:
                assert "teach" in next(Path("out/running").iterdir()).read_text()
                with pytest.raises(OrecError) as error:
                    orec_sim.compare(["out"], "early")
                errors.append(str(error.value))

    orec_sim.run(**settings, callback=copy_page)
    assert "Its report.html shows the runs in progress" in errors[0]
    page = browser.new_page()
    page.set_content(pages[-1])
    assert "0 of 2 runs have ended" in page.inner_text(".finding")
    assert " left." in page.inner_text(".finding")
    assert page.locator("h4").all_inner_texts()[-1] == f"agent/{SCALAR}"
    assert page.locator("svg path[fill=none]").count() == 4
    assert 'http-equiv="refresh"' not in Path("out/report.html").read_text()
    assert not Path("out/running").exists()


@pytest.mark.usefixtures("updates_at_each_event")
def test_exception_in_callback_stops_the_study_which_then_resumes(settings):
    def stop_in_second_run(progress):
        print("in the callback")
        if progress.finished_count and any(run.measures is None for run in progress.runs):
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        orec_sim.run(**settings, callback=stop_in_second_run)
    assert "was stopped" in Path("out/report.html").read_text()
    assert all("callback" not in log.read_text() for log in Path("out/logs").iterdir())
    counts = []
    orec_sim.run(**settings, callback=lambda progress: counts.append(progress.run_count))
    orec_sim.run(**settings | {"out": "whole"})
    assert set(counts) == {1}
    assert read_event_files("out") == read_event_files("whole")
    for file in Path("whole/scalars").iterdir():
        assert file.read_bytes() == Path("out/scalars", file.name).read_bytes()


@pytest.mark.usefixtures("updates_at_each_event")
def test_tensorboard_reads_each_point_of_a_sweep_once(settings):
    states = []
    results = orec_sim.run(
        **settings | {"orderings": 1}, seed=[1, 2], tensorboard="boards", callback=states.append
    )
    assert {state.run_count for state in states} == {2}
    for row in results.summary.itertuples():
        board = EventAccumulator(f"boards/{row.run}", size_guidance={"scalars": 0}).Reload()
        events = results.events(row.run)
        questions = events.query("action == 'ask'")
        assert [point.step for point in board.Scalars("gca")] == list(questions["step"])
        assert board.Scalars("summary/gca")[0].value == pytest.approx(row.gca)
        losses = [point.value for point in board.Scalars(f"agent/{SCALAR}")]
        assert losses == pytest.approx(1 / np.arange(1, count_taught_views(events) + 1))


@pytest.mark.parametrize("changes", [{}, {"robots": 2, "sharing": "none"}], ids=str)
def test_each_run_has_its_own_log_and_scalars(settings, changes):
    results = orec_sim.run(**settings, **changes)
    for run in results.summary["run"]:
        taught_count = count_taught_views(results.events(run))
        scalars = results.scalars(run)
        assert set(scalars["scalar"]) == {SCALAR}
        assert list(scalars["step"]) == list(range(1, taught_count + 1))
        log = Path("out/logs", f"{run}.log").read_text().partition("Repeating")[0]
        assert (log.count("created\n"), log.count("same line\n")) == (1, taught_count)
    assert f",{SCALAR}" not in "," + next(Path("out/scalars").iterdir()).read_text().split()[1]
    [axes] = results.figures["scalars"].axes
    assert (axes.get_title("left"), len(axes.lines)) == (SCALAR, len(results.summary))


def test_log_of_a_failed_run_has_its_output_and_its_traceback(settings):
    ended_runs = []
    results = orec_sim.crossval(
        **{key: settings[key] for key in ("data", "workers", "out")},
        agent=f"{AGENT}:fails_at=3",
        callback=lambda progress: ended_runs.extend(progress.runs),
    )
    log = Path("out/logs", f"{results.failures['run'].item()}.log").read_text()
    assert log.count("same line\n") == 3
    assert log.endswith("RuntimeError: diverged\n")
    assert [run.measures for run in ended_runs] == [{"error": "RuntimeError: diverged"}]


def test_logs_of_a_failed_fleet_do_not_say_that_it_ended(data):
    agent = f"{AGENT}:fails_at=3"
    orec_sim.run(data=data, agent=agent, robots=2, orderings=1, workers=0, out="out")
    logs = [log.read_text() for log in Path("out/logs").iterdir()]
    assert logs
    assert all("Aborted after" in log and "Ended after" not in log for log in logs)


@pytest.mark.ray
def test_output_on_ray_is_whole_plain_and_named_after_its_run(data):
    # Ray forwards output in the background, so the callback keeps it alive after the last run.
    script = (
        "import sys, time, orec_sim\n"
        "orec_sim.run(data=sys.argv[1], agent=sys.argv[2], orderings=2, workers=2, out='out', "
        "callback=lambda progress: time.sleep(4 * (progress.finished_count == 2)))"
    )
    command = [sys.executable, "-c", script, data, AGENT]
    output = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "\x1b" not in output.stdout + output.stderr
    assert "NoneType" not in output.stdout + output.stderr
    for log in Path("out/logs").iterdir():
        line_count = log.read_text().count("same line\n")
        assert output.stdout.splitlines().count(f"[{log.stem}] same line") == line_count >= 12


@pytest.mark.parametrize(
    "arguments", [("", 1), ("a\nb", 1), (3, 1), ("a", None), ("a", np.ones(2)), ("a", 1, 0.5)]
)
def test_invalid_scalar_is_refused(arguments):
    with pytest.raises(OrecError, match="record_scalar"):
        orec_sim.record_scalar(*arguments)
