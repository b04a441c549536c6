"""Frames before and after the operator's corrections, side by side."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from PIL import Image, ImageDraw

from orec_sim.clouds.geometry.boxes import CORRECT_BOX_COLOR, WRONG_BOX_COLOR
from orec_sim.contracts import Array
from orec_sim.contracts.detection import Detector, Frame, Operator
from orec_sim.utils.fonts import draw_text
from orec_sim.utils.io.image_bytes import encode_image

IMAGES_PER_RUN = 2
_HEADER_HEIGHT = 50  # pixels
_GAP = 8  # pixels


class _Detections(NamedTuple):
    boxes: Array
    is_correct: Array

    @property
    def false_alarm_count(self) -> int:
        return int((~self.is_correct).sum())


class _Example(NamedTuple):
    source: str
    frame: Frame
    before: _Detections
    after: _Detections

    @property
    def removed_count(self) -> int:
        return self.before.false_alarm_count - self.after.false_alarm_count

    @property
    def priority(self) -> tuple[bool, bool, bool, int]:
        keeps_targets = self.after.is_correct.sum() >= max(self.before.is_correct.sum(), 1)
        is_clean = not self.after.false_alarm_count
        return self.removed_count > 0, bool(keeps_targets), is_clean, self.removed_count


def draw_corrections(
    detector: Detector, operator: Operator, frames: Mapping[str, Sequence[tuple[Frame, Array]]]
) -> list[bytes]:
    """Draw the frames in which the later stages most clearly remove false alarms.

    Args:
        detector: The finished cascade.
        operator: Judges the boxes.
        frames: Frames with their true boxes, by a description of their source. A later source is
            searched only if no frame of the earlier ones loses a false alarm.

    Returns:
        Up to two PNG files, the clearest first.
    """
    examples = []
    for source, pairs in frames.items():
        for frame, true_boxes in pairs:
            stage_boxes = (detector.detect(frame, stages).boxes for stages in (1, None))
            before, after = (
                _Detections(boxes=boxes, is_correct=operator.judge(boxes, true_boxes))
                for boxes in stage_boxes
            )
            examples.append(_Example(source=source, frame=frame, before=before, after=after))
        if any(example.removed_count > 0 for example in examples):
            examples = [example for example in examples if example.removed_count > 0]
            break
    examples.sort(key=lambda example: example.priority, reverse=True)
    return [_draw_example(example) for example in examples[:IMAGES_PER_RUN]]


def _draw_example(example: _Example) -> bytes:
    height, width = example.frame.color.shape[:2]
    image = Image.new("RGB", (2 * width + _GAP, height + _HEADER_HEIGHT), "white")
    legend = f"{example.source}. Blue: a target. Orange: a false alarm."
    draw_text(image, (4, 4), legend, color="#444444", size=15)
    panels = {"The first stage alone": example.before, "All stages": example.after}
    for index, (title, detections) in enumerate(panels.items()):
        panel = Image.fromarray(example.frame.color)
        for box, is_correct in zip(detections.boxes.tolist(), detections.is_correct, strict=True):
            ImageDraw.Draw(panel).rectangle(
                box, outline=CORRECT_BOX_COLOR if is_correct else WRONG_BOX_COLOR, width=3
            )
        left = index * (width + _GAP)
        image.paste(panel, (left, _HEADER_HEIGHT))
        count = detections.false_alarm_count
        caption = f"{title}: {count} false alarm{'' if count == 1 else 's'}"
        draw_text(image, (left + 4, 26), caption, color="black", size=16, bold=True)
    return encode_image(image)
