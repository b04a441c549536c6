"""Teaching on one source of views, and quizzing on another."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from orec_sim.clouds.preprocessing.whole_shapes import normalize_cloud
from orec_sim.contracts import Array, Cloud, View, ViewInfo, ViewKey
from orec_sim.contracts.views import Split
from orec_sim.errors import BadView, OrecError, create_unknown_name_error
from orec_sim.utils.names import compute_category_key, format_list_note
from orec_sim.utils.seeds import compute_digest
from orec_sim.workers.scene_worker import SceneIndex, SceneWorker

_TEST_PREFIX = "test:"  # before a view's name, since both sources may have a mug/1.pcd
_MAX_LISTED_CATEGORIES = 200


class CombinedSceneWorker(SceneWorker):
    """A scene with the test views of another. In each category, those are numbered last.

    Args:
        training: The source of the training views.
        test: The source of the test views.
        test_keys: For each taught category, its test views, by their keys in `test`.
        notes: Messages for the user on how the two were combined.
        normalize: Whether to give the clouds of both sources one size, because one has no unit.
        shares_instances: Whether equal instance names in the two mean the same physical object.
    """

    def __init__(
        self,
        training: SceneWorker,
        test: SceneWorker,
        test_keys: Mapping[str, Sequence[ViewKey]],
        *,
        notes: Sequence[str],
        normalize: bool,
        shares_instances: bool,
    ) -> None:
        vars(self).update(vars(training))
        self._training_index = training.index
        self.test = test
        self._test_keys = test_keys
        self._normalize = normalize
        self._test_identity = compute_digest(test.compute_identity(), str(test_keys), normalize)
        self._test_notes = [*test.notes, *notes]
        self.index = self._merge_indexes(test.index, "" if shares_instances else _TEST_PREFIX)

    @property
    def notes(self) -> list[str]:
        """The notes of both sources, and those on how they were combined."""
        return [*super().notes, *self._test_notes]

    @property
    def recorded_files(self) -> list[Path]:
        """The files and directories that either source reads its views from."""
        return [*super().recorded_files, *self.test.recorded_files]

    def compute_identity(self) -> str:
        """Compute a digest of both sources, and of how they are combined."""
        return compute_digest(super().compute_identity(), self._test_identity)

    def get_fingerprints(self, keys: Sequence[ViewKey]) -> list[bytes | BadView]:
        """Return each view's key in the feature cache, or its error."""
        return self._dispatch(SceneWorker.get_fingerprints, keys, _mark_normalized)

    def load_views(self, keys: Sequence[ViewKey]) -> list[View | BadView]:
        """Return each view, or its error."""
        return self._dispatch(SceneWorker.load_views, keys, _normalize_view)

    def load_clouds(self, keys: Sequence[ViewKey]) -> list[Cloud | BadView]:
        """Return each view's cloud, or its error."""
        return self._dispatch(SceneWorker.load_clouds, keys, normalize_cloud)

    def load_features(self, keys: Sequence[ViewKey]) -> list[Array | BadView]:
        """Return each view's precomputed features, or its error."""
        return self._dispatch(SceneWorker.load_features, keys, None)

    def _dispatch(
        self,
        method: Callable[..., list[Any]],
        keys: Sequence[ViewKey],
        normalize: Callable[[Any], Any] | None,
    ) -> list[Any]:
        """Call a `SceneWorker` method on the source of each key, and merge the results in order."""
        # An offset is negative for a training view, and is otherwise the index of a test view.
        contents = self._training_index.contents
        offsets = [(key, key.number - len(contents[key.category])) for key in keys]
        training_keys = [key for key, offset in offsets if offset < 0]
        test_keys = [
            self._test_keys[key.category][offset] for key, offset in offsets if offset >= 0
        ]
        training_results = iter(method(self, training_keys))
        # By name, since the test source may be a proxy of another actor.
        test_results = iter(getattr(self.test, method.__name__)(test_keys) if test_keys else ())
        results = []
        for key, offset in offsets:
            result = next(training_results if offset < 0 else test_results)
            if offset >= 0 and key.viewpoint:
                result = BadView("a recorded view has one viewpoint")
            elif self._normalize and normalize and not isinstance(result, BadView):
                result = normalize(result)
            results.append(result)
        return results

    def _merge_indexes(self, test: SceneIndex, instance_prefix: str) -> SceneIndex:
        contents = {}
        split = {}
        for category, views in self._training_index.contents.items():
            infos = map(test.get_view_info, self._test_keys[category])
            test_views = [
                ViewInfo(name=_TEST_PREFIX + name, instance=instance and instance_prefix + instance)
                for name, instance in infos
            ]
            contents[category] = [*views, *test_views]
            training_numbers = list_training_numbers(self._training_index, category)
            split[category] = Split(
                train=training_numbers, test=range(len(views), len(contents[category]))
            )
        return self._training_index._replace(contents=contents, split=split, views_may_change=True)


