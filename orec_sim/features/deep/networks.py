"""The table of named networks. Any other timm model is available under its timm name."""

from typing import NamedTuple


class Network(NamedTuple):
    """The architecture of a pretrained network.

    Attributes:
        model: A timm model name, or `keras/` and the name of a Keras application.
        non_negative: Whether it ends in a ReLU, so that its output normalises to a histogram.
        dropped_layer: The name of a layer to replace with the identity.
        size: The side length of its input in pixels, if that differs from timm's default.
    """

    model: str
    non_negative: bool = True
    dropped_layer: str | None = None
    size: int | None = None

    @property
    def is_keras(self) -> bool:
        """Whether the model comes from Keras rather than timm."""
        return self.model.startswith("keras/")


NETWORKS = {
    "mobileNet": Network("mobilenetv1_100"),
    "mobileNetV2": Network("mobilenetv2_100"),
    "vgg16_fc1": Network("vgg16", dropped_layer="pre_logits.fc2"),
    "vgg16_fc2": Network("vgg16"),
    "vgg19_fc1": Network("vgg19", dropped_layer="pre_logits.fc2"),
    "vgg19_fc2": Network("vgg19"),
    "xception": Network("legacy_xception"),
    "resnet18": Network("resnet18"),
    "resnet50": Network("resnet50"),
    "denseNet121": Network("densenet121"),
    "denseNet169": Network("densenet169"),
    "densenet201": Network("densenet201"),
    "nasnetLarge": Network("nasnetalarge"),
    "nasnetMobile": Network("keras/NASNetMobile", size=224),
    "inception": Network("inception_v3"),
    "inceptionResnet": Network("inception_resnet_v2"),
    # DINOv2's authors evaluate at 224; timm's 518 is for dense tasks, and seven times as slow.
    "dinov2": Network("vit_small_patch14_dinov2", non_negative=False, size=224),
}


def get_network(name: str) -> Network:
    """Return the architecture for a key of `NETWORKS` or a model name."""
    by_model = {
        network.model: network for network in NETWORKS.values() if not network.dropped_layer
    }
    return NETWORKS.get(name) or by_model.get(name) or Network(name, non_negative=False)
