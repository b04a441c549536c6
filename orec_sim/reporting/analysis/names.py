"""Name a configuration, either in full or by the settings that distinguish it from the others."""

import functools
from collections import defaultdict
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from orec_sim.contracts.base_classes import AgentBase, with_defaults
from orec_sim.registry.lookup import list_entry_points, resolve_component
from orec_sim.registry.specs import format_setting
from orec_sim.results.swept import SweptColumn, parse_component_cell
from orec_sim.utils.names import strip_plug_in_directories

if TYPE_CHECKING:
    import pandas as pd

SummaryRow = Mapping[str, Any]  # one run of a summary
RunsByConfiguration = Mapping[str, "pd.DataFrame"]  # a summary's rows, by configuration name


def format_configuration_name(row: SummaryRow) -> str:
    """Return the full name of a run's configuration, such as "knn, good, chiSquared, k=1"."""
    terms = [text for key in ("agent", "features", "distance") if (text := _get_text(row, key))]
    if _has_default_features(*terms[:2]):
        del terms[1]
    columns = ["k", "threshold"]
    if _get_text(row, "teacher") not in ("", "simulated"):
        columns.append("teacher")
    columns += ["sharing", *get_study_columns(row)]
    terms += filter(None, (_format_assignment(row, column) for column in columns))
    full_name = ", ".join(map(strip_plug_in_directories, terms))
    user_label = _get_text(row, "label")
    return f"{user_label} ({full_name})" if user_label else full_name


def get_study_columns(row: SummaryRow) -> list[str]:
    """Return the columns that distinguish studies by their views. Seeds are mere repetitions."""
    swept = get_swept_columns(row)
    return [*(name for name in swept if not swept[name].role and name != "seed"), "study"]


def get_swept_columns(row: SummaryRow) -> Mapping[str, SweptColumn]:
    """Return the origin of each swept column of `row`."""
    return row.get("swept") or {}


def group_by_full_name(summary: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Group the rows of `summary` by their configuration's full name."""
    from orec_sim.reporting.analysis.mixed_fleets import merge_mixed_fleets

    summary = merge_mixed_fleets(summary)
    names = [format_configuration_name(row) for row in summary.to_dict("records")]
    return dict(tuple(summary.groupby(summary.assign(name=names)["name"], sort=False)))


def group_by_short_name(summary: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Group the rows of `summary` by short name, or by full name if short names would collide."""
    groups = group_by_full_name(summary)
    names = create_short_names([runs.iloc[0].to_dict() for runs in groups.values()])
    if len(set(names)) < len(groups):
        return groups
    return dict(zip(names, groups.values(), strict=True))


def create_short_names(rows: list[SummaryRow], ignored_column: str = "") -> list[str]:
    """Name each configuration by the user's label and the terms that are not common to all.

    Args:
        rows: One summary row for each configuration.
        ignored_column: A column that no name mentions, such as that of a plot's x axis.
    """
    terms_by_row = [_get_terms(row) for row in rows]
    user_labels = [_get_text(row, "label") for row in rows]
    terms_by_label = defaultdict(list)
    for user_label, terms in zip(user_labels, terms_by_row, strict=True):
        terms.pop(ignored_column, None)
        terms_by_label[user_label].append(terms)
    terms_by_label[""] = terms_by_row  # an unlabelled configuration is compared with all
    common_terms = {
        user_label: set.intersection(*(set(terms.values()) for terms in group))
        for user_label, group in terms_by_label.items()
    }
    names = []
    for user_label, terms in zip(user_labels, terms_by_row, strict=True):
        omitted = common_terms[user_label] if user_label or len(rows) > 1 else {"simulated teacher"}
        distinctive = [user_label, *(term for term in terms.values() if term not in omitted)]
        names.append(", ".join(filter(None, distinctive)).replace(", +", "+") or terms["agent"])
    return names


def _get_terms(row: SummaryRow) -> dict[str, str]:
    """Return the terms of a name, by source column. Each swept setting is a separate term."""
    terms = {"agent": "".join(_format_components(row, "agent"))}
    if not _has_default_features(row["agent"], _get_text(row, "features")):
        for index, spec in enumerate(_format_components(row, "features")):
            terms[f"block {index}"] = f"+{spec}" if index else spec
    terms["distance"] = _get_text(row, "distance")
    terms["k"] = _format_assignment(row, "k")
    terms["teacher"] = "".join(
        f"teacher={spec}" if ":" in spec else f"{spec} teacher"
        for spec in _format_components(row, "teacher")
    )
    swept_columns = [column for column in get_swept_columns(row) if column != "seed"]
    terms["threshold"] = _format_assignment(row, "threshold")
    terms["sharing"] = "".join(f"sharing={spec}" for spec in _format_components(row, "sharing"))
    for column in (*swept_columns, "study"):
        terms[column] = _format_assignment(row, column)
    return {column: term for column, term in terms.items() if term}


def _format_components(row: SummaryRow, role: str) -> list[str]:
    """Format the components in the column `role`, without the settings that have a column."""
    cell = _get_text(row, role)
    if not cell:
        return []
    swept = {origin.setting for origin in get_swept_columns(row).values() if origin.role == role}
    specs = []
    for name, options in parse_component_cell(cell, role):
        settings = [
            f"{key}={format_setting(value)}" for key, value in options.items() if key not in swept
        ]
        specs.append(f"{name}:{','.join(settings)}" if settings else name)
    return specs


def _get_text(row: SummaryRow, column: str) -> str:
    value = row.get(column)
    return value if isinstance(value, str) else ""


def _format_assignment(row: SummaryRow, column: str) -> str:
    """Return "column=value", or "" if the value is absent or NaN."""
    value = row.get(column)
    if value is None or value != value:
        return ""
    return f"{column}={value:g}" if isinstance(value, float) else f"{column}={value}"


@functools.cache
def _has_default_features(agent: str, features: str = "") -> bool:
    """Return whether `features` is the agent's default. A stored name never imports a module."""
    name = agent.partition(":")[0]
    agent_class = (
        resolve_component("agents", name).cls if name in list_entry_points("agents") else None
    )
    return with_defaults(agent_class, AgentBase).features == features
