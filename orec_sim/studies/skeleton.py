"""The base classes of studies: plan, open the directory, run what is missing, record, report."""

import functools
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from orec_sim.errors import CorruptResultsError, OrecError
from orec_sim.metrics.accumulators import AnswerCounts
from orec_sim.results.inputs import save_inputs
from orec_sim.results.record import (
    Provenance,
    Record,
    create_record,
    get_configuration_name,
    read_record,
)
from orec_sim.results.store import ResultsStore
from orec_sim.results.swept import SweptColumn, add_swept_columns
from orec_sim.runtime.executor import Executor
from orec_sim.settings.experiment import Experiment
from orec_sim.studies.damage import advise_on_corruption
from orec_sim.studies.kind_registry import StoredKind
from orec_sim.studies.monitoring.reporter import Reporter
from orec_sim.studies.planning.baseline import require_baseline
from orec_sim.studies.planning.plan import Plan
from orec_sim.studies.planning.report_images import save_report_images
from orec_sim.studies.results import Results
from orec_sim.studies.results_directory import open_results_directory
from orec_sim.studies.resumption import verify_stored_runs
from orec_sim.utils.introspection.code_digest import compute_code_digest
from orec_sim.utils.introspection.file_states import FileState
from orec_sim.utils.io.output_directories import require_unlocked
from orec_sim.utils.progress import ProgressBar, create_progress_bar
from orec_sim.utils.seeds import compute_digest
from orec_sim.workers.job_runner import JobFailure, defer_garbage_collection

if TYPE_CHECKING:
    import pandas as pd

_MAX_ATTEMPTS = 3
_MAX_HISTORIES = 20_000  # kept in memory for the report, which reads the events of further runs


@dataclass
class RunResult:
    """The result of one run that did not fail.

    Attributes:
        measures: The run's columns of summary.csv.
        files: The contents of the files that are still to be written, by relative path.
        skipped_views: The reason for each view that was skipped.
        counters: The counts and durations to add to work.yaml.
        history: The run's answers, so that the report need not read them from its files.
        fingerprints: The fingerprint of each view that the run used, by the view's name.
        notes: Messages for the user.
    """

    measures: Mapping[str, Any]
    files: Mapping[str, str | bytes]
    skipped_views: Sequence[str] = ()
    counters: Mapping[str, float] = field(default_factory=dict)
    history: AnswerCounts | bytes | None = None
    fingerprints: Mapping[str, str] = field(default_factory=dict)
    notes: Sequence[str] = ()


# By run name. None means that the run was lost with an actor, and must be repeated.
RunOutcomes = Mapping[str, RunResult | JobFailure | None]


