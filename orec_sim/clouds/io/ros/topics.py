"""Decide which topics of a bag belong together, by their encodings, frames and namespaces."""

import itertools
import re
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

from orec_sim.clouds.geometry.calibration import (
    is_calibrated,
    is_rectified_name,
    read_camera_info,
    split_words,
)
from orec_sim.clouds.io.ros.bag_files import Bag
from orec_sim.clouds.io.ros.images import decode_image
from orec_sim.clouds.io.ros.messages import get_frame_id
from orec_sim.errors import WrongSettingError
from orec_sim.utils.names import match_name

NO_COLOR = "none"
_TRANSPORT_SUFFIX = re.compile(r"/(compressed|compressedDepth|zstd)$")
_DATA_COMPONENT = re.compile(
    r"(aligned_|registered_)?(depth|points|point_?cloud)(_registered|_aligned|_\d+|_to_\w+)?", re.I
)
_COLOR_WORDS = {"color", "colour", "rgb"}
# Images with the encoding of depth or of colour that show something else.
_OTHER_WORDS = {"ir", "infra", "infrared", "amplitude", "intensity", "confidence", "disparity"}
_OTHER_WORDS |= {"thermal", "normals", "mask", "labels", "segmentation", "debug", "annotated"}
_OTHER_WORDS |= {"colormap", "colorized", "colorizer", "visualization"}
# The words by which image_proc's variants of one camera's images differ.
_VARIANT_WORDS = {"image", "raw", "rect", "rectified", *_COLOR_WORDS}
_UNUSABLE_COST = 4  # of depth that has only 8 bits
_PROBED_MESSAGES = 5  # the first ones of a topic may be empty


class MissingSettingError(WrongSettingError):
    """A bag can be read only once a parameter is given."""

    def __init__(self, cause: str, parameter: str, options: Sequence[str] = ()) -> None:
        self.cause = cause
        self.parameter = parameter
        self.options = tuple(options)
        separator = ": " if len(options) > 1 else " "
        super().__init__(f"{cause}; pass `{parameter}`{separator}{', '.join(options)}".rstrip())


class Stream(NamedTuple):
    """Describes a topic of clouds or images, based on its first message."""

    topic: str
    kind: Literal["cloud", "depth", "color", "other", "undecodable"]
    frame_id: str
    shape: tuple[int, ...] = ()  # an image's height and width
    # Among the variants of one stream, the one with the lowest cost loses the least information.
    cost: int = 0

    @property
    def base_topic(self) -> str:
        """The topic without the suffix of its image_transport plug-in."""
        return _TRANSPORT_SUFFIX.sub("", self.topic)

    @property
    def namespace(self) -> str:
        """The namespace in which image_transport expects the stream's `camera_info`."""
        return self.base_topic.rpartition("/")[0]

    @property
    def is_rectified(self) -> bool | None:
        """Whether the topic's name marks the images as rectified, or None if unspecified."""
        return is_rectified_name(self.base_topic)

    @property
    def registration_target(self) -> set[str] | None:
        """The words in the topic's name for the camera to which depth is registered, if any."""
        for component in reversed(self.base_topic.split("/")):
            words = split_words(component)
            if "to" in words and "depth" in words[: words.index("to")]:
                return _expand_color_words(set(words[words.index("to") + 1 :]))
            if {"aligned", "registered"} & set(words):
                return None if {"not", "non", "un"} & set(words) else _COLOR_WORDS
        return None

    def is_registered_to(self, topic: str) -> bool:
        """Return whether this stream's name marks it as registered to the camera of `topic`."""
        return bool((self.registration_target or set()) & set(split_words(topic)))


