"""The capabilities of a study's machines, for components that choose a device or a precision."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple


def has_bfloat16() -> bool:
    """Return whether this machine's CPU has bfloat16 instructions."""
    with suppress(OSError):
        return "bf16" in Path("/proc/cpuinfo").read_text()
    return False


class Hardware(NamedTuple):
    """The capabilities of a cluster."""

    has_gpu: bool  # on any node
    has_bfloat16: bool  # on every node that has CPUs for workers


_hardware_query: ContextVar[Callable[[], Hardware | None]] = ContextVar(
    "hardware_query", default=lambda: None
)


@contextmanager
def use_hardware_query(query: Callable[[], Hardware | None]) -> Iterator[None]:
    """Make `query` answer `get_cluster_hardware`. It is called lazily, and at most once."""
    token = _hardware_query.set(functools.cache(query))
    try:
        yield
    finally:
        _hardware_query.reset(token)


def get_cluster_hardware() -> Hardware | None:
    """Return the hardware of the study being planned, or None if it runs on this machine."""
    return _hardware_query.get()()
