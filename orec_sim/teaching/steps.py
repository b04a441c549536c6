"""The file steps.csv, which holds the person's labels. The events and the memory derive from it."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from orec_sim.errors import CorruptResultsError
from orec_sim.results.stored_tables import read_stored_table
from orec_sim.utils.io.csv_files import format_rows
from orec_sim.utils.io.files import write_atomically


class Step(NamedTuple):
    """One label or skip. The fields are the columns of steps.csv."""

    view: str  # the name of the cloud
    thing: int  # the object's number in its frame, from 1, or 0 for a cloud of a single object
    category: str  # empty if it was skipped
    asked: int  # 1 if the agent answered first
    fingerprint: str  # identifies the cloud if its file is renamed


def read_steps(file: Path) -> list[Step]:
    """Read the steps of a lesson.

    Raises:
        CorruptResultsError: A column is missing, or has an invalid value.
    """
    table = read_stored_table(file, Step._fields).require_complete()
    steps = []
    rows = zip(*map(table.get_column, Step._fields), strict=True)
    for view, object_number, category, asked, fingerprint in rows:
        if not object_number.isdecimal() or asked not in ("0", "1"):
            raise CorruptResultsError(
                file,
                f"its columns thing and asked hold {object_number!r} and {asked!r}; expected a "
                "whole number, and 0 or 1",
            )
        steps.append(
            Step(
                view=view,
                thing=int(object_number),
                category=category,
                asked=int(asked),
                fingerprint=fingerprint,
            )
        )
    return steps


def write_steps(file: Path, steps: Sequence[Step]) -> None:
    """Replace `file` atomically with a header and `steps`."""
    write_atomically(file, format_rows([Step._fields, *steps]), durable=True)
