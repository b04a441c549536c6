"""The report's tables, and their export as Markdown and LaTeX with every name kept as text."""

import itertools
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from orec_sim.results.latex.tables import format_latex_table

if TYPE_CHECKING:
    import pandas as pd

_TEXT_COLUMNS = (
    *("configuration", "baseline", "split", "stop", "stops", "note"),
    *("category", "answer", "robot", "situation", "detector", "run", "member"),
)
_KEY_COLUMNS = (
    "rank",
    "configuration",
    "baseline",
    "seed",
    "ordering",
    "robot",
    "detector",
    "stage",
)


class Table(NamedTuple):
    """A table of formatted cells. Its exports always hold every row and column.

    Attributes:
        name: The stem of its files in tables/.
        title: The heading.
        header: The column names.
        rows: The cells of each row.
        footer: Further rows, such as the mean.
        note: A remark below the table.
        max_rows: How many rows the HTML page shows. It says so if there are more.
        max_columns: How many columns the HTML page shows.
    """

    name: str
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    footer: Sequence[Sequence[str]] = ()
    note: str = ""
    max_rows: int = 2000
    max_columns: int = 100

    @property
    def text_columns(self) -> tuple[str, ...]:
        """The names of the columns that hold text. The others hold numbers."""
        return _TEXT_COLUMNS

    def to_markdown(self) -> str:
        """Format the table as Markdown, with its title and note below it as a caption."""
        header, *rows = (
            f"| {' | '.join(map(_escape_markdown, cells))} |\n"
            for cells in (self.header, *self.rows, *self.footer)
        )
        rule = f"|{' --- |' * len(self.header)}\n"
        caption = _escape_markdown(f"{self.title}. {self.note}")
        return f"{header}{rule}{''.join(rows)}\nTable: {caption}\n"

    def to_latex(self) -> str:
        """Format the table, with its title and note, as LaTeX that fits the page of `article`."""
        key_columns = list(itertools.takewhile(_KEY_COLUMNS.__contains__, self.header))
        return format_latex_table(
            title=self.title,
            note=self.note,
            rows=[self.header, *self.rows, *self.footer],
            footer_count=len(self.footer),
            is_text=[name in _TEXT_COLUMNS for name in self.header],
            key_count=max(len(key_columns), 1),
        )


def _escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|$&~])", r"\\\1", " ".join(text.split()))


def format_mean_and_deviation(values: pd.Series, digits: int) -> str:
    """Format "mean ± standard deviation" with `digits` decimals, ignoring NaN.

    A single value has no deviation, and no values give an empty string.
    """
    if not values.count():
        return ""
    mean = f"{values.mean():.{digits}f}"
    return f"{mean} ± {values.std():.{digits}f}" if values.count() > 1 else mean
