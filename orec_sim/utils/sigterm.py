"""Graceful shutdown when a scheduler sends SIGTERM."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class SigtermInterrupt(BaseException):
    """The process received SIGTERM."""


@contextmanager
def raise_on_sigterm() -> Iterator[None]:
    """Convert SIGTERM into an exception, on the main thread and if the program has no handler.

    Raises:
        SigtermInterrupt: SIGTERM arrived within the context.
    """
    has_received_sigterm = False

    def handle_sigterm(*_: object) -> None:
        nonlocal has_received_sigterm
        has_received_sigterm = True
        raise KeyboardInterrupt  # the only exception that propagates through Ray's blocking calls

    is_main_thread = threading.current_thread() is threading.main_thread()
    if not is_main_thread or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, handle_sigterm)
    try:
        yield
    except KeyboardInterrupt:
        if has_received_sigterm:
            raise SigtermInterrupt from None
        raise
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