def list_training_numbers(index: SceneIndex, category: str) -> Sequence[int]:
    """Return the numbers of the views of `category` that are taught when another source tests."""
    return index.split[category].train if index.split else range(len(index.contents[category]))


def match_test_views(
    training: SceneIndex, test: SceneIndex, category_map: Mapping[str, str]
) -> tuple[dict[str, list[ViewKey]], list[str]]:
    """Match the categories of the test data with those that are taught.

    Args:
        training: The index of the training data.
        test: The index of the test data.
        category_map: For a category of the test data, the taught one that it stands for.

    Returns:
        The keys in `test` of each taught category's test views, and notes for the user.

    Raises:
        OrecError: The two hold different kinds of views, or have no category in common.
    """
    if training.features != test.features:
        raise OrecError(
            "the data and the test data must both hold clouds, or both hold features of one "
            "kind and length"
        )
    matches = _match_categories(list(training.contents), list(test.contents), category_map)
    test_keys: dict[str, list[ViewKey]] = {category: [] for category in training.contents}
    for name, category in matches.items():
        numbers = test.split[name].test if test.split else range(len(test.contents[name]))
        test_keys[category] += [ViewKey(name, number) for number in numbers]
    heading = "Left out these categories of the test data, which match none that is taught"
    unmatched = [name for name in test.contents if name not in matches]
    return test_keys, format_list_note(heading, unmatched, _MAX_LISTED_CATEGORIES)


def _mark_normalized(fingerprint: bytes) -> bytes:
    return bytes.fromhex(compute_digest("normalized", fingerprint.hex()))


def _normalize_view(view: View) -> View:
    return normalize_cloud(view).copy_as("object")


def _match_categories(
    training_names: list[str], test_names: list[str], category_map: Mapping[str, str]
) -> dict[str, str]:
    """Map each test category to the training category with its name, or its `category_map` name."""
    training_by_key = {compute_category_key(name): name for name in training_names}
    test_by_key = {compute_category_key(name): name for name in test_names}
    matches = {
        name: training_by_key[key] for key, name in test_by_key.items() if key in training_by_key
    }
    for test_name, training_name in category_map.items():
        test_key = compute_category_key(test_name)
        training_key = compute_category_key(training_name)
        if test_key not in test_by_key:
            raise create_unknown_name_error(
                "category of the test data, in the category map:", test_name, test_names
            )
        if training_key not in training_by_key:
            raise create_unknown_name_error(
                "taught category, in the category map:", training_name, training_names
            )
        matches[test_by_key[test_key]] = training_by_key[training_key]
    if not matches:
        raise OrecError(
            f"no category of the test data, such as {test_names[0]!r}, has the name of one that is "
            f"taught, such as {training_names[0]!r}. Match them with `category_map` "
            "test_name=taught_name"
        )
    return matches
