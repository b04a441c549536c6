"""Convert the report's tables for printing in a terminal."""

import rich.table
from rich import box

from orec_sim.results.tables import Table

_MAX_ROWS = 100


def to_rich_table(table: Table) -> rich.table.Table:
    """Convert `table` to a Rich table, without its empty columns and its rows beyond a limit."""
    indices = [i for i in range(len(table.header)) if any(row[i] for row in table.rows)]
    omitted_count = len(table.rows) - _MAX_ROWS
    omission = f" {omitted_count:,} more rows are in summary.csv." if omitted_count > 0 else ""
    rich_table = rich.table.Table(
        title=table.title,
        title_justify="left",
        caption=(table.note + omission).strip() or None,
        caption_justify="left",
        box=box.HORIZONTALS,
        pad_edge=False,
        collapse_padding=True,
    )
    for name in (table.header[index] for index in indices):
        if name in table.text_columns:
            rich_table.add_column(name, overflow="fold")
        else:
            rich_table.add_column(name.replace("_", "\n"), justify="right", no_wrap=True)
    for row in table.rows[:_MAX_ROWS]:
        rich_table.add_row(*(row[index] for index in indices))
    rich_table.add_section()
    for row_index, row in enumerate(table.footer):
        style = "bold" if row_index == 0 else None
        rich_table.add_row(*(row[index] for index in indices), style=style)
    return rich_table
