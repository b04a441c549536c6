"""Look up transforms between the frames of a bag, from /tf_static and /tf, at any time."""

import array
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from orec_sim.clouds.geometry.transforms import invert_pose, pose_from_quaternion
from orec_sim.clouds.io.ros.bag_files import Bag, get_stamp
from orec_sim.clouds.io.ros.messages import get_frame_id, get_transform_values
from orec_sim.contracts import Array

_MAX_EXTRAPOLATION = 0.25  # seconds before the first and after the last sample of a moving frame


class _Track:
    """Holds the poses of one frame in its parent, over time."""

    def __init__(self, samples: Array, parents: list[str], is_static: bool) -> None:
        """Sort (n, 8) `samples`, each a stamp, a translation and a quaternion, by time."""
        order = samples[:, 0].argsort(kind="stable")
        self._stamps = samples[order, 0]
        self._values = samples[order, 1:]
        self._parents = [parents[index] for index in order]
        self._is_static = is_static
        self._is_constant = bool((self._values == self._values[0]).all())

    def get_pose(self, stamp: float) -> tuple[str, Array] | None:
        """Return the parent and the pose in it, or None if `stamp` is outside the samples."""
        after = int(self._stamps.searchsorted(stamp, side="right"))
        before = max(after - 1, 0)
        values = self._values[before]
        if not (self._is_static or self._is_constant):
            if not 0 < after < len(self._stamps):
                if abs(stamp - self._stamps[before]) > _MAX_EXTRAPOLATION:
                    return None
            elif self._parents[before] == self._parents[after]:
                return self._parents[before], self._interpolate(before, stamp)
        return self._parents[before], pose_from_quaternion(values[:3], values[3:].tolist())

    def _interpolate(self, index: int, stamp: float) -> Array:
        from scipy.spatial.transform import Rotation, Slerp

        start, end = self._values[index : index + 2]
        fraction = (stamp - self._stamps[index]) / (self._stamps[index + 1] - self._stamps[index])
        rotation = Slerp([0, 1], Rotation.from_quat([start[3:], end[3:]]))(fraction)
        translation = start[:3] + fraction * (end[:3] - start[:3])
        return pose_from_quaternion(translation, rotation.as_quat())


class TransformTree:
    """Holds the transforms that lead from some frames towards the root of a bag's tree."""

    def __init__(self, bag: Bag, topics: list[str], frames: tuple[str, str]) -> None:
        """Read `topics`, and keep only the transforms of `frames` and their ancestors."""
        parents_by_child = defaultdict(set)
        for _, _, transform in _read_transforms(bag, topics):
            parents_by_child[transform.child_frame_id.lstrip("/")].add(get_frame_id(transform))
        first, second = (_find_ancestors(frame, parents_by_child) for frame in frames)
        self.is_connected = not first.isdisjoint(second)
        self._tracks = _read_tracks(bag, topics, first | second) if self.is_connected else {}

    def look_up_transform(
        self, source: str, source_stamp: float, target: str, target_stamp: float
    ) -> Array | None:
        """Return the 4 × 4 matrix from `source` to `target`, or None if it is unknown then.

        Points are taken to rest in the frames' nearest common ancestor between the two stamps.
        """
        source_poses = self._compute_poses_in_ancestors(source, source_stamp)
        for ancestor, pose in self._compute_poses_in_ancestors(target, target_stamp).items():
            if ancestor in source_poses:
                return invert_pose(pose) @ source_poses[ancestor]
        return None

    def _compute_poses_in_ancestors(self, frame: str, stamp: float) -> dict[str, Array]:
        poses = {frame: np.eye(4)}
        while frame in self._tracks:
            link = self._tracks[frame].get_pose(stamp)
            if link is None:
                break
            parent, pose = link
            if parent in poses:  # a cycle
                break
            poses[parent] = pose @ poses[frame]
            frame = parent
        return poses


def find_transform_tree(bag: Bag, topic: str, frames: tuple[str, str]) -> TransformTree | None:
    """Return a tree that connects two frames, or None if the bag has none.

    Robots in one bag may share frame names, so the transforms in the namespaces above the image
    topic `topic` come first. /tf is read only if /tf_static does not suffice.
    """
    all_topics = bag.get_topics("TFMessage", "tfMessage")
    local_topics = [name for name in all_topics if topic.startswith(name.rpartition("/")[0] + "/")]
    static_topics = [name for name in local_topics if _is_static(name)]
    for topics in dict.fromkeys(map(tuple, (static_topics, local_topics, all_topics))):
        tree = TransformTree(bag, list(topics), frames)
        if tree.is_connected:
            return tree
    return None


def _is_static(topic: str) -> bool:
    return topic.endswith("tf_static")


def _read_transforms(bag: Bag, topics: list[str]) -> Iterator[tuple[str, float, Any]]:
    for record in bag.read_records(topics):
        for transform in record.message.transforms:
            yield record.topic, get_stamp(transform, record.recorded_ns), transform


def _find_ancestors(frame: str, parents_by_child: dict[str, set[str]]) -> set[str]:
    """Return `frame` and every frame that is ever above it."""
    ancestors = {frame}
    pending = [frame]
    while pending:
        new_parents = parents_by_child.get(pending.pop(), set()) - ancestors
        ancestors |= new_parents
        pending += new_parents
    return ancestors


def _read_tracks(bag: Bag, topics: list[str], frames: set[str]) -> dict[str, _Track]:
    samples: dict[str, array.array[float]] = defaultdict(lambda: array.array("d"))
    parents = defaultdict(list)
    frame_names = {frame: frame for frame in frames}  # so that each name is stored once
    dynamic_frames = set()
    for topic, stamp, transform in _read_transforms(bag, topics):
        child = transform.child_frame_id.lstrip("/")
        if child in frames:
            translation, rotation = get_transform_values(transform.transform)
            samples[child].extend((stamp, *translation, *rotation))
            parents[child].append(frame_names[get_frame_id(transform)])
            if not _is_static(topic):
                dynamic_frames.add(child)
    return {
        child: _Track(np.reshape(values, (-1, 8)), parents[child], child not in dynamic_frames)
        for child, values in samples.items()
    }
