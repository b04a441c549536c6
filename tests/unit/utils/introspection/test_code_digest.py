"""A class's digest changes exactly when its behaviour can."""

import pytest
from helpers.notebooks import NOTEBOOK_CELL, execute_cell

from orec_sim.registry.lookup import resolve_component
from orec_sim.utils.introspection.code_digest import analyze_code, compute_code_digest


@pytest.mark.parametrize(
    ("old", "new", "changes_digest"),
    [
        ("bins=4", "bins=5", True),
        ('"signed", 5', '"signed", 6', True),
        ("power=2", "power=3", True),
        ("= 3,", "= 4,", True),
        ("2.0]", "2.5]", True),
        ('{"a": [1]}', '{"a": [2]}', True),
        ("return 7", "return 8", True),
        ("helper(w) *", "helper(w) /", True),
        ("a comment", "another\n        # and more", False),
        ("Class docstring", "Other text", False),
        ("Method docstring", "Other text", False),
        ("return 1\n", "return 2\n", False),
        ("\nclass", "\n\n\n\nclass", False),
    ],
)
def test_notebook_class_digest_changes_only_with_behavior(old, new, changes_digest):
    assert NOTEBOOK_CELL.count(old) == 1
    before = compute_code_digest(execute_cell(NOTEBOOK_CELL))
    after = compute_code_digest(execute_cell(NOTEBOOK_CELL.replace(old, new)))
    assert (before != after) == changes_digest


def test_built_in_class_is_analysed_once_until_a_binding_is_reassigned(monkeypatch):
    cls = resolve_component("features", "good").cls
    analysis = analyze_code(cls)
    assert analyze_code(cls).bindings is analysis.bindings
    with monkeypatch.context() as patch:
        patch.setattr(cls, "kind", "signed")
        assert analyze_code(cls).digest != analysis.digest
    assert analyze_code(cls).digest == analysis.digest
