"""A small study shares its work with a fork, and gets the results of a single process."""

import subprocess
import sys
from pathlib import Path

from helpers.studies import read_event_files

from orec_sim.utils.io.yaml_files import read_yaml

# A new interpreter can always fork, whatever other tests have imported.
SCRIPT = """
import os, sys, orec_sim
from orec_sim.runtime import factory, local_executor, process_pair
from orec_sim.studies.skeleton import ReportedStudy
from orec_sim.workers.feature_worker import FeatureWorker
from orec_sim.workers.job_runner import JobRunner

process_pair._MIN_VIEW_COUNT = local_executor._MIN_PAIRED_JOB_SECONDS = 0
local_executor.AdaptiveExecutor._is_ray_faster = lambda *_, **__: False
factory._count_max_workers = lambda _: 2
process_pair.can_fork = lambda: True
ReportedStudy.has_report = False
driver_pid = os.getpid()

def log_calls_in_fork(cls, name):
    method = getattr(cls, name)
    def call(*arguments, **options):
        if os.getpid() != driver_pid:
            with open(f"{study}.log", "a") as log:
                print(name, file=log)
            if study == "killed":
                os._exit(1)
        return method(*arguments, **options)
    setattr(cls, name, call)

log_calls_in_fork(FeatureWorker, "_describe_clouds")
log_calls_in_fork(JobRunner, "run_job")
settings = dict(data=sys.argv[1], agent="knn", features="size", orderings=6, quiet=True)
for study, cache, workers in [
    ("single", "first", 0), ("cold", "second", None), ("cached", "second", None),
    ("killed", "third", None), ("large", "second", None),
]:
    factory._MIN_LARGE_VIEWS = 0 if study == "large" else 10**9
    assert orec_sim.run(**settings, out=study, cache=cache, workers=workers).failures.empty

class RayStarted(Exception):
    pass

def start_ray(*_):
    raise RayStarted

factory._start_ray_executor = start_ray
study = "large-cold"
try:
    orec_sim.run(**settings, out=study, cache="fourth")
    sys.exit("a large study with an empty cache did not move to Ray")
except RayStarted:
    pass
"""


def test_fork_shares_views_and_jobs_without_changing_results(data):
    subprocess.run([sys.executable, "-c", SCRIPT, data], check=True)
    assert "_describe_clouds" in Path("cold.log").read_text().split()
    assert set(Path("cached.log").read_text().split()) == {"run_job"}
    assert Path("large.log").read_text().split() == ["run_job"] * 3
    assert len(Path("killed.log").read_text().split()) == 1
    description_count = read_yaml(Path("single/work.yaml"))["descriptions"]
    for study in ("cold", "cached", "killed", "large"):
        assert read_event_files(Path(study)) == read_event_files(Path("single"))
    assert read_yaml(Path("cold/work.yaml"))["descriptions"] == description_count
    assert "descriptions" not in read_yaml(Path("cached/work.yaml"))
