"""The setting `timeout`, which limits each call of an agent. Waiting for features is not timed."""

import faulthandler
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

from orec_sim.contracts.base_classes import AgentBase, overrides
from orec_sim.errors import OrecError

_GRACE_SECONDS = 5


class AgentTimeout(BaseException):
    """An agent's call exceeded the timeout.

    It is not an `Exception`, so that the agent's exception handlers do not catch it.
    """


@contextmanager
def enforce_timeout(seconds: float | None, may_exit: bool) -> Iterator[None]:
    """Interrupt the enclosed code if it runs for too long.

    Args:
        seconds: The timeout, or None for no limit.
        may_exit: Whether to terminate the process if the code cannot be interrupted, as is the case
            for compiled code.

    Raises:
        Timeout: The code ran for more than `seconds`.
        OrecError: This is not the main thread, which alone receives signals.
    """
    if seconds is None:
        yield
        return
    if threading.current_thread() is not threading.main_thread():
        raise OrecError("with workers=0, a timeout works only in the main thread")

    def raise_timeout(*_: object) -> None:
        raise AgentTimeout(f"the agent took more than {seconds:g} s over one step (`timeout`)")

    previous_handler = signal.signal(signal.SIGALRM, raise_timeout)
    outer_seconds, _ = signal.setitimer(signal.ITIMER_REAL, seconds)  # a policy calls its agent
    if may_exit:
        faulthandler.dump_traceback_later(
            seconds + _GRACE_SECONDS, exit=True, file=sys.__stderr__ or 2
        )
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, outer_seconds)
        signal.signal(signal.SIGALRM, previous_handler)
        if may_exit:
            faulthandler.cancel_dump_traceback_later()


def wrap_with_timeout(agent: Any, seconds: float | None, may_exit: bool) -> Any:
    """Return a proxy of `agent` whose methods time out after `seconds` for each observation.

    With `seconds` None, return `agent` itself. `may_exit` permits terminating the process if a
    call cannot be interrupted.
    """
    if seconds is None:
        return agent
    timed_methods = {
        name: enforce_timeout(seconds, may_exit)(getattr(agent, name))
        for name in ("teach", "ask", "reconsider", "observe_question")
        if hasattr(agent, name)
    }

    def ask_batch(observations: Sequence[Any]) -> Any:
        with enforce_timeout(seconds * len(observations), may_exit):
            return agent.ask_all(observations)

    return SimpleNamespace(
        **timed_methods, ask_all=ask_batch if overrides(agent, AgentBase, "ask_all") else None
    )
