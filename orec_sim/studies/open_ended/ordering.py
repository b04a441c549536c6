"""One ordering: the order of the categories, and the order in which their views are used."""

import functools
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import batched, islice
from typing import NamedTuple

import numpy as np

from orec_sim.contracts import Array, Observation, ViewInfo, ViewKey
from orec_sim.errors import BadView, OrecError
from orec_sim.protocol.answers import MAX_QUERY_BATCH_SIZE
from orec_sim.protocol.lesson import ObservationSource
from orec_sim.utils.seeds import compute_stable_hash, create_rng
from orec_sim.workers.observations import DescribedView, ObservationCache
from orec_sim.workers.scene_worker import SceneIndex

_HELD_OUT_FRACTION = 0.2
_MAX_QUIZ_VIEWS = 20  # per category, in the final quiz of a split by instance
_MIN_PREFETCHED_VIEWS = 6  # per category
_MAX_PREFETCHED_VIEWS = 32
_MIN_PREFETCHED_TOTAL = 64  # of a request near the end of a lesson
_INTRODUCTION_VIEWS = 3  # prefetched in addition for a category that has not been started
_MIN_UNSTARTED_CATEGORIES = 5  # that are prefetched
_MIN_LARGE_FLEET_ROBOTS = 64
_MAX_PREFETCHED_CATEGORIES = 256
_MAX_SHORT_LESSON_CATEGORIES = 12  # A robot prefetches so short a lesson in one request.


class SamplingConfig(NamedTuple):
    """How views are assigned to runs."""

    seed: int
    split: str
    skip_bad: bool
    robot_count: int | None  # None outside a fleet


