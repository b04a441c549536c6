"""Automatic choice between the local process and Ray, and the resource limits of workers."""

import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
from helpers.data import make_cloud
from helpers.studies import read_event_files
from hypothesis import given
from hypothesis import strategies as st

import orec_sim
from orec_sim.contracts import ViewKey
from orec_sim.features import extractor
from orec_sim.runtime import local_executor
from orec_sim.utils import machine
from orec_sim.utils.io import packing
from orec_sim.utils.io.files import compute_tree_stamp
from orec_sim.utils.io.yaml_files import read_yaml

pytestmark = pytest.mark.usefixtures("no_report")


def test_migration_to_ray_during_study_gives_identical_events(data, monkeypatch):
    settings = {"data": data, "features": "size", "orderings": 6}
    local_results = orec_sim.run(**settings, cache="first")
    assert "nodes" not in read_yaml(local_results.folder / "work.yaml")
    call_indices = iter(range(1000))
    monkeypatch.setattr(local_executor, "RAY_STARTUP_SECONDS", 0)
    monkeypatch.setattr(
        local_executor.AdaptiveExecutor, "_is_ray_faster", lambda *_, **__: next(call_indices) > 1
    )
    migrated_results = orec_sim.run(**settings, cache="second")
    assert read_yaml(migrated_results.folder / "work.yaml")["nodes"] == 1
    assert read_event_files(migrated_results.folder) == read_event_files(local_results.folder)


def test_fleet_started_locally_does_not_migrate(data, monkeypatch):
    monkeypatch.setattr(local_executor, "RAY_STARTUP_SECONDS", 0)
    monkeypatch.setattr(local_executor.AdaptiveExecutor, "_is_ray_faster", lambda *_, **__: True)
    monkeypatch.setattr("orec_sim.studies.skeleton.save_report_images", lambda *_: None)
    results = orec_sim.run(data=data, features="size", robots=2, latency=2, orderings=1)
    assert results.failures.empty
    assert "nodes" not in read_yaml(results.folder / "work.yaml")


class TimedJob:
    """A job that advances a fake clock by its duration."""

    now = 0.0

    def __init__(self, seconds):
        self.seconds = seconds

    def execute(self, runner):
        TimedJob.now += self.seconds
        return "local"


class FakeRayExecutor:
    def run_jobs(self, jobs, tick):
        return ((index, "on Ray") for index in range(len(jobs)))


@pytest.mark.parametrize(
    ("seconds", "workers", "local_count"),
    [
        ([1] * 10, 2, 10),
        ([30] + [0.1] * 20, 64, 21),
        ([1] * 100, 2, 2),
        ([1] * 100, 1, 100),
        ([1] * 14, 64, 2),
    ],
)
def test_ray_starts_only_when_job_durations_predict_speedup(
    data, monkeypatch, seconds, workers, local_count
):
    from orec_sim.runtime.executor import Workload
    from orec_sim.studies.planning.sources import open_scene
    from orec_sim.workers.feature_worker import FeatureRequirements

    workload = Workload(
        open_scene(orec_sim.Experiment(data=data), True), FeatureRequirements(), [], 1, True
    )
    runtime = local_executor.AdaptiveExecutor(workload, None, workers, FakeRayExecutor)
    monkeypatch.setattr(local_executor.time, "perf_counter", lambda: TimedJob.now)
    outcomes = dict(runtime.run_jobs(list(map(TimedJob, seconds)), lambda: None))
    expected = ["local"] * local_count + ["on Ray"] * (len(seconds) - local_count)
    assert [outcomes[index] for index in range(len(seconds))] == expected


def test_removing_worker_reassigns_only_its_views():
    from orec_sim.runtime.ray.feature_pool import SharedPool

    workers = [mock.Mock(number=n) for n in range(8)]
    keys = [ViewKey("mug", n) for n in range(4000)]
    before = SharedPool(workers)._partition_keys(keys)
    after = SharedPool(workers[1:])._partition_keys(keys)
    assert all(400 < len(assigned_keys) < 600 for assigned_keys in before.values())
    assert all(set(before[owner]) < set(assigned_keys) for owner, assigned_keys in after.items())


@pytest.mark.parametrize("is_pool_fixed", [False, True])
def test_all_views_of_one_object_have_one_owner(is_pool_fixed):
    from orec_sim.runtime.ray.feature_pool import ObjectRouting, SharedPool
    from orec_sim.studies.planning.sources import open_scene

    index = open_scene(orec_sim.Experiment(views=20), True).index
    pool = SharedPool([mock.Mock(number=n) for n in range(6)], ObjectRouting(index, is_pool_fixed))
    object_counts = [
        len({index.get_view_info(key).instance for key in keys})
        for keys in pool._partition_keys(index.keys()).values()
    ]
    assert sum(object_counts) == 10 * len(index.contents)
    assert max(object_counts) - min(object_counts) <= (1 if is_pool_fixed else 50)


def test_concurrent_requests_are_served_on_one_thread(monkeypatch):
    from orec_sim.runtime.ray import feature_pool

    worker = mock.Mock(fetch=lambda keys, _: [(key, threading.get_ident()) for key in keys])
    monkeypatch.setattr(feature_pool, "FeatureWorker", lambda: worker)
    actor = feature_pool.BatchingFeatureWorker()
    with ThreadPoolExecutor(8) as threads:
        replies = list(threads.map(lambda key: actor.fetch([key, key + 1], ["size"]), range(50)))
    assert [[key for key, _ in reply] for reply in replies] == [[n, n + 1] for n in range(50)]
    assert len({thread_id for reply in replies for _, thread_id in reply}) == 1


