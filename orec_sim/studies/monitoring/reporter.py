"""The writer of a study's report, which can load its libraries in a fork while the study starts."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from orec_sim.metrics.accumulators import AnswerCounts
from orec_sim.utils.forking import ForkedHelper, fork_helper
from orec_sim.utils.machine import can_fork

if TYPE_CHECKING:
    import pandas as pd

_NICENESS = 10  # so that the preparation does not delay the runs


class Reporter:
    """Draws the report of `kind`, which is a subclass of `ReportedStudy`."""

    _has_forked: ClassVar[bool] = False

    def __init__(self, kind: Any) -> None:
        self._kind = kind
        self._helper: ForkedHelper | None = None

    @contextmanager
    def run_in_fork(self) -> Iterator[None]:
        """Work in a second process, which can draw on all cores even after this one has used Ray.

        Only a process's first study does so. For later ones, loading matplotlib once is cheaper.
        """
        if Reporter._has_forked or "matplotlib" in sys.modules or not can_fork():
            yield
            return
        Reporter._has_forked = True
        with fork_helper(self, self._load_libraries) as self._helper:
            try:
                yield
            finally:
                self._helper = None

    def load_best_answers(self, runs: pd.DataFrame) -> list[AnswerCounts]:
        """Load the answers of each configuration whose mistakes the report shows."""
        return self._call(self._load_answers, runs)

    def write_report(self, directory: Path, runs: pd.DataFrame) -> None:
        """Write report.html and its exports for the summary rows `runs`."""
        self._call(self._draw_report, directory, runs)

    def _call[Result](self, method: Callable[..., Result], *arguments: Any) -> Result:
        if self._helper:
            return self._helper.call(method.__name__, *arguments)
        return method(*arguments)

    def _load_libraries(self) -> None:
        os.nice(_NICENESS)
        from orec_sim.reporting import report

        self._kind.get_section_builder()
        report.warm_up()

    def _load_answers(self, runs: pd.DataFrame) -> list[AnswerCounts]:
        return self._kind.load_best_answers(runs)

    def _draw_report(self, directory: Path, runs: pd.DataFrame) -> None:
        from orec_sim.reporting import report

        report.write_report(directory, {self._kind.get_section_builder(): runs}, pdf=False)
