"""Tests that a built-in class has one digest in every process."""

from types import SimpleNamespace

from orec_sim.agents.detector import surface_maps
from orec_sim.agents.detector.cascade import Cascade
from orec_sim.scenes.objects.model import Model
from orec_sim.scenes.rendering import bvh
from orec_sim.scenes.simulated import Tabletop
from orec_sim.utils.introspection import code_digest


def test_digest_does_not_depend_on_cache_contents(monkeypatch):
    def compute_digests():
        monkeypatch.setattr(code_digest, "_built_in_walks", {})
        monkeypatch.setattr(code_digest, "_runtime_containers", {})
        return [code_digest.compute_code_digest(cls) for cls in (Tabletop, Cascade)]

    monkeypatch.setattr(bvh, "_bvh_cache", {})
    monkeypatch.setattr(surface_maps, "_last_result", [])
    expected = compute_digests()
    bvh._bvh_cache[Model.__new__(Model)] = SimpleNamespace(slot_count=1)
    surface_maps._last_result.append(("frame", "maps"))
    assert compute_digests() == expected
