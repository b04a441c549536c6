"""Loading of local checkpoints is strict, except for classifier heads."""

from pathlib import Path

import pytest

from orec_sim.errors import OrecError
from orec_sim.features.deep.networks import get_network


def save_checkpoint(model, **options):
    import timm
    import torch

    state = timm.create_model(model, **options).state_dict()
    torch.save(state, "weights.pt")
    return state


@pytest.mark.parametrize(
    ("name", "model", "options", "cause"),
    [
        ("resnet18", "resnet34", {}, r"has 96 tensors that resnet18 has no layer for"),
        ("resnet18", "seresnet18", {}, r"no layer for, such as layer1.0.se"),
        ("resnet18", "resnet10t", {}, r"cannot load it as weights of resnet18"),
        ("test_vit", "test_vit", {"depth": 7}, r"no layer for, such as blocks.6"),
    ],
)
def test_checkpoint_of_other_architecture_is_rejected(name, model, options, cause):
    from orec_sim.features.deep.loading import load_network

    save_checkpoint(model, **options)
    with pytest.raises(OrecError, match=cause):
        load_network(get_network(name), Path("weights.pt"))


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("resnet18", {"num_classes": 7}),
        ("inception_v3", {"aux_logits": True}),
        ("deit_tiny_distilled_patch16_224", {}),
    ],
)
def test_only_classifier_heads_are_dropped_from_checkpoint(model, options):
    from orec_sim.features.deep.loading import load_network

    saved = save_checkpoint(model, **options)
    loaded = load_network(get_network(model), Path("weights.pt")).body.state_dict()
    assert 0 < len(loaded) < len(saved)
    assert all(tensor.equal(saved[key]) for key, tensor in loaded.items())
