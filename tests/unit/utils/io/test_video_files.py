"""Exclusive creation of video files."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from helpers.files import snapshot_directory
from PIL import Image

from orec_sim.utils.io.video_files import VideoFrame, write_video


def test_concurrent_video_write_does_not_overwrite_first():
    has_started = threading.Event()

    def write_second_video():
        has_started.wait()
        write_video([VideoFrame(Image.new("RGB", (4, 4), "blue"), 1)], Path("video.gif"))

    def create_shots():
        has_started.set()
        with suppress(TimeoutError):
            second_write.exception(timeout=0.3)
        yield VideoFrame(Image.new("RGB", (4, 4), "red"), 1)

    with ThreadPoolExecutor() as pool:
        second_write = pool.submit(write_second_video)
        write_video(create_shots(), Path("video.gif"))
    assert "exists" in str(second_write.exception())
    with Image.open("video.gif") as video:
        assert video.convert("RGB").getpixel((0, 0)) == (255, 0, 0)
    assert list(snapshot_directory()) == [Path("video.gif")]
