"""Networks on a GPU: its detection, the choice of precision, and the engine that workers share."""

import functools
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from orec_sim.contracts import Array
from orec_sim.errors import OrecError
from orec_sim.features.deep import engines
from orec_sim.features.deep.networks import Network


class EmbeddingTask(NamedTuple):
    """A callable that embeds images on this process's GPU. Equal tasks can share a batch."""

    network: Network
    weights: Path | None
    precision: str

    def __call__(self, images: Array) -> Array:
        """Map (N, H, W, 3) uint8 images to (N, D) float32 vectors."""
        return np.array(load_gpu_engine(*self)(list(images)))

    def get_input_size(self) -> int:
        """Return the side length of the network's input, in pixels."""
        return load_gpu_engine(*self).size


class SharedGpuEngine:
    """Delegate inference to the one process that holds the GPU.

    Args:
        task: What to run there.
        run: Calls `function(*arguments)` in that process, as `run(function, *arguments)`.
    """

    def __init__(self, task: EmbeddingTask, run: Callable[..., Any]) -> None:
        self._embed_images = functools.partial(run, task)
        self.size: int = run(task.get_input_size)

    def __call__(self, images: Sequence[Array]) -> Sequence[Array]:
        """Return the vector of each image."""
        return list(self._embed_images(np.array(images)))


@functools.cache
def load_gpu_engine(network: Network, weights: Path | None, precision: str) -> engines.Engine:
    """Return this process's CUDA engine for a network, loading it on first use.

    Raises:
        OrecError: There is no usable GPU, or the network cannot be loaded.
    """
    if problem := find_gpu_problem():
        raise OrecError(f"`device` is cuda, but {problem}")
    from orec_sim.features.deep.torch_engine import TorchEngine

    return TorchEngine(network, weights, "cuda", precision)


def find_gpu_problem() -> str | None:
    """Return why torch cannot use a CUDA device, or None if it can."""
    if not shutil.which("nvidia-smi") and not Path("/dev/nvidiactl").exists():
        return "this machine has no NVIDIA driver"  # saves the seconds that importing torch takes
    import torch

    from orec_sim.features.deep.torch_engine import is_gpu_supported

    if not torch.cuda.is_available():
        return "torch finds no GPU"
    if not is_gpu_supported():
        return (
            f"torch {torch.__version__} has no kernels for {torch.cuda.get_device_name()}. "
            "Install a build of torch that supports it"
        )
    return None


def select_gpu_precision(
    network: Network, weights: Path | None, probe_images: Sequence[Array]
) -> Literal["float32", "float16"]:
    """Choose float16 if it preserves the vectors of `probe_images`.

    The probes run on the CPU, since a cluster's driver may have no GPU. A success is cached.

    Raises:
        OrecError: The network cannot be loaded.
    """
    digest = engines.compute_weights_digest(network, weights)
    marker_file = engines.get_network_cache_directory() / f"float16-{digest}"
    if marker_file.exists():
        return "float16"
    from orec_sim.features.deep.torch_engine import simulate_half_precision

    exact, rounded = simulate_half_precision(network, weights, probe_images)
    # Keras casts each layer's input back to float32.
    if network.is_keras or not engines.are_vectors_close(exact, rounded):
        return "float32"
    with suppress(OSError):
        marker_file.parent.mkdir(parents=True, exist_ok=True)
        marker_file.touch()
    return "float16"
