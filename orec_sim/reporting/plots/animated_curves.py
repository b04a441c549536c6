"""Animate a run's curves for a video."""

from collections.abc import Sequence

import matplotlib as mpl
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from PIL import Image

from orec_sim.contracts import Array
from orec_sim.metrics.accumulators import MetricAccumulator
from orec_sim.protocol.lesson import Event
from orec_sim.reporting.analysis.curves import RunCurves
from orec_sim.reporting.palette import COLORS
from orec_sim.reporting.plots.figures import STYLE

_DPI = 100


class AnimatedCurves:
    """Renders a run's curves once, and reveals them from the left for each video frame.

    Args:
        events: All events of the run.
        size: The (width, height) of each image, in pixels.
    """

    def __init__(self, events: Sequence[Event], size: tuple[int, int]) -> None:
        curves = RunCurves.from_history(MetricAccumulator(events).create_history({}), stride=1)
        with mpl.rc_context(STYLE):
            figure = Figure((size[0] / _DPI, size[1] / _DPI), _DPI, layout="constrained")
            self._panels = figure.subplots(1, 2)
            count_axes, accuracy_axes = self._panels
            lines = count_axes.plot(*curves.category_counts.T, color=COLORS[0], linewidth=2)
            lines += accuracy_axes.plot(
                *curves.protocol_accuracy.T, color=COLORS[3], label="lately"
            )
            lines += accuracy_axes.plot(
                *curves.global_accuracy.T, color=COLORS[0], linewidth=2, label="so far"
            )
            count_axes.set(title="Categories taught", ylim=(0, None))
            count_axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
            accuracy_axes.set(title="Share of right answers", ylim=(0, 1.05))
            accuracy_axes.legend(loc="lower right", ncols=2)
            for axes in self._panels:
                axes.set(xlabel="Questions", xlim=(0, max(len(curves.global_accuracy), 1)))
            canvas = FigureCanvasAgg(figure)
            self._complete_pixels = _render_rgb(canvas)
            figure.set_layout_engine("none")
            for line in lines:
                line.set_visible(False)
            self._background_pixels = _render_rgb(canvas)

    def render_frame(self, question: int) -> Image.Image:
        """Return an RGB image of the curves up to the question with the number `question`."""
        pixels = self._background_pixels.copy()
        for axes in self._panels:
            left, right = axes.transData.transform([(0, 0), (question, 0)])[:, 0].astype(int)
            pixels[:, left : right + 2] = self._complete_pixels[:, left : right + 2]
        return Image.fromarray(pixels)


def _render_rgb(canvas: FigureCanvasAgg) -> Array:
    canvas.draw()
    return np.array(canvas.buffer_rgba())[..., :3]