class ReportedStudy(StoredKind):
    """A study that writes a results directory and a report.

    Attributes:
        plan: The resolved settings.
        job_classes: The classes whose code determines the results.
        has_report: False for a study in a sweep, which writes one report for all its studies.
        is_substudy: Whether a sweep or an assignment encloses the study, and is the one to resume.
    """

    job_classes: ClassVar[Sequence[type]]
    has_report = True
    is_substudy = False

    def __init__(self, experiment: Experiment) -> None:
        self.plan = Plan(experiment, self.setting_names)

    @functools.cached_property
    def reporter(self) -> Reporter:
        """What writes the report. Whoever starts the study may replace it."""
        return Reporter(type(self))

    @staticmethod
    def load_best_answers(summary: pd.DataFrame) -> list[AnswerCounts]:
        """Load the answers of each configuration whose mistakes the report shows."""
        return []

    def finalize_summary(self, summary: pd.DataFrame, store: ResultsStore) -> pd.DataFrame:
        """Write any files about the study as a whole, and return `summary` in its final order."""
        return summary

    def get_provenance(self) -> Provenance:
        """Return the digests and resolved settings that identify this study's results."""
        plan = self.plan
        fingerprints = {config.name: config.compute_fingerprint() for config in plan.configurations}
        fixed_settings = {
            str(feature): dict(feature.fixed_settings)
            for feature in plan.features
            if feature.fixed_settings
        }
        return Provenance(
            study=self.name,
            code=compute_digest(*map(compute_code_digest, self.job_classes)),
            scene=plan.scene.compute_identity(),
            configurations=fingerprints,
            networks=fixed_settings,
            defaults=plan.defaults,
            swept=list(self._swept_columns),
            definitions=plan.get_definitions(),
            notes=list(plan.data_notes),
            implied=list(plan.implied_names),
        )

    def check_output_directory(self) -> bool:
        """Raise any error that `open_store` would raise for `plan.out`, and write nothing.

        Returns:
            Whether the directory has stored runs.
        """
        if self.plan.out is None or not self.plan.out.exists():
            return False
        require_unlocked(self.plan.out)
        with advise_on_corruption(type(self)):
            record = create_record(self.plan.settings, self.get_provenance())
            store, _ = self._examine_directory(self.plan.out, record)
        return bool(store.stored_runs)

    @contextmanager
    def open_store(self) -> Iterator[ResultsStore]:
        """Lock the results directory, check that it holds this study, and record the settings."""
        plan = self.plan
        if plan.baseline and self.has_report:
            require_baseline(plan.baseline, [(plan, {})])
        record = create_record(plan.settings, self.get_provenance())
        with (
            open_results_directory(
                plan.out, plan.sources, self.name, self.is_substudy
            ) as directory,
            advise_on_corruption(type(self)),
        ):
            store, inputs = self._examine_directory(directory, record)
            store.start_study(record)
            save_inputs(directory, inputs)
            yield store

    def require_same_views(self, store: ResultsStore) -> None:
        """Read the views that the stored runs used, since names and sizes do not show every edit.

        Raises:
            OrecError: A view has changed, or fingerprints.csv is missing.
        """
        index = self.plan.index
        stored = store.fingerprints
        if not (
            store.stored_runs and index.views_may_change and (stored or store.has_previous_rows)
        ):
            return
        if not stored:
            raise CorruptResultsError(store.path / "fingerprints.csv", "it is missing or empty")
        named_keys = ((index.get_view_name(key), key) for key in index.keys())  # noqa: SIM118
        used_keys = {name: key for name, key in named_keys if name in stored}
        current = self.plan.scene.get_fingerprints(list(used_keys.values()))
        for name, fingerprint in zip(used_keys, current, strict=True):
            if not isinstance(fingerprint, bytes) or fingerprint.hex() != stored[name]:
                raise store.create_mismatch_error(f"its data was different, in the view {name}")

    def write_summary(self, store: ResultsStore, run_names: Sequence[str]) -> pd.DataFrame:
        """Write summary.csv for the runs `run_names`, and return its table."""
        table = store.read_summary_rows(run_names)
        if "label" in table and self.plan.configurations:  # labels may change on resuming
            labels = {config.name: config.to_row()["label"] for config in self.plan.configurations}
            record = {"provenance": {"configurations": labels}}
            table["label"] = [
                labels.get(get_configuration_name(run, record) or "") for run in run_names
            ]
        summary = self.finalize_summary(add_swept_columns(table, self.plan.defaults)[0], store)
        store.write_summary(summary)
        return summary

    def write_report(
        self, store: ResultsStore, summary: pd.DataFrame, histories: Mapping[str, Any]
    ) -> Results:
        """Write the report if the study has one, and return the results.

        Args:
            store: The open results directory.
            summary: The table of summary.csv.
            histories: The answers of the runs that are still in memory, by run name.
        """
        if self.has_report:
            runs = self._add_report_columns(summary, store.path, histories)
            self.reporter.write_report(store.path, runs)
        return Results(
            folder=store.path,
            summary=summary,
            notes=[*self.plan.notes, *store.collect_notes()],
            study=self.name,
            swept=self._swept_columns,
        )

    @functools.cached_property
    def _swept_columns(self) -> dict[str, SweptColumn]:
        import pandas as pd

        rows = [
            member.to_row()
            for configuration in self.plan.configurations
            for member in configuration.get_members()
        ]
        table = pd.DataFrame(rows, columns=self.layout.columns)
        return add_swept_columns(table, self.plan.defaults)[1]

    def _examine_directory(
        self, directory: Path, record: Record
    ) -> tuple[ResultsStore, list[FileState]]:
        """Make every read-only check of `directory`. Also returns the stored runs' input files."""
        store = ResultsStore(directory, self.layout)
        store.load_existing_results(record)
        self.require_same_views(store)
        return store, self._verify_runs(store) if store.stored_runs else []

    def _verify_runs(self, store: ResultsStore) -> list[FileState]:
        """Check the stored runs against changed plug-ins, and return their input files."""
        return []

    def _add_report_columns(
        self, summary: pd.DataFrame, directory: Path, histories: Mapping[str, Any]
    ) -> pd.DataFrame:
        return summary.assign(
            folder=directory,
            pairing="",
            baseline=self.plan.baseline,
            swept=[self._swept_columns] * len(summary),
            history=summary["run"].astype(object).map(histories.get) if histories else None,
        )


