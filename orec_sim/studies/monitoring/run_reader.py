"""Incremental reading of a run's curves from the files that it is still writing."""

import csv
import io
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from orec_sim.protocol.lesson import HELD_OUT, Event
from orec_sim.studies.monitoring.progress import Curve, RunProgress
from orec_sim.workers.run_files import PARTIAL_EVENTS_FILE, SCALARS_FILE

SCALAR_PREFIX = "agent/"
_EVENTS_HEADER = f"{','.join(Event._fields)}\n".encode()  # other kinds of study have other events


class RunReader:
    """Follows the events and the scalars of one run.

    Attributes:
        name: The run's name, after its subdirectory if it has one.
        curves: The curves that have been read, by name.
        known_count: The number of categories that have been introduced.
        measures: The run's measures, to be set once it has ended.
    """

    def __init__(self, directory: Path, run_name: str, name: str) -> None:
        self.name = name
        self.curves: defaultdict[str, Curve] = defaultdict(Curve)
        self.measures: Mapping[str, Any] | None = None
        self._partial_events_file = directory / PARTIAL_EVENTS_FILE.format(run_name)
        self._events_file = directory / "events" / f"{run_name}.csv"
        self._scalars_file = directory / SCALARS_FILE.format(run_name)
        self._offsets = {"events": 0, "scalars": 0}
        self.known_count = 0
        self._taught_categories = set[str]()
        self._correct_count = 0
        self._question_count = 0
        self._quiz_name = ""
        self._quiz_step = 0
        self._quiz_grades: list[bool] = []

    def get_progress(self) -> RunProgress:
        """Return the run's state as far as it has been read."""
        return RunProgress(name=self.name, curves=dict(self.curves), measures=self.measures)

    def read_new_rows(self) -> None:
        """Extend the curves by what has been written since the last call."""
        has_ended = self.measures is not None
        events_file = self._events_file if has_ended else self._partial_events_file
        # A run that is repeated may write other bytes, which leaves a row incomplete.
        for row in self._read_rows("events", events_file):
            with suppress(ValueError):
                self._add_event(*row)
        for row in self._read_rows("scalars", self._scalars_file):
            with suppress(ValueError):
                name, step, value = row
                point = int(step), float(value or "nan")
                self.curves[SCALAR_PREFIX + name.removeprefix("'")].append(*point)
        if has_ended:
            self._end_quiz()

    def _read_rows(self, kind: str, file: Path) -> Iterator[list[str]]:
        """Return the complete rows after those that were read before."""
        contents = b""
        with suppress(OSError), file.open("rb") as stream:
            if kind == "scalars" or stream.readline() == _EVENTS_HEADER:
                stream.seek(self._offsets[kind])
                contents = stream.read()
        contents = contents[: contents.rfind(b"\n") + 1]
        self._offsets[kind] += len(contents)
        return csv.reader(io.StringIO(contents.decode(errors="replace"), newline=""))

    def _add_event(self, *cells: str) -> None:
        step_text, action, _, category, _, answer, _, known, accuracy, round_label, _ = cells
        step = int(step_text)
        quiz_name = "held_out_accuracy" if round_label == HELD_OUT else "quiz_accuracy"
        if action != "look" and (action != "quiz" or quiz_name != self._quiz_name):
            self._end_quiz()
        if int(known) != self.known_count:
            self.known_count = int(known)
            self.curves["categories"].append(step, self.known_count)
        if action == "ask":
            self._question_count += 1
            self._correct_count += answer == category
            self.curves["gca"].append(step, self._correct_count / self._question_count)
            if accuracy:
                self.curves["accuracy"].append(step, float(accuracy))
        elif action == "teach":
            self._taught_categories.add(category)
        elif action == "quiz" and category in self._taught_categories:
            self._quiz_name = quiz_name
            self._quiz_step = step
            self._quiz_grades.append(answer == category)

    def _end_quiz(self) -> None:
        if grades := self._quiz_grades:
            self.curves[self._quiz_name].append(self._quiz_step, sum(grades) / len(grades))
            self._quiz_grades = []
