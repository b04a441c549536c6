"""Convert the forms in which users give a setting to the form that `Experiment` holds."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from orec_sim.errors import OrecError
from orec_sim.registry.specs import parse_bracketed_list
from orec_sim.utils.io.yaml_files import read_yaml

MAX_RUNS = 100_000

ComponentSpec = str | type | dict[str, Any]


def as_list(value: Any) -> list[Any]:
    """Convert None, one value or several values to a list. Text such as "[1,3,5]" is expanded.

    Raises:
        OrecError: `value` is a range of more than `MAX_RUNS` values.
    """
    if value is None:
        return []
    if isinstance(value, range) and value[MAX_RUNS:]:
        raise OrecError(f"a setting may have {MAX_RUNS:,} values at most, not {value!r}")
    values = []
    for item in value if isinstance(value, list | tuple | range) else [value]:
        if isinstance(item, str) and item.startswith("["):
            parsed = parse_bracketed_list(item)
            values += parsed if isinstance(parsed, list) else [parsed]
        else:
            values.append(item)
    return values


class InMemoryData:
    """Wraps an in-memory data set, so that it is never copied, compared or printed whole.

    Attributes:
        pairs: A sequence of (cloud, label).
    """

    def __init__(self, pairs: Any) -> None:
        self.pairs = pairs

    def __str__(self) -> str:
        return f"a {type(self.pairs).__name__} of {len(self.pairs):,} views, given in Python"


def as_data(value: Any) -> Path | InMemoryData | None:
    """Convert a data set's name to an absolute path, or wrap a sequence of (cloud, label).

    Raises:
        ValueError: `value` is neither a path, a sequence nor None.
    """
    if isinstance(value, str | os.PathLike | int):  # YAML reads a name such as 2024 as a number
        return Path(str(value) if isinstance(value, int) else value).expanduser().resolve()
    if value is None or isinstance(value, InMemoryData):
        return value
    is_indexable = hasattr(value, "__getitem__") and hasattr(value, "__len__")
    if isinstance(value, Mapping) or not is_indexable:
        raise ValueError(
            "expected a path, or a sequence of (cloud, label) such as a list, "
            f"not a {type(value).__name__}"
        )
    return InMemoryData(value)


def validate_scene(value: Any) -> Any:
    """Return `value` if it is a name, a class, a mapping, a `Component` or None.

    Raises:
        ValueError: It is anything else.
    """
    is_component = hasattr(value, "cls")
    if not isinstance(value, str | type | dict | None) and not is_component:
        raise ValueError(f"expected a name, a class or a mapping, not {value!r}")
    return value


def as_category_map(value: Any) -> dict[str, str] | None:
    """Convert a mapping, a YAML file, or text such as "coffee_mug=mug,can=soda_can" to a dict."""
    if isinstance(value, str) and "=" in value:
        pairs = [item.partition("=")[::2] for item in value.split(",") if item.strip()]
    elif isinstance(value, str | os.PathLike):
        pairs = list(read_yaml(Path(value).expanduser()).items())
    else:
        pairs = list(value.items()) if isinstance(value, Mapping) else value
    if not value:
        return None
    return {str(test_name).strip(): str(taught_name).strip() for test_name, taught_name in pairs}


def validate_ignoring_case(value: Any, validate: Callable[[Any], Any]) -> Any:
    """Validate `value`, stripped and case-folded if it is text. An error quotes it as typed."""
    if isinstance(value, str):
        with suppress(ValueError):
            return validate(value.strip().casefold())
    return validate(value)
