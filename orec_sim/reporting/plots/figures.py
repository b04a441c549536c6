"""The common style of all plots, and their creation and encoding."""

import io
import math
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.text import Text

from orec_sim.reporting.palette import COLORS
from orec_sim.utils.fonts import find_font_families

LINE_STYLES = ("-", "--", ":", "-.")
STYLE: Any = {
    "text.parse_math": False,  # a $ in a category name is literal text
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,
    "font.size": 10,
    "legend.fontsize": 9,
    "legend.frameon": False,
    "pdf.fonttype": 42,
}
_MAX_LEGEND_ENTRIES = 20
_MAX_LABEL_LINES = 6
_NOTE_CHARACTERS_PER_INCH = 15
_MAX_LIGHT_CELL_PERCENTAGE = 55  # a darker cell of a heat map gets white text


class Plot(Figure):
    """A matplotlib figure that shows itself in a notebook, and is saved with its whole legend."""

    _font_settings: Any = None
    _last_note: Text | None = None

    def savefig(self, *arguments: Any, **options: Any) -> None:
        """Save the figure in the common style, by default with a tight bounding box."""
        options.setdefault("bbox_inches", "tight")
        with _use_style(), mpl.rc_context(self._font_settings):
            super().savefig(*arguments, **options)

    def apply_fallback_fonts(self) -> None:
        """Give every text the fonts for the scripts that occur in this figure."""
        texts = self.findobj(Text)
        families = find_font_families("".join(text.get_text() for text in texts))
        if len(families) > 1:
            for text in texts:
                text.set_fontfamily(families)
        if any("CJK" in family for family in families):
            self._font_settings = {"pdf.fonttype": 3}  # type 42 cannot hold CFF outlines

    def add_notes(self, notes: Sequence[str]) -> None:
        """Print each non-empty note below the plot, so that it stays with the exported image."""
        width = round(_NOTE_CHARACTERS_PER_INCH * self.get_figwidth())
        lines = [line for note in notes for line in textwrap.wrap(note, width)]
        if not lines:
            return
        bottom_axes = min(self.axes, key=lambda axes: axes.get_position().y0)
        anchor: Any = self._last_note or bottom_axes.xaxis.get_tightbbox
        with _use_style():
            self._last_note = bottom_axes.annotate(
                "\n".join(lines),
                xy=(0, 0),
                xycoords=("axes fraction", anchor),
                xytext=(0, -6),
                textcoords="offset points",
                fontsize=8,
                color="0.3",
                verticalalignment="top",
                annotation_clip=False,
            )

    def encode(self, formats: Sequence[str]) -> list[bytes]:
        """Return the contents of an image file in each of `formats`, such as "png" or "pdf"."""
        encodings = []
        with _use_style():
            bounding_box = self.get_tightbbox().padded(0.1)
            for file_format in formats:
                buffer = io.BytesIO()
                options = {"pil_kwargs": {"compress_level": 3}} if file_format == "png" else {}
                self.savefig(buffer, format=file_format, bbox_inches=bounding_box, **options)
                encodings.append(buffer.getvalue())
        return encodings

    def _repr_png_(self) -> bytes:
        return self.encode(["png"])[0]


