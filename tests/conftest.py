"""Fixtures and markers for all tests."""

import os
import shutil
import signal
import subprocess
import sys

import pytest
from helpers.data import write_data_set
from helpers.environment import EXTERNAL_DATA, TESTS, skip_or_fail
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
# A shell's background job ignores Ctrl-C, and so would the commands that these tests stop with it.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Ray lowers the priority of its actors, which the other test processes would then starve.
os.environ["RAY_worker_niceness"] = "0"  # noqa: SIM112 (Ray's spelling)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark the tests that use a browser, and those in tests/distributed."""
    for item in items:
        if "browser" in item.fixturenames:
            item.add_marker(pytest.mark.browser)
        if item.path.is_relative_to(TESTS / "distributed"):
            item.add_marker(pytest.mark.ray)


@pytest.fixture(scope="session")
def external_data():
    """Return the directory of real data sets, which are not part of the project."""
    if not EXTERNAL_DATA.is_dir():
        skip_or_fail(f"No external data in {EXTERNAL_DATA}.")
    return EXTERNAL_DATA


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep the tests away from the user's feature cache and Ray cluster."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OREC_SIM_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("RAY_ADDRESS", raising=False)
        yield


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    """Run each test in an empty directory."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def no_report(monkeypatch):
    """Skip drawing the report, which takes most of a small study's time."""
    monkeypatch.setattr("orec_sim.reporting.report.write_report", lambda *_, **__: None)


@pytest.fixture
def blank_plots(monkeypatch):
    """Write the report and its tables, but leave its plots empty."""
    monkeypatch.setattr(
        "orec_sim.reporting.plots.figures.Plot.encode", lambda _, formats: [b""] * len(formats)
    )


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """Return a read-only data set: four categories of 24 views, in three instances each."""
    return write_data_set(tmp_path_factory.mktemp("data"), instances=3)


@pytest.fixture
def cli(capsys, monkeypatch):
    """Return a function that runs the command line in this process."""
    from orec_sim.cli import main

    def run_command(*arguments):
        monkeypatch.setattr(sys, "argv", ["orec-sim", *map(str, arguments)])
        try:
            main()
            exit_code = 0
        except SystemExit as system_exit:
            exit_code = system_exit.code or 0
        stdout, stderr = capsys.readouterr()
        if isinstance(exit_code, str):
            stderr += exit_code
            exit_code = 1
        return subprocess.CompletedProcess(arguments, exit_code, stdout, stderr)

    return run_command


@pytest.fixture(scope="module")
def browser():
    """Return a headless Chromium that can reach only the loopback address."""
    from playwright.sync_api import sync_playwright

    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if not executable:
        skip_or_fail("Chromium is not installed.")
    with sync_playwright() as playwright:
        resolver_rules = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=executable, args=[resolver_rules])
