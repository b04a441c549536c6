"""Scaling with the numbers of runs, workers and views, and throughput limits of shared actors."""

import pickle
import subprocess
import sys
import time
from unittest import mock

import numpy as np
import psutil

import orec_sim
from benchmarks.common import (
    build_command,
    create_temp_directory,
    format_speedup,
    profile_command,
    time_call,
)
from orec_sim import Cloud
from orec_sim.clouds.io.pcd import format_pcd
from orec_sim.metrics.accumulators import MetricAccumulator
from orec_sim.results.events import read_events
from orec_sim.runtime.ray import executor
from orec_sim.runtime.ray.embedded import start_embedded_ray
from orec_sim.runtime.ray.remote import ActorProxy
from orec_sim.settings.experiment import CROSSVAL_SETTINGS
from orec_sim.studies.all_views import describe_all_views
from orec_sim.studies.open_ended.run import Run
from orec_sim.studies.open_ended.study import OpenEndedStudy
from orec_sim.studies.planning.plan import Plan
from orec_sim.studies.skeleton import Study
from orec_sim.utils.io.yaml_files import read_yaml
from orec_sim.workers.collector import Collector
from orec_sim.workers.run_files import RunFileWriter


def measure_run_scaling():
    """Measure the time and peak memory of 100 and of 1,000 runs on cached features."""
    yield "Runs", "Seconds", "Seconds per run", "Peak memory of all processes, MiB"
    study_flags = ("--features", "good", "--views", 80, "--cache", create_temp_directory())
    profile_command("crossval", *study_flags, "--out", create_temp_directory())  # fills the cache
    for count in (100, 1000):
        elapsed, peak_mib = profile_command(
            "run", *study_flags, "--orderings", count, "--out", create_temp_directory()
        )
        yield count, f"{elapsed:.0f}", f"{elapsed / count:.3f}", peak_mib


def measure_worker_scaling():
    """Measure how many views per second one and two workers render and describe."""
    yield "Workers", "Views per second", "Ratio"
    rates = []
    for count in (1, 2):
        plan = Plan(
            orec_sim.Experiment(views=60, workers=count, cache=create_temp_directory()),
            CROSSVAL_SETTINGS,
        )
        with plan.open_executor(100) as runtime:
            # Describe one view per category first, to exclude start-up from the timing.
            describe_all_views(
                Plan(orec_sim.Experiment(views=1), CROSSVAL_SETTINGS), runtime, quiet=True
            )
            rates.append(
                51 * 59 / time_call(lambda p=plan, r=runtime: describe_all_views(p, r, quiet=True))
            )
        yield count, f"{rates[-1]:.0f}", format_speedup(rates[0], rates[-1])