class BagTopics:
    """Classifies the streams of a bag, and selects those that belong together."""

    def __init__(self, bag: Bag) -> None:
        self._bag = bag
        self.streams = [
            Stream(topic=topic, kind="cloud", frame_id=get_frame_id(bag.read_first(topic)))
            for topic in bag.get_topics("PointCloud2")
        ]
        self.streams += [_probe_images(bag, t) for t in bag.get_topics("Image", "CompressedImage")]

    def choose_source(self, topic: str | None, needs_images: bool) -> Stream:
        """Return the stream of clouds or of depth images to read.

        Args:
            topic: The user's choice, if any.
            needs_images: Whether depth images are preferred to clouds.

        Raises:
            MissingSettingError: Several streams qualify.
            OrecError: None qualifies, or `topic` is unknown.
        """
        clouds = self._get_streams("cloud")
        depths = self._get_streams("depth")
        if topic is not None:
            usable = [s for s in self.streams if s.kind != "color"]
            return _match_stream(topic, usable, "topic of clouds or depths")
        if not clouds and not depths:
            topics = ", ".join(list(self._bag.message_types)[:20]) or "no messages"
            raise WrongSettingError(
                f"it has neither a PointCloud2 nor depth images. It has {topics}"
            )
        candidates = _merge_variants(depths, is_rectified=True)
        if not (needs_images and depths):  # a camera's cloud is made from its depth images
            candidates = clouds + [
                depth for depth in candidates if not any(_is_same_device(depth, c) for c in clouds)
            ]
        if all(_is_same_device(*pair) for pair in itertools.combinations(candidates, 2)):
            candidates = _keep_best(candidates, lambda s: s.is_registered_to("color"))
        if len(candidates) > 1:
            options = [stream.topic for stream in clouds + depths]
            raise MissingSettingError("it has several topics of clouds or depths", "topic", options)
        return candidates[0]

    def choose_color(self, depth: Stream, color_topic: str | None) -> Stream | None:
        """Return the colour stream of a depth stream, or None if there is none.

        Raises:
            MissingSettingError: Several streams qualify.
            OrecError: `color_topic` is unknown.
        """
        if color_topic == NO_COLOR:
            return None
        if color_topic is not None:
            usable = [s for s in self.streams if s.kind not in ("cloud", "depth")]
            return _match_stream(color_topic, usable, "topic of colour images")
        colors = self._get_streams("color")
        # Identical cameras often share their frames' names, so the device's namespace comes first.
        device = _get_device_namespace(depth)
        candidates = _keep_best(colors, lambda s: _count_shared_components(s.topic, device))
        candidates = _keep_best(candidates, lambda s: s.frame_id == depth.frame_id != "")
        candidates = _keep_best(candidates, lambda s: s.namespace == depth.namespace)
        if len({stream.frame_id for stream in candidates}) > 1:
            candidates = _keep_best(candidates, lambda s: depth.is_registered_to(s.topic))
        candidates = _merge_variants(candidates, bool(depth.is_rectified))
        if len(candidates) > 1:
            options = [*(stream.topic for stream in colors), NO_COLOR]
            cause = f"several colour topics could belong to {depth.topic}"
            raise MissingSettingError(cause, "color_topic", options)
        return candidates[0] if candidates else None

    def find_camera_infos(self, stream: Stream) -> list[str]:
        """Return the CameraInfo topics that fit a stream best: one, unless it is ambiguous."""
        messages = {t: self._bag.read_first(t) for t in self._bag.get_topics("CameraInfo")}
        frames = {topic: get_frame_id(message) for topic, message in messages.items()}
        candidates = [t for t in messages if self._may_describe(t, frames[t], stream)]
        candidates = _keep_best(candidates, lambda t: frames[t] == stream.frame_id != "")
        candidates = _keep_best(candidates, lambda t: t.rpartition("/")[0] == stream.namespace)
        candidates = _keep_best(candidates, lambda t: _measure_affinity(t, stream))
        calibrations = {topic: read_camera_info(messages[topic]) for topic in candidates}
        candidates = _keep_best(candidates, lambda t: is_calibrated(calibrations[t]))
        candidates = _keep_best(
            candidates, lambda t: (messages[t].height, messages[t].width) == stream.shape
        )
        if all(calibrations[topic] == calibrations[candidates[0]] for topic in candidates):
            return candidates[:1]
        return candidates

    def _may_describe(self, info_topic: str, info_frame: str, stream: Stream) -> bool:
        if info_frame == stream.frame_id:
            return True
        others = [s for s in self.streams if s.kind != "cloud" and s.topic != stream.topic]
        if info_frame and stream.frame_id:  # a driver may misname the frame in its own namespace
            is_in_namespace = info_topic.rpartition("/")[0] == stream.namespace
            if is_in_namespace and all(other.frame_id != info_frame for other in others):
                return True
            return stream.is_registered_to(info_topic)
        affinity = _measure_affinity(info_topic, stream)
        return all(_measure_affinity(info_topic, other) <= affinity for other in others)

    def _get_streams(self, kind: str) -> list[Stream]:
        return [stream for stream in self.streams if stream.kind == kind]


