"""The public interface for querying, teaching, saving and loading an agent with its features."""

import functools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from orec_sim.checkpoints.memory_format import (
    pack_memory,
    read_memory,
    resolve_saved_component,
    restore_teaching_record,
)
from orec_sim.clouds.geometry.projection import compute_pixel_box
from orec_sim.clouds.reading import Source, ViewReader
from orec_sim.contracts import Answer, Array, Observation, View
from orec_sim.contracts.abilities import Saveable, SeesImages, has
from orec_sim.contracts.base_classes import AgentBase, with_defaults
from orec_sim.errors import OrecError, WrongSettingError
from orec_sim.features.extractor import FeatureExtractor, batch_views
from orec_sim.features.probes import are_probe_outputs_close, describe_probe_cloud
from orec_sim.protocol.answers import ask_agent_in_batches
from orec_sim.protocol.teaching_record import TeachingRecord
from orec_sim.registry.component import Component
from orec_sim.registry.lookup import Spec, get_default_features, resolve_component, resolve_features
from orec_sim.utils.io.files import lock_for_writing, write_atomically

_CHECKSUM_BYTES = 8  # the end of a memory file, which includes the checksum of its body


class Recognized(NamedTuple):
    """The result for one object. Pass it to `Memory.teach` to correct its category."""

    category: str | None  #: the likeliest, even if it is not known
    confidence: float  #: from 0 to 1; the agent's, corrected by how well it fits taught views
    centroid: Array  #: (3,) in the cloud's frame; NaN for an image without depth, like `box`
    box: Array  #: (2, 3): the minimum and the maximum x, y and z
    known: bool  #: whether it is likely to be of a category that was taught
    view: View  #: of this object alone

    @property
    def points(self) -> Array:
        """The object's points, as (n, 3) in metres."""
        return self.view.points

    @property
    def pixel_box(self) -> Array | None:
        """The box (left, top, right, bottom) in pixels, or None if the cloud has no image."""
        return compute_pixel_box(self.view, self.view.picture) if self.view.picture else None


