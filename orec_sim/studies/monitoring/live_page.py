"""The report.html of a running study. Its plots are SVG, which takes milliseconds to draw."""

import math
import numbers
import time
from collections import Counter, defaultdict, deque
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from orec_sim.reporting.palette import COLORS
from orec_sim.results.record import strip_run_suffix
from orec_sim.studies.monitoring.progress import Curve, Progress, RunProgress
from orec_sim.utils.io.files import write_atomically
from orec_sim.utils.progress import format_duration

MAX_SHOWN_RUNS = 24  # of those in progress, and again of those that have ended
_MAX_CHARTS = 12
_MAX_POINTS = 200  # of one line
_MAX_CONFIGURATIONS = 200
_SHOWN_MEASURES = (
    *("qci", "nlc", "gca", "apa", "corrections", "quiz", "final_accuracy"),
    *("instance_accuracy", "class_accuracy", "success", "recall"),
)
_TITLES = {
    "categories": "Categories introduced",
    "gca": "Fraction of correct answers so far (gca)",
    "accuracy": "Protocol accuracy",
    "quiz_accuracy": "Accuracy in each quiz",
    "held_out_accuracy": "Accuracy on held-out views",
}


class _Line(NamedTuple):
    run: RunProgress
    color: str
    points: list[tuple[float, float]]  # in the unit square


class _Chart(NamedTuple):
    title: str
    lines: list[_Line]
    x_range: tuple[float, float]
    y_range: tuple[float, float]


class LivePage:
    """Writes the page in `directory` that the finished report later replaces."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._last_progress: Progress | None = None
        self._ended_runs = deque[RunProgress](maxlen=MAX_SHOWN_RUNS)
        self._colors: dict[str, str] = {}
        # By configuration, and then by measure. The counts also have `finished` and `failed`.
        self._sums: defaultdict[str, defaultdict[str, float]] = defaultdict(
            lambda: defaultdict(float)
        )
        self._counts: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def add_measures(self, run_name: str, measures: Mapping[str, Any]) -> None:
        """Add the measures of an ended run to the means of its configuration."""
        configuration = strip_run_suffix(run_name)
        self._counts[configuration]["failed" if "error" in measures else "finished"] += 1
        for name in _SHOWN_MEASURES:
            if isinstance(value := measures.get(name), numbers.Real) and math.isfinite(value):
                self._sums[configuration][name] += float(value)
                self._counts[configuration][name] += 1

    def add_ended_runs(self, runs: Sequence[RunProgress]) -> None:
        """Keep the curves of the latest ended runs for the plots."""
        self._ended_runs.extend(runs)

    def mark_stopped(self) -> None:
        """If the page exists, make it say that the study is no longer running."""
        if self._last_progress:
            self.write(self._last_progress, is_stopped=True)

    def write(self, progress: Progress, is_stopped: bool = False) -> None:
        """Write report.html for `progress`."""
        from orec_sim.reporting.templating import load_template

        self._last_progress = progress
        running = [run for run in progress.runs if run.measures is None][:MAX_SHOWN_RUNS]
        runs = [*self._ended_runs, *running]
        names = dict.fromkeys([*_TITLES, *(name for run in runs for name in run.curves)])
        charts = list(filter(None, (self._create_chart(name, runs) for name in names)))
        configurations = list(self._counts)[:_MAX_CONFIGURATIONS]
        plotted_names = [strip_run_suffix(run.name) for run in runs if run.curves]
        page = load_template("live.html").render(
            name=self._directory.name,
            progress=progress,
            is_stopped=is_stopped,
            updated_at=time.strftime("%Y-%m-%d %H:%M:%S"),
            format_duration=format_duration,
            running=running,
            charts=charts[:_MAX_CHARTS],
            legend={name: self._get_color(name) for name in plotted_names},
            counts={name: self._counts[name] for name in configurations},
            sums=self._sums,
            measures=[
                measure
                for measure in _SHOWN_MEASURES
                if any(self._counts[name][measure] for name in configurations)
            ],
            max_shown_runs=MAX_SHOWN_RUNS,
        )
        write_atomically(self._directory / "report.html", page)

    def _get_color(self, configuration: str) -> str:
        return self._colors.setdefault(configuration, COLORS[len(self._colors) % len(COLORS)])

    def _create_chart(self, name: str, runs: Sequence[RunProgress]) -> _Chart | None:
        samples = [(run, _sample_curve(run.curves[name])) for run in runs if name in run.curves]
        all_points = [point for _, points in samples for point in points]
        if not all_points:
            return None
        steps, values = zip(*all_points, strict=True)
        x_min, x_max = min(*steps, 0), max(*steps, 1)
        y_min, y_max = min(*values, 0), max(*values, 1 if name in _TITLES else 0)
        lines = [
            _Line(
                run=run,
                color=self._get_color(strip_run_suffix(run.name)),
                points=[
                    ((step - x_min) / (x_max - x_min), (value - y_min) / (y_max - y_min or 1))
                    for step, value in points
                ],
            )
            for run, points in samples
            if points
        ]
        return _Chart(_TITLES.get(name, name), lines, (x_min, x_max), (y_min, y_max))


def _sample_curve(curve: Curve) -> list[tuple[int, float]]:
    """Return evenly spaced finite points of `curve`, up to its last."""
    stride = -(len(curve.steps) // _MAX_POINTS + 1)
    points = zip(curve.steps[::stride], curve.values[::stride], strict=True)
    return [(step, value) for step, value in points if math.isfinite(value)][::-1]