def find_nearest_topic(topic: str, candidates: Sequence[str], min_shared: int) -> str | None:
    """Return the one candidate that shares the most components, and `min_shared` or more."""
    nearest = _keep_best(candidates, lambda other: _count_shared_components(topic, other))
    is_unique = len(nearest) == 1 and _count_shared_components(topic, nearest[0]) >= min_shared
    return nearest[0] if is_unique else None


def _probe_images(bag: Bag, topic: str) -> Stream:
    role = _get_named_role(topic)
    frame_id = ""
    for record in itertools.islice(bag.read_records([topic]), _PROBED_MESSAGES):
        frame_id = get_frame_id(record.message)
        try:
            pixels, encoding = decode_image(record.message)
        except ValueError:
            continue
        image_format = getattr(record.message, "format", "").lower()
        is_depth_encoding = encoding in ("16uc1", "32fc1") or "compresseddepth" in image_format
        kind: Any = "other"
        if role != "other" and pixels.ndim == 3:
            kind = "color"
        elif pixels.ndim == 2 and (role == "depth" or (role is None and is_depth_encoding)):
            kind = "depth"
        is_unusable = kind == "depth" and pixels.itemsize < 2
        cost = 2 * bool(image_format) + encoding.startswith("bayer")
        cost += _UNUSABLE_COST * is_unusable
        return Stream(topic=topic, kind=kind, frame_id=frame_id, shape=pixels.shape[:2], cost=cost)
    return Stream(topic=topic, kind="undecodable", frame_id=frame_id)


def _get_named_role(topic: str) -> str | None:
    """Return "depth", "color" or "other", from the last component of `topic` that names one."""
    for component in reversed(_TRANSPORT_SUFFIX.sub("", topic).split("/")):
        words = set(itertools.takewhile(lambda word: word != "to", split_words(component)))
        if words & _OTHER_WORDS:
            return "other"
        if any(word.startswith("depth") for word in words):
            return "depth"
        if words & _COLOR_WORDS:
            return "color"
    return None


def _match_stream(topic: str, streams: Sequence[Stream], description: str) -> Stream:
    by_name = {f"/{stream.topic.lstrip('/')}": stream for stream in streams}
    name = f"/{topic.lstrip('/')}"
    return by_name[name if name in by_name else match_name(name, by_name, description)]


def _keep_best[T](candidates: Sequence[T], score: Callable[[T], Any]) -> list[T]:
    scores = [score(candidate) for candidate in candidates]
    best_score = max(scores, default=None)
    return [candidate for candidate, s in zip(candidates, scores, strict=True) if s == best_score]


def _merge_variants(streams: Sequence[Stream], is_rectified: bool) -> list[Stream]:
    """Keep one of the transports and of image_proc's outputs that hold the same camera's images."""
    best_variants: dict[Any, Stream] = {}
    usable = _keep_best(streams, lambda stream: stream.cost < _UNUSABLE_COST)
    for stream in sorted(usable, key=lambda s: (bool(s.is_rectified) != is_rectified, s.cost)):
        name = re.split("[_-]", stream.base_topic.rpartition("/")[2].lower())
        key = (stream.namespace, stream.frame_id, frozenset(name) - _VARIANT_WORDS)
        best_variants.setdefault(key, stream)
    return list(best_variants.values())


def _expand_color_words(words: set[str]) -> set[str]:
    return words | _COLOR_WORDS if words & _COLOR_WORDS else words


def _get_device_namespace(stream: Stream) -> str:
    """Return the prefix of the namespace before the component that names the kind of data."""
    components = stream.namespace.split("/")
    for index, component in enumerate(components):
        if _DATA_COMPONENT.fullmatch(component):
            return "/".join(components[:index])
    return stream.namespace


def _is_same_device(first: Stream, second: Stream) -> bool:
    is_same_frame = first.frame_id == second.frame_id != "" and first.kind != second.kind
    return is_same_frame or _get_device_namespace(first) == _get_device_namespace(second)


def _count_shared_components(first: str, second: str) -> int:
    pairs = zip(first.strip("/").split("/"), second.strip("/").split("/"), strict=False)
    return sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs))


def _measure_affinity(info_topic: str, stream: Stream) -> tuple[int, bool, int]:
    """Return a score that is higher the more the names of a CameraInfo and a stream agree."""
    shared_words = _expand_color_words(set(split_words(stream.base_topic))).intersection(
        split_words(info_topic)
    )
    return (
        _count_shared_components(info_topic, stream.base_topic),
        stream.is_registered_to(info_topic),
        len(shared_words),
    )
