"""An open-ended study: every configuration, over every ordering."""

import functools
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from orec_sim.metrics.accumulators import AnswerCounts
from orec_sim.metrics.continual import CONTINUAL_METRICS
from orec_sim.results.contents import NO_SHARING_DIRECTORY
from orec_sim.results.record import Provenance
from orec_sim.results.store import ResultsLayout, ResultsStore
from orec_sim.results.units import InstanceLog
from orec_sim.runtime.executor import Executor
from orec_sim.settings.experiment import PROTOCOL_SETTINGS, Experiment, validate_run_count
from orec_sim.studies.open_ended.fleet.assembly import (
    add_edge_list,
    copy_earlier_baseline,
    create_network,
    create_robot_runs,
    remove_sharing,
)
from orec_sim.studies.open_ended.fleet.label_errors import LABEL_ERROR_COLUMNS
from orec_sim.studies.open_ended.fleet.lockstep import RoundJob, run_fleet
from orec_sim.studies.open_ended.ordering import SamplingConfig
from orec_sim.studies.open_ended.run import OpenEndedResult, Run
from orec_sim.studies.results import Results
from orec_sim.studies.skeleton import RunOutcomes, Study
from orec_sim.utils.progress import ProgressBar

if TYPE_CHECKING:
    import pandas as pd

    from orec_sim.reporting.section import SectionBuilder
    from orec_sim.reporting.video import VideoRenderer
    from orec_sim.results.tables import Table

logger = logging.getLogger(__name__)

_OPTIONAL_COLUMNS = (*CONTINUAL_METRICS, "unseen_accuracy", "labels_granted", "label")
_COLUMNS = (
    *("run", "agent", "features", "distance", "k", "threshold", "ordering"),
    *("qci", "nlc", "passed", "aic", "gca", "apa", "stop", "seconds"),
    *("teacher", "corrections", "auroc", "split", "quiz", "views_per_question"),
    *("first_context", "second_context", "retention", *_OPTIONAL_COLUMNS, "error"),
)
_MAX_LOCAL_FLEET_VIEWS = 4000  # over all configurations and orderings; larger fleets start on Ray
_MAX_RUNS_IN_PROGRESS_BAR = 3
_FLEET_COLUMNS = (
    "robots",
    "robot",
    "sharing",
    "bytes_sent",
    "bytes_unsent",
    "bytes_received",
    *LABEL_ERROR_COLUMNS,
    "hops",
)


