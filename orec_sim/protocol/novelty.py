"""Deciding whether an object belongs to any category that a memory was taught.

Most agents' confidence compares the taught categories with each other, and so says nothing about an
object that is unlike all of them. The first test therefore ignores the agent: the object's shape
signature and its features must both be near those of one taught category. Among many categories,
the agent's confidence must also reach what it was for nearly all new views of taught categories.

`benchmarks/accuracy/novelty.py` measures the result. Its validation part chose the constants.
"""

from array import array
from collections import defaultdict, deque
from collections.abc import Collection
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from orec_sim.contracts import Answer, Array, Observation
from orec_sim.protocol.sketches import SketchStore

# How signatures vary within one category. A few views, or near copies of one, cannot show that.
_CATEGORY_COVARIANCE = np.array(
    [
        [0.020, 0.005, 0.007, 0.000],
        [0.005, 0.024, 0.009, -0.006],
        [0.007, 0.009, 0.054, -0.008],
        [0.000, -0.006, -0.008, 0.035],
    ]
)
_WHITENING = np.linalg.inv(np.linalg.cholesky(_CATEGORY_COVARIANCE)).T
_SIGNATURE_LENGTH = len(_CATEGORY_COVARIANCE)

# Squared Mahalanobis distances under that covariance.
_SMOOTHING_BANDWIDTH = 16.0
_MEAN_RADIUS = 12.0  # around a local mean of many views
_VIEW_RADIUS = 5.0  # around any taught view, however unusual
_FEW_VIEWS_MARGIN = 1.0  # the radius around a mean of n views is larger by this fraction over n
# Each further category makes it likelier that an untaught object fits one, so radii shrink.
_RADIUS_EXPONENT = -0.25
_MIN_RADIUS_SCALE = 0.55
_CHUNK_SIZE = 128
_NEAR_COPY_RADIUS = 1.0


class _FeatureRadius(NamedTuple):
    """The terms of the maximum feature distance, in the units of `SketchStore`, that is known."""

    constant: float
    neighbour_weight: float  # of the distance between neighbouring views of one category
    few_views_margin: float  # over the number of views per category
    few_categories_margin: float  # a fraction, over the number of other categories

    def compute_radius(self, sketches: SketchStore, view_count: float, other_count: int) -> float:
        """Return the radius for `view_count` views a category, and `other_count` others."""
        radius = self.constant + self.neighbour_weight * sketches.neighbour_distance
        radius += self.few_views_margin / view_count
        return radius * (1 + self.few_categories_margin / other_count)


_SIGNED_RADIUS = _FeatureRadius(
    constant=0.1, neighbour_weight=1.5, few_views_margin=1.3, few_categories_margin=2.0
)
_SIGNATURE_WEIGHT = 0.3  # with which a signature's misfit adds to the feature distance
_UNSIGNED_RADIUS = _FeatureRadius(
    constant=0.35, neighbour_weight=0.5, few_views_margin=0.6, few_categories_margin=0.5
)
_UNSIGNED_SINGLE_CATEGORY_RADIUS = 1.6

_SIGNATURE_TOLERANCE = 1e-6  # the rounding error of single precision

MIN_CALIBRATED_CATEGORIES = 5
_CONFIDENCES_PER_CATEGORY = 10  # the latest
_MIN_CONFIDENCE_COUNT = 2  # for a category to count as calibrated
_REJECTED_FRACTION = 0.05  # of new views of taught categories
_TYPICAL_MISFIT = 0.4  # beyond it, a calibrated confidence falls as this power of the misfit:
_MISFIT_EXPONENT = 1 / 3
_CALIBRATED_RADIUS_SCALE = 1.3  # That already rejects most objects near the radius.
_MIN_THRESHOLD = 0.1
_MAX_THRESHOLD = 0.45
_MAX_THRESHOLD_PER_CATEGORY = 0.06
# Near copies of taught views are answered with more confidence than new objects will be.
_MAX_THRESHOLD_PER_SPREAD = 0.6


