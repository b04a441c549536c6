"""Finding the test views of a second source that are identical to training views."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path, PurePosixPath

from orec_sim.clouds.reading import ViewReader
from orec_sim.clouds.signatures import (
    SignatureIndex,
    ViewSignature,
    compute_cloud_signature,
    compute_feature_signature,
    compute_image_signature,
    measure_median_offset,
)
from orec_sim.contracts import Cloud, View, ViewKey
from orec_sim.contracts.abilities import has
from orec_sim.contracts.base_classes import SceneBase, with_defaults
from orec_sim.contracts.data_sets import RecordedDataSet
from orec_sim.errors import BadView, OrecError
from orec_sim.features.cache import FeatureCache, get_default_cache_directory
from orec_sim.utils.io.packing import pack, unpack
from orec_sim.utils.names import format_list_note
from orec_sim.utils.progress import create_progress_bar
from orec_sim.utils.seeds import compute_digest
from orec_sim.workers.scene_worker import SceneWorker
from orec_sim.workers.two_sources import list_training_numbers

_CACHE_NAME = compute_digest("view signatures", 1)
_MAX_CLEANED_VIEWS = 20_000  # of a source; a larger one is compared only as it is stored
_WORKSPACE_RADIUS = 0.2  # metres around one view of a simulated scene, within which its others lie


class LeakFinder:
    """Compares the views of two sources by their points, both as stored and as cleaned.

    Args:
        training: The source of the training views.
        test: The source of the test views.
        width: The size to which the study normalises all clouds, or None if it does not.
        cache_directory: Where signatures are cached, or None for the user's cache.

    Attributes:
        may_share_instances: False if the training views are simulated, and no test view can be.
    """

    def __init__(
        self,
        training: SceneWorker,
        test: SceneWorker,
        width: float | None,
        cache_directory: Path | None,
    ) -> None:
        self._training = training
        self._test = test
        self._width = width
        self._is_simulated = with_defaults(training.scene, SceneBase).renders_views
        self._cache = FeatureCache(cache_directory or get_default_cache_directory(), _CACHE_NAME)
        self._new_entries: dict[bytes, bytes] = {}
        self._compares_cleaned = {
            source: source.index.view_count <= _MAX_CLEANED_VIEWS for source in (training, test)
        }
        self.may_share_instances = not self._is_simulated

    def remove_leaked_views(
        self, test_keys: Mapping[str, Sequence[ViewKey]]
    ) -> tuple[dict[str, list[ViewKey]], list[str]]:
        """Return each taught category's test views without those that are taught, and notes.

        Raises:
            OrecError: Every test view is identical to a training view.
        """
        remaining_keys = {}
        descriptions = []
        with create_progress_bar("comparing test views", len(test_keys)) as progress:
            for category, keys in test_keys.items():
                originals = self._find_originals(category, keys) if keys else {}
                remaining_keys[category] = [key for key in keys if key not in originals]
                descriptions += [
                    f"{self._test.index.get_view_name(key)} "
                    f"(a copy of {self._training.index.get_view_name(original)})"
                    for key, original in sorted(originals.items())
                ]
                if remaining_keys[category] and self._new_entries:  # a refusal writes nothing
                    self._cache.put(self._new_entries)
                    self._new_entries = {}
                progress.completed_count += 1
                progress.refresh_display()
        if descriptions and not any(remaining_keys.values()):
            advice = "another seed" if self._is_simulated else "other views"
            raise OrecError(
                f"every view of the test data is identical to a training view, such as "
                f"{descriptions[0]}, so agents would be taught their quiz. Make the test data from "
                f"{advice}"
            )
        count = len(descriptions)
        heading = f"{count:,} test views are identical to training views, and are left out"
        return remaining_keys, format_list_note(heading, descriptions)

    def _find_originals(self, category: str, keys: Sequence[ViewKey]) -> dict[ViewKey, ViewKey]:
        """Map each of the test views `keys` that is a copy to the training view that it copies."""
        numbers = list_training_numbers(self._training.index, category)
        training_keys = [ViewKey(category, number) for number in numbers]
        originals: dict[ViewKey, ViewKey] = {}
        if self._is_simulated and not self._training.index.features:
            originals = self._find_same_poses(training_keys, keys)
            training_keys = self._select_possible_originals(training_keys, keys)
        index = SignatureIndex[ViewKey]()
        for key in keys if training_keys else ():
            for signature in self._get_signatures(self._test, key):
                index.add(signature, key)
        for training_key in training_keys:
            for signature in self._get_signatures(self._training, training_key):
                originals |= dict.fromkeys(index.find_matches(signature), training_key)
        return originals

    def _select_possible_originals(
        self, training_keys: Sequence[ViewKey], keys: Sequence[ViewKey]
    ) -> list[ViewKey]:
        """Select the simulated views that a test view may be, since rendering all is slow.

        A test view that has the name of one can be only that one. Any other must lie where the
        scene's objects do, which a view in a real camera's coordinates does not.
        """
        keys_by_stem = {_get_stem(self._training, key): key for key in training_keys}
        signatures = chain.from_iterable(
            self._get_signatures(self._training, key) for key in training_keys
        )
        reference = next(signatures, None)
        if reference is None:
            return []
        selected = []
        for key in keys:
            is_near = any(
                measure_median_offset(signature, reference) < _WORKSPACE_RADIUS
                for signature in self._get_signatures(self._test, key)
            )
            self.may_share_instances |= is_near and not self._width
            if same_name_key := keys_by_stem.get(_get_stem(self._test, key)):
                selected.append(same_name_key)
            elif is_near:
                return list(training_keys)
        return selected

    def _find_same_poses(
        self, training_keys: Sequence[ViewKey], keys: Sequence[ViewKey]
    ) -> dict[ViewKey, ViewKey]:
        """Match annotated frames, which show the scene's views without noise, by object pose."""
        instances = {self._training.index.get_view_info(key).instance for key in training_keys}
        index = SignatureIndex[ViewKey]()
        posed_instances = set()
        for key in keys:
            if self._test.index.get_view_info(key).instance not in instances:
                continue
            [view] = self._test.load_views([key])
            if isinstance(view, View):
                if view.object_pose is None:  # then no other view of this source has a pose
                    break
                index.add(_compute_pose_signature(view), key)
                posed_instances.add(view.instance)
        self.may_share_instances |= bool(posed_instances)
        originals: dict[ViewKey, ViewKey] = {}
        for key in training_keys:
            instance = self._training.index.get_view_info(key).instance
            if instance in posed_instances:
                [view] = self._training.load_views([key])
                if isinstance(view, View) and view.object_pose is not None:
                    signature = _compute_pose_signature(view)._replace(key=instance)
                    originals |= dict.fromkeys(index.find_matches(signature), key)
        return originals

    def _get_signatures(self, source: SceneWorker, key: ViewKey) -> list[ViewSignature]:
        """Return no signature for a bad view, which is reported when the study uses it."""
        if source.index.features:
            [features] = source.load_features([key])
            return [] if isinstance(features, BadView) else [compute_feature_signature(features)]
        [fingerprint] = source.get_fingerprints([key])
        if isinstance(fingerprint, BadView):
            return []
        cache_key = bytes.fromhex(
            compute_digest(fingerprint.hex(), str(self._width), self._compares_cleaned[source])
        )
        if entry := self._new_entries.get(cache_key) or self._cache.get(cache_key):
            return [ViewSignature(*fields) for fields in unpack(entry)]
        signatures = []
        with suppress(BadView, ValueError):
            for cloud in self._read_clouds(source, key):
                signatures.append(
                    compute_cloud_signature(cloud.points, cloud.colors, self._width)
                    if cloud.image is None
                    else compute_image_signature(cloud.image)
                )
        self._new_entries[cache_key] = pack(signatures)
        return signatures

    def _read_clouds(self, source: SceneWorker, key: ViewKey) -> Iterator[Cloud]:
        """Yield the view as it is stored or rendered, and then as it is cleaned."""
        if has(source.scene, RecordedDataSet):
            yield source.scene.read_raw_cloud(key)
            if self._compares_cleaned[source] and source.scene.units == "metric":
                yield from (
                    cloud for cloud in source.load_clouds([key]) if isinstance(cloud, Cloud)
                )
        else:
            view = source.scene.view(key)
            yield ViewReader(raw=True).read_view(view)
            yield ViewReader().read_object(view)


def _compute_pose_signature(view: View) -> ViewSignature:
    """Use only the object's orientation in the sensor frame, whose origin varies by format."""
    assert view.object_pose is not None
    rotation = view.sensor_pose[:3, :3].T @ view.object_pose[:3, :3]
    return ViewSignature(key=view.instance, values=rotation.ravel())


def _get_stem(source: SceneWorker, key: ViewKey) -> str:
    return PurePosixPath(source.index.get_view_name(key)).stem
