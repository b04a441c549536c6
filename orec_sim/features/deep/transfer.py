"""The descriptor that applies a pretrained network to a cloud's orthographic views."""

import functools
import hashlib
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from orec_sim.contracts import Array, Cloud, Kind
from orec_sim.contracts.base_classes import DescriptorBase
from orec_sim.errors import OrecError
from orec_sim.features.deep import engines, gpu
from orec_sim.features.deep.networks import Network, get_network
from orec_sim.features.deep.orthographic import Images
from orec_sim.utils.hardware import get_cluster_hardware

_MAX_CACHED_IMAGES = 8192
_ENGINE_BYTES = 200 << 20  # the RAM that OpenVINO needs besides the weights
_MIN_NORM = 1e-30
_PRECISIONS = {"cpu": ("float32", "bfloat16", "int8"), "cuda": ("float32", "float16")}


@dataclass
class Transfer(DescriptorBase):
    """A pretrained network on orthographic views of the object.

    Attributes:
        network: A key of `NETWORKS`, or any of timm's model names.
        pooling: Whether the views' vectors are concatenated (`app`), averaged or max-pooled.
        resolution: The side length of the rendered views, in pixels.
        views: Which orthographic views to render.
        weights: A checkpoint to use in place of the pretrained weights.
        device: Where the network runs.
        precision: The number format of inference. A GPU has float32 and float16, and a CPU has
            float32, bfloat16 and int8.
    """

    network: str
    pooling: Literal["app", "avg", "max"] = "app"
    resolution: int = Images.resolution
    views: str = Images.views
    weights: Path | None = None
    device: Literal["auto", "cpu", "cuda"] = "auto"
    precision: Literal["auto", "float32", "float16", "bfloat16", "int8"] = "auto"
    takes_images: ClassVar[bool] = True

    def __post_init__(self) -> None:
        self._network = get_network(self.network)
        self._renderer = Images(self.resolution, self.views)
        self.counters: Counter[str] = Counter()

    @property
    def kind(self) -> Kind:
        """The kind of its vectors: histogram if the network ends in a ReLU, and else signed."""
        return "histogram" if self._network.non_negative else "signed"

    def prepare(self) -> dict[str, Any]:
        """Fetch or check the weights, and resolve the settings that are `auto`.

        Returns:
            The device, the precision, a digest of the weights, and the resources that a worker
            needs. A study calls this once, and saves the result.

        Raises:
            OrecError: The weights cannot be loaded, or the device lacks the precision.
        """
        is_probed = self.precision == "auto"  # a probe also fetches and checks the weights
        self._resolve_auto_settings()
        if self.device == "cpu":
            if self.precision == "int8":
                engines.CpuEngine(self._network, self.weights, "int8")  # caches the calibration
            nodes = engines.load_openvino_model(self._network, self.weights).get_ops()
            weight_bytes = sum(
                node.get_byte_size() for node in nodes if node.get_type_name() == "Constant"
            )
            # OpenVINO holds the weights in two layouts.
            resources = {"worker_bytes": _ENGINE_BYTES + 2 * weight_bytes}
        else:
            if not is_probed:
                from orec_sim.features.deep.loading import load_network

                load_network(self._network, self.weights)
            resources = {"needs_gpu": True}
        return {
            "device": self.device,
            "precision": self.precision,
            "weights_identity": engines.compute_weights_digest(self._network, self.weights),
            **resources,
        }

    def share_gpu(self, run: Callable[..., Any]) -> None:
        """Send inference through `run` to the process that holds the GPU, if `device` is cuda."""
        if self.device == "cuda":
            task = gpu.EmbeddingTask(self._network, self.weights, self.precision)
            self._engine = _CachingEngine(gpu.SharedGpuEngine(task, run))

    def warm_up(self) -> None:
        """Load the engine and run one image through it, bypassing the cache."""
        self._engine.backend(_render_probe_images()[:1])

    def inputs(self, cloud: Cloud) -> dict[str, Array]:
        """Return the network's (size, size, 3) uint8 input images, by the name of their view."""
        views = zip(self._renderer.view_names, self._renderer.render(cloud), strict=True)
        size = self._engine.backend.size
        return {
            name: engines.resize_image(image, size) for name, image in views if image is not None
        }

    def describe(self, cloud: Cloud) -> Array | None:
        """Return the (D,) float32 vector of `cloud`, or None if it has none of the views."""
        return self.describe_all([cloud])[0]

    def describe_all(self, clouds: Sequence[Cloud]) -> list[Array | None]:
        """Return the (D,) float32 vector of each cloud, from one call to the engine.

        Each view's vector is normalised, so that views have equal weight, and so is the pooled
        vector: histograms to sum 1, and signed vectors to length 1. A colour view that a cloud
        lacks is zeros with `app`, and is left out with `avg` and `max`.
        """
        views_by_cloud = [self._renderer.render(cloud) for cloud in clouds]
        images = [image for views in views_by_cloud for image in views if image is not None]
        vectors = map(self._normalize_vector, self._engine.embed_images(images, self.counters))
        return [
            self._pool_vectors([None if image is None else next(vectors) for image in views])
            for views in views_by_cloud
        ]

    def _resolve_auto_settings(self) -> None:
        cluster = get_cluster_hardware() if "auto" in (self.device, self.precision) else None
        if self.device == "auto":
            has_gpu = cluster.has_gpu if cluster else not gpu.find_gpu_problem()
            is_gpu_precision = self.precision in ("auto", *_PRECISIONS["cuda"])
            self.device = "cuda" if has_gpu and is_gpu_precision else "cpu"
        if self.precision != "auto":
            if self.precision not in _PRECISIONS[self.device]:
                raise OrecError(
                    f"`precision` is {self.precision}, but the device {self.device} has only "
                    + ", ".join(_PRECISIONS[self.device])
                )
            if self.precision == "float16" and self._network.is_keras:
                raise OrecError("`precision` is float16, but a Keras network runs in float32")
        elif self.device == "cuda":
            probe_images = _render_probe_images()
            self.precision = gpu.select_gpu_precision(self._network, self.weights, probe_images)
        elif cluster and not cluster.has_bfloat16:
            self.precision = "float32"
        else:
            probe_images = _render_probe_images()
            self.precision = engines.select_cpu_precision(self._network, self.weights, probe_images)

    def _pool_vectors(self, vectors: list[Array | None]) -> Array | None:
        present = [vector for vector in vectors if vector is not None]
        if not present:
            return None
        if self.pooling == "app":
            zeros = 0 * present[0]
            pooled = np.concatenate([zeros if vector is None else vector for vector in vectors])
        elif self.pooling == "avg":
            pooled = np.mean(present, axis=0)
        else:
            pooled = np.max(present, axis=0)
        return self._normalize_vector(pooled)

    def _normalize_vector(self, vector: Array) -> Array:
        norm = np.linalg.norm(vector.astype(float), 1 if self._network.non_negative else 2)
        return (vector / max(norm, _MIN_NORM)).astype(np.float32)

    @functools.cached_property
    def _engine(self) -> _CachingEngine:
        if "auto" in (self.device, self.precision):
            self.prepare()
        mtime_ns = self.weights.stat().st_mtime_ns if self.weights else 0
        return _load_engine(self._network, self.weights, self.device, self.precision, mtime_ns)


