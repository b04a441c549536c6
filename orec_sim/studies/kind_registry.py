"""The kinds of study, and the lookup of the kind that wrote a results directory.

Code that reads stored results depends on this module, and not on the code that runs a study.
"""

import functools
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from orec_sim.errors import OrecError
from orec_sim.metrics.accumulators import AnswerCounts
from orec_sim.registry.lookup import Role, list_entry_points
from orec_sim.results.store import ResultsLayout
from orec_sim.settings.experiment import Experiment
from orec_sim.studies.monitoring.monitor import Monitor

if TYPE_CHECKING:
    from orec_sim.reporting.section import SectionBuilder
    from orec_sim.reporting.video import VideoRenderer
    from orec_sim.results.tables import Table


class StudyKind(ABC):
    """A kind of study, which is registered in the entry-point group `orec_sim.studies`.

    Attributes:
        name: The name that experiment.yaml records.
        command: The command that starts the study.
        setting_names: The settings that the study accepts. Any other is an error.
        scene_role: The entry-point group in which the setting `scene` is looked up.
        inner_sweep_names: The sweepable settings whose several values one study takes by itself.
    """

    name: ClassVar[str]
    command: ClassVar[str] = "run"
    setting_names: ClassVar[Sequence[str]]
    scene_role: ClassVar[Role] = "scenes"
    inner_sweep_names: ClassVar[Sequence[str]] = ()

    @abstractmethod
    def __init__(self, experiment: Experiment) -> None: ...

    @functools.cached_property
    def monitor(self) -> Monitor:
        """What follows the study's runs. Whoever starts the study may replace it."""
        return Monitor()


class StoredKind(StudyKind):
    """A kind of study with a results directory, which it can read without being instantiated.

    Attributes:
        layout: The columns of summary.csv, and the tables of each run.
        can_repeat: Whether a run can be repeated, for example to replace a lost file.
    """

    layout: ResultsLayout
    can_repeat: ClassVar[bool] = False

    @staticmethod
    @abstractmethod
    def get_section_builder() -> SectionBuilder:
        """Return the function that builds this kind's section of the report."""

    @staticmethod
    @abstractmethod
    def create_terminal_tables(results: Any) -> list[Table]:
        """Create the tables that the command line prints for `results`, a `Results`."""

    @classmethod
    def get_video_builder(cls) -> VideoRenderer:
        """Return the function that builds the video of one run, for `replay`."""
        raise OrecError(f"a {cls.name} study has no runs that can be replayed")

    @staticmethod
    def load_answers(row: Mapping[str, Any]) -> AnswerCounts:
        """Load the answers, by category, of the run in one `row` of the summary."""
        raise OrecError("this kind of study has no answers about categories")


def find_stored_kind(name: str) -> type[StoredKind]:
    """Return the kind of study that experiment.yaml records as `name`.

    Raises:
        OrecError: No installed kind has that name.
    """
    for entry_point in list_entry_points("studies").values():
        kind = entry_point.load()
        if kind.name == name and issubclass(kind, StoredKind):
            return kind
    raise OrecError(f"no kind of study called {name!r} is installed")
