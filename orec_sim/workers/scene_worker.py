"""The scene worker, which builds a scene in its process and serves its views in batches."""

import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from cachetools import FIFOCache

from orec_sim.clouds.reading import ViewReader
from orec_sim.contracts import Array, Cloud, Kind, Scene, View, ViewInfo, ViewKey
from orec_sim.contracts.abilities import AnnotatesFrames, TakesFrames, TakesPictures, has
from orec_sim.contracts.annotations import AnnotatedFrame
from orec_sim.contracts.base_classes import SceneBase, overrides, with_defaults
from orec_sim.contracts.detection import Frame
from orec_sim.contracts.views import Split
from orec_sim.errors import BadView
from orec_sim.registry.component import Component
from orec_sim.utils.introspection.code_digest import compute_code_digest
from orec_sim.utils.introspection.file_reads import FileRead, LogPosition, get_reads, track_reads
from orec_sim.utils.io.image_bytes import encode_image
from orec_sim.utils.seeds import compute_digest

Contents = Mapping[str, Sequence[ViewInfo]]

_MAX_CACHED_FINGERPRINTS = 300_000
_VARIANT_STRIDE = 1 << 32  # between the viewpoints by which the variants of a view are requested
_OVERVIEW_SIZE = (840, 840)  # the maximum, in pixels
_OVERVIEW_JPEG_QUALITY = 88


class SceneIndex(NamedTuple):
    """The metadata of a scene, which is available without loading any view."""

    name: str
    contents: Contents
    has_viewpoints: bool
    views_may_change: bool  # on disk, without a change to the identity of the scene
    split: Mapping[str, Split]  # the official split by category; empty if there is none
    features: tuple[Kind, int] | None  # the kind and length of precomputed features, if any
    has_overview: bool

    @property
    def view_count(self) -> int:
        """The number of views in all categories."""
        return sum(map(len, self.contents.values()))

    def keys(self) -> list[ViewKey]:
        """Return the key of every view, by category and then by number."""
        return [
            ViewKey(category, number)
            for category, views in self.contents.items()
            for number in range(len(views))
        ]

    def list_teachable_categories(self, split: str) -> list[str]:
        """List the categories with views to teach. An official split may only test on some."""
        return [name for name in self.contents if split != "official" or self.split[name].train]

    def get_view_info(self, key: ViewKey) -> ViewInfo:
        """Return the name and instance of the view `key`."""
        return self.contents[key.category][key.number]

    def get_view_name(self, key: ViewKey) -> str:
        """Return the view's name, with `@` and its viewpoint unless that is the first."""
        name = self.get_view_info(key).name
        viewpoint = key.viewpoint % _VARIANT_STRIDE
        return f"{name}@{viewpoint}" if viewpoint else name


