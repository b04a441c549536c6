"""The job that renders whole frames for a `FrameWriter`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from orec_sim.contracts import ViewKey
from orec_sim.contracts.writers import FrameWriter
from orec_sim.errors import BadView
from orec_sim.workers.job_runner import JobRunner


@dataclass(frozen=True)
class RenderFrames:
    """The job that renders the frames of some views, and encodes them for `writer_class`."""

    keys: Sequence[ViewKey]
    writer_class: type[FrameWriter]

    def execute(self, runner: JobRunner) -> list[Any]:
        """Return the encoded frame of each key, or the `BadView` that prevents it."""
        frames = map(runner.scene.render_annotated_frame, self.keys)
        encode_frame = self.writer_class.encode_frame
        return [frame if isinstance(frame, BadView) else encode_frame(frame) for frame in frames]
