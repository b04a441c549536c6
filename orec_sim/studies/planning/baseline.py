"""Validating the name of a baseline before any run starts."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from orec_sim.results.swept import SweptColumn, add_swept_columns
from orec_sim.studies.planning.plan import Plan


def require_baseline(baseline: str, studies: Sequence[tuple[Plan, Mapping[str, Any]]]) -> None:
    """Check that `baseline` names exactly one configuration of the report.

    Args:
        baseline: The name that the user gave.
        studies: The plan of each study in the report, with its values in the sweep's columns.

    Raises:
        OrecError: No configuration has that name, or several have.
    """
    import pandas as pd

    from orec_sim.reporting.analysis.comparisons import find_baseline
    from orec_sim.reporting.analysis.names import group_by_short_name

    rows = []
    defaults = defaultdict[str, dict[str, Any]](dict)
    for plan, columns in studies:
        rows += [{**configuration.to_row(), **columns} for configuration in plan.configurations]
        for name, values in plan.defaults.items():
            defaults[name] |= values
    table, swept = add_swept_columns(pd.DataFrame(rows), defaults)
    for _, columns in studies:
        swept |= {column: SweptColumn(role="", setting=column) for column in columns}
    find_baseline(group_by_short_name(table.assign(swept=[swept] * len(table))), baseline)
