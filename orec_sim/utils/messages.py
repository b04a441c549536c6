"""Messages for the user. They go to the `orec_sim` logger, and by default to standard error."""

import logging
import sys

LOGGER_NAME = "orec_sim"


class StderrHandler(logging.Handler):
    """Prints each record on the current standard error, which a progress bar may have replaced."""

    def emit(self, record: logging.LogRecord) -> None:
        """Print the formatted record."""
        try:
            print(self.format(record), file=sys.stderr, flush=True)
        except OSError, ValueError:  # the terminal is closed
            self.handleError(record)


class _FallbackHandler(StderrHandler):
    """Stays silent once the calling program has a handler of its own."""

    def emit(self, record: logging.LogRecord) -> None:
        logger = logging.getLogger(LOGGER_NAME)
        if logger.handlers == [self] and not (logger.propagate and logging.root.handlers):
            super().emit(record)


def install_fallback_handler() -> None:
    """Show the package's messages in a program that has not configured `logging`."""
    logger = logging.getLogger(LOGGER_NAME)
    logger.addHandler(_FallbackHandler())
    if logger.level == logging.NOTSET:
        logger.setLevel(logging.INFO)
