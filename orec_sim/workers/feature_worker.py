"""A worker of the feature pool, which owns descriptors and their caches."""

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from cachetools import LRUCache

from orec_sim.contracts import Array, Cloud, Descriptor, ViewKey
from orec_sim.contracts.base_classes import ComponentBase, DescriptorBase, overrides, with_defaults
from orec_sim.contracts.messages import ShapeSignature
from orec_sim.errors import BadView, DescriptorError, OrecError
from orec_sim.features.cache import FeatureCache, get_default_cache_directory
from orec_sim.features.extractor import (
    MAX_BATCH_POINTS,
    MAX_BATCH_SIZE,
    compute_cloud_digest,
    count_samples,
    describe_clouds,
    validate_descriptor_output,
)
from orec_sim.features.probes import create_probe_cloud, describe_probe_cloud
from orec_sim.features.signature import compute_signature
from orec_sim.registry.component import Component
from orec_sim.utils.introspection.file_reads import InputSet, PlugIn, track_reads
from orec_sim.utils.introspection.file_states import FileState
from orec_sim.utils.io.packing import pack, unpack
from orec_sim.utils.seeds import compute_digest
from orec_sim.workers.gpu_worker import GpuWorker
from orec_sim.workers.run_files import RunFileWriter
from orec_sim.workers.scene_worker import SceneIndex
from orec_sim.workers.tracked_source import TrackedSource, ViewSource

_ENTRY_FORMAT = 3  # part of the cache key
_PROBE_KEY = bytes(16)  # used in the cache instead of a view's fingerprint
_MAX_RECENT_POINTS = 5_000_000  # of clouds kept so that another descriptor can reuse them


class FeatureEntries(NamedTuple):
    """The cache entries of one view."""

    fingerprint: bytes  # of the view
    packed: list[bytes]  # for each feature, [values, seconds to describe, cloud digest, signature]


class _CloudSummary(NamedTuple):
    digest: str  # for an observation's id. Equal clouds of a plug-in's views get different ones.
    signature: ShapeSignature | None


class FeatureRequirements(NamedTuple):
    """The prepared descriptors that a study may ask for."""

    primary: Sequence[Component] = ()
    auxiliary: Sequence[Component] = ()  # requested for few views, so no cloud is kept for them
    eager_names: Sequence[str] = ()  # of those computed for every cloud that is loaded


class FeaturePool(Protocol):
    """A source of features: one `FeatureWorker`, or several that divide the views."""

    def fetch(
        self, keys: Sequence[ViewKey], names: Sequence[str]
    ) -> list[FeatureEntries | BadView]:
        """Return each view's entries for the features `names`, or its error."""

    def get_probes(self, names: Sequence[str]) -> list[Array | None]:
        """Return the output of each descriptor in `names` for the fixed probe cloud."""

    def get_overview(self) -> bytes | None:
        """Return a JPEG of the whole scene, or None if it cannot render one."""


