"""Loading of the HTML templates."""

import functools
from pathlib import Path

import jinja2

from orec_sim.utils.io.image_bytes import to_data_url

TEMPLATE_DIRECTORY = Path(__file__).with_name("templates")


@functools.cache
def load_template(name: str) -> jinja2.Template:
    """Load an HTML template by its file name, with autoescaping."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATE_DIRECTORY),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["data_url"] = to_data_url
    return environment.get_template(name)