class _Region(NamedTuple):
    """One category's whitened signatures, or all categories' end to end."""

    points: Array  # (n, 4) the signatures, with near copies merged
    local_means: Array  # (n, 4) the weighted mean of the points around each point
    neighbour_counts: Array  # (n,) the total weight of each mean
    copy_counts: Array  # (n,) the number of points that are near copies of each, itself included


class _Calibration(NamedTuple):
    """The threshold, balls in whitened signature space, and the radii in feature space."""

    threshold: float
    centres: Array  # (n, 4)
    squared_radii: Array  # (n,)
    labels: Array  # (n,) the index of each ball's category
    is_calibrated: Array  # (categories,) whether the threshold was measured for each
    is_unsigned: Array  # (categories,) whether each has views without a signature
    signed_radius: float
    unsigned_radius: float


class NoveltyDetector:
    """The signatures and features of taught views, and the agent's confidence in new views.

    Recording is cheap. All computation waits for the first question.
    """

    def __init__(
        self, unrecorded_categories: Collection[str] = (), fixed_threshold: float | None = None
    ) -> None:
        """Create a detector without views.

        Args:
            unrecorded_categories: Categories whose earlier views cannot be recorded. An answer
                that names one is judged by its confidence alone.
            fixed_threshold: The threshold for such answers, which is then not calibrated.
        """
        self._unrecorded_categories = set(unrecorded_categories)
        self._unsigned_categories: set[str] = set()
        self._sketches = SketchStore()
        self._fixed_threshold = fixed_threshold
        self._signatures: defaultdict[str, array[Any]] = defaultdict(partial(array, "f"))
        self._confidences: defaultdict[str, deque[float]] = defaultdict(
            partial(deque, maxlen=_CONFIDENCES_PER_CATEGORY)
        )
        self._regions: dict[str, _Region] = {}
        self._calibration: _Calibration | None = None

    @property
    def threshold(self) -> float:
        """The confidence, after `adjust_confidence`, from which an object is known."""
        return self._calibrate().threshold

    def add_view(self, category: str, observation: Observation) -> None:
        """Record a view that was taught as `category`."""
        self._sketches.add_view(category, observation.features.values())
        if observation.signature is None:
            self._unsigned_categories.add(category)
        else:
            self._signatures[category].extend(observation.signature)
            self._regions.pop(category, None)
        self._calibration = None

    @property
    def has_unsigned_views(self) -> bool:
        """Whether any taught view had no signature, as an image without depth has none."""
        return bool(self._unsigned_categories)

    def add_confidence(self, category: str, confidence: float) -> None:
        """Record the agent's confidence in a view of `category` that it had not been taught."""
        self._confidences[category].append(confidence)
        self._calibration = None

    def has_view(self, category: str, observation: Observation) -> bool:
        """Return whether `category` has a view of equal signature, and one of near equal sketch."""
        if observation.signature is None:
            return False
        signatures = np.reshape(self._signatures.get(category, ()), (-1, _SIGNATURE_LENGTH))
        errors = np.abs(signatures - observation.signature).max(axis=1)
        return bool((errors < _SIGNATURE_TOLERANCE).any()) and self._sketches.has_view(
            category, observation.features.values()
        )

    def count_views(self, category: str) -> int:
        """Return how many signatures of `category` were recorded."""
        return len(self._signatures.get(category, ())) // _SIGNATURE_LENGTH

    def adjust_confidence(self, answer: Answer, observation: Observation) -> float:
        """Return the answer's confidence, corrected by how well the object fits the taught views.

        It is below `threshold` if the object fits no taught category. It is at least `threshold` if
        the object fits a category for which the agent's confidence is not calibrated. Where it is
        calibrated, it falls gradually with the distance from the answer's category.
        """
        calibration = self._calibrate()
        if answer.category is None or not len(calibration.is_calibrated):
            return answer.confidence
        misfits = self._measure_misfits(observation, calibration)
        if (misfits[~calibration.is_calibrated] <= 1).any():
            return max(answer.confidence, calibration.threshold)
        if answer.category in self._unrecorded_categories:
            return answer.confidence
        confidence = answer.confidence
        min_misfit = float(misfits.min())
        label = self._sketches.find_label(answer.category)
        if label is not None and calibration.is_calibrated[label] and misfits[label] < np.inf:
            confidence /= max(float(misfits[label]) / _TYPICAL_MISFIT, 1) ** _MISFIT_EXPONENT
            min_misfit /= _CALIBRATED_RADIUS_SCALE
        if not 1 < min_misfit < np.inf:
            return confidence
        # The two corrections measure one misfit, so only the larger applies.
        return min(confidence, min(answer.confidence, calibration.threshold) / min_misfit)

    def get_state(self) -> dict[str, Any]:
        """Return all that was recorded, as data for a memory file."""
        return {
            "signatures": {c: np.array(v, np.float32) for c, v in self._signatures.items()},
            "confidences": {c: list(v) for c, v in self._confidences.items()},
            "sketches": self._sketches.get_state(),
            "unrecorded_categories": sorted(self._unrecorded_categories),
            "unsigned_categories": sorted(self._unsigned_categories),
            "fixed_threshold": self._fixed_threshold,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> NoveltyDetector:
        """Create a detector from the result of `get_state`."""
        detector = cls(state["unrecorded_categories"], state["fixed_threshold"])
        detector._unsigned_categories = set(state["unsigned_categories"])
        detector._sketches = SketchStore.from_state(state["sketches"])
        for category, signatures in dict(state["signatures"]).items():
            rows = np.asarray(signatures, np.float32).reshape(-1, _SIGNATURE_LENGTH)
            detector._signatures[category].frombytes(rows.tobytes())
        for category, confidences in dict(state["confidences"]).items():
            detector._confidences[category].extend(map(float, confidences))
        return detector

    def _whiten_signatures(self, category: str) -> Array:
        return np.array(self._signatures[category]).reshape(-1, _SIGNATURE_LENGTH) @ _WHITENING

    def _measure_misfits(self, observation: Observation, calibration: _Calibration) -> Array:
        """Return the view's distance from each category over its radius, or infinity if unknown."""
        misfits = np.full(len(calibration.is_calibrated), np.inf)
        if observation.signature is not None:
            offsets = calibration.centres - observation.signature @ _WHITENING
            ratios = np.einsum("ij,ij->i", offsets, offsets) / calibration.squared_radii
            np.minimum.at(misfits, calibration.labels, ratios)
        distances = self._sketches.measure_distances(observation.features.values())
        if distances is None:
            return misfits
        if np.isfinite(calibration.signed_radius):
            joint_distances = distances + _SIGNATURE_WEIGHT * misfits
            misfits = np.maximum(misfits, joint_distances / calibration.signed_radius)
        is_unsigned = calibration.is_unsigned | (observation.signature is None)
        feature_misfits = np.where(is_unsigned, distances / calibration.unsigned_radius, np.inf)
        return np.minimum(misfits, feature_misfits)

    def _calibrate(self) -> _Calibration:
        if self._calibration is not None:
            return self._calibration
        threshold, calibrated_categories = self._measure_threshold()
        for category in self._signatures.keys() - self._regions.keys():
            self._regions[category] = _fit_region(self._whiten_signatures(category))
        categories = self._sketches.categories
        no_region = _fit_region(np.empty((0, _SIGNATURE_LENGTH)))
        regions = [self._regions.get(category, no_region) for category in categories]
        merged = _Region(*map(np.concatenate, zip(no_region, *regions, strict=True)))
        labels = np.repeat(np.arange(len(regions)), [len(region.points) for region in regions])
        radius_scale = max(max(len(self._regions), 1) ** _RADIUS_EXPONENT, _MIN_RADIUS_SCALE)
        mean_radii = _MEAN_RADIUS * (radius_scale + _FEW_VIEWS_MARGIN / merged.neighbour_counts)

        signed_radius = np.inf
        unsigned_radius = _UNSIGNED_SINGLE_CATEGORY_RADIUS
        other_count = len(categories) - 1
        if other_count > 0:
            sketches = self._sketches
            view_count = sketches.views_per_category
            unsigned_radius = _UNSIGNED_RADIUS.compute_radius(sketches, view_count, other_count)
            if self._regions:
                distinct_count = float((1 / merged.copy_counts).sum()) / len(self._regions)
                signed_radius = _SIGNED_RADIUS.compute_radius(sketches, distinct_count, other_count)
        self._calibration = _Calibration(
            threshold=threshold,
            centres=np.concatenate([merged.points, merged.local_means]),
            squared_radii=np.concatenate([np.full(len(merged.points), _VIEW_RADIUS), mean_radii]),
            labels=np.tile(labels, 2),
            is_calibrated=np.array([c in calibrated_categories for c in categories], bool),
            is_unsigned=np.array([c in self._unsigned_categories for c in categories], bool),
            signed_radius=signed_radius,
            unsigned_radius=unsigned_radius,
        )
        return self._calibration

    def _measure_threshold(self) -> tuple[float, set[str]]:
        """Return the threshold, and the categories whose new views usually reach it."""
        if self._fixed_threshold is not None:
            return self._fixed_threshold, set()
        confidences = {
            category: values
            for category, values in self._confidences.items()
            if len(values) >= _MIN_CONFIDENCE_COUNT and category in self._signatures
        }
        if len(confidences) < MIN_CALIBRATED_CATEGORIES:
            return _MIN_THRESHOLD, set()
        variances = [self._whiten_signatures(c).var(axis=0).mean() for c in confidences]
        threshold = min(
            float(np.quantile(np.concatenate(list(confidences.values())), _REJECTED_FRACTION)),
            _MAX_THRESHOLD_PER_SPREAD * float(np.mean(variances)) ** 0.5,
            _MAX_THRESHOLD_PER_CATEGORY * len(confidences),
            _MAX_THRESHOLD,
        )
        if threshold < _MIN_THRESHOLD:
            return _MIN_THRESHOLD, set()
        return threshold, {c for c, values in confidences.items() if np.median(values) > threshold}


def _fit_region(signatures: Array) -> _Region:
    """Summarise one category's (n, 4) whitened signatures.

    A category may have several shapes, or mislabelled views, so its means are local (one step of
    mean shift) and not global.
    """
    # Views in one cell of a unit grid count once, which discounts near copies and bounds the cost.
    _, cells, counts = np.unique(
        np.floor(signatures), axis=0, return_inverse=True, return_counts=True
    )
    points = np.zeros((len(counts), _SIGNATURE_LENGTH))
    np.add.at(points, cells, signatures / counts[cells, None])

    squared_norms = np.einsum("ij,ij->i", points, points)
    local_means = np.empty_like(points)
    neighbour_counts = np.empty(len(points))
    copy_counts = np.empty(len(points))
    for start in range(0, len(points), _CHUNK_SIZE):
        chunk = slice(start, start + _CHUNK_SIZE)
        squared_distances = (
            squared_norms[chunk, None] + squared_norms - 2 * points[chunk] @ points.T
        )
        weights = np.exp(-squared_distances / _SMOOTHING_BANDWIDTH)
        neighbour_counts[chunk] = weights.sum(axis=1)
        local_means[chunk] = weights @ points / neighbour_counts[chunk, None]
        copy_counts[chunk] = (squared_distances < _NEAR_COPY_RADIUS).sum(axis=1)
    return _Region(
        points=points,
        local_means=local_means,
        neighbour_counts=neighbour_counts,
        copy_counts=copy_counts,
    )