class FeatureWorker:
    """A worker that serves features from the cache, and computes those that are missing.

    Args:
        source: The scene worker.
        index: The contents of its scene.
        features: The descriptors.
        cache: The cache directory. None means the default.
        gpu: The process that runs networks for this worker, if there is one.
        scene_plug_in: The scene, if the files that it reads are tracked.
        run_files: Where to record the files that plug-ins read.
    """

    def __init__(
        self,
        source: ViewSource,
        index: SceneIndex,
        features: FeatureRequirements,
        cache: Path | None,
        gpu: GpuWorker | None = None,
        scene_plug_in: PlugIn | None = None,
        run_files: RunFileWriter | None = None,
    ) -> None:
        self._source = TrackedSource(source, index, scene_plug_in)
        self._cache_directory = cache or get_default_cache_directory()
        self._run_files = run_files
        self._index = index
        self._gpu = gpu
        self._max_point_count = 0  # among the clouds of the latest batch
        self._features = {
            str(feature): feature for feature in (*features.primary, *features.auxiliary)
        }
        self._scene_plug_ins = [scene_plug_in] if scene_plug_in else []
        plug_ins = [feature.plug_in for feature in self._features.values() if feature.plug_in]
        self._input_set = InputSet([*self._scene_plug_ins, *plug_ins])
        self._inputs: list[FileState] = []  # all that the set has reported
        self._primary_names = set(map(str, features.primary))
        self._eager_names = features.eager_names
        self._caches: dict[str, FeatureCache] = {}
        self._descriptors: dict[str, Descriptor] = {}
        self._recent_clouds: LRUCache[bytes, Cloud] = LRUCache(_MAX_RECENT_POINTS, count_samples)
        self._counters: Any = Counter()  # of counts and of seconds

    def fetch(
        self, keys: Sequence[ViewKey], names: Sequence[str]
    ) -> list[FeatureEntries | BadView]:
        """Return each view's entries for the features `names`, or its error."""
        fingerprints = self._source.get_fingerprints(keys)
        if self._index.features:
            return self._fetch_precomputed(keys, fingerprints, names)
        keys_by_fingerprint = {
            fingerprint: key
            for fingerprint, key in zip(fingerprints, keys, strict=True)
            if isinstance(fingerprint, bytes)
        }
        entries: dict[str, dict[bytes, bytes]] = {}  # by feature name, and then by fingerprint
        for name in names:
            entries[name] = self._get_cache(name).get_all(keys_by_fingerprint)
            self._counters["cache_hits"] += len(entries[name])
        errors = self._compute_missing(entries, keys_by_fingerprint)
        self._record_inputs()
        return [
            fingerprint
            if isinstance(fingerprint, BadView)
            else errors.get(fingerprint)
            or FeatureEntries(fingerprint, [entries[name][fingerprint] for name in names])
            for fingerprint in fingerprints
        ]

    def has_cached(self, keys: Sequence[ViewKey], names: Sequence[str]) -> bool:
        """Return whether `fetch` could serve the features `names` without loading any cloud."""
        if self._index.features:
            return True
        fingerprints = self._source.get_fingerprints(keys)
        usable = {fingerprint for fingerprint in fingerprints if isinstance(fingerprint, bytes)}
        return all(len(self._get_cache(name).get_all(usable)) == len(usable) for name in names)

    def get_probes(self, names: Sequence[str]) -> list[Array | None]:
        """Return the output of each descriptor in `names` for the probe cloud, for a memory."""
        for name in names:
            if self._get_cache(name).get(_PROBE_KEY) is None:
                entry = self._compute_probe_entry(name)
                self._record_inputs()
                self._get_cache(name).put({_PROBE_KEY: entry})
        return [unpack(self._get_cache(name).get(_PROBE_KEY) or pack(None)) for name in names]

    def get_overview(self) -> bytes | None:
        """Return a JPEG of the whole scene, or None if it cannot render one."""
        if not self._index.has_overview:
            return None
        key = ViewKey(next(iter(self._index.contents)), 0)
        [fingerprint] = self._source.get_fingerprints([key])
        if isinstance(fingerprint, BadView):
            return None
        cache = self._open_cache("overview", "overview", self._scene_plug_ins)
        if not cache.get(fingerprint):
            image = self._source.render_overview(key)
            if image:
                self._record_inputs()
                cache.put({fingerprint: image})
        return cache.get(fingerprint)

    def get_counters(self) -> Counter[str]:
        """Return the counts and durations of this worker and its descriptors, for work.yaml."""
        total = self._counters.copy()
        for descriptor in self._descriptors.values():
            total.update(_get_descriptor_counters(descriptor))
        return total

    def reopen_caches(self) -> None:
        """Find the entries that other processes have added, and write to new segments."""
        self._caches.clear()

    def _compute_missing(
        self, entries: dict[str, dict[bytes, bytes]], keys: dict[bytes, ViewKey]
    ) -> dict[bytes, BadView]:
        """Add to `entries` those that it lacks for `keys`, and return the errors of bad views."""
        errors: dict[bytes, BadView] = {}
        complete = set(keys).intersection(*entries.values())
        missing = [fingerprint for fingerprint in keys if fingerprint not in complete]
        eager_names = []
        if not self._primary_names.isdisjoint(entries):
            eager_names = [name for name in self._eager_names if name not in entries]
        keep_clouds = bool(self._primary_names.difference(entries, eager_names))
        while missing:
            batch_size = min(
                max(MAX_BATCH_POINTS // (self._max_point_count or MAX_BATCH_POINTS), 1),
                MAX_BATCH_SIZE,
            )
            batch = {fingerprint: keys[fingerprint] for fingerprint in missing[:batch_size]}
            del missing[:batch_size]
            clouds: dict[bytes, Cloud] = {}
            for fingerprint, cloud in self._get_clouds(batch, keep_clouds).items():
                if isinstance(cloud, BadView):
                    errors[fingerprint] = cloud
                else:
                    clouds[fingerprint] = cloud
            self._max_point_count = max(map(count_samples, clouds.values()), default=0)
            summaries = {
                fingerprint: self._summarize_cloud(cloud, keys[fingerprint])
                for fingerprint, cloud in clouds.items()
            }
            for name, feature_entries in entries.items():
                undescribed = {
                    fingerprint: cloud
                    for fingerprint, cloud in clouds.items()
                    if fingerprint not in feature_entries
                }
                feature_entries |= self._describe_clouds(name, undescribed, keys, summaries)
            for name in eager_names:
                with suppress(OrecError):  # raised again for the runs that use this descriptor
                    cached = self._get_cache(name).get_all(clouds)
                    undescribed = {key: clouds[key] for key in clouds if key not in cached}
                    self._describe_clouds(name, undescribed, keys, summaries)
        return errors

    def _fetch_precomputed(
        self, keys: Sequence[ViewKey], fingerprints: list[bytes | BadView], names: Sequence[str]
    ) -> list[FeatureEntries | BadView]:
        """Return entries for the features that the data set holds, bypassing the cache."""
        descriptors = list(map(self._get_descriptor, names))
        vectors = self._source.load_features(keys)
        self._record_inputs()
        results: list[FeatureEntries | BadView] = []
        for key, fingerprint, vector in zip(keys, fingerprints, vectors, strict=True):
            if isinstance(fingerprint, BadView):
                results.append(fingerprint)
            elif isinstance(vector, BadView):
                results.append(vector)
            else:
                view_name = self._index.get_view_name(key)
                blocks = (
                    validate_descriptor_output(vector, descriptor, view_name)
                    for descriptor in descriptors
                )
                packed = [pack([block, 0.0, fingerprint.hex(), None]) for block in blocks]
                results.append(FeatureEntries(fingerprint=fingerprint, packed=packed))
        return results

    def _get_cache(self, name: str) -> FeatureCache:
        if name not in self._caches:
            feature = self._features[name]
            fingerprint = feature.compute_fingerprint()
            plug_ins = self._scene_plug_ins
            if feature.plug_in:
                # The probe shows changes that are in neither code nor files.
                fingerprint = compute_digest(fingerprint, self._compute_probe_entry(name).hex())
                plug_ins = [*plug_ins, feature.plug_in]
            self._open_cache(name, fingerprint, plug_ins)
        return self._caches[name]

    def _open_cache(self, name: str, fingerprint: str, plug_ins: Sequence[PlugIn]) -> FeatureCache:
        key = compute_digest(fingerprint, _ENTRY_FORMAT, self._source.probe_digest)
        cache = FeatureCache(self._cache_directory, key, {plug_in.origin for plug_in in plug_ins})
        cache.add_inputs(self._inputs)
        self._caches[name] = cache
        return cache

    def _summarize_cloud(self, cloud: Cloud, key: ViewKey) -> _CloudSummary:
        may_repeat = self._scene_plug_ins and not self._index.views_may_change
        digest = compute_cloud_digest(cloud) + (f" {key.number}" if may_repeat else "")
        return _CloudSummary(digest=digest, signature=compute_signature(cloud))

    def _record_inputs(self) -> None:
        """Record the files that plug-ins read. Call it before features are cached or returned."""
        if not self._input_set.origins:
            return
        states = self._input_set.update(self._source.take_reads())
        self._inputs += states
        reused = []
        for cache in self._caches.values():
            cache.add_inputs(states)
            reused += cache.take_reused_inputs()
        if self._run_files and (states or reused):
            self._run_files.add_inputs(list(dict.fromkeys([*reused, *states])))

    def _compute_probe_entry(self, name: str) -> bytes:
        descriptor = self._get_descriptor(name, create_probe_cloud())
        with track_reads(self._features[name].plug_in):
            return pack(_probe_without_counting(descriptor))

    def _get_clouds(
        self, keys: dict[bytes, ViewKey], keep_clouds: bool
    ) -> dict[bytes, Cloud | BadView]:
        """Return each view's cloud by fingerprint, from the recent ones or else from the scene."""
        recent = self._recent_clouds
        clouds: dict[bytes, Cloud | BadView] = {
            fingerprint: recent[fingerprint] for fingerprint in keys if fingerprint in recent
        }
        missing = [fingerprint for fingerprint in keys if fingerprint not in clouds]
        if not missing:
            return clouds
        start = time.perf_counter()
        loaded = self._source.load_clouds([keys[fingerprint] for fingerprint in missing])
        self._counters.update(views=len(missing), scene_seconds=time.perf_counter() - start)
        for fingerprint, cloud in zip(missing, loaded, strict=True):
            clouds[fingerprint] = cloud
            if (
                keep_clouds
                and isinstance(cloud, Cloud)
                and count_samples(cloud) <= _MAX_RECENT_POINTS
            ):
                recent[fingerprint] = cloud
        return clouds

    def _get_descriptor(self, name: str, warm_up_cloud: Cloud | None = None) -> Descriptor:
        if name not in self._descriptors:
            try:
                self._descriptors[name] = self._features[name].build()
            except OrecError as error:
                raise DescriptorError(f"{name}: {error}") from None
            if self._gpu:
                with_defaults(self._descriptors[name], DescriptorBase).share_gpu(self._gpu.run)
            if warm_up_cloud:
                # An error is raised again later, with the name of the view.
                with suppress(Exception), track_reads(self._features[name].plug_in):
                    _warm_up(self._descriptors[name], warm_up_cloud)
        return self._descriptors[name]

    def _describe_clouds(
        self,
        name: str,
        clouds: dict[bytes, Cloud],
        keys: dict[bytes, ViewKey],
        summaries: dict[bytes, _CloudSummary],
    ) -> dict[bytes, bytes]:
        """Compute, cache and return the entries of the feature `name`, by view fingerprint."""
        if not clouds:
            return {}
        descriptor = self._get_descriptor(name, next(iter(clouds.values())))
        counters = _get_descriptor_counters(descriptor)
        start = time.perf_counter()
        view_names = [self._index.get_view_name(keys[fingerprint]) for fingerprint in clouds]
        with track_reads(self._features[name].plug_in):
            outputs = describe_clouds(descriptor, list(clouds.values()), view_names)
        seconds = time.perf_counter() - start
        self._counters.update(descriptions=len(clouds), feature_seconds=seconds)
        seconds += counters.pop("shared_seconds", 0)  # time that another descriptor spared it
        seconds_per_view = seconds / len(clouds)
        entries = {
            fingerprint: pack([values, seconds_per_view, *summaries[fingerprint]])
            for fingerprint, values in zip(clouds, outputs, strict=True)
        }
        self._record_inputs()
        self._caches[name].put(entries)
        return entries


def _get_descriptor_counters(descriptor: Descriptor) -> dict[str, Any]:
    counters = with_defaults(descriptor, DescriptorBase).counters
    return {} if counters is None else counters


def _probe_without_counting(descriptor: Descriptor) -> Array | None:
    """Describe the probe cloud and restore the descriptor's counters, which count only views."""
    counters = _get_descriptor_counters(descriptor)
    saved_counters = dict(counters)
    values = describe_probe_cloud(descriptor)
    counters.clear()
    counters.update(saved_counters)
    return values


def _warm_up(descriptor: Descriptor, cloud: Cloud) -> None:
    """Load compiled code or weights now, so that it does not count as time to describe."""
    if overrides(descriptor, DescriptorBase, "warm_up"):
        with_defaults(descriptor, DescriptorBase).warm_up()
    elif with_defaults(type(descriptor), ComponentBase).is_quick:
        describe_clouds(descriptor, [cloud], ["the first view"])
