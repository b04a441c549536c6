"""A feature worker's access to clouds, with the files that a plug-in scene read to make them."""

import functools
import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Protocol

from orec_sim.contracts import Array, Cloud, ViewKey
from orec_sim.errors import BadView
from orec_sim.features.extractor import compute_cloud_digest
from orec_sim.utils.introspection.file_reads import FileRead, LogPosition, PlugIn
from orec_sim.utils.seeds import compute_digest
from orec_sim.workers.scene_worker import SceneIndex

_PROBED_CATEGORY_COUNT = 3


class ViewSource(Protocol):
    """The methods of `SceneWorker` that a feature worker calls, possibly in another actor."""

    def get_fingerprints(self, keys: Sequence[ViewKey]) -> list[bytes | BadView]:
        """Return each view's key in the feature cache, or its error."""

    def load_clouds(self, keys: Sequence[ViewKey]) -> list[Cloud | BadView]:
        """Return each view's cloud, or its error."""

    def load_features(self, keys: Sequence[ViewKey]) -> list[Array | BadView]:
        """Return each view's precomputed features, or its error."""

    def render_overview(self, key: ViewKey) -> bytes | None:
        """Return a JPEG of the whole scene, or None if the view is unusable."""

    def call_with_reads(
        self, method: str, argument: object, position: LogPosition
    ) -> tuple[object, list[FileRead], LogPosition]:
        """Call `method`, and return its result, the reads after `position` and the new position."""


class TrackedSource:
    """A wrapper that collects the file reads of `source`, if its scene is a `plug_in`."""

    def __init__(self, source: ViewSource, index: SceneIndex, plug_in: PlugIn | None) -> None:
        self.get_fingerprints = source.get_fingerprints
        self._source = source
        self._index = index
        self._plug_in = plug_in
        self._position = LogPosition()
        self._reads: list[FileRead] = []

    def load_clouds(self, keys: Sequence[ViewKey]) -> list[Cloud | BadView]:
        """Return the cloud of each key, or the error that it raised."""
        return self._call(ViewSource.load_clouds.__name__, keys)

    def load_features(self, keys: Sequence[ViewKey]) -> list[Array | BadView]:
        """Return the precomputed features of each key, or the error that it raised."""
        return self._call(ViewSource.load_features.__name__, keys)

    def render_overview(self, key: ViewKey) -> bytes | None:
        """Return a JPEG of the whole scene, or None if the view cannot be taken."""
        return self._call(ViewSource.render_overview.__name__, key)

    def take_reads(self) -> list[FileRead]:
        """Return the reads that were collected since the previous call."""
        reads = self._reads
        self._reads = []
        return reads

    @functools.cached_property
    def probe_digest(self) -> str:
        """A digest of a few views of a plug-in scene, which shows changes that are in no file."""
        if not self._plug_in:
            return ""
        categories = list(self._index.contents)
        step = math.ceil(len(categories) / _PROBED_CATEGORY_COUNT)
        with suppress(Exception):  # it is raised again if a run needs that view
            clouds = self.load_clouds([ViewKey(category, 0) for category in categories[::step]])
            usable_clouds = [cloud for cloud in clouds if isinstance(cloud, Cloud)]
            return compute_digest(*map(compute_cloud_digest, usable_clouds))
        return ""

    def _call(self, method: str, argument: object) -> Any:
        if not self._plug_in:
            return getattr(self._source, method)(argument)
        result, reads, self._position = self._source.call_with_reads(
            method, argument, self._position
        )
        self._reads += reads
        return result
