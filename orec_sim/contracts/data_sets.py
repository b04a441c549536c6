"""What a study and its components need to know of a data set."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

from orec_sim.contracts.views import Cloud, Split, ViewInfo, ViewKey

# metric: views from a sensor. unitless: whole shapes, each at a scale of its own. unstated: read as
# whole shapes because of their file type, though their sizes would be plausible in metres.
Units = Literal["metric", "unitless", "unstated"]


class RecordedDataSet(Protocol):
    """A scene that reads its views from files."""

    @property
    def units(self) -> Units:
        """What the coordinates in its files mean."""

    def read_raw_cloud(self, key: ViewKey) -> Cloud:
        """Read a view with its scale applied, but neither cleaned nor normalised."""


class DataSummary(NamedTuple):
    """Describes the views of a study to a component's `inspect_data`."""

    path: Path | None  # of a recorded data set
    contents: Mapping[str, Sequence[ViewInfo]]
    split: Mapping[str, Split]  # the official split by category; empty if the study uses none
    sample_whole_shapes: Callable[[], list[Cloud]]  # gives none unless the views are whole shapes


class DataFindings(NamedTuple):
    """Holds the result of a component's `inspect_data`."""

    settings: Mapping[str, Any] = {}  # for every instance of the component in the study
    notes: Sequence[str] = ()  # sentences for the terminal and the report
