"""CSV files that are safe to open in a spreadsheet."""

import csv
import functools
import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from types import NoneType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

# A spreadsheet evaluates text with one of these prefixes, unless an apostrophe precedes it.
_ESCAPED_PREFIXES = ("=", "+", "-", "@", "\t", "\r", "'")
TEXT_COLUMNS = (
    *("run", "agent", "features", "distance", "stop", "error", "split", "ranks_like"),
    *("teacher", "sharing", "study", "label", "fingerprint", "member", "scalar"),
    *("action", "view", "category", "given", "answer", "round"),
    *("phase", "situations", "ending", "mishap", "alarms", "recovery", "supervisor"),
)


def format_rows(rows: Iterable[Sequence[Any]]) -> str:
    """Format `rows` as CSV, with formulas escaped, NaN empty and floats to 10 digits."""
    text = io.StringIO()
    # The inline check spares the commonest cells a function call.
    cells = (
        [cell if cell is None or type(cell) is int else _format_cell(cell) for cell in row]
        for row in rows
    )
    csv.writer(text, lineterminator="\n").writerows(cells)
    return text.getvalue()


def format_records(records: Sequence[Sequence[Any]]) -> str:
    """Return what `format_rows` does, faster, for rows of one length of two or more cells."""
    columns = map(_format_column, zip(*records, strict=True))
    return "\n".join([*map(",".join, zip(*columns, strict=True)), ""])


def _format_column(cells: Sequence[Any]) -> Iterable[str]:
    """Return the text of each cell."""
    types = set(map(type, cells)) - {NoneType}
    if types == {str}:
        return map(_format_text, cells)
    if types == {float}:
        return ["" if cell is None or cell != cell else f"{cell:.10g}" for cell in cells]
    if types <= {int}:
        return ["" if cell is None else str(cell) for cell in cells]
    return map(_format_text.__wrapped__, cells)


@functools.lru_cache(maxsize=100_000)
def _format_text(cell: Any) -> str:
    return format_rows([(cell, None)]).removesuffix(",\n")


def _format_cell(value: Any) -> Any:
    if isinstance(value, str):
        return f"'{value}" if value.startswith(_ESCAPED_PREFIXES) else value
    if isinstance(value, float):
        return None if value != value else f"{value:.10g}"  # NaN is unequal to itself
    return value


def format_table(table: pd.DataFrame) -> str:
    """Format `table` as CSV with a header and no index, as `format_rows` does."""
    cells = table.astype(object).where(table.notna(), None)
    return format_rows([list(table.columns), *cells.itertuples(index=False)])


def read_table(source: Path | io.StringIO) -> pd.DataFrame:
    """Read a CSV file as written by `format_table`.

    The values of `TEXT_COLUMNS` stay text, even `007` or `NA`, and lose their escaping apostrophe.
    """
    import pandas as pd

    table = pd.read_csv(
        source,
        dtype=dict.fromkeys(TEXT_COLUMNS, str),
        keep_default_na=False,
        na_values=[""],
        encoding_errors="replace",
    )
    for column in table.columns.intersection(TEXT_COLUMNS):
        if table[column].notna().any():
            table[column] = table[column].str.removeprefix("'")
    return table
