"""The state of a running study, as its callback receives it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass
class Curve:
    """The values that one measure has had in a run so far."""

    steps: list[int] = field(default_factory=list)
    """The position of each value on the x-axis."""
    values: list[float] = field(default_factory=list)
    """The values, in the order in which they were recorded."""

    def append(self, step: int, value: float) -> None:
        """Add a point at the end."""
        self.steps.append(step)
        self.values.append(value)


@dataclass(frozen=True)
class RunProgress:
    """The state of one run."""

    name: str
    """Its name in the summary."""
    curves: Mapping[str, Curve]
    """By the step of the event: `categories`, `accuracy` (the protocol's), `gca`, `quiz_accuracy`
    and `held_out_accuracy`, each once it has a value. A recorded scalar is `agent/<name>`.
    """
    measures: Mapping[str, Any] | None
    """Its measures in the summary, or `error` if it has failed. None until it has ended."""


@dataclass(frozen=True)
class Progress:
    """The state of a study. It counts only the runs that the current command executes."""

    directory: Path
    """The results directory."""
    finished_count: int
    """The number of runs that have ended."""
    run_count: int
    """The number of runs to execute."""
    elapsed_seconds: float
    """The time since the first run was started."""
    remaining_seconds: float | None
    """An estimate from the recent pace, or None while there is none."""
    runs: Sequence[RunProgress]
    """The runs that have ended since the previous call, and then those in progress."""
