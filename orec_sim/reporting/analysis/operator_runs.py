"""Group the runs of studies with an operator, whose summaries do not record that operator."""

from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from orec_sim.errors import OrecError
from orec_sim.registry.lookup import Role, list_entry_points, resolve_component
from orec_sim.reporting.analysis.names import SummaryRow, get_study_columns
from orec_sim.results.record import read_record
from orec_sim.utils.names import strip_plug_in_directories

if TYPE_CHECKING:
    import pandas as pd


def group_by_configuration(summary: pd.DataFrame, role: Role) -> dict[str, pd.DataFrame]:
    """Group runs by name, such that no group mixes agents, operators or scenes.

    Args:
        summary: The runs, failed ones included, each with its directory in the column `folder`.
        role: The role of the study's `teacher` setting.

    Returns:
        Each configuration's rows, with its operator in a further column `teacher`.
    """
    import pandas as pd

    operators = {path: _read_operator(path, role) for path in summary["folder"].unique()}
    summary = summary.assign(teacher=summary["folder"].map(operators))
    rows = summary.to_dict("records")
    names = [_get_base_name(row) for row in rows]
    for column in ("agent", "teacher"):
        values = defaultdict(set)
        for name, row in zip(names, rows, strict=True):
            values[name].add(row[column])
        names = [
            f"{name}, {column}={row[column]}" if len(values[name]) > 1 else name
            for name, row in zip(names, rows, strict=True)
        ]
    groups = summary.groupby(pd.Series(names, index=summary.index), sort=False)
    return {str(name): runs for name, runs in groups}


def _get_base_name(row: SummaryRow) -> str:
    import pandas as pd

    agent = row["label"] if pd.notna(row.get("label")) else strip_plug_in_directories(row["agent"])
    settings = (f"{key}={row[key]}" for key in get_study_columns(row) if pd.notna(row.get(key)))
    return ", ".join([agent, *settings])


def _read_operator(directory: Path, role: Role) -> str:
    """Return the operator without its default settings. A plug-in is never imported for this."""
    specs = read_record(directory).get("teacher") or "operator"
    spec = str(specs[0] if isinstance(specs, list) else specs)
    if spec.partition(":")[0] in list_entry_points(role):
        with suppress(OrecError):  # another release may have had other settings
            return str(resolve_component(role, spec))
    return spec
