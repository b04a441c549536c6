"""Define the commands that train and run the cascade detector on a user's images."""

import json
import logging
from pathlib import Path

from cyclopts import App

from orec_sim.errors import OrecError

logger = logging.getLogger(__name__)

app = App(
    name="detector",
    help="""Train, correct and run the cascade detector on your own images.

For example:
    orec-sim detector detect frame.png --memory mug.msgpack
""",
)


@app.command
def train(*, positives: Path, negatives: Path, memory: Path, detector: str = "cascade") -> None:
    """Train the first stage.

    For example:
        orec-sim detector train --positives crops --negatives backgrounds --memory mug.msgpack

    Args:
        positives: A directory of images, each cropped to the object.
        negatives: A directory of images without the object.
        memory: The file to write.
        detector: Its settings, as in cascade:kernel=linear,vectors=pca. Default: cascade.
    """
    from orec_sim.checkpoints.saved_detector import SavedDetector
    from orec_sim.utils.io.files import lock_for_writing

    with lock_for_writing(memory):
        if memory.exists():
            raise OrecError(f"{memory} exists. Choose another --memory.")
        SavedDetector.train_from_directories(detector, positives, negatives).save(memory)
    logger.info(f"Saved {memory}, with 1 stage")


@app.command
def correct(wrong: Path, /, *, memory: Path, camera: Path | None = None) -> None:
    """Add a stage that rejects the detections that you flag.

    For example:
        orec-sim detector correct wrong.jsonl --memory mug.msgpack

    Args:
        wrong: A file with those lines of `detect` that are wrong.
        memory: The detector file to add the stage to.
        camera: A camera file. With it, each image's *_depth.png is used too. Default: none.
    """
    from orec_sim.checkpoints.saved_detector import SavedDetector
    from orec_sim.clouds.io.frame_files import read_flagged_boxes
    from orec_sim.utils.io.files import lock_for_writing

    with lock_for_writing(memory):
        detector = SavedDetector.load(memory)
        detector.cascade.add_stage(read_flagged_boxes(wrong, camera))
        detector.save(memory)
    logger.info(f"Saved {memory}, with {len(detector.cascade.stages)} stages")


@app.command
def detect(
    *files: Path, memory: Path, camera: Path | None = None, draw: Path | None = None
) -> None:
    """Print a JSON line per detection: file, box (left, top, right, bottom), score.

    For example:
        orec-sim detector detect frame.png --memory mug.msgpack --draw boxes

    Args:
        files: Colour images.
        memory: A detector file that `train` or a cascade study saved.
        camera: A camera file. With it, each image's *_depth.png is used too. Default: none.
        draw: A directory in which to save the frames with their boxes. Default: none.
    """
    from orec_sim.checkpoints.saved_detector import SavedDetector
    from orec_sim.cli.drawings import exclude_drawings, open_drawings
    from orec_sim.clouds.geometry.boxes import draw_boxes
    from orec_sim.clouds.io.frame_files import read_frame

    if not files:
        raise OrecError("name at least one image")
    cascade = SavedDetector.load(memory).cascade
    with open_drawings(draw) as drawings:
        for file_number, file in enumerate(exclude_drawings(files), 1):
            frame = read_frame(file, camera)
            boxes, scores, _ = cascade.detect(frame)
            for box, score in zip(boxes.round().astype(int).tolist(), scores.tolist(), strict=True):
                print(json.dumps({"file": str(file), "box": box, "score": round(score, 3)}))
            if drawings:
                drawings.save(draw_boxes(frame.color, boxes), f"{file_number}-{file.stem}-boxes")
