"""An SVM cascade, in which each stage learns to reject the false positives of earlier stages."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from annotated_types import Gt, Interval

from orec_sim.clouds.geometry.boxes import compute_iou
from orec_sim.contracts import Array
from orec_sim.contracts.detection import Detections, Example, Frame
from orec_sim.errors import OrecError
from orec_sim.utils.seeds import create_rng

from ..embedding import compute_squared_distances
from .color_windows import ColorWindows, estimate_metric_size
from .depth_windows import DepthWindows, apply_box_offsets, compute_feature_weights

_SAME_OBJECT_IOU = 0.25  # two boxes with at least this overlap cover the same object
_MAX_BACKGROUND_WINDOWS = 2500  # from the frames of the positive examples


class _TrainingConfig(NamedTuple):
    positive_windows: int
    max_negative_windows: int  # per stage, from false positives
    windows_per_false_positive: int
    pca_components: int
    leniency: float


_COLOR_CONFIG = _TrainingConfig(
    positive_windows=300,
    max_negative_windows=900,
    windows_per_false_positive=12,
    pca_components=64,
    leniency=0.7,
)
_DEPTH_CONFIG = _TrainingConfig(
    positive_windows=600,
    max_negative_windows=2000,
    windows_per_false_positive=40,
    pca_components=96,
    leniency=0.2,
)


class Stage(NamedTuple):
    """One fitted SVM. Saved detectors store the fields in this order."""

    support_vectors: Array  # (n, d)
    weights: Array  # (n,) signed dual coefficients
    bias: float
    gamma: float

    @property
    def hard_negatives(self) -> Array:
        """The negative support vectors, which are the only negatives needed for refitting."""
        return self.support_vectors[self.weights < 0]


@dataclass
class Cascade:
    """A sliding window over the colour and the depth image, judged by one SVM after another."""

    vectors: Literal["auto", "depth", "hog", "pca"] = "auto"  # depth, if the examples have it
    kernel: Literal["rbf", "linear", "poly"] = "rbf"
    c: Annotated[float, Gt(0)] = 10.0
    leniency: Annotated[float, Interval(ge=0, le=1)] | None = None  # margin fraction that passes
    smallest: Annotated[int, Interval(ge=12)] = 36  # minimum object size for hog and pca, in pixels
    regions: bool = True  # with depth, search only obstacle regions, at the scales that it allows
    seed: int = 0

    def __post_init__(self) -> None:
        self.stages: list[Stage] = []
        self._metric_sizes: list[float] = []  # of the positive examples, in metres
        self._projection: list[Array] = []  # the PCA mean and axes, or empty
        self._box_regressor: Array | None = None  # maps a window's vector to its box offsets

    def train(self, positives: Sequence[Example], backgrounds: Sequence[Array] = ()) -> None:
        """Train the first stage.

        Args:
            positives: Frames, each with one box. With depth, the rest of these frames supplies the
                negatives, so every instance in them needs a box.
            backgrounds: (height, width, 3) uint8 images without the object, for `hog` and `pca`.

        Raises:
            OrecError: `positives` is empty or, with depth, its frames contain no background.
        """
        if not positives:
            raise OrecError("there are no examples to learn from: `positives` is empty")
        rng = create_rng(self.seed, 0)
        has_depth = all(frame.depth is not None for frame, _ in positives)
        self._windows: ColorWindows | DepthWindows
        if self.vectors == "depth" or (self.vectors == "auto" and has_depth):
            self._windows = DepthWindows.from_examples(positives)
            negatives = self._sample_background_windows(positives, rng)
        else:
            boxes = np.array([box for _, box in positives])
            self._windows = ColorWindows.from_boxes(
                boxes, "pca" if self.vectors == "pca" else "hog"
            )
            sizes = (estimate_metric_size(frame, box) for frame, box in positives)
            self._metric_sizes = [size for size in sizes if size]
            negatives = self._windows.sample_backgrounds(backgrounds, rng)
        count = self._config.positive_windows // len(positives)
        self._box_offsets, vectors = self._augment_examples(positives, count, rng)
        if self.vectors == "pca" or self._uses_depth:
            weights = np.ones(vectors.shape[1], np.float32)
            if self._uses_depth:
                weights = compute_feature_weights(vectors)
            samples = np.vstack([vectors, vectors, negatives])
            self._projection = _fit_weighted_pca(samples, weights, self._config.pca_components)
        self._positives = self._project_vectors(vectors)
        self._fit_box_regressor()
        self.stages = [self._fit_stage(self._project_vectors(negatives))]

    def add_stage(self, mistakes: Sequence[Example]) -> None:
        """Append a stage that rejects the false positives `mistakes`. Earlier stages are unchanged.

        Raises:
            OrecError: `mistakes` is empty.
        """
        if not mistakes:
            raise OrecError("there are no false positives to learn from: `mistakes` is empty")
        config = self._config
        count = min(config.max_negative_windows // len(mistakes), config.windows_per_false_positive)
        _, vectors = self._augment_examples(
            mistakes, count, create_rng(self.seed, len(self.stages))
        )
        negatives = self._project_vectors(vectors)
        if self._uses_depth:  # The last stage's hard negatives tighten the decision boundary.
            mined = self._mine_hard_negatives(mistakes)
            negatives = np.vstack([negatives, self.stages[-1].hard_negatives, *mined])
        self.stages.append(self._fit_stage(negatives))

    def add_examples(self, positives: Sequence[Example]) -> None:
        """Add positive examples, such as missed detections, and refit every stage."""
        rng = create_rng(self.seed, "examples", len(self._positives))
        count = self._config.positive_windows // 10
        box_offsets, vectors = self._augment_examples(positives, count, rng)
        self._box_offsets = np.vstack([self._box_offsets, box_offsets])
        self._positives = np.vstack([self._positives, self._project_vectors(vectors)])
        self._fit_box_regressor()
        self.stages = [self._fit_stage(stage.hard_negatives) for stage in self.stages]

    def detect(self, frame: Frame, stages: int | None = None) -> Detections:
        """Detect the object in `frame` with the first `stages` stages, or all of them if None."""
        active_stages = self.stages[:stages]
        leniency = self._config.leniency if self.leniency is None else self.leniency
        window_counts = [0] * len(active_stages)
        box_batches = [np.empty((0, 4))]
        score_batches = [np.empty(0)]
        for boxes, vectors in self._search_frame(frame):
            vectors = self._project_vectors(vectors)
            score_sums = np.zeros(len(boxes))
            for index, stage in enumerate(active_stages):
                if not len(boxes):
                    break
                window_counts[index] += len(boxes)
                scores = self._score_vectors(vectors, stage)
                is_accepted = scores > -leniency
                boxes = boxes[is_accepted]
                vectors = vectors[is_accepted]
                score_sums = (score_sums + scores)[is_accepted]
            if self._box_regressor is not None:
                offsets = vectors @ self._box_regressor[:-1] + self._box_regressor[-1]
                boxes = apply_box_offsets(boxes, offsets)
            box_batches.append(boxes)
            score_batches.append(score_sums / len(active_stages))
        all_boxes = np.concatenate(box_batches)
        all_scores = np.concatenate(score_batches)
        boxes, scores = _suppress_non_maxima(all_boxes, all_scores)
        if self._uses_depth:  # The windows on one object vote on its box.
            is_voter = compute_iou(boxes, all_boxes) >= _SAME_OBJECT_IOU
            votes = is_voter * (all_scores + leniency + 0.01)
            voted_boxes = votes @ all_boxes / votes.sum(axis=1)[:, None]
            boxes, scores = _suppress_non_maxima(voted_boxes, scores)
        boxes = boxes.clip(0, frame.color.shape[1::-1] * 2)
        return Detections(boxes=boxes, scores=scores, windows=window_counts)

    def state(self) -> dict[str, Any]:
        """Return the learned parameters, for `restore`."""
        return {
            "windows": self._windows,
            "positives": self._positives,
            "shifts": self._box_offsets,
            "sizes": self._metric_sizes,
            "projection": self._projection,
            "stages": self.stages,
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Load the parameters that `state` returned, in this release or an earlier one."""
        is_color = len(state["windows"]) == len(ColorWindows._fields)
        self._windows = (ColorWindows if is_color else DepthWindows)(*state["windows"])
        self._metric_sizes = state["sizes"]
        self._projection = state["projection"]
        self.stages = [Stage(*stage) for stage in state["stages"]]
        self._positives = state["positives"]
        if "shifts" not in state:  # Releases before 0.3.0 also stored the positives unprojected.
            self._positives = self._project_vectors(self._positives)
        self._box_offsets = state.get("shifts", np.zeros((len(self._positives), 4)))
        self._fit_box_regressor()

    @property
    def _uses_depth(self) -> bool:
        return isinstance(self._windows, DepthWindows)

    @property
    def _config(self) -> _TrainingConfig:
        return _DEPTH_CONFIG if self._uses_depth else _COLOR_CONFIG

    def _search_frame(self, frame: Frame) -> Iterable[tuple[Array, Array]]:
        """Return batches of the (n, 4) boxes and (n, d) vectors of the candidate windows."""
        if isinstance(self._windows, DepthWindows):
            return [self._windows.search_frame(frame, self.regions)]
        return self._windows.search_frame(frame, self.smallest, self.regions, self._metric_sizes)

    def _augment_examples(
        self, examples: Sequence[Example], count: int, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """Return the box offsets and vectors of `count` (at least 2) windows per example."""
        batches = [
            self._windows.augment_example(example, max(count, 2), rng) for example in examples
        ]
        box_offsets, vectors = zip(*batches, strict=True)
        return np.vstack(box_offsets), np.vstack(vectors)

    def _sample_background_windows(
        self, examples: Sequence[Example], rng: np.random.Generator
    ) -> Array:
        """Sample the vectors of windows in the examples' frames that match none of their boxes."""
        batches = []
        for frame in _get_unique_frames(examples):
            true_boxes = np.array([box for other_frame, box in examples if other_frame is frame])
            for boxes, vectors in self._search_frame(frame):
                batches.append(
                    vectors[compute_iou(boxes, true_boxes).max(axis=1) < _SAME_OBJECT_IOU]
                )
        background = np.vstack(batches)
        if not len(background):
            raise OrecError(
                f"the frames of the {len(examples)} examples contain no background: expected at "
                "least one other object or surface outside their boxes"
            )
        return rng.permutation(background)[:_MAX_BACKGROUND_WINDOWS]

    def _mine_hard_negatives(self, examples: Sequence[Example]) -> Iterator[Array]:
        """Yield the vectors within the first stage's margin that overlap no detection, by frame."""
        for frame in _get_unique_frames(examples):
            [(boxes, vectors)] = self._search_frame(frame)
            vectors = self._project_vectors(vectors)
            is_undetected = compute_iou(boxes, self.detect(frame).boxes).max(axis=1, initial=0) == 0
            yield vectors[is_undetected & (self._score_vectors(vectors, self.stages[0]) > -1)]

    def _score_vectors(self, vectors: Array, stage: Stage) -> Array:
        similarities = self._compute_kernel(vectors, stage.support_vectors, stage.gamma)
        return similarities @ stage.weights + stage.bias

    def _fit_box_regressor(self) -> None:
        """Fit box offsets by ridge regression, as in R-CNN. Color windows keep their boxes."""
        if self._uses_depth:
            inputs = np.column_stack([self._positives, np.ones(len(self._positives))])
            penalty = 0.1 * len(inputs) * self._positives.var(axis=0).mean()
            ridge = np.diag([*np.full(self._positives.shape[1], penalty + 1e-9), 0])
            targets = inputs.T @ self._box_offsets
            self._box_regressor = np.linalg.solve(inputs.T @ inputs + ridge, targets)

    def _project_vectors(self, vectors: Array) -> Array:
        if not self._projection:
            return vectors
        mean, axes = self._projection
        return vectors @ axes - mean @ axes

    def _compute_kernel(self, vectors: Array, other_vectors: Array, gamma: float) -> Array:
        if self.kernel == "rbf":
            return np.exp(-gamma * compute_squared_distances(vectors, other_vectors))
        products = gamma * (vectors @ other_vectors.T)
        return products if self.kernel == "linear" else (products + 1) ** 2

    def _fit_stage(self, negatives: Array) -> Stage:
        from sklearn.svm import SVC  # The import takes a second, and only training needs it.

        vectors = np.vstack([self._positives, negatives])
        gamma = 0.5 / max(float(vectors.var(axis=0).sum()), 1e-9)
        labels = np.arange(len(vectors)) < len(self._positives)
        svm = SVC(C=self.c, kernel="precomputed")
        svm.fit(self._compute_kernel(vectors, vectors, gamma), labels)
        return Stage(
            support_vectors=vectors[svm.support_],
            weights=svm.dual_coef_[0].astype(np.float32),
            bias=float(svm.intercept_[0]),
            gamma=gamma,
        )


def _get_unique_frames(examples: Sequence[Example]) -> Iterable[Frame]:
    return {id(frame): frame for frame, _ in examples}.values()


def _fit_weighted_pca(vectors: Array, weights: Array, component_count: int) -> list[Array]:
    """Return the mean and the (d, component_count) principal axes of the weighted vectors."""
    mean = vectors.mean(axis=0)
    centered = (vectors - mean) * weights
    axes = np.linalg.eigh(centered.T @ centered)[1][:, ::-1] * weights[:, None]
    return [mean, np.ascontiguousarray(axes[:, :component_count])]


def _suppress_non_maxima(boxes: Array, scores: Array) -> tuple[Array, Array]:
    """Greedily select the boxes by descending score, dropping those that overlap a selected one."""
    order = np.argsort(-scores, kind="stable")
    selected = []
    while len(order):
        selected.append(order[0])
        order = order[compute_iou(boxes[order[0]], boxes[order])[0] < _SAME_OBJECT_IOU]
    return boxes[selected], scores[selected]
