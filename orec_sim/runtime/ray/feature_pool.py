"""The feature pool that all job runners share."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from orec_sim.contracts import Array, ViewKey
from orec_sim.errors import BadView
from orec_sim.runtime.ray.remote import ActorLostError, ActorProxy
from orec_sim.utils.seeds import compute_stable_hash
from orec_sim.workers.feature_worker import FeatureEntries, FeatureWorker
from orec_sim.workers.scene_worker import SceneIndex

_VIEWS_PER_WORKER = 16
_MIN_OBJECTS_PER_WORKER = 8
_SAMPLED_VIEWS = 32
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # odd, so multiplication is a bijection


class _Request(NamedTuple):
    keys: Sequence[ViewKey]
    future: Future[dict[ViewKey, FeatureEntries | BadView]]


class BatchingFeatureWorker:
    """This actor wraps a `FeatureWorker`, and merges the requests that arrive while it is busy.

    A job runner blocks on its request, so there are never more requests than job runners.
    """

    def __init__(self, *arguments: Any) -> None:
        self._worker = FeatureWorker(*arguments)
        # Always the same thread, since a scene may hold an OpenGL context or an SQLite connection.
        self._thread = ThreadPoolExecutor(max_workers=1)
        self._requests_by_names: dict[tuple[str, ...], deque[_Request]] = {}

    def get_counters(self) -> Counter[str]:
        """Return the worker's counters, without waiting for the current batch."""
        return self._worker.get_counters()

    def get_probes(self, names: Sequence[str]) -> list[Array | None]:
        """Return the output of each named descriptor for the fixed probe cloud."""
        return self._thread.submit(self._worker.get_probes, names).result()

    def get_overview(self) -> bytes | None:
        """Return the scene's encoded overview image, if it has one."""
        return self._thread.submit(self._worker.get_overview).result()

    def fetch(
        self, keys: Sequence[ViewKey], names: Sequence[str]
    ) -> list[FeatureEntries | BadView]:
        """Return the named features of each view, computed in one batch with queued requests."""
        request = _Request(keys=keys, future=Future())
        self._requests_by_names.setdefault(tuple(names), deque()).append(request)
        self._thread.submit(self._serve_queue, request, names).result()
        entries = request.future.result()
        return [entries[key] for key in keys]

    def _serve_queue(self, request: _Request, names: Sequence[str]) -> None:
        """Serve all queued requests for `names`, unless an earlier batch included `request`."""
        if request.future.done():
            return
        queue = self._requests_by_names[tuple(names)]
        batch = [queue.popleft() for _ in range(len(queue))]
        all_keys = list(dict.fromkeys(key for queued in batch for key in queued.keys))
        try:
            entries = dict(zip(all_keys, self._worker.fetch(all_keys, names), strict=True))
        except BaseException:
            # The other requests are then retried in their own turns.
            queue.extend(queued for queued in batch if queued is not request)
            raise
        for queued in batch:
            queued.future.set_result(entries)


class ObjectRouting:
    """Identifies the object of each view of a scene that builds its objects.

    Args:
        index: The scene's views.
        is_pool_fixed: Whether the pool's workers never change.

    Attributes:
        numbers: Consecutive numbers for the labels of the first views of each category.
    """

    def __init__(self, index: SceneIndex, is_pool_fixed: bool) -> None:
        self._index = index
        self.is_pool_fixed = is_pool_fixed
        labels = dict.fromkeys(
            self.get_label(ViewKey(category, number))
            for category, views in index.contents.items()
            for number in range(min(len(views), _SAMPLED_VIEWS))
        )
        self.numbers = {label: number for number, label in enumerate(labels)}

    def get_label(self, key: ViewKey) -> tuple[str, str | int]:
        """Return the view's category and its instance, or its number if it names no instance."""
        return key.category, self._index.get_view_info(key).instance or key.number

    def can_occupy(self, worker_count: int) -> bool:
        """Return whether there are enough objects to divide evenly among `worker_count` workers."""
        return len(self.numbers) >= _MIN_OBJECTS_PER_WORKER * worker_count


class SharedPool:
    """Route each view to the one feature worker that owns it, so that it is described only once.

    A worker that is lost is dropped from the pool, and its views move to the others.

    Args:
        workers: The feature workers.
        objects: If given, all views of one object have the same owner, which alone builds it.

    Attributes:
        batch_size: The number of views in a request that is worth a call to every worker.
    """

    def __init__(self, workers: Sequence[ActorProxy], objects: ObjectRouting | None = None) -> None:
        self._workers = {compute_stable_hash("owner", worker.number): worker for worker in workers}
        # On two workers, runs request what they do in one process, and so find that cached.
        self.batch_size = _VIEWS_PER_WORKER * max(len(workers) - 2, 0)
        self._objects = objects

    def get_probes(self, names: Sequence[str]) -> list[Array | None]:
        """Return the output of each named descriptor for the fixed probe cloud."""
        return list(self._call_any_worker(BatchingFeatureWorker.get_probes.__name__, names))

    def get_overview(self) -> bytes | None:
        """Return the scene's encoded overview image, if it has one."""
        return self._call_any_worker(BatchingFeatureWorker.get_overview.__name__)

    def fetch(
        self, keys: Sequence[ViewKey], names: Sequence[str]
    ) -> list[FeatureEntries | BadView]:
        """Return the named features of each view, fetched from their owners in parallel."""
        method = BatchingFeatureWorker.fetch.__name__
        entries: dict[ViewKey, FeatureEntries | BadView] = {}
        while missing_keys := [key for key in keys if key not in entries]:
            keys_by_owner = self._partition_keys(missing_keys)
            calls = {
                owner: self._workers[owner].submit(method, owned_keys, names)
                for owner, owned_keys in keys_by_owner.items()
            }
            for owner, call in calls.items():
                with self._drop_worker_if_lost(owner):
                    entries.update(zip(keys_by_owner[owner], call.result(), strict=True))
        return [entries[key] for key in keys]

    def _partition_keys(self, keys: Sequence[ViewKey]) -> dict[int, list[ViewKey]]:
        """Partition `keys` by rendezvous hashing, so that a change of workers moves few views.

        A fixed pool gets numbered objects round-robin instead, which balances it exactly.
        """
        owners = np.fromiter(self._workers, np.uint64)
        if self._objects:
            labels = [self._objects.get_label(key) for key in keys]
        else:
            labels = [(key.category, key.number) for key in keys]
        hashes = np.array([compute_stable_hash(*label) for label in labels], np.uint64)
        scores = (hashes[:, None] ^ owners) * _HASH_MULTIPLIER
        owner_indices = ((scores ^ scores >> np.uint64(32)) * _HASH_MULTIPLIER).argmax(axis=1)
        if self._objects and self._objects.is_pool_fixed:
            numbers = np.array([self._objects.numbers.get(label, -1) for label in labels])
            owner_indices = np.where(numbers < 0, owner_indices, numbers % len(owners))
        keys_by_owner = defaultdict(list)
        for key, owner in zip(keys, owners[owner_indices].tolist(), strict=True):
            keys_by_owner[owner].append(key)
        return keys_by_owner

    def _call_any_worker(self, method: str, *arguments: Any) -> Any:
        while True:
            owner = next(iter(self._workers))
            with self._drop_worker_if_lost(owner):
                return self._workers[owner].submit(method, *arguments).result()

    @contextmanager
    def _drop_worker_if_lost(self, owner: int) -> Iterator[None]:
        """Suppress `ActorLostError` and remove the worker, unless it is the last one."""
        try:
            yield
        except ActorLostError:
            if len(self._workers) == 1:
                raise
            del self._workers[owner]
