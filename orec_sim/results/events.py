"""Read the stored events of a run, and rebuild its history from them."""

import math
import pickle
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from orec_sim.errors import CorruptResultsError
from orec_sim.metrics.accumulators import MetricAccumulator, RunHistory
from orec_sim.protocol.lesson import Event
from orec_sim.results.stored_tables import read_stored_table
from orec_sim.utils.forking import map_in_forks

_NUMERIC_TYPES = {"step": int, "confidence": float, "known": int, "accuracy": float, "context": int}
_NULLABLE_COLUMNS = ("given", "answer", "confidence", "accuracy")
_MIN_RUNS_PER_PROCESS = 5


def read_events(file: Path) -> list[Event]:
    """Read a run's events, sorted by step.

    Raises:
        CorruptResultsError: A column, a cell or a step is missing or invalid.
    """
    table = read_stored_table(file, Event._fields).require_complete()
    columns: list[list[Any]] = []
    for name in Event._fields:
        parse = _NUMERIC_TYPES.get(name, str)
        is_required = name not in _NULLABLE_COLUMNS
        try:
            columns.append(
                [parse(cell) if cell or is_required else None for cell in table.get_column(name)]
            )
        except ValueError:
            raise CorruptResultsError(
                file, f"its column {name} has text, expected numbers"
            ) from None
    events = sorted(map(Event, *columns, strict=True), key=lambda event: event.step)
    if [event.step for event in events] != list(range(1, len(events) + 1)):
        cause = f"some steps are missing or repeated, expected 1 to {len(events)} once each"
        raise CorruptResultsError(file, cause)
    return events


def load_histories(rows: Sequence[Mapping[str, Any]]) -> list[RunHistory]:
    """Load the history of each summary row. Event files are read in parallel processes."""
    stored_rows = [row for row in rows if not _has_pickled_history(row)]
    stored_histories = iter(
        map_in_forks(load_history, stored_rows, min_items_per_process=_MIN_RUNS_PER_PROCESS)
    )
    return [
        load_history(row) if _has_pickled_history(row) else next(stored_histories) for row in rows
    ]


def load_history(row: Mapping[str, Any]) -> RunHistory:
    """Load the history of the run in a summary row, from the row or else from its stored events.

    Raises:
        CorruptResultsError: The run's files are corrupt, or disagree with the measures in `row`.
    """
    if _has_pickled_history(row):
        return pickle.loads(row["history"])
    events_file = row["folder"] / "events" / f"{row['run']}.csv"
    accumulator = MetricAccumulator(read_events(events_file))
    measures = accumulator.compute_main_metrics()
    final_accuracy = row.get("final_accuracy")
    if final_accuracy is not None and not math.isnan(final_accuracy):
        all_measures = accumulator.compute_metrics({})
        for name in ("final_accuracy", "average_accuracy"):
            measures[name] = all_measures.get(name, math.nan)
    for name, value in measures.items():
        if value is not None and not math.isclose(value, row[name], abs_tol=1e-6):
            cause = f"it gives {name} {value:.6g} but summary.csv has {row[name]:.6g}"
            raise CorruptResultsError(
                events_file, f"{cause}, so one of them was truncated or edited"
            )

    categories_file = row["folder"] / "categories" / events_file.name
    table = read_stored_table(categories_file, ("category", "stored")).require_complete()
    counts = dict(zip(table.get_column("category"), table.get_column("stored"), strict=True))
    if counts.keys() != accumulator.taught_counts.keys() or not all(
        map(str.isdecimal, counts.values())
    ):
        raise CorruptResultsError(
            categories_file, "expected one integer count for each taught category"
        )
    return accumulator.create_history({category: int(count) for category, count in counts.items()})


def _has_pickled_history(row: Mapping[str, Any]) -> bool:
    """Return whether a job of the current command pickled it, which saves the driver's time."""
    return isinstance(row["history"], bytes)
