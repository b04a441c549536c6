"""Parsing and formatting of component specs.

A spec is text such as `good:bins=25` or `knn:k=[1,3]`, or a mapping such as {name: knn, k: 3}.
"""

import json
import re
from collections.abc import Mapping
from typing import Any

from orec_sim.errors import OrecError

_MAX_NESTING_DEPTH = 8


def split_spec(spec: str) -> tuple[str, dict[str, Any]]:
    """Split a text spec into its name and settings: `good:bins=25` into "good" and {"bins": "25"}.

    Values stay text, except that those in square brackets become lists.

    Raises:
        OrecError: `spec` is malformed.
    """
    head, equals, tail = spec.partition("=")
    if not equals:
        return spec.strip(), {}
    name, _, first_key = head.rpartition(":")
    pairs = [item.partition("=") for item in _split_at_commas(f"{first_key}={tail}")]
    if not name or not all(key.strip() and value.strip() for key, _, value in pairs):
        raise OrecError(f"cannot read {spec!r}: write name:key=value,key=value")
    return name.strip(), {key.strip(): parse_bracketed_list(value) for key, _, value in pairs}


def split_mapping_spec(spec: Mapping[Any, Any]) -> tuple[Any, dict[str, Any]]:
    """Split a mapping spec into the value of its key `name` and the remaining settings.

    Raises:
        OrecError: `name` is missing, or is neither text nor a class.
    """
    settings = {str(key): value for key, value in spec.items()}
    name_key = next((key for key in settings if key.casefold() == "name"), None)
    if name_key is None or not isinstance(settings[name_key], str | type):
        raise OrecError(f"{spec} needs a name or a class, as in {{name: knn, k: 3}}")
    return settings.pop(name_key), settings


def split_features(spec: str) -> list[str]:
    """Split `spec` at each `+`, except within the exponent of a number such as 1e+3."""
    return re.split(r"(?<!\d[eE])\+|\+(?!\d)", spec)


def parse_bracketed_list(text: str) -> Any:
    """Parse `[1, [2, 3]]` as ["1", ["2", "3"]], and return any other `text` stripped."""
    text = text.strip()
    if not (text.startswith("[") and text.endswith("]")):
        return text
    items = _split_at_commas(text[1:-1])
    return [parse_bracketed_list(item.strip().strip("\"'")) for item in items]


def _split_at_commas(text: str) -> list[str]:
    """Split `text` at the commas outside any brackets, dropping blank items."""
    items = [""]
    depth = 0
    for character in text:
        if character in "[{":
            depth += 1
        elif character in "]}":
            depth -= 1
        if depth > _MAX_NESTING_DEPTH:
            raise OrecError(f"lists in a setting may be nested {_MAX_NESTING_DEPTH} deep at most")
        if character == "," and depth <= 0:
            items.append("")
        else:
            items[-1] += character
    return [item for item in items if item.strip()]


def format_setting(value: Any) -> str:
    """Format a setting's value as text that is the same in every process."""
    if isinstance(value, list | tuple):
        return f"[{','.join(map(format_setting, value))}]"
    if isinstance(value, Mapping):
        return json.dumps(value, default=format_setting, separators=(",", ":"))
    if hasattr(value, "__qualname__"):
        return f"{value.__module__}.{value.__qualname__}"
    return str(value)


def to_plain_setting(value: Any) -> Any:
    """Convert a setting's value to a number, a bool, None or text, for a record or a table."""
    if hasattr(value, "item") and not getattr(value, "ndim", 0):  # a NumPy or torch scalar
        value = value.item()
    return value if isinstance(value, bool | int | float | None) else format_setting(value)


def parse_literal(value: Any) -> Any:
    """Parse text, or each item of a list, as a YAML scalar. Leave any other value unchanged."""
    import yaml

    if isinstance(value, list):
        return list(map(parse_literal, value))
    if not isinstance(value, str):
        return value
    if re.fullmatch(r"[-+]?[\d.]+e[-+]?\d+", value, re.IGNORECASE):
        return float(value)  # YAML reads 1e-3 as text
    return yaml.safe_load(value) if re.fullmatch(r"[-+.\w]+", value) else value
