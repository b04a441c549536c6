"""Write a video as MP4 or GIF, without a display."""

import functools
import io
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from orec_sim.errors import OrecError
from orec_sim.utils.io.files import lock_for_writing, write_atomically

FRAMES_PER_SECOND = 10


class VideoFrame(NamedTuple):
    """One still image of a video.

    Attributes:
        image: The image. All images of a video have the same size, with even width and height.
        seconds: How long it is shown.
    """

    image: Image.Image
    seconds: float


def write_video(
    frames: Iterable[VideoFrame], file: Path, frame_rate: int = FRAMES_PER_SECOND
) -> None:
    """Encode `frames` in the format that the suffix of `file` names. MP4 has `frame_rate` in Hz.

    Raises:
        OrecError: The suffix is neither .mp4 nor .gif, or `file` exists.
    """
    validate_video_path(file)
    is_gif = file.suffix.lower() == ".gif"
    encode = _encode_gif if is_gif else functools.partial(_encode_mp4, frame_rate=frame_rate)
    # A concurrent command with the same output finds that it exists, once it gets the lock.
    with lock_for_writing(file):
        validate_video_path(file)
        buffer = io.BytesIO()
        encode(iter(frames), buffer)
        validate_video_path(file)  # another program may have written it meanwhile
        write_atomically(file, buffer.getvalue())


def validate_video_path(file: Path) -> None:
    """Raise `OrecError` if the suffix of `file` is neither .mp4 nor .gif, or if it exists."""
    if file.suffix.lower() not in (".mp4", ".gif"):
        raise OrecError(f"{file}: a video's name ends in .mp4 or .gif, got {file.suffix!r}")
    if file.exists():
        raise OrecError(f"{file} exists. Choose another `out`.")


def _encode_mp4(frames: Iterator[VideoFrame], buffer: io.BytesIO, frame_rate: int) -> None:
    import av

    first_frame = next(frames)
    with av.open(buffer, "w", "mp4") as container:
        # Browsers and presentation programs can play H.264 in this pixel format.
        stream = container.add_stream("libx264", frame_rate, {"preset": "veryfast"})
        codec = stream.codec_context
        codec.width, codec.height = first_frame.image.size
        codec.pix_fmt = "yuv420p"
        timestamps = itertools.count()
        for image, seconds in itertools.chain([first_frame], frames):
            yuv_frame = av.VideoFrame.from_image(image).reformat(format="yuv420p")
            for _ in range(max(round(seconds * frame_rate), 1)):
                yuv_frame.pts = next(timestamps)
                container.mux(stream.encode(yuv_frame))
        container.mux(stream.encode())


def _encode_gif(frames: Iterator[VideoFrame], buffer: io.BytesIO) -> None:
    images = []
    durations_ms = []
    for image, seconds in frames:
        images.append(image.quantize(255, Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE))
        durations_ms.append(round(1000 * seconds))
    images[0].save(
        buffer, "gif", save_all=True, append_images=images[1:], duration=durations_ms, loop=0
    )
