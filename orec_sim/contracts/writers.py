"""The interface through which `render` writes a data set."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from orec_sim.contracts.abilities import AnnotatesFrames
from orec_sim.contracts.annotations import AnnotatedFrame
from orec_sim.contracts.views import ViewInfo, ViewKey


class DataSetWriter(Protocol):
    """Writes the files of a data set, from views that workers have encoded."""

    def add(self, key: ViewKey, encoded: Any, /) -> Any:
        """Write the files of a view, and return a record for `restore` that `pack` accepts."""

    def restore(self, key: ViewKey, record: Any, /) -> None:
        """Register a view whose files an interrupted render wrote, from the record of `add`."""

    def finish(self) -> list[str]:
        """Write the files that describe the whole data set, and return notes for the user."""


class FrameWriter(DataSetWriter, Protocol):
    """Writes whole frames. Its class is registered in the entry-point group `orec_sim.writers`."""

    def __init__(
        self,
        output_directory: Path,
        views: Mapping[str, Sequence[ViewInfo]],
        scene: AnnotatesFrames,
    ) -> None:
        """Prepare to write the frames of `views`, by category, and the meshes of `scene`."""

    @staticmethod
    def encode_frame(frame: AnnotatedFrame, /) -> Any:
        """Convert a frame to what `add` takes. This runs on a worker, and must be deterministic."""
