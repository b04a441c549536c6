"""Temporarily change attributes of libraries, and environment variables."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager


@contextmanager
def patch_attribute(owner: object, name: str, value: object) -> Iterator[None]:
    """Set the existing attribute `name` of `owner` to `value`, and restore it on exit."""
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)


@contextmanager
def patch_environment(variables: Mapping[str, str | None]) -> Iterator[None]:
    """Set environment variables, or unset those that map to None.

    The whole environment is restored on exit, including variables that were set meanwhile.
    """
    original = dict(os.environ)
    try:
        _update_environment(variables)
        yield
    finally:
        _update_environment(dict.fromkeys(os.environ) | original)


def _update_environment(variables: Mapping[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