def test_prefetched_views_do_not_depend_on_views_in_memory(data):
    from orec_sim.studies.open_ended.ordering import Ordering, SamplingConfig
    from orec_sim.studies.planning.sources import open_scene

    def list_requested_keys(is_all_in_memory):
        requested = []
        observations = mock.MagicMock(fetch=requested.extend)
        observations.__contains__.side_effect = lambda key: is_all_in_memory or key in requested
        ordering = Ordering(
            open_scene(orec_sim.Experiment(data=data), True).index,
            observations,
            SamplingConfig(seed=0, split="view", skip_bad=False, robot_count=None),
            ordering_number=0,
            robot_index=None,
            batch_size=0,
            shares_category_order=False,
        )
        for category in ordering.categories * 3:
            ordering.draw(category)
        return requested

    assert list_requested_keys(True) == list_requested_keys(False) != []


def test_robot_fetches_short_lesson_in_one_request_without_unused_views():
    from orec_sim.studies.open_ended.ordering import Ordering, SamplingConfig
    from orec_sim.teachers.simulated import SimulatedTeacher

    contents = dict.fromkeys("abcde", range(40))
    index = mock.Mock(contents=contents, list_teachable_categories=lambda _: list(contents))
    observations = mock.MagicMock()
    observations.__contains__.return_value = True
    ordering = Ordering(
        index,
        observations,
        SamplingConfig(seed=0, split="view", skip_bad=False, robot_count=2),
        ordering_number=0,
        robot_index=1,
        batch_size=0,
        shares_category_order=False,
    )
    teacher = SimulatedTeacher()
    used_keys = set()
    for action in teacher.actions(ordering):
        used_keys.add(action.view)
        if action.kind == "ask":
            teacher.grade(action.view, orec_sim.Answer(action.view.category, 1.0))
    [request] = observations.fetch.call_args_list
    assert set(request.args[0]) == used_keys


def test_stamp_distinguishes_directory_from_its_copy(tmp_path):
    (tmp_path / "data/mug").mkdir(parents=True)
    (tmp_path / "data/mug/1.pcd").write_text("points")
    (tmp_path / "data/loop").symlink_to(tmp_path / "data")
    before = compute_tree_stamp([tmp_path / "data"])
    assert before == compute_tree_stamp([tmp_path / "data"])
    time.sleep(0.02)  # exceeds the resolution of file timestamps
    (tmp_path / "data").rename(tmp_path / "original")
    assert compute_tree_stamp([tmp_path / "data"]) is None
    shutil.copytree(tmp_path / "original", tmp_path / "data", symlinks=True)
    assert compute_tree_stamp([tmp_path / "data"]) not in (before, None)


def test_smallest_nested_cgroup_limit_applies(tmp_path, monkeypatch):
    (tmp_path / "slice/job/step").mkdir(parents=True)
    (tmp_path / "slice/job/step/memory.max").write_text("max\n")
    (tmp_path / "slice/job/memory.max").write_text(f"{4 << 30}\n")
    (tmp_path / "cgroup").write_text("0::/slice/job/step\n")
    monkeypatch.setattr(machine, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(machine, "_PROCESS_CGROUP_FILE", tmp_path / "cgroup")
    monkeypatch.setattr(machine, "count_usable_cores", lambda: 64)
    assert machine.get_usable_ram_bytes() == 4 << 30
    assert (
        machine.compute_default_worker_count(),
        machine.compute_default_worker_count(1 << 30),
    ) == (3, 1)


def test_batch_size_is_bounded_by_point_count(monkeypatch):
    monkeypatch.setattr(extractor, "MAX_BATCH_POINTS", 1000)
    batch_sizes = []

    class BatchRecorder:
        kind = "signed"

        def describe(self, cloud):
            return [1]

        def describe_all(self, clouds):
            batch_sizes.append(len(clouds))
            return [[1]] * len(clouds)

    orec_sim.describe([make_cloud(seed=n, count=600) for n in range(6)], BatchRecorder)
    assert batch_sizes == [2, 2, 2]


@given(
    st.lists(st.integers(0, 40), min_size=1, max_size=3),
    st.sampled_from(["<f4", ">i2", "?"]),
    st.integers(1, 50),
)
def test_chunked_packing_round_trips_arrays(shape, dtype, chunk_size):
    array = np.arange(np.prod(shape)).reshape(shape).astype(dtype).T
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(packing, "_CHUNK_BYTES", 16)
        packed = b"".join(packing.pack_chunks({"a": [array, {1: None}], "b": (1.5, "x")}))
    chunks = (packed[start : start + chunk_size] for start in range(0, len(packed), chunk_size))
    for unpacked in (packing.unpack(packed), packing.unpack_chunks(chunks, 1 << 30)):
        assert np.array_equal(unpacked["a"][0], array)
        assert unpacked["a"][0].dtype == array.dtype
        assert unpacked["a"][1] == {1: None}
        assert unpacked["b"] == [1.5, "x"]


@pytest.mark.ray
def test_all_workers_start_ray_only_for_features_that_are_not_cached(data, monkeypatch):
    monkeypatch.setattr("orec_sim.studies.skeleton.save_report_images", lambda *_: None)
    settings = {"data": data, "features": "size", "orderings": 1, "workers": "all"}
    first, second = (orec_sim.run(**settings, cache="cache").folder for _ in range(2))
    assert read_yaml(first / "work.yaml")["nodes"] == 1
    assert "nodes" not in read_yaml(second / "work.yaml")
    assert read_event_files(first) == read_event_files(second)
