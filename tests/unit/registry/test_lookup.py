"""Parsing and resolution of component specs."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orec_sim import OrecError
from orec_sim.registry.lookup import resolve_component, resolve_features


@given(
    st.integers(2, 200),
    st.floats(1e-4, 10),
    st.sampled_from([str.upper, str.lower, str.title]),
    st.sampled_from(["", " "]),
)
def test_component_spec_round_trips_for_any_case_and_spacing(bins, radius, convert_case, space):
    features = resolve_features(
        convert_case(
            f"good:{space}bins{space}={space}{bins}{space}+{space}vfh:radius={radius:e},vx=1e+1"
        )
    )
    assert features[0].build().bins == bins
    assert features[1].build().radius == pytest.approx(radius, rel=1e-5)
    assert resolve_features("+".join(map(str, features))) == features


@given(st.text("knKN:=,+. 13-e", max_size=12))
def test_arbitrary_spec_round_trips_or_raises_orec_error(text):
    try:
        component = resolve_component("agents", f"knn:{text}")
    except OrecError:
        return
    assert resolve_component("agents", str(component)) == component


def test_plug_in_annotations_may_use_type_checking_imports(tmp_path):
    (tmp_path / "typed.py").write_text(
        "from typing import TYPE_CHECKING\n"
        "if TYPE_CHECKING:\n"
        "    from torch import dtype\n"
        "class Typed:\n"
        "    def __init__(self, width: int = 1, kind: dtype | None = None):\n"
        "        self.width = width\n"
        "    def teach(self, observation, category): ...\n"
        "    def ask(self, observation): ...\n"
    )
    assert resolve_component("agents", "typed.py:Typed:width=3").build().width == 3
    with pytest.raises(OrecError, match="width=wide"):
        resolve_component("agents", "typed.py:Typed:width=wide")
