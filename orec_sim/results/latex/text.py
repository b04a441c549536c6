"""Convert any text to LaTeX that pdflatex typesets without packages, and estimate its width.

Characters that Computer Modern has become macros. Other scripts become vector outlines.
Widths are in digit widths, so they hold at every font size.
"""

import functools
import re
import unicodedata
import warnings
from typing import NamedTuple

import numpy as np

from orec_sim.utils.seeds import compute_digest

_MAX_SEGMENT_WIDTH = 14.0  # a longer word gets break points inside it
_MAX_NUMBER_WIDTH = 26.0
_DIGITS_PER_EM = 2.0
_OUTLINE_UNITS = 1000  # per em

_MATH_NAMES = """
    alpha beta gamma delta varepsilon epsilon zeta eta theta iota kappa lambda mu mu nu xi pi rho
    sigma tau upsilon varphi phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega
    pm geq leq times div approx neq infty rightarrow leftarrow mathord- cdot
"""
_MATH_SYMBOLS = dict(
    zip("αβγδεϵζηθικλμµνξπρστυφϕχψωΓΔΘΛΞΠΣΦΨΩ±≥≤×÷≈≠∞→←−·", _MATH_NAMES.split(), strict=True)
)
_MACROS = (
    {character: rf"\{character}" for character in "&%#_{}"}
    | {character: rf"$\{name}$" for character, name in _MATH_SYMBOLS.items()}
    | {
        "\\": r"\textbackslash{}",
        "$": r"{\char36}",  # \$ needs a font that a minimal installation lacks
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r"\texttt{\char34}",
        "`": "{`}",
        "[": "{[}",
        "*": "{*}",
        "“": "{``}",
        "”": "{''}",
        "\u2018": "{`}",
        "\u2019": "{'}",
        "–": "{--}",
        "—": "{---}",
        "…": r"\dots{}",
        "°": r"$^\circ$",
        "²": "$^2$",
        "³": "$^3$",
        "ß": r"\ss{}",
        "æ": r"\ae{}",
        "Æ": r"\AE{}",
        "œ": r"\oe{}",
        "Œ": r"\OE{}",
        "ø": r"\o{}",
        "Ø": r"\O{}",
        "ł": r"\l{}",
        "Ł": r"\L{}",
        "\u0131": r"\i{}",
    }
)
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327",
        "`'^~=u.\"rHvc",
        strict=True,
    )
)
# Upper bounds for Computer Modern Roman, in digit widths.
_WIDTHS = {
    character: width
    for characters, width in (
        (" .,:;'`![]|ilj", 0.67),
        ("()-ftrsI", 0.8),
        ("0123456789acegoz_/\\{}^~*$?", 1.0),
        ("bdhknpquvxyJS", 1.12),
        ("mwMW%#—…ÆŒ∞→←", 2.1),
    )
    for character in characters
}
_DEFAULT_WIDTH = 1.6

# \orecglyphs{key}{text} draws the outline `key` under pdflatex, and `text` under other engines.
# Two invisible dots carry the ActualText, by which a PDF viewer finds and copies the text.
GLYPH_MACRO = r"""\def\orecglyphs#1#2{\ifdefined\pdfliteral\csname orec#1\endcsname\else#2\fi}%
\def\orecoutline#1#2#3#4{\expandafter\def\csname orec#1\endcsname{\leavevmode
\edef\orecsize{\csname f@size\endcsname}\hbox to#2\dimexpr\orecsize pt\relax{%
\pdfliteral{q \orecsize\space 0 0 \orecsize\space 0 0 cm 0.001 0 0 0.001 0 0 cm #4 f Q}%
\pdfliteral page{/Span<</ActualText<FEFF#3>>>BDC 3 Tr}.\hss.\pdfliteral page{0 Tr EMC}}}}%
"""


class Segment(NamedTuple):
    """A piece of text that is never broken across lines."""

    latex: str
    width: float  # with its trailing space
    definitions: tuple[str, ...] = ()  # of the outlines that `latex` uses


@functools.lru_cache(maxsize=65536)
def convert_text(text: str) -> tuple[Segment, ...]:
    """Escape `text`, and split it at the points where a line may break."""
    text = " ".join(unicodedata.normalize("NFC", text).split())
    text = re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", "\ufffd", text)
    atoms: list[tuple[str, Segment]] = []
    # Neighbouring non-ASCII words stay together, which keeps right-to-left text in order.
    for run in re.findall(r"[^ -~]+(?: [^ -~±≥]+)*|[ -~]", text):
        macros = [_convert_character(character) for character in run]
        if all(macros):
            for character, macro in zip(run, macros, strict=True):
                width = _WIDTHS.get(character, _DEFAULT_WIDTH)
                atoms.append((character, Segment(latex=macro, width=width)))
        else:
            atoms += [(piece, _create_outline(piece)) for piece in _split_run(run)]
    return _join_atoms(atoms)


