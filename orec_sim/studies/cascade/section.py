"""The report's section on the lesson of a detector."""

from collections.abc import Sequence

import pandas as pd

from orec_sim.errors import CorruptResultsError
from orec_sim.reporting.analysis.comparisons import Criterion, StudyComparison, find_baseline
from orec_sim.reporting.analysis.findings import (
    create_differences_table,
    describe_certainty,
    describe_comparison,
)
from orec_sim.reporting.analysis.names import RunsByConfiguration
from orec_sim.reporting.analysis.operator_runs import group_by_configuration
from orec_sim.reporting.plots.figures import FigureCollection
from orec_sim.reporting.plots.stages import StagesByConfiguration, create_stages_table, plot_stages
from orec_sim.reporting.section import Section
from orec_sim.results.rows import drop_failed_runs
from orec_sim.results.stored_tables import read_stored_dataframe
from orec_sim.studies.cascade.images import IMAGES_PER_RUN
from orec_sim.studies.cascade.run import STAGE_COLUMNS

_TITLE = "Cascade detector"
_GLOSSARY = {
    "stage": "How many stages the cascade has. Each learns from the false alarms of those before.",
    "runs": "How many runs the mean is over.",
    "recall": "The share of the targets that it found.",
    "false_positives_per_frame": "Boxes where there was no target.",
    "windows": "How many places of a frame the last stage examined.",
    "seconds": "The time for one frame.",
    "unseen_recall": "The recall on target objects that it was never shown.",
    "unseen_false_positives_per_frame": "The false alarms in the frames with those objects.",
}
_RECALL = Criterion(
    name="recall", phrase="found {:.1%} of the targets", value_format="{:.1%}", max_difference=1
)
_FALSE_POSITIVES = Criterion(
    name="false_positives_per_frame",
    phrase="raised {:.2f} false alarms per frame",
    value_format="{:.2f}",
    digits=2,
    lower_is_better=True,
)
_CRITERIA = (_RECALL, _FALSE_POSITIVES)
_MAX_IMAGES = 4


def create_section(summary: pd.DataFrame, figures: FigureCollection) -> Section:
    """Create the section, with separate rows and curves for each cascade, operator and scene."""
    runs = group_by_configuration(summary, "operators")
    stages = read_stages_by_configuration(runs)
    if not stages:
        return Section(title=_TITLE, tables=[], finding="No run finished.")
    requested = summary["baseline"].iloc[0]
    baseline = find_baseline(runs, requested) if requested else None
    comparison = StudyComparison(runs, _CRITERIA, baseline=baseline, replicate_noun="run")
    table = create_stages_table(stages)
    plot_stages(figures, stages)
    if len(runs) > 1:
        finding = describe_comparison(comparison, _describe_trade_off(comparison))
    else:
        finding = _describe_corrections(*runs.values(), *stages.values())
        if summary["error"].notna().any():
            finding += f" {describe_comparison(comparison)}"
    return Section(
        title=_TITLE,
        tables=[table, create_differences_table(comparison, "cascade_differences")],
        column_descriptions={
            column: meaning for column, meaning in _GLOSSARY.items() if column in table.header
        },
        finding=finding,
        images=_read_images(runs, stages),
        images_title="Before and after the corrections: examples chosen for the false alarms "
        "that went away. frames/ has those of every run.",
    )


def read_stages(runs: pd.DataFrame) -> list[pd.DataFrame]:
    """Read each finished run's table of stages.

    Raises:
        CorruptResultsError: If a table's length disagrees with summary.csv.
    """
    tables = []
    for row in drop_failed_runs(runs).itertuples():
        path = row.folder / "stages" / f"{row.run}.csv"
        table = read_stored_dataframe(path, STAGE_COLUMNS)
        if len(table) != row.stage:
            cause = f"it has {len(table)} stages, but summary.csv has {row.stage}"
            raise CorruptResultsError(path, cause)
        tables.append(table)
    return tables


def read_stages_by_configuration(runs: RunsByConfiguration) -> StagesByConfiguration:
    """Read the stages of each configuration that finished a run."""
    return {name: tables for name, rows in runs.items() if (tables := read_stages(rows))}


def _describe_corrections(runs: pd.DataFrame, stages: Sequence[pd.DataFrame]) -> str:
    """Compare each run's finished cascade with its first stage, on the same frames."""
    after = drop_failed_runs(runs)
    columns = [criterion.name for criterion in _CRITERIA]
    before = after.assign(**{name: [table[name].iloc[0] for table in stages] for name in columns})
    average = f", on average over {len(after)} runs" if len(after) > 1 else ""
    sentences = [
        f"The operator's corrections took the detector from "
        f"{before[_FALSE_POSITIVES.name].mean():.2f} false alarms per frame to "
        f"{after[_FALSE_POSITIVES.name].mean():.2f}, and from finding "
        f"{before['recall'].mean():.1%} of the targets to {after['recall'].mean():.1%}{average}."
    ]
    study = StudyComparison({"after": after, "before": before}, _CRITERIA, replicate_noun="run")
    differences = study.compare("after", "before").differences
    for criterion, subject in ((_FALSE_POSITIVES, "false alarms"), (_RECALL, "recall")):
        difference = differences.get(criterion.name)
        if difference and difference.effect.difference:
            noun = f"{'rise' if difference.effect.difference > 0 else 'fall'} in {subject}"
            sentences.append(describe_certainty(study, criterion, difference, noun))
    if any(difference.is_testable for difference in differences.values()):
        sentences.append("The test generalises to other runs and frames with these same objects.")
    return " ".join(sentences)


def _describe_trade_off(study: StudyComparison) -> str:
    """Return why no winner is named, or "" if no task's best recall costs more false alarms."""
    for task in study.tasks:
        rates = [
            study.runs[name].compute_mean(_FALSE_POSITIVES.name, task.replicates)
            for name in task.ranked
        ]
        if rates and rates[0] > min(rates):
            return "The best recall comes with more false alarms, so no winner is named."
    return ""


def _read_images(
    runs: RunsByConfiguration, stages: StagesByConfiguration
) -> list[tuple[str, bytes]]:
    """Read each configuration's images, from the runs that lost the most false alarms."""
    images = []
    for name, tables in stages.items():
        rates_by_run = (table[_FALSE_POSITIVES.name] for table in tables)
        changes = [rates.iloc[-1] - rates.iloc[0] for rates in rates_by_run]
        rows = drop_failed_runs(runs[name]).assign(change=changes)
        rows = rows.sort_values("change", kind="stable")
        candidates = [
            (f"{name}, run {row.ordering}", row.folder / "frames" / f"{row.run}_{index}.png")
            for index in range(IMAGES_PER_RUN)
            for row in rows.itertuples()
        ]
        existing = [(caption, path) for caption, path in candidates if path.is_file()]
        shown = existing[: max(_MAX_IMAGES // len(stages), 1)]
        images += [(caption, path.read_bytes()) for caption, path in shown]
    return images
