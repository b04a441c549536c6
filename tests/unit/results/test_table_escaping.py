"""Escaping of user text in exported tables."""

from orec_sim.results.tables import Table


def test_latex_and_markdown_exports_escape_names():
    table = Table("t", "t", ["name"], [["<b>a_b$|\\input{x}%"]])
    expected_latex = (
        r"\textless{}b\textgreater{}a\_b{\char36}\textbar{}\textbackslash{}input\{x\}\%"
    )
    assert expected_latex in table.to_latex()
    assert r"| \<b\>a\_b\$\|\\input{x}% |" in table.to_markdown()
