"""Add a summary column for each component setting that takes several values in a study."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from orec_sim.registry.component import Component
from orec_sim.registry.specs import (
    format_setting,
    parse_literal,
    split_features,
    split_spec,
    to_plain_setting,
)
from orec_sim.utils.names import strip_plug_in_directories

if TYPE_CHECKING:
    import pandas as pd

_COMPONENT_COLUMNS = ("agent", "features", "teacher", "sharing")
_STANDARD_COLUMNS = ("distance", "k", "threshold")  # settings that always have a column

Defaults = Mapping[str, Mapping[str, Any]]  # default settings, by component name
_ParsedSpec = tuple[str, dict[str, Any]]  # a component's name and settings


class SweptColumn(NamedTuple):
    """The origin of a swept column's values.

    Attributes:
        role: "agent", "features", "teacher" or "sharing", or "" for a setting of the whole study.
        setting: The name of the setting.
    """

    role: str
    setting: str


def collect_default_settings(components: Iterable[Component]) -> dict[str, dict[str, Any]]:
    """Return, by component name, the defaults of the settings that any component overrides."""
    components = list(components)
    overridden = {key for component in components for key, _ in component.options}
    overridden.difference_update(_STANDARD_COLUMNS)
    defaults = {
        strip_plug_in_directories(component.name): {
            key: to_plain_setting(value)
            for key, value in component.without_options(*overridden).get_settings().items()
            if key in overridden
        }
        for component in components
    }
    return {name: settings for name, settings in defaults.items() if settings}


def add_swept_columns(
    summary: pd.DataFrame, defaults: Defaults
) -> tuple[pd.DataFrame, dict[str, SweptColumn]]:
    """Add a column for each component setting that varies between the rows of `summary`.

    A column is named after its setting. If that name is taken, the role is its prefix, as in
    `teacher_views`.

    Returns:
        A copy of `summary` with the new columns, and the origin of each new column.
    """
    origins = {}
    columns: dict[str, Any] = {}
    for role in _COMPONENT_COLUMNS:
        if role not in summary:
            continue
        cells = summary[role].dropna().unique()
        specs_by_cell = {cell: _resolve_settings(cell, role, defaults) for cell in cells}
        for key in _find_varying_settings(specs_by_cell.values()):
            column = f"{role}_{key}" if key in summary or key in columns else key
            values = {cell: _get_setting(specs, key) for cell, specs in specs_by_cell.items()}
            origins[column] = SweptColumn(role=role, setting=key)
            columns[column] = summary[role].map(values)
    return summary.assign(**columns), origins


@functools.lru_cache(maxsize=4096)
def parse_component_cell(cell: str, role: str) -> list[_ParsedSpec]:
    """Return the name and the overridden settings of each component in a summary's cell."""
    specs = split_features(cell) if role == "features" else [cell]
    return [split_spec(strip_plug_in_directories(spec)) for spec in specs]


def _resolve_settings(cell: str, role: str, defaults: Defaults) -> list[_ParsedSpec]:
    """Parse `cell`, and fill in the defaults of the settings that it does not override."""
    specs = []
    for name, options in parse_component_cell(cell, role):
        overrides = {key: to_plain_setting(parse_literal(value)) for key, value in options.items()}
        settings = {
            key: "none" if value in (None, "None") else value
            for key, value in {**defaults.get(name, {}), **overrides}.items()
        }
        specs.append((name, settings))
    return specs


def _find_varying_settings(parsed_cells: Iterable[list[_ParsedSpec]]) -> list[str]:
    distinct_values = defaultdict(set)
    for specs in parsed_cells:
        # `esf` alone and `esf` among other features already differ, whatever their settings.
        combination = tuple(name for name, _ in specs)
        for name, settings in specs:
            for key, value in settings.items():
                distinct_values[combination, name, key].add(str(value))
    keys = (key for (_, _, key), values in distinct_values.items() if len(values) > 1)
    return list(dict.fromkeys(keys))


def _get_setting(specs: list[_ParsedSpec], key: str) -> Any:
    """Return the components' common value of `key`, a formatted list if they differ, or None."""
    values = [settings[key] for _, settings in specs if key in settings]
    if not values:
        return None
    return values[0] if len(set(values)) == 1 else format_setting(values)