class Ordering(ObservationSource):
    """Supplies the views of one run.

    The order depends on the seed, the ordering's number and the category, never on the agent.

    Args:
        index: The categories and views of the scene.
        observations: The cache through which features are fetched.
        sampling: The seed and the split.
        ordering_number: The number of this ordering in the study.
        robot_index: The robot's index in a fleet, which selects a partition of the views, or None.
        batch_size: The number of views to prefetch in one request.
        shares_category_order: Whether all robots of a fleet use the same order of categories.
    """

    def __init__(
        self,
        index: SceneIndex,
        observations: ObservationCache,
        sampling: SamplingConfig,
        *,
        ordering_number: int,
        robot_index: int | None,
        batch_size: int,
        shares_category_order: bool,
    ) -> None:
        self._index = index
        self._observations = observations
        self._sampling = sampling
        self._robot_index = robot_index
        self._batch_size = batch_size
        self._fleet_seed = (sampling.seed, ordering_number)
        self._run_seed = self._fleet_seed + (() if robot_index is None else (robot_index,))
        order_seed = self._fleet_seed if shares_category_order else self._run_seed
        self.categories: Sequence[str] = sorted(
            index.list_teachable_categories(sampling.split),
            key=lambda category: compute_stable_hash(*order_seed, "category", category),
        )
        self._positions = {category: index for index, category in enumerate(self.categories)}
        self.skipped: list[str] = []  # the error of each unusable view
        self.instances: dict[str, str] = {}  # by the name of each view used; empty if unknown
        self.keys_by_observation: dict[int, ViewKey] = {}  # by id; only filled in a fleet
        self._fingerprints: dict[ViewKey, bytes] = {}
        self._view_names: dict[ViewKey, str] = {}
        self._view_counts: dict[str, int] = {}  # of the views that this run may use
        self._queues: dict[str, deque[int]] = {}  # the numbers of the unused views
        self._prefetched: set[ViewKey] = set()  # and not yet drawn
        self._is_lesson_prefetch_pending = (
            robot_index is not None and len(self.categories) <= _MAX_SHORT_LESSON_CATEGORIES
        )
        self._test_numbers: dict[str, list[int]] = {}
        self._started_categories: dict[str, None] = {}  # an ordered set
        self._teacher_test_views: dict[tuple[str, int | None], list[ViewKey]] = {}

    @property
    def fingerprints(self) -> dict[str, str]:
        """The fingerprint of each view shown, by name. Empty if the views cannot change."""
        return {self.get_view_name(key): value.hex() for key, value in self._fingerprints.items()}

    def draw(self, category: str, count: int = 1) -> list[ViewKey]:
        """Take exactly `count` unused views of `category`, or none if too few are left."""
        keys = self.draw_up_to(category, count)
        if len(keys) < count:
            self._queues[category].extendleft(key.number for key in reversed(keys))
            return []
        return keys

    def draw_up_to(self, category: str, count: int | None = None) -> list[ViewKey]:
        """Take at most `count` unused views of `category`, by default all of them."""
        queue = self._get_queue(category)
        self._started_categories[category] = None
        if count is None:
            count = len(queue)
        keys: list[ViewKey] = []
        while queue and len(keys) < count:
            key = ViewKey(category, queue[0])
            # What earlier runs left in memory must not matter, or a repeated study would prefetch
            # other views, and start the scene for them.
            if key not in self._prefetched or key not in self._observations:
                numbers = islice(queue, min(count - len(keys), MAX_QUERY_BATCH_SIZE))
                requested = [ViewKey(category, number) for number in numbers]
                if self._is_lesson_prefetch_pending:
                    self._is_lesson_prefetch_pending = False
                    requested += self._iterate_shortest_lesson_keys()
                else:
                    requested += self._iterate_prefetch_keys(category)
                self._observations.fetch(requested)
                self._prefetched.update(requested)
            self._prefetched.remove(key)
            queue.popleft()
            if self._check_usable(self._observations[key]):
                keys.append(key)
        return keys

    def test_views(self, category: str, count: int | None = None) -> list[ViewKey]:
        """Return at most `count` views of `category` that are never taught, the same each time."""
        queue = self._get_queue(category)
        if category not in self._test_numbers:
            test_count = max(round(_HELD_OUT_FRACTION * self._view_counts[category]), 1)
            test_count = min(test_count, len(queue) - 1)
            self._test_numbers[category] = [queue.pop() for _ in range(test_count)]
        if (category, count) not in self._teacher_test_views:
            keys = [ViewKey(category, number) for number in self._test_numbers[category][:count]]
            self._teacher_test_views[category, count] = self._filter_usable(keys)
        return self._teacher_test_views[category, count]

    def get_held_out_views(self, categories: Sequence[str]) -> list[ViewKey]:
        """Return the split's test views for a final quiz, or none if the teacher gave a quiz."""
        if self._teacher_test_views:
            return []
        max_count = _MAX_QUIZ_VIEWS if self._sampling.split == "instance" else None
        keys = [
            ViewKey(category, number)
            for category in categories
            for number in self._test_numbers.get(category, [])[:max_count]
        ]
        return self._filter_usable(keys)

    def observe(self, key: ViewKey) -> Observation:
        """Return the observation of a view, and record its fingerprint."""
        return self._unwrap_observation(key, self._observations[key])

    def observe_all(self, keys: Sequence[ViewKey]) -> list[Observation]:
        """Return the observations of several views, fetched in one batch."""
        entries = self._observations.fetch(keys)
        return list(map(self._unwrap_observation, keys, entries, strict=True))

    def get_view_name(self, key: ViewKey) -> str:
        """Return the name of a view, and record its physical object in `instances`."""
        name = self._view_names.get(key)
        if name is None:
            name = self._view_names[key] = self._index.get_view_name(key)
            self.instances.setdefault(name, self._index.get_view_info(key).instance or "")
        return name

    def observe_from_viewpoint(self, key: ViewKey) -> Observation | None:
        """Return the observation from `key.viewpoint`, or None if that view is unusable.

        Raises:
            OrecError: The scene has a single viewpoint.
        """
        if not self._index.has_viewpoints:
            raise OrecError(
                f"the agent asked to look again, but the scene {self._index.name} has only one "
                "viewpoint for each view"
            )
        entry = self._observations[key._replace(viewpoint=int(key.viewpoint))]
        return None if isinstance(entry, BadView) else entry.observation

    def _unwrap_observation(self, key: ViewKey, entry: DescribedView | BadView) -> Observation:
        if isinstance(entry, BadView):
            raise entry.to_study_error()
        if self._index.views_may_change:
            self._fingerprints[key] = entry.fingerprint
        if self._robot_index is not None:
            self.keys_by_observation[entry.observation.id] = key
        return entry.observation

    def _filter_usable(self, keys: Sequence[ViewKey]) -> list[ViewKey]:
        return [
            key
            for batch in batched(keys, MAX_QUERY_BATCH_SIZE, strict=False)
            for key, entry in zip(batch, self._observations.fetch(batch), strict=True)
            if self._check_usable(entry)
        ]

    def _check_usable(self, entry: DescribedView | BadView) -> bool:
        """Return whether a view is usable. An unusable one raises, unless `skip_bad` is set."""
        if not isinstance(entry, BadView):
            return True
        if not self._sampling.skip_bad:
            raise entry.to_study_error()
        self.skipped.append(str(entry))
        return False

    def _get_queue(self, category: str) -> deque[int]:
        if category not in self._queues:
            self._create_queue(category)
        return self._queues[category]

    def _create_queue(self, category: str) -> None:
        """Shuffle this run's views of `category`, and separate the split's test views."""
        sampling = self._sampling
        views = self._index.contents[category]
        official = self._index.split[category] if sampling.split == "official" else None
        view_count = len(official.train if official else views)
        rng = create_rng(*self._run_seed, "views", category)
        if self._robot_index is None:
            order = rng.permutation(view_count).tolist()
        else:
            partitions = _partition_views(sampling.seed, category, view_count, sampling.robot_count)
            order = rng.permutation(partitions[self._robot_index]).tolist()
        if official:
            order = [official.train[index] for index in order]
            self._test_numbers[category] = rng.permutation(np.array(official.test, int)).tolist()
        elif sampling.split == "instance":
            held_out = self._choose_held_out_instances(category, views)
            self._test_numbers[category] = [i for i in order if views[i].instance in held_out]
            order = [i for i in order if views[i].instance not in held_out]
        self._queues[category] = deque(order)
        self._view_counts[category] = len(order)

    def _choose_held_out_instances(
        self, category: str, views: Sequence[ViewInfo]
    ) -> set[str | None]:
        """Choose the same objects for every robot, so that none is quizzed on a shared object."""
        instances = sorted(
            {view.instance for view in views},
            key=lambda instance: compute_stable_hash(
                *self._fleet_seed, "held out", category, str(instance)
            ),
        )
        count = max(round(_HELD_OUT_FRACTION * len(instances)), 1) if len(instances) > 1 else 0
        return set(instances[:count])

    def _iterate_shortest_lesson_keys(self) -> Iterator[ViewKey]:
        """Yield the views that the default teacher uses if the agent passes every round at once.

        In one request, the views of an object are rendered while its model is in the CPU's cache.
        """
        for position, category in enumerate(self.categories):
            round_count = len(self.categories) - max(position, 1)
            for number in islice(self._get_queue(category), _INTRODUCTION_VIEWS + round_count):
                yield ViewKey(category, number)

    def _iterate_prefetch_keys(self, current_category: str) -> Iterator[ViewKey]:
        """Yield the next views of the started categories and of those that follow them."""
        started = self._started_categories
        # No other run uses a robot's views, and many robots keep the workers busy without batches.
        is_large_fleet = (self._sampling.robot_count or 0) >= _MIN_LARGE_FLEET_ROBOTS
        if len(started) > _MAX_PREFETCHED_CATEGORIES:  # a window keeps each fetch bounded
            start = self._positions.get(current_category, 0)
            categories = list(self.categories[start : start + _MAX_PREFETCHED_CATEGORIES])
        else:
            unstarted = (category for category in self.categories if category not in started)
            count = max(_MIN_UNSTARTED_CATEGORIES, self._batch_size // _MAX_PREFETCHED_VIEWS)
            categories = [*started, *islice(unstarted, 1 if is_large_fleet else count)]
        view_count = max(_MIN_PREFETCHED_VIEWS, self._batch_size // len(categories))
        view_count = 1 if is_large_fleet else min(view_count, _MAX_PREFETCHED_VIEWS)
        # A lesson may end one round after its last category, and more views would then be wasted.
        round_count = len(self.categories) - len(started) + 1
        view_count = min(view_count, max(round_count, _MIN_PREFETCHED_TOTAL // len(categories)))
        for category in categories:
            count = view_count if category in started else view_count + _INTRODUCTION_VIEWS
            for number in islice(self._get_queue(category), count):
                yield ViewKey(category, number)


@functools.lru_cache(maxsize=2000)
def _partition_views(seed: int, category: str, view_count: int, robot_count: int) -> list[Array]:
    return np.array_split(create_rng(seed, "shares", category).permutation(view_count), robot_count)
