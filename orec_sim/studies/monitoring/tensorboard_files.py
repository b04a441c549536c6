"""Writing the curves of runs as TensorBoard's event files."""

import numbers
import time
from collections import Counter, defaultdict
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter

from orec_sim.studies.monitoring.progress import RunProgress


class TensorBoardWriter:
    """Appends to one file for each run, in a subdirectory of `directory` with the run's name.

    It keeps no file open, since a fleet has more runs than a process may have open files.
    """

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._file_name = f"events.out.tfevents.{time.time_ns()}"
        self._written_counts: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def write_run(self, run: RunProgress) -> None:
        """Write the new points of `run` and, once it has ended, its measures as `summary/...`."""
        is_new = run.name not in self._written_counts
        written_counts = self._written_counts[run.name]
        events: defaultdict[int, Event] = defaultdict(Event)  # by step
        for tag, curve in run.curves.items():
            start = written_counts[tag]
            for step, value in zip(curve.steps[start:], curve.values[start:], strict=True):
                events[step].summary.value.add(tag=tag, simple_value=value)
            written_counts[tag] = len(curve.steps)
        if run.measures is not None:
            del self._written_counts[run.name]
            for name, value in run.measures.items():
                if isinstance(value, numbers.Real):
                    events[0].summary.value.add(tag=f"summary/{name}", simple_value=value)
        file = self._directory / run.name / self._file_name
        file.parent.mkdir(parents=True, exist_ok=True)
        now = time.time()
        with file.open("ab") as stream:
            writer = RecordWriter(stream)
            if is_new:
                # With this version, steps may decrease, and the start discards an earlier attempt.
                writer.write(Event(wall_time=now, file_version="brain.Event:2").SerializeToString())
                start_event = Event(wall_time=now, session_log={"status": "START"})
                writer.write(start_event.SerializeToString())
            for step, event in sorted(events.items()):
                event.step = step
                event.wall_time = now
                writer.write(event.SerializeToString())
