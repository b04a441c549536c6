"""The results of a study: its tables as DataFrames, and its plots as matplotlib figures."""

import functools
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from orec_sim.errors import OrecError, create_unknown_name_error
from orec_sim.results.rows import drop_failed_runs
from orec_sim.results.swept import SweptColumn
from orec_sim.studies.kind_registry import StoredKind
from orec_sim.utils.io.csv_files import read_table

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from orec_sim.reporting.section import Section


@dataclass(frozen=True, repr=False)
class Results:
    """Represents a results directory. In a notebook, it shows what the study found."""

    folder: Path  #: where its files are
    summary: pd.DataFrame  #: one row for each run, as in summary.csv
    notes: list[str] = field(default_factory=list)  #: what was skipped, and why
    study: str = "run"  #: its kind
    swept: Mapping[str, SweptColumn] = field(default_factory=dict)  #: the columns of swept settings

    @property
    def failures(self) -> pd.DataFrame:
        """The rows of the summary whose runs failed."""
        return self.summary[self.summary["error"].notna()]

    def events(self, run: str | None = None) -> pd.DataFrame:
        """Return a row for each step of one run, or of all runs with a further column `run`."""
        return self._read_run_tables("events", run)

    def scalars(self, run: str | None = None) -> pd.DataFrame:
        """Return what `record_scalar` has recorded, in the columns `scalar`, `step` and `value`."""
        return self._read_run_tables("scalars", run)

    def predictions(self, run: str | None = None) -> pd.DataFrame:
        """Return a row for each view of a cross-validation, the mistakes first."""
        return self._read_run_tables("predictions", run)

    def per_category(self) -> pd.DataFrame:
        """Return a row for each `run` and `category`, with `asked`, `right` and `accuracy`.

        It counts the teacher's questions or, where there were none, the last quiz.
        """
        import pandas as pd

        rows = []
        for run, row in self._iterate_finished_runs():
            kind: type[StoredKind] = row["kind"]
            counts = kind.load_answers(row).count_by_category()
            for category, (asked_count, correct_count) in sorted(counts.items()):
                rows.append(
                    (run, category, asked_count, correct_count, correct_count / asked_count)
                )
        return pd.DataFrame(rows, columns=["run", "category", "asked", "right", "accuracy"])

    def accuracy_matrix(self, run: str) -> pd.DataFrame:
        """Return the accuracy of `run`, with a row for each quiz and a column for each step.

        Both are labelled by the number of categories that were known.
        """
        from orec_sim.reporting.analysis.quiz_tables import create_accuracy_matrix
        from orec_sim.results.events import load_history

        rows = dict(self._iterate_finished_runs())
        if run not in rows:
            raise create_unknown_name_error("run", run, rows)
        if "qci" in rows[run]:
            progress = load_history(rows[run]).progress
            if len(progress.known_counts):
                return create_accuracy_matrix(progress)
        raise OrecError(f"the teacher of {run} gave no quiz")

    @functools.cached_property
    def figures(self) -> dict[str, Figure]:
        """Every plot of the report, by the name of its file."""
        return {name: plot for section in self._sections for name, plot in section.plots.items()}

    def get_summary_with_directories(self) -> pd.DataFrame:
        """Return the summary with each run's `folder`, and with its name within it."""
        paths = [self.folder / run for run in self.summary["run"]]
        return self.summary.assign(
            folder=[path.parent for path in paths],
            run=[path.name for path in paths],
            swept=[self.swept] * len(paths),
        )

    def __repr__(self) -> str:
        return f"Results of {len(self.summary):,} runs in {self.folder}"

    def _repr_html_(self) -> str:
        from orec_sim.reporting.templating import load_template

        report_path = self.folder / "report.html"
        return load_template("notebook.html").render(sections=self._sections, report=report_path)

    @functools.cached_property
    def _sections(self) -> list[Section]:
        from orec_sim.studies.stored_results import build_stored_sections

        return build_stored_sections([self.folder])

    def _iterate_finished_runs(self) -> Iterator[tuple[str, dict[str, Any]]]:
        """Yield the name and the stored row of each run of the summary that did not fail."""
        from orec_sim.studies.stored_results import get_public_names, load_stored_runs

        runs = load_stored_runs([self.folder])
        summary_names = set(self.summary["run"])
        names = get_public_names(runs, self.folder)
        for name, row in zip(names, runs.to_dict("records"), strict=True):
            if name in summary_names and not isinstance(row["error"], str):
                yield name, row

    def _read_run_tables(self, table_name: str, run: str | None) -> pd.DataFrame:
        import pandas as pd

        files = {}
        for name in drop_failed_runs(self.summary)["run"]:
            file = (self.folder / name).parent / table_name / f"{Path(name).name}.csv"
            if file.is_file():
                files[name] = file
        if not files:
            raise OrecError(f"{self.folder} has no {table_name}")
        if run is None:
            tables = {name: read_table(file) for name, file in files.items()}
            return pd.concat(tables, names=["run"]).reset_index("run").reset_index(drop=True)
        if run not in files:
            raise create_unknown_name_error("run", run, files)
        return read_table(files[run])


def load_results(folder: str | os.PathLike[str]) -> Results:
    """Open the results directory of a study, of this release or of any earlier one."""
    from orec_sim.studies.stored_results import load_stored_runs, to_public_summary

    directory = Path(folder).expanduser().resolve()
    runs = load_stored_runs([directory])
    return Results(
        folder=directory,
        summary=to_public_summary(runs, directory),
        study=runs["kind"].iloc[-1].name,
        swept=runs["swept"].iloc[0],
    )
