"""Reading stored runs, and writing one report on several results directories.

Slices of one study are merged into one study.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from orec_sim.results.merging import INTERNAL_COLUMNS, merge_summaries
from orec_sim.studies.damage import advise_on_corruption
from orec_sim.studies.kind_registry import find_stored_kind
from orec_sim.utils.io.csv_files import format_table
from orec_sim.utils.io.files import write_atomically
from orec_sim.utils.io.output_directories import lock_empty_directory

if TYPE_CHECKING:
    from orec_sim.reporting.section import Section, SectionBuilder


def compare(results: Sequence[Path | str], out: Path | str, baseline: str | None = None) -> Path:
    """Write report.html, a merged summary.csv, tables, and plots as PNG and PDF.

    Args:
        results: Results directories.
        out: The directory to write, which must be new or empty.
        baseline: The configuration to compare the others with. By default it is the best.

    Returns:
        The report.
    """
    from orec_sim.reporting.report import MANIFEST_NAME

    output_directory = Path(out).resolve()
    written_names = ("plots", "tables", "report.html", "summary.csv", MANIFEST_NAME)
    with lock_empty_directory(output_directory, written_names):
        directories = [Path(path).resolve() for path in results]
        return write_merged_report(directories, output_directory, baseline)


def write_merged_report(
    directories: Sequence[Path], output_directory: Path, baseline: str | None, pdf: bool = True
) -> Path:
    """Write the report and summary.csv of all runs in `directories`, and return the report's path.

    Args:
        directories: The results directories to read.
        output_directory: The directory to write, which the caller has locked.
        baseline: The configuration to compare the others with, or None for the best.
        pdf: Whether to write each plot as PDF as well as PNG.
    """
    from orec_sim.reporting.report import write_report

    runs = load_stored_runs(directories)
    with advise_on_corruption():
        report_path = write_report(output_directory, _group_by_section(runs, baseline), pdf)
    summary = to_public_summary(runs, output_directory)
    write_atomically(output_directory / "summary.csv", format_table(summary))
    return report_path


def load_stored_runs(directories: Sequence[Path]) -> pd.DataFrame:
    """Load one row for each run in `directories`, with the internal columns that reports use."""
    with advise_on_corruption():
        return merge_summaries(directories, find_stored_kind)


def build_stored_sections(directories: Sequence[Path]) -> list[Section]:
    """Build the report sections of the runs in `directories`, without writing any file."""
    from orec_sim.reporting.report import build_sections

    with advise_on_corruption():
        return build_sections(_group_by_section(load_stored_runs(directories), None))


def get_public_names(runs: pd.DataFrame, root_directory: Path) -> list[str]:
    """Return each run's name, prefixed by its subdirectory if it is in a sweep or an assignment."""
    return [
        f"{directory.name}/{run}" if directory.parent == root_directory else run
        for directory, run in zip(runs["folder"], runs["run"], strict=True)
    ]


def to_public_summary(runs: pd.DataFrame, root_directory: Path) -> pd.DataFrame:
    """Convert `runs` to the summary of `root_directory`, which has no internal columns."""
    empty_columns = ["study"] if runs["study"].isna().all() else []
    summary = runs.assign(run=get_public_names(runs, root_directory))
    return summary.drop(columns=[*INTERNAL_COLUMNS, *empty_columns]).reset_index(drop=True)


def _group_by_section(
    runs: pd.DataFrame, baseline: str | None
) -> dict[SectionBuilder, pd.DataFrame]:
    """Only the last section gets `baseline`, since an assignment's cross-validation comes first."""
    builders = runs["kind"].map(lambda kind: kind.get_section_builder())
    sections = dict(tuple(runs.groupby(builders, sort=False)))
    last_builder = list(sections)[-1]
    return {
        builder: section_runs.assign(baseline=baseline if builder is last_builder else None)
        for builder, section_runs in sections.items()
    }