class FigureCollection:
    """Creates and collects a report's plots, without touching pyplot's global state.

    Attributes:
        plots: The finished plots, by file stem. The label of each is its title.
    """

    def __init__(self) -> None:
        self.plots: dict[str, Plot] = {}

    @contextmanager
    def create_plot(
        self, name: str, title: str, size: tuple[float, float] = (8, 4.4), notes: Sequence[str] = ()
    ) -> Iterator[Axes]:
        """Create a figure with one panel, and yield its axes. See `create_panels`."""
        with self.create_panels(name, title, 1, size, notes=notes) as panels:
            yield panels[0]

    @contextmanager
    def create_panels(
        self,
        name: str,
        title: str,
        panel_count: int,
        size: tuple[float, float],
        max_columns: int = 0,
        notes: Sequence[str] = (),
    ) -> Iterator[Sequence[Axes]]:
        """Create a figure with a grid of panels, and store it when the block exits.

        Args:
            name: The stem of the figure's files.
            title: The text above the first panel.
            panel_count: The number of panels.
            size: The (width, height) of the figure, in inches.
            max_columns: 0 for a single row. Otherwise each panel also gets room for a title.
            notes: Texts below the panels. They are read when the block exits.

        Yields:
            The axes of each panel, in row-major order.
        """
        column_count = min(max_columns or panel_count, panel_count)
        row_count = math.ceil(panel_count / column_count)
        with _use_style():
            figure = Plot(figsize=size, dpi=110)
            grid = figure.add_gridspec(row_count, column_count, wspace=0.3, hspace=0.55)
            panels = [figure.add_subplot(grid[index]) for index in range(panel_count)]
            figure.set_label(title)
            panels[0].annotate(
                title,
                xy=(0, 1),
                xycoords="axes fraction",
                xytext=(0, 34 if max_columns else 8),
                textcoords="offset points",
                fontsize=12,
                verticalalignment="bottom",
            )
            yield panels
            figure.add_notes(notes)
            figure.apply_fallback_fonts()
        self.plots[name] = figure


@contextmanager
def _use_style() -> Iterator[None]:
    with mpl.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def describe_subset(shown_count: int, total_count: int, noun: str) -> str:
    """Return the note for a plot that shows only the first items, or "" if it shows all."""
    if shown_count >= total_count:
        return ""
    return f"Shows the first {shown_count:,} of {total_count:,} {noun}."


def describe_label_stride(stride: int) -> str:
    """Return the note for an axis that names only every `stride`-th category, or "" for 1."""
    return f"Every category is drawn, but only one in {stride} is named." if stride > 1 else ""


def get_line_style(index: int) -> dict[str, Any]:
    """Return the color and the line style of the configuration with this index."""
    return {
        "color": COLORS[index % len(COLORS)],
        "linestyle": LINE_STYLES[index // len(COLORS) % len(LINE_STYLES)],
    }


def create_legend_handles(names: Sequence[str], **style: Any) -> list[Artist]:
    """Create a legend handle for each configuration. A single one needs none: the page names it.

    Args:
        names: The names of the configurations, in the order of their line styles.
        **style: Properties of `Line2D` that override those styles.
    """
    if len(names) < 2:
        return []
    handles: list[Artist] = [
        Line2D([], [], linewidth=2, label=wrap_label(name, 40), **get_line_style(index) | style)
        for index, name in enumerate(names[:_MAX_LEGEND_ENTRIES])
    ]
    if omitted_count := len(names) - len(handles):
        handles.append(Line2D([], [], linestyle="", label=f"and {omitted_count} more"))
    return handles


def add_side_legend(axes: Axes, handles: Sequence[Artist]) -> None:
    """Add a legend to the right of `axes`, unless `handles` is empty."""
    if handles:
        # Without explicit labels, matplotlib drops those that start with an underscore.
        labels = [str(handle.get_label()) for handle in handles]
        axes.legend(handles, labels, loc="upper left", bbox_to_anchor=(1.01, 1))


def draw_cell_text(
    axes: Axes, row: int, column: int, text: str, percentage: float, font_size: float
) -> None:
    """Center `text` in a heat map's cell, in a color that contrasts with that of `percentage`."""
    color = "white" if percentage > _MAX_LIGHT_CELL_PERCENTAGE else "black"
    axes.text(
        column,
        row,
        text,
        ha="center",
        va="center",
        fontsize=font_size,
        color=color,
        in_layout=False,
    )


def wrap_label(name: str, width: int) -> str:
    """Wrap `name` to lines of `width` characters. Only a very long name is abbreviated."""
    return textwrap.fill(abbreviate_label(name, _MAX_LABEL_LINES * width), width)


def abbreviate_label(name: str, length: int = 32) -> str:
    """Elide the middle of a name longer than `length`. Names often differ only at their ends."""
    return name if len(name) <= length else f"{name[: length // 2]}…{name[1 - length // 2 :]}"
