"""The navigation study: several robots, each over several series of buildings."""

import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from orec_sim.contracts.abilities import LearnsSituations, has
from orec_sim.errors import OrecError
from orec_sim.registry.component import Component
from orec_sim.registry.lookup import resolve_component, resolve_variants
from orec_sim.results.record import Provenance
from orec_sim.results.store import ResultsLayout
from orec_sim.results.tables import Table
from orec_sim.runtime.executor import Executor
from orec_sim.settings.experiment import (
    MACHINE_SETTINGS,
    OUTPUT_SETTINGS,
    Experiment,
    validate_run_count,
)
from orec_sim.studies.navigation.run import TEST_METRICS, NavigationRun, resolve_world
from orec_sim.studies.planning.plan import Plan
from orec_sim.studies.results import Results
from orec_sim.studies.skeleton import RunOutcomes, Study
from orec_sim.utils.names import strip_plug_in_directories
from orec_sim.utils.progress import ProgressBar
from orec_sim.utils.seeds import compute_digest

if TYPE_CHECKING:
    from orec_sim.reporting.section import SectionBuilder
    from orec_sim.reporting.video import VideoRenderer


_MAX_NAME_LENGTH = 80


class NavigationStudy(Study):
    """A study of navigating robots. Its `TEST_METRICS` are means over unseen buildings."""

    name = "navigation"
    scene_role = "worlds"
    setting_names = (
        "procedure",
        "scene",
        "camera",
        "agent",
        "teacher",
        "orderings",
        "seed",
        *OUTPUT_SETTINGS,
        *MACHINE_SETTINGS,
    )
    layout = ResultsLayout(
        ("run", "agent", "ordering", *TEST_METRICS, "interventions", "label", "error"),
        ("episodes", "events"),
        ("label",),
    )
    job_classes = (NavigationRun,)

    def __init__(self, experiment: Experiment) -> None:
        if len(experiment.teacher) > 1:
            raise OrecError(
                f"a navigation study has one operator, but `teacher` has {len(experiment.teacher)}"
            )
        self.plan = Plan(experiment, self.setting_names, has_views=False)
        self._world = resolve_world(experiment).prepare_for_study()
        self._supervisor = resolve_component(
            "supervisors", (*experiment.teacher, "operator")[0]
        ).prepare_for_study()
        self._robots: dict[str, Component] = {}
        specs = experiment.agent or ["learning"]
        variants = (robot for spec in specs for robot in resolve_variants("navigators", spec))
        for robot in dict.fromkeys(variants):
            name = re.sub(r"[^\w.-]+", "_", strip_plug_in_directories(str(robot)))[
                :_MAX_NAME_LENGTH
            ]
            if name in self._robots:
                name = f"{name}-{len(self._robots)}"
            self._robots[name] = robot.prepare_for_study()
        components = (*self._robots.values(), self._supervisor, self._world)
        self.plan = self.plan.replace(job_components=components)
        validate_run_count(len(self._robots) * len(experiment.ordering_indices))
        runs = (
            NavigationRun(
                configuration_name=name,
                robot=robot,
                supervisor=self._supervisor,
                world=self._world,
                seed=experiment.seed,
                ordering_number=number,
            )
            for name, robot in self._robots.items()
            for number in experiment.ordering_indices
        )
        self._runs = {run.name: run for run in runs}

    def get_run_columns(self) -> dict[str, dict[str, Any]]:
        """Return the summary columns that are known in advance, by run name."""
        return {
            name: {
                "agent": str(run.robot),
                "ordering": run.ordering_number,
                "label": run.robot.label or None,
            }
            for name, run in self._runs.items()
        }

    def get_provenance(self) -> Provenance:
        """Return the provenance, with the world as its scene and the robots as configurations."""
        supervisor = self._supervisor.compute_fingerprint()
        robots = {
            name: compute_digest(robot.compute_fingerprint(), supervisor)
            for name, robot in self._robots.items()
        }
        return (
            super()
            .get_provenance()
            ._replace(scene=self._world.compute_fingerprint(), configurations=robots)
        )

    def open_executor(self, run_names: Sequence[str]) -> AbstractContextManager[Executor]:
        """Open an executor for the runs `run_names`."""
        return self.plan.open_executor(len(run_names), is_long_running=True)

    def execute_runs(
        self, run_names: Sequence[str], executor: Executor, progress: ProgressBar
    ) -> Iterator[RunOutcomes]:
        """Execute the runs `run_names`, and yield their outcomes as they finish."""
        # Robots that learn take longest, so they start first, which balances the load at the end.
        runs = [self._runs[name] for name in run_names]
        runs.sort(key=lambda run: not has(run.robot.cls, LearnsSituations))
        for index, outcome in executor.run_jobs(runs, progress.refresh_display):
            yield {runs[index].name: outcome}

    @staticmethod
    def get_section_builder() -> SectionBuilder:
        """Return the function that creates this study's section of the report."""
        from orec_sim.studies.navigation.section import create_section

        return create_section

    @classmethod
    def get_video_builder(cls) -> VideoRenderer:
        """Return the function that renders the video of an episode."""
        from orec_sim.studies.navigation.video import render_video

        return render_video

    @staticmethod
    def create_terminal_tables(results: Results) -> list[Table]:
        """Return the report's tables that have rows, to print."""
        from orec_sim.studies.navigation.section import create_tables, read_episodes

        runs = results.get_summary_with_directories()
        return [table for table in create_tables(runs, read_episodes(runs)) if table.rows]
