"""The torch inference engine, which resizes images and runs a network on a GPU."""

import contextlib
from collections.abc import Iterator, Sequence
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
import torch

from orec_sim.contracts import Array
from orec_sim.features.deep.loading import load_network
from orec_sim.features.deep.networks import Network
from orec_sim.utils.patching import patch_attribute

_BATCH_SIZE = 64


class TorchEngine:
    """Run a network on a torch device, padding every batch to the same size.

    Args:
        network: The architecture.
        weights: A checkpoint, or None for the pretrained weights.
        device: "cuda" or "cpu".
        precision: "float32" or "float16".
        batch_size: The number of images in each batch.
    """

    def __init__(
        self,
        network: Network,
        weights: Path | None,
        device: str,
        precision: str,
        batch_size: int = _BATCH_SIZE,
    ) -> None:
        self._module = load_network(network, weights)
        if precision == "float16":
            self._module.body = _HalfPrecision(self._module.body)
        self._module.to(device)
        self.size = self._module.size
        self._batch = torch.zeros((batch_size, self.size, self.size, 3), device=device)

    def __call__(self, images: Sequence[Array]) -> Sequence[Array]:
        """Return a (D,) float32 vector for each (H, W, 3) uint8 image. All have one shape."""
        vectors = []
        with torch.inference_mode(), _use_strict_arithmetic():
            for chunk in batched(images, len(self._batch), strict=False):
                pixels = torch.from_numpy(np.stack(chunk)).to(self._batch.device, non_blocking=True)
                self._batch[: len(chunk)] = _resize_images(pixels, self.size)
                vectors.append(self._module(self._batch)[: len(chunk)])
        return list(torch.cat(vectors).cpu().numpy())


class _HalfPrecision(torch.nn.Module):
    """Run `body` in float16, in the memory layout that tensor cores read."""

    def __init__(self, body: Any) -> None:
        super().__init__()
        self.body = body.to(dtype=torch.float16, memory_format=torch.channels_last)

    def forward(self, inputs: Any) -> Any:
        return self.body(inputs.to(dtype=torch.float16, memory_format=torch.channels_last)).float()


def simulate_half_precision(
    network: Network, weights: Path | None, images: Sequence[Array]
) -> tuple[Array, Array]:
    """Return the (N, D) vectors in float32, and with weights and activations rounded to float16.

    A CPU computes this many times faster than it computes in float16.
    """
    module = load_network(network, weights)
    inputs = _resize_images(torch.from_numpy(np.stack(images)), module.size)
    exact = module(inputs)

    def round_output(_layer: Any, _inputs: Any, output: Any) -> Any:
        is_float = torch.is_tensor(output) and output.is_floating_point()
        return output.half().float() if is_float else output

    for layer in module.body.half().float().modules():
        layer.register_forward_hook(round_output)
    return exact.numpy(), module(inputs).numpy()


def _resize_images(images: Any, size: int) -> Any:
    """Resize (N, H, W, 3) uint8 to (N, size, size, 3) float32, with Pillow's bilinear filter."""
    resized = torch.nn.functional.interpolate(
        images.permute(0, 3, 1, 2).float(),
        size=(size, size),
        mode="bilinear",
        antialias=max(images.shape[1:3]) > size,
    )
    return resized.round().permute(0, 2, 3, 1)


def is_gpu_supported() -> bool:
    """Return whether this build of torch has kernels for the first CUDA device."""
    major, minor = torch.cuda.get_device_capability()
    capability = 10 * major + minor
    for architecture in torch.cuda.get_arch_list():
        kind, _, number = architecture.partition("_")
        if kind not in ("sm", "compute"):  # A ROCm build, whose names do not compare.
            return True
        target = int(number.rstrip("af"))
        # Machine code runs on later minor versions, and PTX on every later version.
        if target <= capability and (kind == "compute" or target // 10 == major):
            return True
    return False


@contextlib.contextmanager
def _use_strict_arithmetic() -> Iterator[None]:
    """Use deterministic kernels, and no TF32, whose mantissa has only 10 bits.

    These are torch's newer precision settings. Reading the older ones raises an error once other
    code has set the newer.
    """
    backends = torch.backends
    with (
        patch_attribute(backends.cuda.matmul, "fp32_precision", "ieee"),
        patch_attribute(backends.cudnn.conv, "fp32_precision", "ieee"),
        patch_attribute(backends.cudnn, "deterministic", True),
        patch_attribute(backends.cudnn, "benchmark", False),
    ):
        yield
