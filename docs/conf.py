"""The settings with which Sphinx builds the manual. `make docs` runs it."""

import importlib.metadata
import typing

import orec_sim
from orec_sim.settings.fleet import RobotSettings

project = "orec-sim"
author = "The orec-sim authors"
copyright = author
release = importlib.metadata.version("orec-sim")

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_title = f"orec-sim {release}"
html_show_sourcelink = False
html_copy_source = False
myst_heading_anchors = 3
highlight_language = "text"
default_role = "code"
add_module_names = True
python_use_unqualified_type_names = True
maximum_signature_line_length = 90
toc_object_entries_show_parents = "hide"

autodoc_default_options = {"members": True, "member-order": "bysource"}
autoclass_content = "both"
autodoc_inherit_docstrings = False
napoleon_use_ivar = True

# A type of ours that a documented signature names must have an entry of its own.
nitpicky = True
nitpick_ignore_regex = [("py:.*", r"(?!orec_sim\.).*")]

# Show plain types, without the validators that `Annotated` adds to them.
for cls in (orec_sim.Experiment, RobotSettings, orec_sim.SimulatedScene, orec_sim.Material):
    for annotated in (cls, cls.__init__):
        annotated.__annotations__ = typing.get_type_hints(annotated)

_COLON_PLACEHOLDER = "\0"


def hide_colons(_app, kind, _name, _member, _options, lines):
    """Keep Napoleon from reading the start of an attribute's description as its type."""
    if kind in ("attribute", "property") and lines:
        lines[0] = lines[0].replace(":", _COLON_PLACEHOLDER)


def restore_colons(_app, _kind, _name, _member, _options, lines):
    """Undo `hide_colons`."""
    lines[:] = [line.replace(_COLON_PLACEHOLDER, ":") for line in lines]


def setup(app):
    """Run the two functions before and after Napoleon, whose priority is 500."""
    app.connect("autodoc-process-docstring", hide_colons, priority=400)
    app.connect("autodoc-process-docstring", restore_colons, priority=600)
