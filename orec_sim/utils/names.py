"""Normalise, compare and format names, as users type them and file systems store them."""

import functools
import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence

from orec_sim.errors import create_unknown_name_error
from orec_sim.utils.seeds import compute_digest

DRAWING_SUFFIX = ".drawing.png"  # of the annotated images that orec-sim writes for viewing
_MAX_FILE_NAME_LENGTH = 80
_TRUNCATED_NAME_LENGTH = 72  # which leaves room for a digest
_SORT_KEY_DIGITS = 20


def fold_name(name: str) -> str:
    """Case-fold `name`, and remove its whitespace, hyphens and underscores."""
    return re.sub(r"[\s_-]", "", name).casefold()


def strip_plug_in_directories(spec: str) -> str:
    """Remove each plug-in's directory from `spec`, so that its location does not identify it.

    For example, `/home/me/mine.py:Agent` gives `mine.py:Agent`.
    """
    return re.sub(r"[^+=,:]*/(?=[^/+=,:]+\.py:)", "", spec)


def match_name(name: str, valid_names: Iterable[str], noun: str) -> str:
    """Return the valid name that equals `name` but for case, spaces, hyphens and underscores.

    Args:
        name: The name as the user typed it.
        valid_names: The accepted names.
        noun: What `name` identifies, such as "setting", for the error message.

    Raises:
        OrecError: No valid name matches.
    """
    names_by_key = {fold_name(valid_name): valid_name for valid_name in valid_names}
    key = fold_name(name)
    if key not in names_by_key:
        raise create_unknown_name_error(noun, name, names_by_key.values())
    return names_by_key[key]


def is_ignored_entry(name: str) -> bool:
    """Return whether a directory entry is never input: system metadata, or one of our drawings."""
    return name.startswith((".", "__MACOSX", "@eaDir")) or name.endswith(DRAWING_SUFFIX)


def normalize_name(name: str) -> str:
    """Strip `name` and convert it to Unicode NFC, since macOS stores accents decomposed."""
    return unicodedata.normalize("NFC", name).strip()


@functools.lru_cache(maxsize=100_000)
def compute_category_key(name: str) -> str:
    """Return a key that is equal for names that differ only by case, spacing or Unicode form."""
    key = unicodedata.normalize("NFKC", name).casefold()
    key = re.sub(r"(?<=\d)[\s_]+(?=\d)", "\0", key)  # 1_11 is not 11_1
    return re.sub(r"[\s_\u200b\ufeff]", "", key)


def match_category_spelling(known_categories: Collection[str], category: str) -> str:
    """Return `category` as `known_categories` spells it or, if it is new, in normalised form."""
    if category in known_categories:
        return category
    key = compute_category_key(category)
    matches = (name for name in known_categories if compute_category_key(name) == key)
    return next(matches, normalize_name(category))


def format_list_note(heading: str, names: Sequence[str], max_names: int = 10) -> list[str]:
    """Return a list of one note, "`heading`: a, b, and 3 more.", or of none without `names`."""
    if not names:
        return []
    omitted_count = len(names) - max_names
    remainder = f", and {omitted_count:,} more" if omitted_count > 0 else ""
    return [f"{heading}: {', '.join(names[:max_names])}{remainder}."]


def to_safe_file_name(text: str) -> str:
    """Convert `text` to a short, portable file name. A digest keeps altered names distinct."""
    name = re.sub(r"[^A-Za-z0-9_.+]+", "-", text).strip("-.+")
    if name == text and len(name) <= _MAX_FILE_NAME_LENGTH:
        return name
    return f"{name[:_TRUNCATED_NAME_LENGTH]}-{compute_digest(text)[:6]}"


def compute_natural_sort_key(name: str) -> tuple[str, str]:
    """Return a case-insensitive sort key that orders numbers by value, so 2 precedes 10."""
    name = normalize_name(name)
    return re.sub(r"\d+", lambda match: match[0].zfill(_SORT_KEY_DIGITS), name.casefold()), name
