"""Lay a table out as LaTeX that fits the page of `article` and needs no package.

Cells wrap first. A table that is still too wide or too long continues in further `tabular`s, each
with the header and the key columns. Widths are in digit widths.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from orec_sim.results.latex.text import GLYPH_MACRO, Segment, convert_number, convert_text

_LINE_WIDTH = 77.0  # of \footnotesize in `article`, at 10, 11 and 12 pt
_COLUMN_GAP = 1.8
_MAX_LINES = 40  # in one tabular
_MIN_TEXT_WIDTH = 18.0  # for a text column that wraps
_MAX_COLUMN_WIDTH = 27.0  # that any column needs

_Cell = Sequence[Segment]


class _Column(NamedTuple):
    cells: list[_Cell]  # the header first
    is_text: bool
    min_width: float
    body_width: float  # at which only the header wraps
    full_width: float  # at which nothing wraps


def format_latex_table(
    *,
    title: str,
    note: str,
    rows: Sequence[Sequence[str]],
    footer_count: int,
    is_text: Sequence[bool],
    key_count: int,
) -> str:
    r"""Return LaTeX for `\input`, either in the running text or inside a `table` float.

    Args:
        title: Printed above each tabular.
        note: Printed below the last tabular.
        rows: The header, the body and the footer.
        footer_count: How many of the last rows are set off by a rule.
        is_text: For each column, whether it is aligned left.
        key_count: How many leading columns identify a row, and are repeated in each tabular.
    """
    columns = [
        _measure_column([row[index] for row in rows], is_text_column)
        for index, is_text_column in enumerate(is_text)
    ]
    tabulars = [
        tabular
        for block in _split_columns(columns, key_count)
        for tabular in _format_tabulars(block, len(rows) - footer_count)
    ]
    paragraphs = []
    for number, tabular in enumerate(tabulars, 1):
        suffix = f" (part {number} of {len(tabulars)})" if len(tabulars) > 1 else ""
        heading = _format_paragraph(title + suffix)
        paragraphs.append(f"{heading}\\nopagebreak\\smallskip\n\\noindent{tabular}\\par\\medskip\n")
    if note:
        paragraphs.append(f"{_format_paragraph(note)}\\medskip\n")

    cells: list[_Cell] = [convert_text(title), convert_text(note)]
    cells += [cell for column in columns for cell in column.cells]
    outlines = dict.fromkeys(
        f"{definition}\n"
        for cell in cells
        for segment in cell
        for definition in segment.definitions
    )
    definitions = GLYPH_MACRO + "".join(outlines) if outlines else ""
    style = "\\footnotesize\\frenchspacing\\setlength{\\tabcolsep}{0.45em}%\n"
    return f"\\begingroup{style}{definitions}{''.join(paragraphs)}\\endgroup\n"


def _measure_column(texts: list[str], is_text: bool) -> _Column:
    cells: list[_Cell] = [convert_text(texts[0])]
    cells += map(convert_text if is_text else convert_number, texts[1:])
    segment_width = max(segment.width for cell in cells for segment in cell)
    body_width = max([segment_width, *map(_sum_widths, cells[1:])])
    full_width = max(body_width, _sum_widths(cells[0]))
    # A long header in a narrow column would fill the page's height.
    min_width = max(segment_width, min(_sum_widths(cells[0]) / 5, _MIN_TEXT_WIDTH))
    if is_text:
        min_width = max(min_width, min(body_width, _MIN_TEXT_WIDTH))
    return _Column(
        cells=cells,
        is_text=is_text,
        min_width=min_width,
        body_width=max(body_width, min_width),
        full_width=full_width,
    )


def _sum_widths(cell: _Cell) -> float:
    return sum(segment.width for segment in cell)


def _get_slack(widths: Sequence[float]) -> float:
    return _LINE_WIDTH - sum(widths) - _COLUMN_GAP * (len(widths) - 1)


def _split_columns(columns: list[_Column], key_count: int) -> list[list[_Column]]:
    """Group the columns into blocks that fit the line. Each block starts with the key columns."""
    if _get_slack([column.min_width for column in columns]) >= 0:
        return [columns]
    while _get_slack([*(key.min_width for key in columns[:key_count]), _MAX_COLUMN_WIDTH]) < 0:
        key_count -= 1
    blocks = [columns[:key_count]]
    for column in columns[key_count:]:
        # A p-value stays beside the difference that it belongs to.
        is_p_value = column.cells[0] == convert_text("p") and len(blocks[-1]) > key_count + 1
        if _get_slack([member.min_width for member in (*blocks[-1], column)]) < 0:
            blocks.append(columns[:key_count] + ([blocks[-1].pop()] if is_p_value else []))
        blocks[-1].append(column)
    return blocks


def _allocate_widths(columns: list[_Column]) -> list[float]:
    """Unwrap the numbers if all of them fit, then widen the text, and then the headers."""
    widths = [column.min_width for column in columns]
    unwrapped = [column.min_width if column.is_text else column.body_width for column in columns]
    if _get_slack(unwrapped) >= 0:
        widths = unwrapped
    text_targets = [
        column.body_width if column.is_text else width
        for column, width in zip(columns, widths, strict=True)
    ]
    for targets in (text_targets, [column.full_width for column in columns]):
        deficits = [target - width for target, width in zip(targets, widths, strict=True)]
        fraction = min(max(_get_slack(widths), 0) / max(sum(deficits), 1e-9), 1)
        widths = [
            width + fraction * deficit for width, deficit in zip(widths, deficits, strict=True)
        ]
    return widths


def _format_tabulars(columns: list[_Column], footer_start: int) -> Iterator[str]:
    """Yield one tabular for each page's worth of rows."""
    widths = _allocate_widths(columns)
    rows = []
    for index in range(len(columns[0].cells)):
        cells = [
            _format_cell(column, index, width)
            for column, width in zip(columns, widths, strict=True)
        ]
        rule = "\\hline\n" if index in (1, footer_start) else ""
        text = " & ".join(latex for latex, _ in cells)
        rows.append((f"{rule}{text} \\\\\n", max(line_count for _, line_count in cells)))
    (header, header_lines), *body = rows
    pages: list[list[str]] = [[]]
    used_lines = header_lines
    for text, line_count in body:
        if pages[-1] and used_lines + line_count > _MAX_LINES:
            pages.append([] if text.startswith("\\hline") else ["\\hline\n"])
            used_lines = header_lines
        pages[-1].append(text)
        used_lines += line_count
    alignments = "".join("l" if column.is_text else "r" for column in columns)
    for page in pages:
        yield (
            f"\\begin{{tabular}}{{@{{}}{alignments}@{{}}}}\n\\hline\n{header}{''.join(page)}"
            "\\hline\n\\end{tabular}"
        )