def measure_large_dataset():
    """Measure the time to the first finished run on a data set of 250,000 views."""
    yield "Views", "Seconds to the first finished run", "Views read"
    data = create_temp_directory()
    output_directory = create_temp_directory()
    rng = np.random.default_rng(0)
    for category in range(51):
        for instance in range(6):
            directory = data / f"c{category}" / f"c{category}_{instance}"
            directory.mkdir(parents=True)
            for view in range(817):  # random points, because duplicate files are counted once
                (directory / f"{view}.pcd").write_bytes(
                    format_pcd(Cloud(rng.random((150, 3)) / 10))
                )
    start = time.perf_counter()
    flags = ("--data", data, "--features", "good", "--orderings", 1)
    arguments = build_command(
        "run", *flags, "--cache", create_temp_directory(), "--out", output_directory
    )
    with subprocess.Popen(
        arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        while process.poll() is None and not (output_directory / "events").exists():
            time.sleep(0.02)
        elapsed = time.perf_counter() - start
    yield f"{51 * 6 * 817:,}", f"{elapsed:.1f}", read_yaml(output_directory / "work.yaml")["views"]


class _ReplayedRun(Run):
    """A run that is executed once per job runner, which then returns copies of its result."""

    def execute(self, runner):
        runner.persistent_state = runner.persistent_state or super().execute(runner)
        # Without a copy, pickling a batch would serialize the result only once.
        return pickle.loads(pickle.dumps(runner.persistent_state))


def _measure_driver_cpu(settings, batch_size):
    """Return the driver's CPU seconds per run when results arrive in batches of `batch_size`."""
    import ray

    ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])
    cpu_times = []
    original_execute = Study._record_runs
    next_batch = executor._pop_batch
    count = 20_000

    def execute_timed(*arguments):
        start = time.process_time()
        histories = original_execute(*arguments)
        cpu_times.append(time.process_time() - start)
        return histories

    with (
        mock.patch.object(Study, "_record_runs", execute_timed),
        mock.patch.object(
            executor, "_pop_batch", lambda queue, _, b: next_batch(queue, batch_size, b)
        ),
        mock.patch("orec_sim.studies.open_ended.study.Run", _ReplayedRun),
        mock.patch.object(OpenEndedStudy, "load_best_answers", return_value=[]),
        mock.patch.object(OpenEndedStudy, "has_report", False),
        mock.patch.object(executor, "_MAX_MESSAGES_PER_SECOND", 1),
    ):
        orec_sim.run(**settings, orderings=count, workers=1, out=create_temp_directory())
    return cpu_times[0] / count


def _measure_actor_cpu(results):
    """Return the CPU seconds that a run from `results` costs a collector and a writer."""
    import ray

    metrics = MetricAccumulator(read_events(next((results / "events").iterdir())))
    tables = (next((results / name).iterdir()) for name in ("events", "categories", "memories"))
    files = {f"{file.parent.name}/{{}}{file.suffix}": file.read_bytes() for file in tables}
    with start_embedded_ray(2):
        node = ray.get_runtime_context().get_node_id()
        collector = ActorProxy(Collector, node=node)
        writer = ActorProxy(RunFileWriter, create_temp_directory(), node=node)
        processes = [psutil.Process(actor.get_location()[1]) for actor in (collector, writer)]
        for run in range(-5, 200):  # negative indices are warm-up
            if run == 0:
                before = [sum(process.cpu_times()[:2]) for process in processes]
            collector.record_metrics(str(run), 1, metrics)
            collector.remove_run(str(run))
            writer.write(str(run), {name.format(run): data for name, data in files.items()})
        after = [sum(process.cpu_times()[:2]) for process in processes]
    return [(end - start) / 200 for start, end in zip(before, after, strict=True)]


def measure_throughput_limits():
    """Compare each shared component's CPU time per run with the duration of that run."""
    yield "Agent", "A run, ms", "Part", "Its cost per run, ms", "Cores that one can serve"
    for agent, features in (("knn", "good"), ("default", [])):
        settings = {
            "features": features,
            "views": 80,
            "cache": create_temp_directory(),
            "quiet": True,
        }
        for _ in range(2):  # the second time, features are cached
            results = orec_sim.run(**settings, orderings=4, workers=0, out=create_temp_directory())
        run_seconds = results.summary["seconds"].min()
        driver = _measure_driver_cpu(
            settings, batch_size=1000 / executor._MAX_MESSAGES_PER_SECOND / run_seconds
        )
        costs = zip(
            ("driver", "collector", "writer"),
            (driver, *_measure_actor_cpu(results.folder)),
            strict=True,
        )
        for component, elapsed in costs:
            core_count = run_seconds / elapsed
            yield (
                agent,
                f"{1000 * run_seconds:.0f}",
                component,
                f"{1000 * elapsed:.2f}",
                f"{core_count:,.0f}",
            )


TABLES = {
    "runs": measure_run_scaling,
    "workers": measure_worker_scaling,
    "large_data": measure_large_dataset,
    "ceilings": measure_throughput_limits,
}
