"""The report on what each sharing policy saves in corrections, and what it costs in bytes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from matplotlib.ticker import EngFormatter

from orec_sim.reporting.analysis.comparisons import Comparison, StudyComparison
from orec_sim.reporting.plots.figures import (
    FigureCollection,
    add_side_legend,
    create_legend_handles,
    describe_subset,
    get_line_style,
)
from orec_sim.reporting.section import Section
from orec_sim.results.tables import Table

_REFERENCE_POLICY = "everything"
_MAX_POINTS = 20
_MARKERS = "osD^vP*X<>h"
_NOTE = (
    "Means of a robot. A saving is against the same robots without sharing, at equal numbers of "
    "categories."
)


class _TradeOff(NamedTuple):
    name: str
    policy: str
    baseline: str  # the name of the same configuration without sharing
    byte_count: float
    saving: float  # in corrections


def add_trade_off(
    section: Section,
    figures: FigureCollection,
    study: StudyComparison,
    savings: Sequence[Comparison],
) -> None:
    """Add the plot, the table and the finding, if at least two configurations share.

    Args:
        section: Receives the table and the finding.
        figures: Receives the plot.
        study: The runs of every configuration.
        savings: The comparison of each configuration that shares with its robots alone.
    """
    points = [
        _TradeOff(
            name=saving.name,
            policy=study.runs[saving.name].first_row["sharing"],
            baseline=saving.baseline,
            byte_count=study.runs[saving.name].compute_mean("bytes_sent", saving.replicates),
            saving=-saving.differences["corrections"].effect.difference,
        )
        for saving in savings
        if "corrections" in saving.differences
    ]
    if len(points) < 2 or not any(point.byte_count for point in points):
        return
    references = {
        point.baseline: point
        for point in points
        if point.policy == _REFERENCE_POLICY and point.saving > 0 and point.byte_count
    }
    fractions = {
        point.name: (point.saving / reference.saving, point.byte_count / reference.byte_count)
        for point in points
        if (reference := references.get(point.baseline))
    }
    _plot_trade_off(figures, points)
    section.tables.append(_create_table(points, fractions))
    cheaper = {name: pair for name, pair in fractions.items() if pair[0] > 0 and 0 < pair[1] < 1}
    if cheaper:
        name = max(cheaper, key=lambda name: cheaper[name][0] - cheaper[name][1])
        section.finding += (
            f" On average, “{name}” saved {cheaper[name][0]:.0%} as many corrections as sharing "
            f"everything, with {cheaper[name][1]:.1%} of its bytes."
        )


def _create_table(points: Sequence[_TradeOff], fractions: dict[str, tuple[float, float]]) -> Table:
    header = ["configuration", "corrections saved", "bytes sent"]
    rows = [[point.name, f"{point.saving:.1f}", f"{point.byte_count:.0f}"] for point in points]
    if fractions:
        header += ["% of everything's saving", "% of everything's bytes"]
        for point, row in zip(points, rows, strict=True):
            row += [f"{100 * value:.1f}" for value in fractions.get(point.name, ())] or ["", ""]
    return Table("trade_off", "What sharing saves and costs", header, rows, note=_NOTE)


def _plot_trade_off(figures: FigureCollection, points: Sequence[_TradeOff]) -> None:
    shown = points[:_MAX_POINTS]
    notes = [_NOTE, describe_subset(len(shown), len(points), "configurations")]
    with figures.create_plot("trade_off", "Corrections saved against bytes", notes=notes) as axes:
        handles = create_legend_handles([point.name for point in shown], linestyle="")
        for index, (point, handle) in enumerate(zip(shown, handles, strict=True)):
            style: dict[str, Any] = {"marker": _MARKERS[index % len(_MARKERS)], "markersize": 8}
            color = get_line_style(index)["color"]
            axes.plot(point.byte_count, point.saving, color=color, clip_on=False, **style)
            handle.set(**style)
        byte_counts = [point.byte_count for point in shown]
        min_count = min(filter(None, byte_counts), default=1)
        axes.set_xscale("symlog", linthresh=10 ** len(f"{min_count:.0f}") / 10, linscale=0.3)
        axes.set_xlim(0, 2 * max(1, *byte_counts))
        axes.xaxis.set_major_formatter(EngFormatter(unit="B"))
        axes.axhline(0, color="0.7", linewidth=1)
        axes.set(xlabel="bytes sent per robot", ylabel="corrections saved per robot")
        axes.grid(color="0.9")
        add_side_legend(axes, handles)
