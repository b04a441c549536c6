"""The driver's side of the Ray executor, with a runner that replies at the first tick."""

import gc
import weakref
from concurrent.futures import Future
from types import SimpleNamespace

import numpy as np

from orec_sim.runtime.ray.executor import RayExecutor


class FakeRunner:
    def start_call(self, *_):
        future = self.pending = Future()
        return SimpleNamespace(future=lambda: future)

    def reply(self):
        vars(self).pop("pending").set_result([np.zeros(3)])


def test_outcome_is_freed_without_garbage_collection():
    runner = FakeRunner()
    actors = SimpleNamespace(pool=None, runners=[runner], scale_workers=lambda *_: None)
    executor = RayExecutor(actors, 1)
    assert executor.lockstep_capacity == 1
    gc.disable()
    try:
        reference = weakref.ref(executor.run_jobs_in_lockstep([None], runner.reply)[0])
        assert reference() is None
    finally:
        gc.enable()
