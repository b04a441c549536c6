"""The descriptor family that makes each network available by its name."""

from typing import Any

from orec_sim.features.deep.networks import NETWORKS


class NetworkFamily:
    """Any other of timm's names works too."""

    def list_members(self) -> dict[str, str]:
        """Return the model name of each named network."""
        return {name: network.model for name, network in NETWORKS.items()}

    def has_unlisted_member(self, name: str) -> bool:
        """Return whether `name` is the model name of a named network or of any timm model."""
        if any(name == network.model for network in NETWORKS.values()):
            return True
        if name.isalpha():  # timm's names have digits or underscores; spare a typo torch's import
            return False
        import timm

        return bool(timm.is_model(name))

    def get_member(self, name: str) -> tuple[type, dict[str, Any]]:
        """Return the descriptor class, and the setting that selects the network `name`."""
        from orec_sim.features.deep.transfer import Transfer

        return Transfer, {"network": name}
