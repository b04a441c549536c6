"""An interactive lesson as a kind of study, which gives it a results directory and a report."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from orec_sim.protocol.lesson import Lesson
from orec_sim.results.record import Provenance, Record, find_changed_definitions, read_record
from orec_sim.results.store import ResultsStore
from orec_sim.settings.experiment import TEACH_SETTINGS, Experiment
from orec_sim.studies.open_ended.study import OpenEndedStudy
from orec_sim.studies.skeleton import ReportedStudy
from orec_sim.utils.introspection.file_states import FileState

if TYPE_CHECKING:
    from orec_sim.reporting.section import SectionBuilder

RUN_NAME = "person"


class PersonStudy(ReportedStudy):
    """A study with one run, whose teacher is a person."""

    name = "teach"
    command = "teach"
    setting_names = TEACH_SETTINGS
    layout = OpenEndedStudy.layout
    job_classes = (Lesson,)
    load_answers = staticmethod(OpenEndedStudy.load_answers)
    get_video_builder = staticmethod(OpenEndedStudy.get_video_builder)
    create_terminal_tables = staticmethod(OpenEndedStudy.create_terminal_tables)
    changed_definitions: Sequence[str] = ()  # of plug-ins, since the lesson was last opened

    def __init__(self, experiment: Experiment) -> None:
        super().__init__(experiment)
        self.configuration = self.plan.get_only_configuration("a person teaches one agent")

    @staticmethod
    def get_section_builder() -> SectionBuilder:
        """Return the function that creates the report's section."""
        from orec_sim.teaching.section import create_lesson_section

        return create_lesson_section

    def require_same_views(self, directory: ResultsStore) -> None:
        """Accept added, renamed and removed clouds, since steps identify clouds by content."""

    def _examine_directory(
        self, directory: Path, record: Record
    ) -> tuple[ResultsStore, list[FileState]]:
        results, inputs = super()._examine_directory(directory, record)
        if results.stored_runs:
            stored = read_record(directory)["provenance"].get("definitions", {})
            current = record["provenance"]["definitions"]
            self.changed_definitions = find_changed_definitions(stored, current)
        return results, inputs

    def get_provenance(self) -> Provenance:
        """Return what must be unchanged to resume, which excludes a scene of files."""
        provenance = super().get_provenance()
        return provenance._replace(
            scene="" if self.plan.index.views_may_change else provenance.scene,
            configurations={RUN_NAME: self.configuration.compute_fingerprint()},
        )
