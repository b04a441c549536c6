"""Read the CSV tables of a results directory, even after a spreadsheet's edits or a crash."""

import csv
import io
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from orec_sim.errors import CorruptResultsError
from orec_sim.utils.io.csv_files import TEXT_COLUMNS, read_table

if TYPE_CHECKING:
    import pandas as pd


class StoredTable(NamedTuple):
    """The unparsed cells of a CSV file.

    Attributes:
        file: The path that error messages name.
        header: The column names.
        rows: The cells as stored, except that decimal commas are replaced by points.
        is_truncated: Whether the last row was incomplete. It is then left out of `rows`.
    """

    file: Path
    header: list[str]
    rows: list[list[str]]
    is_truncated: bool = False

    def require_complete(self) -> StoredTable:
        """Return this table, or raise `CorruptResultsError` if any of its rows is incomplete."""
        if self.is_truncated:
            raise CorruptResultsError(self.file, "its last row is truncated")
        self.require_equal_row_lengths()
        return self

    def require_equal_row_lengths(self) -> None:
        """Raise `CorruptResultsError` unless every row has as many cells as the header."""
        for row in self.rows:
            if len(row) != len(self.header):
                raise CorruptResultsError(
                    self.file,
                    f"the row that starts with {row[0]!r} has {len(row)} cells, "
                    f"expected {len(self.header)}",
                )

    def get_column(self, name: str) -> list[str]:
        """Return the cells of one column, without the apostrophe that escapes a formula."""
        index = self.header.index(name)
        return [row[index].removeprefix("'") for row in self.rows]

    def to_csv(self) -> str:
        """Format the header and the rows as comma-separated text."""
        buffer = io.StringIO()
        csv.writer(buffer, lineterminator="\n").writerows([self.header, *self.rows])
        return buffer.getvalue()

    def to_dataframe(self, columns: Collection[str]) -> pd.DataFrame:
        """Parse the whole table, and check the type of `columns`.

        Raises:
            CorruptResultsError: One of `columns` is not in `TEXT_COLUMNS` and is not numeric.
        """
        table = read_table(io.StringIO(self.to_csv()))
        for name in columns:
            if name not in TEXT_COLUMNS and table[name].dtype.kind not in "fiu" and len(table):
                raise CorruptResultsError(
                    self.file, f"its column {name} has text, expected numbers"
                )
        return table


def read_stored_table(
    file: Path, columns: Collection[str], optional_columns: Collection[str] = ()
) -> StoredTable:
    """Read a table whose delimiter is a comma, a semicolon or a tab.

    Args:
        file: The CSV file.
        columns: The expected columns, which are also accepted in upper case.
        optional_columns: The subset of `columns` that may be absent.

    Raises:
        CorruptResultsError: The file is unreadable, is not CSV, or lacks one of `columns`.
    """
    try:
        text = file.read_text("utf-8-sig", errors="replace")
        delimiter = max(",;\t", key=text.partition("\n")[0].count)
        lines = [row for row in csv.reader(io.StringIO(text), delimiter=delimiter) if any(row)]
    except OSError as error:
        raise CorruptResultsError(file, str(error.strerror).lower()) from None
    except csv.Error as error:
        raise CorruptResultsError(file, f"it is not CSV ({error})") from None
    header, *rows = lines or [[]]
    unmatched_columns = set(columns).difference(header)
    header = [name.lower() if name.lower() in unmatched_columns else name for name in header]
    missing_columns = [name for name in columns if name not in (*header, *optional_columns)]
    if missing_columns:
        raise CorruptResultsError(file, f"its header lacks the column {missing_columns[0]}")
    lacks_final_newline = bool(rows) and not text.endswith("\n")
    is_truncated = lacks_final_newline and (len(rows[-1]) < len(header) or bool(rows[-1][-1]))
    if is_truncated:
        rows.pop()
    if delimiter != ",":
        numeric_mask = [name not in TEXT_COLUMNS for name in header]
        rows = [
            [
                cell.replace(",", ".") if is_numeric else cell
                for cell, is_numeric in zip(row, numeric_mask, strict=False)
            ]
            for row in rows
        ]
    return StoredTable(file=file, header=header, rows=rows, is_truncated=is_truncated)


def read_stored_dataframe(file: Path, columns: Collection[str]) -> pd.DataFrame:
    """Parse a table that has at least `columns`, or else raise `CorruptResultsError`."""
    return read_stored_table(file, columns).require_complete().to_dataframe(columns)


def read_mapping(file: Path, columns: tuple[str, str]) -> dict[str, str]:
    """Read a key column and a value column. A missing file or a truncated last row is ignored."""
    if not file.exists():
        return {}
    table = read_stored_table(file, columns)
    table.require_equal_row_lengths()
    return dict(zip(*map(table.get_column, columns), strict=True))
