"""Loading of pretrained networks as torch modules. No failure falls back on random weights."""

import os
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import torch

from orec_sim.errors import OrecError
from orec_sim.features.deep.networks import Network
from orec_sim.utils.patching import patch_attribute

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
_HUB_TIMEOUT_SECONDS = 5
_MAX_SOCKET_TIMEOUT_SECONDS = 2_000_000  # epoll takes milliseconds as a 32-bit integer
_MAX_ERROR_LENGTH = 300
# Modules that official checkpoints hold for training only: Inception's auxiliary classifier, and
# the mask token of masked-image pretraining.
_TRAINING_ONLY_MODULES = ("AuxLogits", "mask_token")


class Embedder(torch.nn.Module):
    """Wrap a network with its input normalisation.

    Args:
        body: The network, without its classifier.
        size: The side length of its input images, in pixels.
        mean: The mean of each RGB channel, on a scale from 0 to 1.
        deviation: The standard deviation of each channel, on the same scale.
        channels_last: Whether `body` takes (N, H, W, 3) rather than (N, 3, H, W).
    """

    def __init__(
        self, body: Any, size: int, mean: Any, deviation: Any, channels_last: bool = False
    ) -> None:
        super().__init__()
        self.body = body
        self.size = size
        self._channels_last = channels_last
        self.register_buffer("mean", 255 * torch.tensor(mean))
        self.register_buffer("gain", 1 / (255 * torch.tensor(deviation)))
        self.eval().requires_grad_(False)

    def forward(self, images: Any) -> Any:
        """Map (N, size, size, 3) uint8 RGB images to (N, D) float32 vectors."""
        inputs = (images.float() - self.mean) * self.gain
        return self.body(inputs if self._channels_last else inputs.permute(0, 3, 1, 2).contiguous())


def load_network(network: Network, weights: Path | None) -> Embedder:
    """Load a network with the checkpoint `weights`, or else with downloaded pretrained weights.

    Raises:
        OrecError: The weights cannot be downloaded or read, or do not match `network`.
    """
    try:
        load = _load_keras_network if network.is_keras else _load_timm_network
        return load(network, weights)
    except OrecError:
        raise
    except Exception as error:  # hubs, archives and checkpoints each raise different error types
        reason = " ".join(str(error).split())[:_MAX_ERROR_LENGTH]
        if weights:
            raise OrecError(
                f"{weights}: cannot load it as weights of {network.model}: {reason}"
            ) from None
        raise OrecError(
            f"cannot get the weights of {network.model}: {reason}\nOn a machine with internet, run "
            "`orec-sim fetch NAME` and copy the directories it names, or give a file with "
            "NAME:weights=FILE"
        ) from None


def get_download_directory(network: Network) -> Path:
    """Return the directory in which the library of `network` caches downloaded weights."""
    if network.is_keras:
        return Path(os.environ.get("KERAS_HOME", "~/.keras"), "models").expanduser()
    import timm
    from huggingface_hub import constants

    is_on_hub = timm.get_pretrained_cfg(network.model).hf_hub_id
    return Path(constants.HF_HUB_CACHE) if is_on_hub else Path(torch.hub.get_dir(), "checkpoints")


def _load_timm_network(network: Network, weights: Path | None) -> Embedder:
    import timm

    with nullcontext() if weights else _disable_unreachable_hub():
        body = timm.create_model(network.model, pretrained=weights is None, num_classes=0)
    if weights:
        _load_checkpoint(body, network, weights)
    if network.dropped_layer:
        body.set_submodule(network.dropped_layer, torch.nn.Identity())
    if network.size:
        body.set_input_size(img_size=(network.size, network.size))
    config = body.pretrained_cfg
    size = network.size or config["input_size"][-1]
    return Embedder(body, size, mean=config["mean"], deviation=config["std"])


def _load_checkpoint(body: Any, network: Network, weights: Path) -> None:
    """Load `weights` into `body`, which has no classifier. Only the classifier may be left over.

    timm's loader accepts missing and unexpected tensors once the classifier is dropped.
    """
    import timm

    result = body.load_state_dict(timm.models.load_state_dict(str(weights)), strict=False)
    if missing := result.missing_keys:
        raise ValueError(f"it lacks {len(missing)} tensors, such as {missing[0]}")
    # Some checkpoints hold buffers that the network computes for itself.
    unexpected = sorted(set(result.unexpected_keys) - dict(body.named_buffers()).keys())
    if not unexpected:
        return
    classifier = timm.create_model(network.model, num_classes=1)
    head_keys = classifier.state_dict().keys() - body.state_dict().keys()
    head_modules = {key.rpartition(".")[0] or key for key in head_keys}
    prefixes = tuple(f"{module}." for module in (*head_modules, *_TRAINING_ONLY_MODULES))
    if extra := [key for key in unexpected if not f"{key}.".startswith(prefixes)]:
        raise ValueError(
            f"it has {len(extra)} tensors that {network.model} has no layer for, such as "
            f"{extra[0]}. Name the architecture that it was saved from"
        )


def _disable_unreachable_hub() -> AbstractContextManager[Any]:
    """Put the hub's client offline if the hub is unreachable, or it would retry for a minute."""
    from huggingface_hub import constants, get_session

    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _MAX_SOCKET_TIMEOUT_SECONDS)
    try:
        if not constants.HF_HUB_OFFLINE:
            get_session().head(
                constants.ENDPOINT, timeout=_HUB_TIMEOUT_SECONDS, follow_redirects=False
            )
    except Exception:  # each HTTP library raises different error types
        return patch_attribute(constants, "HF_HUB_OFFLINE", True)
    return nullcontext()


def _load_keras_network(network: Network, weights: Path | None) -> Embedder:
    os.environ.setdefault("KERAS_BACKEND", "torch")
    try:
        import keras
    except ImportError:
        raise OrecError(
            "this network comes from Keras, an optional extra: pip install keras"
        ) from None
    if keras.backend.backend() != "torch":
        raise OrecError("this network needs Keras on torch: set KERAS_BACKEND=torch")
    create_model = getattr(keras.applications, network.model.removeprefix("keras/"))
    assert network.size
    body = create_model(
        (network.size, network.size, 3),
        include_top=False,
        weights=str(weights or "imagenet"),
        pooling="avg",
    )
    return Embedder(body, network.size, mean=(0.5,) * 3, deviation=(0.5,) * 3, channels_last=True)
