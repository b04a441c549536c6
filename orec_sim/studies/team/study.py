"""The team study: every configuration and team size, over every ordering."""

from typing import TYPE_CHECKING

from orec_sim.results.record import Provenance
from orec_sim.results.store import ResultsLayout
from orec_sim.settings.experiment import Experiment, validate_run_count
from orec_sim.studies.open_ended.fleet.assembly import add_edge_list
from orec_sim.studies.open_ended.study import OpenEndedStudy
from orec_sim.studies.results import Results
from orec_sim.studies.team.ballots import BALLOT_MEASURES
from orec_sim.studies.team.run import TeamConfiguration, TeamRun
from orec_sim.studies.team.settings import TEAM_SETTINGS, TeamSettings

if TYPE_CHECKING:
    import pandas as pd

    from orec_sim.metrics.accumulators import AnswerCounts
    from orec_sim.reporting.section import SectionBuilder
    from orec_sim.reporting.video import VideoRenderer
    from orec_sim.results.tables import Table

_RECORDED_DATA_SETTINGS = ("data", "labels", "raw", "test_data", "test_scale", "category_map")
_UNUSED_SETTINGS = (*_RECORDED_DATA_SETTINGS, "sharing", "baseline")
_LESSON_LAYOUT = OpenEndedStudy.layout


class TeamStudy(OpenEndedStudy):
    """A study of robots that stand in one scene, and answer the teacher together.

    Teams of all sizes meet the same arrangements in the same order, and robot 0 has the same views
    in each.
    """

    name = "team"
    setting_names = (
        *(name for name in OpenEndedStudy.setting_names if name not in _UNUSED_SETTINGS),
        "deadline",
    )
    inner_sweep_names = ("robots",)
    layout = ResultsLayout(
        columns=(*_LESSON_LAYOUT.columns, "robots", "bytes_sent", *BALLOT_MEASURES),
        run_table_directories=(*_LESSON_LAYOUT.run_table_directories, "votes", "messages"),
        optional_columns=_LESSON_LAYOUT.optional_columns,
    )
    job_classes = (TeamRun,)

    def __init__(self, experiment: Experiment) -> None:
        self._settings = settings = TeamSettings.from_experiment(experiment)
        super().__init__(settings.create_lesson_experiment())
        validate_run_count(len(self._run_groups) * len(settings.sizes))
        configurations = {
            (configuration, size): TeamConfiguration(
                agent=configuration.agent,
                features=configuration.features,
                kinds=configuration.kinds,
                teacher=configuration.teacher,
                robot_count=size,
            )
            for configuration in self.plan.configurations
            for size in settings.sizes
        }
        networks = {
            (size, number): settings.create_network(size, number)
            for size in settings.sizes
            for number in experiment.ordering_indices
        }
        self._run_groups = [
            [
                TeamRun(
                    configuration=configurations[run.configuration, size],
                    ordering_number=run.ordering_number,
                    sampling=run.sampling,
                    timeout=run.timeout,
                    network=networks[size, run.ordering_number],
                    deadline=experiment.deadline,
                    scene_robot_count=settings.sizes[-1],
                )
            ]
            for size in settings.sizes
            for [run] in self._run_groups
        ]
        record = settings.experiment.to_record(("scene", *TEAM_SETTINGS))
        self.plan = self.plan.replace(
            configurations=tuple(configurations.values()),
            settings={**self.plan.settings, **record},
        )

    def get_provenance(self) -> Provenance:
        """Return the provenance, in which an edge list counts as a part of each configuration."""
        experiment, sizes = self._settings
        return add_edge_list(super().get_provenance(), experiment.but(robots=sizes[-1]))

    @staticmethod
    def get_section_builder() -> SectionBuilder:
        """Return the function that creates this study's section of the report."""
        from orec_sim.studies.team.section import create_section

        return create_section

    @classmethod
    def get_video_builder(cls) -> VideoRenderer:
        """Return the function that renders the video of a run."""
        from orec_sim.studies.team.video import render_video

        return render_video

    @staticmethod
    def create_terminal_tables(results: Results) -> list[Table]:
        """Return the table of teams to print."""
        from orec_sim.studies.stored_results import load_stored_runs
        from orec_sim.studies.team.section import create_teams_table, group_teams

        return [create_teams_table(group_teams(load_stored_runs([results.folder])))]

    @staticmethod
    def load_best_answers(summary: pd.DataFrame) -> list[AnswerCounts]:
        """Return the answer counts of the teams whose mistakes the report shows."""
        from orec_sim.studies.team.section import load_best_answers

        return load_best_answers(summary)