class Study(ReportedStudy):
    """A study that is a list of runs.

    A subclass lists and executes the runs. This class resumes, records and reports them.

    Attributes:
        progress_unit: What the progress bar calls the runs.
    """

    progress_unit: ClassVar[str] = "runs"
    can_repeat = True
    _verified_state: tuple[Record, set[str]] | None = None  # the stored record and run names
    _verified_inputs: list[FileState]

    @abstractmethod
    def get_run_columns(self) -> Mapping[str, Mapping[str, Any]]:
        """Return the columns of summary.csv that are known before each run, by run name."""

    @abstractmethod
    def open_executor(self, run_names: Sequence[str]) -> AbstractContextManager[Executor]:
        """Return a context that opens an executor for the runs `run_names`."""

    @abstractmethod
    def execute_runs(
        self, run_names: Sequence[str], executor: Executor, progress: ProgressBar
    ) -> Iterator[RunOutcomes]:
        """Execute the runs `run_names`, and yield their outcomes as they complete."""

    def prepare_runs(self, executor: Executor, store: ResultsStore, quiet: bool) -> None:
        """Do the work that all missing runs share."""

    def execute(self, quiet: bool) -> Results:
        """Execute the runs that the results directory lacks, and write the summary and report."""
        runs = self.get_run_columns()
        with (
            defer_garbage_collection(),
            self.open_store() as store,
            self.monitor.watch_directory(store.path),
        ):
            finished_names = store.list_finished_runs()
            missing_names = [name for name in runs if name not in finished_names]
            if not missing_names:
                return self.write_report(store, self.write_summary(store, list(runs)), {})
            if self.has_report and not self.is_substudy and not quiet:
                self.monitor.announce_page()
            with store.mark_unfinished() as run_files:
                self.plan = self.plan.replace(run_files=run_files)
                with self.open_executor(missing_names) as executor:
                    self.prepare_runs(executor, store, quiet)
                    histories = self._record_runs(runs, missing_names, executor, store, quiet)
                    store.save_work_counters(executor.get_counters())
                    summary = self.write_summary(store, list(runs))
                    if self.plan.features and not self.plan.index.features:
                        table = self._add_report_columns(summary, store.path, histories)
                        answers = self.reporter.load_best_answers(table)
                        save_report_images(answers, self.plan.index, executor, store)
            return self.write_report(store, summary, histories)

    def iterate_outcomes(
        self, run_names: Sequence[str], executor: Executor, progress: ProgressBar
    ) -> Iterator[tuple[str, RunResult | JobFailure]]:
        """Yield the name and outcome of each run once, and retry runs that are lost."""
        pending = dict.fromkeys(run_names)
        for _ in range(_MAX_ATTEMPTS):
            if not pending:
                return
            for outcomes in self.execute_runs(list(pending), executor, progress):
                for name, outcome in outcomes.items():
                    if outcome is not None and name in pending:
                        del pending[name]
                        progress.completed_count += 1
                        yield name, outcome
        failure = JobFailure(f"an actor was lost in each of {_MAX_ATTEMPTS} attempts")
        yield from ((name, failure) for name in pending)

    def _verify_runs(self, store: ResultsStore) -> list[FileState]:
        if not self.can_repeat:
            return []
        # Verifying may repeat runs, so it is done once for each state of the directory.
        state = read_record(store.path), store.stored_runs
        if state != self._verified_state:
            self._verified_inputs = verify_stored_runs(self, store)
            self._verified_state = state
        return self._verified_inputs

    def _record_runs(
        self,
        runs: Mapping[str, Mapping[str, Any]],
        missing_names: Sequence[str],
        executor: Executor,
        store: ResultsStore,
        quiet: bool,
    ) -> dict[str, Any]:
        """Execute and store the runs `missing_names`, and return their histories by run name."""
        histories: dict[str, Any] = {}
        settings_error_counts: Counter[str] = Counter()
        with create_progress_bar(self.progress_unit, len(runs), quiet) as progress:
            progress.completed_count = len(runs) - len(missing_names)
            progress.estimate_remaining_seconds = self.monitor.poll_runs
            self.monitor.start_study(store.path, missing_names, len(self.plan.index.contents))
            for name, outcome in self.iterate_outcomes(missing_names, executor, progress):
                _store_outcome(store, {"run": name, **runs[name]}, outcome)
                if isinstance(outcome, JobFailure):
                    settings_error_counts[outcome.reason] += outcome.is_user_error
                    self.monitor.end_run(name, {"error": outcome.reason})
                    continue
                self.monitor.end_run(name, outcome.measures)
                if len(histories) < _MAX_HISTORIES:
                    histories[name] = outcome.history
        if settings_error_counts.total() == len(runs):  # there is no result to report
            raise OrecError(next(iter(settings_error_counts)))
        return histories


def _store_outcome(
    store: ResultsStore, row: Mapping[str, Any], outcome: RunResult | JobFailure
) -> None:
    if isinstance(outcome, JobFailure):
        store.add_failure({**row, "stop": "failed"}, outcome)
        return
    store.add_fingerprints(outcome.fingerprints)
    for note in outcome.notes:
        store.add_note(note)
    store.add_skipped_views(outcome.skipped_views)
    store.work_counters.update(outcome.counters)
    store.add_run({**row, **outcome.measures}, outcome.files)
