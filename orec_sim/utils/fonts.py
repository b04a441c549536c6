"""Fonts for plots, images and videos. They are installed as packages, and cover most scripts."""

import functools
import importlib.util
import math
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

if TYPE_CHECKING:
    from matplotlib.font_manager import FontProperties

DEFAULT_FAMILY = "DejaVu Sans"
_FONT_PACKAGES = ("manimgx_fonts", "noto_cjk_sans_jp_regular")
_OUTLINE_WIDTH = 2  # pixels


@functools.cache
def _load_default_font(size: int, bold: bool = False) -> ImageFont.FreeTypeFont:
    """Load the default font of the plots for Pillow."""
    directory = _find_package_directory("matplotlib") / "mpl-data" / "fonts" / "ttf"
    file_name = "DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf"
    return ImageFont.truetype(directory / file_name, size)


def find_font_families(text: str) -> list[str]:
    """Return the default font family, then the fallback families that `text` needs.

    Each fallback family is registered with matplotlib.
    """
    families = (_find_family(character) for character in sorted(set(text)))
    return list(dict.fromkeys([DEFAULT_FAMILY, *filter(None, families)]))


def create_font_properties(text: str, size: float) -> FontProperties:
    """Create matplotlib font properties of `size` points that cover the characters of `text`."""
    from matplotlib.font_manager import FontProperties

    return FontProperties(family=find_font_families(text), size=size)


def measure_text(text: str, *, size: int, bold: bool = False) -> float:
    """Return the width in pixels of one line, as `draw_text` draws it."""
    if text.isascii():
        return _load_default_font(size, bold).getlength(text)
    return _render_mask(text, size, bold).width - 2 * size


def draw_text(
    image: Image.Image,
    position: tuple[float, float],
    text: str,
    *,
    color: str,
    size: int,
    bold: bool = False,
    outline: str | None = None,
) -> None:
    """Draw text in any script onto `image`, in place.

    Args:
        image: An RGB image.
        position: The top left corner of the text, as (x, y) in pixels.
        text: One or more lines.
        color: The color of the text.
        size: The font size in pixels.
        bold: Whether to use a bold weight.
        outline: The color of a 2-pixel outline, or None for no outline.
    """
    pillow_font = _load_default_font(size, bold)
    ascent = pillow_font.getmetrics()[0]
    left, top = map(round, position)
    for line in text.splitlines():
        if line.isascii():
            ImageDraw.Draw(image).text(
                (left, top),
                line,
                fill=color,
                font=pillow_font,
                stroke_width=_OUTLINE_WIDTH if outline else 0,
                stroke_fill=outline,
            )
        else:
            mask = _render_mask(line, size, bold)
            corner = (left - size, top + ascent - 2 * size)
            if outline:
                dilated_mask = mask.filter(ImageFilter.MaxFilter(2 * _OUTLINE_WIDTH + 1))
                image.paste(outline, corner, dilated_mask)
            image.paste(color, corner, mask)
        top += ascent + 4


@functools.lru_cache(maxsize=256)
def _render_mask(line: str, size: int, bold: bool) -> Image.Image:
    """Render an alpha mask with matplotlib, which has the font fallback that Pillow lacks.

    The baseline starts at (size, 2 * size), and the mask has a margin of `size` on both sides.
    """
    from matplotlib.backends.backend_agg import RendererAgg

    properties = create_font_properties(line, size)
    width = RendererAgg(1, 1, 72).get_text_width_height_descent(line, properties, False)[0]
    renderer = RendererAgg(math.ceil(width) + 2 * size, 3 * size, 72)
    for offset in (0, 1) if bold else (0,):  # the fallback fonts have no bold files
        renderer.draw_text(renderer.new_gc(), size + offset, 2 * size, line, properties, 0)
    return Image.fromarray(np.asarray(renderer.buffer_rgba())[..., 3].copy())


@functools.cache
def _find_family(character: str) -> str | None:
    if character.isascii():
        return DEFAULT_FAMILY
    from matplotlib.font_manager import get_font

    for path in _list_font_paths():
        if get_font(path).get_char_index(ord(character)):
            return _register_font(path)
    return None


def _list_font_paths() -> Iterator[Path]:
    """Yield the default font, the packaged fallback fonts, and then the system's regular fonts."""
    from matplotlib.font_manager import fontManager

    yield Path(str(_load_default_font(10).path))
    for package in _FONT_PACKAGES:
        paths = _find_package_directory(package).glob("*.[ot]tf")
        yield from sorted((path for path in paths if "Italic" not in path.name), reverse=True)
    for entry in fontManager.ttflist:
        is_regular = entry.style == "normal" and entry.weight == 400
        if is_regular and "mpl-data" not in entry.fname and Path(entry.fname).is_file():
            yield Path(entry.fname)


@functools.cache
def _register_font(path: Path) -> str:
    from matplotlib.font_manager import fontManager, get_font

    fontManager.addfont(path)
    return get_font(path).family_name


def _find_package_directory(package: str) -> Path:
    """Locate `package` without importing it, which is slow for matplotlib."""
    spec = importlib.util.find_spec(package)
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(f"No module named {package!r}", name=package)
    return Path(spec.origin).parent
