"""A video of a simulation, in simulated time."""

import io
from collections.abc import Callable
from pathlib import Path

from PIL import Image

from orec_sim.contracts import Array
from orec_sim.errors import OrecError
from orec_sim.utils.fonts import draw_text
from orec_sim.utils.io.video_files import VideoFrame, write_video

_FRAME_RATE = 20  # Hz
_MAX_SECONDS = 600
_CAPTION_HEIGHT = 32  # pixels


class VideoRecorder:
    """The video that `Simulator.record_video` is recording.

    Attributes:
        caption: The text under the image. Assign to it at any time.
    """

    def __init__(self, render_image: Callable[[], Array]) -> None:
        self.caption = ""
        self._render_image = render_image
        self._seconds = 0.0
        self._jpeg_frames: list[bytes] = []

    def advance(self, seconds: float) -> None:
        """Add the frames that are due after `seconds` more of simulated time.

        Raises:
            OrecError: If the video would be longer than 600 s.
        """
        self._seconds += seconds
        if self._seconds > _MAX_SECONDS:
            raise OrecError(f"a video may last {_MAX_SECONDS} simulated seconds at most")
        missing_count = int(self._seconds * _FRAME_RATE + 1e-6) + 1 - len(self._jpeg_frames)
        if missing_count <= 0:
            return
        image = Image.fromarray(self._render_image())
        image = image.crop((0, 0, image.width + image.width % 2, image.height + image.height % 2))
        if self.caption:
            top = image.height - _CAPTION_HEIGHT
            image.paste("white", (0, top, image.width, image.height))
            draw_text(image, (10, top + 6), str(self.caption), color="black", size=17)
        buffer = io.BytesIO()
        image.save(buffer, "jpeg", quality=95)
        self._jpeg_frames += [buffer.getvalue()] * missing_count

    def write(self, file: Path) -> None:
        """Write the frames so far as MP4 or GIF."""
        frames = (
            VideoFrame(image=Image.open(io.BytesIO(jpeg)), seconds=1 / _FRAME_RATE)
            for jpeg in self._jpeg_frames
        )
        write_video(frames, file, _FRAME_RATE)