class Memory:
    """An agent together with its features, so that it can be asked about and taught views.

    Each method takes a view in any form that `read_view` does, and its `scale`, `camera` and `raw`.
    Of a whole frame, `ask` and `teach` take the object nearest to the middle of the image.
    """

    def __init__(
        self,
        agent: Spec = "default",
        features: Spec | Sequence[Component] | None = None,
        seed: int = 0,
    ) -> None:
        """Create an empty memory.

        Args:
            agent: The agent's name, class or spec.
            features: The descriptors. The default is those that the agent declares.
            seed: The seed of the agent.
        """
        if not isinstance(agent, Component):
            agent = resolve_component("agents", agent).prepare_for_study()
        if features is None or isinstance(features, str | type | Mapping | Component):
            features = [
                feature.prepare_for_study()
                for feature in resolve_features(features or get_default_features(agent))
            ]
        self.agent_spec = agent
        self.features = tuple(features)
        self.seed = seed
        self.agent = agent.build(seed)
        self.record = TeachingRecord()
        self._snapshots: dict[Path, _Snapshot] = {}  # of each file loaded or saved
        self._describer = FeatureExtractor(self.features)
        self._stored_probes: Sequence[Array | None] = ()

    @property
    def categories(self) -> dict[str, None]:
        """The names of the categories, as keys, in the order first taught."""
        return self.record.categories

    @property
    def unknown_below(self) -> float:
        """The confidence from which an object is `known`. Unless you set it, it is learned.

        A value that you set is saved with the memory. None returns to the learned one.
        """
        threshold = self.record.unknown_below
        return self.record.novelty.threshold if threshold is None else threshold

    @unknown_below.setter
    def unknown_below(self, confidence: float | None) -> None:
        if confidence is not None and not 0 <= confidence <= 1:
            raise OrecError(f"unknown_below is a confidence from 0 to 1, not {confidence}")
        self.record.unknown_below = None if confidence is None else float(confidence)

    def ask(self, view: Source, **reading: Any) -> Answer:
        """Classify one object."""
        return self.ask_all([view], **reading)[0]

    def ask_all(self, views: Iterable[Source], **reading: Any) -> list[Answer]:
        """Classify one object in each view, faster than one at a time."""
        return [
            answer._replace(scores=dict(answer.scores)) if answer.scores else answer
            for answer, _ in self._ask_views(map(ViewReader(**reading).read_object, views))
        ]

    def recognize(
        self, view: Source, segmented: bool | None = None, **reading: Any
    ) -> list[Recognized]:
        """Label a segmented cloud, or each object on the table in a whole frame.

        Args:
            view: The cloud or the frame.
            segmented: Whether `view` is a single object. By default, its points decide.
            **reading: The options `scale`, `camera` and `raw` of `read_view`.

        Returns:
            A result for each object.
        """
        return self.recognize_all([view], segmented, **reading)[0]

    def recognize_all(
        self, views: Sequence[Source], segmented: bool | None = None, **reading: Any
    ) -> list[list[Recognized]]:
        """Return what `recognize` gives for each view, but faster."""
        reader = ViewReader(**reading)
        objects = [reader.read_objects(view, segmented=segmented) for view in views]
        answers = self._ask_views(view for frame_objects in objects for view in frame_objects)
        return [
            [self._create_result(view, *next(answers)) for view in frame_objects]
            for frame_objects in objects
        ]

    def teach(self, view: Source, category: str, **reading: Any) -> None:
        """Learn that a view, or a result of `recognize`, shows `category`.

        Raises:
            OrecError: `category` is blank or is not a string, or the view cannot be used.
        """
        if not isinstance(category, str) or not category.strip():
            raise OrecError(f"a category needs a name, not {category!r}")
        object_view = (
            view.view if isinstance(view, Recognized) else ViewReader(**reading).read_object(view)
        )
        [observation] = self._compute_observations([object_view])
        self._teach_observation(observation, category)

    def get_spelling(self, category: str) -> str:
        """Return the taught name that differs from `category` at most by case, spacing or form."""
        return self.record.get_spelling(category)

    def stored_views(self) -> dict[str, int]:
        """Return how many views of each category the agent holds, if it reports that."""
        return dict(with_defaults(self.agent, AgentBase).stored_views() or {})

    def close(self) -> None:
        """Close the agent, if it can be closed."""
        with_defaults(self.agent, AgentBase).close()

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the memory to a file, without losing what other programs have taught that file.

        If the file was taught more since this memory was loaded from it or last saved to it, both
        the file and this memory end with the views of both.

        Args:
            path: A new file, or one that this memory was loaded from or saved to.
            overwrite: Whether to replace the file whatever it holds.

        Raises:
            OrecError: The file holds something else, or cannot be written.
        """
        path = Path(path)
        if not has(self.agent, Saveable):
            raise OrecError(
                f"{self.agent_spec.name} cannot be saved: give it the methods state and restore"
            )
        try:
            with lock_for_writing(path):
                if not overwrite and path.exists() and path.stat().st_size:
                    self._merge_file(path)
                probes = self._stored_probes or self._probes
                packed = pack_memory(
                    self.agent, self.agent_spec, self.features, self.seed, self.record, probes
                )
                write_atomically(path, packed, durable=True)
                self._take_snapshot(path)
        except OSError as error:
            raise OrecError(f"{path}: {error.strerror}") from None

    def _take_snapshot(self, path: Path, stamp: _FileStamp | None = None) -> None:
        """Record that the memory matches `path`, so that `save` can tell what others have added."""
        self._snapshots[path.resolve()] = _Snapshot(
            stamp=stamp or _read_file_stamp(path),
            taught=frozenset(self.record.view_hashes),
            unknown_below=self.record.unknown_below,
            unsaved_views=[],
        )

    def require_unchanged_descriptors(self) -> None:
        """Check that new feature vectors are comparable with the stored ones.

        Raises:
            OrecError: A descriptor's output has changed since the memory was saved.
        """
        for index, (feature, stored_probe) in enumerate(
            zip(self.features, self._stored_probes, strict=False)
        ):
            if not are_probe_outputs_close(feature.cls, stored_probe, self._probes[index]):
                raise OrecError(
                    f"{next(iter(self._snapshots), 'the memory')}: {feature} now gives "
                    "other values than when this memory was taught. Go back to its earlier code "
                    "or weights, or learn a new memory."
                )

    @functools.cached_property
    def _probes(self) -> list[Array | None]:
        return list(map(describe_probe_cloud, self._describer.descriptors.values()))

    def _merge_file(self, path: Path) -> None:
        """Adopt what other programs have saved to `path`, and teach it the unsaved views."""
        snapshot = self._snapshots.get(path.resolve())
        remedy = "Save it under another name, or pass overwrite=True to replace the file."
        if snapshot is None:
            raise OrecError(
                f"{path} exists, and this memory was not loaded from it or saved to it. {remedy}"
            )
        if _read_file_stamp(path) == snapshot.stamp:
            return
        with closing(_restore_memory(path, [self.agent_spec, *self.features])) as saved:
            specs = [
                list(map(str, (memory.agent_spec, *memory.features))) for memory in (self, saved)
            ]
            if specs[0] != specs[1] or not snapshot.taught <= saved.record.view_hashes:
                raise OrecError(
                    f"{path} was replaced by another memory since this one matched it. {remedy}"
                )
            for observation, category in snapshot.unsaved_views:
                saved._teach_observation(observation, category)
            if not self.record.view_hashes <= saved.record.view_hashes:
                raise OrecError(
                    f"{path} has been taught more, and this memory holds views merged from another "
                    f"file, which cannot be taught again. {remedy}"
                )
            self.agent, saved.agent = saved.agent, self.agent
        if self.record.unknown_below != snapshot.unknown_below:
            saved.record.unknown_below = self.record.unknown_below
        self.record = saved.record
        self.seed = saved.seed

    def _teach_observation(self, observation: Observation, category: str) -> None:
        category = self.get_spelling(category)
        # Some agents are fitted again for each question, so ask only as a category's views double.
        if self.record.novelty.count_views(category).bit_count() == 1:
            self.record.calibrate(self.agent, [(observation, category)])
        self.record.teach(self.agent, observation, category)
        for snapshot in self._snapshots.values():
            snapshot.unsaved_views.append((observation, category))

    def _ask_views(self, objects: Iterable[View]) -> Iterator[tuple[Answer, Observation]]:
        for views in batch_views(objects):
            observations = self._compute_observations(views)
            for view, observation in zip(views, observations, strict=True):
                if view.image is not None:
                    self._require_usable_image(view, observation)
            answers = ask_agent_in_batches(self.agent, observations, self.categories)
            yield from zip(answers, observations, strict=True)

    def _require_usable_image(self, view: View, observation: Observation) -> None:
        """Refuse to name an image by its colours alone, if every taught view also had a shape."""
        has_network = any(has(feature.cls, SeesImages) for feature in self.features)
        is_complete = all(block.values is not None for block in observation.features.values())
        has_only_clouds = self.categories and not self.record.novelty.has_unsigned_views
        if has_only_clouds and not has_network and not is_complete:
            raise WrongSettingError(
                f"{view.name}: it is a colour image without depth, and this memory was taught "
                "shapes. Put its depth image beside it and give `camera`, or use a memory that "
                "has a network or was taught images"
            )

    def _create_result(self, view: View, answer: Answer, observation: Observation) -> Recognized:
        confidence = self.record.novelty.adjust_confidence(answer, observation)
        coordinates = view.points.T.astype(float, order="C") + view.origin[:, None]
        if view.image is not None:
            coordinates = np.full((3, 1), np.nan)
        return Recognized(
            category=answer.category,
            confidence=confidence,
            centroid=coordinates.mean(axis=1),
            box=np.array([coordinates.min(axis=1), coordinates.max(axis=1)]),
            known=answer.category is not None and confidence >= self.unknown_below,
            view=view,
        )

    def _compute_observations(self, objects: Sequence[View]) -> list[Observation]:
        self.require_unchanged_descriptors()
        return self._describer.create_observations(objects)


class _FileStamp(NamedTuple):
    size: int
    mtime_ns: int
    checksum: bytes


class _Snapshot(NamedTuple):
    """A file as it was when the memory last matched it, and the views taught since."""

    stamp: _FileStamp | None
    taught: frozenset[int]
    unknown_below: float | None
    unsaved_views: list[tuple[Observation, str]]


def load_memory(
    path: str | os.PathLike[str], agent: Spec | None = None, features: Spec | None = None
) -> Memory:
    """Load what a run or `orec-sim learn` saved.

    A file never chooses code to import. If it was made with your own `module:Class`, name that
    again as `agent` or `features`.

    Raises:
        OrecError: The file cannot be read, needs a plug-in that was not named, or has other
            settings than `agent`. Only `unknown_below` can be changed.
    """
    agent_specs = [resolve_component("agents", agent)] if agent else []
    feature_specs = resolve_features(features) if features else ()
    memory = _restore_memory(Path(path), [*agent_specs, *feature_specs])
    for key, value in agent_specs[0].options if agent_specs else ():
        saved_value = memory.agent_spec.get_settings().get(key)
        if key == "unknown_below" and value != saved_value:
            memory.unknown_below = value
        elif str(value) != str(saved_value):
            raise OrecError(f"{path} holds {memory.agent_spec}, whose {key} cannot be changed now")
    return memory


def _restore_memory(path: Path, trusted: Sequence[Component]) -> Memory:
    stamp = _read_file_stamp(path)
    body = read_memory(path)
    if body.get("features") == []:
        raise OrecError(
            f"{path} holds a detector, for `orec-sim detector detect`, or a navigating robot, for "
            "`orec_sim.load_robot`"
        )
    try:
        agent_spec = resolve_saved_component("agents", body["agent"], trusted)
        features = [
            resolve_saved_component("features", entry, trusted) for entry in body["features"]
        ]
        memory = Memory(agent_spec, features, body["seed"])
        memory.agent.restore(body["state"])
        memory.record = restore_teaching_record(body, memory.stored_views())
        memory._stored_probes = body.get("probes", ())
    except OrecError as error:
        raise OrecError(f"{path}: {error}") from None
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise OrecError(f"{path}: this memory does not fit its agent: {error!r}") from None
    memory._take_snapshot(path, stamp)
    return memory


def _read_file_stamp(path: Path) -> _FileStamp | None:
    """Return a value that changes whenever the file is replaced, or None if it is unreadable."""
    try:
        with path.open("rb") as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(max(size - _CHECKSUM_BYTES, 0))
            mtime_ns = os.fstat(file.fileno()).st_mtime_ns
            return _FileStamp(size=size, mtime_ns=mtime_ns, checksum=file.read())
    except OSError:
        return None
