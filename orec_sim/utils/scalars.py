"""Recording of an agent's own scalars, such as a loss."""

import operator
from collections.abc import Callable
from contextvars import ContextVar
from typing import SupportsFloat

from orec_sim.errors import OrecError

MAX_NAME_LENGTH = 200

# Receives the name, the value and the step. The log of the current run sets it.
scalar_sink = ContextVar[Callable[[str, float, int | None], None] | None]("sink", default=None)


def record_scalar(name: str, value: SupportsFloat, step: int | None = None) -> None:
    """Record a number for the current run, from an agent, a teacher or a policy.

    It is stored in `scalars/<run>.csv`, plotted in the report, and passed to TensorBoard and to
    the callback. Outside a study, the call has no effect.

    Args:
        name: The name of the curve, such as "loss".
        value: A number, or a tensor or an array without dimensions.
        step: Its position on the x-axis. By default, the values of a name are numbered from 1.

    Raises:
        OrecError: An argument has the wrong type, or `name` is empty or too long.
    """
    if not isinstance(name, str) or not name.isprintable() or not 0 < len(name) <= MAX_NAME_LENGTH:
        raise OrecError(
            f"record_scalar: name must be 1 to {MAX_NAME_LENGTH} printable characters, not {name!r}"
        )
    try:
        number = float(value.item() if hasattr(value, "item") else value)
        step = None if step is None else operator.index(step)
    except TypeError, ValueError, RuntimeError:
        raise OrecError(
            f"record_scalar: {name} needs one number and an integer step, "
            f"not {value!r} and {step!r}"
        ) from None
    if sink := scalar_sink.get():
        sink(name, number, step)
