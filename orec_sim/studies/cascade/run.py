"""One detector's lesson: a few examples, then a stage for each round of flagged false alarms."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from typing import Any, NamedTuple

import numpy as np

from orec_sim.checkpoints.memory_format import pack_memory
from orec_sim.contracts import Array, ViewKey
from orec_sim.contracts.detection import Detector, Frame, Operator
from orec_sim.protocol.lesson import Event
from orec_sim.registry.component import Component
from orec_sim.studies.cascade.images import draw_corrections
from orec_sim.studies.skeleton import RunResult
from orec_sim.utils.io.csv_files import format_rows
from orec_sim.utils.seeds import create_rng, derive_seed
from orec_sim.workers.job_runner import JobRunner


class DetectorMetrics(NamedTuple):
    """The performance of a detector on test frames. The field names are CSV columns."""

    recall: float
    false_positives_per_frame: float
    windows: float  # per frame, that reached the last stage
    seconds: float  # per frame


STAGE_COLUMNS = ("run", "stage", *DetectorMetrics._fields)
_UNSEEN_COLUMNS = ("unseen_recall", "unseen_false_positives_per_frame")
# The lesson ends after this many consecutive rounds without a false alarm. One may be chance.
_MAX_CLEAN_ROUNDS = 4
_MAX_SCANNED_VIEWS = 2000  # to list the target's physical objects
_LabelledFrame = tuple[Frame, Array]  # with its true boxes
_NamedFrames = Iterator[tuple[str, Frame, Array]]  # each with its name and its true boxes


@dataclass(frozen=True)
class DetectorRun:
    """The job of training one detector with an operator, and testing each of its stages."""

    detector: Component
    operator: Component
    seed: int
    ordering_number: int

    @property
    def name(self) -> str:
        """The name of the run in the summary and in file names."""
        return f"cascade_{self.ordering_number:02}"

    @property
    def run_names(self) -> list[str]:
        """The runs whose log this job writes."""
        return [self.name]

    def execute(self, runner: JobRunner) -> RunResult:
        """Train and test the detector. The summary row has the metrics of the whole cascade."""
        seed = derive_seed(self.seed, self.ordering_number)
        operator = self.operator.build()
        frames = self._generate_frames(runner, operator.target, is_held_out=False)
        held_out_frames = self._generate_frames(runner, operator.target, is_held_out=True)
        with self.detector.open_instance(seed) as detector:
            events, training_frames = _train_detector(detector, operator, frames, runner, seed)
            tests = [next(frames)[1:] for _ in range(operator.test_frames)]
            held_out_tests = [test[1:] for test in islice(held_out_frames, operator.test_frames)]
            rows = []
            for stage_count in range(1, len(detector.stages) + 1):
                metrics = evaluate_detector(detector, operator, tests, stage_count)
                row: list[Any] = [self.name, stage_count, *metrics]
                if held_out_tests:
                    unseen = evaluate_detector(detector, operator, held_out_tests, stage_count)
                    row += [unseen.recall, unseen.false_positives_per_frame]
                rows.append(row)
            columns = (*STAGE_COLUMNS, *_UNSEEN_COLUMNS) if held_out_tests else STAGE_COLUMNS
            files: dict[str, str | bytes] = {
                f"events/{self.name}.csv": format_rows([Event._fields, *events]),
                f"stages/{self.name}.csv": format_rows([columns, *rows]),
                f"memories/{self.name}.msgpack": pack_memory(detector, self.detector, [], seed),
            }
            sources = {
                "A test frame": tests + held_out_tests,
                "A frame of the lesson": training_frames,
            }
            for index, image in enumerate(draw_corrections(detector, operator, sources)):
                files[f"frames/{self.name}_{index}.png"] = image
        return RunResult(measures=dict(zip(STAGE_COLUMNS, rows[-1], strict=False)), files=files)

    def _generate_frames(self, runner: JobRunner, target: str, is_held_out: bool) -> _NamedFrames:
        """Yield frames of `target` in this run's order. Half of its objects are held out."""
        views = runner.index.contents[target]
        instances = list(dict.fromkeys(view.instance for view in islice(views, _MAX_SCANNED_VIEWS)))
        held_out = set(instances[(len(instances) + 1) // 2 :])
        if is_held_out and not held_out:
            return
        rng = create_rng(self.seed, self.ordering_number, "frames")
        for number in cycle(rng.permutation(len(views))):
            if (views[number].instance in held_out) == is_held_out:
                yield (
                    f"{target}/{number}",
                    *runner.scene.take_snapshot(ViewKey(target, int(number))),
                )


def _train_detector(
    detector: Detector, operator: Operator, frames: _NamedFrames, runner: JobRunner, seed: int
) -> tuple[list[Event], list[_LabelledFrame]]:
    """Train `detector`, and return the events and the frames that the operator reviewed."""
    reviewed = [next(frames) for _ in range(operator.positives)]
    categories = [category for category in runner.index.contents if category != operator.target]
    keys = [ViewKey(str(create_rng(seed, i).choice(categories)), i) for i in range(operator.frames)]
    backgrounds = [runner.scene.take_snapshot(key, operator.target)[0].color for key in keys]
    detector.train([(frame, true_boxes[0]) for _, frame, true_boxes in reviewed], backgrounds)
    actions = [("teach", name, operator.target) for name, _, _ in reviewed]

    clean_rounds = 0
    while len(detector.stages) < operator.stages and clean_rounds < _MAX_CLEAN_ROUNDS:
        reviewed += [next(frames) for _ in range(operator.frames)]
        flagged = [
            (name, frame, box)
            for name, frame, true_boxes in reviewed
            for box in operator.flag(detector.detect(frame).boxes, true_boxes)
        ]
        clean_rounds = 0 if flagged else clean_rounds + 1
        if flagged:
            detector.add_stage([(frame, box) for _, frame, box in flagged])
        actions += [("correct", name, "background") for name, _, _ in flagged]
    events = [
        Event(step=step, action=action, view=name, category=category, given=category, known=1)
        for step, (action, name, category) in enumerate(actions, 1)
    ]
    return events, [(frame, true_boxes) for _, frame, true_boxes in reviewed]


def evaluate_detector(
    detector: Detector, operator: Operator, tests: Sequence[_LabelledFrame], stage_count: int | None
) -> DetectorMetrics:
    """Evaluate a detector, and round its metrics to four decimals.

    Args:
        detector: The trained cascade.
        operator: Judges the detected boxes.
        tests: The test frames, each with its true boxes.
        stage_count: The number of stages to apply, or None for all.
    """
    start_time = time.perf_counter()
    detections = [detector.detect(frame, stage_count) for frame, _ in tests]
    seconds = time.perf_counter() - start_time
    is_correct = np.concatenate(
        [
            operator.judge(detection.boxes, true_boxes)
            for detection, (_, true_boxes) in zip(detections, tests, strict=True)
        ]
    )
    metrics = DetectorMetrics(
        recall=is_correct.sum() / sum(len(true_boxes) for _, true_boxes in tests),
        false_positives_per_frame=(~is_correct).sum() / len(tests),
        windows=sum(detection.windows[-1] for detection in detections) / len(tests),
        seconds=seconds / len(tests),
    )
    return DetectorMetrics._make(round(float(value), 4) for value in metrics)