class _CacheEntry(NamedTuple):
    vector: Array
    inference_seconds: float


class _CachingEngine:
    """Cache the vectors of recent images, so that several poolings share one forward pass."""

    def __init__(self, backend: engines.Engine) -> None:
        self.backend = backend
        self._cache: dict[bytes, _CacheEntry] = {}

    def embed_images(self, images: Sequence[Array], counters: Counter[str]) -> list[Array]:
        """Return the vector of each image, and add the work done and saved to `counters`."""
        keys = [hashlib.sha1(image.data, usedforsecurity=False).digest() for image in images]
        saved_seconds = sum(
            self._cache[key].inference_seconds for key in keys if key in self._cache
        )
        counters["shared_seconds"] += saved_seconds  # type: ignore[assignment]
        misses = {
            key: image for key, image in zip(keys, images, strict=True) if key not in self._cache
        }
        if misses:
            started_at = time.perf_counter()
            vectors = self.backend(list(misses.values()))
            seconds = (time.perf_counter() - started_at) / len(misses)
            for key, vector in zip(misses, vectors, strict=True):
                self._cache[key] = _CacheEntry(vector=vector, inference_seconds=seconds)
        counters.update(images=len(images), forward_passes=len(misses))
        results = [self._cache[key].vector for key in keys]
        while len(self._cache) > _MAX_CACHED_IMAGES:
            del self._cache[next(iter(self._cache))]
        return results


@functools.cache
def _load_engine(
    network: Network, weights: Path | None, device: str, precision: str, _weights_mtime_ns: int
) -> _CachingEngine:
    """Load one engine for each process, shared by every choice of pooling and views."""
    if device == "cpu":
        return _CachingEngine(engines.CpuEngine(network, weights, precision))
    gpu.load_gpu_engine.cache_clear()  # the weights file may have changed
    return _CachingEngine(gpu.load_gpu_engine(network, weights, precision))


def _render_probe_images() -> list[Array]:
    """Render a synthetic half cone, whose images resemble those of real objects."""
    u, v = np.random.default_rng(0).random((2, 3000))
    radii = 0.04 * (1 + u)
    points = np.column_stack([0.2 * u, radii * np.cos(3 * v), radii * np.sin(3 * v)])
    colors = (255 * np.column_stack([u > 0.6, v, 1 - u])).astype(np.uint8)
    images = Images().render(Cloud(points.astype(np.float32), colors))
    return [image for image in images if image is not None]
