"""Print messages on the command line, with each setting shown as its flag."""

import logging
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from orec_sim.utils.messages import LOGGER_NAME, StderrHandler


class FlagFormatter(logging.Formatter):
    """Shows a setting that a message names in backticks as its command-line flag."""

    def __init__(self, setting_names: Collection[str]) -> None:
        super().__init__()
        self._flags = {f"`{name}`": "--" + name.replace("_", "-") for name in setting_names}

    def format(self, record: logging.LogRecord) -> str:
        """Return the text of `record`, with flags."""
        return self.insert_flags(super().format(record))

    def insert_flags(self, message: str) -> str:
        """Return `message` with each setting's name replaced by its flag."""
        return re.sub(r"`\w+`", lambda match: self._flags.get(match[0], match[0]), message)


@contextmanager
def log_to_stderr(formatter: logging.Formatter) -> Iterator[None]:
    """Print the package's messages on standard error, however a plug-in configures `logging`."""
    handler = StderrHandler()
    handler.setFormatter(formatter)
    logger = logging.getLogger(LOGGER_NAME)
    was_propagating = logger.propagate
    logger.propagate = False
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.propagate = was_propagating
