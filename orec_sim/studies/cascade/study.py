"""The cascade study: one detector trained several times, each time from a different seed."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from orec_sim.contracts.abilities import TakesFrames, has
from orec_sim.errors import OrecError
from orec_sim.registry.lookup import resolve_component
from orec_sim.results.record import Provenance
from orec_sim.results.store import ResultsLayout, ResultsStore
from orec_sim.results.tables import Table
from orec_sim.runtime.executor import Executor
from orec_sim.settings.experiment import (
    MACHINE_SETTINGS,
    OUTPUT_SETTINGS,
    SIMULATION_SETTINGS,
    Experiment,
)
from orec_sim.studies.cascade.run import STAGE_COLUMNS, DetectorRun
from orec_sim.studies.results import Results
from orec_sim.studies.skeleton import RunOutcomes, Study
from orec_sim.utils.io.csv_files import format_table
from orec_sim.utils.names import match_name
from orec_sim.utils.progress import ProgressBar
from orec_sim.utils.seeds import compute_digest

if TYPE_CHECKING:
    import pandas as pd

    from orec_sim.reporting.section import SectionBuilder

_FRAMES_PER_CATEGORY = 100_000  # so many that runs do not share frames


class CascadeStudy(Study):
    """A study of a cascade detector. The summary has each run's last stage; stages.csv has all."""

    name = "cascade"
    setting_names = (
        "procedure",
        *SIMULATION_SETTINGS,
        "agent",
        "teacher",
        "orderings",
        "seed",
        *OUTPUT_SETTINGS,
        *MACHINE_SETTINGS,
    )
    layout = ResultsLayout(
        ("run", "agent", "ordering", *STAGE_COLUMNS[1:], "error"), ("stages", "events")
    )
    job_classes = (DetectorRun,)

    def __init__(self, experiment: Experiment) -> None:
        if resolve_component("scenes", experiment.scene or "tabletop").accepts_setting("views"):
            experiment = experiment.but(views=_FRAMES_PER_CATEGORY)
        super().__init__(experiment)
        if len(experiment.agent) > 1 or len(experiment.teacher) > 1:
            raise OrecError(
                "a cascade study has one detector and one operator, but got "
                f"{len(experiment.agent)} for `agent` and {len(experiment.teacher)} for `teacher`"
            )
        categories = self.plan.index.contents
        if not has(self.plan.scene.scene, TakesFrames) or len(categories) < 2:
            raise OrecError(
                "a cascade study needs `scene` clutter, with two categories or more, "
                f"but got {self.plan.index.name} with {len(categories)}"
            )
        detector = resolve_component("detectors", (*experiment.agent, "cascade")[0])
        operator = resolve_component("operators", (*experiment.teacher, "operator")[0])
        if operator.accepts_setting("target"):
            target = match_name(operator.get_settings()["target"], categories, "target")
            operator = operator.with_options({"target": target})
        self._components = detector.prepare_for_study(), operator.prepare_for_study()
        self.plan = self.plan.replace(job_components=self._components)
        runs = (
            DetectorRun(*self._components, seed=self.plan.seed, ordering_number=number)
            for number in experiment.ordering_indices
        )
        self._runs = {run.name: run for run in runs}

    def get_run_columns(self) -> dict[str, dict[str, Any]]:
        """Return the summary columns that are known in advance, by run name."""
        return {
            name: {"agent": str(run.detector), "ordering": run.ordering_number}
            for name, run in self._runs.items()
        }

    def get_provenance(self) -> Provenance:
        """Return the provenance, with the detector and the operator as its one configuration."""
        fingerprint = compute_digest(
            *(component.compute_fingerprint() for component in self._components)
        )
        return super().get_provenance()._replace(configurations={"cascade": fingerprint})

    def open_executor(self, run_names: Sequence[str]) -> AbstractContextManager[Executor]:
        """Open an executor for the runs `run_names`."""
        return self.plan.open_executor(len(run_names), is_long_running=True)

    def execute_runs(
        self, run_names: Sequence[str], executor: Executor, progress: ProgressBar
    ) -> Iterator[RunOutcomes]:
        """Execute the runs `run_names`, and yield their outcomes as they finish."""
        for index, outcome in executor.run_jobs(
            [self._runs[name] for name in run_names], progress.refresh_display
        ):
            yield {run_names[index]: outcome}

    def finalize_summary(self, summary: pd.DataFrame, store: ResultsStore) -> pd.DataFrame:
        """Write the stages of all runs to stages.csv, and return `summary` unchanged."""
        import pandas as pd

        from orec_sim.studies.cascade.section import read_stages

        if stages := read_stages(summary.assign(folder=store.path)):
            store.write_file("stages.csv", format_table(pd.concat(stages)))
        return summary

    @staticmethod
    def get_section_builder() -> SectionBuilder:
        """Return the function that creates this study's section of the report."""
        from orec_sim.studies.cascade.section import create_section

        return create_section

    @staticmethod
    def create_terminal_tables(results: Results) -> list[Table]:
        """Return the table of stages to print, if any run finished."""
        from orec_sim.reporting.analysis.operator_runs import group_by_configuration
        from orec_sim.reporting.plots.stages import create_stages_table
        from orec_sim.studies.cascade.section import read_stages_by_configuration

        runs = group_by_configuration(results.get_summary_with_directories(), "operators")
        stages = read_stages_by_configuration(runs)
        return [create_stages_table(stages)] if stages else []
