"""Expansion of list-valued settings into components."""

import pytest
from helpers.plug_ins import Nearest

from orec_sim.registry.lookup import resolve_variants


class ConfigurableAgent(Nearest):
    def __init__(self, widths: tuple[int, ...] = (8,), rate=0.1, label="default", anything=None):
        super().__init__()


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"widths": [4, 2]}, ["widths=[4,2]"]),
        ({"widths": [[4, 2], [3]]}, ["widths=[4,2]", "widths=[3]"]),
        ({"rate": [1, 0.1], "label": "x"}, ["label=x,rate=1.0", "label=x"]),
        ({"anything": ["a", {"b": [1]}]}, ["anything=a", 'anything={"b":[1]}']),
    ],
)
def test_list_value_is_swept_unless_parameter_is_a_sequence(settings, expected):
    components = resolve_variants("agents", {"name": ConfigurableAgent, **settings})
    assert [
        str(component).partition("ConfigurableAgent:")[2] for component in components
    ] == expected
    assert len(set(components)) == len(expected)