def _format_cell(column: _Column, row_index: int, width: float) -> tuple[str, int]:
    """Return the cell's LaTeX and an upper bound on its number of lines."""
    cell = column.cells[row_index]
    if _sum_widths(cell) <= width + 1e-6:
        return "".join(segment.latex for segment in cell), 1
    line_count = 1
    used_width = 0.0
    for segment in cell:
        if used_width + segment.width > width + 1e-6:
            line_count += 1
            used_width = 0.0
        used_width += segment.width
    position = "t" if row_index else "b"
    alignment = "raggedright" if column.is_text else "raggedleft"
    box = f"\\parbox[{position}]{{{width / 2 + 0.01:.2f}em}}"  # a digit is 0.5 em wide
    return f"{box}{{\\{alignment}\\strut {_join_segments(cell)}\\strut}}", line_count


def _format_paragraph(text: str) -> str:
    return f"{{\\raggedright\\interlinepenalty10000 {_join_segments(convert_text(text))}\\par}}\n"


def _join_segments(cell: _Cell) -> str:
    """Allow line breaks between the segments, and nowhere inside one."""
    pieces = [
        segment.latex + ("" if segment.latex.endswith(" ") else "\\allowbreak{}")
        for segment in cell
    ]
    return "".join(pieces).removesuffix("\\allowbreak{}")