@functools.lru_cache(maxsize=65536)
def convert_number(text: str) -> tuple[Segment, ...]:
    """Escape a numeric cell. It breaks only before its deviation or its interval, unless long."""
    segments: list[Segment] = []
    for piece in re.split(r"(?<= )(?=[(±])", text):
        words = convert_text(piece)
        width = sum(word.width for word in words)
        if width > _MAX_NUMBER_WIDTH or any(word.definitions for word in words):
            return convert_text(text)
        latex = "".join(re.sub(" $", "~", word.latex) for word in words)
        space = " " if piece.endswith(" ") else ""
        segments.append(Segment(latex=latex + space, width=width + _WIDTHS[" "] * len(space)))
    return tuple(segments)


def _convert_character(character: str) -> str:
    """Return the LaTeX for `character`, or "" if Computer Modern lacks it."""
    if character in _MACROS or character.isascii():
        return _MACROS.get(character, character)
    base, *marks = list(unicodedata.normalize("NFD", character))
    if len(marks) != 1 or marks[0] not in _ACCENTS or not (base.isascii() and base.isalpha()):
        return ""
    dotless_base = rf"\{base}" if base in "ij" else base
    return rf"\{_ACCENTS[marks[0]]}{{{dotless_base}}}"


def _join_atoms(atoms: list[tuple[str, Segment]]) -> tuple[Segment, ...]:
    """Merge characters into words. A word that is too wide also breaks after punctuation."""
    segments = []
    current = Segment(latex="", width=0.0)
    previous_text = ""
    for text, atom in atoms:
        is_word_start = previous_text == " "
        is_full = text != " " and current.width + atom.width > _MAX_SEGMENT_WIDTH
        is_after_separator = previous_text in ("_", "/", "=", ",", "+") and text.isalpha()
        if current.latex and (is_word_start or is_full or is_after_separator):
            segments.append(current)
            current = Segment(latex="", width=0.0)
        ligature_guard = "{}" if text == previous_text and text in "-'" else ""
        current = Segment(
            latex=current.latex + ligature_guard + atom.latex,
            width=current.width + atom.width,
            definitions=current.definitions + atom.definitions,
        )
        previous_text = text
    return (*segments, current)


def _split_run(run: str) -> list[str]:
    """Halve `run` until each piece fits a segment: at a space, or else before a base character."""
    starts = [i for i in range(1, len(run)) if not unicodedata.category(run[i]).startswith("M")]
    if not starts or _create_outline(run).width <= _MAX_SEGMENT_WIDTH:
        return [run]
    spaces = [index for index in starts if run[index] == " "]
    middle = min(spaces or starts, key=lambda index: abs(index - len(run) / 2))
    separator = [" "] if spaces else []
    return [*_split_run(run[:middle]), *separator, *_split_run(run[middle + len(separator) :])]


@functools.lru_cache(maxsize=4096)
def _create_outline(text: str) -> Segment:
    """Shape `text` with the plots' fonts, and define it as a filled PDF path."""
    if text == " ":
        return Segment(latex=" ", width=_WIDTHS[" "])
    from matplotlib.path import Path
    from matplotlib.textpath import TextPath, text_to_path

    from orec_sim.utils.fonts import create_font_properties

    properties = create_font_properties(text, 0.9 * _OUTLINE_UNITS)  # matches the x-height
    with warnings.catch_warnings(action="ignore"):
        path = TextPath((0, 0), text, prop=properties, usetex=False)
        width = text_to_path.get_text_width_height_descent(text, properties, False)[0]
    width = max(width, path.vertices[:, 0].max(initial=0)) / _OUTLINE_UNITS + 0.04
    operators = {Path.MOVETO: "m", Path.LINETO: "l", Path.CURVE4: "c"}
    commands = []
    last_point = (0.0, 0.0)
    for values, code in path.iter_segments(simplify=False):
        points = values.reshape(-1, 2)
        if code == Path.CURVE3:  # PDF has only cubic curves
            controls = (np.array([last_point, points[1]]) + 2 * points[0]) / 3
            points = np.vstack([controls, points[1]])
            code = Path.CURVE4
        if code in operators:
            coordinates = " ".join(f"{x:.0f} {y:.0f}" for x, y in points)
            commands.append(f"{coordinates} {operators[code]}")
        last_point = points[-1]
    key = compute_digest(text)[:8]
    actual_text = text.encode("utf-16-be").hex()
    drawing = "\n".join(" ".join(commands[i : i + 20]) for i in range(0, len(commands), 20))
    return Segment(
        latex=rf"\orecglyphs{{{key}}}{{{text}}}",
        width=_DIGITS_PER_EM * width,
        definitions=(rf"\orecoutline{{{key}}}{{{width:.3f}}}{{{actual_text}}}{{{drawing}}}%",),
    )
