"""A job runner's access to the feature pool: observations by view key, fetched in batches."""

import functools
import time
from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import NamedTuple

from cachetools import FIFOCache

from orec_sim.contracts import Array, Block, Kind, Observation, ViewKey
from orec_sim.errors import BadView
from orec_sim.features.extractor import create_observation
from orec_sim.utils.io.packing import unpack
from orec_sim.workers.feature_worker import FeatureEntries, FeaturePool

_DEFAULT_MAX_BYTES = 192 << 20
_VIEW_OVERHEAD_BYTES = 1000  # an estimate for the Python objects around the arrays


class DescribedView(NamedTuple):
    """The observation of one view, with its cost and its fingerprint."""

    observation: Observation
    seconds: float  # that the descriptors took, even if that was in an earlier study
    byte_count: int
    fingerprint: bytes


class ObservationCache:
    """An in-memory cache of observations, in front of the feature pool.

    Args:
        pool: The source of the features.
        kinds: The kind of each feature to fetch, by its name.
        max_bytes: The capacity, beyond which the oldest observations are evicted.

    Attributes:
        seconds_waited: The total time spent waiting for `pool`.
    """

    def __init__(
        self, pool: FeaturePool, kinds: Mapping[str, Kind], max_bytes: int = _DEFAULT_MAX_BYTES
    ) -> None:
        self.kinds = kinds
        self.seconds_waited = 0.0
        self._pool = pool
        self._cache: FIFOCache[ViewKey, DescribedView | BadView] = FIFOCache(
            max_bytes, lambda view: min(getattr(view, "byte_count", 1), max_bytes)
        )

    @functools.cached_property
    def probes(self) -> list[Array | None]:
        """Each descriptor's output for the fixed probe cloud."""
        return self._pool.get_probes(list(self.kinds))

    def __contains__(self, key: ViewKey) -> bool:
        return key in self._cache

    def __getitem__(self, key: ViewKey) -> DescribedView | BadView:
        try:
            return self._cache[key]
        except KeyError:
            return self.fetch([key])[0]

    def fetch(self, keys: Iterable[ViewKey]) -> list[DescribedView | BadView]:
        """Return each key's view or error, with one call to the pool for those not in memory."""
        keys = list(keys)
        views = {key: self._cache.get(key) for key in keys}
        if missing_keys := [key for key, view in views.items() if view is None]:
            start = time.perf_counter()
            fetched = self._pool.fetch(missing_keys, list(self.kinds))
            self.seconds_waited += time.perf_counter() - start
            for key, entries in zip(missing_keys, fetched, strict=True):
                view = entries if isinstance(entries, BadView) else self._unpack_entries(entries)
                views[key] = view
                self._cache[key] = view
        return [views[key] for key in keys]  # type: ignore[misc]

    def _unpack_entries(self, entries: FeatureEntries) -> DescribedView:
        blocks = {}
        total_seconds = 0.0
        cloud_digest = ""
        signature = None
        for (name, kind), entry in zip(self.kinds.items(), entries.packed, strict=True):
            values, seconds, cloud_digest, signature = unpack(entry)
            blocks[name] = Block(values, kind)
            total_seconds += seconds
        # Runs share observations, so neither the mapping nor its arrays can be written to.
        observation = create_observation(
            MappingProxyType(blocks), cloud_digest, tuple(signature) if signature else None
        )
        return DescribedView(
            observation=observation,
            seconds=total_seconds,
            byte_count=sum(map(len, entries.packed)) + _VIEW_OVERHEAD_BYTES,
            fingerprint=entries.fingerprint,
        )
