"""The clouds of an interactive lesson, in the order in which they are shown."""

import functools
from collections.abc import Sequence

from cachetools import LRUCache

from orec_sim.contracts import Array, Observation, View, ViewKey
from orec_sim.errors import BadView, OrecError
from orec_sim.features.extractor import FeatureExtractor
from orec_sim.features.probes import describe_probe_cloud
from orec_sim.studies.planning.plan import Plan
from orec_sim.teaching.steps import Step
from orec_sim.utils.seeds import create_rng

_IDS_PER_CLOUD = 10_000  # more than the number of objects in any frame
_CACHED_CLOUD_COUNT = 16


class ShuffledViews:
    """The objects of a scene's shuffled clouds, and their features.

    An object's id is `cloud_index * _IDS_PER_CLOUD + object_number`. The objects of a frame are
    numbered from 1, and a cloud of a single object has the object number 0. A `ViewKey` holds the
    person's label and the object's id.

    Attributes:
        cloud_names: The name of each cloud, by its index.
    """

    categories: Sequence[str] = ()

    def __init__(self, plan: Plan) -> None:
        self._scene = plan.scene
        self._describer = FeatureExtractor(plan.features)
        keys = plan.index.keys()
        self._keys = [keys[i] for i in create_rng(plan.seed, "shelf").permutation(len(keys))]
        self.cloud_names = [plan.index.get_view_info(key).name for key in self._keys]
        self._index_by_name = {name: index for index, name in enumerate(self.cloud_names)}
        self._observations: dict[int, Observation] = {}
        self._clouds: LRUCache[int, tuple[View | None, list[View]]] = LRUCache(_CACHED_CLOUD_COUNT)
        self._object_ids: dict[int, list[int]] = {}

    @functools.cached_property
    def probes(self) -> list[Array | None]:
        """The output of each descriptor for one fixed cloud."""
        return list(map(describe_probe_cloud, self._describer.descriptors.values()))

    def require_usable_view(self) -> None:
        """Check that at least one object can be shown and described.

        Raises:
            OrecError: No object can. The message gives the first cloud's cause.
        """
        first_error = None
        for cloud_index in range(len(self.cloud_names)):
            try:
                self.observe(ViewKey("", self.list_object_ids(cloud_index)[0]))
            except OrecError as error:
                first_error = first_error or error
            else:
                return
        raise OrecError(f"None of the {len(self.cloud_names):,} clouds can be used: {first_error}")

    def load_cloud(self, cloud_index: int) -> tuple[View | None, list[View]]:
        """Return the whole frame, or None for a cloud of a single object, and the objects."""
        if cloud_index not in self._clouds:
            self._clouds[cloud_index] = self._scene.load_objects(self._keys[cloud_index])
        return self._clouds[cloud_index]

    def load_object(self, object_id: int) -> tuple[View, View | None]:
        """Return an object's view, and its frame if it is in one.

        Raises:
            BadView: No object has the id `object_id`.
        """
        cloud_index = self.get_cloud_index(object_id)
        is_in_range = 0 <= cloud_index < len(self.cloud_names)
        object_ids = self.list_object_ids(cloud_index) if is_in_range else []
        if object_id not in object_ids:
            raise BadView(f"there is no such object: {object_id}")
        frame, objects = self.load_cloud(cloud_index)
        return objects[object_ids.index(object_id)], frame

    def list_object_ids(self, cloud_index: int) -> list[int]:
        """Return the ids of a cloud's objects, in the order of `load_cloud`."""
        if cloud_index not in self._object_ids:
            frame, objects = self.load_cloud(cloud_index)
            numbers = [0] if frame is None else range(1, len(objects) + 1)
            self._object_ids[cloud_index] = [self.get_object_id(cloud_index, n) for n in numbers]
        return self._object_ids[cloud_index]

    def get_object_id(self, cloud_index: int, object_number: int = 0) -> int:
        """Return the id of an object of a frame or, by default, of the cloud as a single object."""
        return cloud_index * _IDS_PER_CLOUD + object_number

    def get_cloud_index(self, object_id: int) -> int:
        """Return the index of the cloud that contains an object."""
        return object_id // _IDS_PER_CLOUD

    def is_whole_cloud(self, object_id: int) -> bool:
        """Return whether an object is a whole cloud, and not one of a frame's objects."""
        return object_id % _IDS_PER_CLOUD == 0

    def create_step(self, object_id: int, category: str, was_asked: bool) -> Step:
        """Return the row of steps.csv for a label or, with an empty `category`, for a skip."""
        cloud_index, object_number = divmod(object_id, _IDS_PER_CLOUD)
        return Step(
            view=self.cloud_names[cloud_index],
            thing=object_number,
            category=category,
            asked=int(was_asked),
            fingerprint=self._compute_fingerprint(cloud_index),
        )

    def find_object_id(self, step: Step) -> int | None:
        """Return the id of a step's object, even in a renamed file, or None if it is missing."""
        index = self._index_by_name.get(step.view)
        if index is None or self._compute_fingerprint(index) != step.fingerprint:
            index = self._index_by_fingerprint.get(step.fingerprint) if step.fingerprint else None
        return None if index is None else self.get_object_id(index, step.thing)

    def observe(self, key: ViewKey) -> Observation:
        """Return an object's features, which are computed once.

        Raises:
            BadView: The object does not exist, or has none of the features.
        """
        if key.number not in self._observations:
            view, _ = self.load_object(key.number)
            [observation] = self._describer.create_observations([view])
            if all(block.values is None for block in observation.features.values()):
                raise BadView(
                    f"{self.get_view_name(key)}: it has no {' or '.join(observation.features)}"
                )
            self._observations[key.number] = observation
        return self._observations[key.number]

    def observe_all(self, keys: Sequence[ViewKey]) -> list[Observation]:
        """Return the features of each object."""
        return list(map(self.observe, keys))

    def get_view_name(self, key: ViewKey) -> str:
        """Return the cloud's name, with `#number` appended for an object of a frame."""
        cloud_index, object_number = divmod(key.number, _IDS_PER_CLOUD)
        cloud_name = self.cloud_names[cloud_index]
        return f"{cloud_name}#{object_number}" if object_number else cloud_name

    def observe_from_viewpoint(self, key: ViewKey) -> None:
        """Return None, since an interactive lesson has no other viewpoints."""
        return

    def draw(self, category: str, count: int | None = None) -> list[ViewKey]:
        """Return no views, since the person chooses them."""
        return []

    draw_up_to = draw
    test_views = draw

    def get_held_out_views(self, categories: Sequence[str]) -> list[ViewKey]:
        """Return no views, since an interactive lesson has no final quiz."""
        return []

    def _compute_fingerprint(self, cloud_index: int) -> str:
        if not self._scene.index.views_may_change:
            return ""
        [fingerprint] = self._scene.get_fingerprints([self._keys[cloud_index]])
        return "unreadable" if isinstance(fingerprint, BadView) else fingerprint.hex()

    @functools.cached_property
    def _index_by_fingerprint(self) -> dict[str, int]:
        return {self._compute_fingerprint(index): index for index in range(len(self.cloud_names))}