class OpenEndedStudy(Study):
    """A study that runs the teaching protocol for each configuration and ordering."""

    name = "run"
    setting_names: ClassVar[Sequence[str]] = ("procedure", *PROTOCOL_SETTINGS)
    layout = ResultsLayout(_COLUMNS, ("events", "categories"), _OPTIONAL_COLUMNS)
    job_classes: ClassVar[Sequence[type]] = (Run, RoundJob)

    def __init__(self, experiment: Experiment) -> None:
        super().__init__(experiment)
        self.plan.require_two_categories()
        self._experiment = experiment
        self._quiet = False
        robot_count = experiment.robot_count
        ordering_numbers = experiment.ordering_indices
        group_count = len(self.plan.configurations) * len(ordering_numbers)
        validate_run_count(group_count * (robot_count or 1))
        if robot_count:
            columns = _COLUMNS + _FLEET_COLUMNS + (("member",) if experiment.robot_entries else ())
            self.layout = self.layout._replace(columns=columns)
            create_network(experiment, ordering_numbers[0])  # checks the topology
        sampling = SamplingConfig(
            seed=experiment.seed,
            split=self.plan.split,
            skip_bad=experiment.skip_bad,
            robot_count=robot_count,
        )
        runs = [
            Run(configuration, ordering_number, sampling, experiment.timeout)
            for configuration in self.plan.configurations
            for ordering_number in ordering_numbers
        ]
        # A group is a single run or the robots of a fleet. Its runs succeed or fail together.
        self._run_groups = [
            create_robot_runs(run, experiment) if robot_count else [run] for run in runs
        ]

    def get_provenance(self) -> Provenance:
        """Return the provenance, in which an edge list counts as a part of each configuration."""
        return add_edge_list(super().get_provenance(), self._experiment)

    def get_run_columns(self) -> dict[str, dict[str, Any]]:
        """Return the summary columns that are known in advance, by run name."""
        return {run.name: run.get_columns() for group in self._run_groups for run in group}

    def open_executor(self, run_names: Sequence[str]) -> AbstractContextManager[Executor]:
        """Open an executor for the runs `run_names`."""
        robot_count = self._experiment.robot_count
        # A fleet's robots cannot move from this process to Ray during a run.
        view_count = self.plan.index.view_count * len(self._run_groups)
        is_large_fleet = bool(robot_count) and view_count > _MAX_LOCAL_FLEET_VIEWS
        return self.plan.open_executor(
            robot_count or len(run_names), is_long_running=is_large_fleet
        )

    def execute(self, quiet: bool) -> Results:
        """Execute the missing runs and write the report, without progress messages if `quiet`."""
        self._quiet = quiet
        return super().execute(quiet)

    def write_report(
        self, store: ResultsStore, summary: pd.DataFrame, histories: Mapping[str, Any]
    ) -> Results:
        """Write the report, after running a fleet without sharing if it needs that baseline."""
        experiment = self._experiment
        lacks_baseline = (experiment.robot_count or 0) > 1 and not any(
            configuration.is_silent for configuration in self.plan.configurations
        )
        is_testable = len(experiment.ordering_indices) > 1
        if lacks_baseline and is_testable and summary["error"].isna().any():
            self._run_robots_alone(store.path / NO_SHARING_DIRECTORY)
        return super().write_report(store, summary, histories)

    def _run_robots_alone(self, directory: Path) -> None:
        """Run a separate study in `directory`, which adds no rows or events to this one."""
        study = OpenEndedStudy(remove_sharing(self._experiment))
        study._run_groups = [
            [replace(run, saves_memory=False) for run in group] for group in study._run_groups
        ]
        study.plan = study.plan.replace(out=directory)
        study.has_report = False
        study.is_substudy = True
        study.monitor = self.monitor
        if self.is_substudy:
            copy_earlier_baseline(directory, study.plan.settings)
        if not self._quiet:
            logger.info("Running the robots alone, to measure what sharing saves")
        study.execute(self._quiet)

    def prepare_runs(self, executor: Executor, store: ResultsStore, quiet: bool) -> None:
        """Open the log of the physical object of each view."""
        self._instance_log = InstanceLog(store.path)

    def execute_runs(
        self, run_names: Sequence[str], executor: Executor, progress: ProgressBar
    ) -> Iterator[RunOutcomes]:
        """Execute the runs `run_names`, and yield their outcomes as they finish."""
        for outcomes in self._execute_runs(run_names, executor, progress):
            for outcome in outcomes.values():
                if isinstance(outcome, OpenEndedResult):
                    self._instance_log.add(outcome.instances)
            yield outcomes

    def _execute_runs(
        self, run_names: Sequence[str], executor: Executor, progress: ProgressBar
    ) -> Iterator[RunOutcomes]:
        requested = set(run_names)
        groups = [runs for runs in self._run_groups if any(run.name in requested for run in runs)]
        on_tick = functools.partial(_show_progress, executor, progress)
        if self._experiment.robots:
            for runs in groups:
                network = create_network(self._experiment, runs[0].ordering_number)
                show = functools.partial(_show_fleet, executor, progress, progress.completed_count)
                yield from run_fleet(runs, network, executor, show)
            return
        jobs = [run for [run] in groups]
        for index, outcome in executor.run_jobs(jobs, on_tick):
            yield {jobs[index].name: outcome}

    @staticmethod
    def get_section_builder() -> SectionBuilder:
        """Return the function that creates this study's section of the report."""
        from orec_sim.studies.open_ended.section import create_section

        return create_section

    @classmethod
    def get_video_builder(cls) -> VideoRenderer:
        """Return the function that renders the video of a run."""
        from orec_sim.studies.open_ended.video import render_video

        return render_video

    @staticmethod
    def create_terminal_tables(results: Results) -> list[Table]:
        """Return the tables of runs to print."""
        from orec_sim.reporting.analysis.run_tables import create_run_tables

        return create_run_tables(results.get_summary_with_directories())

    @staticmethod
    def load_answers(row: Mapping[str, Any]) -> AnswerCounts:
        """Return the answer counts of the run in a summary row."""
        from orec_sim.results.events import load_history

        return load_history(row).answers

    @staticmethod
    def load_best_answers(summary: pd.DataFrame) -> list[AnswerCounts]:
        """Return the answer counts of the configurations whose mistakes the report shows."""
        from orec_sim.studies.open_ended.section import load_best_answers

        return load_best_answers(summary)


def _show_fleet(
    executor: Executor, progress: ProgressBar, recorded_count: int, finished_count: int
) -> None:
    """Display the progress, with the finished robots whose results are not yet recorded."""
    progress.completed_count = recorded_count + finished_count
    _show_progress(executor, progress)


def _show_progress(executor: Executor, progress: ProgressBar) -> None:
    statistics = executor.get_progress(_MAX_RUNS_IN_PROGRESS_BAR)
    progress.refresh_display(
        "  ".join(f"[{count} categories, gca {gca:.2f}]" for count, gca in statistics)
    )