class SceneWorker:
    """A picklable handle to a scene, which is built on first use.

    Methods that take several keys return each `BadView` as a value, since a bad view stops a study
    only if a teacher uses it.

    Args:
        component: The prepared scene.
        seed: The study's seed.
        raw: Whether to skip the cleaning of objects that are cut from whole frames.
        variants: The same scene with other robots or cameras, numbered from 1. See
            `select_variant`.
    """

    def __init__(
        self,
        component: Component,
        seed: int,
        raw: bool = False,
        variants: Sequence[SceneWorker] = (),
    ) -> None:
        self.component = component
        self.variants = variants
        self._seed = seed
        self._raw = raw
        neutral_settings = with_defaults(component.cls, SceneBase).neutral_settings
        self._settings_digest = compute_digest(
            component.without_options(*neutral_settings).compute_fingerprint(),
            seed if component.accepts_setting("seed") else "",
            compute_code_digest(ViewReader),
            raw,
        )
        self._fingerprints: FIFOCache[ViewKey, bytes] = FIFOCache(_MAX_CACHED_FINGERPRINTS)

    @functools.cached_property
    def scene(self) -> Scene:
        """The scene instance."""
        return self.component.build(self._seed)

    @property
    def optional_members(self) -> SceneBase:
        """The scene's optional members, with their defaults."""
        return with_defaults(self.scene, SceneBase)

    @functools.cached_property
    def index(self) -> SceneIndex:
        """The scene's metadata, without its empty categories."""
        with track_reads(self.component.plug_in):
            all_contents = {
                category: views if isinstance(views, Sequence) else list(views)
                for category, views in self.scene.contents().items()
            }
            contents = {category: views for category, views in all_contents.items() if views}
            has_fingerprints = overrides(self.scene, SceneBase, "fingerprint")
            return SceneIndex(
                name=self.component.name,
                contents=contents,
                views_may_change=has_fingerprints and not self.optional_members.renders_views,
                split=self.optional_members.official_split(),
                has_viewpoints=self.optional_members.has_viewpoints,
                features=self._find_feature_format(contents),
                has_overview=has(self.scene, TakesPictures),
            )

    @property
    def notes(self) -> list[str]:
        """The scene's messages for the user."""
        return list(self.optional_members.notes)

    @property
    def only_reads_views(self) -> bool:
        """Whether the scene reads stored views, rather than rendering them."""
        return with_defaults(self.component.cls, SceneBase).only_reads_views

    @property
    def recorded_files(self) -> list[Path]:
        """The files and directories that views are read from. Empty if they are rendered."""
        paths = [value for _, value in self.component.options if isinstance(value, Path)]
        return paths if self.only_reads_views else []

    def compute_identity(self) -> str:
        """Compute a digest of the scene's code, settings, files and list of views."""
        contents = self.index.contents
        variants = [variant.compute_identity() for variant in self.variants]
        files_digest = self.optional_members.identity()
        if files_digest is not None:
            return compute_digest(
                self._settings_digest, *contents, self.index.view_count, files_digest, *variants
            )
        view_names = (view.name for views in contents.values() for view in views)
        return compute_digest(self._settings_digest, *contents, *view_names, *variants)

    def get_fingerprints(self, keys: Sequence[ViewKey]) -> list[bytes | BadView]:
        """Return each view's key in the feature cache, or its error."""
        return _map_keys(self._get_fingerprint, keys)

    def load_views(self, keys: Sequence[ViewKey]) -> list[View | BadView]:
        """Return each view, or its error."""
        batch = self._request_batch(keys)
        return _map_keys(lambda key: self._load_view(key, batch.get(key)), keys)

    def load_clouds(self, keys: Sequence[ViewKey]) -> list[Cloud | BadView]:
        """Return each view's cloud, or its error."""
        batch = self._request_batch(keys)
        return _map_keys(lambda key: self._load_view(key, batch.get(key)).cloud(), keys)

    def load_features(self, keys: Sequence[ViewKey]) -> list[Array | BadView]:
        """Return each view's precomputed features, or its error."""
        return _map_keys(self.optional_members.features, keys)

    def load_objects(self, key: ViewKey) -> tuple[View | None, list[View]]:
        """Return the whole frame that the view is cut from, or None, and every object in it."""
        frame = self.optional_members.whole(key) or self._load_view(key)
        if frame.shows == "object":
            return None, [frame]
        if object_views := ViewReader(raw=self._raw).read_objects(frame):
            return frame, object_views
        return None, [self._load_view(key)]  # raises a `BadView` with the cause, if there is one

    def render_overview(self, key: ViewKey) -> bytes | None:
        """Return a JPEG of the whole scene at the view `key`, or None if that view is unusable."""
        from PIL import Image

        assert has(self.scene, TakesPictures)
        [pixels] = _map_keys(self.scene.overview, [key])
        if isinstance(pixels, BadView):
            return None
        image = Image.fromarray(pixels)
        image.thumbnail(_OVERVIEW_SIZE)
        return encode_image(image, "jpeg", quality=_OVERVIEW_JPEG_QUALITY)

    def take_snapshot(self, key: ViewKey, without: str | None = None) -> tuple[Frame, Array]:
        """Return a frame for a detector, and the (n, 4) pixel boxes of the key's category in it.

        The frame shows nothing of the category `without`.
        """
        assert has(self.scene, TakesFrames)
        with track_reads(self.component.plug_in):
            return self.scene.snapshot(key, without)

    def render_annotated_frame(self, key: ViewKey) -> AnnotatedFrame | BadView:
        """Return a whole frame that shows the key's object, with its annotations, or its error."""
        assert has(self.scene, AnnotatesFrames)
        return _map_keys(self.scene.annotated_frame, [key])[0]

    def call_with_reads(
        self, method: str, argument: object, position: LogPosition
    ) -> tuple[object, list[FileRead], LogPosition]:
        """Call `method` with `argument`, and track the files that the scene reads.

        Returns:
            The result, this process's reads after `position`, and the position after those.
        """
        with track_reads(self.component.plug_in):
            result = getattr(self, method)(argument)
        return result, *get_reads(position)

    def _find_feature_format(self, contents: Contents) -> tuple[Kind, int] | None:
        kind = self.optional_members.feature_kind
        if not kind:
            return None
        samples = self.load_features([ViewKey(category, 0) for category in contents])
        lengths = (len(sample) for sample in samples if not isinstance(sample, BadView))
        return kind, max(lengths, default=0)

    def _request_batch(self, keys: Sequence[ViewKey]) -> dict[ViewKey, View | None]:
        """Return what the scene's `view_all` gives for those of `keys` that are of no variant."""
        base_keys = [key for key in keys if key.viewpoint < _VARIANT_STRIDE]
        return dict(zip(base_keys, self.optional_members.view_all(base_keys), strict=True))

    def _load_view(self, key: ViewKey, view: View | None = None) -> View:
        """Return the clean object of `key`, from `view` if the scene has already given that."""
        if key.viewpoint >= _VARIANT_STRIDE:
            variant, key = self._split_key(key)
            return variant._load_view(key)
        view = self.scene.view(key) if view is None else view
        if isinstance(view, View) and view.shows == "object":
            return view
        return ViewReader(raw=self._raw).read_object(view, f"{key.category} view {key.number}")

    def _get_fingerprint(self, key: ViewKey) -> bytes:
        if key.viewpoint >= _VARIANT_STRIDE:
            variant, key = self._split_key(key)
            return variant._get_fingerprint(key)
        if key not in self._fingerprints:
            fingerprint = self.optional_members.fingerprint(key)
            view_identity = key if fingerprint is None else [fingerprint]
            self._fingerprints[key] = bytes.fromhex(
                compute_digest(self._settings_digest, *view_identity)
            )
        return self._fingerprints[key]

    def _split_key(self, key: ViewKey) -> tuple[SceneWorker, ViewKey]:
        number, viewpoint = divmod(key.viewpoint, _VARIANT_STRIDE)
        return self.variants[number - 1], key._replace(viewpoint=viewpoint)

    def __getstate__(self) -> dict[str, Any]:
        # A scene may hold anything, such as an open simulator, so by default it is not pickled.
        state = vars(self) | {"index": self.index}
        is_portable = with_defaults(self.component.cls, SceneBase).is_portable
        return {key: value for key, value in state.items() if key != "scene" or is_portable}


def select_variant(key: ViewKey, number: int) -> ViewKey:
    """Return the key under which a scene worker serves the view `key` of its variant `number`."""
    return key._replace(viewpoint=key.viewpoint + number * _VARIANT_STRIDE)


def _map_keys[T](function: Callable[[ViewKey], T], keys: Sequence[ViewKey]) -> list[T | BadView]:
    """Apply `function` to each key, and return any `BadView` that it raises as that result."""
    results: list[T | BadView] = []
    for key in keys:
        try:
            results.append(function(key))
        except BadView as error:
            results.append(error.with_traceback(None))
    return results
