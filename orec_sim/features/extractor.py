"""Extract feature blocks from clouds, in this process."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import xxhash

from orec_sim.clouds.reading import Source, ViewReader, is_single_source
from orec_sim.contracts import Array, Block, Cloud, Descriptor, Observation, View
from orec_sim.contracts.base_classes import DescriptorBase, overrides, with_defaults
from orec_sim.contracts.messages import ShapeSignature
from orec_sim.errors import BadView, DescriptorError, OrecError, WrongSettingError
from orec_sim.features.signature import compute_signature
from orec_sim.registry.component import Component
from orec_sim.registry.lookup import Spec, resolve_features
from orec_sim.utils.jit import kernel
from orec_sim.utils.seeds import compute_stable_hash

# These limit how many clouds, and how many points in all, are held in memory at once.
MAX_BATCH_SIZE = 32
MAX_BATCH_POINTS = 1_000_000
_HISTOGRAM_SUM_TOLERANCE = 1e-4


def describe(views: Source | Iterable[Source], features: Spec = "good", **reading: Any) -> Array:
    """Compute the feature vector of each view. Features joined by `+` are concatenated.

    Args:
        views: One view or several, each of any form that `read_view` takes. A depth image with
            its colours is (depth, colour) or (depth, colour, mask).
        features: Descriptors, such as "vfh", "good:bins=25" or "esf+color".
        **reading: `scale`, `camera` and `raw`, as for `read_view`.

    Returns:
        An array of shape (number of views, vector length).

    Raises:
        BadView: A view cannot be read, or lacks what a descriptor needs, such as colour.
        OrecError: The vectors differ in length.
    """
    sources = [views] if is_single_source(views) else views
    extractor = FeatureExtractor(resolve_features(features))
    reader = ViewReader(**reading)
    objects = (reader.read_object(source, f"view {index}") for index, source in enumerate(sources))
    vectors = [
        vector for batch in batch_views(objects) for vector in extractor.compute_vectors(batch)
    ]
    lengths = {len(vector) for vector in vectors}
    if len(lengths) > 1:
        raise OrecError(
            f"{features} differs in length between views, from {min(lengths):,} to "
            f"{max(lengths):,}; describe them one by one"
        )
    return np.stack(vectors) if vectors else np.empty((0, 0), np.float32)


def batch_views(views: Iterable[View]) -> Iterator[list[View]]:
    """Group `views` into batches. A batch ends on reaching the limit on clouds or on points."""
    batch = []
    point_count = 0
    for view in views:
        batch.append(view)
        point_count += count_samples(view)
        if point_count >= MAX_BATCH_POINTS or len(batch) == MAX_BATCH_SIZE:
            yield batch
            batch = []
            point_count = 0
    if batch:
        yield batch


def count_samples(cloud: Cloud) -> int:
    """Return the number of points of `cloud`, or of pixels if it is an image."""
    return len(cloud.points) if cloud.image is None else cloud.image[..., 0].size


class FeatureExtractor:
    """Applies several descriptors to views.

    Attributes:
        descriptors: The built descriptors, each under the name of its block.
    """

    def __init__(self, features: Sequence[Component]) -> None:
        self.descriptors: dict[str, Descriptor] = {
            str(feature): feature.build() for feature in features
        }

    def compute_blocks(self, views: Sequence[View]) -> list[dict[str, Block]]:
        """Return, for each of `views`, the block of each descriptor by name."""
        clouds = [view.cloud() for view in views]
        blocks_by_view: list[dict[str, Block]] = [{} for _ in views]
        for name, descriptor in self.descriptors.items():
            outputs = describe_clouds(descriptor, clouds, [view.name for view in views])
            for blocks, values in zip(blocks_by_view, outputs, strict=True):
                blocks[name] = Block(values=values, kind=descriptor.kind)
        return blocks_by_view

    def create_observations(self, views: Sequence[View]) -> list[Observation]:
        """Return what an agent sees of each view, exactly as in a study."""
        cloud_digests = (compute_cloud_digest(view.cloud()) for view in views)
        signatures = map(compute_signature, views)
        blocks = self.compute_blocks(views)
        return list(map(create_observation, blocks, cloud_digests, signatures, strict=True))

    def compute_vectors(self, views: Sequence[View]) -> list[Array]:
        """Return, for each of `views`, its blocks concatenated into one 1-D array.

        Raises:
            BadView: A view lacks what a descriptor needs, such as colour.
        """
        vectors = []
        for view, blocks in zip(views, self.compute_blocks(views), strict=True):
            flat_blocks = []
            for name, block in blocks.items():
                if block.values is None and view.image is not None:
                    raise WrongSettingError(
                        f"{view.name}: it is a colour image alone, and {name} needs points. "
                        "Choose `color` or a network as the features, put its depth image beside "
                        "it, or search it with `orec-sim detector`"
                    )
                if block.values is None:
                    raise BadView(f"{view.name}: it has no {name} to describe")
                flat_blocks.append(np.ravel(block.values))
            vectors.append(np.concatenate(flat_blocks))
        return vectors


def create_observation(
    blocks: Mapping[str, Block], cloud_digest: str, signature: ShapeSignature | None
) -> Observation:
    """Return an observation, whose id reveals nothing about the view.

    Args:
        blocks: The features, by descriptor.
        cloud_digest: Distinguishes views whose features are equal. See `compute_cloud_digest`.
        signature: The cloud's size and roundness. None for a view without a cloud.
    """
    observation_id = compute_stable_hash(compute_features_digest(blocks), cloud_digest)
    return Observation(id=observation_id, features=blocks, signature=signature)


def compute_cloud_digest(cloud: Cloud) -> str:
    """Return a digest of the points and colours of `cloud`."""
    hasher = xxhash.xxh3_64(cloud.points.tobytes())
    for colors in (cloud.colors, cloud.image):
        if colors is not None:
            hasher.update(np.ascontiguousarray(colors).data)
    return hasher.hexdigest()


def compute_features_digest(blocks: Mapping[str, Block]) -> int:
    """Return a 64-bit digest of the values of `blocks`, in their order."""
    hasher = xxhash.xxh3_64()
    for values, _ in blocks.values():
        hasher.update(b"absent" if values is None else np.ascontiguousarray(values).tobytes())
    return hasher.intdigest()


def describe_clouds(
    descriptor: Descriptor, clouds: Sequence[Cloud], view_names: Sequence[str]
) -> list[Array | None]:
    """Apply `descriptor` to each of `clouds`, and validate the outputs against its `kind`.

    Args:
        descriptor: A built descriptor. Its `describe_all` is used, if it has one.
        clouds: The clouds to describe.
        view_names: The name of each cloud, for error messages.

    Returns:
        The values for each cloud, or None where the descriptor does not apply to it.

    Raises:
        DescriptorError: The descriptor raised, or returned invalid values.
    """
    takes_images = with_defaults(descriptor, DescriptorBase).takes_images
    is_applicable = [takes_images or cloud.image is None for cloud in clouds]
    batch_outputs = None
    if overrides(descriptor, DescriptorBase, "describe_all") and any(is_applicable):
        batch = list(itertools.compress(clouds, is_applicable))
        batch_outputs = iter(with_defaults(descriptor, DescriptorBase).describe_all(batch))
    outputs: list[Array | None] = []
    for cloud, view_name, applies in zip(clouds, view_names, is_applicable, strict=True):
        if not applies:
            outputs.append(None)
            continue
        try:
            values = descriptor.describe(cloud) if batch_outputs is None else next(batch_outputs)
            outputs.append(
                None
                if values is None
                else validate_descriptor_output(values, descriptor, view_name)
            )
        except OrecError:
            raise
        except Exception as error:
            raise DescriptorError(
                f"{view_name}: the descriptor {type(descriptor).__name__} raised {error!r}"
            ) from error
    return outputs


def validate_descriptor_output(values: Array, descriptor: Descriptor, view_name: str) -> Array:
    """Validate the `values` that `descriptor` returned for a view against its `kind`.

    Returns:
        A 1-D float32 array, which sums to 1 for a histogram. Raw values keep their shape and dtype.

    Raises:
        DescriptorError: `values` is empty, not finite, negative though the kind is not signed, or
            a histogram of zeros.
    """
    if descriptor.kind == "raw":
        return np.asarray(values)
    values = np.asarray(values, np.float32).ravel()
    total, negative_count = _sum_values(values)
    if not len(values) or not math.isfinite(total):
        problem = "nothing, NaN or infinity"
    elif descriptor.kind != "signed" and negative_count:
        problem = f"negative values, though its kind is {descriptor.kind!r}"
    elif descriptor.kind != "histogram" or abs(total - 1) < _HISTOGRAM_SUM_TOLERANCE:
        return values
    elif total > 0:
        return (values / np.float64(total)).astype(np.float32)
    else:
        problem = "an empty histogram"
    raise DescriptorError(
        f"{view_name}: the descriptor {type(descriptor).__name__} returned {problem}"
    )


@kernel
def _sum_values(values: Array) -> tuple[float, int]:
    """Return the sum of `values` in double precision, and how many are negative."""
    total = 0.0
    negative_count = 0
    for i in range(len(values)):
        total += values[i]
        negative_count += values[i] < 0
    return total, negative_count
