"""Plot and tabulate a cascade detector by stage. Every run is in the mean of every stage."""

from collections.abc import Mapping, Sequence

import pandas as pd
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from orec_sim.reporting.plots.figures import (
    FigureCollection,
    add_side_legend,
    create_legend_handles,
    get_line_style,
)
from orec_sim.results.tables import Table, format_mean_and_deviation

_DIGITS = {
    "recall": 3,
    "false_positives_per_frame": 2,
    "windows": 0,
    "seconds": 3,
    "unseen_recall": 3,
    "unseen_false_positives_per_frame": 2,
}
_ENDED_RUNS_NOTE = "A run that ended with fewer stages stays in the mean with its finished cascade."

# For each configuration, one table per run, with a row for each stage from 1.
StagesByConfiguration = Mapping[str, Sequence[pd.DataFrame]]


def create_stages_table(stages: StagesByConfiguration) -> Table:
    """Tabulate each stage's mean over runs, in separate rows for each configuration."""
    padded = {name: _pad_runs(runs) for name, runs in stages.items()}
    all_stages = pd.concat(padded.values())
    digits = {measure: count for measure, count in _DIGITS.items() if measure in all_stages}
    if all_stages["seconds"].mean() < 0.01:
        digits["seconds"] += 1
    has_several_detectors = len(stages) > 1
    rows = []
    for name, table in padded.items():
        for stage, runs in table.reindex(columns=all_stages.columns).groupby("stage"):
            ended_count = runs["has_ended"].sum()
            run_count = f"{len(runs)} ({ended_count} ended)" if ended_count else str(len(runs))
            means = [
                format_mean_and_deviation(runs[measure], count) for measure, count in digits.items()
            ]
            cells = [str(stage), run_count, *means]
            rows.append([name, *cells] if has_several_detectors else cells)
    subject = "Mean" if has_several_detectors else f"{next(iter(stages))}: mean"
    header = ["stage", "runs", *digits]
    return Table(
        name="stages",
        title=f"{subject} ± standard deviation over runs, on new frames",
        header=["detector", *header] if has_several_detectors else header,
        rows=rows,
        note=_describe_ended_runs(stages),
    )


def plot_stages(figures: FigureCollection, stages: StagesByConfiguration) -> None:
    """Plot the false positives and the recall of each run, and each configuration's mean."""
    title = "The cascade, stage by stage: each run, and their mean"
    notes = [_describe_ended_runs(stages)]
    has_unseen = any("unseen_recall" in run for runs in stages.values() for run in runs)
    with figures.create_panels("stages", title, 2, (10, 3.8), notes=notes) as panels:
        for axes, measure in zip(panels, ("false_positives_per_frame", "recall"), strict=True):
            for index, runs in enumerate(stages.values()):
                style = get_line_style(index)
                for run in runs:
                    axes.plot(run["stage"], run[measure], alpha=0.25, linewidth=1, **style)
                means = _pad_runs(runs).groupby("stage").mean(numeric_only=True)
                axes.plot(means[measure], marker="o", linewidth=2, **style)
                if f"unseen_{measure}" in means:
                    axes.plot(means[f"unseen_{measure}"], "s--", color=style["color"], mfc="white")
            axes.set(xlabel="stages", ylabel=measure.replace("_", " "))
            axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
            axes.grid(axis="y", color="0.9")
        panels[0].set_ylim(0, None)
        panels[1].set_ylim(0, 1.02)
        handles = create_legend_handles(list(stages))
        if has_unseen:
            color = "0.3" if handles else get_line_style(0)["color"]
            handles += [
                Line2D([], [], color=color, marker="o", label="objects that it was shown"),
                Line2D([], [], color=color, marker="s", ls="--", mfc="w", label="unseen objects"),
            ]
        add_side_legend(panels[1], handles)


def _pad_runs(runs: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate `runs`, repeating each one's last stage up to the longest run's."""
    stage_count = max(map(len, runs))
    stages = range(1, stage_count + 1)
    padded = (
        run.iloc[[min(stage, len(run)) - 1 for stage in stages]].assign(
            stage=stages, has_ended=[stage > len(run) for stage in stages]
        )
        for run in runs
    )
    return pd.concat(padded, ignore_index=True)


def _describe_ended_runs(stages: StagesByConfiguration) -> str:
    has_ended_runs = any(len(set(map(len, runs))) > 1 for runs in stages.values())
    return _ENDED_RUNS_NOTE if has_ended_runs else ""
