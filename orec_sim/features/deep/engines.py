"""The interface of inference engines, and the OpenVINO engine for a CPU.

An engine runs batches of a fixed size, so that no vector depends on the other images of a request.
"""

import ast
import hashlib
import importlib.metadata
import shutil
import sys
import tempfile
import warnings
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import ArrayLike

from orec_sim.contracts import Array
from orec_sim.errors import OrecError
from orec_sim.features.deep.networks import Network

_MIN_COSINE = 0.997  # to the vectors of float32, for `auto` to choose a 16-bit format
_MAX_ERROR_LENGTH = 400


class Engine(Protocol):
    """An engine maps images to a network's feature vectors.

    Attributes:
        size: The side length to which it resizes images, in pixels.
    """

    size: int

    def __call__(self, images: Sequence[Array]) -> Sequence[Array]:
        """Return a (D,) float32 vector for each (H, W, 3) uint8 image. All have one shape."""


class CpuEngine:
    """Run a network in OpenVINO on one core. Only its first use on a machine needs torch.

    Args:
        network: The architecture.
        weights: A checkpoint, or None for the pretrained weights.
        precision: "float32", "bfloat16" or "int8".

    Raises:
        OrecError: The CPU does not support `precision`, or the network cannot be loaded.
    """

    def __init__(self, network: Network, weights: Path | None, precision: str) -> None:
        if (
            precision == "bfloat16" and not _supports_bfloat16()
        ):  # OpenVINO would fall back silently
            raise OrecError("this CPU has no bfloat16. Give the network precision=float32")
        openvino = _import_openvino()
        settings = {
            "INFERENCE_NUM_THREADS": 1,
            "ENABLE_CPU_PINNING": False,  # otherwise every worker would take the first core
            "INFERENCE_PRECISION_HINT": "bf16" if precision == "bfloat16" else "f32",
        }
        model = load_openvino_model(network, weights)
        if precision == "int8":
            from orec_sim.features.deep.quantising import quantize_to_int8

            settings["DYNAMIC_QUANTIZATION_GROUP_SIZE"] = 128
            ranges_stem = (
                get_network_cache_directory() / f"ranges-{compute_weights_digest(network, weights)}"
            )
            model = quantize_to_int8(openvino, model, ranges_stem, resize_image)
        compiled_model = openvino.Core().compile_model(model, "CPU", settings)
        self._request = compiled_model.create_infer_request()
        self.size = compiled_model.input(0).shape[1]

    def __call__(self, images: Sequence[Array]) -> Sequence[Array]:
        """Return the vector of each image, computed one image at a time."""
        return [self._request.infer(resize_image(image, self.size)[None])[0][0] for image in images]


def _supports_bfloat16() -> bool:
    return "BF16" in _import_openvino().Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


def select_cpu_precision(
    network: Network, weights: Path | None, probe_images: Sequence[Array]
) -> Literal["float32", "bfloat16"]:
    """Choose bfloat16 if the CPU supports it and it preserves the vectors of `probe_images`."""
    if not _supports_bfloat16():
        return "float32"

    exact = CpuEngine(network, weights, "float32")(probe_images)
    approximate = CpuEngine(network, weights, "bfloat16")(probe_images)
    return "bfloat16" if are_vectors_close(exact, approximate) else "float32"


def are_vectors_close(exact: ArrayLike, approximate: ArrayLike) -> bool:
    """Return whether each approximate vector is finite, and nearly parallel to the exact one."""
    a = np.array(exact, float)
    b = np.array(approximate, float)
    min_products = _MIN_COSINE * np.linalg.norm(a, axis=1) * np.linalg.norm(b, axis=1)
    return bool(np.isfinite(b).all() and (np.vecdot(a, b) >= min_products).all())


def resize_image(image: Array, size: int) -> Array:
    """Resize an (H, W, 3) uint8 image to (size, size, 3) with bilinear interpolation."""
    from PIL import Image

    return np.asarray(Image.fromarray(image).resize((size, size), Image.Resampling.BILINEAR))


def compute_weights_digest(network: Network, weights: Path | None) -> str:
    """Return 32 hex digits that change with the weights, and with the code that loads them.

    Raises:
        OrecError: The file `weights` cannot be read.
    """
    loader_tree = ast.parse(Path(__file__).with_name("loading.py").read_bytes())
    hasher = hashlib.sha256(f"{network!r} {ast.dump(loader_tree)}".encode())
    if weights is None:  # timm's version decides which weights a name refers to
        hasher.update(importlib.metadata.version("timm").encode())
        return hasher.hexdigest()[:32]
    try:
        with weights.open("rb") as file:
            return hashlib.file_digest(file, lambda: hasher).hexdigest()[:32]
    except OSError as error:
        raise OrecError(f"{weights}: {error.strerror}") from None


def get_network_cache_directory() -> Path:
    """Return the cache directory for converted networks and their int8 calibration."""
    from orec_sim.features.cache import get_default_cache_directory

    return get_default_cache_directory() / "networks"


def load_openvino_model(network: Network, weights: Path | None) -> Any:
    """Read a network's OpenVINO model from the cache, or convert it and try to cache it.

    Raises:
        OrecError: The weights cannot be loaded, or OpenVINO cannot convert the network.
    """
    openvino = _import_openvino()
    digest = compute_weights_digest(network, weights)
    directory = get_network_cache_directory() / f"{Path(network.model).name}-{digest}"
    with suppress(RuntimeError):  # the cached model is missing or corrupt
        return openvino.Core().read_model(directory / "network.xml")

    model = _convert_to_openvino(network, weights)
    with suppress(OSError, RuntimeError):
        directory.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=directory.parent) as temp_directory:
            staging_directory = Path(temp_directory, "model")
            openvino.save_model(model, staging_directory / "network.xml", compress_to_fp16=False)
            shutil.rmtree(directory, ignore_errors=True)
            staging_directory.replace(directory)
    return model


def _convert_to_openvino(network: Network, weights: Path | None) -> Any:
    import torch

    from orec_sim.features.deep.loading import load_network

    module = load_network(network, weights)
    example = torch.zeros(1, module.size, module.size, 3, dtype=torch.uint8)
    try:
        with warnings.catch_warnings(action="ignore"):  # about torch's and Keras's internals
            program = torch.export.export(module, (example,))
            if network.is_keras:  # in other networks this would decompose attention, and slow it
                program = program.run_decompositions()
            model = _import_openvino().convert_model(program)
            model.reshape(list(example.shape))
    except Exception as error:
        reason = str(error)[:_MAX_ERROR_LENGTH]
        raise OrecError(f"OpenVINO cannot run {network.model}: {reason}") from None
    return model


def _import_openvino() -> Any:
    # OpenVINO reports even its import to an analytics service, unless this module is missing.
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    import openvino

    return openvino
