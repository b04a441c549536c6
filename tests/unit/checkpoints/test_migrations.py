"""Memories that hold the import path of a class."""

import pytest

from orec_sim.checkpoints.memory_format import resolve_saved_component
from orec_sim.errors import OrecError
from orec_sim.registry.lookup import resolve_component

# The module's path in release 0.4.0. The module has moved since.
RELEASED_MODULE = ".".join(["orec_sim", "features", "good"])


def test_built_in_class_path_resolves_without_explicit_trust():
    entry = {"name": f"{RELEASED_MODULE}:Good", "settings": {"bins": 7}}
    assert resolve_saved_component("features", entry, []) == resolve_component(
        "features", "good:bins=7"
    )


def test_trusted_class_takes_precedence_over_built_in():
    subclass = type("Good", (resolve_component("features", "good").cls,), {})
    entry = {"name": f"{RELEASED_MODULE}:Good", "settings": {}}
    trusted = [resolve_component("features", subclass)]
    assert resolve_saved_component("features", entry, trusted).cls is subclass


def test_plug_in_with_built_in_class_name_is_rejected():
    with pytest.raises(OrecError, match="plug-in my_file:Good"):
        resolve_saved_component("features", {"name": "my_file:Good", "settings": {}}, [])
